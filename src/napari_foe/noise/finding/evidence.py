"""A sample of one channel, made ready for its noise to be measured."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from napari_foe.noise.finding.blocks import SIDE, Blocks, Patch, blocks_of
from napari_foe.noise.finding.defects import is_sparse, without_outliers


class Evidence(NamedTuple):
    """Patches without their outliers, and near unit scale, so that no square overflows.

    All but the most extreme of their values span a range of about 2.
    """

    patches: list[Patch]
    plane: tuple[int, int]  #: the shape of the planes that the patches come from
    #: The image's intensity is ``level + scale * value``.
    level: float
    scale: float
    ends: tuple[float, float]  #: the values at which the image may be clipped
    tones: int  #: about how many different values there are
    step: float  #: the least difference between two of them
    sparse: bool  #: whether single counts lie on an empty background
    stuck: tuple[float, ...]  #: the intensities of stuck pixels
    raw: Sequence[Patch]  #: the patches as they came

    def blocks(self, side: int = SIDE) -> Blocks | None:
        """Return the blocks of this `side`, or None if none fit."""
        return blocks_of(self.patches, self.ends, self.sparse, side)


def gather(patches: Sequence[Patch], plane: tuple[int, int]) -> Evidence | None:
    """Return the evidence in `patches`, or None if they are blank."""
    values = np.concatenate([(p.pixels if p.light is None else p.light).ravel() for p in patches])
    values = values[np.isfinite(values)]
    low, high = float(values.min(initial=np.inf)), float(values.max(initial=-np.inf))
    if not low < high:
        return None
    some = np.sort(values[:: len(values) // 20_000 * 2 + 1])
    level, bottom, top = (float(some[int(part * len(some))]) for part in (0.5, 0.005, 0.995))
    scale = top / 2 - bottom / 2 or high / 2 - low / 2 or high - low
    scaled = [part for patch in patches for part in _dense(patch.in_units(level, scale))]
    tones = np.unique(Patch(np.r_[low, some, high]).in_units(level, scale).pixels)
    if len(tones) < 2:
        return None
    sparse = is_sparse(scaled, tones[0])
    stuck: tuple[float, ...] = ()
    if not sparse and len(tones) > 2:
        scaled, marks = without_outliers(scaled)
        # The way back rounds, and a stuck value must be exact.
        near = (level + scale * mark for mark in marks)
        stuck = tuple(float(values[np.argmin(np.abs(values / 2 - each / 2))]) for each in near)
    # Among so few tones the highest is an ordinary count, and no sign of saturation.
    ends = float(tones[0]), float(tones[-1]) if len(tones) > 4 else math.inf
    step = float(np.min(np.diff(tones)))
    return Evidence(scaled, plane, level, scale, ends, len(tones), step, sparse, stuck, patches)


def _dense(patch: Patch) -> list[Patch]:
    """Return the lattices of every other row and column if only some are known, as in a Bayer mask."""
    if patch.light is not None or np.isnan(patch.pixels[:8, :8]).sum() < 4:
        return [patch]
    lattices = [patch.pixels[row::2, column::2] for row, column in np.ndindex(2, 2)]
    known = [each for each in lattices if np.isfinite(each).any()]
    if len(known) == len(lattices) or min(patch.pixels.shape) < 2:
        return [patch]
    return [patch._replace(pixels=each, pitch=2) for each in known]
