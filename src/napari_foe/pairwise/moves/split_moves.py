"""Quantized-convex split moves."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from napari_foe._utils.checks import one_of
from napari_foe.pairwise.moves.kernels import CONVEX, QUANTIZED
from napari_foe.pairwise.moves.mover import ENGINES, Mover
from napari_foe.pairwise.moves.refined import refined_steps
from napari_foe.pairwise.problem import Labels, PairwiseProblem
from napari_foe.solving import Solver, Steps


@dataclass(frozen=True)
class SplitMoves(Solver):
    """Binary graph cuts that alternate between a quantized and a convex half of the prior.

    The true energy never rises. With a convex prior (no truncation), the end is the optimum.

    Parameters
    ----------
    schedule
        "poster" is the published algorithm. "refined" ends lower, and sooner.
    maxflow
        The engine of the cuts: our own for pixel grids, or PyMaxflow.

    References
    ----------
    Jezierska, Talbot, Veksler and Wesierski, "A fast solver for truncated-convex priors:
    quantized-convex split moves", EMMCVPR 2011.

    Examples
    --------
    >>> import napari_foe as foe
    >>> problem = foe.PairwiseProblem([[1, 2, 0, 50, 51, 49]], foe.TruncatedLinear(9), weight=5)
    >>> foe.minimize(problem, foe.SplitMoves()).image.tolist()
    [[1, 1, 1, 50, 50, 50]]
    """

    schedule: Literal["refined", "poster"] = "refined"
    maxflow: Literal["grid", "pymaxflow"] = "grid"
    solves: ClassVar[type] = PairwiseProblem

    def __post_init__(self) -> None:
        one_of("schedule", self.schedule, ("refined", "poster"))
        one_of("maxflow", self.maxflow, ENGINES)

    @property
    def holds_gil(self) -> bool:
        return self.maxflow == "pymaxflow"

    def steps(self, problem: PairwiseProblem, start: Labels) -> Steps:
        if self.schedule == "refined":
            yield from refined_steps(problem, start, ENGINES[self.maxflow])
        else:
            mover = Mover.of(problem, start, ENGINES[self.maxflow])
            yield from mover.steps(poster_moves(mover))
        return None


def poster_moves(mover: Mover) -> Iterator[float]:
    """Repeat a loop of quantized moves and a loop of convex moves until neither gains."""
    largest, width = mover.limits[1], math.ceil(mover.terms.threshold)
    centres = range(0, largest + width, width) if width <= largest else ()
    gained = math.inf
    while gained:
        gained = 0.0
        for centre in centres:
            bottom = centre - width // 2 + 1 if width > 1 else centre
            yield (gain := mover.fuse(np.clip(mover.labels, bottom, bottom + width - 1), QUANTIZED))
            gained += gain
        up = down = math.inf
        while up or down:
            yield (up := mover.jump(1, CONVEX))
            yield (down := mover.jump(-1, CONVEX))
            gained += up + down
