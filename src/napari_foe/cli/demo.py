"""``napari-foe demo``: a sample being denoised, in napari or as a picture."""

import argparse
import os
import sys
from collections import deque
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image as Pillow
from PIL import ImageDraw, ImageFont

from napari_foe import samples
from napari_foe._utils.storage import replacing
from napari_foe.image import Image
from napari_foe.pipeline.plan import Plan
from napari_foe.pipeline.quality import psnr
from napari_foe.pipeline.settings import Settings

_CAPTION_HEIGHT, _PLOT_MARGIN, _ZOOM = 36, 70, 3


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its `parser`."""
    parser.add_argument("--picture", type=Path, help="write this PNG instead of opening napari")
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> int:
    if options.picture is None and has_display():
        show()
    else:
        print(f"Wrote {draw(options.picture)}")
    return 0


def has_display() -> bool:
    """Return whether a window can be opened."""
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


def show() -> None:
    """Open napari with the simulated z-stack, and run the widget on its three channels."""
    import napari

    from napari_foe.widgets.denoise.scripting import denoise_layer

    viewer = napari.Viewer()
    _psf, *channels = viewer.open_sample("napari-foe", "z-stack")
    viewer.layers.selection = channels
    viewer.dims.set_current_step(0, len(channels[0].data) // 2)
    denoise_layer(viewer)
    napari.run()


def draw(path: Path | None) -> Path:
    """Write the z-stack's middle plane before and after, and the energy's curve, side by side."""
    stack = samples.dim_stack()
    middle = stack.noisy.shape[1] // 2
    plan = Plan(Image.of(stack.noisy, channel_axis=0), Settings(), np.s_[:, middle : middle + 1])
    finals = [deque(plan.steps(block), maxlen=1)[0] for block in plan.blocks]
    clean, noisy = stack.blurred[:, middle], stack.noisy[:, middle]
    denoised = np.concatenate([end.pixels() for end in finals])[:, 0]
    side = _ZOOM * clean.shape[-1]
    sheet = Pillow.new("RGB", (3 * side, side + _CAPTION_HEIGHT), "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(18)
    for index, (name, image) in enumerate(
        (("Simulated dim z-stack", noisy), ("Denoised", denoised))
    ):
        shown = Pillow.fromarray(composite(image)).resize((side, side), Pillow.Resampling.NEAREST)
        sheet.paste(shown, (index * side, _CAPTION_HEIGHT))
        score = psnr(image, clean, float(np.ptp(clean)))
        pen.text((index * side + 8, 8), f"{name}: {score:.1f} dB", "black", font)
    pen.text((2 * side + 8, 8), "Energy of the first channel, step by step", "black", font)
    sheet.paste(_curve(finals[0].results[0].trace.energy, side), (2 * side, _CAPTION_HEIGHT))
    path = path or Path("napari-foe-demo.png")
    with replacing(path) as partial:
        sheet.save(partial, "PNG")
    return path


def composite(channels: np.ndarray) -> NDArray[np.uint8]:
    """Return one plane of the z-stack's three `channels` in cyan, magenta and yellow."""
    intensities = np.interp(channels, samples.STACK_CONTRAST, (0, 1))
    colours = np.moveaxis(intensities, 0, -1) @ (1 - np.eye(3))
    return np.asarray(np.rint(255 * np.minimum(colours, 1)), np.uint8)


def _curve(energies: NDArray[np.float64], side: int) -> Pillow.Image:
    panel = Pillow.new("L", (side, side), 255)
    pen, font = ImageDraw.Draw(panel), ImageFont.load_default(14)
    near, far = _PLOT_MARGIN, side - _PLOT_MARGIN // 2
    xs = np.linspace(near, far, len(energies))
    ys = np.interp(energies, (energies.min(), energies.max()), (far - 20, 20))
    pen.line([(near, 10), (near, far), (far, far)], 120)
    pen.line(list(zip(xs, ys, strict=True)), 0, 3)
    for step, x in enumerate(xs):
        pen.text((x, far + 6), str(step), 0, font, "ma")
    for index in (0, -1):
        pen.text((near - 6, ys[index]), f"{energies[index]:,.0f}", 0, font, "rm")
    return panel
