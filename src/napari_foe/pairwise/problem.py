"""The truncated-convex pairwise energy of one image of labels."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from napari_foe._utils.checks import frozen, known_pixels, one_of, plane, positive, whole_number
from napari_foe.pairwise.priors import Prior

MAX_LABEL = 2**20 - 1
DATA_POWERS = {"quadratic": 2, "linear": 1}
#: Beyond this, the data term is lost in the rounding of the capacities.
_MAX_WEIGHT = 1e12

Labels = NDArray[np.int32]


@dataclass(frozen=True, eq=False, repr=False, init=False)
class PairwiseProblem:
    """E(x) = Σ_u known_u D(x_u) + weight · Σ_(u,v) prior(x_u − x_v), on the 4-neighbour grid.

    The problem is exactly this formula: it adds no scaling or rounding, as `denoise` does.

    Parameters
    ----------
    labels
        The noisy 2-D image u, as whole numbers from 0. Pixels that are NaN or infinite are missing.
    prior
        A `TruncatedQuadratic` or a `TruncatedLinear`.
    weight
        The weight of the prior.
    mask
        True where a pixel is known. The default is everywhere.
    data_term
        "quadratic" for D = (x − u)², or "linear" for D = |x − u|.
    max_label
        The largest label L. The default is 255, or the largest of `labels` if that is more.

    Examples
    --------
    >>> import napari_foe as foe
    >>> problem = foe.PairwiseProblem([[0, 0, 3, 0]], foe.TruncatedLinear(2), weight=5)
    >>> problem.energy([[0, 0, 3, 0]]), problem.energy([[0, 0, 0, 0]])
    (20.0, 9.0)
    """

    labels: Labels
    prior: Prior
    weight: float
    known: NDArray[np.bool_]
    data_term: str
    max_label: int

    def __init__(
        self,
        labels: ArrayLike,
        prior: Prior,
        weight: float = 1.0,
        mask: ArrayLike | None = None,
        *,
        data_term: Literal["quadratic", "linear"] = "quadratic",
        max_label: int | None = None,
    ) -> None:
        if not isinstance(prior, Prior):
            raise TypeError(
                "prior must be TruncatedQuadratic(threshold) or TruncatedLinear(threshold), "
                f"not {prior!r}."
            )
        one_of("data_term", data_term, DATA_POWERS)
        if positive("weight", weight, zero=True) > _MAX_WEIGHT:
            raise ValueError(f"weight must be at most {_MAX_WEIGHT:g}, not {weight}.")
        image = plane("labels", labels)
        known = known_pixels(image, mask)
        most = MAX_LABEL
        if max_label is not None:
            most = whole_number("max_label", max_label, least=0, most=MAX_LABEL)
        image = _as_labels("labels", np.where(known, image, 0), most)
        vars(self).update(
            labels=frozen(image),
            prior=prior,
            weight=float(weight),
            known=frozen(known),
            data_term=data_term,
            max_label=max(255, int(image.max())) if max_label is None else most,
        )

    def starting_image(self, start: ArrayLike | None) -> Labels:
        """Return a checked copy of `start`, or the noisy labels with missing pixels at 0."""
        if start is None:
            return self.labels
        return _as_labels("start", plane("start", start, self.labels.shape), self.max_label)

    def energy(self, image: ArrayLike) -> float:
        """Return E(`image`), computed in float64."""
        x = plane("image", image, self.labels.shape).astype(np.float64)
        data = np.sum(np.abs(x - self.labels) ** DATA_POWERS[self.data_term], where=self.known)
        prior = sum(self.prior(np.diff(x, axis=axis)).sum() for axis in (0, 1))
        return float(data + self.weight * prior)


def _as_labels(name: str, image: np.ndarray, most: int) -> Labels:
    low, high = float(image.min()), float(image.max())
    if not (low >= 0 and high <= most) or (image.dtype.kind == "f" and (image % 1).any()):
        raise ValueError(
            f"{name} must be whole numbers from 0 to {most}, but it is {image.dtype} from {low:g} "
            f'to {high:g}. Round and shift it, or use denoise(method="split-moves"), which does.'
        )
    return image.astype(np.int32, order="C")
