"""What a data term is made of, and the problem that a method makes of it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from napari_foe._utils.hints import Flags, Values
from napari_foe.solving import Problem


class Observation(NamedTuple):
    """One component of a block, in units in which its noise is white and typically has σ = 1.

    Its arrays have the shape (..., rows, columns), where the leading axes are the linked ones.
    """

    #: Finite values. Where the weight is 0 they are a first guess.
    values: Values
    #: The inverse of each value's variance: 0 where it is missing, and True or 1 where typical.
    weights: Values | Flags
    #: The noise's σ around each pixel, where that varies; it need only broadcast to the values.
    #: The prior judges detail against it. None stands for 1.
    scale: Values | None = None


class Light(NamedTuple):
    """The light of one colour, in units of an observation. The variance is `dark` at the background."""

    background: float
    typical: float
    dark: float
    gain: float
    #: How strong the detail is at four scales, if that was measured.
    details: tuple[float, ...] = ()


class Posed(NamedTuple):
    """A problem, where to start it, and the way from its solutions to the observation's units."""

    problem: Problem
    start: np.ndarray
    solution: Callable[[np.ndarray], Values]
