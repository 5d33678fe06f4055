"""The settings of a training run, and its progress. Nothing here needs PyTorch."""

from dataclasses import dataclass
from importlib.util import find_spec
from typing import Literal, NamedTuple, get_args

from napari_foe._utils.checks import one_of, positive, whole_number
from napari_foe.experts.bank import MAX_FILTERS
from napari_foe.experts.linear.conjugate_gradients import ILL_CONDITIONED
from napari_foe.experts.model import Model

Priors = Literal["all", "planes", "stacks"]
LARGEST_SIZE = 18


def require_torch() -> None:
    """Say what to install, if training cannot run."""
    if find_spec("torch") is None:
        raise ImportError('Training and adapting need PyTorch: pip install "napari-foe[train]"')


class TrainingProgress(NamedTuple):
    """How far training has come. The last has a `share` of 1, and the finished model."""

    share: float
    message: str
    model: Model | None = None


@dataclass(frozen=True)
class Training:
    """The settings of a training run.

    Parameters
    ----------
    steps
        The number of steps for each prior. A step sees six crops of planes, or two of stacks.
    size, filters
        The side and the number of the filters at each scale. The prior for stacks gets a quarter
        more, which span three planes and are two pixels narrower. Fine-tuning keeps a model's own.
    pooled
        Whether the model has four scales, and a guide that pools the evidence around each pixel to
        set their gains. Without, the model is Roth and Black's formula.
    curvature
        The cap on the prior's curvature. A higher cap denoises a little better, and more slowly.
        A guided model to fine-tune keeps its own.
    rate
        The peak learning rate. Fine-tuning takes a quarter of it, and a guide about a fourteenth.
    seed
        Seeds the first filters, the crops and their noise.
    priors
        "all" trains the prior for planes and, if there are stacks among the images, the one for
        stacks. "planes" or "stacks" trains only that one, and keeps the other of `start`.
    """

    steps: int = 2000
    size: int = 5
    filters: int = 12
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
