import gc
import os
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from common import ROOT

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=40,
    suppress_health_check=list(HealthCheck),
)  # fmt: skip
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="count a skipped test as failed")
    parser.addoption("--seed", type=int, default=0, help="other draws for the tests of quality")
    parser.addoption("--sequences", type=int, default=24, help="random sequences in a viewer")


def pytest_collection_finish():
    gc.freeze()  # or every full collection would walk through all the imported libraries


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", str(report.longrepr)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except ImportError as error:
        if "needs PyMaxflow" in str(error):  # it has no wheel for the newest Pythons
            pytest.skip(str(error))
        raise


@pytest.fixture
def random(request):
    """A generator of the test's own, from which a test of quality draws its sizes and its noise."""
    name = zlib.crc32(request.node.name.encode())
    return np.random.default_rng([request.config.getoption("--seed"), name])


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("FOE_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the reference data is absent: set FOE_DATA to its folder")
    return folder
