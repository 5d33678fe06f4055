"""The noise model: Poisson–Gaussian noise, and the departures from it."""

import math
from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from napari_foe._utils.checks import finite, positive
from napari_foe._utils.hints import Doubles
from napari_foe.noise.kinds import (
    Defects,
    Grain,
    Readout,
    Response,
    Unevenness,
    grain_in_words,
    short,
)
from napari_foe.noise.maps import Camera, Map
from napari_foe.noise.spectrum import Bell, Spectrum, SpectrumShape, Tabulated
from napari_foe.noise.stabilising import Stabiliser

#: The Anscombe transform 2√(n + 3/8) at n = 0 photons.
_ANSCOMBE_0 = 2 * math.sqrt(3 / 8)
#: Above this many photons at `level`, the noise is treated as Gaussian.
_GAUSSIAN_PHOTONS = 1e8


@dataclass(frozen=True, repr=False, eq=False)
class Noise(Readout, Defects, Unevenness, Grain, Response):
    """Noise whose variance at the intensity x is ``sigma**2 + gain * (x - level)``.

    These five parameters describe most noise. Those of its base classes, one for each further kind,
    can be given by name, and are mostly filled in by `estimate_noise`.

    Parameters
    ----------
    sigma
        The standard deviation of one pixel at the intensity `level`, in the image's units. It is 0
        for an image with no noise to be found, which `denoise` then leaves as it is.
    gain
        The intensity that one photon adds; 0 for Gaussian noise.
    level
        A typical intensity of the image.
    correlation
        The correlation between the noise of neighbouring pixels; 0 for white noise.
    colour_correlation
        With ``rgb=True``, the correlation between the noise of one pixel's colours.

    Examples
    --------
    >>> print(Noise(sigma=4, gain=0.5, level=120))
    σ = 4 at intensity 120, photon noise of gain 0.5, white
    """

    sigma: float
    gain: float = 0.0
    level: float = 0.0
    correlation: float = 0.0
    colour_correlation: float = 0.0

    def __new__(cls, *_: object, **named: object) -> "Noise":
        """Return an instance of the subclass (`SurveyedNoise`) that has the `named` fields."""
        kinds = (cls, *cls.__subclasses__())
        return super().__new__(next((k for k in kinds if named.keys() <= _names(k)), cls))

    def __post_init__(self) -> None:
        for kind in Noise.__bases__:
            kind.__post_init__(self)  # type: ignore[attr-defined]
        values = vars(self)
        for name in ("sigma", "gain", "correlation", "colour_correlation"):
            values[name] = positive(name, values[name], zero=True)
        values["level"] = finite("level", self.level)
        if (most := max(self.correlation, self.colour_correlation, self.shared)) >= 1:
            raise ValueError(f"A correlation must be below 1, not {most}.")
        if self.gain and not self.sigma:
            raise ValueError(f"With gain {self.gain}, give sigma, the noise at a level, above 0.")

    @classmethod
    def from_camera(cls, gain: ArrayLike, offset: ArrayLike, variance: ArrayLike) -> "Noise":
        """Return the noise of a calibrated camera. Each argument is a number or a plane-sized map.

        Denoising with it also evens out the differences in offset and gain between pixels.

        Parameters
        ----------
        gain
            The counts that one photoelectron adds.
        offset
            The counts in the dark.
        variance
            The variance of the counts in the dark.
        """
        camera = Camera(offset, gain, variance)  # type: ignore[arg-type]
        step, dark = float(camera.gain.values.mean()), float(camera.offset.values.mean())
        read = float(np.median(camera.variance.values))
        varies = any(each.values.ndim for each in vars(camera).values())
        sigma = math.sqrt(read + step**2)
        return cls(
            sigma, step, dark + step, floor=math.sqrt(read), camera=camera if varies else None
        )

    def record(self, brief: bool = False) -> dict[str, Any]:
        """Return the arguments that make this noise again, as plain data for JSON.

        In a `brief` record, a large map is only named by its shape and its checksum.
        """
        return {name: _plain(value, brief) for name, value in self._arguments().items()}

    def _arguments(self) -> dict[str, Any]:
        ordered = sorted(fields(self), key=lambda each: bool(each.kw_only))
        pairs = ((each, getattr(self, each.name)) for each in ordered)
        return {
            each.name: value for each, value in pairs if not each.kw_only or value != each.default
        }

    def __repr__(self) -> str:
        return (
            f"Noise({', '.join(f'{name}={value!r}' for name, value in self._arguments().items())})"
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Noise) and self._arguments() == other._arguments()

    def __hash__(self) -> int:
        return hash(tuple(self._arguments().items()))

    def __str__(self) -> str:
        if not self.sigma:
            return "no noise"
        parts = [f"σ = {short(self.sigma)}"]
        if self.gain or self.curve:
            parts[0] += f" at intensity {short(self.level)}"
            kind = f"photon noise of gain {short(self.gain)}"
            parts.append(kind if self.gain else "changing with the brightness")
        parts.append(grain_in_words(self.spectrum, self.correlation))
        for factors, where in ((self.field, "over the field"), (self.planes, "between planes")):
            if factors is not None:
                sigmas = self.sigma * factors.values
                parts.append(f"from {short(sigmas.min())} to {short(sigmas.max())} {where}")
        if ends := [short(end) for end in self.clipped if end is not None]:
            parts.append(f"clipped at {' and '.join(ends)}")
        return ", ".join(parts + ["with the camera's maps"] * (self.camera is not None))

    @property
    def shape(self) -> SpectrumShape | None:
        """The spectrum, however it was given; None for white noise."""
        return self.spectrum or (Bell(self.correlation) if self.correlation else None)

    def stabiliser(self, softening: float = 0.0) -> Stabiliser | None:
        """Return the variance-stabilising transform of ``(x - level) / sigma``; None if Gaussian.

        It adds the variance of `softening` photons, which is 3/8 in the Anscombe transform.
        """
        photons = self._photons()
        if not (photons or self.curve):
            return None
        extra = softening / photons if photons else 0.0
        if self.curve:
            intensities, factors = np.transpose(self.curve)
            knots, variances = (intensities - self.level) / self.sigma, factors**2
            slope = max((variances[-1] - variances[0]) / (knots[-1] - knots[0]), 0)
            return Stabiliser(knots, variances + extra, slope * (variances[-1] >= variances.max()))
        lowest = max(min(self.floor / self.sigma, 1) ** 2, 1e-3 / max(photons, 1))
        knot = (lowest - 1) * math.sqrt(photons)
        return Stabiliser(np.array([knot]), np.array([lowest + extra]), 1 / math.sqrt(photons))

    def variance(self, intensity: ArrayLike) -> Doubles:
        """Return the variance at each `intensity`, before the factors `field` and `planes`."""
        values = np.asarray(intensity, np.float64)
        if (stabiliser := self.stabiliser()) is None:
            return np.full(values.shape, self.sigma * self.sigma)
        return self.sigma * self.sigma * stabiliser.variance((values - self.level) / self.sigma)

    def sigma_at(self, intensity: float) -> float:
        """Return the root of `variance` at one intensity, without overflow in the square."""
        if (stabiliser := self.stabiliser()) is None:
            return self.sigma
        return self.sigma * math.sqrt(
            stabiliser.variance(np.array((intensity - self.level) / self.sigma))
        )

    @property
    def offset(self) -> float:
        """The intensity at which the variance would vanish; -inf for Gaussian noise."""
        return self.level - self.sigma * (self.sigma / self.gain) if self.gain else -math.inf

    @property
    def coarseness(self) -> float:
        """The factor on `sigma` at low frequencies, where the signal is.

        It is Σ ρ^(d²) over the lags d along one axis, for a Gaussian autocorrelation.
        """
        return float(np.sum(self.correlation ** (np.arange(-12, 13) ** 2)))

    def stabilise(self, image: Doubles) -> Doubles:
        """Return `image` in units in which the noise has σ = 1 everywhere, and `level` is near 0.

        With a gain, this is the generalised Anscombe transform 2√(n + 3/8) of n photons. Below the
        offset it is extended linearly, so that it stays invertible.
        """
        scaled = (image - self.level) / self.sigma
        if not (photons := self._photons()):
            return np.asarray(scaled)
        counts = photons + scaled * math.sqrt(photons)
        roots = 2 * np.sqrt(np.maximum(counts, 0) + 3 / 8) + np.minimum(counts, 0) * 2 / _ANSCOMBE_0
        return np.asarray(roots - 2 * math.sqrt(photons))

    def restore(self, stabilised: Doubles) -> Doubles:
        """Return the intensities whose noisy values have these means after `stabilise`.

        The algebraic inverse is biased by a quarter of a photon. This is the closed-form
        approximation of the exact unbiased inverse (Mäkitalo and Foi, IEEE TIP 20, 2011).
        """
        if not (photons := self._photons()):
            return np.asarray(self.level + self.sigma * stabilised)
        roots = stabilised + 2 * math.sqrt(photons)
        lit = np.maximum(roots, _ANSCOMBE_0)
        counts = (
            lit**2 / 4
            - 1 / 8
            + (_ANSCOMBE_0 / 4 - (11 / 8 - 5 / 8 * _ANSCOMBE_0 / lit) / lit) / lit
        )
        counts += (roots - lit) * _ANSCOMBE_0 / 2
        return np.asarray(self.level + self.gain * (counts - photons))

    def _photons(self) -> float:
        """Return the photons at `level`, or 0 if the noise needs no stabilising."""
        if self.gain * math.sqrt(_GAUSSIAN_PHOTONS) <= self.sigma:
            return 0.0
        return max((self.sigma / self.gain) ** 2, 1e-12)


def _names(kind: type[Noise]) -> set[str]:
    return {each.name for each in fields(kind)}


def _plain(value: object, brief: bool) -> object:
    if isinstance(value, Map):
        return value.record(brief)
    if isinstance(value, Camera):
        return {name: _plain(each, brief) for name, each in vars(value).items()}
    if isinstance(value, tuple):
        return [_plain(each, brief) for each in value]
    if isinstance(value, Spectrum | Tabulated):
        return {name: _plain(each, brief) for name, each in asdict(value).items()}
    return value
