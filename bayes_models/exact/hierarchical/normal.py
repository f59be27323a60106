"""The hierarchical normal model. Given `tau` all else is normal, so one quadrature is enough."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from ... import inputs
from ...arrays import Array, DataLike, Points
from ...distributions import Conditional, Posterior, Variable
from ...distributions.families.kernels import NormalKernel
from ...distributions.families.mixture import Mixture
from ...distributions.families.spike_and_slab import with_atoms
from ...distributions.joint.gaussian import Gaussian
from ...distributions.tabulated.scalar import Tabulated
from ...inputs.groups import Hyperprior
from ...numerics.quadrature import gauss_rules
from ...numerics.quadrature.log_density import bracket_support, fit_log_density, quadrature_method
from ...numerics.transforms import Sinh
from .group_regression.likelihoods import StudentRegression
from .group_regression.posterior import Sampled
from .normal_groups import GroupTerms, NormalGroups, log_tau_prior, tau_moments


def hierarchical_normal(
    x: DataLike,
    se: DataLike,
    *,
    covariates: DataLike = None,
    df: DataLike = None,
    prior_mean: float = 0,
    prior_sd: float = np.inf,
    tau_prior: str = "half-cauchy",
    tau_scale: float | None = None,
) -> Posterior:
    """The exact posterior of the hierarchical normal model.

        theta ~ Normal(mu + covariates · slopes, tau²),  x ~ Normal(theta, se²)

    Given `tau` all else is normal, so `tau` alone is integrated by quadrature. With `df`
    the errors are Student-t, and `mu`, `slopes` and `tau` come from seeded importance sampling.

    Parameters
    ----------
    x, se, covariates, df, prior_mean, prior_sd, tau_prior, tau_scale
        As for the factory `bayes_models.hierarchical_normal`.

    Returns
    -------
    Posterior
        Of `tau`, and of `mu`, any `slopes` and `theta`, which are mixtures of normals over it. The
        evidence is `None` with `df`, and if any prior is flat, as those of the slopes are.

    References
    ----------
    Gelman, A. et al. (2014). Bayesian Data Analysis, 3rd edition, section 5.4.

    Examples
    --------
    >>> x, se = [28, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18]
    >>> posterior = hierarchical_normal(x, se, prior_sd=5, tau_scale=5)
    >>> print(posterior["tau"].mean().round(4), round(posterior.log_evidence, 4))
    3.5977 -31.3113
    """
    data = inputs.estimates(x, se, covariates, df)
    prior = inputs.hyperprior(data, prior_mean, prior_sd, tau_prior, tau_scale)
    if data.df is not None:
        return Sampled(StudentRegression(data, prior)).posterior
    return FullBayes(NormalGroups(data), prior).posterior


class FullBayes:
    """The quadrature over `tau`, and what follows from it."""

    def __init__(self, groups: NormalGroups, prior: Hyperprior) -> None:
        self.groups, self.prior = groups, prior
        # Nothing varies with tau on a finer scale than the mean's pooled sd or the priors' scales.
        pooled_sd = float(groups.sums[:, 0, 0] @ (1 / groups.nodes)) ** -0.5
        self.transform = Sinh(0.0, min(pooled_sd, prior.sd, prior.tau_scale), half_line=True)

        # Every mode lies below the largest distance in the problem, so that range is scanned whole.
        flat_intercept = groups.origin + groups.coefficients(np.zeros(1)).beta_mean[0, 0]
        gap = 0 if prior.flat_mean else abs(prior.mean - flat_intercept)
        reach = groups.reach + 3 * (gap + prior.tau_scale)
        scan = np.arange(float(self.transform.inverse(np.array(reach))) + 1)
        self.curve = fit_log_density(
            self._log_density,
            bracket_support(self._log_density, scan, 1.0, sides=(1,)),
            tolerance=1e-10 + 1e-14 * (groups.count + groups.condition),
        )
        self.positions, self.weights = gauss_rules.midpoints(self.curve)

        self.moments = tau_moments(prior, groups.count, groups.p)
        self.terms = terms = self._terms(self.positions, self.weights)
        self.theta, self.population = terms.mixture(), terms.population()
        self.posterior = self._posterior(terms.coefficient_variables())

    def cheaper(self) -> Iterator[Mixture]:
        """Stand-ins for `theta` with few terms, the cheapest first."""
        for count in (1, 2, 3, 4, 6, 8, 10, 12, 14, 18, 24):
            if count < len(self.weights) / 2:
                rule = gauss_rules.gauss_even(self.positions, self.weights, count)
                yield self._terms(*rule).mixture()

    def _terms(self, positions: Array, weights: Array) -> GroupTerms:
        taus = self.transform.forward(positions)
        return GroupTerms(self.groups, taus, weights, self.prior, self.moments)

    def _log_density(self, t: Array) -> Array:
        taus, prior = self.transform.forward(t), self.prior
        result = self.groups.coefficients(
            taus, prior
        ).log_likelihood + self.transform.log_det_jacobian(t)
        return result + log_tau_prior(prior, taus)

    def _posterior(self, variables: dict[str, Variable]) -> Posterior:
        groups, prior = self.groups, self.prior
        tau = Tabulated(self.curve, self.transform, self.moments)
        proper = not prior.flat_mean and prior.tau_prior != "flat" and groups.p == 1
        return Posterior(
            {**variables, "tau": Variable(tau), "theta": theta_variable(groups, self.theta)},
            [Conditional("tau", tau), Coefficients(groups, prior), GroupEffects(groups)],
            log_evidence=self.curve.log_normalizer if proper else None,
            method=quadrature_method(self.curve.error),
            error=self.curve.error,
        )


def theta_variable(groups: NormalGroups, theta: Mixture) -> Variable:
    """`theta` with its labels, in which an estimate without error stays as it is."""
    data = groups.data
    known = data.errors == 0
    return Variable(with_atoms(theta, known, np.where(known, data.x.array, 0)), (data.x.index(),))


@dataclass(frozen=True, eq=False)
class Coefficients:
    """The conditional distribution of `mu` and any `slopes`, given `tau` or at a fixed one."""

    groups: NormalGroups
    prior: Hyperprior | None = None
    tau: float | None = None

    @property
    def needs(self) -> tuple[str, ...]:
        return ("mu", *("slopes",) * (self.groups.p > 1), *("tau",) * (self.tau is None))

    def logpdf(self, points: Points) -> Array:
        return self._given(points).logpdf(_beta(self.groups, points))

    def pit(self, points: Points) -> dict[str, Array]:
        values = special.ndtr(self._given(points).whiten(_beta(self.groups, points)))
        return {"mu": values[:, :1]} | ({"slopes": values[:, 1:]} if self.groups.p > 1 else {})

    def draw(self, earlier: Points, size: int, rng: np.random.Generator) -> dict[str, Array]:
        beta = self._given(earlier).unwhiten(rng.normal(size=(size, self.groups.p)))
        return {"mu": self.groups.origin + beta[:, 0], "slopes": beta[:, 1:]}

    def _given(self, points: Points) -> Gaussian:
        fit = self.groups.coefficients(_taus(points, self.tau), self.prior)
        return Gaussian.from_cholesky(fit.beta_mean, fit.beta_root)


@dataclass(frozen=True, eq=False)
class GroupEffects:
    """The conditional distribution of `theta`, given the coefficients and a free or fixed `tau`."""

    groups: NormalGroups
    tau: float | None = None

    @property
    def needs(self) -> tuple[str, ...]:
        return ("theta", *Coefficients(self.groups, tau=self.tau).needs)

    def logpdf(self, points: Points) -> Array:
        mean, sd = self._given(points)
        return NormalKernel().logpdf(points["theta"] - self.groups.origin, mean, sd).sum(axis=1)

    def pit(self, points: Points) -> dict[str, Array]:
        mean, sd = self._given(points)
        return {"theta": special.ndtr((points["theta"] - self.groups.origin - mean) / sd)}

    def draw(self, earlier: Points, size: int, rng: np.random.Generator) -> dict[str, Array]:
        data, draws = self.groups.data, self.groups.origin + rng.normal(*self._given(earlier))
        return {"theta": np.where(data.errors == 0, data.x.array, draws)}

    def _given(self, points: Points) -> tuple[Array, Array]:
        groups, taus = self.groups, _taus(points, self.tau)[:, None]
        beta, shrinkage = _beta(groups, points), 1 / (1 + taus**2 / groups.variance)
        predicted = beta[:, :1] + beta[:, 1:] @ groups.data.table.T
        sd = np.sqrt(shrinkage) * np.maximum(taus, np.finfo(float).tiny)
        return groups.y + shrinkage * (predicted - groups.y), sd


def _taus(points: Points, tau: float | None) -> Array:
    # Bad draws get a density of zero elsewhere, and must not stop the arithmetic here.
    return np.nan_to_num(points["tau"]).clip(0, 1e150) if tau is None else np.array([tau])


def _beta(groups: NormalGroups, points: Points) -> Array:
    slopes = [points["slopes"]] if groups.p > 1 else []
    return np.column_stack([points["mu"] - groups.origin, *slopes])
