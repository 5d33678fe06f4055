"""The Fields of Experts prior as a term: a sum over banks, each at its own scale."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from napari_foe._utils.hints import Singles
from napari_foe._utils.parallel import run_all, spread
from napari_foe.experts.kernels import filters
from napari_foe.experts.kernels.filters import CHUNK
from napari_foe.experts.kernels.layout import FilterPasses, Layout, Pass, run_passes, single, zeros
from napari_foe.experts.problem import FoEProblem, PlacedBank

#: The bound is a multiple of the diagonal. Along an edge, where few filters hold all the weight, it
#: must be this factor greater than on a flat image, and in any case at least this multiple.
_EDGE_FACTOR, _MIN_MULTIPLE = 2.9, 5.0
#: The banks of a pyramid share each edge, and need only this fraction of that multiple. With
#: it, the largest eigenvalue of the matrix over its bound is measured to stay below 1.
_PYRAMID_FACTOR = 0.55
_SAMPLED_CHUNKS = 64


class BankTerm:
    """The penalty of one bank. `reweighting` leaves the Gauss–Newton `weights` of its point."""

    def __init__(
        self, problem: FoEProblem, placed: PlacedBank, outer: Layout, matrix: bool
    ) -> None:
        self.bank, self.axis, self.level = bank, axis, level = placed[:3]
        self.outer, self._weight = outer, problem.weight
        #: The layout of the image that the bank sees.
        self.layout = layout = outer if level is None else Layout(level.output_shape, bank.size)
        self.passes = FilterPasses(
            layout, bank, axis, placed.gains.flat if placed.gains else np.zeros(0, np.uint16)
        )
        self._gains = zeros(layout.plane_count * layout.positions)
        layout.patch_image(self._gains)[:] = problem.gains(placed)
        self.weights = zeros(len(self._gains) * len(bank.filters) * matrix)
        if level is not None:
            self.input, self.output = layout.zeros(), layout.zeros()
        squares = bank.kernels**2
        profile = np.einsum("k,k...->...", bank.flat_weights, squares) + 1e-30
        multiple = max(_EDGE_FACTOR * bank.curvatures.max() / profile.sum(), _MIN_MULTIPLE)
        multiple *= 1 if level is None else _PYRAMID_FACTOR
        self._norms = squares.sum(axis=(1, 2, 3)) * min(multiple, profile.size)
        self._lone_norms = squares.sum(axis=(1, 2, 3)) if level is None else self._norms
        self._profile = single(profile.transpose(0, 2, 1) / profile.sum())

    def lay_out(self, scale: float, level: float) -> None:
        """Use the filters times `scale`, on images from which `level` has been subtracted."""
        self.scale, self._step = scale, 1 if self.level is None else self.level.step
        self.passes.lay_out(scale, self._weight, level * self._step)

    def reweighting(self, seen: Singles, gradient: Singles) -> Pass:
        """Return the pass that adds the `gradient` at `seen`, which is at the bank's level."""
        return self.passes.reweighting(self._gains, seen, self.weights, gradient)

    def measuring(self, seen: Singles, spare: Singles) -> Pass:
        """Return the pass for the energy alone."""
        return self.passes.measuring(self._gains, seen, self.weights, spare)

    def multiplying(self, seen: Singles, out: Singles) -> Pass:
        """Return the pass that adds the product of the bank's matrix and `seen`."""
        return self.passes.multiplying(self.weights, seen, out)

    def bounding(self, _: Singles, out: Singles) -> Pass:
        """Return the pass that adds a diagonal bound of the bank's matrix."""
        norms = single(self._norms * self.scale**2 * self._step)
        return self.passes.pass_of(filters.scatter_weights, self.weights, norms, self._profile, out)

    def lone_curvature(self) -> float:
        """Estimate the curvature due to a single filter.

        In strong texture a lone response near zero holds its full weight among weights near zero,
        and no multiple of the diagonal covers that. The long warm-up steps of a pyramid need a
        few times as much.
        """
        mean = float(np.mean(self.bank.flat_weights * self._lone_norms))
        return 1.5 * self._weight * mean * self.scale**2

    def mean_autocorrelation(self) -> Singles:
        """Return the kernel of its matrix with each filter's weight replaced by the mean."""
        chunks = self.weights.reshape(-1, len(self.bank.filters), CHUNK)
        chunks = chunks[:: len(chunks) // _SAMPLED_CHUNKS | 1]
        means = np.einsum("ckp->k", chunks) / max(len(chunks) * CHUNK, 1) * self.scale**2
        return single(np.einsum("k,k...->...", means, self.bank.autocorrelations))


def _run_banks(
    banks: Sequence[BankTerm],
    pass_of: Callable[[BankTerm, Singles, Singles], Pass],
    image: Singles | None,
    out: Singles,
) -> float:
    """Downsample any `image` to each bank's level, run its pass, and upsample into `out`.

    All banks do each stage together: the coarse ones alone are too small to share among threads.
    """
    if banks[0].level is None:
        return run_passes([pass_of(banks[0], out if image is None else image, out)])
    clearing: list[Callable[[], None]] = [partial(bank.output.fill, 0) for bank in banks]
    reducing, expanding = [], []
    for bank in banks:
        assert bank.level is not None
        fine, coarse = bank.outer.planes, bank.layout.planes
        reducing += [] if image is None else bank.level.reducing(fine(image), coarse(bank.input))
        expanding.append(bank.level.expanding(coarse(bank.output), fine(out)))
    run_all(reducing + clearing)
    value = run_passes([pass_of(bank, bank.input, bank.output) for bank in reversed(banks)])
    spread(lambda jobs: [job() for job in jobs], list(zip(*expanding, strict=True)))
    return value


class PriorTerm:
    """The `banks` of one model. `typical` is the square of the gain of the responses at a pixel."""

    def __init__(self, banks: Sequence[BankTerm], typical: Singles | float) -> None:
        self._banks, self._typical = banks, typical

    def linearise(self, y: Singles, gradient: Singles) -> float:
        return _run_banks(self._banks, BankTerm.reweighting, y, gradient)

    def energy(self, y: Singles, spare: Singles) -> float:
        """Return the energy alone, faster. May overwrite the matrix and `spare`."""
        return _run_banks(self._banks, BankTerm.measuring, y, spare)

    def multiply(self, v: Singles, out: Singles) -> float:
        return _run_banks(self._banks, BankTerm.multiplying, v, out)

    def add_bound(self, out: Singles) -> None:
        """Add the largest of the banks' bounds: each bank acts on its own frequency band."""
        out += max(bank.lone_curvature() for bank in self._banks) * self._typical
        first, *others = self._banks
        bases = [out.copy() for _ in others]
        _run_banks([first], BankTerm.bounding, None, out)
        for bank, bound in zip(others, bases, strict=True):
            _run_banks([bank], BankTerm.bounding, None, bound)
            np.maximum(out, bound, out=out)
