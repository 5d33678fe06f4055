"""Finding, reading and writing models."""

import os
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from napari_foe._utils.hints import Doubles
from napari_foe._utils.storage import PathLike, read_record, write_record
from napari_foe.experts.bank import FilterBank, check_limits
from napari_foe.experts.model import Model, model_from_fields

SHIPPED = ("default", "fast", "small-3x3", "small-2x2")
ROTH_ADDRESS = "https://raw.githubusercontent.com/ceres-solver/ceres-solver/2.2.0/data/"
ROTH_HASHES = {
    "roth-2x2": "b05581ccdf89946e8ad24a9459c3d28e652c08d7ab7f6c8e9f5ccd5fe14fa117",
    "roth-3x3": "7f5c37342406c77b02b7b283bdcfafa21d5ce5b7529cb544048a421eb1c75d69",
    "roth-5x5": "ad85b5fbf567ffd65ef6225ab9a4c5891d6c705b5bae0f5a9d5a72ceee752491",
}
MODEL_NAMES = (*SHIPPED, *ROTH_HASHES)

_VERSION = 3
_LARGEST_FILE = 64_000_000


def load_model(model: Model | PathLike = "default") -> Model:
    """Return the model with this name, or in this file. Loading never runs code.

    Parameters
    ----------
    model
        "default", "fast", "small-3x3" or "small-2x2", which come with the package; "roth-2x2",
        "roth-3x3" or "roth-5x5", which are downloaded once; or the path of a ``.foe`` file, or of a
        file from `save_model`. A `Model` is returned as it is.
    """
    if isinstance(model, Model):
        return model
    if not isinstance(model, str | os.PathLike):
        raise TypeError(f"model must be a name, a path or a Model, not {model!r}.")
    if model in SHIPPED:
        return _shipped(str(model))
    path = _download(str(model)) if model in ROTH_HASHES else Path(model).expanduser()
    if not path.is_file():
        raise ValueError(
            f"model {str(model)!r} is neither a file nor one of {', '.join(MODEL_NAMES)}."
        )
    if path.stat().st_size > _LARGEST_FILE:
        raise ValueError(f"{path} is over {_LARGEST_FILE / 1e6:.0f} MB: too large to be a model.")
    return _read_foe(path) if path.suffix.lower() == ".foe" else _read_json(path)


def name_of(model: Model | PathLike) -> str:
    """Return how to refer to a model in a record, without the folders of one computer."""
    return repr(model) if isinstance(model, Model) else Path(model).name


def save_model(model: Model, path: PathLike) -> None:
    """Write `model` as a JSON file that `load_model` and the widget read."""
    check_model_path(path)
    write_record(path, "model", _VERSION, model_fields(model))


def check_model_path(path: PathLike) -> None:
    """Refuse a name under which a saved model would not load again."""
    if Path(path).suffix.lower() == ".foe":
        raise ValueError(f"{path}: the .foe format cannot hold our models. Use the suffix .json.")


def model_fields(model: Model) -> dict[str, Any]:
    """Return `model` as plain lists. What a model of format version 1 cannot have may be absent."""
    fields = {"units": model.units, **_bank_fields(model)}
    if model.coarser:
        fields["coarser"] = [_bank_fields(bank) for bank in model.coarser]
    if model.tuning is not None:
        fields["tuning"] = {name: np.asarray(v).tolist() for name, v in vars(model.tuning).items()}
    if model.guide is not None:
        fields["guide"] = model.guide.record()
    if model.stack is not None:
        fields["stack"] = model_fields(model.stack)
    if model.origin is not None:
        fields["origin"] = dict(model.origin)
    return fields


def _bank_fields(bank: FilterBank) -> dict[str, object]:
    return {
        "alpha": bank.alpha.tolist(),
        "filters": bank.filters.tolist(),
        "pooling": None if bank.pooling is None else bank.pooling.tolist(),
    }


@cache
def _shipped(name: str) -> Model:
    return _read_json(Path(__file__).with_name("models") / f"{name}.json")


def _download(name: str) -> Path:
    import pooch

    file = f"{name.removeprefix('roth-')}.foe"
    folder = Path(os.environ.get("NAPARI_FOE_CACHE") or pooch.os_cache("napari-foe"))
    try:
        return Path(pooch.retrieve(ROTH_ADDRESS + file, ROTH_HASHES[name], file, folder))
    except (OSError, ValueError) as error:
        raise ValueError(
            f"model {name!r} could not be downloaded. Fetch {ROTH_ADDRESS}{file} yourself, and "
            f"save it as {folder / file}. The cause: {error}"
        ) from error


def _read_json(path: Path) -> Model:
    fields = read_record(path, "model", _VERSION)
    try:
        return model_from_fields(fields)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path} is not a valid model: {error}") from None


def _read_foe(path: Path) -> Model:
    try:
        return _parse_foe(np.array(path.read_text(encoding="utf-8-sig").split(), float))
    except ValueError as error:
        raise ValueError(f"{path} is not a valid .foe file: {error}") from None


def _parse_foe(numbers: Doubles) -> Model:
    """Read m and K, m² column offsets, m² row offsets, K weights, and K filters."""
    if len(numbers) < 2 or not all(number.is_integer() for number in numbers[:2]):
        raise ValueError("it must begin with two whole numbers, the filters' size and count.")
    size, count = map(int, numbers[:2])
    check_limits(size, count)
    ends = np.cumsum([2, size**2, size**2, count, count * size**2])
    if len(numbers) != ends[-1]:
        raise ValueError(
            f"{count} filters of {size}×{size} take {ends[-1]} numbers, but it has {len(numbers)}."
            + (" It may have been cut off." if len(numbers) < ends[-1] else "")
        )
    _, columns, rows, alpha, coefficients = np.split(numbers, ends[:-1])
    if set(zip(rows, columns, strict=True)) != set(np.ndindex(size, size)):
        raise ValueError(f"its offsets must name each pixel of a {size}×{size} patch once.")
    filters = np.empty((count, size, size))
    filters[:, rows.astype(int), columns.astype(int)] = coefficients.reshape(count, -1)
    return Model(filters, alpha, units="8-bit")
