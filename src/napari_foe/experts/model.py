"""A Fields of Experts prior: its banks of filters, and how it fits itself to an image."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, TypeVar, get_args

import numpy as np

from napari_foe._utils.checks import one_of, positive
from napari_foe._utils.hints import Doubles
from napari_foe.experts.bank import FilterBank, tap_response_bounds, tap_responses
from napari_foe.experts.guide.weights import Guide
from napari_foe.experts.tuning import BLUR_CONDITIONS, PLANE_STATISTICS, STACK_STATISTICS, Tuning

Units = Literal["sigma", "8-bit", "image"]
Part = TypeVar("Part", FilterBank, Tuning, Guide, "Model")
MAX_SCALES = 4


def _part(name: str, value: object, kind: type[Part]) -> Part:
    """Return a part of a model, which may be given as the dictionary that a file holds."""
    if isinstance(value, kind):
        return value
    if not isinstance(value, dict):
        raise TypeError(f"{name} must be a {kind.__name__}, or a dictionary of its fields.")
    if unknown := value.keys() - (keys := kind.__dataclass_fields__.keys()):
        raise ValueError(
            f"{name} has the unknown key {min(unknown)!r}. It takes {', '.join(keys)}."
        )
    return kind(**value)


def model_from_fields(fields: object) -> "Model":
    """Return the model whose `model_fields` these are."""
    return _part("the model", fields, Model)


@dataclass(frozen=True, eq=False, repr=False)
class Model(FilterBank):
    """The prior Σ_P Σ_j α_j log(1 + ½ Σ_k pooling_jk (b_k · x_P)²), over all patches P.

    With only `filters` and `alpha` each filter is its own expert, which is Roth and Black's formula.

    Parameters
    ----------
    filters
        The b_k, of shape (K, m, m), or (K, 3, m, m) to span a plane and its two neighbours.
    alpha
        The experts' weights, of shape (J,). A negative one reshapes the penalty of the others.
    pooling
        How much each expert listens to each filter, of shape (J, K). None is negative.
    units
        What the filters are meant for: "sigma" for images divided by their noise level, "8-bit" for
        grey levels 0..255, or "image" after `scaled`. `denoise` takes the first two; a problem
        takes the filters as they are.
    coarser
        Further banks, whose penalties are added: for the image at a half, a quarter and an eighth
        of its size.
    tuning
        In place of a guide: one factor for each filter and weight, from an image's statistics.
    stack
        The model that `denoise` uses instead of this one where planes are linked.
    origin
        How the model was trained: its data, its options and its starting model.
    guide
        The network that gives each filter a gain g from 0 to 1 at each pixel, so that b · x becomes
        g b · x.
    """

    units: Units = "sigma"
    coarser: tuple[FilterBank, ...] = ()
    tuning: Tuning | None = None
    stack: "Model | None" = None
    origin: Mapping[str, object] | None = None
    guide: Guide | None = None

    def __post_init__(self) -> None:
        one_of("units", self.units, get_args(Units))
        super().__post_init__()
        vars(self).update(
            coarser=tuple(_part("coarser", bank, FilterBank) for bank in self.coarser),
            tuning=None if self.tuning is None else _part("tuning", self.tuning, Tuning),
            stack=None if self.stack is None else _part("stack", self.stack, Model),
            origin=None if self.origin is None else dict(self.origin),
            guide=None if self.guide is None else _part("guide", self.guide, Guide),
        )
        if len(self.banks) > MAX_SCALES or any(bank.depth != self.depth for bank in self.coarser):
            raise ValueError(
                f"coarser may hold {MAX_SCALES - 1} banks, which span as many planes as the first."
            )
        if self.stack is not None and (self.depth > 1 or self.stack.depth == 1):
            raise ValueError("stack must have filters that span planes, and its holder must not.")
        if self.guide is not None:
            counts = tuple(len(bank.filters) for bank in self.banks)
            if self.guide.design[2:] != (counts, self.depth > 1) or self.tuning or not self.coarser:
                raise ValueError(f"guide must be for several banks of {counts} filters, untuned.")
        if self.tuning is not None:
            factors = sum(len(bank.filters) + len(bank.alpha) for bank in self.banks)
            measured = STACK_STATISTICS if self.depth > 1 else PLANE_STATISTICS
            inputs = len(self.tuning.centre)
            if inputs not in (measured, BLUR_CONDITIONS) or len(self.tuning.outputs) != factors:
                raise ValueError(f"tuning must take {measured} numbers and give {factors}.")

    def __repr__(self) -> str:
        shape = "×".join(map(str, self.filters.shape[1:]))
        parts = [f"{len(self.filters)} filters of {shape}", f"{len(self.alpha)} experts"]
        parts += [f"{len(self.banks)} scales"] * bool(self.coarser)
        parts += ["guided"] * bool(self.guide)
        parts += ["with a prior for stacks"] * bool(self.stack)
        return f"<Model: {', '.join(parts)}, in {self.units} units>"

    @property
    def banks(self) -> tuple[FilterBank, ...]:
        """The banks of filters, from the finest scale to the coarsest."""
        return (self, *self.coarser)

    @property
    def curvature(self) -> float:
        """The largest curvature of any bank, which it has on a flat image."""
        return max(float(bank.curvatures.max()) for bank in self.banks)

    @cached_property
    def peak_curvature(self) -> float:
        """The largest curvature of all banks together, on any image.

        A negative expert can let go before the others do, so it counts for half.
        """
        total = np.zeros(())
        for level, bank in enumerate(self.banks):
            alpha = np.maximum(bank.alpha, bank.alpha / 2)
            weights = np.maximum(alpha if bank.pooling is None else alpha @ bank.pooling, 0)
            waves = (tap_response_bounds if self.guide else tap_responses)(
                level, bank.depth, bank.size
            )
            responses = bank.filters.reshape(len(weights), -1) @ waves
            total = total + weights @ np.abs(responses) ** 2
        return float(total.max())

    def scaled(self, factor: float) -> "Model":
        """Return the model with its filters times `factor`, for a `FoEProblem`.

        ``model.scaled(1 / sigma)`` turns a model in units of σ into one in an image's own units.
        """
        factors = [(positive("factor", factor), 1.0)] * len(self.banks)
        return replace(self.multiplied(factors), units="image")

    def multiplied(self, factors: Iterable[tuple[Doubles | float, Doubles | float]]) -> "Model":
        """Return the banks alone, each with its filters and its α times a pair of `factors`."""
        first, *coarser = (
            FilterBank((bank.filters.T * gains).T, bank.alpha * weights, bank.pooling)
            for bank, (gains, weights) in zip(self.banks, factors, strict=True)
        )
        return Model(
            first.filters, first.alpha, first.pooling, self.units, tuple(coarser), guide=self.guide
        )

    def factors(self, statistics: Doubles) -> list[tuple[Doubles, Doubles]]:
        """Return the factors that fit each bank's filters and α to an image's `statistics`."""
        ends = np.cumsum([(len(bank.filters), len(bank.alpha)) for bank in self.banks])
        factors = np.ones(ends[-1]) if self.tuning is None else self.tuning.factors(statistics)
        parts = np.split(factors, ends[:-1])
        return list(zip(parts[::2], parts[1::2], strict=True))

    def capped(self, curvature: float) -> "Model":
        """Return the banks alone, with the filters weakened of any that exceeds this `curvature`."""
        excess = (max(bank.curvatures.max() / curvature, 1.0) for bank in self.banks)
        return self.multiplied((each**-0.5, 1.0) for each in excess)

    def tuned(self, statistics: Doubles) -> "Model":
        """Return the prior for an image with these `statistics`."""
        if self.tuning is None:
            return self
        return self.multiplied(self.factors(statistics)).capped(self.tuning.curvature)
