"""α-expansion."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle
from typing import ClassVar

import numpy as np

from napari_foe.pairwise.moves.mover import Mover
from napari_foe.pairwise.problem import Labels, PairwiseProblem
from napari_foe.pairwise.terms import label_range
from napari_foe.solving import Solver, Steps


@dataclass(frozen=True)
class Expansion(Solver):
    """For each label α in turn, a cut lets every pixel keep its label or take α.

    Where the prior is not a metric, the cut minimises a submodular upper bound, so the energy
    still never rises.

    References
    ----------
    Boykov, Veksler and Zabih, "Fast approximate energy minimization via graph cuts", PAMI 2001.
    """

    solves: ClassVar[type] = PairwiseProblem

    def steps(self, problem: PairwiseProblem, start: Labels) -> Steps:
        mover = Mover.of(problem, start)
        yield from mover.steps(_expand(mover, *label_range(problem)))
        return None


def _expand(mover: Mover, low: int, high: int) -> Iterator[float]:
    """Expand the labels, in a fixed shuffled order, until none of them gains."""
    labels, idle = cycle(np.random.default_rng(0).permutation(np.arange(low, high + 1))), 0
    while idle <= high - low:
        yield (gain := mover.fuse(np.full_like(mover.labels, next(labels))))
        idle = 0 if gain else idle + 1
