"""Which files of a batch need a look: those that lack planes, fail the check or have unusual noise."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from napari_foe._utils.storage import Record
from napari_foe.batch.conversion import Outcome
from napari_foe.batch.notes import checks_in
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


def doubts(outcomes: Sequence[Outcome]) -> list[list[str]]:
    """Return, for each of the `outcomes`, why it needs a look. A channel is compared with its like."""
    sigmas = [sigmas_of(each.records[0]) if each.records else [] for each in outcomes]
    reasons, usual = [], _usual(sigmas)
    for outcome, own in zip(outcomes, sigmas, strict=True):
        failed = [check for check in checks_in(outcome.records) if not check.passed]
        reasons.append(
            [" ".join([check.headline, *map(str, check.findings[:1])]) for check in failed[:1]]
        )
        reasons[-1] += outcome.missing
        for channel, sigma in enumerate(own):
            if sigma and (len(own), channel) in usual:
                middle, allowed = usual[len(own), channel]
                if abs(np.log(sigma) - middle) > allowed:
                    reasons[-1].append(
                        f"Its noise{f' in channel {channel}' * (len(own) > 1)} has σ = {sigma:.3g}, and "
                        f"that of the other files about {np.exp(middle):.3g}."
                    )
    return reasons
