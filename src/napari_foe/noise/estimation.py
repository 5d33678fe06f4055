"""The noise of plain arrays."""

from collections.abc import Sequence

from napari_foe.noise.finding import estimation
from napari_foe.noise.finding.blocks import Patch
from napari_foe.noise.finding.evidence import gather
from napari_foe.noise.maps import Floats
from napari_foe.noise.model import Noise


def estimate(planes: Sequence[Floats]) -> Noise:
    """Return the noise that `planes`, which are NaN where missing, have in common."""
    patches = [Patch(plane.astype(float)) for plane in planes]
    return estimation.estimate(gather(patches, planes[0].shape[:2])).noise
