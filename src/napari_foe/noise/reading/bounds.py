"""Holding a reading to what was measured, and lowering it where it is in doubt."""

import math

import numpy as np

from napari_foe._utils.hints import Doubles
from napari_foe.noise.reading.cells import POWERS
from napari_foe.noise.reading.reader import NoiseReading
from napari_foe.noise.spectrum import Tabulated

#: If caution leaves less than this share of the variance, the user is told that it is a low guess.
_UNSURE = 0.77
#: The two finest rings of white noise differ by less than this, in the logarithm of their power.
_FLAT = 0.3
#: The shares of a cell's coefficients in its four finer rings.
_RING_SHARES = 0.08, 0.2, 0.43, 0.29


def caution(excess: float) -> float:
    """Return what to take off a log variance: little of a small `excess`, and twice a large one."""
    return 2 * excess**4 / (excess**3 + 5)


def bounded(reading: NoiseReading) -> tuple[Doubles, Tabulated | None, bool, bool]:
    """Return each cell's log variance, the spectrum, whether it is a guess, and if planes share it."""
    cells, outputs, coloured = reading.cells, reading.outputs, reading.share("coloured")
    fine, finest = 4 * cells.features[:, 8:10].T
    above = np.log(cells.power + 1e-30) - outputs.variance
    fall = float(np.median((fine - finest)[above <= np.percentile(above, 35)]))
    # Where a field is read, the noisier cells must be free of texture too.
    fall = max(fall + reading.share("field") * (float(np.median(fine - finest)) - fall), 0)
    # What stays the same in every plane is the picture, unless it is white.
    has_two = cells.features[:, POWERS + 6] > 0
    growth = np.diff(cells.features[has_two][:, [POWERS + 4, POWERS + 10]])
    shares = bool(coloured or fall < _FLAT or (growth.size and np.median(growth) > _FLAT / 2))
    # White noise has no more power than a cell, or than its change to the next plane, unless JPEG or
    # interpolation has hidden some in all cells.
    change = np.exp(4.0 * cells.features[:, 11:POWERS]) @ _RING_SHARES
    change /= max(1 - shares * outputs.shared, 0.01)
    most = np.log(np.minimum(cells.power, change) + 1e-30)
    # The reader shrinks each cell towards the others, which would flatten the slope. So the
    # measured power counts where the two agree, apart from their common offset.
    own = np.log(0.6 * np.exp(fine) + 0.4 * np.exp(finest)) - outputs.variance
    trust = np.exp(
        -((own / (2 * _FLAT)) ** 2) - (np.maximum(fine - finest, 0) / (2 * _FLAT)) ** 2
    ) * (1 - coloured)
    logs = outputs.variance + trust * (own - trust @ own / (trust.sum() + 1e-9))
    beyond = (1 - coloured) * (logs - most - max(np.median(outputs.variance - most), 0))
    logs = logs - beyond * np.interp(beyond, (_FLAT / 2, _FLAT), (0, 1))  # a little may be chance
    has_one = cells.features[:, POWERS] > 0
    if (
        still := not shares and outputs.shared > 0.1 and has_one.any()
    ):  # only changes show the noise
        logs = np.where(has_one, most, np.median(most[has_one]))
    table, seen = coloured * outputs.spectrum, math.exp(min(np.median(finest - logs), 0))
    # The doubt grows if the noise is nowhere seen alone, or if a texture reaches the finest ring.
    doubt = 4.5 * coloured * max(np.percentile(above, 10) - 1, 0) ** 2
    expected = table[4, 4] - table[5, 5]
    steeper = max(fall - expected - _FLAT / 2, 0) * math.exp(-((expected / _FLAT) ** 2))
    doubt += steeper * seen**4
    excess = max(float(outputs.excess), 0) + doubt * np.clip(2 * outputs.excess, 0, 1)
    kept = 1.0 if still else math.exp(-caution(min(excess, 6)))
    # A white floor is noise in any case.
    floor = (1 - kept) * seen * math.exp(-((fall / _FLAT) ** 2))
    spectrum = Tabulated(np.log(kept * np.exp(table) + floor).round(2)) if coloured else None
    return logs + math.log(kept + floor), spectrum, kept + floor < _UNSURE, shares
