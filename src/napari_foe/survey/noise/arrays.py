"""The noise of plain arrays."""

from collections.abc import Sequence

from napari_foe._utils.hints import Doubles
from napari_foe.physics.noise.model import Noise
from napari_foe.survey.noise import estimation
from napari_foe.survey.noise.cosines import Cutout
from napari_foe.survey.noise.evidence import gather


def estimate(planes: Sequence[Doubles]) -> Noise:
    """Return the noise that `planes`, which are NaN where missing, have in common."""
    cutouts = [Cutout(plane.astype(float)) for plane in planes]
    return estimation.estimate(gather(cutouts, planes[0].shape[:2])).noise
