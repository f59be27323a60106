"""Finds the modes of a log density in tens of dimensions, from its values alone.

Every start climbs at once, because a call to the model costs far more than a point in it.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from ...arrays import Array, LogDensity
from ...errors import NumericalError
from .modes import MOST_MODES, LevelDensityError, Mode, NoFiniteDensityError, without_poles

#: A mode with this many nats less mass than the heaviest is dropped.
_NEGLIGIBLE = 20.0
#: An image that is within this many nats of its mode's height is taken for a mode too.
_SYMMETRY = 3.0
#: A climb that ends this many sds from every mode is followed up, however low, and at most so many.
_FAR = 50.0
_MOST_WIDE_TRIES = 3
_STEP_SIZES = np.array([3, 1, 0.3, 0.05, 3e-3, 1e-4])
_DIFFERENCE = 1e-3


def search_modes(
    log_density: LogDensity, starts: Array, images: Callable[[Array], Array]
) -> list[Mode]:
    """The modes that these starts climb to, the heaviest first.

    `images` gives the points that a symmetry may map a mode to. The search ends at one more than
    `MOST_MODES`, so a list that long is not complete.
    """
    log_density = partial(without_poles, log_density)
    logps = log_density(starts)
    if not np.isfinite(logps).any():
        raise NoFiniteDensityError
    first = _polished_mode(log_density, starts[np.argmax(logps)])
    ends, logps = _climb(log_density, starts[np.isfinite(logps)], first.basis, first.centre)
    modes = _high_modes(log_density, first, ends, logps, images)
    if len(_heavy(modes)) <= MOST_MODES:
        modes += _wide_modes(log_density, modes, ends, logps)
    return sorted(_heavy(modes), key=lambda mode: -mode.log_mass)


def _heavy(modes: list[Mode]) -> list[Mode]:
    heaviest = max(mode.log_mass for mode in modes)
    return [mode for mode in modes if mode.log_mass > heaviest - _NEGLIGIBLE]


def _high_modes(
    log_density: LogDensity,
    first: Mode,
    ends: Array,
    logps: Array,
    images: Callable[[Array], Array],
) -> list[Mode]:
    """Sort the climbs' ends into modes, the highest end first, down to a negligible height."""
    modes: list[Mode] = []
    # An image is as sure as the mode that it mirrors, so it counts for two starts.
    votes = np.ones(len(ends))
    left = np.ones(len(ends), bool)
    mode = first
    while True:
        known = [k for k, other in enumerate(modes) if _is_same(log_density, mode, other)]
        if known:
            modes[known[0]] = replace(modes[known[0]], hits=modes[known[0]].hits + mode.hits)
        else:
            joined = left & _joined(log_density, ends, logps, mode)
            modes.append(replace(mode, hits=mode.hits + votes[joined].sum()))
            mirrored, heights = _new_images(log_density, images(mode.centre), modes)
            ends = np.vstack([ends, mirrored])
            logps = np.append(logps, heights)
            votes = np.append(votes, np.full(len(heights), 2))
            left = np.append(left & ~joined, np.ones(len(heights), bool))
        left &= logps > max(other.logp for other in modes) - _NEGLIGIBLE - len(first.basis)
        if not left.any() or len(_heavy(modes)) > MOST_MODES:
            return modes
        highest = np.argmax(np.where(left, logps, -np.inf))
        left[highest] = False
        mode = _polished_mode(log_density, ends[highest], modes[-1].basis)
        mode = replace(mode, hits=votes[highest])


def _is_same(log_density: LogDensity, mode: Mode, other: Mode) -> bool:
    return bool(_joined(log_density, mode.centre[None], np.array([mode.logp]), other)[0])


def _new_images(log_density: LogDensity, images: Array, modes: list[Mode]) -> tuple[Array, Array]:
    """Those images of the last mode that are about as high and belong to no mode, with heights."""
    heights = log_density(images) if len(images) else np.empty(0)
    new = np.abs(heights - modes[-1].logp) < _SYMMETRY
    for mode in modes:
        new[new] = ~_joined(log_density, images[new], heights[new], mode)
    return images[new], heights[new]


def _wide_modes(
    log_density: LogDensity, modes: list[Mode], ends: Array, logps: Array
) -> list[Mode]:
    """Modes far lower than these, but perhaps wide enough to weigh as much, as a slab is."""

    def is_far(points: Array, others: list[Mode]) -> Array:
        return np.min([other.distances(points) for other in others], axis=0) > _FAR

    wide: list[Mode] = []
    left = is_far(ends, modes)
    for _ in range(_MOST_WIDE_TRIES):
        if not left.any():
            break
        highest = np.argmax(np.where(left, logps, -np.inf))
        left[highest] = False
        # A climb may also have ended here only because it was lost.
        with suppress(NumericalError):
            mode = _polished_mode(log_density, ends[highest])
            if is_far(mode.centre[None], modes + wide)[0]:
                near = left & ~is_far(ends, [mode])
                wide.append(replace(mode, hits=1 + int(near.sum())))
                left &= ~near
    return wide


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
    joined = mode.distances(points) < 1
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
        if np.any(last[active] >= np.log(8)):
            raise LevelDensityError
        raise NumericalError("The density is too rough about its mode to measure its width.")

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
