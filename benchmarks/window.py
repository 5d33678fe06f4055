"""How the window answers during a run. It needs a display, or xvfb-run. About 2 minutes."""

import time
from collections.abc import Callable
from typing import Any

import napari
from qtpy.QtCore import QEventLoop, QTimer
from qtpy.QtWidgets import QApplication

import napari_foe as foe
from napari_foe.widgets.common import runner

from harness import Bench

CASES = {
    "Fields of Experts": {},
    "with CHOLMOD": {"model": "small-2x2", "solver": foe.LevenbergMarquardt("cholmod")},
    "split moves": {"method": "split-moves"},
    "with PyMaxflow": {"method": "split-moves", "solver": foe.SplitMoves(maxflow="pymaxflow")},
}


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
        stops = []
        for delay in (0, 1.3, 1.9, 2.6):
            if delay:
                widget.run()
                spin(lambda seconds, d=delay: seconds > d)
            began = time.perf_counter()
            widget.stop()
            spin(lambda _: not runner._RUNS)
            stops.append(time.perf_counter() - began)
        rows.append((name, *(f"{1e3 * t:.0f}" for t in (alone, stall, max(stops)))))
        viewer.window.remove_dock_widget(widget.native.parent())
    bench.text(
        "Milliseconds on a 2048² image, with OpenGL in software. A stall is the longest wait of a timer "
        "on the main thread. napari's own is that of adding such a layer and giving it new data. Stop "
        "counts until the worker's thread has ended, the worst of four."
    )
    bench.table(["", "napari's own stall", "stall during a run", "Stop"], rows)


def preview(bench: Bench, viewer: Any) -> None:
    viewer.layers.clear()
    widget = foe.denoise_layer(viewer, viewer.add_image(bench.mosaic(512)), model="fast")
    spin(lambda _: not widget.running)
    viewer.reset_view()
    widget.preview.value, times = True, []
    for strength in (1.1, 1.2, 1.3, 1.4, 1.5):
        spin(lambda seconds: seconds > 1.5)
        began, before = time.perf_counter(), widget.output.metadata["napari_foe"]
        widget.settings.strength.value = strength
        spin(
            lambda _, b=before: (
                widget.output
                and widget.output.metadata["napari_foe"] is not b
                and not widget.running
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
    # napari 0.10 can crash if a layer is removed while another OpenGL context is current.
    viewer.layers.events.removing.connect(
        lambda: viewer.window._qt_viewer.canvas.native.makeCurrent()
    )
    stalls(bench, viewer)
    preview(bench, viewer)
    viewer.close()
    bench.write()
