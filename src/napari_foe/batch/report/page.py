"""The report's page, and its table as CSV."""

import csv
import os
from collections import Counter
from collections.abc import Generator, Sequence
from dataclasses import replace
from pathlib import Path

import jinja2

from napari_foe import __version__
from napari_foe._utils.relaying import scaled
from napari_foe._utils.storage import replacing
from napari_foe.batch.batch import Batch
from napari_foe.batch.conversion import Outcome
from napari_foe.batch.doubts import doubts
from napari_foe.batch.report.sections import Reported, Section, section_of
from napari_foe.batch.report.views import BLUR, RESIDUAL
from napari_foe.check.outcome import LABELS
from napari_foe.check.significance import FALSE_ALARMS
from napari_foe.io.formats import format_of
from napari_foe.pipeline.methods_text import methods_text
from napari_foe.pipeline.settings import Settings
from napari_foe.pipeline.survival import HEIGHTS

#: The first lines of our HTML and CSV files, which mark them as safe to overwrite.
_HTML_HEADER, _COLUMNS = (
    "<!DOCTYPE html><!-- napari-foe report -->",
    ["file", "check", "sigma", "shape", "needs a look because"],
)
_VERDICTS = "no result", *LABELS


def check_report_path(path: Path) -> None:
    """Refuse a report path that is not HTML, or that would overwrite anything but a report."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"A report is a web page, so {path.name} must end in .html.")
    for file, start in ((path, _HTML_HEADER), (path.with_suffix(".csv"), ",".join(_COLUMNS))):
        if file.exists() and not file.read_text("utf-8-sig", "replace").startswith(start):
            raise FileExistsError(f"{file} exists, and is no report. Choose another name.")


def write_report(path: Path, sections: Sequence[Section], methods: str) -> None:
    """Write the page, with flagged `sections` first. Write a CSV too if there are several."""
    ranked = sorted(sections, key=lambda each: (_VERDICTS.index(each.verdict), not each.doubts))
    template = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True
    ).get_template("page.html")
    counts = Counter(each.verdict for each in ranked)
    page = template.render(
        sections=ranked, counts=counts, methods=methods, version=__version__, heights=HEIGHTS,
        blur=BLUR, residual=RESIDUAL, false_alarms=FALSE_ALARMS,
    )  # fmt: skip
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial:
        partial.write_text(_HTML_HEADER + page, "utf-8", "replace")
    if ranked[1:]:
        with (
            replacing(path.with_suffix(".csv")) as partial,
            partial.open("w", newline="", encoding="utf-8-sig", errors="replace") as file,
        ):
            csv.writer(file).writerows([_COLUMNS, *map(_row, ranked)])


def _row(section: Section) -> list[str]:
    sigmas, shape = (
        " ".join(f"{each:.4g}" for each in section.sigmas),
        "×".join(map(str, section.shape)),
    )
    cells = section.name, section.verdict, sigmas, shape, " ".join(section.doubts)
    # Prevent CSV injection: a spreadsheet would evaluate a cell that begins like a formula.
    return ["'" * cell.lstrip().startswith(tuple("=+-@")) + cell for cell in cells]


def report_on_results(results: Sequence[Reported], path: Path) -> Generator[float, None, None]:
    """Write the report on `results`. Yield progress from 0 to 1."""
    sections = []
    for number, each in enumerate(results):
        shares = number / len(results), (number + 1) / len(results)
        sections.append((yield from scaled(section_of(each), *shares)))
    write_report(
        path, sections, methods_text([record for each in results for record in each.records])
    )


def report_on_batch(batch: Batch, path: Path) -> Generator[float, None, None]:
    """Write the report on a finished `batch`. Yield progress from 0 to 1."""
    outcomes = [each for each in batch.outcomes if each.state != "skipped"]
    root, sections = os.path.commonpath([each.source.absolute().parent for each in outcomes]), []
    for number, (outcome, why) in enumerate(zip(outcomes, doubts(outcomes), strict=True)):
        name = outcome.source.absolute().relative_to(root).as_posix()
        if outcome.state == "failed":
            sections.append(Section(name, [f"It could not be done: {outcome.notes[0]}"]))
        else:
            shares = number / len(outcomes), (number + 1) / len(outcomes)
            sections.append((yield from scaled(_section(batch, name, outcome), *shares)))
            sections[-1].doubts = why
    records = [record for outcome in outcomes for record in outcome.records]
    write_report(path, sections, methods_text(records) if records else "")


def _section(batch: Batch, name: str, outcome: Outcome) -> Generator[float, None, Section]:
    """Return the section on a file, with the pictures of its first image."""
    assert outcome.target is not None
    source, target = outcome.source, outcome.target
    raw = next(iter(batch.conversion.reader(source).read(source).images.values()))
    result = next(iter(format_of(target).read(target).images.values()))
    conversion, record = batch.conversion, outcome.records[0]
    if conversion.settings.noise is None:  # the run's survey is in its record
        found = Settings.from_record({name: record[name] for name in ("noise", "linked_axes")})
        settings = replace(conversion.settings, noise=found.noise, linked_axes=found.linked_axes)
        conversion = replace(conversion, settings=settings)
    plan = conversion.plan(raw, format_of(target))
    if result.shape == plan.shape:
        result = result.with_axes(None if plan.image.rgb else plan.image.channel_axis)
    return section_of(Reported(name, plan, result.with_axes(), outcome.records))
