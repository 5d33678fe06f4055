"""The grid of blocks, against counting and brute force."""

import math
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_foe.image import Image, shape_of
from napari_foe.image import blocks as module
from napari_foe.image.blocks import Blocks


def blank(shape, axes):
    return Image(np.broadcast_to(0.0, shape), axes)


@given(st.integers(0, 10**6).map(np.random.default_rng), st.booleans(), st.sampled_from([1, 4]))
def test_blocks_cover_a_region_once_with_whole_and_aligned_halos(
    monkeypatch, random, linked, alignment
):
    monkeypatch.setattr(module, "BLOCK_VALUES", 4000)
    image = blank(shape := (20, 2, 45, 50), "ZCYX")
    region = tuple(slice(*sorted(random.choice(n + 1, 2, False).tolist())) for n in shape)
    halos = ({0: 2} if linked else {}) | {2: 5, 3: 5}
    blocks = Blocks(image, region, halos, alignment, tile := int(random.integers(8, 60)))
    numbers, result = np.arange(math.prod(shape)).reshape(shape), np.zeros(shape_of(region), int)
    for block in blocks:
        result[block.target] += numbers[block.outer][block.inner]
        assert numbers[block.outer].size <= blocks.largest <= 4000
        for axis, (outer, inner) in enumerate(zip(block.outer, block.inner, strict=True)):
            halo, step = halos.get(axis, 0), alignment if axis > 1 else 1
            assert inner.stop - inner.start <= (tile if halo else 1)
            assert outer.start % step == 0
            assert (outer.start == 0 or inner.start >= halo) and inner.start < halo + step
            assert outer.stop == min(outer.start + inner.stop + halo, shape[axis])
    assert (result == numbers[region]).all()
    viewed = image.plane_at(region, [side - 1 for side in shape_of(region)[:2]])
    reordered = list(blocks.beginning_with(viewed))
    assert sorted(map(str, reordered)) == sorted(map(str, blocks))
    assert [span.stop for span in reordered[0].target[:2]] == list(result.shape[:2])


@pytest.mark.parametrize("shape", [(30, 60, 70), (3, 200, 90), (200, 20, 20)])
def test_no_other_even_grid_wastes_much_less(monkeypatch, shape):
    def lengths(length, count, halo):
        starts = np.arange(0, length, side := math.ceil(length / count))
        return np.minimum(starts + side + halo, length) - np.maximum(starts - halo, 0)

    monkeypatch.setattr(module, "BLOCK_VALUES", 9000)
    image, halos = blank(shape, "ZYX"), {0: 2, 1: 4, 2: 4}
    options = [[lengths(shape[a], n, halos[a]) for n in range(1, 16)] for a in halos]
    least = min(
        math.prod(map(np.sum, grid))
        for grid in product(*options)
        if math.prod(map(np.max, grid)) <= 9000
    )
    blocks = Blocks(image, image.region(), halos, 1, 1024)
    assert sum(math.prod(shape_of(block.outer)) for block in blocks) <= 1.02 * least


def test_too_many_linked_axes_are_refused():
    image = blank((40, 40, 40, 500, 500), "QTZYX")
    with pytest.raises(ValueError, match="fewer linked_axes"):
        Blocks(image, image.region(), {0: 6, 1: 6, 2: 6, 3: 32, 4: 32}, 4, 1024)
