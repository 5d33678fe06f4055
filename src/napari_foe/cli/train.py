"""``napari-foe train``."""

import argparse
from dataclasses import fields
from pathlib import Path

from napari_foe.experts.model_files import check_model_path, save_model
from napari_foe.io.training import train
from napari_foe.training.options import Training

_TRAINING_HELP = {
    "steps": "training steps",
    "size": "the filters' side",
    "filters": "the number of filters",
    "pooled": "let experts listen to several filters",
    "curvature": "the cap on the prior's curvature",
    "rate": "the largest learning rate",
    "seed": "the seed of all that is random",
    "priors": "all, planes or stacks",
}


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its `parser`."""
    add = parser.add_argument
    add("folder", type=Path, metavar="FOLDER", help="clean images")
    add("-o", "--output", type=Path, default=Path("model.json"), help="default: %(default)s")
    add("--start", metavar="MODEL", help="fine-tune this model, a name or a file")
    add("--overwrite", action="store_true", help="replace the output if it exists")
    for field in fields(Training):
        kind = type(field.default)
        reading = {"action": argparse.BooleanOptionalAction} if kind is bool else {"type": kind}
        text = f"{_TRAINING_HELP[field.name]}; default: %(default)s"
        add(f"--{field.name}", default=field.default, help=text, **reading)
    parser.set_defaults(run=_train)


def _train(options: argparse.Namespace) -> int:
    output: Path = options.output
    check_model_path(output)
    if output.exists() and not options.overwrite:
        raise FileExistsError(f"{output} exists. Add --overwrite to replace it.")
    training = Training(**{field.name: getattr(options, field.name) for field in fields(Training)})
    checkpoint = output.with_name(f"{output.name}.checkpoint")
    model = train(options.folder, training, start=options.start, checkpoint=checkpoint)
    save_model(model, output)
    checkpoint.unlink(missing_ok=True)
    print(f"Wrote {output}")
    return 0
