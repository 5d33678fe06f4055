"""Estimating drift, jitter and smooth optical flow in planes whose noise has σ = 1.

Cross-correlation finds the rigid shift to about a pixel. Steps of Lucas and Kanade (1981) against
the mean of the neighbouring planes then refine it, and add the flow. Each of the two is kept only
if it lowers the residual by more than a penalty on its degrees of freedom.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy import fft, ndimage

from napari_foe._utils.hints import Indices, Singles, Values
from napari_foe._utils.parallel import by_strips, check_cancelled
from napari_foe.image.smoothing import blurred, halved, high_pass, local_maxima
from napari_foe.movies.warping import LINEAR, SINC, Motion, grid_shape

#: Planes are compared after a Gaussian blur of this σ, at every second pixel.
_BLUR = 1.1
#: The variance of unit noise after that blur.
_NOISE_POWER = 1 / (4 * math.pi * _BLUR**2)
_MIN_SIDE = 32
#: Planes whose contrasts differ by this factor are not compared.
_MAX_CONTRAST_RATIO = 3.0
#: The canvas grows by up to this for the path, and by a margin for a rigid shift or for a flow.
_MAX_PATH, _MARGINS = 24, (3, 11)
#: A motion must lower the mean squared difference by the first fraction of it, plus a fraction of
#: its remaining excess over the noise: the smaller one for a rigid shift against near planes.
_MIN_GAIN, _MIN_EXCESS_GAIN = 0.012, (0.5, 2.0)
#: A vibration must explain this many degrees of freedom beyond twice its own.
_VIBRATION_DOF = 20
#: The first step towards a real flow is predicted to remove this fraction of that excess.
_FIRST_GAIN = 0.1
#: Planes on either side: those that are near, and those that are still alike under a long drift.
_NEAR_SPAN, _FAR_SPAN = 2, 8
#: The σ of the Gaussian window of each Lucas–Kanade step on the flow, in cells of `PITCH` pixels.
_WINDOWS = 3.0, 2.0, 1.5, 1.3, 1.3
#: The σ of the Gaussian prior on a step, in pixels.
_STEP_SIGMA = 0.7
#: A rigid shift has converged when it changes by less than this many pixels.
_TOLERANCE = 0.02
#: A typical spot's σ in pixels, its detection threshold in σ, and the spots a plane that make a
#: movie of spots.
SPOT_WIDTH, _SPOT_THRESHOLD, _MIN_SPOTS = 1.3, 3.8, 1.1
#: A flow would displace particles that move independently. Their `coarseness` over this many planes
#: is below the threshold.
_SAMPLE_PLANES, _PARTICLE_COARSENESS = 24, 1.2


def coarseness(changes: Singles) -> float:
    """Return the power of unit-noise `changes` at a coarse scale, over that at the scale of spots.

    Without significant spots it is infinite.
    """
    sizes = [blurred(changes, w) * w * (4 * np.pi) ** 0.5 for w in (SPOT_WIDTH, 4 * SPOT_WIDTH)]
    if len(local_maxima(sizes[0], _SPOT_THRESHOLD, 2)[0]) <= _MIN_SPOTS * len(changes):
        return math.inf
    fine, coarse = (np.mean(each[:, 3:-3, 3:-3] ** 2) - changes.var() for each in sizes)
    return float(coarse / fine) if fine > 0 else math.inf


def find_motion(values: Values, span: int) -> Motion | None:
    """Return the motion of (planes, rows, columns), or None if they are static.

    The specimen is taken to look the same over `span` planes before and after each.
    """
    count, *frame = values.shape
    if min(frame) < _MIN_SIDE or count < 2:
        return None
    level = values[0].mean()
    detail = by_strips(
        lambda part: high_pass(blurred(np.subtract(part, level, dtype="f4", order="C"), _BLUR), 3),
        values,
    )
    contrasts = np.sqrt(np.mean(detail[:, ::2, ::2] ** 2, axis=(1, 2)) + _NOISE_POWER / 4)
    # A plane in which the light is off has no information, and takes the nearest lit one's shift.
    ratios = contrasts / np.sort(contrasts)[-min(count // 2, 6)]
    lit = np.flatnonzero((ratios > 1 / _MAX_CONTRAST_RATIO) & (ratios < _MAX_CONTRAST_RATIO))
    if len(lit) < 2:
        return None
    is_continuum = partial(_is_continuum, values, lit[:_SAMPLE_PLANES])
    motion = _motion(detail[lit] if len(lit) < count else detail, span, is_continuum)
    if motion is None:
        return None
    nearest = np.rint(np.interp(np.arange(count), lit, np.arange(len(lit)))).astype(int)
    return motion._replace(shifts=motion.shifts[nearest])


def _is_continuum(values: Values, planes: Indices) -> bool:
    """Return whether what changes in these `planes` is coarser than single particles."""
    some = values[planes]
    return coarseness((some - some.mean(axis=0)).astype(np.float32)) > _PARTICLE_COARSENESS


def _motion(detail: Singles, span: int, is_continuum: Callable[[], bool]) -> Motion | None:
    """Return the motion of band-pass filtered planes.

    A flow is sought only if the specimen `is_continuum`, which is evaluated last.
    """
    planes, frame = np.ascontiguousarray(detail[:, ::2, ::2]), list(detail.shape[1:])
    rigid, at_rest = _correlation_shifts(planes), _Comparison(planes, None, span)
    shaken = at_rest.promise() > _MIN_GAIN
    if not shaken and np.abs(rigid).max() > 1.2:
        # In a sparse z-stack one spot is matched with another, which makes planes no more alike.
        steps = np.rint(-rigid / 2).astype(int)
        rolled = np.array([np.roll(*each, (0, 1)) for each in zip(planes, steps, strict=True)])
        gain = at_rest.excess - _Comparison(rolled, None, span).excess
        shaken = gain > _MIN_GAIN / 2 * at_rest.power
    if not (shaken or at_rest.may_flow()):
        return _vibration(at_rest, frame)
    span = span if np.ptp(rigid, axis=0).max() < _MAX_PATH else min(span, _FAR_SPAN)

    def refined(motion: Motion, windows: Sequence[float | None], span: int) -> tuple[Motion, float]:
        dof = 0.0
        for window in windows:
            check_cancelled()
            step, dof = _Comparison(*motion.registered(detail, LINEAR, 2), span).step(window)
            lacking = np.subtract(motion.shifts.shape, step.shape)
            motion = motion._replace(
                shifts=motion.shifts + np.pad(step, [(0, n) for n in lacking], "edge")
            )
            if window is None and np.abs(step).mean() < _TOLERANCE:
                break
        return motion, dof

    def judged(motion: Motion) -> tuple[_Comparison, _Comparison]:
        still = motion.registered(detail, SINC, 2)
        return _Comparison(*still, _NEAR_SPAN), _Comparison(*still, span)

    best, views = None, (_Comparison(planes, None, _NEAR_SPAN), at_rest)
    if shaken:
        motion = _on_canvas(rigid, frame, _MARGINS[0])
        # Against near planes alone, a steady drift converges slowly.
        for each in sorted({span, max(span, _FAR_SPAN)}, reverse=True):
            motion, dof = refined(motion, [None] * 6, each)
        if _is_better(new := judged(motion), views, dof, 0):
            best, views = motion, new
    if views[1].may_flow() and is_continuum():
        shifts = 0 * rigid if best is None else best.path
        motion, dof = refined(_on_canvas(shifts, frame, _MARGINS[1]), _WINDOWS, span)
        best = motion if _is_better(judged(motion), views, dof, 1) else best
    return best or _vibration(at_rest, frame)


def _vibration(at_rest: "_Comparison", frame: list[int]) -> Motion | None:
    """Return shifts so small that one linear step finds them, if they explain enough."""
    gain, steps = at_rest.promise() * at_rest.power, at_rest.step()[0][..., 0, 0]
    required = max(
        _VIBRATION_DOF * at_rest.chance / len(steps), _MIN_EXCESS_GAIN[0] * at_rest.excess
    )
    return _on_canvas(steps, frame, _MARGINS[0]) if gain > required else None


def _is_better(
    new: Sequence["_Comparison"], old: Sequence["_Comparison"], dof: float, flows: int
) -> bool:
    """Return whether a motion of `dof` parameters is significant, against near and far planes.

    In a z-stack some shift always makes planes a little more alike, but leaves most of the excess.
    """
    # Interpolation removes some noise, which is no gain. But the noise may be overestimated.
    floor = min(old[0].excess, 0)
    gains = [
        b.excess - max(a.excess, floor) - (2 + 2 * flows) * dof * a.chance
        for a, b in zip(new, old, strict=True)
    ]
    required = [
        (1 + 2 * flows) * _MIN_GAIN * each.power
        + _MIN_EXCESS_GAIN[flows or far] * max(each.excess, 0)
        for far, each in enumerate(new)
    ]
    return gains[0] > required[0] or (
        gains[1] > required[1] and gains[0] > -3 * _MIN_GAIN * new[0].power
    )


def _correlation_shifts(planes: Singles) -> Singles:
    """Return each plane's shift in pixels, by cross-correlation with a running mean of the past.

    The `planes` are decimated by 2. A parabola through the peak gives the subpixel part.
    """
    part = planes[:, *(slice(max(n // 2 - 64, 0), n // 2 + 64) for n in planes.shape[1:])]
    shape = part.shape[1:]
    # A Tukey window, tapered over its outer eighths.
    rises = (8 * np.minimum(np.arange(n), np.arange(n)[::-1]) / (n - 1) for n in shape)
    window = np.outer(*(np.sin(np.pi / 2 * np.minimum(rise, 1)) ** 2 for rise in rises))
    spectra = fft.rfft2(part * window.astype(np.float32))
    down, across = fft.fftfreq(shape[0])[:, None], fft.rfftfreq(shape[1])
    far = (np.abs(down) > 0.25) | (np.abs(fft.fftfreq(shape[1])) > 0.25)
    mean, shifts = spectra[0], np.zeros((len(planes), 2))
    for t in range(1, len(planes)):
        correlation = fft.irfft2(spectra[t] * mean.conj(), shape)
        # Without a significant peak, the plane keeps the last one's shift.
        threshold = 4 * np.sqrt(np.mean(correlation[far] ** 2))
        peak = np.array(np.unravel_index(np.where(far, -np.inf, correlation).argmax(), shape))
        peak *= correlation[*peak] - correlation[0, 0] > threshold / 4
        if correlation[*peak] > threshold:
            for axis, step in enumerate(np.eye(2, dtype=int)):
                before, middle, after = (
                    correlation[*(peak + n * step) % shape] for n in (-1, 0, 1)
                )
                subpixel = (after - before) / (
                    2 * max(2 * middle - before - after, abs(after - before), 1e-9)
                )
                shifts[t, axis] = (
                    (peak[axis] + shape[axis] // 2) % shape[axis] - shape[axis] // 2 + subpixel
                )
        # The mean moves along with the specimen, so that it can drift any distance.
        mean = mean * np.exp(-2j * np.pi * (down * shifts[t, 0] + across * shifts[t, 1]))
        mean = (mean + (spectra[t] - mean) * max(1 / (t + 1), 0.1)).astype(np.complex64)
    return np.asarray(2 * shifts.cumsum(axis=0), np.float32)


def _on_canvas(shifts: Singles, frame: list[int], margin: int) -> Motion:
    """Return the rigid motion by these `shifts`, on a canvas with a `margin` around the frames."""
    spare = np.minimum(np.ceil(np.ptp(shifts, axis=0)), _MAX_PATH).astype(int) + 2 * margin
    canvas = (frame[0] + int(spare[0]), frame[1] + int(spare[1]))
    own = shifts - np.round(shifts.max(axis=0)) - margin
    grid = np.broadcast_to(own[..., None, None], (*own.shape, *grid_shape(canvas)))
    return Motion(grid.astype(np.float32, order="C"), (frame[0], frame[1]), canvas)


class _Comparison:
    """The Lucas–Kanade normal equations of each plane against the mean of others in a `span`."""

    def __init__(self, planes: Singles, known: np.ndarray | None, span: int) -> None:
        weights = (
            np.ones((len(planes), 1, 1), np.float32) if known is None else known.astype(np.float32)
        )
        planes = planes * weights

        def others(values: Singles) -> Singles:
            if span >= len(values):
                return np.asarray(values.sum(axis=0) - values)
            size = 2 * span + 1
            return np.asarray(
                size * ndimage.uniform_filter1d(values, size, 0, mode="constant") - values
            )

        number = others(weights)
        mean = others(planes) / np.maximum(number, 1)
        weights = weights * (number > 0.5)
        gradients = np.zeros((2, *mean.shape), np.float32)
        gradients[0, :, 1:-1], gradients[1, ..., 1:-1] = (
            mean[:, 2:] - mean[:, :-2],
            mean[..., 2:] - mean[..., :-2],
        )
        # Central differences over four pixels miss about a quarter of the gradient.
        gradients *= weights / 3
        difference = (mean - planes) * weights
        samples = max(float(np.broadcast_to(weights, mean.shape).sum()), 1)
        #: The mean squared difference, and its expected fall from fitting one parameter a plane.
        self.power = float(np.vdot(difference, difference)) / samples + 1e-30
        self.chance = self.power / _NOISE_POWER / 8 * len(planes) / samples
        #: The excess of the power over that of noise.
        of_means = float(np.average(1 / np.maximum(number, 1), weights=weights + 1e-9))
        self.excess = self.power - _NOISE_POWER * (1 + of_means)
        self._samples, down, across = samples, *gradients
        products = (
            down * down,
            down * across,
            across * across,
            down * difference,
            across * difference,
        )
        self._sums = np.array([16 * halved(each, 2)[-1] for each in products])

    def step(self, window: float | None = None) -> tuple[Singles, float]:
        """Return the update of the shifts, rigid or by `window`, and its degrees of freedom."""
        damping = np.float32(self.power / _NOISE_POWER / 8 / _STEP_SIGMA**2)
        if window is None:
            sums, area = self._sums.sum(axis=(2, 3), keepdims=True), 1.0
        else:
            area = 4 * math.pi * window**2
            sums = area * ndimage.gaussian_filter(
                self._sums, window, mode="constant", truncate=2.5, axes=(2, 3)
            )
        a, b, c, down, across = sums
        a, c = a + damping, c + damping
        determinant = np.maximum(a * c - b * b, 1e-6 * a * c + 1e-30)
        step = (
            np.stack([c * down - b * across, a * across - b * down], axis=1) / determinant[:, None]
        )
        dof = np.sum(2 - damping * (a + c) / determinant) / area / len(step)
        return np.clip(step, -2, 2).astype(np.float32), float(dof)

    def promise(self, window: float | None = None) -> float:
        """Return the fraction of the power that a `step` would remove, less Mallows's penalty."""
        step, dof = self.step(window)
        gain = float(np.sum(step * self._sums[3:].swapaxes(0, 1))) / self._samples
        return (gain - 2 * dof * self.chance) / self.power

    def may_flow(self) -> bool:
        """Return whether a flow is worth seeking. Most of what differs in a z-stack is none."""
        return self.promise(_WINDOWS[0]) > max(_MIN_GAIN, _FIRST_GAIN * self.excess / self.power)
