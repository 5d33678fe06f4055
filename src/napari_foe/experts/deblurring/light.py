"""Keeping the light of an image through its deconvolution.

The prior dims what is bright and small, where photon noise gives the data the least weight, and the
free borders let light come and go. Neither is much, but intensities are measured. So the result is
blurred again, and what it then lacks over a wide neighbourhood is given back.
"""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from napari_foe._utils.hints import Values
from napari_foe._utils.parallel import check_cancelled
from napari_foe.physics.observation import Observation
from napari_foe.physics.operators.convolution import mirrored_blur

#: Light goes to each pixel in proportion to its height above the floor plus this many σ.
_PEDESTAL = 0.02


def with_light(
    sharp: Values,
    blurred: Values,
    observation: Observation,
    kernel: Values,
    floor: Values | float,
    spans: Sequence[int],
) -> Values:
    """Return `sharp` with the light by which, `blurred` again, it falls short within these `spans`.

    This is a step of Richardson–Lucy on wide averages, and like one it keeps the total.
    """
    shares, seen = (
        np.where(np.isfinite(floor), np.maximum(each - floor, 0) + _PEDESTAL, 1.0)
        for each in (sharp, blurred)
    )
    known = observation.weights > 0
    lacking, held = (
        _averaged(each * known, spans) for each in (observation.values - blurred, seen)
    )
    rise = np.divide(lacking, held, out=np.zeros_like(held), where=held > 1e-3 * _PEDESTAL)
    rise = mirrored_blur(_averaged(rise, spans).astype(np.float32), np.flip(kernel))
    return np.asarray(np.maximum(sharp + rise * shares, floor))


def _averaged(image: Values, spans: Sequence[int]) -> Values:
    """Return the mean over a box that reaches these `spans` along the last axes."""
    check_cancelled()
    sides = [2 * span + 1 for span in spans]
    return np.asarray(ndimage.uniform_filter(image, sides, axes=range(-len(spans), 0)))
