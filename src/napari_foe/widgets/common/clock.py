"""Elapsed and estimated remaining time, as text."""

import time

from napari_foe.widgets.common.runner import Run


class Clock:
    """Times a `run` from its start."""

    def __init__(self, run: Run) -> None:
        self._run, self._began = run, time.perf_counter()
        self._skipped = 0.0
        #: The time and progress at the first report, so that planning and loading do not count.
        self._first: tuple[float, float] | None = None

    def skip(self, share: float) -> None:
        """Exclude from the rate a `share` of the work that an earlier run has done."""
        self._skipped += share

    def with_time_left(self, text: str, share: float) -> str:
        """Return `text`, with the remaining time once that can be estimated."""
        now = time.perf_counter() - self._run.compile_seconds, share - self._skipped
        self._first = self._first or now
        spent, done = now[0] - self._first[0], now[1] - self._first[1]
        if spent < 1 or done <= 1e-9:
            return text
        return f"{text}, about {duration(spent * (1 - share) / done)} left"

    def summary(self) -> str:
        """Return a sentence with the elapsed time."""
        return f"Done in {duration(time.perf_counter() - self._began)}."


def duration(seconds: float) -> str:
    """Format `seconds` in s, min or h."""
    if seconds < 100:
        return f"{round(seconds, 1 if seconds < 10 else 0):g} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
