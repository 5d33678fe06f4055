"""The plan's blocks, threads and records, with a blur in place of a solver so that all is exact."""

import json
import pickle
import signal
import threading
from dataclasses import dataclass

import dask.array as da
import numpy as np
import pytest
import xarray
import zarr
from scipy.ndimage import uniform_filter

import napari_foe as foe
from napari_foe.image import Image, blocks
from napari_foe.noise.spectrum import KNOTS, Tabulated
from napari_foe.pipeline import plan as module
from napari_foe.pipeline.lazy import lazy_result
from napari_foe.pipeline.methods_text import methods_text
from napari_foe.pipeline.plan import Plan
from napari_foe.pipeline.provenance import as_python, provenance
from napari_foe.pipeline.recipe import Recipe, Solve, Stabilise
from napari_foe.pipeline.survey import linking
from napari_foe.solving import Solver, Step
from napari_foe.solving.observation import Posed

from common import Counted, photograph, step

STACK = np.random.default_rng(0).normal(100, 10, (14, 2, 30, 34))
PLAIN = {"hot_pixels": "keep", "noise": foe.Noise(10)}


class Anything:
    def starting_image(self, start):
        return start


@dataclass(frozen=True)
class BoxFilter(Solver):
    solves = Anything

    def steps(self, problem, start):
        yield Step(start, 1.0)
        yield Step(uniform_filter(start, 5), 0.0)


class Blur:
    solver, alignment, steps = BoxFilter(), 4, 2

    def __init__(self, settings, links, kernels):
        self.halo = (2,) * (len(links) + 2)

    def tuned_to(self, sample):
        return self

    def recipe(self):
        return Recipe(
            [Stabilise(), Solve([lambda seen: Posed(Anything(), seen.values, np.asarray)])]
        )


@pytest.fixture
def blur(monkeypatch):
    monkeypatch.setattr(module, "method_for", lambda *given: Blur(*given[:3]))
    monkeypatch.setattr(module, "extra_halo", lambda *_: (0, 0))
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 3000)
    monkeypatch.setattr("napari_foe.pipeline.cutting._LARGE_BLOCK", 1000)


@pytest.mark.parametrize("wrap", [np.asarray, lambda a: da.from_array(a, 9), zarr.array])
@pytest.mark.parametrize("linked", [(), (0,), (1, -4)])
@pytest.mark.parametrize("region", [(), np.s_[5:6, 1:, 7:22, 13:]])
@pytest.mark.parametrize("mask", [None, np.ones((30, 34), bool)])
def test_blocks_leave_no_seam_along_any_axis(blur, wrap, linked, region, mask):
    expected = uniform_filter(STACK, 5, axes=sorted([*(axis % 4 for axis in linked), 2, 3]))
    image = Image.of(wrap(STACK), mask)
    plan = Plan(image, foe.Settings(linked_axes=linked, tile=20, **PLAIN), region)
    assert len(plan.blocks) > 1
    np.testing.assert_allclose(plan.run(), expected[region], atol=1e-3)
    np.testing.assert_allclose(lazy_result(plan).compute(), expected[region], atol=1e-3)


def test_linked_axes_may_lie_behind_the_plane(blur):
    movie = xarray.DataArray(np.moveaxis(STACK, (0, 1), (3, 1)), dims=("y", "c", "x", "t"))
    expected = uniform_filter(movie.values, 5, axes=(0, 2, 3))
    np.testing.assert_allclose(foe.denoise(movie, linked_axes=[3], **PLAIN), expected, atol=1e-3)


def test_one_plane_reads_its_neighbours_and_no_more(blur):
    planes = Counted(STACK[:, 0])
    plan = Plan(Image.of(planes), foe.Settings(linked_axes=(0,), **PLAIN), np.s_[7:8])
    planes.reads.clear()  # of the survey, which this blur has no use for
    del vars(plan.image)["reader"]
    plan.run()
    assert sum(size for _, size in planes.reads) == 5 * 30 * 34


def test_auto_chooses_among_axes_that_can_be_linked(blur, monkeypatch):
    monkeypatch.setattr(linking, "correlated_axes", lambda image, likeness: tuple(likeness))
    image = Image(np.broadcast_to(STACK[0, 0], (2, 3, 2, 1, 4, 30, 34)), "PTCQZYX")
    assert Plan(image, foe.Settings(**PLAIN)).linked == (1, 4)
    assert Plan(image, foe.Settings("split-moves", **PLAIN)).linked == ()
    for axis in (0, 2, -1):
        with pytest.raises(ValueError, match=r"choose among \(1, 3, 4\)"):
            Plan(image, foe.Settings(linked_axes=(axis,), **PLAIN))


@pytest.mark.parametrize("wrap", [np.asarray, da.from_array])
def test_large_blocks_run_one_at_a_time(blur, monkeypatch, wrap):
    def steps(self, problem, start):
        assert alone.acquire(blocking=False)
        threading.Event().wait(0.005)
        alone.release()
        yield Step(start, 0.0)

    alone = threading.Lock()
    monkeypatch.setattr(BoxFilter, "steps", steps)
    with foe.threads(4), da.core.config.set(num_workers=4):
        result = np.asarray(foe.denoise(wrap(STACK), linked_axes=(0,), **PLAIN))
    np.testing.assert_allclose(result, STACK, atol=1e-3)


def test_ctrl_c_ends_every_thread_after_its_step(blur, monkeypatch):
    def steps(self, problem, start):
        begun.append(threading.current_thread())
        if both.wait(10):
            signal.raise_signal(signal.SIGINT)
        for number in range(1000):
            taken.append(number)
            threading.Event().wait(0.005)
            yield Step(start, 0.0)

    begun, taken, both = [], [], threading.Barrier(2)
    monkeypatch.setattr(BoxFilter, "steps", steps)
    with foe.threads(2), pytest.raises(KeyboardInterrupt):
        foe.denoise(STACK, linked_axes=(), **PLAIN)
    assert len(begun) == 2
    assert len(taken) < 500


def test_counts_are_summed_once_for_each_block(blur):
    stack = STACK.copy()
    stack[:, :, 5::10, 5::10] += 1000
    plan = Plan(Image.of(stack), foe.Settings(linked_axes=(0,), noise=foe.Noise(10), tile=12))
    plan.run()
    lazy_result(plan).compute()
    assert plan.counts == {module.MENDED: stack[:, :, 5::10, 5::10].size}


def test_a_worker_gets_a_plan_without_its_pixels():
    stack = step((400, 40, 40))[1]
    plan = Plan(Image.of(stack), foe.Settings(model="small-2x2", linked_axes=(), **PLAIN))
    sent, block = pickle.dumps(plan.without_pixels()), plan.blocks.at((7, 0, 0))
    assert len(sent) < stack.nbytes / 20
    assert (pickle.loads(sent).solve(block, plan.image.cut(block.outer)) == plan.solve(block)).all()


@pytest.mark.parametrize("noise", [None, foe.Noise(7)])
def test_the_provenance_repeats_the_result(noise):
    stack = np.stack([step((40, 48), sigma, sigma)[1] for sigma in (2, 30)])
    solver = foe.LevenbergMarquardt(max_steps=3)
    settings = foe.Settings(model="fast", noise=noise, solver=solver, hot_pixels="keep")
    plan = Plan(Image.of(stack), settings, np.s_[:, 5:30])
    record = json.loads(json.dumps(provenance(plan)))
    assert record["noise_source"] == ("given" if noise else "found")
    assert record["linked_axes"] == list(plan.linked)
    assert {(each["type"], each["max_steps"]) for each in record["solvers"]} == {
        ("LevenbergMarquardt", 3)
    }
    exec(as_python(record, "stack"), names := {"stack": stack})
    assert (names["result"] == plan.run()).all()


def test_a_record_from_before_linking_is_repeated_plane_by_plane():
    record = provenance(Plan(Image.of(STACK), foe.Settings(model="fast", **PLAIN)))
    for name in ("linked_axes", "hot_pixels", "stripes", "noise_source", "solvers"):
        del record[name]
    script = as_python(record, "image")
    assert "linked_axes=[]" in script
    assert "hot_pixels='keep'" in script


@pytest.mark.parametrize(
    ("method", "linked", "said"),
    [("foe", (), (True, False)), ("foe", (0,), (True, True)), ("split-moves", (), (False, False))],
)
def test_the_methods_text_names_what_is_done_beside_the_solver(method, linked, said):
    image = Image.of(np.random.default_rng(0).normal(size=(4, 40, 40)))
    record = provenance(Plan(image, foe.Settings(method, linked_axes=linked)))
    text = methods_text([record])
    assert ("convolutional network" in text, "one step followed the solver" in text) == said


def test_the_recipe_is_recorded_and_the_methods_text_names_each_of_its_stages():
    random = np.random.default_rng(0)
    dyes = np.stack([photograph(64), photograph(64).T]) / 8
    movie = xarray.DataArray(random.normal(np.tile(dyes, (16, 1, 1))), dims=("t", "y", "x"))
    record = provenance(Plan(Image.of(movie), foe.Settings()))
    [recipe], text = record["recipes"], methods_text([record])
    assert recipe == ["stabilise", "deinterleave", "align", "restore", "decompose", "solve"]
    for words in ("stabilised", "alternated", "motion", "added back", "low-rank", "solver was"):
        assert words in text
    assert "low-rank" not in methods_text([record | {"recipes": [["stabilise", "solve"]]}])


def test_the_methods_text_says_where_a_noise_came_from():
    image = np.random.default_rng(0).normal(size=(48, 48))
    frozen = foe.estimate_noise(image, freeze=True)
    for settings, words in (
        (foe.Settings(), "was estimated from the data"),
        (foe.Settings(noise=foe.Noise(1)), "was given"),
        (foe.Settings(noise=frozen), "was estimated on a reference image, and frozen"),
        (foe.Settings(noise=frozen, frozen_on="control"), 'was estimated on "control", and frozen'),
    ):
        record = provenance(Plan(Image.of(image), settings))
        assert words in methods_text([record]) and "frozen_on" not in as_python(record, "image")


def test_the_methods_text_tells_of_the_bound_under_a_tabulated_spectrum():
    image = Image.of(np.random.default_rng(0).normal(size=(48, 48)))
    for spectrum in (None, Tabulated(np.zeros((len(KNOTS),) * 2))):
        record = provenance(Plan(image, foe.Settings(noise=foe.Noise(1, spectrum=spectrum))))
        text = methods_text([json.loads(json.dumps(record))])
        assert ("the excess was added back" in text) == bool(spectrum)
