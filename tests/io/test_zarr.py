"""OME-Zarr images, plates and sets, checked by two validators."""

import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr

from napari_foe.io import pyramid

from common import step
from files import (
    GREY,
    PHOTO,
    STACK,
    denoise,
    expected,
    images,
    ome_zarr,
    pixels,
    valid_store,
    valid_xml,
)


def test_ome_metadata_survives_a_trip_through_zarr():
    names = ["DAPI <&> µ", "=GFP"]
    channels = {"Name": names, "Color": [65535, 16711935], "EmissionWavelength": [461, 510]}
    metadata = {"axes": "TCYX", "PhysicalSizeX": 0.2, "PhysicalSizeY": 0.3, "Channel": channels}
    tifffile.imwrite("in.ome.tif", STACK, metadata=metadata)
    assert denoise("in.ome.tif", "between.zarr") == denoise("between.zarr", "out.ome.tif") == 0
    attributes = valid_store("between.zarr")
    [multiscale] = attributes["multiscales"]
    assert [axis["name"] for axis in multiscale["axes"]] == list("tcyx")
    assert multiscale["datasets"][0]["coordinateTransformations"][0]["scale"] == [1, 1, 0.3, 0.2]
    shown = attributes["omero"]["channels"]
    assert [(c["label"], c["color"]) for c in shown] == [(names[0], "0000FF"), (names[1], "00FF00")]
    assert shown[1]["window"]["end"] == pytest.approx(18000, rel=0.1)
    assert (pixels("between.zarr") == expected(STACK, channel_axis=1)).all()
    stored = valid_xml(tifffile.tiffcomment("out.ome.tif")).images[0].pixels
    assert [(c.name, c.emission_wavelength) for c in stored.channels] == [
        (names[0], 461),
        (names[1], 510),
    ]
    assert (stored.physical_size_x, stored.size_t) == (0.2, 3)


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_a_stores_attributes_and_pyramid_are_kept(zarr_format):
    omero = {"name": "mine", "channels": [{"label": "a", "wavelength_id": "C01"}, {"label": "b"}]}
    group = ome_zarr("in.zarr", STACK[0], "cyx", [1, 0.5, 0.5], zarr_format, 3, omero=omero)
    group.attrs["mouse"] = 17
    assert denoise("in.zarr", "out.zarr") == 0
    attributes = valid_store("out.zarr")
    assert (attributes["mouse"], attributes["omero"]["name"]) == (17, "mine")
    assert attributes["omero"]["channels"][0]["wavelength_id"] == "C01"
    coarsest = attributes["multiscales"][0]["datasets"][2]
    assert coarsest["coordinateTransformations"][0]["scale"] == [1, 2, 2]
    means = pixels("out.zarr").reshape(2, 10, 4, 12, 4).mean((2, 4))
    np.testing.assert_allclose(zarr.open_array(f"out.zarr/{coarsest['path']}")[:], means, rtol=1e-5)


def test_a_wide_image_gets_a_pyramid(monkeypatch):
    monkeypatch.setattr(pyramid, "SMALLEST_LEVEL", 12)
    monkeypatch.setattr(pyramid, "_PIECE", 7)
    tifffile.imwrite("in.tif", PHOTO[:39, :47])
    assert denoise("in.tif", "out.zarr") == 0
    datasets = valid_store("out.zarr")["multiscales"][0]["datasets"]
    changes = [list(change.values())[1] for change in datasets[2]["coordinateTransformations"]]
    assert changes == [[1, 4, 4], [0, 1.5, 1.5]]
    means = pixels("out.zarr")[:, :38, :46].reshape(3, 19, 2, 23, 2).mean((2, 4))
    assert (zarr.open_array("out.zarr/1")[:] == np.rint(means)).all()


def series(path):
    root = zarr.open_group(path, mode="w", zarr_format=2, attributes={"bioformats2raw.layout": 3})
    root.create_group("OME", attributes={"series": ["0", "1"]})
    document = tifffile.OmeXml()
    for index in range(2):
        ome_zarr(f"{path}/{index}", STACK[index], "cyx", [1, 0.5, 0.5], levels=2)
        document.addimage(
            "u2", (2, 40, 48), (2, 1, 1, 40, 48, 1), axes="CYX", Name=f"field {index}"
        )
    xml = document.tostring()
    for start in (0, 2):
        xml = xml.replace(f'<TiffData IFD="{start}" PlaneCount="2"/>', "<MetadataOnly/>")
    Path(path, "OME", "METADATA.ome.xml").write_text(xml)


def test_the_bioformats2raw_layout_stays_whole():
    series("in.zarr")
    assert denoise("in.zarr", "out.zarr") == denoise("in.zarr", "out.ome.tif") == 0
    assert valid_store("out.zarr", None) == {"bioformats2raw.layout": 3}
    assert zarr.open_group("out.zarr/OME", mode="r").attrs["series"] == ["0", "1"]
    for xml in (
        Path("out.zarr/OME/METADATA.ome.xml").read_text(),
        tifffile.tiffcomment("out.ome.tif"),
    ):
        found = [(image.name, image.pixels.type.value) for image in valid_xml(xml).images]
        assert found == [("field 0", "float"), ("field 1", "float")]
    assert (zarr.open_array("out.zarr/1/0")[:] == expected(STACK[1], channel_axis=0)).all()


@pytest.mark.parametrize(("part", "step"), [("1", 1), ("1/s0", 1), ("1/s1", 2)])
def test_a_part_of_a_store_is_read_with_its_scale(part, step):
    series("in.zarr")
    assert denoise(f"in.zarr/{part}", "out") == 0
    [image] = images(f"out/in_{part.replace('/', '_')}.zarr")
    assert (image.axes, image.spacing) == ("CYX", (1, step / 2, step / 2))
    assert (image.data[...] == expected(STACK[1, :, ::step, ::step], channel_axis=0)).all()


def plate(path, zarr_format):
    def describe(place, key, value):
        attributes = {"ome": {"version": "0.5", key: value}}
        if zarr_format == 2:
            attributes = {key: value | {"version": "0.4"} if isinstance(value, dict) else value}
        zarr.open_group(f"{path}/{place}", zarr_format=zarr_format).attrs.update(attributes)

    wells = [{"path": "A/1", "rowIndex": 0, "columnIndex": 0}]
    describe("", "plate", {"rows": [{"name": "A"}], "columns": [{"name": "1"}], "wells": wells})
    zarr.open_group(f"{path}/A", zarr_format=zarr_format)
    describe("A/1", "well", {"images": [{"path": "0"}]})
    field = ome_zarr(f"{path}/A/1/0", GREY, "yx", None, zarr_format, 2)
    field.create_group("tables").create_array("areas", data=np.arange(5))
    describe("A/1/0/labels", "labels", ["cells"])
    cells = (GREY > 120).astype("u1")
    ome_zarr(f"{path}/A/1/0/labels/cells", cells, "yx", None, zarr_format, 2, **{"image-label": {}})


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_a_plate_keeps_its_labels_and_tables(zarr_format, capsys):
    plate("in.zarr", zarr_format)
    assert denoise("in.zarr", "out.zarr") == denoise("in.zarr", "out.zarr", "--overwrite") == 0
    assert valid_store("out.zarr", "plate")["plate"]["wells"][0]["path"] == "A/1"
    field = zarr.open_group("out.zarr", mode="r")["A/1/0"]
    assert (field["0"][:] == expected(GREY)).all()
    assert (field["labels/cells/s0"][:] == (GREY > 120)).all()
    assert field["tables/areas"][:].tolist() == [0, 1, 2, 3, 4]
    assert denoise("in.zarr", "out.tif") == 1
    shutil.rmtree("in.zarr/A/1/0")
    assert denoise("in.zarr", "other.zarr") == 1
    errors = capsys.readouterr().err
    assert "only a .zarr output" in errors
    assert "A/1/0 is missing" in errors


@pytest.mark.parametrize(("zarr_format", "header"), [(2, ".zattrs"), (3, "zarr.json")])
def test_an_unknown_version_is_refused(zarr_format, header, capsys):
    ome_zarr("in.zarr", GREY, "yx", zarr_format=zarr_format)
    text = json.dumps(json.loads(Path("in.zarr", header).read_text()))
    Path("in.zarr", header).write_text(text.replace('"0.4"', '"0.9"').replace('"0.5"', '"0.9"'))
    assert denoise("in.zarr", "out.zarr") == 1
    assert "version 0.9" in capsys.readouterr().err


def test_a_plain_arrays_own_names_decide_its_axes():
    zarr.create_array("in.zarr", data=STACK[0].transpose(1, 2, 0), dimension_names=["y", "x", "c"])
    assert denoise("in.zarr", "out.zarr") == 0
    assert (pixels("out.zarr") == expected(STACK[0], channel_axis=0)).all()


def test_chunks_across_planes_are_read_only_a_few_times(monkeypatch):
    async def counted(self, key, *arguments, **options):
        if "in.zarr" in str(self.root) and key.startswith("c/"):
            reads[key] += 1
        return await get(self, key, *arguments, **options)

    zarr.create_array("in.zarr", data=step((64, 32, 32))[1], chunks=(64, 16, 16))
    reads, get = Counter(), zarr.storage.LocalStore.get
    monkeypatch.setattr(zarr.storage.LocalStore, "get", counted)
    assert denoise("in.zarr", "out.zarr") == 0
    assert len(reads) == 4
    assert max(reads.values()) <= 8
