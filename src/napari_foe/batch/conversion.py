"""From one file to one file."""

import json
import os
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from napari_foe._utils.storage import Record
from napari_foe.batch.fingerprint import fingerprint
from napari_foe.batch.notes import notes_on
from napari_foe.batch.streaming import forget_pixels, output_of
from napari_foe.image import Image
from napari_foe.image.arrays import as_array
from napari_foe.io.contents import Contents, Format
from napari_foe.io.destination import claim
from napari_foe.io.formats import format_of, is_result, record_in
from napari_foe.io.output import Output
from napari_foe.io.saving import check_nothing_added
from napari_foe.io.series import series_format
from napari_foe.pipeline.error_map import ErrorPlan
from napari_foe.pipeline.plan import Plan
from napari_foe.pipeline.provenance import provenance, without_findings
from napari_foe.pipeline.settings import Settings

if TYPE_CHECKING:
    from distributed import Client


class Outcome(NamedTuple):
    """What became of one input."""

    source: Path
    target: Path | None
    state: Literal["done", "kept", "skipped", "failed"]
    #: Sentences on what was found and done, or on why nothing was.
    notes: tuple[str, ...] = ()
    #: The provenance of each of the result's images. Of one that was kept, only the first is known.
    records: tuple[Record, ...] = ()
    #: Sentences on the planes or series that the input lacks.
    missing: tuple[str, ...] = ()


@dataclass(frozen=True)
class Conversion:
    """What is done to each file of a batch."""

    settings: Settings
    #: Takes an image, and the settings with the type that its file's result has.
    make_plan: Callable[[Image, Settings], Plan] = Plan
    channel_axis: int | None = None
    overwrite: bool = False
    #: Whether numbered files are the planes of one stack.
    series: bool = False
    client: "Client | None" = None

    def run(
        self, source: Path, target: Path, plans: dict[str, Plan]
    ) -> Generator[float, None, Outcome]:
        """Write `target`, whole or not at all. Yield the share that is done; close it to cancel.

        The plans that are made for its images are added to `plans`.
        """

        def plan_of(place: str, image: Image) -> Plan:
            return plans.setdefault(place, self.plan(image, format_of(target)))

        return self._written(source, target, plan_of)

    def map_errors(
        self, source: Path, result: Path, plans: Mapping[str, Plan], target: Path
    ) -> Generator[float, None, Outcome]:
        """Do the same for the expected error of a `result`, which `run` has made with these `plans`."""
        writer = format_of(target)
        results = iter(writer.read(result).images.values() if writer is format_of(result) else ())

        def plan_of(place: str, image: Image) -> Plan:
            stored = next(results, None)  # a picture is rounded, and has other axes than its TIFF
            return ErrorPlan((stored and plans.get(place)) or self.plan(image, writer), stored)

        return self._written(source, target, plan_of)

    def _written(
        self, source: Path, target: Path, plan_of: Callable[[str, Image], Plan]
    ) -> Generator[float, None, Outcome]:
        reader, writer = self.reader(source), format_of(target)
        assert writer.write is not None
        with claim(target) as destination:
            existing = _own_record(target)
            files = [file for file in reader.files_of(source) if file.exists()]
            before = yield from fingerprint(files, 0.0)
            contents = reader.read(source)
            if len(contents.images) > 1 and not writer.holds_several:
                raise ValueError(
                    f"it holds {len(contents.images)} separate images, and {writer.name} only one. "
                    "Write a .tif or a .zarr instead."
                )
            plans, outputs = dict[str, Plan](), dict[str, Output]()
            for place, image in contents.images.items():
                plans[place] = plan = plan_of(place, image)
                origin = {"name": source.name, "sha256": before.sha256}
                record = json.loads(json.dumps(provenance(plan) | {"source": origin}))
                if existing is not None and not outputs:
                    if record == without_findings(existing) and not self.overwrite:
                        destination.resumable = False
                        return Outcome(
                            source, target, "kept", records=(existing,), missing=contents.notes
                        )
                    self._check_replaceable(target, contents, existing, record)
                outputs[place] = output_of(plan, record, self.client)
                if len(contents.images) > 1:
                    forget_pixels(plan)
                yield 0.0
            yield from writer.write(destination, contents, outputs)
            if (yield from fingerprint(files, 1.0)) != before:
                raise ValueError("it was changed during the run. Run again when it is complete.")
            destination.commit()
        records = {place: output.final_record() for place, output in outputs.items()}
        notes = notes_on(plans, records)
        return Outcome(source, target, "done", notes, tuple(records.values()), contents.notes)

    def reader(self, source: Path) -> Format:
        """Return the format in which a `source` is read."""
        return series_format(source) if self.series else format_of(source)

    def plan(self, image: Image, writer: Format) -> Plan:
        """Return the plan of one `image` of a file, whose result goes to a `writer`."""
        as_array("its image", image.data)  # refuses complex numbers, and text
        # A copy, or the image in the file's contents would share the chunks that the plan reads.
        image, dtype = replace(image).with_axes(self.channel_axis), self.settings.dtype
        if dtype is None and image.rgb and image.data.dtype.kind in "iu":
            dtype = image.data.dtype.name  # few programs open colour in floating-point numbers
        image, chosen = writer.adapt(image, None if dtype is None else str(dtype))
        return self.make_plan(image, replace(self.settings, dtype=chosen))

    def _check_replaceable(
        self, target: Path, contents: Contents, old: Record, new: Record
    ) -> None:
        if not self.overwrite:
            known = old.get("source", {}).get("sha256")
            other = known not in (None, new["source"]["sha256"])
            cause = "from other data" if other else "with other settings or by another release"
            raise FileExistsError(f"{target} exists, made {cause}. Add --overwrite to replace it.")
        check_nothing_added(target, contents)


def _own_record(target: Path) -> Record | None:
    """Return the provenance of the result at `target`, or None if there is nothing. Refuse others."""
    if not os.path.lexists(target):
        return None
    if not is_result(record := record_in(target)):
        raise FileExistsError(
            f"{target} exists and is not a result of napari-foe, so it is never replaced. "
            "Choose another place, or delete it yourself."
        )
    return record
