"""Finds a log density's modes and their shapes, from its values alone.

Gradients would mislead at kinks and far out in the tails. Every search here runs on a whole batch
of points at once, because a call to the model costs far more than a point in it.
"""

import itertools
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.optimize.elementwise import find_root

from ...arrays import Array, LogDensity
from ...errors import NumericalError

#: The most modes that a grid or a proposal is fitted to.
MOST_MODES = 8
_NEGLIGIBLE = 45.0


class ManyModesError(NumericalError):
    """There are too many modes to cover, or to be sure that all were found."""


class NoFiniteDensityError(NumericalError):
    """No start was found."""

    def __init__(
        self, message: str = "The model's density is zero or undefined at every point tried."
    ) -> None:
        super().__init__(message)


class LevelDensityError(NumericalError):
    """Along some line, the density's integral diverges as far as it can be followed."""

    def __init__(self, message: str = "The density does not die away in some direction.") -> None:
        super().__init__(message)


@dataclass(frozen=True, eq=False)
class Mode:
    """A local maximum. The density falls about as a normal's with covariance `basis @ basis.T`."""

    centre: Array
    logp: float
    basis: Array
    #: How many starts climbed to it.
    hits: float = 0

    @property
    def sds(self) -> Array:
        return np.linalg.norm(self.basis, axis=1)

    def distances(self, points: Array) -> Array:
        """The Mahalanobis distance of each point."""
        return np.linalg.norm(np.linalg.solve(self.basis, (points - self.centre).T), axis=0)

    @property
    def log_mass(self) -> float:
        return self.logp + np.linalg.slogdet(self.basis)[1]


def find_modes(log_density: LogDensity, starts: Array) -> list[Mode]:
    """The distinct modes that these starts climb to, the heaviest first.

    The search ends at one more than `MOST_MODES`, so a list that long is not complete.
    """
    log_density = partial(without_poles, log_density)
    starts = starts[np.isfinite(log_density(starts))]
    if not len(starts):
        raise NoFiniteDensityError
    # Nelder and Mead's method can stall on a narrow ridge; a fresh simplex frees it.
    ends, logps = _nelder_mead(log_density, _nelder_mead(log_density, starts, 0.5)[0], 0.05)

    modes: list[Mode] = []
    left = logps > logps.max() - _NEGLIGIBLE
    while left.any() and len(modes) <= MOST_MODES:
        mode = fit_mode(log_density, ends[np.argmax(np.where(left, logps, -np.inf))])
        # An end belongs to this mode if the straight way there never dips.
        way = np.linspace(ends, mode.centre, 17)[1:-1]
        lowest = log_density(way.reshape(-1, way.shape[-1])).reshape(15, -1).min(axis=0)
        joined = left & ((lowest >= logps - 0.05) | (ends == mode.centre).all(axis=1))
        modes.append(replace(mode, hits=joined.sum()))
        left &= ~joined
    modes.sort(key=lambda mode: -mode.log_mass)
    if left.any():
        return modes
    return [mode for mode in modes if mode.log_mass > modes[0].log_mass - _NEGLIGIBLE / 2]


def without_poles(log_density: LogDensity, points: Array) -> Array:
    """Rounding can give +inf far from any mode, as in PyMC's LKJ density at unequal scales.

    A density that really rises without bound shows that by its finite values.
    """
    logps = log_density(points)
    return np.where(np.isposinf(logps), -np.inf, logps)


def fit_mode(log_density: LogDensity, centre: Array) -> Mode:
    """The shape about a mode, by second differences at the scale on which the density falls."""
    size, logp = len(centre), float(log_density(centre[None])[0])
    basis = _to_unit_fall(log_density, centre, logp, np.eye(size))
    for _ in range(8 if size > 1 else 0):
        hessian = np.eye(size)
        for i, j in itertools.combinations(range(size), 2):
            a, b = basis[:, i] / 4, basis[:, j] / 4
            corners = log_density(centre + np.array([a + b, a - b, b - a, -a - b]))
            if np.isfinite(corners).all():
                hessian[i, j] = hessian[j, i] = 4 * corners @ [-1, 1, 1, -1]
        if np.abs(hessian - np.eye(size)).max() < 0.05:
            break
        basis = _to_unit_fall(log_density, centre, logp, basis @ np.linalg.eigh(hessian)[1])
    return Mode(centre, logp, basis)


def _to_unit_fall(log_density: LogDensity, centre: Array, logp: float, basis: Array) -> Array:
    """Stretch each direction until the log density has fallen by 1/2, as at a normal's sd."""
    # Outwards from a tiny step first, so that another mode cannot be mistaken for this one.
    ladder, high = np.arange(-100.0, 101), np.empty(len(centre))
    for k, direction in enumerate(basis.T):
        fallen = _fall(log_density, centre, logp, np.exp(ladder)[:, None] * direction) > 0.5
        if not fallen.any():
            raise LevelDensityError
        high[k] = ladder[np.argmax(fallen)]

    def excess(log_step: Array, *direction: Array) -> Array:
        steps = np.transpose(np.exp(log_step) * direction)
        return np.clip(_fall(log_density, centre, logp, steps) - 0.5, -10, 10)

    root = find_root(excess, (high - 1, high), args=tuple(basis), tolerances={"xatol": 1e-9})
    return basis * np.exp(np.where(root.success, root.x, high))


def _fall(log_density: LogDensity, centre: Array, logp: float, steps: Array) -> Array:
    """The mean fall over both ways. A way that leaves the support does not count."""
    falls = logp - log_density(centre + np.vstack([steps, -steps])).reshape(2, -1)
    return np.where(np.isfinite(falls).all(axis=0), falls.mean(axis=0), falls.min(axis=0))


def _nelder_mead(log_density: LogDensity, starts: Array, step: float) -> tuple[Array, Array]:
    """Nelder and Mead's simplex search from every start, until each simplex is level."""
    count, size = starts.shape

    def at(points: Array) -> Array:
        return log_density(points.reshape(-1, size)).reshape(points.shape[:-1])

    reach = step * np.maximum(1, 1e-6 * np.abs(starts))
    simplex = starts[:, None] + np.eye(size + 1, size, -1) * reach[:, None]
    logps = at(simplex)
    for _ in range(400 * size):
        order = np.argsort(-logps, axis=1)
        simplex = np.take_along_axis(simplex, order[..., None], axis=1)
        logps = np.take_along_axis(logps, order, axis=1)
        with np.errstate(invalid="ignore"):
            active = np.flatnonzero(logps[:, 0] - logps[:, -1] > 1e-7 + 1e-13 * np.abs(logps[:, 0]))
        if not len(active):
            break
        current, middle = logps[active], simplex[active, :-1].mean(axis=1)
        away = middle - simplex[active, -1]
        # Expansion, reflection, and contraction on either side.
        trials = middle[:, None] + np.array([2, 1, 0.5, -0.5])[:, None] * away[:, None]
        tried = at(trials)
        best = np.argmax(tried, axis=1)
        choice = np.where((tried[:, 1] > current[:, -2]) & (best > 1), 1, best)
        logp = tried[np.arange(len(active)), choice]
        moved = logp > current[:, -1]
        simplex[active[moved], -1] = trials[moved, choice[moved]]
        logps[active[moved], -1] = logp[moved]
        if len(stuck := active[~moved]):
            shrunk = (simplex[stuck] + simplex[stuck, :1]) / 2
            # A simplex that can shrink no further has finished, level or not.
            spent = (shrunk == simplex[stuck]).all(axis=(1, 2))
            shrunk[spent] = shrunk[spent, :1]
            simplex[stuck], logps[stuck] = shrunk, at(shrunk)
    best = np.argmax(logps, axis=1)
    return simplex[np.arange(count), best], logps.max(axis=1)
