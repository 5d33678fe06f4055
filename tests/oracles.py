"""The two energies and their derivatives, written plainly and apart from the package's code."""

from itertools import product

import numpy as np

import napari_foe as foe


def random_model(random, size, count, pooled=False):
    filters = random.normal(0, 0.3 / size, (count, size, size))
    if not pooled:
        return foe.Model(filters, random.uniform(0.1, 1, count))
    alpha = np.r_[random.uniform(0.3, 1, count), -0.05, -0.02]
    return foe.Model(filters, alpha, random.uniform(0, 1, (count + 2, count)))


def mirrored_bank(random, shape, count):
    """Return the arrays of a bank whose filters are even or odd, or a sum and difference of such."""

    def atom():
        kernel = random.normal(0, 0.4 / np.prod(shape) ** 0.5, shape)
        for axis in range(len(shape)):
            kernel = (kernel + random.choice([1, -1]) * np.flip(kernel, axis)) / 2**0.5
        return kernel

    filters = []
    while len(filters) < count:
        a, b = atom(), atom()
        filters += [a + b, a - b] if len(filters) + 2 <= count and random.random() < 0.5 else [a]
    pooling = random.uniform(0, 1, (count + 1, count)) * (random.random((count + 1, count)) < 0.5)
    return np.array(filters), random.uniform(0.3, 1, count + 1), pooling


def _patches(problem):
    """Yield each patch's window, with the pooling matrix of the model."""
    size, pooling = problem.model.size, problem.model.pooling
    pooling = np.eye(len(problem.model.alpha)) if pooling is None else pooling
    for top, left in product(*(range(side - size + 1) for side in problem.noisy.shape)):
        yield np.s_[top : top + size, left : left + size], pooling


def experts_energy(problem, x):
    energy = np.sum(problem.known * (x - problem.noisy) ** 2) / (2 * problem.sigma**2)
    for window, pooling in _patches(problem):
        responses = (problem.model.filters * x[window]).sum(axis=(1, 2))
        energy += problem.weight * problem.model.alpha @ np.log(1 + pooling @ responses**2 / 2)
    return energy


def normal_equations(problem, x):
    """Return the gradient, and the dense Gauss–Newton matrix."""
    known, filters = problem.known.ravel(), problem.model.filters
    gradient = known * (x - problem.noisy).ravel() / problem.sigma**2
    matrix = np.diag(known / problem.sigma**2)
    pixels, rows = np.arange(x.size).reshape(x.shape), filters.reshape(len(filters), -1)
    for window, pooling in _patches(problem):
        at, responses = pixels[window].ravel(), rows @ x[window].ravel()
        weights = problem.weight * problem.model.alpha / (1 + pooling @ responses**2 / 2) @ pooling
        gradient[at] += (weights * responses) @ rows
        matrix[np.ix_(at, at)] += rows.T * np.maximum(weights, 0) @ rows
    return gradient, matrix


def pairwise_energies(problem, images):
    """Return the energy of each of a stack of images."""
    x = np.asarray(images, float)
    power = {"quadratic": 2, "linear": 1}[problem.data_term]
    energies = (problem.known * np.abs(x - problem.labels) ** power).sum(axis=(1, 2))
    power = 2 if isinstance(problem.prior, foe.TruncatedQuadratic) else 1
    for steps in (x[:, 1:] - x[:, :-1], x[:, :, 1:] - x[:, :, :-1]):
        costs = np.minimum(np.abs(steps), problem.prior.threshold) ** power
        energies += problem.weight * costs.sum(axis=(1, 2))
    return energies


def pairwise_energy(problem, image):
    return pairwise_energies(problem, [image])[0]


def brute_force(problem):
    """Return the least energy of all images of labels."""
    counts = (problem.max_label + 1,) * problem.labels.size
    images = np.indices(counts).reshape(len(counts), -1).T.reshape(-1, *problem.labels.shape)
    return pairwise_energies(problem, images).min()


def chain_optimum(problem):
    """Return the least energy of a single row or column, by dynamic programming."""
    labels = np.arange(problem.max_label + 1)
    pair = problem.weight * problem.prior(labels[:, None] - labels)
    power, best = {"quadratic": 2, "linear": 1}[problem.data_term], np.zeros(len(labels))
    for value, known in zip(problem.labels.ravel(), problem.known.ravel(), strict=True):
        best = (best + pair).min(axis=1) + known * np.abs(labels - value) ** power
    return best.min()


def mixes(kept, taken):
    """Return every image in which each pixel is from `kept` or from `taken`."""
    choices = np.array(list(product((False, True), repeat=kept.size)))
    return np.where(choices.reshape(-1, *kept.shape), taken, kept)


def random_pairwise(random, shape, top, threshold=None):
    prior = [foe.TruncatedQuadratic, foe.TruncatedLinear][random.integers(2)]
    threshold = threshold or random.choice([0.7, 1, 2, 2.5, top / 3 + 1, np.inf])
    return foe.PairwiseProblem(
        random.integers(0, top + 1, shape),
        prior(threshold),
        random.choice([0, 0.3, 1, 4.5]),
        random.random(shape) < 0.85,
        data_term=str(random.choice(["quadratic", "linear"])),
        max_label=top,
    )
