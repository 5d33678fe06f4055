"""Containers, cluster jobs, read-only installations and upgrades."""

import math
import os
import shutil

import pytest

from napari_foe._utils import memory
from napari_foe._utils.memory import require_memory
from napari_foe._utils.parallel import thread_count

from common import ROOT, python

GROUPS = {
    "Docker": (
        "0::/",
        {
            "cpu.max": "250000 100000",
            "memory.max": "300000000",
            "memory.current": "150000000",
            "memory.stat": "anon 5\ninactive_file 50000000",
        },
    ),
    "SLURM, which limits a group further out": (
        "0::/job/step",
        {
            "job/step/cpu.max": "max 100000",
            "job/step/memory.max": "max",
            "job/cpu.max": "300000 100000",
            "job/memory.max": "300000000",
            "job/memory.current": "100000000",
            "job/memory.stat": "inactive_file 0",
        },
    ),
    "version 1": (
        "5:memory:/docker/a\n3:cpu,cpuacct:/docker/a",
        {
            "cpu,cpuacct/docker/cpu.cfs_quota_us": "-1",
            "cpu,cpuacct/docker/cpu.cfs_period_us": "100000",
            "cpu,cpuacct/cpu.cfs_quota_us": "300000",
            "cpu,cpuacct/cpu.cfs_period_us": "100000",
            "memory/memory.limit_in_bytes": "300000000",
            "memory/memory.usage_in_bytes": "120000000",
            "memory/memory.stat": "inactive_file 1\ntotal_inactive_file 20000000",
        },
    ),
}


@pytest.fixture
def large_host(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(memory, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(memory, "GROUPS", tmp_path)
    monkeypatch.setattr(memory, "_core_quota", memory._core_quota.__wrapped__)
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)


@pytest.mark.parametrize(("membership", "files"), GROUPS.values(), ids=GROUPS)
def test_a_control_group_limits_cores_and_memory(large_host, tmp_path, membership, files):
    assert thread_count() == 64
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert (thread_count(), memory.free_memory()) == (3, 200e6)
    with pytest.raises(MemoryError, match=r"0\.2 GB is free"):
        require_memory(250e6, "This", "")


def test_a_slurm_job_without_control_groups_is_limited_too(large_host, monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "4")
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "0")  # which asks for all
    assert thread_count() == 4
    assert 10e6 < memory.free_memory() < math.inf
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "10")
    assert memory.free_memory() == 0


ICM = """
import napari_foe as foe
from napari_foe.pairwise import icm
problem = foe.PairwiseProblem([[0, 9]], foe.TruncatedLinear(20), weight=100)
print(foe.minimize(problem, foe.ICM()).image.tolist(), len(icm._sweep.stats.cache_hits))
"""


@pytest.fixture
def installation(tmp_path):
    """Return a copy of the package with no cache, and the environment that imports it."""
    ignored = shutil.ignore_patterns("__pycache__", "models")
    copy = shutil.copytree(ROOT / "src" / "napari_foe", tmp_path / "napari_foe", ignore=ignored)
    environment = {name: value for name, value in os.environ.items() if "NUMBA" not in name}
    return copy, environment | {"PYTHONPATH": str(tmp_path)}


def test_the_cache_follows_a_helper_in_another_file(installation):
    copy, environment = installation
    assert [python(ICM, env=environment) for _ in range(2)] == ["[[9, 9]] 0\n", "[[9, 9]] 1\n"]
    helpers = copy / "pairwise" / "terms.py"
    text = helpers.read_text(encoding="utf-8")
    helpers.write_text(text.replace("return terms.weight *", "return 0 *"), encoding="utf-8")
    assert python(ICM, env=environment) == "[[0, 9]] 0\n"


def test_it_runs_with_no_writable_cache_folder(installation, tmp_path):
    copy, environment = installation
    # A file in a folder's place stops even the superuser.
    for folder in [tmp_path, *(path.parent for path in copy.rglob("__init__.py"))]:
        (folder / "__pycache__").touch()
    homes = dict.fromkeys(("HOME", "XDG_CACHE_HOME"), str(tmp_path / "__pycache__"))
    assert python(ICM, env=environment | homes) == "[[9, 9]] 0\n"
    assert not list(tmp_path.rglob("*.nbi"))
