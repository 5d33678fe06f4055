"""Adapting a model to noisy images: from their pixels to unit noise, and on to training."""

from collections.abc import Generator, Sequence
from dataclasses import replace

from napari_foe._utils.checks import positive, whole_number
from napari_foe._utils.hints import Values
from napari_foe._utils.storage import PathLike
from napari_foe.experts.denoising import in_sigma_units
from napari_foe.experts.model import Model
from napari_foe.experts.model_files import load_model, name_of
from napari_foe.image import Image
from napari_foe.image.sampling import Sampler
from napari_foe.pipeline.plan import survey_request
from napari_foe.pipeline.settings import Settings
from napari_foe.pipeline.survey.picture import Picture
from napari_foe.pipeline.survey.survey import take_survey
from napari_foe.training.options import TrainingProgress, require_torch

#: About this many pixels are learned from, of all images together.
_PIXELS = 1_200_000


def adapting_steps(
    images: Sequence[Image],
    max_seconds: float = 60,
    start: Model | PathLike = "default",
    seed: int = 0,
) -> Generator[TrainingProgress, None, None]:
    """Adapt a model to `images`, and yield after every step. See `adapt`."""
    require_torch()
    from napari_foe.training.adapting import adapted

    seconds, seed = positive("max_seconds", max_seconds), whole_number("seed", seed, least=0)
    base = in_sigma_units(original := load_model(start))
    sets: dict[str, list[Values]] = {"planes": [], "stacks": []}
    for number, image in enumerate(images, 1):
        yield TrainingProgress(0.0, f"Finding the noise of image {number} of {len(images)}")
        for parts in _unit_noise(image, Settings(model=base), max(_PIXELS // len(images), 50_000)):
            sets["planes" if parts[0].ndim == 2 else "stacks"] += parts
    if not (kinds := [kind for kind, found in sets.items() if found]):
        raise ValueError("noisy_images has no noise to be found, so there is nothing to adapt to.")
    priors, messages = {"planes": base, "stacks": base.stack}, []
    for index, kind in enumerate(kinds):
        first = priors[kind]
        assert first is not None  # planes are linked only under a model that can link them
        steps = adapted(first, sets[kind], seconds / len(kinds), seed)
        for share, message, model in steps:
            if model is None:
                yield TrainingProgress((index + share) / len(kinds), message)
        messages.append(message if len(kinds) == 1 else f"For {kind}: {message}")
        if model is not None and model is not first:
            origin = {
                "data": {"noisy": [list(image.shape) for image in images]},
                "options": {"max_seconds": seconds, "seed": seed},
                "start": {"name": name_of(start), "origin": first.origin},
            }
            priors[kind] = replace(model, origin=origin)
    planes, stack = priors["planes"] or base, priors["stacks"]
    unchanged = planes is base and stack is base.stack
    yield TrainingProgress(
        1.0, " ".join(messages), original if unchanged else replace(planes, stack=stack)
    )


def _unit_noise(image: Image, settings: Settings, pixels: int) -> list[list[Values]]:
    """Return parts of each channel or colour component, as `denoise` would give them to the prior."""
    survey = take_survey(image, image.region(), brief := survey_request(settings))
    image, pictures = image.with_axes(None if image.rgb else survey.channel_axis), []
    for own in image.by_channel(image.region()).values():
        noises, share = survey.noises[image.channels_in(own)], pixels // image.channels
        pictures.append(Picture(Sampler.of(image, own), noises, brief.treatment, share))
    links = zip(survey.linked, survey.channels[0].links, strict=True)
    axis, _ = max(links, key=lambda pair: pair[1].share, default=(None, None))
    return [parts for picture in pictures for parts in picture.along(axis)]
