"""The verdict on a deconvolution: blurred again, a result should be the input less its noise."""

import numpy as np
from scipy.ndimage import uniform_filter

from napari_foe.image import Image, Window, relative
from napari_foe.image.filling import fill_smoothly
from napari_foe.image.windows import with_span
from napari_foe.physics.operators.convolution import mirrored_blur
from napari_foe.physics.psf.matching import blurred_axes, kernel_for
from napari_foe.pipeline.deconvolution.plan import DeconvolutionPlan
from napari_foe.widgets.common.scope import middle
from napari_foe.widgets.denoise.verdict import Verdict

_SIDE = 256
#: A result misfits if the input differs from it, blurred again, by this many times the noise: overall,
#: or in the mean of one small patch in a hundred. It is not fitted.
_MISFIT = 1.5


def judge_deconvolution(plan: DeconvolutionPlan, result: Image, viewed: Window) -> Verdict:
    """Return the verdict on the middle of the `viewed` plane."""
    if plan.warnings:
        return Verdict(plan.warnings[0])
    image, region, colour = plan.image, plan.region, int(plan.image.rgb)
    channel = (
        colour if image.rgb or image.channel_axis is None else viewed[image.channel_axis].start
    )
    axes, kernel = blurred_axes(image, plan.psfs[channel]), kernel_for(image, plan.psfs[channel])
    window = around = middle(viewed, image.plane, _SIDE)
    for axis, side in zip(axes, kernel.shape, strict=True):
        first, last = window[axis].start - side // 2, window[axis].stop + side // 2
        around = with_span(
            around, axis, max(first, region[axis].start), min(last, region[axis].stop)
        )
    depth = axes[:-2]
    if any(plan.shape[axis] < image.shape[axis] for axis in depth):
        return Verdict("Only the result of a whole stack can be checked against its blur.")
    sharp = result.read(relative(around, region), depth)[..., colour]
    again = mirrored_blur(fill_smoothly(sharp, np.isfinite(sharp)), kernel)
    raw, noise = image.read(window)[..., colour], plan.noises_of(viewed)[colour]
    again = again[tuple(relative(window, around)[axis] for axis in axes)].reshape(raw.shape)
    with np.errstate(all="ignore"):
        misfit = np.nan_to_num((raw - again) / np.sqrt(noise.variance(again))).clip(-5, 5)
    if (
        np.mean(misfit**2) > _MISFIT**2
        or np.mean(np.abs(uniform_filter(misfit, 3)) > _MISFIT) > 0.01
    ):
        return Verdict(
            "Blurred again, the result does not match the image, so check the PSF or lower the strength."
        )
    return Verdict("Blurred again, the result matches the image to within its noise.", True)
