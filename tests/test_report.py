"""The command's check, error map and report."""

import csv
from pathlib import Path

import lxml.html
import numpy as np
import pytest
import tifffile

import napari_foe as foe
from napari_foe.cli.main import main
from napari_foe.io.formats import record_in

from common import noisy, photograph
from files import pixels, provenance

SCENE = photograph(96)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", ["out.tif", "out.ome.tif", "out.zarr", "out.png", "out.pgm"])
def test_the_check_goes_into_the_provenance_and_a_second_run_keeps_the_result(name, capsys):
    image = noisy(SCENE / 2 + 60, 10).astype("u1")
    tifffile.imwrite("in.tif", image)
    for _ in range(2):
        assert main(["denoise", "in.tif", name, "--strength", "5"]) == 0
    said, check = capsys.readouterr().err, record_in(Path(name))["check"]
    assert "The check failed" in said and "is kept" in said
    assert not check["passed"] and check["remarks"] == ["Lower the strength to 1."]


@pytest.mark.parametrize(
    ("name", "beside"), [("a.ome.tif", "a.error.ome.tif"), ("a.png", "a.error.png.tif")]
)
def test_the_error_map_lies_beside_the_result(name, beside):
    tifffile.imwrite("in.tif", image := noisy(SCENE / 2 + 60, 10).astype("u1"))
    assert main(["denoise", "in.tif", name, "--error-map"]) == 0
    np.testing.assert_allclose(pixels(beside).squeeze(), foe.estimate_error(image), rtol=1e-4)


def test_an_error_map_never_replaces_an_input_or_a_result(capsys):
    Path("raw").mkdir()
    for seed, name in enumerate(("a.tif", "a.error.tif")):
        tifffile.imwrite(f"raw/{name}", noisy(SCENE, 10, seed))
    assert main(["denoise", "raw/a.error.tif", "raw/a.tif", "--error-map", "--overwrite"]) == 2
    assert "would overwrite" in capsys.readouterr().err
    assert main(["denoise", "raw", "out", "--error-map", "--model", "fast"]) == 0
    records = {path.name: provenance(path) for path in Path("out").iterdir()}
    assert {name: (r["source"]["name"], "error_map" in r) for name, r in records.items()} == {
        "a.tif": ("a.tif", False),
        "a.error2.tif": ("a.tif", True),
        "a.error.tif": ("a.error.tif", False),
        "a.error.error.tif": ("a.error.tif", True),
    }


def test_the_report_of_a_folder_puts_the_doubtful_first_and_keeps_names_as_text(capsys):
    Path("raw").mkdir()
    names = ["=1+1.tif", "a&amp;b {{7}}.tif", "c.tif", "d.tif", "loud.tif", "striped.tif"]
    for seed, name in enumerate(names):
        image = noisy(SCENE, 40 if name == "loud.tif" else 10, seed)
        tifffile.imwrite(
            f"raw/{name}", image + noisy(np.zeros((96, 1)), 12 * (name == "striped.tif"))
        )
    Path("raw/broken.tif").write_text("no image")
    for _ in range(2):  # the second time, all are kept
        assert main(["denoise", "raw", "out", "--report", "out/report.html"]) == 1
        said = capsys.readouterr().err
        assert (
            "look at raw/loud.tif: Its noise" in said
            and "look at raw/striped.tif: The check" in said
        )
        page = lxml.html.parse("out/report.html").getroot()
        listed = [cell.text_content() for cell in page.xpath("//tr/td[1]")]
        assert listed == ["broken.tif", "striped.tif", "loud.tif", *names[:4]]
        assert all(link.startswith(("data:", "#")) for *_, link, _ in page.iterlinks())
        assert len(page.xpath("//section//img")) == 4 * 6 and len(page.xpath("//polyline")) == 2 * 6
    with Path("out/report.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [row["check"] for row in rows[:3]] == ["no result", "failed", "passed"]
    assert rows[3]["file"] == "'=1+1.tif" and float(rows[2]["sigma"]) == pytest.approx(40, rel=0.1)


@pytest.mark.parametrize("taken", ["report.html", "report.csv"])
def test_a_report_replaces_nothing_else(taken, capsys):
    tifffile.imwrite("in.tif", noisy(SCENE, 10))
    Path(taken).write_text("mine")
    assert main(["denoise", "in.tif", "out.tif", "--report", "report.html"]) != 0
    assert Path(taken).read_text() == "mine" and "is no report" in capsys.readouterr().err
