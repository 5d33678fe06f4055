"""Clean images, and the noisy crops that training draws from them."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from napari_foe._utils.hints import Doubles, Values
from napari_foe.experts.tuning import band_powers, change_powers, statistics

#: The least side of a plane to train on, and the side of its crops if it is large enough.
SIDE, _CROP_SIDE = 56, 64
#: The shapes of a stack's crops. The deep one teaches long averages, the wide ones coarse scales.
_STACK_SHAPES = (12, 32, 28), (9, 36, 36), (6, 44, 44)
#: The part of an image around a crop that stands for the whole when the prior is tuned.
_CONTEXT = {2: (288, 288), 3: (12, 112, 112)}
#: Noise levels are log-normal: the median, as a share of an image's range, and the deviation.
_MEDIAN_SIGMA, _SIGMA_SPREAD = 0.15, 0.85
#: This share of the crops is drowned in up to so many times more noise than that.
_DIM_SHARE, _DIMMEST = 0.15, 7.0
#: This share is drowned so deep that it is a blank field, in which the prior must leave nothing.
_BLANK_SHARE, _DROWNED = 0.05, 100.0
#: The noise of a large field has peaks of these sizes, in σ, which a crop would seldom show. So every
#: blank crop gets one, and this share of the others.
_CHANCE_PEAKS, _PEAK_SHARE = (3.5, 5.2), 0.25
#: On a blank field, only spots of more than this many σ are to be kept.
_CLEAR = 10.0
#: How wrong an estimate of σ may be, which the tuning must put up with.
_SIGMA_ERROR = 0.02
_VALIDATION_SHAPES = {2: (128, 128), 3: (8, 48, 48)}
_VALIDATION_IMAGES = 30


class Crop(NamedTuple):
    """A noisy image in units of σ, and what the minimum of its energy should be."""

    noisy: Doubles
    target: Doubles
    statistics: Doubles  #: of the whole image that it is from
    floor: float  #: the squared error below which it no longer counts as better
    #: If the target has noise of its own, the loss is the squared error in units of the floor.
    noisy_target: bool = False


class Crops(Protocol):
    """A source of crops."""

    def draw(self, random: np.random.Generator, count: int) -> list[Crop]:
        """Return an even `count` of random crops to train on."""

    def validation(self) -> list[Crop]:
        """Return crops that are never trained on, always the same."""


def window(
    shape: Sequence[int], sides: Sequence[int], random: np.random.Generator
) -> tuple[slice, ...]:
    """Return a random window of at most these `sides` in an array of this `shape`."""
    starts = random.integers(np.maximum(np.subtract(shape, sides), 0) + 1)
    return tuple(slice(start, start + side) for start, side in zip(starts, sides, strict=True))


def crop_shape(ndim: int, random: np.random.Generator) -> tuple[int, ...]:
    """Return the shape of a crop of a plane, or of a stack."""
    return (_CROP_SIDE,) * 2 if ndim == 2 else _STACK_SHAPES[random.integers(len(_STACK_SHAPES))]


class CleanCrops:
    """Clean planes, or clean stacks, each scaled to its own range. Every twentieth is held out."""

    def __init__(self, images: Sequence[Values]) -> None:
        if len(images) == 1 and max(images[0].shape[-2:]) >= 2 * SIDE:
            axis = int(np.argmax(images[0].shape[-2:])) - 2
            images = np.split(images[0], [max(SIDE, images[0].shape[axis] // 5)], axis)
        if len(images) < 2:
            raise ValueError(
                f"images must hold two clean planes, or one at least {2 * SIDE} pixels long: "
                "a part is kept for validation."
            )
        ranged = [(image, span) for image in images if (span := _range(image)) > 0]
        if len(ranged) < 2:
            raise ValueError("images are flat: there is nothing to learn from them.")
        held = range(0, len(ranged), 20)[:_VALIDATION_IMAGES]
        self._validation = [ranged[index] for index in held]
        self._training = [each for index, each in enumerate(ranged) if index not in held]

    def draw(self, random: np.random.Generator, count: int) -> list[Crop]:
        return [self._one(random) for _ in range(count)]

    def _one(self, random: np.random.Generator) -> Crop:
        image, span = self._training[random.integers(len(self._training))]
        image = np.rot90(image, int(random.integers(4)), (-2, -1))[:: random.choice([1, -1])]
        if image.ndim == 3:
            image = image[..., :: random.choice([1, -1])]
        is_blank = random.random() < _BLANK_SHARE
        crop = _crop(image, span * _DROWNED**is_blank, crop_shape(image.ndim, random), random)
        if is_blank or random.random() < _PEAK_SHARE:
            crop = _with_a_chance_peak(crop, random)
        spots = _spots(crop.target.shape, random)
        spots *= not is_blank or np.linalg.norm(spots) > _CLEAR
        return crop._replace(noisy=crop.noisy + spots, target=crop.target + spots)

    def validation(self) -> list[Crop]:
        return [
            _crop(image, span, _VALIDATION_SHAPES[image.ndim], np.random.default_rng(index))
            for index, (image, span) in enumerate(self._validation)
        ]


def _range(image: Values) -> float:
    """Return the span of values that noise levels are a share of.

    It is the range, lessened where few pixels are bright, or the rest would drown. It is up to
    twice that for a stack that hardly changes, since such movies are taken in dimmer light.
    """
    values = image[..., ::3, ::3].astype(float)
    span = math.sqrt(np.ptp(np.percentile(values, [0.1, 99.9])) * 4.5 * values.std())
    return span * (1 + stillness(values) ** 4 if span and values.ndim == 3 else 1)


def stillness(stack: Values) -> float:
    """Return about the correlation of the first plane and the last, or 0 if that is negative."""
    return max(1 - float(np.var(stack[0] - stack[-1]) / (np.var(stack) or 1)) / 2, 0.0)


def _crop(image: Values, span: float, shape: Sequence[int], random: np.random.Generator) -> Crop:
    """Return a crop at a random noise level, with the statistics of what surrounds it."""
    sigma = span * _MEDIAN_SIGMA * math.exp(_SIGMA_SPREAD * np.clip(random.normal(), -3, 3))
    if random.random() < _DIM_SHARE:
        sigma *= _DIMMEST ** random.uniform(0.4, 1)
    context, linked = image[window(image.shape, _CONTEXT[image.ndim], random)], image.ndim == 3
    context = ((context - context.mean()) / sigma).astype(np.float32)
    noisy = context + random.standard_normal(context.shape, np.float32)
    measured = statistics([noisy * math.exp(random.normal(0, _SIGMA_ERROR))], linked)
    part = window(context.shape, shape, random)
    # With a high floor, a textured part of an image counts nearly as much as it does in the whole.
    floor = 2 * _wiener_error(context)
    return Crop(noisy[part].astype(float), context[part].astype(float), measured, floor)


def _wiener_error(clean: Values) -> float:
    """Return about the squared error that is left of a whole image, so that all count alike.

    It is that of a Wiener filter on Haar bands, by the powers that are typical of them.
    """
    powers = band_powers([clean if clean.ndim == 2 else clean[::4]])[:, 2]
    shares = 0.75 / 4.0 ** np.arange(len(powers))
    error = float(shares @ (powers / (1 + powers))) + 0.002
    if clean.ndim == 2:
        return error
    changes = change_powers([clean[:2]], 1, len(powers))[:, 2]
    return (error / 4 + float(shares @ (changes / (1 + changes)))) / 2


def _spots(shape: tuple[int, ...], random: np.random.Generator) -> Doubles:
    """Return a few spots, or none, that the image's statistics give no warning of.

    In a stack each lasts one plane. They teach the prior to keep a rare event where it is.
    """
    spots = np.zeros(shape)
    rows, columns = np.ogrid[: shape[-2], : shape[-1]]
    for _ in range(random.choice(4, p=[0.6, 0.2, 0.1, 0.1])):
        *plane, row, column = random.uniform(0, shape)
        width, peak = np.exp(random.uniform(np.log([0.7, 1.7]), np.log([2.5, 12])))
        squares = (rows - row) ** 2 + (columns - column) ** 2
        spots[tuple(map(int, plane))] += peak * np.exp(-squares / (2 * width**2))
    return spots


def _with_a_chance_peak(crop: Crop, random: np.random.Generator) -> Crop:
    """Return a `crop` whose noise has a peak, which often lies on a border or in an end plane."""
    shape, width = np.array(crop.noisy.shape), np.exp(random.uniform(np.log(0.5), np.log(3)))
    middle = (random.uniform(-0.2, 1.2, len(shape)).clip(0, 1) * (shape - 1)).round()
    widths = np.r_[[random.uniform(0.3, 1.5)] * (len(shape) - 2), width, width]
    away = (np.moveaxis(np.indices(crop.noisy.shape), 0, -1) - middle) / widths
    peak = np.exp(-np.sum(away**2, axis=-1) / 2)
    peak *= random.choice([-1, 1]) / np.linalg.norm(peak)
    rise = random.uniform(*_CHANCE_PEAKS) - np.vdot(crop.noisy - crop.target, peak)
    return crop._replace(noisy=crop.noisy + rise * peak)
