"""An exact minimum cut for 4-neighbour pixel grids.

Neighbours are implicit, the arrays are reused, and a cut touches only the nodes that it lists. The
algorithm is that of Boykov and Kolmogorov ("An experimental comparison of min-cut/max-flow
algorithms for energy minimization in vision", IEEE PAMI 2004), with the sink's search tree alone:
most pixels of a move keep their label, so only the few that drain to the sink search.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_foe._utils.compiling import as_int, greater, helper, kernel, lesser

Nodes = NDArray[np.int32]

#: Values of `Graph.parent` beside the directions 0 to 3 (right, left, down, up; d ^ 1 is back).
ROOT, ORPHAN, FREE = 4, 5, 6
_UNROOTED = 1 << 30


class Graph(NamedTuple):
    """A grid of nodes, flattened, whose outermost ring never takes part in a cut.

    Before a cut, fill `inflow` and `excess` for the nodes that take part, with no capacity from any
    other, and let `parent` be FREE everywhere. After it, `parent` is not FREE exactly at the nodes
    that can still reach the sink, and `inflow` holds the residual capacities.
    """

    inflow: NDArray[np.float64]  #: (n, 4) capacity into a node from each neighbour
    excess: NDArray[np.float64]  #: capacity from the source, less capacity to the sink
    parent: NDArray[np.uint8]
    queued: NDArray[np.bool_]
    depth: Nodes  #: distance to the root, as of `stamp`
    stamp: Nodes
    active: Nodes  #: a ring buffer
    orphans: Nodes  #: a stack
    steps: Nodes  #: (4,) the offset of each direction


def empty_graph(height: int, width: int) -> Graph:
    """Return a graph with room for `height` × `width` nodes, outer ring included."""
    count = height * width
    depth, stamp, active, orphans = np.zeros((4, count), np.int32)
    return Graph(
        inflow=np.zeros((count, 4)),
        excess=np.zeros(count),
        parent=np.full(count, FREE, np.uint8),
        queued=np.zeros(count, np.bool_),
        depth=depth,
        stamp=stamp,
        active=active,
        orphans=orphans,
        steps=np.array([1, -1, width, -width], np.int32),
    )


@helper
def _activate(graph: Graph, node: int, tail: int) -> int:
    if graph.queued[node]:
        return tail
    graph.queued[node] = True
    graph.active[tail] = node
    return tail + 1 if tail + 1 < len(graph.active) else 0


@helper
def _init_trees(graph: Graph, nodes: Nodes) -> int:
    """Push flow to each deficit from its neighbours, and root a tree at each that remains."""
    inflow, excess = graph.inflow, graph.excess
    tail = as_int(0)
    for node in nodes:
        if excess[node] >= 0:
            continue
        for way in range(4):
            other = node + graph.steps[way]
            amount = greater(lesser(lesser(-excess[node], excess[other]), inflow[node, way]), 0.0)
            excess[node] += amount
            excess[other] -= amount
            inflow[node, way] -= amount
            inflow[other, way ^ 1] += amount
        if excess[node] < 0:
            graph.parent[node], graph.depth[node], graph.stamp[node] = ROOT, 1, 0
            tail = _activate(graph, as_int(node), tail)
    return tail


@helper
def _augment(graph: Graph, node: int, way: int) -> int:
    """Augment from the neighbour in `way` through `node` to its root; count the orphans."""
    inflow, excess, parent = graph.inflow, graph.excess, graph.parent
    source = node + graph.steps[way]
    amount, at = lesser(excess[source], inflow[node, way]), node
    while parent[at] != ROOT:
        up = parent[at]
        at += graph.steps[up]
        amount = lesser(amount, inflow[at, up ^ 1])
    amount = lesser(amount, -excess[at])
    excess[source] -= amount
    inflow[node, way] -= amount
    inflow[source, way ^ 1] += amount
    count, at = 0, node
    while parent[at] != ROOT:
        up = parent[at]
        above = at + graph.steps[up]
        inflow[at, up] += amount
        inflow[above, up ^ 1] -= amount
        if inflow[above, up ^ 1] == 0:
            parent[at], graph.orphans[count] = ORPHAN, at
            count += 1
        at = above
    excess[at] += amount
    if excess[at] == 0:
        parent[at], graph.orphans[count] = ORPHAN, at
        count += 1
    return count


@helper
def _root_distance(graph: Graph, node: int, now: int) -> int:
    """Return the depth of `node`, or `_UNROOTED` if it hangs from an orphan; stamp its path."""
    distance, at = 0, node
    while graph.stamp[at] != now:
        up = graph.parent[at]
        if up == ROOT:
            graph.stamp[at], graph.depth[at] = now, 1
        elif up > ROOT:
            return _UNROOTED
        else:
            distance += 1
            at += graph.steps[up]
    distance += int(graph.depth[at])
    depth, at = distance, node
    while graph.stamp[at] != now:
        graph.stamp[at], graph.depth[at] = now, depth
        depth -= 1
        at += graph.steps[graph.parent[at]]
    return distance


@helper
def _adopt(graph: Graph, count: int, now: int, tail: int) -> int:
    """Give each orphan the rooted neighbour of least depth, or free it and orphan its children."""
    parent = graph.parent
    while count:
        count -= 1
        node = graph.orphans[count]
        nearest = _UNROOTED
        chosen = FREE
        for way in range(4):
            other = node + graph.steps[way]
            if parent[other] <= ROOT and graph.inflow[other, way ^ 1] > 0:
                distance = _root_distance(graph, other, now)
                if distance < nearest:
                    nearest, chosen = distance, way
        parent[node] = chosen
        if chosen != FREE:
            graph.stamp[node], graph.depth[node] = now, nearest + 1
            continue
        for way in range(4):
            other = node + graph.steps[way]
            if parent[other] != FREE and graph.inflow[other, way ^ 1] > 0:
                tail = _activate(graph, other, tail)
            if parent[other] == way ^ 1:
                parent[other], graph.orphans[count] = ORPHAN, other
                count += 1
    return tail


@kernel
def cut_grid(graph: Graph, nodes: Nodes) -> None:
    """Find the minimum cut among `nodes` that has the fewest nodes on the sink's side."""
    parent, depth, stamp = graph.parent, graph.depth, graph.stamp
    head, tail, now = 0, _init_trees(graph, nodes), as_int(0)
    while head != tail:
        node = as_int(graph.active[head])
        head = head + 1 if head + 1 < len(graph.active) else 0
        graph.queued[node] = False
        for way in range(4):
            other = node + graph.steps[way]
            while graph.inflow[node, way] > 0 and parent[node] != FREE:
                if graph.excess[other] > 0:
                    now += 1
                    tail = _adopt(graph, _augment(graph, node, way), now, tail)
                    continue
                if parent[other] == FREE:
                    tail = _activate(graph, other, tail)
                elif stamp[other] > stamp[node] or depth[other] <= depth[node] + 1:
                    break
                parent[other], stamp[other], depth[other] = way ^ 1, stamp[node], depth[node] + 1
                break
