"""A paragraph for the methods section of a paper, from the provenance of results."""

from collections import Counter
from collections.abc import Iterator, Sequence

from napari_foe._utils.storage import Record
from napari_foe.check.outcome import Check
from napari_foe.check.significance import FALSE_ALARMS
from napari_foe.movies.stages import Align
from napari_foe.noise.kinds import LINES
from napari_foe.noise.model import Noise
from napari_foe.noise.spectrum import Tabulated
from napari_foe.pipeline.plan import MENDED
from napari_foe.pipeline.provenance import BEFORE, CHECK, GUIDED, MOTION, RECIPES, noises_in
from napari_foe.pipeline.recipe import SENTENCES
from napari_foe.solving.catalogue import solver_name

#: Of more results than this, the noise is given as a range.
_MOST_NAMED = 4
#: Only the record of a frozen noise has any of these.
_FROZEN = {"picture", "likeness", "light"}
_PRIORS = {"TruncatedLinear": "truncated linear", "TruncatedQuadratic": "truncated quadratic"}
_VERDICTS = {
    "passed": "passed the check",
    "failed": "failed the check",
    "unchanged": "came back unchanged or nearly so",
    "not checked": "could not be checked",
}


def methods_text(records: Sequence[Record]) -> str:
    """Return what was done to the results with these `records`, which one run has made."""
    first = BEFORE | records[0]
    images = list(map(_image, records)) if len(records) <= _MOST_NAMED else [_many(records)]
    checks = [Check.from_record(record[CHECK]) for record in records if CHECK in record]
    unchanged = {each.verdict for each in checks} == {"unchanged"}
    sentences = [_method(first, unchanged), _solver(records), *images]
    stages = {name for record in records for name in _stages(record)}
    sentences += [text for name, text in SENTENCES.items() if name in stages and text]
    psfs = dict.fromkeys(psf["description"] for each in records for psf in each.get("psf", ()))
    if psfs:
        subject = "functions, channel by channel, had" if len(psfs) > 1 else "function had"
        sentences.append(f"The point spread {subject} {'; '.join(psfs)}.")
    elif any(isinstance(Noise(**n).shape, Tabulated) for each in records for n in noises_in(each)):
        sentences.append(
            "Wherever the residual was stronger than the correlated noise, the excess was added back."
        )
    if first["hot_pixels"] == "mend":
        count = sum(record.get(MENDED, 0) for record in records)
        sentences.append(f"Hot and dead pixels were replaced ({count:,} in all).")
    if first["stripes"]:
        sentences.append(f"The offsets of single {LINES[first['stripes']]} were removed.")
    shifts = {abs(noise.get("comb", 0)) for record in records for noise in noises_in(record)} - {0}
    if shifts and first["line_shift"] == "remove":
        sizes = " or ".join(map(str, sorted(shifts)))
        sentences.append(f"The bidirectional scan's line shift of {sizes} pixel(s) was removed.")
    if any(noise.get("camera") for record in records for noise in noises_in(record)):
        sentences.append("The offset and gain of each pixel were corrected by the camera's maps.")
    if first.get("mask_layer"):
        sentences.append("Pixels that had been marked were replaced from their surroundings.")
    if checks:
        sentences += _verdicts(checks)
    return " ".join(sentences)


def _stages(record: Record) -> list[str]:
    """Return the stages of all channels. A record of 0.4.0 or earlier tells only of motion."""
    recipes = record.get(RECIPES, [[Align.name] * (MOTION in record)])
    return [name for recipe in recipes for name in recipe]


def _verdicts(checks: Sequence[Check]) -> Iterator[str]:
    """Yield the sentences on the `checks` of all results."""
    counts = Counter(each.label for each in checks)
    outcomes = [
        f"{f'{counts[label]} of {len(checks)} results' if checks[1:] else 'the result'} {words}"
        for label, words in _VERDICTS.items()
        if counts[label]
    ]
    said = "; ".join(outcomes)
    yield f"Compared with the raw data over windows in space, time and frequency, {said}."
    yield from list(dict.fromkeys(limit for each in checks for limit in each.limits))[:_MOST_NAMED]
    heights = [each.sensitivity for each in checks if each.passed]
    if heights and None not in heights:
        yield (
            f"A pass means that the residual held nothing significant, at a nominal false-alarm rate of "
            f"{FALSE_ALARMS:.0%} for a whole result; a lost spot 5 pixels wide would have been found "
            f"from a height of {max(filter(None, heights), default=0):g} σ."
        )


def _method(record: Record, unchanged: bool) -> str:
    done = "processed" if unchanged else "deconvolved" if "psf" in record else "denoised"
    if record["method"] == "richardson-lucy":
        return (
            f"Images were {done} with napari-foe {record['version']}, by "
            f"{record['solvers'][0]['iterations']} iterations of the Richardson–Lucy algorithm "
            "(Richardson, 1972; Lucy, 1974) from a flat start."
        )
    if record["method"] == "foe":
        name = record["model"] if isinstance(record["model"], str) else "custom"
        name = name.replace("\\", "/").rpartition("/")[2]
        prior = (
            "a Fields of Experts prior (Roth and Black, 2009; model "
            f'"{name}", SHA-256 {record["model_sha256"][:12]})'
        ) + ", whose gains a convolutional network had set" * record.get(GUIDED, False)
    elif given := record["prior"]:
        prior = f"a {_PRIORS[given['type']]} prior with a threshold of {given['threshold']:g} σ"
    else:
        prior = "a truncated linear prior"
    return (
        f"Images were {done} with napari-foe {record['version']}, by minimising an energy with "
        f"{prior}, at a strength of {record['strength']:g}."
    )


def _solver(records: Sequence[Record]) -> str:
    kinds = dict.fromkeys(solver["type"] for record in records for solver in record["solvers"])
    steps = max(record.get("steps", 0) for record in records)
    taken = f", which took up to {steps} steps" if steps else ""
    return f"The solver was {' and '.join(map(solver_name, kinds))}{taken}."


def _source(record: Record, data: str) -> str:
    """Return where the noise came from, if not from the `data` that it was used on."""
    if record.get("noise_source", "found") == "found":
        return f"estimated from {data}"
    if not any(noise.keys() & _FROZEN for noise in noises_in(record)):
        return "given"
    name = record.get("frozen_on")
    return (
        f'estimated on "{name}", and frozen'
        if name
        else "estimated on a reference image, and frozen"
    )


def _many(records: Sequence[Record]) -> str:
    """Return the sentence on the noise and the linked planes of many results."""
    sigmas = [noise["sigma"] for record in records for noise in noises_in(record)]
    linked = sum(bool(record["linked_axes"]) for record in records)
    source = _source(records[0], "each")
    stacks = f", and in {linked} of them neighbouring planes were solved together" * bool(linked)
    span = f"σ from {min(sigmas):.3g} to {max(sigmas):.3g}"
    return f"In {len(records)} images, the noise was {source} ({span}){stacks}."


def _image(record: Record) -> str:
    """Return the sentences on one layer: its noise, and its linked planes."""
    noises = noises_in(record)
    names = (
        ["red", "green", "blue"] if record["rgb"] else [f"channel {n}" for n in range(len(noises))]
    )
    words = [str(Noise(**noise)) for noise in noises]
    if words[1:]:
        words = [f"{name}: {text}" for name, text in zip(names, words, strict=True)]
    source = _source(record, "the data")
    name = record.get("layer") or record.get("source", {}).get("name", "the image")
    text = f'In "{name}", the noise was {source} ({"; ".join(words)})'
    if linked := record.get("linked_along") or [f"axis {n}" for n in record.get("linked_axes", ())]:
        return f"{text}, and neighbouring planes along {' and '.join(linked)} were solved together."
    stack = len(record["shape"]) > 2 + (record["rgb"] or record["channel_axis"] is not None)
    return f"{text}, and each plane was solved on its own." if stack else f"{text}."
