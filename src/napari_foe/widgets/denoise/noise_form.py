"""The fields that override the noise model. The estimates show as their placeholders."""

from collections.abc import Sequence
from dataclasses import replace

from napari_foe._utils.checks import positive
from napari_foe.noise.model import Noise
from napari_foe.widgets.common.controls import Numbers

_TOOLTIPS = {
    "gain": "The intensity of one photon",
    "level": "The intensity at which the noise is Noise σ",
    "correlation": "Of the noise of neighbouring pixels, from 0 to below 1",
    "colour_correlation": "Of the noise of one pixel's colours, from 0 to below 1",
}
#: The parts of a `Noise` that take precedence over a field, and are reset when it is edited.
_RESET_ON_EDIT: dict[str, dict[str, object]] = {
    "gain": {"curve": ()},
    "correlation": {"spectrum": None, "hue_spectrum": None},
}


class NoiseForm:
    """The field `sigma`, and the other `fields` by the name of their parameter of `Noise`."""

    def __init__(self) -> None:
        self.sigma = Numbers(
            "Noise σ",
            "The noise's standard deviation, in the image's units; one for each channel or layer, if "
            "they differ. Leave it empty to have the noise found.",
        )
        self.fields = {
            name: Numbers(name.replace("_", " ").capitalize(), f"{tip}. Goes with Noise σ.")
            for name, tip in _TOOLTIPS.items()
        }
        #: The noises last shown, which supply the parameters that have no field.
        self._shown: list[Noise] = []
        self._frozen_on: str | None = None
        self._found: Sequence[Noise] = ()
        self.sigma.changed.connect(self._sigma_changed, max_args=0)

    def read(self) -> Noise | list[Noise] | None:
        """Return the noise in the fields, or None if it is to be estimated."""
        sigmas = self.sigma.numbers()
        if len(sigmas) == 1:
            positive(self.sigma.label, sigmas[0])
        columns = {"sigma": sigmas}
        for name, field in self.fields.items():
            if (values := field.numbers()) and not sigmas:
                raise ValueError(f"{field.label} goes with Noise σ. Give both, or empty both.")
            if len(values) not in (0, 1, len(sigmas)):
                raise ValueError(f"{field.label} must have one number, or as many as Noise σ.")
            columns[name] = (values or [0.0]) * len(sigmas)
        bases = self._shown if len(self._shown) == len(sigmas) else [Noise(0)] * len(sigmas)
        noises = [
            _edited(base, {name: values[index] for name, values in columns.items()})
            for index, base in enumerate(bases)
        ]
        return noises if noises[1:] else noises[0] if noises else None

    def frozen_on(self) -> str | None:
        """Return the name of the image on which the noise was frozen, unless that was edited."""
        return self._frozen_on if self.read() in (self._shown, *self._shown) else None

    def show(self, noise: Noise | Sequence[Noise] | None, frozen_on: str | None = None) -> None:
        """Put `noise` into the fields, so that it overrides the estimate."""
        noises = [noise] if isinstance(noise, Noise) else list(noise or [])
        self.sigma.show_numbers(_rounded(each.sigma) for each in noises)
        self._shown, self._frozen_on = noises, frozen_on
        for name, field in self.fields.items():
            values = [_rounded(getattr(each, name)) for each in noises]
            field.show_numbers(values if any(values) else [])

    def show_found(self, noises: Sequence[Noise]) -> None:
        """Show the estimated noise, of one channel or of three colours, as placeholders."""
        self._found, given = noises, bool(self.sigma.value.strip())
        for name, field in {"sigma": self.sigma, **self.fields}.items():
            found = " ".join(f"{getattr(noise, name):.4g}" for noise in noises)
            field.hint("0" if given else f"{found} (found)" if noises else "automatic")

    def _sigma_changed(self) -> None:
        if not self.sigma.value.strip():
            self._shown = []
        self.show_found(self._found)


def _rounded(value: float) -> float:
    """Return `value` as a field shows it. An unedited field keeps the full-precision value."""
    return float(f"{value:.5g}")


def _edited(noise: Noise, values: dict[str, float]) -> Noise:
    changes: dict[str, object] = {}
    for name, value in values.items():
        if value != _rounded(getattr(noise, name)):
            changes |= {name: value, **_RESET_ON_EDIT.get(name, {})}
    return replace(noise, **changes)  # type: ignore[arg-type]
