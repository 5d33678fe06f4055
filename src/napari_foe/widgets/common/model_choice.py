"""The control that chooses a Fields of Experts model."""

from pathlib import Path

from magicgui.widgets import Widget

from napari_foe._utils.storage import PathLike
from napari_foe.experts.model import Model
from napari_foe.experts.model_files import MODEL_NAMES
from napari_foe.widgets.common import controls
from napari_foe.widgets.common.controls import Choice


class ModelChoice(Choice):
    """A list of the named models, and of those that were opened or trained."""

    def __init__(self, value: str, tooltip: str) -> None:
        super().__init__("Model", tooltip, controls.named(MODEL_NAMES), value=value)

    def choose(self, model: Model | PathLike, label: str = "as loaded") -> None:
        """Choose a model by its name, by its path, or itself under a `label`."""
        if isinstance(model, Model):
            self.select(model, label)
        else:
            self.select(str(model), f"file: {Path(model).name}")

    def opening_button(self) -> Widget:
        """Return a button that asks for a model's file, and chooses it."""
        return controls.button("Open a model…", "A .json or .foe file", self._ask)

    def _ask(self) -> None:
        if path := controls.ask_path(self.native, "Open a model", "Models (*.json *.foe)"):
            self.choose(path)
