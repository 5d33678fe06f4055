"""The settings of a training run."""

from dataclasses import dataclass
from typing import Literal, get_args

from napari_foe._utils.checks import one_of, positive, whole_number
from napari_foe.experts.bank import MAX_FILTERS
from napari_foe.experts.linear.conjugate_gradients import ILL_CONDITIONED
from napari_foe.training.crops import SIDE

Priors = Literal["all", "planes", "stacks"]
LARGEST_SIZE = SIDE // 3


@dataclass(frozen=True)
class Training:
    """The settings of a training run.

    Parameters
    ----------
    steps
        The number of steps for each prior. A step sees four crops of planes, or two of stacks.
    size, filters
        The side and the number of the finest filters. The prior for stacks gets a quarter more,
        which span three planes and are two pixels narrower. A model to fine-tune keeps its own.
    pooled
        Whether experts may listen to several filters, at three scales, with weights that fit
        themselves to each image. Without, the model is Roth and Black's formula.
    curvature
        The cap on the prior's curvature. A higher cap denoises a little better, and more slowly.
    rate
        The largest learning rate. Fine-tuning takes a quarter of it.
    seed
        Seeds the first filters, the crops and their noise.
    priors
        "all" trains the prior for planes and, if there are stacks among the images, the one for
        stacks. "planes" or "stacks" trains only that one, and keeps the other of `start`.
    """

    steps: int = 2000
    size: int = 7
    filters: int = 24
    pooled: bool = True
    curvature: float = 50.0
    rate: float = 0.025
    seed: int = 0
    priors: Priors = "all"

    def __post_init__(self) -> None:
        whole_number("steps", self.steps, least=1)
        whole_number("size", self.size, least=2, most=LARGEST_SIZE)
        whole_number("filters", self.filters, least=1, most=MAX_FILTERS * 2 // 5)
        whole_number("seed", self.seed, least=0)
        positive("rate", self.rate)
        one_of("priors", self.priors, get_args(Priors))
        if positive("curvature", self.curvature) > ILL_CONDITIONED:
            raise ValueError(
                f"curvature must be at most {ILL_CONDITIONED:g}, not {self.curvature}."
            )
