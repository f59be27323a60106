"""The maximum a posteriori (MAP) estimate: the mode of a marginal distribution."""

import numpy as np

from ..arrays import Array, DataLike, leading, quietly
from ..distributions.draws.sample import Sample
from ..distributions.families.finite import TIE
from ..distributions.families.mixture import Mixture
from ..errors import InputError
from ..numerics.optimize.minimize import at_minimum, local_minima, newton_step
from .arguments import Discrete, component, plain, read_distribution
from .expectations import Distribution
from .mode_of_draws import mode_of_draws

#: A density is tabulated between the quantiles with these normal scores, which are closest in the
#: middle and reach a tail area of 1e-13, with `_POINTS_BETWEEN` even steps from each to the next.
_SCORES = np.sinh(np.linspace(-2.7, 2.7, 65))
_POINTS_BETWEEN = 6
#: A mixture of fewer terms than this also gets points at these numbers of each term's sds. They
#: are uneven, so that no two tie in density. More terms are a quadrature's, and overlap.
_FEW_TERMS = 30
_TERM_STEPS = (-3.1, -1.1, 0.1, 1.3, 3.3)
#: The highest peaks of that table that are refined, since the table may rank close ones wrongly.
_MOST_PEAKS = 4
#: Log densities that differ by less than this are equally high, but for rounding.
_EQUAL_LOG_DENSITY = 1e-9
#: The mode is not unique if more probability than this lies between equally high points. Around a
#: normal density's peak, only 4e-5 does.
_MOST_BETWEEN_TIES = 1e-3
#: Finite differences take this many steps to the interquartile range: small enough for a smooth
#: function to be a polynomial, and large enough for its differences to keep their digits.
STEPS_PER_IQR = 500


def map_estimate(dist: DataLike) -> float | Array:
    """The marginal posterior mode, argmax p(theta), for each component.

    It depends on the parameterisation, and may lie on the boundary. From draws it is the mode of a
    density estimate, which is far noisier than their mean.

    Parameters
    ----------
    dist
        As for `bayes_estimate`.

    Returns
    -------
    float or ndarray
        One value for each component.

    Raises
    ------
    InputError
        If a distribution's mode is not unique.

    Examples
    --------
    >>> from scipy import stats
    >>> map_estimate(stats.beta([3, 0.5], [9, 10.5])).round(9)
    array([0.2, 0. ])
    """
    known = read_distribution("dist", dist)
    if isinstance(known, Sample):
        return plain(np.apply_along_axis(mode_of_draws, 0, known.ordered))
    if isinstance(known, Discrete):
        values, mass = known.table
        _require_unique((mass >= mass.max(axis=0) * (1 - TIE)).sum(axis=0) > 1)
        return plain(at_minimum(values, -mass))
    require_density(known, "mode")
    return plain(known.quantile(0.5) if is_symmetric_unimodal(known) else _mode_of_density(known))


def is_symmetric_unimodal(known: Distribution) -> bool:
    """Whether the density is known to be symmetric about a single mode."""
    return getattr(getattr(known.dist, "dist", None), "name", None) in ("norm", "t")


def require_density(known: Distribution, wanted: str) -> None:
    if not known.continuous:
        raise InputError(
            f"`dist` mixes a point mass with a density, so it has no {wanted}. Use its median, an "
            "equal-tailed interval or `classify`."
        )


def density_grid(known: Distribution) -> tuple[Array, Array]:
    """Sorted points that resolve a density, and its logarithm there."""
    quantiles = known.at_scores(leading(_SCORES, known.shape))
    between = np.linspace(quantiles[:-1], quantiles[1:], _POINTS_BETWEEN, endpoint=False)
    parts = [quantiles[-1:], *between]
    dist = known.dist
    if isinstance(dist, Mixture) and dist.count < _FEW_TERMS:
        # A term with little weight can still be the highest mode.
        terms = dist.kernel.unconstrained_moments(*dist.terms(dist.rows.ravel())[1:])
        centres, widths = (part.reshape(-1, *known.shape) for part in terms)
        parts += [
            dist.origin + dist.kernel.transform.forward(centres + z * widths) for z in _TERM_STEPS
        ]
    grid = np.sort(np.concatenate(parts), axis=0)
    return grid, log_density(known, grid)


def log_density(known: Distribution, x: Array) -> Array:
    with quietly():
        values = known.dist.logpdf(x)
    return np.where(np.isnan(values), -np.inf, values)


def _mode_of_density(known: Distribution) -> Array:
    def objective(x: Array) -> Array:
        return -log_density(known, x)

    grid, logp = density_grid(known)
    found, values = local_minima(objective, grid, -logp, most=_MOST_PEAKS)
    lower, upper = (bound + np.zeros(known.shape) for bound in known.dist.support())
    bounds = np.stack([lower, upper])
    points = np.concatenate([grid, found, bounds])
    values = np.concatenate([-logp, values, objective(bounds)])
    tied = values <= values.min(axis=0) + _EQUAL_LOG_DENSITY
    first = np.where(tied, points, np.inf).min(axis=0)
    last = np.where(tied, points, -np.inf).max(axis=0)
    at_lower = np.isfinite(lower) & (first <= grid[0])
    at_upper = np.isfinite(upper) & (last >= grid[-1])
    _require_unique(known.dist.cdf(last) - known.dist.cdf(first) > _MOST_BETWEEN_TIES)

    low, high = known.quantile([0.25, 0.75])
    mode = newton_step(objective, at_minimum(points, values), (high - low) / STEPS_PER_IQR)
    return np.where(at_lower, lower, np.where(at_upper, upper, mode))


def _require_unique(several: Array) -> None:
    if np.any(several):
        raise InputError(
            f"The mode of `dist` is not unique{component(several)}: it is flat at the top, or has "
            "equally high peaks. Use `bayes_estimate`."
        )
