"""The compiled loops that fit outlines to a feature, and that make a result keep the light in each.

An outline is (row, column, length, width, angle, softness, corners). The length and the width count from
its middle. Its edge is `hard` + softness · width wide. It is an ellipse if corners is 1, and a box from
√2 on. `places` holds the row and the column of each sample, and their number is a multiple of `LANES`.
"""

import math

import numpy as np

from napari_foe._utils.compiling import greater, helper, kernel, lesser
from napari_foe._utils.hints import Doubles, Singles
from napari_foe._utils.simd import LANES, load, splat, total

#: At this softness an ellipse is much like a Gaussian.
_SOFTEST = 2.2
#: A projection ends when no probe is off by more than this many σ, or after so many steps.
_SETTLED, _MOST_STEPS = 0.04, 200


@helper
def _move(outline: Doubles, move: Doubles, step: float, moved: Doubles) -> None:
    """Set `moved` to the `outline` after a `move` in its own frame, in shares of its own sides."""
    length, width, angle = outline[2], outline[3], outline[4]
    along, beside = step * move[0] * length, step * move[1] * greater(width, 1.0)
    moved[0] = outline[0] + along * math.cos(angle) - beside * math.sin(angle)
    moved[1] = outline[1] + along * math.sin(angle) + beside * math.cos(angle)
    moved[2] = greater(length * (1 + step * move[2]), 0.4)
    moved[3] = greater(width + step * move[3] * greater(width, 1.0), 0.4)
    moved[4] = angle + step * move[4] * lesser(greater(width, 1.0) / length, length / width)
    moved[5] = lesser(greater(outline[5] + step * move[5], 0.0), _SOFTEST)
    moved[6] = lesser(greater(outline[6] + step * move[6], 1.0), 1.5)


@helper
def _draw(outline: Doubles, hard: float, places: Singles, shape: Singles) -> None:
    rows, columns = places[0], places[1]
    row, column, length, width = (
        np.float32(outline[0]),
        np.float32(outline[1]),
        outline[2],
        outline[3],
    )
    cosine, sine = np.float32(math.cos(outline[4])), np.float32(math.sin(outline[4]))
    a, b, per_a, per_b = (
        np.float32(length),
        np.float32(width),
        np.float32(1 / length),
        np.float32(1 / width),
    )
    narrow, corners = lesser(a, b), np.float32(outline[6])
    steep = np.float32(1 / (hard + outline[5] * narrow))
    for n in range(len(shape)):
        y, x = rows[n] - row, columns[n] - column
        u, v = abs(y * cosine + x * sine), abs(x * cosine - y * sine)
        away = np.sqrt(u * u * per_a * per_a + v * v * per_b * per_b)
        depth = lesser(lesser(a - u, b - v), (corners - away) * narrow)
        t = lesser(greater(depth * steep + np.float32(0.5), np.float32(0)), np.float32(1))
        shape[n] = t * t * (np.float32(3) - t - t)


@helper
def _dot(one: Singles, other: Singles) -> float:
    product = splat(0.0)
    for n in range(0, len(one), LANES):
        product += load(one, n) * load(other, n)
    return float(total(product))


@helper
def _size(picture: Singles, shape: Singles) -> tuple[float, float]:
    """Return the size of a `picture` under a `shape`, in σ, and the norm of that shape."""
    norm = math.sqrt(_dot(shape, shape) + 1e-12)
    return _dot(shape, picture) / norm, norm


@kernel
def climb(
    picture: Singles, places: Singles, hard: float, outline: Doubles, moves: Doubles, steps: Doubles,
    costs: Doubles,
) -> tuple[float, Singles]:  # fmt: skip
    """Make those `moves` of an `outline` that raise its score. Return that, and its shape, of norm 1.

    The score is the square size of the `picture`, less the `costs` of being long, hard and angular.
    """
    shape, trial, best = np.empty_like(picture), outline.copy(), -math.inf
    for step in steps:
        for move in moves:
            _move(outline, move, step, trial)
            _draw(trial, hard, places, shape)
            size, _ = _size(picture, shape)
            cost = costs[0] * abs(math.log(trial[2] / trial[3])) + costs[2] * (trial[6] - 1)
            score = size * abs(size) - cost - costs[1] * (_SOFTEST - trial[5])
            if score > best + 1e-3:
                best = score
                for n in range(len(outline)):
                    outline[n] = trial[n]
    _draw(outline, hard, places, shape)
    _, norm = _size(picture, shape)
    shape *= np.float32(1 / norm)
    return best, shape


@kernel
def rivals(
    picture: Singles, places: Singles, hard: float, outline: Doubles, moves: Doubles, least: float
) -> Singles:
    """Return the shapes after each of the `moves`, of norm 1, under which a `picture` has that size."""
    shapes, trial, count = np.empty((len(moves), len(picture)), np.float32), outline.copy(), 0
    for move in moves:
        shape = shapes[count]
        _move(outline, move, 1.0, trial)
        _draw(trial, hard, places, shape)
        size, norm = _size(picture, shape)
        if size >= least:
            shape *= np.float32(1 / norm)
            count += 1
    return shapes[:count]


@kernel
def running_sums(planes: Singles, shapes: Singles) -> Doubles:
    """Return the sum under each of the `shapes` of no plane, of the first, the first two, and so on.

    A matrix product would wake the threads of BLAS, which costs more than this small one itself.
    """
    sums, plane = np.zeros((len(planes) + 1, len(shapes))), np.zeros(shapes.shape[1], np.float32)
    for t in range(len(planes)):
        for n in range(planes.shape[1]):
            plane[n] = planes[t, n]
        for k in range(len(shapes)):
            sums[t + 1, k] = sums[t, k] + _dot(shapes[k], plane)
    return sums


@kernel
def project(
    shapes: Singles, probes: np.ndarray, times: Doubles, excess: Doubles, heights: Singles
) -> None:
    """Add to `heights`, by plane and shape, the least light after which no probe has an `excess`.

    A probe is (shape, start, stop), and has norm 1. Each of the `shapes` has norm 1 too. A plane
    weighs as much as the difference of the `times` before and after it. This is Hildreth's method for
    the nearest point of a polyhedron, with the worst constraint first.
    """
    amounts, scales = np.zeros(len(probes)), np.empty(len(probes))
    overlaps, known = np.empty((len(shapes), len(shapes))), np.zeros(len(shapes), np.bool_)
    for n in range(len(probes)):
        scales[n] = 1 / math.sqrt(times[probes[n, 2]] - times[probes[n, 1]])
    for _ in range(_MOST_STEPS):
        worst, step = 0, 0.0
        for n in range(len(probes)):
            wanted = greater(excess[n], -amounts[n])
            if abs(wanted) > abs(step):
                worst, step = n, wanted
        if abs(step) < _SETTLED:
            break
        amounts[worst] += step
        shape, start, stop = probes[worst, 0], probes[worst, 1], probes[worst, 2]
        for n in range(0 if known[shape] else len(shapes)):
            overlaps[shape, n] = _dot(shapes[shape], shapes[n])
        known[shape] = True
        for plane in range(start, stop):
            heights[plane, shape] += step * scales[worst]
        for n in range(len(probes)):
            shared = max(times[min(stop, probes[n, 2])] - times[max(start, probes[n, 1])], 0.0)
            excess[n] -= step * scales[worst] * scales[n] * shared * overlaps[shape, probes[n, 0]]
