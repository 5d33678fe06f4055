"""The state of a training run as a file."""

import base64
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from napari_foe._utils.storage import PathLike, Record, read_record, write_record
from napari_foe.experts.bank import FilterBank
from napari_foe.experts.model import Model, model_from_fields
from napari_foe.experts.model_files import model_fields
from napari_foe.training.descent import Descent
from napari_foe.training.energy import TorchPrior

_VERSION = 3


def save(path: PathLike, run: Mapping[str, object], descent: Descent, best: Model) -> None:
    """Write the state of the `descent` of a training `run`, and the `best` model so far."""
    moments = [each.state_dict()["state"] for each in descent.optimisers]
    fields = {
        "run": run,
        "step": descent.steps,
        "best": model_fields(best),
        "parameters": _encoded(descent.prior.state_dict()),
        "moments": [{number: _encoded(own) for number, own in each.items()} for each in moments],
    }
    write_record(path, "checkpoint", _VERSION, fields)


def read(path: PathLike, run: Mapping[str, object]) -> Record:
    """Return the fields of a checkpoint, which must be of the same training `run`."""
    fields = read_record(path, "checkpoint", _VERSION)
    stored = dict(fields.get("run") or {})
    if stored.pop("start", None):  # version 1 had this checksum, and another default curvature
        stored.pop("curvature", None)
    if not stored or not stored.items() <= run.items():
        others = ", ".join(f"{k} {v}" for k, v in stored.items() if run.get(k) != v)
        raise ValueError(
            f"The checkpoint {path} is of a run with other settings or images ({others}). Repeat "
            "those to resume it, or delete it to start again."
        )
    return fields


def resumed(fields: Record, descent: Descent) -> tuple[Descent, Model]:
    """Return the descent that goes on from a checkpoint's `fields`, and its best model.

    A checkpoint of version 1 or 2 has other parameters than `descent`. It goes on from its model.
    """
    if "moments" not in fields:
        prior = TorchPrior(_unguided(fields["parameters"]), descent.prior.curvature)
        descent, best = Descent(prior, descent.rate), _unguided(fields["best"])
    else:
        descent.prior.load_state_dict(_decoded(fields["parameters"]))
        for optimiser, moments in zip(descent.optimisers, fields["moments"], strict=True):
            state = {int(number): _decoded(own) for number, own in moments.items()}
            optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
        best = model_from_fields(fields["best"])
    descent.steps = fields["step"]
    return descent, best


def _encoded(tensors: Mapping[str, torch.Tensor]) -> Record:
    """Return the shape of each tensor, and its float32 values as Base64 text."""
    return {
        name: [each.shape, base64.b64encode(each.numpy().astype("<f4").tobytes()).decode()]
        for name, each in tensors.items()
    }


def _decoded(record: Record) -> dict[str, torch.Tensor]:
    return {
        name: torch.tensor(np.frombuffer(base64.b64decode(text), "<f4").reshape(shape))
        for name, (shape, text) in record.items()
    }


def _unguided(parameters: Record) -> Model:
    """Return the model of a checkpoint of version 1 or 2, as it is tuned to a typical image."""
    banks = []
    for level in [name.removeprefix("shapes") for name in parameters if "shapes" in name]:
        own: dict[str, Any] = {
            name: np.array(parameters.get(name + level, 1.0))
            for name in ("shapes", "log_norms", "signs", "log_alpha", "root_pooling")
        }
        pooling = own["root_pooling"] ** 2 if own["root_pooling"].ndim else None
        alpha = own["signs"] * np.exp(own["log_alpha"])
        banks.append((own["shapes"] * np.exp(own["log_norms"]), alpha, pooling))
    return Model(*banks[0], coarser=tuple(FilterBank(*each) for each in banks[1:]))
