"""Training examples: a scene, planted features and a detector, composed at random."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from napari_foe._utils.hints import Singles, Values
from napari_foe.training.simulator import detectors
from napari_foe.training.simulator.draws import Random, Sides, field, log_uniform, pick, white
from napari_foe.training.simulator.features import Feature, chance_peaks, features
from napari_foe.training.simulator.movies import movie, speckle
from napari_foe.training.simulator.pictures import Pictures, own_noise
from napari_foe.training.simulator.specimens import specimen, tracks

Array = TypeVar("Array")
MOST_FEATURES = 80
#: The fraction of a feature's signal that must be kept, against its SNR less `Feature.chance`.
_KEPT_FRACTION = (-2.6, -0.3, 2.0), (0.0, 0.3, 1.0)


class Example(NamedTuple, Generic[Array]):
    """Arrays of shape (planes, rows, columns) in units of σ, or a batch of them."""

    noisy: Array
    clean: Array
    #: 1 / σ of each value.
    trust: Array
    #: The matched filters of the planted features, and the number of the one at each place, from 1.
    patterns: Array
    labels: Array
    #: For each label, the loss of matched-filter response that is free: infinite if undetectable.
    allowances: Array


def unplanted(noisy: Values, clean: Values) -> Example[np.ndarray]:
    """Return the example with uniform noise and no planted feature."""
    nothing, allowances = np.zeros_like(noisy), np.zeros(MOST_FEATURES + 1, np.float32)
    return Example(noisy, clean, nothing + 1, nothing, nothing.astype(np.uint8), allowances)


@dataclass(frozen=True)
class Simulator:
    """Draws scenes from real `pictures`, from specimens and from blank fields, at these odds."""

    pictures: Mapping[Pictures, float]
    specimens: float
    blanks: float

    def example(self, random: Random, shape: Sides) -> Example[np.ndarray]:
        """Return a random example of this `shape`."""
        odds: dict[Pictures | str, float] = {"specimen": self.specimens, "blank": self.blanks}
        odds.update(self.pictures.items())
        source = pick(random, odds)
        is_dim = random.random() < 0.11
        plain = getattr(source, "photographs", False) and not is_dim and random.random() < 0.93
        background = _blank(random, shape) if source == "blank" else _scene(random, shape, source)
        if is_dim:  # far less than a photon a pixel
            background *= min(1, log_uniform(random, 0.1, 0.7) / (background.std() + 1e-6))
        elif source != "blank" and random.random() < (0.12 if shape[0] > 1 else 0.03):
            background += speckle(random, shape)
        room = math.sqrt(math.prod(shape)) / 20
        planted: list[Feature] = []
        if not plain and random.random() < (0.75 if source == "blank" else 0.35):
            most = 2 + room * (2.5 if source == "blank" else 1)
            planted += features(random, shape, int(random.uniform(1, most)))
        clean = _with_features(background, planted)
        peaks = chance_peaks(random, shape, int(random.uniform(0, 2 * room)) * (source == "blank"))
        exposed = _with_features(clean, list(peaks))
        noise = white(random, shape)
        if is_dim or (not plain and random.random() < 0.55):
            dark = log_uniform(random, 0.01, 0.2) if is_dim else log_uniform(random, 0.03, 30)
            noise = detectors.photon_noise(random, exposed, dark)
        if not plain and random.random() < 0.5:
            noise = detectors.misjudged(random, noise)
        example = unplanted(exposed + noise, clean)
        if random.random() < (0.06 if shape[0] == 1 else 0.15):
            trust = detectors.uneven_inverse_sigma(random, shape)
            noisy = detectors.with_trust(exposed, noise, trust)
            example = example._replace(noisy=noisy, trust=trust)
        moments = (
            max(float(noise.std()), 1),
            float(np.mean(noise * noise * noise) / noise.std() ** 3),
        )
        for label, feature in enumerate(planted[-MOST_FEATURES:], 1):
            _mark(example, label, feature, background, moments, random)
        return example


def _blank(random: Random, shape: Sides) -> Singles:
    """Return an empty field, which may have an uneven background."""
    widths = pick(random, {1e3: 2, log_uniform(random, 1, 8): 1}), *[log_uniform(random, 5, 40)] * 2
    haze = field(random, shape, widths) * log_uniform(random, 0.05, 3)
    return np.asarray(haze * (random.random() < 0.4), np.float32)


def _scene(random: Random, shape: Sides, source: Pictures | str) -> Singles:
    """Return a picture or a movie at a random contrast, in units of the noise."""
    contrast = random.lognormal(0.45, 0.95) * pick(random, {1.0: 16, 0.2: 1, 8.0: 1, 60.0: 0.4})
    if not isinstance(source, Pictures):
        draw = partial(specimen, random)
        is_movie = shape[0] > 1 and random.random() < 0.2
        if shape[0] == 1 and random.random() < 0.08:
            return np.asarray(tracks(random, shape, 1) * log_uniform(random, 1.5, 10), np.float32)
    else:
        draw, is_movie = partial(source.view, random), shape[0] > 1 and source.images[0].ndim == 2
    if isinstance(source, Pictures) and source.photographs:
        contrast = random.lognormal(0.85, 0.6) * pick(
            random, {1.0: 20, 0.25: 1, 5.0: 1.2, 40.0: 0.8}
        )

    if shape[0] > 1 and random.random() < 0.08:  # so bright that planes must be left alone
        contrast = log_uniform(random, 10, 200)

    def picture(sides: Sides) -> Singles:
        values = draw(sides)
        if isinstance(source, Pictures) and source.photographs:
            return values
        if random.random() < 0.6:  # variance stabilisation takes the root of the light
            spread = values.std()
            values = np.sqrt(values - values.min() + (spread + 1e-6) * log_uniform(random, 0.05, 5))
            values *= spread / (values.std() + 1e-6)
        if isinstance(source, Pictures):  # its own noise must not pass for detail
            values = values * min(1, 0.25 / (contrast * own_noise(values) + 1e-9))
        return values

    values = movie(random, shape, picture) if is_movie else picture(shape)
    return np.asarray((values - values.mean()) * contrast, np.float32)


def _with_features(scene: Singles, planted: Sequence[Feature]) -> Singles:
    scene = scene.copy()
    for box, pattern, size, *_ in planted:
        scene[box] += size * pattern
    return scene


def _mark(
    example: Example[np.ndarray],
    label: int,
    feature: Feature,
    background: Singles,
    moments: tuple[float, float],
    random: Random,
) -> None:
    """Enter a `feature` into an `example`, at those of its pixels that no other has taken.

    The `moments` are the noise's true σ and its skewness.
    """
    box, pattern = feature.box, feature.pattern
    support = (example.labels[box] == 0) & (np.abs(pattern) > 0.03 * np.abs(pattern).max())
    probe = pattern * support * (example.trust[box] > 0)
    if (norm := np.linalg.norm(probe / np.maximum(example.trust[box], 1e-3))) < 0.5:
        return
    probe /= norm
    matched = feature.probe * support * (example.trust[box] > 0)
    example.patterns[box] += matched * (np.linalg.norm(probe) / np.linalg.norm(matched))
    example.labels[box][support] = label
    response = float(np.sum(probe * (example.noisy[box] - background[box])))
    size = response / math.hypot(moments[0], _clutter(probe, background, random))
    # Skewed noise has higher peaks, by the first term of the Cornish–Fisher expansion.
    skewness = max(moments[1] * float(np.sum(probe * probe * probe)), 0)
    kept = np.interp(
        size - feature.chance - skewness * (feature.chance**2 - 1) / 6, *_KEPT_FRACTION
    )
    example.allowances[label] = (1 - kept) * abs(response) if kept else np.inf


def _clutter(probe: Singles, background: Singles, random: Random) -> float:
    """Return the RMS matched-filter response to `background`: the lesser of space and stack."""
    contrasts = [probe - probe.mean(axis=axes, keepdims=True) for axes in ((1, 2), (0,))]
    corners = random.integers(np.subtract(background.shape, probe.shape) + 1, size=(5, 3))
    parts = np.array([background[*map(slice, at, at + probe.shape)].ravel() for at in corners])
    sizes = [
        np.sqrt(np.mean((parts @ each.ravel()) ** 2)) / norm
        for each in contrasts
        if (norm := np.linalg.norm(each)) > 0.4
    ]
    return float(min(sizes, default=0.0))
