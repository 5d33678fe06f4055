"""The description of an image, and of parts of it."""

from napari_foe.image.image import Image
from napari_foe.image.windows import Window, relative, shape_of

__all__ = ["Image", "Window", "relative", "shape_of"]
