"""The expected error of each pixel of a result, by a parametric bootstrap.

The result stands for the truth. New exposures of it are simulated and solved like the image, and
their results are compared with it. That gives the variance, but misses the bias. A denoising's bias is
estimated from its residual, and a deconvolution's is taken to grow with the light. The weights were
fitted to the scenes of ``benchmarks/known_scenes.py`` with seeds from 100.
"""

from collections.abc import Callable, Generator
from contextlib import closing
from functools import partial

import numpy as np
from scipy import ndimage

from napari_foe._utils.hints import Doubles, Values
from napari_foe.image import Image
from napari_foe.image.arrays import Array
from napari_foe.image.blocks import Block
from napari_foe.image.output import converted
from napari_foe.noise.data_term.cleaning import in_sigmas
from napari_foe.pipeline.execution import BlockProgress
from napari_foe.pipeline.plan import Plan
from napari_foe.pipeline.survey.planes import Measured
from napari_foe.pipeline.trials import Trial
from napari_foe.solving import Solver

_EXPOSURES = 2
#: Widths of windows, in the plane and across planes.
_NARROW, _MIDDLE, _AROUND, _WIDE, _WIDEST = (
    (0.8, 0.7),
    (1.2, 1.0),
    (5.0, 2.0),
    (8.0, 3.0),
    (24.0, 6.0),
)


class ErrorPlan(Plan):
    """The plan whose result is the expected error of another `plan`'s, block by block.

    That plan's `result` need not be computed again, if it is of the whole image and not rounded.
    """

    def __init__(self, plan: Plan, result: Image | None = None) -> None:
        vars(self).update(vars(plan.aside()))
        whole = result and result.shape == plan.image.shape and result.data.dtype.kind == "f"
        self._result = result if whole else None
        self._plan, self.dtype, self.is_error_map = plan, np.dtype(np.float32), True

    def without_pixels(self) -> "ErrorPlan":
        return ErrorPlan(self._plan.without_pixels())

    def steps(
        self,
        block: Block,
        part: Image | None = None,
        host: Callable[[Solver], Solver] = lambda solver: solver,
        measured: Measured | None = None,
    ) -> Generator[BlockProgress, None, None]:
        part = part or self.image.cut(block.outer)
        trial = Trial(self._plan, block.outer, part, measured)
        random = np.random.default_rng([span.start for span in block.outer])
        errors, exposures, results = np.zeros(trial.raw.shape), [trial.raw], list[Doubles]()
        picture = partial(_picture, part, block, self.linked, errors)
        if self._result is not None:
            results.append(trial.arranged(_rounded(self._result.cut(block.outer).data)))
        count = 1 + _EXPOSURES - len(results)
        for number in range(count):
            if results:
                exposures.append(trial.recorded(trial.seen(results[0]), random))
            with closing(trial.steps(exposures[-1] if results else None)) as steps:
                for progress in steps:
                    share = (number + progress.share) / count
                    yield BlockProgress(progress.results, picture, min(share, 0.99), number)
            results.append(trial.arranged(_rounded(progress.pixels())))
        for colour, noise in enumerate(self.noises_of(block.outer)):
            if noise.sigma:
                seen, solved = (
                    np.clip(in_sigmas(np.array(each)[..., colour], noise), -1e6, 1e6).astype(
                        np.float32
                    )
                    for each in (exposures, results)
                )
                variance = noise.variance(trial.seen(results[0])[..., colour]) / noise.sigma**2
                squares = (
                    _deconvolved(solved, variance)
                    if self.operator.axes
                    else _denoised(seen, solved, variance)
                )
                errors[..., colour] = noise.sigma * np.sqrt(squares)
        yield BlockProgress(progress.results, picture, 1.0, _EXPOSURES)


def _rounded(result: Array) -> Doubles:
    """Return `result` with the precision of float32, so that a stored one gives the same exposures."""
    fractions, exponents = np.frexp(np.asarray(result, float))
    return np.asarray(np.ldexp(fractions.astype(np.float32).astype(float), exponents))


def _mean(values: Values, widths: tuple[float, float]) -> Values:
    across = [widths[1]] * (values.ndim - 2)
    return np.asarray(ndimage.gaussian_filter(values, [*across, widths[0], widths[0]], truncate=3))


def _denoised(seen: Values, solved: Values, variance: Values) -> Values:
    """Return the mean squared error, from the raw and the simulated exposures and their results."""
    squares, left = np.mean((solved[1:] - solved[0]) ** 2, axis=0), np.nan_to_num(seen - solved)
    # A hot pixel is removed on purpose.
    left = np.clip(left / np.sqrt(variance), -5, 5).astype(np.float32)
    real, *simulated = (_mean(each, _MIDDLE) ** 2 for each in left)
    excess, chance = (
        real - np.mean(simulated, axis=0),
        (0.5 if real.ndim == 2 else 0.3) * np.mean(simulated),
    )
    lost = np.maximum(_mean(excess, _AROUND) - chance, 0)
    # A faint loss shows only over a wide area, and the faintest only over the whole.
    lost += 1.8 * np.maximum(_mean(excess, _WIDEST), 0) + 2 * max(excess.mean(), 0)
    spread = 1.05 * _mean((squares / variance).astype(np.float32), _WIDE)
    return np.asarray(0.5 * _mean(squares, _NARROW) + variance * (spread + lost))


def _deconvolved(solved: Values, variance: Values) -> Values:
    """Return the mean squared error, as `_denoised` does."""
    sizes = np.sqrt(np.mean((solved[1:] - solved[0]) ** 2, axis=0))
    light = np.maximum(solved[0] - np.percentile(solved[0], 1), 0)
    smooth, change = (_mean(each, _NARROW) for each in (light, solved[1] - solved[0]))
    share = min(float(np.sum(change**2) / (np.sum(smooth**2) + 1e-30)), 1)
    scatter = (
        0.019 * _mean(sizes, _MIDDLE) * _mean(sizes, _WIDE) + 0.017 * _mean(sizes, _NARROW) ** 2
    )
    return np.asarray(
        0.69 * share * light**2 + 0.072 * smooth**2 + scatter + 0.0012 * variance.min()
    )


def _picture(part: Image, block: Block, linked: tuple[int, ...], errors: Doubles) -> np.ndarray:
    whole = np.zeros(part.shape)
    part.arranged(whole, linked)[...] = errors
    if part.mask is None:
        whole[~np.isfinite(np.asarray(part.data))] = np.nan
    return converted(whole[block.inner], np.dtype(np.float32))
