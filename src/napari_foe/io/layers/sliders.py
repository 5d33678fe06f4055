"""Placing the layers of one file so that napari's sliders mean the same in all, and reach every plane.

napari matches the axes of layers from the last, whatever they are called. A slider steps from the
lowest plane of any layer by the smallest step, and rounds its number of steps down.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

#: A layer's levels, and its settings.
Shown = tuple[list[Any], dict[str, Any]]
_BY_AXIS = ("scale", "translate", "units")


def align(layers: Sequence[Shown]) -> None:
    """Give the `layers` the same axes in the same places, and put their planes on the sliders' steps."""
    stacks = [own["axis_labels"][:-2] for _, own in layers]
    # An axis that few layers have comes first, where napari shows the others at all of its steps.
    counts = Counter(label for stack in sorted(stacks, key=len, reverse=True) for label in stack)
    labels = sorted(counts, key=counts.__getitem__)
    lowest = {label: _fit_to_slider(layers, label) for label in labels}
    for (levels, own), stack in zip(layers, stacks, strict=True):
        wanted = labels[min(map(labels.index, stack), default=len(labels)) :]
        order = [stack.index(label) for label in wanted if label in stack]
        order += range(len(stack), levels[0].ndim)
        added = tuple(slice(None) if label in stack else None for label in wanted)
        levels[:] = [level.transpose(order)[added] for level in levels]
        for key in _BY_AXIS:
            kept = dict(zip(stack, own[key], strict=False))
            own[key] = [kept.get(label, lowest[label][key]) for label in wanted] + own[key][-2:]
        plane = own["axis_labels"][-2:]
        own["axis_labels"] = ["" if label in plane else label for label in wanted] + plane


def _fit_to_slider(layers: Sequence[Shown], label: str) -> dict[str, Any]:
    """Move layers along an axis if their last plane is out of reach. Return the lowest one's place."""
    having = [
        (levels[0].shape, own, own["axis_labels"].index(label))
        for levels, own in layers
        if label in own["axis_labels"][:-2]
    ]
    places = [(shape[at], own["scale"][at], own["translate"][at]) for shape, own, at in having]
    sides, steps, starts = np.transpose(places)

    def beyond() -> Any:
        """Return by how many steps each layer's last plane lies beyond the slider's end."""
        ends = (starts + steps * (sides - 1) - starts.min()) / np.abs(steps).min()
        return ends - int(ends.max())

    if beyond().max() >= 0.5:
        # With multiples of this power of two, napari's sums are exact.
        unit = 4 * np.spacing(np.max(np.abs(starts) + np.abs(steps) * sides))
        steps, starts = np.rint(steps / unit) * unit, np.rint(starts / unit) * unit
        shifts = np.where(beyond() >= 0.5, 1 - beyond(), 0) * np.abs(steps).min()
        starts += np.rint(shifts / unit) * unit
        for (_, own, at), step, start in zip(having, steps, starts, strict=True):
            own["scale"][at], own["translate"][at] = float(step), float(start)
    _, own, at = having[int(starts.argmin())]
    return {key: own[key][at] for key in _BY_AXIS}
