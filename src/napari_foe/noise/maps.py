"""Numbers that vary over an image: coarse maps of its noise, and a camera's calibration."""

import hashlib
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from napari_foe._utils.checks import frozen, real_array
from napari_foe._utils.hints import Doubles

#: A brief record holds maps up to this size, which includes any that `estimate_noise` makes.
_MAX_BRIEF_SIZE = 4096


class Extent(NamedTuple):
    """Where a block lies in an image. Axes are ordered (..., rows, columns), without channels."""

    window: tuple[slice, ...]
    shape: tuple[int, ...]  #: of the whole image

    @classmethod
    def whole(cls, shape: tuple[int, ...]) -> "Extent":
        """Return the extent of a block that is the whole image."""
        return cls(tuple(slice(0, side) for side in shape), tuple(shape))


class Map:
    """A read-only array that compares by value, and is interpolated linearly over an image.

    Its last axes belong to the image's last axes. Each entry stands for an equal share of its axis,
    so a map of the image's own shape has an entry for each pixel.
    """

    def __init__(self, name: str, values: "ArrayLike | Map", *, positive: bool = True) -> None:
        if isinstance(values, dict):
            raise ValueError(
                f"The map for {name} was too large to be recorded with the result. Pass the array "
                "again, or a settings file that holds it."
            )
        array = real_array(name, np.asarray(values)).astype(np.float64, order="C")
        if not np.isfinite(array).all() or (positive and array.min() <= 0):
            rule = "finite and greater than 0" if positive else "finite"
            raise ValueError(f"Every value of {name} must be {rule}.")
        self.values: Doubles = frozen(array)
        self.digest = hashlib.sha256(repr(array.shape).encode() + array.tobytes()).hexdigest()

    def __array__(self, dtype: None = None, copy: bool | None = None) -> Doubles:
        return np.array(self.values, dtype, copy=copy)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Map) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        return f"<map of shape {self.values.shape}, {self.values.min():.3g} to {self.values.max():.3g}>"

    def record(self, brief: bool) -> object:
        """Return the values as lists or, if `brief` and they are many, their shape and hash."""
        if brief and self.values.size > _MAX_BRIEF_SIZE:
            return {"shape": list(self.values.shape), "sha256": self.digest}
        return self.values.tolist()

    def at(self, extent: Extent) -> Doubles:
        """Return the values at `extent`, in an array that broadcasts to the block."""
        extra = self.values.ndim - len(extent.shape)
        values = self.values.mean(axis=tuple(range(extra))) if extra > 0 else self.values
        values = values.reshape((1,) * max(-extra, 0) + values.shape)
        for axis, (span, side) in enumerate(zip(*extent, strict=True)):
            count = values.shape[axis]
            if count == side:
                values = values[(slice(None),) * axis + (span,)]
            elif count > 1:
                position = (np.arange(span.start, span.stop) + 0.5) * count / side - 0.5
                below = np.clip(np.floor(position), 0, count - 2).astype(int)
                share = np.clip(position - below, 0, 1).reshape(-1, *[1] * (values.ndim - axis - 1))
                lower, upper = values.take(below, axis), values.take(below + 1, axis)
                values = lower + share * (upper - lower)
        return values


@dataclass(frozen=True)
class Camera:
    """The calibration of each pixel of a sensor. `Noise.from_camera` makes one."""

    offset: Map
    gain: Map
    variance: Map

    def __post_init__(self) -> None:
        for name in ("offset", "gain", "variance"):
            values = Map(name, getattr(self, name), positive=name == "gain")
            object.__setattr__(self, name, values)
        if self.variance.values.min() < 0:
            raise ValueError("Every value of variance must be at least 0.")

    def check(self, plane: tuple[int, ...]) -> None:
        """Refuse an image whose planes are not of the maps' shape."""
        for name, each in vars(self).items():
            if each.values.shape not in ((), plane):
                raise ValueError(
                    f"The camera's {name} map has the shape {each.values.shape}, but the image's "
                    f"planes have {plane}. Crop the map as the frames were cropped."
                )

    def correct(self, pixels: Doubles, extent: Extent) -> Doubles:
        """Return flat-fielded `pixels`: as a sensor of uniform offset and gain would read them."""
        signal = (pixels - self.offset.at(extent)) / self._relative_gain(extent)
        return np.asarray(signal + self.offset.values.mean())

    def read_variance(self, extent: Extent) -> Doubles:
        """Return the variance of the read noise after `correct`."""
        return self.variance.at(extent) / self._relative_gain(extent) ** 2

    def _relative_gain(self, extent: Extent) -> Doubles:
        return np.asarray(self.gain.at(extent) / self.gain.values.mean())
