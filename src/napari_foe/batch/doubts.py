"""Flags the files of a batch that lack planes, do not pass the check, or have an outlying σ."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from napari_foe._utils.storage import Record
from napari_foe.batch.conversion import Outcome
from napari_foe.batch.notes import checks_in
from napari_foe.check.outcome import worst
from napari_foe.pipeline.provenance import noises_in

#: An outlying σ exceeds both this ratio to the median and this robust z-score (by the MAD).
_OUTLIER_RATIO, _OUTLIER_Z_SCORE, _MIN_FILES = 1.5, 3.5, 4


def sigmas_of(record: Record) -> list[float]:
    """Return the σ of each channel in a result's `record`."""
    return [float(noise["sigma"]) for noise in noises_in(record)]


def _norms(sigmas: Sequence[Sequence[float]]) -> dict[tuple[int, int], tuple[float, float]]:
    """Return the median log σ and its outlier threshold, keyed by (channel count, channel)."""
    groups, statistics = defaultdict(list), {}
    for file_sigmas in sigmas:
        for channel, sigma in enumerate(file_sigmas):
            if sigma:
                groups[len(file_sigmas), channel].append(sigma)
    for key, values in groups.items():
        if len(values) >= _MIN_FILES:
            median = float(np.median(logs := np.log(values)))
            spread = _OUTLIER_Z_SCORE * 1.48 * np.median(np.abs(logs - median))
            statistics[key] = median, float(max(np.log(_OUTLIER_RATIO), spread))
    return statistics


def _result_warnings(records: Sequence[Record]) -> Iterator[str]:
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
    """Return the warnings for each of the `outcomes`. σ is compared channel by channel."""
    sigmas = [sigmas_of(each.records[0]) if each.records else [] for each in outcomes]
    reasons, statistics = [], _norms(sigmas)
    for outcome, own in zip(outcomes, sigmas, strict=True):
        reasons.append([*_result_warnings(outcome.records), *outcome.missing])
        for channel, sigma in enumerate(own):
            if sigma and (len(own), channel) in statistics:
                median, threshold = statistics[len(own), channel]
                if abs(np.log(sigma) - median) > threshold:
                    reasons[-1].append(
                        f"Its noise{f' in channel {channel}' * (len(own) > 1)} has σ = {sigma:.3g}, and "
                        f"that of the other files about {np.exp(median):.3g}."
                    )
    return reasons
