"""How often the check is right, and how near the expected error is. About 4 minutes."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from scipy import ndimage

import napari_foe as foe
from napari_foe.image import Image
from napari_foe.pipeline.api import plan_for
from napari_foe.pipeline.checking.inspection import inspected

from harness import Bench, one_core, timed
from known_scenes import Scene, scenes

Random = np.random.Generator


def spots(scene: Scene, random: Random) -> np.ndarray:
    """Return three spots, each in one plane, which stand 10 to 20 σ high in their own mean."""
    light, shape = np.zeros(scene.image.shape), np.array(scene.image.shape)
    for _ in range(3):
        place, size = tuple(random.integers(shape // 5, shape - shape // 5)), random.uniform(10, 20)
        point = np.zeros(shape)
        point[place] = 1
        point = ndimage.gaussian_filter(point, random.uniform(1, 2), axes=(-2, -1))
        light += height(scene, point, size) * point
    return light


def height(scene: Scene, pattern: np.ndarray, size: float) -> float:
    """Return the factor with which a `pattern` has this `size` in σ, with the noise that it brings."""
    variance = np.var(scene.image - scene.truth) if scene.kind == "photograph" else scene.truth
    factor = 0.0
    for _ in range(20):
        own = variance + (scene.kind != "photograph") * factor * pattern
        factor = size / np.sqrt(np.sum(pattern**2 / own))
    return factor


def with_light(scene: Scene, light: np.ndarray, random: Random) -> np.ndarray:
    return scene.image + (light if scene.kind == "photograph" else random.poisson(light))


def cases(
    scene: Scene, result: np.ndarray, random: Random
) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Yield the name, the raw image and the result of good cases, and then of spoiled ones."""
    yield f"good: {scene.kind}", scene.image, result
    if scene.psf is not None:
        wrong = ndimage.gaussian_filter(scene.psf, (1.5, 2, 2))
        yield (
            "spoiled: a PSF that is too wide",
            scene.image,
            foe.deconvolve(scene.image, wrong, model="fast"),
        )
        return
    yield "good: the truth itself", scene.image, scene.truth
    sigma = np.std(scene.image - scene.truth)
    # A blur spoils a picture once it has twice the error that denoising leaves, and a third of σ.
    for width in (1.5, 2, 3, 5, 8, 14):
        smooth = ndimage.gaussian_filter(scene.image * 1.0, width, axes=(-2, -1))
        lost = np.std(ndimage.gaussian_filter(scene.truth, width, axes=(-2, -1)) - scene.truth)
        if lost > max(2 * np.std(result - scene.truth), sigma / 3):
            yield "spoiled: over-smoothed", scene.image, smooth
            break
    yield "spoiled: spots added", scene.image, result + spots(scene, random)
    brighter = with_light(scene, spots(scene, random), random)
    yield "good: with spots", brighter, foe.denoise(brighter)
    yield "spoiled: spots removed", brighter, result
    if scene.image.ndim == 3:
        event = np.zeros(scene.image.shape)
        side, length = random.integers(6, 50), random.integers(1, 4)
        event[5 : 5 + length, 8 : 8 + side, 8 : 8 + side] = 1
        event *= height(scene, event, random.uniform(15, 30))
        yield "spoiled: an event flattened", with_light(scene, event, random), result + 0.2 * event


def fifths(expected: np.ndarray, actual: np.ndarray) -> list[float]:
    """Return the expected over the actual error in the worst fifth, and the share within twice it."""
    expected, actual = expected.ravel() ** 2, actual.ravel() ** 2
    parts = np.array_split(np.argsort(expected), 5)
    ratios = np.sqrt([expected[part].mean() / actual[part].mean() for part in parts])
    return [np.minimum(ratios, 1 / ratios).min(), np.mean(actual < 4 * expected)]


def main() -> None:
    bench = Bench("The check and the error map", __doc__)
    right, errors, times = defaultdict(list), defaultdict(list), defaultdict(list)
    for seed in range(-1, 1 if bench.quick else 9):  # the first loads the kernels
        random = np.random.default_rng(seed + 1)
        for scene in scenes(bench.data, seed + 1):
            plan, planning = timed(plan_for, scene.image, scene.psf)
            result, solving = timed(plan.run)
            checking = timed(inspected, plan, Image.of(result))[1]
            expected, estimating = timed(foe.estimate_error, scene.image, scene.psf)
            if seed >= 0:
                times[scene.kind].append(np.array([checking, estimating]) / (planning + solving))
            errors[scene.kind].append(fifths(expected, result - scene.truth))
            for name, raw, judged in cases(scene, result, random):
                right[name].append(
                    foe.check(raw, judged, scene.psf).passed == name.startswith("good")
                )
    bench.text(
        "## The check\n\nCrops of photographs and of micrographs, volumes, movies of active cells, and "
        "simulated specimens under a confocal or a widefield PSF. A good result should pass, and a "
        "spoiled one fail. Planted spots stand 10 to 20 σ high in their own mean, and events 15 to 30."
    )
    for kind in ("good", "spoiled"):
        right[f"**all {kind} ones**"] = [
            x for name in list(right) if name.startswith(kind) for x in right[name]
        ]
    rows = sorted(right.items(), key=lambda row: (row[0][0] == "*", row[0]))
    bench.table(
        ["result", "cases", "judged rightly"],
        ([name, len(each), f"{np.mean(each):.0%}"] for name, each in rows),
    )
    bench.text(
        "## The error map, and times\n\nA scene's pixels are sorted into fifths by their expected "
        "error. Agreement is the expected error over the actual one, or its inverse, in the worst "
        "fifth: 1 is perfect. Times are on one core, as multiples of the result's own."
    )
    bench.table(
        ["", "agreement, median", "lowest", "within twice the expected", "check's time", "map's time"],
        (
            [kind, f"{np.median(each[0]):.2f}", f"{each[0].min():.2f}", f"{each[1].mean():.0%}",
             *(f"{time:.2f}" for time in np.median(times[kind], axis=0))]
            for kind, each in ((kind, np.transpose(rows)) for kind, rows in errors.items())
        ),
    )  # fmt: skip
    bench.write()


if __name__ == "__main__":
    with one_core():
        main()
