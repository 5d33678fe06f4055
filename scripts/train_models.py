"""Train the models that come with the package, on the CPU. About 100 minutes on one core.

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
#: Each model's options, and its rounds: the steps for the prior for planes and for that for stacks.
#: A later round fine-tunes the result of the one before.
RECIPES = {
    "default": (foe.Training(), [(10000, 7000), (3000, 2200)]),
    "fast": (foe.Training(size=5, filters=12, curvature=20), [(5000, 2500)]),
    "small-3x3": (foe.Training(size=3, filters=8, pooled=False, curvature=40), [(1000, 0)]),
    "small-2x2": (foe.Training(size=2, filters=4, pooled=False, curvature=40), [(1000, 0)]),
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
    options, rounds = RECIPES[name]
    model = None
    for seed, counts in enumerate(rounds):
        for priors, steps in zip(("planes", "stacks"), counts, strict=True):
            if steps:
                training = replace(options, steps=steps, priors=priors, seed=seed)
                model = foe.train(getattr(training_set, priors)(data), training, start=model)
    return model


if __name__ == "__main__":
    for name in sys.argv[2:] or RECIPES:
        foe.save_model(for_release(train(name, Path(sys.argv[1]))), FOLDER / f"{name}.json")
