"""The `Settings` options that ``denoise`` and ``deconvolve`` share."""

import argparse
from dataclasses import fields, replace
from pathlib import Path

from napari_foe._utils.checks import positive
from napari_foe.experts.model_files import load_model
from napari_foe.noise.kinds import STRIPES
from napari_foe.noise.model import Noise
from napari_foe.pipeline.settings import HOT_PIXELS, LINE_SHIFTS, MOTIONS, PROBLEMS, Settings


def add_options(parser: argparse.ArgumentParser) -> None:
    """Add an option for each field of `Settings` that the command line can express."""
    add = parser.add_argument_group("settings").add_argument
    add("--settings", type=Path, help="a file saved by a widget; the options below override it")
    add("--method", choices=list(PROBLEMS), help=f"default: {Settings.method}")
    add("--model", help=f"a name or a file; default: {Settings.model}")
    add("--strength", type=float, help=f"above 1 smooths more; default: {Settings.strength}")
    add("--sigma", type=float, help="white noise of this standard deviation; default: estimated")
    add(
        "--linked-axes",
        type=_linked_axes,
        metavar="AXES",
        help="axes whose planes help one another: auto (the default), none, or numbers such as 0,1",
    )
    add("--motion", choices=MOTIONS, help="link planes along drift and flow; default: auto")
    add("--hot-pixels", choices=HOT_PIXELS, help=f"default: {Settings.hot_pixels}")
    add("--stripes", choices=(*STRIPES, "none"), help="remove such offsets; default: none")
    add("--line-shift", choices=LINE_SHIFTS, help="of a bidirectional scan; default: remove")
    add("--tile", type=int, help="the longest side of a tile")
    add("--dtype", help="the result's type; default: float32, or the input's for colour and PNG")


def chosen(options: argparse.Namespace) -> Settings:
    """Return the settings from the ``--settings`` file, overridden by the other options."""
    settings = Settings.load(options.settings) if options.settings else Settings()
    names = {field.name for field in fields(Settings)}
    given = {k: value for k, value in vars(options).items() if k in names and value is not None}
    if options.sigma is not None:
        given |= {"noise": Noise(positive("--sigma", options.sigma)), "frozen_on": None}
    if options.stripes == "none":
        given["stripes"] = None
    if options.method not in (None, settings.method):
        settings = replace(settings, solver=None, prior=None, linked_axes=Settings.linked_axes)
    settings = replace(settings, **given)
    if settings.method == "foe":
        load_model(settings.model)  # one message for a bad model, not one for each file
    elif options.model is not None:
        raise ValueError(f"--model is for --method foe, and {settings.method} has no model.")
    return settings


def _linked_axes(text: str) -> str | tuple[int, ...]:
    if text in ("auto", "none"):
        return () if text == "none" else text
    try:
        return tuple(int(axis) for axis in text.split(","))
    except ValueError:
        message = f"give auto, none, or numbers of axes such as 0 or 0,1, not {text!r}"
        raise argparse.ArgumentTypeError(message) from None
