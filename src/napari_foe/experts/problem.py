"""The Fields of Experts energy of one noisy image."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray

from napari_foe._utils.checks import frozen, known_pixels, plane, positive
from napari_foe.experts.model import Model

_VALUES_AT_ONCE = 1 << 20


@dataclass(frozen=True, eq=False, repr=False, init=False)
class FoEProblem:
    """E(x) = Σ_i known_i (x_i − u_i)² / (2σ²) + weight · Σ_P Σ_k α_k log(1 + ½ (b_k · x_P)²).

    P runs over all patches wholly inside the image. The problem is exactly this formula (see `Model`
    for pooled experts): it adds no scaling or padding, as `denoise` does.

    Parameters
    ----------
    noisy
        The 2-D image u. Pixels that are NaN or infinite are missing.
    model
        The filters b and weights α, from `load_model`.
    sigma
        The noise's standard deviation σ, in the image's units.
    weight
        The weight of the prior.
    mask
        True where a pixel is known. The default is everywhere.

    References
    ----------
    Roth and Black, "Fields of Experts", International Journal of Computer Vision 82, 2009.
    """

    noisy: NDArray[np.float64]
    model: Model
    sigma: float
    weight: float
    known: NDArray[np.bool_]

    def __init__(
        self,
        noisy: ArrayLike,
        model: Model,
        sigma: float,
        weight: float = 1.0,
        mask: ArrayLike | None = None,
    ) -> None:
        if not isinstance(model, Model):
            raise TypeError(f"model must be a Model, not {model!r}. Get one from load_model().")
        image = plane("noisy", noisy).astype(np.float64, order="C")
        known = known_pixels(image, mask)
        image[~known] = 0
        vars(self).update(
            noisy=frozen(image),
            model=model,
            sigma=positive("sigma", sigma),
            weight=positive("weight", weight, zero=True),
            known=frozen(known),
        )

    def starting_image(self, start: ArrayLike | None) -> NDArray[Any]:
        """Return a checked copy of `start`, or the noisy image with missing pixels at 0."""
        if start is None:
            return self.noisy
        image = plane("start", start, self.noisy.shape).astype(np.float64, order="C")
        if not np.isfinite(image).all():
            raise ValueError("start must be finite, but holds NaN or infinity.")
        return image

    def energy(self, image: ArrayLike) -> float:
        """Return E(`image`), computed in float64."""
        x = plane("image", image, self.noisy.shape).astype(np.float64)
        data = np.sum(((x - self.noisy)[self.known] / self.sigma) ** 2) / 2
        if min(x.shape) < self.model.size:
            return float(data)
        patches = sliding_window_view(x, (self.model.size,) * 2)
        rows = max(1, _VALUES_AT_ONCE // patches[0].size)
        prior = sum(
            self.model.patch_energies(patches[top : top + rows]).sum()
            for top in range(0, len(patches), rows)
        )
        return float(data + self.weight * prior)
