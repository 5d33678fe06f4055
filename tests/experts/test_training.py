"""The gradients of training against finite differences, and whole short runs."""

import json
import shutil
from dataclasses import replace

import imageio.v3 as imageio
import numpy as np
import pytest
import tifffile
import torch
from skimage import data

import napari_foe as foe
from napari_foe.cli.main import main
from napari_foe.training import descent
from napari_foe.training.energy import Energy, TorchPrior
from napari_foe.training.first_models import first_model
from napari_foe.training.muon import Muon
from napari_foe.training.simulator.examples import unplanted

from common import ROOT, noisy, photograph, psnr, python

IMAGES = [data.coins()[top : top + 90, 100:200] for top in (0, 100, 200)]
STORED = ROOT / "tests" / "stored"
SMALL = foe.Training(steps=60, size=3, filters=6, curvature=30)


@pytest.fixture(autouse=True)
def one_thread():
    """Beside another test's process, PyTorch's threads would spin while they wait for each other."""
    with foe.threads(1):
        yield


@pytest.mark.parametrize("shape", [(3, 3), (2, 2), (3, 3, 3)], ids=str)
@pytest.mark.parametrize("sizes", [None, ((8, 8), (2, 1))], ids=["unguided", "guided"])
def test_the_implicit_gradient_is_that_of_finite_differences(shape, sizes, monkeypatch):
    monkeypatch.setattr("napari_foe.training.energy._SOFT_MAXIMUM", np.inf)
    prior = TorchPrior(first_model(np.random.default_rng(0), shape, 4, sizes), 8).eval()
    clean = np.float32([photograph(48)[t : t + 25, :30] / 40 for t in range(4 if shape[2:] else 1)])
    batch = descent.tensors([unplanted(np.float32(noisy(clean, 1)), clean)])

    def solved():
        energy = Energy(prior, batch.noisy, batch.trust)
        for _ in range(4):
            energy.start = energy.minimum(20)
        return energy, (energy.start - batch.clean)

    energy, error = solved()
    energy.surrogate(energy.start, 2 * error, 30).backward()
    groups = [list(prior.banks.parameters()), list(prior.layers.parameters()) if sizes else []]
    for group in filter(None, ([p for p in each if p.requires_grad] for each in groups)):
        norm, losses = torch.nn.utils.get_total_norm([p.grad for p in group]).item(), []
        for nudge in (0.003, -0.006, 0.003):
            for each in group:
                each.data += nudge / norm * each.grad
            losses.append(solved()[1].square().sum().item())
        assert (losses[0] - losses[1]) / 0.006 == pytest.approx(norm, rel=0.05)


@pytest.mark.parametrize("name", ["fast", "model-2.json"])
def test_our_kernels_and_pytorch_multiply_by_the_same_hessian(name):
    model = foe.load_model(name if name == "fast" else STORED / name)
    for prior, shape in ((model, (2, 1, 21, 30)), (model.stack, (2, 4, 18, 23))):
        image = torch.tensor(noisy(np.zeros(shape), 1)).float()
        energy = Energy(TorchPrior(prior), image, torch.ones(shape))
        compiled, energy._hessian = energy.minimum(5), None
        np.testing.assert_allclose(compiled, energy.minimum(5), atol=1e-4)


def test_lost_light_and_specks_cost_more_than_their_squared_error():
    spot = np.pad(np.ones((1, 2, 2), "f4") / 2, [(0, 0), (9, 9), (9, 9)])
    plain = unplanted(10 * spot, 10 * spot)
    planted = plain._replace(patterns=spot, labels=np.uint8(spot > 0))
    batch = descent.tensors([plain, planted, unplanted(0 * spot, 0 * spot)])
    faded, lost, drawn = descent.picture_loss(
        torch.tensor(np.array([8 * spot, 8 * spot, 2 * spot])), batch
    )
    assert faded == pytest.approx(np.log(4 / 400 + descent._FLOOR), abs=0.01)
    assert min(lost, drawn) > faded + 1


def test_training_improves_on_an_unseen_image():
    clean = photograph(128)
    models = [foe.train(IMAGES, replace(SMALL, steps=n), progress=False) for n in (1, 60)]
    before, after = (psnr(foe.denoise(noisy(clean, 25), 25, model=m), clean) for m in models)
    assert after > before + 0.3
    assert models[1].peak_curvature <= 30.01


@pytest.mark.parametrize("name", ["default", "small-3x3", STORED / "model-2.json"], ids=str)
def test_a_little_fine_tuning_changes_a_model_a_little(name):
    start, stacks = (
        foe.load_model(name),
        [np.stack([e[t : t + 60, :60] for t in range(4)]) for e in IMAGES],
    )
    model, image = (
        foe.train(stacks, foe.Training(2), start=name, progress=False),
        noisy(stacks[0], 20),
    )
    before, after = (
        foe.denoise(image[0], 20, model=m) for m in (replace(start, tuning=None), model)
    )
    assert psnr(after, stacks[0][0]) > psnr(before, stacks[0][0]) - 0.3
    assert model.stack.depth == 3 and bool(model.guide) == bool(start.guide)


def test_all_but_training_works_without_pytorch():
    code = """
import sys; sys.modules["torch"] = None
import napari_foe as foe, napari_foe.cli.main, napari_foe.widgets.denoise.widget
image = foe.denoise(foe.samples.micrograph()[1][:64, :64])
for learn in (foe.train, foe.adapt):
    try:
        learn([image])
    except ImportError as error:
        print(error)
"""
    assert python(code).count('pip install "napari-foe[train]"') == 2


def test_a_resumed_run_ends_as_an_unbroken_one(tmp_path, monkeypatch):
    def break_in(self, *arguments):
        if self.steps == 55:
            raise KeyboardInterrupt
        step(self, *arguments)

    step, options = descent.Descent.step, {"checkpoint": tmp_path / "state", "progress": False}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(descent.Descent, "step", break_in)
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


def test_a_checkpoint_of_version_1_resumes(tmp_path):
    shutil.copy(STORED / "checkpoint-1-resumable.json", path := tmp_path / "state")
    stored = np.array(json.loads(path.read_text())["parameters"]["shapes"])
    model = foe.train(IMAGES, foe.Training(52, 2, 2), checkpoint=path, progress=False)
    shapes = model.filters / np.linalg.norm(model.filters, axis=(1, 2), keepdims=True)
    assert not model.coarser and np.vdot(shapes, stored) / 2 > 0.95


def test_a_checkpoint_of_version_3_resumes(tmp_path):
    shutil.copy(STORED / "checkpoint-3.json", path := tmp_path / "state")
    model = foe.train(IMAGES, foe.Training(52, 2, 2, False), checkpoint=path, progress=False)
    np.testing.assert_allclose(
        model.filters, json.loads(path.read_text())["best"]["filters"], atol=0.2
    )


def test_images_of_mixed_depth_train_as_either_does():
    training = replace(SMALL, steps=5)
    mixed = [
        image.astype("u2") * factor for image, factor in zip(IMAGES, (1, 256, 16), strict=True)
    ]
    first, second = (foe.train(each, training, progress=False) for each in (IMAGES, mixed))
    np.testing.assert_allclose(first.filters, second.filters, atol=1e-3)


def test_the_command_takes_stacks_records_their_names_and_names_a_bad_file(tmp_path, capsys):
    for index, image in enumerate(IMAGES):
        stack = np.stack([image[t : t + 60, :60] for t in range(5)])
        tifffile.imwrite(tmp_path / f"{index}.tif", stack, imagej=True, metadata={"axes": "ZYX"})
    command = ["train", str(tmp_path), "-o", str(tmp_path / "mine.json"), "--steps", "2"]
    assert main([*command, "--size", "3", "--filters", "4"]) == 0
    model = foe.load_model(tmp_path / "mine.json")
    assert model.stack.filters.shape == (5, 3, 3, 3)
    assert model.stack.origin["data"]["names"] == ["0.tif", "1.tif", "2.tif"]
    assert (model.origin["options"]["steps"], model.origin["start"]) == (2, None)
    imageio.imwrite(tmp_path / "tiny.png", IMAGES[0][:9])
    assert main([*command, "--overwrite"]) == 2
    assert "tiny.png" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("images", "message"),
    [([], "clean plane"), ([np.ones((9, 9))], "at least"), (np.ones((2, 60, 60)), "flat")],
)
def test_useless_images_are_refused(images, message):
    with pytest.raises(ValueError, match=message):
        foe.train(images, SMALL)


@pytest.mark.parametrize("shape", [(12, 40), (40, 12)])
def test_muon_takes_the_steps_of_pytorchs_own(shape):
    torch.manual_seed(0)
    ours, theirs = (torch.ones(shape, requires_grad=True) for _ in range(2))
    optimisers = Muon([ours], 0.1), torch.optim.Muon([theirs], 0.1, 0.03, 0.93)
    for _ in range(4):
        ours.grad = theirs.grad = torch.randn(shape)
        for optimiser in optimisers:
            optimiser.step()
    assert (ours - theirs).norm() < 0.03 * (theirs - 1).norm()
