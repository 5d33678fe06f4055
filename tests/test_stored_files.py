"""Models, settings and checkpoints: of every format version, as people save them, and fuzzed."""

import json
import math
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import napari_foe as foe
from napari_foe._utils.storage import replacing
from napari_foe.experts.model_files import model_fields
from napari_foe.image import Image
from napari_foe.io.formats import record_in
from napari_foe.pipeline.plan import Plan
from napari_foe.pipeline.provenance import as_python, provenance
from napari_foe.training import checkpoint

from common import ROOT, rms
from files import pixels

STORED = ROOT / "tests" / "stored"
READERS = {
    "model.foe": lambda path: model_fields(foe.load_model(path)),
    "model-1.json": lambda path: model_fields(foe.load_model(path)),
    "model-2.json": lambda path: model_fields(foe.load_model(path)),
    "model-3.json": lambda path: model_fields(foe.load_model(path)),
    "settings-1.json": lambda path: foe.Settings.load(path).record(),
    "settings-2.json": lambda path: foe.Settings.load(path).record(),
    "settings-3.json": lambda path: foe.Settings.load(path).record(),
    "settings-4.json": lambda path: foe.Settings.load(path).record(),
    "settings-5.json": lambda path: foe.Settings.load(path).record(),
    "settings-7.json": lambda path: foe.Settings.load(path).record(),
    "settings-6.json": lambda path: foe.Settings.load(path).record(),
}
every_file = pytest.mark.parametrize("name", READERS)


def test_version_1_opens_whole():
    assert READERS["model-1.json"](STORED / "model-1.json") == {
        "units": "sigma",
        "alpha": [0.5, -0.125],
        "filters": [[[1, -1], [0.25, -0.25]]],
        "pooling": [[1], [0.5]],
    }
    assert foe.Settings.load(STORED / "settings-1.json") == foe.Settings(
        "split-moves", "fast", 1.25, [foe.Noise(3, 0.5, 40, 0.25), foe.Noise(2)],
        foe.TruncatedQuadratic(math.inf), foe.SplitMoves("poster"), 256, "uint16",
    )  # fmt: skip
    state = checkpoint.read(STORED / "checkpoint-1.json", {"seed": 0})
    assert (state["step"], state["best_psnr"], state["parameters"]["log_alpha"]) == (50, 27.5, [-1])


def test_models_and_checkpoints_of_version_2_open_whole():
    stored = json.loads((STORED / "model-2.json").read_text())
    assert (stored.pop("version"), stored.pop("format")) == (2, "napari-foe model")
    assert READERS["model-2.json"](STORED / "model-2.json") == stored
    model = foe.load_model(STORED / "model-2.json")
    assert (len(model.banks), model.stack.depth, model.tuning.curvature) == (2, 3, 20)
    exec(
        as_python(
            provenance(Plan(Image.of(np.eye(9)), foe.Settings(model=model, noise=foe.Noise(1)))),
            "eye",
        ),
        names := {"eye": np.eye(9)},
    )
    assert (names["result"] == foe.denoise(np.eye(9), 1, model=model)).all()
    state = checkpoint.read(STORED / "checkpoint-2.json", {"seed": 0, "first": None})
    assert (state["step"], state["best_psnr"], state["parameters"]["log_alpha/1"]) == (
        50,
        7.5,
        [-1],
    )


def test_a_model_of_version_3_opens_whole():
    stored = json.loads((STORED / "model-3.json").read_text())
    assert (stored.pop("version"), stored.pop("format")) == (3, "napari-foe model")
    assert READERS["model-3.json"](STORED / "model-3.json") == stored
    model = foe.load_model(STORED / "model-3.json")
    assert (model.guide.widths, model.stack.guide.linked) == ((4, 4), True)
    image = np.random.default_rng(0).normal(size=(3, 20, 20))
    record = provenance(Plan(Image.of(image), foe.Settings(model=model, noise=foe.Noise(1))))
    exec(as_python(record, "image"), names := {"image": image})
    assert (names["result"] == foe.denoise(image, 1, model=model)).all()


def test_settings_of_version_4_open_whole():
    noise = foe.Noise(4, 2, 110, comb=2, ripple=(0.1, 0.23))
    assert foe.Settings.load(STORED / "settings-4.json") == foe.Settings(
        motion="none", strength=1.5, stripes="rows", linked_axes=(0,), noise=noise
    )


def test_settings_of_version_2_open_whole():
    assert foe.Settings.load(STORED / "settings-2.json") == foe.Settings(
        "foe", "fast", 0.75, foe.Noise(3, 0.5, 40), tile=512, dtype="float32",
        linked_axes=(0, 2), hot_pixels="keep", stripes="rows",
    )  # fmt: skip


@pytest.mark.parametrize(
    "name", ["settings-2-frozen.json", "settings-3.json", "settings-5.json", "settings-7.json"]
)
def test_a_frozen_noise_opens_whole(name):
    stored = json.loads((STORED / name).read_text())["noise"]
    assert foe.Settings.load(STORED / name).noise.record() == stored


def test_settings_of_version_6_name_the_image_of_their_frozen_noise():
    new, old = (foe.Settings.load(STORED / f"settings-{version}.json") for version in (6, 5))
    assert (new.frozen_on, old.frozen_on) == ("control 1", None)
    assert new.arguments() == old.arguments()


def test_the_check_of_release_0_4_0_opens_whole():
    stored = json.loads((STORED / "check-0.4.0.json").read_text())
    check = foe.Check.from_record(stored)
    assert check.verdict == "failed" and all(w in str(check) for w in ("row 41", "Left:", "Lower"))
    assert foe.Check.from_record(json.loads(json.dumps(check.record()))) == check
    assert foe.Check.from_record(stored | {"count": 0, "findings": []}).verdict == "passed"


def test_a_frozen_noise_of_version_4_is_solved_at_the_whole_resolution(tmp_path):
    record = json.loads((STORED / "settings-5.json").read_text()) | {"version": 4}
    record["noise"]["series"] = [[2, 0.5]]
    (tmp_path / "frozen.json").write_text(json.dumps(record))
    assert foe.Settings.load(tmp_path / "frozen.json").noise.series == ((2, 0.5, False),)


@pytest.mark.parametrize("name", ["result-0.3.0.tif", "result-0.3.0.zarr"])
def test_a_result_of_release_0_3_0_is_made_again_from_its_provenance(name):
    light = np.full((4, 40, 40), 20.0)
    light[..., 20:] = 60
    names = {"movie": (100 + 2 * np.random.default_rng(0).poisson(light)).astype("u2")}
    exec(as_python(record_in(STORED / name), "movie"), names)
    frozen = foe.Settings.load(STORED / "settings-2-frozen.json")
    assert (names["result"] == foe.denoise(names["movie"], **frozen.arguments())).all()
    # The model of that name has been trained anew since, so the picture is alike and not the same.
    assert rms(names["result"], pixels(STORED / name)) < 0.15 * frozen.noise.sigma


def test_settings_with_a_model_inside_come_back(tmp_path):
    chosen = foe.Settings(model=foe.load_model("small-2x2"), solver=foe.LevenbergMarquardt())
    chosen.save(tmp_path / "settings.json")
    assert foe.Settings.load(tmp_path / "settings.json").record() == chosen.record()


def test_a_later_version_asks_for_an_upgrade(tmp_path):
    record = json.loads((STORED / "model-1.json").read_text()) | {"version": 99}
    (tmp_path / "later.json").write_text(json.dumps(record))
    with pytest.raises(ValueError, match="Upgrade"):
        foe.load_model(tmp_path / "later.json")


@every_file
def test_as_saved_on_windows(tmp_path, name):
    text = (STORED / name).read_text().replace("\n", " \r\n\r\n\t")
    (tmp_path / name).write_bytes(("\r\n" + text).encode("utf-8-sig"))
    assert READERS[name](tmp_path / name) == READERS[name](STORED / name)


WORDS = [
    "",
    "0",
    "-1",
    "1e999",
    "9" * 400,
    "NaN",
    "null",
    "true",
    '"x"',
    "[]",
    "{}",
    "[[1], 2]",
    "\0",
]


@every_file
@settings(max_examples=300)
@given(
    st.lists(st.tuples(st.integers(0, 999), st.sampled_from(WORDS)), max_size=3),
    st.integers(-9, 200),
)
def test_a_damaged_file_loads_or_is_refused_by_name(tmp_path, name, edits, cut):
    parts = re.split(r'("[^"]*"|[-\w.]+)', (STORED / name).read_text())
    for place, word in edits:
        parts[1 + 2 * (place % (len(parts) // 2))] = word
    (tmp_path / name).write_text("".join(parts)[: 20 * cut if cut < 0 else None])
    try:
        record = READERS[name](tmp_path / name)
    except ValueError as error:
        assert name in str(error)
    else:  # what loads must be valid: it comes back from its own record
        if name.startswith("settings"):
            assert foe.Settings.from_record(json.loads(json.dumps(record))).record() == record
        else:
            assert model_fields(foe.Model(**record)) == record


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (path := tmp_path / "kept").write_text("old")
    with pytest.raises(ZeroDivisionError), replacing(path) as partial:
        partial.write_text("new")
        raise ZeroDivisionError
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("shape", [(1, 32, 32), (1025, 1, 1)])
def test_the_limits_of_a_model(shape):
    with pytest.raises(ValueError, match="1 to 1024 filters"):
        foe.Model(np.ones(shape), np.ones(shape[0]))


def test_a_model_of_one_scale_takes_the_steps_that_it_was_trained_for():
    """The energies are those of release 0.1.0, whose users' models lean on this very path."""
    problem = foe.FoEProblem(
        np.arange(900).reshape(30, 30) ** 2 % 7, foe.load_model(STORED / "model-1.json"), 2
    )
    result = foe.minimize(problem, foe.LevenbergMarquardt("chebyshev", 0.0, 2))
    assert result.trace.energy.tolist() == pytest.approx([269.0115, 160.9551, 141.8153], rel=1e-5)
