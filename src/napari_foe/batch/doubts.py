"""Which files of a batch need a look: those whose check failed, and those with unusual noise."""

from collections.abc import Sequence

import numpy as np

from napari_foe._utils.storage import Record
from napari_foe.batch.conversion import Outcome
from napari_foe.batch.notes import checks_in

#: A σ is unusual if it is this factor and so many deviations from the median of at least so many files.
_FACTOR, _DEVIATIONS, _FEWEST = 1.5, 3.5, 4


def sigmas_of(record: Record) -> list[float]:
    """Return the σ of each channel in a result's `record`."""
    noises = record["noise"] if isinstance(record["noise"], list) else [record["noise"]]
    return [float(noise["sigma"]) for noise in noises]


def doubts(outcomes: Sequence[Outcome]) -> list[list[str]]:
    """Return, for each of the `outcomes`, why it needs a look. A channel is compared with its like."""
    sigmas = [sigmas_of(each.records[0]) if each.records else [] for each in outcomes]
    reasons = []
    for outcome, own in zip(outcomes, sigmas, strict=True):
        failed = [check for check in checks_in(outcome.records) if not check.passed]
        reasons.append(
            [" ".join([check.headline, *map(str, check.findings[:1])]) for check in failed[:1]]
        )
        for channel, sigma in enumerate(own):
            others = [each[channel] for each in sigmas if len(each) == len(own) and each[channel]]
            if sigma and len(others) >= _FEWEST:
                middle = np.median(logs := np.log(others))
                usual = max(np.log(_FACTOR), _DEVIATIONS * 1.48 * np.median(np.abs(logs - middle)))
                if abs(np.log(sigma) - middle) > usual:
                    reasons[-1].append(
                        f"Its noise{f' in channel {channel}' * (len(own) > 1)} has σ = {sigma:.3g}, and "
                        f"that of the other files about {np.exp(middle):.3g}."
                    )
    return reasons
