"""The controls of `Settings`, for each method."""

from collections.abc import Callable
from dataclasses import replace
from itertools import combinations
from typing import ClassVar

from magicgui.widgets import FloatSpinBox, Widget

from napari_foe.experts.fusion_moves import FusionMoves
from napari_foe.image import Image
from napari_foe.image.axes import UNRELATED
from napari_foe.image.blocks import TILE
from napari_foe.noise.kinds import STRIPES
from napari_foe.pairwise.denoising import PRIORS
from napari_foe.pipeline.settings import HOT_PIXELS, LINE_SHIFTS, PROBLEMS, Settings
from napari_foe.solving.catalogue import solver_name, variants
from napari_foe.widgets.common import controls
from napari_foe.widgets.common.controls import Choice, Entries, Numbers
from napari_foe.widgets.common.model_choice import ModelChoice
from napari_foe.widgets.common.scope import axis_name
from napari_foe.widgets.denoise.noise_form import NoiseForm


class SettingsForm:
    """The basic controls (`knobs`, `plain`), the noise controls, and the advanced (`folded`).

    `image` returns the image that is chosen, if there is one.
    """

    method: ClassVar[str]

    def __init__(self, image: Callable[[], Image | None]) -> None:
        self._image = image
        self.strength = FloatSpinBox(
            value=Settings.strength, label="Strength", min=0.05, max=20, step=0.05,
            tooltip="Above 1 smooths more. Below 1 keeps more detail, and more noise.",
        )  # fmt: skip
        self.noise = NoiseForm()
        self.sigma = self.noise.sigma
        self.hot_pixels = Choice(
            "Hot pixels",
            "Single pixels that are far too bright or dark",
            controls.named(HOT_PIXELS),
        )
        self.stripes = Choice(
            "Stripes",
            "Offsets of whole rows or columns. Keep them if the lines are real, as in a kymograph.",
            [("keep", None), *((f"remove from {lines}", lines) for lines in STRIPES)],
        )
        self.line_shift = Choice(
            "Line shift",
            "The shift of every second line that scanning in both directions leaves",
            controls.named(LINE_SHIFTS),
        )
        suited = [
            (solver_name(label), solver)
            for label, solver in variants()
            # Fusion moves use integer labels, which here would be multiples of σ.
            if solver.solves is PROBLEMS[self.method] and not isinstance(solver, FusionMoves)
        ]
        self.solver = Choice(
            "Solver", "How the energy is minimised", [("automatic", None), *suited]
        )
        self.tile = Numbers("Tile", "The longest side of a tile, in pixels", str(TILE))
        types = [("automatic", None), *controls.named(["uint8", "uint16", "float32", "float64"])]
        self.dtype = Choice(
            "Output type",
            "Automatic is floating point, but an RGB picture keeps its integer type. Integers are "
            "rounded and clipped.",
            types,
        )
        self.knobs: list[Widget] = [self.strength]
        self.plain: list[Widget] = []
        self.folded: list[Widget] = [self.solver, self.tile, self.dtype]
        #: The settings last shown, which supply the values that the controls round or lack.
        self._shown = Settings(self.method)

    def read(self) -> Settings:
        """Return the settings that the controls stand for."""
        tile, strength = self.tile.number(), self.strength.value
        if tile is not None and not tile.is_integer():
            raise ValueError(f"tile must be a whole number, not {tile}.")
        return replace(
            self._shown,
            strength=self._shown.strength if strength == self._rounded_strength() else strength,
            noise=self.noise.read(),
            frozen_on=self.noise.frozen_on(),
            hot_pixels=self.hot_pixels.value,
            stripes=self.stripes.value,
            line_shift=self.line_shift.value,
            solver=self.solver.value,
            tile=None if tile is None else int(tile),
            dtype=self.dtype.value,
        )

    def show(self, settings: Settings) -> None:
        """Set the controls to `settings`."""
        if settings.method != self.method:
            raise ValueError(f"These settings are for {settings.method!r}. Use the other widget.")
        self._shown = settings
        self.strength.value = self._rounded_strength()
        self.noise.show(settings.noise, settings.frozen_on)
        self.hot_pixels.value, self.stripes.value = settings.hot_pixels, settings.stripes
        self.line_shift.value = settings.line_shift
        self.tile.show_numbers([] if settings.tile is None else [settings.tile])
        self.solver.select(settings.solver, "as loaded")
        self.dtype.select(settings.dtype, str(settings.dtype))

    def _rounded_strength(self) -> float:
        return float(min(max(round(self._shown.strength, 2), self.strength.min), self.strength.max))


class ExpertsForm(SettingsForm):
    """The settings of Fields of Experts denoising."""

    method = "foe"

    def __init__(self, image: Callable[[], Image | None]) -> None:
        super().__init__(image)
        self.model = ModelChoice(
            "default",
            '"default" gives the best picture, and "fast" nearly that in less time. '
            "Roth's models are downloaded on first use.",
        )
        self.linked = Choice(
            "Linked planes",
            "Along these axes, planes help one another. Automatic measures how alike they are.",
            self._linked_axes_choices,
        )
        self.motion = Choice(
            "Motion",
            "Link planes along the specimen's drift, shaking and flow. The result is not registered.",
            [("follow", "auto"), ("ignore", "none")],
        )
        self.folded[:0] = self.model, self.linked, self.motion

    def _linked_axes_choices(self, _: object) -> Entries:
        """Return the choices of linked axes. Their values are strings, such as "0 1"."""
        entries = [("automatic", "auto"), ("none", "")]
        if (image := self._image()) is not None:
            axes = [a for a in image.stack_axes if image.axes[a] not in UNRELATED]
            axes = [axis for axis in axes if image.shape[axis] > 1]
            for chosen in (*combinations(axes, 1), *combinations(axes, 2)):
                names = " and ".join(axis_name(image, axis) for axis in chosen)
                entries.append((f"along {names}", " ".join(map(str, chosen))))
        return entries

    def read(self) -> Settings:
        linked = self.linked.value
        axes = linked if linked == "auto" else tuple(map(int, linked.split()))
        return replace(
            super().read(), model=self.model.value, linked_axes=axes, motion=self.motion.value
        )

    def show(self, settings: Settings) -> None:
        super().show(settings)
        self.model.choose(settings.model)
        axes, self.motion.value = settings.linked_axes, settings.motion
        linked = axes if isinstance(axes, str) else " ".join(map(str, axes))
        self.linked.select(linked, f"as loaded: {linked}")


class SplitMovesForm(SettingsForm):
    """The settings of split-move denoising."""

    method = "split-moves"

    def __init__(self, image: Callable[[], Image | None]) -> None:
        super().__init__(image)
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
