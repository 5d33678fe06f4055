"""Random views of real images."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy import ndimage

from napari_foe._utils.hints import Singles, Values
from napari_foe.training.simulator.draws import Random, Sides, log_uniform, mirrored, standardised


@dataclass(eq=False)
class Pictures:
    """Clean planes, or clean stacks, of one kind. Each is scaled to unit variance."""

    images: Sequence[Values]
    #: The least and the greatest magnification of a view.
    zooms: tuple[float, float] = (1.0, 1.0)
    #: Photographs get mostly plain noise, and few planted features.
    photographs: bool = False

    def __post_init__(self) -> None:
        self.images = [standardised(np.asarray(image, float)) for image in self.images]

    def view(self, random: Random, shape: Sides) -> Singles:
        """Return a part of one image, the more detailed of two. Planes give only one plane."""
        views = [self._view(random, shape) for _ in range(random.integers(1, 3))]
        return max(views, key=lambda view: float(np.abs(np.diff(view[:, ::4])).mean()))

    def _view(self, random: Random, shape: Sides) -> Singles:
        image = mirrored(random, self.images[int(random.integers(len(self.images)))])
        image = image.swapaxes(-1, -2) if random.random() < 0.5 else image
        zoom = log_uniform(random, *self.zooms)
        zoom = 1.0 if abs(np.log(zoom)) < 0.12 else zoom
        sides = [*shape[: image.ndim - 2], *(round(side / zoom) for side in shape[1:])]
        lack = np.maximum(np.subtract(sides, image.shape), 0)
        first = random.integers(np.add(image.shape, lack).astype(int) - sides + 1)
        part = image[*map(slice, first, first + sides)]
        part = np.pad(part, [(0, each) for each in lack], "reflect").reshape(-1, *sides[-2:])
        if zoom == 1:
            return np.asarray(part, np.float32)
        method = Image.Resampling.LANCZOS if random.random() < 0.7 else Image.Resampling.BICUBIC
        planes = (Image.fromarray(np.ascontiguousarray(each)) for each in part)
        return np.stack([np.asarray(each.resize((shape[2], shape[1]), method)) for each in planes])


def own_noise(view: Singles) -> float:
    """Estimate the σ of a `view`'s own noise, from the median magnitude of its bi-Laplacian."""
    detail = ndimage.laplace(ndimage.laplace(view[len(view) // 2]))
    return float(np.median(np.abs(detail))) / 17
