"""The widget "Compare solvers"."""

import csv

import imageio.v3 as imageio
import pytest

import napari_foe as foe
from napari_foe.solving.catalogue import solver_name

from common import noisy, photograph, psnr

CLEAN = photograph(40).astype("u1")
NOISY = noisy(CLEAN, 15).clip(0, 255).round()


@pytest.fixture
def compare(viewer, dock):
    clean = viewer.add_image(CLEAN, name="clean")
    viewer.add_image(NOISY, name="noisy")
    widget = dock("Compare solvers")
    widget.clean.value = clean
    return widget


def test_the_table_the_layers_and_the_exports_agree(viewer, compare, run, tmp_path):
    compare.weight.value, compare.threshold.value = "2", "20"
    run(compare)
    compare.save_csv(tmp_path / "table.csv")
    compare.save_png(tmp_path / "plot.png")
    rows = list(csv.DictReader((tmp_path / "table.csv").read_text().splitlines()))
    assert [row["solver"] for row in rows] == ["SplitMoves", "ICM", "TRWS"]
    problem = foe.PairwiseProblem(NOISY, foe.TruncatedQuadratic(20), 2)
    bound = foe.minimize(problem, foe.TRWS()).lower_bound
    for row in rows:
        image = viewer.layers[f"noisy {solver_name(row['solver'])}"].data
        assert float(row["energy"]) == problem.energy(image)
        assert float(row["gap_percent"]) == pytest.approx(100 * (problem.energy(image) / bound - 1))
        assert float(row["psnr_db"]) == pytest.approx(psnr(image, CLEAN))
    assert compare.plot.graph.listDataItems()[-1].name() == "lower bound"
    assert imageio.imread(tmp_path / "plot.png").std() > 0


def test_a_solver_that_refuses_does_not_stop_the_others(compare, run):
    compare.energy.value, compare.model.value = "foe", "fast"
    run(compare)
    assert compare.table.rows["LevenbergMarquardt"].status == "converged"
    assert "needs 2×2 filters" in compare.table.rows["FusionMoves"].status


def test_stop_and_no_solver(compare, run, errors):
    compare.run()
    compare.stop()
    assert compare.table.rows["TRWS"].status == "stopped"
    for tick in compare.ticks.values():
        tick.value = False
    run(compare)
    assert "Tick at least one" in errors.pop()


def test_a_model_from_a_file(compare, run, press, tmp_path):
    compare.energy.value, compare.model.value = "foe", "small-3x3"
    compare.ticks["FusionMoves"].value = False
    run(compare)
    named = compare.table.rows["LevenbergMarquardt"].energy
    foe.save_model(foe.load_model("small-3x3"), path := tmp_path / "mine.json")
    press(compare, "Open a model…", path)
    run(compare)
    assert compare.model.value == str(path)
    assert compare.table.rows["LevenbergMarquardt"].energy == pytest.approx(named)


def test_the_table_the_legend_and_the_chosen_numbers_can_be_read(viewer, compare, run, qtbot):
    viewer.window.resize(1280, 800)
    viewer.show()
    run(compare)
    qtbot.wait(50)
    table, graph = compare.table, compare.plot.graph
    assert table.horizontalHeader().length() <= table.viewport().width()
    assert all(table.columnWidth(n) >= table.sizeHintForColumn(n) for n in range(1, 5))
    assert len(graph.legend.items) == 4
    assert graph.legend.items[-1][1].sceneBoundingRect().bottom() <= graph.height()
    assert graph.getViewBox().sceneBoundingRect().right() <= graph.width()
    assert not graph.legend.sceneBoundingRect().intersects(graph.getViewBox().sceneBoundingRect())
    result = viewer.layers["noisy Iterated conditional modes"]
    weight, threshold = (result.metadata["napari_foe"][name] for name in ("weight", "threshold"))
    assert f"weight = {weight:.4g}, threshold = {threshold:.4g}" in compare.chosen.value
    problem = foe.PairwiseProblem(NOISY, foe.TruncatedQuadratic(threshold), weight)
    assert compare.table.rows["ICM"].energy == pytest.approx(problem.energy(result.data))
