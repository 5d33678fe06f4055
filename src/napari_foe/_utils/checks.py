"""Argument checks whose errors name the argument, its value and the way out."""

import math
import numbers
from collections.abc import Collection

import numpy as np
from numpy.typing import ArrayLike, NDArray


def _number(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}.")
    try:
        return float(value)
    except OverflowError:
        raise ValueError(f"{name} must be a number below 1e308 in size.") from None


def positive(name: str, value: object, *, zero: bool = False, infinite: bool = False) -> float:
    """Return `value` as a float if it is a number above 0 (or 0, or infinity, where allowed)."""
    number = _number(name, value)
    if not (number > 0 or (zero and number == 0)) or (math.isinf(number) and not infinite):
        rule = "at least 0" if zero else "greater than 0"
        raise ValueError(f"{name} must be {'' if infinite else 'finite and '}{rule}, not {value}.")
    return number


def finite(name: str, value: object) -> float:
    """Return `value` as a float if it is a finite number."""
    if not math.isfinite(number := _number(name, value)):
        raise ValueError(f"{name} must be finite, not {value}.")
    return number


def whole_number(name: str, value: object, *, least: int, most: float = math.inf) -> int:
    """Return `value` as an int if it is a whole number from `least` to `most`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}.")
    if not least <= int(value) <= most:
        rule = f"at least {least}" if math.isinf(most) else f"from {least} to {most}"
        raise ValueError(f"{name} must be {rule}, not {value}.")
    return int(value)


def one_of(name: str, value: object, choices: Collection[str]) -> None:
    """Refuse a `value` that is not among `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def real_array(name: str, value: ArrayLike) -> np.ndarray:
    """Return `value` as a non-empty array of real numbers, without copying it."""
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise TypeError(
            f"{name} must be an array of real numbers, not {type(value).__name__} "
            f"with dtype {array.dtype}."
        )
    if array.size == 0:
        raise ValueError(f"{name} is empty: its shape is {array.shape}.")
    return array


def plane(name: str, value: ArrayLike, shape: tuple[int, ...] | None = None) -> np.ndarray:
    """Return `value` as a 2-D array of real numbers, of the given `shape` if there is one."""
    array = real_array(name, value)
    if array.ndim != 2:
        raise ValueError(
            f"{name} must be 2-D, not of shape {array.shape}. Pass one plane, or use denoise() "
            "for stacks and colour."
        )
    if shape is not None and array.shape != shape:
        raise ValueError(f"{name} must have the problem's shape {shape}, not {array.shape}.")
    return array


def known_pixels(image: np.ndarray, mask: ArrayLike | None) -> NDArray[np.bool_]:
    """Return where `image` is finite and `mask`, if there is one, is true."""
    known: NDArray[np.bool_] = np.isfinite(image)
    if mask is not None:
        flags = real_array("mask", mask)
        if flags.shape != image.shape:
            raise ValueError(f"mask must have the image's shape {image.shape}, not {flags.shape}.")
        known &= flags != 0
    return known


def frozen(array: np.ndarray) -> np.ndarray:
    """Make `array`, which the caller owns, read-only, and return it."""
    array.flags.writeable = False
    return array
