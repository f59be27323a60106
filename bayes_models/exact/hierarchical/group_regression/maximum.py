"""Newton's method for the coefficients and the squared spread, by finite differences."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ....arrays import Array, blocks
from ....errors import NumericalError
from .model import Regression

#: Up to this many groups, the spread's whole range is searched with the coefficients refitted.
FEW_GROUPS = 600

_STEP = 0.003
_STENCIL = np.array([[0, 1, -1, 0, 0, 1, -1], [0, 0, 0, 1, -1, 1, -1]])[:, :, None]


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
    s, design = float(np.sqrt(point[-1])), model.design[model.rows]
    eta, groups = design @ point[:-1], np.empty((6, len(design)))
    for at in blocks(len(eta), 2**11 // model.terms_per_node):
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
    h, k = _STEP * eta_width, _STEP * v_width
    # The stencil moves off zero, and the expansion is carried back.
    centre = np.maximum(s**2, 1.01 * k)
    here, right, left, up, down, far, near = np.broadcast_to(
        function(eta + h * _STENCIL[0], np.sqrt(centre + k * _STENCIL[1])), (7, len(eta))
    )
    across, along, back = right + left - 2 * here, up + down - 2 * here, s**2 - centre
    both, v_twice = (far + near - 2 * here - across - along) / (2 * h * k), along / k / k
    by_v = (up - down) / (2 * k)
    value = here + back * (by_v + back * v_twice / 2)
    by_eta = (right - left) / (2 * h) + back * both
    return np.array([value, by_eta, by_v + back * v_twice, across / h**2, both, v_twice])


def inverse(curvature: Array) -> Array:
    """The inverse, with any direction that curves upwards taken to curve as much downwards."""
    scale = np.sqrt(np.abs(np.diag(curvature))) + 1e-140
    values, axes = np.linalg.eigh(curvature / scale / scale[:, None])
    axes /= scale[:, None]
    return axes / np.maximum(np.abs(values), 1e-12) @ axes.T


def climb(model: Regression, point: Array, *, prior: bool, spread: bool) -> Expansion:
    """The nearest maximum over the coefficients, and with `spread` over that too."""
    here = expand(model, point, prior)
    for _ in range(200):
        step = _newton_step(here, spread)
        gain = here.gradient @ step
        if gain < 1e-13:
            return here
        step /= max(np.abs(model.design @ step[:-1]).max() / (3 * model.scale), 1)
        trial = expand(model, here.point + step, prior)
        # A step so short needs no test, which rounding could fail.
        if gain < 1e-7 or (gain < 1e-3 and trial.value < here.value):
            return trial
        for _ in range(30):
            if trial.value >= here.value:
                break
            step /= 2
            trial = expand(model, here.point + step, prior)
        here = trial
    # Heavy tails can leave a ridge that is all but level, and any point on it will do.
    if model.tails and gain < 1e-2:
        return here
    raise NumericalError("The regression could not be fitted. Check for extreme values.")


def _newton_step(here: Expansion, spread: bool) -> Array:
    covariance, cross = inverse(here.curvature[:-1, :-1]), here.curvature[:-1, -1]
    direct, following, change = covariance @ here.gradient[:-1], -covariance @ cross, 0.0
    if spread:
        slope = here.gradient[-1] + following @ here.gradient[:-1]
        curvature = abs(here.curvature[-1, -1] + following @ cross)
        change = max(slope / max(curvature, 1e-300), -here.point[-1])
    return np.append(direct + change * following, change)


def first_guess(model: Regression, s: float) -> Array:
    """Weighted least squares on the raw estimates, then a few steps that discount outliers."""
    if model.start is not None:
        return model.start
    design, raw = model.design[model.rows], model.raw()
    widths = scale = model.widths(raw, s, model.rows)[0]
    for _ in range(4):
        b = np.linalg.lstsq(design / scale[:, None], raw / scale)[0]
        residuals = (raw - design @ b) / widths
        scale = widths * np.sqrt(1 + (residuals / (3 + 3 * np.median(np.abs(residuals)))) ** 2)
    return b


def log_spreads(model: Regression) -> Array:
    """A grid, from a spread that the data cannot tell from zero to one beyond every mode."""
    variances = model.widths(model.raw(), 0, model.rows)[1]
    least = 0.05 * min(np.sum(1 / variances) ** -0.5, np.sqrt(model.prior_widths(0)[1]))
    return np.arange(np.log(least), np.log(model.reach) + 0.35, 0.35)


def profile(model: Regression, *, prior: bool) -> list[Expansion]:
    """The best coefficients at each spread of a grid, in rising order."""
    grid = np.exp(log_spreads(model))
    fits, b = [], first_guess(model, grid[-1])
    # From the top, where the likelihood is nearly a quadratic in the coefficients.
    for s in grid[::-1]:
        fits.append(climb(model, np.append(b, s**2), prior=prior, spread=False))
        b = fits[-1].b
        if fits[-1].value < max(fit.value for fit in fits) - 1000:
            break
    return fits[::-1]


def maximum(model: Regression, *, prior: bool = False) -> Expansion:
    """The global maximum, whose spread may be zero."""
    if len(model.rows) > FEW_GROUPS:
        return climb(model, _rough_maximum(model), prior=prior, spread=True)
    fits = profile(model, prior=prior)
    values = np.array([-np.inf, *(fit.value for fit in fits), -np.inf])
    peaks = np.flatnonzero((values[1:-1] >= values[:-2]) & (values[1:-1] >= values[2:]))
    peaks = peaks[values[peaks + 1] > values.max() - 10]
    found = [climb(model, fits[at].point, prior=prior, spread=True) for at in peaks]
    return max(found, key=lambda fit: fit.value)


def _rough_maximum(model: Regression) -> Array:
    """The best spread for a sample of the groups, about a first guess of the coefficients."""
    rows, grid, s = model.rows[:: max(len(model.rows) // 2000, 1)], np.exp(log_spreads(model)), 0.0
    for _ in range(2):
        eta = model.design[rows] @ (b := first_guess(model, s))
        s = grid[np.argmax([model.log_likelihood(eta, np.array(s), rows).sum() for s in grid])]
    return np.append(b, s**2)


def log_likelihoods(model: Regression, b: Array, s: Array, rows: Array, weights: Array) -> Array:
    """A weighted sum over some groups, at each of many points."""
    result, cells = np.zeros(len(s)), 2**15 // model.terms_per_node
    for part in blocks(len(rows), cells):
        design = model.design[rows[part]].T
        for at in blocks(len(s), cells // design.shape[1]):
            result[at] += (
                model.log_likelihood(b[at] @ design, s[at, None], rows[part]) @ weights[part]
            )
    return result
