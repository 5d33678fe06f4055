"""The raw and the denoised trace of a movie."""

import numpy as np
import pytest

from common import noisy

MOVIE = noisy(np.zeros((8, 32, 40)), 5) + 30 * (np.arange(8) == 3)[:, None, None]
PLACE = {"scale": (0.5, 2, 2), "translate": (0, 10, -6), "units": ("s", "um", "um")}


@pytest.fixture
def result(viewer, experts, run):
    viewer.add_image(MOVIE, axis_labels=("t", "y", "x"), **PLACE)
    return run(experts).data


def test_at_a_point_and_as_a_table(viewer, experts, result, press, finish, tmp_path):
    press(experts, "Pick a point")
    points = viewer.layers.selection.active
    assert points.mode == "add"
    for row, column in [(4, 7), (20, 30)]:
        points.add(points.world_to_data((10 + 2 * row, -6 + 2 * column)))
        finish(experts)
        raw, denoised = experts.trace.graph.listDataItems()
        np.testing.assert_array_equal(raw.getData(), [np.arange(8) / 2, MOVIE[:, row, column]])
        np.testing.assert_array_equal(denoised.yData, result[:, row, column])
    press(experts, "CSV…", path := tmp_path / "trace.csv")
    assert path.read_text().startswith("time (seconds),raw,result")
    np.testing.assert_array_equal(np.loadtxt(path, delimiter=",", skiprows=1)[:, 1], raw.yData)


@pytest.mark.parametrize("kind", ["rectangle", "ellipse"])
def test_in_a_region(viewer, experts, result, finish, kind):
    box = [[4.5, 9.5], [4.5, 20.5], [15.5, 20.5], [15.5, 9.5]]
    place = {name: values[1:] for name, values in PLACE.items()}
    experts.trace.where.value = viewer.add_shapes([box], shape_type=kind, **place)
    finish(experts)
    rows, columns = np.indices((32, 40)) - np.array([10, 15])[:, None, None]
    distance = np.hypot(rows, columns) if kind == "ellipse" else np.maximum(abs(rows), abs(columns))
    np.testing.assert_allclose(experts.trace.trace.raw, MOVIE[:, distance < 5.5].mean(axis=1))
    np.testing.assert_allclose(
        experts.trace.trace.result, result[:, distance < 5.5].mean(axis=1), atol=1e-4
    )


def test_a_point_outside_is_said_to_be(viewer, experts, result):
    experts.trace.where.value = viewer.add_points([[-50, 0]], units=("um", "um"))
    assert experts.trace.trace is None and "holds no pixel" in experts.trace.note.value
