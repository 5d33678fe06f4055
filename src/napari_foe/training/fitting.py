"""The loop that trains a model on clean images."""

import hashlib
import math
from collections.abc import Generator, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import ThreadpoolController

from napari_foe._utils.checks import real_array, whole_number
from napari_foe._utils.hints import Values
from napari_foe._utils.storage import PathLike
from napari_foe.experts.bank import DEPTH
from napari_foe.experts.denoising import in_sigma_units
from napari_foe.experts.model import MAX_SCALES, Model
from napari_foe.experts.model_files import load_model, name_of
from napari_foe.training import parameters as space
from napari_foe.training.adam import Adam
from napari_foe.training.crops import SIDE, CleanCrops, Crop
from napari_foe.training.descent import Descent, denoised, schedule
from napari_foe.training.first_models import first_model, first_tuning
from napari_foe.training.options import LARGEST_SIZE, Training
from napari_foe.training.symmetry import mirrors_of, symmetrised

_STEPS_A_CHECKPOINT = 50
_VALIDATIONS = 10
#: An earlier model that validates better than the last one by less than this many dB was lucky.
_CHANCE = 0.15
#: The number of crops whose mean statistics a new tuning is centred on.
_CENTRING_CROPS = 40


class TrainingProgress(NamedTuple):
    """How far training has come. The last has a `share` of 1, and the finished model."""

    share: float
    message: str
    model: Model | None = None


def checkpoints(path: PathLike) -> dict[str, Path]:
    """Return the checkpoint of each prior, for a run whose checkpoint is called `path`."""
    return {"planes": Path(path), "stacks": Path(f"{path}.stacks")}


def training_steps(
    images: Mapping[str, ArrayLike],
    training: Training,
    start: Model | PathLike | None = None,
    checkpoint: PathLike | None = None,
) -> Generator[TrainingProgress, None, None]:
    """Train on clean planes and stacks, by name, and yield after every step. See `train`."""
    arrays = [checked(name, image) for name, image in images.items()]
    sets = {
        "planes": [plane for array in arrays for plane in array.reshape(-1, *array.shape[-2:])],
        "stacks": [array for array in arrays if array.ndim == 3 and len(array) > 1],
    }
    base = None if start is None else in_sigma_units(load_model(start))
    if training.priors == "stacks" and (base is None or not sets["stacks"]):
        raise ValueError(
            'priors="stacks" needs stacks among the images, and a model to start from.'
        )
    kinds = (
        ["planes", "stacks"][: 1 + bool(sets["stacks"])]
        if training.priors == "all"
        else [training.priors]
    )
    priors = {"planes": base, "stacks": base and base.stack}
    for index, kind in enumerate(kinds):
        path = None if checkpoint is None else checkpoints(checkpoint)[kind]
        first = priors[kind]
        origin = {
            "data": {
                "names": list(images)[:100],
                kind: len(sets[kind]),
                "sha256": _digest(sets[kind]),
            },
            "options": asdict(training),
            "start": start and first and {"name": name_of(start), "origin": first.origin},
        }
        for share, message, model in _train(sets[kind], training, first, path):
            if model:
                priors[kind] = replace(model, origin=origin)
            else:
                yield TrainingProgress((index + share) / len(kinds), f"Prior for {kind}: {message}")
    assert priors["planes"] is not None
    yield TrainingProgress(
        1.0, f"Trained: {message}", replace(priors["planes"], stack=priors["stacks"])
    )


def checked(name: str, image: ArrayLike) -> Values:
    """Return a plane or a stack that is fit to train on."""
    array = real_array(name, image)
    if (
        array.ndim not in (2, 3)
        or min(array.shape[-2:]) < _least_side(array.ndim)
        or not np.isfinite(array).all()
    ):
        raise ValueError(
            f"{name}, of shape {array.shape}, must be a plane of at least {SIDE}×{SIDE} pixels or a "
            f"stack of at least {_least_side(3)}×{_least_side(3)}, with no NaN or infinity."
        )
    return array


def _least_side(ndim: int) -> int:
    return SIDE if ndim == 2 else 40


def _digest(images: list[Values]) -> str:
    digest = hashlib.sha256()
    for image in images:
        digest.update(image[..., ::5, ::5].astype(np.float64).tobytes())
    return digest.hexdigest()


def _first_model(crops: CleanCrops, linked: bool, training: Training) -> Model:
    random, size, count = np.random.default_rng(training.seed), training.size, training.filters
    shape: tuple[int, ...] = (size, size)
    if linked:
        shape, count = (DEPTH, *[max(size - 2, min(size, 3))] * 2), count + count // 4
    model = first_model(shape, count, training.pooled, MAX_SCALES if training.pooled else 1, random)
    model = model.capped(training.curvature * (0.6 if training.pooled else 1))
    if not training.pooled:
        return model
    statistics = np.array([crop.statistics for crop in crops.draw(random, _CENTRING_CROPS)])
    return replace(model, tuning=first_tuning(model, statistics, training.curvature, random))


def _gain(model: Model, crops: list[Crop]) -> float:
    """Return the mean gain in PSNR over the noisy `crops`."""
    errors = [
        np.mean((x - crop.target) ** 2)
        for x, crop in zip(denoised(model, crops), crops, strict=True)
    ]
    return float(np.mean(-10 * np.log10(errors)))


def _train(
    images: list[Values], training: Training, start: Model | None, checkpoint: Path | None
) -> Generator[TrainingProgress, None, None]:
    """Train one prior, and yield last the final one, unless another validated clearly better."""
    crops = CleanCrops(images)
    first = start or _first_model(crops, images[0].ndim == 3, training)
    whole_number("the filter size of start", first.size, least=2, most=LARGEST_SIZE)
    adam = Adam(symmetrised(space.parameters_of(first), mirrors_of(first)))
    run = {
        **asdict(training),
        "images": _digest(images),
        "first": start and _digest([start.filters]),
    }
    if checkpoint is not None and checkpoint.exists():
        adam = Adam.load(checkpoint, run)
    # A tuned prior has learned to lean on its cap, so it keeps that.
    descent = Descent(adam, crops, first.tuning.curvature if first.tuning else training.curvature)
    rate, held_out = training.rate / (4 if start else 1), crops.validation()
    if adam.best:  # resumed: score the best again, since version 1 kept a score of another kind
        adam.best_psnr = _gain(descent.model(adam.best), held_out)
    message = "starting"
    libraries = ThreadpoolController()
    while True:
        with libraries.limit(limits=1):
            last = adam.step == training.steps
            if last or adam.step % math.ceil(training.steps / _VALIDATIONS) == 0:
                gain = _gain(descent.model(), held_out)
                if gain > adam.best_psnr - last * _CHANCE:
                    adam.best, adam.best_psnr = dict(adam.parameters), gain
                message = (
                    f"validation PSNR {gain:+.2f} dB over the input, best {adam.best_psnr:+.2f}"
                )
            if last:
                break
            random = np.random.default_rng([training.seed, adam.step])
            descent.step(rate * schedule(adam.step / training.steps, adam.step), random)
        if checkpoint is not None and adam.step % _STEPS_A_CHECKPOINT == 0:
            adam.save(checkpoint, run)
        yield TrainingProgress(adam.step / training.steps, message)
    yield TrainingProgress(1.0, message, descent.model(adam.best))
