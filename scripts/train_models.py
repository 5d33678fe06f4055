"""Train the models that come with the package, on the CPU. It takes about an hour and a half on one core.

python scripts/train_models.py DIR [NAME ...]
"""

import json
import sys
from dataclasses import replace
from pathlib import Path

import napari_foe as foe
from napari_foe.experts.model import model_from_fields
from napari_foe.experts.model_files import model_fields

import training_set

FOLDER = Path(foe.__file__).parent / "experts" / "models"
#: The training of each model's prior for planes, and the steps for its prior for stacks.
RECIPES = {
    "default": (foe.Training(steps=10000), 7000),
    "fast": (foe.Training(steps=5000, size=5, filters=12, curvature=20), 2500),
    "small-3x3": (foe.Training(steps=1000, size=3, filters=8, pooled=False, curvature=40), 0),
    "small-2x2": (foe.Training(steps=1000, size=2, filters=4, pooled=False, curvature=40), 0),
}


def for_release(model: foe.Model) -> foe.Model:
    """Return `model` with its data named, and five digits a number."""
    fields = model_fields(model)
    for prior in filter(None, (fields, fields.get("stack"))):
        described = {**prior["origin"]["data"], "names": [training_set.DESCRIPTION]}
        prior["origin"] |= {"data": described}
    text = json.dumps(fields)
    return model_from_fields(
        json.loads(text, parse_float=lambda n: round(float(f"{float(n):.5g}"), 9))
    )


def train(name: str, data: Path) -> foe.Model:
    training, stack_steps = RECIPES[name]
    model = foe.train(training_set.planes(data), replace(training, priors="planes"))
    if stack_steps:
        training = replace(training, steps=stack_steps, priors="stacks")
        model = foe.train(training_set.stacks(data), training, start=model)
    return model


if __name__ == "__main__":
    for name in sys.argv[2:] or RECIPES:
        foe.save_model(for_release(train(name, Path(sys.argv[1]))), FOLDER / f"{name}.json")
