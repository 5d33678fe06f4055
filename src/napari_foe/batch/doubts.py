"""Which files of a batch need a look: those that lack planes, do not pass or have unusual noise."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from napari_foe._utils.storage import Record
from napari_foe.batch.conversion import Outcome
from napari_foe.batch.notes import checks_in
from napari_foe.check.outcome import worst
from napari_foe.pipeline.provenance import noises_in

#: A σ is unusual if it is this factor and so many deviations from the median of at least so many files.
_FACTOR, _DEVIATIONS, _FEWEST = 1.5, 3.5, 4


def sigmas_of(record: Record) -> list[float]:
    """Return the σ of each channel in a result's `record`."""
    return [float(noise["sigma"]) for noise in noises_in(record)]


def _usual(sigmas: Sequence[Sequence[float]]) -> dict[tuple[int, int], tuple[float, float]]:
    """Return the median log σ and how far one may lie from it, by number of channels and channel."""
    alike, usual = defaultdict(list), {}
    for own in sigmas:
        for channel, sigma in enumerate(own):
            if sigma:
                alike[len(own), channel].append(sigma)
    for key, values in alike.items():
        if len(values) >= _FEWEST:
            middle = float(np.median(logs := np.log(values)))
            spread = _DEVIATIONS * 1.48 * np.median(np.abs(logs - middle))
            usual[key] = middle, float(max(np.log(_FACTOR), spread))
    return usual


def _of_the_result(records: Sequence[Record]) -> Iterator[str]:
    """Yield any verdict but a pass without remarks, and any stripes that were left."""
    if checks := checks_in(records):
        check = worst(checks)
        if not check.passed or check.limits or check.remarks:
            yield " ".join(
                [check.headline, *map(str, check.findings[:1]), *check.limits, *check.remarks]
            )
    if any(
        n.get("stripes") and not each.get("stripes") for each in records for n in noises_in(each)
    ):
        yield "Stripes were seen, and are left. Remove them, unless the lines are real."


def doubts(outcomes: Sequence[Outcome]) -> list[list[str]]:
    """Return, for each of the `outcomes`, why it needs a look. A channel is compared with its like."""
    sigmas = [sigmas_of(each.records[0]) if each.records else [] for each in outcomes]
    reasons, usual = [], _usual(sigmas)
    for outcome, own in zip(outcomes, sigmas, strict=True):
        reasons.append([*_of_the_result(outcome.records), *outcome.missing])
        for channel, sigma in enumerate(own):
            if sigma and (len(own), channel) in usual:
                middle, allowed = usual[len(own), channel]
                if abs(np.log(sigma) - middle) > allowed:
                    reasons[-1].append(
                        f"Its noise{f' in channel {channel}' * (len(own) > 1)} has σ = {sigma:.3g}, and "
                        f"that of the other files about {np.exp(middle):.3g}."
                    )
    return reasons
