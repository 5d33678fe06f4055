"""How every kernel is compiled: free of the GIL, and cached on disk."""

import ast
import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])
Number = TypeVar("Number", float, np.float32)

_PACKAGE = Path(__file__).parent.parent
_COMPILES = re.compile(r"^(import|from) (numba|napari_foe\._utils\.compiling)\b", re.MULTILINE)

#: Casts for arguments. Numba would compile a helper again for each constant and integer width.
as_int = cast(Callable[[object], int], np.intp)
as_bool = cast(Callable[[object], bool], np.bool_)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls.

    Where the installation is read-only, numba keeps its cache in the user's cache folder. Where that
    is too, the function is compiled anew in each process.
    """
    # Numba's cache notices a change in the kernel's file, but not in the helpers that it takes from
    # others. It names its files after the function.
    function.__qualname__ += f"_{_stamp(function)}"
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    if not numba.config.DISABLE_JIT:
        with suppress(RuntimeError):  # no folder is writable
            compiled.enable_caching()
    return cast(Function, compiled)


def _stamp(function: Callable[..., object]) -> str:
    """Return a hash of all that can be compiled into `function`: source, and imported numbers."""
    sources = dict.fromkeys(_compiled_sources(Path(function.__code__.co_filename)))
    numbers = [pair for pair in function.__globals__.items() if isinstance(pair[1], int | float)]
    return hashlib.sha256(repr((list(sources), numbers)).encode()).hexdigest()[:12]


@cache
def _compiled_sources(path: Path) -> list[str]:
    """Return the text of a file, and of the modules with compiled code that it imports, and so on."""
    sources = [path.read_text(encoding="utf-8")]
    for node in ast.parse(sources[0]).body:
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("napari_foe."):
            base = _PACKAGE.joinpath(*str(node.module).split(".")[1:])
            for module in (base, *(base / alias.name for alias in node.names)):
                file = module.with_suffix(".py")
                if file.is_file() and _COMPILES.search(file.read_text(encoding="utf-8")):
                    sources += _compiled_sources(file)
    return sources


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
