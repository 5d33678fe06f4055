"""Sample data: openly licensed pictures that come with scikit-image, with simulated noise."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

LayerData = list[tuple[NDArray[Any], dict[str, Any]]]


def photograph() -> tuple[NDArray[Any], NDArray[Any]]:
    """Return Lav Varshney's "camera" (CC0), and a copy with Gaussian noise of σ = 25."""
    from skimage import data

    clean = data.camera()
    noise = np.random.default_rng(0).normal(0, 25, clean.shape)
    return clean, (clean + noise).astype(np.float32)


def micrograph() -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the density of a stained colon section, and a 16-bit frame of it in dim light.

    The section is from the Center for Microscopy and Molecular Imaging, with no known copyright
    restrictions. The frame has about 10 photons a pixel, a gain of 40 and an offset of 500.
    """
    from skimage import data

    photons = 1 + 25 * (1 - data.immunohistochemistry().mean(axis=2) / 255)
    random = np.random.default_rng(0)
    frame = 500 + 40 * random.poisson(photons) + random.normal(0, 15, photons.shape)
    return 500 + 40 * photons, np.rint(frame).astype(np.uint16)


def noisy_photograph() -> LayerData:
    """Return the noisy photograph as napari's sample data."""
    return [(photograph()[1], {"name": "photograph", "contrast_limits": (0, 255)})]


def noisy_micrograph() -> LayerData:
    """Return the noisy micrograph as napari's sample data."""
    return [(micrograph()[1], {"name": "micrograph", "contrast_limits": (500, 1500)})]
