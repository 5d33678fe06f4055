"""A local low-rank model of a movie: each patch is a few time courses times pictures (PCA).

The courses are orthonormal, so the noise of each picture (spatial component) has σ = 1, while its
signal is that of all frames together. The pictures are denoised under the prior for planes.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import product

import numpy as np
from scipy import fft, linalg, ndimage

from napari_foe._utils.hints import Singles, Values
from napari_foe._utils.parallel import spread
from napari_foe.experts.denoising import pose
from napari_foe.experts.model import Model
from napari_foe.image.filling import fill_nearest
from napari_foe.image.smoothing import blurred
from napari_foe.solving.observation import Observation, Posed

#: The side of a patch. Patches overlap by half.
SIDE = 32
#: The ridge penalty in the fit of the courses, so that a faint picture gets no strong course.
_RIDGE = 3.0
#: One spurious course can show in this many patches, since they overlap.
_CHANCE_PATCHES = 4
#: A spot that flashes has a participation ratio below these, in frames and in pixels.
_FLASH_EXTENT = 3.0, 20.0

Patch = tuple[slice, slice]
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


def _spans(length: int) -> list[slice]:
    side = min(SIDE, length)
    return [
        slice(at, at + side) for at in sorted({*range(0, length - side, SIDE // 2), length - side})
    ]


def _band_pass(pictures: Singles) -> Singles:
    """Return a difference of Gaussians, scaled so that unit noise has a power of about 1."""
    return np.asarray(3.9 * (blurred(pictures, 1.0) - blurred(pictures, 4.0)))


def _participation(arrays: Values) -> Values:
    """Return the participation ratio (Σ x²)² / Σ x⁴ of each array: its effective size."""
    squares, axes = np.square(arrays, dtype=float), tuple(range(1, arrays.ndim))
    return np.asarray(squares.sum(axes) ** 2 / (np.square(squares).sum(axes) + 1e-30))


class LocalLowRank:
    """The time courses of an `observation` of shape (frames, rows, columns), patch by patch."""

    def __init__(self, observation: Observation) -> None:
        values, weights, scale = observation
        known, sigma = weights > 0, np.atleast_3d(np.float32(1) if scale is None else scale)
        # σ is taken to be separable: a factor for each frame, times one for each pixel.
        levels = np.sqrt(np.mean(np.square(sigma), axis=(1, 2), keepdims=True, dtype=np.float32))
        self._levels = levels = np.broadcast_to(levels, (len(values), 1, 1))
        self._field = np.broadcast_to(
            np.mean(sigma / levels, axis=0, dtype=np.float32), values.shape[1:]
        )
        inv_var = np.broadcast_to(known / levels**2, values.shape)
        self._seen = inv_var.sum(axis=0) / np.sum(levels**-2)
        mean = np.einsum("tij,tij->ij", inv_var, values) / np.maximum(inv_var.sum(axis=0), 1e-30)
        mean = np.where(self._seen > 0, mean, values.mean(axis=0))
        #: Each frame less the weighted mean of all, over the frame's σ.
        self.changes = np.subtract(values, mean, dtype=np.float32)
        self.changes *= known / levels
        self._steady = (1 / levels / np.linalg.norm(1 / levels)).reshape(-1, 1)
        self._mean = (mean * np.linalg.norm(1 / levels)).astype(np.float32)
        self._patches: list[Patch] = list(product(_spans(len(mean)), _spans(mean.shape[1])))
        smooth = smoothed(self.changes / self._field)
        halves = (
            tuple(slice(s.start // 2, (s.stop + 1) // 2) for s in patch) for patch in self._patches
        )
        courses, certain = zip(
            *spread(courses_of, [smooth[:, *half] for half in halves]), strict=True
        )
        # An isolated, weak course is likely to be spurious, and would show as a flickering blot.
        grid = len(_spans(len(mean))), -1
        changing = np.reshape([each.size > 0 for each in courses], grid).astype(int)
        many = ndimage.correlate(changing, np.ones((5, 5), int), mode="constant") > _CHANCE_PATCHES
        real = (many | ndimage.maximum_filter(np.reshape(certain, grid), 3)).ravel()
        self._courses = [
            own if kept else own[:, :0] for own, kept in zip(courses, real, strict=True)
        ]

    @property
    def rank(self) -> float:
        """The mean number of courses in a patch, beside the steady one."""
        return float(np.mean([each.shape[1] for each in self._courses]))

    def _pictures(self, number: int) -> Singles:
        return np.tensordot(self._courses[number].T, self.changes[:, *self._patches[number]], 1)

    def _blended(self, courses: Sequence[Singles], pictures: Sequence[Singles]) -> Singles:
        """Return the movie of these `courses` and `pictures`, blended under Hann windows."""
        movie: Singles = np.zeros_like(self.changes)
        total = np.zeros_like(self._mean)
        window = np.outer(*(np.hanning(side + 2)[1:-1] for side in pictures[0].shape[1:]))
        for patch in self._patches:
            total[patch] += window
        for patch, own, shown in zip(self._patches, courses, pictures, strict=True):
            if len(shown):
                movie[:, *patch] += np.tensordot(own, shown * np.float32(window / total[patch]), 1)
        return movie

    def posed(self, model: Model) -> Posed:
        """Return the problem of all pictures under a `model` for planes. It solves for the movie.

        The courses are refitted once, to the pictures' initial estimate, and then stay fixed.
        """
        rotations, pictures = [], []
        for number, patch in enumerate(self._patches):
            own = np.concatenate([self._mean[None, *patch], self._pictures(number)])
            # Rotated to their principal axes, some pictures are empty, and cost no noise.
            detail = _band_pass(own).reshape(len(own), -1).astype(float)
            rotations.append(np.linalg.eigh(detail @ detail.T)[1].astype(np.float32))
            pictures.append(np.tensordot(rotations[-1].T, own, 1))
        # The guide needs a smooth σ, also across pixels that no frame shows.
        sigma = fill_nearest(self._field / np.sqrt(np.maximum(self._seen, 0.05)), self._seen > 0)
        owners = np.repeat(np.arange(len(rotations)), list(map(len, rotations)))
        sigmas, known = (
            np.array([e[p] for p in self._patches])[owners] for e in (sigma, self._seen > 0)
        )
        # Far from its own mean, float32 would lose a picture's noise.
        means = (noisy := np.concatenate(pictures)).mean(axis=(1, 2), keepdims=True)
        observation = Observation(noisy - means, known)
        if np.abs(sigmas - 1).max() > 1e-3:
            observation = Observation(noisy - means, known / sigmas**2, sigmas)
        problem, start, inner = pose(model, observation)

        def unrotated(solution: Values) -> list[Singles]:
            parts = np.split(
                np.float32(inner(solution) + means), np.flatnonzero(np.diff(owners)) + 1
            )
            return [np.tensordot(*pair, 1) for pair in zip(rotations, parts, strict=True)]

        courses = self._refitted(unrotated(start))
        return Posed(problem, start, lambda x: self._levels * self._blended(courses, unrotated(x)))

    def _fitted(self, patch: Patch, pictures: Singles) -> tuple[Singles, Singles]:
        """Return the ridge regression of a patch on clean `pictures`: the courses, and their σ."""
        shown = (pictures[1:] / self._field[patch]).reshape(len(pictures) - 1, pictures[0].size)
        inverse = np.linalg.inv((shown @ shown.T).astype(float) + _RIDGE * np.eye(len(shown)))
        changes = (self.changes[:, *patch] / self._field[patch]).reshape(-1, shown.shape[1])
        return (changes @ shown.T @ inverse).astype("f4"), np.sqrt(inverse.diagonal()).astype("f4")

    def _refitted(self, pictures: Sequence[Singles]) -> list[Singles]:
        """Return each patch's steady course and its denoised others, given clean `pictures`."""
        noisy, sigmas = zip(*map(self._fitted, self._patches, pictures), strict=True)
        courses = denoised_courses(np.hstack(noisy), np.concatenate(sigmas))
        # A single flash is left whole to the residual. Split in two, each part might be too faint.
        frames = _participation((courses - np.median(courses, axis=0)).T)
        pixels = _participation(np.concatenate([each[1:] for each in pictures]))
        courses *= (frames > _FLASH_EXTENT[0]) | (pixels > _FLASH_EXTENT[1])
        split = np.split(courses, np.cumsum([len(each) - 1 for each in pictures])[:-1], axis=1)
        return [np.c_[self._steady, each] for each in split]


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


def denoised_courses(courses: Singles, sigmas: Singles) -> Singles:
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
