"""``napari-foe demo``: a sample being denoised, in napari or as a picture."""

import os
import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image as Pillow
from PIL import ImageDraw, ImageFont

from napari_foe import samples
from napari_foe._utils.storage import replacing
from napari_foe.image import Image
from napari_foe.noise.quality import psnr
from napari_foe.pipeline.plan import Plan
from napari_foe.pipeline.settings import Settings

_CAPTION, _MARGIN = 36, 70


def has_display() -> bool:
    """Return whether a window can be opened."""
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


def show() -> None:
    """Open napari with the noisy photograph, and run the widget on it."""
    import napari

    from napari_foe.widgets.denoise.scripting import denoise_layer

    viewer = napari.Viewer()
    [layer] = viewer.open_sample("napari-foe", "photograph")
    denoise_layer(viewer, layer)
    napari.run()


def draw(path: Path | None) -> Path:
    """Write the photograph before and after, and the energy's curve, side by side."""
    clean, noisy = samples.photograph()
    plan = Plan(Image.of(noisy), Settings())
    [block] = plan.blocks
    *_, last = plan.steps(block)
    denoised = last.pixels()
    side = len(clean)
    sheet = Pillow.new("L", (3 * side, side + _CAPTION), 255)
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(18)
    for index, (name, image) in enumerate((("Before", noisy), ("After", denoised))):
        shown = np.clip(np.rint(image), 0, 255).astype(np.uint8)
        sheet.paste(Pillow.fromarray(shown), (index * side, _CAPTION))
        pen.text((index * side + 8, 8), f"{name}: {psnr(image, clean, 255):.1f} dB", 0, font)
    pen.text((2 * side + 8, 8), "Energy, step by step", 0, font)
    sheet.paste(_curve(last.results[0].trace.energy, side), (2 * side, _CAPTION))
    path = path or Path("napari-foe-demo.png")
    with replacing(path) as partial:
        sheet.save(partial, "PNG")
    return path


def _curve(energies: NDArray[np.float64], side: int) -> Pillow.Image:
    panel = Pillow.new("L", (side, side), 255)
    pen, font = ImageDraw.Draw(panel), ImageFont.load_default(14)
    near, far = _MARGIN, side - _MARGIN // 2
    across = np.linspace(near, far, len(energies))
    down = np.interp(energies, (energies.min(), energies.max()), (far - 20, 20))
    pen.line([(near, 10), (near, far), (far, far)], 120)
    pen.line(list(zip(across, down, strict=True)), 0, 3)
    for step, x in enumerate(across):
        pen.text((x, far + 6), str(step), 0, font, "ma")
    for index in (0, -1):
        pen.text((near - 6, down[index]), f"{energies[index]:,.0f}", 0, font, "rm")
    return panel
