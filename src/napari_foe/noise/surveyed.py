"""A channel's noise together with its survey, in the form that users keep and pass on."""

from dataclasses import KW_ONLY, dataclass

from napari_foe._utils.checks import finite, positive, whole_number
from napari_foe.noise.kinds import Defects, Grain, Readout
from napari_foe.noise.model import Noise

__all__ = ["UNSURE", "Noise", "SurveyedNoise", "describe_noise", "surveyed"]

UNSURE = (
    "The noise could not be told from fine texture, so little is removed. If you see noise, mark "
    "the background, or give σ."
)


@dataclass(frozen=True, repr=False, eq=False)
class SurveyedNoise(Noise):
    """A `Noise` together with what else a survey found in its channel. `estimate_noise` makes one.

    The last five parameters are those of a frozen survey. They count the axes of a stack without
    the channels, and match them to another image's from the last one back.

    Parameters
    ----------
    unsure
        Whether the noise could not be told from fine texture, so that `sigma` is a low guess.
    typical
        For noise that was found in a stack: a typical plane's log variance relative to this noise,
        the tolerance around that, and its contrast. Every plane is then measured against these
        when it is solved, and `planes` is only a report.
    picture
        The statistics for a model's `tuning`, for each axis and each colour component.
    likeness
        How much neighbouring planes have in common along each axis, as the dB that they promise.
    linked
        The axes that were linked, counted back from -1.
    series
        For each axis, after how many planes the same channel comes again, and whether
        the planes repeat (above 0.5). A third value, of earlier releases, is not used.
    light
        The intensity of the background, a typical intensity, and the strength of the detail at four
        scales. Deconvolution reads them.
    """

    _: KW_ONLY
    unsure: bool = False
    typical: tuple[float, ...] = ()
    picture: tuple[tuple[tuple[float, ...], ...], ...] = ()
    likeness: tuple[float, ...] = ()
    linked: tuple[int, ...] = ()
    series: tuple[tuple[int, float, bool], ...] = ()
    light: tuple[float | None, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self).update(
            unsure=bool(self.unsure),
            typical=tuple(finite("typical", each) for each in self.typical),
            picture=tuple(
                tuple(tuple(finite("picture", each) for each in row) for row in rows)
                for rows in self.picture
            ),
            likeness=tuple(finite("likeness", each) for each in self.likeness),
            linked=tuple(whole_number("linked", each, least=-64, most=-1) for each in self.linked),
            series=tuple(
                (
                    whole_number("series", period, least=1, most=64),
                    min(positive("series", share, zero=True), 1),
                    any(halved),
                )
                for period, share, *halved in self.series
            ),
            light=tuple(each if each is None else finite("light", each) for each in self.light),
        )
        if len(self.typical) not in (0, 3) or len(self.light) not in (0, 2, 6):
            raise ValueError("typical must have three numbers, and light two or six, or none.")

    def __str__(self) -> str:
        return super().__str__() + ", a low guess" * self.unsure


def surveyed(noise: Noise) -> SurveyedNoise:
    """Return any `noise` as a `SurveyedNoise`. A plain one gets the default survey."""
    return SurveyedNoise(**vars(noise))


def describe_noise(noise: Noise, mended: int | None = None) -> str:
    """Return what is known of `noise` in full sentences, with the count of `mended` pixels."""
    if not noise.sigma:
        return "No noise was found."
    sentences = [f"The noise has {noise}."]
    if surveyed(noise).unsure:
        sentences.append(UNSURE)
    sentences += [each for kind in (Defects, Grain, Readout) for each in kind.remarks(noise)]
    if mended:
        count = "1 hot or dead pixel was" if mended == 1 else f"{mended:,} hot or dead pixels were"
        sentences.append(f"{count} mended.")
    return " ".join(sentences)
