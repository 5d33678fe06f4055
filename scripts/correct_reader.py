"""Train the noise reader further on the simulated recordings whose noise it overestimates.

    python scripts/correct_reader.py mine DATA FOLDER [--seconds N]
    python scripts/correct_reader.py train FOLDER FILE [--seconds N]

An overestimate erases the specimen, but is too rare to weigh in `train_reader.py`. `mine` collects
such lessons (hard example mining), and several may fill one FOLDER. `train` learns them, and holds
the outputs for other lessons to those of the shipped reader (Li and Hoiem, Learning without
Forgetting, 2017).
"""

import argparse
import pickle
import time
import uuid
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from train_reader import SIZES, losses, outputs, padded, train

from napari_foe._utils.parallel import threads
from napari_foe.noise.reading.bounds import caution
from napari_foe.noise.reading.reader import WEIGHTS, Outputs

from reader_set import Lesson, Lessons, Suspects

#: A lesson is hard if its log variance is overestimated by this much, even after the caution.
HARD = 0.8
#: Few lessons have noise that planes share, so a drift in that counts this many times more.
SHARING = 10


def mine(data: Path, folder: Path, seconds: float) -> None:
    """Save pairs of lists: hard lessons, and a sample of the others."""
    usual, suspects, random = Lessons(data), Suspects(data), np.random.default_rng()
    weights = {name: each.astype(np.float32) for name, each in np.load(WEIGHTS).items()}
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        others, hard = [each for _ in range(120) for each in usual.draw(random)], []
        for lesson in (each for _ in range(1000) for each in suspects.draw(random)):
            read = lesson.read(weights)
            if lesson.overestimate(read) - caution(read.excess) > HARD:
                hard.append(lesson)
            elif random.random() < 0.05:
                others.append(lesson)
        (folder / f"{uuid.uuid4()}.pickle").write_bytes(pickle.dumps((hard, others)))


def batches(lessons: Sequence[Lesson], cells: int) -> Iterator[Lesson]:
    """Yield batches of about so many `cells`, each of lessons of one size."""
    random = np.random.default_rng(0)
    sizes = np.take(SIZES, np.searchsorted(SIZES, [len(each.usable) for each in lessons]))
    while True:
        size = random.choice(sizes)
        chosen = random.choice(np.flatnonzero(sizes == size), cells // max(size, 50))
        yield padded([lessons[index] for index in chosen])


def drift(new: Outputs, old: Outputs, present: Tensor) -> Tensor:
    """Return how far the `new` outputs are from the `old` ones."""
    trust = present / ((2 * old.error).exp() + 0.003)
    trust = trust / trust.sum(1, keepdim=True)
    moved = new.variance - old.variance
    cells = moved.abs() + 0.3 * (new.error - old.error).abs()
    usable = (new.usable.sigmoid() - old.usable.sigmoid()).abs()
    whole = [(a - b).abs().mean() for a, b in zip(new[3:7], old[3:7], strict=True)]
    traits = functional.l1_loss(new.traits.sigmoid(), old.traits.sigmoid(), reduction="none")
    return (
        ((trust * cells).sum(1) + (trust * moved).sum(1).abs() + traits.sum(1)).mean()
        + (present * usable).sum() / present.sum()
        + sum(whole)
        + (old.shared.clamp(0, 1) * (new.shared - old.shared).abs()).mean() * SHARING
    )


def corrective_losses(
    shipped: dict[str, Tensor],
    others: Iterator[Lesson],
    share: float,
    weights: dict[str, Tensor],
    hard: Lesson,
) -> Tensor:
    """Return the loss on a `hard` batch, times its `share`, and the drift on another."""
    other = next(others)
    moved = drift(outputs(weights, other), outputs(shipped, other), (other.usable >= 0).float())
    return torch.stack([share * losses(weights, hard).sum(), moved])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["mine", "train"])
    parser.add_argument("source", type=Path)
    parser.add_argument("target", type=Path)
    parser.add_argument("--seconds", type=float, default=1800)
    parser.add_argument("--rate", type=float, default=0.03, help="a factor on the learning rate")
    parser.add_argument("--share", type=float, default=0.1, help="the weight of the hard lessons")
    options = parser.parse_args()
    torch.set_num_threads(1)
    if options.step == "mine":
        options.target.mkdir(exist_ok=True)
        with threads(1):
            mine(options.source, options.target, options.seconds)
    else:
        pairs = [pickle.loads(path.read_bytes()) for path in options.source.glob("*.pickle")]
        hard, others = (
            [each for some in lists for each in some] for lists in zip(*pairs, strict=True)
        )
        print(f"{len(hard)} hard lessons, and {len(others)} others")
        options.target.write_bytes(WEIGHTS.read_bytes())
        shipped = {name: torch.tensor(each).float() for name, each in np.load(WEIGHTS).items()}
        loss = partial(corrective_losses, shipped, batches(others, 3200), options.share)
        train(options.target, batches(hard, 1000), options.seconds, options.rate, loss)
