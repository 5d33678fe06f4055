"""Opening and saving a model, adapting one to the image, and training one."""

from collections.abc import Callable, Generator
from contextlib import closing
from functools import partial
from pathlib import Path

from magicgui.widgets import CheckBox, FloatSpinBox

from napari_foe._utils.storage import PathLike
from napari_foe.batch.inputs import images_in
from napari_foe.batch.learning import named_images
from napari_foe.experts.model import Model
from napari_foe.experts.model_files import load_model, model_fields, save_model
from napari_foe.pipeline.adapting import adapting_steps
from napari_foe.training.fitting import training_steps
from napari_foe.training.options import Training, TrainingProgress
from napari_foe.widgets.common import controls, scope
from napari_foe.widgets.common.base import SolverWidget, Task
from napari_foe.widgets.common.clock import Clock
from napari_foe.widgets.common.model_choice import ModelChoice
from napari_foe.widgets.common.runner import Call, Run, Work
from napari_foe.widgets.denoise.targets import TargetForm

TrainingSteps = Generator[TrainingProgress, None, None]


class LearningPanel:
    """Fine-tunes the chosen `model`, and then chooses the new one."""

    def __init__(self, widget: SolverWidget, targets: TargetForm, model: ModelChoice) -> None:
        self._widget, self._targets, self._model = widget, targets, model
        self.seconds = _integer_box(60, " s", "The time for learning from noisy images")
        self.steps = _integer_box(500, " steps", "The steps for learning from clean images")
        self.noisy = CheckBox(text="The folder's images are noisy", value=False)
        adapt = widget.task_button(
            "Adapt to this image",
            "Fine-tune the model on the noisy image alone. The old model stays if that is no better.",
            self.adapt,
        )
        train = widget.task_button("Train on a folder…", "Fine-tune the model", self._ask_folder)
        save = widget.button("Save the model…", "To use it on another day", self._ask_save)
        rows = [controls.row(adapt, self.seconds), controls.row(train, self.steps), self.noisy]
        self.form = controls.form([*rows, controls.row(model.opening_button(), save)], labels=False)
        self.noisy.changed.connect(self._noisy_changed)

    def adapt(self) -> None:
        """Fine-tune the model on the chosen layers."""

        def task() -> Task:
            layers = self._widget.chosen_layers()
            selections = [self._targets.select(layer, scope.WHOLE) for layer in layers]
            seconds, start = self.seconds.value, self._model.value

            def steps() -> TrainingSteps:
                return adapting_steps([each.described() for each in selections], seconds, start)

            work = partial(self._work, steps, start, f"adapted to {layers[0].name}")
            return Task(work, "The model is as it was.", layers)

        self._widget.start(task)

    def train(self, folder: PathLike) -> None:
        """Fine-tune the model on the images in `folder`: clean ones, unless `noisy` is ticked."""
        noisy, start = self.noisy.value, self._model.value
        seconds, training = self.seconds.value, Training(steps=int(self.steps.value))

        def steps() -> TrainingSteps:
            if noisy:
                return adapting_steps([image for _, image in images_in(folder)], seconds, start)
            return training_steps(named_images(folder), training, start)

        work = partial(self._work, steps, start, f"trained on {Path(folder).name}")
        self._widget.start(lambda: Task(work, "The model is as it was."))

    def _work(
        self, begin: Callable[[], TrainingSteps], start: Model | PathLike, label: str, run: Run
    ) -> Work:
        clock = Clock(run)
        with closing(begin()) as steps:
            for progress in steps:
                message = clock.with_time_left(progress.message or "Learning", progress.share)
                yield Call(partial(self._widget.advance, progress.share, message), "progress")
        assert progress.model is not None
        done = f"{progress.message.rstrip('.')}."
        if model_fields(progress.model) != model_fields(load_model(start)):
            yield Call(partial(self._model.choose, progress.model, label))
            done += " Click Run to use this model, and save it to keep it."
        yield Call(partial(self._widget.advance, 1.0, done), "progress")

    def _noisy_changed(self, noisy: bool) -> None:
        self.steps.enabled = not noisy

    def _ask_folder(self) -> None:
        if folder := controls.ask_folder(self.form.native, "The folder to learn from"):
            self.train(folder)

    def _ask_save(self) -> None:
        if path := controls.ask_path(self.form.native, "Save", "Models (*.json)", "model.json"):
            save_model(load_model(self._model.value), path)


def _integer_box(value: int, suffix: str, tooltip: str) -> FloatSpinBox:
    box = FloatSpinBox(value=value, min=1, max=99_999, step=10, tooltip=tooltip)
    box.native.setDecimals(0)
    box.native.setSuffix(suffix)
    return box
