"""What a check has found, in words and as a record."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any, Literal, NamedTuple

from napari_foe._utils.storage import Record

Verdict = Literal["passed", "failed", "unchanged"]

#: The labels of checks, from the one that most needs a look.
LABELS = "failed", "not checked", "unchanged", "passed"
#: How many findings a check keeps, and how many of those it prints.
_MAX_KEPT, _MAX_PRINTED = 20, 3
_SENTENCES = {
    "lost": "Lost: {feature}, {where}, is in the raw data but not whole in the result ({size:.0f} σ).",
    "invented": "Invented: {feature}, {where}, is in the result but not in the raw data ({size:.0f} σ).",
    "chance": "Invented: {feature}, {where}, stands out of the result ({size:.0f} σ), but this noise "
    "makes such clusters by chance.",
    "missing": "Lost: the result has no value where the raw data has one, as {where}.",
    "smoothed": "Lost: fine structure was removed along with the noise, most of all {where}.",
    "pattern": "The result and the raw data differ by a regular pattern, {where}.",
    "oscillation": "The result and the raw data differ by an oscillation from plane to plane, {where}.",
    "misfit": "Misfit: blurred again by this PSF, the result does not match the fine detail of the raw "
    "data. That holds throughout, and most of all {where}.",
    # These are found only in the records of earlier releases.
    "specks": "Invented: the result has spots for which the raw data has no clear evidence, as {where}.",
    "stripes": "Left: single rows or columns have offsets of their own.",
    "left": "Left: much of the noise is still there, as {where}.",
}


class Finding(NamedTuple):
    """One fault of a result."""

    #: "lost", "invented", "chance", "missing", "smoothed", "pattern", "oscillation" or "misfit".
    kind: str
    #: Its index along every axis of the raw image, and that in words.
    place: tuple[int, ...]
    where: str
    #: Its z-score.
    size: float
    #: Its extent in pixels and in planes, and whether it is brighter than its surroundings.
    width: int = 1
    planes: int = 1
    bright: bool = True
    #: Its length in pixels, if it is a line.
    length: int = 0

    def __str__(self) -> str:
        shape = f"feature about {self.width} pixel{'s' * (self.width > 1)} wide"
        shape = f"line about {self.length} pixels long" if self.length else shape
        lasting = f" in {self.planes} planes" * (self.planes > 1)
        feature = f"a {'bright' if self.bright else 'dark'} {shape}{lasting}"
        return _SENTENCES[self.kind].format(feature=feature, **self._asdict())


@dataclass(frozen=True)
class Check:
    """The outcome of `check`. `print` it for the verdict, what it rests on, and what to do next.

    Attributes
    ----------
    findings
        Up to twenty faults, the clearest first. Each has a `kind` and a `place`, and is printable.
    count
        The number of faults that were told apart. There may be more.
    remarks
        Sentences on what limits the check, and on what to do next.
    made
        Whether anything could be checked. A few planes of a deconvolution cannot.
    changed
        Whether the result differs from the raw data by more than a small part of the noise.
    sensitivity
        The peak, in σ of one pixel, from which a lost spot five pixels wide would have been found
        in a single plane. None if that is not known.
    corrections
        What was changed on purpose, beside the noise, and so was not held against the result.
    untouched
        The channels that came back unchanged, while others did not.
    misfit
        Under a PSF that does not fit, the share of the raw contrast of all detail that the result
        does not explain. Only features that are absent altogether are then found.
    """

    findings: tuple[Finding, ...] = ()
    count: int = 0
    remarks: tuple[str, ...] = ()
    made: bool = True
    changed: bool = True
    sensitivity: float | None = None
    corrections: tuple[str, ...] = ()
    untouched: tuple[int, ...] = ()
    misfit: float = 0.0

    @classmethod
    def from_record(cls, record: Record) -> "Check":
        """Return the check whose `record` this is, of any release."""
        known = {each.name: record[each.name] for each in fields(cls) if each.name in record}
        found = [Finding(**each | {"place": tuple(each["place"])}) for each in record["findings"]]
        pairs = (known | {"findings": found}).items()
        values: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in pairs}
        return cls(**values)

    @property
    def verdict(self) -> Verdict:
        """One of "passed", "failed" and "unchanged". A check that was not `made` has failed."""
        if self.count or not self.made:
            return "failed"
        return "passed" if self.changed else "unchanged"

    @property
    def passed(self) -> bool:
        """Whether the verdict is "passed"."""
        return self.verdict == "passed"

    @property
    def label(self) -> str:
        """The verdict, for a table: "not checked" if the check could not be made."""
        return self.verdict if self.made else "not checked"

    @property
    def headline(self) -> str:
        """The verdict as a sentence."""
        places = "1 place" if self.count == 1 else f"{self.count:,} places"
        return {
            "passed": "The check passed.",
            "failed": f"The check failed in {places}.",
            "unchanged": "The image came back unchanged, or nearly so.",
            "not checked": "The result could not be checked.",
        }[self.label]

    @property
    def limits(self) -> list[str]:
        """The sentences on `untouched` channels and on a `misfit`."""
        notes = []
        if self.untouched:
            notes.append(
                f"Channel {', '.join(map(str, self.untouched))} came back unchanged, or nearly so."
            )
        if self.misfit:
            notes.append(
                f"The PSF does not fit: blurred again, the result lacks {self.misfit:.0%} of the "
                "contrast of all fine detail. That alone is no lost feature, but it hides small losses."
            )
        return notes

    @property
    def notes(self) -> list[str]:
        """The sentences on what a pass rests on, then `limits`, `remarks` and `corrections`."""
        notes = []
        if self.passed and self.sensitivity is not None:
            notes.append(
                "What was removed looks like noise: no spot, line, pattern or change over the planes "
                "stands out of it. A lost spot 5 pixels wide would have been found from a height of "
                f"{self.sensitivity:g} σ. Fainter ones were not tested."
            )
        elif self.passed:
            notes.append("No clear feature of the raw data is absent from the result.")
        corrected = f"Corrected on purpose: {'; '.join(self.corrections)}."
        return [*notes, *self.limits, *self.remarks, *[corrected] * bool(self.corrections)]

    def record(self) -> Record:
        """Return plain data for JSON."""
        plain = {k: list(v) if isinstance(v, tuple) else v for k, v in vars(self).items()}
        findings = [each._asdict() | {"place": list(each.place)} for each in self.findings]
        return {"verdict": self.verdict, "passed": self.passed} | plain | {"findings": findings}

    def __str__(self) -> str:
        return " ".join([self.headline, *map(str, self.findings[:_MAX_PRINTED]), *self.notes])


def clearest(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Return the most significant `findings` that a check keeps. One of each kind comes first."""
    ranked = sorted(findings, key=lambda each: (-each.size, each.place))
    firsts = list({each.kind: each for each in reversed(ranked)}.values())
    return tuple(sorted(ranked, key=lambda each: each not in firsts)[:_MAX_KEPT])


def worst(checks: Iterable[Check]) -> Check:
    """Return the first of the `checks` that most needs a look."""
    return min(checks, key=lambda each: LABELS.index(each.label))
