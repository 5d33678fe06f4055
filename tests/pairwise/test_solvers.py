"""One black-box tester for every pairwise solver, and what each promises beyond it."""

import math

import imageio.v3 as imageio
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import napari_foe as foe
from napari_foe.solving.catalogue import variants

from common import noisy, photograph
from oracles import (
    brute_force,
    chain_optimum,
    mixes,
    pairwise_energies,
    pairwise_energy,
    random_pairwise,
)

SOLVERS = {name: solver for name, solver in variants() if solver.solves is foe.PairwiseProblem}
every_solver = pytest.mark.parametrize("solver", SOLVERS.values(), ids=SOLVERS)
split_moves = pytest.mark.parametrize("schedule", ["refined", "poster"])
randoms = st.integers(0, 10**6).map(np.random.default_rng)


@every_solver
@given(randoms, st.sampled_from([(1, 1), (1, 5), (4, 1), (2, 3), (3, 2)]))
def test_against_brute_force(solver, random, shape):
    problem = random_pairwise(random, shape, 4)
    start = random.integers(0, 5, shape) if random.random() < 0.5 else None
    results = [(r, r.image.copy()) for r in foe.iterate(problem, solver, start)]
    for result, copy in results:
        assert (result.image == copy).all()
        assert 0 <= copy.min() <= copy.max() <= 4
        assert result.energy == pytest.approx(pairwise_energy(problem, copy), abs=1e-9)
    assert result.status == "converged"
    assert (result.lower_bound or 0) - 1e-9 <= brute_force(problem) <= result.energy + 1e-9


@every_solver
def test_it_removes_most_of_the_excess_energy(solver):
    labels = np.clip(noisy(photograph(64)[24:, 24:] / 8, 2), 0, 31).round()
    problem = foe.PairwiseProblem(labels, foe.TruncatedQuadratic(4), 1.0)
    bound, result = foe.minimize(problem, foe.TRWS()).lower_bound, foe.minimize(problem, solver)
    assert 0 <= result.energy - bound + 1e-6 < 0.1 * (problem.energy(labels) - bound)


@pytest.mark.parametrize("solver", [foe.BP(), foe.BPS(), foe.TRWS()], ids=repr)
@given(randoms, st.sampled_from([(1, 30), (17, 1)]), st.sampled_from([3, 40, 120]))
def test_message_passing_is_exact_on_chains(solver, random, shape, top):
    problem = random_pairwise(random, shape, top)
    result = foe.minimize(problem, solver)
    assert result.energy == pytest.approx(chain_optimum(problem))
    assert result.lower_bound in (None, pytest.approx(result.energy))


@pytest.mark.parametrize("kind", [foe.BP, foe.BPS, foe.TRWS])
def test_running_out_of_sweeps_is_not_convergence(kind):
    labels = np.random.default_rng(0).integers(0, 20, (12, 12))
    problem = foe.PairwiseProblem(labels, foe.TruncatedQuadratic(4), 2)
    assert foe.minimize(problem, kind(max_sweeps=1)).status == "step limit"
    assert foe.minimize(problem, kind()).status == "converged"


@split_moves
@given(randoms)
def test_split_moves_find_the_optimum_of_a_convex_energy(schedule, random):
    problem = random_pairwise(random, (2, 3), 5, math.inf)
    result = foe.minimize(problem, foe.SplitMoves(schedule))
    assert result.energy == pytest.approx(brute_force(problem))


@split_moves
@given(randoms)
def test_both_engines_take_the_same_steps_and_none_raises_the_energy(schedule, random):
    labels = random.integers(0, 60, (14, 11))
    problem = foe.PairwiseProblem(labels, foe.TruncatedQuadratic(random.integers(1, 20)), 2)
    ours, theirs = (
        [step.energy for step in foe.SplitMoves(schedule, engine).steps(problem, problem.labels)]
        for engine in ("grid", "pymaxflow")
    )
    assert ours == theirs == sorted(ours, reverse=True)


@given(randoms)
def test_icm_leaves_no_single_pixel_to_improve(random):
    problem = random_pairwise(random, (3, 4), 30)
    result = foe.minimize(problem, foe.ICM())
    for pixel in np.ndindex(3, 4):
        others = np.repeat(result.image[None], 31, axis=0)
        others[:, *pixel] = np.arange(31)
        assert pairwise_energies(problem, others).min() > result.energy - 1e-6


@given(randoms)
def test_no_swap_or_expansion_is_left_for_a_metric(random):
    problem = foe.PairwiseProblem(random.integers(0, 5, (3, 3)), foe.TruncatedLinear(2), 2.5)
    swapped, expanded = (foe.minimize(problem, each) for each in (foe.Swap(), foe.Expansion()))
    for alpha in range(5):
        assert pairwise_energies(problem, mixes(expanded.image, alpha)).min() == expanded.energy
        for beta in range(alpha):
            pair = np.isin(swapped.image, (alpha, beta))
            ends = (np.where(pair, label, swapped.image) for label in (alpha, beta))
            assert pairwise_energies(problem, mixes(*ends)).min() == swapped.energy


def test_sixteen_bit_labels_do_not_overflow():
    labels = np.random.default_rng(0).choice([0, 65535], (20, 20))
    problem = foe.PairwiseProblem(labels, foe.TruncatedQuadratic(math.inf), 1000)
    result = foe.minimize(problem, foe.SplitMoves())
    assert result.energy == pytest.approx(pairwise_energy(problem, result.image), rel=1e-9)
    assert result.energy <= problem.energy(np.full((20, 20), labels.mean().round()))


def test_an_image_of_several_blocks_is_the_same_on_any_thread_count():
    labels = np.clip(noisy(np.tile(photograph(), (2, 2))[:320, :340], 20), 0, 255).round()
    problem, results = foe.PairwiseProblem(labels, foe.TruncatedQuadratic(30)), []
    for count in (1, 3):
        with foe.threads(count):
            results.append(foe.minimize(problem, foe.SplitMoves()))
    assert (results[0].image == results[1].image).all()
    assert results[0].energy == results[1].energy == problem.energy(results[0].image)


def test_messages_that_would_not_fit_are_refused():
    labels = np.linspace(0, 2**20 - 1, 10**6).astype(int).reshape(1000, 1000)
    with pytest.raises(ValueError, match=r"needs \d+.\d GB"):
        foe.minimize(foe.PairwiseProblem(labels, foe.TruncatedLinear(3)), foe.TRWS())


@pytest.mark.parametrize("labels", [[[0.5]], [[-1]], [[2**20]], [1, 2], [["a"]]])
def test_labels_must_be_a_plane_of_whole_numbers(labels):
    with pytest.raises((TypeError, ValueError), match="labels must"):
        foe.PairwiseProblem(labels, foe.TruncatedLinear(3))


def middlebury(data, name):
    labels, known = (
        imageio.imread(data / "middlebury" / f"{name}-{part}.png", mode="L")
        for part in ("input", "mask")
    )
    weight, threshold = {"penguin": (25, 200**0.5), "house": (5, math.inf)}[name]
    return foe.PairwiseProblem(labels, foe.TruncatedQuadratic(threshold), weight, known)


#: No image has a lower energy: from long runs of TRW-S, and for the house from Szeliski et al.
BOUNDS = {"penguin": 15_343_955, "house": 37_580_519.6, "test001": 18_660_077}


@pytest.mark.parametrize(
    ("name", "schedule", "start", "gap"),
    [
        ("penguin", "refined", 154_307_000, 0.001),
        ("penguin", "poster", 154_307_000, 0.085),
        ("house", "refined", 686_805_375, 1e-7),
        ("house", "poster", 686_805_375, 1e-7),
    ],
)
def test_middlebury(data, name, schedule, start, gap):
    problem = middlebury(data, name)
    result = foe.minimize(problem, foe.SplitMoves(schedule))
    assert result.trace.energy[0] == start
    assert 0 <= pairwise_energy(problem, result.image) / BOUNDS[name] - 1 < gap


def test_the_papers_image_ends_near_its_bound(data):
    labels = imageio.imread(data / "paper" / "test001_020.pgm")
    problem = foe.PairwiseProblem(labels, foe.TruncatedQuadratic(30))
    energy = pairwise_energy(problem, foe.minimize(problem, foe.SplitMoves()).image)
    assert 0 <= energy / BOUNDS["test001"] - 1 < 0.001
