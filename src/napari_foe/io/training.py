"""Training a model on arrays, or on a folder of image files."""

import os
from collections.abc import Generator, Iterable
from contextlib import closing

from numpy.typing import ArrayLike
from tqdm import tqdm

from napari_foe._utils.storage import PathLike
from napari_foe.experts.model import Model
from napari_foe.io.images import read_planes
from napari_foe.training.fitting import Progress, training_steps
from napari_foe.training.options import Training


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
        Clean planes (2-D arrays) and stacks (3-D), or a folder of image files, in which each channel
        is one image. Each is scaled to its own range, so their units may differ.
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


def named_images(images: Iterable[ArrayLike] | PathLike) -> dict[str, ArrayLike]:
    """Return each plane or stack of `images`, by a name that an error can give."""
    if isinstance(images, str | os.PathLike):
        images = read_planes(images)
    return {f"images[{index}]": image for index, image in enumerate(images)}


def finish(steps: Generator[Progress, None, None], show: bool = True) -> Model:
    """Run training to its end, perhaps with a progress bar, and return the model."""
    layout = "{percentage:3.0f}%|{bar}| {elapsed}, {remaining} left{postfix}"
    with closing(steps), tqdm(total=1.0, bar_format=layout, disable=not show) as bar:
        for progress in steps:
            bar.set_postfix_str(progress.message, refresh=False)
            bar.update(progress.share - bar.n)
    assert progress.model is not None
    return progress.model
