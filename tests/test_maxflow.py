"""The grid engine against PyMaxflow, and roof duality against brute force."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_foe.pairwise.maxflow.grid import FREE, cut_grid, empty_graph
from napari_foe.pairwise.maxflow.roof_duality import UNLABELLED, reduce_to_quadratic, roof_dual

maxflow = pytest.importorskip("maxflow")
seeds = st.integers(0, 10**6)


@settings(max_examples=150)
@given(seeds, st.integers(1, 24), st.integers(1, 24), st.sampled_from([2, 30, 2**36]))
def test_the_grid_engine_finds_pymaxflows_cut(seed, height, width, most):
    random, graph = np.random.default_rng(seed), empty_graph(height + 2, width + 2)
    for _ in range(2):  # the second cut reuses the memory
        listed = np.pad(random.random((height, width)) < 0.9, 1).ravel()
        nodes = np.flatnonzero(listed).astype(np.int32)
        graph.parent[:] = FREE
        graph.excess[nodes] = random.integers(-most, most + 1, len(nodes))
        peer = maxflow.Graph[float]()
        peer.add_nodes(len(listed))
        for node in nodes:
            peer.add_tedge(node, max(graph.excess[node], 0), max(-graph.excess[node], 0))
            for way, other in enumerate(node + graph.steps):
                graph.inflow[node, way] = listed[other] * random.integers(most + 1)
                peer.add_edge(other, node, graph.inflow[node, way], 0)
        supply = np.maximum(graph.excess[nodes], 0).sum()
        cut_grid(graph, nodes)
        assert supply - np.maximum(graph.excess[nodes], 0).sum() == peer.maxflow()
        assert (graph.parent[nodes] != FREE).tolist() == [peer.get_segment(n) == 1 for n in nodes]


def random_polynomial(random, count):
    return [
        (
            np.array([random.permutation(count)[:degree] for _ in range(3)]).T,
            random.integers(-9, 10, 3).astype(float),
        )
        for degree in (1, 2, 3, 4)
    ]


def values(polynomial, points):
    return sum(points[:, variables].prod(axis=1) @ a for variables, a in polynomial)


def corners(count):
    return np.array(list(product((0, 1), repeat=count)))


@given(seeds)
def test_the_reduction_keeps_every_value(seed):
    polynomial = random_polynomial(np.random.default_rng(seed), 5)
    linear, quadratic = reduce_to_quadratic(5, polynomial)
    points = corners(len(linear))
    reduced = (points @ linear + values([quadratic], points)).reshape(2**5, -1).min(axis=1)
    np.testing.assert_allclose(reduced, values(polynomial, corners(5)))


@given(seeds)
def test_roof_duality_never_harms_and_keeps_an_optimum(seed):
    polynomial = random_polynomial(np.random.default_rng(seed), 6)
    labels = roof_dual(*reduce_to_quadratic(6, polynomial))[:6]
    before = values(polynomial, corners(6))
    after = values(polynomial, np.where(labels == UNLABELLED, corners(6), labels))
    assert (after <= before).all()
    assert after.min() == before.min()


def test_roof_duality_labels_a_repulsive_chain_but_not_a_frustrated_cycle():
    ring = np.array([[0, 1, 2], [1, 2, 0]])
    chain = roof_dual(np.array([-2.0, -1, -2]), (ring[:, :2], np.full(2, 5.0)))
    assert chain.tolist() == [1, 0, 1]
    assert (roof_dual(np.full(3, -2.0), (ring, np.full(3, 2.0))) == UNLABELLED).all()
