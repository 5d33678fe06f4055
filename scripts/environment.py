"""The set-up that ``demo.py`` and ``test.py`` share. It needs nothing but Python."""

import ctypes.util
import hashlib
import importlib.util
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
FOLDER = ROOT / ".venv"
PYTHON = FOLDER / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

#: The libraries that Qt and OpenGL load, with their packages on Debian and Ubuntu.
_LIBRARIES = {
    "EGL": "libegl1",
    "GL": "libgl1",
    "GLX_mesa": "libglx-mesa0",
    "dbus-1": "libdbus-1-3",
    "fontconfig": "libfontconfig1",
    "glib-2.0": "libglib2.0-0",
    "xcb-cursor": "libxcb-cursor0",
    "xcb-icccm": "libxcb-icccm4",
    "xcb-keysyms": "libxcb-keysyms1",
    "xcb-shape": "libxcb-shape0",
    "xcb-xinerama": "libxcb-xinerama0",
    "xkbcommon-x11": "libxkbcommon-x11-0",
}
_PROGRAMS = {"xvfb-run": "xvfb", "xauth": "xauth"}


def headless() -> bool:
    """Return whether this is Linux with no display."""
    return sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


def prepare(extras: str, windows: bool) -> None:
    """Install the package with `extras` in ``.venv`` and, for `windows`, what Qt needs."""
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("napari-foe needs Python 3.11 or later.")
    if shutil.which("apt-get"):
        _install_system_packages(_missing(windows))
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)).hexdigest()
    stamp = FOLDER / f"installed-{extras}-{wanted[:12]}"
    if not stamp.exists():
        print(f"Installing into {FOLDER}. This takes a few minutes, once.", flush=True)
        if not shutil.which("pip", path=str(PYTHON.parent)):
            venv.create(FOLDER, symlinks=os.name != "nt", with_pip=True)
        subprocess.run(
            [PYTHON, "-m", "pip", "install", "-q", "-e", f".[{extras}]"], cwd=ROOT, check=True
        )
        stamp.touch()


def _missing(windows: bool) -> list[str]:
    packages = [] if importlib.util.find_spec("ensurepip") else ["python3-venv"]
    if windows:
        packages += [name for key, name in _LIBRARIES.items() if not ctypes.util.find_library(key)]
    if windows and headless():
        packages += [name for key, name in _PROGRAMS.items() if not shutil.which(key)]
    return packages


def _install_system_packages(packages: list[str]) -> None:
    if packages and os.geteuid() != 0:
        sys.exit(f"Run this first: sudo apt-get install {' '.join(packages)}")
    if packages:
        quiet = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
        for command in (["update"], ["install", "-y", *packages]):
            subprocess.run(["apt-get", "-qq", *command], env=quiet, check=True)
