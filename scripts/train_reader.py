"""Train the noise reader.

    python scripts/train_reader.py DATA FILE [--seconds N]

A FILE that is there already is trained further. To ship it, copy it to
src/napari_foe/noise/reading/reader.npz. A graphics card is used if there is one.
"""

import argparse
import os
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from napari_foe._utils.parallel import threads
from napari_foe.noise.reading.cells import POWERS
from napari_foe.noise.reading.reader import HEADS, TRAITS, Outputs, groups_of, network
from napari_foe.noise.spectrum import KNOTS
from napari_foe.training.descent import schedule
from napari_foe.training.muon import Muon

from reader_set import MOST_CELLS, Lesson, Lessons

WIDTH, ROUNDS = 64, 3
#: Lessons are padded to one of these numbers of cells, and batched with their like.
SIZES = 16, 36, 64, 100, 144, 196, MOST_CELLS
#: How much more it costs to find too much noise than too little.
OVER = 1.3


def first_weights(features: int) -> dict[str, np.ndarray]:
    """Return random layers. Those that add to the state or give an output start small."""
    shapes = {
        "input": (WIDTH, features, 0.7),
        "summary": (2 * WIDTH, 3 * features, 1),
        "overview": (WIDTH, 2 * WIDTH, 0.3),
    }
    for step in range(ROUNDS):
        shapes |= {f"{step}inner": (2 * WIDTH, WIDTH, 1), f"{step}outer": (WIDTH, 2 * WIDTH, 0.3)}
        shapes |= {
            f"{step}values": (WIDTH, 2 * WIDTH, 1),
            f"{step}attention": (HEADS, 2 * WIDTH, 1),
        }
        shapes |= {f"{step}group{kind}": (WIDTH, WIDTH + HEADS, 0.2) for kind in range(4)}
    shapes |= {"cell": (WIDTH, WIDTH, 1), "cell output": (3 + POWERS, WIDTH, 0.02)}
    shapes["whole"] = 4 * WIDTH, 4 * WIDTH + HEADS + 2 * features, 1
    shapes["deeper"] = 4 * WIDTH, 4 * WIDTH, 0.5
    shapes["whole output"] = 3 + len(KNOTS) ** 2 + len(TRAITS), 4 * WIDTH, 0.02
    random, weights = np.random.default_rng(0), {}
    for name, (rows, columns, gain) in shapes.items():
        weights[name] = random.normal(0, gain / columns**0.5, (rows, columns))
        weights[f"{name}+"] = np.zeros(rows)
    weights["cell output+"][3:] = [-3, -2, 0, 1, 1] * 2 + [-3, -3, -2, -1, -1]
    return weights


def outputs(weights: dict[str, Tensor], batch: Lesson) -> Outputs:
    """Return the reader's outputs for a padded `batch`."""
    inputs = batch.features, batch.coordinates, batch.summary, batch.usable[..., None] >= 0
    return network(torch, weights, *(each.float() for each in inputs))


def losses(weights: dict[str, Tensor], batch: Lesson) -> Tensor:
    """Return the parts of the loss. `usable` is -1 for padding."""
    present, usable = (batch.usable >= 0).float(), (batch.usable > 0).float()
    coordinates, read = batch.coordinates.float(), outputs(weights, batch)
    noisy = 1 - batch.traits[:, TRAITS.index("noiseless")]
    shares = usable * noisy[:, None] / (usable.sum(1, keepdim=True) + 1e-6)
    misses = read.variance - batch.variance
    cells = (shares * _cost(misses)).sum(1)
    errors = (shares * ((misses.detach().abs() + 0.01) * (-read.error).exp() + read.error)).sum(1)
    # The fit takes weighted means over these groups, so it is their errors that must be small.
    trust, pooled = shares / ((2 * read.error.detach()).exp() + 0.003), []
    for members in groups_of(torch, coordinates):
        total, weighted, count = (
            members.mT @ torch.stack([trust, trust * misses, shares], -1)
        ).unbind(-1)
        mean = weighted / (total + 1e-9)
        pooled.append((mean, (count * (_cost(mean) + 0.1 * (mean.abs() + 0.02).log())).sum(1)))
    amiss = read.spectrum - batch.spectrum
    coloured = batch.traits[:, TRAITS.index("coloured")]
    strong = 0.25 + (batch.spectrum - batch.spectrum.amax((1, 2), keepdim=True)).exp()
    spectrum = (strong * _cost(amiss)).mean((1, 2)) * (0.3 + coloured) * noisy
    over = (pooled[0][0][:, 0] + amiss[:, 1:3, 1:3].mean((1, 2)).relu()).detach() - read.excess
    cross_entropy = functional.binary_cross_entropy_with_logits
    along = torch.stack([read.shared, read.span], 1) - batch.shared_and_span
    # Too short a span leaves noise in linked planes, and too long a one does little harm.
    along = torch.maximum(along, -along * along.new_tensor([1, 2]))
    along = (along * (1 + 3 * batch.shared_and_span.sign()) + along**2).sum(1)
    parts = [
        0.5 * cells,
        0.05 * errors,
        0.6 * pooled[0][1] + 0.5 * pooled[1][1] + 0.2 * pooled[2][1] + 0.1 * pooled[3][1],
        1.5 * spectrum,
        0.5 * noisy * torch.maximum(0.85 * over, -0.15 * over),
        0.7 * along,
        0.2 * cross_entropy(read.traits, batch.traits, reduction="none").sum(1),
        0.3
        * (present * cross_entropy(read.usable, usable, reduction="none")).sum(1)
        / present.sum(1),
    ]
    return torch.stack(parts).mean(1)


def _cost(misses: Tensor) -> Tensor:
    """Return the size of small `misses`, and the logarithm of those that are hopeless."""
    return 3 * (torch.maximum(OVER * misses, -misses) / 3).log1p()


def padded(lessons: Sequence[Lesson]) -> Lesson:
    """Return `lessons` as a batch."""
    size = min(n for n in SIZES if n >= max(len(each.usable) for each in lessons))
    columns = [list(each) for each in zip(*lessons, strict=True)]
    for index, column in enumerate(columns[:4]):
        kind = np.int8 if index == 3 else column[0].dtype
        columns[index] = np.full((len(column), size, *column[0].shape[1:]), -(index == 3), kind)
        for target, values in zip(columns[index], column, strict=True):
            target[: len(values)] = values
    return Lesson(*(torch.from_numpy(np.asarray(each)) for each in columns))


class Chunks(torch.utils.data.IterableDataset):
    """Batches of about so many `cells`, of lessons of one size."""

    def __init__(self, lessons: Lessons, cells: int) -> None:
        self.lessons, self.cells = lessons, cells

    def __iter__(self) -> Iterator[Lesson]:
        random, waiting = np.random.default_rng(), {size: [] for size in SIZES}
        while True:
            for lesson in self.lessons.draw(random):
                size = min(n for n in SIZES if n >= len(lesson.usable))
                waiting[size].append(lesson)
                if len(waiting[size]) >= self.cells // max(size, 100):
                    yield padded(waiting[size])
                    waiting[size] = []


def replayed(chunks: Iterator[Lesson], echoes: int, together: int, device: str) -> Iterator[Lesson]:
    """Yield batches of so many chunks `together`, from among all that have been simulated."""
    past, sizes, random = {}, [], np.random.default_rng(0)
    for chunk in chunks:
        sizes.append(size := chunk.usable.shape[1])
        past.setdefault(size, []).append(Lesson(*(each.to(device) for each in chunk)))
        for _ in range(random.poisson(echoes / together) * (len(sizes) > 10 * together)):
            alike = past[sizes[random.integers(len(sizes))]]
            # Later chunks are preferred, since the first ones have been seen the most.
            chosen = [alike[int(len(alike) * random.random() ** 0.5)] for _ in range(together)]
            yield Lesson(*map(torch.cat, zip(*chosen, strict=True)))


def train(
    path: Path,
    batches: Iterator[Lesson],
    seconds: float,
    rate: float,
    losses: Callable[..., Tensor] = losses,
) -> None:
    first = next(batches)
    arrays = np.load(path) if path.exists() else first_weights(first.features.shape[-1])
    weights = {
        name: torch.tensor(
            each, dtype=torch.float32, device=first.features.device, requires_grad=True
        )
        for name, each in arrays.items()
    }
    inner = [
        n
        for n, each in weights.items()
        if each.ndim == 2 and len(each) >= WIDTH and "output" not in n
    ]
    optimisers = [
        Muon([weights[name] for name in inner], 0.008 * rate),
        torch.optim.Adam(
            [w for n, w in weights.items() if n not in inner], 0.002 * rate, (0.9, 0.98), fused=True
        ),
    ]
    began, seen = time.monotonic(), []
    for step, batch in enumerate(batches):
        share, parts = min((time.monotonic() - began) / seconds, 1), losses(weights, batch)
        parts.sum().backward()
        torch.nn.utils.clip_grad_norm_(weights.values(), 1)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = optimiser.defaults["lr"] * schedule(share, step)
            optimiser.step()
            optimiser.zero_grad()
        seen.append(parts.detach())
        if share == 1 or step % 1000 == 999:
            np.savez(
                path,
                **{n: each.numpy(force=True).astype(np.float16) for n, each in weights.items()},
            )
            means, seen = torch.stack(seen).mean(0).numpy(force=True), []
            print(
                f"step {step + 1}, {time.monotonic() - began:.0f} s, loss {means.sum():.3f}",
                means.round(3),
            )
        if share == 1:
            return


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the reference data")
    parser.add_argument("file", type=Path)
    parser.add_argument("--seconds", type=float, default=3600)
    parser.add_argument("--rate", type=float, default=1, help="a factor on the learning rate")
    parser.add_argument("--echoes", type=int, default=10, help="how often a lesson is seen")
    options, card = parser.parse_args(), torch.cuda.is_available()
    torch.set_float32_matmul_precision("high")
    with threads(1):
        loader = torch.utils.data.DataLoader(
            Chunks(Lessons(options.data), 1600),
            batch_size=None,
            num_workers=max(os.cpu_count() - 1, 1),
        )
        batches = replayed(
            iter(loader), options.echoes, 24 if card else 3, "cuda" if card else "cpu"
        )
        train(options.file, batches, options.seconds, options.rate)
