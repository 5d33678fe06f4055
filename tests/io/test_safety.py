"""An output is right or absent: after edits, collisions, signals and a full disk."""

import errno
import os
import resource
import shutil
import threading
import time
from collections import deque
from contextlib import closing
from pathlib import Path

import imageio.v3 as imageio
import mrcfile
import numpy as np
import pytest
import tifffile
import zarr
from distributed import Client, LocalCluster

import napari_foe as foe
from napari_foe.batch.batch import Batch
from napari_foe.batch.streaming import write_result
from napari_foe.image import Image
from napari_foe.io.formats import is_result, record_in
from napari_foe.io.tiff.writing import FileCanvas
from napari_foe.pipeline.plan import Plan

from common import ROOT, step
from files import GREY, NOISY, denoise, expected, images, listing, pixels

MOVIE = step((12, 24, 24))[1].astype("f4")
OTHER = MOVIE[:, :, ::-1].copy()
SETTINGS = foe.Settings(model="fast", noise=foe.Noise(10), linked_axes=())
OPTIONS = "--sigma", 10, "--linked-axes", "none"
both_formats = pytest.mark.parametrize("target", ["out.zarr", "out.tif"])


def result(movie):
    return expected(movie, 10, linked_axes=())


def half_way(source, target):
    """Return a batch, and its run when that has done about half of its work."""
    batch = Batch([source], target, SETTINGS)
    run = batch.run()
    with foe.threads(1):
        next(progress for progress in run if progress.share > 0.45)
    return batch, run


def rewrite(path, movie):
    """Change a store's pixels, and nothing that shows from outside."""
    stamps = {file: file.stat() for file in [Path(path), *Path(path).rglob("*")]}
    zarr.open_array(path, mode="r+")[:] = movie
    for file, facts in stamps.items():
        os.utime(file, ns=(facts.st_atime_ns, facts.st_mtime_ns))


@pytest.fixture
def store():
    zarr.create_array("in.zarr", data=MOVIE, chunks=(1, 24, 24), compressors=None)
    return "in.zarr"


@both_formats
def test_an_interrupted_output_is_hidden_and_a_zarr_resumes(store, target, monkeypatch):
    def counted(self, block):
        solved.append(block)
        return steps(self, block)

    half_way(store, target)[1].close()
    assert listing() == [".out.zarr.partial"] * (target == "out.zarr") + [store]
    solved, steps, right = [], Plan.steps, result(MOVIE)
    monkeypatch.setattr(Plan, "steps", counted)
    assert denoise(store, target, *OPTIONS) == 0
    assert (pixels(target) == right).all()
    assert len(solved) <= 8 if target == "out.zarr" else len(solved) == 12
    assert listing() == [store, target]


def test_new_content_gives_a_new_result(store, capsys):
    half_way(store, "out.zarr")[1].close()
    rewrite(store, OTHER)
    assert denoise(store, "out.zarr", *OPTIONS) == 0
    assert (pixels("out.zarr") == result(OTHER)).all()
    rewrite(store, MOVIE)
    assert denoise(store, "out.zarr", *OPTIONS) == 1
    assert "made from other data" in capsys.readouterr().err
    assert denoise(store, "out.zarr", *OPTIONS, "--overwrite") == 0
    assert (pixels("out.zarr") == result(MOVIE)).all()


def test_a_result_is_kept_for_a_copy_of_its_input(store, capsys):
    assert denoise(store, "out", *OPTIONS) == 0
    shutil.copytree(store, f"copy/{store}", copy_function=shutil.copyfile)
    assert denoise("copy", "out", *OPTIONS) == 0
    assert "is kept" in capsys.readouterr().err


@both_formats
def test_an_input_that_changes_during_the_run_gives_no_output(store, target):
    batch, run = half_way(store, target)
    rewrite(store, OTHER)
    deque(run, 0)
    assert "changed during the run" in batch.summary()
    assert listing() == [store]


@both_formats
def test_a_second_writer_is_refused(store, target, capsys):
    tifffile.imwrite("other.tif", OTHER)
    _, run = half_way(store, target)
    assert denoise("other.tif", target, "--overwrite") == 1
    assert "another run is writing" in capsys.readouterr().err
    deque(run, 0)
    assert (pixels(target) == result(MOVIE)).all()


@both_formats
def test_a_write_from_the_window_waits_for_one_that_is_stopping(target):
    first = write_result(target, Plan(Image.of(OTHER), SETTINGS))
    next(share for share in first if share > 0.3)
    (stopping := threading.Timer(0.2, first.close)).start()
    deque(write_result(target, Plan(Image.of(MOVIE), SETTINGS)), 0)
    stopping.join()
    assert (pixels(target) == result(MOVIE)).all()
    assert listing() == [target]


@both_formats
@pytest.mark.parametrize("inside", [[], ["notes.txt"]])
def test_a_folder_made_at_the_target_is_left_alone(store, target, inside):
    batch, run = half_way(store, target)
    Path(target).mkdir()
    for name in inside:
        Path(target, name).write_text("mine")
    deque(run, 0)
    assert "left alone" in batch.summary()
    assert (listing(), listing(target)) == ([store, target], inside)


@pytest.mark.parametrize("name", ["a.tif", "a.png", "a.pgm", "a.zarr"])
def test_only_our_own_outputs_are_replaced(name, capsys):
    for day in ("day1", "day2"):
        Path(day).mkdir()
        (zarr.save_array if name == "a.zarr" else imageio.imwrite)(f"{day}/{name}", GREY)
    assert denoise("day1", "day2") == 1
    assert "--overwrite" not in capsys.readouterr().err
    assert denoise("day1", "day2", "--overwrite") == 1
    assert (images(f"day2/{name}")[0].data[...] == GREY).all()
    assert denoise("day1", "out") == denoise("day1", "out") == 0
    assert denoise("day1", "out", "--strength", 2) == 1
    assert denoise("day1", "out", "--strength", 2, "--overwrite") == 0
    assert record_in(Path("out", name))["strength"] == 2


def test_an_input_is_never_an_output():
    tifffile.imwrite("in.tif", NOISY)
    os.link("in.tif", "alias.tif")
    Path("link.tif").symlink_to("in.tif")
    for target in ("in.tif", ".", "alias.tif", "link.tif"):
        assert denoise("in.tif", target, "--overwrite") == 2
    assert (tifffile.imread("in.tif") == NOISY).all()


def test_a_result_to_which_labels_were_added_is_not_replaced(store, capsys):
    assert denoise(store, "out.zarr", *OPTIONS) == 0
    zarr.open_group("out.zarr").create_group("labels")
    assert denoise(store, "out.zarr", "--overwrite") == 1
    assert "has gained labels" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["result-0.1.0.tif", "result-0.1.0.zarr"])
def test_the_first_releases_results_are_ours(name):
    stored = ROOT / "tests" / "stored" / name
    (shutil.copytree if stored.is_dir() else shutil.copy)(stored, name)
    record = record_in(Path(name))
    assert is_result(record)
    assert (record["version"], record["model"], record["noise"]["sigma"]) == ("0.1.0", "fast", 10)
    assert images(name)[0].spacing == (0.5, 0.25)
    tifffile.imwrite("in.tif", NOISY)
    assert denoise("in.tif", name, "--overwrite") == 0
    assert (pixels(name) == expected(NOISY)).all()


@both_formats
def test_a_write_that_fails_leaves_no_output_and_the_batch_goes_on(target, capsys):
    Path("in").mkdir()
    save = zarr.save_array if target == "out.zarr" else tifffile.imwrite
    save(f"in/{target}", step((100, 100))[1])
    tifffile.imwrite("in/small.tif", GREY[:16, :16])
    expected(GREY)  # the compiler's cache must not be written under the limit
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        status = denoise("in", "out", "--strength", 0.1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert status == 1
    assert "the disk is too full" in capsys.readouterr().err
    assert listing("out") == [".out.zarr.partial"] * (target == "out.zarr") + ["small.tif"]
    assert denoise("in", "out", "--strength", 0.1) == 0
    assert listing("out") == [target, "small.tif"]


def test_a_disk_that_fills_among_the_pixels_is_an_error(store, monkeypatch, capsys):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("napari_foe.io.tiff.writing.FileCanvas.__setitem__", full)
    assert denoise(store, "out.tif") == 1
    assert "the disk is too full" in capsys.readouterr().err
    assert listing() == [store]


def test_ctrl_c_ends_a_batch_even_if_its_file_cannot_be_deleted(monkeypatch):
    def interrupted(*_):
        monkeypatch.setattr(Path, "unlink", locked)
        raise KeyboardInterrupt

    def locked(*_, **__):
        raise PermissionError("The file is in use, as Windows says.")

    for name in "ab":
        tifffile.imwrite(f"{name}.tif", GREY)
    with monkeypatch.context() as monkeypatch:
        monkeypatch.setattr("napari_foe.io.tiff.writing.FileCanvas.__setitem__", interrupted)
        assert denoise("*.tif", "out") == 130
    assert ".a.tif.partial" in listing("out")
    assert not any("b.tif" in name for name in listing("out"))
    assert denoise("b.tif", "out") == 0
    assert listing("out") == ["b.tif"]


def test_cancelling_does_not_wait_for_a_block_to_end(store, monkeypatch):
    def endless(self, block):
        first = next(steps(self, block))
        for _ in range(3000):
            time.sleep(0.01)
            yield first
        ended.append(block)

    ended, steps = [], Plan.steps
    monkeypatch.setattr(Plan, "steps", endless)
    with closing(write_result("out.zarr", Plan(Image.of(MOVIE), SETTINGS))) as shares:
        next(shares)
    assert not ended
    assert not [each for each in threading.enumerate() if "napari-foe-file" in each.name]
    assert listing() == [store]


def test_workers_in_another_folder_give_the_right_pixels_or_an_error(store, monkeypatch, capsys):
    def blind():
        """Make a worker see what one on a machine without the data would."""
        from napari_foe.io.ome_zarr.reading import StoredArray

        StoredArray._stamp = lambda self: None

    monkeypatch.setattr("napari_foe.io.pyramid.SMALLEST_LEVEL", 12)
    tifffile.imwrite("in.tif", MOVIE)
    Path("elsewhere").mkdir()
    with LocalCluster(n_workers=1, dashboard_address=None, host="127.0.0.1") as cluster:
        options = *OPTIONS, "--scheduler", cluster.scheduler_address
        with Client(cluster, set_as_default=False) as client:
            client.run(os.chdir, str(Path("elsewhere").absolute()))
            assert denoise(store, "a.zarr", *options) == denoise("in.tif", "b.zarr", *options) == 0
            assert cluster.scheduler.n_tasks >= 24
            client.run(blind)
        assert denoise(store, "c.zarr", *options) == 1
    assert "workers must see it" in capsys.readouterr().err
    assert not Path("c.zarr").exists()
    means = (right := result(MOVIE)).reshape(12, 12, 2, 12, 2).mean((2, 4))
    for name in ("a.zarr", "b.zarr"):
        assert (pixels(name) == right).all()
        np.testing.assert_allclose(zarr.open_array(f"{name}/1")[:], means, rtol=1e-5)


def test_a_store_that_vanishes_is_not_read_as_zeros(store):
    [image] = images(store)
    shutil.rmtree(store)
    with pytest.raises(FileNotFoundError, match="is missing"):
        image.data[:1]


@pytest.mark.parametrize("stem", ["a" * 246, "µ" * 123])
def test_a_name_may_be_as_long_as_the_system_allows(stem):
    Path("in").mkdir()
    tifffile.imwrite(f"in/{stem}.tif", GREY)
    mrcfile.write(f"in/{stem}_copy.mrc", GREY)
    for _ in ("done", "kept"):
        assert denoise("in", "out", "--error-map") == 0
    assert len(names := listing("out")) == 4 and sum(".error." in name for name in names) == 2
    assert (pixels(f"out/{stem}.tif") == expected(GREY)).all()


def test_a_disk_that_fills_at_the_error_map_is_blamed_on_that(monkeypatch, capsys):
    def full(canvas, window, values):
        if ".error" in canvas.file.name:
            raise OSError(errno.ENOSPC, "No space left on device")
        write(canvas, window, values)

    write = FileCanvas.__setitem__
    monkeypatch.setattr(FileCanvas, "__setitem__", full)
    tifffile.imwrite("in.tif", GREY)
    assert denoise("in.tif", "out.tif", "--error-map") == 1
    said = capsys.readouterr().err
    assert "out.tif is written" in said and "the disk is too full for out.error.tif" in said
    assert (pixels("out.tif") == expected(GREY)).all()
