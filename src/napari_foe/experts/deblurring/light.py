"""Keeping the light of an image through its deconvolution.

The prior dims what is bright and small, where photon noise gives the data the least weight, and the
free borders let light come and go. Neither is much, but intensities are measured. So the result is
blurred again, and what it then lacks over a wide neighbourhood is given back.
"""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from napari_foe._utils.parallel import check_cancelled
from napari_foe.operators.convolution import mirrored_blur
from napari_foe.operators.observation import Values

#: Light goes to each pixel in proportion to its height above the floor plus this many σ.
_PEDESTAL = 0.02


def with_light_of(
    values: Values,
    known: np.ndarray,
    sharp: Values,
    kernel: Values,
    floor: Values | float,
    spans: Sequence[int],
) -> Values:
    """Return `sharp`, no lower than `floor`, with the light that `values` have within these `spans`."""
    sharp = np.maximum(sharp, floor)
    level = sharp.mean()
    blurred = mirrored_blur((sharp - level).astype(np.float32), kernel) + level
    shares, seen = (
        np.where(np.isfinite(floor), np.maximum(each - floor, 0) + _PEDESTAL, 1.0)
        for each in (sharp, blurred)
    )
    lacking, held = (_averaged(each * known, spans) for each in (values - blurred, seen))
    rise = np.divide(lacking, held, out=np.zeros_like(held), where=held > 1e-3 * _PEDESTAL)
    return np.asarray(np.maximum(sharp + rise * shares, floor))


def _averaged(image: Values, spans: Sequence[int]) -> Values:
    """Return the mean over a tent that reaches these `spans` along the last axes."""
    for _ in range(2):
        check_cancelled()
        image = ndimage.uniform_filter(
            image, [span | 1 for span in spans], axes=range(-len(spans), 0)
        )
    return image
