"""Aligning one file's layers, so that they share napari's sliders and every plane is reachable.

napari right-aligns the axes of layers, whatever their labels. A slider starts at the lowest
plane of any layer, moves by the smallest scale, and rounds its number of steps down.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

#: A layer's multiscale levels, and its keyword arguments.
Shown = tuple[list[Any], dict[str, Any]]
_PER_AXIS_KEYS = ("scale", "translate", "units")


def align(layers: Sequence[Shown]) -> None:
    """Give `layers` a common axis order, and snap their planes to the sliders' steps, in place."""
    stacks = [own["axis_labels"][:-2] for _, own in layers]
    # The rarest axis comes first, so that napari broadcasts the other layers along it.
    counts = Counter(label for stack in sorted(stacks, key=len, reverse=True) for label in stack)
    labels = sorted(counts, key=counts.__getitem__)
    lowest = {label: _fit_to_slider(layers, label) for label in labels}
    for (levels, own), stack in zip(layers, stacks, strict=True):
        wanted = labels[min(map(labels.index, stack), default=len(labels)) :]
        order = [stack.index(label) for label in wanted if label in stack]
        order += range(len(stack), levels[0].ndim)
        added = tuple(slice(None) if label in stack else None for label in wanted)
        levels[:] = [level.transpose(order)[added] for level in levels]
        for key in _PER_AXIS_KEYS:
            kept = dict(zip(stack, own[key], strict=False))
            own[key] = [kept.get(label, lowest[label][key]) for label in wanted] + own[key][-2:]
        plane = own["axis_labels"][-2:]
        own["axis_labels"] = ["" if label in plane else label for label in wanted] + plane


def _fit_to_slider(layers: Sequence[Shown], label: str) -> dict[str, Any]:
    """Shift layers whose last plane is unreachable. Return the lowest layer's calibration."""
    with_axis = [
        (levels[0].shape, own, own["axis_labels"].index(label))
        for levels, own in layers
        if label in own["axis_labels"][:-2]
    ]
    extents = [(shape[at], own["scale"][at], own["translate"][at]) for shape, own, at in with_axis]
    sides, steps, starts = np.transpose(extents)

    def overshoot() -> Any:
        """Return by how many steps each layer's last plane lies beyond the slider's end."""
        ends = (starts + steps * (sides - 1) - starts.min()) / np.abs(steps).min()
        return ends - int(ends.max())

    if overshoot().max() >= 0.5:
        # Multiples of this power of two add up without rounding error.
        quantum = 4 * np.spacing(np.max(np.abs(starts) + np.abs(steps) * sides))
        steps, starts = np.rint(steps / quantum) * quantum, np.rint(starts / quantum) * quantum
        shifts = np.where(overshoot() >= 0.5, 1 - overshoot(), 0) * np.abs(steps).min()
        starts += np.rint(shifts / quantum) * quantum
        for (_, own, at), step, start in zip(with_axis, steps, starts, strict=True):
            own["scale"][at], own["translate"][at] = float(step), float(start)
    _, own, at = with_axis[int(starts.argmin())]
    return {key: own[key][at] for key in _PER_AXIS_KEYS}
