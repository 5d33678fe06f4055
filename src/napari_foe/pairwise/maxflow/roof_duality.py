"""Partial minimisation of any polynomial in binary variables: reduction to degree 2, then QPBO."""

from collections.abc import Iterable
from itertools import combinations

import numpy as np
from scipy.sparse import coo_array

from napari_foe.pairwise.maxflow.general import cut_general

#: Monomials of one degree d: a (d, n) array of variables, and n coefficients.
Monomials = tuple[np.ndarray, np.ndarray]

UNLABELLED = -1


def reduce_to_quadratic(
    count: int, polynomial: Iterable[Monomials]
) -> tuple[np.ndarray, Monomials]:
    """Return linear and quadratic terms whose minimum over new variables is `polynomial`.

    Each monomial of degree 3 or 4 gets one new variable w, numbered from `count`. With S the sum of
    its d variables, a·Πx is min_w a·w·(S − d + 1) if a < 0. If a > 0 it is
    min_w a·w·(2d − 5 − (d − 2)·S) + a·Σ_{i<j} x_i x_j (Ishikawa, "Transformation of general binary
    MRF minimization to the first-order case", IEEE PAMI 2011).
    """
    linear, pairs = [np.zeros(count)], []
    total = count
    for variables, coefficients in polynomial:
        variables, a = variables[:, coefficients != 0], coefficients[coefficients != 0]
        degree = len(variables)
        if degree == 1:
            linear[0] += np.bincount(variables[0], a, count)
        elif degree == 2:
            pairs.append((variables, a))
        else:
            new, total = np.arange(total, total + len(a)), total + len(a)
            linear.append(np.where(a < 0, 1 - degree, 2 * degree - 5) * a)
            pairs += [(np.stack([x, new]), np.where(a < 0, a, (2 - degree) * a)) for x in variables]
            pairs += [(np.stack(two), np.maximum(a, 0)) for two in combinations(variables, 2)]
    ends = np.concatenate([np.empty((2, 0), int), *(variables for variables, _ in pairs)], axis=1)
    return np.concatenate(linear), _merge(ends, np.concatenate([[], *(a for _, a in pairs)]), total)


def _merge(ends: np.ndarray, coefficients: np.ndarray, count: int) -> Monomials:
    """Add up the terms on each pair of variables: roof duality labels more that way."""
    pairs = ends.min(axis=0), ends.max(axis=0)
    merged = coo_array((coefficients, pairs), shape=(count, count)).tocsr().tocoo()
    return np.stack([merged.row, merged.col]), merged.data


def roof_dual(linear: np.ndarray, quadratic: Monomials) -> np.ndarray:
    """Return 0, 1 or UNLABELLED for each variable, by QPBO. The labels never raise the polynomial.

    The graph has a node for each variable and one for its complement, so that every term is
    submodular: a·x·y with a > 0 is a·x·(1 − ȳ). A variable is labelled where its two nodes differ
    (Kolmogorov and Rother, "Minimizing nonsubmodular functions with graph cuts", IEEE PAMI 2007).
    """
    (first, second), a = quadratic
    count, submodular = len(linear), a < 0
    half = linear + (np.bincount(first, a, count) + np.bincount(second, a, count)) / 2
    partner = np.where(submodular, second, second + count)
    tails = np.concatenate([first, first + count])
    heads = np.concatenate([partner, (partner + count) % (2 * count)])
    capacity = np.tile(np.abs(a) / 2, 2)
    sides = cut_general(np.concatenate([half, -half]), tails, heads, capacity, capacity)
    return np.where(sides[:count] != sides[count:], sides[:count], UNLABELLED)
