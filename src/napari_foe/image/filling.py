"""First guesses for missing pixels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import distance_transform_edt, gaussian_filter


def fill_nearest(image: NDArray[Any], known: NDArray[np.bool_]) -> NDArray[Any]:
    """Return `image` with each pixel that is not `known` set to the nearest one that is."""
    if known.all() or not known.any():
        return image
    nearest = distance_transform_edt(~known, return_distances=False, return_indices=True)
    filled: NDArray[Any] = image[tuple(nearest)]
    return filled


def fill_smoothly(image: NDArray[Any], known: NDArray[np.bool_]) -> NDArray[Any]:
    """Return `image` with each pixel that is not `known` set to a mean of the nearest that are."""
    if known.all():
        return image
    values = np.where(known, image, 0.0)
    guess = gaussian_filter(fill_nearest(values, known), 5.0, truncate=3)
    for width in (2.5, 1.0):
        weights = gaussian_filter(known.astype(float), width)
        guess = (gaussian_filter(values, width) + 0.02 * guess) / (weights + 0.02)
    return np.where(known, image, guess)
