"""Reading and writing napari layers, as layer data tuples, without importing napari."""

from napari_foe.io.layers.reading import get_reader, open_levels, read_layers
from napari_foe.io.layers.writing import saving_layers, write_layers

__all__ = ["get_reader", "open_levels", "read_layers", "saving_layers", "write_layers"]
