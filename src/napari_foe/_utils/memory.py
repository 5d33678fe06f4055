"""Refusing work that would not fit in memory, and limiting malloc's arenas."""

import ctypes
import platform

from napari_foe._utils.limits import free_memory

_MIN_CHECKED_BYTES = 64e6
#: The `mallopt` parameter, from glibc's malloc.h.
_M_ARENA_MAX = -8


class TooLargeError(ValueError, MemoryError):
    """The work needs more memory than is free."""


def require_memory(size: float, work: str, way_out: str) -> None:
    """Refuse `work` if the `size` in bytes that it needs is more than is free."""
    if size > _MIN_CHECKED_BYTES and size > (free := free_memory()):
        raise TooLargeError(
            f"{work} needs {size / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB is free. "
            f"{way_out}"
        )


def share_one_heap() -> None:
    """Limit malloc to one arena, so that any thread can reuse what another has freed.

    glibc would keep an arena per thread, which costs a large run half as much memory again.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
