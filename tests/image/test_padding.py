"""Zeros that pad a field, and zeros that were measured."""

import numpy as np
import pytest

from napari_foe.image.padding import zero_padding

ROWS, COLUMNS = np.indices((120, 140))
OUTSIDE = {
    "frame": (abs(ROWS - 60) > 30) | (abs(COLUMNS - 70) > 40),
    "shifted by a pixel or two": (ROWS < 1) | (COLUMNS > 137),
    "turned": abs(ROWS - 60 + 0.3 * (COLUMNS - 70)) > 55,
    "round": np.hypot(ROWS - 60, COLUMNS - 70) > 50,
    "a gap in a mosaic": (ROWS // 40 == 1) & (COLUMNS // 40 == 2),
}


@pytest.mark.parametrize("outside", OUTSIDE.values(), ids=OUTSIDE)
def test_padding_is_found_to_the_pixel(outside):
    field = np.random.default_rng(0).poisson(100, outside.shape)
    assert (zero_padding(np.where(outside, 0.0, field)[..., None]) == outside).all()


def test_padding_is_found_around_a_dim_field():
    field = np.random.default_rng(0).poisson(2, ROWS.shape)
    found = zero_padding(np.where(OUTSIDE["frame"], 0.0, field)[..., None])
    assert found[OUTSIDE["frame"]].all()
    assert found[~OUTSIDE["frame"]].mean() < 0.02


@pytest.mark.parametrize("background", [0.005, 0.05, 0.3, 1])
@pytest.mark.parametrize("peak", [0, 20])
def test_the_gaps_between_photons_are_not_padding(background, peak):
    spots = peak * np.exp(-((ROWS % 30 - 15) ** 2 + (COLUMNS % 30 - 15) ** 2) / 8)
    counts = np.random.default_rng(0).poisson(background + spots, (3, *spots.shape))
    assert not zero_padding(counts[..., None].astype(float)).any()
