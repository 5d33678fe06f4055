"""Simulated exposures of a block, and the plan's own recipe applied to them."""

from collections import deque
from collections.abc import Generator
from dataclasses import replace

import numpy as np

from napari_foe._utils.hints import Doubles
from napari_foe.image import Image, Window, relative
from napari_foe.image.blocks import Block
from napari_foe.image.filling import inpaint
from napari_foe.image.output import measured_pixels, merged
from napari_foe.noise.data_term.cleaning import Place, Treatment, clean
from napari_foe.noise.model import Noise
from napari_foe.noise.spectrum import Whitening
from napari_foe.optics.operators.convolution import mirrored_blur
from napari_foe.pipeline.execution import BlockProgress
from napari_foe.pipeline.plan import Plan
from napari_foe.pipeline.survey.planes import Measured

#: From this many photons on, their noise is drawn as Gaussian.
_MANY = 1e4


class Trial:
    """Experiments on a `window` of a plan's image, which was cut as `part`.

    All arrays are as `Image.read` gives them: (*linked axes, rows, columns, colours).
    """

    def __init__(
        self,
        plan: Plan,
        window: Window,
        part: Image | None = None,
        measured: Measured | None = None,
    ) -> None:
        self._plan, self._window, self._measured = plan.aside(), window, measured
        self._part = part or plan.image.cut(window)
        self.raw, self._untouched = measured_pixels(self._part, plan.linked)
        self._kernels = plan.operator.kernels[plan.image.channels_in(window)]

    def steps(self, pixels: Doubles | None = None) -> Generator[BlockProgress, None, None]:
        """Solve the window's own pixels, or else these. Its own must come first, to be measured."""
        part = self._part if pixels is None else replace(self._part, data=self.as_image(pixels))
        whole = relative(self._window, self._window)
        return self._plan.steps(Block(self._window, whole, whole), part, measured=self._measured)

    def solve(self, pixels: Doubles | None = None) -> Doubles:
        """Return the result after all `steps`."""
        return self.arranged(deque(self.steps(pixels), maxlen=1)[0].pixels())

    def arranged(self, pixels: np.ndarray) -> Doubles:
        """Return a result with the image's axes as `raw` is, inpainted where the image has none."""
        result = self._part.arranged(pixels, self._plan.linked)
        if not self._untouched.any() or self._untouched.all():
            return np.asarray(np.nan_to_num(result))
        colours = range(result.shape[-1])
        return np.stack([inpaint(result[..., n], ~self._untouched[..., n]) for n in colours], -1)

    def as_image(self, pixels: Doubles) -> np.ndarray:
        """Return `pixels` with the image's axes. Padding, NaN and alpha are the image's own."""
        return merged(self._part, self._plan.linked, pixels, self._untouched, np.dtype(float))

    def seen(self, scene: Doubles) -> Doubles:
        """Return the light that a `scene` gives, through the PSF if there is one."""
        blurred = [mirrored_blur(scene[..., n], kernel) for n, kernel in enumerate(self._kernels)]
        return np.stack(blurred, -1).astype(float) if blurred else scene

    def recorded(self, light: Doubles, random: np.random.Generator) -> Doubles:
        """Return a new exposure of `light`, with the noise of the window's own planes."""
        plan, exposure = self._plan, light.copy()
        shared = random.standard_normal(light.shape[:-1]) if light.shape[-1] > 1 else None
        for stretch in plan.stretches(self._window, self._part, self._measured):
            place = Place.of(plan.image, self._window, plan.linked, stretch.levels)
            for colour, noise in enumerate(stretch.survey.noises):
                if noise.sigma:
                    own, raw = light[..., colour], self.raw[..., colour]
                    cleaned = clean(
                        raw, noise, Treatment(1.0, "keep", plan.settings.stripes), place
                    )
                    drawn = _drawn(own, noise, random, shared)
                    drawn *= 1 if cleaned.factor is None else cleaned.factor
                    # A camera's pattern and the stripes are put back, to be taken out again.
                    drawn += own + np.nan_to_num(raw - cleaned.pixels)
                    low, high = noise.clipped
                    drawn = drawn.clip(-np.inf if low is None else low, high)
                    np.copyto(exposure[..., colour], drawn, where=stretch.own[..., None, None])
        return exposure


def _drawn(
    light: Doubles, noise: Noise, random: np.random.Generator, shared: Doubles | None
) -> Doubles:
    """Return a sample of the `noise` on this `light`. Colours have the `shared` sample in common."""
    variance, unit = noise.variance(light) / noise.sigma**2, random.standard_normal(light.shape)
    if shared is not None:
        unit = (
            np.sqrt(1 - noise.colour_correlation) * unit
            + np.sqrt(noise.colour_correlation) * shared
        )
    if noise.shape is not None:
        unit = Whitening(noise.shape).undo(unit)
        return np.asarray(noise.sigma * np.sqrt(variance) * unit / max(unit.std(), 1e-9))
    step = noise.gain / noise.sigma
    if shared is not None or step**2 * _MANY < variance.min():
        return np.asarray(noise.sigma * np.sqrt(variance) * unit)
    read = np.minimum((noise.floor / noise.sigma) ** 2, variance)
    photons = np.minimum((variance - read) / step**2, 1e12)
    return np.asarray(
        noise.sigma * (step * (random.poisson(photons) - photons) + np.sqrt(read) * unit)
    )
