"""The optimiser of training, and its checkpoints."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from napari_foe._utils.storage import PathLike, read_record, write_record
from napari_foe.training.parameters import Parameters

_VERSION = 2
_GROUPS = ("parameters", "means", "squares", "best")


@dataclass
class Adam:
    """Adam on the mean of several crops' gradients, each clipped to three times the typical length."""

    parameters: Parameters
    step: int = 0
    typical: float = 0.0
    means: Parameters = field(default_factory=dict)
    squares: Parameters = field(default_factory=dict)
    #: The parameters that have validated best, and their gain in PSNR.
    best: Parameters = field(default_factory=dict)
    best_psnr: float = -math.inf

    def clipped(self, gradient: Parameters) -> Parameters:
        """Return one crop's `gradient`, shortened if it is unusually long."""
        length = math.sqrt(sum(np.sum(part**2) for part in gradient.values())) + 1e-12
        self.typical = self.typical or length
        self.typical += 0.02 * (min(length, 3 * self.typical) - self.typical)
        return {name: part * min(1, 3 * self.typical / length) for name, part in gradient.items()}

    def update(self, gradient: Parameters, rates: dict[str, float]) -> None:
        """Take one step against `gradient`."""
        self.step += 1
        for name, part in gradient.items():
            self.means[name] = 0.9 * self.means.get(name, np.zeros(())) + 0.1 * part
            self.squares[name] = 0.99 * self.squares.get(name, np.zeros(())) + 0.01 * part**2
            mean = self.means[name] / (1 - 0.9**self.step)
            size = np.sqrt(self.squares[name] / (1 - 0.99**self.step)) + 1e-9
            self.parameters[name] = self.parameters[name] - rates[name] * mean / size

    def save(self, path: PathLike, run: Mapping[str, object]) -> None:
        """Write a checkpoint of the training `run`."""
        arrays = {
            group: {name: array.tolist() for name, array in getattr(self, group).items()}
            for group in _GROUPS
        }
        write_record(path, "checkpoint", _VERSION, {"run": run, **vars(self), **arrays})

    @classmethod
    def load(cls, path: PathLike, run: Mapping[str, object]) -> "Adam":
        """Read a checkpoint, which must be of the same training `run`."""
        fields = read_record(path, "checkpoint", _VERSION)
        stored = dict(fields.pop("run", None) or {})
        if stored.pop("start", None):  # version 1 had this checksum, and another default curvature
            stored.pop("curvature", None)
        if not stored or not stored.items() <= run.items():
            raise ValueError(
                f"The checkpoint {path} is of a run with other settings or images. Repeat those to "
                "resume it, or delete it to start again."
            )
        for group in _GROUPS:
            fields[group] = {name: np.array(values) for name, values in fields[group].items()}
        return cls(**fields)
