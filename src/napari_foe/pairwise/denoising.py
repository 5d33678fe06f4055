"""The problem with which split moves denoise an image whose noise has σ = 1."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

from napari_foe.pairwise.priors import Prior, TruncatedLinear, TruncatedQuadratic
from napari_foe.pairwise.problem import PairwiseProblem
from napari_foe.solving.observation import Observation, Posed

#: Labels per σ of noise: enough that the quantisation cannot be seen.
LABELS_A_SIGMA = 16
#: The priors that denoise the training images best, with thresholds in σ, and their weights.
PRIORS: dict[str, Prior] = {"linear": TruncatedLinear(6.0), "quadratic": TruncatedQuadratic(1.6)}
_WEIGHTS = {1: 1.2, 2: 1.3}
#: Values are clipped to this many σ from 0, so that they fit in the labels.
_MAX_SIGMAS = 32_000.0


def prior_in_labels(prior: Prior, sigma: float) -> tuple[Prior, float]:
    """Return a `prior` whose threshold is in σ, and its weight, for noise of `sigma` labels."""
    return type(prior)(prior.threshold * sigma), _WEIGHTS[prior.power] * sigma ** (2 - prior.power)


def labelled_problem(
    noisy: NDArray[Any], known: NDArray[np.bool_], prior: Prior
) -> tuple[PairwiseProblem, NDArray[Any]]:
    """Return the problem for a `prior` whose threshold is in σ, and `noisy` as labels."""
    # The odd offset keeps integer images off the rounding ties.
    labels = np.rint((noisy - np.floor(noisy.min())) * LABELS_A_SIGMA + 0.0137).astype(np.int32)
    prior, weight = prior_in_labels(prior, LABELS_A_SIGMA)
    return PairwiseProblem(labels, prior, weight, known, max_label=int(labels.max())), labels


def labelled(prior: Prior, observation: Observation) -> Posed:
    """Return the problem of one plane, and the map from its labels back to values.

    The data term has one weight for all pixels. So where the noise's scale varies, the high-pass
    part is divided by it, and a pixel over twice as noisy as its surroundings counts as missing.
    """
    noisy, weights, scale = observation
    normalised = noisy
    if scale is not None:
        smooth = gaussian_filter(noisy, 4.0) if scale.size > 1 else 0.0
        normalised, weights = smooth + (noisy - smooth) / scale, weights * scale**2
    problem, labels = labelled_problem(
        np.clip(normalised, -_MAX_SIGMAS, _MAX_SIGMAS), weights > 0.25, prior
    )
    step = (1.0 if scale is None else scale) / LABELS_A_SIGMA
    # Moving the plane by the change in its labels keeps their rounding as a dither.
    return Posed(problem, labels, lambda image: noisy + (image - labels) * step)
