"""Bounding the reader's estimate by measured powers, and lowering it where it is uncertain."""

import math

import numpy as np

from napari_foe._utils.hints import Doubles
from napari_foe.noise.reading.cells import POWERS
from napari_foe.noise.reading.reader import NoiseReading
from napari_foe.noise.spectrum import Tabulated

#: If less than this fraction of the variance that was read is left, it is reported as a low guess.
_UNSURE_FRACTION = 0.77
#: With this margin on the log variance, nothing is removed any more.
_MAX_MARGIN = 12.0
#: With this hazard, σ is lowered to a quarter.
_GRAVE_HAZARD = 0.22
#: The two finest rings of white noise differ in log power by less than this.
_FLATNESS = 0.3
#: The fraction of a cell's DCT coefficients in each of its four finer rings.
_RING_SHARES = 0.08, 0.2, 0.43, 0.29


def caution(excess: float) -> float:
    """Return the margin to take off a log variance: 2e⁴ / (e³ + 5) for an `excess` e."""
    excess = max(float(excess), 0)
    return 2 * excess**4 / (excess**3 + 5)


def hazard(reading: NoiseReading, logs: Doubles) -> float:
    """Return how likely log variances are to erase the picture, in units of a grave hazard.

    It is the odds of a mistake, times the variance at stake over that which would be left.
    So a result that would be nearly blank needs the most certainty.
    """
    cells = reading.cells
    stake = min(float(np.exp(logs).mean() / (cells.power.mean() + cells.light.var())), 1)
    return reading.risk * stake / (1.15 - stake) / _GRAVE_HAZARD


def hazard_margin(hazard: float) -> float:
    """Return the margin to take off a log variance for a `hazard`."""
    return 4 * math.log1p(hazard**2)


def bounded(reading: NoiseReading) -> tuple[Doubles, Tabulated | None, bool, bool]:
    """Return each cell's log variance, the spectrum, `unsure`, and whether planes share noise."""
    cells, outputs, coloured = reading.cells, reading.outputs, reading.share("coloured")
    fine, finest = 4 * cells.features[:, 8:10].T
    above = np.log(cells.power + 1e-30) - outputs.variance
    rolloff = float(np.median((fine - finest)[above <= np.percentile(above, 35)]))
    # Where a field is read, the noisier cells must be free of texture too.
    rolloff = max(rolloff + reading.share("field") * (float(np.median(fine - finest)) - rolloff), 0)
    # What stays the same in every plane is signal, unless it is white.
    has_lag_2 = cells.features[:, POWERS + 6] > 0
    growth = np.diff(cells.features[has_lag_2][:, [POWERS + 4, POWERS + 10]])
    is_shared = bool(
        coloured or rolloff < _FLATNESS or (growth.size and np.median(growth) > _FLATNESS / 2)
    )
    # White noise has no more power than a cell, or than its difference to the next plane, unless
    # JPEG or interpolation has hidden some in all cells.
    change = np.exp(4.0 * cells.features[:, 11:POWERS]) @ _RING_SHARES
    change /= max(1 - is_shared * outputs.shared, 0.01)
    ceiling = np.log(np.minimum(cells.power, change) + 1e-30)
    # The reader shrinks each cell towards the others, which would flatten the slope. So the
    # measured power counts where the two agree, apart from their common offset.
    own = np.log(0.6 * np.exp(fine) + 0.4 * np.exp(finest)) - outputs.variance
    agreement = np.exp(
        -((own / (2 * _FLATNESS)) ** 2) - (np.maximum(fine - finest, 0) / (2 * _FLATNESS)) ** 2
    ) * (1 - coloured)
    logs = outputs.variance + agreement * (own - agreement @ own / (agreement.sum() + 1e-9))
    beyond = (1 - coloured) * (logs - ceiling - max(np.median(outputs.variance - ceiling), 0))
    # A small violation may be chance.
    logs = logs - beyond * np.interp(beyond, (_FLATNESS / 2, _FLATNESS), (0, 1))
    has_lag_1 = cells.features[:, POWERS] > 0
    is_static = not is_shared and outputs.shared > 0.1 and has_lag_1.any()
    if is_static:  # only differences between planes show the noise, unless the specimen moves too
        logs = np.minimum(ceiling, outputs.variance + _FLATNESS)
        logs = np.where(has_lag_1, logs, np.median(logs[has_lag_1]))
    table, seen = coloured * outputs.spectrum, math.exp(min(np.median(finest - logs), 0))
    # The doubt about correlated noise grows if it is nowhere seen alone.
    doubt = coloured * min(4.5 * max(np.percentile(above, 10) - 1, 0) ** 2, 6)
    excess = outputs.excess + doubt * np.clip(2 * outputs.excess, 0, 1)
    margin = hazard_margin(danger := hazard(reading, logs))
    kept = math.exp(-min(margin + (0 if is_static else caution(excess)), _MAX_MARGIN))
    # A white floor is noise, unless the hazard is extreme, as with sharp edges everywhere.
    floor = (1 - kept) * seen * math.exp(-((rolloff / _FLATNESS) ** 2))
    floor /= 1 + danger**2 / 4
    spectrum = Tabulated(np.log(kept * np.exp(table) + floor).round(2)) if coloured else None
    return logs + math.log(kept + floor), spectrum, kept + floor < _UNSURE_FRACTION, is_shared
