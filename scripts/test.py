"""Set everything up, and run the tests, on a virtual display if need be. Arguments go to pytest."""

import subprocess
import sys

from environment import PYTHON, ROOT, headless, prepare

prepare("all,test", windows=True)
display = ["xvfb-run", "-a", "-s", "-screen 0 1280x1024x24"] if headless() else []
sys.exit(subprocess.call([*display, PYTHON, "-m", "pytest", *sys.argv[1:]], cwd=ROOT))
