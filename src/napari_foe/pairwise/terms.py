"""The terms of a pairwise energy, as compiled kernels compute them."""

from typing import NamedTuple

import numpy as np

from napari_foe._utils.compiling import as_int, helper, kernel, lesser
from napari_foe.pairwise.problem import Labels, PairwiseProblem

#: In label arrays: a place outside the image, or a pixel whose value is not known.
ABSENT = -1


class Terms(NamedTuple):
    """The parameters of a pairwise energy."""

    weight: float
    threshold: float  #: finite: no larger than a difference can be, plus one
    cap: float  #: the weighted penalty at the threshold
    quadratic_prior: bool
    quadratic_data: bool


def terms_of(problem: PairwiseProblem) -> Terms:
    """Return the terms of `problem`."""
    power, threshold = problem.prior.power, min(problem.prior.threshold, problem.max_label + 1.0)
    # To 15 digits, so that a threshold of √200 caps at 200 and whole energies stay whole.
    cap = problem.weight * float(f"{threshold**power:.15g}")
    return Terms(problem.weight, threshold, cap, power == 2, problem.data_term == "quadratic")


def framed(labels: Labels) -> Labels:
    """Return `labels` padded with a frame of ABSENT, so that every pixel has four neighbours."""
    return np.pad(labels, 1, constant_values=ABSENT)


def framed_data(problem: PairwiseProblem) -> Labels:
    """Return the framed noisy labels, ABSENT where they are missing."""
    return framed(np.where(problem.known, problem.labels, np.int32(ABSENT)))


def label_range(problem: PairwiseProblem) -> tuple[int, int]:
    """Return the least and the greatest known label: no optimum needs a label outside them."""
    values = problem.labels[problem.known]
    return (int(values.min()), int(values.max())) if values.size else (0, 0)


@helper
def data_cost(terms: Terms, label: int, noisy: int) -> float:
    """Return D(label) at a pixel whose noisy label is `noisy`."""
    distance = abs(float(label - noisy)) if noisy != ABSENT else 0.0
    return distance * distance if terms.quadratic_data else distance


@helper
def convex_cost(terms: Terms, difference: int) -> float:
    """Return weight · f(|difference|), without the truncation."""
    distance = abs(float(difference))
    return terms.weight * (distance * distance if terms.quadratic_prior else distance)


@helper
def pair_cost(terms: Terms, difference: int) -> float:
    """Return weight · f(min(|difference|, T))."""
    return lesser(convex_cost(terms, difference), terms.cap)


@kernel
def framed_energy(terms: Terms, x: Labels, noisy: Labels) -> float:
    """Return the energy of the framed image `x`."""
    energy = 0.0
    for row in range(1, x.shape[0] - 1):
        line = 0.0
        for column in range(1, x.shape[1] - 1):
            label, right, below = x[row, column], x[row, column + 1], x[row + 1, column]
            cost = data_cost(terms, as_int(label), as_int(noisy[row, column]))
            cost += pair_cost(terms, label - right) if right != ABSENT else 0.0
            cost += pair_cost(terms, label - below) if below != ABSENT else 0.0
            line += cost
        energy += line
    return energy
