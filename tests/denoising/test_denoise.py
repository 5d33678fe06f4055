"""What `denoise` promises, on chosen and on random calls."""

from concurrent.futures import ThreadPoolExecutor

import dask.array as da
import imageio.v3 as imageio
import numpy as np
import pytest
from distributed import Client
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from skimage import data as pictures

import napari_foe as foe
from napari_foe.experts.model_files import SHIPPED

from common import METHODS, both_methods, noisy, photograph, psnr, rms, step

CLEAN, NOISY = step()


@pytest.mark.parametrize(
    ("options", "gain"),
    [
        *(({"model": name}, gain) for name, gain in zip(SHIPPED, (9.3, 9, 8.3, 8), strict=True)),
        ({"method": "split-moves"}, 8),
        ({"method": "split-moves", "prior": foe.TruncatedQuadratic(1.6)}, 7),
    ],
    ids=str,
)
def test_a_photograph_clears(options, gain):
    image = noisy(clean := photograph(), 25)
    assert 20 * np.log10(25 / rms(foe.denoise(image, **options), clean)) > gain


@both_methods
def test_the_outermost_pixels_are_denoised_too(method):
    error = foe.denoise(noisy(np.zeros((6, 64, 200)), 1), 1, method=method)
    assert rms(error[:, [0, -1]]) < 0.3


@both_methods
def test_strength_smooths(method):
    image = noisy(photograph(96), 20)
    removed = [rms(foe.denoise(image, method=method, strength=s), image) for s in (0.5, 1, 2)]
    assert removed[0] < 0.8 * removed[1] < 0.8 * 0.95 * removed[2]


@both_methods
def test_a_gentle_sixteen_bit_ramp_has_no_bands(method):
    clean = np.linspace(20_000, 60_000, 200) + np.zeros((100, 1))
    profile = foe.denoise(noisy(clean, 100).astype("u2"), method=method).mean(axis=0)
    assert np.abs(profile - clean[0])[2:-2].max() < 40


@both_methods
@pytest.mark.parametrize("photons", [2, 30])
def test_photon_noise_goes_and_the_light_stays(method, photons):
    light = photons * (0.2 + photograph() / 128)
    frame = 100 + 7 * np.random.default_rng(0).poisson(light)
    result = (foe.denoise(frame, method=method) - 100) / 7
    assert rms(result, light) < 0.45 * rms((frame - 100) / 7, light)
    assert result.mean() == pytest.approx(light.mean(), rel=0.01)


def test_rgb_beats_single_channels_and_leaves_alpha():
    clean = pictures.astronaut()[30:158, 160:288].astype(float)
    alpha = np.random.default_rng(1).integers(0, 255, (128, 128, 1))
    result = foe.denoise(np.dstack([image := noisy(clean, 25), alpha]), rgb=True)
    assert (result[..., 3:] == alpha).all()
    assert psnr(result[..., :3], clean) > psnr(foe.denoise(image, channel_axis=2), clean) + 1


def test_each_channel_has_its_own_noise_and_each_plane_shares_it():
    stack = np.stack([step((3, 64, 64), sigma, sigma)[1] for sigma in (2, 20)], axis=1)
    noises = foe.estimate_noise(stack, channel_axis=1)
    assert [noise.sigma for noise in noises] == pytest.approx([2, 20], rel=0.05)
    result = foe.denoise(stack, channel_axis=1, model="fast", linked_axes=())
    assert (result[2, 1] == foe.denoise(stack[2, 1], noise=noises[1], model="fast")).all()


def test_axes_and_region():
    stack = step((3, 90, 70))[1]
    whole = foe.denoise(stack, 10)
    turned = foe.denoise(stack.transpose(1, 0, 2), 10, axes=(0, 2))
    assert (turned.transpose(1, 0, 2) == whole).all()
    region = np.s_[1:2, 40:60, 30:]
    np.testing.assert_allclose(foe.denoise(stack, 10, region=region), whole[region], atol=0.1)


def test_lazy_planes_go_in_overlapping_blocks():
    image = noisy(photograph(), 20)
    known = np.random.default_rng(0).random(image.shape) < 0.98
    expected = foe.denoise(image, 20, model="fast", mask=known)
    result = foe.denoise(da.from_array(image, 100), 20, model="fast", tile=100, mask=known)
    assert result.npartitions == 9
    np.testing.assert_allclose(result.compute(), expected, atol=0.2)


def test_a_distributed_scheduler_gives_the_same():
    stack = step((2, 2, 48, 48))[1]
    with Client(n_workers=1, threads_per_worker=2, dashboard_address=None, host="127.0.0.1"):
        result = foe.denoise(da.from_array(stack, 20), channel_axis=0).compute()
    assert (result == foe.denoise(stack, channel_axis=0)).all()


def test_runs_at_once_do_not_disturb_one_another():
    def run(index):
        return foe.denoise(step((90, 200), seed=index)[1], method=METHODS[index % 2])

    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(run, range(8))), list(map(run, range(8))))


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (np.zeros(9), {}, "two axes"),
        (np.zeros((0, 9)), {}, "empty"),
        (NOISY + 0j, {}, "real numbers"),
        ("cells.tif", {}, "real numbers"),
        (NOISY * np.nan, {}, "no known pixel"),
        (np.zeros((40, 40, 3)), {}, "rgb=True"),
        (NOISY, {"sigma": 0}, "sigma must be"),
        (NOISY, {"sigma": [1, 2]}, "2 values"),
        (NOISY, {"sigma": 1, "noise": foe.Noise(1)}, "not both"),
        (NOISY, {"noise": 5}, "use sigma"),
        (NOISY, {"method": "bm3d"}, "method must be one of"),
        (NOISY, {"model": "best"}, "neither a file nor"),
        (NOISY, {"strength": np.nan}, "strength"),
        (NOISY, {"mask": np.ones(3)}, "mask must have"),
        (NOISY, {"rgb": True}, "last axis of 3 or 4"),
        (NOISY, {"channel_axis": 2}, "channel_axis must be"),
        (NOISY, {"tile": 0}, "tile must be"),
        (NOISY, {"dtype": "complex64"}, "dtype must be"),
        (NOISY, {"solver": foe.ICM()}, "solver must be"),
        (NOISY, {"region": np.s_[::2]}, "region must be"),
        (NOISY, {"prior": foe.TruncatedLinear(3)}, 'prior is for method="split-moves"'),
        (NOISY, {"method": "split-moves", "linked_axes": (0,)}, "plane by plane"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_named(image, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        foe.denoise(image, **options)


@st.composite
def images(draw):
    """Draw noise of any scale or any values at all, with any real dtype and strides."""
    shape = draw(arrays.array_shapes(min_dims=2, max_dims=2, max_side=30))
    shape = (*draw(arrays.array_shapes(min_dims=0, max_dims=2, max_side=2)), *shape)
    dtype = draw(
        arrays.floating_dtypes() | arrays.integer_dtypes() | arrays.unsigned_integer_dtypes()
    )
    if draw(st.booleans()):
        image = draw(arrays.arrays(dtype, shape))
    else:
        with np.errstate(all="ignore"):
            image = (step(shape)[1] * 10.0 ** draw(st.integers(-300, 300) | st.just(0))).astype(
                dtype
            )
    return draw(st.sampled_from([image, image[..., ::-2], np.asfortranarray(image)]))


VALID = {
    "sigma": st.floats(1e-300, 1e300) | st.floats(0.1, 50),
    "method": st.sampled_from(METHODS),
    "strength": st.floats(1e-3, 1e3),
    "channel_axis": st.integers(-2, 1),
    "tile": st.integers(8, 40),
    "dtype": st.sampled_from(["u1", "i8", "f2", ">f8"]),
}
JUNK_ONLY = ["mask", "noise", "axes", "region", "model", "linked_axes", "hot_pixels", "stripes"]
JUNK = [-1, 0, np.nan, np.inf, "", "x", b"x", [], [[1]], {}, True, 1j, 10**400]
MEANINGFUL = {
    ("channel_axis", "-1"), ("channel_axis", "0"), ("linked_axes", "0"), ("linked_axes", "[]"),
    ("tile", repr(10**400)), ("sigma", "[[1]]"),
}  # fmt: skip


def exceeds(values, dtype):
    limits, values = (np.finfo if "f" in dtype else np.iinfo)(dtype), values.astype(float)
    return ((values < float(limits.min)) | (values > float(limits.max))).any()


def why_refused(image, mask, channel_axis):
    """Return the error that valid options must give for this image, or None if it must work."""
    if image.ndim == 2 and channel_axis is not None:
        return "needs two axes beside any channels"
    known = np.isfinite(image) & (True if mask is None else mask)
    plane = np.delete(image.shape, [] if channel_axis is None else channel_axis)[-2:]
    if (image.size == plane.prod() and not known.any()) or (mask is not None and not mask.any()):
        return "no known pixel"
    return "variance overflows" if (np.abs(image[known].astype(float)) > 1e150).any() else None


@pytest.mark.filterwarnings("ignore:No noise was found", "ignore:.*were clipped")
@settings(max_examples=300)
@given(
    images(),
    st.fixed_dictionaries({"model": st.sampled_from(SHIPPED)}, optional=VALID),
    st.sampled_from([None, 0.7]),
)
def test_random_calls_give_a_picture_or_the_one_right_error(image, options, share):
    before = image.tobytes()
    mask = share and np.random.default_rng(0).random(image.shape) < share
    if message := why_refused(image, mask, options.get("channel_axis")):
        others = image[np.abs(image.astype(float)) <= 1e150]
        if "overflows" in message and exceeds(others, options.get("dtype", "f8")):
            message += "|cannot hold"  # two faults: either may be met first
        with pytest.raises(ValueError, match=message):
            foe.denoise(image, mask=mask, **options)
        return
    try:
        result = foe.denoise(image, mask=mask, **options)
    except (
        ValueError
    ) as error:  # how far a value may lie outside depends on the noise that is found
        assert "cannot hold" in str(error)
        assert exceeds(image[np.isfinite(image)], options["dtype"])
        return
    assert (result.shape, result.dtype) == (image.shape, options.get("dtype", result.dtype))
    if result.dtype.kind == "f":
        filled = False if mask is None else ~mask
        assert (np.isfinite(result) == (np.isfinite(image) | filled)).all()
    assert image.tobytes() == before


@pytest.mark.parametrize("name", [*VALID, *JUNK_ONLY])
def test_junk_is_refused_by_the_arguments_name(name):
    stack = np.stack([NOISY[:9, :9]] * 2)
    for junk in JUNK:
        if (name, repr(junk)) not in MEANINGFUL:
            with pytest.raises((TypeError, ValueError), match=rf"\b{name}\b"):
                foe.denoise(stack, **{name: junk})


def test_real_microscope_frames_improve_and_keep_their_light(data):
    gains = []
    for path in sorted((data / "fmd" / "raw").iterdir())[::2]:
        raw, clean = (imageio.imread(data / "fmd" / kind / path.name) for kind in ("raw", "gt"))
        result = foe.denoise(raw, model="fast")
        gains.append(psnr(result, clean) - psnr(raw, clean))
        assert result.mean() == pytest.approx(raw.mean(), rel=0.01)
    assert min(gains) > 0
    assert np.mean(gains) > 7


@pytest.mark.parametrize(("options", "least"), [({"model": "fast"}, 28.35), ({}, 28.65)], ids=str)
def test_bsd68(data, options, least):
    cleans = map(imageio.imread, sorted((data / "bsd68").iterdir()))
    scores = [psnr(foe.denoise(noisy(c, 25, i), 25, **options), c) for i, c in enumerate(cleans)]
    assert np.mean(scores) >= least


def test_roths_models_are_calibrated(data):
    image = noisy(clean := photograph(128), 25)
    for path in (data / "foe").iterdir():
        assert psnr(foe.denoise(image, 25, model=path), clean) > 26
