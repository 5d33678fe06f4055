"""The Levenberg–Marquardt iteration, for any linear solver."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Protocol

import numpy as np

from napari_foe._utils.hints import Singles
from napari_foe.experts.kernels.vectors import extrapolate
from napari_foe.experts.objective import Objective

#: The energy is summed in float32, and cannot show a smaller relative change than this.
_ENERGY_RESOLUTION = 2e-7
#: A step that fails with this much damping is lost in rounding, and so would any shorter one be.
_MAX_DAMPING = 1e12


class LinearSolver(Protocol):
    """Solves the damped normal equations at the point that the objective last evaluated."""

    #: The momentum after n accepted steps is min(n / (n + ramp), momentum).
    momentum: float
    ramp: float
    #: The fall in energy per pixel below which one of its steps is not worth its time.
    tolerance: float
    #: The fraction by which a step with momentum may raise the energy.
    slack: float

    def solve(self, damping: float, step: Singles) -> float:
        """Write the step to `step`, and return the fall in energy that it should bring."""


@dataclass
class Damping:
    """The λ that is added to the diagonal of the normal equations.

    The rule is that of Nielsen, "Damping parameter in Marquardt's method", 1999.
    """

    value: float = 1e-3
    _growth: float = 2.0

    def accept(self, gain_ratio: float) -> None:
        """Follow a step whose fall in energy was `gain_ratio` times the predicted one."""
        factor = max(1 / 3, 1 - (2 * min(max(gain_ratio, 0), 1) - 1) ** 3)
        self.value, self._growth = max(self.value * factor, 1e-6), 2.0

    def reject(self) -> None:
        """Follow a step that did not lower the energy."""
        self.value *= self._growth
        self._growth *= 2


def descend(
    objective: Objective,
    linear: LinearSolver,
    y: Singles,
    energy: float,
    least_gain: float,
    most: int | None = None,
) -> Iterator[tuple[Singles, float]]:
    """Yield the point and its energy after each step from `y`, which was evaluated last.

    The Gauss–Newton matrix of a concave loss overstates the curvature, so its steps all fall short
    in the same direction. Each is therefore tried with Nesterov's momentum, which restarts if it
    raises the energy. The descent ends when a step gains less than `least_gain`, or after `most`
    steps, the last of which leaves no linearisation. A point is valid until the next one is
    asked for. Overwrites `y`.
    """
    layout, damping = objective.layout, Damping()
    step, trial, plain = layout.zeros(), layout.zeros(), layout.zeros()
    np.copyto(plain, y)
    streak = taken = 0
    while (predicted := linear.solve(damping.value, step)) > _ENERGY_RESOLUTION * abs(energy):
        evaluate = objective.energy if taken + 1 == most else objective.evaluate
        streak += 1
        momentum = min(streak / (streak + linear.ramp), linear.momentum)
        layout.vector_pass(extrapolate, momentum, y, step, plain, trial)
        gain = energy - evaluate(trial)
        if not gain > -linear.slack * abs(energy):
            streak = 0
            np.copyto(trial, plain)
            gain = energy - evaluate(trial)
        if gain > -linear.slack * abs(energy) * bool(streak):
            damping.accept(gain / predicted)
            y, trial, energy = trial, y, energy - gain
            yield y, energy
            if (taken := taken + 1) == most or (0 < gain < least_gain and streak):
                return
        elif damping.value > _MAX_DAMPING:
            return
        else:
            damping.reject()
            np.copyto(plain, y)
            objective.evaluate(y)


def last_point(points: Iterator[tuple[Singles, float]], steps: int, start: Singles) -> Singles:
    """Return where a descent from `start` is after at most `steps` steps."""
    return [start, *(point for point, _ in islice(points, steps))][-1]
