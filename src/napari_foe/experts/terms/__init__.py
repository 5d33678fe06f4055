"""The terms that the energy is a sum of, on flat float32 images in units of σ."""

from typing import Protocol

from napari_foe._utils.hints import Singles


class Term(Protocol):
    """One summand of the energy. Its matrix is its Gauss–Newton matrix at the last point."""

    def linearise(self, y: Singles, gradient: Singles) -> float:
        """Return its energy at `y` and add its gradient. The `FitTerm` comes first, and sets it."""

    def multiply(self, v: Singles, out: Singles) -> float:
        """Add H v to `out` and return vᵀ H v, for its matrix H less any `FitTerm.diagonal`."""

    def add_bound(self, out: Singles) -> None:
        """Add a diagonal matrix that majorises its matrix, for practical purposes."""


class FitTerm(Term, Protocol):
    """The data-fidelity term."""

    #: A diagonal part of its matrix, which the solvers apply in passes that they make anyway.
    diagonal: Singles
