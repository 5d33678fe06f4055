"""A colour camera's pipeline (ISP): demosaicing, denoising, sharpening and compression."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from napari_foe._utils.hints import Singles
from napari_foe.training.simulator.draws import Random, log_uniform, pick, single, white
from napari_foe.training.simulator.processing import jpeg

#: From a typical sensor's colours to sRGB, and the gains of the white balance before it.
_COLOUR_MATRIX = single([[1.7, -0.55, -0.15], [-0.2, 1.5, -0.3], [0.05, -0.5, 1.45]])
_WHITE_BALANCE = single([2.0, 1.0, 1.6])
_LUMA = single([0.299, 0.587, 0.114])


class ColourCamera(NamedTuple):
    """A sensor with a Bayer filter, and its software. Blurs are in pixels."""

    electrons: float  #: at white
    read: float
    blur: float
    hue_blur: float
    #: The strength of an adaptive Wiener filter on luma and on chroma, and its threshold.
    smoothing: float
    hue_smoothing: float
    threshold: float
    sharpening: float
    quality: int  #: of the JPEG, or 0 for none
    subsampling: int

    @classmethod
    def random(cls, random: Random) -> "ColourCamera":
        """Return any camera, from one at high ISO to one on a bright-field microscope."""
        developed = random.random() < 0.85
        return cls(
            log_uniform(random, 60, 5000),
            log_uniform(random, 1, 5),
            random.uniform(0.2, 0.9) * developed,
            log_uniform(random, 0.7, 8) * developed,
            random.random() * developed,
            random.random() ** 0.5 * developed,
            log_uniform(random, 0.3, 6),
            random.uniform(0, 1.2) * developed,
            pick(random, {0: 1, int(random.integers(88, 101)): 4, int(random.integers(70, 90)): 3}),
            pick(random, {0: 1, 1: 1, 2: 2}),
        )

    def shoot(self, random: Random, scene: Singles) -> Singles:
        """Return a photograph of an sRGB `scene`, before it is `saved`."""
        light = np.maximum(
            (scene / 255) ** 2.2 @ np.linalg.inv(_COLOUR_MATRIX).T / _WHITE_BALANCE, 0
        )
        sigmas = np.sqrt(self.electrons * light + self.read**2) / self.electrons
        measured = single((light + sigmas * white(random, light.shape)) * _WHITE_BALANCE)
        linear = _demosaiced(measured) @ _COLOUR_MATRIX.T
        picture = 255 * ((linear.clip(0, 1) + 0.004) ** (1 / 2.2) - 0.081) / 0.92
        luma = (picture @ _LUMA)[..., None]
        noise = self.threshold * 2e4 / self.electrons
        chroma = _wiener(_blurred(picture - luma, self.hue_blur), 9, noise / 3, self.hue_smoothing)
        luma = _wiener(_blurred(luma, self.blur), 5, noise, self.smoothing)
        return single((luma + self.sharpening * (luma - _blurred(luma, 1)) + chroma).clip(0, 255))

    def saved(self, picture: Singles) -> Singles:
        """Return the `picture` as its file holds it."""
        if self.quality:
            return jpeg(picture, self.quality, self.subsampling)
        return single(picture.round())


def _blurred(planes: Singles, width: float) -> Singles:
    return single(ndimage.gaussian_filter(planes, (width, width, 0), truncate=3))


def _wiener(planes: Singles, side: int, noise: float, share: float) -> Singles:
    """Lee's filter (1980): x − share · (x − local mean) · noise / max(local variance, noise)."""
    detail = planes - ndimage.uniform_filter(planes, (side, side, 1))
    variance = ndimage.uniform_filter(detail * detail, (side, side, 1))
    return single(planes - share * detail * noise / np.maximum(variance, noise))


def _demosaiced(colours: Singles) -> Singles:
    """Sample a Bayer mosaic, and interpolate green and the colour differences bilinearly."""
    bayer = np.zeros(colours.shape, np.float32)
    bayer[::2, ::2, 0] = bayer[::2, 1::2, 1] = bayer[1::2, ::2, 1] = bayer[1::2, 1::2, 2] = 1

    def filled(values: Singles, known: Singles, share: float) -> Singles:
        mean = ndimage.convolve(values * known, np.outer([1, 2, 1], [1, 2, 1]), mode="mirror")
        return np.where(known, values, mean / (16 * share))

    green = filled(colours[..., 1], bayer[..., 1], 0.5)
    red, blue = (green + filled(colours[..., c] - green, bayer[..., c], 0.25) for c in (0, 2))
    return np.dstack([red, green, blue])
