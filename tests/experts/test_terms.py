"""The terms and operators of the general energy, against dense matrices in plain NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import napari_foe as foe
from napari_foe.experts.bank import FilterBank
from napari_foe.experts.kernels.folding import atoms_of
from napari_foe.experts.objective import Objective
from napari_foe.optics.operators.pyramid import PyramidLevel

from oracles import mirrored_bank

randoms = st.integers(0, 10**6).map(np.random.default_rng)


def plain_level(image, level, margin):
    """Mirror far beyond the borders, halve again and again, and cut out what is wanted."""
    far, coarse = 32, image
    for axis in (-2, -1):
        widths = np.zeros((image.ndim, 2), int)
        widths[axis] = far
        coarse = np.pad(coarse, widths, "symmetric")
        for _ in range(level):
            coarse = ndimage.correlate1d(coarse, [1, 3, 3, 1], axis, origin=-1) * 2**0.5 / 8
            coarse = coarse.take(range(0, coarse.shape[axis], 2), axis)
        first = far // 2**level - margin // 2
        coarse = coarse.take(first + np.arange(-(-image.shape[axis] // 2**level) + margin), axis)
    return coarse


@given(randoms, st.integers(0, 2), st.integers(0, 6))
def test_a_pyramid_level_and_its_adjoint(random, level, margin):
    shape = tuple(random.integers(1, 14, random.integers(2, 4)).tolist())
    operator, x = PyramidLevel(shape, level, margin), random.normal(size=shape)
    np.testing.assert_allclose(operator.apply(x), plain_level(x, level, margin), atol=1e-5)
    y = random.normal(size=operator.output_shape)
    assert np.vdot(operator.apply(x), y) == pytest.approx(np.vdot(x, operator.adjoint(y)))


def random_prior(random, depth, scales, mirrored=False):
    def bank():
        if mirrored:
            shape = (*[3][: depth > 1], *[random.choice([3, 5] if scales > 1 else [3])] * 2)
            arrays = mirrored_bank(random, shape, 7)
            assert atoms_of(FilterBank(*arrays))
            return arrays
        shape = (count := random.integers(1, 4), *[3][: depth > 1], *[random.integers(2, 4)] * 2)
        alpha = random.uniform(0.3, 1, count + 1)
        return random.normal(0, 0.2, shape), alpha, random.uniform(0, 1, (count + 1, count))

    return foe.Model(*bank(), coarser=[FilterBank(*bank()) for _ in range(scales - 1)])


def dense_banks(problem):
    """Yield each bank, and the matrix from x to its responses, as (patches, filters, pixels)."""
    basis = np.eye(np.prod(problem.shape)).reshape(-1, *problem.shape)
    for axis, model in enumerate(problem.models):
        for level, bank in enumerate(model.banks):
            images, scale = basis, problem.noise_scale
            if model.coarser:
                images = plain_level(basis, level, bank.size - 1)
                scale = plain_level(scale, level, bank.size - 1) / 2**level
            rows = []
            for place in np.ndindex(
                *scale.shape[:-2], *np.subtract(scale.shape[-2:], bank.size - 1)
            ):
                planes, window = [], [slice(at, at + bank.size) for at in place[-2:]]
                for shift in np.arange(bank.depth) - bank.depth // 2:
                    at = list(place[:-2])
                    if shift:
                        at[axis] = np.clip(at[axis] + shift, 0, scale.shape[axis] - 1)
                    planes.append(images[:, *at, *window])
                centre = scale[*place[:-2], *np.add(place[-2:], bank.size // 2)]
                rows.append(np.einsum("kdij,dnij->kn", bank.kernels, planes) / centre)
            yield bank, np.array(rows)


@pytest.mark.parametrize(
    ("shape", "depth", "scales"),
    [((9, 7), 1, 1), ((6, 11), 1, 3), ((2, 5, 6), 1, 2), ((4, 5, 6), 3, 1), ((2, 6, 5), 3, 3),
     ((3, 2, 4, 5), 3, 2)],
    ids=str,
)  # fmt: skip
@pytest.mark.parametrize("mirrored", [False, True], ids=["any", "mirrored"])
def test_energy_gradient_and_matrix(shape, depth, scales, mirrored):
    random = np.random.default_rng(len(shape) + scales)
    noisy, x, v = random.normal(50, 5, (3, *shape))
    weights, scale = random.uniform(0.5, 2, (2, *shape))
    models = [random_prior(random, depth, scales, mirrored) for _ in range(1 + (len(shape) == 4))]
    problem = foe.FoEProblem(noisy, models, 2.0, 0.8, data_weights=weights, noise_scale=scale)
    energy = np.sum(weights * (x - noisy) ** 2) / 8
    gradient, matrix = (weights * (x - noisy)).ravel() / 4, np.zeros((x.size, x.size))
    for bank, rows in dense_banks(problem):
        responses = rows @ x.ravel()
        pooled = 1 + responses**2 / 2 @ bank.pooling.T
        reweighted = 0.8 * bank.alpha / pooled @ bank.pooling
        energy += 0.8 * np.sum(np.log(pooled) @ bank.alpha)
        gradient += np.einsum("pk,pkn->n", reweighted * responses, rows)
        matrix += np.einsum("pk,pkn,pkm->nm", reweighted, rows, rows, optimize=True)
    objective = Objective(problem)
    layout = objective.layout
    assert problem.energy(x) == pytest.approx(energy, rel=1e-6)
    assert objective.evaluate(objective.flat(x)) == pytest.approx(energy, rel=1e-5)
    np.testing.assert_allclose(layout.image(objective.gradient).ravel() / 2, gradient, atol=1e-4)
    objective.multiply(layout.flat(v - 50), out := layout.zeros())
    np.testing.assert_allclose(layout.image(out).ravel(), 4 * matrix @ (v - 50).ravel(), atol=1e-3)


@pytest.mark.parametrize("linear", ["cg", "chebyshev", "cholmod"])
def test_every_linear_solver_reaches_the_minimum_of_several_scales(linear):
    if linear == "cholmod":
        pytest.importorskip("sksparse.cholmod")
    random = np.random.default_rng(0)
    problem = foe.FoEProblem(random.normal(0, 1, (13, 10)), random_prior(random, 1, 3), 1.0)
    result = foe.minimize(problem, foe.LevenbergMarquardt(linear, tolerance=0))
    nudges = random.normal(0, 0.02, (10, 13, 10))
    assert all(
        problem.energy(result.image + s * n) > result.energy for n in nudges for s in (1, -1)
    )


def test_a_step_limit_is_not_called_convergence():
    problem = foe.FoEProblem(
        np.random.default_rng(0).normal(size=(20, 20)), foe.load_model("small-3x3"), 1
    )
    assert foe.minimize(problem, foe.LevenbergMarquardt(max_steps=1)).status == "step limit"
    assert foe.minimize(problem, foe.LevenbergMarquardt()).status == "converged"


def test_a_scaled_model_is_refused_where_it_would_be_scaled_again():
    with pytest.raises(ValueError, match="has been scaled"):
        foe.denoise(np.eye(9), 1, model=foe.load_model("fast").scaled(1 / 25))


@pytest.mark.parametrize("shape", [(3, 5, 20), (2, 4, 9, 17)])
def test_the_tikhonov_term_against_finite_differences(shape, random):
    noisy, x, v = random.normal(size=(3, *shape))
    model, stiffness = random_prior(random, 1, 1), random.random(shape)
    plain, stiff = (foe.FoEProblem(noisy, model, 2.0, stiffness=each) for each in (None, stiffness))
    squares = sum(np.diff(x, axis=a, append=x.take([-1], a)) ** 2 for a in (-3, -2, -1))
    assert stiff.energy(x) - plain.energy(x) == pytest.approx(np.sum(stiffness * squares) / 2)
    objective = Objective(stiff)
    assert objective.evaluate(objective.flat(x)) == pytest.approx(stiff.energy(x), rel=1e-4)
    slope = (stiff.energy(x + 1e-5 * v) - stiff.energy(x - 1e-5 * v)) / 2e-5
    assert np.vdot(objective.layout.image(objective.gradient), v) / 2 == pytest.approx(
        slope, rel=1e-3
    )
