"""The departures from stationary, white noise. `Noise` inherits them all."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from napari_foe._utils.checks import finite, one_of, positive, whole_number
from napari_foe.noise.maps import Camera, Map
from napari_foe.noise.spectrum import Spectrum, SpectrumShape, Tabulated, correlations

#: What each value of `stripes` stands for.
LINES = {"rows": "rows", "columns": "columns", "both": "rows and columns"}
Stripes = Literal["rows", "columns", "both"]
STRIPES = ("rows", "columns", "both")


def grain_in_words(spectrum: SpectrumShape | None, correlation: float) -> str:
    """Return how the noise of neighbouring pixels is correlated."""
    if spectrum is None:
        return f"correlated ({correlation:.2f})" if correlation else "white"
    down, across = correlations(spectrum)
    if abs(down) < abs(across) / 3:
        return f"correlated along rows ({across:.2f})"
    if abs(across) < abs(down) / 3:
        return f"correlated along columns ({down:.2f})"
    return f"correlated ({(down + across) / 2:.2f})"


def short(number: float) -> str:
    """Return a number to three significant digits, or as a whole number from 100 to 10⁶."""
    return format(number, ".0f" if 100 <= abs(number) < 1e6 else ".3g")


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Response:
    """How the noise departs from the photon law, at the ends of the range or throughout.

    Parameters
    ----------
    floor
        The standard deviation in the darkest parts, which is the read noise if no light gets there.
    curve
        Pairs of an intensity and the standard deviation there as a multiple of `sigma`. They take
        the place of the photon law.
    clipped
        The lowest and the highest intensity, if the noise was cut off there. Either may be None.
        The result is then corrected for the part that was cut off.
    """

    floor: float = 0.0
    curve: tuple[tuple[float, float], ...] = ()
    clipped: tuple[float | None, float | None] = (None, None)

    def __post_init__(self) -> None:
        vars(self).update(
            floor=positive("floor", self.floor, zero=True),
            curve=_checked_curve(self.curve),
            clipped=_checked_ends(self.clipped),
        )


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Grain:
    """What the noise of neighbouring pixels, planes and colours has in common.

    Parameters
    ----------
    spectrum, hue_spectrum
        How the noise is spread over frequencies, in place of `correlation`. With ``rgb=True`` the
        first is that of the brightness, and the second that of the hue.
    shared
        The correlation between the noise of neighbouring planes.
    span
        Over how many planes the noise was averaged, as by a sliding mean. Linked planes are
        denoised for the noise that they had before, whose variance was `span` times larger.
    apart
        With ``rgb=True``, whether the colours are separate dyes, which are then never mixed.
    """

    spectrum: Spectrum | Tabulated | None = None
    hue_spectrum: Spectrum | Tabulated | None = None
    shared: float = 0.0
    span: float = 1.0
    apart: bool = False

    def __post_init__(self) -> None:
        values = vars(self)
        values.update(
            shared=positive("shared", self.shared, zero=True),
            span=positive("span", self.span),
            apart=bool(self.apart),
        )
        for name in ("spectrum", "hue_spectrum"):
            if isinstance(given := values[name], dict):
                values[name] = (Tabulated if "logs" in given else Spectrum)(**given)
            elif not isinstance(given, Spectrum | Tabulated | None):
                raise TypeError(f"{name} must be a dictionary or None, not {given!r}.")

    def remarks(self) -> Iterator[str]:
        """Yield sentences that describe it to the user."""
        if self.span > 1:
            yield f"It has been averaged over about {self.span:.1f} planes."
        elif self.shared:
            yield f"Neighbouring planes share {self.shared:.0%} of it."


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Unevenness:
    """How the noise differs from place to place.

    Parameters
    ----------
    field, planes
        Factors on the standard deviation, which are stretched over the image: one array for the
        places in a plane, and one of shape (..., 1, 1) for the planes of a stack.
    camera
        A sensor's calibration; see `Noise.from_camera`.
    """

    field: Map | None = None
    planes: Map | None = None
    camera: Camera | None = None

    def __post_init__(self) -> None:
        values = vars(self)
        for name in ("field", "planes"):
            if not isinstance(values[name], Map | None):
                values[name] = Map(name, values[name])
        if isinstance(given := values["camera"], dict):
            values["camera"] = Camera(**given)
        elif not isinstance(given, Camera | None):
            raise TypeError(f"camera must be a dictionary or None, not {given!r}.")


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Defects:
    """Single pixels that are not to be trusted.

    Parameters
    ----------
    defects
        Whether hot or dead pixels are common. If so, doubtful ones are mended too.
    stuck
        Values at which defective pixels are stuck, as in salt-and-pepper noise.
    heavy_tails
        Whether single pixels stray far more often than in Gaussian noise, as on sCMOS sensors.
        Smaller strays then count as outliers.
    """

    defects: bool = False
    stuck: tuple[float, ...] = ()
    heavy_tails: bool = False

    def __post_init__(self) -> None:
        vars(self).update(
            defects=bool(self.defects),
            stuck=tuple(finite("stuck", value) for value in self.stuck),
            heavy_tails=bool(self.heavy_tails),
        )

    def remarks(self) -> Iterator[str]:
        """Yield sentences that describe it to the user."""
        if self.heavy_tails:
            yield "Single pixels often stray far from their neighbours."


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Readout:
    """The faults of a sensor or a scanner that is read line by line.

    Parameters
    ----------
    stripes
        Which lines were seen to have offsets of their own. This alone does not remove them.
    comb
        By how many pixels a scanner has shifted the odd rows to the right.
    ripple
        The cycles a pixel, down and across, of a wave that has a new phase in each plane.
    """

    stripes: Stripes | None = None
    comb: int = 0
    ripple: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        if self.stripes is not None:
            one_of("stripes", self.stripes, STRIPES)
        vars(self).update(
            comb=whole_number("comb", self.comb, least=-64, most=64),
            ripple=tuple(finite("ripple", value) for value in self.ripple),
        )
        if len(self.ripple) not in (0, 2):
            raise ValueError(f"ripple must be two frequencies, or none, not {self.ripple}.")

    def remarks(self) -> Iterator[str]:
        """Yield sentences that describe it to the user."""
        if self.stripes:
            yield f"The {LINES[self.stripes]} seem to have offsets of their own (stripes)."
        if self.comb:
            yield f"Every second line is shifted by {abs(self.comb)} pixel(s) in the raw image."
        if self.ripple:
            yield "A ripple runs through the planes. It stays, unless you remove stripes."


def _checked_ends(ends: Sequence[float | None]) -> tuple[float | None, ...]:
    pair = tuple(None if end is None else finite("clipped", end) for end in ends)
    if len(pair) != 2 or (pair[0] is not None and pair[1] is not None and pair[0] >= pair[1]):
        raise ValueError(f"clipped must be the lowest and then the highest intensity, not {ends}.")
    return pair


def _checked_curve(curve: Sequence[Sequence[float]]) -> tuple[tuple[float, float], ...]:
    pairs = tuple((finite("curve", x), positive("curve", factor)) for x, factor in curve)
    if len(pairs) == 1 or any(a[0] >= b[0] for a, b in pairwise(pairs)):
        raise ValueError(f"curve must have two or more pairs with rising intensities, not {curve}.")
    return pairs
