"""Check an installed napari-foe. Run it with the Python of a clean environment."""

import subprocess
import sys
from importlib.metadata import metadata
from pathlib import Path

import numpy as np
from npe2 import PluginManager

import napari_foe as foe

assert Path(foe.__file__).is_relative_to(sys.prefix), f"{foe.__file__} is not the installed copy"
plugins = PluginManager.instance()
plugins.discover()
assert len(plugins.get_manifest("napari-foe").contributions.widgets) == 4
command = [Path(sys.executable).with_name("npe2"), "validate", "napari-foe", "--imports"]
report = subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout
assert "valid!" in report, report
page = metadata("napari-foe").get_payload()
assert "denois" in page and "](" not in page.replace("](https://", ""), "a relative link is left"
noisy = np.random.default_rng(0).normal(100, 10, (64, 64))
for method in ("foe", "split-moves"):
    assert foe.denoise(noisy, method=method).std() < 3, method
print(f"napari-foe {foe.__version__} is found by napari, and both methods run.")
