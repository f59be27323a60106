"""Quadrature over a count model's two hyperparameters, and mixture weights for its groups."""

from collections.abc import Iterator
from dataclasses import dataclass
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

#: How far below its mode the log density is followed, and the tail areas that this leaves right.
DEPTH = 36.0
SMALLEST_TAIL = 1e-12


@dataclass(frozen=True, eq=False)
class Nodes:
    """Locations `u` and spreads `s` with weights. Those of one `term` share a mixture's term."""

    u: Array
    s: Array
    weights: Array
    term: Array


class CountGrid:
    """The spread is `transform.forward(t)`, and t has the marginal density `curve`."""

    def __init__(self, likelihood: CountLikelihood) -> None:
        self.likelihood, self.transform = likelihood, Sinh(0.0, likelihood.unit, half_line=True)
        tolerance = 1e-8 + 10 * likelihood.noise
        self.quadrature = NestedQuadrature(
            self.log_joint, self._guess, tolerance, likelihood.pooled
        )
        log_marginal, scan = self.quadrature.log_marginal, np.arange(self.transform.inverse(10) + 1)
        edges = bracket_support(log_marginal, scan, 1.0, depth=DEPTH, sides=(1,))
        self.curve = fit_log_density(log_marginal, edges, tolerance=tolerance, depth=DEPTH)
        self.location_given_spread = InnerDistribution(self.quadrature, self.curve)
        self.t, self.weights = gauss_rules.midpoints(self.curve, depth=DEPTH, tolerance=1e-6)

    def log_joint(self, t: Array, u: Array) -> Array:
        """The unnormalised log density of the spread's coordinate and the location."""
        s = self.transform.forward(t)
        log_prior = self.likelihood.log_prior(u, s) + self.transform.log_det_jacobian(t)
        return self.likelihood(u, s) + log_prior

    @cached_property
    def nodes(self) -> Nodes:
        """A rule for the groups' distributions, which at small spreads are sharp in `u`."""
        return self._rule(self.t, self.weights, 0.6, 1e-3 * SMALLEST_TAIL)

    def cheaper(self) -> Iterator[Nodes]:
        """Rules with fewer terms, about the cheapest first."""
        first = self._merged(*gauss_rules.gauss_even(self.t, self.weights, 3))
        yield Nodes(first.u, first.s, first.weights, np.zeros_like(first.term))
        for count in (2, 3, 4, 6, 8, 12, 16):
            yield self._merged(*gauss_rules.gauss_even(self.t, self.weights, count))
        for count in (3, 6, 12, 20):
            yield self._rule(*gauss_rules.gauss_even(self.t, self.weights, count), 1.1, 1e-7)
        yield self._rule(self.t, self.weights, 1.1, 1e-8)

    @cached_property
    def location(self) -> tuple[LogDensityInterpolant, Transform]:
        """The location's marginal density in a sinh coordinate, and the transform from that."""
        (mode, sd), sinh = self.quadrature.modes(self.t), Sinh(self.likelihood.pooled)

        def log_density(w: Array) -> Array:
            logs = self.log_joint(self.t, sinh.forward(w)[:, None])
            return special.logsumexp(logs, axis=1) + sinh.log_det_jacobian(w)

        step = float(np.median(sd))
        start = np.quantile(sinh.inverse(mode), [0, 1]) + 3 * step * np.array([-1, 1])
        edges = bracket_support(log_density, start, 8 * step, depth=DEPTH)
        curve = fit_log_density(
            log_density, edges, tolerance=self.quadrature.tolerance, depth=DEPTH
        )
        return curve, Chain(sinh, self.likelihood.location)

    def _guess(self, t: Array) -> tuple[Array, Array]:
        likelihood, start = self.likelihood, np.full(len(t), self.likelihood.pooled)
        between = self.transform.forward(t) / len(likelihood.counts) ** 0.5
        return start, likelihood.width(start, np.hypot(likelihood.unit, between))

    def _rule(self, t: Array, weights: Array, step: float, least: float) -> Nodes:
        s, (mode, sd) = self.transform.forward(t), self.quadrature.modes(t)
        sharpness = np.hypot(1, sd / self.likelihood.width(mode, s))
        rule = self.quadrature.inner_rule(t, mode, sd, step / np.maximum(sharpness, 1.33))
        weights = rule.weights * weights[rule.index]
        u, s, weights = (part[weights > least] for part in (rule.u, s[rule.index], weights))
        return Nodes(u, s, weights / weights.sum(), np.arange(len(u)))

    def _merged(self, t: Array, weights: Array) -> Nodes:
        """A rule in which one term stands for all the locations at a spread."""
        rule = self.quadrature.inner_rule(t, *self.quadrature.modes(t), STEP)
        rows = [rule.index == k for k in range(len(t))]
        inner = [gauss_rules.gauss(rule.u[at], rule.weights[at], 3) for at in rows]
        u, parts = np.swapaxes(inner, 0, 1)
        term = np.repeat(np.arange(len(t)), 3)
        return Nodes(
            u.ravel(), self.transform.forward(t)[term], parts.ravel() * weights[term], term
        )
