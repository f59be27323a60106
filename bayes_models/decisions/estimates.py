"""Bayes estimates: the point estimates that minimise a posterior expected loss."""

from contextlib import suppress

import numpy as np
from scipy import special

from ..arrays import Array, DataLike, Function, quietly
from ..errors import InputError, NumericalError
from ..inputs.values import ANY_NDIM, read
from ..numerics.optimize.minimize import at_minimum, local_minima, newton_step
from .arguments import (
    DistributionOrSample,
    common_shape,
    component,
    is_summed,
    plain,
    read_distribution,
)
from .expectations import SCAN_POINTS, Distribution
from .losses import Loss, LossFunction, loss_function
from .peaks import STEPS_PER_IQR

#: The levels of the quantiles that are tried first as estimates. They are closest in the middle,
#: and reach a tail area of 4e-6.
_LEVELS = special.ndtr(np.sinh(np.linspace(-2.2, 2.2, 33)))
#: The levels at which the expected loss is computed with and without a scan, and the share by which
#: the two may differ, which is above the quadrature's own error.
_CHECKED_LEVELS = _LEVELS[4:-4:3]
_AGREEMENT = 1e-7
#: The first estimates are spread by this share of their range, since ties among the quantiles of a
#: discrete variable would leave a minimum without a bracket.
_TIE_BREAK = 1e-9
#: While the loss falls outwards, the search widens by steps that grow by this factor. It gives up
#: after `_MOST_WIDENINGS`, at 1e19 times the first range, beyond which doubles cannot resolve that.
_GROWTH = 3
_MOST_WIDENINGS = 40
#: The lowest minima of the grid that are refined, since the grid may rank close ones wrongly.
_MOST_MINIMA = 3


def bayes_estimate(dist: DataLike, loss: Loss = "squared") -> float | Array:
    """The Bayes estimate, argmin over d of E[loss(theta, d)], for each component.

    Parameters
    ----------
    dist
        A marginal of a `Posterior`, a SciPy frozen distribution, or draws: one-dimensional, or
        `(chain, draw, ...)`.
    loss
        `"squared"` gives the mean and `"absolute"` the median. A function
        `loss(theta, estimate)` is minimised numerically.

    Returns
    -------
    float or ndarray
        One value for each component.

    Raises
    ------
    InputError
        If the mean does not exist, or the expected loss has no finite minimum.

    Examples
    --------
    >>> from scipy import stats
    >>> bayes_estimate(stats.beta(3, 9))
    0.25
    >>> too_low_costs_more = lambda theta, d: np.where(d < theta, 9, 1) * abs(theta - d)
    >>> round(bayes_estimate(stats.norm(), too_low_costs_more), 6)
    1.281552
    """
    known = read_distribution("dist", dist)
    function = loss_function(loss)
    if callable(loss):
        return plain(_checked_minimum(known, function))
    if loss == "absolute":
        return plain(known.quantile(0.5))
    mean = known.mean()
    missing = ~np.isfinite(mean)
    if missing.any():
        raise InputError(
            f"The mean of `dist` does not exist{component(missing)}: its tails are too heavy. "
            "Use loss='absolute', which gives the median."
        )
    return plain(mean)


def expected_loss(dist: DataLike, estimate: DataLike, loss: Loss = "squared") -> float | Array:
    """The posterior expected loss of an estimate, E[loss(theta, estimate)].

    A loss is scanned for jumps and kinks, but a band that holds under 0.04% of the probability can
    still be missed.

    Parameters
    ----------
    dist, loss
        As for `bayes_estimate`.
    estimate
        It broadcasts against the components, so candidates for one parameter give a curve.

    Returns
    -------
    float or ndarray
        The expected loss, which is `inf` where it diverges.

    Examples
    --------
    >>> from scipy import stats
    >>> expected_loss(stats.norm(0, 2), [0, 1])
    array([4., 5.])
    """
    known = read_distribution("dist", dist)
    function = loss_function(loss)
    value = read("estimate", estimate, ndim=ANY_NDIM).finite().array
    common_shape(dist=known.shape, estimate=value.shape)
    if not callable(loss) and isinstance(known, Distribution):
        mean = known.mean()
        if loss == "squared":
            with quietly():
                total = known.dist.var() + (mean - value) ** 2
            return plain(np.where(np.isnan(total), np.inf, total))
        if not np.isfinite(mean).any():
            return plain(np.full(np.broadcast(mean, value).shape, np.inf))
    total = _expected(known, function, value, SCAN_POINTS if callable(loss) else 0)
    undefined = np.isnan(total)
    if undefined.any():
        raise InputError(
            f"The expected loss is undefined{component(undefined)}: `loss` gives NaN for some "
            "values of theta, or diverges in both directions."
        )
    return plain(total)


def _expected(known: DistributionOrSample, loss: LossFunction, estimate: Array, scan: int) -> Array:
    shape = np.broadcast_shapes(known.shape, estimate.shape)
    return known.expect(lambda theta: loss(theta, estimate), shape, [estimate], scan)


def _checked_minimum(known: DistributionOrSample, loss: LossFunction) -> Array:
    """Search without the costly scan for hidden features, and again with it if there are any."""
    if is_summed(known):
        return _minimise(known, loss, scan=0)
    with suppress(InputError, NumericalError):
        best = _minimise(known, loss, scan=0)
        estimates = best, *known.quantile(_CHECKED_LEVELS)
        plain_values, scanned = (
            [_expected(known, loss, x, scan) for x in estimates] for scan in (0, SCAN_POINTS)
        )
        if np.allclose(plain_values, scanned, rtol=_AGREEMENT, atol=0):
            return best
    return _minimise(known, loss, SCAN_POINTS)


def _minimise(known: DistributionOrSample, loss: LossFunction, scan: int) -> Array:
    def objective(estimates: Array) -> Array:
        values = np.stack([_expected(known, loss, estimate, scan) for estimate in estimates])
        return np.where(np.isnan(values), np.inf, values)

    grid, values = _bracketing_grid(objective, known.quantile(_LEVELS))
    best = at_minimum(*local_minima(objective, grid, values, most=_MOST_MINIMA))
    if not known.continuous:
        return best
    low, high = known.quantile([0.25, 0.75])
    return newton_step(objective, best, (high - low) / STEPS_PER_IQR)


def _bracketing_grid(objective: Function, grid: Array) -> tuple[Array, Array]:
    """`grid`, widened until its least expected loss lies inside it, and the losses on it."""
    width = grid[-1] - grid[0]
    step = np.where(width > 0, width, np.maximum(np.abs(grid[0]), 1))
    offsets = np.linspace(-_TIE_BREAK, _TIE_BREAK, len(grid))
    grid = np.sort(grid + np.multiply.outer(offsets, step), axis=0)
    values = objective(grid)
    nowhere = ~np.isfinite(values.min(axis=0))
    if nowhere.any():
        raise InputError(
            f"The expected loss is infinite or undefined{component(nowhere)}, so it has no "
            "minimum. Use a loss that grows more slowly than the tails of `dist` fall."
        )
    for _ in range(_MOST_WIDENINGS):
        inner = values[1:-1].min(axis=0)
        falling = np.minimum(values[0], values[-1]) < inner
        if not falling.any():
            break
        ends = np.stack([grid[0] - step, grid[-1] + step])
        at_ends = objective(ends)
        grid = np.concatenate([ends[:1], grid, ends[1:]])
        values = np.concatenate([at_ends[:1], values, at_ends[1:]])
        step = _GROWTH * step
    falling = falling | np.isinf(values.min(axis=0))
    if falling.any():
        raise InputError(
            f"The expected loss keeps falling{component(falling)} as the estimate moves away, so "
            "it has no minimum. Check the sign of `loss(theta, estimate)`."
        )
    return grid, values
