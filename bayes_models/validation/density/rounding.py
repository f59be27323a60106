"""Tells a real difference between two log densities from the rounding of either.

Rounding error sets in as noise, and grows until a probability underflows or rounds to zero. A real
gap is smooth, and a real bound comes with no loss of digits before it.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...arrays import Array, DataLike, Points
from .points import UNDERFLOW
from .space import Path, Space, count_of, joined, take

LogDensity = Callable[[Points], Array]

#: Beyond this, a log density's last digit is worth 0.002 nats or more: too coarse to show a gap.
LARGEST = 1e13
#: The gap that any two ways of computing one density may have. It changes no probability by more
#: than a millionth of itself.
ABSOLUTE_TOLERANCE = 1e-6
#: The rounding error of a long sum, relative to its size: about 50 units in the last place.
_OF_A_SUM = 1e-14
#: The rounding error of a difference of two CDFs, each of which is off by a few of its last digits.
_OF_TWO_CDFS = 10 * np.finfo(float).eps
#: A gap sets in where it has this share of its size: well before any plateau, and still measurable.
_ONSET = 0.1
#: Relative errors apply to this much of a log density. The rest is common to all points compared.
_MOST_COMMON = 1e3
#: Steps along a path, and how many times its roughness at each step a real gap must be. Curvature
#: cannot count at the short steps, and the long one spans the coarsest steps of a rounded value.
_MARGINS = {1e-3: 100, 5e-3: 100, 0.03: 3}
#: 1 − p has lost all its digits once it is 36 nats below 1, and keeps three at this many.
_CANCELLATION = 30
#: The most nats by which the last digit of a probability can move its logarithm. A probability of
#: one such digit may be off by a factor of 2, or 0.7 nats, and this leaves room to spare.
_LAST_DIGIT = 2.0
#: The most that the gap may be off just inside a real bound. Before an underflow it is off by more.
_AT_A_BOUND = 1e-3
#: A gap sets in where it reaches a tenth of its size. So many bisections find that place to within
#: 1/4096 of the path.
_ONSET_BISECTIONS = 12
#: So many find a bound to within 3e-14 of the path, which is close to rounding.
_BOUND_BISECTIONS = 45
#: Smoothness is judged on at least this fraction of a path. Over less, a rounded value may not
#: move.
_LEAST_STRETCH = 0.05
#: Steps back from a bound, as fractions of the way to it, at which the gap must be smooth.
_STEPS_AT_A_BOUND = (1e-3, 0.01)
#: How many components of a variable are tried alone, in search of the one that is out of bounds.
_MOST_CULPRITS = 20


@dataclass(frozen=True, eq=False)
class DensityPair:
    """The model's log density and the other, about a `base` point at which both are finite.

    `nearby` holds other points, the first of which is about an sd from the base.
    """

    space: Space
    other: LogDensity
    relative_error: float
    base: Points
    nearby: Points

    def __call__(self, points: Points) -> tuple[Array, Array]:
        return self.space.density.log_density(points), self.other(points)

    def tolerance(self, logps: Array, at_base: float) -> Array:
        """The error that the gap may have at points with these log densities."""
        varying = np.abs(logps - at_base) + min(abs(at_base), _MOST_COMMON)
        return 2 * (ABSOLUTE_TOLERANCE + self.relative_error * varying + _OF_A_SUM * np.abs(logps))

    def is_real(self, point: Points, gap: float) -> bool:
        """Whether the gap at a point is more than rounding could make it."""
        size = abs(gap)
        # A rare value's probability p may have been found as a difference of two CDFs. Its
        # logarithm is then off by a few times eps / p.
        if size <= min(_OF_TWO_CDFS * np.exp(self._rarity(point)), _LAST_DIGIT):
            return False
        if all(np.array_equal(point[k], self.base[k]) for k in self.space.continuous):
            if not self.space.continuous:
                return True
            # Only discrete values moved, so the continuous ones must supply a path.
            aside = self._with_integers_of(point, take(self.nearby, [0]))
            return self._is_smooth(Path.between(self.space, point, aside), 0, 1, size)

        # Where it is largest, a rounding error may lie on a plateau. Where it sets in, it cannot.
        path = Path.between(self.space, self.base, point)
        at_base = np.subtract(*self(self.base))[0]

        def is_small(fraction: float) -> bool:
            return abs(self._gaps(path, [fraction])[0] - at_base) < _ONSET * size

        _, onset = _bisect(is_small, _ONSET_BISECTIONS)
        return self._is_smooth(path, onset, max(onset, _LEAST_STRETCH), size) and all(
            self._is_smooth(path, end, _LEAST_STRETCH, size) for end in (0, 1)
        )

    def bound(self, point: Points, differ: bool) -> tuple[str, float] | None:
        """For a point at which one density is zero, a label and a value that are to blame.

        It is `None` if the arithmetic is to blame. `differ` says that there is a gap elsewhere too.
        """
        path = Path.between(self.space, self.base, point)
        if np.isfinite(self._gaps(path, [0])[0]):
            real = self._is_continuous_bound(path, differ)
        else:
            real = self._is_discrete_bound(point)
        return self._culprit(point) if real else None

    def _is_continuous_bound(self, path: Path, differ: bool) -> bool:
        """Whether a density falls to zero along the path with no loss of digits just before."""
        inside, outside = _bisect(
            lambda t: np.isfinite(self._gaps(path, [t])[0]), _BOUND_BISECTIONS
        )
        ours, theirs = self(path.at([0, inside]))
        slack = _AT_A_BOUND + self.tolerance(ours, ours[0]).max()
        if differ:
            off = max(self._roughness(path, inside, -step * inside) for step in _STEPS_AT_A_BOUND)
        else:
            off = np.ptp(ours - theirs)
        if not off < slack or np.abs(ours).max() > LARGEST:
            return False
        # An overflow loses no digits first either. But it happens only where the density is close
        # to underflow, and unlike a bound that someone wrote, it does not fall at a round number.
        edge = path.at([inside, outside])
        return ours[0] - ours[1] < UNDERFLOW or any(map(_spans_round_number, edge.values()))

    def _is_discrete_bound(self, point: Points) -> bool:
        """Whether the discrete values are ruled out where they are likely, or whatever the rest."""
        ours, theirs = self(self._with_integers_of(point, joined([self.base, self.nearby])))
        ours_at_base, theirs_at_base = self(self.base)
        falls = np.fmin(ours_at_base - ours, theirs_at_base - theirs)
        if falls[0] < _CANCELLATION:
            return True
        always = not np.isfinite(ours - theirs).any() and np.nanmin(falls) < UNDERFLOW
        return always and not _CANCELLATION < self._rarity(point) < np.inf

    def _culprit(self, point: Points) -> tuple[str, float]:
        """The component that makes a density zero by moving alone, or else that moved most."""
        base = self.base
        moves = {name: np.abs(point[name] - base[name]).ravel() for name in base}
        names = sorted(base, key=lambda name: -moves[name].max())
        for name in names:
            for k in np.argsort(-moves[name])[: min(np.count_nonzero(moves[name]), _MOST_CULPRITS)]:
                alone = take(base, [0])
                alone[name].flat[k] = point[name].flat[k]
                if np.isneginf(np.minimum(*self(alone)))[0]:
                    return self.space.labels(name, base)[k], float(point[name].flat[k])
        name = names[0]
        k = moves[name].argmax()
        return self.space.labels(name, base)[k], float(point[name].flat[k])

    def _rarity(self, point: Points) -> float:
        """How many nats the prior of a discrete component lies below that at the base, at most."""
        both = joined([self.base, self._with_integers_of(point, self.base)])
        falls = [-np.diff(self.space.log_prior(k, both), axis=0).min() for k in self.space.discrete]
        return max(falls, default=0)

    def _with_integers_of(self, point: Points, others: Points) -> Points:
        repeated = take(point, [0] * count_of(others))
        return {**others, **{name: repeated[name] for name in self.space.discrete}}

    def _is_smooth(self, path: Path, at: float, length: float, size: float) -> bool:
        """Whether the gap is smooth, for its size, on either side. A real one may jump too."""
        return all(
            any(margin * self._roughness(path, at, side * step * length) < size for side in (1, -1))
            for step, margin in _MARGINS.items()
        )

    def _roughness(self, path: Path, start: float, step: float) -> float:
        """The largest fifth difference of the gap over a few steps: zero for a quartic."""
        gaps = self._gaps(path, start + step * np.arange(7))
        return float(np.nan_to_num(np.abs(np.diff(gaps, 5)).max(), nan=np.inf))

    def _gaps(self, path: Path, fractions: DataLike) -> Array:
        return np.subtract(*self(path.at(fractions)))


def _bisect(holds: Callable[[float], bool], steps: int) -> tuple[float, float]:
    """Two close fractions from 0 to 1, between which a condition ceases to hold."""
    inside = 0.0
    outside = 1.0
    for _ in range(steps):
        middle = (inside + outside) / 2
        if holds(middle):
            inside = middle
        else:
            outside = middle
    return inside, outside


def _spans_round_number(ends: Array) -> bool:
    """Whether some component passes zero, or a number of three digits, between two points."""
    low, high = np.sort(ends.reshape(2, -1), axis=0)
    rounded = np.array([float(f"{value:.3g}") for value in low])
    at_round = np.abs(rounded - low) <= 2 * (high - low)
    return bool(np.any((low < high) & (at_round | (low * high <= 0))))
