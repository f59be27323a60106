"""Nested quadrature over two hyperparameters, which keeps its relative accuracy in far tails.

Given the outer coordinate t, the inner one u must have a single mode. The trapezoid rule on a sinh
scale about that mode converges geometrically, even into a long tail. The logarithm of the
resulting marginal density of t is then interpolated, as in `log_density`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.interpolate import RectBivariateSpline
from scipy.optimize.elementwise import find_root
from scipy.special import ndtr

from ...arrays import Array
from ...errors import NumericalError
from ..optimize.minimize import find_mode
from ..transforms import Sinh
from .log_density import LogDensityInterpolant, bracket_support, fit_log_density

#: How far below its mode the inner log density is followed. exp(−36) is a double's precision.
INNER_DEPTH = 36.0
#: The first step of the inner rule, in sds. For a density that is nearly normal, even twice and
#: three times this step are accurate, so that `unsettled` accepts the first rule.
STEP = 0.3

#: The inner nodes are u = mode + 3 sd · sinh(w), so they are almost even within three sds.
_STRETCH = 3.0
#: The first reach in w. It is 8.8 sds, where a normal log density has fallen by `INNER_DEPTH`.
_FIRST_REACH = 1.8
#: The factor by which a reach that falls short is extended.
_REACH_GROWTH = 1.2
#: A rule that has not settled with 2¹¹ times its first nodes is not converging geometrically.
_MOST_RULES = 12
#: An error that is extrapolated from coarser steps must be this many times below the tolerance.
_EXTRAPOLATION_MARGIN = 100
#: The interpolation of a conditional density starts from points at these sds from its mode.
_FIRST_EDGES = np.array([-3, 0, 3])

#: The error allowed in the table's conditional CDF. It would take 1e10 draws to show one so small.
_TABLE_TOLERANCE = 1e-5
#: The standard normal quantiles between which the conditional quantiles are tabulated. A draw
#: falls outside them once in 4e11.
_Z_RANGE = (-7.0, 7.0)
#: The normal scores of the table's first columns, and of its first rows under the marginal of t.
_FIRST_Z = np.linspace(*_Z_RANGE, 225)
_FIRST_T_SCORES = np.linspace(-6.5, 6.5, 27)
#: Quantiles of t crowd together at a lower bound, which would make the spline ill-conditioned. So
#: those this many times closer to the bound than their median are left out, but for the first.
_CROWDED = 50
#: The most rows or columns of the table. Each row costs a quadrature.
_MOST_KNOTS = 1000
#: The table is inverted to this normal score, which adds nothing to its own error.
_SCORE_TOLERANCE = 1e-9


@dataclass(frozen=True, eq=False)
class InnerRule:
    """Trapezoid rules end to end: the nodes, the logs of their terms, and the index of their t."""

    u: Array
    log_terms: Array
    index: Array

    @cached_property
    def log_integrals(self) -> Array:
        firsts = np.flatnonzero(np.diff(self.index, prepend=-1))
        return np.logaddexp.reduceat(self.log_terms, firsts)

    @cached_property
    def weights(self) -> Array:
        """These sum to one for each t."""
        return np.exp(self.log_terms - self.log_integrals[self.index])

    def unsettled(self, tolerance: float) -> Array:
        """Which rules need a finer step, judged from the errors that coarser steps would make."""
        # Convergence is geometric: at k times the step, the error is about C · exp(−a / k). So the
        # error at k = 1 follows from those at k = 2 and 4, and again from those at k = 3 and 6.
        by_2, by_3, by_4, by_6 = (self._coarse_error(k) + 1e-300 for k in (2, 3, 4, 6))
        error = np.maximum(
            by_2 * np.minimum(by_2 / by_4, 1) ** 2, by_3 * np.minimum(by_3 / by_6, 1) ** 4
        )
        # Below the tolerance, a coarse rule's error may be no more than rounding noise.
        return (error > tolerance / _EXTRAPOLATION_MARGIN) & (np.maximum(by_2, by_3) > tolerance)

    def _coarse_error(self, factor: int) -> Array:
        """The relative error of each rule at `factor` times its step, wherever its nodes lie.

        By Poisson's summation formula, that is about the size of the Fourier coefficient of the
        weights at a period of `factor` nodes.
        """
        wave = self.weights * np.exp(2j * np.pi * (np.arange(len(self.u)) % factor) / factor)
        return np.hypot(np.bincount(self.index, wave.real), np.bincount(self.index, wave.imag))


@dataclass(frozen=True, eq=False)
class NestedQuadrature:
    """The density ∝ exp(`log_joint(t, u)`), to within `tolerance` in its logarithm.

    `guess(t)` gives a rough mode and sd of u. Conditional densities are tabulated in
    arcsinh(u − `centre`), which shortens their tails.
    """

    log_joint: Callable[[Array, Array], Array]
    guess: Callable[[Array], tuple[Array, Array]]
    tolerance: float
    centre: float = 0.0

    def modes(self, t: Array) -> tuple[Array, Array]:
        """The mode and the sd of u, given each t."""
        return find_mode(partial(self.log_joint, t), *self.guess(t))

    def inner_rule(self, t: Array, mode: Array, sd: Array, step: Array | float) -> InnerRule:
        """A rule for u given each t, whose `step` near the mode is in sds."""
        scale = _STRETCH * sd
        reach = self._reach(t, mode, scale)
        steps = np.broadcast_to(step / _STRETCH, t.shape)
        below, above = np.ceil(reach / steps).astype(int)
        index = np.repeat(np.arange(len(t)), below + above + 1)
        middles = np.cumsum(below + above + 1) - above - 1
        w = (np.arange(len(index)) - middles[index]) * steps[index]
        u = mode[index] + scale[index] * np.sinh(w)
        log_widths = np.log((scale * steps)[index] * np.cosh(w))
        return InnerRule(u, self.log_joint(t[index], u) + log_widths, index)

    def _reach(self, t: Array, mode: Array, scale: Array) -> Array:
        """How far in w the rule must go below and above each mode, as a `(side, t)` array."""
        floor = self.log_joint(t, mode) - INNER_DEPTH
        sides = np.array([[-1], [1]])
        reach = np.full((2, len(t)), _FIRST_REACH)
        while True:
            at_ends = self.log_joint(t, mode + sides * scale * np.sinh(reach))
            # The nodes' spacing grows like exp(w), and their terms with it.
            short = at_ends + reach - _FIRST_REACH > floor
            if not short.any():
                return reach
            reach[short] *= _REACH_GROWTH

    def log_marginal(self, t: Array) -> Array:
        """The unnormalised log density of t. Each inner step is halved until its rule settles."""
        mode, sd = self.modes(t)
        result = np.empty(len(t))
        left = np.arange(len(t))
        for halvings in range(_MOST_RULES):
            rule = self.inner_rule(t[left], mode[left], sd[left], STEP / 2**halvings)
            result[left] = rule.log_integrals
            left = left[rule.unsettled(self.tolerance)]
            if not len(left):
                return result
        raise NumericalError("The posterior could not be integrated. Check for extreme values.")

    def conditionals(self, t: Array) -> list[LogDensityInterpolant]:
        """The density of v = arcsinh(u − centre), given each t."""
        sinh = Sinh(self.centre)
        curves = []

        def log_density(t: Array, v: Array) -> Array:
            return self.log_joint(t, sinh.forward(v)) + sinh.log_det_jacobian(v)

        for value, mode, sd in zip(t, *self.modes(t), strict=True):
            logp = partial(log_density, value)
            start = sinh.inverse(mode + sd * _FIRST_EDGES)
            edges = bracket_support(logp, start, np.ptp(start), depth=INNER_DEPTH)
            curves.append(fit_log_density(logp, edges, tolerance=self.tolerance, depth=INNER_DEPTH))
        return curves


@dataclass(frozen=True, eq=False)
class InnerDistribution:
    """The distribution of u given t, for many draws of t from its `marginal`.

    A quadrature for every draw would take too long, so a table is refined until its CDF is right
    to 1e-5. It holds quantiles rather than CDFs, because they stay smooth along a thin ridge.
    """

    quadrature: NestedQuadrature
    marginal: LogDensityInterpolant

    def quantile(self, t: Array, z: Array) -> Array:
        """The quantiles at the probabilities Φ(z). Beyond the table, its edge is used."""
        return self._transform.forward(self._table.ev(t, z))

    def cdf(self, t: Array, u: Array) -> Array:
        v = np.clip(self._transform.inverse(u), *(self._table.ev(t, end) for end in _Z_RANGE))
        root = find_root(
            lambda z, t, v: self._table.ev(t, z) - v,
            _Z_RANGE,
            args=(t, v),
            tolerances={"xatol": _SCORE_TOLERANCE},
        )
        return ndtr(root.x)

    @property
    def _transform(self) -> Sinh:
        return Sinh(self.quadrature.centre)

    @cached_property
    def _table(self) -> RectBivariateSpline:
        """The quantiles of v by t and z. A midpoint at which they are wrong becomes a knot."""
        t = self.marginal.at_scores(_FIRST_T_SCORES)
        above = t - self.marginal.edges[0]
        t = np.union1d(t[0], t[above > np.median(above) / _CROWDED])
        z = _FIRST_Z
        curves: dict[float, LogDensityInterpolant] = {}
        rows: dict[float, Array] = {}
        while len(t) < _MOST_KNOTS and len(z) < _MOST_KNOTS:
            t_between, z_between = (t[:-1] + t[1:]) / 2, (z[:-1] + z[1:]) / 2
            new = np.setdiff1d(np.append(t, t_between), list(curves))
            curves |= zip(new, self.quadrature.conditionals(new), strict=True)
            rows |= {at: curves[at].at_scores(z) for at in t if len(rows.get(at, ())) != len(z)}
            table = RectBivariateSpline(t, z, [rows[at] for at in t], kx=5, ky=5)
            more_t = t_between[self._wrong(table, curves, t_between, z).any(axis=1)]
            more_z = z_between[self._wrong(table, curves, t, z_between).any(axis=0)]
            if not len(more_t) + len(more_z):
                return table
            t, z = np.union1d(t, more_t), np.union1d(z, more_z)
        raise NumericalError("The joint posterior could not be tabulated accurately.")

    def _wrong(
        self,
        table: RectBivariateSpline,
        curves: dict[float, LogDensityInterpolant],
        t: Array,
        z: Array,
    ) -> Array:
        """Where on this `(t, z)` grid the table's quantile misses its probability."""
        found = [curves[at].tail(v, upper=False) for at, v in zip(t, table(t, z), strict=True)]
        return ~(np.abs(found - ndtr(z)) <= _TABLE_TOLERANCE + self.quadrature.tolerance)
