"""An image of labels that is improved by one binary cut after another."""

from collections.abc import Callable, Iterable

import numpy as np

from napari_foe._utils.memory import require_memory
from napari_foe.pairwise.maxflow.general import cut_grid_by_pymaxflow
from napari_foe.pairwise.maxflow.grid import Graph, Nodes, cut_grid, empty_graph
from napari_foe.pairwise.moves import kernels
from napari_foe.pairwise.problem import Labels, PairwiseProblem
from napari_foe.pairwise.terms import Terms, framed, framed_data, framed_energy, terms_of
from napari_foe.solving import Step, Steps

Engine = Callable[[Graph, Nodes], None]
ENGINES: dict[str, Engine] = {"grid": cut_grid, "pymaxflow": cut_grid_by_pymaxflow}

#: A smaller fall in energy may be rounding error, and accepting it could cycle for ever.
MIN_GAIN = 1e-7


class Mover:
    """Framed labels, and the memory that their cuts reuse. The frame itself never moves.

    Every move returns the fall in the true energy, and leaves the labels as they were if none.
    """

    def __init__(
        self, labels: Labels, noisy: Labels, terms: Terms, limits: tuple[int, int], engine: Engine
    ) -> None:
        require_memory(
            (120 if engine is cut_grid else 400) * labels.size,
            f"A graph cut of {labels.size:,} pixels",
            'Use denoise(method="split-moves"), which works in tiles.',
        )
        self.labels, self.noisy = labels.copy(), np.ascontiguousarray(noisy)
        self.terms, self.limits, self._engine = terms, limits, engine
        self.graph = empty_graph(*labels.shape)
        self.x, self.y = self.labels.ravel(), labels.flatten()
        self.nodes = np.empty(labels.size, np.int32)
        self._duals = np.zeros((labels.size, 2))

    @classmethod
    def of(cls, problem: PairwiseProblem, start: Labels, engine: Engine = cut_grid) -> "Mover":
        """Return the mover of a whole image."""
        noisy, limits = framed_data(problem), (0, problem.max_label)
        return cls(framed(start), noisy, terms_of(problem), limits, engine)

    def steps(self, gains: Iterable[float]) -> Steps:
        """Yield the labels as they are, and again after each move that `gains` makes."""
        energy = framed_energy(self.terms, self.labels, self.noisy)
        yield (step := Step(self.labels[1:-1, 1:-1].copy(), energy))
        for gain in gains:
            if gain:
                step = Step(self.labels[1:-1, 1:-1].copy(), step.energy - gain)
            yield step
        return None

    def fuse(self, proposal: Labels, prior: int = kernels.TRUE) -> float:
        """Make a fusion move: each pixel keeps its label or takes the framed `proposal`'s."""
        nodes = self._build(proposal, prior)
        self._engine(self.graph, nodes)
        return self._settle(nodes)

    def jump(self, jump: int, prior: int = kernels.TRUE) -> float:
        """Make a jump move, warm-started: each pixel keeps its label or adds `jump`."""
        if self._engine is not cut_grid:  # no other engine gives its flow back
            return self.fuse(self.labels + jump, prior)
        nodes = self._build(self.labels + jump, prior)
        kernels.reuse_flow(self.graph, nodes, self.terms, prior, self.x, jump, self._duals)
        cut_grid(self.graph, nodes)
        kernels.keep_flow(self.graph, nodes, self.terms, prior, self.x, jump, self._duals)
        return self._settle(nodes)

    def adopt(self, proposal: Labels) -> float:
        """Take the whole of the framed `proposal`, or none of it."""
        return self._accept(self._propose(proposal))

    def _propose(self, proposal: Labels) -> Nodes:
        return self.nodes[: kernels.propose(self.x, self.y, proposal, *self.limits, self.nodes)]

    def _build(self, proposal: Labels, prior: int) -> Nodes:
        nodes = self._propose(proposal)
        kernels.build(self.graph, nodes, self.terms, prior, self.x, self.y, self.noisy.ravel())
        return nodes

    def _settle(self, nodes: Nodes) -> float:
        return self._accept(nodes[: kernels.read_cut(self.graph, nodes, self.x, self.y)])

    def _accept(self, nodes: Nodes) -> float:
        steps, noisy = self.graph.steps, self.noisy.ravel()
        return kernels.settle(steps, nodes, self.terms, self.x, self.y, noisy, MIN_GAIN)
