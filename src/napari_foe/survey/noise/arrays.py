"""The noise of plain arrays."""

from collections.abc import Sequence

from napari_foe._utils.hints import Doubles
from napari_foe.survey.noise import estimation
from napari_foe.survey.noise.evidence import gather
from napari_foe.survey.noise.patches import Cutout
from napari_foe.survey.surveyed import SurveyedNoise


def estimate(planes: Sequence[Doubles]) -> SurveyedNoise:
    """Return the noise that `planes`, which are NaN where missing, have in common."""
    cutouts = [Cutout(plane.astype(float)) for plane in planes]
    return estimation.estimate(gather(cutouts, planes[0].shape[:2])).noise
