"""Clean images, and the noisy crops that training draws from them."""

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from napari_foe._utils.checks import plane

Pair = tuple[NDArray[Any], NDArray[Any]]

SIDE = 56
#: Noise levels, in 255ths of the images' range: the span for training, and the one for validation.
_TRAINING_SIGMAS, VALIDATION_SIGMA = (12, 55), 25
_VALIDATION_SIDE, _VALIDATION_IMAGES = 180, 20


class Crops:
    """Clean planes, scaled together to a range of 255, with every twentieth kept for validation."""

    def __init__(self, images: Iterable[ArrayLike]) -> None:
        planes = [plane(f"images[{index}]", image) for index, image in enumerate(images)]
        for index, image in enumerate(planes):
            if min(image.shape) < SIDE or not np.isfinite(image).all():
                raise ValueError(
                    f"images[{index}], of shape {image.shape}, must be finite and at least "
                    f"{SIDE}×{SIDE} pixels."
                )
        if len(planes) == 1 and max(planes[0].shape) >= 2 * SIDE:
            long = planes[0] if planes[0].shape[0] >= planes[0].shape[1] else planes[0].T
            planes = np.split(long, [max(SIDE, len(long) // 5)])
        if len(planes) < 2:
            raise ValueError(
                f"images must hold two clean planes, or one at least {2 * SIDE} pixels long: "
                "a part is kept for validation."
            )
        sample = np.concatenate([image[::5, ::5].ravel() for image in planes]).astype(np.float64)
        low, high = np.percentile(sample, [0.1, 99.9])
        if not high > low:
            raise ValueError("images are flat: there is nothing to learn from them.")
        self._low, self._scale = low, 255 / (high - low)
        self.fingerprint = hashlib.sha256(sample.tobytes()).hexdigest()
        held = range(0, len(planes), 20)[:_VALIDATION_IMAGES]
        self._validation = [planes[index] for index in held]
        self._training = [image for index, image in enumerate(planes) if index not in held]

    def draw(self, random: np.random.Generator) -> Pair:
        """Return a random clean crop, turned and flipped, and a noisy copy, both in units of σ."""
        image = self._training[random.integers(len(self._training))]
        top, left = random.integers(np.subtract(image.shape, SIDE - 1))
        crop = np.rot90(image[top : top + SIDE, left : left + SIDE], int(random.integers(4)))
        sigma = np.exp(random.uniform(*np.log(_TRAINING_SIGMAS)))
        return self._pair(crop[:: random.choice([1, -1])], sigma, random)

    def validation(self) -> list[Pair]:
        """Return the middles of the validation images, always with the same noise."""
        pairs = []
        for index, image in enumerate(self._validation):
            top, left = np.maximum(np.subtract(image.shape, _VALIDATION_SIDE) // 2, 0)
            crop = image[top : top + _VALIDATION_SIDE, left : left + _VALIDATION_SIDE]
            pairs.append(self._pair(crop, VALIDATION_SIGMA, np.random.default_rng(index)))
        return pairs

    def _pair(self, crop: NDArray[Any], sigma: float, random: np.random.Generator) -> Pair:
        clean = (crop.astype(np.float64) - self._low) * self._scale / sigma
        return clean, clean + random.standard_normal(clean.shape)
