"""The functions that say how far a result can be trusted."""

from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from napari_foe.check.outcome import Check
from napari_foe.image import Image
from napari_foe.image.arrays import Array, as_array, is_dask, split_masked
from napari_foe.optics.matching import PSFs
from napari_foe.pipeline.api import plan_for
from napari_foe.pipeline.error_map import ErrorPlan
from napari_foe.pipeline.inspection import inspected


def check(
    image: Array | ArrayLike, result: Array | ArrayLike, psf: PSFs | None = None, **options: Any
) -> Check:
    """Test a `result`, of any program, against the raw `image` from which it was made.

    Parameters
    ----------
    result
        In the image's units, and of its shape or that of the `region`.
    psf
        The microscope's blur, if the result is a deconvolution.
    **options
        Those of `denoise` or `deconvolve`, such as `channel_axis` or `stripes`.

    Returns
    -------
    Check
        Its `verdict` is "passed", "failed" or "unchanged". `print` says what was lost or invented and
        where, or else from what size a loss would have been found, and what to do next.

    Examples
    --------
    >>> import numpy as np
    >>> import napari_foe as foe
    >>> image = np.random.default_rng(0).normal(100, 10, (96, 96))
    >>> image[40:43, 60:63] += 80
    >>> foe.check(image, foe.denoise(image)).verdict
    'passed'
    >>> foe.check(image, image).verdict
    'unchanged'
    >>> finding = foe.check(image, np.full(image.shape, 100)).findings[0]
    >>> finding.kind, finding.place
    ('lost', (41, 61))
    """
    plan, pixels = (
        plan_for(image, psf, **options),
        as_array("result", result.data if isinstance(result, Image) else split_masked(result)[0]),
    )
    if tuple(pixels.shape) != plan.shape:
        raise ValueError(f"result must have the shape {plan.shape}, not {tuple(pixels.shape)}.")
    plan.dtype = np.dtype(pixels.dtype)
    return inspected(plan, Image(pixels, plan.image.axes, rgb=plan.image.rgb))


def estimate_error(image: Array | ArrayLike, psf: PSFs | None = None, **options: Any) -> np.ndarray:
    """Return the expected error of each pixel of `denoise` or, with a `psf`, of `deconvolve`.

    The error is a root mean square, in the image's units. It takes about three times as long as the
    result, and a Dask array gives a lazy one. The `options` are those of the two functions.

    Examples
    --------
    >>> import numpy as np
    >>> import napari_foe as foe
    >>> truth = np.kron([[50, 150], [150, 50]], np.ones((48, 48)))
    >>> error = foe.estimate_error(np.random.default_rng(0).normal(truth, 20))
    >>> print(error[48].mean() > 2 * error[24, :40].mean())
    True
    """
    plan = ErrorPlan(plan_for(image, psf, **options))
    if is_dask(plan.image.data):
        from napari_foe.pipeline.lazy import lazy_result

        return cast(np.ndarray, lazy_result(plan))
    return plan.run()
