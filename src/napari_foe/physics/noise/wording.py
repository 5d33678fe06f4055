"""What was found about the noise, in plain words."""

from typing import TYPE_CHECKING

import numpy as np

from napari_foe.physics.noise.maps import Map
from napari_foe.physics.noise.spectrum import correlations

if TYPE_CHECKING:
    from napari_foe.physics.noise.model import Noise

_LINES = {"rows": "rows", "columns": "columns", "both": "rows and columns"}


def summary(noise: "Noise") -> str:
    """Return the noise in one line."""
    if not noise.sigma:
        return "no noise"
    parts = [f"σ = {_short(noise.sigma)}"]
    if noise.gain or noise.curve:
        parts[0] += f" at intensity {_short(noise.level)}"
        kind = f"photon noise of gain {_short(noise.gain)}"
        parts.append(kind if noise.gain else "changing with the brightness")
    parts.append(_grain(noise))
    for factors, where in ((noise.field, "over the field"), (noise.planes, "between planes")):
        if factors is not None:
            parts.append(f"{_span(noise, factors)} {where}")
    if ends := [_short(end) for end in noise.clipped if end is not None]:
        parts.append(f"clipped at {' and '.join(ends)}")
    if noise.camera is not None:
        parts.append("with the camera's maps")
    if noise.unsure:
        parts.append("a low guess")
    return ", ".join(parts)


def describe_noise(noise: "Noise", mended: int | None = None) -> str:
    """Return what is known of `noise` in full sentences, with the count of `mended` pixels."""
    if not noise.sigma:
        return "No noise was found."
    sentences = [f"The noise has {summary(noise)}."]
    if noise.unsure:
        sentences.append(
            "It could not be told from fine texture, so little is removed. "
            "If the image is noisy, give σ."
        )
    if noise.heavy_tails:
        sentences.append("Single pixels often stray far from their neighbours.")
    if noise.shared:
        sentences.append(f"Neighbouring planes share {noise.shared:.0%} of it.")
    if noise.stripes:
        sentences.append(
            f"The {_LINES[noise.stripes]} seem to have offsets of their own (stripes)."
        )
    if mended:
        count = "1 hot or dead pixel was" if mended == 1 else f"{mended:,} hot or dead pixels were"
        sentences.append(f"{count} mended.")
    return " ".join(sentences)


def _grain(noise: "Noise") -> str:
    if noise.spectrum is None:
        return f"correlated ({noise.correlation:.2f})" if noise.correlation else "white"
    down, across = correlations(noise.spectrum)
    if abs(down) < abs(across) / 3:
        return f"correlated along rows ({across:.2f})"
    if abs(across) < abs(down) / 3:
        return f"correlated along columns ({down:.2f})"
    return f"correlated ({(down + across) / 2:.2f})"


def _span(noise: "Noise", factors: Map) -> str:
    least, most = (_short(noise.sigma * end(factors.values)) for end in (np.min, np.max))
    return f"from {least} to {most}"


def _short(number: float) -> str:
    return format(number, ".0f" if 100 <= abs(number) < 1e6 else ".3g")
