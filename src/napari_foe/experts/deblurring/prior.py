"""The prior of a deconvolution, for one PSF and one level of light."""

import math
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

from napari_foe._utils.hints import Doubles
from napari_foe.experts.model import Model
from napari_foe.experts.model_files import load_model
from napari_foe.experts.tuning import BLUR_CONDITIONS
from napari_foe.optics.kernels import Kernel, profile
from napari_foe.optics.photons import Photons

#: The filters of a prior that was trained to denoise are multiplied by the first of a pair, and its
#: weight by the second times the fourth root of the PSF's sum of squares: for one scale, or several.
_UNTRAINED = (0.5, 1.0), (0.2, 3.0)


@cache
def trained_model(name: str = "deconvolution") -> Model:
    """Return the prior that was trained to deconvolve. Its tuning reads `conditions`.

    "deconvolution-time" is the one along linked axes that are not blurred. It was trained to denoise.
    """
    return load_model(Path(__file__).parent.with_name("models") / f"{name}.json")


def conditions(kernel: Kernel, photons: Photons, light: float, details: Sequence[float]) -> Doubles:
    """Return what the prior is tuned by: the PSF's shape, the noise, the `light` and its `details`."""
    kernel = kernel.reshape(-1, *kernel.shape[-2:])
    focus = kernel**2

    def width(axis: int) -> float:
        shares = profile(focus, axis)
        return 1 / float(shares @ shares)

    # Out of focus, a widefield PSF keeps its light, and a confocal one loses it.
    depth = 1 / np.sum(profile(kernel, 0) ** 2)
    across = math.sqrt(width(1) * width(2))
    sizes = 1 / focus.sum(), across, width(0), depth, 1 / np.sum(kernel.sum(axis=0) ** 2)
    return np.asarray(
        np.r_[np.log(sizes), photons.gain, np.log([light + 0.3, photons.dark + 0.3]), details]
    )


def prior_for(model: Model, kernel: Kernel, measured: Doubles, share: float) -> Model:
    """Return the `model` as it acts on the root of a blurred scene, with this `share` of its weight.

    What was not `measured` of the `conditions` is taken to be typical.
    """
    gain = 1.0
    if model.tuning is not None and len(model.tuning.centre) == BLUR_CONDITIONS:
        model = model.tuned(np.r_[measured, model.tuning.centre[len(measured) :]])
    else:
        gain, weight = _UNTRAINED[bool(model.coarser)]
        share *= weight * float(np.sum(kernel**2)) ** 0.25
    return model.multiplied([(gain, share)] * len(model.banks))
