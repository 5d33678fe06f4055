"""The planes of a folder's images."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_foe._utils.storage import PathLike
from napari_foe.io.inputs import images_in


def read_planes(folder: PathLike) -> Iterator[NDArray[Any]]:
    """Yield every plane and channel of every image in `folder`, except alpha channels."""
    for _, image in images_in(folder):
        for window in image.planes(image.region()):
            yield from np.moveaxis(image.arranged(image.reader.read(window)), -1, 0)
