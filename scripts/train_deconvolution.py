"""Train the prior for deconvolution, `deconvolution.json`, further under the PSFs of real microscopes.

Run it once with `planes` and once with `stacks`. Its filters keep their mirror symmetry, which its quick
kernels need. The last two of each bank measure the light around a pixel, and the others have no mean.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage

import napari_foe as foe
from napari_foe.experts.bank import FilterBank, tap_responses
from napari_foe.experts.deblurring.posing import Deblurring, effort_for
from napari_foe.experts.kernels.folding import atoms_of
from napari_foe.experts.linear.diagonal import Diagonal
from napari_foe.experts.objective import Objective
from napari_foe.experts.trust_region import descend, last_point
from napari_foe.experts.tuning import Tuning
from napari_foe.solving.observation import Light, Observation
from napari_foe.training.descent import schedule

from blurred_set import Case, Cases

TARGET = Path(foe.__file__).parent / "experts" / "models" / "deconvolution.json"
#: Above this curvature, the solver would need more steps.
CURVATURE = {"planes": 3.0, "stacks": 1.3}
#: In a faint scene, an error above the truth's local maximum counts so many times more.
OVERSHOOT = 30.0


class MirroredBank(torch.nn.Module):
    """A pooled bank whose filters are even or odd atoms, or the sums and differences of pairs."""

    def __init__(self, bank: FilterBank) -> None:
        super().__init__()
        atoms, count = atoms_of(bank), len(bank.filters)
        self.shape, self.signs = bank.filters.shape, torch.tensor(np.sign(bank.alpha))
        self.parities = torch.tensor(1.0 - 2 * np.array(atoms.parities))[..., None, None, None]
        self.mix, self.twins = torch.eye(count).double(), torch.arange(count)
        for first in atoms.pairs:
            self.mix[first : first + 2, first : first + 2] = torch.tensor([[1, 1], [1, -1]])
            self.twins[first + 1] = first
        self.size = float(np.abs(atoms.kernels).mean())
        self.atoms, self.log_alpha, self.roots = (
            torch.nn.Parameter(torch.tensor(each))
            for each in (atoms.kernels / self.size / 10, np.log(abs(bank.alpha)), bank.pooling**0.5)
        )

    def forward(self) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Return the filters as rows, α and the pooling."""
        atoms = 10 * self.size * self.atoms
        for axis in range(3):
            atoms = (atoms + self.parities[:, axis] * atoms.flip(axis + 1)) / 2
        atoms = atoms.flatten(1)
        atoms = torch.cat([atoms[:-2] - atoms[:-2].mean(1, True), atoms[-2:]])
        return self.mix @ atoms, self.signs * self.log_alpha.exp(), self.roots**2


class TunedPrior(torch.nn.Module):
    def __init__(self, model: foe.Model) -> None:
        super().__init__()
        self.banks = torch.nn.ModuleList(map(MirroredBank, model.banks))
        self.centre = model.tuning.centre
        self.network = torch.nn.ParameterList(
            torch.tensor(getattr(model.tuning, name)) for name in ("inputs", "biases", "outputs")
        )
        rows: list[int] = []
        for bank in self.banks:  # the filters of a pair share their factor
            rows += [
                len(rows) + n
                for n in [
                    *bank.twins.tolist(),
                    *range(len(bank.twins), len(bank.twins) + len(bank.signs)),
                ]
            ]
        self.rows = rows

    @torch.no_grad()
    def model(self) -> foe.Model:
        arrays = [[each.numpy() for each in bank()] for bank in self.banks]
        first, *coarser = (
            (f.reshape(b.shape), *rest) for b, (f, *rest) in zip(self.banks, arrays, strict=True)
        )
        inputs, biases, outputs = (each.numpy(force=True) for each in self.network)
        tuning = Tuning(self.centre, inputs, biases, outputs[self.rows], 1000.0)
        return foe.Model(*first, coarser=tuple(FilterBank(*e) for e in coarser), tuning=tuning)

    def forward(self, conditions: np.ndarray) -> list[tuple[torch.Tensor, ...]]:
        """Return the arrays of the banks, tuned to these `conditions`."""
        inputs, biases, outputs = self.network
        hidden = (inputs @ torch.tensor(conditions - self.centre) + biases).tanh() - biases.tanh()
        sizes = [len(each) for bank in self.banks for each in (bank.twins, bank.signs)]
        factors = iter((outputs[self.rows] @ hidden).exp().split(sizes))
        arrays = (bank() for bank in self.banks)
        return [(f * next(factors)[:, None], alpha * next(factors), p) for f, alpha, p in arrays]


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


def differentiate(prior: TunedPrior, case: Case, most: float) -> float:
    """Return the log of the squared error over the raw image's, and add its gradient to the `prior`."""
    deblurring = deblurring_of(prior.model(), case)
    image, truth = case.image.squeeze(), case.truth.squeeze()
    problem, start, solution = deblurring.pose(Observation(image, np.ones(image.shape, bool)))
    objective, steps = Objective(problem, matrix=False), effort_for(case.kernel).steps
    layout, y, inside = objective.layout, objective.flat(start), problem.operator.inside
    y = last_point(descend(objective, Diagonal(objective), y, objective.evaluate(y), 0.0), steps, y)
    root, slope = layout.image(y), np.zeros(problem.shape)
    scene, sigma = solution(root), case.noise.sigma_at(case.light[0])
    # The data of a faint scene cannot tell a body from a point, and too high a peak is the worse error.
    weight = OVERSHOOT / (1 + (np.ptp(ndimage.gaussian_filter(truth, 2)) / 4 / sigma) ** 4)
    error, excess = scene - truth, np.maximum(scene - ndimage.maximum_filter(truth, 3), 0)
    squared = float(np.sum(error**2 + weight * excess**2 + (0.05 * sigma) ** 2))
    slope[inside] = -(error + weight * excess) / squared * deblurring.unit * root[inside]
    v = layout.image(solve_hessian(objective, y, layout.flat(slope), steps))
    total = curvatures = 0
    for n, (placed, arrays) in enumerate(
        zip(problem.banks(), prior(deblurring.conditions), strict=True)
    ):
        (filters, alpha, pooling), bank = arrays, placed.bank
        levels = (placed.level.apply(each) for each in (root, v))
        patches = (bank.patches(each.reshape(-1, *each.shape[-2:])) for each in levels)
        r, along = (
            filters @ torch.tensor(e.reshape(-1, filters.shape[1])).double().T for e in patches
        )
        total += alpha @ (pooling @ (r * along) / (1 + pooling @ (r * r) / 2)).sum(1)
        spectra = filters.cdouble() @ torch.tensor(tap_responses(n, bank.depth, bank.size))
        curvatures += (torch.maximum(alpha, alpha / 2) @ pooling).relu() @ spectra.abs() ** 2
    # A narrow PSF leaves the solver steps to spare for a stiffer prior.
    most *= max(float(np.linalg.norm(case.kernel)) / 0.03, 1) ** 0.7 if case.kernel.ndim == 3 else 1
    (total + 0.1 * (curvatures.max() / most).log().relu() ** 2).backward()
    return float(np.log(squared / np.sum((case.image - case.truth) ** 2)))


def train(model: foe.Model, kind: str, data: Path, minutes: float, rate: float) -> foe.Model:
    prior, cases, random, losses = TunedPrior(model), Cases(data), np.random.default_rng(0), []
    draw, began = cases.volume if kind == "stacks" else cases.plane, time.process_time()
    adam = torch.optim.Adam(prior.parameters())
    while (share := (time.process_time() - began) / 60 / minutes) < 1:
        adam.zero_grad()
        losses.append(
            np.mean([differentiate(prior, draw(random), CURVATURE[kind]) for _ in range(2)])
        )
        torch.nn.utils.clip_grad_norm_(prior.parameters(), 1)
        adam.param_groups[0]["lr"] = rate * schedule(share, len(losses))
        adam.step()
        if len(losses) % 25 == 0:
            print(
                f"step {len(losses)}: {-4.343 * np.mean(losses[-100:]):.2f} dB over the raw image"
            )
    return replace(prior.model(), origin=model.origin)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=CURVATURE)
    parser.add_argument("--data", type=Path, required=True, help="the reference data")
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--rate", type=float, default=0.003, help="the largest learning rate")
    parser.add_argument("--out", type=Path, default=TARGET)
    options, old = parser.parse_args(), foe.load_model(TARGET)
    torch.set_num_threads(1)
    with foe.threads(1):
        start = old.stack if options.kind == "stacks" else old
        new = train(start, options.kind, options.data, options.minutes, options.rate)
    new = replace(old, stack=new) if options.kind == "stacks" else replace(new, stack=old.stack)
    foe.save_model(new, options.out)
