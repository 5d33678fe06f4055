"""One colour of some planes against its result: what was lost or invented, and where."""

import math
from typing import NamedTuple

import numpy as np

from napari_foe._utils.hints import Doubles, Singles
from napari_foe.check.chance import chance_clusters
from napari_foe.check.outcome import Finding
from napari_foe.check.residual import Pair, Residual, finest_band, sample_of, standardised
from napari_foe.check.significance import Thresholds
from napari_foe.check.windows import Hit, Scan

#: A result is unchanged if it differs from the raw data by under this fraction of the variance.
UNCHANGED = 0.2
_MAX_FINDINGS = 20
#: The tail of the noise begins at this quantile of its magnitude, and no sooner than a Gaussian's.
_TAIL = 0.995, 2.8
#: An isolated pixel is an outlier from this many times that.
_OUTLIER_FACTOR = 3.0
_FWHM_PER_SIGMA = 2.355


class Comparison(NamedTuple):
    """The outcome for one colour of some planes. Findings are placed at (plane, row, column)."""

    findings: list[Finding]
    #: The peak, in σ of one pixel, from which a spot five pixels wide is found in 95% of cases.
    sensitivity: float = math.inf
    #: The σ that the data support, over the claimed one.
    level: float = 1.0
    #: The number of lone pixels that were removed, and taken to be hot or dead.
    defects: int = 0
    #: Under a PSF that does not fit: the unexplained fraction of the raw contrast of all detail.
    misfit: float = 0.0


def compare(pair: Pair, thresholds: Thresholds, tolerated: float = 0.0) -> Comparison:
    """Return what the scan finds in a `pair`, beyond a `tolerated` fraction of the contrast."""
    residual = standardised(pair)
    scan, count = Scan(residual, thresholds), len(pair.raw)
    sigma = np.broadcast_to(residual.sigma, pair.raw.shape)
    pixels, defects = _lone_pixels(*pair[:2], residual.values, sigma, 1)
    if count > 1:
        raw, result, values = (each.mean(0, keepdims=True) for each in (*pair[:2], residual.values))
        sigma = sigma[count // 2, None] / count**0.5
        pixels += _lone_pixels(raw, result, values * count**0.5, sigma, count)[0]
    classified = dict[Hit, Finding | None]()
    for hit in sorted([*scan.hits, *pixels], key=lambda each: (each.kind != "mean", -each.size)):
        # Non-maximum suppression. A tolerated hit suppresses only its own kind, and many features
        # do not suppress a hit for smoothing.
        hides = hit.kind != "smoothed" or len(classified) < _MAX_FINDINGS / 2
        rivals = [
            each for each, found in classified.items() if each.kind == hit.kind or (found and hides)
        ]
        if len(rivals) < _MAX_FINDINGS and not any(_is_part_of(hit, each) for each in rivals):
            classified[hit] = _classified(hit, pair, residual, tolerated)
    # A Gaussian's mean under its own window is half its peak.
    sensitivity = (
        2 * residual.leeway * scan.least.get(2, math.inf) * (1 + 2.5 / thresholds.of(pair.raw.size))
    )
    findings = [*filter(None, classified.values()), *(() if tolerated else chance_clusters(pair))]
    return Comparison(findings, sensitivity, residual.level**0.5, defects)


def removed_share(raw: Singles, result: Singles, variance: Singles) -> float:
    """Return the variance of what was removed, over that of the noise.

    The noise has its claimed `variance`, or the first decile of the local Haar power in the middle
    plane if that is more.
    """
    details, quiet = finest_band(raw[len(raw) // 2, None])[0] ** 2, 0.0
    if min(sides := [side // 8 for side in details.shape]):
        cells = details[: sides[0] * 8, : sides[1] * 8].reshape(sides[0], 8, sides[1], 8)
        quiet = float(np.quantile(cells.mean((1, 3)), 0.1))
    removed = np.square(sample_of(raw) - sample_of(result), dtype=float)
    return float(np.mean(removed / np.maximum(sample_of(variance), quiet)))


def _lone_pixels(
    raw: Singles, result: Singles, values: Singles, sigma: Singles, span: int
) -> tuple[list[Hit], int]:
    """Return the hits of isolated outliers, and how many more are a detector's defects.

    Light that has come through optics raises the neighbours of a pixel too; a defect does not. Each
    plane is the mean of a `span` of them, and `values` is its residual over its `sigma`.
    """
    tail = max(float(np.quantile(np.abs(sample_of(values, 8192)), _TAIL[0])), _TAIL[1])
    if min(raw.shape[1:]) < 3 or max(values.max(), -values.min()) <= _OUTLIER_FACTOR * tail:
        return [], 0
    planes, rows, columns = np.nonzero(abs(values) > _OUTLIER_FACTOR * tail)
    down, across = np.array([[0, 0, 1, -1], [1, -1, 0, 0]])[..., None]
    ys, xs = (np.pad(np.arange(side), 2, "reflect") for side in raw.shape[1:])
    here, beside, beyond = (
        (planes, ys[2 + rows + n * down], xs[2 + columns + n * across]) for n in range(3)
    )
    sizes = values[here][0]
    # The result may have lost the neighbours too, or kept them and taken the peak for a defect.
    lost = np.sort(values[beside] * np.sign(sizes), 0)[-2] > tail
    kept = np.min((raw[beside] - raw[beyond]) * np.sign(sizes) / sigma[beyond], 0) > tail
    seen, shown = (abs(each[here][0] - each[beside].mean(0)) for each in (raw, result))
    faults = sorted(np.flatnonzero(lost | kept | (shown > 2 * seen)), key=lambda n: -abs(sizes[n]))
    return [
        Hit("mean", abs(sizes[n]), range(planes[n], planes[n] + span), (rows[n], columns[n]), 0.4)
        for n in faults[:_MAX_FINDINGS]
    ], len(sizes) - len(faults)


def _is_part_of(hit: Hit, other: Hit) -> bool:
    """Return whether a `hit` may be the same feature as a more significant one."""
    if hit.kind == other.kind in ("pattern", "smoothed"):
        return True
    near = hit.planes.start <= other.planes.stop and other.planes.start <= hit.planes.stop
    reach = sum(1 + 2 * each.width + math.hypot(*each.reach) for each in (hit, other))
    return near and math.dist(hit.centre, other.centre) <= reach


def _classified(hit: Hit, pair: Pair, residual: Residual, tolerated: float) -> Finding | None:
    """Return the finding of a `hit`, or None if it is a small error of a feature that was kept."""
    sides = pair.raw.shape[1:]
    row, column = (min(int(at), side - 1) for at, side in zip(hit.centre, sides, strict=True))
    finding = Finding(
        hit.kind, (hit.planes[len(hit.planes) // 2], row, column), "", float(hit.size),
        min(round(_FWHM_PER_SIGMA * hit.width), max(sides)), len(hit.planes),
        length=round(2 * math.hypot(*hit.reach)),
    )  # fmt: skip
    if hit.kind != "mean":
        return finding
    box, window, surround = _weights(hit, sides)
    first, last = hit.planes.start, hit.planes.stop
    raw, explained, values = (
        each[first:last, *box].mean(0) for each in (*pair[:2], residual.values)
    )
    seen, shown = (np.sum(window * each) for each in (raw, explained))
    # A feature stands out from the pixels around it, or from the planes before and after it.
    around = [np.sum(surround * explained)] * (3 * hit.width < max(sides))
    if others := [n for n in (first - 2, last + 1) if 0 <= n < len(pair.raw)]:
        around.append(np.sum(window * pair.explained[:, *box][others].mean(0)))
    background = min(
        around, key=lambda each: min(abs(seen - each), abs(shown - each)), default=shown
    )
    if abs(seen - shown) < tolerated * abs(shown - background):
        return None
    lost = 2 * abs(seen - background) >= abs(shown - background)
    size = abs(np.sum(window * values)) * math.sqrt(len(hit.planes) / np.sum(window**2))
    return finding._replace(
        kind="lost" if lost else "invented",
        size=float(max(size, hit.size) if residual.spectrum is None else hit.size),
        bright=bool((seen > shown) == lost),
    )


def _weights(hit: Hit, sides: tuple[int, ...]) -> tuple[tuple[slice, ...], Doubles, Doubles]:
    """Return a box around a `hit`, and its window and its surround, each with a sum of 1."""
    half = math.hypot(*hit.reach)
    box = tuple(
        slice(max(int(at - far), 0), min(int(at + far) + 1, side))
        for at, step, side in zip(hit.centre, hit.reach, sides, strict=True)
        for far in [abs(step) + 5 * hit.width + 1]
    )
    down, across = (each - at for each, at in zip(np.ogrid[box], hit.centre, strict=True))
    squares = down**2 + across**2
    if half:
        along = (down * hit.reach[0] + across * hit.reach[1]) / half
        squares = squares - along**2 + np.maximum(abs(along) - half, 0) ** 2
    window = np.exp(-squares / (2 * hit.width**2)) + 1e-30
    surround = squares**2 * np.sqrt(window) + 1e-30
    return box, window / window.sum(), surround / surround.sum()
