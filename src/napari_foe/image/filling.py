"""Simple inpainting, for the initial values of missing pixels."""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import distance_transform_edt, gaussian_filter


def fill_nearest(image: np.ndarray, known: NDArray[np.bool_]) -> np.ndarray:
    """Return `image` with each pixel that is not `known` set to the nearest one that is."""
    if known.all() or not known.any():
        return image
    nearest = distance_transform_edt(~known, return_distances=False, return_indices=True)
    return np.asarray(image[tuple(nearest)])


def inpaint(image: np.ndarray, known: NDArray[np.bool_]) -> np.ndarray:
    """Return `image` with the pixels that are not `known` inpainted by normalised convolution.

    Each plane is inpainted alone. One with no known pixel copies the nearest other plane. See
    Knutsson and Westin, "Normalized and differential convolution", CVPR 1993.
    """
    if known.all():
        return image
    if image.ndim > 2:
        filled = np.stack([inpaint(*pair) for pair in zip(image, known, strict=True)])
        has_any = np.array([each.any() for each in known])
        return filled if has_any.all() else filled[fill_nearest(np.arange(len(known)), has_any)]
    values = np.where(known, image, 0.0)
    guess = gaussian_filter(fill_nearest(values, known), 5.0, truncate=3)
    for width in (2.5, 1.0):
        weights = gaussian_filter(known.astype(float), width)
        guess = (gaussian_filter(values, width) + 0.02 * guess) / (weights + 0.02)
    return np.where(known, image, guess)
