"""Sample data: open pictures from scikit-image with simulated noise, and simulated specimens."""

from typing import Any, NamedTuple

import numpy as np

SampleLayers = list[tuple[np.ndarray, dict[str, Any]]]

#: The simulated camera: gain in counts per photon, and offset and read noise in counts.
_GAIN, _OFFSET, _READ_NOISE = 10, 100, 5
#: The z-stack's channels with their colours, its shape, and its voxel in µm.
_CHANNELS = {"nuclei": "cyan", "filaments": "magenta", "spots": "yellow"}
_STACK, _VOXEL = (24, 160, 160), (0.3, 0.1, 0.1)
#: The counts that are shown as black and as full brightness.
STACK_CONTRAST = (_OFFSET, 190)
#: The movie's shape, and its spacing in seconds and µm.
_MOVIE, _MOVIE_STEP = (80, 128, 128), (0.1, 1.0, 1.0)


class Stack(NamedTuple):
    """A simulated z-stack. Its images have the axes channel, z, y and x, in camera counts."""

    #: The ground truth; that convolved with the PSF; and that with shot and read noise.
    sharp: np.ndarray
    blurred: np.ndarray
    noisy: np.ndarray
    psf: np.ndarray


def photograph() -> tuple[np.ndarray, np.ndarray]:
    """Return Lav Varshney's "camera" (CC0), and a copy with Gaussian noise of σ = 25."""
    from skimage import data

    clean = data.camera()
    noise = np.random.default_rng(0).normal(0, 25, clean.shape)
    return clean, (clean + noise).astype(np.float32)


def micrograph() -> tuple[np.ndarray, np.ndarray]:
    """Return the density of a stained colon section, and a 16-bit frame of it in dim light.

    The section is from the Center for Microscopy and Molecular Imaging, with no known copyright
    restrictions. The frame has about 10 photons a pixel, a gain of 40 and an offset of 500.
    """
    from skimage import data

    photons = 1 + 25 * (1 - data.immunohistochemistry().mean(axis=2) / 255)
    random = np.random.default_rng(0)
    frame = 500 + 40 * random.poisson(photons) + random.normal(0, 15, photons.shape)
    return 500 + 40 * photons, np.rint(frame).astype(np.uint16)


def camera_frame() -> tuple[np.ndarray, np.ndarray]:
    """Return the `micrograph` with simulated camera faults: 60 hot pixels, and row noise."""
    density, frame = micrograph()
    random = np.random.default_rng(1)
    faulty = frame + random.normal(0, 60, (len(frame), 1))
    faulty.flat[random.choice(frame.size, 60, replace=False)] += random.uniform(2000, 20_000, 60)
    return density, np.rint(faulty).astype(np.uint16)


def dim_stack() -> Stack:
    """Return a simulated confocal stack of nine nuclei, filaments between them, and spots in them.

    The nuclei give about four photons a voxel. The PSF is a Gaussian.
    """
    from scipy.ndimage import gaussian_filter

    random = np.random.default_rng(0)
    photons, grid = np.zeros((len(_CHANNELS), *_STACK)), np.indices(_STACK)
    chromatin = gaussian_filter(random.normal(size=_STACK), (1, 2.5, 2.5))
    for place in np.ndindex(3, 3):
        centre = np.array([12, *(28 + 52 * np.array(place))]) + random.uniform(-1, 1, 3) * (2, 5, 5)
        radii = np.array([6, 17, 17]) * random.uniform(0.85, 1.1, 3)
        inside = np.sum(((grid.T - centre) / radii) ** 2, axis=-1).T < 1
        photons[0, inside] = np.maximum(4 + chromatin[inside] / chromatin.std(), 0)
        spots = centre + radii * random.uniform(-0.5, 0.5, (8, 3))
        photons[2][tuple(spots.astype(int).T)] += random.uniform(250, 600, len(spots))
    along = np.linspace(0, 1, 1500)[:, None]
    for start, bend, end in random.uniform((8, -30, -30), (16, 190, 190), (40, 3, 3)):
        curve = (1 - along) ** 2 * start + 2 * along * (1 - along) * bend + along**2 * end
        light = 45 * np.linalg.norm(np.gradient(curve, axis=0), axis=1)
        photons[1] += np.histogramdd(curve, [np.arange(n + 1) for n in _STACK], weights=light)[0]
    photons[1] *= photons[0] == 0
    photons += 0.5
    widths, point = (1.3, 1.5, 1.5), np.pad([[[1.0]]], ((5, 5), (6, 6), (6, 6)))
    blurred = gaussian_filter(photons, (0, *widths))
    psf = gaussian_filter(point, widths).astype(np.float32)
    return Stack(_to_counts(photons), _to_counts(blurred), _recorded(blurred, random), psf)


def dim_movie() -> tuple[np.ndarray, np.ndarray]:
    """Return a simulated calcium movie of sixteen cells, and a 16-bit recording of it in dim light.

    A resting cell gives about three photons a pixel. Its transients decay in about a second.
    """
    from scipy.signal import lfilter

    random = np.random.default_rng(1)
    photons, grid = np.ones(_MOVIE), np.indices(_MOVIE[1:])
    for place in np.ndindex(4, 4):
        centre = 16 + 32 * np.array(place) + random.uniform(-7, 7, 2)
        distance = np.linalg.norm((grid.T - centre) / random.uniform(5, 8, 2), axis=-1).T
        cell = 1 / (1 + np.exp(8 * np.minimum(distance - 1, 5))) - 0.4 * np.exp(-6 * distance**2)
        spikes = (random.random(len(photons)) < 0.03) * random.uniform(3, 7, len(photons))
        photons += (2 + lfilter([1], [1, -0.85], spikes))[:, None, None] * cell
    return _to_counts(photons), _recorded(photons, random)


def spot_frame() -> tuple[np.ndarray, np.ndarray]:
    """Return a hundred simulated faint spots on an uneven background, and a 16-bit frame."""
    from scipy.ndimage import gaussian_filter

    random, points = np.random.default_rng(2), np.zeros((256, 256))
    places = 20 + 24 * np.indices((10, 10)).reshape(2, -1) + random.integers(-7, 8, (2, 100))
    points[*places] = random.uniform(80, 200, 100)
    glow = gaussian_filter(random.normal(size=points.shape), 30)
    photons = gaussian_filter(points, 1.3) + 4 * np.exp(0.25 * glow / glow.std())
    return _to_counts(photons), _recorded(photons, random)


def moving_movie() -> tuple[np.ndarray, np.ndarray]:
    """Return a part of the `micrograph` with drift and jitter, and a simulated dim recording."""
    from scipy.ndimage import shift

    random, photons = np.random.default_rng(3), (micrograph()[0][170:330, 150:310] - 500) / 120
    path = np.arange(32)[:, None] * [0.15, 0.35] + random.normal(0, 1, (32, 2))
    frames = np.array([shift(photons, step, mode="reflect")[24:152, 24:152] for step in path])
    return _to_counts(frames), _recorded(np.maximum(frames, 0), random)


def stained_section() -> tuple[np.ndarray, np.ndarray]:
    """Return the `micrograph`'s section in colour, and a copy with Gaussian noise of σ = 20."""
    from skimage import data

    clean = data.immunohistochemistry()[:384, :384]
    return clean, np.random.default_rng(4).normal(clean, 20).round().clip(0, 255).astype(np.uint8)


def electron_micrograph() -> tuple[np.ndarray, np.ndarray]:
    """Return simulated membranes and granules, and an image at about twenty electrons a pixel."""
    from scipy.ndimage import gaussian_filter

    random, seeds = np.random.default_rng(5), np.zeros((320, 320))
    cells = gaussian_filter(random.normal(size=seeds.shape), 16)
    away = np.abs(cells) / np.hypot(*np.gradient(cells)).clip(1e-9)
    seeds[*random.integers(0, 320, (2, 260))] = 1
    granules = (gaussian_filter(seeds, 2) > 0.018) & (cells > 0) & (away > 8)
    density = 0.4 * np.exp(-((away - 2.2) ** 2) / 1.5) + 0.45 * granules + 0.12 * (cells > 0)
    electrons = 24 * np.exp(-gaussian_filter(density, 0.7))
    return electrons.astype(np.float32), random.poisson(electrons).astype(np.uint8)


def _to_counts(photons: np.ndarray) -> np.ndarray:
    return np.asarray(_OFFSET + _GAIN * photons, np.float32)


def _recorded(photons: np.ndarray, random: np.random.Generator) -> np.ndarray:
    counts = _to_counts(random.poisson(photons)) + random.normal(0, _READ_NOISE, photons.shape)
    return np.asarray(np.rint(counts), np.uint16)


def dim_stack_layers() -> SampleLayers:
    """Return the z-stack's PSF, hidden, and its three channels, as napari's sample data."""
    stack = dim_stack()
    shared = {"scale": _VOXEL, "units": ("µm",) * 3, "axis_labels": ("z", "y", "x")}
    # napari sets the view by the first layer, so that must be as large as the channels.
    psf, sides = np.zeros(_STACK, np.float32), zip(_STACK, stack.psf.shape, strict=True)
    psf[tuple(slice(n // 2 - m // 2, n // 2 + m // 2 + 1) for n, m in sides)] = stack.psf
    layers = [(psf, {"name": "PSF (simulated)", "visible": False, **shared})]
    for noisy, (name, colour) in zip(stack.noisy, _CHANNELS.items(), strict=True):
        look = {"colormap": colour, "blending": "additive", "contrast_limits": STACK_CONTRAST}
        layers.append((noisy, {"name": f"{name} (simulated)", **look, **shared}))
    return layers


def dim_movie_layers() -> SampleLayers:
    """Return the calcium movie as napari's sample data."""
    axes = {"scale": _MOVIE_STEP, "units": ("s", "µm", "µm"), "axis_labels": ("t", "y", "x")}
    look = {"name": "calcium (simulated)", "contrast_limits": (_OFFSET, 200)}
    return [(dim_movie()[1], look | axes)]


def camera_frame_layers() -> SampleLayers:
    """Return the faulty camera frame as napari's sample data."""
    look = {"name": "camera frame (simulated)", "contrast_limits": (500, 1500)}
    return [(camera_frame()[1], look)]


def noisy_photograph() -> SampleLayers:
    """Return the noisy photograph as napari's sample data."""
    return [(photograph()[1], {"name": "photograph", "contrast_limits": (0, 255)})]


def noisy_micrograph() -> SampleLayers:
    """Return the noisy micrograph as napari's sample data."""
    return [(micrograph()[1], {"name": "micrograph", "contrast_limits": (500, 1500)})]


def spot_frame_layers() -> SampleLayers:
    """Return the field of spots as napari's sample data."""
    return [
        (spot_frame()[1], {"name": "faint spots (simulated)", "contrast_limits": (_OFFSET, 280)})
    ]


def moving_movie_layers() -> SampleLayers:
    """Return the moving specimen as napari's sample data."""
    look = {"name": "moving (simulated)", "contrast_limits": (_OFFSET, 180)}
    return [(moving_movie()[1], look | {"axis_labels": ("t", "y", "x")})]


def stained_section_layers() -> SampleLayers:
    """Return the noisy section as napari's sample data."""
    return [(stained_section()[1], {"name": "stained section", "rgb": True})]


def electron_micrograph_layers() -> SampleLayers:
    """Return the electron micrograph as napari's sample data."""
    look = {"name": "electron micrograph (simulated)", "contrast_limits": (8, 32)}
    return [(electron_micrograph()[1], look)]
