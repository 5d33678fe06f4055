"""A sample of one channel, made ready for its noise to be measured."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from napari_foe.survey.noise.defects import is_drawn, is_sparse, without_outliers
from napari_foe.survey.noise.patches import SIDE, Cutout, Patches, patches_of


@dataclass(frozen=True)
class Evidence:
    """Cutouts without their outliers, and near unit scale, so that no square overflows.

    All but the most extreme of their values span a range of about 2.
    """

    cutouts: list[Cutout]
    plane: tuple[int, int]  #: the shape of the planes that the cutouts come from
    #: The image's intensity is ``level + scale * value``.
    level: float
    scale: float
    ends: tuple[float, float]  #: the values at which the image may be clipped
    grey_levels: int  #: about how many different values there are
    step: float  #: the least difference between two of them
    sparse: bool  #: whether single counts lie on an empty background
    stuck: tuple[float, ...]  #: the intensities of stuck pixels
    raw: Sequence[Cutout]  #: the cutouts as they came
    _patches: dict[int, Patches | None] = field(default_factory=dict)

    def patches(self, side: int = SIDE) -> Patches | None:
        """Return the patches of this `side`, or None if none fit."""
        if side not in self._patches:
            self._patches[side] = patches_of(self.cutouts, self.ends, self.sparse, side)
        return self._patches[side]


def gather(cutouts: Sequence[Cutout], plane: tuple[int, int]) -> Evidence | None:
    """Return the evidence in `cutouts`, or None if they are blank or drawn."""
    values = np.concatenate([(p.pixels if p.light is None else p.light).ravel() for p in cutouts])
    values = values[np.isfinite(values)]
    low, high = float(values.min(initial=np.inf)), float(values.max(initial=-np.inf))
    if not low < high or is_drawn(cutouts):
        return None
    some = np.sort(values[:: len(values) // 20_000 * 2 + 1])
    level, bottom, top = (float(some[int(part * len(some))]) for part in (0.5, 0.005, 0.995))
    scale = top / 2 - bottom / 2 or high / 2 - low / 2 or high - low
    scaled = [part for cutout in cutouts for part in _dense(cutout.in_units(level, scale))]
    grey_levels = np.unique(Cutout(np.r_[low, some, high]).in_units(level, scale).pixels)
    if len(grey_levels) < 2:
        return None
    sparse = is_sparse(scaled, grey_levels[0])
    stuck: tuple[float, ...] = ()
    if not sparse and len(grey_levels) > 2:
        scaled, marks = without_outliers(scaled)
        # The way back rounds, and a stuck value must be exact.
        near = (level + scale * mark for mark in marks)
        stuck = tuple(float(values[np.argmin(np.abs(values / 2 - each / 2))]) for each in near)
    # Among so few grey levels the highest is an ordinary count, and no sign of saturation.
    ends = float(grey_levels[0]), float(grey_levels[-1]) if len(grey_levels) > 4 else math.inf
    step = float(np.min(np.diff(grey_levels)))
    return Evidence(
        scaled, plane, level, scale, ends, len(grey_levels), step, sparse, stuck, cutouts
    )


def _dense(cutout: Cutout) -> list[Cutout]:
    """Return the lattices of every other row and column if only some are known, as in a Bayer mask."""
    if cutout.light is not None or np.isnan(cutout.pixels[:8, :8]).sum() < 4:
        return [cutout]
    lattices = [cutout.pixels[row::2, column::2] for row, column in np.ndindex(2, 2)]
    known = [each for each in lattices if np.isfinite(each).any()]
    if len(known) == len(lattices) or min(cutout.pixels.shape) < 2:
        return [cutout]
    return [cutout._replace(pixels=each, pitch=2) for each in known]
