"""Small form controls that the widgets share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from magicgui.widgets import ComboBox, Container, Label, LineEdit, PushButton, Widget
from qtpy.QtCore import QEvent, QSize, Qt
from qtpy.QtGui import QImage, QPixmap
from qtpy.QtWidgets import (
    QApplication,
    QComboBox,
    QFileDialog,
    QLabel,
    QScrollArea,
    QSizePolicy,
    QTabWidget,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

#: A combo box's entries, as (label, value).
Entries = Sequence[tuple[str, object]]


class _AutoHideLabel(Label):
    @Label.value.setter  # type: ignore[attr-defined]
    def value(self, text: str) -> None:
        Label.value.fset(self, text)  # type: ignore[attr-defined]
        if self.native.parent() is not None or not text:
            self.native.setHidden(not text)


def note() -> Label:
    """Return a `text_label` that takes no room while it is empty."""
    return text_label(_AutoHideLabel)


def text_label(kind: type[Label] = Label) -> Label:
    """Return a word-wrapping label that shows plain text, never rich text."""
    label = kind(label="", value="")
    label.native.setTextFormat(Qt.TextFormat.PlainText)
    label.native.setWordWrap(True)
    label.native.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Minimum)
    return label


class Choice(ComboBox):
    """A combo box whose longest entry does not widen the dock."""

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

    def reset_choices(self, *_: Any) -> None:
        """Refresh the choices, keeping the value. magicgui keeps the label, lost on a rename."""
        before = self.value
        with self.changed.blocked():
            super().reset_choices()
            if before is not None and before in self.choices:  # an empty list has None too
                self.value = before
        if self.value is not before and self.value != before:
            self.changed.emit(self.value)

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


class Scroller(QScrollArea):
    """A scroll area that scrolls only vertically, and is at least as wide as its `content`."""

    def __init__(self, content: QWidget) -> None:
        super().__init__()
        self._content = content
        self.setWidgetResizable(True)
        self.setWidget(content)

    def minimumSizeHint(self) -> QSize:
        bar = self.verticalScrollBar().sizeHint()  # type: ignore[union-attr]
        return QSize(
            self._content.minimumSizeHint().width() + bar.width() + 2 * self.frameWidth(), 40
        )

    def event(self, event: QEvent) -> bool:  # type: ignore[override]
        if event.type() == QEvent.Type.LayoutRequest:
            self.updateGeometry()
        return super().event(event)


def column(parts: Iterable[QWidget]) -> QWidget:
    """Return `parts` in a vertical layout, with a stretch below them."""
    layout = QVBoxLayout(frame := QWidget())
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(0)
    for part in parts:
        layout.addWidget(part)
    layout.addStretch(1)
    return frame


class Fold(QWidget):
    """A collapsible section: a click on its `heading` shows or hides its `parts`."""

    def __init__(self, title: str, *parts: Widget | QWidget, folded: bool = True) -> None:
        super().__init__()
        self.heading, self._body = QToolButton(), QWidget()
        self.heading.setText(title)
        self.heading.setCheckable(True)
        self.heading.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.heading.setIconSize(QSize(8, 8))
        self.heading.setStyleSheet("border: none; background: transparent; font-weight: bold;")
        outer, inner = QVBoxLayout(self), QVBoxLayout(self._body)
        outer.setSpacing(2)
        outer.setContentsMargins(0, 0, 0, 0)
        inner.setContentsMargins(2, 0, 2, 6)
        for part in parts:
            inner.addWidget(part.native if isinstance(part, Widget) else part)
        outer.addWidget(self.heading)
        outer.addWidget(self._body)
        self.heading.setChecked(not folded)
        self.heading.toggled.connect(self._set_expanded)
        self._set_expanded(not folded)

    def _set_expanded(self, expanded: bool) -> None:
        self.heading.setArrowType(Qt.ArrowType.DownArrow if expanded else Qt.ArrowType.RightArrow)
        self._body.setVisible(expanded)


def pixmap(colours: np.ndarray, width: int, height: int) -> QPixmap:
    """Return RGB `colours`, from 0 to 1, as a pixmap scaled by nearest neighbour."""
    pixels = np.ascontiguousarray(255 * np.nan_to_num(colours[..., :3]).clip(0, 1), np.uint8)
    rows, columns = pixels.shape[:2]
    image = QImage(pixels.tobytes(), columns, rows, 3 * columns, QImage.Format.Format_RGB888).copy()
    return QPixmap.fromImage(image).scaled(width, height)


def tabs(pages: Mapping[str, QWidget | Container[Widget]]) -> QTabWidget:
    """Return `pages`, which are Qt widgets or forms, as tabs. A long form scrolls."""
    tab_widget = QTabWidget()
    tab_widget.setStyleSheet("QTabBar::tab { padding: 3px 5px; min-width: 0; }")
    for title, page in pages.items():
        if isinstance(page, Container):
            page.margins = (4, 6, 4, 4)
            page.native.layout().addStretch(1)
            tab_widget.addTab(Scroller(page.native), title)
        else:
            tab_widget.addTab(page, title)
    return tab_widget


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
        """Set the placeholder text."""
        self.native.setPlaceholderText(text)

    def numbers(self) -> list[float]:
        """Return the space-separated numbers."""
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
        """Show `numbers` at full precision."""
        self.value = " ".join(map(repr, numbers))
