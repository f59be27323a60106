"""The weights of a mixture whose terms are known, by maximum likelihood.

Each step solves a quadratic approximation under the bounds, as in Y. Kim, P. Carbonetto,
M. Stephens and M. Anitescu (2020), Journal of Computational and Graphical Statistics 29, 261-273.
"""

import numpy as np
from scipy import linalg, optimize

from ...arrays import Array, blocks
from ...errors import NumericalError

_BLOCK = 2**12
_SAMPLE = 4000
_FEW_TERMS = 32


def mixsqp(table: Array, counts: Array, extra: float = 0) -> tuple[Array, float]:
    """Maximise Σ counts · log(weights @ table) + extra · log(weights[0]), and give that sum.

    `table` has a row per term and a column per observation.
    """
    terms, count = table.shape
    weights = np.full(terms, 1 / terms)
    if count > 2 * _SAMPLE:
        stride = count // _SAMPLE
        sample = np.ascontiguousarray(table[:, ::stride])
        # A little of every term stays, for outliers that the sample missed.
        weights = mixsqp(sample, counts[::stride], extra / stride)[0] + weights / stride / 100
    else:
        for _ in range(5):
            weights *= table @ (counts / (weights @ table))
            weights[0] += extra
            weights /= weights.sum()

    # At the maximum the weights sum to one, so a linear term can stand in for that constraint.
    total = counts.sum() + extra

    def objective(weights: Array) -> tuple[float, Array]:
        mixed = weights @ table
        with np.errstate(divide="ignore"):
            first = extra * np.log(weights[0]) if extra else 0
            return float(counts @ np.log(mixed) + first - total * weights.sum()), mixed

    value, mixed = objective(weights)
    for _ in range(200):
        slope = table @ (counts / mixed)
        slope[0] += extra and extra / weights[0]
        # Among many terms, most stay at zero, and need no curvature.
        free = (weights > 0) | (slope > total) | (terms <= _FEW_TERMS)
        curvature = _curvature(table, np.sqrt(counts) / mixed, free)
        curvature[0, 0] += extra and extra / weights[0] ** 2
        step = -weights
        step[free] += _bounded_newton(weights[free], slope[free] - total, curvature)
        gain, size = float((slope - total) @ step), 1.0
        while True:
            trial = objective(weights + size * step)
            # No observation may lose nearly all its likelihood, or many steps are spent on it.
            safe = np.min(trial[1] / mixed) > 0.05
            if safe and trial[0] >= value + size * gain / 100 - 1e-14 * abs(value):
                break
            size /= 2
        weights, (value, mixed) = weights + size * step, trial
        if gain < 1e-9 + 1e-13 * total:
            return weights / weights.sum(), float(counts @ np.log(mixed / weights.sum()))
    raise NumericalError("The mixture's weights could not be fitted. Check for extreme values.")


def _curvature(table: Array, scale: Array, free: Array) -> Array:
    result = np.zeros((free.sum(), free.sum()))
    for block in blocks(len(scale), _BLOCK):
        part = table[slice(None) if free.all() else free, block] * scale[block]
        result += part @ part.T
    return result


def _bounded_newton(weights: Array, slope: Array, curvature: Array) -> Array:
    """The non-negative point that maximises the quadratic approximation about `weights`."""
    scale = np.sqrt(np.maximum(np.diag(curvature), 1e-6))
    # Neighbouring terms are nearly the same, so the curvature needs a floor.
    root = linalg.cholesky(curvature / np.outer(scale, scale) + 1e-12 * np.eye(len(scale)))
    target = root @ (weights * scale) + linalg.solve_triangular(root, slope / scale, trans="T")
    return optimize.nnls(root, target, maxiter=100 * len(scale))[0] / scale
