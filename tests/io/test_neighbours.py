"""Files as other programs write them, numbered series, and napari with the plugin installed."""

import os
from pathlib import Path

import imageio.v3 as imageio
import numpy as np
import pytest
import tifffile
from napari.components import ViewerModel
from npe2 import PluginManifest

import napari_foe as foe
from napari_foe.batch.inputs import request
from napari_foe.io.units import converted

from common import ROOT, noisy
from files import (
    CLEAN,
    GREY,
    PHOTO,
    STACK,
    denoise,
    expected,
    images,
    listing,
    ome_zarr,
    pixels,
    valid_xml,
)

PAGES = noisy(np.stack([CLEAN] * 12), 8).astype("u2")


def scanimage(description, software="tifffile.py"):
    with tifffile.TiffWriter("in.tif") as file:
        for page in PAGES:
            options = {"description": description, "software": software}
            file.write(page, metadata=None, contiguous=False, **options)


def test_every_page_of_a_scanimage_file_is_read_and_a_cut_one_refused(capsys):
    scanimage("state.configPath='C:'\r")
    assert (np.asarray(foe.open_image("in.tif")) == PAGES).all()
    os.truncate("in.tif", Path("in.tif").stat().st_size * 6 // 10)
    assert denoise("in.tif", "out.tif") == 1 and "damaged" in capsys.readouterr().err


STACK_2018 = (
    "hRoiManager.scanFrameRate = 4|hStackManager.stackZStepSize = -2|hStackManager.numSlices"
)
STACK_2020 = "hRoiManager.scanFrameRate = 4|hStackManager.numSlices = 11|hStackManager.enable"
NUMBERS = np.arange(12)
#: The keys' prefix, the keys, the axes, their steps, and the number of the page at each place.
SCANS = {
    "3, movie": (
        "state.acq.", "numberOfChannelsSave=2|frameRate=4", "TC", (0.25, 1), NUMBERS.reshape(6, 2),
    ),
    "3, frames of each slice": (
        "state.acq.", "numberOfZSlices=3|numberOfFrames=8|numAvgFramesSave=2|zStepSize=2|frameRate=4",
        "ZT", (2, 0.5), NUMBERS.reshape(3, 4),
    ),
    "4, movie": (
        "scanimage.SI4.", "channelsSave = [1;3]|stackNumSlices = 1|acqNumFrames = 6|scanFrameRate = 4",
        "TC", (0.25, 1), NUMBERS.reshape(6, 2),
    ),
    "4, stack": (
        "scanimage.SI4.", "channelsSave = [1;2;4]|stackNumSlices = 4|stackZStepSize = 2|fastZEnable = 0",
        "ZC", (2, 1), NUMBERS.reshape(4, 3),
    ),
    "2018, stack": (
        "SI.", f"{STACK_2018} = 12|hFastZ.enable = false|hFastZ.numFramesPerVolume = []",
        "Z", (2,), NUMBERS,
    ),
    "2018, volumes with a flyback": (
        "SI.", f"{STACK_2018} = 2|hFastZ.enable = true|hFastZ.numFramesPerVolume = 3|"
        "hChannels.channelSave = [1;2]", "TZC", (0.75, 2, 1), NUMBERS.reshape(2, 3, 2)[:, :2],
    ),
    "2018, uneven slices": (
        "SI.", f"{STACK_2018} = 3|hFastZ.enable = true|hStackManager.zs = [0 2 30]",
        "TZ", (0.75, 1), NUMBERS.reshape(4, 3),
    ),
    "2018, stopped within a volume": (
        "SI.", f"{STACK_2018} = 5|hFastZ.enable = true", "Q", (1,), NUMBERS,
    ),
    "2020, movie": (
        "SI.", f"{STACK_2020} = false|hStackManager.framesPerSlice = Inf", "T", (0.25,), NUMBERS,
    ),
    "2020, volumes": (
        "SI.", f"{STACK_2020} = true|hStackManager.stackMode = 'fast'|hStackManager.actualNumSlices = 3|"
        "hStackManager.numFramesPerVolumeWithFlyback = 4|hStackManager.actualStackZStepSize = 5",
        "TZ", (1, 5), NUMBERS.reshape(3, 4)[:, :3],
    ),
}  # fmt: skip


@pytest.mark.parametrize("in_memory", [1 << 28, 0])
@pytest.mark.parametrize("kind", SCANS)
def test_scanimages_axes(kind, in_memory, monkeypatch):
    monkeypatch.setattr("napari_foe.io.tiff.reading._IN_MEMORY", in_memory)
    prefix, keys, axes, steps, numbers = SCANS[kind]
    text = "\n".join(prefix + key for key in keys.split("|"))
    scanimage("frameNumbers = 1", text) if prefix == "SI." else scanimage(text)
    image = foe.open_image("in.tif")
    assert (image.axes, image.spacing[:-2]) == (f"{axes}YX", steps)
    np.testing.assert_array_equal(image, PAGES[numbers])


@pytest.mark.parametrize("first", [True, False])
def test_an_ome_tiff_with_a_thumbnail(first):
    parts = [(GREY[::4, ::4], 2.0, 1), (GREY, 0.5, 0)]
    with tifffile.TiffWriter("in.ome.tif") as file:
        for plane, size, reduced in parts if first else parts[::-1]:
            file.write(
                plane, subfiletype=reduced, metadata={"PhysicalSizeX": size, "PhysicalSizeY": size}
            )
    assert denoise("in.ome.tif", "out.ome.tif") == 0
    [image] = images("out.ome.tif")
    assert (image.shape, image.spacing) == (GREY.shape, (0.5, 0.5))
    assert len(valid_xml(tifffile.tiffcomment("out.ome.tif")).images) == 1


def test_bfconverts_pixel_size_and_photoshops_layers():
    layers = [(code, 7, 8, b"8BIMnois", True) for code in (34377, 37724)]
    tifffile.imwrite(
        "in.tif", GREY, description="ImageJ=\nhyperstack=true\nimages=1", metadata=None,
        resolution=(2e4, 2e4), resolutionunit="CENTIMETER", extratags=layers,
    )  # fmt: skip
    assert denoise("in.tif", "out.tif") == 0 and b"8BIM" not in Path("out.tif").read_bytes()
    [image] = images("out.tif")
    assert converted(image.spacing[-1], image.units[-1], "micrometer") == pytest.approx(0.5)


def test_micro_managers_colour_camera():
    (xml := tifffile.OmeXml()).addimage("u4", (2, 40, 48), (2, 1, 1, 40, 48, 1), axes="TYX")
    tifffile.imwrite(
        "in.ome.tif",
        np.stack([PHOTO] * 2),
        description=xml.tostring(),
        metadata=None,
        photometric="rgb",
    )
    assert (image := foe.open_image("in.ome.tif")).axes == "TYXS" and (image.data == PHOTO).all()
    assert denoise("in.ome.tif", "out.ome.tif") == 0 and images("out.ome.tif")[0].rgb


@pytest.mark.parametrize("suffix", [".ome.btf", ".ome.tf8"])
def test_bigtiffs_suffixes(suffix):
    tifffile.imwrite(f"in{suffix}", GREY, bigtiff=True, ome=True)
    assert (
        denoise(f"in{suffix}", "out") == 0 and (pixels(f"out/in{suffix}") == expected(GREY)).all()
    )
    assert Path(f"out/in{suffix}").read_bytes()[2] == 43


def test_what_macos_leaves_in_a_result_is_ignored():
    ome_zarr("in.zarr", GREY, "yx")
    assert denoise("in.zarr", "out.zarr") == 0
    for folder in ("in.zarr", "out.zarr"):
        Path(folder, "._.zattrs").write_bytes(b"\0\5\x16\7")
    assert denoise("in.zarr", "out.zarr") == denoise("in.zarr", "out.zarr", "--overwrite") == 0


def test_a_version_in_quotes():
    Path("s.json").write_text('{"format": "napari-foe settings", "version": "2"}')
    with pytest.raises(ValueError, match="without quotes"):
        foe.Settings.load("s.json")


def test_a_share_without_file_numbers(monkeypatch):
    def stat(*arguments, real=os.stat, **options):
        mode, _, *rest = facts = real(*arguments, **options)
        return os.stat_result((mode, 0, *rest), {"st_mtime_ns": facts.st_mtime_ns})

    tifffile.imwrite("in.tif", GREY)
    assert denoise("in.tif", "out.tif") == 0
    monkeypatch.setattr(os, "stat", stat)
    assert len(request(["in.tif"], "out.tif").pairs) == 1


def test_a_result_that_cannot_replace_an_open_file_is_not_lost(monkeypatch, capsys):
    def refuse(*_):
        raise PermissionError

    tifffile.imwrite("in.tif", GREY)
    monkeypatch.setattr(Path, "replace", refuse)
    assert denoise("in.tif", "out.tif") == 1 and "has been named" in capsys.readouterr().err
    assert (pixels(next(Path().glob("new-*out.tif"))) == expected(GREY)).all()


def test_numbered_files_are_one_stack_when_asked_and_a_hint_when_not(capsys):
    Path("raw").mkdir()
    for number, channel in np.ndindex(12, 2):
        tifffile.imwrite(f"raw/run3_t{number + 1}_c{channel}.tif", PAGES[number] + channel)
    assert denoise("raw/*c0.tif", "apart") == 0 and "add --series" in capsys.readouterr().err
    assert denoise("raw", "out", "--series") == 0
    assert listing("out") == ["run3_t1_c0.ome.tif", "run3_t1_c1.ome.tif"]
    assert (pixels("out/run3_t1_c1.ome.tif") == expected(PAGES + 1)).all()
    Path("raw/run3_t5_c0.tif").unlink()
    with pytest.raises(ValueError, match="lacks the file after run3_t4_c0"):
        foe.open_image("raw/run3_t2_c0.tif", series=True)


@pytest.mark.parametrize("ours_first", [True, False])
def test_napari_opens_and_saves_other_files_as_it_does_alone(npe2pm, ours_first):
    own, ours = (
        PluginManifest.from_distribution("napari"),
        PluginManifest.from_file(ROOT / "src/napari_foe/napari.yaml"),
    )
    Path("folder").mkdir()
    for number in range(2):
        imageio.imwrite(f"folder/{number}.png", GREY + number)
    tifffile.imwrite("a.tif", STACK, resolution=(300, 300))
    imageio.imwrite("a.png", PHOTO)
    ome_zarr("a.zarr", GREY, "yx")

    def outcomes(plugin):
        viewer = ViewerModel()
        opened = [viewer.open(name, plugin=plugin)[0] for name in ("a.tif", "a.zarr", "folder")]
        opened += viewer.open("a.png", plugin=None)
        other, saved = viewer.add_image(GREY.astype("i8"), scale=(2, 2)), []
        for name, chosen in [
            ("old.tif", "napari"),
            ("old.tif", None),
            ("b.ome.tif", None),
            ("b", None),
        ]:
            other.data = GREY.astype("u1" if ".ome" in name else "i8")
            saved += [
                (path, pixels(path).tolist(), tifffile.tiffcomment(path)[:7])
                for path in other.save(name, chosen)
            ]
        opened[0].data = GREY
        assert opened[0].save("c.png") == ["c.png"]
        return [
            (np.asarray(each.data).tolist(), each.scale.tolist(), each.name) for each in opened
        ], saved

    npe2pm.register(own)
    alone = outcomes("napari")
    npe2pm.unregister("napari")
    for manifest in (ours, own) if ours_first else (own, ours):
        npe2pm.register(manifest)
    assert outcomes("napari-foe") == alone and len(alone[1]) == 4


def test_napari_alone_opens_our_zarr(npe2pm):
    npe2pm.register(PluginManifest.from_distribution("napari"))
    tifffile.imwrite("in.ome.tif", GREY)
    assert denoise("in.ome.tif", "r.zarr") == 0
    assert (
        np.asarray(ViewerModel().open("r.zarr", plugin="napari")[0].data) == expected(GREY)
    ).all()
