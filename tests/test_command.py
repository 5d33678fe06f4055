"""``napari-foe denoise`` and ``demo``: their options, their batches, and what they say."""

import os
from dataclasses import replace
from pathlib import Path

import imageio.v3 as imageio
import numpy as np
import pytest
import tifffile

import napari_foe as foe
from napari_foe.batch.batch import Batch
from napari_foe.batch.inputs import images_in, request
from napari_foe.cli.main import main
from napari_foe.pipeline.plan import Plan

from common import both_methods, rms
from files import (
    CLEAN,
    GREY,
    NOISY,
    STACK,
    denoise,
    expected,
    images,
    listing,
    pixels,
    provenance,
)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(name, GREY)


@both_methods
@pytest.mark.parametrize("options", [{"compression": "lzw"}, {"byteorder": ">", "bigtiff": True}])
def test_tiff_variants_give_the_librarys_result(method, options):
    tifffile.imwrite("in.tif", image := NOISY.astype("u2"), **options)
    assert denoise("in.tif", "out.tif", "--method", method) == 0
    model = {"model": "fast"} if method == "foe" else {}
    assert (pixels("out.tif") == foe.denoise(image, method=method, **model)).all()


@pytest.mark.parametrize("suffix", [".tif", ".zarr"])
def test_missing_values_and_tiny_planes(suffix):
    holes = np.where(np.eye(40, 48), np.nan, NOISY).astype("f2")
    for name, image in {"holes": holes, "row": NOISY[:1], "column": NOISY[:, :1]}.items():
        tifffile.imwrite(f"{name}.tif", image)
        assert denoise(f"{name}.tif", f"{name}-out{suffix}", "--sigma", 10) == 0
        np.testing.assert_array_equal(pixels(f"{name}-out{suffix}"), expected(image, 10))


def test_a_settings_file_and_its_overrides():
    write("in.tif")
    foe.Settings(strength=2, noise=foe.Noise(4), dtype="u1", stripes="rows").save("my.json")
    assert (
        denoise("in.tif", "out.tif", "--settings", "my.json", "--sigma", 6, "--stripes", "none")
        == 0
    )
    assert (pixels("out.tif") == expected(GREY, 6, strength=2, dtype="u1")).all()


def test_the_options_for_linking_hot_pixels_and_stripes(capsys):
    tifffile.imwrite("in.tif", STACK, imagej=True, metadata={"axes": "ZCYX"})
    options = "--linked-axes", 0, "--hot-pixels", "keep", "--stripes", "columns"
    assert denoise("in.tif", "out.tif", *options) == 0
    chosen = {"linked_axes": [0], "hot_pixels": "keep", "stripes": "columns"}
    assert provenance("out.tif").items() >= chosen.items()
    assert (pixels("out.tif") == expected(STACK, channel_axis=1, **chosen)).all()
    assert denoise("in.tif", "apart.tif", "--linked-axes", "none") == 0
    said = capsys.readouterr().err
    assert "linked along z" in said
    assert "No planes were linked" in said
    assert said.count("Channel 1: The noise has σ = ") == 2


def test_mended_pixels_are_counted(capsys):
    image = NOISY.copy()
    image[10, 10] = image[30, 40] = 5000
    tifffile.imwrite("in.tif", image)
    assert denoise("in.tif", "out.tif") == 0
    assert "Hot or dead pixels mended: 2." in capsys.readouterr().err


def test_an_option_that_cannot_be_honoured_is_refused(capsys):
    write("in.tif")
    assert denoise("in.tif", "out.tif", "--method", "split-moves", "--model", "fast") == 2
    assert denoise("in.tif", "out.tif", "--channel-axis", 5) == 1
    assert denoise("in.tif", "out.tif", "--linked-axes", 0) == 1
    said = capsys.readouterr().err
    assert all(word in said for word in ("--model", "channel_axis", "linked_axes"))
    assert listing() == ["in.tif"]


def test_an_unchanged_image_is_named(capsys):
    write("in/noisy.tif")
    tifffile.imwrite("in/clean.tif", CLEAN)
    assert denoise("in", "out") == 0
    said = capsys.readouterr().err
    assert said.count("Unchanged: ") == 1
    assert "unchanged in/clean.tif" in said


def test_a_batch_outlives_a_bad_file_resumes_and_sums_up(capsys):
    write("in/a [1].tif", "in/b.tif", "in/c.TIF", "in/more/d.tif", "in/._a.tif")
    Path("in/scan.nii.gz").write_bytes(b"")
    os.truncate("in/b.tif", 1000)
    assert denoise("in", "out") == 1
    summary = capsys.readouterr().err.splitlines()[-4:]
    assert summary[0] == "napari-foe: 2 done, 0 kept, 2 skipped, 1 failed. The check: 2 passed."
    starts = [line.split(":")[0].strip() for line in summary[1:]]
    assert starts == ["skipped in/more", "skipped in/scan.nii.gz", "failed in/b.tif"]
    assert listing("out") == ["a [1].tif", "c.TIF"]
    written = Path("out/a [1].tif").stat().st_mtime_ns
    write("in/b.tif")
    assert denoise("in/*.tif", "out") == 0
    assert "1 done, 1 kept, 0 skipped, 0 failed." in capsys.readouterr().err
    assert Path("out/a [1].tif").stat().st_mtime_ns == written


def test_subfolders_are_mirrored_with_recursive(capsys):
    write("exp/day1/a.tif", "exp/day2/a.tif")
    assert denoise("exp", "exp/denoised") == 2
    assert "--recursive" in capsys.readouterr().err
    for _ in range(2):
        assert denoise("exp", "exp/denoised", "--recursive") == 0
    assert "0 done, 2 kept, 0 skipped" in capsys.readouterr().err
    made = sorted(path.as_posix() for path in Path("exp/denoised").rglob("*.tif"))
    assert made == ["exp/denoised/day1/a.tif", "exp/denoised/day2/a.tif"]


def test_a_pattern_that_matches_its_own_results_resumes(capsys):
    write("exp/day1/a.tif", "exp/day2/b.tif")
    assert denoise("exp/**/*.tif", "exp/denoised") == denoise("exp/**/*.tif", "exp/denoised") == 0
    assert denoise(*Path("exp").rglob("*.tif"), "exp/denoised") == 0  # as a shell expands it
    assert capsys.readouterr().err.count("0 done, 2 kept") == 2


@pytest.mark.parametrize("name", ["res.h5", "res.nii.gz", "res.jpg", "res.npy"])
def test_an_output_in_another_format_is_refused(name):
    write("in.tif")
    assert denoise("in.tif", name) == 2
    assert listing() == ["in.tif"]


@pytest.mark.parametrize("name", ["res.h5/", "strength_0.5", "run.v2", "2024.01.31"])
def test_a_folder_may_have_a_dot_in_its_name(name):
    write("in.tif")
    assert request(["in.tif"], name).pairs == [(Path("in.tif"), Path(name, "in.tif"))]


def test_a_batch_takes_any_plan_and_says_what_a_stop_has_left():
    write("a.tif", "b.tif")

    def stronger(image, settings):
        return Plan(image, replace(settings, strength=2))

    batch = Batch(["*.tif"], "out", foe.Settings(model="fast"), stronger)
    next(progress for progress in batch.run() if progress.outcome)
    assert (
        batch.summary()
        == "1 done, 0 kept, 0 skipped, 0 failed, 1 still to do. The check: 1 passed."
    )
    assert (pixels("out/a.tif") == expected(GREY, strength=2)).all()


def test_a_folders_images_are_named_and_so_are_its_errors():
    write("in/a.tif")
    Path("in/b.png").write_text("not a picture")
    found = images_in("in")
    name, image = next(found)
    assert (name, image.axes) == ("a.tif", "YX")
    with pytest.raises(ValueError, match=r"b\.png: "):
        next(found)


def test_every_reference_file_keeps_its_shape_axes_and_calibration(data):
    folders = data / "formats", data / "formats" / "companion", data / "microscopy"
    options = "--model", "small-2x2", "--sigma", 1, "--linked-axes", "none", "--hot-pixels", "keep"
    assert denoise(*folders, "out", *options) == 0
    pairs = request(folders, "out").pairs
    assert len(pairs) == len(listing("out")) > 15
    for source, target in pairs:
        for old, new in zip(images(source), images(target), strict=True):
            assert (new.shape, new.channel_names) == (old.shape, old.channel_names)
            assert (new.axes, new.units) == (old.axes, old.units)
            assert new.spacing == pytest.approx(old.spacing)
            assert np.mean(new.data[...]) == pytest.approx(np.mean(old.data[...]), rel=0.01)


def test_the_demo_draws_a_picture_without_a_display(monkeypatch):
    monkeypatch.setattr("napari_foe.cli.demo.has_display", lambda: False)
    assert main(["demo"]) == 0
    before, after, _ = np.hsplit(imageio.imread("napari-foe-demo.png")[40:].astype(float), 3)
    assert rms(np.diff(after, axis=1)) < 0.5 * rms(np.diff(before, axis=1))
