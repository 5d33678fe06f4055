"""What the benchmarks share: options, inputs, clocks, and the page that each one writes."""

import argparse
import math
import os
import platform
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import imageio.v3 as imageio
import numpy as np
from matplotlib.figure import Figure
from scipy import ndimage
from threadpoolctl import threadpool_limits

import napari_foe as foe
from napari_foe._utils.simd import LANES

ROOT = Path(__file__).resolve().parent.parent
PAGES = ROOT / "docs" / "benchmarks"


class Bench:
    """One run: its options, its data, and its page, which is also printed as it grows."""

    def __init__(self, title: str, description: str | None) -> None:
        parser = argparse.ArgumentParser(description=description)
        data = os.environ.get("FOE_DATA", ROOT.parent / "shared" / "data")
        parser.add_argument("--data", type=Path, default=data, help="the reference data")
        parser.add_argument("--quick", action="store_true", help="less of everything")
        parser.add_argument("--out", type=Path, help="default: docs/benchmarks, or build if quick")
        options = parser.parse_args()
        self.data: Path = options.data
        self.quick: bool = options.quick
        self._folder: Path = options.out or (ROOT / "build" if self.quick else PAGES)
        self._folder.mkdir(parents=True, exist_ok=True)
        self._name, self._parts = Path(sys.argv[0]).stem, []
        command = f"python benchmarks/{self._name}.py --data DIR" + " --quick" * self.quick
        self.text(f"# {title}\n\nWritten by `{command}` on {_machine()}.")

    def text(self, markdown: str) -> None:
        print(markdown, end="\n\n", flush=True)
        self._parts.append(markdown)

    def table(self, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        lines = [header, ["---", *["--:"] * (len(header) - 1)], *rows]
        self.text("\n".join(f"| {' | '.join(map(str, line))} |" for line in lines))

    def figure(self, figure: Figure, name: str, caption: str) -> None:
        figure.savefig(self._folder / name, dpi=100)
        self.text(f"![{caption}]({name})")

    def write(self) -> None:
        page = "\n\n".join(self._parts) + "\n"
        (self._folder / f"{self._name}.md").write_text(page, encoding="utf-8")

    def images(self, folder: str) -> list[np.ndarray]:
        return [
            imageio.imread(path).astype(float) for path in sorted((self.data / folder).iterdir())
        ]

    def test001(self) -> np.ndarray:
        return imageio.imread(self.data / "paper" / "test001_020.pgm")

    def roth(self, size: str) -> Any:
        return foe.load_model(self.data / "foe" / f"{size}.foe")

    def pairwise(self, name: str) -> Any:
        """Return the problem "penguin", "house" or "test001"."""
        if name == "test001":
            return foe.PairwiseProblem(self.test001(), foe.TruncatedQuadratic(30))
        paths = (self.data / "middlebury" / f"{name}-{part}.png" for part in ("input", "mask"))
        labels, known = (imageio.imread(path, mode="L") for path in paths)
        weight, threshold = {"penguin": (25, 200**0.5), "house": (5, math.inf)}[name]
        return foe.PairwiseProblem(labels, foe.TruncatedQuadratic(threshold), weight, known)

    def mosaic(self, side: int, sigma: float = 20) -> np.ndarray:
        """Return a noisy square of any size with the same content: one 256² crop, mirrored."""
        crop = imageio.imread(self.data / "bsd68" / "test002.png")[:256, :256]
        return noisy(np.pad(crop, (0, max(side - 256, 0)), "symmetric")[:side, :side], sigma)


def sparse_stack(planes: int, side: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a stack of a few spots and nuclei on five photons of background, and a camera's copy."""
    random, scene = np.random.default_rng(0), np.zeros((planes, side, side), np.float32)
    count, (z, y, x) = scene.size // 60_000, np.ogrid[:planes, :side, :side]
    scene[tuple(random.integers(0, scene.shape, (count, 3)).T)] = random.uniform(500, 3000, count)
    for depth, row, column in random.uniform(0.1, 0.9, (side**2 // 80_000 + 1, 3)) * scene.shape:
        squares = 9 * (z - depth) ** 2 + (y - row) ** 2 + (x - column) ** 2
        scene += 20 * (squares < random.uniform(20, 40) ** 2)
    light = 5 + ndimage.gaussian_filter(scene, (1.3, 1.4, 1.4))
    return 100 + 2 * light, random.normal(100 + 2 * random.poisson(light), 2).round().astype("u2")


def _machine() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    name = next((line.split(": ")[1] for line in lines if "model name" in line), platform.machine())
    return f"{name} ({os.cpu_count()} cores, {'AVX-512' if LANES > 16 else 'no AVX-512'})"


@contextmanager
def one_core() -> Iterator[None]:
    """Hold this thread, and what it starts, to one core."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        with foe.threads(1), threadpool_limits(1):
            yield
    finally:
        os.sched_setaffinity(0, cores)


def timed(work: Callable[..., Any], *arguments: Any, repeat: int = 1) -> tuple[Any, float]:
    """Return what `work` returns, and the least of its times.

    On one core that is processor time, which other programs disturb less, and otherwise wall time.
    """
    times, clock = [], time.process_time if len(os.sched_getaffinity(0)) == 1 else time.perf_counter
    for _ in range(repeat):
        began = clock()
        outcome = work(*arguments)
        times.append(clock() - began)
    return outcome, min(times)


def reach(make_problem: Callable[[], Any], solver: Any, energy: float) -> None:
    """Make the problem, and solve it until it is at or below `energy`."""
    if not any(result.energy <= energy for result in foe.iterate(make_problem(), solver)):
        raise RuntimeError(f"{solver} ends above {energy}.")


def python(code: str, **environment: str) -> str:
    """Return what `code` prints in a new process."""
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, env=os.environ | environment, text=True)


def peak_bytes(before: str, work: str) -> int:
    """Return how far the code `work` raises the memory of a new process, after the code `before`."""
    return 1024 * int(python(f"""
import numpy as np, napari_foe as foe, pathlib, re
def kilobytes(name):
    return int(re.search(name + r":\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
{before}
pathlib.Path("/proc/self/clear_refs").write_text("5")
start = kilobytes("VmRSS")
{work}
print(kilobytes("VmHWM") - start)
"""))  # fmt: skip


def decibels(error: np.ndarray) -> float:
    return float(10 * np.log10(np.mean(np.square(error, dtype=float))))


def blurs(image: np.ndarray) -> Iterator[np.ndarray]:
    """Yield Gaussian blurs of many widths within the plane and, for a stack, across the planes."""
    for width in (0.5, 0.7, 1, 1.4, 2, 3, 4.5, 7, 11):
        within = ndimage.gaussian_filter(image.astype(float), width, axes=(-2, -1))
        yield within
        if image.ndim == 3:
            yield from (ndimage.gaussian_filter1d(within, depth, 0) for depth in (0.5, 1, 2, 4))


def spot_grid(side: int, width: float, apart: int = 16) -> tuple[np.ndarray, tuple[slice, slice]]:
    """Return a square of Gaussian spots of peak 1, and the slices that select their centres."""
    line = np.exp(-((np.arange(side) % apart - apart // 2) ** 2) / (2 * width**2))
    return np.outer(line, line), (slice(apart // 2, None, apart),) * 2


def noisy(clean: np.ndarray, sigma: float, seed: int = 0) -> np.ndarray:
    return clean + sigma * np.random.default_rng(seed).standard_normal(clean.shape)


def grey_levels(image: np.ndarray) -> np.ndarray:
    return np.clip(np.rint(image), 0, 255)


def psnr(image: np.ndarray, clean: np.ndarray) -> float:
    return float(10 * np.log10(255**2 / np.mean((np.clip(image, 0, 255) - clean) ** 2)))
