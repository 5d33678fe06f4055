"""Kill runs at random, and print what each leaves. The arguments are a suffix and a count.

Runs are forked from this process, which has compiled the kernels and has no viewer.
"""

import json
import os
import random
import signal
import sys
import time
from pathlib import Path

import numpy as np
import tifffile
import zarr

import napari_foe as foe
from napari_foe.cli.main import main
from napari_foe.io.destination import remove

TARGET, COUNT = Path("out", f"result{sys.argv[1]}"), int(sys.argv[2])
MOVIES = np.random.default_rng(0).normal(100, 10, (2, 16, 32, 32)).astype("f4")
OPTIONS = ["--model", "fast", "--sigma", "10", "--linked-axes", "none", "--overwrite"]
RIGHT = [foe.denoise(movie, 10, model="fast", linked_axes=()) for movie in MOVIES]


def start(which):
    if (child := os.fork()) == 0:
        try:
            os._exit(main(["denoise", f"{which}.tif", str(TARGET), *OPTIONS]))
        finally:
            os._exit(99)
    return child


def end(child):
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def state():
    """Return "none", "right" or "wrong". A result is right if it is that of the input it names."""
    if not TARGET.exists():
        return "none"
    if TARGET.is_dir():
        group = zarr.open_group(TARGET, mode="r")
        pixels, record = group["0"][:], group.attrs["napari_foe"]
    else:
        with tifffile.TiffFile(TARGET) as file:
            pixels, record = file.asarray(), json.loads(file.pages.first.tags[65010].value)
    return "right" if (pixels == RIGHT[int(record["source"]["name"][0])]).all() else "wrong"


for index, movie in enumerate(MOVIES):
    tifffile.imwrite(f"{index}.tif", movie)
main(["denoise", "0.tif", str(TARGET), *OPTIONS])  # loads every module that a run needs
began = time.perf_counter()
end(start(0))
seconds, chance = time.perf_counter() - began, random.Random(0)
for _ in range(COUNT):
    if chance.random() < 0.5:
        remove(TARGET)
    children = [start(chance.randrange(2)) for _ in range(chance.choice([1, 2, 2]))]
    time.sleep(chance.uniform(0, 1.2 * seconds))
    os.kill(children[0], chance.choice([signal.SIGKILL] * 2 + [signal.SIGTERM, signal.SIGINT]))
    killed = end(children[0])
    others = [end(child) for child in children[1:]]
    after_kill = state()
    restarted = end(start(chance.randrange(2))) if chance.random() < 0.6 else None
    names = sorted(path.name for path in TARGET.parent.iterdir())
    print(json.dumps([killed, others, after_kill, restarted, state(), names]), flush=True)
