"""``napari-foe denoise``."""

import argparse

from napari_foe.cli import batch, settings
from napari_foe.pipeline.plan import Plan


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its `parser`."""
    batch.add_options(parser)
    settings.add_options(parser)
    parser.set_defaults(run=lambda options: batch.run(options, settings.chosen(options), Plan))
