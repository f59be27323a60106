"""The most probable value."""

from typing import Any

import numpy as np

from ..arrays import Array, DataLike, leading, quietly
from ..distributions.mixture import Mixture
from ..errors import InputError
from ..numerics.minimize import local_minima, lowest, newton_step
from .arguments import Distribution, Draws, component, plain, read_distribution
from .mode_of_draws import mode_of_draws

_SCORES = np.sinh(np.linspace(-2.7, 2.7, 65))


def map_estimate(dist: DataLike) -> Any:
    """The mode of each component's marginal, in the parameter as it is stated.

    It may lie on the boundary. From draws it is the peak of a density estimate, which is far
    noisier than their mean. `dist` is as for `bayes_estimate`.

    Raises
    ------
    ValueError
        If a distribution's mode is not unique.

    Examples
    --------
    >>> from scipy import stats
    >>> map_estimate(stats.beta([3, 0.5], [9, 10.5])).round(9)
    array([0.2, 0. ])
    """
    known = read_distribution("dist", dist)
    if isinstance(known, Draws):
        return plain(np.apply_along_axis(mode_of_draws, 0, known.ordered))
    if known.discrete:
        values, mass = known.table
        _require_unique((mass >= mass.max(axis=0) * (1 - 1e-12)).sum(axis=0) > 1)
        return plain(lowest(values, -mass))
    require_density(known, "mode")
    return plain(known.quantile(0.5) if is_bell(known) else _peak_of_density(known))


def is_bell(law: Distribution) -> bool:
    """Whether the density is known to be symmetric about a single peak."""
    return getattr(getattr(law.dist, "dist", None), "name", None) in ("norm", "t")


def require_density(law: Distribution, wanted: str) -> None:
    if not law.continuous:
        raise InputError(
            f"`dist` mixes a point mass with a density, so it has no {wanted}. Use its median, an "
            "equal-tailed interval or `classify`."
        )


def density_grid(law: Distribution) -> tuple[Array, Array]:
    """Sorted points that resolve a density, and its logarithm there."""
    quantiles = law.expectations.at_scores(leading(_SCORES, law.shape))
    parts = [quantiles[-1:], *np.linspace(quantiles[:-1], quantiles[1:], 6, endpoint=False)]
    if isinstance(dist := law.dist, Mixture) and dist.count < 30:
        # A term with little weight can still be the highest peak.
        terms = dist.kernel.unconstrained_moments(*dist.terms(dist.rows.ravel())[1:])
        centres, widths = (part.reshape(-1, *law.shape) for part in terms)
        steps = (-3.1, -1.1, 0.1, 1.3, 3.3)
        parts += [dist.origin + dist.kernel.transform.forward(centres + z * widths) for z in steps]
    grid = np.sort(np.concatenate(parts), axis=0)
    return grid, log_density(law, grid)


def log_density(law: Distribution, x: Array) -> Array:
    with quietly():
        values = law.dist.logpdf(x)
    return np.where(np.isnan(values), -np.inf, values)


def _peak_of_density(law: Distribution) -> Array:
    def depth(x: Array) -> Array:
        return -log_density(law, x)

    grid, heights = density_grid(law)
    found, depths = local_minima(depth, grid, -heights, most=4)
    lower, upper = (bound + np.zeros(law.shape) for bound in law.dist.support())
    bounds = np.stack([lower, upper])
    points = np.concatenate([grid, found, bounds])
    depths = np.concatenate([-heights, depths, depth(bounds)])
    tied = depths <= depths.min(axis=0) + 1e-9
    first = np.where(tied, points, np.inf).min(axis=0)
    last = np.where(tied, points, -np.inf).max(axis=0)
    at_lower = np.isfinite(lower) & (first <= grid[0])
    at_upper = np.isfinite(upper) & (last >= grid[-1])
    _require_unique(law.dist.cdf(last) - law.dist.cdf(first) > 1e-3)

    low, high = law.quantile([0.25, 0.75])
    peak = newton_step(depth, lowest(points, depths), (high - low) / 500)
    return np.where(at_lower, lower, np.where(at_upper, upper, peak))


def _require_unique(several: Array) -> None:
    if np.any(several):
        raise InputError(
            f"The mode of `dist` is not unique{component(several)}: it is flat at the top, or has "
            "equally high peaks. Use `bayes_estimate`."
        )
