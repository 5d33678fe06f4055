"""Self-supervised fine-tuning of one prior on noisy images, validated on held-out pixels.

The method is Recorrupted-to-Recorrupted (Pang, Zheng, Quan and Ji, CVPR 2021). With y noisy and n
fresh unit noise, y + α·n and y − n/α have independent noise. So the squared error of the first,
denoised, against the second is its error against the unknown truth, plus a constant.
"""

import math
import time
from collections.abc import Generator, Iterator, Sequence

import numpy as np
from torch import Tensor

from napari_foe._utils.hints import Singles, Values
from napari_foe.experts.linear.conjugate_gradients import ILL_CONDITIONED
from napari_foe.experts.model import Model
from napari_foe.training.descent import Descent, picture_loss, tensors
from napari_foe.training.energy import TorchPrior
from napari_foe.training.options import TrainingProgress
from napari_foe.training.simulator.draws import Random, mirrored, white
from napari_foe.training.simulator.examples import Example, Simulator, unplanted

#: The learning rates with a guide, and without one.
_RATE, _UNGUIDED_RATE = 0.001, 0.02
#: A small α keeps the noise level near the image's own.
_ALPHA = 0.3
_TILE, _MAX_HELD_OUT_PIXELS = 64, 150_000
#: A typical MSE, in σ². Dividing by it gives the loss the gradient of log MSE.
_TYPICAL_ERROR = 0.1
#: Pairs of tiles in a batch, and simulated scenes, which keep a guide from forgetting.
_PAIRS, _SIMULATED = 3, 2
#: At these fractions of the time the prior is validated, and the best one is kept.
_VALIDATION_TIMES = 0.1, 0.25, 0.5, 0.75, 1.0
#: A new prior must be better by this many standard errors, and by this many dB.
_STANDARD_ERRORS, _MIN_GAIN_DB = 3.0, 0.05
#: At the signal's frequencies, the noise's power may exceed its estimate by this fraction.
_NOISE_POWER_MARGIN = 1.0


class _Recorrupted(Descent):
    def loss(self, x: Tensor, batch: Example[Tensor]) -> Tensor:
        real = (x - batch.clean)[_SIMULATED:].square().mean((1, 2, 3)) / _TYPICAL_ERROR
        return (real.sum() + picture_loss(x, batch)[:_SIMULATED].sum()) / len(x)


def adapted(
    start: Model, images: Sequence[Values], seconds: float, seed: int
) -> Generator[TrainingProgress, None, None]:
    """Yield after each step on `images` of unit noise. The last has the better model or `start`."""
    began, random = time.perf_counter(), np.random.default_rng(seed)
    if len(tiles := tiles_of(images)) < 2:
        raise ValueError(
            "noisy_images must hold at least 100×100 noisy pixels with no holes: "
            "a part is held out."
        )
    held = min(-(-len(tiles) // 4), _MAX_HELD_OUT_PIXELS // tiles[0].size + 1)
    held_out, tiles = recorrupted(tiles[:held], random), tiles[held:]
    curvature = None if start.guide else min(start.curvature, ILL_CONDITIONED)
    descent = _Recorrupted(TorchPrior(start, curvature), _RATE if start.guide else _UNGUIDED_RATE)
    before, simulator = descent.denoised(tensors(held_out)), Simulator({}, specimens=1, blanks=1)
    setup = time.perf_counter() - began
    began, allowed = time.perf_counter(), max(seconds - 2 * setup, seconds / 10)
    gain, std_error, model = 0.0, 0.0, start
    for end in _VALIDATION_TIMES:
        while (share := (time.perf_counter() - began) / allowed) < end:
            simulated = [simulator.example(random, tiles[0].shape) for _ in range(_SIMULATED)]
            chosen = [mirrored(random, tiles[n]) for n in random.integers(len(tiles), size=_PAIRS)]
            descent.step(tensors(simulated + recorrupted(chosen, random)), share)
            yield TrainingProgress(0.98 * share, f"Adapting, step {descent.steps}")
        found = held_out_gain(batch := tensors(held_out), before, descent.denoised(batch))
        if found[0] > gain:
            (gain, std_error), model = found, descent.prior.model()
    if gain > max(_MIN_GAIN_DB, _STANDARD_ERRORS * std_error):
        message = f"The adapted model is about {gain:.1f} dB better on held-out pixels."
    else:
        message, model = "Held-out pixels show no clear gain, so the starting model is kept.", start
    yield TrainingProgress(1.0, message, model)


def tiles_of(images: Sequence[Values]) -> list[Singles]:
    """Return the zero-mean tiles that have no missing pixels, of one shape, in a random order."""
    stacks = [image.reshape(-1, *image.shape[-2:]) for image in images]
    depth = min(map(len, stacks))
    side = min(_TILE, max(min(each.shape[1:]) for each in stacks))

    def cut(stack: Values) -> Iterator[Values]:
        for i, j in np.ndindex(stack.shape[1] // side, stack.shape[2] // side):
            yield stack[:depth, i * side : (i + 1) * side, j * side : (j + 1) * side]

    tiles = [t for stack in stacks for t in cut(stack) if np.isfinite(t).all() and np.ptp(t)]
    order = np.random.default_rng(0).permutation(len(tiles))
    return [np.asarray(tiles[n] - tiles[n].mean(), np.float32) for n in order]


def recorrupted(tiles: Sequence[Values], random: Random) -> list[Example[np.ndarray]]:
    """Return an antithetic pair of examples (±n) of each tile, which reduces the variance."""
    sigma = math.hypot(1, _ALPHA)
    return [
        unplanted((tile + _ALPHA * n) / sigma, (tile - n / _ALPHA) / sigma)
        for tile in tiles
        for n in np.multiply.outer(np.array([1, -1], np.float32), white(random, tile.shape))
    ]


def held_out_gain(batch: Example[Tensor], before: Tensor, after: Tensor) -> tuple[float, float]:
    """Return the gain in dB from the results `before` to those `after`, and its standard error.

    The examples give only the difference of the MSEs. The MSE itself, in σ², is about the mean
    divergence of the denoiser (exactly so for the MMSE one), estimated from the added noise.
    """
    falls = (before - batch.clean).square() - (after - batch.clean).square()
    falls = (falls[::2] + falls[1::2]) / 2
    added, *responses = (each[::2] - each[1::2] for each in (batch.noisy, before, after))
    old_divergence, new_divergence = (
        float((added * each).sum() / added.square().sum()) for each in responses
    )
    # If the noise was underestimated, a greater divergence would pass for a gain.
    fall, error = (
        float(falls.mean()) - 2 * _NOISE_POWER_MARGIN * max(new_divergence - old_divergence, 0),
        max(new_divergence, 0.01),
    )
    std_error = float(falls.std()) / math.sqrt(falls.numel())
    return 10 * math.log10(1 + max(fall, 0) / error), 10 * math.log10(1 + std_error / error)
