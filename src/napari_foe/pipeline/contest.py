"""One exact problem for a plane, on which solvers can be compared."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from napari_foe._utils.storage import PathLike
from napari_foe.experts.denoising import in_sigma_units
from napari_foe.experts.model_files import load_model
from napari_foe.experts.problem import FoEProblem
from napari_foe.image.sampling import Cutout
from napari_foe.noise.reading.fit import estimate
from napari_foe.pairwise.denoising import PRIORS, prior_in_labels
from napari_foe.pairwise.problem import PairwiseProblem
from napari_foe.solving.observation import Posed

#: The name of the Fields of Experts energy, beside those of the pairwise `PRIORS`.
EXPERTS = "foe"


@dataclass(frozen=True)
class Contest:
    """An energy on grey levels 0..255, as in the papers. What is None follows from the noise."""

    energy: str = "quadratic"
    model: PathLike = "small-2x2"
    sigma: float | None = None
    weight: float | None = None
    threshold: float | None = None

    def pose(self, plane: NDArray[np.float64]) -> tuple[Posed, "Contest"]:
        """Return the problem of a `plane` that is NaN where missing, and all that was chosen.

        A plane that is not already in whole grey levels is stretched to them.
        """
        known = np.isfinite(plane)
        if not known.any():
            raise ValueError("The plane has no known pixel.")
        low, high = plane[known].min(), plane[known].max()
        step = (high - low) / 255 or 1.0
        if low >= 0 and high <= 255 and not (plane[known] % 1).any():
            low, step = 0.0, 1.0
        levels = (plane - low) / step
        if self.sigma is None:
            sigma = max(estimate([Cutout(levels.astype(float))], levels.shape).noise.sigma, 0.5)
        else:
            sigma = self.sigma / step
        problem = self._problem(levels, sigma)
        threshold = problem.prior.threshold if isinstance(problem, PairwiseProblem) else None
        chosen = replace(self, sigma=sigma * step, weight=problem.weight, threshold=threshold)
        start: np.ndarray = problem.starting_image(None)
        return Posed(problem, start, lambda x: low + step * x), chosen

    def __str__(self) -> str:
        numbers = {"Noise σ": self.sigma, "weight": self.weight, "threshold": self.threshold}
        return ", ".join(f"{k} = {value:.4g}" for k, value in numbers.items() if value is not None)

    def _problem(self, levels: NDArray[np.float64], sigma: float) -> FoEProblem | PairwiseProblem:
        if self.energy == EXPERTS:
            model = load_model(self.model)
            if model.units == "sigma" or self.weight is None:
                model = in_sigma_units(model).scaled(1 / sigma)
            return FoEProblem(levels, model, sigma, 1.0 if self.weight is None else self.weight)
        prior, weight = prior_in_labels(PRIORS[self.energy], sigma)
        prior = prior if self.threshold is None else type(prior)(self.threshold)
        return PairwiseProblem(
            np.rint(levels), prior, weight if self.weight is None else self.weight
        )
