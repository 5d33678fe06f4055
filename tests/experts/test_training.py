"""The slopes of training against finite differences, and whole short runs."""

from dataclasses import replace

import imageio.v3 as imageio
import numpy as np
import pytest
from skimage import data

import napari_foe as foe
from napari_foe.cli.main import main
from napari_foe.training import fitting
from napari_foe.training import parameters as space
from napari_foe.training.loss import loss_and_slopes

from common import noisy, photograph, psnr

IMAGES = [data.coins()[top : top + 90, 100:200] for top in (0, 100, 200)]
SMALL = foe.Training(steps=120, size=3, filters=6, curvature=30)


@pytest.mark.parametrize("name", ["shapes", "log_norms", "log_alpha", "root_pooling"])
def test_slopes_match_finite_differences(name):
    first = space.first_model(3, 4, True, np.random.default_rng(0))
    parameters, clean = space.constrained(space.parameters_of(first), 4), photograph(40) / 40

    def loss(values):
        return loss_and_slopes(space.model_of(values), clean, noisy(clean, 1), 40)

    slope = space.pull_back(parameters, loss(parameters)[1])[name]
    nudge = 0.02 * slope / np.linalg.norm(slope)
    up, down = (loss(parameters | {name: parameters[name] + d})[0] for d in (nudge, -nudge))
    assert (up - down) / 0.04 == pytest.approx(np.linalg.norm(slope), rel=0.05)


def test_training_improves_on_an_unseen_image():
    clean = photograph(128)
    models = [foe.train(IMAGES, replace(SMALL, steps=n), progress=False) for n in (1, 120)]
    before, after = (psnr(foe.denoise(noisy(clean, 25), 25, model=m), clean) for m in models)
    assert after > before + 0.3
    assert models[1].curvature <= 30.001


def test_a_resumed_run_ends_as_an_unbroken_one(tmp_path, monkeypatch):
    def break_in(adam, *arguments):
        if adam.step == 70:
            raise KeyboardInterrupt
        step(adam, *arguments)

    step, options = fitting._step, {"checkpoint": tmp_path / "state", "progress": False}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(fitting, "_step", break_in)
        foe.train(IMAGES, SMALL, **options)
    with pytest.raises(ValueError, match="other settings"):
        foe.train(IMAGES, replace(SMALL, seed=1), **options)
    resumed, unbroken = foe.train(IMAGES, SMALL, **options), foe.train(IMAGES, SMALL)
    np.testing.assert_allclose(resumed.filters, unbroken.filters, atol=1e-6)


def test_the_command_fine_tunes_and_keeps_an_existing_file(tmp_path, capsys):
    for index, image in enumerate(IMAGES):
        imageio.imwrite(tmp_path / f"{index}.png", image)
    output = tmp_path / "mine.json"
    command = ["train", str(tmp_path), "-o", str(output), "--start", "fast", "--steps", "3"]
    assert main(command) == 0
    assert "validation PSNR" in capsys.readouterr().err
    assert foe.load_model(output).filters.shape == foe.load_model("fast").filters.shape
    assert main(command) == 2


@pytest.mark.parametrize(
    ("images", "message"),
    [([], "two clean planes"), ([np.ones((9, 9))], "at least"), (np.ones((2, 60, 60)), "flat")],
)
def test_useless_images_are_refused(images, message):
    with pytest.raises(ValueError, match=message):
        foe.train(images, SMALL)
