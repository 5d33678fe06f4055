"""The compiled passes against plain NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import napari_foe as foe
from napari_foe.experts.kernels import filters as kernels
from napari_foe.experts.kernels import vectors as vector_kernels
from napari_foe.experts.kernels.layout import Layout, run_passes
from napari_foe.experts.objective import Objective

from oracles import experts_energy, mirrored_bank, normal_equations, random_model


@st.composite
def problems(draw):
    random = np.random.default_rng(draw(st.integers(0, 10**6)))
    shape = draw(st.tuples(st.integers(1, 22), st.integers(1, 40)))
    size, count = draw(st.integers(1, 9)), draw(st.integers(1, 15))
    if (kind := draw(st.sampled_from(["plain", "pooled", "mirrored"]))) == "mirrored":
        model = foe.Model(*mirrored_bank(random, (size | 1,) * 2, count))
    else:
        model = random_model(random, size, count, kind == "pooled")
    noisy = random.normal(100, 20, shape)
    problem = foe.FoEProblem(noisy, model, 7.0, 0.8, random.random(shape) < 0.9)
    return problem, noisy + random.normal(0, 5, shape), random.normal(size=shape)


@given(problems())
def test_energy_gradient_and_matrix(case):
    problem, x, v = case
    objective = Objective(problem)
    layout, (gradient, matrix) = objective.layout, normal_equations(problem, x)
    assert problem.energy(x) == pytest.approx(experts_energy(problem, x), rel=1e-12)
    for energy in (objective.energy, objective.evaluate):
        assert energy(objective.flat(x)) == pytest.approx(problem.energy(x), rel=1e-5)
    found = layout.image(objective.gradient).ravel() / problem.sigma
    np.testing.assert_allclose(found, gradient, atol=2e-4 * np.abs(gradient).max() + 1e-6)
    expected = (problem.sigma**2 * matrix - np.diag(problem.known.ravel())) @ v.ravel()
    curvature = objective.multiply(layout.flat(v), out := layout.zeros())
    tolerance = 2e-4 * np.abs(expected).max() + 1e-9
    np.testing.assert_allclose(layout.image(out).ravel(), expected, atol=tolerance)
    assert curvature == pytest.approx(expected @ v.ravel(), rel=1e-3, abs=1e-9)


@given(problems())
def test_the_oracles_gradient_is_the_derivative_of_the_energy(case):
    problem, x, v = case
    slope = (problem.energy(x + 1e-5 * v) - problem.energy(x - 1e-5 * v)) / 2e-5
    assert normal_equations(problem, x)[0] @ v.ravel() == pytest.approx(slope, rel=1e-4, abs=1e-5)


def test_scattered_weights_are_the_diagonal_for_one_filter():
    random = np.random.default_rng(0)
    problem = foe.FoEProblem(random.normal(0, 9, (19, 33)), random_model(random, 3, 1), 1.0)
    objective = Objective(problem)
    objective.evaluate(objective.flat(problem.noisy))
    [term], out = objective.banks, objective.layout.zeros()
    profile = np.array(problem.model.filters[0].T[None] ** 2, np.float32, order="C")
    norms = np.ones(1, np.float32)
    run_passes([term.passes.pass_of(kernels.scatter_weights, term.weights, norms, profile, out)])
    diagonal = np.diag(normal_equations(problem, problem.noisy)[1]) - 1
    np.testing.assert_allclose(objective.layout.image(out).ravel(), diagonal, atol=1e-6)


def test_vector_passes():
    layout = Layout((40, 50), 2)
    a, b, c, d = before = np.random.default_rng(0).uniform(1, 2, (4, layout.length)).astype("f4")

    def check(kernel, arrange, value, **changed):
        arrays = dict(zip("abcd", before.copy(), strict=True))
        assert layout.vector_pass(kernel, *arrange(**arrays)) == pytest.approx(value, rel=1e-5)
        for (name, array), old in zip(arrays.items(), before, strict=True):
            np.testing.assert_allclose(array, changed.get(name, old), atol=1e-5)

    check(vector_kernels.dot, lambda a, b, c, d: (a, b), a @ b)
    check(vector_kernels.divide, lambda a, b, c, d: (a, b, c), 0, a=b / c)
    mix = 2 * b + 3 * c
    check(vector_kernels.combine, lambda a, b, c, d: (a, 2.0, b, 3.0, c), mix @ mix, a=mix)
    way = 2 * a + b
    check(vector_kernels.next_direction, lambda a, b, c, d: (a, 2.0, b, c, 0.5, d),
          way @ ((c + 0.5) * way), a=way, d=(c + 0.5) * way)  # fmt: skip
    rest = c - 3 * d
    check(vector_kernels.advance, lambda a, b, c, d: (3.0, 1.0, a, b, c, d),
          rest @ rest, a=a + 3 * b, c=rest)  # fmt: skip
    check(vector_kernels.extrapolate, lambda a, b, c, d: (0.5, a, b, c, d),
          0, c=a + b, d=a + b + 0.5 * (a + b - c))  # fmt: skip
