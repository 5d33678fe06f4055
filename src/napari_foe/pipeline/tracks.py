"""The motion that a plan's blocks have found, as a path through the whole stack and in words."""

from typing import NamedTuple

import numpy as np

from napari_foe._utils.hints import Doubles
from napari_foe.image import Image, Window
from napari_foe.movies.warping import Motion

#: A flow of less than this many pixels is not worth a word.
_LEAST_FLOW = 0.1


class _Piece(NamedTuple):
    planes: range
    path: Doubles
    flow: float


class Tracks:
    """Collects the motion of the blocks of an `image`."""

    def __init__(self, image: Image) -> None:
        self._plane = image.plane
        #: For each stack, by its place along the other axes: each block's piece, by its first plane.
        self._stacks: dict[tuple[int, ...], dict[int, _Piece]] = {}

    def add(self, window: Window, linked: tuple[int, ...], motion: Motion) -> None:
        """Note the `motion` in a `window`. One tile stands for all that lie beside it."""
        span, path = window[linked[0]], motion.path.astype(float)
        planes = range(span.start, span.stop, -(-(span.stop - span.start) // len(path)))
        place = tuple(s.start for a, s in enumerate(window) if a not in (*linked, *self._plane))
        piece = _Piece(planes[: len(path)], path[: len(planes)], motion.flow)
        self._stacks.setdefault(place, {}).setdefault(span.start, piece)

    def path(self) -> Doubles:
        """Return rows of (plane, pixels down, pixels to the right) for the first stack that moves."""
        rows = np.empty((0, 3))
        for _, (planes, path, _) in sorted(
            self._stacks[min(self._stacks)].items() if self._stacks else ()
        ):
            # Where two blocks overlap, they show the same motion from different origins.
            _, old, new = np.intersect1d(rows[:, 0], planes, return_indices=True)
            origin = (
                np.mean(rows[old, 1:] - path[new], axis=0) if len(old) else rows[-1:, 1:].sum(0)
            )
            rows = np.r_[rows, np.delete(np.c_[planes, path + origin], new, axis=0)]
        return rows

    def __str__(self) -> str:
        """Return a sentence on the motion, or nothing if there was none."""
        if not len(path := self.path()[:, 1:]):
            return ""
        flow = max(
            each.flow for stack in list(self._stacks.values()) for each in list(stack.values())
        )
        far, step = np.hypot(*path.T).max(), np.sqrt(np.mean(np.diff(path, axis=0) ** 2) * 2)
        parts = f", and its parts by {flow:.1f} pixels more" * (flow > _LEAST_FLOW)
        return (
            f"The specimen moved by up to {far:.1f} pixels, typically {step:.1f} from one plane to the "
            f"next{parts}. Planes were linked along that motion, and the result still has it."
        )
