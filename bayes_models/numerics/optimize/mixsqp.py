"""The weights of a mixture whose terms are known, by maximum likelihood.

Each step solves a quadratic approximation under the bounds, as in Y. Kim, P. Carbonetto,
M. Stephens and M. Anitescu (2020), Journal of Computational and Graphical Statistics 29, 261-273.
"""

import numpy as np
from scipy import linalg, optimize

from ...arrays import Array, slices
from ...errors import NumericalError

#: Observations whose curvature is summed at a time, which keeps the work in the processor's cache.
_BLOCK = 2**12
#: With more than twice this many observations, the search starts from the fit to about this many.
_SAMPLE = 4000
#: A little of every term is added to that fit, for the outliers that the sample missed. In all,
#: that is this much weight, times the fraction of the observations that were sampled.
_KEPT_FOR_OUTLIERS = 0.01
#: Otherwise it starts with this many steps of EM, which are cheap, and gain the most at first.
_EM_STEPS = 5
#: With up to this many terms, the whole curvature is cheap, and none is held at zero.
_FEW_TERMS = 32
#: Newton's method converges in far fewer steps than this, unless the table is degenerate.
_MOST_STEPS = 200
#: The search ends when a step promises less than this many nats, plus this many for each
#: observation, which allows for the rounding of their sum.
_TOLERANCE = 1e-9
_TOLERANCE_PER_OBSERVATION = 1e-13
#: A step must bring this fraction of the gain that the slope promises (Armijo's condition), less
#: this fraction of the objective for its rounding.
_ARMIJO = 0.01
_ROUNDING = 1e-14
#: A step must leave each observation this fraction of its likelihood. Newton's method can only
#: double a likelihood that is nearly zero, so many steps would be spent on restoring it.
_LEAST_KEPT = 0.05
#: The least curvature by which a term is scaled, for terms that no observation supports.
_LEAST_CURVATURE = 1e-6
#: Neighbouring terms are nearly the same, so the scaled curvature needs this ridge to be factored.
_RIDGE = 1e-12
#: Iterations for each term in non-negative least squares. SciPy's default of 3 is meant for
#: problems that are better conditioned.
_NNLS_ITERATIONS = 100


def mixsqp(table: Array, counts: Array, extra: float = 0) -> tuple[Array, float]:
    """Maximise Σ counts · log(weights @ table) + extra · log(weights[0]), and give that sum.

    `table` has a row per term and a column per observation.
    """
    # At the maximum the weights sum to one, so a linear term can stand in for that constraint.
    total = counts.sum() + extra

    def objective(weights: Array) -> tuple[float, Array]:
        mixed = weights @ table
        with np.errstate(divide="ignore"):
            first = extra * np.log(weights[0]) if extra else 0
            return float(counts @ np.log(mixed) + first - total * weights.sum()), mixed

    weights = _starting_weights(table, counts, extra)
    value, mixed = objective(weights)
    for _ in range(_MOST_STEPS):
        step, gain = _quadratic_step(table, counts, extra, weights, mixed)
        size = 1.0
        while True:
            new_value, new_mixed = objective(weights + size * step)
            is_safe = np.min(new_mixed / mixed) > _LEAST_KEPT
            if is_safe and new_value >= value + _ARMIJO * size * gain - _ROUNDING * abs(value):
                break
            size /= 2
        weights = weights + size * step
        value, mixed = new_value, new_mixed
        if gain < _TOLERANCE + _TOLERANCE_PER_OBSERVATION * total:
            return weights / weights.sum(), float(counts @ np.log(mixed / weights.sum()))
    raise NumericalError("The mixture's weights could not be fitted. Check for extreme values.")


def _starting_weights(table: Array, counts: Array, extra: float) -> Array:
    terms, count = table.shape
    weights = np.full(terms, 1 / terms)
    if count > 2 * _SAMPLE:
        stride = count // _SAMPLE
        sample = np.ascontiguousarray(table[:, ::stride])
        fitted, _ = mixsqp(sample, counts[::stride], extra / stride)
        return fitted + _KEPT_FOR_OUTLIERS * weights / stride
    for _ in range(_EM_STEPS):
        weights *= table @ (counts / (weights @ table))
        weights[0] += extra
        weights /= weights.sum()
    return weights


def _quadratic_step(
    table: Array, counts: Array, extra: float, weights: Array, mixed: Array
) -> tuple[Array, float]:
    """The step to the quadratic approximation's maximum, and the gain that the slope promises.

    `mixed` is `weights @ table`.
    """
    total = counts.sum() + extra
    slope = table @ (counts / mixed)
    if extra:
        slope[0] += extra / weights[0]
    # Among many terms, most stay at zero, and need no curvature.
    free = (weights > 0) | (slope > total) | (len(table) <= _FEW_TERMS)
    curvature = _curvature(table, np.sqrt(counts) / mixed, free)
    if extra:
        curvature[0, 0] += extra / weights[0] ** 2
    step = -weights
    step[free] += _bounded_newton(weights[free], slope[free] - total, curvature)
    return step, float((slope - total) @ step)


def _curvature(table: Array, scale: Array, free: Array) -> Array:
    """Σ scale² · outer(column, column) over the observations, for the `free` terms."""
    result = np.zeros((free.sum(), free.sum()))
    for block in slices(len(scale), _BLOCK):
        part = table[slice(None) if free.all() else free, block] * scale[block]
        result += part @ part.T
    return result


def _bounded_newton(weights: Array, slope: Array, curvature: Array) -> Array:
    """The non-negative point that maximises the quadratic approximation about `weights`."""
    scale = np.sqrt(np.maximum(np.diag(curvature), _LEAST_CURVATURE))
    root = linalg.cholesky(curvature / np.outer(scale, scale) + _RIDGE * np.eye(len(scale)))
    target = root @ (weights * scale) + linalg.solve_triangular(root, slope / scale, trans="T")
    return optimize.nnls(root, target, maxiter=_NNLS_ITERATIONS * len(scale))[0] / scale
