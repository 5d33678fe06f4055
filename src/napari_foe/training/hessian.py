"""Hessian-vector products of the prior in the compiled kernels: ten times as fast on a CPU."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from napari_foe.experts.kernels.filters import CHUNK
from napari_foe.experts.kernels.layout import Layout, zeros
from napari_foe.experts.model import Model
from napari_foe.experts.problem import FoEProblem
from napari_foe.experts.terms.prior import BankTerm, PriorTerm
from napari_foe.optics.operators.pyramid import PyramidLevel


class Hessian:
    """Σ Bᵀ diag(w) B for a `model`'s filters, on a `shape` of (batch, planes, rows, columns)."""

    def __init__(self, model: Model, shape: Sequence[int]) -> None:
        problem = FoEProblem(np.zeros(shape), model, 1.0)
        self._layout, self._banks = Layout(problem.shape), []
        for halvings, placed in enumerate(problem.banks()):
            level = PyramidLevel(problem.shape, halvings, placed.bank.size - 1)
            self._banks.append(
                BankTerm(problem, placed._replace(axis=1, level=level), self._layout, True)
            )
            self._banks[-1].lay_out(1.0, 0.0)

    def product(self, weights: Sequence[Tensor]) -> Callable[[Tensor], Tensor]:
        """Return the product for these `weights`, which are laid out as the guide's gains are."""
        for bank, own in zip(self._banks, weights, strict=True):
            layout, count = bank.layout, own.shape[-1]
            flat = zeros(len(bank.weights)).reshape(-1, count)
            rows = flat.reshape(*own.shape[:2], -1, count)[
                :, :, : layout.patches[0] * layout.stride
            ]
            image = rows.reshape(*own.shape[:2], -1, layout.stride, count)[
                ..., : layout.patches[1], :
            ]
            for phase, (i, j) in enumerate(np.ndindex(2, 2)):
                part = torch.from_numpy(image[:, :, i::2, j::2])
                part.copy_(own[:, :, : part.shape[2], : part.shape[3], phase])
            torch.from_numpy(bank.weights).view(-1, count, CHUNK).copy_(
                torch.from_numpy(flat).view(-1, CHUNK, count).mT
            )

        def multiply(v: Tensor) -> Tensor:
            out = self._layout.zeros()
            PriorTerm(self._banks, 1.0).multiply(self._layout.flat(v.numpy()), out)
            return torch.from_numpy(self._layout.image(out))

        return multiply
