"""The memory and the cores that this process may use, within a container's limits."""

import ctypes
import math
import os
import platform
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

MEMBERSHIP, GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
#: The files of the limit and the usage, and the key in memory.stat of the reclaimable page cache:
#: for cgroup v2, and for v1.
_MEMORY_FILES = (
    ("memory.max", "memory.current", "inactive_file"),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)
_MIN_CHECKED_BYTES = 64e6
#: The `mallopt` parameter, from glibc's malloc.h.
_M_ARENA_MAX = -8


def usable_cores() -> int:
    """Return the number of cores that this process may keep busy."""
    own = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return int(min(own or 1, _core_quota(), _slurm("CPUS_PER_TASK")))


def free_memory() -> float:
    """Return the bytes that this process may still take."""
    free = float(psutil.virtual_memory().available)
    for group in _groups("memory"):
        for limit, used, cached in _MEMORY_FILES:
            with suppress(OSError, ValueError):  # a group with no limit has no file, or says "max"
                words = (group / "memory.stat").read_text().split()
                held = int((group / used).read_text()) - int(words[words.index(cached) + 1])
                free = min(free, int((group / limit).read_text()) - held)
    # Some clusters use no cgroups, and kill a job that is seen to exceed its request.
    megabytes = min(_slurm("MEM_PER_NODE"), _slurm("MEM_PER_CPU") * _slurm("CPUS_ON_NODE"))
    return max(min(free, megabytes * 2**20 - int(psutil.Process().memory_info().rss)), 0)


@cache
def _core_quota() -> float:
    cores = math.inf
    for group in _groups("cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):
                quota, period = map(int, " ".join((group / n).read_text() for n in names).split())
                cores = min(cores, math.ceil(quota / period)) if quota > 0 else cores
    return cores


def _groups(controller: str) -> Iterator[Path]:
    """Yield the folders of the groups that this process is in, from the innermost out."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else ():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            inner = Path(name.lstrip("/"))
            yield from (GROUPS / controllers / group for group in (inner, *inner.parents))


def _slurm(name: str) -> float:
    """Return what a SLURM job asked for, or infinity if it set no limit."""
    value = os.environ.get(f"SLURM_{name}", "")
    return int(value) or math.inf if value.isdigit() else math.inf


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
