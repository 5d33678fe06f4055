"""Programs that follow the manual of release 0.1.0 keep working."""

import re
import shlex
from contextlib import ExitStack

import numpy as np
import pytest
import tifffile
import zarr
from distributed import LocalCluster

import napari_foe as foe
from napari_foe.cli.main import main

from common import ROOT, photograph, rms, step

TEXT = (ROOT / "tests" / "stored" / "manual-0.1.0.md").read_text(encoding="utf-8")
PAGES = dict(section.split("\n", 1) for section in TEXT.split("\n## ")[1:])
CLEAN, NOISY = step()
#: What each page's examples must leave behind.
OUTCOMES = {
    "README.md": "rms(clean, _) < rms(frame, _) / 2",
    "architecture.md": "problem.energy(problem.labels) > 0",
    "large-data.md": "plane.shape == (512, 512) and rms(plane, 100) < 3",
    "noise.md": "rms(clean, _) < rms(frame, _) / 2 and 400 < noise.offset < 600",
    "scripting.md": "max(rms(each, truth) for each in (clean, flat, calm)) < 12 "
    "and rms(mended, 20) < 2 and result.energy < 1.01 * bound",
    "training.md": "rms(clean, truth) < rms(frame, truth) / 2",
}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", [page for page, text in PAGES.items() if "```python" in text])
def test_its_examples_run(page, viewer, dock, finish):
    names = {"viewer": viewer, "__name__": __name__}
    for code in re.findall(r"```python\n(.*?)```", PAGES[page], re.S):
        exec(code, names)
    if "widget" in names:
        assert rms(finish(names["widget"]).data, names["truth"]) < 12
    assert eval(OUTCOMES[page], names | {"rms": rms})


@pytest.mark.parametrize("command", re.findall(r"^napari-foe (denoise .*)", TEXT, re.M))
def test_its_commands_denoise(command, tmp_path):
    for name in ("cells.ome.tif", "raw/a.tif", "more/day/b.tif"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(name, NOISY.astype("u2"))
    zarr.save_array("big.zarr", NOISY)
    foe.Settings(model="fast").save("settings.json")
    with ExitStack() as stack:
        if "--scheduler" in command:  # on a free port, in place of the manual's
            cluster = LocalCluster(n_workers=1, dashboard_address=None, host="127.0.0.1")
            command = re.sub(r"tcp://\S+", stack.enter_context(cluster).scheduler_address, command)
        assert main(shlex.split(command)) == 0
    results = [
        *map(
            tifffile.imread, [*tmp_path.glob("denoised/**/*.tif"), *tmp_path.glob("*denoised*.tif")]
        ),
        *(zarr.open_array(level)[:] for level in tmp_path.glob("out.zarr/0")),
    ]
    assert len(results) == 1 + ("more/" in command)
    assert all(rms(np.squeeze(result), CLEAN) < 3 for result in results)


@pytest.mark.parametrize("command", re.findall(r"^napari-foe (train .*)", TEXT, re.M))
def test_its_commands_train(command, tmp_path):
    (tmp_path / "clean").mkdir()
    tifffile.imwrite("clean/a.tif", photograph(128).astype("u1"))
    assert main([*shlex.split(command, comments=True), "--steps", "1"]) == 0
    most = 8 if "--start" in command else rms(NOISY, CLEAN)  # a new guide begins at random
    assert rms(foe.denoise(NOISY, model="mine.json"), CLEAN) < most
