"""Training a model on clean images: its prior for planes, and the one for stacks."""

import hashlib
from collections.abc import Generator, Mapping
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from napari_foe._utils.checks import real_array
from napari_foe._utils.hints import Values
from napari_foe._utils.storage import PathLike
from napari_foe.experts.denoising import in_sigma_units
from napari_foe.experts.model import Model
from napari_foe.experts.model_files import load_model, name_of
from napari_foe.training.options import Training, TrainingProgress, require_torch

#: The minimum side of a plane, and of the planes of a stack, by the number of axes.
_MIN_SIDES = {2: 56, 3: 40}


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
    require_torch()
    from napari_foe.training.clean import trained

    arrays = [checked(name, image) for name, image in images.items()]
    sets = {
        "planes": [plane for array in arrays for plane in array.reshape(-1, *array.shape[-2:])],
        "stacks": [array for array in arrays if array.ndim == 3 and len(array) > 1],
    }
    sets = {kind: [each for each in own if np.ptp(each)] for kind, own in sets.items()}
    if not sets["planes"]:
        raise ValueError("images must hold at least one clean plane that is not flat.")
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
        run = asdict(training) | {
            "images": _digest(sets[kind]),
            "first": first and _digest([first.filters]),
        }
        for share, message, model in trained(sets[kind], training, first, path, run):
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
        or min(array.shape[-2:]) < _MIN_SIDES[array.ndim]
        or not np.isfinite(array).all()
    ):
        raise ValueError(
            f"{name}, of shape {array.shape}, must be a plane of at least {_MIN_SIDES[2]}² pixels "
            f"or a stack of at least {_MIN_SIDES[3]}², with no NaN or infinity."
        )
    return array


def _digest(images: list[Values]) -> str:
    digest = hashlib.sha256()
    for image in images:
        digest.update(image[..., ::5, ::5].astype(np.float64).tobytes())
    return digest.hexdigest()
