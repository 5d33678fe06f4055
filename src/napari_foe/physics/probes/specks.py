"""Small spots on an even background, which a prior for pictures in general judges badly.

It keeps a chance peak of the noise in an empty field, and among faint spots it may favour a chance
peak of the right shape over a stronger, real one. Here the evidence decides alone.
"""

import math

import numpy as np
from scipy import ndimage, spatial, special

from napari_foe._utils.hints import Singles
from napari_foe._utils.parallel import by_strips
from napari_foe.physics.probes.pyramid import blurred, detail_of, enlarged, expanded, halved

#: In an empty field, detail is cut off at about this many σ.
_HIGHEST = 0.3
#: A field is empty while the squares of its detail, in σ, sum to less than the first number within
#: about 16 pixels. A lone spot that reaches the second is clear of the noise.
_EMPTY = 14.0, 28.0
#: A background is even while less than the first share of it has detail of `_HIGHEST` or so.
_EVEN = 0.1, 0.2
#: The width of a typical spot, and how far away others speak for it, in pixels.
SPOT_WIDTH, _NEIGHBOURHOOD = 1.3, 56
#: The factor from the mean over a window of that width to its size in σ.
SPOT_SIZE = 2 * math.sqrt(math.pi) * SPOT_WIDTH
#: Among clear spots, a fainter one is half believed at this many σ, which noise reaches once in
#: about 40,000 pixels. The second number is how soon belief rises.
_HALF_BELIEVED = 4.0, 0.6
#: The rim of a patch of 5×5, without its corners.
_RING = np.isin(np.arange(25), (1, 2, 3, 5, 9, 10, 14, 15, 19, 21, 22, 23))
_DOWN, _ACROSS = np.mgrid[:5, :5].reshape(2, -1, 1)


def peaks_of(planes: Singles, least: float, margin: int) -> tuple[np.ndarray, ...]:
    """Return where `planes` pass `least` and are highest within 5×5, a `margin` from any border."""
    inner = np.s_[:, margin:-margin, margin:-margin]
    peaks = planes[inner] > least
    for axis, step in np.ndindex(2, 2):
        beside = [slice(margin, -margin)] * 2
        beside[axis] = slice(margin + 2 * step - 1, 2 * step - 1 - margin)
        peaks &= planes[inner] >= planes[:, *beside]
    numbers, rows, columns = np.nonzero(peaks)
    rows, columns = rows + margin, columns + margin
    highest = planes[numbers, rows + _DOWN - 2, columns + _ACROSS - 2].argmax(axis=0) == 12
    return numbers[highest], rows[highest], columns[highest]


def specks_in(solution: Singles, sigma: Singles) -> Singles | float:
    """Return the specks in the empty fields of (planes, rows, columns) whose noise has this `sigma`."""
    detail = detail_of(solution, 3)
    energy = by_strips(lambda part, own: halved(np.square(part / own), 4)[-1], detail, sigma)
    # Over the planes, a real spot adds up, and a chance one does not.
    energy = 5 * ndimage.uniform_filter1d(energy, 5, 0, mode="constant")
    emptiness = np.interp(energy * 2 * math.pi * 16**2, _EMPTY, (0.9, 0)).astype(np.float32)
    if not emptiness.any():
        return 0.0
    return by_strips(_highest_detail, detail, sigma, emptiness)


def _highest_detail(detail: Singles, sigma: Singles, emptiness: Singles) -> Singles:
    sides = [[-(-side // 2**n) for side in detail.shape[1:]] for n in range(4)]
    shares = enlarged([*(np.empty((len(detail), *each), np.float32) for each in sides), emptiness])
    return (detail - np.clip(detail, -_HIGHEST * sigma, _HIGHEST * sigma)) * shares


def lost_spots(data: Singles, solution: Singles, sigma: Singles) -> Singles | float:
    """Return what gives each faint spot of one plane, among clear ones, the height that it earns."""
    levels = halved(solution, 3)
    rough = np.abs(levels[1] - enlarged(levels[1:])) > 0.8 * _HIGHEST * sigma[:, ::2, ::2]
    evenness = np.interp(halved(rough.astype(np.float32), 3)[-1], _EVEN, (1, 0))
    if not evenness.any():
        return 0.0
    background = levels[1]
    for _ in range(2):  # what lies beneath the spots
        background = blurred(np.minimum(levels[1], blurred(background, 2.0)), 1.5)
    evidence = SPOT_SIZE * blurred(data - expanded(background, data), SPOT_WIDTH) / sigma
    (_, rows, columns), evidence = peaks_of(evidence, 2.5, 2), evidence[0]
    size = evidence[rows, columns]
    # A ridge or the edge of a cell has peaks too, but only a spot falls off to every side.
    ring = np.pad(evidence, 4)[rows + 2 * _DOWN, columns + 2 * _ACROSS][_RING].max(axis=0)
    if not (clear := np.clip(np.minimum(size - 5, size / 2 - ring), 0, 1)).any():
        return 0.0
    places, clear_ones = np.c_[rows, columns], np.flatnonzero(clear)
    pairs = spatial.KDTree(places).sparse_distance_matrix(
        spatial.KDTree(places[clear_ones]), _NEIGHBOURHOOD, output_type="coo_matrix"
    )
    nearness = np.minimum(3 - 3 * pairs.data / _NEIGHBOURHOOD, 1)
    near = np.bincount(pairs.row, clear[clear_ones[pairs.col]] * nearness, len(size))
    weight = np.minimum(near - clear, 1) * np.clip(8 - size, 0, 1)
    if not (weight := weight * evenness[0, rows // 16, columns // 16]).any():
        return 0.0
    kept = SPOT_SIZE * blurred(solution - enlarged(levels[:3]), SPOT_WIDTH)[0, rows, columns]
    belief = special.expit((size - _HALF_BELIEVED[0]) / _HALF_BELIEVED[1])
    earned = belief * size * sigma[0, rows, columns]
    light = np.zeros_like(data)
    # Against its surroundings, which hold some of its light, a spot shows four fifths of its size.
    light[0, rows, columns] = weight * (earned - kept / 0.8) * SPOT_SIZE
    return blurred(light, SPOT_WIDTH)
