"""One image and its settings, cut into tiles that can be denoised in any order."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_foe._utils.memory import require_memory
from napari_foe._utils.parallel import spread
from napari_foe.image.source import Source, Window, shape_of
from napari_foe.noise.model import Noise
from napari_foe.noise.sampling import find_noise
from napari_foe.pipeline.methods import METHODS
from napari_foe.pipeline.settings import Settings
from napari_foe.pipeline.tile import Tile

TILE = 1024


class Part(NamedTuple):
    """Where a tile lies."""

    outer: Window  #: what it reads of the image, with the overlap
    inner: Window  #: what it keeps of that
    target: Window  #: where that goes in the result


def tile_edges(span: slice, tile: int) -> list[int]:
    """Return the edges of the fewest equal tiles that cover `span`; the last may be shorter."""
    length = span.stop - span.start
    return [*range(span.start, span.stop, math.ceil(length / math.ceil(length / tile))), span.stop]


class Job:
    """The denoising of a `region` of a source. Making one reads a sample, to find the noise."""

    def __init__(self, source: Source, settings: Settings, region: Any = None) -> None:
        self.source, self.region = source, source.region(region)
        self.method = METHODS[settings.method](settings)
        self.shape = shape_of(self.region)
        wide = source.data.dtype.kind == "f" and source.data.dtype.itemsize >= 8
        self.dtype: np.dtype[Any] = np.dtype(settings.dtype or (np.float64 if wide else np.float32))
        noise = settings.noise or find_noise(source, self.region)
        self.noises = (noise,) * source.channels if isinstance(noise, Noise) else tuple(noise)
        if len(self.noises) != source.channels:
            raise ValueError(
                f"noise or sigma has {len(self.noises)} values, but the image has "
                f"{source.channels} channel(s). Give one, or one for each, with channel_axis or rgb."
            )
        #: The settings that repeat this job without looking for the noise.
        self.settings = replace(settings, noise=self.noises if self.noises[1:] else self.noises[0])
        self.tile = settings.tile or TILE

    def parts(self, plane: Window) -> Iterator[Part]:
        """Yield the tiles of one of the region's planes."""
        source, overlap = self.source, self.method.overlap
        choices = []
        for axis, (span, origin) in enumerate(zip(plane, self.region, strict=True)):
            edges, margin = [span.start, span.stop], 0
            if axis in source.axes:
                edges, margin = tile_edges(span, self.tile), overlap
            spans = []
            for start, stop in pairwise(edges):
                outer = slice(max(start - margin, 0), min(stop + margin, source.shape[axis]))
                inner = slice(start - outer.start, stop - outer.start)
                spans.append((outer, inner, slice(start - origin.start, stop - origin.start)))
            choices.append(spans)
        for choice in product(*choices):
            yield Part(*zip(*choice, strict=True))

    def all_parts(self) -> list[Part]:
        """Return the tiles of every plane."""
        return [part for plane in self.source.planes(self.region) for part in self.parts(plane)]

    def noises_of(self, window: Window) -> tuple[Noise, ...]:
        """Return the noise of each colour of `window`."""
        axis = self.source.channel_axis
        return self.noises if axis is None or self.source.rgb else self.noises[window[axis]]

    def load(self, part: Part) -> Tile:
        """Read `part`, and pose its problems."""
        pixels = math.prod(shape_of(part.outer))
        require_memory(200 * pixels, f"A tile of {pixels:,} values", "Choose a smaller tile.")
        noises = self.noises_of(part.outer)
        return Tile(self.source.read(part.outer), noises, self.settings.strength, self.method)

    def output(self, part: Part, picture: NDArray[Any]) -> NDArray[Any]:
        """Return what goes to `part.target` for a `picture` of its tile, rounded and clipped."""
        kept = picture.reshape(shape_of(part.outer))[part.inner]
        if self.dtype.kind == "f":
            most = min(np.finfo(self.dtype).max, np.finfo(np.float64).max)
            return np.asarray(np.clip(kept, -most, most).astype(self.dtype))
        limits = np.iinfo(self.dtype)
        # As a float, the largest 64-bit integer rounds up to one that does not fit.
        most = limits.max if limits.bits < 64 else np.nextafter(float(limits.max), 0)
        return np.asarray(np.clip(np.rint(kept), limits.min, most).astype(self.dtype))

    def blank(self) -> NDArray[Any]:
        """Return zeros of the result's shape, if they fit in memory."""
        require_memory(
            math.prod(self.shape) * self.dtype.itemsize,
            f"A result of shape {self.shape}",
            "Write it to OME-Zarr, or pass a Dask array, which gives a lazy result.",
        )
        return np.zeros(self.shape, self.dtype)

    def run(self) -> NDArray[Any]:
        """Denoise every tile, several at once, and return the result."""
        result = self.blank()

        def fill(part: Part) -> None:
            tile = self.load(part)
            results = deque(tile.solve(self.method.solver), maxlen=1)[0]
            result[part.target] = self.output(part, tile.picture(results))

        spread(fill, self.all_parts())
        return result
