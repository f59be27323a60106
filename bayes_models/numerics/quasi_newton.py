"""Finds the modes of a log density in tens of dimensions, from its values alone.

Every start climbs at once, because a call to the model costs far more than a point in it.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from ..arrays import Array, LogDensity
from ..errors import ImproperPosteriorError, NumericalError
from .modes import IMPROPER, Mode

_MOST_MODES = 8
_NEGLIGIBLE = 20.0
_STEP_SIZES = np.array([3, 1, 0.3, 0.05, 3e-3, 1e-4])
_DIFFERENCE = 1e-3


def search_modes(
    log_density: LogDensity, starts: Array, images: Callable[[Array], Array]
) -> list[Mode]:
    """The modes that these starts climb to, the heaviest first.

    `images` gives the points that a symmetry may map a mode to. If only one start finds some mode,
    others like it have probably been missed, and the search is refused.
    """
    log_density = partial(_without_poles, log_density)
    logps = log_density(starts)
    if not np.isfinite(logps).any():
        raise NumericalError(
            "The model's density is zero or undefined at every point that was tried."
        )
    modes = [_polished_mode(log_density, starts[np.argmax(logps)])]
    ends, logps = _climb(log_density, starts[np.isfinite(logps)], modes[0].basis, modes[0].centre)
    hits, left, votes = [], np.ones(len(ends), bool), np.ones(len(ends))
    while True:
        mode = modes[-1]
        joined = left & _joined(log_density, ends, logps, mode)
        hits.append(votes[joined].sum())
        left &= ~joined
        mirrored = images(mode.centre)
        heights = log_density(mirrored) if len(mirrored) else np.empty(0)
        new = np.abs(heights - mode.logp) < 3
        for other in modes:
            new[new] = ~_joined(log_density, mirrored[new], heights[new], other)
        ends, logps = np.vstack([ends, mirrored[new]]), np.append(logps, heights[new])
        left, votes = np.append(left, new[new]), np.append(votes, 2 * new[new])
        while (
            left := left & (logps > max(m.logp for m in modes) - _NEGLIGIBLE - len(mode.basis))
        ).any():
            best = np.argmax(np.where(left, logps, -np.inf))
            mode = _polished_mode(log_density, ends[best], mode.basis)
            ends[best], logps[best] = mode.centre, mode.logp
            same = [_joined(log_density, ends[[best]], logps[[best]], other)[0] for other in modes]
            if not any(same):
                break
            left[best] = False
            hits[same.index(True)] += 1
        else:
            break
        modes.append(mode)
        heaviest = max(m.log_mass for m in modes)
        if sum(m.log_mass > heaviest - _NEGLIGIBLE for m in modes) > _MOST_MODES:
            raise NumericalError(f"The posterior has more than {_MOST_MODES} modes.")
    heaviest = max(mode.log_mass for mode in modes)
    if any(n < 2 and mode.log_mass > heaviest - 7 for mode, n in zip(modes, hits, strict=True)):
        raise NumericalError(
            "The posterior has modes that are hard to find, so some may be missing."
        )
    kept = [mode for mode in modes if mode.log_mass > heaviest - _NEGLIGIBLE]
    return sorted(kept, key=lambda mode: -mode.log_mass)


def _without_poles(log_density: LogDensity, points: Array) -> Array:
    """Rounding can give +inf far from any mode, as in PyMC's LKJ density at unequal scales.

    A density that really rises without bound shows that by its finite values.
    """
    logps = log_density(points)
    return np.where(np.isposinf(logps), -np.inf, logps)


def _polished_mode(log_density: LogDensity, start: Array, basis: Array | None = None) -> Mode:
    """Climb from one point, measuring the curvature afresh until it stops gaining."""
    centre, logp = start, float(log_density(start[None])[0])
    basis = np.eye(len(start)) if basis is None else basis
    for _ in range(12):
        basis = _whitening_basis(log_density, centre, logp, basis)
        [end], [height] = _climb(log_density, centre[None], basis)
        gain, centre, logp = height - logp, end, float(height)
        if gain < 0.01:
            return Mode(centre, logp, _whitening_basis(log_density, centre, logp, basis))
    raise NumericalError("The search for a mode did not end: the density may rise without bound.")


def _joined(log_density: LogDensity, points: Array, logps: Array, mode: Mode) -> Array:
    """Whether the straight way from each point to the mode never dips."""
    joined = np.linalg.norm(np.linalg.solve(mode.basis, (points - mode.centre).T), axis=0) < 1
    if not joined.all():
        way = np.linspace(points[~joined], mode.centre, 11)[1:-1]
        lowest = log_density(way.reshape(-1, way.shape[-1])).reshape(9, -1).min(axis=0)
        joined[~joined] = lowest > np.minimum(logps[~joined], mode.logp) - 0.3
    return joined


@np.errstate(all="ignore")
def _whitening_basis(log_density: LogDensity, centre: Array, logp: float, basis: Array) -> Array:
    """Directions along which the density falls about as a standard normal's does."""

    def falls(steps: Array) -> Array:
        both = logp - log_density(centre + np.vstack([steps, -steps])).reshape(2, -1)
        # A way that leaves the support does not count.
        return np.where(np.isfinite(both).all(axis=0), both.mean(axis=0), np.abs(both).min(axis=0))

    def stretched(steps: Array) -> Array:
        """Each row at the length at which the log density has fallen by 1/2."""
        active, reach = np.arange(len(steps)), np.full(len(steps), np.log(8))
        last = np.zeros(len(steps))
        for _ in range(60):
            change = -np.log(2 * falls(steps[active]).clip(1e-300)) / 2
            # After an overshoot, close in by halves.
            reach[active] /= np.where(change * last[active] < 0, 2, 1)
            last[active] = change = change.clip(-reach[active], reach[active])
            steps[active] *= np.exp(change)[:, None]
            if not len(active := active[np.abs(change) > 0.1]):
                return steps
        raise ImproperPosteriorError(IMPROPER)

    steps, size = stretched(basis.T.copy()), len(centre)
    i, j = np.triu_indices(size, 1)
    for _ in range(3 if size > 1 else 0):
        along = 32 * falls(np.vstack([steps, steps[i] + steps[j]]) / 4)
        hessian = np.diag(along[:size])
        hessian[i, j] = hessian[j, i] = (along[size:] - along[i] - along[j]) / 2
        values, vectors = np.linalg.eigh(np.where(np.isfinite(hessian), hessian, np.eye(size)))
        steps = stretched((vectors / np.sqrt(np.abs(values).clip(1e-4, 1e4))).T @ steps)
        if values[0] > 0.2:
            break
    return steps.T


@np.errstate(all="ignore")
def _climb(
    log_density: LogDensity, starts: Array, basis: Array, known: Array | None = None
) -> tuple[Array, Array]:
    """BFGS from every start, in the units of `basis`. One that nears the `known` mode stops."""
    count, size = starts.shape

    def at(origins: Array, offsets: Array) -> Array:
        points = origins[:, None] + offsets @ basis.T
        return log_density(points.reshape(-1, size)).reshape(len(origins), -1)

    def gradients(origins: Array) -> Array:
        sides = at(origins, _DIFFERENCE * np.vstack([np.eye(size), -np.eye(size)]))
        slopes = (sides[:, :size] - sides[:, size:]) / (2 * _DIFFERENCE)
        return np.where(np.isfinite(slopes), slopes, 0)

    points, logps, active = starts.copy(), log_density(starts), np.arange(count)
    slopes, inverse = gradients(points), np.tile(np.eye(size), (count, 1, 1))
    reach = np.full(count, 10.0)
    for _ in range(60 + 4 * size):
        direction = (inverse[active] @ slopes[active, :, None])[..., 0]
        direction /= np.maximum(np.linalg.norm(direction, axis=1) / reach[active], 1)[:, None]
        tried = at(points[active], _STEP_SIZES[:, None] * direction[:, None])
        step = _STEP_SIZES[tried.argmax(axis=1), None] * direction
        gain = tried.max(axis=1) - logps[active]
        active, step, gain = active[gain > 0], step[gain > 0], gain[gain > 0]
        points[active] += step @ basis.T
        logps[active] += gain
        reach[active] = np.maximum(3 * np.linalg.norm(step, axis=1), 10)
        going = (gain > 1e-5) & np.isfinite(gain)
        if known is not None:
            going &= np.linalg.norm(np.linalg.solve(basis, (points[active] - known).T), axis=0) > 1
        if not len(active := active[going]):
            break
        step, new = step[going], gradients(points[active])
        fall, slopes[active] = slopes[active] - new, new
        curvature = (step * fall).sum(axis=1)[:, None, None]
        keep = np.eye(size) - step[:, :, None] * fall[:, None] / curvature
        updated = keep @ inverse[active] @ keep.mT + step[:, :, None] * step[:, None] / curvature
        # Where the density is not concave, lengthen the steps instead.
        inverse[active] = np.where(curvature > 1e-12, updated, 3 * inverse[active])
    return points, logps
