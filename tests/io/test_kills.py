"""Real processes, killed at random moments. ``pytest tests/io/test_kills.py --kills 50`` does more."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import tifffile

from napari_foe.pipeline.plan import Plan

from files import GREY, denoise, listing


@pytest.mark.parametrize("suffix", [".zarr", ".tif"])
def test_kills_restarts_and_overlapping_runs_leave_a_right_output_or_none(suffix, request):
    count = request.config.getoption("--kills", 4)
    command = [sys.executable, Path(__file__).with_name("kills.py"), suffix, str(count)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120 + 20 * count)
    assert done.returncode == 0, done.stderr
    rounds = list(map(json.loads, done.stdout.splitlines()))
    print(*rounds, sep="\n")
    assert len(rounds) == count
    for _, others, after_kill, restarted, after_restart, names in rounds:
        assert after_kill in (("right",) if 0 in others else ("right", "none"))
        if restarted is not None:
            assert (restarted, after_restart, names) == (0, "right", [f"result{suffix}"])


def test_sigterm_gives_a_message_and_leaves_nothing(monkeypatch, capsys):
    def terminated(self, block):
        signal.raise_signal(signal.SIGTERM)
        return steps(self, block)

    tifffile.imwrite("in.tif", GREY)
    steps = Plan.steps
    monkeypatch.setattr(Plan, "steps", terminated)
    assert denoise("in.tif", "out.tif") == 143
    assert "stopped" in capsys.readouterr().err
    assert listing() == ["in.tif"]
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
