"""The samples around a spot or a patch, and the background that its surroundings imply."""

from functools import lru_cache

import numpy as np

from napari_foe._utils.hints import Singles
from napari_foe.physics.probes.outlines import Family, places_of

#: In widths of its probe: a feature's likely radius, and where its surroundings begin.
_RADIUS, _RING = 1.5, 3.0
#: No probe is more than so many samples wide.
_SAMPLES = 4
#: The least width of an edge, in samples and in widths of the probe. A harder one would show.
_HARD = 0.4, 0.6
_COSTS = np.array([4, 1.5, 16])
#: The surroundings of a feature count only if they are this share of the samples.
_ENOUGH = 0.3


@lru_cache(64)
def _splines(side: int, count: int) -> Singles:
    """Return `count` orthonormal columns, which span the broken lines with as many even knots."""
    knots = (np.arange(count) + 0.5) * side / count - 0.5
    tents = np.transpose([np.interp(np.arange(side), knots, each) for each in np.eye(count)])
    left, _, right = np.linalg.svd(tents, full_matrices=False)
    return np.asarray(left @ right, np.float32)


class Zone:
    """The samples of a window with these `sides`, around a probe of a `width` at the pixel `middle`.

    A wide probe has fewer samples than pixels. Their noise is as strong and as white.
    """

    def __init__(self, width: float, sides: tuple[int, ...], middle: tuple[int, ...]) -> None:
        pitch = max(width / _SAMPLES, 1)
        self._counts = counts = [max(round(side / pitch), 1) for side in sides]
        self._bases = list(map(_splines, sides, counts)) if pitch > 1 else []
        axes = (
            ((np.arange(count) + 0.5) * side / count - 0.5 - at) / pitch
            for count, side, at in zip(counts, sides, middle, strict=True)
        )
        down, across = (each.ravel() for each in np.meshgrid(*axes, indexing="ij"))
        away, width = np.hypot(down, across), width / pitch
        start = np.array([0, 0, _RADIUS * width, _RADIUS * width, 0, 0.5, 1])
        self.family = Family(
            places_of(down, across), start, max(_HARD[0], _HARD[1] * width), _COSTS
        )
        #: The probe itself, with norm 1.
        self.probe = np.exp(-((away / width) ** 2) / 2).astype(np.float32)
        self.probe /= np.linalg.norm(self.probe)
        outside = away > max(_RING * width, 1.5)
        outside &= outside.mean() >= _ENOUGH
        self._ring = (outside / max(outside.sum(), 1)).astype(np.float32)
        y, x = down / away.max(initial=1), across / away.max(initial=1)
        self._curves = np.array([np.ones_like(y), y, x, y * y, y * x, x * x], np.float32)
        self._fit = np.linalg.pinv(self._curves * outside, 1e-3)

    def sampled(self, planes: Singles) -> Singles:
        """Return the samples of each of the window's `planes`, as a row."""
        if self._bases:
            planes = self._bases[0].T @ (planes @ self._bases[1])
        return planes.reshape(len(planes), -1)

    def spread(self, samples: Singles) -> Singles:
        """Return the planes that have these `samples`, and nothing finer."""
        planes = samples.reshape(-1, *self._counts)
        return self._bases[0] @ planes @ self._bases[1].T if self._bases else planes

    def levelled(self, samples: Singles) -> Singles:
        """Return the `samples` of each plane less the mean of the surroundings."""
        return np.asarray(samples - (samples @ self._ring)[:, None])

    def flattened(self, samples: Singles) -> Singles:
        """Return the `samples` of each plane less the quadratic that fits the surroundings."""
        return np.asarray(samples - samples @ self._fit @ self._curves)


#: Away from the borders, all probes of one width have the same zone.
zone_of = lru_cache(256)(Zone)
