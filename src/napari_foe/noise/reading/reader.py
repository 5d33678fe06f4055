"""The reader: a small trained network that says how much of the power of each cell is noise.

The cells are a set. In each round they pass through a perceptron, and then receive attention-pooled
means over the cells of similar intensity, of their part of the field, of their plane and of the
whole sample (Zaheer et al., Deep Sets, 2017). The same code runs on NumPy and on PyTorch.
"""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from napari_foe._utils.hints import Doubles, Singles
from napari_foe.noise.reading.cells import COMPANIONS, POWERS, Cells
from napari_foe.noise.spectrum import KNOTS

WEIGHTS, RISK_WEIGHTS = (Path(__file__).with_name(f"{name}.npz") for name in ("reader", "risk"))
#: What the reader gives the log odds of. The simulator defines them.
TRAITS = (
    *("noiseless", "sloped", "bent", "field", "planes", "coloured", "mixed"),
    *("defects", "stuck", "heavy_tails", "rows", "columns"),
)
#: The attention heads with which each group is pooled.
HEADS = 4
Weights = Mapping[str, Any]


class Outputs(NamedTuple):
    """Arrays of NumPy or of PyTorch. Variances and their errors are logarithms, as is `span`."""

    #: For each cell: the noise's variance, the logarithm of its mean error, and the log odds that
    #: neither padding nor saturation touches the cell.
    variance: Any
    error: Any
    usable: Any
    #: The 85th percentile of how much the log variance is overestimated.
    excess: Any
    #: The fields of a `Noise` with these names.
    shared: Any
    span: Any
    spectrum: Any
    traits: Any
    #: The last hidden layer for the whole sample, from which `NoiseReading.risk` is read.
    hidden: Any


def coordinates_of(cells: Cells) -> Singles:
    """Return where each cell lies among the groups: its brightness, row, column and plane."""
    ranks = np.argsort(np.argsort(cells.light, kind="stable")) / max(len(cells.light) - 1, 1)
    brightness = (ranks + (cells.light - cells.light.min()) / (np.ptp(cells.light) + 1e-9)) / 2
    return np.column_stack([7 * brightness, 4 * cells.place, cells.plane % 4]).astype(np.float32)


def summary_of(cells: Cells) -> Singles:
    """Return three quantiles of each feature; a companion's are over the cells that have it."""

    def quantiles(rows: Singles) -> Singles:
        return np.sort(rows, axis=0)[[int(share * len(rows)) for share in (0.1, 0.5, 0.9)]]

    summary = quantiles(cells.features)
    for first in range(POWERS, POWERS + 6 * len(COMPANIONS), 6):
        if (has := cells.features[:, first] > 0).any():
            summary[:, first : first + 6] = quantiles(cells.features[has, first : first + 6])
    return summary.ravel()


def groups_of(xp: Any, coordinates: Any) -> list[Any]:
    """Return each cell's soft membership of each group, for each of the four groupings."""

    def tents(axis: int, count: int) -> Any:
        knots = xp.arange(count, dtype=coordinates.dtype, device=coordinates.device)
        return (1 - abs(coordinates[..., axis, None] - knots)).clip(0)

    places = tents(1, 5)[..., None] * tents(2, 5)[..., None, :]
    everywhere = xp.ones_like(coordinates[..., :1])
    return [everywhere, tents(0, 8), places.reshape(*places.shape[:-2], -1), tents(3, 4)]


def network(
    xp: Any, weights: Weights, features: Any, coordinates: Any, summary: Any, present: Any = 1
) -> Outputs:
    """Return the outputs for cells with these `features`. In a batch, only some are `present`."""

    def layer(name: str, inputs: Any) -> Any:
        return inputs @ weights[name].mT + weights[f"{name}+"]

    overview, groups = layer("summary", summary).clip(0), groups_of(xp, coordinates)
    state = layer("input", features) + layer("overview", overview)[..., None, :]
    members = xp.concat(groups, axis=-1) * present
    ends = np.cumsum([0, *(each.shape[-1] for each in groups)]).tolist()
    for step in range(sum(name.endswith("inner") for name in weights)):
        inner = layer(f"{step}inner", state).clip(0)
        attention = xp.exp(6 * xp.tanh(layer(f"{step}attention", inner) / 6))
        values = layer(f"{step}values", inner).reshape(*attention.shape, -1) * attention[..., None]
        total = members.mT @ attention + 1e-4
        sums = (members.mT @ values.reshape(state.shape)).reshape(*total.shape, -1)
        mass = xp.log(total / (members.sum(-2)[..., None] + 1e-4)) / 3
        pooled = xp.concat(
            [(sums / total[..., None]).reshape(*total.shape[:-1], -1), mass], axis=-1
        )
        messages = [
            layer(f"{step}group{kind}", pooled[..., ends[kind] : ends[kind + 1], :])
            for kind in range(len(groups))
        ]
        state = state + layer(f"{step}outer", inner) + members @ xp.concat(messages, axis=-2)
    own = layer("cell output", layer("cell", state).clip(0))
    # The variance is a weighted mean of measured log powers, as precise as they are, plus a bias.
    mix = xp.exp(6 * xp.tanh(own[..., 3:] / 6))
    variance = 4 * (mix * features[..., :POWERS]).sum(-1) / mix.sum(-1) + own[..., 0]
    mean = (members[..., :1] * state).sum(-2) / members[..., :1].sum(-2)
    head_weights = attention[..., :2] * members[..., :1]
    attended = (head_weights / head_weights.sum(-2)[..., None, :]).mT @ features
    parts = [mean, pooled[..., 0, :], overview, attended[..., 0, :], attended[..., 1, :]]
    whole = layer("whole", xp.concat(parts, axis=-1)).clip(0)
    whole = layer("whole output", hidden := whole + layer("deeper", whole).clip(0))
    spectrum = whole[..., 3 : -len(TRAITS)].reshape(*whole.shape[:-1], len(KNOTS), len(KNOTS))
    excess, shared, span, traits = (whole[..., at] for at in (0, 1, 2, slice(-len(TRAITS), None)))
    error, usable = own[..., 1] - 2, own[..., 2]
    return Outputs(variance, error, usable, excess, shared, span, spectrum, traits, hidden)


def risk_inputs(features: Singles, outputs: Outputs) -> Doubles:
    """Return the `hidden` layer, and the log share of the cells' coarse power that is called noise."""
    coloured = _weight(outputs, "coloured")
    noise = np.exp(outputs.variance).sum() * np.exp(coloured * outputs.spectrum[1:3, 1:3]).mean()
    share = noise / np.exp(4 * features[:, 6:8]).mean(axis=1).sum()
    return np.append(outputs.hidden, np.log(share.clip(0.01, 4)))


def _weight(outputs: Outputs, trait: str) -> float:
    probability = special.expit(outputs.traits[TRAITS.index(trait)])
    return float(np.interp(probability, (0.3, 0.7), (0, 1)))


class NoiseReading(NamedTuple):
    """The reader's outputs for the `cells` of a sample."""

    cells: Cells
    outputs: Outputs

    @property
    def weights(self) -> Doubles:
        """The inverse variance of each cell's log variance, lowered for unusable cells."""
        outputs = self.outputs
        saturated = (self.cells.ends[1] > 0.03) & (self.cells.power > 10 * np.exp(outputs.variance))
        usable = special.expit(3 * outputs.usable) * np.where(saturated, 1e-3, 1)
        usable *= (self.cells.known / self.cells.known.max()) ** 8  # a hole is filled without noise
        return np.asarray(usable / (np.exp(2 * outputs.error) + 0.003))

    @property
    def risk(self) -> float:
        """The odds that the specimen has been taken for noise, from a head on the frozen reader."""
        head, inputs = _shipped(RISK_WEIGHTS), risk_inputs(self.cells.features, self.outputs)
        inner = (head["inner"] @ inputs + head["inner+"]).clip(0)
        return float(np.exp((head["output"] @ inner + head["output+"]).clip(-40, 40))[0])

    def share(self, trait: str) -> float:
        """Return a trait's weight: 0 up to a probability of 0.3, and 1 from 0.7."""
        return _weight(self.outputs, trait)

    def has(self, trait: str) -> bool:
        """Return whether a trait is more probable than not."""
        return self.share(trait) > 0.5


def read(cells: Cells) -> NoiseReading:
    """Return the reading of `cells`."""
    outputs = network(
        np, _shipped(WEIGHTS), cells.features, coordinates_of(cells), summary_of(cells)
    )
    return NoiseReading(
        cells, Outputs(*(np.asarray(each, float).clip(-40, 40) for each in outputs))
    )


@cache
def _shipped(path: Path) -> dict[str, Singles]:
    with np.load(path) as arrays:
        return {name: each.astype(np.float32) for name, each in arrays.items()}
