"""The widget "Fields of Experts deconvolution"."""

import numpy as np
import pytest
import tifffile
from napari.layers._source import layer_source
from qtpy.QtWidgets import QApplication
from scipy.ndimage import gaussian_filter

import napari_foe as foe
from napari_foe.image import Image
from napari_foe.widgets.common import world
from napari_foe.widgets.deconvolve.psf_form import BEADS, OPTICS

from common import noisy, photograph, rms

CLEAN = photograph(64)
PSF = gaussian_filter(np.pad([[1.0]], 6), 1.5)
BLURRED = noisy(gaussian_filter(CLEAN, 1.5), 2)


@pytest.fixture
def opened(dock):
    return lambda: dock("Fields of Experts deconvolution")


def repeated(widget, viewer):
    exec(widget.export.python(), names := {"viewer": viewer})
    return names["result"]


def test_a_psf_layer(viewer, opened, run, press):
    viewer.add_image(PSF, name="my PSF's")
    viewer.add_image(BLURRED, name="cells")
    viewer.layers.select_all()
    output = run(widget := opened())
    assert output.name == "cells deconvolved" and len(viewer.layers) == 3
    assert (output.data == foe.deconvolve(BLURRED, PSF)).all()
    assert (repeated(widget, viewer) == output.data).all()
    energies = widget.plot.graph.listDataItems()[0].yData
    assert energies[-1] < energies[0] and "The check passed" in widget.checks.verdict.value
    press(widget, "Copy methods text")
    assert "deconvolved" in (text := QApplication.clipboard().text()) and "13 × 13" in text
    press(widget, "Show the PSF")
    assert viewer.layers[-1].data.max() == pytest.approx(PSF.max(), rel=0.02)


def test_a_psf_that_is_far_too_wide_is_not_approved(viewer, opened, run):
    viewer.add_image(noisy(CLEAN, 2))
    widget = opened()
    viewer.add_image(gaussian_filter(np.pad([[1.0]], 20), 5), name="psf")
    run(widget)
    assert "The PSF does not fit" in widget.checks.verdict.value
    assert (
        "failed" in widget.checks.badge.value and "Check the optics" in widget.checks.verdict.value
    )


def test_the_viewed_plane_stays_when_a_layer_gets_its_voxel_size(viewer):
    layer = viewer.add_image(np.zeros((40, 8, 8)))
    viewer.dims.set_current_step(0, 19)
    sized = Image.of(layer.data).with_spacing({0: 0.3, 1: 0.13, 2: 0.13}, "micrometer")
    world.calibrate(viewer, layer, sized)
    assert layer.scale[0] == 0.3 and world.viewed_index(viewer, layer)[0] == 19


def test_a_file_with_a_psf_for_each_layer_and_a_preview(viewer, opened, press, qtbot, tmp_path):
    psfs = np.array([PSF, gaussian_filter(np.pad([[1.0]], 6), 1)])
    tifffile.imwrite(path := tmp_path / "psf.ome.tif", psfs, metadata={"axes": "CYX"})
    viewer.layers.selection = viewer.add_image(np.array([BLURRED] * 2), channel_axis=0)
    viewer.reset_view()
    widget = opened()
    press(widget, "Choose…", path)
    widget.preview.value = True
    qtbot.waitUntil(lambda: widget.output is not None and not widget.running, timeout=120_000)
    for outcome, psf in zip(widget.results.outcomes, psfs, strict=True):
        assert (outcome.layer.data == foe.deconvolve(BLURRED, psf)).all()


def test_the_optics_are_filled_in_from_the_file(viewer, opened, run, finish, tmp_path, errors):
    sizes = {"PhysicalSizeX": 0.08, "PhysicalSizeY": 0.08, "Channel": {"EmissionWavelength": 520}}
    tifffile.imwrite(path := tmp_path / "a.ome.tif", BLURRED, metadata={"axes": "YX", **sizes})
    with layer_source(path=str(path)):  # as napari's own reader opens it: without metadata
        viewer.add_image(tifffile.imread(path))
    finish(widget := opened())
    form = widget.psf
    assert form.source.value == OPTICS and form.voxel.native.placeholderText() == "0.08 0.08"
    assert form.optics["wavelength"].native.placeholderText() == "520"
    run(widget)
    assert "the NA" in errors.pop()
    form.kind.value = "widefield"
    form.optics["numerical_aperture"].value, form.optics["refractive_index"].value = "1.2", "1.33"
    psf = foe.Optics("widefield", 1.2, 520, 1.33).psf((0.08, 0.08))
    assert (run(widget).data == foe.deconvolve(BLURRED, psf)).all()
    assert (repeated(widget, viewer) == widget.output.data).all()


def test_beads_and_a_folder(viewer, opened, run, finish, tmp_path, errors):
    points = np.zeros((100, 100))
    points[25::50, 25::50] = 20_000
    beads = viewer.add_image(np.random.default_rng(0).poisson(20 + gaussian_filter(points, 1.5)))
    widget = opened()
    widget.psf.source.value = BEADS
    run(widget)
    assert "the image itself" in errors.pop()
    viewer.add_image(BLURRED)
    widget.psf.layer.value = beads
    assert rms(result := run(widget).data, CLEAN) < 0.8 * rms(BLURRED, CLEAN)
    assert (repeated(widget, viewer) == result).all()
    tifffile.imwrite(tmp_path / "a.tif", BLURRED)
    widget.export.batch(tmp_path, tmp_path / "out")
    finish(widget)
    assert (tifffile.imread(tmp_path / "out" / "a.tif") == result).all()


def test_a_preset_fills_in_the_objective_and_nyquists_voxel_is_shown(viewer, opened, qtbot):
    viewer.add_image(noisy(np.zeros((8, 32, 32)), 1))
    widget = opened()
    form, note = widget.psf, widget.psf_view.note
    form.kind.value, form.voxel.value, form.optics["wavelength"].value = (
        "widefield",
        "0.3 0.1 0.1",
        "560",
    )
    form.objective.native.setCurrentText("60× to 100× 1.4 oil")
    qtbot.waitUntil(lambda: "Nyquist" in note.value, timeout=30_000)
    assert note.value.endswith("Voxel 0.3 × 0.1 × 0.1 µm; Nyquist 0.3 × 0.1 × 0.1.")
    assert form.objective.value == (1.4, 1.515)
    form.optics["numerical_aperture"].value = "1.35"
    assert form.objective.value is None and form.optics["refractive_index"].numbers() == [1.515]
