"""Train the models that come with the package, on the CPU. About 145 minutes on one core.

python scripts/train_models.py DIR [NAME ...]
"""

import json
import sys
from functools import partial
from pathlib import Path

import napari_foe as foe
from napari_foe.experts.model import model_from_fields
from napari_foe.experts.model_files import model_fields

import training_set

FOLDER = Path(foe.__file__).parent / "experts" / "models"
planes = partial(foe.Training, priors="planes")
stacks = partial(foe.Training, priors="stacks")
#: The runs that train each model. A later run for the same prior fine-tunes the one before.
RECIPES = {
    "default": [
        planes(15000, 7, 40, rate=0.02),
        planes(6000, 7, 40, rate=0.02, seed=1),
        planes(5000, 7, 40, rate=0.01, seed=2),
        planes(5000, 7, 40, rate=0.005, seed=3),
        stacks(6000, 7, 29, rate=0.02),
        stacks(3000, 7, 29, rate=0.02, seed=1),
    ],
    "fast": [
        planes(5000, 7, 16, curvature=25, rate=0.02),
        planes(4000, 7, 16, curvature=25, rate=0.02, seed=1),
        stacks(2000, 5, 13, curvature=25, rate=0.02),
    ],
    "small-3x3": [planes(1000, 3, 8, pooled=False, curvature=40)],
    "small-2x2": [planes(1000, 2, 4, pooled=False, curvature=40)],
}


def for_release(model: foe.Model) -> foe.Model:
    """Return `model` with its data described in words, and five digits a number."""

    def described(fields: dict[str, object]) -> dict[str, object]:
        return fields | {"names": [training_set.DESCRIPTION]} if "names" in fields else fields

    def rounded(number: str) -> float:
        return round(float(f"{float(number):.5g}"), 9)

    text = json.dumps(model_fields(model))
    return model_from_fields(json.loads(text, object_hook=described, parse_float=rounded))


def train(name: str, data: Path) -> foe.Model:
    model = None
    for training in RECIPES[name]:
        model = foe.train(getattr(training_set, training.priors)(data), training, start=model)
    return model


if __name__ == "__main__":
    for name in sys.argv[2:] or RECIPES:
        foe.save_model(for_release(train(name, Path(sys.argv[1]))), FOLDER / f"{name}.json")
