"""Whitened samples of one channel, from which the linked axes and the prior are chosen."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
from scipy.ndimage import uniform_filter

from napari_foe._utils.hints import Doubles, Values
from napari_foe._utils.parallel import check_cancelled
from napari_foe.experts.tuning import band_powers, statistics
from napari_foe.image import Window, shape_of
from napari_foe.image.output import measured_pixels
from napari_foe.image.sampling import Sampler
from napari_foe.image.windows import middle, with_span
from napari_foe.movies.series import Series, is_low_rank, period_of, registered_runs
from napari_foe.noise.data_term.cleaning import Place, Treatment
from napari_foe.noise.data_term.term import DataTerm
from napari_foe.noise.plane_levels import UNLIKE, Reading, contrast_of, factor_of, reading_of
from napari_foe.noise.surveyed import SurveyedNoise
from napari_foe.solving.observation import Observation

#: The sample of planes, and that along an axis, hold about this many pixels.
PIXELS = 160_000
#: They come from at least and at most so many places in a stack, and span so many planes on an axis.
_PLACES, _MOST_PLACES, _DEPTH = 3, 24, 4
#: The one long run along an axis has up to so many planes, of this side.
_RUN, _RUN_SIDE = 32, 96


class Picture:
    """The pixels of a `sampler`, stabilised and whitened for these `noises`, and read lazily.

    `read` may supply cached per-plane readings.
    """

    def __init__(
        self,
        sampler: Sampler,
        noises: Sequence[SurveyedNoise],
        treatment: Treatment,
        pixels: int = PIXELS,
        read: Callable[[Window], Reading] | None = None,
    ) -> None:
        self._read = read or partial(reading_of, sampler, noises=noises)
        self.sampler, self.noises, self._pixels = sampler, noises, pixels
        self._treatment = treatment._replace(strength=1.0)
        self._runs: dict[int | None, list[list[Values]]] = {}
        self._series: dict[int, Series] = {}
        #: The axes whose runs had to be registered, or sorted into channels.
        self.rearranged: set[int] = set()
        #: The highest contrast among the planes that have been sampled.
        self.contrast = 0.0

    def along(self, axis: int | None) -> list[list[Values]]:
        """Return, for each colour component, short runs of planes along `axis`, or planes for None.

        Their noise is white with σ = 1, and they are NaN where nothing is known.
        """
        if axis not in self._runs:
            runs = self._windows(axis) if any(noise.sigma for noise in self.noises) else ()
            parts = [part for run in runs if (part := self._unit_noise(*run, axis))]
            self._runs[axis] = list(map(list, zip(*parts, strict=True)))
        return self._runs[axis]

    def series(self, axis: int, motion: bool) -> Series:
        """Return the period and the rank of an `axis`. Call this first, since it can change `along`.

        The short runs are deinterleaved if channels alternate, and registered if there is `motion`.
        """
        if axis not in self._series:
            self._series[axis] = Series()
            if runs := self._long_run(axis):
                period = period_of(runs[0]) if self.sampler.image.axes[axis] != "Z" else 1
                apart = [[run[n::period] for run in runs] for n in range(period)]
                still = [registered_runs(each) if motion else None for each in apart]
                apart = [new or old for old, new in zip(apart, still, strict=True)]
                if period > 1 or any(still):
                    self.along(axis)  # for the contrast
                    self._runs[axis] = list(map(list, zip(*apart, strict=True)))
                    self.rearranged.add(axis)
                is_depth = self.sampler.image.axes[axis] == "Z"
                self._series[axis] = Series(period, all(is_low_rank(e[0], is_depth) for e in apart))
        return self._series[axis]

    def repeats(self, axis: int) -> bool:
        """Return whether `series` has found that the planes along an `axis` repeat."""
        return self._series.get(axis, Series()).repeats

    def _long_run(self, axis: int) -> list[Values]:
        """Return, for each colour component, a run of planes in the window with most contrast."""
        sampler, span = self.sampler, self.sampler.bounds[axis]
        found = next(sampler.sample(1, _RUN_SIDE**2), None)
        if found is None or not any(noise.sigma for noise in self.noises):
            return []
        window = middle(sampler.window_of(found[0], found[1][0]), sampler.image.plane, _RUN_SIDE)
        first = max(min(window[axis].start - _RUN // 2, span.stop - _RUN), span.start)
        window = with_span(window, axis, first, min(first + _RUN, span.stop))
        factors = None
        if self.noises[0].typical[1:2] == (0,):  # the planes are known to differ
            planes = sampler.image.planes(
                sampler.image.within(window, *(sampler.bounds[a] for a in sampler.image.plane))
            )
            factors = np.reshape(
                [factor_of(self._read(each).level, self.noises) for each in planes], (-1, 1, 1)
            )
        runs = self._unit_noise(window, factors, axis)
        if (
            not runs
            or np.isfinite(runs[0]).mean(axis=(1, 2)).min() < 0.25
            or min(runs[0].shape) < 2
        ):
            return []
        # A few planes may be far noisier than the rest.
        levels = np.sqrt([band_powers([plane], 1)[0, 0] for plane in runs[0]])
        levels = np.maximum(levels / max(np.median(levels), 1) / 1.2, 1)[:, None, None]
        means = [np.nan_to_num(run).mean(axis=0) if levels.max() > 1 else 0.0 for run in runs]
        return [mean + (run - mean) / levels for run, mean in zip(runs, means, strict=True)]

    def statistics(self, axis: int | None) -> tuple[Doubles, ...]:
        """Return the statistics that tune the prior of each colour component."""
        return tuple(statistics(parts, axis is not None) for parts in self.along(axis))

    def _windows(self, axis: int | None) -> Iterator[tuple[Window, Doubles | None]]:
        """Yield windows, each with the factors on σ in its planes."""
        sampler, noises = self.sampler, self.noises
        depth = 1 if axis is None else min(_DEPTH, shape_of(sampler.bounds)[axis])
        places = max(_PLACES, min(self._pixels // 3 // (sampler.area * depth), _MOST_PLACES))
        places, found = min(places, -(-sampler.plane_count // depth)), []
        for plane, cutouts in sampler.sample(places, self._pixels // depth):
            run = plane
            if axis is not None:
                run = with_span(
                    plane, axis, *self._run(sampler.window_of(plane, cutouts[0]), axis, depth)
                )
            if run in found:
                continue
            found.append(run)
            levels = None
            if axis is not None or noises[0].typical:
                planes = list(sampler.image.planes(run)) if noises[0].typical else [plane]
                readings = [self._read(each) for each in planes]
                self.contrast = max(self.contrast, *(each.contrast for each in readings))
                factors = np.array([factor_of(each.level, noises) for each in readings])
                if (factors != 1).any():
                    levels = factors.reshape(*[-1] * (axis is not None), 1, 1)
            yield from ((sampler.window_of(run, cutout), levels) for cutout in cutouts)

    def _run(self, window: Window, axis: int, depth: int) -> tuple[int, int]:
        """Return a span of planes around `window`, if possible without a jump in contrast."""
        span, runs = self.sampler.bounds[axis], []
        for before in (1, 0, depth - 1):
            first = min(max(window[axis].start - before, span.start), span.stop - depth)
            runs.append((first, first + depth))
            pixels = self.sampler.image.read(with_span(window, axis, *runs[-1]), [axis])
            low, high = sorted(contrast_of([pixels[end]]) for end in (0, -1))
            if high <= UNLIKE * max(low, 1):
                return runs[-1]
        return runs[0]

    def _unit_noise(self, window: Window, levels: Doubles | None, axis: int | None) -> list[Values]:
        check_cancelled()
        image, linked = self.sampler.image, () if axis is None else (axis,)
        pixels, _ = measured_pixels(image.cut(window), linked)
        if np.isnan(pixels).all():
            return []
        term = DataTerm(
            pixels, self.noises, self._treatment, Place.of(image, window, linked, levels)
        )
        return [_known_values(each) for each in term.observations]


def _known_values(observation: Observation) -> Values:
    """Return the values with a mean noise power of 1, and NaN in holes too wide to inpaint."""
    values, weights, scale = observation
    if scale is not None:
        values = values / np.sqrt(np.mean(np.square(np.broadcast_to(scale, values.shape))))
    if (known := np.broadcast_to(weights > 0, values.shape)).all():
        return values
    return np.where(uniform_filter(known * 1.0, 5, axes=(-2, -1)) > 0.15, values, np.nan)
