"""A quick refusal of work that would not fit in memory, and thrift with what there is."""

import ctypes
import platform

from napari_foe._utils.limits import free_memory

_NEVER_CHECKED = 64e6
#: The number of that setting in glibc's malloc.h.
_M_ARENA_MAX = -8


class TooLargeError(ValueError, MemoryError):
    """The work needs more memory than is free."""


def require_memory(size: float, work: str, way_out: str) -> None:
    """Refuse `work` if the `size` in bytes that it needs is more than is free."""
    if size > _NEVER_CHECKED and size > (free := free_memory()):
        raise TooLargeError(
            f"{work} needs {size / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB is free. {way_out}"
        )


def share_one_heap() -> None:
    """Let all threads of this process use again the memory that any of them has freed.

    The GNU C library would keep a heap for each, which costs a large run half as much memory again.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
