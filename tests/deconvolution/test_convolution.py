"""The blur and the likelihood of photons, against SciPy and dense matrices."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, optimize, signal, stats

import napari_foe as foe
from napari_foe.experts.deblurring.richardson_lucy import CountsProblem
from napari_foe.experts.objective import Objective
from napari_foe.optics.operators.convolution import Convolution, mirrored_blur
from napari_foe.optics.photons import Photons

randoms = st.integers(0, 10**6).map(np.random.default_rng)


def random_blur(random):
    shape = tuple(random.integers(1, 9, random.integers(2, 5)).tolist())
    kernel = random.random(
        2 * random.integers(0, 5, random.integers(2, min(len(shape), 3) + 1)) + 1
    )
    return Convolution(kernel / kernel.sum(), shape, random.integers(0, 5, kernel.ndim).tolist())


def matrix_of(work, shape):
    return np.transpose([work(unit.reshape(shape)).ravel() for unit in np.eye(np.prod(shape))])


@given(randoms)
def test_a_blur_is_scipys_on_the_extended_scene(random):
    blur = random_blur(random)
    scene = random.normal(size=blur.input_shape)
    kernel = blur.kernel[(None,) * (scene.ndim - blur.kernel.ndim)]
    expected = ndimage.convolve(scene, kernel, mode="nearest")[blur.inside]
    np.testing.assert_allclose(blur.apply(scene), expected, atol=1e-12)


@given(randoms, st.sampled_from([np.float32, np.float64]))
def test_the_adjoint(random, dtype):
    blur = random_blur(random)
    x, y = (random.normal(size=s).astype(dtype) for s in (blur.input_shape, blur.output_shape))
    assert blur.apply(x).dtype == blur.adjoint(y).dtype == dtype
    precision = 1e3 * float(np.finfo(dtype).eps)
    assert np.vdot(blur.apply(x), y) == pytest.approx(np.vdot(x, blur.adjoint(y)), abs=precision)


def test_a_large_blur_is_the_same_on_any_number_of_threads():
    random = np.random.default_rng(0)
    scene, kernel = random.random((70, 130, 150), np.float32), random.random((3, 5, 7))
    blur = Convolution(kernel, (68, 126, 144))
    with foe.threads(1):
        alone = blur.apply(scene)
    with foe.threads(3):
        np.testing.assert_array_equal(blur.apply(scene), alone)
    np.testing.assert_allclose(alone, signal.fftconvolve(scene, kernel, "valid"), rtol=1e-5)


def test_a_mirrored_blur_loses_no_light():
    image = np.random.default_rng(0).random((5, 6))
    assert mirrored_blur(image, np.ones((15, 3)) / 45).sum() == pytest.approx(image.sum())


def test_a_thin_stack_goes_on_as_its_mirror_image():
    random = np.random.default_rng(0)
    scene, kernel = random.random((3, 8, 9)), random.random((11, 3, 3))
    blur, expected = (
        Convolution(kernel, (3, 6, 7), (0, 1, 1), True),
        ndimage.convolve(scene, kernel),
    )
    np.testing.assert_allclose(blur.apply(scene), expected[blur.inside])


def test_even_sides_are_refused():
    with pytest.raises(ValueError, match="odd sides"):
        Convolution(np.ones((2, 3)), (8, 8))


def blurred_problem(random, photons):
    blur = Convolution(random.random((3, 5)) / 7, (9, 8), (1, 1))
    scale = random.uniform(0.5, 2, blur.input_shape)
    return foe.FoEProblem(
        random.normal(3, 3, (9, 8)).clip(None, photons.top), SMALL, 0.7, operator=blur,
        data_weights=scale[blur.inside] ** -2, noise_scale=scale, photons=photons,
    )  # fmt: skip


SMALL = foe.Model([[[1, -1], [0, 0]], [[1, 0], [-1, 0]]], [1.0, 1.0])
kinds_of_noise = pytest.mark.parametrize(
    "photons", [Photons(0.1, 1), Photons(2, 0), Photons(1, 0.3, top=5)], ids=str
)


def test_the_deviance_is_poissons_and_gausss():
    counts, light = np.arange(8.0), np.linspace(9, 0.6, 8)
    poisson = stats.poisson.logpmf(counts + 1, counts + 1) - stats.poisson.logpmf(
        counts + 1, light + 1
    )
    np.testing.assert_allclose(Photons(1, 1).deviance(light, counts), poisson, rtol=1e-6)
    gauss = (light - counts) ** 2 / 6
    np.testing.assert_allclose(Photons(3, 0).deviance(light, counts), gauss, rtol=1e-4)
    bounds = Photons(1, 1, top=4).deviance(np.array([3.0, 4, 90]), np.full(3, 4.0))
    assert bounds[0] > 0 and not bounds[1:].any()


@kinds_of_noise
def test_the_kernels_give_the_energy_its_gradient_and_a_bound(photons):
    random = np.random.default_rng(0)
    problem = blurred_problem(random, photons)
    x, objective = random.normal(3, 2, problem.shape), Objective(problem)
    assert objective.evaluate(objective.flat(x)) == pytest.approx(problem.energy(x), rel=1e-4)
    slopes = optimize.approx_fprime(x.ravel(), lambda v: problem.energy(v.reshape(x.shape)), 1e-6)
    layout = objective.layout
    np.testing.assert_allclose(layout.image(objective.gradient).ravel(), slopes, atol=2e-3)
    objective.data.add_bound(bound := layout.zeros())

    def times(v):
        objective.data.multiply(layout.flat(v), out := layout.zeros())
        return layout.image(out)

    excess = np.diag(layout.image(bound).ravel()) - matrix_of(times, problem.shape)
    assert np.linalg.eigvalsh(excess).min() > -1e-4


@kinds_of_noise
@pytest.mark.parametrize("linear_solver", ["cg", "diagonal"])
def test_the_solver_ends_where_scipy_finds_nothing_lower(photons, linear_solver):
    problem = blurred_problem(np.random.default_rng(1), photons)
    result = foe.minimize(problem, foe.LevenbergMarquardt(linear_solver, tolerance=0))
    polished = optimize.minimize(
        lambda v: problem.energy(v.reshape(problem.shape)),
        result.image.ravel(), method="L-BFGS-B", options={"maxiter": 10},
    )  # fmt: skip
    assert result.energy == pytest.approx(polished.fun, rel=1e-3)


def test_photons_need_an_operator():
    with pytest.raises(ValueError, match="photons needs an operator"):
        foe.FoEProblem(np.ones((4, 4)), SMALL, 1, photons=Photons(1, 1))


def test_richardson_lucy_takes_the_classic_steps():
    random, kernel = np.random.default_rng(0), np.outer([1, 2, 1], [1, 3, 0]) / 16
    counts = random.poisson(20, (12, 10)).astype("f4")
    problem = CountsProblem(counts, np.ones_like(counts), Convolution(kernel, counts.shape), 2.0)
    scene = np.full((14, 12), counts.mean())
    seen = np.maximum(signal.correlate(np.ones(counts.shape), kernel), 1e-3)
    for _ in range(7):
        scene *= (
            signal.correlate(counts / (signal.convolve(scene, kernel, "valid") + 2), kernel) / seen
        )
    np.testing.assert_allclose(
        foe.minimize(problem, foe.RichardsonLucy(7)).image, scene, 1e-3, 0.05
    )
