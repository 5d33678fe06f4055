"""Human-readable notes on what was estimated in a file's images."""

from collections.abc import Iterable, Iterator, Mapping

from napari_foe._utils.storage import Record
from napari_foe.check.outcome import Check
from napari_foe.image import Window
from napari_foe.noise.surveyed import describe_noise
from napari_foe.pipeline.plan import APART, CLIPPED, LEVELLED, MENDED, Plan
from napari_foe.pipeline.provenance import CHECK, SNR

_AXIS_NAMES = {"T": "time", "Z": "z"}


def notes_on(plans: Mapping[str, Plan], records: Mapping[str, Record]) -> tuple[str, ...]:
    """Return sentences on the noise, the linked axes, the changes and the check of each image."""
    return tuple(
        f"Image {place}: {note}" if place else note
        for place, plan in plans.items()
        for note in (*_notes(plan), *map(str, checks_in([records[place]])))
    )


def checks_in(records: Iterable[Record]) -> list[Check]:
    """Return the checks in those `records` that have one."""
    return [Check.from_record(record[CHECK]) for record in records if CHECK in record]


def noise_in_words(plan: Plan, record: Record, window: Window) -> str:
    """Describe the noise in the channel of `window`, with the SNR from a finished `record`."""
    noise, *_ = noises = plan.noises_of(window)
    if not any(each.sigma for each in noises):
        return "No noise."
    kind = "Shot noise" if noise.gain else "Uneven noise" if noise.curve else "Even noise"
    traits = {
        "grainy (neighbouring pixels share it)": noise.shape,
        "stronger in parts of the field": noise.field,
        "only a low guess": noise.unsure,
    }
    if snr := max(record.get(SNR, ())[plan.image.channels_in(window)], default=0):
        traits[
            f"with an SNR of {f'about {snr:.0f}' if snr >= 1 else 'less than 1'} in the bright parts"
        ] = True
    return f"{', '.join([kind, *(words for words, holds in traits.items() if holds)])}."


def notes_on_planes(counts: Mapping[str, int]) -> Iterator[str]:
    """Yield sentences on atypical planes and clipped pixels, from a plan's `counts`."""
    if count := counts.get(LEVELLED):
        yield f"Planes whose noise had a level of its own: {count:,}."
    if count := counts.get(APART):
        yield f"Planes with far more contrast, whose noise was estimated separately: {count:,}."
    if count := counts.get(CLIPPED):
        yield f"Pixels that did not fit in the result's type, and were clipped: {count:,}."


def notes_on_series(plan: Plan) -> Iterator[str]:
    """Yield sentences on what was found along a plan's linked axis."""
    series = [channel.series for channel in plan.survey.channels.values()]
    if (period := max(each.period for each in series)) > 1:
        yield f"{period} channels alternate from plane to plane, and each was linked with itself."
    if any(each.repeats for each in series):
        yield "Pixels that brighten together were denoised together (a local low-rank model)."
    if motion := str(plan.tracks):
        yield motion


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
        axes = (_AXIS_NAMES.get(image.axes[axis], f"axis {axis}") for axis in plan.linked)
        yield f"Planes were linked along {' and '.join(axes)}."
        yield from notes_on_series(plan)
    elif any(image.shape[axis] > 1 for axis in image.series_axes):
        yield "No planes were linked: each was denoised by itself."
    if mended := plan.counts.get(MENDED):
        yield f"Hot or dead pixels mended: {mended:,}."
    yield from notes_on_planes(plan.counts)
    yield from plan.operator.notes
    if plan.unchanged:
        yield f"Unchanged: {plan.unchanged}"
