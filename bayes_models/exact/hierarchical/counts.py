"""Hierarchical binomial and Poisson models. Given the prior each group is conjugate."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from ... import inputs
from ...arrays import Array, DataLike, Points
from ...distributions import Conditional, Posterior, Variable
from ...distributions.families.mixture import Mixture, Terms, stored
from ...distributions.tabulated.scalar import Tabulated
from ...numerics.quadrature.log_density import quadrature_method
from .count_grid import SMALLEST_TAIL, CountGrid, Nodes
from .count_likelihoods import BetaBinomial, CountLikelihood, GammaPoisson
from .group_regression.likelihoods import BetaBinomialRegression, GammaPoissonRegression
from .group_regression.posterior import Sampled


def hierarchical_binomial(
    successes: DataLike, trials: DataLike, *, covariates: DataLike = None
) -> Posterior:
    """The exact posterior of the hierarchical beta-binomial model.

        p(alpha, beta) ∝ (alpha + beta)^(−5/2),  theta ~ Beta(alpha, beta),
        successes ~ Binomial(trials, theta)

    Parameters
    ----------
    successes
        One count per group.
    trials
        One number, or one per group.
    covariates
        As for the factory `bayes_models.hierarchical_binomial`. Their `slopes`, `mu` and `spread`
        then come from seeded importance sampling.

    Returns
    -------
    Posterior
        Of `mu` = alpha / (alpha + beta) and `spread` = 1 / √(alpha + beta), by quadrature, and of
        `theta`, a mixture of Betas over them. The prior is improper, so there is no evidence.

    References
    ----------
    Gelman, A. et al. (2014). Bayesian Data Analysis, 3rd edition, section 5.3.

    Examples
    --------
    >>> hierarchical_binomial([2, 9, 5, 12, 4], 20)["theta"].mean().round(2)
    array([0.16, 0.42, 0.27, 0.53, 0.24])
    """
    data = inputs.proportions(successes, trials, covariates)
    if covariates is not None:
        return Sampled(BetaBinomialRegression(data)).posterior
    return CountBayes(BetaBinomial(data)).posterior


def hierarchical_poisson(
    counts: DataLike, exposure: DataLike = 1, *, covariates: DataLike = None
) -> Posterior:
    """The exact posterior of the hierarchical gamma-Poisson model.

        log_mu flat,  cv ~ HalfCauchy(1),  theta ~ Gamma(mean exp(log_mu), sd cv · exp(log_mu)),
        counts ~ Poisson(exposure · theta)

    Parameters
    ----------
    counts
        The events in each group.
    exposure
        One number, or one per group.
    covariates
        As for the factory `bayes_models.hierarchical_poisson`. Their `slopes`, `log_mu` and `cv`
        then come from seeded importance sampling.

    Returns
    -------
    Posterior
        Of `log_mu` and `cv`, by quadrature, and of `theta`, a mixture of Gammas over them. The
        prior is improper, so there is no evidence.

    Examples
    --------
    >>> hierarchical_poisson([2, 9, 5, 22, 4])["theta"].mean().round(1)
    array([ 3.1,  8.9,  5.6, 19.7,  4.8])
    """
    data = inputs.rates(counts, exposure, covariates)
    if covariates is not None:
        return Sampled(GammaPoissonRegression(data)).posterior
    return CountBayes(GammaPoisson(data)).posterior


class CountBayes:
    """The quadrature over the prior, and what follows from it."""

    def __init__(self, likelihood: CountLikelihood) -> None:
        self.likelihood, self.grid = likelihood, CountGrid(likelihood)
        self.increments = likelihood.increments()
        nodes = self.grid.nodes
        # Moments that diverge only through spreads too improbable to follow are given as finite.
        self.moments = likelihood.moments(float(nodes.s.max()))
        moments = np.where(likelihood.data.used, np.inf, self.moments)
        self.theta = self.mixture(nodes, *self.increments, moments=moments)
        self.population = stored(
            likelihood.kernel,
            nodes.weights,
            *likelihood.parameters(nodes.u, nodes.s),
            moments=self.moments,
            trusted_tail=SMALLEST_TAIL,
        )

    def mixture(self, nodes: Nodes, gained: Array, lost: Array, moments: Any = np.inf) -> Mixture:
        """The posteriors of groups that add `gained` to alpha and `lost` to beta."""
        terms = _GroupTerms(self.likelihood, nodes, (gained, lost))
        count, rows = int(nodes.term[-1]) + 1, np.arange(len(gained))
        return Mixture(self.likelihood.kernel, terms, count, rows, 0.0, moments, SMALLEST_TAIL)

    @cached_property
    def posterior(self) -> Posterior:
        likelihood, grid = self.likelihood, self.grid
        names, counts = likelihood.names, likelihood.counts
        # As the spread grows, each group that is not all of one kind costs its square.
        if isinstance(likelihood, BetaBinomial):
            decay = 2 * int(np.sum((counts > 0) & (counts < likelihood.sizes)))
            location_moments = np.inf
        else:
            decay = 2 * int(np.sum(counts > 0))
            # log_mu is then about as large as that square.
            location_moments = decay // 2 - 1
        spread = Tabulated(grid.curve, grid.transform, decay - 2, SMALLEST_TAIL)
        location = Tabulated(*grid.location, location_moments, SMALLEST_TAIL)
        labels = likelihood.data.counts.index()
        return Posterior(
            {
                names[0]: Variable(location),
                names[1]: Variable(spread),
                "theta": Variable(self.theta, (labels,)),
            },
            [
                Conditional(names[1], spread),
                _Location(grid),
                Conditional("theta", self._theta_given, given=names, shape=(len(labels),)),
            ],
            log_evidence=None,
            method=quadrature_method(max(grid.curve.error, 1e-7)),
            error=max(grid.curve.error, 1e-7),
        )

    def _theta_given(self, location: Array, s: Array) -> Any:
        u = self.likelihood.location.inverse(location)
        prior = self.likelihood.prior(u[:, None], np.maximum(s[:, None], 1e-100))
        return prior.update(*self.increments).marginal()


@dataclass(frozen=True, eq=False)
class _GroupTerms:
    likelihood: CountLikelihood
    nodes: Nodes
    increments: tuple[Array, Array]

    @cached_property
    def _prior(self) -> tuple[Array, Array]:
        return self.likelihood.parameters(self.nodes.u[:, None], self.nodes.s[:, None])

    def __call__(self, rows: Array) -> Terms:
        a, b = (
            prior + added[rows] for prior, added in zip(self._prior, self.increments, strict=True)
        )
        count, kernel = self.nodes.term[-1] + 1, self.likelihood.kernel
        if count == len(a):
            return Terms(self.nodes.weights[:, None], a, b)
        # The nodes of a term merge into one distribution with their mean and variance.
        weights = self.nodes.weights.reshape(count, 1, -1)
        totals = weights.sum(axis=2, keepdims=True)
        means, variances = (part.reshape(count, -1, len(rows)) for part in kernel.moments(a, b))
        mean = weights / totals @ means
        variance = weights / totals @ (variances + (means - mean) ** 2)
        return Terms(totals[:, 0], *kernel.matching(mean[:, 0], variance[:, 0]))


@dataclass(frozen=True, eq=False)
class _Location:
    """The conditional distribution of the location, given the spread."""

    grid: CountGrid

    @property
    def needs(self) -> tuple[str, ...]:
        return self.grid.likelihood.names

    def logpdf(self, points: Points) -> Array:
        grid, (u, t) = self.grid, self._coordinates(points)
        log_marginal = grid.curve.log_density(t) + grid.curve.log_normalizer
        given = grid.log_joint(t, u) - log_marginal - grid.likelihood.location.log_det_jacobian(u)
        return np.where(np.isfinite(given), given, -np.inf)

    def pit(self, points: Points) -> dict[str, Array]:
        u, t = self._coordinates(points)
        return {self.needs[0]: self.grid.location_given_spread.cdf(t, u)[:, None]}

    def draw(self, earlier: Points, size: int, rng: np.random.Generator) -> dict[str, Array]:
        t = self.grid.transform.inverse(earlier[self.needs[1]])
        u = self.grid.location_given_spread.quantile(t, special.ndtri(rng.random(size)))
        return {self.needs[0]: self.grid.likelihood.location.forward(u)}

    def _coordinates(self, points: Points) -> tuple[Array, Array]:
        location, s = (points[name] for name in self.needs)
        return self.grid.likelihood.location.inverse(location), self.grid.transform.inverse(s)
