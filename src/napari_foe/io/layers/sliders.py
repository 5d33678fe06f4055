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
    lowest: dict[str, dict[str, Any]] = {}
    for label in labels:
        having = [
            (levels[0].shape[at := stack.index(label)], {key: own[key][at] for key in _BY_AXIS})
            for (levels, own), stack in zip(layers, stacks, strict=True)
            if label in stack
        ]
        places = iter(_reachable(*zip(*having, strict=True)))
        for (_, own), stack in zip(layers, stacks, strict=True):
            if label in stack:
                at = stack.index(label)
                own["scale"][at], own["translate"][at] = next(places)
                place = {key: own[key][at] for key in _BY_AXIS}
                lowest[label] = min(lowest.get(label, place), place, key=lambda p: p["translate"])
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


def _reachable(sides: Sequence[int], places: Sequence[dict[str, Any]]) -> list[list[float]]:
    """Return each layer's scale and translation along a slider, changed only to reach the last plane."""
    steps, starts = (np.array([each[key] for each in places], float) for key in _BY_AXIS[:2])

    def beyond() -> Any:
        """Return by how many steps each layer's last plane lies beyond the slider's end."""
        ends = (starts + steps * np.subtract(sides, 1) - starts.min()) / np.abs(steps).min()
        return ends - int(ends.max())

    if beyond().max() >= 0.5:
        # With multiples of this power of two, napari's sums are exact.
        unit = 4 * np.spacing(np.max(np.abs(starts) + np.abs(steps) * sides))
        steps, starts = np.rint(steps / unit) * unit, np.rint(starts / unit) * unit
        shifts = np.where(beyond() >= 0.5, 1 - beyond(), 0) * np.abs(steps).min()
        starts += np.rint(shifts / unit) * unit
    return np.transpose([steps, starts]).tolist()  # type: ignore[no-any-return]
