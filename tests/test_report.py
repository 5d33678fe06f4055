"""The command's check, error map and report."""

import base64
import csv
import io
from pathlib import Path

import lxml.html
import numpy as np
import PIL.Image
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
            and "look at raw/striped.tif: Stripes were seen" in said
        )
        page = lxml.html.parse("out/report.html").getroot()
        listed = [cell.text_content() for cell in page.xpath("//tr/td[1]")]
        assert listed == ["broken.tif", "loud.tif", "striped.tif", *names[:4]]
        assert all(link.startswith(("data:", "#")) for *_, link, _ in page.iterlinks())
        assert len(page.xpath("//section//img")) == 5 * 6 and len(page.xpath("//polyline")) == 2 * 6
    with Path("out/report.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [row["check"] for row in rows[:3]] == ["no result", "passed", "passed"]
    assert rows[3]["file"] == "'=1+1.tif" and float(rows[1]["sigma"]) == pytest.approx(40, rel=0.1)


def pictures(page, path):
    sources = (each.get("src").partition(",")[2] for each in page.xpath(path))
    return [np.array(PIL.Image.open(io.BytesIO(base64.b64decode(each)))) for each in sources]


def test_the_three_verdicts_are_told_apart_everywhere(capsys):
    Path("raw").mkdir()
    blank = np.full((48, 48), 100.0)
    images = {
        "clean": np.kron(np.eye(2), blank[:24, :24]),
        "blank": noisy(blank, 10),
        "busy": noisy(SCENE[:48, :48], 3),
    }
    for name, image in images.items():
        tifffile.imwrite(f"raw/{name}.tif", image)
    for _ in range(2):  # the second time, all are kept
        assert (
            main(["denoise", "raw", "out", "--strength", "4", "--report", "out/report.html"]) == 0
        )
        said, page = capsys.readouterr().err, lxml.html.parse("out/report.html").getroot()
        assert "The check: 1 passed, 1 unchanged, 1 failed." in said
        assert (
            "unchanged raw/clean.tif" in said and "look at raw/busy.tif: The check failed" in said
        )
        assert [cell.text_content() for cell in page.xpath("//tr/td[2]")] == [
            "failed",
            "unchanged",
            "passed",
        ]
    texts = [each.text_content() for each in page.xpath("//section/p[last()]")]
    assert "failed the check" in texts[0] and "passed the check" in texts[2]
    assert "came back unchanged" in texts[1] and "denoised" not in texts[1]


def test_the_report_shows_where_there_is_most_to_see_from_above_and_from_the_side():
    Path("raw").mkdir()
    stack = np.zeros((3, 2, 40, 400))
    stack[2, :, 10:30, 350:370] = 100
    tifffile.imwrite(
        "raw/a.tif", noisy(stack, 5).astype("f4"), imagej=True, metadata={"axes": "ZCYX"}
    )
    tifffile.imwrite("raw/b.tif", noisy(np.zeros((40, 40)), 5))
    assert main(["denoise", "raw", "out", "--model", "fast", "--report", "report.html"]) == 0
    page = lxml.html.parse("report.html").getroot()
    raw, result, residual, blur, *sides = pictures(page, "//section[h2='a.tif']//img")[:8]
    body = blur > 128
    assert body.sum() == pytest.approx(400, rel=0.1) and np.mean((result > 128) != body) < 0.005
    assert raw[~body].std() > 2 * result[~body].std() and residual.mean() == pytest.approx(
        128, abs=5
    )
    assert sides[1][-1].max() > 200 > 100 > sides[1][0].max()
    sheet = pictures(page, "//a/figure[contains(., 'a.tif')]/img")[0] > 128
    assert sheet[:, :96].sum() > 350 and np.mean(sheet[:, :96] != sheet[:, -96:]) < 0.005


@pytest.mark.parametrize("taken", ["report.html", "report.csv"])
def test_a_report_replaces_nothing_else(taken, capsys):
    tifffile.imwrite("in.tif", noisy(SCENE, 10))
    Path(taken).write_text("mine")
    assert main(["denoise", "in.tif", "out.tif", "--report", "report.html"]) != 0
    assert Path(taken).read_text() == "mine" and "is no report" in capsys.readouterr().err
