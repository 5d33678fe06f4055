"""Images and measures that many tests use."""

import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from skimage import data

ROOT = Path(__file__).parent.parent
METHODS = ("foe", "split-moves")
both_methods = pytest.mark.parametrize("method", METHODS)


def noisy(clean, sigma, seed=0):
    return clean + np.random.default_rng(seed).normal(0, sigma, np.shape(clean))


def step(shape=(64, 64), sigma=10, seed=0):
    """Return two grey halves, and a noisy copy."""
    clean = np.full(shape, 60.0)
    clean[..., shape[-1] // 2 :] = 180
    return clean, noisy(clean, sigma, seed)


def photograph(side=256):
    return data.camera()[60 : 60 + side, 120 : 120 + side].astype(float)


def rms(a, b=0):
    return float(np.sqrt(np.mean((np.asarray(a, float) - b) ** 2)))


def psnr(image, clean):
    return 20 * np.log10(255 / rms(np.clip(image, 0, 255), clean))


def python(code, **options):
    """Run `code` in a new process, which must succeed, and return what it prints."""
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, timeout=300, **options
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


class Counted:
    """A lazy array that notes each read, and the thread that made it."""

    def __init__(self, array):
        self._array, self.reads = array, []
        self.shape, self.dtype, self.ndim, self.size = (
            array.shape, array.dtype, array.ndim, array.size,
        )  # fmt: skip

    def __getitem__(self, key):
        if (part := self._array[key]).size:
            self.reads.append((threading.current_thread(), part.size))
        return part
