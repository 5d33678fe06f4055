"""What would survive: faint features are planted in the image, and looked for in the result."""

from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from napari_foe._utils.hints import Doubles
from napari_foe.image import Window
from napari_foe.image.windows import middle, with_span
from napari_foe.pipeline.checking.trials import Trial
from napari_foe.pipeline.plan import Plan

#: The peaks of the planted features, in σ of the noise of one pixel.
HEIGHTS = (0.25, 0.5, 1.0, 2.0, 4.0, 8.0)
#: Each feature has a cell of this side, in a crop with up to so many cells a side and so many planes.
_CELL, _CELLS, _PLANES = 24, 6, 12
_SPOT_WIDTH, _FILAMENT_WIDTH, _FILAMENT_LENGTH, _EVENT_WIDTH = 1.3, 1.0, 8.0, 2.5


class Survival(NamedTuple):
    """The outcome of planting features in one crop."""

    #: For each kind of feature, the share that comes back at each of the `HEIGHTS`.
    shares: dict[str, list[float]]
    #: The result for a blank field with the image's noise, less its true level, in σ.
    blank: Doubles

    def __str__(self) -> str:
        halves = []
        for kind, shares in self.shares.items():
            kept = [height for height, share in zip(HEIGHTS, shares, strict=True) if share >= 0.5]
            halves.append(f"{kind} from {kept[0]:g} σ" if kept else f"none of the {kind}")
        return (
            f"At least half of the height comes back for {', '.join(halves)}. On a blank field with "
            f"the same noise, the result strays by {self.blank.std():.2f} σ, and by "
            f"{np.abs(self.blank).max():.2f} σ at most."
        )


def _features(kind: str, shape: tuple[int, ...], random: np.random.Generator) -> list[Doubles]:
    """Return, for each of the `HEIGHTS`, its features with a peak of 1 in (planes, rows, columns)."""
    planes, rows, columns = shape
    features = np.zeros((len(HEIGHTS), *shape))
    y, x = np.ogrid[:_CELL, :_CELL]
    cells = list(np.ndindex(rows // _CELL, columns // _CELL))
    for number, (row, column) in enumerate(random.permutation(cells)):
        down, across = (along - _CELL / 2 + random.random() for along in (y, x))
        squares, angle = down**2 + across**2, random.uniform(0, np.pi)
        if kind == "filaments":
            along = down * np.sin(angle) + across * np.cos(angle)
            squares = (squares - along**2) / _FILAMENT_WIDTH**2 + (along / _FILAMENT_LENGTH) ** 8
        else:
            squares = squares / (_SPOT_WIDTH if kind == "spots" else _EVENT_WIDTH) ** 2
        when = slice(planes // 2, planes // 2 + 1) if kind == "brief events" else slice(None)
        cell = np.s_[row * _CELL : (row + 1) * _CELL, column * _CELL : (column + 1) * _CELL]
        features[number % len(HEIGHTS), when, *cell] = np.exp(-squares / 2)
    return list(features)


def survival(plan: Plan, viewed: Window) -> Generator[float, None, Survival]:
    """Plant features around the middle of a `viewed` plane. Yield the share that is done."""
    image, window = plan.image, middle(viewed, plan.image.plane, _CELL * _CELLS)
    for axis in plan.linked:
        depth = min(round(_PLANES ** (1 / len(plan.linked))), image.shape[axis])
        first = min(max(viewed[axis].start - depth // 2, 0), image.shape[axis] - depth)
        window = with_span(window, axis, first, first + depth)
    trial, noises, random = Trial(plan, window), plan.noises_of(viewed), np.random.default_rng(0)
    *stack, rows, columns, _ = shape = trial.raw.shape
    if (rows // _CELL) * (columns // _CELL) < len(HEIGHTS):
        raise ValueError(f"To plant features, a plane needs about {3 * _CELL} pixels a side.")
    if not all(noise.sigma for noise in noises) or np.isnan(trial.raw).mean() > 0.5:
        raise ValueError("Features can be planted only where there are pixels with noise.")
    kinds = ["spots", "filaments"] + ["brief events"] * (bool(stack) and not plan.operator.axes[2:])
    before, shares = trial.solve(), {}
    light = trial.seen(before)
    sigma = np.stack([np.sqrt(n.variance(light[..., c])) for c, n in enumerate(noises)], -1)
    gains = np.array([noise.gain for noise in noises])
    for number, kind in enumerate(kinds):
        yield (number + 1) / (len(kinds) + 2)
        features = [
            each.reshape(*shape[:-1], 1)
            for each in _features(kind, (int(np.prod(stack)), rows, columns), random)
        ]
        planted = sigma * sum(height * each for height, each in zip(HEIGHTS, features, strict=True))
        added = trial.seen(planted)
        # The planted light brings its own photon noise.
        added = added + np.sqrt(gains * added.clip(0)) * random.standard_normal(shape)
        change = (trial.solve(trial.raw + added) - before) / sigma
        # Light that has been spread over the whole field is no part of any feature.
        change -= np.median(change, axis=(-3, -2), keepdims=True)
        shares[kind] = [
            float(np.mean(change * each) / np.mean(each**2) / height)
            for height, each in zip(HEIGHTS, features, strict=True)
        ]
    yield (len(kinds) + 1) / (len(kinds) + 2)
    level = np.median(light.reshape(-1, shape[-1]), axis=0)
    blank = trial.solve(trial.recorded(np.broadcast_to(level, shape), random)) - level
    blank = blank[..., 0].reshape(-1, rows, columns) / noises[0].sigma_at(level[0])
    return Survival(shares, blank[len(blank) // 2])
