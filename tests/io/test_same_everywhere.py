"""For random images and formats, the library, the widget and the command agree."""

import numpy as np
import pytest
import tifffile
import xarray
import zarr
from npe2 import PluginManifest

import napari_foe as foe
from napari_foe.cli.demo import has_display
from napari_foe.io.layers import read_layers

from common import ROOT, step
from files import denoise, ome_zarr, pixels, valid_store, valid_xml

SOURCES, TARGETS = ("in.tif", "in.ome.tif", "in.zarr"), ("out.tif", "out.ome.tif", "out.zarr")


def random_image(seed, source):
    """Return pixels, their axes, and the step along each axis."""
    random = np.random.default_rng(seed)
    chosen = [axis for axis in random.permutation(list("TZC")) if random.random() < 0.6]
    order = {"in.tif": "TZC", "in.zarr": "TCZ"}.get(source)
    axes = "".join(sorted(chosen, key=order.index) if order else chosen) + "YX"
    shape = [random.integers(24, 40) if axis in "YX" else random.integers(2, 4) for axis in axes]
    others = ["i2", "i4", "f8"] if source != "in.tif" else []
    dtype = random.choice(["u1", "u2", "f4", *others])
    gains = np.reshape(
        [1, 0.3, 0.6][: shape[axes.index("C")]] if "C" in axes else 1,
        [-1 if a == "C" else 1 for a in axes],
    )
    steps = {axis: round(random.uniform(0.05, 3), 3) for axis in axes if axis != "C"}
    return (step(tuple(shape), seed=seed)[1] * gains).astype(dtype), axes, steps


def save(source, data, axes, steps):
    if source == "in.zarr":
        ome_zarr(source, data, axes.lower(), [steps.get(axis, 1) for axis in axes])
    elif source == "in.ome.tif":
        keys = {axis: "TimeIncrement" if axis == "T" else f"PhysicalSize{axis}" for axis in steps}
        metadata = {"axes": axes} | {keys[axis]: step for axis, step in steps.items()}
        tifffile.imwrite(source, data, photometric="minisblack", metadata=metadata)
    else:
        keys = {"Z": "spacing", "T": "finterval"}
        metadata = {keys[axis]: steps[axis] for axis in keys if axis in steps}
        options = {"imagej": True, "resolution": (1 / steps["X"], 1 / steps["Y"])}
        tifffile.imwrite(source, data, metadata=metadata | {"axes": axes, "unit": "um"}, **options)


def declared(path):
    """Return a file's axes and their steps, in µm and seconds, read without our own readers."""
    if path.endswith(".zarr"):
        [pyramid] = valid_store(path)["multiscales"]
        assert all(a["unit"] == "micrometer" for a in pyramid["axes"] if a["type"] == "space")
        axes = "".join(axis["name"].upper() for axis in pyramid["axes"])
        scale = pyramid["datasets"][0]["coordinateTransformations"][0]["scale"]
        assert zarr.open_array(f"{path}/0").ndim == len(axes)
        return axes, dict(zip(axes, scale, strict=True))
    with tifffile.TiffFile(path) as file:
        if file.is_imagej:
            fields, (x, y) = file.imagej_metadata, file.pages.first.resolution
            assert fields["unit"] == "um"
            steps = {
                "X": 1 / x,
                "Y": 1 / y,
                "Z": fields.get("spacing"),
                "T": fields.get("finterval"),
            }
        else:
            stored = valid_xml(file.ome_metadata).images[0].pixels
            assert stored.physical_size_x_unit.value == "µm"
            steps = {axis: getattr(stored, f"physical_size_{axis.lower()}") for axis in "XYZ"}
            steps["T"] = stored.time_increment
        return file.series[0].axes, steps


@pytest.fixture
def in_the_widget(request, npe2pm):
    if not has_display():
        pytest.skip("there is no display: scripts/test.py makes one")
    npe2pm.register(PluginManifest.from_file(ROOT / "src" / "napari_foe" / "napari.yaml"))
    viewer, qtbot = (
        request.getfixturevalue("make_napari_viewer")(),
        request.getfixturevalue("qtbot"),
    )

    def run(data, **place):
        viewer.layers.clear()
        widget = foe.denoise_layer(viewer, viewer.add_image(data, rgb=False, **place), model="fast")
        qtbot.waitUntil(lambda: not widget.running, timeout=120_000)
        return widget.output

    return run


def test_the_same_pixels_and_calibration_come_out(in_the_widget, tmp_path, monkeypatch):
    for seed in range(18):
        (folder := tmp_path / str(seed)).mkdir()
        monkeypatch.chdir(folder)
        source, target = SOURCES[seed % 3], TARGETS[seed // 3 % 3]
        data, axes, steps = random_image(seed, source)
        case, names = (seed, axes, data.dtype), list(axes.lower())
        result = np.asarray(foe.denoise(xarray.DataArray(data, dims=names), model="fast"))
        scale = [steps.get(axis, 1) for axis in axes]
        layer = in_the_widget(data, axis_labels=names, scale=scale)
        np.testing.assert_array_equal(layer.data, result, str(case), strict=True)
        assert layer.scale.tolist() == scale, case

        save(source, data, axes, steps)
        assert denoise(source, target) == 0, case
        stored, found = declared(target)
        assert stored == axes or (target == "out.zarr" and sorted(stored) == sorted(axes)), case
        back = [stored.index(axis) for axis in axes]
        np.testing.assert_array_equal(
            pixels(target).transpose(back), result, str(case), strict=True
        )
        assert {axis: found[axis] for axis in steps} == pytest.approx(steps), case
        [(_, settings, _)] = read_layers(target, split_channels=False)
        assert settings["scale"] == pytest.approx([steps.get(axis, 1) for axis in stored]), case
