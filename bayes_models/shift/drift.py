"""How far the estimate errs from batch to batch, beyond what sampling explains.

    error ~ Normal(bias, drift² + the variance that the estimate itself reports)

That is a random-effects model for each class, with a flat prior on the bias and on log(drift).
Where drift dominates, it gives about the t prediction interval of the validation batches' errors.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special, stats

from ..arrays import Array
from .features import Misfit

#: Nodes of the grid in log(drift). Even over six powers of ten, neighbours differ by only 3.5%.
_GRID = 400
#: The grid starts this many times below the drift that all the batches together could resolve. A
#: prior that is flat in log(drift) needs some lower end, or the posterior would be improper.
_BELOW_RESOLUTION = 8
#: The grid ends at a drift of one, the whole range of a proportion, or this many times its start.
_LEAST_GRID_RATIO = 10
#: The least variance of a batch's estimate, so that none has an infinite weight.
_LEAST_VARIANCE = 1e-12


@dataclass(frozen=True, eq=False)
class Drift:
    """A row for each validation batch. `misfits` holds the F statistics of their checks."""

    errors: Array
    variances: Array
    sizes: Array
    misfits: Array

    @cached_property
    def _posterior(self) -> tuple[Array, Array, Array]:
        """`(node, class)`: the CDF of the drift, and a new batch's mean and sd given it."""
        variances = np.maximum(self.variances, _LEAST_VARIANCE)
        least = (1 / variances).sum(axis=0) ** -0.5 / _BELOW_RESOLUTION
        drifts = np.geomspace(least, np.maximum(1, _LEAST_GRID_RATIO * least), _GRID)
        weights = 1 / (drifts[:, None] ** 2 + variances)
        total = weights.sum(axis=1)
        bias = (weights * self.errors).sum(axis=1) / total
        squares = (weights * (self.errors - bias[:, None]) ** 2).sum(axis=1)
        # The likelihood of each drift, with the bias integrated out.
        logp = (np.log(weights).sum(axis=1) - np.log(total) - squares) / 2
        # The bias is kept in proportion to the drift's share of the variance. Without drift it is
        # only the noise of the validation set, which the estimate already allows for.
        share = (weights**2).sum(axis=1) * drifts**2 / total
        # The calibration has seen these batches, so their errors are a little too small.
        count = len(variances)
        sds = np.sqrt(drifts**2 * (count + 1) / (count - 1) + share**2 / total)
        return np.cumsum(special.softmax(logp, axis=0), axis=0), share * bias, sds

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """Errors of a new batch, correlated across the classes as the past ones were."""
        cdf, means, sds = self._posterior
        # One level serves all the classes, so their drifts are large or small together.
        levels = rng.random(count)
        nodes = np.column_stack([np.searchsorted(column[:-1], levels) for column in cdf.T])
        classes = np.arange(cdf.shape[1])
        normals = self._correlated_normals(count, rng)
        return means[nodes, classes] + sds[nodes, classes] * normals

    def _correlated_normals(self, count: int, rng: np.random.Generator) -> Array:
        """Standard normals with the past errors' correlations. Noisy batches count for less."""
        variances = self.variances.mean(axis=1) + self.errors.var(axis=0).mean()
        weights = 1 / (variances + _LEAST_VARIANCE)
        centred = (self.errors - weights @ self.errors / weights.sum()) * np.sqrt(weights)[:, None]
        root = np.linalg.qr(centred / (np.linalg.norm(centred, axis=0) + 1e-300), mode="r")
        return rng.standard_normal((count, len(root))) @ root

    def p_value(self, misfit: Misfit, size: int) -> float:
        """Of a batch's misfit, where the validation batches' own misfits are to be expected.

        Under drift, an F statistic's mean is 1 + excess · size. The excess is estimated from them.
        """
        excess = max((self.misfits - 1).sum() / self.sizes.sum(), 0)
        inflation = 1 + excess * max(size, self.sizes.mean())
        # A drift lies along few directions, so one degree of freedom is allowed for it.
        under_drift = stats.f.sf(misfit.statistic / inflation, 1, len(self.sizes) - 1)
        return max(misfit.p_value, float(under_drift))


def onto_simplex(points: Array) -> Array:
    """The nearest proportions to each row: max(row − excess, 0), with a sum of one."""
    ranked = -np.sort(-points, axis=1)
    excess = ((np.cumsum(ranked, axis=1) - 1) / np.arange(1, points.shape[1] + 1)).max(axis=1)
    return np.maximum(points - excess[:, None], 0)
