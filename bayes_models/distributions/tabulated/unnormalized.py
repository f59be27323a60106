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
from .scalar import Tabulated

_DEPTH = 170.0
#: A moment is settled if the table's remote end, which lies at about this tail area and so many
#: typical distances out, holds at most this share of it.
_REMOTE_TAIL = 1e-70
_DISTANT = 100
_SETTLED = 1e-6
#: About how well the exponent of a power-law tail is measured.
_EXPONENT_ERROR = 0.005
_LOGS = np.concatenate([np.arange(-300, -30, 10), np.arange(-30, 30, 0.2), np.arange(30, 301, 10)])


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
    modes, minima = local_minima(negative_logp, scan, -_defined(logp), most=12)
    if not abs(minima.min()) < 1e12:
        raise ImproperPosteriorError(
            f"{what} is improper, or its logarithm is too large for double precision. Check the "
            "model, and centre the data."
        )
    modes = modes[np.argsort(minima)][np.sort(minima) < minima.min() + 60]
    width = _width(negative_logp, modes[0], bounds)
    transform = Chain(Sinh(float(modes[0]), width), bounds)

    def over_transformed(t: Array) -> Array:
        x = transform.forward(t)
        with np.errstate(all="ignore"):
            values = log_density(x) + transform.log_det_jacobian(t)
        return np.where(values == np.inf, -np.inf, _defined(values))

    # Mass for each unit of the logarithm, which must die away wherever the scan stops.
    masses = logp + (np.log(np.abs(scan) + 1e-300) if bounds.whole_line else 0)
    _require_ends(scan, masses, np.log(width) - minima.min(), bounds, what)

    steps = np.arange(np.ceil(transform.limits[0]), transform.limits[1])
    edges = np.union1d([*steps, *transform.limits], transform.inverse(bounds.forward(modes[1:])))
    for attempt in range(1, 5):
        curve = _interpolant(over_transformed, edges, transform, what)
        # An irrational offset keeps the probes off the nodes, and off the earlier probes.
        ends = np.clip([-10, 10], *transform.limits)
        t = np.interp((np.arange(probes) + attempt * 2**0.5 % 1) / probes, [0, 1], ends)
        if not len(missed := _missed(curve, t, over_transformed(t))):
            moments, diverges = _moments(curve, transform)
            return Tabulated(curve, transform, moments, diverges=diverges)
        edges = np.union1d(edges, missed)
    raise NumericalError(f"{what} is too rough to integrate: each check finds new features in it.")


def _interpolant(
    log_density: LogDensity, edges: Array, transform: Transform, what: str
) -> LogDensityInterpolant:
    values = log_density(edges)
    alive = np.flatnonzero(values > values.max() - _DEPTH)
    edges = edges[max(alive[0] - 1, 0) : alive[-1] + 2]
    # Large terms that cancel leave noise in a log density, which no finer panel would cure.
    for tolerance in (1e-10, 1e-8, 1e-6):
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
    """The points at which the interpolant is wrong by enough to matter, the worst 500 at most."""
    with np.errstate(over="ignore"):
        actual, fitted = np.exp(values - curve.log_normalizer), np.exp(curve.log_density(t))
    noise = max(1e-6, 100 * curve.error, 1e-12 * abs(curve.peak))
    error = np.abs(actual - fitted) - noise * fitted
    worst = np.argsort(error)[-500:]
    return t[worst[error[worst] > 1e-9]]


def _defined(values: Array) -> Array:
    return np.where(np.isnan(values), -np.inf, values)


def _scan(bounds: Bounded, hints: Array) -> Array:
    scan = np.concatenate([-np.exp(_LOGS), [0], np.exp(_LOGS)]) if bounds.whole_line else _LOGS
    return np.unique(
        np.clip(np.append(scan, bounds.inverse(np.clip(hints, *bounds.support))), *bounds.limits)
    )


def _width(negative_logp: Callable[[Array], Array], peak: float, bounds: Bounded) -> float:
    """How far from the peak, on its wider side, the log density has first fallen by a half."""
    least = max(8 * np.spacing(abs(peak)), 1e-100)
    for start in range(0, 700, 35):
        steps = least * 2.0 ** np.arange(start, start + 35)
        sides = np.clip(peak + np.multiply.outer([-1, 1], steps), *bounds.limits)
        fallen = (negative_logp(sides) > negative_logp(np.array([peak])) + 0.5) | np.isin(
            sides, bounds.limits
        )
        if fallen.all(axis=0).any():
            return float(steps[fallen.all(axis=0).argmax()])
    return float(steps[-1])


def _require_ends(
    scan: Array, masses: Array, log_normalizer: float, bounds: Bounded, what: str
) -> None:
    undefined = np.pad(np.isnan(masses), 1, constant_values=True)
    alive = (undefined[:-2] | undefined[2:]) & (masses > log_normalizer + np.log(1e-7))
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
            return power - 1, any(exponent < power + _EXPONENT_ERROR for exponent in exponents)
    return 2, True


@np.errstate(all="ignore")
def _tail_exponent(distance: Array, weights: Array, power: int, size: float) -> float:
    """For nodes that run outwards, the α of a tail P(X > x) ∝ x^−α that unsettles this moment.

    It is infinite if the tail leaves the moment, of this size, settled; NaN if it is no power law.
    """
    log_tails = np.log(np.cumsum(weights[::-1])[::-1])
    # A table ends at a tiny tail, or sooner if the range of a double ends first.
    end = max(log_tails[-1], np.log(_REMOTE_TAIL))
    near, middle, far = (int(np.sum(log_tails > share * end)) for share in (0.4, 0.6, 0.8))
    is_distant = distance[far:].max(initial=0) > _DISTANT * (weights @ np.sqrt(distance)) ** 2
    if not is_distant or weights[far:] @ distance[far:] ** power <= _SETTLED * size < np.inf:
        return np.inf
    at = [near, middle, far]
    inner, outer = -np.diff(log_tails[at]) / np.diff(np.log(distance[at]))
    return float(outer) if abs(inner - outer) < _EXPONENT_ERROR * outer else np.nan
