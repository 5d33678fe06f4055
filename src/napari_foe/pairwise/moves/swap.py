"""αβ-swap."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from napari_foe._utils.compiling import as_int, kernel
from napari_foe.pairwise.maxflow.grid import Graph, Nodes, cut_grid
from napari_foe.pairwise.moves.kernels import TRUE, build, read_cut, settle
from napari_foe.pairwise.moves.mover import MIN_GAIN, Mover
from napari_foe.pairwise.problem import Labels, PairwiseProblem
from napari_foe.pairwise.terms import ABSENT, Terms, label_range
from napari_foe.solving import Solver, Steps

_PARTNERS_A_STEP = 256


@dataclass(frozen=True)
class Swap(Solver):
    """For each pair of labels α and β, a cut reassigns the pixels that hold either.

    References
    ----------
    Boykov, Veksler and Zabih, "Fast approximate energy minimization via graph cuts", PAMI 2001.
    """

    solves: ClassVar[type] = PairwiseProblem

    def steps(self, problem: PairwiseProblem, start: Labels) -> Steps:
        low, high = label_range(problem)
        mover = Mover.of(problem, start)
        yield from mover.steps(_cycles(mover, min(low, start.min()), max(high, start.max())))
        return None


def _cycles(mover: Mover, low: int, high: int) -> Iterator[float]:
    """Swap every pair of labels, in a fixed shuffled order, until a whole cycle gains nothing."""
    first, following = np.full(high + 1, ABSENT, np.int32), np.empty_like(mover.x)
    _link_by_label(np.flatnonzero(mover.x != ABSENT).astype(np.int32), mover.x, first, following)
    state = mover.graph, mover.terms, mover.x, mover.y, mover.noisy.ravel(), first, following
    labels = np.random.default_rng(0).permutation(np.arange(low, high + 1, dtype=np.int32))
    taken, gained = np.empty_like(mover.nodes), math.inf
    while gained > MIN_GAIN:
        gained = 0.0
        for index, label in enumerate(labels):
            for at in range(index + 1, len(labels), _PARTNERS_A_STEP):
                gain = _swap(*state, mover.nodes, taken, label, labels[at : at + _PARTNERS_A_STEP])
                gained += gain
                yield gain


@kernel
def _link_by_label(nodes: Nodes, x: Labels, first: Nodes, following: Nodes) -> None:
    """Put each of `nodes` at the head of its label's linked list."""
    for node in nodes:
        following[node], first[x[node]] = first[x[node]], node


@kernel
def _swap(
    graph: Graph, terms: Terms, x: Labels, y: Labels, noisy: Labels,
    first: Nodes, following: Nodes, scratch: Nodes, taken: Nodes, alpha: int, partners: Labels,
) -> float:  # fmt: skip
    """Swap `alpha` with each of `partners`: all their pixels go to α, and a cut offers them β."""
    gain = 0.0
    for beta in partners:
        count = 0
        for label in (alpha, beta):
            node, first[label] = first[label], ABSENT
            while node != ABSENT:
                scratch[count], y[node] = node, alpha
                count, node = count + 1, following[node]
        nodes = scratch[:count]
        gain += settle(graph.steps, nodes, terms, x, y, noisy, -np.inf)
        for index in range(count):
            taken[index], y[nodes[index]] = nodes[index], beta
        build(graph, nodes, terms, as_int(TRUE), x, y, noisy)
        cut_grid(graph, nodes)
        moved = taken[: read_cut(graph, taken[:count], x, y)]
        gain += settle(graph.steps, moved, terms, x, y, noisy, -np.inf)
        _link_by_label(nodes, x, first, following)
    return gain
