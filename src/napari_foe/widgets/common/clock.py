"""The time that work has taken, and the time that is left, in words."""

import time

from napari_foe.widgets.common.runner import Run


class Clock:
    """Started when a `run` begins."""

    def __init__(self, run: Run) -> None:
        self._run, self._began = run, time.perf_counter()
        self._skipped = 0.0
        #: The time and the share when progress was first reported. Planning and loading came before.
        self._first: tuple[float, float] | None = None

    def skip(self, share: float) -> None:
        """Note that this `share` of the work was done before, and took no time now."""
        self._skipped += share

    def with_time_left(self, text: str, share: float) -> str:
        """Return `text`, and how long the rest will take once that can be told."""
        now = time.perf_counter() - self._run.compile_seconds, share - self._skipped
        self._first = self._first or now
        spent, done = now[0] - self._first[0], now[1] - self._first[1]
        if spent < 1 or done <= 1e-9:
            return text
        return f"{text}, about {duration(spent * (1 - share) / done)} left"

    def summary(self) -> str:
        """Return how long all of it took."""
        return f"Done in {duration(time.perf_counter() - self._began)}."


def duration(seconds: float) -> str:
    """Return `seconds` in the unit that suits them."""
    if seconds < 100:
        return f"{round(seconds, 1 if seconds < 10 else 0):g} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
