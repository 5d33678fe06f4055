"""The ``napari-foe`` command. Each of its commands has a module with a ``configure`` function."""

import argparse
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from napari_foe import __version__
from napari_foe.cli import deconvolve, denoise, train


class _Terminated(KeyboardInterrupt):
    """SIGTERM, which a cluster sends before it kills a job. It is handled as Ctrl-C is."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    parser = argparse.ArgumentParser(prog="napari-foe", description="Denoise images.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True)
    for name, configure, purpose in (
        ("denoise", denoise.configure, "denoise files, folders or globs"),
        ("deconvolve", deconvolve.configure, "remove blur and noise, given a PSF or the optics"),
        ("train", train.configure, "fit a model to a folder of images"),
        ("demo", _configure_demo, "denoise a sample: in napari, or to a picture"),
    ):
        configure(commands.add_parser(name, help=purpose))
    options = parser.parse_args(arguments)
    try:
        with _stopping_on_sigterm():
            return int(options.run(options))
    except (ValueError, TypeError, OSError, ImportError) as error:
        print(f"napari-foe: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt as interruption:
        print("napari-foe: stopped. The same command goes on from here.", file=sys.stderr)
        return 143 if isinstance(interruption, _Terminated) else 130


@contextmanager
def _stopping_on_sigterm() -> Iterator[None]:
    def stop(*_: object) -> None:
        raise _Terminated

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


def _configure_demo(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--picture", type=Path, help="write this PNG instead of opening napari")
    parser.set_defaults(run=_demo)


def _demo(options: argparse.Namespace) -> int:
    from napari_foe.cli import demo

    if options.picture is None and demo.has_display():
        demo.show()
    else:
        print(f"Wrote {demo.draw(options.picture)}")
    return 0
