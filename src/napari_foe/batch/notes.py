"""What was found in a file's images, in words."""

from collections.abc import Iterator, Mapping

from napari_foe.physics.data_term.term import MENDED
from napari_foe.physics.noise.wording import describe_noise
from napari_foe.pipeline.plan import Plan

_AXES = {"T": "time", "Z": "z"}


def notes_on(plans: Mapping[str, Plan]) -> tuple[str, ...]:
    """Return sentences on the noise, the linked axes and the changes of each image."""
    return tuple(
        f"Image {place}: {note}" if place else note
        for place, plan in plans.items()
        for note in _notes(plan)
    )


def _notes(plan: Plan) -> Iterator[str]:
    image = plan.image
    names = ("red", "green", "blue") if image.rgb else image.channel_names
    texts = [
        describe_noise(each) if plan.noise_found else f"The noise was given as {each}."
        for each in plan.noises
    ]
    if len(set(texts)) == 1:
        yield texts[0]
    else:
        for channel, text in enumerate(texts):
            yield f"Channel {''.join(names[channel : channel + 1]) or channel}: {text}"
    if plan.linked:
        axes = (_AXES.get(image.axes[axis], f"axis {axis}") for axis in plan.linked)
        yield f"Planes were linked along {' and '.join(axes)}."
    elif any(image.shape[axis] > 1 and axis != image.channel_axis for axis in image.stack_axes):
        yield "No planes were linked: each was denoised by itself."
    if mended := plan.counts.get(MENDED):
        yield f"Hot or dead pixels mended: {mended:,}."
    yield from plan.notes
    if plan.unchanged:
        yield f"Unchanged: {plan.unchanged}"
