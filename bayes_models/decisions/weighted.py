"""The weighted likelihood estimate, ∫θ g L / ∫g L, and its spread over repeated samples."""

import itertools
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import special

from ..arrays import Array, DataLike, Seed, blocks, quietly
from ..distributions.tabulated.scalar import Tabulated
from ..distributions.tabulated.unnormalized import normalise, read_support
from ..errors import ImproperPosteriorError, InputError, NumericalError
from ..inputs.values import read
from ..numerics.transforms import Transform
from .arguments import warn
from .experiments import Family, distribution_at, read_replications, simulate, tail_index
from .losses import elementwise

_BLOCK = 2**20
#: The most (node, replica) pairs in one halving of the replicas' grid.
_MOST_NODES = 2**21


@dataclass(frozen=True, eq=False)
class WeightedEstimate:
    """What `weighted_estimate` found.

    Attributes
    ----------
    estimate
        The mean of the density ∝ weight × likelihood.
    se, se_error
        Its sd over data sets simulated at the estimate, and that figure's Monte Carlo error.
    bias
        Its mean over those data sets, less the estimate.
    distribution
        That density, with the methods of a frozen distribution. Its sd is not `se`.
    """

    estimate: float
    se: float
    se_error: float
    bias: float
    distribution: Any = field(repr=False)

    def __float__(self) -> float:
        return self.estimate


def weighted_estimate(
    family: Family,
    x: DataLike,
    *,
    weight: Any = None,
    support: tuple[float, float] | None = None,
    replications: int | None = None,
    random_seed: Seed = None,
) -> WeightedEstimate:
    """Average a parameter over its likelihood, with a weight, instead of maximising.

        estimate = ∫ θ weight(θ) L(θ) dθ / ∫ weight(θ) L(θ) dθ

    Parameters
    ----------
    family
        A function from the parameter to the distribution of one observation: a SciPy frozen
        distribution, or any object with `rvs` and `logpdf` or `logpmf`. It must take arrays.
    x
        Independent observations.
    weight
        A non-negative function of the parameter, or a frozen distribution. By default it is flat.
    support
        The parameter's range. By default it is the weight's, or wherever `family` is defined.
    replications
        The data sets to simulate for the standard error: by default 4,000, falling to 200 as `x`
        grows from 100 observations to 2,000.

    Returns
    -------
    WeightedEstimate
        The estimate, with its standard error and bias from a parametric bootstrap.

    Raises
    ------
    ImproperPosteriorError
        If either integral diverges.

    Examples
    --------
    >>> from scipy import stats
    >>> result = weighted_estimate(lambda mu: stats.norm(mu, 1), [1.2], random_seed=0)
    >>> round(result.estimate, 9), round(result.se, 1)
    (1.2, 1.0)
    """
    data = read("x", x, ndim=(1,)).finite().array
    if support is None:
        support = weight.support() if hasattr(weight, "support") else (-np.inf, np.inf)
    usual = np.clip(400_000 // len(data), 200, 4000)
    count = read_replications(usual if replications is None else replications)

    def log_density(theta: Array, rows: Array) -> Array:
        return _log_likelihood(family, theta, rows) + _log_weight(weight, theta)[:, None]

    def normalised(row: Array) -> Tabulated:
        hints = [row.mean(), row.min() / 2 + row.max() / 2]
        hints += list(np.quantile(row, np.linspace(0, 1, 101), method="nearest"))
        if hasattr(weight, "ppf"):
            hints += list(weight.ppf([0.01, 0.5, 0.99]))
        return normalise(lambda theta: log_density(theta, row[None])[:, 0], bounds, what, hints)

    what, bounds = "The weighted likelihood", read_support(support)
    density = normalised(data)
    if density.moments < 1:
        raise ImproperPosteriorError(
            f"{what} has no mean: its tails fall too slowly. Give more data, or a `weight` that "
            "falls faster."
        )
    estimate = float(density.mean())
    rng = np.random.default_rng(random_seed)
    replicas = simulate(distribution_at(family, estimate), len(data), count, rng).reshape(count, -1)
    # The data may be unlike the replicas, as two distant Cauchy values are, so a typical replica
    # sets their grid.
    fits, transform = log_density(np.array([estimate]), replicas)[0], density.transform
    with suppress(ImproperPosteriorError, NumericalError):
        transform = normalised(replicas[np.argsort(fits)[count // 2]].astype(float)).transform
    spread = _spread(*_estimates(log_density, transform, replicas), estimate)
    return WeightedEstimate(estimate, *spread, density)


def _log_likelihood(family: Family, theta: Array, rows: Array) -> Array:
    """A `(theta, data set)` table."""
    table = np.empty((len(theta), len(rows)))
    for block in blocks(len(theta), max(1, _BLOCK // rows.size)):
        with quietly():
            dist = family(theta[block, None, None]) if callable(family) else None
            method = getattr(dist, "logpdf", None) or getattr(dist, "logpmf", None)
            if method is None:
                raise InputError(
                    "`family` must be a function from the parameter to a distribution with "
                    "`logpdf` or `logpmf`, such as `lambda mu: stats.norm(mu, 1)`."
                )
            table[block] = method(rows).sum(axis=-1)
    return table


def _log_weight(weight: Any, theta: Array) -> Array:
    if weight is None:
        return np.zeros_like(theta)
    with quietly():
        if hasattr(weight, "logpdf"):
            return weight.logpdf(theta)
        if not callable(weight):
            raise InputError("`weight` must be a function, or a continuous frozen distribution.")
        values = elementwise("weight", weight, theta)
        if np.any(values < 0):
            raise InputError(
                f"`weight` is negative at {theta[values < 0][-1]:.3g}. Correct it, or give the "
                "parameter's range as `support`."
            )
        return np.log(values)


def _estimates(
    log_density: Callable[[Array, Array], Array], transform: Transform, replicas: Array
) -> tuple[Array, bool]:
    """Each replica's estimate, or NaN where it has none, and whether they all converged.

    One trapezoid rule serves them all, and is halved for those whose estimate still moves.
    """
    rows, which = np.unique(replicas, axis=0, return_inverse=True)
    lowest, highest = np.clip(transform.limits, -18, 18)
    t = np.linspace(lowest, highest, 145)
    centre, logs = transform.forward(np.zeros(1)), log_density(transform.forward(t), rows)
    means, moving = np.full(len(rows), np.inf), np.arange(len(rows))
    for halvings in itertools.count():
        with np.errstate(invalid="ignore"):
            masses = (
                np.where(np.isnan(logs), -np.inf, logs) + transform.log_det_jacobian(t)[:, None]
            )
            terms = special.softmax(masses, axis=0) * (transform.forward(t) - centre)[:, None]
            sizes, previous = np.abs(terms), means[moving]
            cut_short = sizes[[0, -1]].sum(axis=0) > 1e-3 * (t[1] - t[0]) * sizes.sum(axis=0)
            means[moving] = terms.sum(axis=0)
            change = np.abs(means[moving] - previous)
        spread = np.nanstd(np.clip(means, *np.nanquantile(means, [0.01, 0.99])))
        # A peak that one node holds may hide others, however still its estimate stands.
        rough = (change > 0.005 * spread) | (special.softmax(masses, axis=0).max(axis=0) > 0.5)
        last = not rough.any() or len(t) * rough.sum() > _MOST_NODES or halvings == 30
        means[moving[cut_short & (last | ~rough)]] = np.nan
        if last:
            break
        # Only stretches that hold some replica's mass need finer steps.
        alive = np.flatnonzero((masses > masses.max(axis=0) - 40)[:, rough].any(axis=1))
        kept = slice(max(alive[0] - 1, 0), alive[-1] + 2)
        t, logs, moving = t[kept], logs[kept][:, rough], moving[rough]
        middles, after = (t[:-1] + t[1:]) / 2, np.arange(1, len(t))
        logs = np.insert(logs, after, log_density(transform.forward(middles), rows[moving]), axis=0)
        t = np.insert(t, after, middles)
    return (centre + means)[which], not rough.any()


def _spread(estimates: Array, converged: bool, truth: float) -> tuple[float, float, float]:
    """The standard error, its Monte Carlo error, and the bias."""
    # Estimates that are still rough can show an infinite variance, but not measure a finite one.
    if np.isnan(estimates).any() or not (converged or tail_index(estimates) < 1.5):
        warn(
            "The estimate is undefined, or could not be integrated, for some data sets that could "
            "have occurred, so it has no standard error. Use a `weight` that falls faster."
        )
        return np.nan, np.nan, np.nan
    index, squares = tail_index(estimates), (estimates - estimates.mean()) ** 2
    if index < 1.5:
        warn("The estimate's sampling variance appears to be infinite, so `se` is inf.")
        return np.inf, np.nan, np.nan
    if index < 2.7:
        warn("The estimate's sampling distribution is heavy-tailed, so `se` may be far too low.")
    se = float(np.std(estimates, ddof=1))
    error = float(squares.std() / (2 * se * np.sqrt(len(estimates)))) if se else 0.0
    return se, error, float(estimates.mean() - truth)
