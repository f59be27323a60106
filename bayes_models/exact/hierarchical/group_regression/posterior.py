"""A regression's posterior, from weighted draws of its coefficients and spread, or from one."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import special

from ....arrays import Array, Points
from ....distributions import Conditional, Posterior, Variable
from ....distributions.draws.interpolated import Interpolated, from_draws
from ....distributions.draws.weighted import WeightedDraws
from ....distributions.families.kernels import Kernel
from ....distributions.families.mixture import Mixture, Terms
from ....distributions.log_evidence import LogEvidence
from ....distributions.marginals import Marginal
from ....distributions.simple_marginals import PointMass
from ....inputs.groups import Estimates
from ..fit import FITTED_METHOD, theta_variable
from .maximum import log_likelihoods, log_spreads
from .model import LEAST_RELATIVE_SPREAD, Regression
from .sampling import sample

#: Tail areas below this rest on draws too rare to have been made, and such weights are ignored in
#: judging how large the spread can be.
_TRUSTED_TAIL = 1e-6
#: A draw of less weight than this makes no term of a mixture, since no trusted area would change.
_LEAST_WEIGHT = 1e-12
#: The groups times the draws in the mixtures of `theta`, which sets the time that a table takes.
_AFFORDABLE_TERMS = 2**18
#: The base-two logarithms of the fewest and the most draws in a mixture, if weights are even.
_FEWEST_DRAWS_LOG2 = 10
_MOST_DRAWS_LOG2 = 13
#: The sd of the kernel that smooths the draws at a fixed spread, in sds of the coefficients.
_BANDWIDTH = 0.25
#: The numbers of strata of the spread that the cheaper mixtures try, and the normal score out to
#: which the strata are evenly spaced.
_STRATA = (1, 3, 8, 24)
_STRATIFIED_SCORE = 2.5

#: The Gauss-Hermite rule of three nodes, along the first of three axes.
_HERMITE_NODES = np.array([-np.sqrt(3), 0, np.sqrt(3)])[:, None, None]
_HERMITE_WEIGHTS = np.array([1 / 6, 2 / 3, 1 / 6])[:, None, None]


@dataclass(frozen=True, eq=False)
class RegressionNodes:
    """Weighted values of the coefficients and the spread, which make the terms of a mixture.

    With `roots`, each is the mean of normal coefficients. They are integrated out by a
    Gauss-Hermite rule, whose nodes merge into one term with their mean and variance.
    """

    model: Regression
    weights: Array
    b: Array
    s: Array
    roots: Array | None = None

    def __call__(self, rows: Array) -> Terms:
        model = self.model
        design = model.design[rows].T
        eta = self.b @ design
        s = self.s[:, None]
        if self.roots is None:
            terms = model.terms(eta, s, rows)
        else:
            sds = np.linalg.norm(self.roots @ design, axis=1)
            terms = _merged(model.kernel, model.terms(eta + _HERMITE_NODES * sds, s, rows))
        parts = np.broadcast_arrays(terms.weights * self.weights[:, None], terms.a, terms.b)
        return Terms(*(part.reshape(-1, len(rows)) for part in parts))

    def groups(self, moments: Array | float = np.inf) -> Mixture:
        """Every group's posterior."""
        return self._mixture(np.arange(len(self.model.design) - 1), moments)

    def population(self, moments: float = np.inf) -> Mixture:
        """A new group's distribution, at the average covariates."""
        return self._mixture(np.array(len(self.model.design) - 1), moments)

    def _mixture(self, rows: Array, moments: Array | float) -> Mixture:
        model = self.model
        count = len(self.weights) * model.term_count
        return Mixture(model.kernel, self, count, rows, model.origin, moments, _TRUSTED_TAIL)


def _merged(kernel: Kernel, terms: Terms) -> Terms:
    """One term for each three Gauss-Hermite nodes, which lie along the second axis."""
    weights = _HERMITE_WEIGHTS * terms.weights + 1e-300
    means, variances = kernel.moments(terms.a, terms.b)
    total = weights.sum(axis=1)
    shares = weights / total[:, None]
    mean = (shares * means).sum(axis=1)
    variance = (shares * (variances + (means - mean[:, None]) ** 2)).sum(axis=1)
    return Terms(total, *kernel.matching(mean, variance))


def _mean_and_root(weights: Array, b: Array) -> tuple[Array, Array]:
    """The mean of weighted rows, and a square R whose RᵀR is their covariance."""
    mean = weights @ b
    root = np.linalg.qr((b - mean) * np.sqrt(weights)[:, None], mode="r")
    return mean, np.pad(root, [(0, len(mean) - len(root)), (0, 0)])


def positive_spread(model: Regression, s: float) -> float:
    """`s`, or in place of zero a spread that the data cannot tell from it."""
    return s or float(np.exp(log_spreads(model)[0]))


def log_evidence(model: Regression, b: Array, s: float) -> float:
    """The log probability of all the data under one prior, even if `model` is on a sample."""
    rows = np.flatnonzero(model.data.used)
    spread = np.array([model.nonzero_spread(s)])
    return float(log_likelihoods(model, b[None], spread, rows, np.ones(len(rows)))[0])


class PlugInRegressionFit:
    """A `GroupFit` with the coefficients and the spread taken as known."""

    def __init__(self, model: Regression, b: Array, s: float) -> None:
        nodes = RegressionNodes(model, np.ones(1), b[None], np.array([positive_spread(model, s)]))
        self.theta = nodes.groups()
        self.population: Marginal = nodes.population()
        self.log_evidence = log_evidence(model, b, s)
        theta = theta_variable(model.data, self.theta)
        error = model.integration_error
        if s == 0 and not model.tails:
            means = model.mean(model.design @ b)
            values = means[:-1]
            if isinstance(model.data, Estimates):
                values = np.where(model.data.errors == 0, model.data.x.array, values)
            theta = Variable(PointMass(values), theta.labels, dims=theta.dims)
            self.population = PointMass(means[-1, ...])
            error = 0.0
        # The groups' integrals share one rule, so their errors may add up.
        evidence = LogEvidence(self.log_evidence, model.integration_error * model.data.used.sum())
        self.posterior = Posterior(
            {"theta": theta}, log_evidence=evidence, method=FITTED_METHOD, error=error
        )


class SampledRegressionFit:
    """A `GroupFit` by importance sampling: full Bayes, or at a `fixed_spread`."""

    def __init__(self, model: Regression, fixed_spread: float | None = None) -> None:
        self.model = model
        self.fixed_spread = fixed_spread
        self.draws = sample(model, fixed_spread)
        largest_spread = float(self.draws.s[self.draws.weights > _TRUSTED_TAIL].max())
        moments = model.moments(largest_spread)
        group_moments = np.where(model.data.used, np.inf, moments)
        affordable = np.log2(_AFFORDABLE_TERMS / len(model.design) / model.term_count**0.5)
        self._theta_nodes = self._first_draws(
            2 ** int(np.clip(affordable, _FEWEST_DRAWS_LOG2, _MOST_DRAWS_LOG2))
        )
        self.theta = self._theta_nodes.groups(group_moments)
        finest = self._first_draws(2**_MOST_DRAWS_LOG2)
        self.population = finest.population(moments)
        #: A more precise `theta`, which is affordable for a few groups.
        self.precise_theta = finest.groups(group_moments)

    def _first_draws(self, count: int) -> RegressionNodes:
        """As many of the first draws as are worth about `count`."""
        draws = self.draws
        # Uneven weights need more draws for the same precision.
        count *= 2 ** int(np.log2(len(draws.weights) / draws.ess) + 0.5)
        at = np.flatnonzero(draws.weights[:count] > _LEAST_WEIGHT)
        weights = draws.weights[at] / draws.weights[at].sum()
        b = draws.b[at]
        if self.fixed_spread is None:
            return RegressionNodes(self.model, weights, b, draws.s[at])
        # A spread that is fixed near zero would leave spikes. The smoothing keeps the variance.
        mean, root = _mean_and_root(weights, b)
        b = mean + (b - mean) * np.sqrt(1 - _BANDWIDTH**2)
        return RegressionNodes(self.model, weights, b, draws.s[at], _BANDWIDTH * root[None])

    def cheaper(self) -> Iterator[Mixture]:
        """Stand-ins for `theta`, the cheapest first: within strata of the spread, b is normal."""
        order = np.argsort(self.draws.s, kind="stable")
        scores = special.ndtri(np.cumsum(self.draws.weights[order]).clip(1e-9, 1 - 1e-9))
        for count in _STRATA if self.fixed_spread is None else (1,):
            edges = np.linspace(-_STRATIFIED_SCORE, _STRATIFIED_SCORE, count + 1)[1:-1]
            yield self._stratified(np.split(order, np.searchsorted(scores, edges))).groups()

    def _stratified(self, strata: list[Array]) -> RegressionNodes:
        """A node for each set of draws, with their weight, their moments of b and their mean s²."""
        draws = self.draws
        nodes = []
        for at in strata:
            total = draws.weights[at].sum()
            if total > 0:
                mean, root = _mean_and_root(draws.weights[at] / total, draws.b[at])
                s = np.sqrt(draws.weights[at] @ draws.s[at] ** 2 / total)
                nodes.append((total, mean, s, root))
        return RegressionNodes(self.model, *map(np.array, zip(*nodes, strict=True)))

    def marginal(self, values: Array, bounds: tuple[float, float] | None = None) -> Interpolated:
        """The distribution of a quantity with these values at the draws."""
        return from_draws(values, self.draws.weights, self.draws.ess, bounds)

    @property
    def error(self) -> float:
        """The estimated error of the worst component's mean, in posterior sds.

        Beside the draws' own error, `theta` rests on the first draws alone, and each group may
        have an integral of its own. A model that is fitted to a random share f of the groups has
        means that lie about √(1 − f) of its sds from those that all the groups would give.
        """
        share = len(self.model.rows) / self.model.data.used.sum()
        parts = [
            self.draws.error,
            self._error_of_first_draws(),
            self.model.integration_error,
            np.sqrt(1 - share),
        ]
        return float(np.linalg.norm(parts))

    def _error_of_first_draws(self) -> float:
        """How far the draws behind `theta` move a parameter's mean from that of all, in sds."""
        draws = self.draws
        nodes = self._theta_nodes
        every, first = draws.b, nodes.b
        if self.fixed_spread is None:
            every = np.column_stack([every, draws.s])
            first = np.column_stack([first, nodes.s])
        mean = draws.weights @ every
        sd = np.sqrt(draws.weights @ (every - mean) ** 2)
        return float(np.max(np.abs(nodes.weights @ (first - mean)) / sd))

    @cached_property
    def posterior(self) -> Posterior:
        model = self.model
        draws = self.draws
        location, spread = model.names
        covariates = model.data.covariates
        values = {location: model.origin + model.location.forward(draws.b @ model.located)}
        marginals = {location: self.marginal(values[location], model.location.support)}
        if covariates is not None:
            values["slopes"] = draws.b @ model.to_beta[1:].T
            marginals["slopes"] = self.marginal(values["slopes"])
        if self.fixed_spread is None:
            values[spread] = draws.s
            marginals[spread] = self.marginal(draws.s, (0, np.inf))
        variables = {name: Variable(marginal) for name, marginal in marginals.items()}
        if covariates is not None:
            labels = (covariates.index(1),)
            variables["slopes"] = Variable(marginals["slopes"], labels, dims=("predictor",))
        logp = draws.logp - self._log_jacobian(draws.b)
        given = partial(self._theta_given, tuple(values))
        return Posterior(
            variables | {"theta": theta_variable(model.data, self.theta)},
            [
                WeightedDraws(values, draws.weights, draws.ess, self._log_density, logp, marginals),
                Conditional("theta", given, tuple(values), self.theta.shape),
            ],
            method=f"importance sampling (effective sample size {draws.ess:,.0f})",
            error=self.error,
        )

    def _coordinates(self, points: Points) -> tuple[Array, Array]:
        """`b` and `s`, from the posterior's own variables."""
        model = self.model
        location, spread = model.names
        columns = [model.location.inverse(points[location] - model.origin)]
        if model.p > 1:
            columns.append(points["slopes"])
        reported = np.column_stack(columns)
        if self.fixed_spread is None:
            s = points[spread]
        else:
            s = np.full(len(reported), self.fixed_spread)
        # Bad draws get a density of zero elsewhere, and must not stop the arithmetic here.
        b = np.nan_to_num(reported) @ np.linalg.inv(self._to_reported).T
        s = np.nan_to_num(s).clip(model.nonzero_spread(0), model.scale / LEAST_RELATIVE_SPREAD)
        return b, s

    @cached_property
    def _to_reported(self) -> Array:
        """The matrix from `b` to the location, before its transform, and the slopes."""
        return np.vstack([self.model.located, self.model.to_beta[1:]])

    def _log_jacobian(self, b: Array) -> Array:
        linear = np.linalg.slogdet(self._to_reported)[1]
        return linear + self.model.location.log_det_jacobian(b @ self.model.located)

    def _log_density(self, points: Points) -> Array:
        b, s = self._coordinates(points)
        return self.draws.log_density(b, s) - self._log_jacobian(b)

    def _theta_given(self, names: tuple[str, ...], *values: Array) -> Mixture:
        model = self.model
        b, s = self._coordinates(dict(zip(names, values, strict=True)))
        groups = len(model.design) - 1

        def terms(cells: Array) -> Terms:
            point, rows = np.divmod(cells, groups)
            return model.terms((model.design[rows] * b[point]).sum(axis=1), s[point], rows)

        cells = np.arange(len(s) * groups).reshape(len(s), groups)
        return Mixture(model.kernel, terms, model.term_count, cells, model.origin)
