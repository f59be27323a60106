"""Normalises a density of one variable of which nothing is known but how to evaluate it."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from ...arrays import Array, DataLike, LogDensity
from ...errors import ImproperPosteriorError, InputError, NumericalError
from ...inputs.values import read
from ...numerics.optimize.minimize import local_minima
from ...numerics.quadrature.log_density import LogDensityInterpolant, fit_log_density
from ...numerics.transforms import Bounded, Chain, Sinh, Transform
from .power_law import EXPONENT_ERROR, power_law_exponent
from .scalar import Tabulated

#: The logarithms of the magnitudes that are scanned: 22% apart at the usual ones, sparse beyond.
_LOGS = np.concatenate([np.arange(-300, -30, 10), np.arange(-30, 30, 0.2), np.arange(30, 301, 10)])
#: The highest modes of the scan that are refined, since each costs a search. The probes can still
#: find others.
_MOST_MODES = 12
#: A mode whose log density is this far below the highest (by 1e-26) needs no edge of its own.
_NEGLIGIBLE_MODE = 60
#: A log density larger than this has a rounding error above 1e-4.
_LARGEST_LOG = 1e12
#: The search for a peak's width starts at this many floats, within which the density may be only
#: rounding noise, or at `_LEAST_WIDTH` for a peak at zero, where floats are closer than any width.
_LEAST_WIDTH_IN_FLOATS = 8
_LEAST_WIDTH = 1e-100
#: It doubles the width this many times, a factor of 1e210, and so many in each evaluation.
_DOUBLINGS = 700
_DOUBLINGS_AT_ONCE = 35
#: Where a density stops being defined, it may keep this share of its mass in each unit of the
#: logarithm. With more, the mass beyond might matter, or be infinite.
_MOST_AT_END = 1e-7

#: The table follows the log density this far below its peak: to 1e-74, just past `_REMOTE_TAIL`.
_DEPTH = 170.0
#: The errors in the log density that are tried in turn. Large terms that cancel leave noise in it,
#: which no finer panel would cure.
_TOLERANCES = (1e-10, 1e-8, 1e-6)
#: The interpolant is fitted at most this many times, with new edges wherever the last one missed.
_ATTEMPTS = 4
_MOST_NEW_EDGES = 500
#: The probes cover this much of the coordinate on each side: sinh(10) is 11,000 widths of the peak.
_PROBED = 10
#: A probe may differ from the interpolant by the largest of three relative errors: the loosest of
#: `_TOLERANCES`, a multiple of the interpolant's own estimate, and the rounding of a large log
#: density. Beyond that, it counts only if the normalised densities differ by `_LEAST_MISS`.
_ERROR_MARGIN = 100
_ROUNDING = 1e-12
_LEAST_MISS = 1e-9

#: A moment is settled if the table's remote end, which lies at about this tail area and so many
#: typical distances out, holds at most this share of it.
_REMOTE_TAIL = 1e-70
_DISTANT = 100
_SETTLED = 1e-6
#: A tail's exponent is measured at these shares of the last log tail area: far enough out for a
#: power law to have set in, and clear of the end, where cutting the table off bends the tail.
_MEASURED_SHARES = (0.4, 0.6, 0.8)


def read_support(support: DataLike) -> Bounded:
    """Check a parameter's range."""
    ends = read("support", support, ndim=(1,)).array
    if ends.shape != (2,) or not ends[0] < ends[1]:
        raise InputError(
            f"`support` must be `(lower, upper)`, with -inf or inf for an open end, not {support}."
        )
    return Bounded(float(ends[0]), float(ends[1]))


def normalise(
    log_density: LogDensity, bounds: Bounded, what: str, hints: DataLike = (), probes: int = 2**13
) -> Tabulated:
    """The distribution with this unnormalised log density, which is NaN where it is undefined.

    The range is scanned at every magnitude, and at the `hints`. The interpolant is then checked at
    this many other points. A feature that lies between two of those can be missed: near the peak,
    one narrower than 20 / `probes` of its width. `what` names the density in errors.
    """

    def over_coordinate(u: Array) -> Array:
        with np.errstate(all="ignore"):
            values = log_density(bounds.forward(u).ravel()).reshape(u.shape)
            values = values + bounds.log_det_jacobian(u)
        return np.where(values == np.inf, np.nan, values)

    def negative_logp(u: Array) -> Array:
        return -_defined(over_coordinate(u))

    scan = _scan(bounds, np.asarray(hints, dtype=float))
    logp = over_coordinate(scan)
    if not np.isfinite(logp).any():
        raise NumericalError(
            f"{what} is zero or undefined at every value tried. Check the data, and give the "
            "parameter's range as `support`."
        )
    modes, minima = local_minima(negative_logp, scan, -_defined(logp), most=_MOST_MODES)
    peak = -minima.min()
    if not abs(peak) < _LARGEST_LOG:
        raise ImproperPosteriorError(
            f"{what} is improper, or its logarithm is too large for double precision. Check the "
            "model, and centre the data."
        )
    modes = modes[np.argsort(minima)][np.sort(minima) < _NEGLIGIBLE_MODE - peak]
    width = _width(negative_logp, modes[0], bounds)
    _require_ends(scan, logp, np.log(width) + peak, bounds, what)

    transform = Chain(Sinh(float(modes[0]), width), bounds)
    steps = np.arange(np.ceil(transform.limits[0]), transform.limits[1])
    edges = np.union1d([*steps, *transform.limits], transform.inverse(bounds.forward(modes[1:])))
    curve = _probed_interpolant(log_density, transform, edges, probes, what)
    moments, diverges = _moments(curve, transform)
    return Tabulated(curve, transform, moments, diverges=diverges)


def _probed_interpolant(
    log_density: LogDensity, transform: Transform, edges: Array, probes: int, what: str
) -> LogDensityInterpolant:
    """An interpolant in the coordinate of `transform`, which agrees with the density at probes."""

    def over_transformed(t: Array) -> Array:
        x = transform.forward(t)
        with np.errstate(all="ignore"):
            values = log_density(x) + transform.log_det_jacobian(t)
        return np.where(values == np.inf, -np.inf, _defined(values))

    ends = np.clip([-_PROBED, _PROBED], *transform.limits)
    for attempt in range(1, _ATTEMPTS + 1):
        curve = _interpolant(over_transformed, edges, transform, what)
        # An irrational offset keeps the probes off the nodes, and off the earlier probes.
        offset = attempt * 2**0.5 % 1
        t = np.interp((np.arange(probes) + offset) / probes, [0, 1], ends)
        missed = _missed(curve, t, over_transformed(t))
        if not len(missed):
            return curve
        edges = np.union1d(edges, missed)
    raise NumericalError(f"{what} is too rough to integrate: each check finds new features in it.")


def _interpolant(
    log_density: LogDensity, edges: Array, transform: Transform, what: str
) -> LogDensityInterpolant:
    values = log_density(edges)
    alive = np.flatnonzero(values > values.max() - _DEPTH)
    edges = edges[max(alive[0] - 1, 0) : alive[-1] + 2]
    for tolerance in _TOLERANCES:
        with suppress(NumericalError):
            return fit_log_density(
                log_density,
                edges,
                tolerance=tolerance,
                depth=_DEPTH,
                resolution=transform.resolution,
            )
    raise NumericalError(f"{what} is too rough to integrate in double precision.")


def _missed(curve: LogDensityInterpolant, t: Array, values: Array) -> Array:
    """The points at which the interpolant is wrong by enough to matter, or the worst of them."""
    with np.errstate(over="ignore"):
        actual = np.exp(values - curve.log_normalizer)
        fitted = np.exp(curve.log_density(t))
    noise = max(_TOLERANCES[-1], _ERROR_MARGIN * curve.error, _ROUNDING * abs(curve.peak))
    error = np.abs(actual - fitted) - noise * fitted
    worst = np.argsort(error)[-_MOST_NEW_EDGES:]
    return t[worst[error[worst] > _LEAST_MISS]]


def _defined(values: Array) -> Array:
    return np.where(np.isnan(values), -np.inf, values)


def _scan(bounds: Bounded, hints: Array) -> Array:
    scan = np.concatenate([-np.exp(_LOGS), [0], np.exp(_LOGS)]) if bounds.whole_line else _LOGS
    return np.unique(
        np.clip(np.append(scan, bounds.inverse(np.clip(hints, *bounds.support))), *bounds.limits)
    )


def _width(negative_logp: Callable[[Array], Array], peak: float, bounds: Bounded) -> float:
    """How far from the peak, on its wider side, the log density has first fallen by a half."""
    least = max(_LEAST_WIDTH_IN_FLOATS * np.spacing(abs(peak)), _LEAST_WIDTH)
    for start in range(0, _DOUBLINGS, _DOUBLINGS_AT_ONCE):
        steps = least * 2.0 ** np.arange(start, start + _DOUBLINGS_AT_ONCE)
        sides = np.clip(peak + np.multiply.outer([-1, 1], steps), *bounds.limits)
        fallen = negative_logp(sides) > negative_logp(np.array([peak])) + 0.5
        fallen |= np.isin(sides, bounds.limits)
        if fallen.all(axis=0).any():
            return float(steps[fallen.all(axis=0).argmax()])
    return float(steps[-1])


def _require_ends(
    scan: Array, logp: Array, log_normalizer: float, bounds: Bounded, what: str
) -> None:
    """Refuse a density that has not died away where the scan stops, or where it is undefined."""
    # The log of the mass in each unit of the logarithm.
    masses = logp + (np.log(np.abs(scan) + 1e-300) if bounds.whole_line else 0)
    undefined = np.pad(np.isnan(masses), 1, constant_values=True)
    alive = (undefined[:-2] | undefined[2:]) & (masses > log_normalizer + np.log(_MOST_AT_END))
    if alive.any():
        at = float(bounds.forward(scan[alive][np.argmax(masses[alive])]))
        raise ImproperPosteriorError(
            f"{what} is improper, or undefined where it still has mass: it has not died away at "
            f"{at:.3g}. Give more data or a proper prior, and check `support`."
        )


def _moments(curve: LogDensityInterpolant, transform: Transform) -> tuple[int, bool]:
    """How many of the first two moments settle within the table, and whether the next diverges."""
    nodes, weights = curve.rule()
    distance = np.abs(transform.forward(nodes) - transform.forward(np.zeros(1)))
    outwards = [slice(None, None, -1), slice(None)]
    open_sides = [
        side for side, end in zip(outwards, transform.support, strict=True) if np.isinf(end)
    ]
    for power in (1, 2):
        with np.errstate(over="ignore"):
            size = weights @ distance**power
        exponents = [
            _tail_exponent(distance[side], weights[side], power, size) for side in open_sides
        ]
        if not np.all(np.isposinf(exponents)):
            return power - 1, any(exponent < power + EXPONENT_ERROR for exponent in exponents)
    return 2, True


@np.errstate(all="ignore")
def _tail_exponent(distance: Array, weights: Array, power: int, size: float) -> float:
    """For nodes that run outwards, the α of a tail P(X > x) ∝ x^−α that unsettles this moment.

    It is infinite if the tail leaves the moment, of this size, settled; NaN if it is no power law.
    """
    log_tails = np.log(np.cumsum(weights[::-1])[::-1])
    # A table ends at a tiny tail, or sooner if the range of a double ends first.
    end = max(log_tails[-1], np.log(_REMOTE_TAIL))
    near, middle, far = (int(np.sum(log_tails > share * end)) for share in _MEASURED_SHARES)
    # The mean of a square root is finite even where the mean is not.
    typical = (weights @ np.sqrt(distance)) ** 2
    is_distant = distance[far:].max(initial=0) > _DISTANT * typical
    if not is_distant or weights[far:] @ distance[far:] ** power <= _SETTLED * size < np.inf:
        return np.inf
    at = [near, middle, far]
    return power_law_exponent(np.log(distance[at]), log_tails[at], EXPONENT_ERROR)
