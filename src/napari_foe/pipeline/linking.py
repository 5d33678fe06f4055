"""The choice of the axes along which planes help one another."""

from collections.abc import Sequence

from napari_foe.image import Image, Window
from napari_foe.noise.model import Noise


def alike_axes(
    image: Image, region: Window, noises: Sequence[Noise], candidates: Sequence[int]
) -> tuple[int, ...]:
    """Return those of the `candidates` along which the planes around `region` are alike."""
    return ()
