"""The verdict on a denoising or a deconvolution: one sentence that a user can act on."""

from typing import NamedTuple

import numpy as np

from napari_foe._utils.hints import Doubles
from napari_foe.image import Image, Window, relative
from napari_foe.image.filling import fill_smoothly
from napari_foe.image.windows import middle, with_span
from napari_foe.physics.operators.convolution import mirrored_blur
from napari_foe.pipeline.checking.residual import Kind, flickers, holds_lines, kind_of
from napari_foe.pipeline.plan import Plan

#: The side of the square that is judged, and the number of planes that are compared.
_SIDE, _PLANES = 512, 4
_SENTENCES: dict[Kind, str] = {
    "good": "What was removed looks like noise, and no structure went with it.",
    "unchanged": "No noise was found, so nothing was removed; if you see noise, enter its σ.",
    "unsure": "The noise could not be told from fine texture, so little was removed; "
    "if you see noise, enter its σ.",
    "smoothed": "Real structure was removed along with the noise, so lower the strength.",
    "noisy": "Much of the noise is still there, so raise the strength if it hides what you need.",
    "dim": "The picture is fainter than its noise, so small shapes in the result may not be real; "
    "trust only those that you also see in other planes or exposures.",
}
_BLURRED: dict[Kind, str] = {
    "good": "Blurred again, the result matches the image to within its noise.",
    "smoothed": "Blurred again, the result does not match the image, so check the PSF or lower the "
    "strength.",
}


class Verdict(NamedTuple):
    """One sentence on a result, and whether it approves."""

    text: str
    is_good: bool = False


def judge(plan: Plan, result: Image, viewed: Window) -> Verdict:
    """Return the verdict on the middle of the `viewed` plane. Of colours, green is judged."""
    image, blur, colour = plan.image, plan.operator, int(plan.image.rgb)
    if any(plan.shape[axis] < image.shape[axis] for axis in blur.axes[:-2]):
        return Verdict("Only the result of a whole stack can be checked against its blur.")
    window, noise = middle(viewed, image.plane, _SIDE), plan.noises_of(viewed)[colour]
    raw = image.read(window)[..., colour]
    if min(raw.shape) < 16:
        return Verdict("This region is too small to check.")
    kind = kind_of(raw, explained := _explained(plan, result, window, colour), noise)
    if kind == "good" and not plan.settings.stripes:
        if noise.stripes:
            return Verdict(
                "Stripes are left in the result, so remove them unless the lines are real."
            )
        if holds_lines(raw - explained):
            return Verdict(
                "Straight structures were blurred along with the noise, so lower the strength."
            )
    for axis in image.linkable_axes if kind in ("good", "dim") and not blur.axes else ():
        span = plan.region[axis]
        if (first := min(window[axis].start, span.stop - _PLANES)) >= span.start:
            planes = with_span(window, axis, first, first + _PLANES)
            pair = image.read(planes, [axis]), result.read(relative(planes, plan.region), [axis])
            if flickers(*(pixels[..., colour] for pixels in pair)):
                return Verdict(
                    "The details change from plane to plane: unless the specimen really does, they "
                    f"are noise, so {_advice(plan, axis)}."
                )
    return Verdict((_SENTENCES | (_BLURRED if blur.axes else {}))[kind], kind == "good")


def _explained(plan: Plan, result: Image, window: Window, colour: int) -> Doubles:
    """Return what a `result` says that one colour of a plane's `window` would be without its noise."""
    axes, region, around = plan.operator.axes, plan.region, window
    if not axes:
        return result.read(relative(window, region))[..., colour]
    kernel = plan.operator.kernels[plan.image.channels_in(window)][colour]
    for axis, side in zip(axes, kernel.shape, strict=True):
        first, last = window[axis].start - side // 2, window[axis].stop + side // 2
        around = with_span(
            around, axis, max(first, region[axis].start), min(last, region[axis].stop)
        )
    sharp = result.read(relative(around, region), axes[:-2])[..., colour]
    again = mirrored_blur(fill_smoothly(sharp, np.isfinite(sharp)), kernel)
    again = again[tuple(relative(window, around)[axis] for axis in axes)]
    return np.asarray(again.reshape(again.shape[-2:]), float)


def _advice(plan: Plan, axis: int) -> str:
    if plan.settings.method != "foe":
        return "use Fields of Experts denoising, which links planes"
    return "raise the strength" if axis in plan.linked else "link the planes on the More tab"
