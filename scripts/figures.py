"""Redraw the manual's screenshots and its picture of the filters. It needs a display, and matplotlib."""

from pathlib import Path
from typing import Any

import napari
import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from qtpy.QtCore import QEventLoop, QTimer

import napari_foe as foe
from napari_foe import samples
from napari_foe.experts.model_files import SHIPPED

IMAGES = Path(__file__).resolve().parent.parent / "docs" / "images"


def settle(widget: Any) -> None:
    while True:
        loop = QEventLoop()
        QTimer.singleShot(1500, loop.quit)
        loop.exec()
        if not widget.running:
            return


def opened(title: str, *images: tuple[str, np.ndarray]) -> tuple[Any, Any]:
    viewer = napari.Viewer()
    viewer.window.resize(1280, 800)
    for name, image in images:
        viewer.add_image(image, name=name, contrast_limits=np.percentile(image, [1, 99.5]))
    settle(widget := viewer.window.add_plugin_dock_widget("napari-foe", title)[1])
    viewer.reset_view()
    return viewer, widget


def shoot(viewer: Any, widget: Any, name: str) -> None:
    settle(widget)
    shot = Image.fromarray(viewer.screenshot(canvas_only=False, flash=False)[..., :3])
    shot.save(IMAGES / name, optimize=True)
    viewer.close()


def screenshots() -> None:
    clean, noisy = samples.photograph()
    viewer, widget = opened("Fields of Experts denoising", ("photograph", noisy))
    widget.run()
    shoot(viewer, widget, "widget.png")

    density, frame = samples.micrograph()
    viewer, widget = opened(
        "Fields of Experts denoising", ("clean", density), ("micrograph", frame)
    )
    widget.checks.clean.value, widget.checks.residual.value = viewer.layers["clean"], True
    widget.tabs.setCurrentIndex(1)
    widget.run()
    settle(widget)
    viewer.layers["clean"].visible = False
    viewer.canvas.grid.enabled = True
    shoot(viewer, widget, "check.png")

    drifting = np.array([np.roll(density, 3 * step, 1) for step in range(20)])
    stack = 500 + 40 * np.random.default_rng(0).poisson((drifting - 500) / 40)
    viewer, widget = opened("Fields of Experts denoising", ("time-lapse", stack))
    widget.preview.value = True
    widget.tabs.setCurrentIndex(2)
    shoot(viewer, widget, "preview.png")

    crop = np.s_[60:188, 160:288]
    viewer, widget = opened("Compare solvers", ("clean", clean[crop]), ("noisy", noisy[crop]))
    widget.clean.value, widget.ticks["Swap"].value = viewer.layers["clean"], True
    widget.run()
    shoot(viewer, widget, "compare.png")


def filters() -> None:
    figure = Figure((8, 4), layout="constrained")
    for name, part in zip(SHIPPED, figure.subfigures(4, height_ratios=[1.7, 1, 1, 1]), strict=True):
        bank = foe.load_model(name).filters
        part.suptitle(name, x=0.01, ha="left", fontsize=10)
        for index, axes in enumerate(part.subplots(-(-len(bank) // 12), 12).ravel()):
            axes.set_axis_off()
            if index < len(bank):
                reach = np.abs(bank[index]).max()
                axes.imshow(bank[index], "gray", vmin=-reach, vmax=reach)
    figure.savefig(IMAGES / "filters.png", dpi=90)


if __name__ == "__main__":
    filters()
    screenshots()
