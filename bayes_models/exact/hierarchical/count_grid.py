"""Quadrature over a count model's two hyperparameters, and mixture weights for its groups."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from ...arrays import Array
from ...numerics.quadrature import gauss_rules
from ...numerics.quadrature.log_density import (
    LogDensityInterpolant,
    bracket_support,
    fit_log_density,
)
from ...numerics.quadrature.nested import STEP, InnerDistribution, NestedQuadrature
from ...numerics.transforms import Chain, Sinh, Transform
from .count_likelihoods import CountLikelihood

#: How far below its mode the log density is followed. exp(−36) is the machine epsilon.
DEPTH = 36.0
#: The least tail area that keeps a few digits at that depth.
SMALLEST_TAIL = 1e-12
#: The error allowed in a log density, beyond ten times the likelihood's rounding noise.
_TOLERANCE = 1e-8
#: The scan for modes ends at this spread, where the prior's concentration is only 0.01.
_SCANNED_SPREAD = 10
#: The error that the midpoint rule over the spread may have at worst.
_MIDPOINT_TOLERANCE = 1e-6
#: The error of the rules with fixed steps, in sds of a mean. They carry no estimate of their own,
#: so the tests hold them to this against finer grids.
_RULE_ERROR = 1e-7

#: The step of the full rule over `u`, in sds of the integrand.
_FINE_STEP = 0.6
#: The full rule drops nodes of less weight, which is far below the least trusted tail area.
_LEAST_FINE_WEIGHT = 1e-3 * SMALLEST_TAIL
#: The step is divided by at least this, because the density of `u` may itself be skewed.
_LEAST_SHARPNESS = 1.33

# The cheaper rules are only candidates: each is checked against the full rule before it is used.
#: The step of a cheaper rule over `u`, and the least weight that it keeps.
_COARSE_STEP = 1.1
_LEAST_COARSE_WEIGHT = 1e-7
#: The numbers of spreads to try: with one term for each spread, and then with one for each node.
_MERGED_SPREADS = (2, 3, 4, 6, 8, 12, 16)
_COARSE_SPREADS = (3, 6, 12, 20)
#: The Gauss nodes behind a merged term, which are exact for polynomials of the fifth degree.
_MERGED_NODES = 3


@dataclass(frozen=True, eq=False)
class GridNodes:
    """Locations `u` and spreads `s` with weights. Those of one `term` share a mixture's term."""

    u: Array
    s: Array
    weights: Array
    term: Array

    @property
    def term_count(self) -> int:
        return int(self.term[-1]) + 1


class CountGrid:
    """The spread is `transform.forward(t)`, and t has the marginal density `curve`."""

    def __init__(self, likelihood: CountLikelihood) -> None:
        self.likelihood = likelihood
        self.family = likelihood.family
        self.transform = Sinh(0.0, likelihood.unit, half_line=True)
        tolerance = _TOLERANCE + 10 * likelihood.noise
        self.quadrature = NestedQuadrature(
            self.log_joint, self._guess, tolerance, likelihood.pooled
        )
        log_marginal = self.quadrature.log_marginal
        scan = np.arange(self.transform.inverse(_SCANNED_SPREAD) + 1)
        edges = bracket_support(log_marginal, scan, 1.0, depth=DEPTH, sides=(1,))
        self.curve = fit_log_density(log_marginal, edges, tolerance=tolerance, depth=DEPTH)
        self.location_given_spread = InnerDistribution(self.quadrature, self.curve)
        self.t, self.weights = gauss_rules.midpoints(
            self.curve, depth=DEPTH, tolerance=_MIDPOINT_TOLERANCE
        )

    def log_joint(self, t: Array, u: Array) -> Array:
        """The unnormalised log density of the spread's coordinate and the location."""
        s = self.transform.forward(t)
        log_prior = self.family.log_hyperprior(u, s) + self.transform.log_det_jacobian(t)
        return self.likelihood(u, s) + log_prior

    @property
    def error(self) -> float:
        """A bound on the error of any mean, in posterior sds.

        An error δ in a log density moves a mean by Cov(value, δ), which is at most max |δ| sds.
        """
        return max(self.curve.error, self.location[0].error, _RULE_ERROR)

    @cached_property
    def nodes(self) -> GridNodes:
        """A rule for the groups' distributions, which at small spreads are sharp in `u`."""
        return self._rule(self.t, self.weights, _FINE_STEP, _LEAST_FINE_WEIGHT)

    def cheaper(self) -> Iterator[GridNodes]:
        """Rules with fewer terms, about the cheapest first."""
        merged = self._merged(*self._gauss_rule(_MERGED_NODES))
        yield replace(merged, term=np.zeros_like(merged.term))
        for count in _MERGED_SPREADS:
            yield self._merged(*self._gauss_rule(count))
        for count in _COARSE_SPREADS:
            yield self._rule(*self._gauss_rule(count), _COARSE_STEP, _LEAST_COARSE_WEIGHT)
        yield self._rule(self.t, self.weights, _COARSE_STEP, _LEAST_COARSE_WEIGHT / 10)

    @cached_property
    def location(self) -> tuple[LogDensityInterpolant, Transform]:
        """The location's marginal density in a sinh coordinate, and the transform from that."""
        mode, sd = self.quadrature.modes(self.t)
        sinh = Sinh(self.likelihood.pooled)

        def log_density(w: Array) -> Array:
            logs = self.log_joint(self.t, sinh.forward(w)[:, None])
            return special.logsumexp(logs, axis=1) + sinh.log_det_jacobian(w)

        # The search for the support starts a few sds beyond the conditional modes.
        step = float(np.median(sd))
        start = np.quantile(sinh.inverse(mode), [0, 1]) + 3 * step * np.array([-1, 1])
        edges = bracket_support(log_density, start, 8 * step, depth=DEPTH)
        curve = fit_log_density(
            log_density, edges, tolerance=self.quadrature.tolerance, depth=DEPTH
        )
        return curve, Chain(sinh, self.family.location)

    def medians(self) -> tuple[float, float]:
        """The posterior medians of `u` and of `s`."""
        half = np.array(0.5)
        upper = np.array(False)
        u = self.likelihood.pooled + float(np.sinh(self.location[0].quantile(half, upper)))
        s = float(self.transform.forward(self.curve.quantile(half, upper)))
        return u, s

    def _guess(self, t: Array) -> tuple[Array, Array]:
        """A rough mode and sd of `u`, from the variation within groups and that between them."""
        likelihood = self.likelihood
        start = np.full(len(t), likelihood.pooled)
        between = self.transform.forward(t) / len(likelihood.counts) ** 0.5
        return start, self.family.width(start, np.hypot(likelihood.unit, between))

    def _gauss_rule(self, count: int) -> tuple[Array, Array]:
        return gauss_rules.gauss_even(self.t, self.weights, count)

    def _rule(self, t: Array, weights: Array, step: float, least_weight: float) -> GridNodes:
        """A rule with a term for each node.

        The integrand is the density of `u` times a group's density given `u`. Their precisions
        add, so the product is sharper than the density of `u` by √(1 + sd² / width²).
        """
        s = self.transform.forward(t)
        mode, sd = self.quadrature.modes(t)
        sharpness = np.maximum(np.hypot(1, sd / self.family.width(mode, s)), _LEAST_SHARPNESS)
        rule = self.quadrature.inner_rule(t, mode, sd, step / sharpness)
        weights = rule.weights * weights[rule.index]
        kept = weights > least_weight
        weights = weights[kept] / weights[kept].sum()
        return GridNodes(rule.u[kept], s[rule.index][kept], weights, np.arange(len(weights)))

    def _merged(self, t: Array, weights: Array) -> GridNodes:
        """A rule in which one term stands for all the locations at a spread."""
        rule = self.quadrature.inner_rule(t, *self.quadrature.modes(t), STEP)
        rows = [rule.index == k for k in range(len(t))]
        inner = [gauss_rules.gauss(rule.u[at], rule.weights[at], _MERGED_NODES) for at in rows]
        u, inner_weights = np.swapaxes(inner, 0, 1)
        term = np.repeat(np.arange(len(t)), _MERGED_NODES)
        s = self.transform.forward(t)[term]
        return GridNodes(u.ravel(), s, inner_weights.ravel() * weights[term], term)
