"""Each task of the manual: its script, and its clicks in a viewer."""

import re
import shutil

import numpy as np
import pytest
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QAbstractButton, QApplication, QLabel, QTabWidget
from scipy.ndimage import median_filter
from skimage.filters import threshold_otsu
from skimage.measure import label

import napari_foe as foe
from napari_foe.widgets.common import controls

from common import ROOT, rms

PAGES = {path.stem: path.read_text(encoding="utf-8") for path in ROOT.glob("docs/tasks/*.md")}
ND2 = "vendor/arcadia_zstack.nd2"
#: What each page's script must leave behind.
OUTCOMES = {
    "z-stack": "(volumes > 100).sum() == 9 and len(volumes) < 30",
    "movie": "rms(denoised, truth) < rms(raw, truth) / 3 "
    "and rms(trace, truth[:, row, column]) < rms(raw_trace, truth[:, row, column]) / 2",
    "vendor-file": "foe.open_image('denoised.ome.tif').shape == image.shape",
    "spots": "95 <= len(spots) <= 103",
    "moving": "rms(denoised, truth) < 0.85 * rms(unaligned, truth)",
    "histology": "rms(denoised, truth) < rms(raw, truth) / 2.5 "
    "and rms(denoised_section, clean) < rms(section, clean) / 2",
    "reviewer": "check.passed and 0.6 < rms(error) / rms(denoised, truth) < 1.7",
    "camera-frame": "rms(denoised, truth) < rms(raw, truth) / 3 and denoised.max() < 2000",
    "deconvolution": "rms(sharpened, truth) < rms(stack.blurred[part], truth)",
    "photograph": "denoised.dtype == 'u1' and rms(denoised, truth) < rms(raw, truth) / 2",
}


@pytest.mark.parametrize("page", sorted(PAGES))
def test_its_script(page, viewer, request, tmp_path, monkeypatch):
    if page == "vendor-file":
        shutil.copy(request.getfixturevalue("data") / ND2, tmp_path / "stack.nd2")
    monkeypatch.chdir(tmp_path)
    names = {"viewer": viewer}
    for code in re.findall(r"```python\n(.*?)```", PAGES[page], re.S):
        exec(code, names)
    assert eval(OUTCOMES[page], names | {"rms": rms})


def test_every_control_and_sample_that_the_manual_names_exists(viewer, dock, npe2pm):
    contributed = npe2pm.get_manifest("napari-foe").contributions
    names = {each.display_name for each in (*contributed.widgets, *contributed.sample_data)}
    for widget in (dock(each.display_name).native for each in contributed.widgets):
        names |= {each.text() for each in widget.findChildren((QAbstractButton, QLabel))}
        names |= {t.tabText(n) for t in widget.findChildren(QTabWidget) for n in range(t.count())}
    others = (ROOT / "docs" / f"{name}.md" for name in ("tutorial", "widgets"))
    text = " ".join([*PAGES.values(), *(path.read_text(encoding="utf-8") for path in others)])
    named = {" ".join(bold.split()) for bold in re.findall(r"(?<!- )\*\*(\w[^*]*\S)\*\*", text)}
    naparis = {"Console", "Filter", "Plugins", "Save Selected Layers"}
    assert {bold.split(" > ")[-1] for bold in named} - names - naparis == set()


def opened(viewer, key, part):
    """Open a sample, and crop it to keep the test short."""
    layers = viewer.open_sample("napari-foe", key)
    for layer in (layer for layer in layers if layer.visible):
        layer.data = layer.data[part]
    return layers


def test_a_z_stack_takes_six_clicks(viewer, dock, finish, tmp_path, qtbot, monkeypatch):
    opened(viewer, "z-stack", np.s_[:, :54, :108])
    path, clicks = tmp_path / "cells.ome.tif", []
    monkeypatch.setattr(controls, "ask_path", lambda *_: str(path))
    viewer.window.resize(1280, 800)
    viewer.show()

    def click(target, box=None, keys=Qt.KeyboardModifier.NoModifier):
        qtbot.waitUntil(lambda: target.visibleRegion().contains((box or target.rect()).center()))
        qtbot.mouseClick(target, Qt.MouseButton.LeftButton, keys, (box or target.rect()).center())
        clicks.append(target)

    rows = viewer.window._qt_viewer.layers
    nuclei = rows.visualRect(rows.model().index(2, 0))
    click(rows.viewport(), nuclei, Qt.KeyboardModifier.ShiftModifier)
    menu = viewer.window.main_menu
    for title in ("Layers", "Filter", "Fields of Experts denoising"):
        [action] = [a for a in menu.actions() if a.text().replace("&", "").startswith(title)]
        click(menu, menu.actionGeometry(action))
        menu = action.menu()
    [widget] = viewer.window.dock_widgets.values()
    assert widget.layer.current_choice == "the 3 selected layers"
    for button in (widget.run_button.native, widget.export.save_button.native):
        click(button)
        finish(widget)
    assert len(clicks) == 6 and "Planes are linked along z" in widget.findings.line.value
    viewer.layers.clear()
    nuclei, *others = viewer.open(str(path), plugin="napari-foe")
    assert [layer.colormap.name for layer in others] == ["magenta", "yellow"]
    assert tuple(nuclei.scale) == (0.3, 0.1, 0.1) and nuclei.units[0] == "micrometer"
    assert (np.bincount(label(nuclei.data > threshold_otsu(nuclei.data)).ravel()) > 100).sum() == 3


def test_a_movie(viewer, experts, press, finish):
    opened(viewer, "movie", part := np.s_[:, :64, :64])
    press(experts, "Run")
    finish(experts)
    assert "Planes are linked along time" in experts.findings.line.value
    truth = foe.samples.dim_movie()[0][part]
    pixel = np.unravel_index(truth.std(axis=0).argmax(), (64, 64))
    press(experts, "Pick a point")
    viewer.layers.selection.active.add(pixel)
    finish(experts)
    trace, truth = experts.trace.trace, truth[:, *pixel]
    assert rms(trace.result, truth) < rms(trace.raw, truth) / 2
    assert np.diff(trace.result).argmax() in np.flatnonzero(np.diff(truth) > 10)


def test_a_camera_frame(viewer, experts, press, finish):
    opened(viewer, "camera-frame", part := np.s_[:256, :256])
    truth = foe.samples.camera_frame()[0][part]
    press(experts, "Run")
    striped = rms(finish(experts).data, truth)
    assert "hot or dead pixels were mended" in experts.findings.details.value
    assert not experts.findings.offer.native.isHidden()
    press(experts, "Stripes were seen: remove them")
    assert rms(finish(experts).data, truth) < 0.9 * striped


def test_deconvolution(viewer, dock, press, finish):
    layers = opened(viewer, "z-stack", part := np.s_[:, 40:88, 40:88])
    viewer.layers.selection.active = layers[2]
    press(widget := dock("Fields of Experts deconvolution"), "Run")
    sharp, blurred = (each[1][part] for each in foe.samples.dim_stack()[:2])
    assert rms((result := finish(widget)).data, sharp) < rms(blurred, sharp)
    assert np.mean(result.data > result.contrast_limits[1]) < 0.002


def test_a_photograph(viewer, experts, press, finish, qtbot, tmp_path):
    opened(viewer, "photograph", part := np.s_[60:188, 160:288])
    press(experts, "Try four")
    finish(experts)
    press(experts, "0.7")
    assert experts.settings.strength.value == 0.7
    press(experts, "Preview")
    experts.settings.strength.value = 0.9
    qtbot.waitUntil(lambda: experts.output is not None, timeout=90_000)
    finish(experts)
    press(experts, "Run")
    result = finish(experts)
    experts.settings.strength.value = 3
    qtbot.waitUntil(lambda: experts.output not in (None, result), timeout=90_000)
    press(experts, "Save…", path := tmp_path / "photograph.tif")
    finish(experts)
    [saved] = viewer.open(str(path), plugin="napari-foe")
    assert (saved.data == result.data).all()
    assert rms(saved.data, foe.samples.photograph()[0][part]) < 13


def test_a_file_from_a_microscope(viewer, dock, experts, press, finish, data, tmp_path):
    [layer] = viewer.open(data / ND2, plugin="napari-foe")
    press(experts, "Run")
    finish(experts)
    press(experts, "Save…", path := tmp_path / "result.ome.tif")
    finish(experts)
    finish(sharpening := dock("Fields of Experts deconvolution"))
    assert sharpening.psf.optics["numerical_aperture"].native.placeholderText() == "0.75"
    assert "Sampled too coarsely" in sharpening.psf_view.note.value
    [saved] = viewer.open(path, plugin="napari-foe")
    assert saved.scale == pytest.approx(layer.scale)


def test_counting_spots_and_answering_a_reviewer(viewer, experts, press, finish, tmp_path):
    opened(viewer, "spots", np.s_[:128, :128])
    for button in ("Run", "Curtain", "Evidence", "What would survive?", "Error map"):
        press(experts, button)
        result = finish(experts)
    assert label(result.data > median_filter(result.data, 15) + 30).max() == pytest.approx(
        25, abs=3
    )
    assert "spot" in experts.checks.evidence.note.value.lower()
    assert viewer.layers[-1].name.endswith("expected error")
    press(experts, "Copy methods text")
    assert "Compared with the raw data" in QApplication.clipboard().text()
    press(experts, "Write a report…", path := tmp_path / "report.html")
    finish(experts)
    assert "faint spots (simulated)" in path.read_text(encoding="utf-8")


def test_a_specimen_that_moves(viewer, experts, press, finish):
    opened(viewer, "moving", np.s_[:16, :96, :96])
    press(experts, "Run")
    finish(experts)
    assert "linked along time, and follow the motion" in experts.findings.line.value
    press(experts, "Trace")
    press(experts, "Motion")
    _down, right = (curve.yData for curve in experts.trace.graph.listDataItems())
    assert np.polyfit(np.arange(16), right, 1)[0] == pytest.approx(0.35, abs=0.15)


@pytest.mark.parametrize(
    ("key", "sample"), [("section", "stained_section"), ("electrons", "electron_micrograph")]
)
def test_histology_and_electron_microscopy(viewer, experts, press, finish, key, sample):
    [layer] = opened(viewer, key, part := np.s_[:128, :128])
    for button in ("Try four", "Run", "Residual layer"):
        press(experts, button)
        result = finish(experts)
    truth = getattr(foe.samples, sample)()[0][part]
    assert rms(result.data, truth) < rms(layer.data, truth) / 2
    residual = viewer.layers[-1].data
    assert abs(np.corrcoef(residual.ravel(), truth.ravel())[0, 1]) < 0.15
