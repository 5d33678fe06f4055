"""Loopy belief propagation, its sequential form, and tree-reweighted message passing."""

import math
from collections import deque
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from napari_foe._utils.checks import whole_number
from napari_foe._utils.memory import require_memory
from napari_foe.pairwise.messages.kernels import DOWN, LEFT, RIGHT, UP, Messages, decode, send
from napari_foe.pairwise.problem import Labels, PairwiseProblem
from napari_foe.pairwise.terms import (
    ABSENT,
    framed,
    framed_data,
    framed_energy,
    label_range,
    terms_of,
)
from napari_foe.solving import Solver, Step, Steps

_VALUES_A_STEP = 1 << 22
#: Stop when this many sweeps close the gap to the bound (or to 0) by this fraction of the energy.
_PATIENCE, _TOLERANCE = 8, 5e-5


@dataclass(frozen=True)
class _MessagePassing(Solver):
    """Sweeps of min-sum messages, each followed by a labelling. All are exact on a chain."""

    max_sweeps: int = 300
    solves: ClassVar[type] = PairwiseProblem
    #: The directions sent in each pass of a sweep. Passes run forwards and backwards in turn.
    _passes: ClassVar[tuple[int, ...]] = (RIGHT | DOWN, LEFT | UP)
    _reweighted: ClassVar[bool] = False

    def __post_init__(self) -> None:
        whole_number("max_sweeps", self.max_sweeps, least=1)

    def steps(self, problem: PairwiseProblem, start: Labels) -> Steps:
        messages, x = self._messages(problem), framed(start)
        noisy, nodes = messages.noisy.reshape(x.shape), np.flatnonzero(messages.present)
        parts = math.ceil(len(nodes) * messages.values.shape[2] / _VALUES_A_STEP)
        forwards, backwards = (np.array_split(nodes[::way].copy(), parts) for way in (1, -1))
        yield (step := Step(start, framed_energy(messages.terms, x, noisy)))
        lowest, gaps = math.inf, deque([math.inf], maxlen=_PATIENCE)
        for _ in range(self.max_sweeps):
            for index, ways in enumerate(self._passes):
                bound = 0.0
                for part in backwards if index % 2 else forwards:
                    bound += send(messages, part, ways, self._reweighted)
                    yield step
            for part in forwards:
                decode(messages, part, x.ravel())
                yield step
            energy = framed_energy(messages.terms, x, noisy)
            lowest = min(lowest, energy)
            lower_bound = min(bound, lowest) if self._reweighted else None
            yield (step := Step(x[1:-1, 1:-1].copy(), energy, lower_bound))
            gaps.append(lowest - (lower_bound or 0.0))
            if gaps[-1] <= 1e-9 * lowest or gaps[0] - gaps[-1] <= _TOLERANCE * lowest:
                return None
        return "step limit"

    def _messages(self, problem: PairwiseProblem) -> Messages:
        (low, high), noisy = label_range(problem), framed_data(problem)
        shape = noisy.size, len(self._passes), high - low + 1
        require_memory(
            8 * math.prod(shape),
            f"{type(self).__name__} on {problem.labels.size:,} pixels with {shape[2]:,} labels",
            "Crop the image, or use SplitMoves(), whose memory does not depend on the labels.",
        )
        present = framed(problem.labels).ravel() != ABSENT
        steps = np.array([1, -1, noisy.shape[1], -noisy.shape[1]])
        return Messages(terms_of(problem), noisy.ravel(), present, steps, low, np.zeros(shape))


@dataclass(frozen=True)
class BP(_MessagePassing):
    """Loopy min-sum belief propagation: along every row and back, then along every column and back.

    Parameters
    ----------
    max_sweeps
        Stop after this many sweeps, even if the energy still falls, with the status "step limit".

    References
    ----------
    Tappen and Freeman, "Comparison of graph cuts with belief propagation for stereo", ICCV 2003.
    """

    _passes: ClassVar[tuple[int, ...]] = (RIGHT, LEFT, DOWN, UP)


@dataclass(frozen=True)
class BPS(_MessagePassing):
    """Sequential belief propagation: the sweeps of `TRWS`, without its reweighting or its bound."""


@dataclass(frozen=True)
class TRWS(_MessagePassing):
    """Sequential tree-reweighted message passing. Its result has a `lower_bound`.

    References
    ----------
    Kolmogorov, "Convergent tree-reweighted message passing for energy minimization", PAMI 2006.
    """

    _reweighted: ClassVar[bool] = True
