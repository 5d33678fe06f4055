"""Levenberg–Marquardt beside Ceres, and how it scales. It needs g++ and Ceres. About 10 minutes."""

import subprocess
import tempfile
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np

import napari_foe as foe
from napari_foe.experts.objective import Objective

from harness import Bench, grey_levels, one_core, peak_bytes, python, reach, timed

LM = foe.LevenbergMarquardt


def ceres(bench: Bench, program: Path, size: str) -> list[float]:
    """Return Ceres's final energy and its seconds."""
    image = bench.test001().astype(float)
    command = [program, bench.data / "foe" / f"{size}.foe", "20", *map(str, image.shape)]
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
        f"Ceres uses CHOLMOD, as does our `cholmod`, through scikit-sparse {version('scikit-sparse')}."
    )
    rows = []
    for size in ("2x2", "3x3", "5x5")[: 2 if bench.quick else 3]:
        make = partial(foe.FoEProblem, bench.test001(), bench.roth(size), 20)
        energy, seconds = min(ceres(bench, program, size) for _ in range(3 if size == "2x2" else 1))
        rows.append((f"{size}, Ceres", f"{energy:,.0f}", "", f"{seconds:.2f}", "", ""))
        for linear, repeat in (("cg", 15), ("cholmod", 1)):
            result, total = timed(
                lambda s=linear, m=make: foe.minimize(m(), LM(s)), repeat=min(repeat, 3)
            )
            soon = total * result.trace.seconds[result.trace.energy <= energy][0] / result.seconds
            if linear == "cg":
                soon = timed(reach, make, LM(), energy, repeat=repeat)[1]
            ends = (f"{make().energy(x):,.0f}" for x in (result.image, grey_levels(result.image)))
            rows.append(
                (
                    f"{size}, `{linear}`",
                    *ends,
                    f"{total:.3g}",
                    f"{soon:.3g}",
                    f"{seconds / soon:.3g}",
                )
            )
    header = ["", "final energy", "rounded to 0..255", "seconds to its end"]
    bench.table([*header, "seconds to Ceres's energy", "times sooner"], rows)


def scaling(bench: Bench) -> None:
    def solve(side: int, repeat: int) -> float:
        problem = foe.FoEProblem(bench.mosaic(side), model, 20)
        return timed(foe.minimize, problem, LM(max_steps=4), repeat=repeat)[1]

    model, sides = (
        foe.load_model().scaled(1 / 20),
        (256, 1024, 2048, 4096)[: 3 if bench.quick else 4],
    )
    with one_core():
        times = {side: solve(side, 1 if side > 2048 else 2 if side > 256 else 5) for side in sides}
    turns = []
    for count in (1, 2) * 3:
        with foe.threads(count):
            turns.append(solve(2048, 1))
    setup = f"""
model, image = foe.load_model(), np.random.default_rng(0).normal(size=({sides[-1]},) * 2)
foe.minimize(foe.FoEProblem(image[:50, :50], model, 1), foe.LevenbergMarquardt())"""
    memory = peak_bytes(
        setup, "foe.minimize(foe.FoEProblem(image, model, 1), foe.LevenbergMarquardt(max_steps=2))"
    )
    bench.text("## Size and threads\n\nFour steps with the default model, untiled, on one core.")
    rows = [
        (f"{n}²", f"{1e6 * t / n**2:.2f}", f"{t / n**2 / (times[256] / 256**2):.2f}")
        for n, t in times.items()
    ]
    bench.table(["pixels", "µs a pixel", "relative"], rows)
    bench.text(
        f"Two threads are {min(turns[::2]) / min(turns[1::2]):.2f} times as fast as one on 2048², "
        "the best of three turns each. A solve of "
        f"{sides[-1]}² takes {memory / sides[-1] ** 2:.0f} bytes a pixel."
    )


def arithmetic(bench: Bench) -> None:
    objective = Objective(foe.FoEProblem(bench.mosaic(512), model := foe.load_model(), 1))
    objective.evaluate(objective.noisy)
    seconds = timed(objective.multiply, objective.noisy, objective.layout.zeros(), repeat=20)[1]
    ours = 4 * model.filters.size * objective.layout.positions / seconds
    square = np.ones((1536, 1536), np.float32)
    blas = 2 * len(square) ** 3 / timed(np.matmul, square, square, repeat=8)[1]
    bench.text(
        f"The product with the normal equations runs at {ours / 1e9:.0f} GFLOP/s on one core, which is "
        f"{ours / blas:.0%} of the rate of NumPy's float32 matrix product."
    )


def start_up(bench: Bench, scratch: Path) -> None:
    clock = "from time import time; t = time(); import napari_foe as foe; {}; print(time() - t)"
    call = "import numpy; foe.denoise(numpy.random.default_rng(0).normal(size=(128, 128)), method={!r})"
    rows = [("`import napari_foe`", "", f"{float(python(clock.format('pass'))):.3f}")]
    for method in ("foe", "split-moves"):
        code, cache = clock.format(call.format(method)), str(scratch / method)
        first, *later = (float(python(code, NUMBA_CACHE_DIR=cache)) for _ in range(4))
        rows.append((f"first result of `{method}`", f"{first:.1f}", f"{min(later):.2f}"))
    bench.text("## Starting\n\nSeconds in a new process, imports included, for a 128² image.")
    bench.table(["", "when it has to compile", "from then on"], rows)


if __name__ == "__main__":
    bench = Bench("The speed of Levenberg–Marquardt", __doc__)
    with tempfile.TemporaryDirectory() as folder:
        with one_core():
            beside_ceres(bench, Path(folder))
        scaling(bench)
        with one_core():
            arithmetic(bench)
        start_up(bench, Path(folder))
    bench.write()
