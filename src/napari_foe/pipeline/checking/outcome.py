"""What a check has found, in words and as a record."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from napari_foe._utils.storage import Record

#: So many findings are kept, and so many of those are put into words.
_KEPT, _SAID = 20, 3
_SENTENCES = {
    "lost": "Lost: {a} feature about {width} pixels wide{lasting}, {where}, is in the raw data but "
    "not whole in the result ({size:.0f} σ).",
    "invented": "Invented: {a} feature about {width} pixels wide{lasting}, {where}, is in the result "
    "but not in the raw data ({size:.0f} σ).",
    "missing": "Lost: the result has no value where the raw data has one, as {where}.",
    "smoothed": "Lost: fine structure was removed along with the noise, most of all {where}.",
    "pattern": "The result and the raw data differ by a regular pattern, {where}.",
    "specks": "Invented: the result has spots for which the raw data has no clear evidence, as {where}.",
    "stripes": "Left: single rows or columns have offsets of their own. Remove the stripes, unless "
    "the lines are real.",
    "left": "Left: much of the noise is still there, as {where}.",
}
PASSED = (
    "Its tests found no significant difference from the raw data. They assume that the noise was "
    "estimated correctly, and can miss faint or thin features."
)


class Finding(NamedTuple):
    """One fault of a result."""

    #: "lost", "invented", "missing", "smoothed", "pattern", "specks", "stripes" or "left".
    kind: str
    #: Its index along every axis of the raw image, and that in words.
    place: tuple[int, ...]
    where: str
    #: How far it stands above chance, in σ.
    size: float
    #: Its extent in pixels and in planes, and whether it is brighter than its surroundings.
    width: int = 1
    planes: int = 1
    bright: bool = True

    def __str__(self) -> str:
        lasting = f" and {self.planes} planes long" * (self.planes > 1)
        a = "a bright" if self.bright else "a dark"
        return _SENTENCES[self.kind].format(a=a, lasting=lasting, **self._asdict())


@dataclass(frozen=True)
class Check:
    """The outcome of `check`. `print` it for what was lost, invented or left, and where.

    Attributes
    ----------
    findings
        Up to twenty faults, the clearest first. Each has a `kind` and a `place`, and can be printed.
    count
        The number of all faults.
    remarks
        Sentences on what limits the check, and any advice.
    made
        Whether anything could be checked. A few planes of a deconvolution cannot.
    """

    findings: tuple[Finding, ...] = ()
    count: int = 0
    remarks: tuple[str, ...] = ()
    made: bool = True

    @classmethod
    def of(cls, findings: Iterable[Finding], count: int, remarks: Iterable[str] = ()) -> "Check":
        """Return the check with the clearest of these `findings`. One of each kind comes first."""
        ranked = sorted(findings, key=lambda each: (-each.size, each.place))
        firsts = list({each.kind: each for each in reversed(ranked)}.values())
        ranked.sort(key=lambda each: each not in firsts)
        return cls(tuple(ranked[:_KEPT]), count, tuple(remarks))

    @classmethod
    def from_record(cls, record: Record) -> "Check":
        """Return the check whose `record` this is."""
        found = (Finding(**each | {"place": tuple(each["place"])}) for each in record["findings"])
        return cls(tuple(found), record["count"], tuple(record["remarks"]), record["made"])

    @property
    def passed(self) -> bool:
        """Whether the check was made, and found no fault."""
        return self.made and not self.count

    @property
    def headline(self) -> str:
        """The outcome, without the findings."""
        if not self.made:
            return "The result could not be checked."
        places = "1 place" if self.count == 1 else f"{self.count:,} places"
        return f"The check passed. {PASSED}" if self.passed else f"The check failed in {places}."

    def record(self) -> Record:
        """Return plain data for JSON."""
        return {
            "passed": self.passed,
            "made": self.made,
            "count": self.count,
            "findings": [each._asdict() | {"place": list(each.place)} for each in self.findings],
            "remarks": list(self.remarks),
        }

    def __str__(self) -> str:
        return " ".join([self.headline, *map(str, self.findings[:_SAID]), *self.remarks])
