"""Training and adapting a model on arrays, or on a folder of image files."""

import os
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from typing import cast

import numpy as np
from numpy.typing import ArrayLike
from tqdm import tqdm

from napari_foe._utils.storage import PathLike
from napari_foe.batch.inputs import images_in
from napari_foe.experts.model import Model
from napari_foe.image import Image
from napari_foe.image.arrays import Array
from napari_foe.image.axes import UNRELATED
from napari_foe.pipeline.adapting import adapting_steps
from napari_foe.training.fitting import training_steps
from napari_foe.training.options import Training, TrainingProgress


def train(
    images: Iterable[ArrayLike] | PathLike,
    training: Training = Training(),
    *,
    start: Model | PathLike | None = None,
    checkpoint: PathLike | None = None,
    progress: bool = True,
) -> Model:
    """Fit a model whose energy is least at the clean image.

    Parameters
    ----------
    images
        Clean planes (2-D arrays) and stacks (3-D), or a folder of image files, in which each
        channel is one image. Each is scaled to its own range, so their units may differ.
    training
        The settings.
    start
        A model to fine-tune, as for `load_model`. The default is to start afresh.
    checkpoint
        A file that holds the state every few seconds. A run that finds it goes on from there, and
        ends as it would have without the break. The prior for stacks has a second file, whose name
        ends in ".stacks".
    progress
        Show a progress bar, with the PSNR on held-out images.

    Returns
    -------
    Model
        The one that did best on the held-out images.

    Examples
    --------
    >>> import napari_foe as foe
    >>> truth, _ = foe.samples.photograph()
    >>> foe.train([truth], foe.Training(steps=2, size=3, filters=4, pooled=False), progress=False)
    <Model: 4 filters of 3×3, 4 experts, in sigma units>
    """
    return finish(training_steps(named_images(images), training, start, checkpoint), progress)


def adapt(
    noisy_images: Array | Iterable[Array | ArrayLike] | PathLike,
    max_seconds: float = 60,
    start: Model | PathLike = "default",
    seed: int = 0,
    *,
    progress: bool = False,
) -> Model:
    """Fine-tune a model on noisy images alone, for specimens unlike those that it has seen.

    Parameters
    ----------
    noisy_images
        One image or stack, a list of them, or a folder of image files. Their noise is found, and
        their planes are linked, as `denoise` would. A last axis of 3 or 4 is taken for colours.
    max_seconds
        About how long to train. The number of steps, and so the result, depends on the computer.
    start
        The model to start from, as for `load_model`.
    seed
        Seeds the crops and the noise that is added to them.
    progress
        Show a progress bar, and at its end what the held-out pixels say.

    Returns
    -------
    Model
        The adapted model if it is clearly better on pixels that were held out, or else `start`.

    Examples
    --------
    >>> import napari_foe as foe
    >>> _, frame = foe.samples.micrograph()
    >>> model = foe.adapt(frame[:128, :128], max_seconds=1, start="fast")
    >>> foe.denoise(frame[:128, :128], model=model).shape
    (128, 128)
    """
    if isinstance(noisy_images, str | os.PathLike):
        images = [image for _, image in images_in(noisy_images)]
    else:
        arrays = [noisy_images] if hasattr(noisy_images, "shape") else noisy_images
        images = list(map(_image_of, cast(Iterable[ArrayLike], arrays)))
    return finish(adapting_steps(images, max_seconds, start, seed), progress)


def _image_of(array: ArrayLike) -> Image:
    shape = np.shape(array)
    return Image.of(array, rgb=len(shape) > 2 and shape[-1] in (3, 4))


def named_images(images: Iterable[ArrayLike] | PathLike) -> dict[str, ArrayLike]:
    """Return each plane or stack of `images`, keyed by a name for error messages."""
    if not isinstance(images, str | os.PathLike):
        return {f"images[{index}]": image for index, image in enumerate(images)}
    return {
        f"{name}, part {number + 1}" if number else name: array
        for name, image in images_in(images)
        for number, array in enumerate(_stacks(image))
    }


def _stacks(image: Image) -> Iterator[np.ndarray]:
    """Yield each channel as stacks along its longest z or time axis, or as planes."""
    related = [axis for axis in image.stack_axes if image.axes[axis] not in UNRELATED]
    along = sorted(related, key=image.shape.__getitem__)[-1:]
    kept = [*(axis for axis in along if image.shape[axis] > 1), *image.plane]
    values = np.asarray(image.data)
    if "S" in image.axes:  # without alpha
        values = values.take(range(3 if image.rgb else 1), image.axes.index("S"))
    values = np.moveaxis(values, kept, range(-len(kept), 0))
    yield from values.reshape(-1, *values.shape[-len(kept) :])


def finish(steps: Generator[TrainingProgress, None, None], show: bool = True) -> Model:
    """Run training to completion, with a progress bar if `show`, and return the model."""
    layout = "{percentage:3.0f}%|{bar}| {elapsed}, {remaining} left{postfix}"
    with closing(steps), tqdm(total=1.0, bar_format=layout, disable=not show) as bar:
        for progress in steps:
            bar.set_postfix_str(progress.message, refresh=False)
            bar.update(progress.share - bar.n)
    assert progress.model is not None
    return progress.model
