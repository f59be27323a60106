"""Follows a density outwards from its mode, as far as a double reaches, to see that it falls."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..errors import NumericalError
from ..numerics.optimize.modes import LevelDensityError, Mode, without_poles
from ..numerics.transforms import LOG_LIMIT, Bounded
from .integrand import Integrand

#: The furthest that a ray is followed, in sds of the mode, and the bisections that find to 5% where
#: the density can no longer be evaluated.
_FURTHEST = 1e15
_BISECTIONS = 11
#: A ray must be this many sds long for its end to count as a tail; fewer if rounding cut it short.
_SHORTEST = 30
_SHORTEST_IF_CUT = 4
#: A tail is remote beyond this many sds, if it is also this many nats too low to move the variance.
_REMOTE = 1e6
_REMOTE_DEPTH = 15
#: Further below the mode than this, a slanted ray may cross valleys that say nothing of the tails.
_SLANTED_DEPTH = 100
#: A change of the log density that may be only rounding.
_NOISE = 1e-6
#: When the distance doubles, the fall of an exponential tail doubles, and a power law's stays.
_EXPONENTIAL = 1.5
#: The most mass that may lie beyond a double's range, and about how many sds away that mass is.
_MOST_LOST = 1e-3
_DISTANCE_OF_LOST = 10

#: The distances, in sds, over which a tail's share of the moments is summed.
_LADDER = np.geomspace(30, 1e18, 80)
#: A line's tail is only roughly the marginal's, so it must hold this many times what a route
#: found there to show that some was lost.
_VARIANCE_MARGIN = 3
#: A mean is unsettled if the tail beyond this many interquartile ranges adds so many to it.
_MEAN_FROM = 1e3
_MOST_MEAN_SHIFT = 0.01


@dataclass(frozen=True, eq=False)
class FarTail:
    """The masses far out along one component's own axis, as shares of all on that line.

    A grid or a sample can lose a faint power-law tail, though that holds much of a variance.
    """

    centre: float
    sd: float
    distances: Array
    masses: Array

    def settled(self, variance: float, values: Array, weights: Array, slack: float) -> int:
        """How many of the first two moments stand, for a route's variance and weighted values.

        `slack` is the share of the variance that may be missing.
        """
        if self.masses @ self.distances**2 < slack * variance < np.inf:
            return 2
        own_distances = np.abs(values - self.centre)
        squares = weights * (values - weights @ values) ** 2
        # Only the rungs beyond twice a distance are set against all that the route has beyond it.
        rungs = np.unique(self.distances)
        needed = (self.distances > 2 * rungs[:, None]) @ (self.masses * self.distances**2)
        held = variance - np.array([squares[own_distances <= rung].sum() for rung in rungs])
        has_variance = not np.any(needed > _VARIANCE_MARGIN * held + slack * variance)
        if has_variance and np.isfinite(variance):
            return 2
        quartiles = np.quantile(values, [0.25, 0.75], weights=weights, method="inverted_cdf")
        scale = max(self.sd, np.ptp(quartiles))
        shift = self.masses @ np.where(self.distances > _MEAN_FROM * scale, self.distances, 0)
        return 1 + has_variance if shift < _MOST_MEAN_SHIFT * scale else 0


@np.errstate(all="ignore")
def far_tails(integrand: Integrand, mode: Mode) -> dict[int, FarTail]:
    """The tails of each unbounded component, by its column."""
    blocks = integrand.coordinates.fixed.blocks
    coordinates = np.cumsum([0, *(block.size for block in blocks)])
    tails = {}
    for block, k in zip(blocks, coordinates, strict=False):
        bounds = block.transform
        if not isinstance(bounds, Bounded) or np.isfinite(bounds.support).all():
            continue
        centre = float(bounds.forward(mode.centre[k]))
        sd = float(mode.sds[k] * np.exp(bounds.log_det_jacobian(mode.centre[k])))
        steps = sd * np.append(-_LADDER, _LADDER)
        u = bounds.inverse(centre + steps)
        distances, u = np.abs(steps[np.isfinite(u)]), u[np.isfinite(u)]
        points = np.tile(mode.centre, (len(u), 1))
        points[:, k] = u
        logps = without_poles(integrand, points) - bounds.log_det_jacobian(u) - mode.logp
        widths = distances * np.log(_LADDER[1] / _LADDER[0])
        masses = np.exp(logps) * widths / (np.sqrt(2 * np.pi) * mode.sds[k])
        masses /= 1 + masses.sum()
        if masses.any():
            tails[block.columns[0]] = FarTail(centre, sd, distances[masses > 0], masses[masses > 0])
    return tails


@np.errstate(all="ignore")
def mass_beyond_reach(integrand: Integrand, mode: Mode) -> float:
    """The error, in sds, from mass that lies further out than a double can represent.

    It refuses a plateau that is too low for any integrator to notice, yet has infinite mass.
    """
    if integrand.marginal.density.may_be_improper:
        _require_falling_at_limits(integrand, mode)
    axes = np.diag(mode.sds)
    directions = np.vstack([axes, mode.basis.T]) if len(axes) > 1 else axes
    directions = np.vstack([directions, -directions])
    along_axis = np.count_nonzero(directions, axis=1) == 1
    labels = np.array(integrand.coordinates.labels())[np.abs(directions / mode.sds).argmax(axis=1)]
    lengths, cut, at_limit = _ray_lengths(integrand, mode, directions)

    def at(fractions: Array | float) -> Array:
        return integrand(mode.centre + (fractions * lengths)[:, None] * directions)

    last, half, quarter = at(1), at(1 / 2), at(1 / 4)
    last_fall, earlier_fall = half - last, quarter - half
    exponential = (earlier_fall > _NOISE) & (last_fall > _EXPONENTIAL * earlier_fall)

    # Rounding can turn a falling tail into level steps, so a remote one is measured over more.
    remote = (lengths > _REMOTE) & (last + 3 * np.log(lengths) < mode.logp - _REMOTE_DEPTH)
    fractions = np.select([cut, remote], [3 / 4, 1 / 32], 1 / 2)
    # A finite mass needs a density that falls faster than 1 / distance.
    level = (last > at(fractions) + np.log(fractions) - _NOISE) & ~exponential
    level &= along_axis | (last > mode.logp - _SLANTED_DEPTH)
    level &= lengths > np.where(cut, _SHORTEST_IF_CUT, _SHORTEST)
    if not integrand.marginal.density.may_be_improper:
        # The mass is finite, so a plateau ends somewhere, and matters only if it holds much.
        level &= last + np.log(lengths) > mode.logp + np.log(_MOST_LOST)
    if level.any():
        raise LevelDensityError(f"The density does not die away along {labels[level][0]}.")

    # An exponential tail holds its last density over its rate, and the mode about √(2π) its own.
    beyond = np.exp(last - mode.logp) * lengths / (2 * last_fall) / np.sqrt(2 * np.pi)
    beyond = np.where(at_limit & along_axis & exponential & np.isfinite(beyond), beyond, 0)
    if beyond.sum() > _MOST_LOST:
        label = labels[beyond.argmax()]
        raise NumericalError(
            f"Part of the posterior of {label} lies too close to its bound, or too far out, for "
            f"double precision. Give {label} a prior with less mass there."
        )
    return _DISTANCE_OF_LOST * float(beyond.sum())


def _require_falling_at_limits(integrand: Integrand, mode: Mode) -> None:
    """Refuse a logarithm whose density is level or rising all the way to the end of its range.

    The mode is then anywhere on that plateau, and its width says nothing.
    """
    limits = integrand.coordinates.limits
    sides, coordinates = np.nonzero(np.abs(limits) == LOG_LIMIT)
    if not len(sides):
        return
    points = np.tile(mode.centre, (2, len(sides), 1))
    points[:, np.arange(len(sides)), coordinates] = np.outer([1 / 2, 1], limits[sides, coordinates])
    half, last = integrand(points.reshape(-1, len(mode.centre))).reshape(2, -1)
    level = (last > half - _NOISE) & (half > mode.logp - _SLANTED_DEPTH)
    if level.any():
        label = integrand.coordinates.labels()[coordinates[level][0]]
        raise LevelDensityError(f"The density does not die away along {label}.")


def _ray_lengths(integrand: Integrand, mode: Mode, directions: Array) -> tuple[Array, Array, Array]:
    """How far along each direction the density is finite, in units of the direction.

    Also whether rounding ends each ray, and whether the coordinates' limits do.
    """
    room = np.where(directions > 0, *integrand.coordinates.limits[::-1]) - mode.centre
    furthest = np.fmin(np.nanmin(np.abs(room / directions), axis=1, initial=np.inf), _FURTHEST)
    near, far = np.ones(len(directions)), furthest
    cut = np.zeros(len(directions), bool)
    for step in range(_BISECTIONS):
        middle = np.sqrt(near * far) if step else far
        logp, rounding = integrand.with_rounding(mode.centre + middle[:, None] * directions)
        trusted = rounding <= integrand.most_rounding
        finite = trusted & np.isfinite(logp)
        near = np.where(finite, middle, near)
        far = np.where(finite, far, middle)
        cut = np.where(finite, cut, ~trusted)
    return near, cut, np.isclose(near, furthest)
