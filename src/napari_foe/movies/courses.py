"""Time courses: the temporal principal components of a patch. All noise here has σ = 1."""

from functools import lru_cache

import numpy as np
from scipy import fft, linalg, ndimage

from napari_foe._utils.hints import Singles
from napari_foe.image.smoothing import blurred

#: A component is kept if its singular value is this many times the largest that noise gives.
_RANK_THRESHOLD = 1.03
#: It is certain if it exceeds that by this many standard deviations of the Tracy–Widom law.
_TRACY_WIDOM_SIGMAS = 2.7
_MAX_RANK = 24
#: The factor on the noise power in the Wiener gain of each wavelet band.
_OVERSUBTRACTION = 1.5
_SPIKE_THRESHOLD = 3.3
#: The periodogram value, over the noise power, at which a frequency has a gain of ½.
_HALF_GAIN_POWER = 8.0


def smoothed(changes: Singles) -> Singles:
    """Return planes blurred and decimated by 2, which raises the SNR of a specimen's changes."""
    return np.ascontiguousarray(blurred(np.ascontiguousarray(changes), 1.5)[:, ::2, ::2])


def _pca(patch: Singles) -> tuple[Singles, Singles, Singles]:
    """Return a patch as a matrix, and the eigenvalues and vectors of its smaller Gram matrix."""
    rows = patch.reshape(len(patch), -1)
    gram = rows @ rows.T if len(rows) <= rows.shape[1] else rows.T @ rows
    eigenvalues, vectors = linalg.eigh(gram, driver="evd", check_finite=False)
    return rows, eigenvalues, vectors


@lru_cache(32)
def _noise_eigenvalues(count: int, height: int, width: int) -> tuple[float, float]:
    """Return the largest and the median eigenvalue of a `smoothed` patch of simulated noise."""
    noise = np.random.default_rng(0).standard_normal((3, count, 2 * height, 2 * width), np.float32)
    eigenvalues = [
        _pca(smoothed(each - each.mean(axis=0)))[1] for each in noise[: 1 + 2 * (count < 100)]
    ]
    return float(np.max(eigenvalues)), float(np.median(eigenvalues))


def courses_of(patch: Singles) -> tuple[Singles, bool]:
    """Return the significant temporal components of a `smoothed` patch, and if one is certain.

    They are orthonormal columns. The rank is chosen by parallel analysis (Horn, 1965).
    """
    (rows, eigenvalues, vectors), (highest, median) = _pca(patch), _noise_eigenvalues(*patch.shape)
    # Most eigenvalues are noise, so their median shows if its level was underestimated.
    ratio = np.median(eigenvalues) / max(median, 1e-9)
    level = np.clip(ratio, 1, 1.5) if len(eigenvalues) >= 16 else 1.1
    threshold = max(_RANK_THRESHOLD**2 * level * highest, 1e-5 * eigenvalues[-1])
    strong = np.flatnonzero(eigenvalues > threshold)[-_MAX_RANK:]
    courses = vectors[:, strong] if len(vectors) == len(rows) else rows @ vectors[:, strong]
    # The Tracy–Widom scale. About every seventh of the smoothed samples is independent.
    roots = np.sqrt([len(rows), rows.shape[1] / 7])
    edge = 1 + _TRACY_WIDOM_SIGMAS * 0.64 * np.sum(1 / roots) ** (1 / 3) / roots.sum()
    is_certain = bool(eigenvalues[-1] > edge**2 * level * highest)
    return np.asarray(courses / np.linalg.norm(courses, axis=0), np.float32), is_certain


def without_noise(courses: Singles, sigmas: Singles) -> Singles:
    """Denoise columns with noise of these `sigmas`: a local Wiener filter in 5 à trous bands."""
    raw, kept, impulse = courses, np.zeros_like(courses), np.eye(1, 129, 64)[0]
    for spacing in (1, 2, 4, 8, 16):
        taps = np.kron([0.25, 0.5, 0.25], np.eye(1, spacing)[0])[: 2 * spacing + 1]
        smooth, wider = (ndimage.correlate1d(each, taps, 0) for each in (courses, impulse))
        band = courses - smooth
        noise = _OVERSUBTRACTION * np.sum((impulse - wider) ** 2) * sigmas**2
        power = ndimage.gaussian_filter1d(band * band, 1.2 * spacing + 0.8, 0, truncate=3)
        kept += band * np.maximum(1 - noise / (power + 1e-20), 0)
        courses, impulse = smooth, wider
    kept += courses
    # An oscillation can be significant over the whole movie, and in no part of it.
    spectrum = fft.rfft(raw - kept, axis=0, norm="ortho")
    spectrum *= 1 - 1 / (1 + (np.abs(spectrum / sigmas) ** 2 / _HALF_GAIN_POWER) ** 3)
    kept += fft.irfft(spectrum, len(raw), axis=0, norm="ortho")
    # A spike that is significant by itself keeps its whole height.
    heights = np.abs(raw - ndimage.uniform_filter1d(kept, 9, 0)) / sigmas
    return np.asarray(kept + np.clip(heights - _SPIKE_THRESHOLD, 0, 1) * (raw - kept))
