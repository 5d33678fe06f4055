"""Finding drift, shaking and smooth flow in planes whose noise has σ = 1.

Cross-correlation finds the whole field's shift to about a pixel. Steps of Lucas and Kanade (1981)
against the mean of the neighbouring planes then refine it, and add the flow. Each of the two is kept
only if it explains more than fitting noise would.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy import fft, ndimage

from napari_foe._utils.hints import Indices, Singles, Values
from napari_foe._utils.parallel import by_strips, check_cancelled
from napari_foe.image.smoothing import blurred, detail_of, halved, peaks_of
from napari_foe.movies.warping import LINEAR, SINC, Motion, grid_shape

#: Planes are compared after a blur of this width, at every second pixel.
_WIDTH = 1.1
#: The power that the noise has then.
_NOISE = 1 / (4 * math.pi * _WIDTH**2)
_SMALLEST = 32
#: Planes whose contrasts differ by this factor are not compared.
_UNLIKE = 3.0
#: The canvas has up to so many pixels for the path, and then room on all sides for a shift or a flow.
_SPARE, _ROOM = 24, (3, 11)
#: A shift or a flow must lower the planes' differences by the first share, and by the second share of
#: what is left of them above the noise: less for the shift of near planes, which is the plainest case.
_LEAST_GAIN, _LEAST_SHARE = 0.012, (0.5, 2.0)
#: A vibration must explain so many more degrees of freedom than twice those that it has.
_SIGNIFICANT = 20
#: The first step towards a real flow promises at least this share of the differences above the noise.
_FIRST_STEP = 0.1
#: So many planes on either side are near, and so many are still alike under a long drift.
_NEAR, _FAR = 2, 8
#: The width of the windows of each step on the flow, in cells of `PITCH` pixels.
_WINDOWS = 3.0, 2.0, 1.5, 1.3, 1.3
#: How far a step on the flow is expected to go, in pixels.
_STEP = 0.7
#: A shift has settled when it changes by less than this many pixels.
_SETTLED = 0.02
#: The width of a typical spot, in pixels. It is clear from so many σ, and a movie of spots has so many
#: in each plane.
SPOT_WIDTH, _CLEAR_SPOT, _SPOTS = 1.3, 3.8, 1.1
#: A flow would shift particles that move by themselves. Their `coarseness` over so many planes is
#: below this.
_SAMPLE, _PARTICLES = 24, 1.2


def coarseness(changes: Singles) -> float:
    """Return the power of unit-noise `changes` at a coarse scale, over that at the scale of spots.

    Without clear spots it is infinite.
    """
    sizes = [blurred(changes, w) * w * (4 * np.pi) ** 0.5 for w in (SPOT_WIDTH, 4 * SPOT_WIDTH)]
    if len(peaks_of(sizes[0], _CLEAR_SPOT, 2)[0]) <= _SPOTS * len(changes):
        return math.inf
    fine, coarse = (np.mean(each[:, 3:-3, 3:-3] ** 2) - changes.var() for each in sizes)
    return float(coarse / fine) if fine > 0 else math.inf


def find_motion(values: Values, span: int) -> Motion | None:
    """Return the motion of (planes, rows, columns), or None if they stand still.

    The specimen is taken to look the same for so many planes as `span`, before and after.
    """
    count, *frame = values.shape
    if min(frame) < _SMALLEST or count < 2:
        return None
    level = values[0].mean()
    detail = by_strips(
        lambda part: detail_of(blurred(np.subtract(part, level, dtype="f4", order="C"), _WIDTH), 3),
        values,
    )
    contrasts = np.sqrt(np.mean(detail[:, ::2, ::2] ** 2, axis=(1, 2)) + _NOISE / 4)
    # A plane in which the light is off says nothing, and stays where the nearest lit one is.
    ratios = contrasts / np.sort(contrasts)[-min(count // 2, 6)]
    lit = np.flatnonzero((ratios > 1 / _UNLIKE) & (ratios < _UNLIKE))
    if len(lit) < 2:
        return None
    is_continuum = partial(_is_continuum, values, lit[:_SAMPLE])
    motion = _motion(detail[lit] if len(lit) < count else detail, span, is_continuum)
    if motion is None:
        return None
    nearest = np.rint(np.interp(np.arange(count), lit, np.arange(len(lit)))).astype(int)
    return motion._replace(shifts=motion.shifts[nearest])


def _is_continuum(values: Values, planes: Indices) -> bool:
    """Return whether what changes in these `planes` of the `values` is more than single particles."""
    some = values[planes]
    return coarseness((some - some.mean(axis=0)).astype(np.float32)) > _PARTICLES


def _motion(detail: Singles, span: int, is_continuum: Callable[[], bool]) -> Motion | None:
    """Return the motion of planes that have lost their finest and their coarsest frequencies.

    A flow is sought only if the specimen `is_continuum`, which is asked last.
    """
    planes, frame = np.ascontiguousarray(detail[:, ::2, ::2]), list(detail.shape[1:])
    jumps, at_rest = _jumps(planes), _Comparison(planes, None, span)
    shaken = at_rest.promise() > _LEAST_GAIN
    if not shaken and np.abs(jumps).max() > 1.2:
        # In a sparse z-stack one spot is matched with another, which makes planes no more alike.
        steps = np.rint(-jumps / 2).astype(int)
        rolled = np.array([np.roll(*each, (0, 1)) for each in zip(planes, steps, strict=True)])
        gain = at_rest.excess - _Comparison(rolled, None, span).excess
        shaken = gain > _LEAST_GAIN / 2 * at_rest.power
    if not (shaken or at_rest.may_flow()):
        return _vibration(at_rest, frame)
    span = span if np.ptp(jumps, axis=0).max() < _SPARE else min(span, _FAR)

    def refined(motion: Motion, windows: Sequence[float | None], span: int) -> tuple[Motion, float]:
        freedom = 0.0
        for window in windows:
            check_cancelled()
            step, freedom = _Comparison(*motion.stilled(detail, LINEAR, 2), span).step(window)
            lacking = np.subtract(motion.shifts.shape, step.shape)
            motion = motion._replace(
                shifts=motion.shifts + np.pad(step, [(0, n) for n in lacking], "edge")
            )
            if window is None and np.abs(step).mean() < _SETTLED:
                break
        return motion, freedom

    def judged(motion: Motion) -> tuple[_Comparison, _Comparison]:
        still = motion.stilled(detail, SINC, 2)
        return _Comparison(*still, _NEAR), _Comparison(*still, span)

    best, views = None, (_Comparison(planes, None, _NEAR), at_rest)
    if shaken:
        motion = _on_canvas(jumps, frame, _ROOM[0])
        # Against near planes alone, a steady drift converges slowly.
        for each in sorted({span, max(span, _FAR)}, reverse=True):
            motion, freedom = refined(motion, [None] * 6, each)
        if _is_better(new := judged(motion), views, freedom, 0):
            best, views = motion, new
    if views[1].may_flow() and is_continuum():
        shifts = 0 * jumps if best is None else best.path
        motion, freedom = refined(_on_canvas(shifts, frame, _ROOM[1]), _WINDOWS, span)
        best = motion if _is_better(judged(motion), views, freedom, 1) else best
    return best or _vibration(at_rest, frame)


def _vibration(at_rest: "_Comparison", frame: list[int]) -> Motion | None:
    """Return shifts so small that one linear step finds them, if they explain most of what differs."""
    gain, steps = at_rest.promise() * at_rest.power, at_rest.step()[0][..., 0, 0]
    least = max(_SIGNIFICANT * at_rest.chance / len(steps), _LEAST_SHARE[0] * at_rest.excess)
    return _on_canvas(steps, frame, _ROOM[0]) if gain > least else None


def _is_better(
    new: Sequence["_Comparison"], old: Sequence["_Comparison"], freedom: float, flows: int
) -> bool:
    """Return whether a motion with this `freedom` is real, given comparisons with near and far planes.

    In a z-stack some shift always makes planes a little more alike, but leaves most of what differs.
    """
    # Interpolation takes some noise away, which is no gain. But the noise may be read too high.
    floor = min(old[0].excess, 0)
    gains = [
        b.excess - max(a.excess, floor) - (2 + 2 * flows) * freedom * a.chance
        for a, b in zip(new, old, strict=True)
    ]
    least = [
        (1 + 2 * flows) * _LEAST_GAIN * each.power
        + _LEAST_SHARE[flows or far] * max(each.excess, 0)
        for far, each in enumerate(new)
    ]
    return gains[0] > least[0] or (
        gains[1] > least[1] and gains[0] > -3 * _LEAST_GAIN * new[0].power
    )


def _jumps(planes: Singles) -> Singles:
    """Return the shift of each plane against a running mean of those before, for samples of 2 pixels."""
    part = planes[:, *(slice(max(n // 2 - 64, 0), n // 2 + 64) for n in planes.shape[1:])]
    shape = part.shape[1:]
    # Tukey's window, whose outer eighths fade.
    rises = (8 * np.minimum(np.arange(n), np.arange(n)[::-1]) / (n - 1) for n in shape)
    window = np.outer(*(np.sin(np.pi / 2 * np.minimum(rise, 1)) ** 2 for rise in rises))
    spectra = fft.rfft2(part * window.astype(np.float32))
    down, across = fft.fftfreq(shape[0])[:, None], fft.rfftfreq(shape[1])
    far = (np.abs(down) > 0.25) | (np.abs(fft.fftfreq(shape[1])) > 0.25)
    mean, shifts = spectra[0], np.zeros((len(planes), 2))
    for t in range(1, len(planes)):
        likeness = fft.irfft2(spectra[t] * mean.conj(), shape)
        # Without a clear peak, the plane stays where the last one was.
        chance = 4 * np.sqrt(np.mean(likeness[far] ** 2))
        peak = np.array(np.unravel_index(np.where(far, -np.inf, likeness).argmax(), shape))
        peak *= likeness[*peak] - likeness[0, 0] > chance / 4
        if likeness[*peak] > chance:
            for axis, step in enumerate(np.eye(2, dtype=int)):
                before, middle, after = (likeness[*(peak + n * step) % shape] for n in (-1, 0, 1))
                part_of = (after - before) / (
                    2 * max(2 * middle - before - after, abs(after - before), 1e-9)
                )
                shifts[t, axis] = (
                    (peak[axis] + shape[axis] // 2) % shape[axis] - shape[axis] // 2 + part_of
                )
        # The mean moves along with the specimen, so that it can drift any distance.
        mean = mean * np.exp(-2j * np.pi * (down * shifts[t, 0] + across * shifts[t, 1]))
        mean = (mean + (spectra[t] - mean) * max(1 / (t + 1), 0.1)).astype(np.complex64)
    return np.asarray(2 * shifts.cumsum(axis=0), np.float32)


def _on_canvas(shifts: Singles, frame: list[int], room: int) -> Motion:
    """Return the motion of whole frames by these `shifts`, on a canvas with `room` around them."""
    spare = np.minimum(np.ceil(np.ptp(shifts, axis=0)), _SPARE).astype(int) + 2 * room
    canvas = (frame[0] + int(spare[0]), frame[1] + int(spare[1]))
    own = shifts - np.round(shifts.max(axis=0)) - room
    grid = np.broadcast_to(own[..., None, None], (*own.shape, *grid_shape(canvas)))
    return Motion(grid.astype(np.float32, order="C"), (frame[0], frame[1]), canvas)


class _Comparison:
    """Each of the `planes` against the mean of the others within a `span`, where they are `known`."""

    def __init__(self, planes: Singles, known: np.ndarray | None, span: int) -> None:
        trust = (
            np.ones((len(planes), 1, 1), np.float32) if known is None else known.astype(np.float32)
        )
        planes = planes * trust

        def others(values: Singles) -> Singles:
            if span >= len(values):
                return np.asarray(values.sum(axis=0) - values)
            size = 2 * span + 1
            return np.asarray(
                size * ndimage.uniform_filter1d(values, size, 0, mode="constant") - values
            )

        number = others(trust)
        mean = others(planes) / np.maximum(number, 1)
        trust = trust * (number > 0.5)
        slopes = np.zeros((2, *mean.shape), np.float32)
        slopes[0, :, 1:-1], slopes[1, ..., 1:-1] = (
            mean[:, 2:] - mean[:, :-2],
            mean[..., 2:] - mean[..., :-2],
        )
        # Differences over four pixels miss about a quarter of the slope.
        slopes *= trust / 3
        difference = (mean - planes) * trust
        samples = max(float(np.broadcast_to(trust, mean.shape).sum()), 1)
        #: The mean square of the differences, and what fitting one number a plane takes off it.
        self.power = float(np.vdot(difference, difference)) / samples + 1e-30
        self.chance = self.power / _NOISE / 8 * len(planes) / samples
        #: The part of it that is not noise.
        of_means = float(np.average(1 / np.maximum(number, 1), weights=trust + 1e-9))
        self.excess = self.power - _NOISE * (1 + of_means)
        self._samples, down, across = samples, *slopes
        products = (
            down * down,
            down * across,
            across * across,
            down * difference,
            across * difference,
        )
        self._sums = np.array([16 * halved(each, 2)[-1] for each in products])

    def step(self, window: float | None = None) -> tuple[Singles, float]:
        """Return the change of the shifts, for whole planes or `window`s, and its count of numbers."""
        doubt = np.float32(self.power / _NOISE / 8 / _STEP**2)
        if window is None:
            sums, area = self._sums.sum(axis=(2, 3), keepdims=True), 1.0
        else:
            area = 4 * math.pi * window**2
            sums = area * ndimage.gaussian_filter(
                self._sums, window, mode="constant", truncate=2.5, axes=(2, 3)
            )
        a, b, c, down, across = sums
        a, c = a + doubt, c + doubt
        determinant = np.maximum(a * c - b * b, 1e-6 * a * c + 1e-30)
        step = (
            np.stack([c * down - b * across, a * across - b * down], axis=1) / determinant[:, None]
        )
        freedom = np.sum(2 - doubt * (a + c) / determinant) / area / len(step)
        return np.clip(step, -2, 2).astype(np.float32), float(freedom)

    def promise(self, window: float | None = None) -> float:
        """Return the share of the differences that a `step` would take away, beyond chance."""
        step, freedom = self.step(window)
        gain = float(np.sum(step * self._sums[3:].swapaxes(0, 1))) / self._samples
        return (gain - 2 * freedom * self.chance) / self.power

    def may_flow(self) -> bool:
        """Return whether a flow is worth seeking. Most of what differs in a z-stack is none."""
        return self.promise(_WINDOWS[0]) > max(_LEAST_GAIN, _FIRST_STEP * self.excess / self.power)
