"""How the window answers during a run. It needs a display, or xvfb-run. About 7 minutes."""

import gc
import time
import tracemalloc
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import napari
import numpy as np
import psutil
from qtpy.QtCore import QEvent, QEventLoop, QTimer
from qtpy.QtWidgets import QApplication

import napari_foe as foe
from napari_foe.widgets.common import runner
from napari_foe.widgets.common.lifetime import make_canvas_current

from harness import Bench, sparse_stack

CASES = {
    "Fields of Experts": {},
    "with CHOLMOD": {"model": "small-2x2", "solver": foe.LevenbergMarquardt("cholmod")},
    "split moves": {"method": "split-moves"},
    "with PyMaxflow": {"method": "split-moves", "solver": foe.SplitMoves(maxflow="pymaxflow")},
}
OWNERS = ("napari_foe", "napari", "vispy", "magicgui", "psygnal", "pyqtgraph")


def spin(done: Callable[[float], object]) -> tuple[float, float]:
    """Run the event loop until `done`; return the seconds, and the longest wait of a 2 ms timer."""
    loop, timer, ticks = QEventLoop(), QTimer(), [time.perf_counter()]

    def tick() -> None:
        ticks.append(time.perf_counter())
        if done(ticks[-1] - ticks[0]):
            loop.quit()

    timer.timeout.connect(tick)
    timer.start(2)
    loop.exec()
    timer.stop()
    return ticks[-1] - ticks[0], max(map(float.__sub__, ticks[1:], ticks))


def own_drawing(viewer: Any, image: Any) -> float:
    """Return the longest stall of napari alone, while a layer is added and given new data."""
    QTimer.singleShot(0, lambda: viewer.add_image(image.copy()))
    stalls = [spin(lambda seconds: seconds > 1)[1]]
    for _ in range(3):
        QTimer.singleShot(0, lambda: setattr(viewer.layers[-1], "data", image.copy()))
        stalls.append(spin(lambda seconds: seconds > 0.5)[1])
    viewer.layers.pop()
    return max(stalls)


def longest_stop(widget: Any, delays: tuple[float, ...]) -> float:
    """Return the longest time from Stop, after each of the `delays`, to the end of the worker."""
    stops = []
    for delay in delays:
        if delay:
            widget.run()
            spin(lambda seconds, d=delay: seconds > d)
        began = time.perf_counter()
        widget.stop()
        spin(lambda _: not runner._RUNS)
        stops.append(time.perf_counter() - began)
    return max(stops)


def stalls(bench: Bench, viewer: Any) -> None:
    image, rows = bench.mosaic(2048).astype("f4"), []
    for name, settings in CASES.items():
        viewer.layers.clear()
        widget = foe.denoise_layer(viewer, viewer.add_image(image[:64, :64]), **settings)
        spin(lambda _, w=widget: not w.running)
        viewer.layers.clear()
        viewer.add_image(image)
        spin(lambda seconds: seconds > 0.5)
        alone = own_drawing(viewer, image)
        spin(lambda seconds: seconds > 0.5)
        QTimer.singleShot(0, widget.run)
        stall = spin(lambda seconds: seconds > 7)[1]
        stop = longest_stop(widget, (0, 1.3, 1.9, 2.6))
        rows.append((name, *(f"{1e3 * t:.0f}" for t in (alone, stall, stop))))
        viewer.window.remove_dock_widget(widget.native.parent())
    bench.text(
        "Milliseconds on a 2048² image, with OpenGL in software. A stall is the longest wait of a timer "
        "on the main thread. napari's own is that of adding such a layer and giving it new data. Stop "
        "counts until the worker's thread has ended, the worst of four."
    )
    bench.table(["", "napari's own stall", "stall during a run", "Stop"], rows)


def volume(bench: Bench, viewer: Any) -> None:
    viewer.layers.clear()
    stack = np.tile(foe.samples.dim_stack().noisy[0], (2, 2, 2))[:, :288, :288]
    widget = foe.denoise_layer(viewer, viewer.add_image(stack), linked_axes=(0,))
    spin(lambda _: widget.progress.value > 0)
    stop = longest_stop(widget, (0, 0.3, 0.6, 0.9, 1.2, 1.6, 2, 3, 5))
    bench.text(
        f"In one linked block of {stack.size / 1e6:.1f} million voxels, Stop takes at most "
        f"{1e3 * stop:.0f} ms (the worst of nine)."
    )


def repeat(sequence: Callable[[], None], times: int) -> None:
    for _ in range(times):
        sequence()
    spin(lambda seconds: seconds > 0.3 and not runner._RUNS)
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    gc.collect()


def kept_bytes(sequence: Callable[[], None]) -> Counter[str]:
    """Return the bytes that each `sequence` leaves: in the process, and in each package's objects."""
    repeat(sequence, 20)
    resident = psutil.Process().memory_info().rss
    repeat(sequence, 60)
    kept = Counter({"whole process": (psutil.Process().memory_info().rss - resident) // 60})
    tracemalloc.start()
    repeat(sequence, 4)
    before = tracemalloc.take_snapshot()
    repeat(sequence, 10)
    changes = tracemalloc.take_snapshot().compare_to(before, "filename")
    tracemalloc.stop()
    for change in changes:
        parts = Path(change.traceback[0].filename).parts
        kept[next((name for name in OWNERS if name in parts), "others")] += change.size_diff // 10
    return kept


def memory(bench: Bench, viewer: Any) -> None:
    image = bench.mosaic(96)

    def alone() -> None:
        for _ in range(2):
            viewer.add_image(image.copy())
        spin(lambda seconds: seconds > 0.05)
        viewer.layers.clear()

    def with_a_run() -> None:
        widget = foe.denoise_layer(viewer, viewer.add_image(image.copy()), sigma=20, model="fast")
        spin(lambda _: not widget.running)
        viewer.window.remove_dock_widget(widget.native.parent())
        viewer.layers.clear()

    viewer.layers.clear()
    gc.freeze()  # or each removal of a layer would take napari a second
    cases = {"napari alone: add two layers, remove them": alone}
    cases["open the widget, run it, close it, remove both layers"] = with_a_run
    columns, kept = (
        ["whole process", *OWNERS, "others"],
        {name: kept_bytes(each) for name, each in cases.items()},
    )
    bench.text(
        "## Memory that stays\n\n"
        "The kB that stay after each sequence: in the whole process, which includes Qt and OpenGL, and "
        "in the Python objects of each package, as tracemalloc counts them."
    )
    rows = [
        (name, *(f"{each[owner] / 1e3:.1f}" for owner in columns)) for name, each in kept.items()
    ]
    bench.table(["", *columns], rows)


def forecasts(bench: Bench, viewer: Any) -> None:
    stack = foe.samples.dim_stack()
    optics = foe.Optics("widefield", 1.4, 520, 1.515).psf((0.3, 0.1, 0.1))
    cases = {
        "a plane of 512²": (foe.samples.micrograph()[1], None),
        "a plane of 2048²": (bench.mosaic(2048), None),
        "a stack of 24 × 320²": (np.tile(stack.noisy[1], (1, 2, 2)), None),
        "a sparse one of 40 × 400²": (sparse_stack(40, 400)[1], None),
        "a movie of 80 × 128²": (foe.samples.dim_movie()[1], None),
        "a moving one of 32 × 128²": (foe.samples.moving_movie()[1], None),
        "deconvolving 24 × 160², confocal": (stack.noisy[1], stack.psf),
        "the same, widefield": (stack.noisy[1], optics.kernel),
        "deconvolving a plane of 512²": (foe.samples.micrograph()[1], stack.psf[5]),
    }
    rows = []
    for name, (image, psf) in cases.items():
        viewer.layers.clear()
        if psf is not None:
            viewer.add_image(psf, name="PSF", visible=False)
        viewer.add_image(image)
        title = f"Fields of Experts {'denoising' if psf is None else 'deconvolution'}"
        widget = viewer.window.add_plugin_dock_widget("napari-foe", title)[1]
        spin(lambda _, w=widget: w.forecast.forecast)
        told, before = widget.forecast.forecast, psutil.Process().memory_info().rss
        widget.run()
        used = [before]
        seconds = spin(
            lambda _, w=widget, u=used: (
                u.append(psutil.Process().memory_info().rss) or not w.running
            )
        )[0]
        sizes = told.memory, max(used) - before
        rows.append(
            (name, f"{told.seconds:.1f}", f"{seconds:.1f}", *(f"{n / 1e6:.0f}" for n in sizes))
        )
        viewer.window.remove_dock_widget(widget.native.parent())
    bench.text(
        "## The forecast\n\nWhat the panel says before Run, and what the run then takes, on all cores. "
        "The memory that is measured is the growth of the process, which may reuse some of its own."
    )
    bench.table(["", "seconds, told", "taken", "MB, told", "taken"], rows)


def preview(bench: Bench, viewer: Any) -> None:
    viewer.layers.clear()
    widget = foe.denoise_layer(viewer, viewer.add_image(bench.mosaic(512)), model="fast")
    spin(lambda _: not widget.running)
    viewer.reset_view()
    widget.preview.value, times = True, []
    for strength in (1.1, 1.2, 1.3, 1.4, 1.5):
        spin(lambda seconds: seconds > 1.5)
        began, before = time.perf_counter(), widget.output.data
        widget.settings.strength.value = strength
        # The layer gets a copy of the raw pixels first, which are noisier than any result.
        spin(
            lambda _, b=before: (
                widget.output and (d := widget.output.data) is not b and np.diff(d[256]).std() < 20
            )
        )
        QApplication.processEvents()  # which draws it
        times.append(time.perf_counter() - began)
    assert widget.output.data.shape == (512, 512)
    bench.text(
        f"A 512² preview with `fast` is on the screen {sorted(times)[2]:.2f} s after a setting "
        "changes (median of five)."
    )


if __name__ == "__main__":
    bench, viewer = Bench("The window", __doc__), napari.Viewer()
    viewer.window.resize(1200, 800)
    viewer.layers.events.removing.connect(lambda: make_canvas_current(viewer))
    stalls(bench, viewer)
    volume(bench, viewer)
    preview(bench, viewer)
    forecasts(bench, viewer)
    memory(bench, viewer)
    viewer.close()
    bench.write()
