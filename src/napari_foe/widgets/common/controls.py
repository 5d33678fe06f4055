"""Small form controls that the widgets share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from magicgui.widgets import ComboBox, Container, Label, LineEdit, PushButton, Widget
from qtpy.QtCore import Qt
from qtpy.QtWidgets import (
    QApplication,
    QComboBox,
    QFileDialog,
    QLabel,
    QScrollArea,
    QSizePolicy,
    QTabWidget,
    QWidget,
)

#: The entries of a list, each a text and the value that it stands for.
Entries = Sequence[tuple[str, object]]


def text_label() -> Label:
    """Return a wrapping label that shows any text as it is, never as markup."""
    label = Label(label="")
    label.native.setTextFormat(Qt.TextFormat.PlainText)
    label.native.setWordWrap(True)
    label.native.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Minimum)
    return label


class Choice(ComboBox):
    """A drop-down list whose longest entry does not widen the dock."""

    def __init__(
        self,
        label: str,
        tooltip: str,
        choices: Entries | Callable[[object], Entries],
        **options: Any,
    ) -> None:
        self._added: dict[str, object] = {}

        # napari asks for the choices again whenever its layers change.
        def listed(box: object) -> Entries:
            entries = choices(box) if callable(choices) else choices
            values = [value for _, value in entries]
            return [*entries, *(each for each in self._added.items() if each[1] not in values)]

        super().__init__(label=label, tooltip=tooltip, choices=listed, **options)
        self.native.setSizeAdjustPolicy(
            QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        )
        self.native.setMinimumContentsLength(6)

    def select(self, value: object, label: str) -> None:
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


def form(widgets: Iterable[Widget], **options: Any) -> Container[Widget]:
    """Return a form with no margin."""
    container: Container[Widget] = Container(**options)
    container.extend(widgets)
    container.margins = (0, 0, 0, 0)
    # magicgui lines captions up by their width in the default font, and napari's is larger.
    for caption in container.native.findChildren(QLabel):
        caption.setMinimumWidth(round(1.25 * caption.minimumWidth()))
    return container


def row(*widgets: Widget) -> Container[Widget]:
    """Return `widgets` side by side."""
    return form(widgets, layout="horizontal", labels=False)


def tabs(pages: Mapping[str, QWidget | Container[Widget]]) -> QTabWidget:
    """Return `pages`, which are Qt widgets or forms, as tabs. A long form scrolls."""
    book = QTabWidget()
    book.setStyleSheet("QTabBar::tab { padding: 3px 5px; min-width: 0; }")
    for title, page in pages.items():
        if isinstance(page, Container):
            page.margins = (4, 6, 4, 4)
            page.native.layout().addStretch(1)
            scroller = QScrollArea()
            scroller.setWidgetResizable(True)
            scroller.setWidget(page.native)
            book.addTab(scroller, title)
        else:
            book.addTab(page, title)
    return book


def ask_path(parent: QWidget, caption: str, pattern: str, suggestion: str | None = None) -> str:
    """Ask for a file to open or, with a `suggestion`, one to write. Return "" if cancelled."""
    if suggestion is None:
        return str(QFileDialog.getOpenFileName(parent, caption, "", pattern)[0])
    return str(QFileDialog.getSaveFileName(parent, caption, suggestion, pattern)[0])


def ask_folder(parent: QWidget, caption: str) -> str:
    """Ask for a folder. Return "" if cancelled."""
    return str(QFileDialog.getExistingDirectory(parent, caption))


def copy(text: str) -> None:
    """Put `text` on the clipboard."""
    QApplication.clipboard().setText(text)  # type: ignore[union-attr]


class Numbers(LineEdit):
    """A field for numbers of any size, where a spin box would round. Empty means automatic."""

    def __init__(self, label: str, tooltip: str, empty: str = "automatic") -> None:
        super().__init__(label=label, tooltip=tooltip)
        self.hint(empty)

    def hint(self, text: str) -> None:
        """Show `text` in grey while the field is empty."""
        self.native.setPlaceholderText(text)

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
