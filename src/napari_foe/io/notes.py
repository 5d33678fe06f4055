"""What was found in a file's images, in words."""

from collections.abc import Iterator, Mapping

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
    image, source = plan.image, "found" if plan.noise_found else "given"
    names = ("red", "green", "blue") if image.rgb else image.channel_names
    if len(set(map(str, plan.noises))) == 1:
        yield f"Noise {source}: {plan.noises[0]}"
    else:
        for channel, noise in enumerate(plan.noises):
            name = names[channel] if names[channel:] and names[channel] else f"channel {channel}"
            yield f"Noise {source} in {name}: {noise}"
    if plan.linked:
        axes = (_AXES.get(image.axes[axis], f"axis {axis}") for axis in plan.linked)
        yield f"Planes were linked along {' and '.join(axes)}."
    elif any(image.shape[axis] > 1 and axis != image.channel_axis for axis in image.stack_axes):
        yield "No planes were linked: each was denoised by itself."
    yield from (f"{what.capitalize()}: {count:,}." for what, count in plan.counts.items() if count)
    if plan.unchanged:
        yield f"Unchanged: {plan.unchanged}"
