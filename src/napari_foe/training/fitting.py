"""The training loop."""

import hashlib
import math
import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from napari_foe._utils.checks import positive, whole_number
from napari_foe._utils.parallel import spread
from napari_foe._utils.storage import PathLike
from napari_foe.experts.calibration import in_sigma_units, padded_problem, solver_for
from napari_foe.experts.linear.chebyshev import settling_steps
from napari_foe.experts.linear.conjugate_gradients import STIFF
from napari_foe.experts.model import MAX_FILTERS, Model
from napari_foe.experts.model_files import load_model
from napari_foe.io.images import read_planes
from napari_foe.solving import minimize
from napari_foe.training import parameters as space
from napari_foe.training.adam import Adam
from napari_foe.training.crops import SIDE, VALIDATION_SIGMA, Crops, Pair
from napari_foe.training.loss import loss_and_slopes

_BATCH = 4
_STEPS_A_CHECKPOINT = 50
_VALIDATIONS = 10


@dataclass(frozen=True)
class Training:
    """The settings of a training run.

    Parameters
    ----------
    steps
        The number of steps, each on four crops.
    size, filters, pooled
        The filters' side and number, and whether experts may listen to several filters. Without
        pooling the model is Roth and Black's formula. A model to fine-tune keeps its own.
    curvature
        The cap on the prior's curvature. A higher cap denoises a little better, and more slowly.
    rate
        The largest learning rate. Fine-tuning takes a quarter of it.
    seed
        Seeds the first filters, the crops and their noise.
    """

    steps: int = 2000
    size: int = 7
    filters: int = 24
    pooled: bool = True
    curvature: float = 100.0
    rate: float = 0.025
    seed: int = 0

    def __post_init__(self) -> None:
        whole_number("steps", self.steps, least=1)
        whole_number("size", self.size, least=2, most=SIDE // 3)
        whole_number("filters", self.filters, least=1, most=MAX_FILTERS // 2)
        whole_number("seed", self.seed, least=0)
        positive("rate", self.rate)
        if positive("curvature", self.curvature) > STIFF:
            raise ValueError(f"curvature must be at most {STIFF:g}, not {self.curvature}.")


def train(
    images: Iterable[ArrayLike] | PathLike,
    training: Training = Training(),
    *,
    start: Model | PathLike | None = None,
    checkpoint: PathLike | None = None,
    progress: bool = True,
) -> Model:
    """Fit a model whose energy is least at the clean image, and return the best one seen.

    Parameters
    ----------
    images
        Clean 2-D arrays, or a folder of image files, each plane and channel of which is one image.
    training
        The settings.
    start
        A model to fine-tune, as for `load_model`. The default is to start afresh.
    checkpoint
        A file that holds the state every few seconds. A run that finds it goes on from there, and
        ends as it would have without the break.
    progress
        Show a progress bar, with the PSNR on held-out images.
    """
    crops = Crops(read_planes(images) if isinstance(images, str | os.PathLike) else images)
    random = np.random.default_rng(training.seed)
    first = space.first_model(training.size, training.filters, training.pooled, random)
    if start is not None:
        first = in_sigma_units(load_model(start))
        whole_number("the filter size of start", first.size, least=2, most=SIDE // 3)
    adam = Adam(space.constrained(space.parameters_of(first), training.curvature))
    origin = hashlib.sha256(first.filters.astype(np.float32).tobytes()).hexdigest()
    run = {**asdict(training), "images": crops.fingerprint, "start": origin}
    if checkpoint is not None and Path(checkpoint).exists():
        adam = Adam.load(checkpoint, run)
    rate = training.rate if start is None else training.rate / 4
    bar = tqdm(total=training.steps, initial=adam.step, unit="step", disable=not progress)
    with bar, threadpool_limits(1):
        while True:
            last = adam.step == training.steps
            if last or adam.step % math.ceil(training.steps / _VALIDATIONS) == 0:
                psnr = _validate(space.model_of(adam.parameters), crops.validation())
                if psnr > adam.best_psnr:
                    adam.best, adam.best_psnr = dict(adam.parameters), psnr
                bar.set_postfix_str(f"validation PSNR {psnr:.2f} dB, best {adam.best_psnr:.2f}")
            if last:
                return space.model_of(adam.best)
            _step(adam, crops, training, rate)
            bar.update()
            if checkpoint is not None and adam.step % _STEPS_A_CHECKPOINT == 0:
                adam.save(checkpoint, run)


def _step(adam: Adam, crops: Crops, training: Training, rate: float) -> None:
    """Move the parameters against the slopes of one batch, at a rate that warms up and decays."""
    parameters, model = adam.parameters, space.model_of(adam.parameters)
    random = np.random.default_rng([training.seed, adam.step])
    effort = settling_steps(training.curvature) + 1
    batch = [crops.draw(random) for _ in range(_BATCH)]
    total = space.pull_back(parameters, space.stiffness_slopes(model, training.curvature))
    for _, slopes in spread(lambda pair: loss_and_slopes(model, *pair, effort), batch):
        for name, slope in adam.clipped(space.pull_back(parameters, slopes)).items():
            total[name] = total[name] + slope / _BATCH
    rate *= min(1, (adam.step + 1) / 20) * (1 + math.cos(math.pi * adam.step / training.steps)) / 2
    shares = {"shapes": 2 / model.size, "root_pooling": 0.5}
    adam.update(total, {name: rate * shares.get(name, 1) for name in total})
    adam.parameters = space.constrained(adam.parameters, training.curvature)


def _validate(model: Model, pairs: list[Pair]) -> float:
    """Return the mean PSNR of `model` on validation pairs."""

    def psnr(pair: Pair) -> float:
        clean, noisy = pair
        problem, start, inside = padded_problem(noisy, np.isfinite(noisy), model)
        error = minimize(problem, solver_for(model), start).image[inside] - clean
        return float(20 * np.log10(255 / VALIDATION_SIGMA) - 10 * np.log10(np.mean(error**2)))

    return float(np.mean(spread(psnr, pairs)))
