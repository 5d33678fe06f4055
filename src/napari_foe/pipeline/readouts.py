"""A result beside its raw data, plane by plane, so that a caller can stop between the planes."""

from collections.abc import Iterator, Sequence

import numpy as np

from napari_foe._utils.hints import Flags
from napari_foe.image import Image, Window, relative
from napari_foe.image.windows import with_span
from napari_foe.pipeline.plan import Plan


def means_along(
    plan: Plan, results: Sequence[Image], axis: int, window: Window, inside: Flags
) -> Iterator[list[float]]:
    """Yield the means of the raw data and of the `results` `inside` a `window`, plane by plane."""
    for step in range(plan.region[axis].start, plan.region[axis].stop):
        plane = with_span(window, axis, step, step + 1)
        read = (
            plan.image.read(plane),
            *(each.read(relative(plane, plan.region)) for each in results),
        )
        known = [values[inside][np.isfinite(values[inside])] for values in read]
        yield [values.mean() if values.size else np.nan for values in known]


def subtract(plan: Plan, result: Image, region: Window, out: np.ndarray) -> Iterator[None]:
    """Write the raw data of a `region`, less the `result`, to `out`."""
    for plane in plan.image.planes(region):
        kept = result.read(relative(plane, plan.region))
        with np.errstate(over="ignore"):
            removed = np.nan_to_num(plan.image.read(plane) - kept)
            plan.image.arranged(out[relative(plane, region)])[...] = removed
        yield None
