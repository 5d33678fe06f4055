"""The refined schedule of split moves.

It keeps the published split into quantized moves, which shift edges, and convex moves, which smooth
between them. It adds a start from a continuous relaxation, the true prior in every cut, large
jumps, label windows that shift from round to round, and moves to a neighbour's label. A large image
is solved in cache-sized blocks, in parallel, and then along the seams between the blocks.
"""

import math
from collections.abc import Iterator
from itertools import count, islice, pairwise

import numpy as np

from napari_foe._utils.parallel import spread, thread_count
from napari_foe.image.filling import fill_nearest
from napari_foe.pairwise.moves.mover import Engine, Mover
from napari_foe.pairwise.moves.relaxation import relax
from napari_foe.pairwise.problem import Labels, PairwiseProblem
from napari_foe.pairwise.terms import framed, framed_data, framed_energy, label_range, terms_of
from napari_foe.solving import Step, Steps

#: A rectangle of the framed image, with its own frame.
Rectangle = tuple[slice, slice]

_BLOCK_SIDE = 300
_SEAM_HALF_WIDTH = 16
_MAX_WINDOWS = 12
#: A round of moves that gains less than this fraction of the energy is the last.
_TOLERANCE = 5e-4


def refined_steps(problem: PairwiseProblem, start: Labels, engine: Engine) -> Steps:
    """Yield the steps of the refined schedule."""
    terms, noisy, limits = terms_of(problem), framed_data(problem), label_range(problem)
    x = framed(start)
    energy = framed_energy(terms, x, noisy)
    yield Step(start, energy)
    guess = framed(np.clip(fill_nearest(start, problem.known), *limits))
    if (lower := framed_energy(terms, guess, noisy)) <= energy:
        x, energy = guess, lower
    del guess
    passes = [(blocks, _improve) for blocks in _passes(*start.shape)]
    if len(passes) > 1 and terms.threshold >= limits[1] - limits[0]:
        passes.append(([np.s_[:, :]], _finish))  # only whole moves prove a convex optimum
    for blocks, schedule in passes:
        for first in range(0, len(blocks), thread_count()):
            batch = blocks[first : first + thread_count()]
            movers = [Mover(x[block], noisy[block], terms, limits, engine) for block in batch]
            # A step copies the whole image, so it takes more moves the smaller the blocks are.
            for gain in _in_parallel(list(map(schedule, movers)), x.size // movers[0].x.size):
                for block, mover in zip(batch, movers, strict=True):
                    x[block] = mover.labels
                energy -= gain
                yield Step(x[1:-1, 1:-1].copy(), energy)
            del movers
    return None


def _passes(height: int, width: int) -> list[list[Rectangle]]:
    """Return groups of blocks. Within a group they share only frames, and so are independent."""
    rows, columns = (
        np.linspace(0, side + 1, math.ceil(side / _BLOCK_SIDE) + 1).astype(int).tolist()
        for side in (height, width)
    )
    down, across = ([slice(a, b + 1) for a, b in pairwise(cuts)] for cuts in (rows, columns))
    passes = [
        [(vertical, horizontal) for vertical in down for horizontal in across],
        [np.s_[row - _SEAM_HALF_WIDTH : row + _SEAM_HALF_WIDTH, :] for row in rows[1:-1]],
        [
            np.s_[:, column - _SEAM_HALF_WIDTH : column + _SEAM_HALF_WIDTH]
            for column in columns[1:-1]
        ],
    ]
    return [blocks for blocks in passes if blocks]


def _in_parallel(moves: list[Iterator[float]], stride: int) -> Iterator[float]:
    """Run the blocks' `moves` side by side, and yield their gain after every `stride` of them."""

    def advance(sequence: Iterator[float]) -> list[float]:
        return list(islice(sequence, stride))

    while any(gains := spread(advance, moves)):
        yield sum(map(sum, gains))


def _improve(mover: Mover) -> Iterator[float]:
    """Make move after move, and yield the gain of each."""
    guess = relax(mover.labels, mover.noisy, mover.terms)
    yield mover.adopt(guess) or mover.fuse(guess)
    span = mover.limits[1] - mover.limits[0]
    largest = 4 ** int(math.log(max(span / 4, 1), 4))
    if mover.terms.threshold >= span:
        yield from _jump_moves(mover, largest, 0.0)
        return
    min_gain = _TOLERANCE * framed_energy(mover.terms, mover.labels, mover.noisy)
    yield from _jump_moves(mover, largest, min_gain / 10)
    for round_number in count():
        gained = 0.0
        for gain in _quantized_moves(mover, round_number):
            gained += gain
            yield gain
        if gained <= min_gain:
            break
        yield from _jump_moves(mover, 1, min_gain / 10)
    yield from _finish(mover)


def _finish(mover: Mover) -> Iterator[float]:
    """Make jump moves of ±1 until they gain nothing."""
    return _jump_moves(mover, 1, 0.0)


def _jump_moves(mover: Mover, jump: int, min_gain: float) -> Iterator[float]:
    """Jump up and down, and quarter the jump when that gains at most `min_gain`, down to 1."""
    while jump:
        yield (up := mover.jump(jump))
        yield (down := mover.jump(-jump))
        if up + down <= min_gain:
            jump //= 4


def _quantized_moves(mover: Mover, round_number: int) -> Iterator[float]:
    """Offer each pixel its neighbours' labels, and then the nearest label of each window."""
    for distance in (2, 1):
        for axis, sign in np.ndindex(2, 2):
            yield mover.fuse(np.roll(mover.labels, distance * (2 * sign - 1), axis))
    low, high = (int(end(mover.labels[1:-1, 1:-1])) for end in (np.min, np.max))
    if round_number == 0 and high - low < mover.terms.threshold:
        low, high = mover.limits
    width = math.ceil(mover.terms.threshold)
    spacing = max(width, math.ceil((high - low + 1) / _MAX_WINDOWS))
    shift = int(round_number * 0.618 % 1 * spacing)
    for bottom in range(low - shift, high + 1, spacing):
        yield mover.fuse(np.clip(mover.labels, bottom, bottom + width - 1))
