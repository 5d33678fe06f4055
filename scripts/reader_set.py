"""What the noise reader learns from: the cells of simulated recordings, and the truth about them."""

from pathlib import Path
from typing import NamedTuple
from unittest import mock

import imageio.v3 as imageio
import numpy as np
from PIL import Image
from scipy import fft

from napari_foe.image.sampling import Cutout
from napari_foe.noise.reading.cells import LAGS, cells_of, cut
from napari_foe.noise.reading.colour import components
from napari_foe.noise.reading.reader import TRAITS, Outputs, coordinates_of, network, summary_of
from napari_foe.noise.spectrum import KNOTS, around_knots
from napari_foe.training.simulator import processing, recordings, specimens
from napari_foe.training.simulator.cameras import ColourCamera
from napari_foe.training.simulator.draws import (
    blurred,
    log_uniform,
    pick,
    single,
    standardised,
    white,
)
from napari_foe.training.simulator.pictures import Pictures
from napari_foe.training.simulator.processing import Recording, jpeg
from napari_foe.training.simulator.recordings import SCENES, recording, rough
from napari_foe.training.simulator.specimens import specimen

import training_set

MOST_CELLS = 256
#: The scenes that can pass for noise, and how many times as often as usual they are suspects.
SUSPECTS = {
    recordings.drawing: 6,
    recordings.crowd: 14,
    recordings.patterned: 3,
    recordings.grain: 3,
    specimen: 1,
    rough: 0,
    recordings.receding: 0,
}
#: Among specimens, crystals are the ones that do, so they get these odds.
CRYSTALS = 25
NOISELESS, COLOURED = TRAITS.index("noiseless"), TRAITS.index("coloured")


class Lesson(NamedTuple):
    """The reader's inputs, and the outputs that would be right."""

    features: np.ndarray
    coordinates: np.ndarray
    variance: np.ndarray
    usable: np.ndarray
    summary: np.ndarray
    shared_and_span: np.ndarray
    spectrum: np.ndarray
    traits: np.ndarray

    def read(self, weights: dict[str, np.ndarray]) -> Outputs:
        inputs = self.features, self.coordinates, self.summary
        return network(np, weights, *(each.astype(np.float32) for each in inputs))

    def overestimate(self, read: Outputs) -> float:
        """Return by how much the log variance that was `read` is too high at coarse scales."""
        if self.traits[NOISELESS] or read.traits[NOISELESS] > 0:
            return 9.0 * (read.traits[NOISELESS] < 0)
        trust = (self.usable + 1e-6) / (np.exp(2 * read.error) + 0.003)
        spectrum = (read.traits[COLOURED] > 0) * read.spectrum - self.spectrum
        level = np.average(read.variance - self.variance, weights=trust)
        return float(level + spectrum[1:3, 1:3].mean())


class Lessons:
    def __init__(self, data: Path) -> None:
        self.colours = [imageio.imread(path)[..., :3] for path in sorted(data.glob("open/*.png"))]
        photographs = Pictures(training_set.greys(data / "open"), (0.35, 1.5), photographs=True)
        micrographs = Pictures(training_set.greys(data / "micrographs"), (0.6, 3.0))
        self.planes = SCENES | {photographs: 27, micrographs: 16}
        volumes = Pictures(training_set.real_stacks(data), (0.45, 1.3))
        self.stacks = SCENES | {photographs: 15, micrographs: 14, volumes: 10}

    def draw(self, random: np.random.Generator) -> list[Lesson]:
        kind = pick(random, {self.plane: 62, self.stack: 25, self.photograph: 13})
        return [each for each in kind(random) if each is not None]

    def plane(self, random: np.random.Generator) -> list[Lesson | None]:
        side = log_uniform(random, *pick(random, {(9, 48): 1, (48, 256): 9, (200, 256): 2}))
        shape = np.clip(side * random.lognormal(0, 0.15, 2), 8, 256).astype(int)
        image = recording(random, (1, *shape.tolist()), self.planes)
        return [lesson(image, [Cutout(_masked(random, image.pixels.astype(float))[0])])]

    def stack(self, random: np.random.Generator) -> list[Lesson | None]:
        shape = pick(random, {2: 1, 4: 1, 8: 3, 12: 2}), *[int(log_uniform(random, 32, 112))] * 2
        image = recording(random, shape, self.stacks)
        pixels = image.pixels.astype(float)
        differences = {str(n): (pixels[0] - pixels[n]) / 2**0.5 for n in LAGS if n < len(pixels)}
        chosen = [0, *(1 + random.permutation(len(pixels) - 1)[:3])]
        cutouts = [
            Cutout(pixels[at], n, 0, 0, {} if n else differences) for n, at in enumerate(chosen)
        ]
        return [lesson(image, cutouts, chosen)]

    def photograph(self, random: np.random.Generator) -> list[Lesson | None]:
        """The brightness and the hues, whose noise is taken to be the same everywhere."""
        scene, mixed = self._colour_view(random), 1.0
        if developed := random.random() < 0.7:
            camera = ColourCamera.random(random)
            if random.random() < 0.3:  # in plenty of light
                camera = camera._replace(electrons=log_uniform(random, 5e3, 1e5), threshold=0.1)
            shot, again = (camera.shoot(random, scene) for _ in range(2))
            noise = (
                (pixels := camera.saved(shot))
                - (shot + again) / 2
                + (shot - again) * (2**-0.5 - 0.5)
            )
        else:
            common = random.random() * (random.random() < 0.35)
            noise = (1 - common) ** 0.5 * white(random, scene.shape) + common**0.5 * white(
                random, (*scene.shape[:2], 1)
            )
            noise *= log_uniform(random, 0.4, 50) * random.lognormal(
                0, 0.3 * (random.random() < 0.4), 3
            )
            if random.random() < 0.08:  # grey, saved as colour
                scene, noise, common = scene[..., [0] * 3], noise[..., [0] * 3], 1
            if random.random() < 0.3:
                noise *= np.sqrt(scene.clip(0) / (scene.mean() + 1) + 0.03)
            pixels, mixed = scene + noise, float(np.interp(common, (0.15, 0.3), (0, 1)))
            if random.random() < 0.5:
                pixels = pixels.round().clip(0, 255)
            elif random.random() < 0.2:
                pixels, mixed = (
                    jpeg(pixels, int(random.integers(70, 98)), int(random.integers(3))),
                    1.0,
                )
                noise, developed = pixels - scene, True
        lessons = []
        for cutouts, parts in zip(
            *(components([Cutout(x.astype(float))]) for x in (pixels, noise)), strict=True
        ):
            planes = single([each.pixels for each in parts])
            image = Recording(
                0 * planes, planes, 0 * planes + 1, {"mixed": mixed, "coloured": developed}
            )
            lessons.append(lesson(image, cutouts, list(range(len(planes)))))
        return lessons

    def _colour_view(self, random: np.random.Generator) -> np.ndarray:
        """Return a part of a photograph, or a stained specimen in bright field."""
        side = int(log_uniform(random, 64, 176))
        if random.random() < 0.35:
            dyes = [self._dye(random, (1, side, side))[0] for _ in range(2)]
            return single(240 * np.exp(-np.dstack(dyes) @ random.uniform(0.15, 1, (2, 3))))
        picture = self.colours[random.integers(len(self.colours))]
        zoom = max(log_uniform(random, 0.6, 4), side / min(picture.shape[:2]) * 1.01)
        top, left = random.uniform(0, np.subtract(picture.shape[:2], side / zoom))
        box = left, top, left + side / zoom, top + side / zoom
        view = single(Image.fromarray(picture).resize((side, side), Image.Resampling.LANCZOS, box))
        view = blurred(view, (*[0.3 * zoom] * 2, 0))[..., random.permutation(3)]
        return view * log_uniform(random, 0.4, 1)

    def _dye(self, random: np.random.Generator, shape: tuple[int, int, int]) -> np.ndarray:
        values = specimen(random, shape) + blurred(
            standardised(rough(random, shape)), (0, *[random.uniform(0.3, 1.2)] * 2)
        ) * log_uniform(random, 0.1, 1.5)
        return np.maximum(values - np.percentile(values, random.uniform(0, 30)), 0) * log_uniform(
            random, 0.08, 0.5
        )


class Suspects(Lessons):
    """Lessons that are mostly of scenes which can pass for noise."""

    def __init__(self, data: Path) -> None:
        super().__init__(data)
        odds = {scene: odds * SUSPECTS.get(scene, 0.5) for scene, odds in SCENES.items()}
        self.planes = self.stacks = odds

    def draw(self, random: np.random.Generator) -> list[Lesson]:
        with mock.patch.dict(specimens.KINDS, {specimens.lattice: CRYSTALS}):
            lessons = pick(random, {self.plane: 3, self.stack: 1})(random)
        return [each for each in lessons if each is not None]


class Demosaiced(Lessons):
    """Lessons of one channel of a colour camera. In dim light its noise resembles a crowd."""

    def __init__(self, data: Path) -> None:
        super().__init__(data)
        for scene in SUSPECTS.keys() - {specimen}:
            del self.planes[scene]

    def draw(self, random: np.random.Generator) -> list[Lesson]:
        stages = [
            {_skewed: 0.8},
            {processing.interpolated: 0.3, processing.band_limited: 0.7},
            {processing.sharpened: 0.3},
            {processing.clipped: 0.25},
            {processing.hot_pixels: 0.1},
            {processing.rounded: 0.8},
        ]
        with mock.patch.object(recordings, "STAGES", stages):
            return [each for each in self.plane(random) if each is not None]


def _skewed(random: np.random.Generator, image: Recording) -> None:
    """Gamma-distributed noise, as from a few photons and an uneven dark current."""
    order = log_uniform(random, 0.5, 30)
    draws = (random.gamma(order, size=image.noise.shape) - order) / order**0.5
    image.noise = single(draws * np.sqrt(image.variance.clip(0)))


def _masked(random: np.random.Generator, pixels: np.ndarray) -> np.ndarray:
    kind, (rows, columns) = (
        pick(random, {"": 95, "some": 2.5, "lattice": 1.5, "hole": 1}),
        pixels.shape[1:],
    )
    if kind == "some":
        pixels[random.random(pixels.shape) < log_uniform(random, 0.003, 0.75)] = np.nan
    elif kind == "lattice":
        down, across = np.indices((rows, columns)) + random.integers(2, size=(2, 1, 1))
        pixels[
            0, [(down + across) % 2, down % 2 | across % 2, down % 2][random.integers(3)] > 0
        ] = np.nan
    elif kind == "hole":
        pixels[0, : random.integers(rows), random.integers(columns) :] = np.nan
    return pixels


def lesson(image: Recording, cutouts: list[Cutout], planes: list[int] = (0,)) -> Lesson | None:
    if (cells := cells_of(cutouts, image.noise.shape[1:])) is None:
        return None

    def in_cells(values: np.ndarray) -> np.ndarray:
        return cut(np.broadcast_to(values, image.noise.shape)[list(planes)])[..., cells.kept]

    traits, noise = dict(image.traits), in_cells(single(image.told))
    usable = ~in_cells(image.lost).any((0, 1))
    weights = usable + 1e-6
    expected = in_cells(image.variance).mean((0, 1))
    expected = np.maximum(expected, 0.02 * np.abs(expected).mean())
    power = (noise.var((0, 1)) if "toned" in traits else np.mean(noise**2, (0, 1))) + 1e-20
    coordinates = coordinates_of(cells)
    # The level is that of the noise which was drawn. After a tone curve, so is the response.
    near = (
        np.exp(-(np.subtract.outer(*[coordinates[:, 0]] * 2) ** 2))
        if "toned" in traits
        else np.ones((1, len(power)))
    )
    variance = expected * (near @ (weights * power / expected)) / (near @ weights)
    if "mixed" in traits:
        variance = 0 * variance + np.mean(np.sqrt(power)) ** 2
    _response_traits(traits, image, cells.light, variance, weights)
    # Where the light lies on a coarse step the counts hardly vary, and yet they tell it no better.
    variance = np.maximum(variance, traits.get("step", 0) ** 2 / 4)
    spectrum = _spectrum(image) if traits.get("coloured") else np.zeros((len(KNOTS),) * 2)
    traits["coloured"] = float(np.interp(spectrum[1:, 1:].std(), (0.05, 0.12), (0, 1)))
    return Lesson(
        cells.features.astype(np.float16),
        coordinates.astype(np.float16),
        single(np.log(variance / cells.unit**2 + 1e-3 * np.exp(4 * cells.features[:, 8].min()))),
        usable,
        summary_of(cells).astype(np.float16),
        single([traits.get("shared", 0), traits.get("span", 0)]),
        single(spectrum),
        single([traits.get(name, 0) for name in TRAITS]),
    )


def _response_traits(
    traits: dict, image: Recording, light: np.ndarray, variance: np.ndarray, weights: np.ndarray
) -> None:
    """Enter whether the variance changes with the brightness, and whether no rising line fits it."""
    if "toned" in traits:
        change = np.ptp(np.log(variance[weights >= weights.max()]))
    elif "gain" in traits:
        order = np.argsort(image.clean[0, ::2, ::2], None)
        law = image.variance[0, ::2, ::2].ravel()[order]
        dark, bright = law[: len(law) // 10 + 1].mean(), law[-len(law) // 100 - 3 :].mean()
        # In dim light the photons show in the skewness, even where the scene is even.
        skewness = float(np.mean(image.told**3)) / image.sigma**3
        change = max(abs(np.log(max(bright, 1e-9) / max(dark, 1e-9))), 1.5 * abs(skewness))
    else:
        change = 0
    traits["sloped"] = float(np.interp(change, (0.12, 0.3), (0, 1)))
    traits["bent"] = traits["sloped"] * float("inverted" in traits)
    if "toned" in traits and len(light) > 4:
        line = np.polyfit(light - light.mean(), variance, 1, w=weights / variance)
        misses = np.polyval(line, light - light.mean()) / variance - 1
        misfit = np.sqrt(np.average(misses**2, weights=weights)) if line[0] > 0 else 1
        traits["bent"] = traits["sloped"] * float(np.interp(misfit, (0.08, 0.16), (0, 1)))


def _spectrum(image: Recording) -> np.ndarray:
    """Return the logarithm of the noise's power around each knot, over its mean."""
    power = np.mean(fft.dctn(image.told[:4], axes=(1, 2)) ** 2, axis=0) + 1e-20
    power[0, 0] = power[0, 1]
    table = around_knots(power / power.mean())[0]
    return np.log(table + 3e-4 * table.max())
