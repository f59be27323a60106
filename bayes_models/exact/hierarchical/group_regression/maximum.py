"""Newton's method for the coefficients and the squared spread, by finite differences."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from ....arrays import Array, slices
from ....errors import NumericalError
from ....numerics.optimize.newton import NewtonStep, damped_newton
from .model import Regression

#: Up to this many groups, the spread's whole range is searched with the coefficients refitted.
FEW_GROUPS = 600

#: The finite differences' step, as a fraction of the width over which a group's likelihood changes.
#: Its square sets their truncation error, 1e-5, and divides the rounding error of a curvature.
_STEP = 0.003
#: The stencil's offsets in eta (first row) and in s² (second row), in steps.
_STENCIL = np.array([[0, 1, -1, 0, 0, 1, -1], [0, 0, 0, 1, -1, 1, -1]])[:, :, None]
#: The stencil's centre is at least this many steps above zero, so that every s² on it is positive.
_LEAST_CENTRE = 1.01
#: The least eigenvalue of a curvature with a unit diagonal. Smaller ones are lost in its rounding.
_LEAST_EIGENVALUE = 1e-12

# The next four are Newton decrements: squared distances to the maximum, in standard errors.
#: At this one the maximum has been reached.
_TOLERANCE = 1e-13
#: A step so short needs no test, which rounding could fail. It about squares the decrement.
_LAST_STEP_BELOW = 1e-7
#: Within 0.03 standard errors, a step that goes downhill is put down to the finite differences.
_NOISE_BELOW = 1e-3
#: Heavy tails can leave a ridge that is all but level, and any point on it will do.
_LEVEL_RIDGE = 1e-2
#: A step moves no group's eta by more than this many of the model's scales, since the quadratic
#: model fails further away.
_LONGEST_STEP = 3
#: Newton's method converges in far fewer steps than this, unless the data are degenerate.
_MOST_STEPS = 200

#: Rounds of reweighted least squares in the first guess, which need not converge.
_REWEIGHTINGS = 4
#: That guess halves a group's weight at a residual of this many times (1 + the median residual).
_OUTLIER_RESIDUAL = 3
#: The least spread on the grid, as a fraction of the smallest that the data or the prior resolve.
_LEAST_SPREAD = 0.05
#: The grid's step in log(s). It about doubles s², and no group's likelihood changes shape faster.
_LOG_SPREAD_STEP = 0.35
#: The profile stops this many nats below its best value. No maximum is sought beyond that.
_PROFILE_DEPTH = 1000
#: A peak of the profile is refined if it is within this many nats of the highest, since the grid
#: may have missed its top.
_PEAK_MARGIN = 10
#: With many groups, the starting spread is chosen on a sample of about this many.
_SAMPLED_GROUPS = 2000


@dataclass(frozen=True, eq=False)
class Expansion:
    """A log density to second order about `point`, which holds the coefficients and then s².

    `groups` has a column for each fitted group: its value, and its derivatives in eta, s², eta
    twice, both, and s² twice.
    """

    point: Array
    value: float
    gradient: Array
    curvature: Array
    groups: Array

    @property
    def b(self) -> Array:
        return self.point[:-1]

    @property
    def s(self) -> float:
        return float(np.sqrt(self.point[-1]))

    def root(self) -> Array:
        """A Cholesky factor of the coefficients' covariance, at this spread."""
        return np.linalg.cholesky(inverse(self.curvature[:-1, :-1]))

    def integrated(self) -> float:
        """Laplace's approximation with the coefficients integrated out, but for a constant."""
        return self.value + float(np.log(np.diag(self.root())).sum())


def expand(model: Regression, point: Array, prior: bool) -> Expansion:
    """The log-likelihood about this point, or with `prior` the log posterior."""
    s = float(np.sqrt(point[-1]))
    design = model.design[model.rows]
    eta = design @ point[:-1]
    groups = np.empty((6, len(design)))
    for at in slices(len(eta), 2**11 // model.terms_per_node):
        rows = model.rows[at]
        function = partial(model.log_likelihood, rows=rows)
        groups[:, at] = _derivatives(function, eta[at], s, *model.widths(eta[at], s, rows))
    totals = summed(groups, design)
    if prior:
        location = model.located[None]
        extra = _derivatives(model.log_prior, location @ point[:-1], s, *model.prior_widths(s))
        totals = tuple(map(np.add, totals, summed(extra, location)))
    return Expansion(point, float(totals[0]), totals[1], totals[2], groups)


def summed(groups: Array, design: Array) -> tuple[Array, ...]:
    """The value, gradient and curvature of some groups together."""
    value, by_eta, by_v, eta_twice, both, v_twice = groups
    cross = (both @ design)[None]
    hessian = np.block([[design.T * eta_twice @ design, cross.T], [cross, v_twice.sum()]])
    return value.sum(), np.append(by_eta @ design, by_v.sum()), -hessian


def _derivatives(
    function: Callable[[Array, Array], Array],
    eta: Array,
    s: float,
    eta_width: Array | float,
    v_width: Array | float,
) -> Array:
    """The six rows of `Expansion.groups`, by central differences in eta and in v = s²."""
    h = _STEP * eta_width
    k = _STEP * v_width
    # Near v = 0 the stencil moves up, and the expansion is then carried back.
    centre = np.maximum(s**2, _LEAST_CENTRE * k)
    back = s**2 - centre
    here, right, left, up, down, up_right, down_left = np.broadcast_to(
        function(eta + h * _STENCIL[0], np.sqrt(centre + k * _STENCIL[1])), (7, len(eta))
    )
    across = right + left - 2 * here
    along = up + down - 2 * here
    both = (up_right + down_left - 2 * here - across - along) / (2 * h * k)
    v_twice = along / k / k
    by_v = (up - down) / (2 * k)
    value = here + back * (by_v + back * v_twice / 2)
    by_eta = (right - left) / (2 * h) + back * both
    return np.array([value, by_eta, by_v + back * v_twice, across / h**2, both, v_twice])


def inverse(curvature: Array) -> Array:
    """The inverse, with any direction that curves upwards taken to curve as much downwards."""
    scale = np.sqrt(np.abs(np.diag(curvature))) + 1e-140
    values, axes = np.linalg.eigh(curvature / scale / scale[:, None])
    axes /= scale[:, None]
    return axes / np.maximum(np.abs(values), _LEAST_EIGENVALUE) @ axes.T


def climb(model: Regression, point: Array, *, prior: bool, spread: bool) -> Expansion:
    """The nearest maximum over the coefficients, and with `spread` over that too."""
    found = damped_newton(
        _RegressionPoint(model, expand(model, point, prior), prior, spread),
        tolerance=_TOLERANCE,
        most_steps=_MOST_STEPS,
        last_step_below=_LAST_STEP_BELOW,
        noise_below=_NOISE_BELOW,
    )
    if found.converged or (model.tails and found.decrement < _LEVEL_RIDGE):
        return found.iterate.expansion
    raise NumericalError("The regression could not be fitted. Check for extreme values.")


@dataclass(frozen=True, eq=False)
class _RegressionPoint:
    """A point of that search."""

    model: Regression
    expansion: Expansion
    with_prior: bool
    moves_spread: bool

    @property
    def value(self) -> float:
        return self.expansion.value

    def newton_step(self) -> NewtonStep:
        step = _bounded_step(self.expansion, self.moves_spread)
        largest_move = np.abs(self.model.design @ step[:-1]).max()
        shortened = step / max(largest_move / (_LONGEST_STEP * self.model.scale), 1)
        return NewtonStep(shortened, float(self.expansion.gradient @ step))

    def moved(self, change: Array) -> Self:
        point = self.expansion.point + change
        return replace(self, expansion=expand(self.model, point, self.with_prior))


def _bounded_step(here: Expansion, moves_spread: bool) -> Array:
    """Newton's step, in which s² stops at zero.

    The coefficients are eliminated first. What is left for s² is the slope and the curvature of
    its profile, and the coefficients then follow its change.
    """
    covariance = inverse(here.curvature[:-1, :-1])
    cross = here.curvature[:-1, -1]
    at_fixed_spread = covariance @ here.gradient[:-1]
    per_unit_change = -covariance @ cross
    change = 0.0
    if moves_spread:
        slope = here.gradient[-1] + per_unit_change @ here.gradient[:-1]
        curvature = abs(here.curvature[-1, -1] + per_unit_change @ cross)
        change = max(slope / max(curvature, 1e-300), -here.point[-1])
    return np.append(at_fixed_spread + change * per_unit_change, change)


def first_guess(model: Regression, s: float) -> Array:
    """Weighted least squares on the raw estimates, then a few steps that discount outliers."""
    if model.start is not None:
        return model.start
    design = model.design[model.rows]
    raw = model.raw()
    widths = model.widths(raw, s, model.rows)[0]
    scale = widths
    for _ in range(_REWEIGHTINGS):
        b = np.linalg.lstsq(design / scale[:, None], raw / scale)[0]
        residuals = (raw - design @ b) / widths
        outlying = _OUTLIER_RESIDUAL + _OUTLIER_RESIDUAL * np.median(np.abs(residuals))
        scale = widths * np.sqrt(1 + (residuals / outlying) ** 2)
    return b


def log_spreads(model: Regression) -> Array:
    """A grid, from a spread that the data cannot tell from zero to one beyond every mode."""
    variances = model.widths(model.raw(), 0, model.rows)[1]
    least = _LEAST_SPREAD * min(np.sum(1 / variances) ** -0.5, np.sqrt(model.prior_widths(0)[1]))
    return np.arange(np.log(least), np.log(model.reach) + _LOG_SPREAD_STEP, _LOG_SPREAD_STEP)


def profile(model: Regression, *, prior: bool) -> list[Expansion]:
    """The best coefficients at each spread of a grid, in rising order."""
    grid = np.exp(log_spreads(model))
    b = first_guess(model, grid[-1])
    fits = []
    # From the top, where the likelihood is nearly a quadratic in the coefficients.
    for s in grid[::-1]:
        fits.append(climb(model, np.append(b, s**2), prior=prior, spread=False))
        b = fits[-1].b
        if fits[-1].value < max(fit.value for fit in fits) - _PROFILE_DEPTH:
            break
    return fits[::-1]


def maximum(model: Regression, *, prior: bool = False) -> Expansion:
    """The global maximum, whose spread may be zero."""
    if len(model.rows) > FEW_GROUPS:
        return climb(model, _rough_maximum(model), prior=prior, spread=True)
    fits = profile(model, prior=prior)
    values = np.array([-np.inf, *(fit.value for fit in fits), -np.inf])
    peaks = np.flatnonzero((values[1:-1] >= values[:-2]) & (values[1:-1] >= values[2:]))
    peaks = peaks[values[peaks + 1] > values.max() - _PEAK_MARGIN]
    found = [climb(model, fits[at].point, prior=prior, spread=True) for at in peaks]
    return max(found, key=lambda fit: fit.value)


def _rough_maximum(model: Regression) -> Array:
    """The best spread for a sample of the groups, about a first guess of the coefficients."""
    rows = model.rows[:: max(len(model.rows) // _SAMPLED_GROUPS, 1)]
    grid = np.exp(log_spreads(model))
    s = 0.0
    # The guess's weights depend on the spread, so it is made again with the first spread found.
    for _ in range(2):
        b = first_guess(model, s)
        eta = model.design[rows] @ b
        values = [model.log_likelihood(eta, np.array(spread), rows).sum() for spread in grid]
        s = grid[np.argmax(values)]
    return np.append(b, s**2)


def log_likelihoods(model: Regression, b: Array, s: Array, rows: Array, weights: Array) -> Array:
    """A weighted sum over some groups, at each of many points."""
    result = np.zeros(len(s))
    cells = 2**15 // model.terms_per_node
    for part in slices(len(rows), cells):
        design = model.design[rows[part]].T
        for at in slices(len(s), cells // design.shape[1]):
            terms = model.log_likelihood(b[at] @ design, s[at, None], rows[part])
            result[at] += terms @ weights[part]
    return result
