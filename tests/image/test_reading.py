"""Lazy arrays: the right values, from few reads of each chunk."""

from collections import Counter

import dask.array as da
import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st
from zarr.storage import MemoryStore

import napari_foe as foe
from napari_foe.image import Image, reading
from napari_foe.pipeline.lazy import lazy_result
from napari_foe.pipeline.plan import Plan

from common import Counted, step


@given(st.integers(0, 10**6).map(np.random.default_rng), st.sampled_from([1, 500, 4000, 1 << 27]))
def test_any_window_of_any_chunks_has_the_arrays_values(monkeypatch, random, limit):
    monkeypatch.setattr(reading, "SLAB_BYTES", limit)
    values = random.integers(0, 999, (7, 3, 11, 13), "u2")
    array = Counted(values)
    array.chunks = tuple(random.integers(1, 14, 4).tolist())
    reader = reading.Reader(array, (2, 3))
    for _ in range(20):
        window = tuple(slice(*sorted(random.choice(n + 1, 2, False))) for n in values.shape)
        array.reads.clear()
        assert (reader.read(window) == values[window]).all()
        assert all(size <= max(limit / 2, values[window].size) for _, size in array.reads)


def counted_zarr(values, chunks):
    """Return a zarr array of `values`, and a count of the reads of each of its chunks."""
    reads = Counter()

    class Store(MemoryStore):
        async def get(self, key, *arguments, **options):
            reads[key] += 1
            return await super().get(key, *arguments, **options)

    array = zarr.create_array(Store(), data=values, chunks=chunks)
    reads.clear()
    return array, reads


def chunk_by_chunk(array, **settings):
    blocks = lazy_result(Plan(Image.of(array), foe.Settings(**settings))).blocks
    return np.concatenate([block.compute() for block in blocks.ravel()])


@pytest.mark.parametrize(
    "denoise",
    [
        foe.denoise,
        chunk_by_chunk,
        lambda array, **s: foe.denoise(
            da.from_array(array, array.chunks, name=False), **s
        ).compute(),
    ],
    ids=["zarr", "chunk by chunk", "dask"],
)
def test_a_store_that_is_chunked_across_planes_is_read_a_few_times(denoise):
    stack = step((32, 32, 32))[1].astype("f4")
    array, reads = counted_zarr(stack, (32, 16, 16))
    options = {"model": "small-2x2", "linked_axes": ()}
    assert (denoise(array, **options) == foe.denoise(stack, **options)).all()
    assert len(reads) == 4
    assert max(reads.values()) <= 2


def test_a_region_reads_only_the_chunks_under_its_halo():
    array, reads = counted_zarr(step((3, 600, 600))[1], (1, 150, 150))
    options = {"linked_axes": (), "region": np.s_[1:2, 10:20, 140:160]}
    foe.denoise(array, 10, model="small-3x3", **options)
    assert reads == {"c/1/0/0": 1, "c/1/0/1": 1}
    foe.denoise(array, 10, model="fast", **options)  # its tuning samples the region's whole plane
    assert {key[:3] for key in reads} == {"c/1"}
