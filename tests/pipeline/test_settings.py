"""Settings as people edit them."""

import json

import pytest

import napari_foe as foe


def loaded(folder, **fields):
    path = folder / "settings.json"
    path.write_text(json.dumps({"format": "napari-foe settings", "version": 2, **fields}))
    return foe.Settings.load(path)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"model": "FAST"}, {"model": "fast"}),
        (
            {"method": "Split-Moves", "stripes": "Rows"},
            {"method": "split-moves", "stripes": "rows"},
        ),
        ({"tile": 256.0, "linked_axes": [0.0]}, {"tile": 256, "linked_axes": (0,)}),
        ({"linked_axes": 0}, {"linked_axes": (0,)}),
        ({"solver": "LevenbergMarquardt"}, {"solver": foe.LevenbergMarquardt()}),
        (
            {"solver": {"type": "LevenbergMarquardt", "max_steps": 5.0}},
            {"solver": foe.LevenbergMarquardt(max_steps=5)},
        ),
    ],
    ids=str,
)
def test_what_is_plainly_meant_is_understood(tmp_path, fields, expected):
    settings = loaded(tmp_path, **fields)
    assert settings == foe.Settings(**expected)
    assert settings.record() == foe.Settings(**expected).record()


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"strenght": 2}, "Settings has the keys method, model, strength, .*no 'strenght'"),
        ({"noise": {"sigam": 2}}, "Noise has the keys sigma, .*no 'sigam'"),
        ({"noise": {"gain": 2}}, "needs 'sigma'"),
        ({"noise": 5}, "Noise has the keys sigma, .*cannot be 5"),
        ({"solver": {"type": "LevenbergMarquardt", "steps": 2}}, "max_steps.*no 'steps'"),
        ({"tile": 256.5}, "tile must be a whole number"),
        (
            {"prior": {"type": "TruncatedLinear", "threshold": 3}},
            'prior is for method="split-moves"',
        ),
    ],
    ids=str,
)
def test_a_mistake_is_named_with_the_way_out(tmp_path, fields, message):
    with pytest.raises(ValueError, match=f"settings.json.*{message}"):
        loaded(tmp_path, **fields)
