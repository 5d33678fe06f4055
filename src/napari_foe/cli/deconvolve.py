"""``napari-foe deconvolve``."""

import argparse
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from napari_foe.cli import batch, settings
from napari_foe.optics.beads import psf_from_beads
from napari_foe.optics.model import PSF, voxel_sizes
from napari_foe.optics.optics import KINDS, Optics
from napari_foe.pipeline.methods import check_settings

if TYPE_CHECKING:
    from napari_foe.batch.psfs import Source


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its `parser`."""
    batch.add_options(parser)
    add = parser.add_argument_group(
        "the PSF",
        "Give --psf or --beads. Without them it is computed from the optics, where the options go "
        "before each image's metadata. A list such as 460,520 has a value for each channel.",
    ).add_argument
    add("--psf", type=Path, action="append", metavar="FILE", help="once, or once for each channel")
    add("--beads", type=Path, action="append", metavar="FILE", help="an image of beads; likewise")
    add("--bead-diameter", type=float, metavar="UM", help="in µm; takes out the beads' own size")
    add("--microscope", dest="kind", choices=KINDS)
    add("--na", dest="numerical_aperture", type=float, metavar="NA", help="the numerical aperture")
    add("--wavelength", type=_numbers, metavar="NM", help="of the emitted light, in nm")
    add("--refractive-index", type=float, metavar="N", help="of the immersion: 1.515 for oil")
    add("--excitation", type=_numbers, metavar="NM", help="the laser's wavelength, in nm")
    add("--pinhole", type=_numbers, metavar="AU", help="in Airy units, if there is one")
    add("--specimen-index", type=float, metavar="N", help="its refractive index: 1.33 for water")
    add("--depth", type=float, metavar="UM", help="of the stack beyond the coverslip, in µm")
    add("--sheet", type=float, metavar="UM", help="a light sheet's thickness, in µm")
    add("--pinhole-spacing", type=float, metavar="N", help="a disk's, in diameters; default: 5")
    add(
        "--voxel-size",
        type=_numbers,
        metavar="Z,Y,X",
        help="the images', in µm; default: their own",
    )
    settings.add_options(parser)
    parser.add_argument(
        "--iterations", type=int, metavar="N", help="of richardson-lucy; default: 30"
    )
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> int:
    from napari_foe.batch.psfs import blurred_plan

    check_settings(chosen := settings.chosen(options).with_iterations(options.iterations), True)
    return batch.run(options, chosen, partial(blurred_plan, _source(options)))


def _source(options: argparse.Namespace) -> "Source":
    from napari_foe.batch.psfs import OpticsRequest
    from napari_foe.io.psf import load_psf

    optics = {field.name: getattr(options, field.name) for field in fields(Optics)}
    computed = any(value is not None for value in optics.values())
    if bool(options.psf) + bool(options.beads) + computed > 1:
        raise ValueError("Give --psf, --beads or the optics, but only one of them.")
    if options.bead_diameter is not None and not options.beads:
        raise ValueError("--bead-diameter is for --beads.")
    spacing = options.voxel_size and voxel_sizes(options.voxel_size)
    if not (paths := options.psf or options.beads):
        return OpticsRequest(optics, spacing)
    if spacing:
        raise ValueError(
            "--voxel-size is for a PSF that is computed. One from a file is resampled only if both "
            "files say how large their voxels are."
        )
    psfs: list[PSF] = []
    for path in paths:
        loaded = load_psf(path)
        psfs += [loaded] if isinstance(loaded, PSF) else loaded
    if options.beads:
        return [psf_from_beads(each, diameter=options.bead_diameter or 0.0) for each in psfs]
    return psfs


def _numbers(text: str) -> list[float]:
    try:
        return [float(number) for number in text.split(",")]
    except ValueError:
        message = f"give numbers with commas between them, such as 460,520, not {text!r}"
        raise argparse.ArgumentTypeError(message) from None
