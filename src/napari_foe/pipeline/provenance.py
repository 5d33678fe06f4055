"""What was done to an image: as a record to keep beside it, and as Python that does it again."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from napari_foe import __version__
from napari_foe.experts.model import Model
from napari_foe.experts.model_files import model_fields
from napari_foe.pipeline.inspection import Inspection
from napari_foe.pipeline.methods import model_for
from napari_foe.pipeline.plan import APART, CLIPPED, LEVELLED, MENDED, Plan
from napari_foe.pipeline.settings import Settings, typed_record

#: The key under which layers and files keep the record.
KEY = "napari_foe"
#: The keys of the outcome of the check, and of a sentence on the motion that was followed.
CHECK, MOTION = "check", "motion_found"
#: The key of each channel's signal-to-noise ratio.
SNR = "snr"
#: The keys that say whether the prior had a guide, and which stages each channel went through.
GUIDED, RECIPES = "guided", "recipes"
#: What was done by the releases whose records lack these settings.
BEFORE: dict[str, Any] = {
    "linked_axes": [],
    "hot_pixels": "keep",
    "stripes": None,
    "motion": "none",
    "line_shift": "keep",
}


def provenance(plan: Plan) -> dict[str, Any]:
    """Return the version, the settings as they were resolved, and the part that was used.

    It identifies a result. The finished work adds `findings_of` to it.
    """
    image = plan.image
    record = {"version": __version__, **replace(plan.settings, noise=None).record()}
    noises = [noise.record(brief=True) for noise in plan.noises]
    record["noise"] = noises if noises[1:] else noises[0]
    if plan.settings.method == "foe":
        model = model_for(plan.settings, bool(plan.operator.psfs))
        record["model_sha256"] = _checksum(model)
        if model.guide:
            record[GUIDED] = True
    if plan.operator.psfs:
        record["psf"] = [psf.record() for psf in plan.operator.psfs]
    if plan.is_error_map:
        record["error_map"] = True
    return record | {
        "noise_source": "found" if plan.noise_found else "given",
        "solvers": [typed_record(method.solver) for method in plan.methods.values()],
        RECIPES: [method.recipe().record() for method in plan.methods.values()],
        "axes": list(image.plane),
        "channel_axis": None if image.rgb else image.channel_axis,
        "rgb": image.rgb,
        "region": [[span.start, span.stop] for span in plan.region],
        "shape": list(image.shape),
    }


@lru_cache(4)
def _checksum(model: Model) -> str:
    return hashlib.sha256(json.dumps(model_fields(model)).encode()).hexdigest()


def findings_of(plan: Plan, inspection: Inspection) -> dict[str, Any]:
    """Return what only the finished work can add to the provenance."""
    motion = {MOTION: text} if (text := str(plan.tracks)) else {}
    return {CHECK: inspection.check().record(), SNR: inspection.snr(), **plan.counts, **motion}


def without_findings(record: dict[str, Any]) -> dict[str, Any]:
    """Return a finished result's `record` as it was before the work."""
    added = (CHECK, SNR, MOTION, MENDED, LEVELLED, APART, CLIPPED)
    return {key: value for key, value in record.items() if key not in added}


def as_python(
    record: dict[str, Any], image: str, mask: str | None = None, psf: str | Sequence[str] = "psf"
) -> str:
    """Return a script that repeats `record` on the Python expressions `image` and `mask`.

    A deconvolution's PSF is computed or read again. One that was an array, or that was averaged from
    one, needs the expression `psf` for that array, or one for each channel.
    """
    defaults = Settings().record()
    record = BEFORE | record
    arguments = {
        name: _literal(name, record[name])
        for name, default in defaults.items()
        if record[name] != default or name == "method"
    }
    arguments |= {name: repr(record[name]) for name in ("axes", "channel_axis", "rgb")}
    if record["region"] != [[0, side] for side in record["shape"]]:
        arguments["region"] = f"({', '.join(f'slice({a}, {b})' for a, b in record['region'])})"
    if mask is not None:
        arguments["mask"] = mask
    lines = "".join(f"    {name}={value},\n" for name, value in arguments.items())
    call = f"denoise(\n    {image},\n"
    if "psf" in record:
        arrays = [psf] * len(record["psf"]) if isinstance(psf, str) else psf
        made = [
            _psf(each["origin"], name) for each, name in zip(record["psf"], arrays, strict=True)
        ]
        given = f"[{', '.join(made)}]" if len(set(made)) > 1 else made[0]
        call = f"deconvolve(\n    {image},\n    {given},\n"
    if record.get("error_map"):
        call = f"estimate_error({call.partition('(')[2]}"
    return f"import napari_foe as foe\n\nresult = foe.{call}{lines})\n"


def _psf(origin: dict[str, Any], array: str) -> str:
    """Return the expression that makes the PSF of this `origin` again."""
    match origin.get("source"):
        case "optics":
            fields = ", ".join(f"{name}={value!r}" for name, value in origin["optics"].items())
            return f"foe.Optics({fields}).psf({origin['spacing']!r})"
        case "beads":
            beads = _psf(origin["of"], array)
            return f"foe.psf_from_beads({beads}, {origin['spacing']!r}, {origin['diameter']!r})"
        case "resampled":
            source = _psf(origin["of"], array)
            return f"foe.PSF({source}, {origin['from']!r}).resampled({origin['to']!r})"
        case "file":
            channel = f"[{origin['channel']!r}]" if "channel" in origin else ""
            return f"foe.load_psf({origin['path']!r}){channel}"
    if "channel_axis" in origin:
        return f"{array}.take({origin['channel']!r}, axis={origin['channel_axis']!r})"
    return array


def _literal(name: str, value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(_literal(name, each) for each in value)}]"
    if not isinstance(value, dict):
        return 'float("inf")' if value == float("inf") else repr(value)
    if "type" not in value and name not in ("model", "noise"):
        return repr(value)
    fields = dict(value)
    kind = fields.pop("type", name.title())
    arguments = (f"{key}={_literal(key, each)}" for key, each in fields.items())
    return f"foe.{kind}({', '.join(arguments)})"


def noises_in(record: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Return the noise of each channel in a result's `record`."""
    return record["noise"] if isinstance(record["noise"], list) else [record["noise"]]
