"""The ``napari-foe`` command. Each subcommand has a module with a ``configure`` function."""

import argparse
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module

from napari_foe import __version__
from napari_foe._utils.memory import share_one_heap

#: Subcommands are imported lazily, because each takes seconds to import.
_COMMANDS = {
    "denoise": "denoise files, folders or globs",
    "deconvolve": "remove blur and noise, given a PSF or the optics",
    "train": "fit a model to a folder of images",
    "demo": "denoise a sample: in napari, or to a picture",
}


class _Terminated(KeyboardInterrupt):
    """SIGTERM, which a cluster sends before it kills a job. It is handled as Ctrl-C is."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    if arguments is None:  # run as a program, not called from Python
        share_one_heap()
    parser = argparse.ArgumentParser(prog="napari-foe", description="Denoise images.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True)
    argv = sys.argv[1:] if arguments is None else arguments
    for name, purpose in _COMMANDS.items():
        command = commands.add_parser(name, help=purpose)
        if name in argv[:1]:
            import_module(f"napari_foe.cli.{name}").configure(command)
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
