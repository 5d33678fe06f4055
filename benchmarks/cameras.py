"""A simulated consumer camera at high ISO, to which the constants for photographs are fitted."""

import io
from typing import NamedTuple

import numpy as np
import PIL.Image
from scipy import ndimage, signal

#: From the sensor's colours to sRGB, and the gains of the white balance before it.
MATRIX = np.array([[1.7, -0.55, -0.15], [-0.2, 1.5, -0.3], [0.05, -0.5, 1.45]])
BALANCE = np.array([2.0, 1.0, 1.6])
LUMA = np.array([0.299, 0.587, 0.114])


class Camera(NamedTuple):
    electrons: float  #: at white
    smoothing: float  #: the share of an edge-preserving filter in the brightness
    hue_blur: float
    sharpening: float
    quality: int  #: of the JPEG

    @classmethod
    def random(cls, random: np.random.Generator) -> "Camera":
        electrons = np.exp(random.uniform(np.log(300), np.log(2500)))
        smoothing, hue_blur, sharpening = random.uniform([0, 1.2, 0], [0.9, 3.5, 0.8])
        return cls(electrons, smoothing, hue_blur, sharpening, int(random.integers(90, 101)))

    def shoot(self, scene: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Return one 8-bit photograph of an sRGB `scene`."""
        light = np.maximum((scene / 255) ** 2.2 @ np.linalg.inv(MATRIX).T / BALANCE, 0)
        counts = random.poisson(self.electrons * light) + random.normal(0, 2, light.shape)
        linear = (_demosaiced(counts / self.electrons * BALANCE) @ MATRIX.T).clip(0, 1)
        picture = 255 * ((linear + 0.004) ** (1 / 2.2) - 0.081) / 0.92
        luma = picture @ LUMA
        hue = ndimage.gaussian_filter(picture - luma[..., None], (self.hue_blur, self.hue_blur, 0))
        luma = ndimage.gaussian_filter(luma, 0.6)
        luma += self.smoothing * (signal.wiener(luma + 1e-3, 5, 2e4 / self.electrons) - luma)
        luma += self.sharpening * (luma - ndimage.gaussian_filter(luma, 1.0))
        file, picture = io.BytesIO(), (luma[..., None] + hue).clip(0, 255).round().astype("u1")
        PIL.Image.fromarray(picture).save(file, "JPEG", quality=self.quality, subsampling="4:2:2")
        return np.array(PIL.Image.open(file))


def _demosaiced(colours: np.ndarray) -> np.ndarray:
    """Keep one colour a pixel, in Bayer's pattern, and interpolate green and the differences to it."""
    seen = np.zeros(colours.shape)
    seen[::2, ::2, 0] = seen[::2, 1::2, 1] = seen[1::2, ::2, 1] = seen[1::2, 1::2, 2] = 1

    def filled(values: np.ndarray, known: np.ndarray) -> np.ndarray:
        tent = np.outer([1, 2, 1], [1, 2, 1])
        mean = ndimage.convolve(values * known, tent) / ndimage.convolve(known, tent)
        return np.where(known, values, mean)

    green = filled(colours[..., 1], seen[..., 1])
    return np.dstack([green + filled(colours[..., c] - green, seen[..., c]) for c in range(3)])


def simulated_pair(
    picture: np.ndarray, seed: int, side: int = 256
) -> tuple[np.ndarray, np.ndarray]:
    """Return a photograph of the middle of `picture`, enlarged twice, and the mean of 16 more."""
    random = np.random.default_rng(seed)
    top, left = (length // 2 - side // 4 for length in picture.shape[:2])
    scene = ndimage.zoom(picture[top:, left:, :3][: side // 2, : side // 2], (2, 2, 1), order=2)
    camera, scene = Camera.random(random), scene.clip(0, 255)
    return camera.shoot(scene, random), np.mean([camera.shoot(scene, random) for _ in range(16)], 0)
