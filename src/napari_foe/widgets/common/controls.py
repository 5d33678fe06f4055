"""Small form controls that the widgets share."""

from collections.abc import Callable, Iterable
from typing import Any

from magicgui.widgets import ComboBox, Container, Label, LineEdit, PushButton
from qtpy.QtCore import Qt
from qtpy.QtWidgets import (
    QComboBox,
    QFileDialog,
    QLabel,
    QScrollArea,
    QSizePolicy,
    QTabWidget,
    QWidget,
)


def text_label() -> Label:
    """Return a wrapping label that shows any text as it is, never as markup."""
    label = Label(label="")
    label.native.setTextFormat(Qt.TextFormat.PlainText)
    label.native.setWordWrap(True)
    label.native.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Minimum)
    return label


class Choice(ComboBox):
    """A drop-down list whose longest entry does not widen the dock."""

    def __init__(self, label: str, tooltip: str, choices: Any, **options: Any) -> None:
        self._added: dict[str, Any] = {}
        # napari asks for the choices again whenever its layers change.
        listed = choices if callable(choices) else lambda _: [*choices, *self._added.items()]
        super().__init__(label=label, tooltip=tooltip, choices=listed, **options)
        self.native.setSizeAdjustPolicy(
            QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        )
        self.native.setMinimumContentsLength(6)

    def select(self, value: Any, label: str) -> None:
        """Choose `value`, adding it under `label` if it is not there."""
        if value not in self.choices:
            self._added[label] = value
            self.reset_choices()
        self.value = value


def named(names: Iterable[str]) -> list[tuple[str, str]]:
    """Return choices that are their own labels."""
    return [(name, name) for name in names]


def button(text: str, tooltip: str, action: Callable[[], object]) -> PushButton:
    """Return a push button."""
    pushed = PushButton(text=text, tooltip=tooltip)
    pushed.clicked.connect(action, max_args=0)
    return pushed


def form(widgets: Iterable[Any], **options: Any) -> Container[Any]:
    """Return a form with no margin."""
    container: Container[Any] = Container(**options)
    container.extend(widgets)
    container.margins = (0, 0, 0, 0)
    # magicgui lines captions up by their width in the default font, and napari's is larger.
    for caption in container.native.findChildren(QLabel):
        caption.setMinimumWidth(round(1.25 * caption.minimumWidth()))
    return container


def row(*widgets: Any) -> Container[Any]:
    """Return `widgets` side by side."""
    return form(widgets, layout="horizontal", labels=False)


def tabs(pages: dict[str, Any]) -> QTabWidget:
    """Return `pages`, which are Qt widgets or forms, as tabs. A long form scrolls."""
    book = QTabWidget()
    for title, page in pages.items():
        if isinstance(page, Container):
            page.margins = (4, 6, 4, 4)
            page.native.layout().addStretch(1)
            scroller = QScrollArea()
            scroller.setWidgetResizable(True)
            scroller.setWidget(page.native)
            page = scroller
        book.addTab(page, title)
    return book


def ask_path(parent: QWidget, caption: str, pattern: str, suggestion: str | None = None) -> str:
    """Ask for a file to open or, with a `suggestion`, one to write. Return "" if cancelled."""
    if suggestion is None:
        return str(QFileDialog.getOpenFileName(parent, caption, "", pattern)[0])
    return str(QFileDialog.getSaveFileName(parent, caption, suggestion, pattern)[0])


class Numbers(LineEdit):
    """A field for numbers of any size, where a spin box would round. Empty means automatic."""

    def __init__(self, label: str, tooltip: str, empty: str = "automatic") -> None:
        super().__init__(label=label, tooltip=tooltip)
        self.native.setPlaceholderText(empty)

    def numbers(self) -> list[float]:
        """Return the numbers, which spaces separate."""
        try:
            return [float(word) for word in self.value.split()]
        except ValueError:
            raise ValueError(
                f"{self.label} must be a number such as 2.5, or empty, not {self.value!r}."
            ) from None

    def number(self) -> float | None:
        """Return the one number, or None."""
        if len(numbers := self.numbers()) > 1:
            raise ValueError(f"{self.label} takes one number, not {self.value!r}.")
        return numbers[0] if numbers else None

    def show_numbers(self, numbers: Iterable[float]) -> None:
        """Show `numbers`, with every digit."""
        self.value = " ".join(map(repr, numbers))
