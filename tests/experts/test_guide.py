"""The guide and its energy in our kernels, against plain NumPy and against the trainer's PyTorch."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.lib.stride_tricks import sliding_window_view
from scipy.sparse.linalg import LinearOperator, eigsh

import napari_foe as foe
from napari_foe.experts.guide.convolution import Layer, convolve, project_out
from napari_foe.experts.guide.maps import Images, Maps, cells_of
from napari_foe.experts.objective import Objective
from napari_foe.training.energy import Energy, TorchPrior

from common import noisy, photograph, rms

shipped = pytest.mark.parametrize("name", ["default", "fast"])


def maps(values):
    made = Maps.zeros(*values.shape)
    made.values[*map(slice, values.shape)] = values
    return made


def scene(shape):
    planes = [
        photograph(256)[t : t + shape[-2], : shape[-1]] / 25
        for t in range(np.prod(shape[:-2], dtype=int))
    ]
    return np.reshape(planes, shape)


@pytest.mark.parametrize("seed", range(24))
def test_a_convolution_is_a_correlation_that_may_read_the_neighbouring_planes(seed):
    random, relu, add, depth = np.random.default_rng(seed), seed % 2 > 0, seed % 5 < 2, seed % 3 * 2
    (inputs, outputs), rows = random.integers(1, 40, 2), random.integers(1, 12)
    source = random.standard_normal((4, rows, random.choice([1, 7, 33, 130]), inputs), "f4")
    weights, biases = random.normal(0, 0.2, (outputs, 3, 3, inputs)), random.normal(size=outputs)
    seen, quarter = source.copy(), inputs // 4
    if depth:
        stacks = np.pad(
            source.reshape(-1, depth, *source.shape[1:]), [(0, 0), (1, 1), *[(0, 0)] * 3]
        )
        for first, shifted in (0, stacks[:, :-2]), (quarter, stacks[:, 2:]):
            own = np.s_[..., first : first + quarter]
            seen[own] = shifted.reshape(source.shape)[own]
    padded = np.pad(seen, [(0, 0), (1, 1), (1, 1), (0, 0)])
    sums = (
        np.einsum("pijcab,oabc->pijo", sliding_window_view(padded, (3, 3), (1, 2)), weights)
        + biases
    )
    before = random.standard_normal(sums.shape, "f4")
    layer, target = Layer.of_filters(weights.reshape(outputs, -1), biases), maps(before)
    convolve(layer, maps(source), target, relu, add, depth)
    expected = maps((sums.clip(0) if relu else sums) + add * before)  # with its margins of zeros
    np.testing.assert_allclose(target.flat, expected.flat, atol=3e-4)


@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 7, 10), (3, 64, 301)], ids=str)
def test_images_come_back_from_their_cells_as_gains(shape, random):
    images = random.standard_normal((3, *shape), "f4")
    gains = np.empty((shape[0], 3, *shape[1:]), "f4")
    project_out(Layer.of(np.eye(12), np.ones(12)), cells_of(images).lines(), Images.of(gains), True)
    z = images.swapaxes(0, 1) + 1
    np.testing.assert_allclose(gains, (1 + z / np.hypot(1, z)) / 2, atol=1e-6)


@shipped
@pytest.mark.parametrize(
    "shape", [(1, 45, 70), (1, 1, 9), (1, 64, 33), (7, 37, 50), (2, 16, 19)], ids=str
)
def test_the_kernels_have_the_trainers_start_energy_and_minimum(name, shape):
    model = foe.load_model(name).stack if shape[0] > 1 else foe.load_model(name)
    image, trust = noisy(scene(shape), 1), np.random.default_rng(0).uniform(0.7, 1.2, shape)
    problem = foe.FoEProblem(image, model, 1, data_weights=trust**2)
    with torch.no_grad():
        energy = Energy(
            TorchPrior(model).eval(), *(torch.tensor(e[None]).float() for e in (image, trust))
        )
        start, minimum = problem.starting_image(None), energy.minimum(30)
        np.testing.assert_allclose(start, energy.start[0], atol=1e-3)
        result = foe.minimize(problem, foe.LevenbergMarquardt(tolerance=1e-7))
        assert result.trace.energy[0] == pytest.approx(energy(energy.start).item(), rel=1e-3)
        assert problem.energy(minimum[0]) == pytest.approx(energy(minimum).item(), rel=1e-3)
    assert rms(result.image, minimum[0].numpy()) < 0.02


@shipped
@pytest.mark.parametrize("strength", [0.5, 1, 2])
@pytest.mark.parametrize("contrast", [0, 1, 10])
@pytest.mark.parametrize("shape", [(120, 130), (10, 56, 64)], ids=str)
def test_the_result_is_the_minimum_of_its_energy(name, strength, contrast, shape):
    image, options = noisy(contrast * scene(shape), 1), {"model": name, "strength": strength}
    options["motion"] = "none"
    converged = foe.denoise(image, 1, solver=foe.LevenbergMarquardt("cg", 0.0, 60), **options)
    assert rms(foe.denoise(image, 1, **options), converged) < 0.03


@shipped
@pytest.mark.parametrize("shape", [(41, 48), (6, 33, 40)], ids=str)
def test_the_solvers_bound_holds_at_full_gain(name, shape):
    model = foe.load_model(name).stack if shape[2:] else foe.load_model(name)
    objective = Objective(foe.FoEProblem(np.zeros(shape), replace(model, guide=None), 1))
    layout = objective.layout
    objective.evaluate(layout.zeros())

    def multiply(v):
        objective.multiply(layout.flat(v.reshape(shape)), out := layout.zeros())
        return layout.image(out).ravel()

    largest = eigsh(LinearOperator((np.prod(shape),) * 2, multiply, dtype="f4"), 1, tol=1e-3)[0][0]
    assert largest < Objective(foe.FoEProblem(np.zeros(shape), model, 1)).prior_bound()


def test_a_guide_links_the_axis_that_it_is_given():
    model, image = foe.load_model("fast").stack, noisy(scene((3, 5, 20, 24)), 1)
    both = foe.FoEProblem(image, [model, model], 1).starting_image(None)
    first = [foe.FoEProblem(each, model, 1).starting_image(None) for each in image.swapaxes(0, 1)]
    second = [foe.FoEProblem(each, model, 1).starting_image(None) for each in image]
    np.testing.assert_allclose(both, (np.swapaxes(first, 0, 1) + second) / 2, atol=1e-3)


def test_a_weaker_prior_leaves_an_even_grain():
    image = noisy(np.zeros((256, 256)), 1)
    grains = [foe.denoise(image, 1, strength=each) for each in (0.4, 0.7, 1)]
    assert rms(grains[0]) > 2 * rms(grains[1]) > 3 * rms(grains[2])
    for grain in grains[:2]:
        powers = np.sqrt(np.mean(np.diff(grain)[:, :240].reshape(16, 16, 15, 16) ** 2, (1, 3)))
        assert powers.max() < 2 * powers.min()


def test_a_guide_that_does_not_fit_its_model_is_refused():
    model = foe.load_model("fast")
    with pytest.raises(ValueError, match="guide must be for"):
        replace(model, guide=model.stack.guide)
    with pytest.raises(ValueError, match="finite weights"):
        replace(model.guide, weights=model.guide.weights[1:])
