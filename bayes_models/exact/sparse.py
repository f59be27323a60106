"""A prior for effects of which many are zero: a point mass and a scale mixture of normals.

The weights of a fixed grid of scales are fitted, which is a concave problem. The model and its
grid are those of M. Stephens (2017), Biostatistics 18, 275-294.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import optimize
from scipy.optimize.elementwise import bracket_root

from ..arrays import Array, blocks
from ..distributions.kernels import Normal
from ..distributions.mixture import Mixture, Terms, mixed_normals
from ..distributions.spike_and_slab import SpikeAndSlab
from ..numerics.mixsqp import mixsqp

#: The data cannot tell null effects from tiny ones. A penalty adds these pseudo-counts to the null
#: component, which keeps the false discovery rates on the safe side.
NULL_GROUPS = 8

_MOST_SCALES = 80
_SAMPLE = 2000
_BLOCK = 2**12


@dataclass(frozen=True, eq=False)
class SparsePrior:
    """Normals about `center`. The first has sd 0, and only it may have no weight."""

    center: float
    weights: Array
    sds: Array
    log_likelihood: float

    @property
    def objective(self) -> float:
        return self.log_likelihood + NULL_GROUPS * np.log(self.weights[0])

    def population(self) -> SpikeAndSlab:
        rest = self.weights[1:].sum()
        zeros = np.zeros(len(self.sds) - 1)
        slab = mixed_normals(self.weights[1:] / rest, zeros, self.sds[1:], origin=self.center)
        return SpikeAndSlab(np.array(self.center), np.array(self.weights[0]), np.array(rest), slab)

    def posterior(self, x: Array, se: Array) -> SpikeAndSlab:
        """Each group's posterior. An estimate without error stays as it is."""
        known = se == 0
        used = ~known & (se < np.inf)
        # Against so wide an error, every scale is as likely as any other.
        y, variance = np.where(used, x - self.center, 0), np.where(used, se**2, 1e250)
        joint = _likelihoods(y, variance, self.sds)[0] * self.weights[:, None]
        slab = joint[1:].sum(axis=0)
        mass, rest = joint[0] / (joint[0] + slab), slab / (joint[0] + slab)
        terms = _SlabTerms(y, variance, self.sds[1:, None], joint[1:] / slab)
        return SpikeAndSlab(
            np.where(known, x, self.center),
            np.where(known, 1, mass),
            np.where(known, 0, rest),
            Mixture(Normal(), terms, len(self.sds) - 1, np.arange(len(x)), self.center),
        )


@dataclass(frozen=True, eq=False)
class _SlabTerms:
    y: Array
    variance: Array
    sds: Array
    weights: Array

    def __call__(self, rows: Array) -> Terms:
        variance = self.variance[rows]
        kept = self.sds**2 / (self.sds**2 + variance)
        return Terms(self.weights.take(rows, axis=1), kept * self.y[rows], np.sqrt(kept * variance))


def fit_sparse(x: Array, se: Array, center: float, sds: Array | None = None) -> SparsePrior:
    """The best weights about this centre."""
    y, variance = x - center, se**2
    sds = _grid(y, variance) if sds is None else sds
    table, log_scale = _likelihoods(y, variance, sds)
    weights, log_likelihood = mixsqp(table, NULL_GROUPS)
    kept = weights > 0
    return SparsePrior(center, weights[kept], sds[kept], log_likelihood + log_scale)


def best_center(x: Array, se: Array) -> float:
    """The centre with the highest likelihood, from a scan of them all."""
    origin = float(np.median(x))
    order = np.lexsort((se, x))
    y, se = x[order] - origin, se[order]
    sds = _grid(np.abs(y) + np.ptp(y) / 2, se**2)
    sample = np.unique(np.linspace(0, len(y) - 1, _SAMPLE).round().astype(int))
    few = y[sample], se[sample]

    # A narrow mode needs precise estimates, and lies among them.
    precise = few[0][np.argsort(few[1], kind="stable")[:40]]
    places = np.unique([*np.quantile(few[0], np.linspace(0, 1, 41)), *precise])
    objectives = np.array([fit_sparse(*few, place, sds).objective for place in places])
    padded = np.concatenate([[-np.inf], objectives, [-np.inf]])
    peaks = np.flatnonzero((objectives >= padded[:-2]) & (objectives >= padded[2:]))
    fits = [
        _local_maximum(*few, places[peak], sds)
        for peak in peaks[np.argsort(-objectives[peaks])[:6]]
    ]
    fits.sort(key=lambda fit: -fit.objective)
    if len(sample) < len(y):
        close = [fit for fit in fits[:3] if fit.objective > fits[0].objective - 30]
        fits = [_local_maximum(y, se, fit.center, sds) for fit in close]
    return origin + max(fits, key=lambda fit: fit.objective).center


def _local_maximum(y: Array, se: Array, start: float, sds: Array) -> SparsePrior:
    """The nearest maximum uphill."""

    @cache
    def at(center: float) -> tuple[SparsePrior, float]:
        """The fit, and the step to the weighted mean, which has the sign of the slope."""
        fit = fit_sparse(y, se, center, sds)
        joint = _likelihoods(y - center, se**2, fit.sds)[0] * fit.weights[:, None]
        precision = (joint / (se**2 + fit.sds[:, None] ** 2)).sum(axis=0) / joint.sum(axis=0)
        return fit, float(precision @ (y - center) / precision.sum())

    tolerance = 1e-8 * float(np.sum(se**-2.0)) ** -0.5
    if abs(step := 2 * at(start)[1]) <= 2 * tolerance or start + step == start:
        return at(start)[0]
    # In multiples of the first step, so that the bracket grows uphill only.
    slope = np.vectorize(lambda k: at(start + k * step)[1], otypes=[float])
    ends = start + step * np.array(bracket_root(slope, 0.0, 1.0, xmin=0.0).bracket)
    return at(optimize.brentq(lambda center: at(center)[1], *ends, xtol=tolerance))[0]


def _grid(y: Array, variance: Array) -> Array:
    """Zero, then scales √2 apart from a tenth of the least error to twice the largest effect."""
    least = np.sqrt(variance.min()) / 10
    excess = np.max(y**2 - variance)
    most = max(2 * np.sqrt(max(excess, 0)), least) if excess > 0 else 8 * least
    steps = int(np.ceil(2 * np.log2(most / least) - 1e-9))
    if steps >= _MOST_SCALES:
        return np.append(0, np.geomspace(least, most, _MOST_SCALES))
    return np.append(0, most * np.sqrt(2) ** np.arange(-steps, 1))


def _likelihoods(y: Array, variance: Array, sds: Array) -> tuple[Array, float]:
    """A `(scale, group)` table with each group rescaled, and the log of what that took out."""
    table, log_scale = np.empty((len(sds), len(y))), -len(y) * np.log(2 * np.pi) / 2
    for block in blocks(len(y), _BLOCK):
        # The widest normal has the least exponent, and keeps a far estimate from underflowing.
        widest = variance[block] + sds[-1] ** 2
        ratio = widest / (variance[block] + sds[:, None] ** 2)
        half_square = y[block] ** 2 / (2 * widest)
        log_scale -= half_square.sum() + np.log(widest).sum() / 2
        part = table[:, block]
        np.exp((1 - ratio) * half_square, out=part)
        part *= np.sqrt(ratio, out=ratio)
    return table, float(log_scale)
