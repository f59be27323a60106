"""Hierarchical binomial and Poisson models. Given the prior each group is conjugate."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from ... import inputs
from ...arrays import Array, DataLike, Points
from ...distributions import Conditional, Posterior, Variable
from ...distributions.families.mixture import Mixture, Terms, stored
from ...distributions.marginals import Marginal
from ...distributions.tabulated.scalar import Tabulated
from ...numerics.quadrature.log_density import quadrature_method
from .count_families import CountFamily
from .count_grid import SMALLEST_TAIL, CountGrid, GridNodes
from .count_likelihoods import SMALLEST_SPREAD, BetaBinomial, CountLikelihood, GammaPoisson
from .fit import theta_variable
from .group_regression.likelihoods import BetaBinomialRegression, GammaPoissonRegression
from .group_regression.posterior import SampledRegressionFit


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
        return SampledRegressionFit(BetaBinomialRegression(data)).posterior
    return CountQuadratureFit(BetaBinomial(data)).posterior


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
        return SampledRegressionFit(GammaPoissonRegression(data)).posterior
    return CountQuadratureFit(GammaPoisson(data)).posterior


class CountQuadratureFit:
    """A `GroupFit` by quadrature over the prior's location and spread."""

    def __init__(self, likelihood: CountLikelihood) -> None:
        self.likelihood = likelihood
        self.family = likelihood.family
        self.grid = CountGrid(likelihood)
        self.increments = likelihood.increments()
        nodes = self.grid.nodes
        # Moments that diverge only through spreads too improbable to follow are given as finite.
        moments = self.family.new_group_moments(len(likelihood.counts), float(nodes.s.max()))
        group_moments = np.where(likelihood.data.used, np.inf, moments)
        self.theta = self.mixture(nodes, *self.increments, moments=group_moments)
        self.population = stored(
            self.family.kernel,
            nodes.weights,
            *self.family.parameters(nodes.u, nodes.s),
            moments=moments,
            trusted_tail=SMALLEST_TAIL,
        )

    def mixture(
        self, nodes: GridNodes, to_alpha: Array, to_beta: Array, moments: Array | float = np.inf
    ) -> Mixture:
        """The posteriors of groups whose data add these amounts to alpha and to beta."""
        return Mixture(
            self.family.kernel,
            _CountTerms(self.family, nodes, to_alpha, to_beta),
            nodes.term_count,
            np.arange(len(to_alpha)),
            moments=moments,
            trusted_tail=SMALLEST_TAIL,
        )

    @cached_property
    def posterior(self) -> Posterior:
        likelihood = self.likelihood
        grid = self.grid
        location_name, spread_name = self.family.names
        location_moments, spread_moments = self.family.hyperparameter_moments(
            likelihood.counts, likelihood.sizes
        )
        location = Tabulated(*grid.location, location_moments, SMALLEST_TAIL)
        spread = Tabulated(grid.curve, grid.transform, spread_moments, SMALLEST_TAIL)
        theta = theta_variable(likelihood.data, self.theta)
        return Posterior(
            {location_name: Variable(location), spread_name: Variable(spread), "theta": theta},
            [
                Conditional(spread_name, spread),
                _LocationGivenSpread(grid),
                Conditional("theta", self._theta_given, given=self.family.names, shape=theta.shape),
            ],
            log_evidence=None,
            method=quadrature_method(grid.error),
            error=grid.error,
        )

    def _theta_given(self, location: Array, s: Array) -> Marginal:
        u = self.family.location.inverse(location)
        prior = self.family.prior(u[:, None], np.maximum(s[:, None], SMALLEST_SPREAD))
        return prior.update(*self.increments).marginal()


@dataclass(frozen=True, eq=False)
class _CountTerms:
    """The terms of the groups' mixtures: the conjugate update of the prior at each node."""

    family: CountFamily
    nodes: GridNodes
    to_alpha: Array
    to_beta: Array

    @cached_property
    def _prior(self) -> tuple[Array, Array]:
        return self.family.parameters(self.nodes.u[:, None], self.nodes.s[:, None])

    def __call__(self, rows: Array) -> Terms:
        alpha, beta = self._prior
        a = alpha + self.to_alpha[rows]
        b = beta + self.to_beta[rows]
        count = self.nodes.term_count
        if count == len(a):
            return Terms(self.nodes.weights[:, None], a, b)
        # The nodes of a term merge into one distribution with their mean and variance.
        kernel = self.family.kernel
        weights = self.nodes.weights.reshape(count, 1, -1)
        totals = weights.sum(axis=2, keepdims=True)
        means, variances = (part.reshape(count, -1, len(rows)) for part in kernel.moments(a, b))
        mean = weights / totals @ means
        variance = weights / totals @ (variances + (means - mean) ** 2)
        return Terms(totals[:, 0], *kernel.matching(mean[:, 0], variance[:, 0]))


@dataclass(frozen=True, eq=False)
class _LocationGivenSpread:
    """The conditional distribution of the location, given the spread."""

    grid: CountGrid

    @property
    def needs(self) -> tuple[str, ...]:
        return self.grid.family.names

    def logpdf(self, points: Points) -> Array:
        grid = self.grid
        u, t = self._coordinates(points)
        log_marginal = grid.curve.log_density(t) + grid.curve.log_normalizer
        given = grid.log_joint(t, u) - log_marginal - grid.family.location.log_det_jacobian(u)
        return np.where(np.isfinite(given), given, -np.inf)

    def pit(self, points: Points) -> dict[str, Array]:
        u, t = self._coordinates(points)
        return {self.needs[0]: self.grid.location_given_spread.cdf(t, u)[:, None]}

    def draw(self, earlier: Points, size: int, rng: np.random.Generator) -> dict[str, Array]:
        location_name, spread_name = self.needs
        t = self.grid.transform.inverse(earlier[spread_name])
        u = self.grid.location_given_spread.quantile(t, special.ndtri(rng.random(size)))
        return {location_name: self.grid.family.location.forward(u)}

    def _coordinates(self, points: Points) -> tuple[Array, Array]:
        location, s = (points[name] for name in self.needs)
        return self.grid.family.location.inverse(location), self.grid.transform.inverse(s)
