"""Train the denoising models that come with the package.

    python scripts/train_models.py DATA FOLDER [PRIOR ...]

Each prior is kept in FOLDER, and one that is there already is trained further. With no PRIOR, all are
trained and then copied into the package. A graphics card is used if there is one: on an H100 the whole
takes about half an hour. A processor takes smaller batches, and suits further training at a lower
`--rate` for some `--seconds`.
"""

import argparse
import os
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from napari_foe._utils.parallel import threads
from napari_foe.experts import model_files
from napari_foe.training.descent import Descent, tensors
from napari_foe.training.energy import TorchPrior
from napari_foe.training.first_models import LARGE, SMALL, first_model
from napari_foe.training.simulator.examples import Example, Simulator

import training_set

SHIPPED = Path(model_files.__file__).with_name("models")
#: The shapes of successive batches, by the number of axes of a filter. Each level of the pyramid
#: meets odd and even sides.
SHAPES = {
    2: [(1, 124, 133), (1, 133, 124)] * 4 + [(1, 32, 38)],
    3: [(28, 44, 53), (16, 69, 60), (10, 92, 101)] * 3 + [(4, 133, 124), (2, 60, 69)],
}


class Recipe(NamedTuple):
    shape: tuple[int, ...]
    filters: int
    guide: tuple | None
    curvature: float
    steps: int
    pixels: int = 520_000
    rate: float = 0.025


RECIPES = {
    "default": Recipe((5, 5), 12, LARGE, 64, 60_000),
    "default-stack": Recipe((3, 3, 3), 16, LARGE, 64, 60_000),
    "fast": Recipe((5, 5), 8, SMALL, 36, 20_000),
    "fast-stack": Recipe((3, 3, 3), 12, SMALL, 36, 20_000),
    "small-3x3": Recipe((3, 3), 8, None, 40, 600, 50_000),
    "small-2x2": Recipe((2, 2), 4, None, 40, 600, 50_000),
}


class Batches(torch.utils.data.Dataset):
    def __init__(self, simulator: Simulator, recipe: Recipe, seed: int) -> None:
        self.simulator, self.recipe, self.seed = simulator, recipe, seed

    def __len__(self) -> int:
        return 10**7

    def __getitem__(self, number: int) -> Example:
        random, shapes = np.random.default_rng([self.seed, number]), SHAPES[len(self.recipe.shape)]
        shape = shapes[number % len(shapes)]
        count = round(self.recipe.pixels / max(np.prod(shape), 4000))
        return tensors([self.simulator.example(random, shape) for _ in range(count)])


def echoed(batches: Iterator[Example], echoes: int) -> Iterator[Example]:
    """Yield each batch, and earlier ones mirrored: a graphics card is quicker than the simulator."""
    past, random = deque(maxlen=300), np.random.default_rng(0)
    for batch in batches:
        yield (batch := Example(*(each.cuda(non_blocking=True) for each in batch)))
        past.append(batch)
        for _ in range(echoes):
            *images, allowances = past[random.integers(len(past))]
            axes = [(2,), (3,), (2, 3)][random.integers(3)]
            yield Example(*(each.flip(axes) for each in images), allowances)


class Graphed(Descent):
    """Records the gradient of each shape of batch as a CUDA graph, which saves most of the time."""

    def __init__(self, prior: TorchPrior, rate: float) -> None:
        super().__init__(prior.cuda(), rate)
        self.graphs = {}

    def differentiate(self, batch: Example) -> torch.Tensor:
        return self.replayed(super().differentiate, batch)

    def differentiate_start(self, batch: Example) -> torch.Tensor:
        return self.replayed(super().differentiate_start, batch)

    def replayed(self, method: Callable, batch: Example) -> torch.Tensor:
        if (key := (method.__name__, batch.noisy.shape)) not in self.graphs:
            inputs, graph = Example(*(each.clone() for each in batch)), torch.cuda.CUDAGraph()
            method(inputs)
            with torch.cuda.graph(
                graph, stream=torch.cuda.current_stream(), capture_error_mode="thread_local"
            ):
                self.graphs[key] = graph, inputs, method(inputs)
        graph, inputs, loss = self.graphs[key]
        for target, source in zip(inputs, batch, strict=True):
            target.copy_(source)
        graph.replay()
        return loss.clone()


def train(recipe: Recipe, data: Path, path: Path, seconds: float, echoes: int) -> None:
    """Train one prior for the steps of its `recipe`, or for so many `seconds` if that is sooner."""
    model = first_model(np.random.default_rng(0), *recipe[:3])
    model = model_files.load_model(path) if path.exists() else model
    done, card = (model.origin or {}).get("steps", 0), torch.cuda.is_available()
    if recipe.guide and not card:
        recipe = recipe._replace(pixels=recipe.pixels // 4)
    batches = iter(
        torch.utils.data.DataLoader(
            Batches(training_set.simulator(data, len(recipe.shape) > 2), recipe, done),
            batch_size=None,
            num_workers=max(os.cpu_count() - 2, 1) * card,
            pin_memory=card,
        )
    )
    if card:
        torch.backends.cudnn.benchmark = True
        torch.cuda.set_stream(torch.cuda.Stream())
    descent = (Graphed if card else Descent)(TorchPrior(model, recipe.curvature), recipe.rate)
    began, losses = time.monotonic(), []
    for batch in echoed(batches, echoes) if card else batches:
        share = max(descent.steps / recipe.steps, (time.monotonic() - began) / seconds)
        start_only = bool(recipe.guide and share < 0.75 and descent.steps % 5)
        losses.append(descent.step(batch, min(share, 1), start_only))
        if share >= 1 or descent.steps % 500 == 0:
            origin = {"data": training_set.DESCRIPTION, "steps": done + descent.steps}
            model_files.save_model(replace(descent.prior.model(), origin=origin), path)
            loss, losses = float(torch.stack(losses).mean()), []
            print(
                f"{path.stem}: step {descent.steps}, {time.monotonic() - began:.0f} s, loss {loss:.4f}"
            )
        if share >= 1:
            return


def ship(folder: Path) -> None:
    for name in model_files.SHIPPED:
        model = model_files.load_model(folder / f"{name}.json")
        if f"{name}-stack" in RECIPES:
            model = replace(model, stack=model_files.load_model(folder / f"{name}-stack.json"))
        model_files.save_model(model, SHIPPED / f"{name}.json")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the reference data")
    parser.add_argument("folder", type=Path)
    parser.add_argument("priors", nargs="*", help=f"among {', '.join(RECIPES)}")
    parser.add_argument("--seconds", type=float, default=np.inf, help="the most for each prior")
    parser.add_argument("--rate", type=float, default=1, help="a factor on the learning rate")
    parser.add_argument("--echoes", type=int, default=3, help="how often a card sees a batch again")
    options = parser.parse_args()
    for prior in options.priors or RECIPES:
        recipe = RECIPES[prior]._replace(rate=RECIPES[prior].rate * options.rate)
        with threads(1):
            train(
                recipe,
                options.data,
                options.folder / f"{prior}.json",
                options.seconds,
                options.echoes,
            )
    if not options.priors:
        ship(options.folder)
