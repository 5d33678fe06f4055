"""Multi-file OME-TIFF and Micro-Manager sets, which split one acquisition across files."""

import glob
import re
from pathlib import Path
from xml.etree import ElementTree

import tifffile

_FILE_REFERENCE = re.compile(r"<(\w+:)?UUID\b[^>]*?(/>|>.*?</(\w+:)?UUID>)", re.DOTALL)


def files_of(path: Path) -> list[Path]:
    """Return the files of the set that `path` belongs to, even missing ones. TIFFs come first."""
    with tifffile.TiffFile(path) as file:
        xml, holder = _full_xml(file, path)
        names = _referenced_files(xml)
        if len(names) > 1:
            return list(dict.fromkeys([*(path.parent / name for name in names), holder]))
        if xml is None and file.is_mmstack and "_MMStack" in path.name:
            prefix = glob.escape(path.name.split("_MMStack")[0])
            return sorted(path.parent.glob(f"{prefix}_MMStack*.tif"))
        return list(dict.fromkeys([path, holder]))


def open_set(path: Path) -> tifffile.TiffFile:
    """Open `path` so that its series are those of its whole set."""
    with tifffile.TiffFile(path) as file:
        xml, _ = _full_xml(file, path)
        names = _referenced_files(xml)
        if xml is None or not re.search(r"<(\w+:)?TiffData\b", xml):
            # tifffile would count ScanImage's pages from the file's size, and lose the last.
            return tifffile.TiffFile(path, is_ome=False, is_scanimage=False)
        if (
            file.pages.first.samplesperpixel == 3
            and 'Type="uint32"' in xml
            and file.pages.first.dtype == "u1"
        ):
            xml = _as_rgb(xml)
        if len(names) < 2:  # a single file refers to itself, perhaps under an old name
            xml = _FILE_REFERENCE.sub("", xml)
        elif missing := [name for name in names if not (path.parent / name).is_file()]:
            raise ValueError(
                f"it is one of a set of {len(names)} files, of which {len(missing)} cannot be "
                f"found: {', '.join(missing[:3])}. Put them beside it, under those names."
            )
    # OME-XML says what was acquired, and Micro-Manager's own header only what was planned.
    return tifffile.TiffFile(path, omexml=xml, is_mmstack=False, is_shaped=False)


def _as_rgb(xml: str) -> str:
    """Correct Micro-Manager's XML for an RGB camera, whose three uint8 it declares as a uint32."""
    xml = re.sub(r'SizeC="(\d+)"', lambda size: f'SizeC="{3 * int(size[1])}"', xml)
    xml = re.sub(
        r'\s(SamplesPerPixel|SignificantBits)="\d+"',
        "",
        xml.replace('Type="uint32"', 'Type="uint8"'),
    )
    return re.sub(r"<(\w+:)?Channel\b", r'\g<0> SamplesPerPixel="3"', xml)


def _full_xml(file: tifffile.TiffFile, path: Path) -> tuple[str | None, Path]:
    """Return a file's OME-XML, if any, and the file that holds it, following BinaryOnly."""
    xml = file.ome_metadata
    if xml is None or (pointer := _parsed(xml).find("{*}BinaryOnly")) is None:
        return xml, path
    holder = path.parent / pointer.attrib["MetadataFile"]
    if not holder.is_file():
        raise ValueError(
            f"it is one of a set of files, whose description {holder.name} is missing."
        )
    if holder.suffix.lower() in (".tif", ".tiff"):
        with tifffile.TiffFile(holder) as other:
            return other.ome_metadata, holder
    return holder.read_text(encoding="utf-8-sig"), holder


def _referenced_files(xml: str | None) -> list[str]:
    references = _parsed(xml).iterfind(".//{*}TiffData/{*}UUID") if xml else ()
    return list(dict.fromkeys(filter(None, (each.get("FileName") for each in references))))


def _parsed(xml: str) -> ElementTree.Element:
    try:
        return ElementTree.fromstring(xml)
    except ElementTree.ParseError as error:
        raise ValueError(f"it is damaged: its OME-XML cannot be read ({error}).") from None
