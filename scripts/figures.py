"""Redraw the manual's pictures, or those that are named. It needs a display, and matplotlib.

Each task of the manual is done in a real viewer, and its pictures are drawn from the layers. Those of
the README and of a microscope's own file need the reference data, in the folder `FOE_DATA`.
"""

import argparse
import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import napari
import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from qtpy.QtTest import QTest
from scipy.ndimage import median_filter
from skimage.color import label2rgb
from skimage.filters import threshold_otsu
from skimage.measure import label

import napari_foe as foe
from napari_foe import samples
from napari_foe.cli.demo import composite
from napari_foe.experts.model_files import SHIPPED
from napari_foe.widgets.common.base import SolverWidget
from napari_foe.widgets.common.runner import Runner

ROOT = Path(__file__).resolve().parent.parent
IMAGES = ROOT / "docs" / "images"
DATA = Path(os.environ.get("FOE_DATA", ROOT.parent / "shared" / "data"))
DENOISING = "Fields of Experts denoising"


def settle(widget: SolverWidget) -> None:
    QTest.qWait(600)
    while any(runner.running for runner in widget.native.findChildren(Runner)):
        QTest.qWait(500)


def opened(viewer: napari.Viewer, title: str, sample: str | None = None) -> SolverWidget:
    """Open a sample with its visible layers selected, and then a widget."""
    if sample is not None:
        layers = viewer.open_sample("napari-foe", sample)
        viewer.layers.selection = [layer for layer in layers if layer.visible]
    settle(widget := viewer.window.add_plugin_dock_widget("napari-foe", title)[1])
    viewer.fit_to_view()
    return widget


def run(widget: SolverWidget, fold: str | None = None) -> None:
    widget.run()
    settle(widget)
    if fold is not None:
        widget.unfold(fold)


def shoot(viewer: napari.Viewer, widget: SolverWidget, name: str) -> None:
    settle(widget)
    shot = Image.fromarray(viewer.screenshot(canvas_only=False, flash=False)[..., :3])
    (shot.quantize() if name.endswith(".png") else shot).save(IMAGES / name, optimize=True)


def sheet(panels: dict[str, np.ndarray], limits: Sequence[float], extra: float = 0) -> Figure:
    """Return pictures in a row, above `extra` inches of free space."""
    figure = Figure((9, 9 / len(panels) + 0.3 + extra), layout="constrained")
    grid = figure.add_gridspec(1 + bool(extra), len(panels))
    for column, (title, pixels) in enumerate(panels.items()):
        axes = figure.add_subplot(grid[0, column])
        axes.imshow(pixels, "gray", vmin=limits[0], vmax=limits[1], interpolation="nearest")
        axes.set_title(title, fontsize=10)
        axes.set_axis_off()
    return figure


def keep(figure: Figure, name: str) -> None:
    figure.savefig(IMAGES / name, dpi=90, pil_kwargs={"quality": 80})


def readme(viewer: napari.Viewer) -> None:
    viewer.open(DATA / "hard" / "envelopes.tif", plugin="napari-foe")
    run(widget := opened(viewer, DENOISING))
    widget.checks.curtain.box.value = True
    shoot(viewer, widget, "envelopes.jpg")


def tutorial(viewer: napari.Viewer) -> None:
    widget = opened(viewer, DENOISING, "micrograph")
    widget.strengths.fill()
    settle(widget)
    widget.strengths.window.grab().save(str(IMAGES / "strengths.jpg"))
    run(widget)
    widget.checks.curtain.box.value = True
    shoot(viewer, widget, "curtain.jpg")


def z_stack(viewer: napari.Viewer) -> None:
    run(widget := opened(viewer, DENOISING, "z-stack"))
    widget.checks.curtain.box.value = True
    shoot(viewer, widget, "widget.png")
    outcomes = widget.results.outcomes
    stacks = {
        "Raw": np.array([outcome.source.data for outcome in outcomes]),
        "Denoised": np.array([outcome.layer.data for outcome in outcomes]),
    }
    panels = {name: composite(stack[:, 12]) for name, stack in stacks.items()}
    for name, (nuclei, *_) in stacks.items():
        labels = label(nuclei > threshold_otsu(nuclei))
        panels[f"{name}: {labels.max():,} objects"] = label2rgb(labels[12])
    keep(sheet(panels, (0, 1)), "z-stack.jpg")


def movie(viewer: napari.Viewer) -> None:
    run(widget := opened(viewer, DENOISING, "movie"), "Trace")
    truth, raw = samples.dim_movie()
    pixel = np.unravel_index(truth.std(axis=0).argmax(), raw.shape[1:])
    viewer.dims.set_current_step(0, frame := truth[:, *pixel].argmax())
    widget.trace.pick()
    viewer.layers["trace"].add(pixel)
    settle(widget)
    widget.unfold("Trace")
    shoot(viewer, widget, "trace.jpg")
    panels = {"Raw": raw, "Denoised": widget.output.data, "Without noise": truth}
    figure = sheet({name: each[frame] for name, each in panels.items()}, (100, 200), 2.2)
    axes = figure.add_subplot(
        figure.axes[0].get_gridspec()[1, :], xlabel="seconds", ylabel="counts"
    )
    for (name, each), style in zip(panels.items(), ("0.7", "C1", "k:"), strict=True):
        axes.plot(widget.trace.trace.places, each[:, *pixel], style, label=name)
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    keep(figure, "movie.jpg")


def camera_frame(viewer: napari.Viewer) -> None:
    run(widget := opened(viewer, DENOISING, "camera-frame"))
    part = np.s_[150:390, 100:340]
    panels = {"Raw": viewer.layers[0].data[part], "Denoised": widget.output.data[part].copy()}
    shoot(viewer, widget, "stripes.jpg")
    widget.findings.offer.native.click()
    settle(widget)
    panels["Stripes removed"] = widget.output.data[part]
    keep(sheet(panels, (500, 1500)), "camera-frame.jpg")


def deconvolution(viewer: napari.Viewer) -> None:
    widget = opened(viewer, "Fields of Experts deconvolution", "z-stack")
    viewer.layers.selection.active = source = viewer.layers["filaments (simulated)"]
    for layer in viewer.layers:
        layer.visible = layer is source
    run(widget)
    shoot(viewer, widget, "deconvolving.jpg")
    widget.psf.source.value, widget.psf.kind.value = "the optics", "confocal"
    typed = {"numerical_aperture": 1.4, "refractive_index": 1.515, "wavelength": 520, "pinhole": 1}
    for name, value in typed.items():
        widget.psf.optics[name].value = str(value)
    shoot(viewer, widget, "optics.jpg")
    stacks = {"Raw": source.data, "Deconvolved": widget.output.data}
    stacks["The simulated specimen"] = samples.dim_stack().sharp[1]
    views = {}
    for name, stack in stacks.items():
        above, side = stack[11:14].mean(axis=0), stack[:, 53:56].mean(axis=1).repeat(3, axis=0)
        both = np.vstack([above, np.full((3, side.shape[1]), np.nan), side]) - 100
        views[name] = both / np.nanpercentile(both, 99.5)
    figure = sheet(views, (0, 1))
    figure.set_figheight(4.6)
    keep(figure, "deconvolution.jpg")


def photograph(viewer: napari.Viewer) -> None:
    run(widget := opened(viewer, DENOISING, "photograph"))
    part = np.s_[50:306, 120:376]
    panels = {"Noisy": viewer.layers[0].data[part], "Denoised": widget.output.data[part]}
    keep(sheet(panels, (0, 255)), "photograph.jpg")


def spots(viewer: napari.Viewer) -> None:
    run(widget := opened(viewer, DENOISING, "spots"), "Evidence")
    panels = {"Raw": viewer.layers[0].data, "Denoised": widget.output.data}
    for name, image in list(panels.items()):
        labels = label(image > median_filter(image, 15) + 30.0)
        panels[f"{name}: {labels.max():,} objects"] = label2rgb(labels)
    keep(sheet(panels, (100, 280)), "spots.jpg")
    widget.checks.evidence.plant()
    settle(widget)
    widget.unfold("Evidence")
    shoot(viewer, widget, "reviewer.jpg")


def report(viewer: napari.Viewer) -> None:
    """This needs Chromium."""
    widget = opened(viewer, DENOISING, "z-stack")
    viewer.layers.selection.active = viewer.layers["filaments (simulated)"]
    run(widget)
    with tempfile.TemporaryDirectory() as folder:
        widget.export.report(page := Path(folder) / "report.html")
        settle(widget)
        shot, as_root = page.with_suffix(".png"), ["--no-sandbox"] * (os.getuid() == 0)
        options = ["--headless", "--window-size=1200,1420", f"--screenshot={shot}", *as_root]
        subprocess.run(["chromium", *options, page.as_uri()], check=True, capture_output=True)
        Image.open(shot).convert("RGB").save(IMAGES / "report.jpg", optimize=True)


def moving(viewer: napari.Viewer) -> None:
    run(widget := opened(viewer, DENOISING, "moving"))
    widget.trace.plot_motion()
    widget.unfold("Trace")
    shoot(viewer, widget, "path.jpg")
    raw = viewer.layers[0].data
    panels = {"Raw": raw, "Motion ignored": foe.denoise(raw, motion="none")}
    panels["Motion followed"] = widget.output.data
    keep(sheet({name: each[16] for name, each in panels.items()}, (100, 180)), "moving.jpg")


def histology(viewer: napari.Viewer) -> None:
    panels, part = {}, np.s_[60:260, 60:260]
    for name, sample in {"Section": "section", "Electrons": "electrons"}.items():
        viewer.layers.clear()
        run(widget := opened(viewer, DENOISING, sample))
        panels |= {name: viewer.layers[0].data[part], f"{name}, denoised": widget.output.data[part]}
    keep(sheet(panels, (8, 32)), "histology.jpg")


def vendor_file(viewer: napari.Viewer) -> None:
    viewer.open(DATA / "vendor" / "arcadia_zstack.nd2", plugin="napari-foe")
    widget = opened(viewer, "Fields of Experts deconvolution")
    shoot(viewer, widget, "vendor-file.jpg")


def compare(viewer: napari.Viewer) -> None:
    for name, image in zip(("clean", "noisy"), samples.photograph(), strict=True):
        viewer.add_image(image[60:188, 160:288], name=name, contrast_limits=(0, 255))
    widget = opened(viewer, "Compare solvers")
    widget.clean.value, widget.ticks["Swap"].value = viewer.layers["clean"], True
    run(widget)
    shoot(viewer, widget, "compare.jpg")


def filters() -> None:
    figure = Figure((8, 5.5), layout="constrained")
    for name, part in zip(SHIPPED, figure.subfigures(4, height_ratios=[3, 1.7, 1, 1]), strict=True):
        bank = foe.load_model(name).filters
        part.suptitle(name, x=0.01, ha="left", fontsize=10)
        for index, axes in enumerate(part.subplots(-(-len(bank) // 12), 12).ravel()):
            axes.set_axis_off()
            if index < len(bank):
                reach = np.abs(bank[index]).max()
                axes.imshow(bank[index], "gray", vmin=-reach, vmax=reach)
    figure.savefig(IMAGES / "filters.png", dpi=90)


TASKS = (
    readme, tutorial, z_stack, spots, movie, moving, camera_frame, deconvolution, histology,
    photograph, vendor_file, compare, report,
)  # fmt: skip

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    tasks = {task.__name__: task for task in TASKS}
    parser.add_argument("names", nargs="*", help=f"some of: filters {' '.join(tasks)}")
    parser.add_argument("--theme", default="dark", choices=["dark", "light"])
    parser.add_argument("--folder", type=Path, default=IMAGES, help="where the pictures go")
    options = parser.parse_args()
    IMAGES = options.folder
    for name in options.names or ["filters", *tasks]:
        if name == "filters":
            filters()
            continue
        viewer = napari.Viewer()
        viewer.theme = options.theme
        viewer.window.resize(1280, 800)
        tasks[name](viewer)
        viewer.close()
