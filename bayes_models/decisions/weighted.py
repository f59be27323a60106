"""The weighted likelihood estimate, ∫θ g L / ∫g L, and its spread over repeated samples."""

import itertools
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
from scipy import special

from ..arrays import Array, DataLike, Seed, quietly, slices
from ..distributions.marginals import Marginal
from ..distributions.tabulated.scalar import Tabulated
from ..distributions.tabulated.unnormalized import normalise, read_support
from ..errors import ImproperPosteriorError, InputError, NumericalError
from ..inputs.values import read
from ..numerics.transforms import Transform
from .arguments import warn
from .experiments import Family, distribution_at, read_replications, simulate, tail_index
from .losses import elementwise

Weight: TypeAlias = Marginal | Callable[[Array], DataLike] | None

#: The log likelihoods of single observations that are evaluated at once: 8 MB of them.
_BLOCK = 2**20
#: By default about this many observations are simulated in all, which bounds the time. The number
#: of data sets stays within `_REPLICATIONS`, for which `se` has an error of about 5% and 1%.
_SIMULATED_OBSERVATIONS = 400_000
_REPLICATIONS = (200, 4000)
#: A peak is sought at these quantiles of the data and of the weight, besides at every magnitude.
_DATA_HINTS = np.linspace(0, 1, 101)
_WEIGHT_HINTS = [0.01, 0.5, 0.99]

#: The replicas' grid reaches this far on each side, sinh(18) = 3e7 widths, at first in quarters.
_REACH = 18
_FIRST_NODES = 145
#: The most (node, replica) pairs in one halving of the replicas' grid, and the most halvings, after
#: which its step is 2e-10.
_MOST_NODES = 2**21
_MOST_HALVINGS = 30
#: A mean is undefined if its integrand at the grid's ends is more than this share of its integral.
_MOST_AT_ENDS = 1e-3
#: An estimate has settled when a halving moves it by less than this share of all the estimates' sd,
#: too little to change `se`. That sd is taken within these quantiles, in case the tails are heavy.
_SETTLED = 0.005
_WINSORISED = [0.01, 0.99]
#: A peak of which one node holds more than this may hide others, however still its estimate stands.
_MOST_ON_ONE_NODE = 0.5
#: Nodes whose log mass is this far below a replica's greatest add less than a rounding error.
_NEGLIGIBLE = 40

#: The variance is infinite at a tail index of 2. Hill's estimate is rough, so it must be clearly
#: lower for that conclusion, and one that is not clearly higher gets a warning.
_INFINITE_VARIANCE = 1.5
_HEAVY_TAILED = 2.7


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
    distribution: Marginal = field(repr=False)

    def __float__(self) -> float:
        return self.estimate


def weighted_estimate(
    family: Family,
    x: DataLike,
    *,
    weight: Weight = None,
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
    usual = np.clip(_SIMULATED_OBSERVATIONS // len(data), *_REPLICATIONS)
    count = read_replications(usual if replications is None else replications)

    def log_density(theta: Array, rows: Array) -> Array:
        return _log_likelihood(family, theta, rows) + _log_weight(weight, theta)[:, None]

    def normalised(row: Array) -> Tabulated:
        hints = [row.mean(), row.min() / 2 + row.max() / 2]
        hints += list(np.quantile(row, _DATA_HINTS, method="nearest"))
        if weight is not None and hasattr(weight, "ppf"):
            hints += list(weight.ppf(_WEIGHT_HINTS))
        return normalise(lambda theta: log_density(theta, row[None])[:, 0], bounds, what, hints)

    what = "The weighted likelihood"
    bounds = read_support(_support_of(weight) if support is None else support)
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
    fits = log_density(np.array([estimate]), replicas)[0]
    transform = density.transform
    with suppress(ImproperPosteriorError, NumericalError):
        transform = normalised(replicas[np.argsort(fits)[count // 2]].astype(float)).transform
    spread = _spread(*_estimates(log_density, transform, replicas), estimate)
    return WeightedEstimate(estimate, *spread, density)


def _support_of(weight: object) -> DataLike:
    return weight.support() if hasattr(weight, "support") else (-np.inf, np.inf)


def _log_likelihood(family: Family, theta: Array, rows: Array) -> Array:
    """A `(theta, data set)` table."""
    table = np.empty((len(theta), len(rows)))
    for block in slices(len(theta), max(1, _BLOCK // rows.size)):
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


def _log_weight(weight: Weight, theta: Array) -> Array:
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
    lowest, highest = np.clip(transform.limits, -_REACH, _REACH)
    t = np.linspace(lowest, highest, _FIRST_NODES)
    centre = transform.forward(np.zeros(1))
    logs = log_density(transform.forward(t), rows)
    means = np.full(len(rows), np.inf)
    moving = np.arange(len(rows))
    for halvings in itertools.count():
        with np.errstate(invalid="ignore"):
            log_masses = np.where(np.isnan(logs), -np.inf, logs)
            log_masses += transform.log_det_jacobian(t)[:, None]
            weights = special.softmax(log_masses, axis=0)
            found, cut_short = _trapezoid_means(weights, transform.forward(t) - centre, t[1] - t[0])
            change = np.abs(found - means[moving])
        means[moving] = found
        spread = np.nanstd(np.clip(means, *np.nanquantile(means, _WINSORISED)))
        rough = (change > _SETTLED * spread) | (weights.max(axis=0) > _MOST_ON_ONE_NODE)
        last = not rough.any() or len(t) * rough.sum() > _MOST_NODES or halvings == _MOST_HALVINGS
        means[moving[cut_short & (last | ~rough)]] = np.nan
        if last:
            break
        kept = _nodes_with_mass(log_masses[:, rough])
        t = t[kept]
        moving = moving[rough]
        middles = (t[:-1] + t[1:]) / 2
        at_middles = log_density(transform.forward(middles), rows[moving])
        between = np.arange(1, len(t))
        logs = np.insert(logs[kept][:, rough], between, at_middles, axis=0)
        t = np.insert(t, between, middles)
    return (centre + means)[which], not rough.any()


def _trapezoid_means(weights: Array, values: Array, step: float) -> tuple[Array, Array]:
    """The mean under each column of weights, and whether the grid's ends cut its integral short."""
    terms = weights * values[:, None]
    sizes = np.abs(terms)
    return terms.sum(axis=0), sizes[[0, -1]].sum(axis=0) > _MOST_AT_ENDS * step * sizes.sum(axis=0)


def _nodes_with_mass(log_masses: Array) -> slice:
    """The stretch of nodes that holds some replica's mass, with one more on each side."""
    alive = np.flatnonzero((log_masses > log_masses.max(axis=0) - _NEGLIGIBLE).any(axis=1))
    return slice(max(alive[0] - 1, 0), alive[-1] + 2)


def _spread(estimates: Array, converged: bool, truth: float) -> tuple[float, float, float]:
    """The standard error, its Monte Carlo error, and the bias."""
    # Estimates that are still rough can show an infinite variance, but not measure a finite one.
    if np.isnan(estimates).any() or not (converged or tail_index(estimates) < _INFINITE_VARIANCE):
        warn(
            "The estimate is undefined, or could not be integrated, for some data sets that could "
            "have occurred, so it has no standard error. Use a `weight` that falls faster."
        )
        return np.nan, np.nan, np.nan
    index = tail_index(estimates)
    squares = (estimates - estimates.mean()) ** 2
    if index < _INFINITE_VARIANCE:
        warn("The estimate's sampling variance appears to be infinite, so `se` is inf.")
        return np.inf, np.nan, np.nan
    if index < _HEAVY_TAILED:
        warn("The estimate's sampling distribution is heavy-tailed, so `se` may be far too low.")
    se = float(np.std(estimates, ddof=1))
    error = float(squares.std() / (2 * se * np.sqrt(len(estimates)))) if se else 0.0
    return se, error, float(estimates.mean() - truth)
