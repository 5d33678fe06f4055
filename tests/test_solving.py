"""The driver, the thread pool, and solvers in a child process."""

import threading
import time
from dataclasses import dataclass

import numpy as np
import pytest

import napari_foe as foe
from napari_foe._utils.parallel import (
    Cancelled,
    cancellable,
    check_cancelled,
    in_strips,
    spread,
    thread_count,
)
from napari_foe.solving import Solver, Step
from napari_foe.solving.isolation import Child, Isolated

PROBLEM = foe.PairwiseProblem(np.arange(30).reshape(5, 6) ** 2 % 41, foe.TruncatedLinear(9), 3)


@dataclass
class Scripted(Solver):
    energies: tuple
    closed: bool = False
    solves = foe.PairwiseProblem

    def steps(self, problem, start):
        try:
            for index, energy in enumerate(self.energies):
                yield Step(np.full((1, 1), index), energy, -energy)
        finally:
            self.closed = True


def test_the_result_is_the_best_so_far():
    results = list(foe.iterate(PROBLEM, Scripted((9, 4, 7, 5))))
    assert [r.status for r in results] == ["running"] * 4 + ["converged"]
    assert [r.image.item() for r in results] == [0, 1, 1, 1, 1]
    assert results[-1].trace.energy.tolist() == [9, 4, 4, 4]
    assert results[-1].lower_bound == -4
    assert results[0].trace.energy.tolist() == [9]


def test_a_long_trace_is_whole():
    energies = tuple(range(300, 0, -1))
    assert tuple(foe.minimize(PROBLEM, Scripted(energies)).trace.energy) == energies


def test_the_clock_stands_still_for_the_consumer(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])
    for result in foe.iterate(PROBLEM, Scripted((3, 2, 1)), max_seconds=5):
        now[0] += 100
        assert result.seconds == 0
    assert result.status == "converged"


def test_a_time_limit_or_a_cancel_closes_the_solver():
    solver = Scripted((3, 2, 1))
    assert foe.minimize(PROBLEM, solver, max_seconds=0).status == "time limit"
    assert solver.closed
    results = foe.iterate(PROBLEM, solver := Scripted((3, 2, 1)))
    next(results)
    results.close()
    assert solver.closed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((foe.LevenbergMarquardt(),), "solves a FoEProblem"),
        ((foe.ICM,), "solver must be"),
        ((foe.ICM(), np.zeros((2, 2))), "start must have"),
        ((foe.ICM(), None, -1), "max_seconds"),
        ((Scripted((np.nan,)),), "energy is nan"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        foe.minimize(PROBLEM, *arguments)


@pytest.mark.parametrize("axis", [0, 1, -2])
def test_work_in_strips_gives_what_it_gives_at_once(axis, random):
    def work(a, b):
        return [np.cumsum(a * b, -1)[..., ::3], a > b]

    arrays = random.normal(size=(2, 7, 301, 257))
    for part, whole in zip(in_strips(axis, work, *arrays), work(*arrays), strict=True):
        np.testing.assert_array_equal(part, whole, strict=True)


def test_spread_keeps_order_passes_errors_on_and_nests():
    with foe.threads(3):
        assert spread(lambda n: sum(spread(abs, [-n, n])), range(50)) == list(range(0, 100, 2))
        with pytest.raises(ZeroDivisionError):
            spread(lambda n: 1 / n, range(-5, 5))
        assert thread_count() == 3


@pytest.mark.parametrize("count", [1, 2])
def test_a_cancel_reaches_nested_work_on_every_thread(count):
    def work(_):
        everyone.wait(10)
        stop.set()
        with pytest.raises(Cancelled):
            spread(abs, [1])
        seen.append(threading.current_thread())

    seen, stop, everyone = [], threading.Event(), threading.Barrier(count)
    with foe.threads(count), cancellable(stop), pytest.raises(Cancelled):
        spread(work, range(9))
    assert len(seen) == len(set(seen)) == count
    check_cancelled()  # outside the block, nothing is cancelled


def test_a_child_process_gives_the_same_steps_and_errors():
    child, solver = Child(), foe.SplitMoves(maxflow="pymaxflow")
    try:
        there, here = (foe.minimize(PROBLEM, each) for each in (Isolated(solver, child), solver))
        assert there.trace.energy.tolist() == here.trace.energy.tolist()
        large = foe.FoEProblem(PROBLEM.labels, foe.load_model("fast"), 1)
        with pytest.raises(ValueError, match="LevenbergMarquardt"):
            foe.minimize(large, Isolated(foe.FusionMoves(), child))
        child.kill()
        with pytest.raises(OSError, match="ended early"):
            foe.minimize(PROBLEM, Isolated(solver, child))
    finally:
        child.close()
