"""The problem with which split moves denoise an image whose noise has σ = 1."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_foe.pairwise.priors import Prior, TruncatedLinear, TruncatedQuadratic
from napari_foe.pairwise.problem import PairwiseProblem

#: Labels are this much finer than the noise, so that their steps cannot be seen.
LABELS_A_SIGMA = 16
#: The priors that denoise the training images best, with thresholds in σ, and their weights.
PRIORS: dict[str, Prior] = {"linear": TruncatedLinear(6.0), "quadratic": TruncatedQuadratic(1.6)}
_WEIGHTS = {1: 1.2, 2: 1.3}


def prior_in_labels(prior: Prior, sigma: float) -> tuple[Prior, float]:
    """Return a `prior` whose threshold is in σ, and its weight, for noise of `sigma` labels."""
    return type(prior)(prior.threshold * sigma), _WEIGHTS[prior.power] * sigma ** (2 - prior.power)


def labelled_problem(
    noisy: NDArray[Any], known: NDArray[np.bool_], prior: Prior
) -> tuple[PairwiseProblem, NDArray[Any]]:
    """Return the problem for a `prior` whose threshold is in σ, and `noisy` as labels."""
    # The odd shift keeps whole-numbered images off the halfway points, where rounding is fickle.
    labels = np.rint((noisy - noisy.min()) * LABELS_A_SIGMA + 0.0137).astype(np.int32)
    prior, weight = prior_in_labels(prior, LABELS_A_SIGMA)
    return PairwiseProblem(labels, prior, weight, known, max_label=int(labels.max())), labels
