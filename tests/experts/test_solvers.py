"""Levenberg–Marquardt and fusion moves."""

import sys

import imageio.v3 as imageio
import numpy as np
import pytest
from scipy import optimize

import napari_foe as foe
from napari_foe.experts.fusion_moves import fuse
from napari_foe.experts.linear.cholmod import Cholmod
from napari_foe.experts.linear.conjugate_gradients import ConjugateGradients
from napari_foe.experts.objective import Objective
from napari_foe.experts.trust_region import Damping, descend

from common import noisy, photograph
from oracles import experts_energy, mixes, normal_equations, random_model


@pytest.fixture(params=["cg", "chebyshev", "cholmod"])
def linear(request):
    if request.param == "cholmod":
        pytest.importorskip("sksparse.cholmod")
    return request.param


def small_problem(size=3, shape=(12, 15), pooled=False, seed=0):
    random = np.random.default_rng(seed)
    model, known = random_model(random, size, 4, pooled), random.random(shape) < 0.95
    return foe.FoEProblem(random.normal(0, 2, shape), model, 2.0, mask=known)


@pytest.fixture
def paper(data):
    image = imageio.imread(data / "paper" / "test001_020.pgm")
    return lambda size: foe.FoEProblem(image, foe.load_model(data / "foe" / f"{size}.foe"), 20)


@pytest.mark.parametrize(("size", "pooled"), [(1, False), (2, False), (3, True), (6, False)])
def test_it_ends_where_scipy_finds_nothing_lower(linear, size, pooled):
    problem = small_problem(size, pooled=pooled)
    copies, results = [], []
    for result in foe.iterate(problem, foe.LevenbergMarquardt(linear, tolerance=0)):
        results.append(result)
        copies.append(result.image.copy())
    assert all((r.image == copy).all() for r, copy in zip(results, copies, strict=True))
    assert result.energy == pytest.approx(experts_energy(problem, result.image), rel=1e-5)
    polished = optimize.minimize(
        lambda x: problem.energy(x.reshape(12, 15)), result.image.ravel(), method="L-BFGS-B",
        jac=lambda x: normal_equations(problem, x.reshape(12, 15))[0],
    )  # fmt: skip
    assert result.energy < polished.fun * (1 + 1e-4)


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (2, 2), (3, 3), (4, 2), (7, 4)])
def test_images_about_as_small_as_the_filters(linear, shape):
    problem = small_problem(shape=shape)
    result = foe.minimize(problem, foe.LevenbergMarquardt(linear))
    assert result.energy == pytest.approx(experts_energy(problem, result.image), abs=1e-4)
    assert result.energy <= problem.energy(problem.noisy) + 1e-4


def test_cholmod_solves_the_damped_normal_equations():
    pytest.importorskip("sksparse.cholmod")
    problem = small_problem()
    objective = Objective(problem)
    solver, step = Cholmod(objective), objective.layout.zeros()
    for x, damping in ((problem.noisy, 0.5), (problem.noisy / 3, 0.01)):
        objective.evaluate(objective.flat(x))
        solver.solve(damping, step)
        gradient, matrix = normal_equations(problem, x)
        exact = np.linalg.solve(matrix + damping / 4 * np.eye(x.size), -gradient)
        np.testing.assert_allclose(2 * objective.layout.image(step).ravel(), exact, atol=1e-4)


def test_without_scikit_sparse_cholmod_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "sksparse", None)
    with pytest.raises(ImportError, match="pip install scikit-sparse"):
        foe.minimize(small_problem(), foe.LevenbergMarquardt("cholmod"))


def test_damping_follows_the_gain_ratio():
    damping = Damping(3.0)
    seen = []
    for ratio in (1, 0.5, None, None, 0, None):
        damping.reject() if ratio is None else damping.accept(ratio)
        seen.append(damping.value)
    assert seen == pytest.approx([1, 1, 2, 8, 16, 32])


def test_a_step_that_overshoots_is_rejected_and_damped():
    class Reckless(ConjugateGradients):
        def solve(self, damping, step):
            dampings.append(damping)
            predicted = super().solve(damping, step)
            step *= 20
            return predicted

    objective, dampings = Objective(small_problem()), []
    first = objective.evaluate(y := objective.flat(objective.problem.noisy))
    _, energy = next(descend(objective, Reckless(objective), y, first, 0.0))
    assert energy < first
    assert len(dampings) > 2
    assert dampings == sorted(set(dampings))


@pytest.mark.parametrize("stiffness", [1, 30])
def test_any_thread_count_gives_the_same_bits(stiffness):
    model = foe.load_model("fast").scaled(stiffness / 20)
    problem, images = foe.FoEProblem(noisy(np.tile(photograph(), (2, 3)), 20), model, 20), []
    for count in (1, 2, 5):
        with foe.threads(count):
            images.append(foe.minimize(problem, foe.LevenbergMarquardt(max_steps=2)).image)
    assert (images[0] == images[1:]).all()


def test_the_papers_start_and_rounded_end(paper, linear):
    problem = paper("2x2")
    result = foe.minimize(problem, foe.LevenbergMarquardt(linear))
    assert problem.energy(problem.noisy) == pytest.approx(120_752.18, abs=0.01)
    assert problem.energy(np.clip(np.rint(result.image), 0, 255)) <= 37_374


@pytest.mark.parametrize(("size", "most"), [("2x2", 37_260), ("3x3", 54_100), ("5x5", 61_000)])
def test_it_ends_below_ceres(paper, size, most):
    problem = paper(size)
    assert problem.energy(foe.minimize(problem, foe.LevenbergMarquardt()).image) <= most


def test_a_fusion_never_harms_and_is_mostly_the_best_mix():
    best = 0
    for seed in range(15):
        problem = small_problem(2, (3, 3), seed=seed)
        x, proposal = np.random.default_rng(seed).integers(-4, 5, (2, 3, 3)).astype(float)
        fused = fuse(problem, x, proposal)
        assert ((fused == x) | (fused == proposal)).all()
        assert problem.energy(fused) <= problem.energy(x) + 1e-9
        best += problem.energy(fused) < min(map(problem.energy, mixes(x, proposal))) + 1e-9
    assert best >= 13


@pytest.mark.parametrize("proposals", ["blur-random", "gradient"])
def test_fusion_moves_come_near_levenberg_marquardt(data, proposals):
    image = imageio.imread(data / "paper" / "test001_020.pgm")[100:132, 60:92]
    problem = foe.FoEProblem(image, foe.load_model(data / "foe" / "2x2.foe"), 20)
    result = foe.minimize(problem, foe.FusionMoves(proposals))
    assert (result.image % 1 == 0).all()
    assert result.energy == pytest.approx(experts_energy(problem, result.image))
    assert result.energy < 1.03 * foe.minimize(problem, foe.LevenbergMarquardt()).energy


def test_fusion_moves_refuse_larger_filters():
    with pytest.raises(ValueError, match="LevenbergMarquardt"):
        foe.minimize(small_problem(3), foe.FusionMoves())
