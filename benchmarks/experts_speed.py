"""Levenberg–Marquardt beside Ceres, and how it scales. It needs g++ and Ceres. About 15 minutes."""

import subprocess
import tempfile
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np
from scipy import ndimage

import napari_foe as foe

from harness import Bench, grey_levels, noisy, one_core, peak_bytes, python, reach, timed

LM = foe.LevenbergMarquardt


def ceres(bench: Bench, program: Path, size: str, *options: str) -> list[float]:
    """Return Ceres's final energy and its seconds."""
    image = bench.test001().astype(float)
    command = [program, bench.data / "foe" / f"{size}.foe", "20", *map(str, image.shape), *options]
    single = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    return list(
        map(float, subprocess.check_output(command, input=image.tobytes(), env=single).split())
    )


def beside_ceres(bench: Bench, scratch: Path) -> None:
    source, program = Path(__file__).with_name("peers") / "ceres_foe.cc", scratch / "ceres_foe"
    flags = ["-O3", "-std=c++17", "-I/usr/include/eigen3", "-lceres", "-lglog"]
    subprocess.run(["g++", source, "-o", program, *flags], check=True)
    bench.text(
        "## Beside Ceres\n\nThe paper's `test001`, σ = 20, Roth's filters, one core, with compiled code "
        "loaded. Our times include making the problem, and the short ones are the best of several. "
        "Ceres stops as its own example does, when a step gains less than 0.1% of the energy. The last "
        "two columns are against Ceres with CHOLMOD, and against Ceres with CGNR. Our `cholmod` uses "
        f"CHOLMOD too, through scikit-sparse {version('scikit-sparse')}, so that row is like for like."
    )
    rows = []
    for size in ("2x2", "3x3", "5x5")[: 2 if bench.quick else 3]:
        make = partial(foe.FoEProblem, bench.test001(), bench.roth(size), 20)
        peers = [ceres(bench, program, size, *options) for options in ((), ("cgnr",))]
        for label, (energy, seconds) in zip(("CHOLMOD", "CGNR"), peers, strict=True):
            rows.append(
                (f"{size}, Ceres with {label}", f"{energy:,.0f}", "", f"{seconds:.2f}", "", "")
            )
        for linear, repeat in (("cg", 15), ("cholmod", 1)):
            result, total = timed(
                lambda s=linear, m=make: foe.minimize(m(), LM(s)), repeat=min(repeat, 3)
            )
            ratios = []
            for energy, seconds in peers:
                if not (reached := result.trace.seconds[result.trace.energy <= energy]).size:
                    ratios.append("not reached")
                    continue
                soon = total * reached[0] / result.seconds
                if linear == "cg":
                    soon = timed(reach, make, LM(), energy, repeat=repeat)[1]
                ratios.append(f"{float(f'{seconds / soon:.3g}'):g}")
            ends = (f"{make().energy(x):,.0f}" for x in (result.image, grey_levels(result.image)))
            rows.append((f"{size}, `{linear}`", *ends, f"{total:.3g}", *ratios))
    header = ["", "final energy", "rounded to 0..255", "seconds to its end"]
    bench.table([*header, "times sooner than with CHOLMOD", "than with CGNR"], rows)


def dense_stack(*shape: int) -> np.ndarray:
    """Return the photon counts of a granular specimen that fills the volume."""
    random = np.random.default_rng(0)
    grain = ndimage.gaussian_filter(random.standard_normal(shape), 2)
    return random.poisson(30 * np.exp(0.4 * grain / grain.std())).astype(np.uint16)


def scaling(bench: Bench) -> None:
    def image(*shape: int) -> np.ndarray:
        scene = bench.mosaic(max(shape[-2:]), 0)[: shape[-2], : shape[-1]]
        return noisy(np.broadcast_to(scene, shape), 20).astype(np.float32)

    bench.text(
        "## Size and threads\n\n`denoise` with the default model and σ given, on one core. The stacks "
        "are still movies, and the larger ones are solved in blocks. The smaller 4-D one is linked "
        "along both axes, and the larger along one."
    )
    rows = []
    stacks = (24, 128, 128), (240, 128, 128), (24, 128, 1280), (8, 12, 96, 96), (80, 12, 96, 96)
    for shape in [(512, 512), (1620, 1620), *stacks]:
        pixels = image(*shape)
        with one_core():  # the small shapes come first, and their first turn may compile
            seconds = timed(foe.denoise, pixels, 20, repeat=1 + (pixels.size < 3e6))[1]
        setup = f"image = np.random.default_rng(0).standard_normal({shape}, 'f4')"
        setup += "\nfoe.denoise(image[..., :16, :16], 1)"
        memory = peak_bytes(setup, "foe.denoise(image, 1)") / pixels.size
        rows.append(
            (" × ".join(map(str, shape)), f"{1e6 * seconds / pixels.size:.2f}", f"{memory:.0f}")
        )
    bench.table(["shape", "µs a voxel", "bytes a voxel"], rows)
    rows = []
    for name, pixels, repeat in (
        ("a plane", image(512, 512), 7),
        ("a dense stack", dense_stack(48, 384, 384), 3),
        ("a still movie", image(300, 192, 192), 3),
    ):
        turns = []
        for count in (1, 2) * repeat:
            with foe.threads(count):
                turns.append(timed(foe.denoise, pixels)[1])
        one, two = min(turns[::2]), min(turns[1::2])
        label = f"{name}, {' × '.join(map(str, pixels.shape))}"
        rows.append((label, f"{one:.2f}", f"{two:.2f}", f"{one / two:.2f}"))
    bench.text("On two cores, with the noise not given, each by the best of several turns:")
    bench.table(["", "seconds on one thread", "on two", "times as fast"], rows)


def start_up(bench: Bench, scratch: Path) -> None:
    clock = "from time import time; t = time(); import napari_foe as foe; {}; print(time() - t)"
    call = "import numpy; foe.denoise(numpy.random.default_rng(0).normal(size=(512, 512)), method={!r})"
    rows = [("`import napari_foe`", "", f"{float(python(clock.format('pass'))):.3f}")]
    for method in ("foe", "split-moves"):
        code, cache = clock.format(call.format(method)), str(scratch / method)
        first, *later = (float(python(code, NUMBA_CACHE_DIR=cache)) for _ in range(4))
        rows.append((f"first result of `{method}`", f"{first:.1f}", f"{min(later):.2f}"))
    bench.text("## Starting\n\nSeconds in a new process, imports included, for a 512² image.")
    bench.table(["", "when it has to compile", "from then on"], rows)


if __name__ == "__main__":
    bench = Bench("The speed of Levenberg–Marquardt", __doc__)
    with tempfile.TemporaryDirectory() as folder:
        with one_core():
            beside_ceres(bench, Path(folder))
        scaling(bench)
        start_up(bench, Path(folder))
    bench.write()
