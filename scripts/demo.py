"""Set everything up, and denoise a sample: in napari, or to a picture if there is no display."""

import subprocess
import sys

from environment import PYTHON, headless, prepare

prepare("all", windows=not headless())
sys.exit(subprocess.call([PYTHON, "-m", "napari_foe", "demo", *sys.argv[1:]]))
