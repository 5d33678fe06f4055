"""Set everything up, and run the tests, on a virtual display if need be. Arguments go to pytest."""

import os
import subprocess
import sys

from environment import PYTHON, ROOT, headless, prepare

prepare("all,test", windows=True)
display = ["xvfb-run", "-a", "-s", "-screen 0 1280x1024x24"] if headless() else []
workers = [] if sys.argv[1:] else ["-n", "logical", "--maxprocesses", "4", "--dist", "worksteal"]
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its threads would wait for the other workers
sys.exit(subprocess.call([*display, PYTHON, "-m", "pytest", *workers, *sys.argv[1:]], cwd=ROOT))
