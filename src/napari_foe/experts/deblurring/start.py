"""A Wiener filter with weights, free borders and a floor, as the start of a deconvolution.

It minimises ½ ‖W^½ (h ∗ x − y)‖² + ½ Σ_ω |x̂|² / spectrum for x ≥ floor, by the alternating direction
method of multipliers (Almeida and Figueiredo, IEEE Transactions on Image Processing 22, 2013). One
copy of h ∗ x fits the data and one of x keeps to the floor, which leaves a division in Fourier space
for x itself. A round costs no more than one blur and its adjoint, and the first is Wiener's filter.
Above all, this finds which pixels rest on the floor, which Gauss–Newton steps are slow to do.
"""

import numpy as np

from napari_foe._utils.hints import Flags, Values
from napari_foe.experts.deblurring.spectrum import PowerLaw
from napari_foe.physics.operators import fourier
from napari_foe.physics.operators.convolution import Convolution, transfer

_OVER_RELAXATION, _NEAR = np.float32(1.7), 12


def wiener_start(
    values: Values,
    weights: Values | Flags,
    blur: Convolution,
    law: PowerLaw,
    floor: Values | float,
    rounds: int,
) -> Values:
    """Return the scene of `blur` after these `rounds`. `values` are finite, with a typical σ of 1."""
    kernel, level = blur.kernel, values.mean()
    leading = values.ndim - kernel.ndim
    # The faint light that comes from far beyond one border may share pixels with that of the other.
    halves = [0] * leading + [side // 2 for side in kernel.shape]
    reach = [max(m, -(-h // 2), min(h, _NEAR)) for m, h in zip(blur.margins, halves, strict=True)]
    # The prior joins opposite borders, which must be far apart wherever the image has room for it.
    reach[-2:] = [
        max(r, min(_NEAR, n // 8)) for r, n in zip(reach[-2:], values.shape[-2:], strict=True)
    ]
    sizes = fourier.fast_shape(
        [n + 2 * r for n, r in zip(values.shape, reach, strict=True)][leading:]
    )
    whole = (*values.shape[:leading], *sizes)
    widths = [(r, size - n - r) for r, size, n in zip(reach, whole, values.shape, strict=True)]
    seen = tuple(slice(r, r + n) for r, n in zip(reach, values.shape, strict=True))
    passed = transfer(kernel, sizes)
    pull = np.float32(np.sum(kernel**2))
    share = 1 / (np.abs(passed) ** 2 + law.penalty(sizes) + pull)
    from_data, from_scene = passed.conj() * share, pull * share
    data, trust = (values - level).astype(np.float32), (weights / (weights + 1)).astype(np.float32)
    least = np.asarray(floor - level, np.float32)
    least = np.pad(least, widths, "edge") if least.ndim else least
    # Around the image, the data must look blurred, or its steps would ring.
    scene = np.pad(data, widths, "edge")
    blurred = fourier.filtered(scene, np.abs(passed) ** 2, sizes)
    blurred += np.pad(data - blurred[seen], widths, "linear_ramp")
    misfit, lift = np.zeros_like(blurred), np.zeros_like(blurred)
    for left in range(rounds, 0, -1):
        waves = from_data * fourier.transform(blurred - misfit, sizes)
        waves += from_scene * fourier.transform(scene - lift, sizes)
        if left > 1:
            blurred += (
                _OVER_RELAXATION * (fourier.inverse(waves * passed, sizes) - blurred) + misfit
            )
            misfit[seen] = trust * (blurred[seen] - data)
            blurred[seen] -= misfit[seen]
        free = fourier.inverse(waves, sizes)
        lift += scene + _OVER_RELAXATION * (free - scene) if left > 1 else free
        scene = np.maximum(lift, least)
        lift -= scene
    spans = zip(seen, blur.margins, strict=True)
    return np.asarray(scene[tuple(slice(s.start - m, s.stop + m) for s, m in spans)] + level)
