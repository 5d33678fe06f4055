"""First-order Tikhonov regularisation, whose weight varies from voxel to voxel."""

import numpy as np

from napari_foe._utils.compiling import kernel
from napari_foe._utils.hints import Singles
from napari_foe.experts.kernels.layout import Layout


@kernel
def _differences(stiffness: Singles, y: Singles, step: int, out: Singles) -> float:
    """Add the gradient of ½ Σ stiffness_i (y_{i+step} − y_i)² to `out`, and return that sum."""
    total, ahead = 0.0, y[step:]
    for i in range(len(ahead)):
        change = ahead[i] - y[i]
        pull = stiffness[i] * change
        out[i] -= pull
        out[i + step] += pull
        total += pull * change
    return total / 2


class Tikhonov:
    """½ Σ_i stiffness_i ‖∇y_i‖², with forward differences along the last three axes."""

    def __init__(self, layout: Layout, stiffness: Singles) -> None:
        self._steps, self._weights = (layout.pitch, layout.stride, 1), []
        for axis in (-3, -2, -1):
            self._weights.append(layout.flat(stiffness))
            np.moveaxis(layout.image(self._weights[-1]), axis, 0)[-1] = 0
        #: A diagonal that bounds its matrix, by Gershgorin's theorem.
        self.bound = sum(
            2 * (w + np.roll(w, n)) for w, n in zip(self._weights, self._steps, strict=True)
        )

    def linearise(self, y: Singles, gradient: Singles) -> float:
        pairs = zip(self._weights, self._steps, strict=True)
        return sum(_differences(weights, y, step, gradient) for weights, step in pairs)

    def multiply(self, v: Singles, out: Singles) -> float:
        return 2 * self.linearise(v, out)

    def add_bound(self, out: Singles) -> None:
        out += self.bound
