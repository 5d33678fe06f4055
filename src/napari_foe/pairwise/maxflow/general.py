"""Minimum cuts by PyMaxflow, which takes any graph. It holds the GIL while it works."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_foe.pairwise.maxflow.grid import FREE, ROOT, Graph, Nodes


def cut_general(
    excess: np.ndarray,
    tails: np.ndarray,
    heads: np.ndarray,
    forward: np.ndarray,
    backward: np.ndarray,
) -> NDArray[np.bool_]:
    """Return which nodes can still reach the sink after a maximum flow.

    `excess` is each node's capacity from the source less its capacity to the sink. An edge has the
    capacity `forward` from its tail to its head, and `backward` the other way.
    """
    graph = _import_maxflow().Graph[float](len(excess), len(tails))
    nodes = graph.add_nodes(len(excess))
    graph.add_grid_tedges(nodes, np.maximum(excess, 0), np.maximum(-excess, 0))
    if len(tails):
        graph.add_edges(tails, heads, forward, backward)
    graph.maxflow()
    sides: NDArray[np.bool_] = graph.get_grid_segments(nodes)
    return sides


def cut_grid_by_pymaxflow(graph: Graph, nodes: Nodes) -> None:
    """Find the same cut as `cut_grid`, but leave the capacities as they were."""
    if not len(nodes):
        return
    number = np.full(len(graph.excess), -1, np.int32)
    number[nodes] = np.arange(len(nodes))
    edges = []
    for way in (0, 2):
        tails = nodes[number[nodes + graph.steps[way]] >= 0]
        heads = tails + graph.steps[way]
        capacities = graph.inflow[:, way ^ 1][heads], graph.inflow[:, way][tails]
        edges.append((number[tails], number[heads], *capacities))
    sides = cut_general(graph.excess[nodes], *map(np.concatenate, zip(*edges, strict=True)))
    graph.parent[nodes] = np.where(sides, ROOT, FREE)


def _import_maxflow() -> Any:
    try:
        import maxflow
    except ImportError as error:
        raise ImportError(
            'This solver needs PyMaxflow. Install it with "pip install PyMaxflow", which takes a '
            "C++ compiler on Python versions that have no wheel."
        ) from error
    return maxflow
