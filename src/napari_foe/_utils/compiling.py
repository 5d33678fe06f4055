"""How every kernel is compiled: free of the GIL, and cached on disk."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])
Number = TypeVar("Number", float, np.float32)

#: Casts for arguments. Numba would compile a helper again for each constant and integer width.
as_int = cast(Callable[[Any], int], np.intp)
as_bool = cast(Callable[[Any], bool], np.bool_)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls.

    Where the installation is read-only, numba keeps its cache in the user's cache folder.
    """
    return cast(Function, numba.njit(nogil=True, cache=True, error_model="numpy")(function))


def helper(function: Function) -> Function:
    """Compile a function that only kernels call.

    It may not allocate, and so runs without reference counts, whose atomic updates of every array
    argument would cost more than a short helper itself.
    """
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return cast(Function, numba.njit(error_model="numpy", **options)(function))


@helper
def lesser(a: Number, b: Number) -> Number:
    """Return the smaller number in one instruction, where `min` takes several to look for NaN."""
    return a if a < b else b


@helper
def greater(a: Number, b: Number) -> Number:
    """Return the larger number, as `lesser` does the smaller."""
    return a if a > b else b
