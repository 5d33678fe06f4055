"""A guide's weights, and the form in which a model's file holds them."""

import base64
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_foe._utils.checks import frozen, whole_number
from napari_foe._utils.hints import Singles
from napari_foe.experts.bank import MAX_FILTERS
from napari_foe.experts.guide.architecture import Design

_STORED = np.dtype("<f2")


@dataclass(frozen=True, eq=False, repr=False)
class Guide:
    """The fields of a `Design`, and the `weights`: each layer's matrix, and then its biases.

    They are float16 numbers, or the Base64 text of those.
    """

    widths: tuple[int, ...]
    blocks: tuple[int, ...]
    filters: tuple[int, ...]
    linked: bool
    weights: NDArray[np.float16]

    def __post_init__(self) -> None:
        for name in ("widths", "blocks", "filters"):
            sizes = (whole_number(name, n, least=1, most=MAX_FILTERS) for n in getattr(self, name))
            vars(self)[name] = tuple(sizes)
        if not len(self.widths) == len(self.blocks) == len(self.filters):
            raise ValueError("guide must have as many widths as blocks and filters.")
        weights: Any = self.weights
        if isinstance(weights, str):
            weights = np.frombuffer(base64.b64decode(weights, validate=True), _STORED)
        vars(self).update(linked=bool(self.linked), weights=frozen(np.array(weights, _STORED)))
        count = sum(rows * (columns + 1) for _, rows, columns in self.design.layers())
        if self.weights.shape != (count,) or not np.isfinite(self.weights).all():
            raise ValueError(f"guide must have {count} finite weights, not {self.weights.size}.")

    @property
    def design(self) -> Design:
        """Its sizes."""
        return Design(self.widths, self.blocks, self.filters, self.linked)

    def layers(self) -> Iterator[tuple[str, Singles, Singles]]:
        """Yield the name, the matrix and the biases of each layer."""
        rest = self.weights.astype(np.float32)
        for name, rows, columns in self.design.layers():
            matrix, biases, rest = np.split(rest, [rows * columns, rows * (columns + 1)])
            yield name, matrix.reshape(rows, columns), biases

    def record(self) -> dict[str, Any]:
        """Return the arguments that make this guide again, as plain data for JSON."""
        sizes = {name: np.array(each).tolist() for name, each in self.design._asdict().items()}
        return sizes | {"weights": base64.b64encode(self.weights.tobytes()).decode()}
