"""What the shipped models learn from: open photographs, micrographs and stacks, and simulations."""

from pathlib import Path

import imageio.v3 as imageio
import numpy as np
import tifffile
from scipy import ndimage

from napari_foe.training.simulator.examples import Simulator
from napari_foe.training.simulator.pictures import Pictures

DESCRIPTION = (
    "66 photographs, 184 micrographs and four z-stacks under open licences, which the model card "
    "credits; simulated specimens, movies and detectors"
)


def greys(folder: Path) -> list[np.ndarray]:
    images = (imageio.imread(path) for path in sorted(folder.glob("*.png")))
    return [each[..., :3] @ [0.299, 0.587, 0.114] if each.ndim == 3 else each for each in images]


def real_stacks(data: Path) -> list[np.ndarray]:
    """Return each channel of the z-stacks, slightly blurred to quieten its own noise."""
    stacks = []
    for path in sorted((data / "stacks" / "train").glob("xyz*")):
        pixels = tifffile.imread(path).astype(np.float32)
        for stack in pixels.swapaxes(0, 1) if pixels.ndim == 4 else [pixels]:
            stacks.append(ndimage.gaussian_filter(stack, (0.3, 0.7, 0.7)))
    return stacks + [stack.swapaxes(0, 1) for stack in stacks if len(stack) >= 40]


def simulator(data: Path, stacks: bool) -> Simulator:
    """Return the simulator of planes, or that of `stacks`."""
    photographs = Pictures(greys(data / "open"), (0.4, 1.15), photographs=True)
    micrographs = Pictures(greys(data / "micrographs"), (0.6, 3.0))
    if not stacks:
        return Simulator({photographs: 40, micrographs: 23}, specimens=25, blanks=12)
    volumes = Pictures(real_stacks(data), (0.45, 1.3))
    return Simulator({photographs: 9, micrographs: 13, volumes: 10}, specimens=46, blanks=28)
