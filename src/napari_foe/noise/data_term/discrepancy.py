"""Morozov's discrepancy principle: a result may differ from the data by the noise, and no more."""

import numpy as np

from napari_foe._utils.hints import Doubles
from napari_foe.image.smoothing import enlarged, halved

#: Powers are compared on this level of a Gaussian pyramid.
_HALVINGS = 4
#: The residual's local power may be this many times the noise's, by chance or by a misread σ.
_TOLERANCE = 1.2


def unexplained(residual: Doubles, variance: Doubles) -> Doubles:
    """Return the part of a `residual` that noise of this `variance` does not explain.

    A local Wiener filter, applied twice, takes the noise's part. The rest is signal.
    """
    power, expected = (
        halved(each.clip(0, 1e30).astype(np.float32).reshape(-1, *each.shape[-2:]), _HALVINGS)
        for each in (residual**2, variance)
    )
    wiener = _TOLERANCE * expected[-1] / np.maximum(power[-1], _TOLERANCE * expected[-1] + 1e-20)
    return np.asarray(residual * enlarged([*power[:-1], 1 - wiener**2]).reshape(residual.shape))
