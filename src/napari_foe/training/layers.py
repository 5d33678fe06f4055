"""The guide's layers in PyTorch. Feature maps are (batch, planes, rows, columns, channels)."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_foe.experts.guide.weights import Guide


def cells(maps: Tensor) -> Tensor:
    """Return each 2×2 cell of feature `maps` as channels. An odd side is padded with zeros."""
    maps = functional.pad(maps, (0, 0, 0, maps.shape[-2] % 2, 0, maps.shape[-3] % 2))
    return maps.unflatten(-2, (-1, 2)).unflatten(-4, (-1, 2)).transpose(-3, -4).flatten(-3)


def pixels(maps: Tensor, shape: Sequence[int]) -> Tensor:
    """Return the feature maps of this `shape` whose `cells` these are."""
    maps = maps.unflatten(-1, (2, 2, -1)).transpose(-3, -4).flatten(-5, -4).flatten(-3, -2)
    return maps[..., : shape[0], : shape[1], :]


def convolved(maps: Tensor, kernels: Tensor, biases: Tensor | None, padding: int) -> Tensor:
    """Return the correlation of feature `maps` with `kernels` of shape (out, side, side, in)."""
    planes, kernels = (each.permute(0, 3, 1, 2) for each in (maps.flatten(0, 1), kernels))
    planes = functional.conv2d(planes, kernels, biases, padding=padding)
    return planes.permute(0, 2, 3, 1).unflatten(0, maps.shape[:2])


class TorchLayers(nn.Module):
    """The `architecture.Layers` of a guide, with its weights as parameters."""

    xp = torch

    def __init__(self, guide: Guide) -> None:
        super().__init__()
        self.design, layers = guide.design, list(guide.layers())
        self.matrices = nn.ParameterDict([(name, torch.tensor(each)) for name, each, _ in layers])
        self.biases = nn.ParameterDict([(name, torch.tensor(each)) for name, _, each in layers])
        self._constants: dict[bytes, Tensor] = {}

    def guide(self) -> Guide:
        """Return the guide that it is now."""
        parts = [each[name] for name in self.matrices for each in (self.matrices, self.biases)]
        return Guide(*self.design, nn.utils.parameters_to_vector(parts).numpy(force=True))

    def array(self, values: np.ndarray) -> Tensor:
        if (key := values.tobytes() + str(values.shape).encode()) not in self._constants:
            self._constants[key] = torch.tensor(values, device=self.biases["0/input"].device)
        return self._constants[key]

    def split(
        self, axis: int, work: Callable[..., Sequence[Tensor]], *images: Tensor
    ) -> Sequence[Tensor]:
        return work(*images)

    def _low(self, maps: Tensor) -> Tensor:
        """Return `maps` in bfloat16, while training on a device on which that is quicker."""
        quick = maps.is_cuda or torch.cpu.get_capabilities().get("avx512_bf16", False)
        return maps.bfloat16() if self.training and quick else maps

    def _layer(self, name: str, maps: Tensor, side: int = 1) -> Tensor:
        matrix, biases = self.matrices[name].to(maps.dtype), self.biases[name].to(maps.dtype)
        if side == 1:
            return functional.linear(maps, matrix, biases)
        return convolved(maps, matrix.unflatten(1, (side, side, -1)), biases, side // 2)

    def input(self, name: str, images: Sequence[Tensor]) -> Tensor:
        return self._layer(name, cells(self._low(torch.stack(list(images), -1))), 3)

    def block(self, name: str, features: Tensor, linked: bool) -> Tensor:
        seen = features
        if linked:
            quarter = features.shape[-1] // 4
            early, late, own = features.tensor_split([quarter, 2 * quarter], -1)
            end = torch.zeros_like(early[:, :1])
            shifted = torch.cat([end, early[:, :-1]], 1), torch.cat([late[:, 1:], end], 1)
            seen = torch.cat([*shifted, own], -1)
        return features + self._layer(f"{name}b", self._layer(f"{name}a", seen, 3).relu(), 3)

    def down(self, name: str, features: Tensor, onto: Tensor) -> Tensor:
        return onto + self._layer(name, cells(features))

    def up(self, name: str, features: Tensor, onto: Tensor) -> Tensor:
        return onto + pixels(self._layer(name, features), onto.shape[-3:-1])

    def output(
        self, name: str, features: Tensor, shares: int, shape: Sequence[int]
    ) -> tuple[Sequence[Tensor], Tensor]:
        """The gains have the shape (batch, planes, rows / 2, columns / 2, 4, filters)."""
        outputs = self._layer(name, features).unflatten(-1, (4, -1))
        images, z = (e.to(self.biases[name].dtype) for e in outputs.tensor_split([shares], -1))
        gains = 0.5 + 0.5 * z * torch.rsqrt(1 + z * z)
        return pixels(images.flatten(-2), shape[-2:]).unbind(-1), gains
