"""Laying a bank with mirror symmetry out for the kernels in `folded`."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np

from napari_foe._utils.hints import Doubles, Flags, Singles
from napari_foe._utils.simd import LANES
from napari_foe.experts.bank import FilterBank
from napari_foe.experts.kernels.filters import CHUNK, MARGIN, PITCH, Offsets
from napari_foe.experts.kernels.folded import STRIP, Folded, Products, Sparse
from napari_foe.experts.kernels.products import BLOCK_ROWS

#: An atom may differ from its mirror image by this fraction of its largest tap: float32 rounding.
_TOLERANCE = 1e-7

#: Whether an atom is odd along the planes, the rows and the columns.
Parity = tuple[bool, bool, bool]
#: A folded row of a patch: odd across planes, odd across rows, plane, and row from the middle.
Line = tuple[bool, bool, int, int]
#: Two places in the scratch array, whether to subtract, and each output row's tap of an atom.
FoldedTerm = tuple[int, int, bool, list[tuple[int, int, int, int]]]


class Atoms(NamedTuple):
    """Filter k is atom k, unless k is in `pairs`: then k and k + 1 are their sum and difference."""

    kernels: Doubles
    parities: tuple[Parity, ...]
    pairs: tuple[int, ...]


def _parities(kernels: Doubles) -> tuple[Flags, Flags]:
    """Return along which axes each kernel is odd, and whether it is even or odd along all three."""
    flipped = np.stack([np.flip(kernels, axis) for axis in (1, 2, 3)], axis=1)
    tolerance = _TOLERANCE * np.abs(kernels).max(axis=(1, 2, 3))[:, None]
    even, odd = (
        np.abs(flipped - sign * kernels[:, None]).max(axis=(2, 3, 4)) <= tolerance
        for sign in (1, -1)
    )
    return np.logical_not(even), (even | odd).all(axis=1)


def atoms_of(bank: FilterBank) -> Atoms | None:
    """Return the atoms of a pooled bank of odd size, or None if it does not consist of any."""
    if bank.pooling is None or bank.size % 2 == 0 or bank.size == 1:
        return None
    kernels = bank.kernels.copy()
    first = np.flatnonzero(~_parities(kernels)[1])[::2]
    if first.size and (first[-1] == len(kernels) - 1 or (np.diff(first) < 2).any()):
        return None
    a, b = kernels[first], kernels[first + 1]
    kernels[first], kernels[first + 1] = (a + b) / 2, (a - b) / 2
    odd, pure = _parities(kernels)
    parities = tuple(map(tuple, odd.tolist()))
    return Atoms(kernels, parities, tuple(first.tolist())) if pure.all() else None


def fold(bank: FilterBank, atoms: Atoms, scale: float, stride: int) -> Folded:
    """Return `bank` with its filters times `scale`, for images whose rows are `stride` apart."""
    assert bank.pooling is not None
    plan = _plan(atoms.parities, atoms.pairs, bank.depth, bank.size, len(bank.alpha))
    taps = atoms.kernels[..., bank.size // 2 :, bank.size // 2 :] * scale
    taps[..., 0, :] /= 2  # folding counts the middle row and column twice
    taps[..., 0] /= 2
    forward, backward = (
        each._replace(factors=taps.astype(np.float32).ravel()[each.factors.astype(np.intp)])
        for each in (plan.forward, plan.backward)
    )
    return plan._replace(
        row_folds=plan.row_folds * _offsets([1, 1, 1, stride, stride]),
        forward=forward,
        backward=backward,
        pool=_sparse(bank.pooling, plan.squares),
        unpool=_sparse(bank.pooling.T, plan.experts),
    )


def _sparse(matrix: Doubles, first: int) -> Sparse:
    rows, columns = np.nonzero(matrix)
    starts = np.searchsorted(rows, np.arange(len(matrix) + 1))
    factors: Singles = matrix[rows, columns].astype(np.float32)
    return Sparse(starts.astype(np.uintp), (first + columns * STRIP).astype(np.uintp), factors)


def _offsets(values: object, *shape: int) -> Offsets:
    return np.array(values, np.intp).reshape(-1, *shape)


@lru_cache(maxsize=64)
def _plan(
    parities: tuple[Parity, ...], pairs: tuple[int, ...], depth: int, size: int, experts: int
) -> Folded:
    """Return what `fold` does, but with tap indices in place of factors, and a stride of 1."""
    count, half = len(parities), size // 2
    order = sorted(range(count), key=parities.__getitem__)
    places = MARGIN + PITCH * np.argsort(order)
    # Of three planes, the last holds the sum of the outer two, and the first their difference.
    lines: list[Line] = sorted(
        (depth > 1 and plane == 0, odd, plane, row)
        for odd, plane in product((False, True), range(depth))
        for row in range(odd, half + 1)
    )
    at = {line[1:]: MARGIN + PITCH * (count + n) for n, line in enumerate(lines)}
    spare = MARGIN + PITCH * (count + len(lines))  # for the middle row less itself
    shift = PITCH * (len(lines) + 1)
    forward: list[tuple[int, list[FoldedTerm]]] = []
    backward: list[tuple[int, list[FoldedTerm]]] = []
    for kind in sorted({line[:2] for line in lines}):
        own = [(at[line[1:]], line[2] or depth - 1, line[3]) for line in lines if line[:2] == kind]
        terms: list[FoldedTerm] = []
        for odd in (False, True):
            atoms, columns = [k for k in order if parities[k] == (*kind, odd)], range(odd, half + 1)
            terms += [
                (places[k] - half - c, places[k] - half + c, odd, [(k, d, i, c) for _, d, i in own])
                for k, c in product(atoms, columns)
            ]
            gathered = [
                (line + half + c, line + half - c, odd, [(k, d, i, c) for k in atoms])
                for (line, d, i), c in product(own, columns)
            ]
            forward += [(places[atoms[0]], gathered)] if atoms else []
        # Without an atom of this kind, its rows are still to be set: a row less itself is 0.
        nothing: FoldedTerm = (MARGIN, MARGIN, True, [(0, 0, 0, 0)] * len(own))
        backward.append((own[0][0] + shift, terms or [nothing]))
    row_folds = [
        (at[False, plane, row], at.get((True, plane, row), spare), plane, half + row, half - row)
        for plane, row in product(range(depth), range(half + 1))
    ]
    plane_folds = [
        (place, at[odd, 0, row]) for (odd, plane, row), place in at.items() if plane == 2
    ]
    squares, taps = spare + PITCH + shift, (count, depth, half + 1, half + 1)
    unset = _sparse(np.empty((0, 0)), 0)
    return Folded(
        row_folds=_offsets(row_folds, 5),
        plane_folds=_offsets(plane_folds, 2),
        forward=_products(forward, taps),
        backward=_products(backward, taps),
        lines=shift,
        places=_offsets(places),
        singles=_offsets([k for k in range(count) if k not in pairs and k - 1 not in pairs]),
        pairs=_offsets(pairs),
        pool=unset,
        unpool=unset,
        squares=squares,
        experts=squares + count * STRIP,
        products=squares + (count + experts) * STRIP,
        width=CHUNK + size - 1,
    )


def scratch_size(folded: Folded) -> int:
    """Return the length of the scratch array that the kernels need."""
    return folded.products + 2 * LANES * (len(folded.pool.starts) - 1)


def _products(groups: Sequence[tuple[int, list[FoldedTerm]]], shape: tuple[int, ...]) -> Products:
    """Cut groups of rows, each with its first place and its terms, into blocks."""
    blocks, taps, offsets = [], list[tuple[int, ...]](), list[int]()
    for first, terms in groups:
        count, evens = len(terms[0][3]), sum(not term[2] for term in terms)
        for rows in np.array_split(np.arange(count), -(-count // BLOCK_ROWS)):
            to = first + PITCH * rows[0]
            blocks.append((to, len(rows), len(taps), len(offsets), evens, len(terms)))
            taps += [term[3][row] for term in terms for row in rows]
            offsets += [place for term in terms for place in term[:2]]
    numbers = np.ravel_multi_index(tuple(np.transpose(taps)), shape)
    return Products(_offsets(blocks, 6), numbers, _offsets(offsets))
