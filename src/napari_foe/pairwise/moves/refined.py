"""The refined schedule of split moves.

It keeps the poster's split into quantized moves, which shift edges, and convex moves, which smooth
between them. It adds a relaxed start, the true prior in every cut, large jumps, windows that shift
from round to round, and moves to a neighbour's label. A large image is worked in blocks that stay in
cache and share out among threads, and then along the seams between the blocks.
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
_SEAM_REACH = 16
_MOST_WINDOWS = 12
#: A round of moves that gains less than this share of the energy is the last.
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
            for gain in _in_step(list(map(schedule, movers)), x.size // movers[0].x.size):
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
        [np.s_[row - _SEAM_REACH : row + _SEAM_REACH, :] for row in rows[1:-1]],
        [np.s_[:, column - _SEAM_REACH : column + _SEAM_REACH] for column in columns[1:-1]],
    ]
    return [blocks for blocks in passes if blocks]


def _in_step(moves: list[Iterator[float]], stride: int) -> Iterator[float]:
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
        yield from _smooth(mover, largest, 0.0)
        return
    least = _TOLERANCE * framed_energy(mover.terms, mover.labels, mover.noisy)
    yield from _smooth(mover, largest, least / 10)
    for round_number in count():
        gained = 0.0
        for gain in _quantized(mover, round_number):
            gained += gain
            yield gain
        if gained <= least:
            break
        yield from _smooth(mover, 1, least / 10)
    yield from _finish(mover)


def _finish(mover: Mover) -> Iterator[float]:
    """Move by single labels until that gains nothing."""
    return _smooth(mover, 1, 0.0)


def _smooth(mover: Mover, jump: int, least: float) -> Iterator[float]:
    """Jump up and down until that gains no more than `least`, in ever smaller jumps down to 1."""
    while jump:
        yield (up := mover.jump(jump))
        yield (down := mover.jump(-jump))
        if up + down <= least:
            jump //= 4


def _quantized(mover: Mover, round_number: int) -> Iterator[float]:
    """Offer each pixel its neighbours' labels, and then the nearest label of each window."""
    for distance in (2, 1):
        for axis, sign in np.ndindex(2, 2):
            yield mover.fuse(np.roll(mover.labels, distance * (2 * sign - 1), axis))
    low, high = (int(end(mover.labels[1:-1, 1:-1])) for end in (np.min, np.max))
    if round_number == 0 and high - low < mover.terms.threshold:
        low, high = mover.limits
    width = math.ceil(mover.terms.threshold)
    spacing = max(width, math.ceil((high - low + 1) / _MOST_WINDOWS))
    shift = int(round_number * 0.618 % 1 * spacing)
    for bottom in range(low - shift, high + 1, spacing):
        yield mover.fuse(np.clip(mover.labels, bottom, bottom + width - 1))
