"""What would survive: faint features are planted in the image, and looked for in the result."""

from collections.abc import Generator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from napari_foe._utils.hints import Doubles
from napari_foe.image import Window
from napari_foe.image.windows import around, middle
from napari_foe.pipeline.plan import Plan
from napari_foe.pipeline.trials import Trial

#: The peaks of the planted features, in σ of the noise of one pixel.
HEIGHTS = (0.25, 0.5, 1.0, 2.0, 4.0, 8.0)
#: Each feature has a cell of this side, in a crop with up to so many cells a side and so many planes.
_CELL, _CELLS, _PLANES = 24, 6, 12
#: Each kind is planted so many times over, with other heights in each cell.
_ROUNDS = 4
_SPOT_WIDTH, _FILAMENT_WIDTH, _FILAMENT_LENGTH, _EVENT_WIDTH = 1.3, 1.0, 8.0, 2.5


class Survival(NamedTuple):
    """The outcome of planting features in one crop."""

    #: For each kind of feature, the mean share that comes back at each of the `HEIGHTS`.
    shares: dict[str, list[float]]
    #: Half the width of the 95% confidence interval of each.
    margins: dict[str, list[float]]
    #: The fewest features of one kind and height.
    trials: int
    #: The result for a blank field with the image's noise, less its true level, in σ.
    blank: Doubles

    def __str__(self) -> str:
        halves = []
        for kind, shares in self.shares.items():
            sure = np.subtract(shares, self.margins[kind]) >= 0.5
            kept = [height for n, height in enumerate(HEIGHTS) if sure[n:].all()]
            halves.append(f"{kind} from {kept[0]:g} σ" if kept else f"none of the {kind}")
        return (
            f"At least half of the height comes back for {', '.join(halves)} ({self.trials} of each "
            f"were planted, and the bands are 95% confidence intervals). On an empty field, "
            f"{self.blank.std():.0%} of the noise is left, and the highest speck has "
            f"{np.abs(self.blank).max():.2f} σ."
        )


def survival(plan: Plan, viewed: Window) -> Generator[float, None, Survival]:
    """Plant features around the middle of a `viewed` plane. Yield the share that is done."""
    image, window = plan.image, middle(viewed, plan.image.plane, _CELL * _CELLS)
    for axis in plan.linked:
        depth = round(_PLANES ** (1 / len(plan.linked)))
        window = around(window, axis, viewed[axis].start, depth, image.region())
    trial, noises, random = Trial(plan, window), plan.noises_of(viewed), np.random.default_rng(0)
    *stack, rows, columns, _ = shape = trial.raw.shape
    if (count := (rows // _CELL) * (columns // _CELL)) < len(HEIGHTS):
        raise ValueError(f"To plant features, a plane needs about {3 * _CELL} pixels a side.")
    if not all(noise.sigma for noise in noises) or np.isnan(trial.raw).mean() > 0.5:
        raise ValueError("Features can be planted only where there are pixels with noise.")
    kinds = ["spots", "filaments"] + ["brief events"] * (bool(stack) and not plan.operator.axes[2:])
    bed = _Bed(trial, plan, viewed, random)
    # Each height gets its turn in cells all over the crop.
    numbers = random.permutation(count) + (count + (count % len(HEIGHTS) == 0)) * np.c_[:_ROUNDS]
    heights, shares, margins = np.take(HEIGHTS, numbers, mode="wrap"), {}, {}
    for done, kind in enumerate(kinds):
        kept = np.zeros(heights.shape)
        for turn in range(_ROUNDS):
            yield (done * _ROUNDS + turn + 1) / (len(kinds) * _ROUNDS + 2)
            kept[turn] = bed.shares(kind, heights[turn])
        groups = [kept[heights == height] for height in HEIGHTS]
        shares[kind], margins[kind] = [float(g.mean()) for g in groups], list(map(_margin, groups))
    level = np.median(bed.light.reshape(-1, shape[-1]), axis=0)
    blank = trial.solve(trial.recorded(np.broadcast_to(level, shape), random)) - level
    blank = blank[..., 0].reshape(-1, rows, columns) / noises[0].sigma_at(level[0])
    return Survival(shares, margins, min(map(len, groups)), blank[len(blank) // 2])


class _Bed:
    """The crop of a `trial` as a grid of cells, in each of which one feature is planted."""

    def __init__(
        self, trial: Trial, plan: Plan, viewed: Window, random: np.random.Generator
    ) -> None:
        self._trial, self._random, noises = trial, random, plan.noises_of(viewed)
        self._before, (rows, columns) = trial.solve(), trial.raw.shape[-3:-1]
        #: What the crop's own result gives through the PSF, if there is one.
        self.light = trial.seen(self._before)
        variances = [noise.variance(self.light[..., n]) for n, noise in enumerate(noises)]
        self._sigma, self._gains = np.sqrt(np.stack(variances, -1)), [n.gain for n in noises]
        # What is left over at the ends goes to the last cells.
        down, across = (np.minimum(np.arange(n) // _CELL, n // _CELL - 1) for n in (rows, columns))
        self._cells: NDArray[np.intp] = down[:, None] * (columns // _CELL) + across
        self._offsets = (
            (np.arange(rows) - _CELL * down)[:, None],
            np.arange(columns) - _CELL * across,
        )

    def shares(self, kind: str, heights: Doubles) -> Doubles:
        """Plant features of one `kind` with these `heights`, and return what share of each is kept."""
        planted = self._features(kind, len(heights)) * heights[self._cells, None]
        added = self._trial.seen(self._sigma * planted)
        # The planted light brings its own photon noise, which is not to change how much was planted.
        noise = np.sqrt(added.clip(0) * self._gains) * self._random.standard_normal(added.shape)
        noise -= added * self._regression(noise, added)[self._cells, None]
        change = (self._trial.solve(self._trial.raw + added + noise) - self._before) / self._sigma
        # Light that has been spread over the whole field is no part of any feature.
        change -= np.median(change, axis=(-3, -2), keepdims=True)
        return self._regression(change, np.broadcast_to(planted, change.shape))

    def _regression(self, values: Doubles, pattern: Doubles) -> Doubles:
        """Return, for each cell, the factor on a `pattern` that fits the `values` best."""
        cells = np.broadcast_to(self._cells[..., None], values.shape).ravel()
        products, squares = (np.bincount(cells, (pattern * a).ravel()) for a in (values, pattern))
        return np.asarray(products / squares)

    def _features(self, kind: str, count: int) -> Doubles:
        """Return a feature with a peak of 1 in each cell, at a random angle and fraction of a pixel."""
        *shifts, turns = self._random.random((3, count))[:, self._cells]
        down, across = (
            a - _CELL / 2 + shift for a, shift in zip(self._offsets, shifts, strict=True)
        )
        squares = down**2 + across**2
        if kind == "filaments":
            along = down * np.sin(np.pi * turns) + across * np.cos(np.pi * turns)
            squares = (squares - along**2) / _FILAMENT_WIDTH**2 + (along / _FILAMENT_LENGTH) ** 8
        else:
            squares = squares / (_SPOT_WIDTH if kind == "spots" else _EVENT_WIDTH) ** 2
        course = np.ones((*self._before.shape[:-3], 1, 1))
        if kind == "brief events":
            course.flat[:] = np.arange(course.size) == course.size // 2
        return np.asarray(course * np.exp(-squares / 2))[..., None]


def _margin(shares: Doubles) -> float:
    """Return half the width of Student's 95% confidence interval of the mean of some `shares`."""
    return float(special.stdtrit(len(shares) - 1, 0.975) * shares.std(ddof=1) / len(shares) ** 0.5)
