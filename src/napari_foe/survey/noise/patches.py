"""Reading a small sample of an image, from wherever it has content."""

import math
from collections.abc import Iterator
from itertools import islice, pairwise, product

import numpy as np

from napari_foe._utils.hints import Doubles
from napari_foe.image import Image, Window
from napari_foe.survey.noise.cosines import Cutout

#: A large plane is read in pieces of this side. Blank ones are passed over, up to the second number.
_PIECE, _MOST_PIECES = 1024, 1024
_WINDOW = 96
_GOLDEN = (math.sqrt(5) - 1) / 2


def scattered(count: int, most: int) -> list[int]:
    """Return up to `most` numbers below `count`, of which any first few are evenly spread."""
    order = dict.fromkeys(int((0.5 + n * _GOLDEN) % 1 * count) for n in range(3 * min(most, count)))
    return list(islice(order, most))


def cutouts_of(image: Image, plane: Window, pixels: int, number: int = 0) -> list[Cutout]:
    """Return about so many `pixels` of one `plane` that are not blank, with a last axis of colours."""
    height, width = (image.shape[axis] for axis in image.plane)
    if height * width <= pixels:
        whole = image.read(image.within(plane, slice(0, height), slice(0, width)))
        return [Cutout(whole, number)] if _varies(whole) else []
    rows, columns = list(_spans(height, _PIECE)), list(_spans(width, _PIECE))
    wanted, found = min(max(pixels // 25_000, 2), len(rows) * len(columns)), []
    for index in scattered(len(rows) * len(columns), _MOST_PIECES):
        down, across = rows[index // len(columns)], columns[index % len(columns)]
        piece = image.read(image.within(plane, down, across))
        if _varies(piece):
            found.append(_windows(piece, Cutout(piece, number, down.start, across.start), pixels))
            if len(found) == wanted:
                break
    windows = [window for piece in found for window in piece]
    count = math.ceil(pixels / np.mean([w.pixels[..., 0].size for w in windows])) if windows else 0
    return [windows[index] for index in sorted(scattered(len(windows), count))]


def same_cutouts(image: Image, plane: Window, cutouts: list[Cutout]) -> list[Doubles]:
    """Return the pixels of another `plane` where `cutouts` lie."""
    tops, lefts = zip(*((cutout.top, cutout.left) for cutout in cutouts), strict=True)
    bottom = max(cutout.top + cutout.pixels.shape[0] for cutout in cutouts)
    right = max(cutout.left + cutout.pixels.shape[1] for cutout in cutouts)
    top, left = min(tops), min(lefts)
    box = image.read(image.within(plane, slice(top, bottom), slice(left, right)))
    return [
        box[p.top - top :, p.left - left :][: len(p.pixels), : p.pixels.shape[1]] for p in cutouts
    ]


def _windows(piece: Doubles, origin: Cutout, pixels: int) -> list[Cutout]:
    """Return the windows of `piece` that are not blank."""
    side = _WINDOW if pixels > 100_000 else 64
    return [
        Cutout(
            piece[rows, columns], origin.plane, origin.top + rows.start, origin.left + columns.start
        )
        for rows, columns in product(*(_spans(length, side) for length in piece.shape[:2]))
        if _varies(piece[rows, columns])
    ]


def _spans(length: int, side: int) -> Iterator[slice]:
    """Cut `length` into equal spans of about this `side`."""
    edges = np.linspace(0, length, max(round(length / side), 1) + 1).astype(int)
    return (slice(int(start), int(stop)) for start, stop in pairwise(edges))


def _varies(window: Doubles) -> bool:
    colours = (window[..., colour] for colour in range(window.shape[-1]))
    return any(np.fmin.reduce(each, None) < np.fmax.reduce(each, None) for each in colours)
