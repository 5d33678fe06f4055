"""Compiled min-sum message passing on the grid, in O(labels) a message."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_foe._utils.compiling import as_int, helper, kernel, lesser
from napari_foe.pairwise.problem import Labels
from napari_foe.pairwise.terms import ABSENT, Terms, convex_cost, data_cost, pair_cost

Costs = NDArray[np.float64]

#: Directions as bits; bit 2·axis looks forward in raster order, and the next one looks back.
RIGHT, LEFT, DOWN, UP = 1, 2, 4, 8
#: Up to this threshold, a vectorised search of the nearby labels beats the lower envelope.
_MAX_DIRECT_THRESHOLD = 24


class Messages(NamedTuple):
    """The messages of a framed, flattened image, over the labels from `low` up."""

    terms: Terms
    noisy: Labels
    present: NDArray[np.bool_]
    steps: NDArray[np.intp]
    low: int
    #: (nodes, 4, labels): the incoming message from each side. Or (nodes, 2, labels): one message
    #: per edge, which is enough where the two directions alternate.
    values: Costs


@helper
def _slot(messages: Messages, node: int, way: int) -> tuple[int, int]:
    """Return the index of the message into `node` from the direction `way`."""
    if messages.values.shape[1] == 4:
        return node, way
    return node + (way & 1) * messages.steps[way], way >> 1


@helper
def _minimum(costs: Costs) -> float:
    """Return the minimum of `costs`, with four independent accumulators."""
    a = b = c = d = costs[0]
    for i in range(len(costs) // 4):
        a, b = lesser(a, costs[4 * i]), lesser(b, costs[4 * i + 1])
        c, d = lesser(c, costs[4 * i + 2]), lesser(d, costs[4 * i + 3])
    for i in range(len(costs) // 4 * 4, len(costs)):
        a = min(a, costs[i])
    return float(min(a, b, c, d))


@helper
def _envelope(weight: float, costs: Costs, out: Costs, scratch: Costs) -> None:
    """Lower `out` to min_j costs[j] + weight·(i − j)², by the lower envelope of the parabolas.

    This is the distance transform of Felzenszwalb and Huttenlocher ("Efficient belief propagation
    for early vision", IJCV 2006). A parabola is a line in i once weight·i² is set aside.
    Intersections are compared cross-multiplied, since a division would cost more than the rest.
    """
    places, heights, count = scratch[0], scratch[1], 0
    for j in range(len(costs)):
        height = costs[j] + weight * j * j
        while count > 1 and (height - heights[count - 1]) * (
            places[count - 1] - places[count - 2]
        ) <= (heights[count - 1] - heights[count - 2]) * (j - places[count - 1]):
            count -= 1
        places[count], heights[count] = j, height
        count += 1
    at = 0
    for i in range(len(costs)):
        slope = 2 * weight * i
        while at + 1 < count and heights[at + 1] - heights[at] <= slope * (
            places[at + 1] - places[at]
        ):
            at += 1
        out[i] = lesser(out[i], costs[int(places[at])] + weight * (i - places[at]) ** 2)


@helper
def _distance_transform(terms: Terms, costs: Costs, out: Costs, scratch: Costs) -> None:
    """Set out[i] = min_j costs[j] + pair_cost(i − j), for `costs` whose minimum is 0."""
    count = len(costs)
    for i in range(count):
        out[i] = lesser(costs[i], terms.cap)
    if not terms.quadratic_prior:
        for i in range(1, count):
            out[i] = lesser(out[i], out[i - 1] + terms.weight)
        for i in range(count - 2, -1, -1):
            out[i] = lesser(out[i], out[i + 1] + terms.weight)
    elif terms.threshold <= _MAX_DIRECT_THRESHOLD:
        for distance in range(1, min(int(terms.threshold) + 1, count)):
            step, above, shifted = convex_cost(terms, distance), out[distance:], costs[distance:]
            for i in range(count - distance):
                above[i] = lesser(above[i], costs[i] + step)
            for i in range(count - distance):
                out[i] = lesser(out[i], shifted[i] + step)
    else:
        _envelope(terms.weight, costs, out, scratch)


@helper
def _gather_belief(messages: Messages, node: int, ways: int, belief: Costs) -> None:
    """Set `belief` to the node's data costs plus its incoming messages from `ways`."""
    data = as_int(messages.noisy[node])
    for i in range(len(belief)):
        belief[i] = data_cost(messages.terms, messages.low + i, data)
    for way in range(4):
        if ways >> way & 1 and messages.present[node + messages.steps[way]]:
            incoming = messages.values[_slot(messages, node, way)]
            for i in range(len(belief)):
                belief[i] += incoming[i]


@kernel
def send(messages: Messages, nodes: NDArray[np.intp], ways: int, reweighted: bool) -> float:
    """Send the messages of each of `nodes` along `ways`; return the sum of normalising constants.

    If `reweighted`, a node shares its belief among the chains through it, and the constants of a
    whole sweep add up to a lower bound.
    """
    scratch, bound = np.empty((4, messages.values.shape[2])), 0.0
    belief, costs, present, steps = scratch[2], scratch[3], messages.present, messages.steps
    for node in nodes:
        _gather_belief(messages, node, as_int(RIGHT | LEFT | DOWN | UP), belief)
        later = int(present[node + steps[0]]) + int(present[node + steps[2]])
        earlier = int(present[node + steps[1]]) + int(present[node + steps[3]])
        share = 1 / max(later, earlier, 1) if reweighted else 1.0
        minimum = _minimum(belief)
        bound += minimum
        for way in range(4):
            if ways >> way & 1 and present[node + steps[way]]:
                incoming = messages.values[_slot(messages, node, way)]
                for i in range(len(costs)):
                    costs[i] = share * (belief[i] - minimum) - incoming[i]
                constant = _minimum(costs)
                for i in range(len(costs)):
                    costs[i] -= constant
                bound += constant
                sent = messages.values[_slot(messages, node + steps[way], way ^ 1)]
                _distance_transform(messages.terms, costs, sent, scratch)
    return bound


@kernel
def decode(messages: Messages, nodes: NDArray[np.intp], x: Labels) -> None:
    """Give each of `nodes` its best label, given the labels before it and the messages after it."""
    belief = np.empty(messages.values.shape[2])
    for node in nodes:
        _gather_belief(messages, node, as_int(RIGHT | DOWN), belief)
        for way in (1, 3):
            other = x[node + messages.steps[way]]
            if other != ABSENT:
                for i in range(len(belief)):
                    belief[i] += pair_cost(messages.terms, messages.low + i - other)
        minimum, best = _minimum(belief), 0
        while belief[best] > minimum:
            best += 1
        x[node] = messages.low + best
