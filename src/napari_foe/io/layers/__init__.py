"""napari's layers to files and back. They come and go as layer data tuples, so napari is not needed."""

from napari_foe.io.layers.reading import get_reader, read_layers
from napari_foe.io.layers.writing import write_layers

__all__ = ["get_reader", "read_layers", "write_layers"]
