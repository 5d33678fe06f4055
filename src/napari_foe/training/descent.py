"""The loss of a batch, and the optimisers that lower it."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_foe._utils.parallel import thread_count
from napari_foe.experts.guide.architecture import read
from napari_foe.training.energy import Energy, TorchPrior
from napari_foe.training.muon import Muon
from napari_foe.training.simulator.examples import Example

#: Below this squared error, in σ², an example hardly counts as better.
_FLOOR = 0.008
#: The weight of the light that a feature loses beyond its allowance, and the σ that are free anyway.
_LIGHT, _SLACK = 20.0, 0.25
#: The weight of an error in a flat part of the scene, beyond so many σ.
_SPECKS, _SPECK = 25.0, 0.25
#: The weight of the start's distance from the minimum, and its floor.
_START, _START_FLOOR = 0.08, 0.004
#: The learning rates of a guided prior, for Adam and for Muon, as shares of that of an unguided one.
_GUIDED_RATES = 0.07, 0.28


def tensors(examples: Sequence[Example[np.ndarray]]) -> Example[Tensor]:
    """Return `examples` of one shape as a batch."""
    return Example(*(torch.from_numpy(np.stack(each)) for each in zip(*examples, strict=True)))


@contextmanager
def _our_threads() -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(thread_count())
    try:
        yield
    finally:
        torch.set_num_threads(before)


def picture_loss(x: Tensor, batch: Example[Tensor]) -> Tensor:
    """Return the logarithm of the squared error, plus lost light and specks, for each example."""
    error = (x - batch.clean) * torch.where(batch.trust > 0, 1, 0.3)
    lost = torch.zeros_like(batch.allowances).scatter_add(
        1, batch.labels.flatten(1).long(), (batch.patterns * (batch.noisy - x)).flatten(1)
    )
    light = (lost.abs() - batch.allowances - _SLACK).relu().square()
    specks = _flatness(batch.clean) * (error.abs() - _SPECK).relu().square()
    squares = (error.square() + _SPECKS * specks).mean((1, 2, 3))
    return (squares + _LIGHT * light.sum(1) / x[0].numel() + _FLOOR).log()


def _flatness(clean: Tensor) -> Tensor:
    """Return 1 where the scene has no detail within a few pixels, and 0 where it has."""

    def mean(planes: Tensor) -> Tensor:
        return functional.avg_pool2d(planes, 7, 1, 3, count_include_pad=False)

    return torch.exp(-100 * mean((clean - mean(clean)).square()))


def schedule(share: float, step: int) -> float:
    """Return the factor on the learning rate when this `share` of a run is done."""
    return min(1, (step + 1) / 40, 1.3 * (1 - share) + 0.005)


class Descent:
    """Trains a `prior`: Muon moves the guide's inner layers, Adam the rest."""

    def __init__(self, prior: TorchPrior, rate: float) -> None:
        self.prior, self.rate, self.steps = prior, rate, 0
        #: The conjugate-gradient steps that come close enough to the minimum.
        self.effort = math.ceil(1.3 * math.sqrt(prior.curvature)) + 1
        matrices = prior.layers.matrices.items() if prior.layers else ()
        inner = [each for name, each in matrices if not name.endswith(("input", "output"))]
        self.moved = [each for each in prior.parameters() if each.requires_grad]
        others = [each for each in self.moved if all(each is not other for other in inner)]
        self.optimisers: list[torch.optim.Optimizer] = [
            torch.optim.Adam(
                others, rate * (_GUIDED_RATES[0] if inner else 1), (0.9, 0.98), fused=True
            )
        ]
        if inner:
            self.optimisers.append(Muon(inner, rate * _GUIDED_RATES[1]))
        for each in self.moved:
            each.grad = torch.zeros_like(each)

    def loss(self, x: Tensor, batch: Example[Tensor]) -> Tensor:
        """Return the loss of the minima `x`."""
        return picture_loss(x, batch).mean()

    def differentiate(self, batch: Example[Tensor]) -> Tensor:
        """Leave the gradient of a `batch` in the parameters, and return its loss."""
        self.prior.zero_grad(set_to_none=False)
        energy = Energy(self.prior, batch.noisy, batch.trust)
        x = energy.minimum(self.effort)
        loss = self.loss(free := x.detach().requires_grad_(), batch)
        total = energy.surrogate(x, torch.autograd.grad(loss, free)[0], self.effort - 1)
        distance = (energy.start - x).square().mean((1, 2, 3))
        (total + _START * (distance + _START_FLOOR).log().mean()).backward()
        nn.utils.clip_grad_norm_(self.moved, 1)
        return loss.detach()

    def differentiate_start(self, batch: Example[Tensor]) -> Tensor:
        """Do the same for the loss of the guide's start alone, which is quicker.

        This teaches the guide to see faint features. Their gradient through a full gain is tiny.
        """
        self.prior.zero_grad(set_to_none=False)
        layers = self.prior.layers
        assert layers is not None
        removed, _ = read(layers.design, layers, batch.noisy, batch.trust)
        (loss := self.loss(batch.noisy - removed, batch)).backward()
        nn.utils.clip_grad_norm_(self.moved, 1)
        return loss.detach()

    @_our_threads()
    def step(self, batch: Example[Tensor], share: float, start_only: bool = False) -> Tensor:
        """Take one step, when this `share` of the run is done. Return the loss before it."""
        loss = self.differentiate_start(batch) if start_only else self.differentiate(batch)
        for optimiser in self.optimisers:
            optimiser.param_groups[0]["lr"] = optimiser.defaults["lr"] * schedule(share, self.steps)
            optimiser.step()
        self.steps += 1
        return loss

    @_our_threads()
    @torch.no_grad()
    def denoised(self, batch: Example[Tensor]) -> Tensor:
        """Return the minima of a `batch`."""
        return Energy(self.prior, batch.noisy, batch.trust).minimum(2 * self.effort)
