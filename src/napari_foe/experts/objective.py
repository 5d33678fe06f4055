"""A Fields of Experts problem as a sum of terms that the compiled kernels evaluate."""

import math

import numpy as np

from napari_foe._utils.hints import Doubles, Singles, Values
from napari_foe._utils.memory import require_memory
from napari_foe._utils.parallel import check_cancelled, spread, strips
from napari_foe.experts.kernels.layout import Layout, single
from napari_foe.experts.problem import FoEProblem
from napari_foe.experts.terms import FitTerm, Term
from napari_foe.experts.terms.data import DirectData, OperatorData
from napari_foe.experts.terms.photons import PhotonData
from napari_foe.experts.terms.prior import BankTerm, PriorTerm
from napari_foe.experts.terms.tikhonov import Tikhonov

#: Mirrored borders raise the largest eigenvalue of a guided prior by less than this factor.
_MIRROR_MARGIN = 1.25


class Objective:
    """The energy as a function of the flat float32 image y = (x − level) / σ.

    In these units the data term's curvature is about 1, and float32 is precise enough whatever the
    image's offset. `evaluate` leaves the `gradient` and, with `matrix`, the Gauss–Newton matrix of
    its point. With photon noise, the unknown is a square root that is in such units already.
    """

    def __init__(self, problem: FoEProblem, matrix: bool = True) -> None:
        placed, pixels = list(problem.banks()), math.prod(problem.shape)
        count = sum(
            len(each.bank.filters) / (each.level.step if each.level else 1) ** 2 for each in placed
        )
        require_memory(
            pixels * (4 * count * matrix + 100),
            f"Solving {pixels:,} pixels with {len(problem.model.filters)} filters",
            "Use denoise(), which works in tiles.",
        )
        sizes = {each.bank.size for each in placed if each.level is None}
        if len(sizes) > 1:
            raise ValueError("Several models of one scale must have filters of the same size.")
        self.problem, self.layout = problem, Layout(problem.shape, *sizes)
        check_cancelled()
        sample = problem.noisy[..., ::7, ::7][problem.data_weights[..., ::7, ::7] > 0]
        self._level = float(sample.mean()) if sample.size and problem.photons is None else 0.0
        self._unit = problem.sigma if problem.photons is None else 1.0
        self.gradient = self.layout.zeros()
        typical: Singles | float = 1.0
        if problem.noise_scale is not None:
            typical = self.layout.zeros() + 1
            self.layout.image(typical)[:] = problem.noise_scale**-2
        self._typical, self.data = typical, self._data_term(typical)
        check_cancelled()
        self.banks = [BankTerm(problem, each, self.layout, matrix) for each in placed]
        self._terms: list[Term] = [self.data]
        for axis in range(len(problem.models)):
            self._terms.append(PriorTerm([b for b in self.banks if b.axis == axis], typical))
        if problem.stiffness is not None:
            self._terms.append(Tikhonov(self.layout, problem.stiffness * self._unit**2))
        self.soften(1.0)

    def _data_term(self, typical: Singles | float) -> FitTerm:
        if (problem := self.problem).photons is not None:
            return PhotonData(self.layout, problem)
        weights = single(problem.data_weights)
        if problem.operator is None:
            return DirectData(self.layout, self.flat(problem.noisy), weights, typical)
        level = problem.operator.apply(np.full(problem.shape, self._level))
        return OperatorData(
            self.layout, (problem.noisy - level) / problem.sigma, weights, problem.operator
        )

    def soften(self, factor: float) -> None:
        """From now on, evaluate the energy that has its filters divided by `factor`."""
        problem = self.problem
        self._scale = scale = self._unit / factor
        for bank in self.banks:
            bank.lay_out(scale, self._level / self._unit)
        #: The prior's largest curvature, and so about the condition number of the linear systems.
        self.curvature = problem.weight * sum(m.curvature for m in problem.models) * scale * scale

    @property
    def peak_curvature(self) -> float:
        """A bound of the prior's curvature at any point, where the noise is typical."""
        peaks = (m.peak_curvature * (_MIRROR_MARGIN if m.guide else 1) for m in self.problem.models)
        return self.problem.weight * sum(peaks) * self._scale**2

    def flat(self, image: Values) -> Singles:
        """Return the y of an image x."""
        return self.layout.flat((image - self._level) * (1 / self._unit))

    def image(self, y: Singles) -> Doubles:
        """Return the image x of a y."""
        source, image = self.layout.image(y), np.empty(self.layout.shape)

        def convert(part: slice) -> None:
            image[part] = source[part]
            image[part] *= self._unit
            image[part] += self._level

        spread(convert, strips(len(image), image.size))
        return image

    def evaluate(self, y: Singles) -> float:
        """Return the energy at `y`, and linearise there."""
        return sum(term.linearise(y, self.gradient) for term in self._terms)

    def energy(self, y: Singles) -> float:
        """Return the energy at `y` alone, faster. Invalidates the gradient and the matrix."""
        return sum(
            (term.energy if isinstance(term, PriorTerm) else term.linearise)(y, self.gradient)
            for term in self._terms
        )

    def multiply(self, v: Singles, out: Singles) -> float:
        """Add H v to `out` and return vᵀ H v; H is the Gauss–Newton matrix less `data.diagonal`."""
        return sum(term.multiply(v, out) for term in self._terms)

    def add_bound(self, out: Singles) -> None:
        """Add a diagonal matrix that bounds the Gauss–Newton matrix."""
        guided = self.problem.model.guide is not None
        for term in self._terms[:1] if guided else self._terms:
            term.add_bound(out)
        if guided:  # gains are at most 1, and in most places some are close to that
            out += self.prior_bound()

    def prior_bound(self) -> Singles | float:
        """Return a diagonal that bounds the prior's matrix at any point."""
        bounds = (term.bound for term in self._terms if isinstance(term, Tikhonov))
        return sum(bounds, self._typical * self.peak_curvature)
