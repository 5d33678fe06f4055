"""The verdict on a denoised plane, and on how it goes with the planes next to it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_foe.image import Image, Window, relative
from napari_foe.image.axes import UNRELATED
from napari_foe.image.windows import with_span
from napari_foe.pipeline.check import judge
from napari_foe.pipeline.plan import Plan
from napari_foe.widgets.common.scope import middle

#: The side of the square that is judged, and the number of planes that are compared.
JUDGED_SIDE, _PLANES = 512, 4
#: A result flickers if this share of its variance is new in every plane. It is not fitted.
_FLICKER = 0.15
#: What was removed holds lines if they make up this share of its variance. It is not fitted.
_LINES = 0.02


class Verdict(NamedTuple):
    """One sentence on a result, and whether it approves."""

    text: str
    is_good: bool = False


def judge_denoising(plan: Plan, result: Image, viewed: Window) -> Verdict:
    """Return the verdict on the middle of the `viewed` plane. Of colours, green is judged."""
    image, region, colour = plan.image, plan.region, int(plan.image.rgb)

    def pair(window: Window, along: tuple[int, ...] = ()) -> list[NDArray[np.float64]]:
        both = image.read(window, along), result.read(relative(window, region), along)
        return [pixels[..., colour] for pixels in both]

    window = middle(viewed, image.plane, JUDGED_SIDE)
    raw, denoised = pair(window)
    if min(raw.shape) < 16:
        return Verdict("This region is too small to check.")
    kind, sentence = judge(raw, denoised, noise := plan.noises_of(viewed)[colour])
    if kind == "good" and noise.stripes and not plan.settings.stripes:
        return Verdict("Stripes are left in the result, so remove them unless the lines are real.")
    if kind == "good" and not plan.settings.stripes and holds_lines(raw - denoised):
        return Verdict(
            "Straight structures were blurred along with the noise, so lower the strength."
        )
    related = [axis for axis in image.stack_axes if image.axes[axis] not in UNRELATED]
    for axis in related if kind in ("good", "dim") else ():
        span = region[axis]
        first = min(window[axis].start, span.stop - _PLANES)
        if first >= span.start:
            planes = with_span(window, axis, first, first + _PLANES)
            if flickers(*pair(planes, (axis,))):
                return Verdict(
                    "The details change from plane to plane: unless the specimen really does, they "
                    f"are noise, so {_advice(plan, axis)}."
                )
    return Verdict(sentence, kind == "good")


def _advice(plan: Plan, axis: int) -> str:
    if plan.settings.method != "foe":
        return "use Fields of Experts denoising, which links planes"
    return "raise the strength" if axis in plan.linked else "link the planes on the More tab"


def holds_lines(removed: NDArray[np.float64]) -> bool:
    """Return whether what was `removed` has a profile that runs along all rows or all columns.

    `judge` passes over that, since it may be a camera's stripes. But those are one pixel wide, so,
    like noise, they drop out of the product of the two halves' profiles if one is shifted by a pixel.
    """
    known = removed[np.isfinite(removed)]
    values = np.nan_to_num(removed.clip(*np.percentile(known, [0.1, 99.9])) - known.mean())
    for lines in (values, values.T):
        first, second = (half.mean(axis=0) - half.mean() for half in np.array_split(lines, 2))
        shared = np.mean(first[1:] * second[:-1] + first[:-1] * second[1:]) / 2
        error = first.std() * second.std() / np.sqrt(2 * len(first))
        if shared > _LINES * values.var() + 3 * error:
            return True
    return False


def flickers(raw: NDArray[np.float64], result: NDArray[np.float64]) -> bool:
    """Return whether planes that show one scene differ as left-over noise would make them.

    A real change grows with the distance between planes, and noise does not. So the mean square
    difference, continued to a distance of 0, is twice the variance that is new in each plane. If that
    is nearly all the variance, or more than the noise had, the planes show different things.
    """
    with np.errstate(all="ignore"):
        known = np.isfinite(raw - result).all(axis=0)
        if not known.any():
            return False
        values = result[:, known] - result[:, known].mean(axis=1, keepdims=True)
        near, far = (np.mean((values[lag:] - values[:-lag]) ** 2) / 2 for lag in (1, 2))
        new, total, removed = 2 * near - far, values.var(), np.mean((raw - result)[:, known] ** 2)
    return bool(max(_FLICKER * total, 0.01 * removed) < new < min(0.9 * total, removed))
