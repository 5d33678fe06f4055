"""Whether an image's voxels are small enough for its PSF."""

import numpy as np

from napari_foe.optics.model import PSF
from napari_foe.optics.optics import Optics

#: At the Nyquist rate a PSF's FWHM is about two voxels. Below this, much is lost.
_MIN_FWHM = 1.6


def widths_of(psf: PSF) -> list[float]:
    """Return the full width at half maximum along each axis through the peak, in voxels."""
    kernel, widths = psf.kernel, []
    peak = tuple(map(int, np.unravel_index(kernel.argmax(), kernel.shape)))
    for axis, at in enumerate(peak):
        line = np.pad(
            np.moveaxis(kernel, axis, -1)[peak[:axis] + peak[axis + 1 :]] / kernel[peak], 1
        )
        width = 0.0
        for side in (line[at + 1 :], line[at + 1 :: -1]):
            below = int(np.argmax(side < 0.5))
            width += below - (0.5 - side[below]) / (side[below - 1] - side[below])
        widths.append(width)
    return widths


def sampling_note(*psfs: PSF) -> str | None:
    """Return a warning for the first of the `psfs` that is undersampled, or else None."""
    return next(filter(None, map(_note, psfs)), None)


def nyquist_note(*psfs: PSF) -> str:
    """Return the voxel size of computed `psfs` beside their Nyquist size, or an empty string."""
    needs = [Optics(**psf.origin["optics"]).nyquist for psf in psfs if "optics" in psf.origin]
    if not (needs and (sizes := psfs[0].spacing)):
        return ""
    along, across = np.min(needs, axis=0)
    needed = " × ".join(f"{size:.2g}" for size in (along, across, across)[-len(sizes) :])
    return f"Voxel {' × '.join(f'{size:.2g}' for size in sizes)} µm; Nyquist {needed}."


def _note(psf: PSF) -> str | None:
    *depth, height, width = widths_of(psf)
    named = dict(zip(("in the plane", "along z"), (min(height, width), *depth), strict=False))
    if not (coarse := {name: size for name, size in named.items() if size < _MIN_FWHM}):
        return None
    sizes = " and ".join(f"{size:.1f}" for size in coarse.values())
    return (
        f"Sampled too coarsely {' and '.join(coarse)}: the PSF is {sizes} voxels wide, and should "
        "be 2. Haze is still removed, but fine detail gains little: for more, record with smaller "
        "voxels."
    )
