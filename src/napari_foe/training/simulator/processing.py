"""What detectors and software do to an image and its noise. Each stage changes a `Recording`."""

import io
import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from PIL import Image
from scipy import fft, ndimage

from napari_foe._utils.hints import Flags, Singles, Values
from napari_foe.training.simulator import draws
from napari_foe.training.simulator.draws import Random, log_uniform, pick, single, turned, white


@dataclass
class Recording:
    """Planes that hold `clean` + `noise`."""

    clean: Singles
    #: In float64 where the pixels are whole counts, so that the sum gives them back exactly.
    noise: Values
    #: The variance of the noise at each pixel's own value, up to a factor.
    variance: Singles
    #: The noise reader's targets: the degree of each trait, and `shared` and `span`.
    traits: dict[str, float] = field(default_factory=dict)
    #: The target noise, if later stages have added artefacts to it or hidden it.
    hidden: Values | None = None
    #: Where padding or saturation has replaced the measurement.
    lost: Flags | bool = False

    @property
    def pixels(self) -> Singles:
        """What was recorded."""
        return single(self.clean + self.noise)

    @property
    def told(self) -> Values:
        """The noise that the reader is to estimate."""
        return self.noise if self.hidden is None else self.hidden

    @property
    def sigma(self) -> float:
        """Its standard deviation."""
        return float(self.told[:, ::2, ::2].std()) + 1e-12

    def hide(self) -> None:
        """Freeze the present noise as `told`."""
        self.hidden = self.told

    def record(self, pixels: Singles) -> None:
        """Replace the pixels, and keep `clean` and `told`."""
        self.hide()
        self.noise = pixels.astype(float) - self.clean


def uneven_field(random: Random, image: Recording) -> None:
    """Flat-field correction, or a mosaic of different exposures."""
    shape, kind = image.noise.shape, random.integers(3)
    logs: Values
    if kind == 0:
        centre = np.multiply(shape[1:], random.uniform(0.3, 0.7, 2)).tolist()
        logs = np.hypot(*turned(random, shape, centre)) ** random.uniform(1, 3)
    elif kind == 1:
        logs = draws.field(random, shape[1:], [max(shape[1:]) * log_uniform(random, 0.08, 0.4)] * 2)
    else:
        tiles = random.integers((1, 2), (5, 6))
        indices = (np.arange(n) * k // n for n, k in zip(shape[1:], tiles, strict=True))
        logs = white(random, tuple(tiles))[np.ix_(*indices)]
    _scale(image, np.exp(draws.standardised(logs).clip(-2, 2) * log_uniform(random, 0.12, 0.6)))
    image.traits["field"] = 1


def uneven_planes(random: Random, image: Recording) -> None:
    """A correction for depth or bleaching, or changes of exposure."""
    if (count := len(image.noise)) > 1:
        logs = np.linspace(-1.7, 1.7, count) if random.random() < 0.5 else white(random, (count,))
        _scale(image, single(np.exp(logs * log_uniform(random, 0.12, 1)))[:, None, None])
        image.traits["planes"] = 1


def _scale(image: Recording, factors: Singles) -> None:
    image.noise, image.variance = image.noise * factors, image.variance * factors**2


def tone_curve(random: Random, image: Recording) -> None:
    """A gamma curve, or the logarithm that gives absorbance."""
    power = pick(random, {0.01: 2, random.uniform(0.3, 0.75): 3, random.uniform(1.3, 2): 0.5})
    dark = float(np.sqrt(np.percentile(image.variance.clip(0), 30))) + 0.1 * image.sigma
    zero = float(image.clean.min()) - dark * log_uniform(random, 2, 10)
    clean, pixels = (np.maximum((x - zero) / dark, 0.3) for x in (image.clean, image.pixels))
    image.variance = single(image.variance * clean ** (2 * power - 2))
    image.clean = single(clean**power / power)
    image.noise = pixels**power / power - image.clean
    image.traits["toned"] = 1


def inverted(random: Random, image: Recording) -> None:
    """Inverted contrast."""
    image.clean, image.noise = -image.clean, -image.noise
    image.traits["inverted"] = 1


def _frequencies(random: Random, shape: tuple[int, ...]) -> tuple[Singles, Singles]:
    """Return the frequencies of a real FFT of planes, along two axes, with Nyquist at 1."""
    down, across = single(2 * fft.fftfreq(shape[1]))[:, None], single(2 * fft.rfftfreq(shape[2]))
    return (down, across) if random.random() < 0.3 else (across, down)


def _filter(image: Recording, gain: Singles) -> None:
    """Filter the noise alone, by the transfer function `gain`. The scene keeps its sharpness."""
    image.noise = single(fft.irfft2(fft.rfft2(image.noise) * single(gain), image.noise.shape[1:]))
    image.traits["coloured"] = 1


def smoothed(random: Random, image: Recording) -> None:
    """Crosstalk between pixels or an intensifier's spread, or a blur by the user."""
    width, kind = log_uniform(random, 0.38, 2.4), pick(random, {"bell": 6, "box": 1, "median": 0.5})
    before = image.sigma
    if kind == "bell":
        widths = 0, width, width * pick(random, {1.0: 3, random.lognormal(0, 0.3): 1})
        image.noise = ndimage.gaussian_filter(image.noise, widths)
    elif kind == "box":
        image.noise = ndimage.uniform_filter(image.noise, (1, *[int(random.integers(2, 5))] * 2))
    else:
        pixels = image.pixels
        image.clean = ndimage.median_filter(image.clean, (1, 3, 3))
        image.noise = ndimage.median_filter(pixels, (1, 3, 3)) - image.clean
    if kind == "bell" and width < 0.9 and random.random() < 0.3:
        image.noise += white(random, image.noise.shape) * before * log_uniform(random, 0.02, 0.3)
    image.traits["coloured"] = 1


def interpolated(random: Random, image: Recording) -> None:
    """Demosaicing: one colour of a Bayer sensor, or a grey mix of the three."""
    down, across = np.indices(image.noise.shape[1:]) % 2
    lattices = [(down + across) % 2 * 2, 4 * (down & across), 4 * (down + across == 0)]
    shares = random.dirichlet(np.multiply((3, 1, 1), log_uniform(random, 0.1, 3)))
    tents = [np.outer([1, 2, 1], [1, 2, 1]) / 16] * 3
    if random.random() < 0.5:
        tents[0] = np.array([[0, 1, 0], [1, 4, 1], [0, 1, 0]]) / 8
    parts = zip(shares, lattices, tents, strict=True)
    noise = sum(
        share * ndimage.convolve(image.noise * mask, tent[None]) for share, mask, tent in parts
    )
    width = random.uniform(0.1, 0.8)
    noise = draws.blurred(single(noise), (0, width, width))
    image.noise = noise + white(random, noise.shape) * noise.std() * log_uniform(random, 0.02, 0.5)
    image.traits["coloured"] = 1


def slow_amplifier(random: Random, image: Recording) -> None:
    """Noise that is correlated along the scan lines, and may ring."""
    along, across = _frequencies(random, image.noise.shape)
    cutoff, steepness = log_uniform(random, 0.12, 1.6), random.uniform(1.5, 5)
    gain = np.exp(-((np.abs(along) / cutoff) ** steepness) / 2)
    if random.random() < 0.4:
        gain = 1 / np.hypot(1, (np.abs(along) / cutoff) ** (steepness / 2))
    if random.random() < 0.25:
        gain = gain * np.exp(random.uniform(0, 0.6) * np.cos(along * random.uniform(4, 12)))
    _filter(
        image, np.hypot(gain, log_uniform(random, 0.02, 0.8) * (random.random() < 0.4)) + 0 * across
    )


def band_limited(random: Random, image: Recording) -> None:
    """Low-pass noise, as after a good interpolation, over a white floor from later stages."""
    along, across = _frequencies(random, image.noise.shape)
    cutoff, steepness = log_uniform(random, 0.33, 0.8), random.uniform(3, 9)
    parts = [np.hypot(along, across)] if random.random() < 0.3 else [np.abs(along), np.abs(across)]
    power = 1 / math.prod(1 + (each / cutoff) ** steepness for each in parts) ** random.uniform(
        1, 2
    )
    power = power * (
        1 + random.uniform(0, 1.5) * (random.random() < 0.2) / (1 + 60 * (along**2 + across**2))
    )
    _filter(
        image, np.sqrt(power + log_uniform(random, 2e-3, 0.05) * (random.random() < 0.7) + 1e-6)
    )


def sharpened(random: Random, image: Recording) -> None:
    """An unsharp mask."""
    widths, amount = (0, *[log_uniform(random, 0.6, 3)] * 2), log_uniform(random, 0.3, 4)
    for each in ("clean", "noise"):
        values = getattr(image, each)
        setattr(image, each, values + amount * (values - draws.blurred(values, widths)))
    image.traits["coloured"] = 1


def back_projected(random: Random, image: Recording) -> None:
    """Noise after filtered back-projection: a ramp under a window, interpolated and aliased."""
    along, across = _frequencies(random, image.noise.shape)
    cutoff, pitch = (pick(random, {1.0: 3, random.uniform(0.5, top): 1}) for top in (1, 1.5))
    taper = pick(random, {0.001: 2, random.uniform(0, 1): 1.5, random.uniform(1, 2.5): 2.5})
    rise, sincs, power = (
        pick(random, {2.0: 4, random.uniform(1.5, 3): 1}),
        random.uniform(3, 6),
        0.0,
    )
    for down, right in np.ndindex(2, 2):
        radius = np.hypot(np.abs(along) - 2 * down, np.abs(across) - 2 * right) / pitch + 0.01
        folded = np.minimum(np.abs((radius + 1) % 2 - 1) / cutoff, 1)
        window = np.abs(np.cos(np.pi / 2 * folded)) ** (2 * taper) * (folded < 1)
        power = power + folded**rise * window * np.abs(np.sinc(radius / 2)) ** sincs / radius
    # Rays through the thickest parts are the noisiest, which makes streaks.
    angle = np.arctan2(along, across) * 2 + random.uniform(0, 7)
    streaks = np.exp(np.cos(angle) * random.uniform(0, 0.3) * (random.random() < 0.4))
    _filter(image, np.sqrt(power + np.max(power) * log_uniform(random, 1e-4, 0.02)) * streaks)
    image.clean = draws.blurred(image.clean, (0, *[random.uniform(0.3, 1)] * 2))


def resampled(random: Random, image: Recording) -> None:
    """Upsampling or rotation, with nearest-neighbour, linear or cubic interpolation."""
    order = pick(random, {0: 0.7, 1: 3, 3: 3})
    zoom = pick(random, {1.0: 2 * bool(order), 2.0: 2, log_uniform(random, 1.15, 4): 3})
    angle = random.normal(0, 0.3) * (zoom == 1 or random.random() < 0.15)
    matrix = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]) / zoom
    matrix[0] *= zoom if random.random() < 0.15 else 1
    middle = np.divide(image.noise.shape[1:], 2)
    offset = middle - matrix @ middle + random.random(2)
    for name, spline_order in (("clean", order), ("noise", order), ("variance", 0)):
        planes = [
            ndimage.affine_transform(plane, matrix, offset, order=spline_order, mode="mirror")
            for plane in getattr(image, name)
        ]
        setattr(image, name, np.array(planes))
    image.traits["coloured"] = 1


def averaged(random: Random, image: Recording) -> None:
    """A sliding mean or a blur along the stack, or a fixed pattern that all planes share."""
    count, kind = len(image.noise), pick(random, {"box": 3, "bell": 1.5, "decay": 1, "fixed": 1.2})
    if count < 2:
        return
    if kind == "fixed":
        shared = pick(random, {random.uniform(0.15, 0.9): 3, 0.99: 1})
        image.noise = single(shared**0.5 * image.noise[-1] + (1 - shared) ** 0.5 * image.noise[:-1])
        image.clean, image.variance, image.traits["shared"] = (
            image.clean[:-1],
            image.variance[:-1],
            shared,
        )
        return
    taps = {
        "box": np.ones(random.integers(2, 7)),
        "bell": np.exp(-((np.arange(-2, 3) / random.uniform(0.7, 2.2)) ** 2)),
        "decay": random.uniform(0.25, 0.75) ** np.arange(6),
    }[kind]
    if count >= len(taps) + 1:
        matrix = np.array(
            [np.convolve(row, taps / taps.sum()) for row in np.eye(count + 1 - len(taps))]
        )
        for name in ("clean", "noise", "variance"):
            setattr(image, name, np.tensordot(single(matrix), getattr(image, name), 1))
        image.traits["shared"] = taps[1:] @ taps[:-1] / (taps @ taps)
        image.traits["span"] = np.log(taps.sum() ** 2 / (taps @ taps))


def resliced(random: Random, image: Recording) -> None:
    """More planes, interpolated between those that were measured, or repeated."""
    if (count := len(image.noise)) > 1:
        zoom = pick(random, {2.0: 1, log_uniform(random, 1.3, 5): 2})
        places = (np.arange(count) + random.uniform(0, zoom)) / zoom
        places = places.round() if random.random() < 0.25 else places
        matrix = single(np.maximum(1 - np.abs(places[:, None] - np.arange(count + 1)), 0))[
            :, :count
        ]
        matrix[matrix.sum(axis=1) < 0.99] = np.eye(count)[-1]
        for name in ("clean", "noise", "variance"):
            setattr(image, name, np.tensordot(matrix, getattr(image, name), 1))
        products = matrix @ matrix.T
        image.traits["shared"] = np.diag(products, 1).mean() / np.diag(products).mean()
        image.traits["span"] = np.log(zoom / np.diag(products).mean())


def registered(random: Random, image: Recording) -> None:
    """Each plane moved by its own fraction of a pixel, as registration and deskewing do.

    No single power spectrum fits such planes. At low frequencies all keep the original noise.
    """
    if len(image.noise) > 1:
        image.hide()
        axes = pick(random, {(1, 2): 3, (1,): 0.5, (2,): 1})
        for axis in axes:
            shares = single(random.random((len(image.noise), 1, 1)))
            for name in ("clean", "noise"):
                values = getattr(image, name)
                moved = np.take(values, np.r_[0, : values.shape[axis] - 1], axis)
                setattr(image, name, values + shares * (moved - values))


def striped(random: Random, image: Recording) -> None:
    """Offsets of whole rows or columns."""
    planes, rows, columns = image.noise.shape
    for name in pick(random, {("rows",): 2, ("columns",): 2, ("rows", "columns"): 1}):
        shape = (planes, rows, 1) if name == "rows" else (1, 1, columns)
        size = log_uniform(random, 0.06, 1.5)
        image.record(image.pixels + white(random, shape) * size * image.sigma)
        image.traits[name] = float(np.interp(size, (0.12, 0.25), (0, 1)))


def hot_pixels(random: Random, image: Recording) -> None:
    """Hot or dead pixels, from one to many."""
    shape, share = image.noise.shape[1:], log_uniform(random, 3e-5, 6e-3)
    sizes = log_uniform(random, 8, 300) * np.exp(white(random, shape) * random.uniform(0.1, 1))
    hot = (random.random(shape) < share) * pick(random, {1: 4, -1: 1})
    image.record(image.pixels + hot * sizes * image.sigma)
    image.traits["defects"] = float(np.count_nonzero(hot) > 2)


def salt_and_pepper(random: Random, image: Recording) -> None:
    """Pixels that are stuck at one or two values."""
    pixels, chance = (
        image.pixels,
        random.random(image.noise.shape) / log_uniform(random, 0.003, 0.1),
    )
    low, high = np.percentile(image.clean, (0.1, 99.9))
    high += (
        max(high - low, 10 * image.sigma) * log_uniform(random, 0.1, 3) * (random.random() < 0.75)
    )
    high += 3 * image.sigma * (high - low < 10 * image.sigma)
    low -= image.sigma * random.uniform(0, 6)
    image.record(
        np.where(chance < 1, np.where(chance < pick(random, {0.5: 2, 1: 1}), high, low), pixels)
    )
    image.traits.update(defects=1, stuck=1)


def clipped(random: Random, image: Recording) -> None:
    """Clipping of the noise in the darkest or the brightest parts, or saturated highlights."""
    pixels, sigma, is_even = image.pixels, image.sigma, np.ptp(image.variance) == 0
    low, high = np.percentile(
        image.clean[:, ::2, ::2], (random.uniform(1, 25), random.uniform(70, 99.9))
    )
    ends = pick(random, {(1, 0): 3, (0, 1): 3, (1, 1): 1})
    low = low - sigma * random.uniform(-0.5, 1.5) * (1 if is_even else 0.3) if ends[0] else -np.inf
    high = high + sigma * random.uniform(0, 1.5) if ends[1] else np.inf
    if is_even or not ends[0]:
        image.hide()
    elif image.hidden is None:  # with photon noise, a negative offset is a part of the response
        image.traits["toned"] = 1
    else:
        return
    image.lost = (image.clean > high - sigma * (not is_even)) | (image.clean < low - 2 * sigma)
    image.clean = single(image.clean.clip(low, high))
    image.noise = pixels.clip(low, high).astype(float) - image.clean


def rounded(random: Random, image: Recording) -> None:
    """Quantisation, with a step from very fine to coarser than the noise."""
    step, pixels = image.sigma * log_uniform(random, 0.03, 2.5), image.pixels
    error = np.rint(pixels / step).astype(float) * step - image.clean - image.noise
    image.variance = image.variance / image.variance.mean() * image.sigma**2 + step**2 / 12
    image.hidden = None if image.hidden is None else image.hidden + error
    image.noise, image.traits["step"] = image.noise + error, step


def jpeg(pixels: np.ndarray, quality: int, subsampling: int = 0) -> Singles:
    """Return 8-bit `pixels` after compression."""
    file = io.BytesIO()
    picture = Image.fromarray(pixels.round().clip(0, 255).astype("u1"))
    picture.save(file, "JPEG", quality=quality, subsampling=subsampling)
    return single(np.array(Image.open(file)))


def compressed(random: Random, image: Recording) -> None:
    """JPEG, with its block grid at any offset. It removes fine noise, and leaves blotches."""
    low, high = np.percentile(image.pixels[:, ::2, ::2], (0.1, 99.9))
    step = max(float(high - low) / 240, image.sigma / log_uniform(random, 3, 25))
    lead, quality = random.integers(8, size=2) * random.integers(2), int(random.integers(45, 98))
    planes = np.pad((image.pixels - low) / step + 8, [(0, 0), (lead[0], 0), (lead[1], 0)], "edge")
    pixels = (np.array([jpeg(each, quality) for each in planes]) - 8) * step + low
    image.record(pixels[:, lead[0] :, lead[1] :])


def padded(random: Random, image: Recording) -> None:
    """A blank margin or corner, as alignment and stitching leave."""
    along, across = turned(random, image.noise.shape)
    if random.random() < 0.5:
        along, across = np.indices(image.noise.shape[1:]) - random.uniform(0, 30, (2, 1, 1))
    outside = (along > np.percentile(along, random.uniform(30, 95))) | (
        across < -random.uniform(0, 100) * random.integers(2)
    )
    value = float(image.pixels.min()) - image.sigma * log_uniform(random, 1, 300) * random.integers(
        2
    )
    pixels, image.clean = (
        np.where(outside, value, image.pixels),
        single(np.where(outside, value, image.clean)),
    )
    image.record(pixels)
    image.lost = image.lost | outside


Processing = Callable[[Random, Recording], None]
#: The stages in their order, each with its probability. Those in one table exclude one another.
STAGES: list[dict[Processing, float]] = [
    {uneven_field: 0.09},
    {uneven_planes: 0.15},
    {tone_curve: 0.07},
    {inverted: 0.08},
    {
        smoothed: 0.1,
        interpolated: 0.04,
        band_limited: 0.05,
        slow_amplifier: 0.07,
        sharpened: 0.02,
        back_projected: 0.08,
        resampled: 0.06,
    },
    {averaged: 0.33, resliced: 0.08},
    {registered: 0.16},
    {striped: 0.08},
    {clipped: 0.14},
    {hot_pixels: 0.07, salt_and_pepper: 0.035},
    {rounded: 0.5, compressed: 0.06},
    {padded: 0.08},
]
