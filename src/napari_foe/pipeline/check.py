"""A verdict on a result that needs no clean image: one sentence that a user can act on."""

import math
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from napari_foe._utils.hints import Doubles
from napari_foe.physics.data_term.cleaning import in_sigmas
from napari_foe.physics.data_term.outliers import find_outliers
from napari_foe.physics.noise.maps import Extent
from napari_foe.physics.noise.model import Noise
from napari_foe.physics.noise.spectrum import FREQUENCIES
from napari_foe.survey.noise.arrays import estimate

Kind = Literal["good", "unchanged", "unsure", "smoothed", "noisy", "dim"]

_SENTENCES: dict[Kind, str] = {
    "good": "What was removed looks like noise, and no structure went with it.",
    "unchanged": "No noise was found, so nothing was removed; if you see noise, enter its σ.",
    "unsure": "The noise could not be told from fine texture, so little was removed; "
    "if you see noise, enter its σ.",
    "smoothed": "Real structure was removed along with the noise, so lower the strength.",
    "noisy": "Much of the noise is still there, so raise the strength if it hides what you need.",
    "dim": "The picture is fainter than its noise, so small shapes in the result may not be real; "
    "trust only those that you also see in other planes or exposures.",
}
#: Structure shows in the sums of what was removed over patches of this side.
_PATCH = 4
#: A picture that spans fewer σ than this is too dim for its detail to be certain.
_DIM = 3.0


class Verdict(NamedTuple):
    """What kind of result it is, and a sentence for the user."""

    kind: Kind
    sentence: str


def judge(noisy: ArrayLike, denoised: ArrayLike, noise: Noise) -> Verdict:
    """Judge one colour of a 2-D plane, or of a part of one, that was denoised with `noise`."""
    kind = _kind(np.asarray(noisy, np.float64), np.asarray(denoised, np.float64), noise)
    return Verdict(kind, _SENTENCES[kind])


def _kind(noisy: Doubles, denoised: Doubles, noise: Noise) -> Kind:
    known = np.isfinite(noisy) & np.isfinite(denoised) & ((noisy != 0) | (denoised != 0))
    if not noise.sigma or not known.any():
        return "unchanged"
    if noise.unsure:
        return "unsure"
    noise = _reference(np.where(known, noisy, np.nan), noise)
    result = in_sigmas(np.where(known, denoised, np.nan), noise)
    removed = in_sigmas(noisy, noise) - result
    if (stabiliser := noise.stabiliser(1 / 8)) is not None:
        removed /= np.sqrt(stabiliser.variance(result))
        result = stabiliser.forward(result)
    if noise.field is not None:
        removed /= noise.field.at(Extent.whole(removed.shape))
    # Hot pixels and stripes are removed on purpose.
    rows, columns, *_ = find_outliers(removed, 1.0)
    removed[rows, columns] = 0
    removed = np.nan_to_num(removed)
    for axis in (0, 1):
        if removed.shape[axis] >= 32:
            removed -= removed.mean(axis=axis, keepdims=True)
    size = math.sqrt(np.sum(removed**2) / np.count_nonzero(known))
    if size > 1.2 or _holds_structure(removed, noise):
        return "smoothed"
    if size < 0.55:
        return "noisy"
    return "dim" if np.subtract(*np.percentile(result[known], [99.8, 0.2])) < _DIM else "good"


def _reference(noisy: Doubles, used: Noise) -> Noise:
    """Return the noise to judge by: the plane's own, where the one that was `used` will not do.

    That may have maps of a larger image, or may be what went wrong.
    """
    if used.hue_spectrum is not None:
        return used
    own = estimate([noisy[tuple(slice(max(n // 2 - 256, 0), n // 2 + 256) for n in noisy.shape)]])
    if own.unsure or not own.sigma or (own.field is not None and max(noisy.shape) > 512):
        return used
    mapped = any(each is not None for each in (used.field, used.planes, used.camera))
    ratio = own.sigma / used.sigma
    if (stabiliser := used.stabiliser()) is not None:
        ratio /= math.sqrt(stabiliser.variance(in_sigmas(np.array([own.level]), used))[0])
    return own if mapped or not 0.8 < ratio < 1.25 else used


def _holds_structure(removed: Doubles, noise: Noise) -> bool:
    """Return whether sums over small patches are larger than noise makes them, overall or in spots."""
    rows, columns = (side // _PATCH for side in removed.shape)
    if rows * columns < 16:
        return False
    patches = removed[: rows * _PATCH, : columns * _PATCH].reshape(rows, _PATCH, columns, _PATCH)
    sums = patches.sum(axis=(1, 3)) / math.sqrt(_variance_of_a_sum(noise))
    return bool(
        np.mean(sums**2) > 1.15 or np.count_nonzero(np.abs(sums) > 6) > 2 + sums.size / 1000
    )


def _variance_of_a_sum(noise: Noise) -> float:
    """Return the variance of the sum over a patch, for this noise at σ = 1."""
    if noise.shape is None:
        return _PATCH**2
    power = noise.shape.power(FREQUENCIES, FREQUENCIES)
    if noise.hue_spectrum is not None:
        hue = 2 / 3 * (1 - noise.colour_correlation)
        power = (1 - hue) * power + hue * noise.hue_spectrum.power(FREQUENCIES, FREQUENCIES)
    box = (np.sin(np.pi * FREQUENCIES * _PATCH / 2) / np.sin(np.pi * FREQUENCIES / 2)) ** 2
    return float(box @ power @ box) / power.size
