"""The depth of masked holes, against the exact distance."""

import dask.array as da
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import distance_transform_edt

from napari_foe.image import Image
from napari_foe.image.holes import deepest_hole

from common import Counted


@given(st.integers(0, 10**6).map(np.random.default_rng), st.sampled_from([20, 256]))
def test_the_depth_is_right_to_within_two_cells(random, reach):
    def window():
        return tuple(slice(*sorted(random.choice(n, 2, False).tolist())) for n in (150, 170))

    known = np.ones((150, 170), bool)
    known[window()] = False
    region = window()
    exact = min(distance_transform_edt(known == 0)[region].max(), reach)
    assert abs(deepest_hole(Image.of(known, known), region, reach) - exact) <= 16


def test_a_huge_lazy_mask_is_not_read():
    flags = Counted(np.broadcast_to(True, (50_000, 50_000)))
    image = Image.of(flags, da.from_array(flags, 5000, name=False))
    assert deepest_hole(image, image.region(), 256) == 256
    assert not flags.reads
