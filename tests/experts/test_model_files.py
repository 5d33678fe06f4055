"""Reading ``.foe`` files, and downloading Roth's."""

import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest

import napari_foe as foe
from napari_foe.experts import model_files

FOE = "2 1\n0 0 1 1\n0 1 0 1\n0.5\n1 2 3 4\n"


def load(tmp_path, text):
    (tmp_path / "model.foe").write_text(text)
    return foe.load_model(tmp_path / "model.foe")


def test_coefficients_go_where_the_offsets_say(tmp_path):
    model = load(tmp_path, FOE)
    assert (model.filters.tolist(), model.alpha.tolist()) == ([[[1, 3], [2, 4]]], [0.5])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (FOE[:-4], "cut off"),
        (FOE + "5", "take 15 numbers"),
        ("", "two whole numbers"),
        ("100000 100000", "of size 1 to 31"),
        (FOE.replace("0 1 0 1", "0 0 0 1"), "offsets"),
        (FOE.replace("0.5", "nan"), "finite"),
        (FOE.replace("0.5", "0,5"), "0,5"),
    ],
)
def test_a_broken_file_is_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        load(tmp_path, text)


@pytest.mark.parametrize("name", model_files.SHIPPED)
def test_a_saved_model_loads_exactly(tmp_path, name):
    foe.save_model(model := foe.load_model(name), tmp_path / "copy.json")
    patch = np.random.default_rng(0).normal(size=(model.size, model.size))
    assert foe.load_model(tmp_path / "copy.json").patch_energies(patch) == model.patch_energies(
        patch
    )


@pytest.fixture
def server(tmp_path, monkeypatch):
    (tmp_path / "2x2.foe").write_bytes(FOE.encode())
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    monkeypatch.setattr(model_files, "ROTH_ADDRESS", f"http://127.0.0.1:{server.server_port}/")
    monkeypatch.setitem(
        model_files.ROTH_HASHES, "roth-2x2", hashlib.sha256(FOE.encode()).hexdigest()
    )
    monkeypatch.setenv("NAPARI_FOE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield server
    server.shutdown()
    server.server_close()


def test_a_download_is_kept(server, tmp_path):
    assert foe.load_model("roth-2x2").size == 2
    (tmp_path / "2x2.foe").unlink()
    assert foe.load_model("roth-2x2").size == 2


def test_a_wrong_download_is_not_kept(server, tmp_path):
    (tmp_path / "2x2.foe").write_text(FOE.replace("0.5", "0.6"))
    with pytest.raises(ValueError, match="SHA256"):
        foe.load_model("roth-2x2")
    assert not list((tmp_path / "cache").iterdir())


def test_offline_the_error_says_what_to_put_where(server, tmp_path):
    server.shutdown()
    server.server_close()
    with pytest.raises(ValueError, match=r"Fetch http://127.0.0.1:\d+/2x2.foe") as error:
        foe.load_model("roth-2x2")
    assert str(tmp_path / "cache" / "2x2.foe") in str(error.value)


def test_the_checksums_are_those_of_roths_files(data):
    for name, checksum in model_files.ROTH_HASHES.items():
        assert (
            hashlib.sha256((data / "foe" / f"{name[5:]}.foe").read_bytes()).hexdigest() == checksum
        )
