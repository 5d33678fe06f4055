"""``napari-foe train``."""

import argparse
from dataclasses import fields
from pathlib import Path

from napari_foe.batch.learning import adapt, train
from napari_foe.experts.model import Model
from napari_foe.experts.model_files import check_model_path, save_model
from napari_foe.training.fitting import checkpoints
from napari_foe.training.options import Training

_TRAINING_HELP = {
    "steps": "training steps",
    "size": "the filters' side",
    "filters": "the number of filters",
    "pooled": "give the model four scales and a guide",
    "curvature": "the cap on the prior's curvature",
    "rate": "the largest learning rate",
    "seed": "the seed of all that is random",
    "priors": "which to train: all, planes or stacks",
}


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its `parser`."""
    add = parser.add_argument
    add("folder", type=Path, metavar="FOLDER", help="clean images and stacks, or see --noisy")
    add("-o", "--output", type=Path, default=Path("model.json"), help="default: %(default)s")
    add("--start", metavar="MODEL", help="fine-tune this model, a name or a file")
    add("--overwrite", action="store_true", help="replace the output if it exists")
    add("--noisy", action="store_true", help="the images are noisy: adapt a model to them")
    add("--seconds", type=float, help="with --noisy, how long to train; default: 60")
    for field in fields(Training):
        kind = type(field.default)
        parsing = {"action": argparse.BooleanOptionalAction} if kind is bool else {"type": kind}
        text = f"{_TRAINING_HELP[field.name]}; default: {field.default}"
        add(f"--{field.name}", help=text, **parsing)
    parser.set_defaults(run=_train)


def _train(options: argparse.Namespace) -> int:
    output: Path = options.output
    check_model_path(output)
    if output.exists() and not options.overwrite:
        raise FileExistsError(f"{output} exists. Add --overwrite to replace it.")
    given = {name: value for name in _TRAINING_HELP if (value := vars(options)[name]) is not None}
    checkpoint = output.with_name(f"{output.name}.checkpoint")
    if options.noisy:
        save_model(_adapted(options, set(given)), output)
    elif options.seconds is not None:
        raise ValueError("--seconds goes with --noisy. For clean images, give --steps.")
    else:
        model = train(options.folder, Training(**given), start=options.start, checkpoint=checkpoint)
        save_model(model, output)
        for path in checkpoints(checkpoint).values():
            path.unlink(missing_ok=True)
    print(f"Wrote {output}")
    return 0


def _adapted(options: argparse.Namespace, given: set[str]) -> Model:
    if unused := given - {"seed"}:
        raise ValueError(f"--{min(unused)} does not go with --noisy, which takes --seconds.")
    seconds = 60 if options.seconds is None else options.seconds
    start, seed = options.start or "default", options.seed or 0
    return adapt(options.folder, seconds, start, seed, progress=True)
