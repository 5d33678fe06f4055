"""The controls of `Settings`, for each method."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from magicgui.widgets import FloatSpinBox

from napari_foe._utils.checks import positive
from napari_foe.experts.model import Model
from napari_foe.experts.model_files import MODEL_NAMES
from napari_foe.noise.model import Noise
from napari_foe.pairwise.calibration import PRIORS
from napari_foe.pipeline.blocks import TILE
from napari_foe.pipeline.settings import PROBLEMS, Settings
from napari_foe.solving.catalogue import variants
from napari_foe.widgets.common import controls
from napari_foe.widgets.common.controls import Choice, Numbers

_NOISE_TIPS = {
    "gain": "The intensity of one photon",
    "level": "The intensity at which the noise is Noise σ",
    "correlation": "Of the noise of neighbouring pixels, from 0 to below 1",
    "colour_correlation": "Of the noise of one pixel's colours, from 0 to below 1",
}


class SettingsForm:
    """The `plain` controls that everyone sees, and the `folded` rest."""

    method: ClassVar[str]

    def __init__(self) -> None:
        self.strength = FloatSpinBox(
            value=Settings.strength, label="Strength", min=0.05, max=20, step=0.05,
            tooltip="Above 1 smooths more. Below 1 keeps more detail, and more noise.",
        )  # fmt: skip
        self.sigma = Numbers(
            "Noise σ",
            "The noise's standard deviation, in the image's units; one for each channel, if they "
            "differ. Leave it empty to have the noise found.",
        )
        self.noise = {
            name: Numbers(name.replace("_", " ").capitalize(), f"{tip}. Goes with Noise σ.", "0")
            for name, tip in _NOISE_TIPS.items()
        }
        suited = [each for each in variants() if each[1].solves is PROBLEMS[self.method]]
        self.solver = Choice(
            "Solver", "How the energy is minimised", [("automatic", None), *suited]
        )
        self.tile = Numbers("Tile", "The longest side of a tile, in pixels", str(TILE))
        types = [("automatic", None), *controls.named(["uint8", "uint16", "float64"])]
        self.dtype = Choice("Output type", "Integers are rounded and clipped", types)
        self.plain: list[Any] = [self.strength, self.sigma]
        self.folded: list[Any] = [*self.noise.values(), self.solver, self.tile, self.dtype]
        #: The last settings that were shown, for what the controls round or do not have.
        self._shown = Settings(self.method)

    def read(self) -> Settings:
        """Return the settings that the controls stand for."""
        tile, strength = self.tile.number(), self.strength.value
        return replace(
            self._shown,
            strength=self._shown.strength if strength == self._rounded() else strength,
            noise=self._read_noise(),
            solver=self.solver.value,
            tile=int(tile) if tile is not None and tile.is_integer() else tile,  # type: ignore[arg-type]
            dtype=self.dtype.value,
        )

    def show(self, settings: Settings) -> None:
        """Set the controls to `settings`."""
        if settings.method != self.method:
            raise ValueError(f"These settings are for {settings.method!r}. Use the other widget.")
        self._shown = settings
        self.strength.value = self._rounded()
        self.show_noise(settings.noise)
        self.tile.show_numbers([] if settings.tile is None else [settings.tile])
        self.solver.select(settings.solver, "as loaded")
        self.dtype.select(settings.dtype, str(settings.dtype))

    def show_noise(self, noise: Noise | Sequence[Noise] | None) -> None:
        """Put `noise` in the fields that override the estimate."""
        noises = [noise] if isinstance(noise, Noise) else noise or []
        self.sigma.show_numbers(each.sigma for each in noises)
        for name, field in self.noise.items():
            values = [getattr(each, name) for each in noises]
            field.show_numbers(values if any(values) else [])

    def _rounded(self) -> float:
        return float(min(max(round(self._shown.strength, 2), self.strength.min), self.strength.max))

    def _read_noise(self) -> Noise | list[Noise] | None:
        sigmas = self.sigma.numbers()
        if len(sigmas) == 1:
            positive(self.sigma.label, sigmas[0])
        columns = {}
        for name, field in self.noise.items():
            values = field.numbers() or [0.0]
            if sigmas and len(values) not in (1, len(sigmas)):
                raise ValueError(f"{field.label} must have one number, or as many as Noise σ.")
            columns[name] = values * len(sigmas)
        noises = [
            Noise(sigma, **{name: values[index] for name, values in columns.items()})
            for index, sigma in enumerate(sigmas)
        ]
        return noises if noises[1:] else noises[0] if noises else None


class ExpertsForm(SettingsForm):
    """The settings of Fields of Experts denoising."""

    method = "foe"

    def __init__(self) -> None:
        super().__init__()
        self.model = Choice(
            "Model",
            '"default" gives the best picture, and "fast" nearly that in a third of the time. '
            "Roth's models are downloaded on first use.",
            controls.named(MODEL_NAMES),
            value=Settings.model,
        )
        self.plain.insert(0, self.model)
        self.folded.append(controls.button("Open a model…", "A .json or .foe file", self._ask))

    def _ask(self) -> None:
        if path := controls.ask_path(self.model.native, "Open a model", "Models (*.json *.foe)"):
            self.choose_model(path)

    def choose_model(self, model: Any) -> None:
        """Choose a model by its name, its path or itself."""
        if isinstance(model, Model):
            self.model.select(model, "as loaded")
        else:
            self.model.select(str(model), f"file: {Path(model).name}")

    def read(self) -> Settings:
        return replace(super().read(), model=self.model.value)

    def show(self, settings: Settings) -> None:
        super().show(settings)
        self.choose_model(settings.model)


class SplitMovesForm(SettingsForm):
    """The settings of split-move denoising."""

    method = "split-moves"

    def __init__(self) -> None:
        super().__init__()
        self.prior = Choice(
            "Prior",
            "Linear gives flat regions with sharp edges, and quadratic smooth shading.",
            [(f"truncated {name}", prior) for name, prior in PRIORS.items()],
        )
        self.threshold = Numbers("Threshold", "Steps above this many σ count as edges; may be inf")
        self.plain.insert(0, self.prior)
        self.folded.insert(0, self.threshold)

    def read(self) -> Settings:
        prior, threshold = self.prior.value, self.threshold.number()
        return replace(super().read(), prior=prior if threshold is None else type(prior)(threshold))

    def show(self, settings: Settings) -> None:
        super().show(settings)
        prior = settings.prior or next(iter(PRIORS.values()))
        self.prior.value = usual = next(p for p in PRIORS.values() if type(p) is type(prior))
        self.threshold.show_numbers([] if prior == usual else [prior.threshold])
