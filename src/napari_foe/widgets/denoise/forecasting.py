"""The line that says before Run how long it will take, and the compiling ahead that it needs."""

from collections.abc import Callable, Sequence
from functools import partial

from qtpy.QtCore import QTimer

from napari_foe._utils.memory import free_memory
from napari_foe.pipeline.forecast import Forecast
from napari_foe.widgets.common import controls
from napari_foe.widgets.common.base import SolverWidget
from napari_foe.widgets.common.clock import duration
from napari_foe.widgets.common.runner import Call, Run, Runner, Work

#: The settings must rest for this long.
_REST_MS = 150
#: The window itself adds about so many seconds to a run.
_DRAWING = 0.4

Forecasts = Sequence[Callable[[], Forecast]]


class ForecastLine:
    """Follows the form while no task runs, in a worker that first calls `warm_up`.

    `prepare` reads the form, and returns what gives the forecast of each layer.
    """

    def __init__(
        self, widget: SolverWidget, prepare: Callable[[], Forecasts], warm_up: Callable[[], None]
    ) -> None:
        self._widget, self._prepare, self._warm_up = widget, prepare, warm_up
        self.line = controls.text_label()
        #: What the line stands for, or None if the form does not say enough.
        self.forecast: Forecast | None = None
        self.runner = Runner(self.line.native, self._ended, self._say_compiling)
        self._timer = QTimer(self.line.native)
        self._timer.setSingleShot(True)
        self._timer.timeout.connect(self._start)
        self.line.native.destroyed.connect(self.runner.cancel)
        widget.task_changed.connect(self.update)
        self.update()

    def update(self) -> None:
        """Make a new forecast soon."""
        self.runner.cancel()
        self._timer.start(_REST_MS)

    def close(self) -> None:
        """Make no more."""
        self.runner.cancel()
        self._timer.stop()

    def _start(self) -> None:
        if self._widget.running:
            return
        try:
            forecasts = self._prepare()
        except (ValueError, TypeError):  # Run will say what is wrong
            forecasts = []
        self.runner.start(partial(self._work, forecasts))

    def _work(self, forecasts: Forecasts, _: Run) -> Work:
        self._warm_up()
        yield Call(partial(self._show, [each() for each in forecasts]))

    def _say_compiling(self) -> None:
        self.line.value = "Getting ready for this computer. You can click Run at any time."

    def _ended(self, error: Exception | None) -> None:
        if error is not None:
            self._show([])

    def _show(self, forecasts: Sequence[Forecast]) -> None:
        self.forecast, self.line.value = None, ""
        if not forecasts:
            return
        seconds = _DRAWING + sum(each.seconds for each in forecasts)
        self.forecast = Forecast(seconds, memory := max(each.memory for each in forecasts))
        size = (
            f"{memory / 1e9:.1f} GB"
            if memory > 1e9
            else f"{max(round(memory / 1e6, -1), 10):.0f} MB"
        )
        self.line.value = (
            f"Run takes about {duration(float(f'{seconds:.1g}'))} and {size} of memory."
        )
        if memory > free_memory():
            self.line.value += ' That is more than is free, so use "Write to OME-Zarr…".'
