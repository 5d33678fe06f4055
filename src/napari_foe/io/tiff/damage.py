"""Detecting a truncated or corrupt TIFF from its IFDs and metadata.

tifffile is lenient: it drops the pages after a broken IFD, and fills missing ones with zeros.
"""

import math
import struct
from xml.etree import ElementTree

from tifffile import COMPRESSION, TiffFile, TiffPageSeries

from napari_foe.io.damage import DamageError, trailing_zeros_offset

_DESCRIPTION_TAG = 270


def check_complete(file: TiffFile) -> None:
    """Refuse a file, or a set, in which any pixel is missing. This reads only headers."""
    _check_ifd_chain(file)
    _check_trailing_zeros(file)
    for series in file.series:
        _check_pixels(series)
    _check_counts(file)


def _check_ifd_chain(file: TiffFile) -> None:
    """The last IFD's next-IFD offset must be 0."""
    if not (count := len(file.pages)):
        raise DamageError("it has no page")
    file.filehandle.seek(file.pages.next_page_offset or 0)
    if file.filehandle.read(file.tiff.offsetsize) != bytes(file.tiff.offsetsize):
        raise DamageError(f"it is cut off after page {count}")


def _check_trailing_zeros(file: TiffFile) -> None:
    """Trailing zeros can pass for the end of the IFD chain, or truncate the ImageDescription."""
    handle, layout, zeros = file.filehandle, file.tiff, trailing_zeros_offset(file.filehandle.path)
    last, pointer = file.pages.get(len(file.pages) - 1), file.pages.next_page_offset or 0
    end = max(map(sum, zip(last.dataoffsets, last.databytecounts, strict=False)), default=0)
    # An IFD entry's count is never 0. After the true last IFD there is no room for another.
    spare = handle.size - max(end, pointer + layout.offsetsize) >= pointer - last.offset
    if zeros <= max(
        last.offset, pointer - layout.tagsize + 4, (pointer + layout.offsetsize) * spare
    ):
        raise DamageError(f"from page {len(file.pages)} on, it holds only zeros")
    handle.seek(file.pages.first.offset)
    [count] = struct.unpack(layout.tagnoformat, handle.read(layout.tagnosize))
    for entry in struct.iter_unpack(layout.tagheaderformat, handle.read(count * layout.tagsize)):
        code, _, length, value = entry
        text_end = struct.unpack(layout.offsetformat, value)[0] + length
        if (
            code == _DESCRIPTION_TAG
            and length > layout.offsetsize
            and text_end > min(zeros + 1, handle.size)
        ):
            raise DamageError("its description, which gives the axes, is cut off")


def _check_pixels(series: TiffPageSeries) -> None:
    first = series.keyframe
    needed = first.size * first.bitspersample // 8 if isinstance(first.bitspersample, int) else 0
    uncompressed = first.compression == COMPRESSION.NONE and not first.is_subsampled
    if uncompressed and (held := sum(first.databytecounts)) < needed:
        raise DamageError(f"a page of shape {first.shape} needs {needed:,} bytes, and has {held:,}")
    if series.dataoffset is not None:
        if (held := first.parent.filehandle.size - series.dataoffset) < series.nbytes:
            raise DamageError(f"its pixels need {series.nbytes:,} bytes, and {held:,} are there")
        return
    complete, declared = 0, series.size // first.size
    for page in series:
        if page is not None and len(page.dataoffsets) >= math.prod(first.chunked):
            segments = zip(page.dataoffsets, page.databytecounts, strict=False)
            end = page.parent.filehandle.size
            complete += all(0 < start < start + length <= end for start, length in segments)
    if complete < declared:
        raise DamageError(f"only {complete} of its {declared} planes are whole")


def _check_counts(file: TiffFile) -> None:
    """Where the metadata and the page count disagree, tifffile silently trusts one of them."""
    first = file.series[0]
    if file.is_ome:
        images = ElementTree.fromstring(file.ome_metadata or "").iterfind("{*}Image")
        declared = sum(image.find("{*}Pixels/{*}TiffData") is not None for image in images)
        if (actual := sum(series.kind == "ome" for series in file.series)) < declared:
            raise DamageError(f"its OME-XML describes {declared} images, and it holds {actual}")
    elif first.kind == "mmstack":
        summary = (file.micromanager_metadata or {})["Summary"]
        counts = (summary.get(key, 1) for key in ("Channels", "Slices", "Frames", "Positions"))
        if len(first) < (declared := math.prod(map(int, counts))):
            raise DamageError(f"only {len(first)} of the {declared} planes of its set are there")
    elif file.is_imagej:
        actual = first.size // (first.keyframe.imagelength * first.keyframe.imagewidth)
        if actual < (declared := (file.imagej_metadata or {}).get("images", 1)):
            raise DamageError(f"its header declares {declared} planes, and it holds {actual}")
    if first.kind in ("ome", "imagej", "shaped"):
        _check_no_extra_pages(file)


def _check_no_extra_pages(file: TiffFile) -> None:
    levels = [level for series in file.series for level in series.levels]
    if any(level.is_multifile or level.keyframe.parent is not file for level in levels):
        return
    used = sum(each.size // each.keyframe.size for each in levels if not each.keyframe.is_subifd)
    if used < len(file.pages) and file.pages.get(used).shape == levels[0].keyframe.shape:
        raise DamageError(f"its header declares {used} planes, and it holds {len(file.pages)}")
