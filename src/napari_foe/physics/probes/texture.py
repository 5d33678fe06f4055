"""What a solution has kept of a faint feature, apart from the texture on which that lies.

To a search, texture is one more kind of noise, and a feature is best seen in the octaves that have
little of it. So each octave is weighted down by the texture around it, which whitens that noise.
"""

import math

import numpy as np

from napari_foe._utils.compiling import kernel
from napari_foe._utils.hints import Singles
from napari_foe.physics.probes.pyramid import expanded, next_level

#: Texture is measured in cells of so many pixels a side.
TEXTURE_CELL = 16
#: For each octave, from the finest: the variance of a texture, in σ², that halves its weight in energy.
#: Higher ones keep more faint lines, and draw more by chance along broad ridges.
_HALVING = 0.06, 0.012, 0.00015
#: A feature is faint while its squares sum to less than this in a cell. More needs no help.
_FAINT = 10.0


@kernel
def _whiten(octave: Singles, side: int, halving: float, faint: float) -> None:
    """Weight each cell of an `octave` by 1 / √(1 + the median variance around it / `halving`).

    A cell has `side`² samples. If its variance is then above `faint`, it is weighted down further.
    """
    rows, columns = -(-len(octave) // side), -(-octave.shape[1] // side)
    variances, line = np.zeros((rows, columns)), np.empty(octave.shape[1], np.float32)
    for i in range(rows):
        line[:] = 0
        for row in octave[i * side : (i + 1) * side]:
            for j in range(len(line)):
                line[j] += row[j] * row[j]
        for j in range(len(line)):
            variances[i, j // side] += line[j] / side**2
    around = np.empty(9)
    for i in range(rows):
        for j in range(columns):
            count = 0
            for y in range(max(i - 1, 0), min(i + 2, rows)):
                for x in range(max(j - 1, 0), min(j + 2, columns)):
                    at = count
                    while at and around[at - 1] > variances[y, x]:
                        around[at] = around[at - 1]
                        at -= 1
                    around[at] = variances[y, x]
                    count += 1
            power = 1 / (1 + around[(count - 1) // 2] / halving)
            line[j * side : (j + 1) * side] = (
                math.sqrt(power) * faint / max(power * variances[i, j], faint)
            )
        for row in octave[i * side : (i + 1) * side]:
            for j in range(len(line)):
                row[j] *= line[j]


def faint_detail(kept: Singles) -> Singles:
    """Return the faint detail that stands out of the texture, in the sum of the `kept` planes.

    The planes are in σ of their noise, and so is the result.
    """
    total = kept.sum(axis=0, keepdims=True) / np.float32(math.sqrt(len(kept)))
    levels = [np.ascontiguousarray(total)]
    for level in range(len(_HALVING)):
        levels.append(next_level(levels[-1], level + 1))
    found = np.zeros_like(levels[-1])
    for level, halving in reversed(list(enumerate(_HALVING))):
        octave = levels[level] - expanded(levels[level + 1], levels[level])
        _whiten(octave[0], TEXTURE_CELL >> max(level - 1, 0), halving, _FAINT / TEXTURE_CELL**2)
        found = octave + expanded(found, octave)
    return np.asarray(found[0])
