"""A 4 GB Zarr through the command, alone and on a cluster that loses a worker. About 15 minutes."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import zarr
from distributed import Client, LocalCluster

import napari_foe as foe
from napari_foe.cli.main import main

from harness import Bench, noisy, psnr, timed

MODEL, SIDE = "small-2x2", 2048


def command(*arguments: object) -> tuple[float, float]:
    """Run ``napari-foe denoise``, and return its seconds and its peak memory in GB."""
    began = time.perf_counter()
    words = [sys.executable, "-m", "napari_foe", "denoise", "--model", MODEL, "--dtype", "uint16"]
    process = subprocess.Popen([*words, *map(str, arguments)], stderr=subprocess.DEVNULL)
    peak = 0
    while process.poll() is None:
        lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
        peak = max([peak, *(int(line.split()[1]) for line in lines if line.startswith("VmHWM"))])
        time.sleep(0.2)
    assert process.returncode == 0
    return time.perf_counter() - began, peak * 1024 / 1e9


def streaming(bench: Bench, folder: Path) -> None:
    count, random = 24 if bench.quick else 480, np.random.default_rng(0)
    shape, chunks = (count, SIDE, SIDE), (1, 1024, 1024)
    stack = zarr.create_array(folder / "in.zarr", shape=shape, chunks=chunks, dtype="u2")
    light, grain = 500 + 40 * bench.mosaic(SIDE, 0), 400 * random.standard_normal(2 * SIDE**2)
    for index, first in enumerate(random.integers(SIDE**2, size=count)):
        stack[index] = np.clip(light + grain[first : first + SIDE**2].reshape(SIDE, SIDE), 0, None)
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
        f"## Beyond memory\n\nA uint16 Zarr of {count} planes of {SIDE}² ({stack.nbytes / 1e9:.1f} GB) "
        f"goes through `napari-foe denoise` to uint16 OME-Zarr, on all cores. The model is `{MODEL}`, "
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
        deep_chunks(bench, Path(scratch))
        streaming(bench, Path(scratch))
    bench.write()
