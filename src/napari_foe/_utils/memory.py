"""A quick refusal of work that would not fit in memory."""

from napari_foe._utils.limits import free_memory

_NEVER_CHECKED = 64e6


class TooLargeError(ValueError, MemoryError):
    """The work needs more memory than is free."""


def require_memory(size: float, work: str, way_out: str) -> None:
    """Refuse `work` if the `size` in bytes that it needs is more than is free."""
    if size > _NEVER_CHECKED and size > (free := free_memory()):
        raise TooLargeError(
            f"{work} needs {size / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB is free. {way_out}"
        )
