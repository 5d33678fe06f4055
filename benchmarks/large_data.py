"""Large files through the command, alone and on a cluster that loses a worker. About an hour."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from itertools import product
from pathlib import Path

import numpy as np
import tifffile
import zarr
from distributed import Client, LocalCluster
from scipy import ndimage

import napari_foe as foe
from napari_foe.cli.main import main

from harness import ROOT, Bench, noisy, one_core, psnr, sparse_stack, timed

MODEL, SIDE = "small-2x2", 2048
#: The commit of release 0.4.0.
EARLIER = "19e168f"


def command(*arguments: object, model: str = MODEL) -> tuple[float, float]:
    """Run ``napari-foe denoise``, and return its seconds and its peak in GB."""
    began = time.perf_counter()
    words = [sys.executable, "-m", "napari_foe", "denoise", "--model", model, "--dtype", "uint16"]
    process = subprocess.Popen([*words, *map(str, arguments)], stderr=subprocess.DEVNULL)
    peak = 0
    while process.poll() is None:
        lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
        peak = max([peak, *(int(line.split()[1]) for line in lines if line.startswith("VmHWM"))])
        time.sleep(0.2)
    assert process.returncode == 0
    return time.perf_counter() - began, peak * 1024 / 1e9


def movie(bench: Bench, path: Path, count: int) -> zarr.Array:
    """Write a still movie of `count` noisy frames."""
    shape, chunks, random = (count, SIDE, SIDE), (1, 1024, 1024), np.random.default_rng(0)
    stack = zarr.create_array(path, shape=shape, chunks=chunks, dtype="u2")
    light = np.float32(2000 + 40 * bench.mosaic(SIDE, 0))
    grain = 400 * random.standard_normal(2 * SIDE**2, np.float32)
    for index, first in enumerate(random.integers(SIDE**2, size=count)):
        stack[index] = np.clip(light + grain[first : first + SIDE**2].reshape(SIDE, SIDE), 0, None)
    return stack


def linked(bench: Bench, folder: Path) -> None:
    truth, random = sparse_stack(48, 1024)[0], np.random.default_rng(0)
    shape = (48, 1024, 1024) if bench.quick else (240, SIDE, SIDE)
    source, target = folder / "long.zarr", folder / "linked.zarr"
    stack = zarr.create_array(source, shape=shape, chunks=(8, 256, 256), dtype="f4")
    for corner in product(*map(range, (0, 0, 0), shape, truth.shape)):
        part = tuple(slice(at, at + side) for at, side in zip(corner, truth.shape, strict=True))
        stack[part] = random.normal(100 + 2 * random.poisson(truth / 2 - 50), 2)
    seconds, memory = command(source, target, model="default")
    noise, piece = foe.estimate_noise(stack, freeze=True), stack[:, :640, :640]
    held = timed(lambda: foe.denoise(piece, noise=noise))[1] * stack.size / piece.size
    last = zarr.open_array(target / "0")[-48:, -1024:, -1024:]
    bench.text(
        "## Linked planes beyond memory\n\nThat stack is repeated with new noise, to "
        f"{shape[0]} planes of {shape[1]}² in float32 ({stack.nbytes / 1e9:.1f} GB). It goes from a "
        "compressed Zarr to a uint16 OME-Zarr through `napari-foe denoise`, with the default model "
        "and on all cores. The speed in memory is that of a piece of 640² through all planes."
    )
    rows = [
        ("seconds", f"{seconds:.0f}"),
        ("peak memory, GB", f"{memory:.2f}"),
        ("speed, relative to an array in memory", f"{held / seconds:.0%}"),
        (
            "root-mean-square error in the last corner, with rounding",
            f"{np.sqrt(np.mean((last - truth) ** 2)):.2f}",
        ),
    ]
    bench.table(["", "measured"], rows)


def streaming(bench: Bench, folder: Path) -> None:
    stack = movie(bench, folder / "in.zarr", count := 24 if bench.quick else 144)
    seconds, memory = command(folder / "in.zarr", folder / "alone.zarr")
    sample, noise = stack[:24], foe.estimate_noise(stack)
    held = (
        timed(lambda: foe.denoise(sample, noise=noise, model=MODEL, dtype="u2"), repeat=2)[1] / 24
    )
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "dashboard_address": None,
        "host": "127.0.0.1",
    }
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        victim = min(client.run(os.getpid).values())
        threading.Timer(seconds / 2, os.kill, [victim, signal.SIGKILL]).start()
        address = cluster.scheduler_address
        shared, _ = command(folder / "in.zarr", folder / "cluster.zarr", "--scheduler", address)
        assert victim not in client.run(os.getpid).values()
    alone, together = (
        zarr.open_array(folder / f"{name}.zarr" / "0") for name in ("alone", "cluster")
    )
    same = all((alone[index] == together[index]).all() for index in range(count))
    bench.text(
        f"## Single planes beyond memory\n\nA uint16 Zarr of {count} planes of {SIDE}² "
        f"({stack.nbytes / 1e9:.1f} GB) goes through `napari-foe denoise` to uint16 OME-Zarr, on all "
        f"cores. The model is `{MODEL}`, "
        "the quickest, where reading and writing weigh most. The speed in memory is that of 24 planes."
    )
    rows = [
        ("seconds", f"{seconds:.0f}"),
        ("peak memory, GB", f"{memory:.2f}"),
        ("speed, relative to an array in memory", f"{held * count / seconds:.0%}"),
        ("seconds on a `LocalCluster` of two processes, one killed part-way", f"{shared:.0f}"),
        ("the cluster's result is the same, bit for bit", "yes" if same else "no"),
    ]
    bench.table(["", "measured"], rows)


def deep_chunks(bench: Bench, folder: Path) -> None:
    shape = 32 if bench.quick else 128, 256, 256
    volume = noisy(np.broadcast_to(500 + 4 * bench.mosaic(256, 0), shape), 40).astype("u2")
    source, target = folder / "deep.zarr", folder / "deep-denoised.zarr"
    stored = zarr.create_array(source, data=volume, chunks=(shape[0], 64, 64))
    words = ["denoise", str(source), str(target), "--model", "fast", "--overwrite"]
    runs = {
        "`denoise` of the array in memory": lambda: foe.denoise(volume, model="fast"),
        "`denoise` of the Zarr": lambda: foe.denoise(stored, model="fast"),
        "the command, from that Zarr to an OME-Zarr": lambda: main(words),
    }
    seconds = {name: timed(run, repeat=2)[1] for name, run in runs.items()}
    held = next(iter(seconds.values()))
    bench.text(
        f"## Chunks across z\n\nA uint16 stack of {shape[0]} planes of 256², in Zarr chunks of "
        f"{shape[0]} × 64 × 64, so that every plane needs every chunk. The model is `fast`."
    )
    rows = [(name, f"{spent:.1f}", f"{spent / held:.2f}") for name, spent in seconds.items()]
    bench.table(["", "seconds", "relative to memory"], rows)


def file_to_file(bench: Bench, folder: Path) -> None:
    truth, raw = sparse_stack(50, side := 256 if bench.quick else 1024)
    source, target = folder / "sparse.tif", folder / "result.tif"
    archive = subprocess.check_output(["git", "archive", EARLIER, "src"], cwd=ROOT)
    subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)

    def blur() -> None:
        tifffile.imwrite(target, ndimage.gaussian_filter(tifffile.imread(source), 1.5, output="f4"))

    def release(root: Path) -> None:
        words = [sys.executable, "-m", "napari_foe", "denoise", source, target, "--overwrite"]
        paths = os.environ | {"PYTHONPATH": str(root / "src")}
        subprocess.run([*words, "--dtype", "float32"], env=paths, capture_output=True, check=True)

    runs = {"this version": lambda: release(ROOT), "0.4.0": lambda: release(folder)}
    rows = []
    for name, run in (runs | {"a Gaussian blur of width 1.5": blur}).items():
        for stack in (raw[:, :208, :208], raw):  # the first run compiles
            tifffile.imwrite(source, stack, imagej=True, metadata={"axes": "ZYX"})
            with one_core():
                began = time.perf_counter()
                run()
        seconds, error = time.perf_counter() - began, tifffile.imread(target) - truth
        rows.append((name, f"{seconds:.0f}", f"{np.sqrt(np.mean(error**2)):.3f}"))
    bench.text(
        f"## From file to file\n\nA simulated stack of 50 × {side}², with a few spots and nuclei on "
        "five photons of background, goes from TIFF to TIFF through `napari-foe denoise`, on one "
        f"core. The raw stack errs by {np.std(raw - truth):.1f} grey levels."
    )
    bench.table(["", "seconds", "root-mean-square error"], rows)


def tiles(bench: Bench) -> None:
    clean, image, rows = bench.mosaic(768, 0), bench.mosaic(768, 20), []
    for method in ("foe", "split-moves"):
        whole, tiled = (foe.denoise(image, method=method, tile=tile) for tile in (768, 128))
        change = psnr(tiled, clean) - psnr(whole, clean)
        rows.append((f"`{method}`", f"{np.abs(tiled - whole).max() / 20:.4f}", f"{change:+.4f}"))
    bench.text("## Tiles\n\nA 768² photograph with σ = 20 in tiles of 128, against no tiles.")
    bench.table(["", "largest difference of a pixel, in σ", "difference in PSNR, dB"], rows)


if __name__ == "__main__":
    bench = Bench("Large data", __doc__)
    tiles(bench)
    with tempfile.TemporaryDirectory() as scratch:
        file_to_file(bench, Path(scratch))
        linked(bench, Path(scratch))
        deep_chunks(bench, Path(scratch))
        streaming(bench, Path(scratch))
    bench.write()
