"""The plan of a deconvolution. Blocks, steps, threads and Dask are those of any `Plan`."""

from collections.abc import Sequence

import numpy as np

from napari_foe._utils.hints import Doubles
from napari_foe.image import Image, Window
from napari_foe.image.filling import fill_smoothly
from napari_foe.image.windows import with_span
from napari_foe.physics.data_term.cleaning import Place
from napari_foe.physics.noise.model import Noise
from napari_foe.physics.operators.convolution import mirrored_blur
from napari_foe.physics.psf.kernels import off_centre
from napari_foe.physics.psf.matching import PSFs, blurred_axes, kernel_for, matched
from napari_foe.pipeline import resolving
from napari_foe.pipeline.deconvolution import survey
from napari_foe.pipeline.deconvolution.method import Deconvolution, Part, check_settings
from napari_foe.pipeline.deconvolution.observing import Weighted
from napari_foe.pipeline.methods import Method
from napari_foe.pipeline.output import measured_pixels
from napari_foe.pipeline.plan import Observed, Plan, Resolved
from napari_foe.pipeline.settings import Settings
from napari_foe.survey.sampling import samples_of


class DeconvolutionPlan(Plan):
    """The deconvolution of a `region` of an image by a `psf` that has the image's sampling."""

    def __init__(
        self,
        image: Image,
        settings: Settings,
        region: Window | slice | None = None,
        guess_channels: bool = True,
        *,
        psf: PSFs,
    ) -> None:
        check_settings(settings)
        #: One for all channels, and once the plan is made, one for each channel or colour.
        image, self.psfs = matched(image, psf)
        super().__init__(image, settings, region, guess_channels)

    def _resolved(self, settings: Settings) -> Resolved:
        image, region = self.image, self.region
        self.psfs *= image.channels // len(self.psfs)
        noises = list(resolving.noises(image, region, settings))
        linked = self._linked(settings, noises)
        methods: dict[int, Method] = {}
        axis = None if image.rgb else image.channel_axis
        for channel in (0,) if axis is None else range(region[axis].start, region[axis].stop):
            own = region if axis is None else with_span(region, axis, channel, channel + 1)
            parts = [self._part(window, linked) for window in survey.windows_of(image, own, linked)]
            colours = self._channels_of(own)
            for colour, index in enumerate(range(len(noises))[colours]):
                if self.noise_found or not noises[index].sigma:
                    pixels = [part.pixels[..., colour] for part in parts]
                    whole = image.data.dtype.kind in "iu"
                    noises[index] = survey.with_least_noise(noises[index], pixels, whole)
            kernels = [kernel_for(image, psf) for psf in self.psfs[colours]]
            methods[channel] = Deconvolution(settings, linked, parts, noises[colours], kernels)
        return tuple(noises), linked, methods

    def _linked(self, settings: Settings, noises: Sequence[Noise]) -> tuple[int, ...]:
        """Return the linked axes, with the one that the PSF spans last."""
        depth = blurred_axes(self.image, self.psfs[0])[:-2]
        if depth and settings.linked_axes == "auto":
            return depth
        samples = samples_of(self.image, self.region, noises, settings)
        chosen = resolving.linked_axes(self.image, settings, list(samples.values()))
        return (*(axis for axis in chosen if axis not in depth), *depth)

    def _part(self, window: Window, linked: tuple[int, ...]) -> Part:
        image = self.image
        pixels, _ = measured_pixels(image.cut(window), linked)
        inner = tuple(slice(0, side) for side in pixels.shape[:-1])
        return Part(
            pixels, Place(image.shape, window, (*linked, *image.plane), inner, image.channel_axis)
        )

    def _standardised(self, pixels: Doubles, place: Place) -> Observed:
        method = self.method_of(place.window)
        assert isinstance(method, Deconvolution)
        return Weighted(pixels, method.units, self._treatment, place)

    @property
    def details(self) -> dict[str, object]:
        """The PSF of each channel or colour."""
        return {"psf": [psf.record() for psf in self.psfs]}

    @property
    def warnings(self) -> tuple[str, ...]:
        """Sentences on what looks wrong with the PSFs."""
        return tuple(dict.fromkeys(filter(None, (off_centre(psf.kernel) for psf in self.psfs))))

    @property
    def notes(self) -> tuple[str, ...]:
        """The PSFs in sentences, and the `warnings`."""
        described = list(map(str, self.psfs))
        if len(set(described)) == 1:
            return (f"PSF: {described[0]}.", *self.warnings)
        return (
            *(f"PSF of channel {n}: {each}." for n, each in enumerate(described)),
            *self.warnings,
        )

    def reblurred(self, result: np.ndarray) -> Doubles:
        """Return a `result` of this plan's shape blurred again: the input, less its noise.

        Nothing is known here of what lies outside the region, so its border is mirrored.
        """
        image, blurred = self.image, np.array(result, np.float64)
        axes, axis = blurred_axes(image, self.psfs[0]), image.channel_axis
        last = range(-len(axes), 0)
        first = 0 if axis is None else self.region[axis].start
        channels = blurred[None] if axis is None else np.split(blurred, blurred.shape[axis], axis)
        for channel, psf in zip(channels, self.psfs[first:], strict=False):
            moved = np.moveaxis(channel, axes, last)
            known = np.isfinite(moved)
            again = mirrored_blur(fill_smoothly(moved, known), kernel_for(image, psf))
            np.copyto(moved, again, where=known)
        return blurred
