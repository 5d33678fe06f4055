"""The time that work has taken, and the time that is left, in words."""

import time


class Clock:
    """Started when work begins."""

    def __init__(self) -> None:
        self._began = time.perf_counter()
        self._skipped = 0.0

    def skip(self, share: float) -> None:
        """Note that this `share` of the work was done before, and took no time now."""
        self._skipped += share

    def with_time_left(self, text: str, share: float) -> str:
        """Return `text`, and how long the rest will take once that can be told."""
        spent, done = time.perf_counter() - self._began, share - self._skipped
        if spent < 1 or done <= 1e-9:
            return text
        return f"{text}, about {_duration(spent * (1 - share) / done)} left"

    def summary(self) -> str:
        """Return how long all of it took."""
        return f"Done in {_duration(time.perf_counter() - self._began)}."


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.{1 if seconds < 10 else 0}f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
