"""The guide and its energy in our kernels, against plain NumPy and against the trainer's PyTorch."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import ndimage
from scipy.sparse.linalg import LinearOperator, eigsh

import napari_foe as foe
from napari_foe.experts.guide.convolution import GAIN, LINEAR, RELU, Layer, Maps, convolve
from napari_foe.experts.objective import Objective
from napari_foe.training.energy import Energy, TorchPrior

from common import noisy, photograph, rms

ACTIVATIONS = {
    LINEAR: lambda z: z,
    RELU: lambda z: z.clip(0),
    GAIN: lambda z: (1 + z / np.hypot(1, z)) / 2,
}
shipped = pytest.mark.parametrize("name", ["default", "fast"])


def maps(values):
    starts = np.arange(0, values.size, values[0, 0].size).reshape(values.shape[:2])
    return Maps.of(values.reshape(-1), starts, values.shape[2:], values.shape[-1])


def scene(shape):
    planes = [
        photograph(256)[t : t + shape[-2], : shape[-1]] / 25
        for t in range(np.prod(shape[:-2], dtype=int))
    ]
    return np.reshape(planes, shape)


@pytest.mark.parametrize("seed", range(24))
def test_a_layer_is_a_correlation(seed):
    random, side, activation, add = (
        np.random.default_rng(seed),
        1 + 2 * (seed % 2),
        seed % 3,
        seed % 5 < 2,
    )
    planes, inputs, outputs, rows = random.integers(1, 12, 4)
    source = random.standard_normal((planes, inputs, rows, random.choice([1, 7, 33, 300])), "f4")
    weights, biases = (
        random.standard_normal((outputs, side, side, inputs), "f4"),
        random.normal(size=outputs),
    )
    target = random.standard_normal((planes, outputs, *source.shape[2:]), "f4")
    sums = [
        [
            sum(ndimage.correlate(c, w[..., n], mode="constant") for n, c in enumerate(plane))
            for w in weights
        ]
        for plane in source
    ]
    expected = ACTIVATIONS[activation](sums + biases[:, None, None]) + add * target
    convolve(
        Layer.of(weights.reshape(outputs, -1), biases, side),
        maps(source),
        maps(target),
        activation,
        add,
    )
    np.testing.assert_allclose(target, expected, atol=3e-4)


def test_a_chunk_may_end_anywhere_in_a_row():
    layer = Layer.of(np.ones((1, 9), "f4"), np.zeros(1), 3)
    for width in range(20, 300):
        source = np.random.default_rng(width).standard_normal((1, 1, 60, width), "f4")
        convolve(layer, maps(source), maps(target := np.empty_like(source)), LINEAR, False)
        expected = ndimage.correlate(source, np.ones((1, 1, 3, 3)), mode="constant")
        np.testing.assert_allclose(target, expected, atol=1e-4)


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
