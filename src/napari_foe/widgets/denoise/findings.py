"""A description of what a run has estimated, and the controls that act on it."""

from collections.abc import Sequence
from functools import partial

from magicgui.widgets import CheckBox

from napari_foe.batch.notes import noise_in_words, notes_on_planes, notes_on_series
from napari_foe.image import Window
from napari_foe.noise.model import Noise
from napari_foe.noise.surveyed import describe_noise
from napari_foe.pipeline.plan import MENDED, Plan
from napari_foe.pipeline.provenance import MOTION
from napari_foe.pipeline.survey.survey import frozen
from napari_foe.widgets.common import controls
from napari_foe.widgets.common.base import SolverWidget, Task
from napari_foe.widgets.common.runner import Call, Run, Work
from napari_foe.widgets.common.scope import axis_name
from napari_foe.widgets.denoise.background import Background
from napari_foe.widgets.denoise.results import LayerResult, Results
from napari_foe.widgets.denoise.settings_form import SettingsForm
from napari_foe.widgets.denoise.targets import TargetForm

_RGB_NAMES = ("red", "green", "blue")


class Findings:
    """The short `line` on the noise, the `offer` to remove stripes, and the `form` of the noise."""

    def __init__(
        self, widget: SolverWidget, results: Results, settings: SettingsForm, targets: TargetForm
    ) -> None:
        self._widget, self._results, self._settings = widget, results, settings
        self.line, self.details = controls.note(), controls.text_label()
        self.offer = widget.task_button(
            "Stripes were seen: remove them",
            "Run again without the offsets of single rows or columns. Do not, if the lines are real.",
            self._remove_stripes,
        )
        self.freeze = CheckBox(
            text="Freeze this noise",
            tooltip="Use the noise that was found here for every image, so that all are treated alike",
        )
        fields = [
            settings.hot_pixels,
            settings.stripes,
            settings.line_shift,
            settings.sigma,
            *settings.noise.fields.values(),
        ]
        self.background = Background(widget, targets, settings.noise)
        self.form = controls.form(
            [self.details, self.freeze, self.background.button, controls.form(fields)], labels=False
        )
        self.freeze.changed.connect(self._freeze)
        settings.sigma.changed.connect(self._sigma_changed)
        for signal in (results.changed, results.moved, settings.stripes.changed):
            signal.connect(self.update, max_args=0)

    def update(self) -> None:
        """Describe the viewed channel of the current result."""
        outcome, stripes = self._results.current, self._stripe_direction()
        self.offer.visible = stripes is not None and self._settings.stripes.value is None
        if outcome is None:
            self.line.value, self.details.value = "", "Click Run to have the noise found."
            self._settings.noise.show_found(())
            return
        viewed = self._results.viewed(outcome)
        noises, name = outcome.plan.noises_of(viewed), _channel_name(outcome, viewed)
        found = outcome.record.get("noise_source") == "found"
        self._settings.noise.show_found(noises if found else ())
        words = noise_in_words(outcome.plan, outcome.record, viewed)
        frozen_on = outcome.record.get("frozen_on")
        source = (
            "Found in" if found else f"Frozen on {frozen_on}, for" if frozen_on else "Given for"
        )
        self.line.value = (
            f"{source} {name}: {words[0].lower()}{words[1:]} {_describe_linking(outcome)}".strip()
        )
        mended = outcome.record.get(MENDED)
        if len(noises) == 1:
            self.details.value = f"{name}: {describe_noise(noises[0], mended)}"
        else:
            counts = zip(_RGB_NAMES, noises, (None, None, mended), strict=True)
            lines = (f"{colour.title()}: {describe_noise(*rest)}" for colour, *rest in counts)  # type: ignore[arg-type]
            self.details.value = "\n".join(lines)
        notes = *notes_on_planes(outcome.record), *notes_on_series(outcome.plan)
        self.details.value = " ".join([self.details.value, *notes])

    def _stripe_direction(self) -> str | None:
        """Return the direction of the stripes in any result. Scanner ripple counts as rows."""
        noises = [noise for each in self._results.outcomes for noise in each.plan.noises]
        seen = {noise.stripes or ("rows" if noise.ripple else None) for noise in noises} - {None}
        return "both" if len(seen) > 1 else next(iter(seen), None)

    def _remove_stripes(self) -> None:
        previewed = self._results.required_current().record["preview"]
        self._settings.stripes.value = self._stripe_direction()
        if not previewed:  # a preview reruns by itself when a setting changes
            self._widget.run()

    def _freeze(self, ticked: bool) -> None:
        if not ticked:
            self._settings.noise.show(None)
            return
        with self.freeze.changed.blocked():  # it is ticked again once the noise is in the fields
            self.freeze.value = False
        with self._widget.reporting():
            if self._widget.running:
                raise ValueError("Let the run finish, and then freeze its noise.")
            outcomes = self._results.required()
            name = ", ".join(each.source.name for each in outcomes)
            work = partial(self._freezing, _all_channel_plans(outcomes), name)
            self._widget.start(lambda: Task(work, "The noise is not frozen."))

    def _freezing(self, plans: Sequence[Plan], name: str, _: Run) -> Work:
        noises = [noise for plan in plans for noise in frozen(plan.image, plan.region, plan.survey)]
        yield Call(partial(self._show_frozen, noises, name))

    def _show_frozen(self, noises: Sequence[Noise], name: str) -> None:
        self._settings.noise.show(noises, name)
        with self.freeze.changed.blocked():
            self.freeze.value = True
        self._widget.advance(1.0, "The noise is frozen, and is used for every image from now on.")

    def _sigma_changed(self, text: str) -> None:
        if not text.strip():
            self.freeze.value = False


def _all_channel_plans(outcomes: Sequence[LayerResult]) -> list[Plan]:
    """Return the plans of `outcomes`, which must know the noise of every channel."""
    plans = [outcome.plan for outcome in outcomes]
    for plan in plans:
        axis = plan.image.channel_axis
        if axis is not None and plan.shape[axis] < plan.image.shape[axis]:
            raise ValueError("Only one channel's noise is known. Run on the whole layer first.")
    return plans


def _channel_name(outcome: LayerResult, viewed: Window) -> str:
    axis = None if outcome.plan.image.rgb else outcome.plan.image.channel_axis
    return str(outcome.source.name) + ("" if axis is None else f", channel {viewed[axis].start}")


def _describe_linking(outcome: LayerResult) -> str:
    plan, image = outcome.plan, outcome.plan.image
    if plan.linked:
        names = " and ".join(axis_name(image, axis) for axis in plan.linked)
        moving = ", and follow the motion" * (MOTION in outcome.record)
        return f"Planes are linked along {names}{moving}."
    if not image.linkable_axes:
        return ""
    if plan.settings.method == "foe":
        return "No planes are linked."
    return "Split moves work plane by plane."
