"""The blur and the floor in the energy, against SciPy and dense matrices."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, optimize, signal

import napari_foe as foe
from napari_foe.experts.deblurring.spectrum import PowerLaw, Scene
from napari_foe.experts.deblurring.start import wiener_start
from napari_foe.experts.linear.blur_preconditioner import BlurPreconditioner
from napari_foe.experts.objective import Objective
from napari_foe.experts.tuning import statistics
from napari_foe.physics.operators.convolution import Convolution, mirrored_blur

randoms = st.integers(0, 10**6).map(np.random.default_rng)


def random_blur(random):
    shape = tuple(random.integers(1, 9, random.integers(2, 5)).tolist())
    kernel = random.random(2 * random.integers(0, 5, random.integers(2, len(shape) + 1)) + 1)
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


def test_even_sides_are_refused():
    with pytest.raises(ValueError, match="odd sides"):
        Convolution(np.ones((2, 3)), (8, 8))


def blurred_problem(random, model):
    blur = Convolution(random.random((3, 5)) / 7, (9, 8), (1, 1))
    scale = random.uniform(0.5, 2, blur.input_shape)
    floor = np.where(random.random(blur.input_shape) < 0.8, 0.5, -np.inf)
    return foe.FoEProblem(
        random.normal(1, 2, (9, 8)), model, 0.7, data_weights=scale[blur.inside] ** -2,
        noise_scale=scale, operator=blur, floor=floor, floor_weight=3,
    )  # fmt: skip


SMALL = foe.Model([[[1, -1], [0, 0]], [[1, 0], [-1, 0]]], [1.0, 1.0])


def test_the_floor_adds_its_formula_and_its_gradient():
    random = np.random.default_rng(0)
    problem = blurred_problem(random, SMALL)
    free = foe.FoEProblem(
        problem.noisy, SMALL, 0.7, data_weights=problem.data_weights,
        noise_scale=problem.noise_scale, operator=problem.operator,
    )  # fmt: skip
    x, objective = random.normal(size=problem.shape), Objective(problem)
    depths = np.clip(problem.floor - x, 0, None) / (0.7 * problem.noise_scale)
    assert problem.energy(x) - free.energy(x) == pytest.approx(1.5 * np.sum(depths**2))
    assert objective.evaluate(objective.flat(x)) == pytest.approx(problem.energy(x), rel=1e-5)
    slopes = optimize.approx_fprime(x.ravel(), lambda v: problem.energy(v.reshape(x.shape)), 1e-6)
    gradient = objective.layout.image(objective.gradient)
    np.testing.assert_allclose(gradient.ravel() / 0.7, slopes, atol=2e-3)


def test_the_solver_ends_where_scipy_finds_nothing_lower():
    problem = blurred_problem(np.random.default_rng(1), SMALL)
    result = foe.minimize(problem, foe.LevenbergMarquardt(tolerance=0))
    polished = optimize.minimize(
        lambda v: problem.energy(v.reshape(problem.shape)),
        result.image.ravel(), method="L-BFGS-B", options={"maxiter": 10},
    )  # fmt: skip
    assert result.energy == pytest.approx(polished.fun, rel=1e-3)


def test_a_floor_needs_an_operator():
    with pytest.raises(ValueError, match="floor needs an operator"):
        foe.FoEProblem(np.ones((4, 4)), SMALL, 1, floor=0)


@pytest.mark.parametrize("shape", [(44, 44), (8, 28, 28)])
def test_the_preconditioner_about_inverts_the_matrix_of_a_flat_image(shape):
    random, model = np.random.default_rng(0), foe.load_model()
    kernel = np.ones((3,) * len(shape)) / 3 ** len(shape)
    problem = foe.FoEProblem(
        np.zeros(shape), model if len(shape) == 2 else model.stack, 1,
        operator=Convolution(kernel, shape),
    )  # fmt: skip
    objective = Objective(problem)
    layout, inner = objective.layout, (*[slice(3, -3)] * (len(shape) - 2), *[slice(10, -10)] * 2)
    objective.evaluate(layout.zeros())
    preconditioner = BlurPreconditioner(objective, problem.operator)
    preconditioner.update(0.0)
    vector, product, back = layout.zeros(), layout.zeros(), layout.zeros()
    layout.image(vector)[inner] = random.normal(size=layout.image(vector)[inner].shape)
    objective.multiply(vector, product)
    preconditioner.apply(product, back)
    assert (
        np.corrcoef(layout.image(back)[inner].ravel(), layout.image(vector)[inner].ravel())[0, 1]
        > 0.9
    )


def test_the_start_tends_to_bounded_least_squares():
    random = np.random.default_rng(0)
    blur = Convolution(random.random((3, 3)) / 4, (6, 7))  # its scene needs no padding
    values, weights = random.normal(1, 2, (6, 7)), random.uniform(0.3, 3, (6, 7))
    steps = [matrix_of(lambda x, a=a: x - np.roll(x, 1, a), (8, 9)) / 5**0.5 for a in (0, 1)]
    roots = np.sqrt(weights).ravel()
    matrix = np.vstack([roots[:, None] * matrix_of(blur.apply, (8, 9)), *steps])
    target = np.r_[roots * values.ravel(), np.zeros(2 * 72)]
    # The start takes the mean off, as a kernel of sum 1 allows.
    target[:42] += roots * values.mean() * (blur.kernel.sum() - 1)
    expected = optimize.lsq_linear(matrix, target, (0.2, np.inf), "bvls").x
    start = wiener_start(values, weights, blur, PowerLaw(5.0, 1.0), 0.2, 300)
    np.testing.assert_allclose(start.ravel(), expected, atol=1e-3)


def test_the_scenes_spectrum_is_found_through_the_blur():
    random, kernel = np.random.default_rng(0), np.ones((5, 5)) / 25
    waves = 4 * np.sin(np.pi * np.fft.fftfreq(200)) ** 2
    gains = np.sqrt(300 / np.maximum(waves[:, None] + waves, 1e-4) ** 1.5)
    scenes = np.fft.ifft2(np.fft.fft2(random.normal(size=(4, 200, 200))) * gains).real
    planes = [random.normal(signal.fftconvolve(scene, kernel, "valid")) for scene in scenes]
    law = Scene(statistics(planes, False), kernel).law
    assert law.exponent == 1.5
    assert law.amplitude == pytest.approx(300, rel=0.25)
