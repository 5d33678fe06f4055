"""A PSF as the mean of the beads in an image."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from napari_foe._utils.checks import positive
from napari_foe._utils.parallel import check_cancelled
from napari_foe.optics.background import without_background
from napari_foe.optics.kernels import Kernel
from napari_foe.optics.model import PSF
from napari_foe.optics.operators.convolution import mirrored_blur

#: A bead's detection threshold, in σ of the smoothed noise, and its least height as a fraction of
#: that of the brighter ones.
_THRESHOLD, _MIN_HEIGHT = 10.0, 0.15
#: The half-widths of the crop around a bead, in FWHM. If too few beads are then isolated, the next
#: is tried.
_REACHES = 6.0, 4.0, 2.5, 1.5
#: A spot that is this many times as bright or as wide as the median bead is a clump.
_CLUMP_HEIGHT, _CLUMP_WIDTH = 1.7, 1.35
_MAX_BEADS = 200
#: The least peak SNR of the mean of the beads.
_MIN_SNR = 25.0
#: Radial averaging is used only if it adds this fraction of light. Else it only blurs the PSF.
_MIN_HAZE = 0.12


def psf_from_beads(
    image: ArrayLike | PSF, spacing: Sequence[float] | None = None, diameter: float = 0.0
) -> PSF:
    """Return the mean of the beads in `image`, each centred to a fraction of a voxel.

    Beads that are saturated, clumped, close to another or cut by the border are left out.

    Parameters
    ----------
    image
        A plane or a z-stack of one channel with small, well separated beads; or a file of them,
        from `load_psf`.
    spacing
        The size of its voxels, in µm.
    diameter
        The beads' diameter in µm, whose own blur is then taken out. It matters from about half the
        width of the PSF. It needs the `spacing`.

    Examples
    --------
    >>> import numpy as np
    >>> from scipy.ndimage import gaussian_filter
    >>> import napari_foe as foe
    >>> points = np.zeros((100, 100))
    >>> points[25::50, 25::50] = 5000
    >>> beads = np.random.default_rng(0).poisson(20 + gaussian_filter(points, 1.5))
    >>> foe.psf_from_beads(beads).origin["count"]
    4
    """
    source = PSF(image, spacing)
    if positive("diameter", diameter, zero=True) and source.spacing is None:
        raise ValueError("The beads' diameter is in µm, so it needs the voxel size too: spacing.")
    # A background may bleach from plane to plane.
    light = source.values - np.median(source.values, axis=(-2, -1), keepdims=True)
    smooth = ndimage.gaussian_filter(light.astype(np.float32), 1.0)
    peaks, widths = _peaks(smooth)
    usable = _single(source.values, smooth, peaks, widths)
    width = np.median(widths[usable], axis=0) if usable.any() else widths[0]
    for times in _REACHES:
        reach = np.minimum(np.ceil(times * width), np.array(light.shape) // 2).astype(int)
        chosen = usable & _isolated(peaks, reach, width, light.shape)
        if 2 * chosen.sum() >= max(usable.sum(), 1):
            break
    if not chosen.any():
        raise ValueError(
            f"None of the {len(peaks)} spot(s) can be used: each is saturated, close to another or "
            "cut by the border. Image a sparser slide, with a shorter exposure."
        )
    origin = {"source": "beads", "of": source.origin, "count": int(chosen.sum())}
    origin |= {"spacing": source.spacing, "diameter": float(diameter)}
    light = source.values - _backgrounds(source.values, peaks)
    mean = _mean(light, smooth, peaks[chosen], reach, width)
    psf = PSF(_with_rings(mean, source.spacing), source.spacing, origin)
    if diameter and source.spacing:
        return PSF(
            _without_bead(psf.kernel, np.divide(diameter, source.spacing)), psf.spacing, origin
        )
    return psf


def _backgrounds(values: Kernel, peaks: np.ndarray) -> Kernel:
    """Return the level of each plane, from the quarter of it that is furthest from the `peaks`."""
    empty = np.ones(values.shape[-2:], bool)
    empty[*peaks.T[-2:]] = False
    away = ndimage.distance_transform_edt(empty)
    far = values[..., away >= np.quantile(away, 0.75)]
    deviations = np.abs(far - np.median(far, axis=-1, keepdims=True))
    inliers = deviations <= 5 * np.quantile(deviations, 0.9, axis=-1, keepdims=True)
    return np.asarray(np.mean(far, axis=-1, keepdims=True, where=inliers)[..., None])


def _with_rings(mean: Kernel, spacing: Sequence[float] | None) -> Kernel:
    """Return the `mean` of the beads without its noise.

    Much of a PSF's light lies in a haze that is fainter than the noise. But that is rotationally
    symmetric, so radial averaging recovers it.
    """
    noise = 1.05 * np.median(np.abs(np.diff(mean)))
    if mean.max() < _MIN_SNR * noise:
        raise ValueError(
            f"The beads are too faint: their mean stands only {mean.max() / noise:.0f} times above "
            f"its noise, and {_MIN_SNR:g} are needed. Expose them longer, or image more of them."
        )
    sizes = np.array(spacing[-2:]) / min(spacing[-2:]) if spacing else (1, 1)
    places = [
        (np.arange(n) - n // 2) * size for n, size in zip(mean.shape[-2:], sizes, strict=True)
    ]
    rings = np.rint(1.5 * np.hypot(*np.ix_(*places))).astype(int)
    counts = np.maximum(np.bincount(rings.ravel()), 1)
    sums = np.array([np.bincount(rings.ravel(), plane) for plane in mean.reshape(-1, rings.size)])
    haze, threshold = np.zeros(sums.shape), 3.5 * noise + 1e-9 * mean.max()
    # A ring that is not significant by itself is pooled with ever more planes and rings around it.
    for joined in ((1, 1), (3, 3), (3, 7), (5, 13)):
        both = np.broadcast_arrays(sums, counts)
        light, count = (
            ndimage.correlate(1.0 * each, np.ones(joined), mode="constant") for each in both
        )
        significant = (haze == 0) & (light > threshold * np.sqrt(count))
        haze[significant] = light[significant] / count[significant]
        sums = np.where(significant, np.minimum(sums, threshold * np.sqrt(counts)), sums)
    whole = np.where(mean > 5 * noise, mean, haze[:, rings].reshape(mean.shape))
    core = without_background(mean)
    return whole if whole.sum() > (1 + _MIN_HAZE) * core.sum() else core


def _peaks(smooth: Kernel) -> tuple[np.ndarray, Kernel]:
    """Return the positions of the spots, from the brightest down, and their FWHM on each axis."""
    level = np.median(smooth)
    noise = np.sqrt(np.mean((smooth[smooth <= level] - level) ** 2))
    threshold = level + max(_THRESHOLD * noise, 0.02 * (smooth.max() - level))
    places = np.argwhere((smooth == ndimage.maximum_filter(smooth, 3)) & (smooth > threshold))
    peaks: list[np.ndarray] = []
    widths: list[list[int]] = []
    for place in places[np.argsort(-smooth[*places.T], kind="stable")][: 20 * _MAX_BEADS]:
        if peaks and smooth[*place] < _MIN_HEIGHT * smooth[*peaks[len(peaks) // 2]]:
            break
        if not peaks or (np.abs(place - peaks) > 1.5 * np.array(widths)).any(axis=1).all():
            peaks.append(place)
            widths.append([_width(smooth, place, axis) for axis in range(smooth.ndim)])
    if not peaks:
        raise ValueError("No bead was found: nothing in the image stands out from its noise.")
    return np.array(peaks), np.array(widths, float)


def _width(smooth: Kernel, place: np.ndarray, axis: int) -> int:
    """Return the FWHM of the spot at `place` along `axis`, in whole voxels."""
    line = smooth[*place[:axis], :, *place[axis + 1 :]]
    runs, _ = ndimage.label(line > line[place[axis]] / 2)
    return int(np.count_nonzero(runs == runs[place[axis]]))


def _single(values: Kernel, smooth: Kernel, peaks: np.ndarray, widths: Kernel) -> np.ndarray:
    """Return which of the `peaks` are neither saturated, nor hot pixels, nor clumps."""
    near = [values[tuple(slice(max(at - 1, 0), at + 2) for at in peak)] for peak in peaks]
    top, level = values.max(), np.median(values)
    saturated = [
        (np.count_nonzero(each == top) > 2 and np.ptp(each) > 0) or each.min() == top
        for each in near
    ]
    second = np.array([np.sort(each, None)[-2] - level for each in near])
    good = ~np.array(saturated) & (second > 0.1 * (np.array([each.max() for each in near]) - level))
    if good.any():
        heights = smooth[*peaks.T]
        good &= (widths <= _CLUMP_WIDTH * np.median(widths[good], axis=0) + 1).all(axis=1)
        good &= heights <= _CLUMP_HEIGHT * np.median(heights[good]) if good.any() else False
    return np.asarray(good)


def _isolated(
    peaks: np.ndarray, reach: np.ndarray, width: Kernel, shape: Sequence[int]
) -> np.ndarray:
    """Return which of the `peaks` have no other within `reach`, and lie clear of the border."""
    apart = (np.abs(peaks[:, None] - peaks) > reach + 1.5 * width).any(axis=2)
    inside = (peaks >= width) & (peaks < np.array(shape) - width)
    return np.asarray((apart.sum(axis=1) == len(peaks) - 1) & inside.all(axis=1))


def _mean(
    light: Kernel, smooth: Kernel, peaks: np.ndarray, reach: np.ndarray, width: Kernel
) -> Kernel:
    """Return the sum of the centred beads over that of their heights, skipping unseen voxels."""
    total, heights = np.zeros((2, *(2 * reach + 1)))
    for peak in peaks[:_MAX_BEADS]:
        check_cancelled()
        core, _ = _around(smooth, peak, np.ceil(width).astype(int))
        centroid = ndimage.center_of_mass(np.maximum(core - smooth[*peak] / 2, 0))
        shift = np.array(core.shape) // 2 - centroid
        part, known = _around(light, peak, reach)
        known = ndimage.shift(known, shift, order=0, mode="nearest")
        total += known * ndimage.shift(part, shift, mode="nearest")
        heights += known * smooth[*peak]
    seen = ndimage.find_objects((heights > 0).astype(int))[0]
    spans = zip(seen, reach, strict=True)
    cuts = [max(span.start, 2 * far + 1 - span.stop) for span, far in spans]
    even = tuple(slice(cut, -cut or None) for cut in cuts)
    return np.asarray(np.divide(total, heights, out=np.zeros_like(total), where=heights > 0)[even])


def _around(image: Kernel, peak: np.ndarray, reach: np.ndarray) -> tuple[Kernel, Kernel]:
    """Return the box around `peak`, and 1 where that lies inside the image."""
    places = [np.arange(at - far, at + far + 1) for at, far in zip(peak, reach, strict=True)]
    inside = [np.clip(each, 0, side - 1) for each, side in zip(places, image.shape, strict=True)]
    known = np.ones(2 * reach + 1)
    for along in np.ix_(*(np.equal(*pair) * 1 for pair in zip(places, inside, strict=True))):
        known = known * along
    return image[np.ix_(*inside)], known


def _without_bead(kernel: Kernel, diameters: Kernel) -> Kernel:
    """Return `kernel` deconvolved by a ball with these `diameters` in voxels."""
    parts, half = 5, np.ceil(diameters / 2 - 0.5).astype(int)
    if (2 * half >= kernel.shape).any():
        raise ValueError("diameter is larger than the spots in the image. Give it in µm.")
    fine = [
        (np.arange(n) - n // 2) * 2 / (parts * d)
        for n, d in zip((2 * half + 1) * parts, diameters, strict=True)
    ]
    inside = np.maximum(1 - sum(along**2 for along in np.ix_(*fine)), 0)
    # In a plane, a ball is as bright as it is thick.
    ball = np.sqrt(inside) if kernel.ndim == 2 else (inside > 0) * 1.0
    ball = ball.reshape([n for h in half for n in (2 * h + 1, parts)]).sum(
        axis=tuple(range(1, 2 * kernel.ndim, 2))
    )
    ball, psf = ball / ball.sum(), kernel
    for _ in range(15):  # Richardson–Lucy, which keeps the PSF from going negative
        ratio = kernel / np.maximum(mirrored_blur(psf, ball), 1e-9 * kernel.max())
        psf = psf * np.maximum(mirrored_blur(ratio, ball), 0)
    return psf
