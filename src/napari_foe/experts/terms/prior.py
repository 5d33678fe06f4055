"""The Fields of Experts prior as a term: a sum over banks, each at its own scale."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from napari_foe.experts.kernels import filters
from napari_foe.experts.kernels.filters import CHUNK, Floats
from napari_foe.experts.kernels.layout import FilterPasses, Layout, single, zeros
from napari_foe.experts.problem import FoEProblem, PlacedBank

#: Along an edge, where few filters hold all the weight, the curvature is a greater multiple of the
#: diagonal than on a flat image: this many times greater, and in any case up to this multiple.
_HEADROOM, _LEAST_MULTIPLE = 2.9, 5.0
#: The banks of a pyramid share each edge among them, and need only this part of that margin. With
#: it, the largest eigenvalue of the matrix over its bound is measured to stay below 1.
_PYRAMID_SHARE = 0.55
_SAMPLED_CHUNKS = 64


class BankTerm:
    """The penalty of one bank. `linearise` leaves the Gauss–Newton `weights` of its point."""

    def __init__(self, problem: FoEProblem, placed: PlacedBank, outer: Layout) -> None:
        self.bank, self.axis, self.level = bank, axis, level = placed
        self._outer, self._weight = outer, problem.weight
        #: The layout of the image that the bank sees.
        self.layout = layout = outer if level is None else Layout(level.output_shape, bank.size)
        self.passes = FilterPasses(layout, bank, axis)
        self._gains = zeros(layout.plane_count * layout.positions)
        layout.patch_image(self._gains)[:] = problem.gains(placed)
        self.weights = zeros(len(self._gains) * len(bank.filters))
        if level is not None:
            self._input, self._output = layout.zeros(), layout.zeros()
        squares = bank.kernels**2
        profile = np.einsum("k,k...->...", bank.flat_weights, squares) + 1e-30
        multiple = max(_HEADROOM * bank.curvatures.max() / profile.sum(), _LEAST_MULTIPLE)
        multiple *= 1 if level is None else _PYRAMID_SHARE
        self._norms = squares.sum(axis=(1, 2, 3)) * min(multiple, profile.size)
        self._lone_norms = squares.sum(axis=(1, 2, 3)) if level is None else self._norms
        self._profile = single(profile.transpose(0, 2, 1) / profile.sum())

    def lay_out(self, scale: float, level: float) -> None:
        """Use the filters times `scale`, on images that have had the constant `level` taken off."""
        self.scale, self._step = scale, 1 if self.level is None else self.level.step
        self.passes.lay_out(scale, self._weight, level * self._step)

    def linearise(self, y: Floats, gradient: Floats) -> float:
        seen = self._seen(y)
        return self._scatter(self.passes.reweight, gradient, self._gains, seen, self.weights)

    def multiply(self, v: Floats, out: Floats) -> float:
        return self._scatter(self.passes.multiply, out, self.weights, self._seen(v))

    def add_bound(self, out: Floats) -> None:
        norms = single(self._norms * self.scale**2 * self._step)
        run = partial(self.passes.run, filters.scatter_weights)
        self._scatter(run, out, self.weights, norms, self._profile)

    def lone_curvature(self) -> float:
        """Return about one filter's own curvature.

        In strong texture a lone response near zero holds its full weight among weights near zero,
        and no multiple of the diagonal covers that. The long opening steps of a pyramid need a
        few times as much.
        """
        mean = float(np.mean(self.bank.flat_weights * self._lone_norms))
        return 1.5 * self._weight * mean * self.scale**2

    def mean_autocorrelation(self) -> Floats:
        """Return the kernel of its matrix with each filter's weight replaced by the mean."""
        chunks = self.weights.reshape(-1, len(self.bank.filters), CHUNK)
        chunks = chunks[:: len(chunks) // _SAMPLED_CHUNKS | 1]
        means = np.einsum("ckp->k", chunks) / max(len(chunks) * CHUNK, 1) * self.scale**2
        return single(np.einsum("k,k...->...", means, self.bank.autocorrelations))

    def _seen(self, y: Floats) -> Floats:
        if self.level is None:
            return y
        self.level.apply_to(self._outer.planes(y), self.layout.planes(self._input))
        return self._input

    def _scatter(self, run: Callable[..., float], out: Floats, *arguments: Floats) -> float:
        if self.level is None:
            return run(*arguments, out)
        self._output.fill(0)
        value = run(*arguments, self._output)
        self.level.add_adjoint(self.layout.planes(self._output), self._outer.planes(out))
        return value


class PriorTerm:
    """The `banks` of one model. `typical` is the square of the gain of the responses at a pixel."""

    def __init__(self, banks: Sequence[BankTerm], typical: Floats | float) -> None:
        self._banks, self._typical = banks, typical

    def linearise(self, y: Floats, gradient: Floats) -> float:
        return sum(bank.linearise(y, gradient) for bank in self._banks)

    def multiply(self, v: Floats, out: Floats) -> float:
        return sum(bank.multiply(v, out) for bank in self._banks)

    def add_bound(self, out: Floats) -> None:
        """Add the largest of the banks' bounds: each bank acts on a band of frequencies of its own."""
        out += max(bank.lone_curvature() for bank in self._banks) * self._typical
        first, *others = self._banks
        bases = [out.copy() for _ in others]
        first.add_bound(out)
        for bank, bound in zip(others, bases, strict=True):
            bank.add_bound(bound)
            np.maximum(out, bound, out=out)
