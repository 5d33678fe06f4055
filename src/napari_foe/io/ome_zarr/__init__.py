"""OME-Zarr images, plates and sets of images, and plain Zarr arrays."""

from napari_foe.io.contents import Format
from napari_foe.io.ome_zarr.reading import read, record_of
from napari_foe.io.ome_zarr.writing import adapt, write

FORMAT = Format("OME-Zarr", read, record_of, write, adapt, holds_several=True)
