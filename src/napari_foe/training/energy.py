"""The Fields of Experts energy of a batch in PyTorch, its minimum, and the gradient of that."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_foe.experts.bank import FilterBank, tap_response_bounds
from napari_foe.experts.guide.architecture import read
from napari_foe.experts.model import Model
from napari_foe.training.hessian import Hessian
from napari_foe.training.layers import TorchLayers, cells, convolved

#: The curvature's gradient is that of this norm over the frequencies, in place of their maximum.
_SOFT_MAXIMUM = 24


@cache
def _level(side: int, level: int, size: int, device: torch.device) -> Tensor:
    """Return the matrix of a `PyramidLevel` along one axis, with rows for whole cells of patches."""
    step, taps = 2**level, np.ones(1)
    for halving in range(level):
        taps = np.convolve(taps, np.kron([1, 3, 3, 1], np.eye(1, 2**halving)[0]) / 8)
    taps, count = np.trim_zeros(taps) * math.sqrt(step), -(-side // (2 * step)) + size // 2
    places = np.add.outer(step * (np.arange(2 * count) - (size - 1) // 2), np.arange(len(taps)))
    places = (places - (len(taps) - step) // 2) % (2 * side)
    matrix = np.einsum("iaj,a->ij", np.eye(side)[np.minimum(places, 2 * side - 1 - places)], taps)
    return torch.tensor(matrix, dtype=torch.float32, device=device)


@cache
def _inside(shape: tuple[int, ...], level: int, device: torch.device) -> Tensor:
    """Return 1 for the pixels of a level's cells that it really has, and else 0."""
    return cells(torch.ones(*(-(-side // 2**level) for side in shape), 1, device=device))[..., None]


class TorchBank(nn.Module):
    """A `FilterBank` to be trained. Its filters have no mean, and its α keep their signs."""

    def __init__(self, bank: FilterBank, level: int, by_plane: bool, guided: bool) -> None:
        super().__init__()
        self.level, self._axes = level, (2, 3) if by_plane else (1, 2, 3)
        self.kernels = nn.Parameter(torch.tensor(bank.kernels, dtype=torch.float32))
        # Under a guide α is fixed: the gains do its work, and the penalty stays nearly quadratic.
        self.log_alpha = nn.Parameter(torch.tensor(bank.alpha).abs().log().float(), not guided)
        waves = tap_response_bounds(level, bank.depth, bank.size)
        self.signs = nn.Buffer(torch.tensor(bank.alpha).sign().float())
        self.waves = nn.Buffer(
            torch.tensor(np.array([waves.real, waves.imag])).float(), persistent=False
        )
        self.pooling = (
            None if bank.pooling is None else nn.Buffer(torch.tensor(bank.pooling).float())
        )

    @property
    def filters(self) -> Tensor:
        """The filters, of shape (K, depth, m, m)."""
        return self.kernels - self.kernels.mean(self._axes, True)

    @property
    def alpha(self) -> Tensor:
        """The experts' weights."""
        return self.signs * self.log_alpha.exp()

    def curvatures(self) -> Tensor:
        """Return a bound of its curvature at each frequency."""
        weights = self.alpha if self.pooling is None else self.alpha @ self.pooling
        return weights.relu() @ (self.filters.flatten(1) @ self.waves).square().sum(0)

    def responder(self, scale: Tensor) -> Callable[[Tensor], Tensor]:
        """Return the map from images to their responses b · x, laid out as the guide's gains are."""
        filters = (scale * self.filters).permute(0, 2, 3, 1)
        size, depth = filters.shape[2:]
        phases = [
            functional.pad(filters, (0, 0, j, 1 - j, i, 1 - i)) for i in (0, 1) for j in (0, 1)
        ]
        kernels = cells(torch.cat(phases))

        def respond(x: Tensor) -> Tensor:
            rows, columns = (_level(n, self.level, size, x.device).to(x.dtype) for n in x.shape[2:])
            x = rows @ (x @ columns.T)
            if depth > 1:
                x = torch.cat([x[:, :1], x, x[:, -1:]], 1)
            planes = torch.stack([x[:, n : x.shape[1] + 1 - depth + n] for n in range(depth)], -1)
            return convolved(cells(planes), kernels, None, 0).unflatten(-1, (4, -1))

        return respond

    def _pooled(self, responses: Tensor) -> Tensor:
        squares = responses.square() / 2
        return squares if self.pooling is None else squares @ self.pooling.T

    def penalty(self, responses: Tensor) -> Tensor:
        """Return Σ α log(1 + s), for the `responses` times their gains."""
        return (self.alpha * self._pooled(responses).log1p()).sum()

    def weights(self, responses: Tensor) -> Tensor:
        """Return the derivative of the `penalty` by each r² / 2."""
        weights = self.alpha / (1 + self._pooled(responses))
        return weights if self.pooling is None else weights @ self.pooling


class TorchPrior(nn.Module):
    """A `model` for planes or for stacks, to be trained under a cap on its `curvature`."""

    def __init__(self, model: Model, curvature: float | None = None) -> None:
        super().__init__()
        guided, last = model.guide is not None, len(model.coarser)
        # Only the coarsest bank of a guided model sees the brightness of a plane change.
        self.banks: Sequence[TorchBank] = nn.ModuleList(  # type: ignore[assignment]
            TorchBank(bank, n, guided and n < last, guided) for n, bank in enumerate(model.banks)
        )
        self.layers = None if model.guide is None else TorchLayers(model.guide)
        self.curvature = curvature or float(self._curvatures().detach().max())

    def _curvatures(self) -> Tensor:
        return torch.stack([bank.curvatures() for bank in self.banks]).sum(0)

    def scale(self) -> Tensor:
        """Return the factor on the filters that keeps to the cap. A guided prior is held at it."""
        curvatures = self._curvatures()
        peak = curvatures.detach().max()
        soft = torch.linalg.vector_norm(curvatures / peak, _SOFT_MAXIMUM)
        factor = (self.curvature / peak * soft.detach() / soft).sqrt()
        return factor if self.layers else factor.clamp(max=1)

    @torch.no_grad()
    def unguided(self) -> Model:
        """Return the banks that it has now."""
        scale = self.scale()
        first, *coarser = (
            FilterBank(
                (scale * bank.filters).squeeze(1).numpy(force=True),
                bank.alpha.numpy(force=True),
                None if bank.pooling is None else bank.pooling.numpy(force=True),
            )
            for bank in self.banks
        )
        return Model(first.filters, first.alpha, first.pooling, coarser=tuple(coarser))

    def model(self) -> Model:
        """Return the model that it is now."""
        banks: Model = self.unguided()
        return replace(banks, guide=self.layers.guide() if self.layers else None)


class Energy:
    """E(x) = ½ ‖trust · (x − noisy)‖² + prior, for images of shape (batch, planes, rows, columns)."""

    def __init__(self, prior: TorchPrior, noisy: Tensor, trust: Tensor) -> None:
        self._banks, self._noisy, self._precision = prior.banks, noisy, trust * trust
        scale = prior.scale()
        self._responders = [bank.responder(scale) for bank in prior.banks]
        self._hessian = None if noisy.is_cuda else Hessian(prior.unguided(), noisy.shape)
        self.start = noisy
        self._gains = [_inside(noisy.shape[2:], bank.level, noisy.device) for bank in prior.banks]
        # Under a guide the start is good, and the penalties are almost quadratic.
        self._rounds = 1 if prior.layers else 6
        if prior.layers:
            removed, gains = read(prior.layers.design, prior.layers, noisy, trust)
            self.start = noisy - removed
            self._gains = [a * b for a, b in zip(gains, self._gains, strict=True)]

    def _responses(self, x: Tensor) -> list[Tensor]:
        return [each(x) for each in self._responders]

    def _weights(self, responses: Sequence[Tensor]) -> list[Tensor]:
        parts = zip(self._banks, self._gains, responses, strict=True)
        return [gain.square() * bank.weights(gain * own) for bank, gain, own in parts]

    def __call__(self, x: Tensor) -> Tensor:
        """Return the energy of the whole batch."""
        parts = zip(self._banks, self._gains, self._responses(x), strict=True)
        data = (self._precision * (x - self._noisy).square()).sum() / 2
        return sum((bank.penalty(gain * own) for bank, gain, own in parts), data)

    def _pull(self, weights: Sequence[Tensor], x: Tensor) -> Tensor:
        """Return Σ Bᵀ w B x, for these `weights` w."""
        with torch.enable_grad():
            responses = self._responses(x := x.detach().requires_grad_())
        weighted = [w * r for w, r in zip(weights, responses, strict=True)]
        return torch.autograd.grad(responses, x, weighted)[0]

    def _product(self, weights: Sequence[Tensor]) -> Callable[[Tensor], Tensor]:
        return self._hessian.product(weights) if self._hessian else partial(self._pull, weights)

    def _solved(self, pull: Callable[[Tensor], Tensor], residual: Tensor, steps: int) -> Tensor:
        """Return H⁻¹ `residual` by conjugate gradients, where H is the data's weights plus `pull`."""

        def dot(a: Tensor, b: Tensor) -> Tensor:
            return (a * b).sum((1, 2, 3), True) + 1e-30

        x, direction, norm = torch.zeros_like(residual), residual, dot(residual, residual)
        diagonal = self._precision.clamp(min=0.05)
        for _ in range(steps):
            product = pull(direction).addcmul(diagonal, direction)
            length, before = norm / dot(direction, product), norm
            x, residual = x.addcmul(length, direction), residual.addcmul(length, product, value=-1)
            norm = dot(residual, residual)
            direction = residual.addcmul(norm / before, direction)
        return x

    @torch.no_grad()
    def minimum(self, steps: int) -> Tensor:
        """Return the minimum, by iteratively reweighted least squares with so many `steps` a round."""
        x = self.start
        for _ in range(self._rounds):
            pull = self._product([each.relu() for each in self._weights(self._responses(x))])
            x = x - self._solved(pull, pull(x) + self._precision * (x - self._noisy), steps)
        return x

    def surrogate(self, x: Tensor, slope: Tensor, steps: int) -> Tensor:
        """Return a number whose gradient by the parameters is that of a loss of the minimum `x`.

        The loss has this `slope` there. By the implicit function theorem the number is −λ · ∇E(x),
        with λ = H⁻¹ slope (Samuel and Tappen, 2009).
        """
        responses = self._responses(x)
        weights = self._weights(responses)
        with torch.no_grad():
            # The penalty's second derivative. It is exact unless experts are pooled.
            parts = zip(weights, self._gains, responses, strict=True)
            bends = [(w * (4 / (2 + (g * r).square()) - 1).relu_()).relu_() for w, g, r in parts]
            adjoint = self._solved(self._product(bends), slope, steps)
        parts = zip(weights, responses, self._responses(adjoint), strict=True)
        return -torch.stack([(w * r * a).sum() for w, r, a in parts]).sum()
