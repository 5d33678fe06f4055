"""Muon (Jordan and others, 2024): momentum, with each matrix's update made nearly orthogonal.

PyTorch's own works in bfloat16, which a processor without AVX-512 emulates at a tenth of the speed.
"""

import torch
from torch import Tensor

_MOMENTUM, _DECAY = 0.93, 0.03
#: Each Newton–Schulz iteration takes a singular value s to a·s + b·s³ + c·s⁵.
_QUINTIC, _ITERATIONS = (3.4445, -4.7750, 2.0315), 5


def orthogonalised(matrix: Tensor) -> Tensor:
    """Return `matrix` with the same singular vectors, and its singular values close to 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    (a, b, c), matrix = _QUINTIC, matrix / matrix.norm().clamp(min=1e-7)
    for _ in range(_ITERATIONS):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(gram.addmm(gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix


class Muon(torch.optim.Optimizer):
    """Moves `matrices` by Nesterov's momentum at this learning `rate`, with weight decay."""

    def __init__(self, matrices: list[Tensor], rate: float) -> None:
        super().__init__(matrices, {"lr": rate})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for matrix in group["params"]:
            momentum = self.state[matrix].setdefault("momentum_buffer", torch.zeros_like(matrix))
            update = matrix.grad.lerp(momentum.lerp_(matrix.grad, 1 - _MOMENTUM), _MOMENTUM)
            rate = group["lr"] * max(1, matrix.shape[0] / matrix.shape[1]) ** 0.5
            matrix.mul_(1 - group["lr"] * _DECAY).sub_(orthogonalised(update), alpha=rate)
