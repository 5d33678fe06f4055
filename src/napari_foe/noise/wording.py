"""The parts of a noise in plain words."""

from napari_foe.noise.spectrum import SpectrumShape, correlations

#: What each value of `stripes` stands for.
LINES = {"rows": "rows", "columns": "columns", "both": "rows and columns"}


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
