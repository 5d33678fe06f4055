"""Every choice that `denoise` offers, with its default, and the file that keeps them."""

import inspect
import numbers
import os
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, fields, is_dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from napari_foe._utils.checks import one_of, positive, whole_number
from napari_foe._utils.storage import PathLike, read_record, write_record
from napari_foe.experts.deblurring.richardson_lucy import CountsProblem, RichardsonLucy
from napari_foe.experts.model import Model, model_from_fields
from napari_foe.experts.model_files import MODEL_NAMES, model_fields
from napari_foe.experts.problem import FoEProblem
from napari_foe.noise.kinds import STRIPES
from napari_foe.noise.model import Noise
from napari_foe.noise.surveyed import SurveyedNoise
from napari_foe.pairwise.denoising import PRIORS
from napari_foe.pairwise.priors import Prior
from napari_foe.pairwise.problem import PairwiseProblem
from napari_foe.solving import Solver
from napari_foe.solving.catalogue import SOLVERS, solver_class

Built = TypeVar("Built")

PROBLEMS = {"foe": FoEProblem, "split-moves": PairwiseProblem, "richardson-lucy": CountsProblem}
SMALLEST_TILE = 8
HOT_PIXELS = ("mend", "keep")
MOTIONS = ("auto", "none")
LINE_SHIFTS = ("remove", "keep")

_VERSION = 7
_PRIOR_TYPES = {type(prior).__name__: type(prior) for prior in PRIORS.values()}


@dataclass(frozen=True)
class Settings:
    """The arguments of `denoise` that do not describe the image. See there for their meaning.

    ``denoise(image, **settings.arguments())`` applies them. `frozen_on` is no argument: it names the
    image on which a frozen `noise` was estimated, for the methods text.

    Examples
    --------
    >>> import napari_foe as foe
    >>> settings = foe.Settings(model="fast", strength=1.2)
    >>> settings.arguments()["strength"]
    1.2
    >>> foe.Settings.from_record(settings.record()) == settings
    True
    """

    method: str = "foe"
    model: Model | PathLike = "default"
    strength: float = 1.0
    noise: Noise | Sequence[Noise] | None = None
    prior: Prior | None = None
    solver: Solver | None = None
    tile: int | None = None
    dtype: DTypeLike | None = None
    linked_axes: str | Sequence[int] = "auto"
    hot_pixels: str = "mend"
    stripes: str | None = None
    motion: str = "auto"
    frozen_on: str | None = None
    line_shift: str = "remove"

    def __post_init__(self) -> None:
        one_of("method", self.method, PROBLEMS)
        if not 1e-6 <= positive("strength", self.strength) <= 1e6:
            raise ValueError(f"strength must be from 1e-6 to 1e6, not {self.strength}.")
        if not isinstance(self.model, Model | str | os.PathLike):
            raise TypeError(f"model must be a name, a path or a Model, not {self.model!r}.")
        if isinstance(self.model, str) and self.model.lower() in MODEL_NAMES:
            vars(self)["model"] = self.model.lower()
        if not (self.prior is None or isinstance(self.prior, Prior)):
            raise TypeError(f"prior must be one of {', '.join(_PRIOR_TYPES)}, not {self.prior!r}.")
        if self.prior is not None and self.method != "split-moves":
            raise ValueError(
                'prior is for method="split-moves". The prior of method="foe" is its model.'
            )
        if self.solver is not None and not (
            isinstance(self.solver, Solver) and self.solver.solves is PROBLEMS[self.method]
        ):
            raise TypeError(f"solver must be one for method {self.method!r}, not {self.solver!r}.")
        vars(self).update(
            strength=float(self.strength), noise=_noises(self.noise), dtype=_dtype(self.dtype)
        )
        if self.tile is not None:
            vars(self)["tile"] = whole_number("tile", self.tile, least=SMALLEST_TILE)
        if not isinstance(self.frozen_on, str | None):
            raise TypeError(f"frozen_on must be a name, not {self.frozen_on!r}.")
        one_of("hot_pixels", self.hot_pixels, HOT_PIXELS)
        one_of("motion", self.motion, MOTIONS)
        one_of("line_shift", self.line_shift, LINE_SHIFTS)
        if self.stripes is not None:
            one_of("stripes", self.stripes, STRIPES)
        vars(self)["linked_axes"] = linked = _linked_axes(self.linked_axes)
        if self.method == "split-moves" and linked not in ("auto", ()):
            raise ValueError(
                f'Split moves work plane by plane. Leave out linked_axes={linked}, or use method="foe".'
            )

    def with_iterations(self, iterations: int | None) -> "Settings":
        """Return the settings with so many `iterations` of Richardson–Lucy, if any are given."""
        if iterations is None:
            return self
        if self.method != "richardson-lucy":
            raise ValueError(
                f'iterations is for the method "richardson-lucy". "{self.method}" needs none.'
            )
        return replace(self, solver=RichardsonLucy(iterations))

    def arguments(self) -> dict[str, Any]:
        """Return the settings as keyword arguments for `denoise`."""
        return {
            field.name: getattr(self, field.name)
            for field in fields(self)
            if field.name != "frozen_on"
        }

    def record(self) -> dict[str, Any]:
        """Return the settings as plain lists, dictionaries, numbers and text."""
        record = self.arguments()
        if self.frozen_on:
            record["frozen_on"] = self.frozen_on
        if isinstance(self.model, Model):
            record["model"] = model_fields(self.model)
        elif self.model not in MODEL_NAMES:
            record["model"] = str(Path(self.model).expanduser().absolute())
        if isinstance(self.noise, Sequence):
            record["noise"] = [noise.record() for noise in self.noise]
        elif self.noise is not None:
            record["noise"] = self.noise.record()
        if not isinstance(self.linked_axes, str):
            record["linked_axes"] = list(self.linked_axes)
        for name in ("prior", "solver"):
            if record[name] is not None:
                record[name] = typed_record(record[name])
        return record

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Settings":
        """Return the settings whose `record` this is."""
        values = dict(record)
        for name in ("method", "hot_pixels", "stripes", "linked_axes", "motion", "line_shift"):
            if isinstance(values.get(name), str):
                values[name] = values[name].lower()
        if isinstance(model := values.get("model"), dict):
            values["model"] = model_from_fields(model)
        if isinstance(noise := values.get("noise"), list):
            values["noise"] = [_built(SurveyedNoise, each) for each in noise]
        elif noise is not None:
            values["noise"] = _built(SurveyedNoise, noise)
        for name, kinds, find in (
            ("prior", _PRIOR_TYPES, _PRIOR_TYPES.__getitem__),
            ("solver", SOLVERS, solver_class),
        ):
            if (given := values.get(name)) is not None:
                arguments = dict(given) if isinstance(given, dict) else {"type": given}
                one_of(f"the type of {name}", kind := arguments.pop("type", None), kinds)
                values[name] = _built(find(kind), arguments)
        return _built(cls, values)

    def save(self, path: PathLike) -> None:
        """Write the settings as JSON, for `load`, the widgets and ``--settings``."""
        write_record(path, "settings", _VERSION, self.record())

    @classmethod
    def load(cls, path: PathLike) -> "Settings":
        """Read settings from `save`. Loading never runs code."""
        record = read_record(path, "settings", _VERSION)
        try:
            return cls.from_record(record)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{path} does not hold valid settings: {error}") from None


def typed_record(choice: Prior | Solver) -> dict[str, object]:
    """Return the type and the fields of a prior or a solver."""
    return {"type": type(choice).__name__, **(asdict(choice) if is_dataclass(choice) else {})}


def _built(kind: Callable[..., Built], record: object) -> Built:
    """Return a `kind` made from a `record` of its arguments, which a person may have edited."""
    keys = inspect.signature(kind).parameters
    listed = f"{kind.__name__.removeprefix('Surveyed')} has the keys {', '.join(keys)}"
    if not isinstance(record, dict):
        raise TypeError(f"{listed}, in braces, and cannot be {record!r}.")
    if unknown := [key for key in record if key not in keys]:
        raise ValueError(f"{listed}, and no {unknown[0]!r}.")
    if missing := [k for k, key in keys.items() if key.default is key.empty and k not in record]:
        raise ValueError(f"{listed}, and needs {missing[0]!r}.")
    return kind(**{key: _whole(value) for key, value in record.items()})


def _whole(value: object) -> object:
    """Return 256 for 256.0, in a list too: JSON does not tell them apart."""
    if isinstance(value, list):
        return list(map(_whole, value))
    return (
        int(value)
        if isinstance(value, float) and value.is_integer() and abs(value) < 1e9
        else value
    )


def _noises(noise: object) -> Noise | tuple[Noise, ...] | None:
    if noise is None or isinstance(noise, Noise):
        return noise
    if isinstance(noise, list | tuple) and noise and all(isinstance(n, Noise) for n in noise):
        return tuple(noise)
    raise TypeError(
        f"noise must come from estimate_noise(), or be a Noise, or one for each channel, not "
        f"{noise!r}. For a plain number, use sigma."
    )


def _linked_axes(axes: object) -> str | tuple[int, ...]:
    if isinstance(axes, str) and axes == "auto":
        return axes
    if isinstance(axes, numbers.Integral):
        axes = [axes]
    if not isinstance(axes, list | tuple | range):
        raise TypeError(
            f'linked_axes must be "auto", axes such as (0,), or () for none, not {axes!r}.'
        )
    return tuple(whole_number("linked_axes", axis, least=-64, most=63) for axis in axes)


def _dtype(dtype: DTypeLike | None) -> str | None:
    if dtype is None:
        return None
    try:
        kind = np.dtype(dtype)
    except (TypeError, ValueError, SyntaxError):
        kind = np.dtype(object)
    if kind.kind not in "iuf":
        raise TypeError(f"dtype must be an integer or floating-point type, not {dtype!r}.")
    return str(kind.name if kind.isnative else kind.str)
