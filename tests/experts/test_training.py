"""The gradients of training against finite differences, and whole short runs."""

import json
import shutil
from dataclasses import replace

import imageio.v3 as imageio
import numpy as np
import pytest
import tifffile
from skimage import data

import napari_foe as foe
from napari_foe.cli.main import main
from napari_foe.experts.kernels.folding import atoms_of
from napari_foe.experts.tuning import statistics
from napari_foe.training import descent
from napari_foe.training import parameters as space
from napari_foe.training.crops import Crop
from napari_foe.training.first_models import first_model, first_tuning
from napari_foe.training.loss import loss_and_gradient
from napari_foe.training.symmetry import mirrors_of

from common import ROOT, noisy, photograph, psnr

IMAGES = [data.coins()[top : top + 90, 100:200] for top in (0, 100, 200)]
SMALL = foe.Training(steps=60, size=3, filters=6, curvature=30)


@pytest.mark.parametrize("linked", [False, True], ids=["planes", "stacks"])
@pytest.mark.parametrize(
    "names",
    ["shapes", "log_norms", "log_alpha", "root_pooling", ("inputs", "biases", "outputs")],
    ids=str,
)
def test_the_gradient_along_random_directions_with_the_real_settings(names, linked):
    """The descent is short and the Hessian is damped, so it is close to the slope, but not equal."""
    random, model, clean = np.random.default_rng(0), foe.load_model("fast"), photograph(48) / 30
    if linked:
        model, clean = model.stack, np.stack([clean[t : t + 32, :32] for t in range(6)])
    image, cap = noisy(clean, 1), model.tuning.curvature
    crop, start = Crop(image, clean, statistics([image], linked), 0.1), space.parameters_of(model)
    gradient, slopes = loss_and_gradient(start, crop, cap)[1], []
    for _ in range(12):
        # A link that is left out has a gradient only so that it can return.
        nudge = {
            name: random.normal(0, 0.01, each.shape) * (start[name] if "root" in name else 1)
            for name, each in gradient.items()
            if name.startswith(names)
        }
        up, down = (
            loss_and_gradient(
                start | {k: start[k] + sign * d for k, d in nudge.items()}, crop, cap
            )[0]
            for sign in (1, -1)
        )
        slopes.append(((up - down) / 2, sum(np.vdot(gradient[k], d) for k, d in nudge.items())))
    measured, predicted = np.transpose(slopes)
    assert np.linalg.norm(predicted - measured) < 0.45 * np.linalg.norm(measured)


@pytest.mark.parametrize("shape", [(3, 3), (3, 2, 2)], ids=str)
@pytest.mark.parametrize(
    "name", ["shapes", "log_norms/1", "log_alpha/2", "root_pooling", "inputs", "biases", "outputs"]
)
def test_at_a_true_minimum_the_gradient_is_exact(name, shape, monkeypatch):
    monkeypatch.setattr("napari_foe.training.loss.settling_steps", lambda *_: 40)
    monkeypatch.setattr("napari_foe.training.loss._DAMPING", 0)
    monkeypatch.setattr("napari_foe.experts.linear.chebyshev.WARM_UPS", {50.0: ()})
    random, clean = np.random.default_rng(0), photograph(40) / 40
    clean = clean if len(shape) == 2 else np.stack([clean[t : t + 24, :24] for t in range(3)])
    model = first_model(shape, 4, True, 3, random).capped(2)
    measured = random.normal(size=(2, 15 if len(shape) == 2 else 39))
    parameters = space.parameters_of(
        replace(model, tuning=first_tuning(model, measured, 99, random))
    )
    parameters["outputs"] = random.normal(0, 0.05, parameters["outputs"].shape)
    crop = Crop(noisy(clean, 1), clean, measured[0], 0.1)
    gradient = loss_and_gradient(parameters, crop, 99)[1][name]
    nudge = 0.04 * gradient / np.linalg.norm(gradient)
    up, down = (
        loss_and_gradient(parameters | {name: parameters[name] + d}, crop, 99)[0]
        for d in (nudge, -nudge)
    )
    assert (up - down) / 0.08 == pytest.approx(np.linalg.norm(gradient), rel=0.05)


def test_training_tunes_a_prior_as_denoising_does():
    model, measured = foe.load_model("default"), statistics([noisy(photograph(64) / 20, 1)], False)
    expected = model.multiplied(model.factors(measured)).banks
    for bank, other in zip(
        space.banks_of(space.parameters_of(model), measured), expected, strict=True
    ):
        np.testing.assert_allclose(bank.filters, other.filters, atol=1e-3)
        np.testing.assert_allclose(bank.alpha, other.alpha, rtol=1e-6)


def test_training_improves_on_an_unseen_image():
    clean = photograph(128)
    models = [foe.train(IMAGES, replace(SMALL, steps=n), progress=False) for n in (1, 60)]
    before, after = (psnr(foe.denoise(noisy(clean, 25), 25, model=m), clean) for m in models)
    assert after > before + 0.3
    assert models[1].tuned(np.zeros(15)).curvature <= 30.001


@pytest.mark.parametrize("name", ["default", "fast"])
def test_a_fine_tuned_model_keeps_its_symmetry_and_its_quick_kernels(name):
    start = foe.load_model(name)
    stacks = [np.stack([image[t : t + 60, :60] for t in range(4)]) for image in IMAGES]
    model = foe.train(stacks, foe.Training(steps=2), start=name, progress=False)
    for before, after in ((start, model), (start.stack, model.stack)):
        for old, new in zip(before.banks, after.banks, strict=True):
            assert atoms_of(old) and atoms_of(new)
            assert np.count_nonzero(new.pooling) <= np.count_nonzero(old.pooling) + 8
        image = noisy(stacks[0][..., :32, :32] / 20, 1)
        energies = [
            foe.FoEProblem(each, after, 1).energy(each)
            for each in (image, image[::-1], image[..., ::-1], np.rot90(image, 1, (1, 2)))
        ]
        np.testing.assert_allclose(energies, energies[0], rtol=1e-5)


def test_twin_experts_do_not_hide_the_symmetry():
    model = first_model((5, 5), 7, True, 1, np.random.default_rng(0))
    twins = foe.Model(model.filters, np.tile(model.alpha, 2), np.tile(model.pooling, (2, 1)))
    mirrors = mirrors_of(twins)
    assert len(mirrors) == 3
    for [mirror] in mirrors:
        assert (mirror.experts[mirror.experts] == np.arange(len(twins.alpha))).all()


def test_a_resumed_run_ends_as_an_unbroken_one(tmp_path, monkeypatch):
    def break_in(self, *arguments):
        if self.adam.step == 55:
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
    shutil.copy(
        ROOT / "tests" / "stored" / "checkpoint-1-resumable.json", path := tmp_path / "state"
    )
    stored = json.loads(path.read_text())["parameters"]
    model = foe.train(IMAGES, foe.Training(52, 2, 2), checkpoint=path, progress=False)
    assert not model.coarser
    assert np.vdot(space.parameters_of(model)["shapes"], stored["shapes"]) / 2 > 0.95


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
    [([], "two clean planes"), ([np.ones((9, 9))], "at least"), (np.ones((2, 60, 60)), "flat")],
)
def test_useless_images_are_refused(images, message):
    with pytest.raises(ValueError, match=message):
        foe.train(images, SMALL)
