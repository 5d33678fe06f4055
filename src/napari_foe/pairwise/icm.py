"""Iterated conditional modes."""

import math
from dataclasses import dataclass
from typing import ClassVar

from napari_foe._utils.compiling import as_int, helper, kernel
from napari_foe.pairwise.moves.mover import MIN_GAIN
from napari_foe.pairwise.problem import Labels, PairwiseProblem
from napari_foe.pairwise.terms import (
    ABSENT,
    Terms,
    data_cost,
    framed,
    framed_data,
    framed_energy,
    pair_cost,
    terms_of,
)
from napari_foe.solving import Solver, Step, Steps

Neighbours = tuple[int, int, int, int]

_PIXELS_A_STEP = 1 << 18


@dataclass(frozen=True)
class ICM(Solver):
    """Each pixel in turn takes its best label, given its neighbours, until none changes.

    References
    ----------
    Besag, "On the statistical analysis of dirty pictures", J. Royal Statistical Society B, 1986.
    """

    solves: ClassVar[type] = PairwiseProblem

    def steps(self, problem: PairwiseProblem, start: Labels) -> Steps:
        terms, noisy, x = terms_of(problem), framed_data(problem), framed(start)
        energy, before = framed_energy(terms, x, noisy), math.inf
        yield Step(start, energy)
        rows = max(1, _PIXELS_A_STEP // x.shape[1])
        while energy < before:
            before = energy
            for top in range(0, len(start), rows):
                energy -= _sweep(terms, x[top : top + rows + 2], noisy[top : top + rows + 2])
                yield Step(x[1:-1, 1:-1].copy(), energy)
        return None


@helper
def _cost(terms: Terms, label: int, noisy: int, around: Neighbours) -> float:
    cost = data_cost(terms, label, noisy)
    for other in around:
        cost += pair_cost(terms, label - other) if other != ABSENT else 0.0
    return cost


@helper
def _best_label(terms: Terms, label: int, noisy: int, around: Neighbours) -> int:
    """Minimise by bisection on each interval between truncation points, where it is convex."""
    low = high = label if noisy == ABSENT else noisy
    for other in around:
        if other != ABSENT:
            low, high = min(low, other), max(high, other)
    best, reach = _cost(terms, label, noisy, around) - MIN_GAIN, int(terms.threshold)
    while low <= high:
        end = high
        for other in around:
            for last in (other - reach - 1, other + reach):
                end = last if low <= last < end else end
        top = end
        while low < top:
            middle = (low + top) // 2
            if _cost(terms, middle, noisy, around) <= _cost(terms, middle + 1, noisy, around):
                top = middle
            else:
                low = middle + 1
        cost = _cost(terms, low, noisy, around)
        if cost < best:
            best, label = cost, low
        low = end + 1
    return label


@kernel
def _sweep(terms: Terms, x: Labels, noisy: Labels) -> float:
    """Update the interior of the framed `x` in raster order, and return the fall in energy."""
    gain = 0.0
    for row in range(1, x.shape[0] - 1):
        for column in range(1, x.shape[1] - 1):
            around = x[row, column - 1], x[row, column + 1], x[row - 1, column], x[row + 1, column]
            old, data = as_int(x[row, column]), as_int(noisy[row, column])
            x[row, column] = new = _best_label(terms, old, data, around)
            gain += _cost(terms, old, data, around) - _cost(terms, new, data, around)
    return gain
