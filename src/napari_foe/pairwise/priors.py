"""The truncated convex penalties on the difference between two neighbours."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from napari_foe._utils.checks import positive


@dataclass(frozen=True)
class Prior:
    """The penalty min(|d|, threshold) ** power. The threshold may be fractional, or `math.inf`."""

    threshold: float
    power: ClassVar[int]

    def __post_init__(self) -> None:
        object.__setattr__(self, "threshold", positive("threshold", self.threshold, infinite=True))

    def __call__(self, differences: ArrayLike) -> np.ndarray:
        """Return the penalty of each of the `differences`."""
        penalties: np.ndarray = np.minimum(np.abs(differences), self.threshold) ** self.power
        return penalties


class TruncatedQuadratic(Prior):
    """The penalty min(|d|, threshold)²: smooth shading between sharp edges."""

    power = 2


class TruncatedLinear(Prior):
    """The penalty min(|d|, threshold): total variation that leaves strong edges alone."""

    power = 1
