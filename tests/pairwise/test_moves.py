"""Single cuts against brute force, and the relaxed start against plain NumPy."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import napari_foe as foe
from napari_foe.pairwise.moves import relaxation
from napari_foe.pairwise.moves.kernels import QUANTIZED
from napari_foe.pairwise.moves.mover import Mover
from napari_foe.pairwise.terms import framed

from oracles import mixes, pairwise_energies, random_pairwise

randoms = st.integers(0, 10**6).map(np.random.default_rng)


@given(randoms)
def test_each_jump_is_the_best_of_its_kind_whatever_flow_it_starts_from(random):
    problem = random_pairwise(random, (3, 3), 20, math.inf)
    mover = Mover.of(problem, problem.labels)
    for jump in (4, -4, 1, 1, -1, 3):
        before = mover.labels[1:-1, 1:-1].copy()
        after = np.clip(before + jump, 0, 20)
        energies, gain = pairwise_energies(problem, mixes(before, after)), mover.jump(jump)
        assert gain == pytest.approx(energies[0] - energies.min(), abs=1e-6)


@given(randoms)
def test_a_quantized_move_minimises_the_potts_like_energy(random):
    labels = random.integers(0, 12, (3, 3))
    problem = foe.PairwiseProblem(labels, foe.TruncatedLinear(1), 9.5)  # here the two priors agree
    mover = Mover.of(problem, problem.labels)
    energies = pairwise_energies(problem, mixes(labels, 6))
    gain = mover.fuse(framed(np.full((3, 3), 6, np.int32)), QUANTIZED)
    assert gain == pytest.approx(energies[0] - energies.min())


def test_the_relaxation_is_heavy_ball_descent():
    def pull(force, d):
        slope, top, fade, reach = force
        return np.sign(d) * np.maximum(
            np.minimum(slope * abs(d), fade * (reach - abs(d))).clip(None, top), 0
        )

    target = np.random.default_rng(0).uniform(0, 50, (9, 21))
    data, prior = relaxation._force(1.0, True, 1e9, 2.0), relaxation._force(2.0, True, 10, 3)
    x, speed = target.copy(), 0
    for _ in range(relaxation._STEPS):
        force = pull(data, x - target)
        for axis in (0, 1):
            force -= np.diff(pull(prior, np.diff(x, axis=axis)), axis=axis, prepend=0, append=0)
        speed = 0.5 * speed - 0.02 * force
        x = x + speed
    found, present = (np.pad(a, 1).astype("f4") for a in (target, np.ones_like(target)))
    numbers = np.float32(0.02), np.float32(0.5)
    relaxation._descend(found, found.copy(), present, present, data, prior, *numbers)
    np.testing.assert_allclose(found[1:-1, 1:-1], x, atol=1e-3)
