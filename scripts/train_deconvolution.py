"""Train the prior for deconvolution, `deconvolution.json`, under the PSFs of real microscopes.

It starts from the strongest filters of the default model, and two that measure the light around a
pixel. Run it once with `planes` and once with `stacks`. Each takes about half an hour on one core.
"""

import argparse
import pickle
import time
from collections import deque
from dataclasses import replace
from pathlib import Path

import autograd.numpy as anp
import numpy as np

import napari_foe as foe
from napari_foe.experts.bank import FilterBank, waves_at
from napari_foe.experts.deblurring.posing import Deblurring, effort_for
from napari_foe.experts.linear.diagonal import Diagonal
from napari_foe.experts.objective import Objective
from napari_foe.experts.trust_region import descend, last_point
from napari_foe.experts.tuning import Tuning
from napari_foe.physics.observation import Light, Observation
from napari_foe.training import symmetry
from napari_foe.training.adam import Adam
from napari_foe.training.loss import patches_of, slope_along
from napari_foe.training.parameters import BankArrays, Parameters, gradient_of, level_name

import training_set
from blurred_set import Case, Cases

TARGET = Path(foe.__file__).parent / "experts" / "models" / "deconvolution.json"
#: The filters of each of the default model's banks that are kept for stacks.
KEPT = [0, 2, 9, 10, 11, 12, 15, 19, *range(24, 36)], [7, 8, 11, 12, 13, 14], [7, 11, 12, 13, 14]
#: Above this curvature, the solver would need more steps.
CURVATURE = {"planes": 3.0, "stacks": 1.3}
RATES = {
    "shapes": 0.004, "log_norms": 0.02, "log_alpha": 0.015, "root_pooling": 0.01,
    "inputs": 0.01, "biases": 0.01, "outputs": 0.006,
}  # fmt: skip
HIDDEN, BATCH = 12, 2


def first_parameters(kind: str, examples: list[np.ndarray]) -> Parameters:
    """Return the start of training. `examples` are the `conditions` of some cases."""
    model, values, random = foe.load_model(), {}, np.random.default_rng(0)
    for level, bank in enumerate((model.stack if kind == "stacks" else model).banks):
        count = len(bank.filters)
        kept = np.array(KEPT[level] if kind == "stacks" else range(count))
        experts = np.r_[kept, kept + count]
        away = sum(
            np.square(
                np.indices(bank.filters.shape[1:]).T - np.array(bank.filters.shape[1:]) // 2
            ).T
        )
        bells = np.array([np.exp(-away / spread) for spread in (1.0, 8.0)])
        bells = (bells.T / bells.reshape(2, -1).sum(axis=1)).T * 0.03 / 2**level
        filters = np.r_[0.22 * bank.filters[kept], bells]
        pooling = np.block(
            [
                [bank.pooling[np.ix_(experts, kept)], np.full((len(experts), 2), (1e-9, 0.1))],
                [np.zeros((2, len(kept))), 30 * np.eye(2)],
            ]
        )
        pooling[pooling < 1e-8] = 0
        alpha = np.r_[(0.7 if kind == "planes" else 0.45) * bank.alpha[experts], 2e-4, -1e-4]
        norms = np.sqrt(np.sum(filters**2, tuple(range(1, filters.ndim)), keepdims=True))
        own = {
            "shapes": filters / norms, "log_norms": np.log(norms), "log_alpha": np.log(abs(alpha)),
            "signs": np.sign(alpha), "root_pooling": np.sqrt(pooling), "links": 1.0 * (pooling > 0),
        }  # fmt: skip
        values |= {level_name(name, level): value for name, value in own.items()}
    factors = sum(len(value) for name, value in values.items() if name.startswith("log_"))
    return values | {
        "centre": np.mean(examples, axis=0), "centre_spread": np.std(examples, axis=0) + 0.1,
        "inputs": 0.3 * random.standard_normal((HIDDEN, len(examples[0]))), "biases": np.zeros(HIDDEN),
        "outputs": np.zeros((factors, HIDDEN)), "shared_outputs": np.zeros((2, HIDDEN)),
        "shared_log_norms": np.zeros(2),
    }  # fmt: skip


def banks_of(values: Parameters) -> list[BankArrays]:
    """Return the untuned banks. All but the last two filters of each have no mean."""
    banks = []
    for level in range(3):
        names = "shapes", "log_norms", "signs", "log_alpha", "root_pooling", "links"
        shapes, log_norms, signs, log_alpha, roots, links = (
            values[level_name(n, level)] for n in names
        )
        axes, gain, weight = (
            tuple(range(1, shapes.ndim)),
            *(values["shared_log_norms"][n] for n in (0, 1)),
        )
        centred = (np.arange(len(shapes)) < len(shapes) - 2).reshape(log_norms.shape)
        shapes = shapes - centred * anp.mean(shapes, axes, keepdims=True)
        shapes = shapes / anp.sqrt(anp.sum(shapes**2, axes, keepdims=True))
        banks.append(
            BankArrays(
                shapes * anp.exp(log_norms + gain),
                signs * anp.exp(log_alpha + weight),
                links * roots**2,
            )
        )
    return banks


def tuning_of(values: Parameters) -> tuple:
    """Return the arrays of the `Tuning`. Some of its outputs are shared by all filters, or experts."""
    kinds = [
        n for bank in banks_of(values) for n in [0] * len(bank.filters) + [1] * len(bank.alpha)
    ]
    outputs = values["outputs"] + values["shared_outputs"][np.array(kinds)]
    return values["centre"], values["inputs"] / values["centre_spread"], values["biases"], outputs


def model_of(values: Parameters) -> foe.Model:
    first, *coarser = banks_of(values)
    coarser = tuple(FilterBank(*bank) for bank in coarser)
    return foe.Model(*first, coarser=coarser, tuning=Tuning(*tuning_of(values), 1000.0))


def tuned(values: Parameters, measured: np.ndarray) -> list[BankArrays]:
    centre, inputs, biases, outputs = tuning_of(values)
    factors, banks = (
        anp.exp(outputs @ (anp.tanh(inputs @ (measured - centre) + biases) - anp.tanh(biases))),
        [],
    )
    for filters, alpha, pooling in banks_of(values):
        gains, weights, factors = (
            factors[: len(filters)],
            factors[len(filters) : len(filters) + len(alpha)],
            factors[len(filters) + len(alpha) :],
        )
        banks.append(
            BankArrays(
                filters * anp.reshape(gains, (-1,) + (1,) * (filters.ndim - 1)),
                alpha * weights,
                pooling,
            )
        )
    return banks


def peak_curvature(banks: list[BankArrays]) -> float:
    """Return `Model.peak_curvature`, as autograd can follow it."""
    total = 0.0
    for level, (filters, alpha, pooling) in enumerate(banks):
        waves = waves_at(level, filters[0].size // filters.shape[-1] ** 2, filters.shape[-1])
        flat = anp.reshape(filters, (len(filters), -1))
        weights = anp.maximum(anp.maximum(alpha, alpha / 2) @ pooling, 0)
        total = total + weights @ (
            (flat @ waves.real.copy()) ** 2 + (flat @ waves.imag.copy()) ** 2
        )
    return anp.max(total)


def deblurring_of(model: foe.Model, case: Case) -> Deblurring:
    background, typical, *details = case.light
    light = Light(
        background, typical, case.noise.sigma_at(background) ** 2, case.noise.gain, details
    )
    return Deblurring(model, case.kernel, light)


def solve_hessian(objective: Objective, y: np.ndarray, right: np.ndarray, steps: int) -> np.ndarray:
    """Solve H v = `right` by conjugate gradients, with H from differences of the gradient.

    The solver's steps do not reach the end of the flattest valleys, so H is damped as much.
    """
    bound = objective.layout.zeros()
    objective.data.add_bound(bound)
    bound = np.hypot(bound, objective.prior_bound()) + objective.data.diagonal
    gradient, v, residual = objective.gradient.copy(), np.zeros_like(y), right.copy()
    direction = residual / bound
    norm = float(residual @ direction)
    for _ in range(steps // 2):
        objective.evaluate(y + (nudge := np.float32(0.05 / np.abs(direction).max())) * direction)
        product = (objective.gradient - gradient) / nudge + np.float32(
            4 / steps**2
        ) * bound * direction
        if (curvature := float(direction @ product)) < 2 / steps**2 * float(
            direction @ (bound * direction)
        ):
            break
        v += norm / curvature * direction
        residual -= norm / curvature * product
        norm, previous = float(residual @ (residual / bound)), norm
        direction = residual / bound + norm / previous * direction
    return v


def loss_and_gradient(values: Parameters, case: Case, most: float) -> tuple[float, Parameters]:
    """Return the log of the squared error over the raw image's, and its gradient."""
    deblurring = deblurring_of(model_of(values), case)
    problem, start, solution = deblurring.pose(
        Observation(case.image, np.ones(case.image.shape, bool))
    )
    objective, steps = Objective(problem, matrix=False), effort_for(case.kernel).steps
    layout, y, inside = objective.layout, objective.flat(start), problem.operator.inside
    y = last_point(descend(objective, Diagonal(objective), y, objective.evaluate(y), 0.0), steps, y)
    root, slope = layout.image(y), np.zeros(problem.shape)
    error = solution(root) - case.truth
    squared = float(np.sum(error**2))
    slope[inside] = -2 * error / squared * deblurring.unit * root[inside] / 2
    v = layout.image(solve_hessian(objective, y, layout.flat(slope), steps))
    patches = [
        [patches_of(b, level.apply(each)) for each in (root, v)] for b, _, level in problem.banks()
    ]
    # A narrow PSF leaves the solver steps to spare for a stiffer prior.
    most *= max(float(np.linalg.norm(case.kernel)) / 0.03, 1) ** 0.7 if case.kernel.ndim == 3 else 1

    def along_v(moved: Parameters) -> float:
        banks = tuned(moved, deblurring.conditions)
        excess = anp.maximum(anp.log(peak_curvature(banks) / most), 0)
        return 0.1 * excess**2 + sum(
            slope_along(b, *seen) for b, seen in zip(banks, patches, strict=True)
        )

    return np.log(squared / np.sum((case.image - case.truth) ** 2)), gradient_of(along_v, values)


def train(kind: str, data: Path, minutes: float, checkpoint: Path, rate: float) -> foe.Model:
    """Return the model after so many `minutes`. A `checkpoint` that exists is continued."""
    cases, random = Cases(data), np.random.default_rng(0)
    draw = cases.volume if kind == "stacks" else cases.plane
    if checkpoint.exists():
        adam = pickle.loads(checkpoint.read_bytes())
    else:
        some = (deblurring_of(foe.load_model(), draw(random)) for _ in range(30))
        adam = Adam(first_parameters(kind, [each.conditions for each in some]))
    mirrors, losses = symmetry.mirrors_of(model_of(adam.parameters)), deque(maxlen=200)
    assert mirrors
    rates = {
        n: RATES.get(n.partition("/")[0].removeprefix("shared_"), 0) * (1 + 2 * ("shared" in n))
        for n in adam.parameters
    }
    random, began = np.random.default_rng(adam.step + 1), time.process_time()
    while (left := 1 - (time.process_time() - began) / 60 / minutes) > 0:
        outcomes = [
            loss_and_gradient(adam.parameters, draw(random), CURVATURE[kind]) for _ in range(BATCH)
        ]
        losses += (loss for loss, _ in outcomes)
        parts = [adam.clipped(symmetry.symmetrised(each, mirrors)) for _, each in outcomes]
        gradient = {name: np.mean([part[name] for part in parts], axis=0) for name in parts[0]}
        adam.update(
            gradient,
            {name: each * rate * min(1.5 * left + 0.03, 1) for name, each in rates.items()},
        )
        adam.parameters = symmetry.symmetrised(adam.parameters, mirrors)
        if adam.step % 25 == 0:
            checkpoint.write_bytes(pickle.dumps(adam))
            print(
                f"step {adam.step}: {-4.343 * np.mean(losses):.2f} dB over the raw image",
                flush=True,
            )
    checkpoint.write_bytes(pickle.dumps(adam))
    return model_of(adam.parameters)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=CURVATURE)
    parser.add_argument("--data", type=Path, required=True, help="the reference data")
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--rate", type=float, default=1, help="a factor on the learning rates")
    parser.add_argument("--checkpoints", type=Path, default=Path("build"))
    options = parser.parse_args()
    checkpoint = options.checkpoints / f"deconvolution-{options.kind}.pickle"
    with foe.threads(1):
        new = train(options.kind, options.data, options.minutes, checkpoint, options.rate)
    old = foe.load_model(TARGET)
    new = replace(old, stack=new) if options.kind == "stacks" else replace(new, stack=old.stack)
    foe.save_model(replace(new, origin={"data": training_set.DESCRIPTION}), TARGET)
