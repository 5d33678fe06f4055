"""The power spectrum of noise, and its whitening filter.

Frequencies are in units of the Nyquist frequency, so they run from 0 to 1 along each axis.
"""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft, interpolate

from napari_foe._utils.checks import positive, real_array
from napari_foe._utils.hints import Doubles

#: The nodes of the midpoint rule for integrals over frequency.
FREQUENCIES = (np.arange(64) + 0.5) / 64
#: Whitening floors the spectrum at this fraction of its peak, or it would amplify rounding errors
#: and have a wide support. A table's floor is higher, since its weak parts are the least certain.
_FLOOR, _FLOOR_OF_TABLES = 0.03, 0.06
#: The frequencies along each axis at which a `Tabulated` spectrum has its values.
KNOTS = (0, 0.08, 0.18, 0.32, 0.5, 0.75, 1)
_SPLINES = interpolate.CubicSpline(KNOTS, np.eye(len(KNOTS)), bc_type="clamped")
_MAX_REACH = 32


class SpectrumShape(Protocol):
    """A spectrum whose mean over all frequencies is 1."""

    def power(self, down: Doubles, across: Doubles) -> Doubles:
        """Return the power on the grid of these frequencies."""


def low_pass(down: Doubles, across: Doubles, steepness: float, fine: float) -> Doubles:
    """Return a separable super-Gaussian from 1 to `fine`. Frequencies are in units of cutoffs."""
    rows, columns = (np.exp2(-np.minimum(each**steepness, 200)) for each in (down, across))
    return np.asarray(fine + (1 - fine) * np.outer(rows, columns))


@dataclass(frozen=True)
class Spectrum:
    """Noise that has one power at low frequencies, and another at high ones.

    Parameters
    ----------
    down, across
        The frequencies at which the power is half way between the two, down the columns and along
        the rows. 1 is the highest frequency that an image holds.
    steepness
        How suddenly it changes from one to the other. 2 is a Gaussian bell.
    fine
        The power at high frequencies, as a share of that at low ones.
    """

    down: float
    across: float
    steepness: float = 2.0
    fine: float = 0.0

    def __post_init__(self) -> None:
        limits = {
            "down": (0.01, 100),
            "across": (0.01, 100),
            "steepness": (1, 20),
            "fine": (0, 1e3),
        }
        for name, (low, high) in limits.items():
            value = positive(name, getattr(self, name), zero=True)
            if not low <= value <= high:
                raise ValueError(f"{name} must be from {low:g} to {high:g}, not {value}.")
            object.__setattr__(self, name, value)

    def power(self, down: Doubles, across: Doubles) -> Doubles:
        """Return the power on the grid of these frequencies. Its mean over all of them is 1."""
        return np.asarray(self._power(down, across) / self._power(FREQUENCIES, FREQUENCIES).mean())

    def _power(self, down: Doubles, across: Doubles) -> Doubles:
        return low_pass(down / self.down, across / self.across, self.steepness, self.fine)


@dataclass(frozen=True)
class Tabulated:
    """Any smooth spectrum: a cubic spline through a table of the logarithms of its power.

    The table's rows are at the `KNOTS` down the columns, and its columns at those along the rows.
    """

    logs: ArrayLike

    def __post_init__(self) -> None:
        logs = real_array("logs", np.asarray(self.logs))
        if logs.shape != (len(KNOTS),) * 2 or not (np.abs(logs) < 50).all():
            raise ValueError(f"logs must be {len(KNOTS)} rows of as many numbers from -50 to 50.")
        object.__setattr__(self, "logs", tuple(map(tuple, logs.astype(float).tolist())))

    def power(self, down: Doubles, across: Doubles) -> Doubles:
        """Return the power on the grid of these frequencies. Its mean over all of them is 1."""
        logs, everywhere = np.asarray(self.logs), _SPLINES(FREQUENCIES)
        mean = np.exp(everywhere @ logs @ everywhere.T).mean()
        return np.asarray(np.exp(_SPLINES(down) @ logs @ _SPLINES(across).T) / mean)


def around_knots(power: Doubles) -> tuple[Doubles, Doubles]:
    """Return the mean `power` of DCT coefficients around each of the `KNOTS`, and their number."""
    down, across = (
        np.array([np.interp(np.arange(n) / n, KNOTS, row) for row in np.eye(len(KNOTS))]) + 1e-9
        for n in power.shape
    )
    counts = np.outer(down.sum(axis=1), across.sum(axis=1))
    return down @ power @ across.T / counts, counts


@dataclass(frozen=True)
class Bell:
    """The spectrum of a Gaussian autocorrelation, ``correlation ** (d * d)`` at the lag d."""

    correlation: float

    def power(self, down: Doubles, across: Doubles) -> Doubles:
        """Return the power on the grid of these frequencies."""
        lags = np.arange(-40, 41)
        rows, columns = (
            np.maximum(np.cos(np.pi * np.outer(each, lags)) @ self.correlation ** (lags**2), 0)
            for each in (down, across)
        )
        return np.outer(rows, columns)


def correlations(shape: SpectrumShape) -> tuple[float, float]:
    """Return the correlation between neighbours in a column, and between neighbours in a row."""
    power, cosines = shape.power(FREQUENCIES, FREQUENCIES), np.cos(np.pi * FREQUENCIES)
    down, across = (float(np.mean(power.mean(axis=axis) * cosines)) for axis in (1, 0))
    return down, across


def mean_correlation(shape: SpectrumShape | None) -> float:
    """Return the lag-1 correlation, averaged over both axes, for `Noise.correlation`."""
    mean = 0.0 if shape is None else float(np.mean(correlations(shape)))
    return round(min(max(mean, 0.0), 0.999), 3)


def power_through(kernel: Doubles, shape: SpectrumShape | None) -> float:
    """Return the mean of a unit-variance noise spectrum, weighted by |OTF|² of a `kernel`."""
    if shape is None:
        return 1.0
    down, across = (
        np.exp(-1j * np.pi * np.outer(FREQUENCIES, range(n))) for n in kernel.shape[-2:]
    )
    otf_power = np.abs(down @ kernel.reshape(-1, *kernel.shape[-2:]) @ across.T) ** 2
    return float(np.average(shape.power(FREQUENCIES, FREQUENCIES), weights=otf_power.sum(axis=0)))


class Whitening:
    """The filter that turns noise of unit variance and a given spectrum into white noise.

    It divides the DCT of the last two axes by √power, so borders are mirrored and it is invertible.
    """

    def __init__(self, shape: SpectrumShape) -> None:
        self._shape = shape
        share = _FLOOR_OF_TABLES if isinstance(shape, Tabulated) else _FLOOR
        self._floor = share * float(shape.power(FREQUENCIES, FREQUENCIES).max())

    def amplitude(self, rows: int, columns: int) -> Doubles:
        """Return the amplitude spectrum, with its floor, on the DCT grid of a plane."""
        power = self._shape.power(np.arange(rows) / rows, np.arange(columns) / columns)
        return np.asarray(np.sqrt(np.hypot(power, self._floor)))

    @property
    def reach(self) -> int:
        """The radius in pixels beyond which the impulse response is below 0.2% of its peak."""
        gain = 1 / self.amplitude(64, 64)
        profiles = np.abs(fft.dct([gain[0], gain[:, 0]], 1)).max(axis=0)
        lags = np.flatnonzero(profiles > 0.002 * profiles[0])
        return min(math.ceil(lags[-1]), _MAX_REACH)

    def apply(self, planes: Doubles) -> Doubles:
        """Return `planes` whitened."""
        return _filtered(planes, 1 / self.amplitude(*planes.shape[-2:]))

    def undo(self, planes: Doubles) -> Doubles:
        """Return the planes that `apply` turns into these."""
        return _filtered(planes, self.amplitude(*planes.shape[-2:]))


def _filtered(planes: Doubles, gain: Doubles) -> Doubles:
    return np.asarray(fft.idctn(fft.dctn(planes, axes=(-2, -1)) * gain, axes=(-2, -1)))
