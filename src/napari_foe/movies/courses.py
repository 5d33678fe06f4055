"""Time courses: the few ways in which a patch of a movie changes. All noise here has σ = 1."""

from functools import lru_cache

import numpy as np
from scipy import fft, linalg, ndimage

from napari_foe._utils.hints import Singles
from napari_foe.image.smoothing import blurred

#: A course counts if it is this many times as strong as the strongest that noise makes.
_EDGE = 1.03
#: It is certain if it passes the strongest by this many times the scatter of that.
_SCATTERS = 2.7
_MOST = 24
#: A course's detail is dropped where its power is below this many times that of its noise.
_CAUTION = 1.5
_SPIKE = 3.3
#: A frequency is half kept at this many times the power of noise.
_LINE = 8.0


def smoothed(changes: Singles) -> Singles:
    """Return planes blurred and halved, in which a specimen's changes stand out more than noise does."""
    return np.ascontiguousarray(blurred(np.ascontiguousarray(changes), 1.5)[:, ::2, ::2])


def _strengths(patch: Singles) -> tuple[Singles, Singles, Singles]:
    """Return a patch as a matrix, its squared singular values, and the vectors of its shorter side."""
    rows = patch.reshape(len(patch), -1)
    products = rows @ rows.T if len(rows) <= rows.shape[1] else rows.T @ rows
    squares, vectors = linalg.eigh(products, driver="evd", check_finite=False)
    return rows, squares, vectors


@lru_cache(32)
def _of_noise(count: int, height: int, width: int) -> tuple[float, float]:
    """Return the highest and the median squared strength in a `smoothed` patch of noise."""
    noise = np.random.default_rng(0).standard_normal((3, count, 2 * height, 2 * width), np.float32)
    squares = [
        _strengths(smoothed(each - each.mean(axis=0)))[1] for each in noise[: 1 + 2 * (count < 100)]
    ]
    return float(np.max(squares)), float(np.median(squares))


def courses_of(patch: Singles) -> tuple[Singles, bool]:
    """Return the courses that stand above the noise in a `smoothed` patch, and whether one is certain.

    They are orthonormal columns.
    """
    (rows, squares, vectors), (highest, usual) = _strengths(patch), _of_noise(*patch.shape)
    # Most courses are noise, and tell if that is stronger than was thought.
    level = np.clip(np.median(squares) / max(usual, 1e-9), 1, 1.5) if len(squares) >= 16 else 1.1
    strong = np.flatnonzero(squares > max(_EDGE**2 * level * highest, 1e-5 * squares[-1]))[-_MOST:]
    courses = vectors[:, strong] if len(vectors) == len(rows) else rows @ vectors[:, strong]
    # The scatter is Tracy and Widom's. About every seventh of the smoothed samples is independent.
    roots = np.sqrt([len(rows), rows.shape[1] / 7])
    edge = 1 + _SCATTERS * 0.64 * np.sum(1 / roots) ** (1 / 3) / roots.sum()
    is_certain = bool(squares[-1] > edge**2 * level * highest)
    return np.asarray(courses / np.linalg.norm(courses, axis=0), np.float32), is_certain


def without_noise(courses: Singles, sigmas: Singles) -> Singles:
    """Return columns less their noise of these `sigmas`, by a local Wiener filter in five bands."""
    raw, kept, point = courses, np.zeros_like(courses), np.eye(1, 129, 64)[0]
    for spacing in (1, 2, 4, 8, 16):
        taps = np.kron([0.25, 0.5, 0.25], np.eye(1, spacing)[0])[: 2 * spacing + 1]
        smooth, wider = (ndimage.correlate1d(each, taps, 0) for each in (courses, point))
        band, noise = courses - smooth, _CAUTION * np.sum((point - wider) ** 2) * sigmas**2
        power = ndimage.gaussian_filter1d(band * band, 1.2 * spacing + 0.8, 0, truncate=3)
        kept += band * np.maximum(1 - noise / (power + 1e-20), 0)
        courses, point = smooth, wider
    kept += courses
    # An oscillation can be clear over the whole movie, and in no part of it.
    waves = fft.rfft(raw - kept, axis=0, norm="ortho")
    waves *= 1 - 1 / (1 + (np.abs(waves / sigmas) ** 2 / _LINE) ** 3)
    kept += fft.irfft(waves, len(raw), axis=0, norm="ortho")
    # A spike that is clear by itself keeps its whole height.
    heights = np.abs(raw - ndimage.uniform_filter1d(kept, 9, 0)) / sigmas
    return np.asarray(kept + np.clip(heights - _SPIKE, 0, 1) * (raw - kept))
