"""Keeping what was found in one image, so that others get exactly the same treatment."""

from dataclasses import replace

from napari_foe.experts.tuning import statistics
from napari_foe.physics.noise.model import Noise
from napari_foe.pipeline.plan import Plan
from napari_foe.survey.sampling import samples_of


def frozen(plan: Plan) -> tuple[Noise, ...]:
    """Return the plan's noises, with the measures of its picture by which the prior is tuned.

    That reads a sample. The levels of single planes are left out, as they belong to one stack.
    """
    noises = list(plan.noises)
    for channel, sample in samples_of(plan.image, plan.region, noises, plan.settings).items():
        picture = sample.noises[0].picture or tuple(
            tuple(
                tuple(statistics(parts, axis is not None).round(4).tolist())
                for parts in sample.along(axis)
            )
            for axis in plan.linked or [None]
        )
        for index in range(channel, channel + len(sample.noises)):
            noises[index] = replace(noises[index], picture=picture if all(picture) else ())
    return tuple(replace(noise, planes=None) for noise in noises)
