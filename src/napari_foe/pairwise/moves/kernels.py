"""Compiled passes of a binary move: each listed pixel keeps its label x or takes the proposal y.

Arrays are framed and flat. Between moves y equals x, so that a move only costs what its own pixels
cost. A pixel takes its proposal if it ends on the sink's side of the cut.
"""

import numpy as np
from numpy.typing import NDArray

from napari_foe._utils.compiling import as_int, greater, helper, kernel, lesser
from napari_foe.pairwise.maxflow.grid import FREE, Graph, Nodes
from napari_foe.pairwise.problem import Labels
from napari_foe.pairwise.terms import ABSENT, Terms, convex_cost, data_cost, pair_cost

Duals = NDArray[np.float64]

#: The prior of a move: the true one, or a half of its quantized-convex split (see `SplitMoves`).
TRUE, QUANTIZED, CONVEX = 0, 1, 2


@helper
def _move_cost(terms: Terms, prior: int, current: int, difference: int) -> float:
    """Return the cut's cost of an edge whose `current` difference becomes `difference`."""
    if prior == TRUE:
        return pair_cost(terms, difference)
    if prior == QUANTIZED:
        return terms.cap if abs(difference) >= terms.threshold else 0.0
    return convex_cost(terms, difference) if abs(current) < terms.threshold else 0.0


@kernel
def propose(x: Labels, y: Labels, proposal: Labels, low: int, high: int, nodes: Nodes) -> int:
    """Copy the inside of a framed 2-D `proposal`, clipped, to y; list where it differs from x."""
    count, width = 0, proposal.shape[1]
    for row in range(1, proposal.shape[0] - 1):
        for column in range(1, width - 1):
            node = row * width + column
            y[node] = min(max(proposal[row, column], low), high)
            nodes[count] = node
            count += y[node] != x[node]
    return count


@kernel
def build(
    graph: Graph, nodes: Nodes, terms: Terms, prior: int, x: Labels, y: Labels, noisy: Labels
) -> None:
    """Fill in the graph of a move.

    An edge with costs e00 (both keep), e01, e10 and e11 has the capacity
    (e01 + e10 − e00 − e11) / 2 both ways. If it is not submodular, e01 and e10 are raised alike to
    make that 0. The cut then minimises an upper bound that is tight at x, so the cost cannot rise.
    """
    for node in nodes:
        keep, take, data = as_int(x[node]), as_int(y[node]), as_int(noisy[node])
        excess = data_cost(terms, take, data) - data_cost(terms, keep, data)
        for way in range(4):
            other = node + graph.steps[way]
            capacity = 0.0
            if x[other] != ABSENT:
                current = keep - x[other]
                e00 = _move_cost(terms, prior, current, current)
                e01 = _move_cost(terms, prior, current, keep - y[other])
                e10 = _move_cost(terms, prior, current, take - x[other])
                e11 = _move_cost(terms, prior, current, take - y[other])
                excess += ((e10 - e00) + (e11 - e01)) / 2
                capacity = greater(((e01 + e10) - (e00 + e11)) / 2, 0.0)
            graph.inflow[node, way] = capacity
        graph.excess[node] = excess


@kernel
def reuse_flow(
    graph: Graph, nodes: Nodes, terms: Terms, prior: int, x: Labels, jump: int, duals: Duals
) -> None:
    """Warm-start the cut of a `jump` from the flow that `keep_flow` kept of an earlier one.

    Any flow within the capacities leaves the minimum cut as it is, and this one is nearly maximal.
    """
    for node in nodes:
        for axis in range(2):
            way = 2 * axis
            other, capacity = node + graph.steps[way], graph.inflow[node, way]
            if capacity > 0:
                rise = _jump_cost(terms, prior, x[node] - x[other], jump)
                wanted = duals[node, axis] * jump - rise + capacity
                flow = lesser(greater(wanted, -capacity), capacity)
                graph.inflow[node, way] -= flow
                graph.inflow[other, way ^ 1] += flow
                graph.excess[node] += flow
                graph.excess[other] -= flow


@kernel
def keep_flow(
    graph: Graph, nodes: Nodes, terms: Terms, prior: int, x: Labels, jump: int, duals: Duals
) -> None:
    """Store each edge's dual variable, per label of the `jump`, after its cut."""
    for node in nodes:
        for axis in range(2):
            rise = _jump_cost(terms, prior, x[node] - x[node + graph.steps[2 * axis]], jump)
            duals[node, axis] = (rise - graph.inflow[node, 2 * axis]) / jump


@helper
def _jump_cost(terms: Terms, prior: int, current: int, jump: int) -> float:
    before = _move_cost(terms, prior, current, current)
    return _move_cost(terms, prior, current, current + jump) - before


@kernel
def read_cut(graph: Graph, nodes: Nodes, x: Labels, y: Labels) -> int:
    """Withdraw the proposals that the cut refused, and move the others to the front of `nodes`."""
    count = 0
    for node in nodes:
        taken = graph.parent[node] != FREE
        graph.parent[node] = FREE
        y[node] = y[node] if taken else x[node]
        nodes[count] = node
        count += taken
    return count


@kernel
def settle(
    steps: Nodes, nodes: Nodes, terms: Terms, x: Labels, y: Labels, noisy: Labels, min_gain: float
) -> float:
    """Accept the proposals if the true energy falls by over `min_gain`, and return its fall."""
    gain = 0.0
    for node in nodes:
        keep, take, data = as_int(x[node]), as_int(y[node]), as_int(noisy[node])
        if keep == take:
            continue
        gain += data_cost(terms, keep, data) - data_cost(terms, take, data)
        for way in range(4):
            other = node + steps[way]
            if x[other] != ABSENT:
                fall = pair_cost(terms, keep - x[other]) - pair_cost(terms, take - y[other])
                gain += fall if x[other] == y[other] else fall / 2
    source, target = (y, x) if gain > min_gain else (x, y)
    for node in nodes:
        target[node] = source[node]
    return gain if gain > min_gain else 0.0
