"""Train the head that gives the odds that the shipped reader has taken a specimen for noise.

    python scripts/train_risk.py collect DATA FOLDER [--seconds N]
    python scripts/train_risk.py train FOLDER FILE

`collect` records the reader's hidden layer and its error on simulated recordings, most of which
can pass for noise. Several may fill one FOLDER. To ship the FILE, copy it to
src/napari_foe/noise/reading/risk.npz. Both steps must be repeated whenever the reader changes.
"""

import argparse
import time
import uuid
from pathlib import Path

import numpy as np
import torch
from torch import nn

from napari_foe._utils.parallel import threads
from napari_foe.noise.reading.reader import WEIGHTS, risk_inputs
from napari_foe.training.simulator.draws import pick

from reader_set import NOISELESS, Demosaiced, Lessons, Suspects

ODDS = {Lessons: 4, Suspects: 12, Demosaiced: 3}
#: A reading counts as a mistake gradually: as its log variance is too high by these amounts, and as
#: it calls these shares of the coarse power noise.
OVERESTIMATES, SHARES = (0.6, 1.1), (0.15, 0.35)
WIDTH, STEPS, BATCH, RATE = 64, 16_000, 512, 2e-3


def collect(data: Path, folder: Path, seconds: float) -> None:
    """Save rows of the head's inputs, each followed by the reader's overestimate."""
    sources, random = {kind(data): odds for kind, odds in ODDS.items()}, np.random.default_rng()
    weights = {name: each.astype(np.float32) for name, each in np.load(WEIGHTS).items()}
    rows, end = [], time.monotonic() + seconds
    while time.monotonic() < end:
        for lesson in pick(random, sources).draw(random):
            if (read := lesson.read(weights)).traits[NOISELESS] < 0:
                inputs = risk_inputs(lesson.features.astype(np.float32), read)
                rows.append(np.float16([*inputs, lesson.overestimate(read)]))
    np.save(folder / f"{uuid.uuid4()}.npy", rows)


def train(folder: Path, path: Path) -> None:
    rows = np.concatenate([np.load(each) for each in sorted(folder.glob("*.npy"))], dtype="f4")
    inputs, share, overestimate = rows[:, :-1], np.exp(rows[:, -2]), rows[:, -1]
    mistaken = np.interp(overestimate, OVERESTIMATES, (0, 1)) * np.interp(share, SHARES, (0, 1))
    print(f"{len(rows)} readings, {mistaken.sum():.0f} of them mistaken")
    mean, spread = inputs.mean(axis=0), inputs.std(axis=0) + 0.05
    inputs, labels = torch.tensor((inputs - mean) / spread), torch.tensor(mistaken).float()
    torch.manual_seed(0)
    head = nn.Sequential(
        nn.Dropout(0.1), nn.Linear(len(mean), WIDTH), nn.ReLU(), nn.Linear(WIDTH, 1)
    )
    optimiser = torch.optim.AdamW(head.parameters(), RATE, weight_decay=0.3)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, RATE, STEPS)
    for batch in torch.randint(len(rows), (STEPS, BATCH)):
        odds = head(inputs[batch])[:, 0]
        nn.functional.binary_cross_entropy_with_logits(odds, labels[batch]).backward()
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
    inner, bias, *outer = (each.numpy(force=True) for each in head.parameters())
    arrays = inner / spread, bias - inner / spread @ mean, *outer
    names = "inner", "inner+", "output", "output+"
    np.savez(path, **{name: np.float16(each) for name, each in zip(names, arrays, strict=True)})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["collect", "train"])
    parser.add_argument("source", type=Path)
    parser.add_argument("target", type=Path)
    parser.add_argument("--seconds", type=float, default=1800)
    options = parser.parse_args()
    if options.step == "collect":
        options.target.mkdir(exist_ok=True)
        with threads(1):
            collect(options.source, options.target, options.seconds)
    else:
        train(options.source, options.target)
