"""Plain, ImageJ, OME and Micro-Manager TIFF files."""

from napari_foe.io.contents import Format
from napari_foe.io.tiff.reading import read
from napari_foe.io.tiff.sets import files_of
from napari_foe.io.tiff.tags import record_of
from napari_foe.io.tiff.writing import adapt, write

FORMAT = Format("TIFF", read, record_of, write, adapt, files_of, holds_several=True)
