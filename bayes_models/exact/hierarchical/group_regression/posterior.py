"""A regression's posterior, from weighted draws of its coefficients and spread, or from one."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import special

from ....arrays import Array, Points
from ....distributions import Conditional, Posterior, Variable
from ....distributions.draws.weighted import WeightedDraws, from_draws
from ....distributions.families.kernels import Kernel
from ....distributions.families.mixture import Mixture, Terms
from ....distributions.families.spike_and_slab import with_atoms
from ....distributions.marginals import PointMass
from ....inputs.groups import Estimates
from .maximum import log_likelihoods, log_spreads
from .model import Regression
from .sampling import sample

_TRUSTED_TAIL = 1e-6
_NODES, _WEIGHTS = np.array([[-np.sqrt(3), 0, np.sqrt(3)], [1 / 6, 2 / 3, 1 / 6]])[..., None, None]
_BANDWIDTH = 0.25


@dataclass(frozen=True, eq=False)
class Nodes:
    """Weighted values of the coefficients and the spread.

    With `roots`, each is the mean of normal coefficients. They are integrated out by a
    Gauss-Hermite rule, whose nodes merge into one term with their mean and variance.
    """

    model: Regression
    weights: Array
    b: Array
    s: Array
    roots: Array | None = None

    def __call__(self, rows: Array) -> Terms:
        model, design = self.model, self.model.design[rows].T
        eta, s = self.b @ design, self.s[:, None]
        if self.roots is None:
            weights, a, b = model.terms(eta, s, rows)
        else:
            sds = np.linalg.norm(self.roots @ design, axis=1)
            weights, a, b = _merged(model.kernel, model.terms(eta + _NODES * sds, s, rows))
        parts = np.broadcast_arrays(weights * self.weights[:, None], a, b)
        return Terms(*(part.reshape(-1, len(rows)) for part in parts))

    def mixture(self, rows: Array, moments: Any = np.inf) -> Mixture:
        model, count = self.model, len(self.weights) * self.model.term_count
        return Mixture(model.kernel, self, count, rows, model.origin, moments, _TRUSTED_TAIL)


def _merged(kernel: Kernel, terms: Terms) -> Terms:
    weights, (means, variances) = (
        _WEIGHTS * terms.weights + 1e-300,
        kernel.moments(terms.a, terms.b),
    )
    total = weights.sum(axis=1)
    shares = weights / total[:, None]
    mean = (shares * means).sum(axis=1)
    variance = (shares * (variances + (means - mean[:, None]) ** 2)).sum(axis=1)
    return Terms(total, *kernel.matching(mean, variance))


def _mean_and_root(weights: Array, b: Array) -> tuple[Array, Array]:
    mean = weights @ b
    root = np.linalg.qr((b - mean) * np.sqrt(weights)[:, None], mode="r")
    return mean, np.pad(root, [(0, len(mean) - len(root)), (0, 0)])


def _theta(model: Regression, theta: Mixture) -> Variable:
    data = model.data
    if not isinstance(data, Estimates):
        return Variable(theta, (data.counts.index(),))
    known = data.errors == 0
    return Variable(with_atoms(theta, known, np.where(known, data.x.array, 0)), (data.x.index(),))


class Known:
    """The groups' posterior, with the coefficients and the spread taken as known."""

    def __init__(self, model: Regression, b: Array, s: float, method: str) -> None:
        rows = np.arange(len(model.design))
        nodes = Nodes(model, np.ones(1), b[None], np.array([positive_spread(model, s)]))
        self.population: Any = nodes.mixture(rows[-1, ...])
        self.theta = nodes.mixture(rows[:-1])
        theta = _theta(model, self.theta)
        if s == 0 and not model.tails:
            means = model.mean(model.design @ b)
            known = getattr(theta.marginal, "mass", 0)
            values = np.where(known, getattr(theta.marginal, "at", 0), means[:-1])
            theta, self.population = (
                Variable(PointMass(values), theta.labels),
                PointMass(means[-1, ...]),
            )
        self.posterior = Posterior(
            {"theta": theta}, log_evidence=evidence(model, b, s), method=method
        )


def positive_spread(model: Regression, s: float) -> float:
    """`s`, or in place of zero a spread that the data cannot tell from it."""
    return s or float(np.exp(log_spreads(model)[0]))


def evidence(model: Regression, b: Array, s: float) -> float:
    """The log-likelihood at one point."""
    spread, ones = np.array([max(s, 1e-20 * model.scale)]), np.ones(len(model.rows))
    return float(log_likelihoods(model, b[None], spread, model.rows, ones)[0])


class Sampled:
    """The full posterior, or with `s` that at a known spread."""

    def __init__(self, model: Regression, s: float | None = None) -> None:
        self.model, self.s, self.draws = model, s, sample(model, s)
        draws, rows = self.draws, np.arange(len(model.design))
        self.moments = model.moments(float(draws.s[draws.weights > 1e-6].max()))
        count = 2 ** int(np.clip(np.log2(2**18 / len(rows) / model.term_count**0.5), 10, 13))
        moments = np.where(model.data.used, np.inf, self.moments)
        self.theta = self._first(count).mixture(rows[:-1], moments)
        finest = self._first(2**13)
        self.population = finest.mixture(rows[-1, ...], self.moments)
        #: A more precise `theta`, which is affordable for a few groups.
        self.reference = finest.mixture(rows[:-1], moments)

    def _first(self, count: int) -> Nodes:
        draws = self.draws
        # Uneven weights need more draws for the same precision.
        count *= 2 ** int(np.log2(len(draws.weights) / draws.ess) + 0.5)
        at = np.flatnonzero(draws.weights[:count] > 1e-12)
        weights, b = draws.weights[at] / draws.weights[at].sum(), draws.b[at]
        if self.s is None:
            return Nodes(self.model, weights, b, draws.s[at])
        # A spread that is fixed near zero would leave spikes. The smoothing keeps the variance.
        mean, root = _mean_and_root(weights, b)
        b = mean + (b - mean) * np.sqrt(1 - _BANDWIDTH**2)
        return Nodes(self.model, weights, b, draws.s[at], _BANDWIDTH * root[None])

    def cheaper(self) -> Iterator[Mixture]:
        """Stand-ins for `theta`, the cheapest first: within strata of the spread, b is normal."""
        draws, order = self.draws, np.argsort(self.draws.s, kind="stable")
        scores = special.ndtri(np.cumsum(draws.weights[order]).clip(1e-9, 1 - 1e-9))
        for strata in (1, 3, 8, 24) if self.s is None else (1,):
            rows = []
            for at in np.split(
                order, np.searchsorted(scores, np.linspace(-2.5, 2.5, strata + 1)[1:-1])
            ):
                if not (total := draws.weights[at].sum()):
                    continue
                mean, root = _mean_and_root(draws.weights[at] / total, draws.b[at])
                rows.append(
                    (total, mean, np.sqrt(draws.weights[at] @ draws.s[at] ** 2 / total), root)
                )
            yield Nodes(self.model, *map(np.array, zip(*rows, strict=True))).mixture(
                self.theta.rows
            )

    def marginal(self, values: Array, bounds: Any = None) -> Any:
        """The distribution of a quantity with these values at the draws."""
        return from_draws(values, self.draws.weights, self.draws.ess, bounds)

    @cached_property
    def posterior(self) -> Posterior:
        model, draws, (location, spread) = self.model, self.draws, self.model.names
        values = {location: model.origin + model.location.forward(draws.b @ model.located)}
        variables = {location: Variable(self.marginal(values[location], model.location.support))}
        if (covariates := model.data.covariates) is not None:
            values["slopes"] = draws.b @ model.to_beta[1:].T
            variables["slopes"] = Variable(self.marginal(values["slopes"]), (covariates.index(1),))
        if self.s is None:
            values[spread] = draws.s
            variables[spread] = Variable(self.marginal(draws.s, (0, np.inf)))
        marginals = {name: variable.marginal for name, variable in variables.items()}
        logp = draws.logp - self._log_jacobian(draws.b)
        given = partial(self._theta_given, tuple(values))
        return Posterior(
            variables | {"theta": _theta(model, self.theta)},
            [
                WeightedDraws(values, draws.weights, draws.ess, self._log_density, logp, marginals),
                Conditional("theta", given, tuple(values), self.theta.shape),
            ],
            method=f"importance sampling (effective sample size {draws.ess:,.0f})",
            error=draws.ess**-0.5 + draws.bias,
        )

    def _coordinates(self, points: Points) -> tuple[Array, Array]:
        model, (location, spread) = self.model, self.model.names
        first = model.location.inverse(points[location] - model.origin)
        given = np.column_stack([first, *([points["slopes"]] if model.p > 1 else [])])
        s = points[spread] if self.s is None else np.full(len(given), self.s)
        # Bad draws get a density of zero elsewhere, and must not stop the arithmetic here.
        s = np.nan_to_num(s).clip(1e-20 * model.scale, 1e20 * model.scale)
        return np.nan_to_num(given) @ np.linalg.inv(self._to_given).T, s

    @cached_property
    def _to_given(self) -> Array:
        return np.vstack([self.model.located, self.model.to_beta[1:]])

    def _log_jacobian(self, b: Array) -> Array:
        linear = np.linalg.slogdet(self._to_given)[1]
        return linear + self.model.location.log_det_jacobian(b @ self.model.located)

    def _log_density(self, points: Points) -> Array:
        b, s = self._coordinates(points)
        return self.draws.log_density(b, s) - self._log_jacobian(b)

    def _theta_given(self, names: tuple[str, ...], *values: Array) -> Mixture:
        model, (b, s) = self.model, self._coordinates(dict(zip(names, values, strict=True)))
        groups = len(model.design) - 1

        def terms(cells: Array) -> Terms:
            point, rows = np.divmod(cells, groups)
            return model.terms((model.design[rows] * b[point]).sum(axis=1), s[point], rows)

        cells = np.arange(len(s) * groups).reshape(len(s), groups)
        return Mixture(model.kernel, terms, model.term_count, cells, model.origin)
