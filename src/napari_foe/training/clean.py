"""Training one prior on clean images."""

import math
from collections.abc import Generator, Mapping
from pathlib import Path

import numpy as np

from napari_foe._utils.checks import whole_number
from napari_foe._utils.hints import Values
from napari_foe.experts.bank import DEPTH
from napari_foe.experts.model import Model
from napari_foe.training import checkpoint
from napari_foe.training.descent import Descent, tensors
from napari_foe.training.energy import TorchPrior
from napari_foe.training.first_models import SMALL, first_model
from napari_foe.training.options import LARGEST_SIZE, Training, TrainingProgress
from napari_foe.training.simulator.draws import Sides, white
from napari_foe.training.simulator.examples import Simulator, unplanted
from napari_foe.training.simulator.pictures import Pictures

_STEPS_A_CHECKPOINT = 50
_VALIDATIONS, _HOLD_OUT_EVERY = 10, 20
#: The last model is kept unless an earlier one validates better by more than this.
_VALIDATION_NOISE_DB = 0.15


def crop_shapes(planes: int, step: int) -> list[Sides]:
    """Return the shapes of a `step`'s examples, for images with this number of `planes`."""
    sides = (69, 76) if planes == 1 else (44, 53)
    return [(min(planes, 12), *sides[:: 1 if step % 2 else -1])] * (6 if planes == 1 else 2)


def _initial_model(training: Training, linked: bool) -> Model:
    size, count = training.size, training.filters
    shape: tuple[int, ...] = (size, size)
    if linked:
        shape, count = (DEPTH, *[max(size - 2, min(size, 3))] * 2), count + count // 4
    random = np.random.default_rng(training.seed)
    return first_model(random, shape, count, SMALL if training.pooled else None)


def trained(
    images: list[Values],
    training: Training,
    start: Model | None,
    path: Path | None,
    run: Mapping[str, object],
) -> Generator[TrainingProgress, None, None]:
    """Yield after every step, and last the final prior, unless another validated clearly better.

    The checkpoint at `path` must be of the same `run`.
    """
    first = best = start or _initial_model(training, images[0].ndim == 3)
    whole_number("the filter size of start", first.size, least=1, most=LARGEST_SIZE)
    curvature = None if start and start.guide else training.curvature
    descent = Descent(TorchPrior(first, curvature), training.rate / (4 if start else 1))
    if path is not None and path.exists():
        descent, best = checkpoint.resumed(checkpoint.read(path, run), descent)
    planes = min(len(image) if image.ndim == 3 else 1 for image in images)
    random, held = np.random.default_rng(0), Pictures(images[::_HOLD_OUT_EVERY])
    views = [2 * held.view(random, s) for s in crop_shapes(planes, 0) * 4]
    held_out = tensors([unplanted(each + white(random, each.shape), each) for each in views])

    def gain_of(model: Model) -> float:
        error = Descent(TorchPrior(model), 0).denoised(held_out) - held_out.clean
        return float(-10 * error.square().mean((1, 2, 3)).log10().mean())

    # The simulated scenes keep a guide from forgetting what the images do not show.
    own = Pictures([each for n, each in enumerate(images) if n % _HOLD_OUT_EVERY] or images)
    simulator = Simulator({own: 8}, specimens=1, blanks=1)
    best_gain, message = gain_of(best), "starting"
    while descent.steps < training.steps:
        random = np.random.default_rng([training.seed, descent.steps])
        examples = [simulator.example(random, each) for each in crop_shapes(planes, descent.steps)]
        descent.step(tensors(examples), descent.steps / training.steps)
        last = descent.steps == training.steps
        if last or descent.steps % math.ceil(training.steps / _VALIDATIONS) == 0:
            gain = gain_of(model := descent.prior.model())
            if gain > best_gain - last * _VALIDATION_NOISE_DB:
                best, best_gain = model, gain
            message = f"validation PSNR {gain:+.2f} dB over the input, best {best_gain:+.2f}"
        if path is not None and descent.steps % _STEPS_A_CHECKPOINT == 0:
            checkpoint.save(path, run, descent, best)
        yield TrainingProgress(descent.steps / training.steps, message)
    yield TrainingProgress(1.0, message, best)
