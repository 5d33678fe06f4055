"""What the panel shows at a glance: its sections, the forecast, the curtain, the strip and the PSF."""

import dask.array as da
import numpy as np
import pytest
from qtpy.QtCore import QPoint, Qt
from qtpy.QtWidgets import QAbstractButton, QAbstractSpinBox, QComboBox, QLineEdit

import napari_foe as foe
from napari_foe.pipeline import forecast
from napari_foe.widgets.denoise.strengths import STRENGTHS

from common import step


def forecast_of(widget, qtbot):
    widget.forecast.forecast = None
    widget.forecast.update()
    qtbot.waitUntil(lambda: widget.forecast.forecast is not None, timeout=90_000)
    return widget.forecast.forecast


@pytest.mark.parametrize("name", ["Fields of Experts denoising", "Fields of Experts deconvolution"])
def test_it_fits_a_small_screen_with_its_plot_in_view(viewer, dock, qtbot, name):
    viewer.add_image(step()[1])
    widget = dock(name)
    viewer.window.resize(1280, 800)
    viewer.show()
    qtbot.wait(100)
    fields = widget.native.findChildren((QAbstractSpinBox, QComboBox, QLineEdit))
    assert sum(each.isVisible() for each in fields) <= (4 if "denoising" in name else 12)
    for title in widget.folds:
        widget.unfold(title)
    qtbot.wait(100)
    assert widget.native.minimumSizeHint().height() < 730
    for part in (widget.plot, widget.run_button.native):
        assert part.visibleRegion().boundingRect().size() == part.size()
    buttons = widget.native.findChildren(QAbstractButton)
    assert (
        max(
            each.mapTo(widget.native, each.rect().topRight()).x()
            for each in buttons
            if each.isVisible()
        )
        < widget.native.width()
    )


def test_the_forecast_follows_the_form_and_reads_no_pixel(viewer, experts, qtbot, monkeypatch):
    def at_a_steady_pace(settings, *others, timed=forecast._timed):
        value = 1e-6 if settings.model == "fast" else 2e-6
        return timed(settings, *others)._replace(survey=0.1, value=value)

    monkeypatch.setattr(forecast, "_timed", at_a_steady_pace)
    reads = []
    stack = da.zeros((40, 2000, 2000), chunks=(1, -1, -1), dtype="u2")
    viewer.add_image(stack.map_blocks(lambda x: reads.append(1) or x), contrast_limits=(0, 1))
    reads.clear()
    whole = forecast_of(experts, qtbot)
    assert experts.forecast.line.value.startswith("Run takes about") and not reads
    assert whole.memory > 4 * stack.size
    experts.settings.model.value = "fast"
    assert forecast_of(experts, qtbot).seconds < 0.8 * whole.seconds
    experts.scope.value = "Current plane"
    assert forecast_of(experts, qtbot).seconds < whole.seconds / 3
    experts.settings.sigma.value = "x"
    qtbot.waitUntil(lambda: not experts.forecast.line.value)


@pytest.mark.parametrize("lazy", [False, True])
def test_the_curtain_is_dragged_across_the_image(viewer, experts, run, qtbot, lazy):
    raw = step((3, 64, 64))[1]
    viewer.add_image(da.from_array(raw) if lazy else raw, scale=(1, 2, 2), translate=(0, 10, 30))
    viewer.show()
    result = run(experts).data
    viewer.reset_view()
    experts.checks.curtain.box.value = True
    handle, layer = experts.checks.curtain.handle, viewer.layers[-1]

    def raw_columns():
        shown = layer.data[1]
        left = (shown == raw[1].astype(shown.dtype)).all(axis=0)
        assert (shown[:, ~left] == result[1][:, ~left]).all() and (np.diff(left * 1) <= 0).all()
        return left.sum()

    assert raw_columns() == pytest.approx(32, abs=1)
    grip = handle.rect().center()
    qtbot.mousePress(handle, Qt.MouseButton.LeftButton, pos=grip)
    qtbot.mouseMove(handle, grip + QPoint(round(20 * viewer.scene.camera.zoom), 0))
    qtbot.mouseRelease(handle, Qt.MouseButton.LeftButton, pos=grip)
    assert raw_columns() == pytest.approx(42, abs=1)
    viewer.scene.camera.center = np.add(viewer.scene.camera.center, (0, 0, -40))
    assert raw_columns() == pytest.approx(22, abs=1)
    experts.checks.curtain.box.value = False
    assert not layer.visible and experts.checks.curtain.handle is None


def test_the_curtain_follows_a_new_result(viewer, experts, run):
    viewer.add_image(step()[1])
    experts.checks.curtain.box.value = True
    for strength in (1, 2):
        experts.settings.strength.value = strength
        result = run(experts)
        assert len(viewer.layers) == 3 and viewer.layers[-1].visible
        assert (viewer.layers[-1].data[:, -1] == result.data[:, -1]).all()


def test_the_contrast_of_a_result_and_its_curtain_is_that_of_the_raw_layer(viewer, experts, run):
    raw = viewer.add_image(step()[1])
    result = run(experts)
    experts.checks.curtain.box.value = True
    for changed, limits in ((raw, [20, 90]), (result, [-5, 400]), (viewer.layers[-1], [1, 2])):
        changed.contrast_limits, changed.gamma = limits, limits[1] / 100
        assert [(each.contrast_limits, each.gamma) for each in viewer.layers] == [
            (limits, limits[1] / 100)
        ] * 3


def test_the_curves_and_the_results_of_channels_are_told_apart(viewer, dock, run):
    names = [f"a long name of a file {dye}" for dye in ("DAPI", "<b>GFP")]
    viewer.layers.selection = [viewer.add_image(step((32, 32))[1], name=name) for name in names]
    run(widget := dock("Split-move denoising"))
    assert [each.layer.name for each in widget.results.outcomes] == [
        f"split moves {n}" for n in names
    ]
    key = widget.plot.graph.getAxis("bottom").labelText
    colours = [curve.opts["pen"].color().name() for curve in widget.plot.graph.listDataItems()]
    assert f'{colours[0]}">DAPI<' in key and f'{colours[1]}">&lt;b&gt;GFP<' in key


def test_try_four_shows_what_each_strength_gives_beside_the_raw_data(
    viewer, experts, press, finish
):
    image = step((128, 128))[1]
    viewer.add_image(image, contrast_limits=(0, 255))
    press(experts, "Try four")
    finish(experts)

    def row_of(picture):
        shown = picture.icon().pixmap(256, 256).toImage()
        return [shown.pixelColor(column, 80).red() for column in range(0, 256, 2)]

    assert experts.strengths.window.isVisible() and experts.strengths.window.height() < 700
    assert np.abs(row_of(experts.strengths.raw) - image[40].clip(0, 255)).max() < 2.5
    for picture, strength in zip(experts.strengths.pictures, STRENGTHS, strict=True):
        assert np.abs(row_of(picture) - foe.denoise(image, strength=strength)[40]).max() < 2.5
        picture.click()
        assert experts.settings.strength.value == strength
        assert [each for each in experts.strengths.pictures if each.isChecked()] == [picture]
    assert len(viewer.layers) == 1


def test_the_psf_is_shown_and_its_sampling_judged_before_a_run(viewer, dock, finish):
    viewer.add_image(step((8, 48, 48))[1], scale=(0.1, 0.05, 0.05), units=("µm",) * 3)
    finish(widget := dock("Fields of Experts deconvolution"))
    view = widget.psf_view
    assert "does not give the kind of microscope or the NA" in view.note.value and not view.psfs
    widget.psf.kind.value = "widefield"
    for name, text in (
        ("numerical_aperture", "1.4"),
        ("refractive_index", "1.5"),
        ("wavelength", "520"),
    ):
        widget.psf.optics[name].value = text
    finish(widget)
    assert view.note.value.startswith("PSF: ")
    assert not any(picture.pixmap().isNull() for picture in view.pictures.values())
    widget.psf.voxel.value = "0.6 0.05 0.05"
    finish(widget)
    assert view.note.value.startswith("Sampled too coarsely along z:")
