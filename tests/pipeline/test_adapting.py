"""Adapting a model to noisy images alone."""

import itertools
from types import SimpleNamespace

import imageio.v3 as imageio
import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter

import napari_foe as foe
from napari_foe.cli.main import main
from napari_foe.training import adapting
from napari_foe.training.descent import tensors

from common import noisy, photograph, rms

ROWS, COLUMNS = np.mgrid[:192, :192]
LATTICE = 20 * (np.cos(1.1 * ROWS + 0.4 * COLUMNS) + np.cos(0.3 * ROWS - 1.2 * COLUMNS))


@pytest.fixture(autouse=True)
def _a_second_a_step(monkeypatch):
    """Make the clock count steps, so that no result depends on the computer's speed."""
    monkeypatch.setattr(adapting, "time", SimpleNamespace(perf_counter=itertools.count().__next__))
    with foe.threads(1):  # PyTorch's threads spin while another test holds a core
        yield


def test_a_lattice_gains_and_the_model_says_where_it_came_from():
    image = noisy(LATTICE, 25)
    model = foe.adapt(image, 160, "fast")
    before, after = (rms(foe.denoise(image, 25, model=m), LATTICE) for m in ("fast", model))
    assert 20 * np.log10(before / after) > 1
    assert model.origin["start"]["name"] == "fast"
    assert model.stack is foe.load_model("fast").stack


def test_the_start_comes_back_if_held_out_pixels_do_not_gain(monkeypatch):
    monkeypatch.setattr(adapting, "_RATE", 1.0)
    assert foe.adapt([noisy(photograph(160), 25)], 15, "fast") is foe.load_model("fast")


@pytest.mark.parametrize(("doubt", "kept"), [(0.2, True), (0.1, False)])
def test_a_gain_within_three_standard_errors_does_not_count(monkeypatch, doubt, kept):
    monkeypatch.setattr(adapting, "held_out_gain", lambda *_: (0.5, doubt))
    assert (foe.adapt([noisy(photograph(160), 25)], 1, "fast") is foe.load_model("fast")) == kept


def test_the_held_out_gain_is_the_true_gain():
    clean = gaussian_filter(photograph(), 1) / 25
    image = noisy(clean, 1)
    batch = tensors(adapting.recorrupted(adapting.tiles_of([image]), np.random.default_rng(0)))
    results = [torch.tensor(gaussian_filter(batch.noisy, w, axes=(2, 3))) for w in (0.6, 1.4)]
    true = [rms(gaussian_filter(image, width), clean) ** 2 for width in (0.6, 1.4)]
    passed = 1 / (2 * np.pi * 1.4**2)  # of the noise, by the second blur
    gain = adapting.held_out_gain(batch, *results)[0]
    assert passed * (10 ** (gain / 10) - 1) == pytest.approx(true[0] - true[1], rel=0.2)


def test_the_command(tmp_path, capsys):
    imageio.imwrite(tmp_path / "a.png", noisy(photograph(128), 20).clip(0, 255).astype("u1"))
    command = ["train", str(tmp_path), "--noisy", "-o", str(tmp_path / "mine.json")]
    assert main([*command, "--steps", "5"]) == 2
    assert "--steps does not go with --noisy" in capsys.readouterr().err
    assert main([*command, "--seconds", "4", "--start", "fast"]) == 0
    assert "starting model is kept" in capsys.readouterr().err
    assert (foe.load_model(tmp_path / "mine.json").filters == foe.load_model("fast").filters).all()


@pytest.mark.parametrize(
    ("images", "message"),
    [(np.zeros((99, 99)), "no noise"), (noisy(np.zeros((30, 30)), 1), "at least")],
)
def test_useless_images_are_refused(images, message):
    with pytest.raises(ValueError, match=message):
        foe.adapt(images)
