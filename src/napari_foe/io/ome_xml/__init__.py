"""OME-XML, which describes the images of an OME-TIFF or of a Zarr store."""

from napari_foe.io.ome_xml.reading import Described, described
from napari_foe.io.ome_xml.writing import for_tiff, for_zarr, holds

__all__ = ["Described", "described", "for_tiff", "for_zarr", "holds"]
