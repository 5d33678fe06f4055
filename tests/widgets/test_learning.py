"""Adapting and training a model from the window."""

import pytest
import tifffile

import napari_foe as foe
from napari_foe.widgets.common import runner

from common import noisy, photograph, rms

CLEAN = photograph(128)


@pytest.fixture
def gain(monkeypatch):
    """Say what the held-out pixels show, which a second of learning would leave to chance."""

    def judge(decibels):
        monkeypatch.setattr(
            "napari_foe.training.adapting.held_out_gain", lambda *_: (decibels, 0.0)
        )

    return judge


def test_adapting_chooses_a_model_that_run_uses(
    viewer, experts, press, finish, run, tmp_path, gain
):
    viewer.add_image(image := noisy(CLEAN, 20), name="cells")
    experts.settings.model.value, experts.learning.seconds.value = "small-3x3", 1
    gain(0.0)
    press(experts, "Adapt to this image")
    finish(experts)
    assert experts.settings.model.current_choice == "small-3x3"
    assert experts.status.value.endswith("the starting model is kept.")
    gain(1.0)
    press(experts, "Adapt to this image")
    assert experts.stop_button.enabled and not experts.export.save_button.enabled
    finish(experts)
    assert experts.settings.model.current_choice == "adapted to cells"
    press(experts, "Save the model…", path := tmp_path / "mine.json")
    assert rms(run(experts).data, foe.denoise(image, model=path)) < 0.01


def test_stop_keeps_the_model(viewer, experts, press, qtbot):
    viewer.add_image(noisy(CLEAN, 20))
    experts.settings.model.value = "small-3x3"
    press(experts, "Adapt to this image")
    qtbot.waitUntil(lambda: experts.progress.value > 0, timeout=90_000)
    press(experts, "Stop")
    qtbot.waitUntil(lambda: not runner._RUNS, timeout=30_000)
    assert experts.settings.model.value == "small-3x3"


@pytest.mark.parametrize("is_noisy", [False, True])
def test_training_on_a_folder(experts, press, finish, tmp_path, is_noisy, gain):
    gain(1.0)
    tifffile.imwrite(tmp_path / "a.tif", noisy(CLEAN, 20 * is_noisy).astype("f4"))
    learning, experts.settings.model.value = experts.learning, "small-3x3"
    learning.noisy.value, learning.steps.value, learning.seconds.value = is_noisy, 2, 1
    press(experts, "Train on a folder…", tmp_path)
    finish(experts)
    assert experts.settings.model.current_choice == f"trained on {tmp_path.name}"
    if not is_noisy:
        expected = foe.train(tmp_path, foe.Training(steps=2), start="small-3x3", progress=False)
        assert (experts.settings.model.value.filters == expected.filters).all()


def test_a_folder_without_images(experts, press, finish, tmp_path, errors):
    press(experts, "Train on a folder…", tmp_path)
    finish(experts)
    assert str(tmp_path) in errors.pop()
