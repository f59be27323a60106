"""Measures the gap between two log densities, and tells a real one from rounding error."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..arrays import Array, Points
from ..distributions import Variable
from ..graph.joint_density import JointDensity
from ..graph.log_density import labels_of
from ..reference.coordinates import Coordinates, drawn

LogDensity = Callable[[Points], Array]

_CANDIDATES = 60
_LEAST_POINTS = 10
_MOST_COMPONENTS = 6
_MOST_CONFIRMED = 6
_ABSOLUTE = 1e-6
#: Beyond this, a log density is too coarse to say anything.
_LARGEST = 1e13


@dataclass(frozen=True, eq=False)
class Gaps:
    """The model's log density less the other's, measured from its value at the first point.

    Attributes
    ----------
    agree
        `None` if too few points could be compared.
    count
        The points that could.
    along
        The variables that make a gap when they alone move.
    largest
        The largest gap along each component that was moved alone.
    excluded
        A label and a value at which only one density is zero, and whether that is the other's.
    points, values, tolerances
        The likeliest few points, with their gaps and the error that those may have.
    """

    agree: bool | None
    count: int
    along: list[str]
    largest: pd.Series
    excluded: list[tuple[str, float, bool]]
    points: Points
    values: Array
    tolerances: Array


@np.errstate(all="ignore")
def measure_gaps(
    density: JointDensity,
    other: LogDensity,
    rng: np.random.Generator,
    typical: Points | None = None,
    *,
    derived: bool = False,
) -> Gaps:
    """Compare at points that the model allows, or at `typical` draws of the other density.

    Such a density is numerical, and one that is `derived` by a change of variables is solved for,
    so both are given more slack.
    """
    pair = _Pair(density, other, 1e-10 if typical is None and not derived else 2e-7)
    spread = _candidates(density, rng, _CANDIDATES // (4 if derived else 1))
    candidates = spread if typical is None else _extremes(typical)
    ours, theirs = pair(candidates)
    best = int(np.argmax(np.where(np.isfinite(ours + theirs), ours, -np.inf)))
    base = _take(candidates, [best])
    lines, movers = _lines(density, base, candidates, 2 if derived else 5)
    # The model's own points show where it allows more than a posterior does.
    more = [lines] if typical is None else [lines, _take(spread, np.isneginf(other(spread)))]
    points = _joined([base, candidates, *more])
    movers = [("", "")] * (1 + len(ours)) + movers
    movers += [("", "")] * (_count(points) - len(movers))
    later = pair(_joined(more))
    ours, theirs = (np.r_[x[best], x, y] for x, y in zip((ours, theirs), later, strict=True))

    gaps, tolerances = ours - theirs - (ours[0] - theirs[0]), pair.tolerance(ours, theirs)
    usable = np.isfinite(gaps) & (np.abs(ours) + np.abs(theirs) < _LARGEST)
    tolerances += tolerances[0]
    names = np.array([name for name, _ in movers])
    differing = []
    for name in ("", *density.inputs):
        suspects = np.flatnonzero(usable & (np.abs(gaps) > tolerances) & (names == name))
        likeliest = suspects[np.argsort(-ours[suspects])][:_MOST_CONFIRMED]
        if any(abs(gaps[k]) > pair.noise(base, _take(points, [k])) for k in likeliest):
            differing.append(name)
        else:
            usable[suspects] = False

    excluded: dict[str, tuple[str, float, bool]] = {}
    lopsided = np.flatnonzero(
        np.isneginf(np.minimum(ours, theirs)) & (np.maximum(ours, theirs) > -_LARGEST)
    )
    for k in sorted(lopsided, key=lambda k: (not names[k], -max(ours[k], theirs[k])))[
        :_MOST_CONFIRMED
    ]:
        if (edge := pair.edge(base, _take(points, [int(k)]), bool(differing))) is not None:
            excluded.setdefault(edge[0], (*edge, bool(np.isneginf(theirs[k]))))
        if len(excluded) == 2:
            break

    labels = pd.Index([label for _, label in movers])
    sizes = pd.Series(np.where(np.abs(gaps) > tolerances, np.abs(gaps), 0), labels)[usable]
    chosen = _likeliest(ours, usable, names)
    agree = None if usable.sum() < _LEAST_POINTS else True
    return Gaps(
        False if differing or excluded else agree,
        int(usable.sum()),
        [name for name in differing if name],
        sizes.groupby(level=0, sort=False).max().drop("", errors="ignore"),
        list(excluded.values()),
        _take(points, chosen),
        gaps[chosen],
        tolerances[chosen],
    )


@dataclass(frozen=True, eq=False)
class _Pair:
    density: JointDensity
    other: LogDensity
    relative_error: float

    def __call__(self, points: Points) -> tuple[Array, Array]:
        if not _count(points):
            return np.empty(0), np.empty(0)
        return self.density.log_density(points), self.other(points)

    def tolerance(self, ours: Array, theirs: Array) -> Array:
        return _ABSOLUTE + self.relative_error * np.maximum(np.abs(ours), np.abs(theirs))

    def noise(self, base: Points, point: Points) -> float:
        """What rounding could make of the gap at a point. A real gap is smooth near it."""
        roughness = []
        # On the short scale a real gap's curvature cannot count, and on the long one a plateau of
        # rounded values must end.
        for step in (1e-3, 0.03):
            gaps = np.subtract(*self(_between(point, base, step * np.arange(7))))
            roughness.append(np.abs(np.diff(gaps, 5)).max())
        return float(np.nan_to_num(max(100 * roughness[0], 3 * roughness[1]), nan=np.inf))

    def edge(self, base: Points, point: Points, differ: bool) -> tuple[str, float] | None:
        """Where one density falls to zero, unless it loses its digits first: an underflow."""
        inside, outside = 0.0, 1.0
        for _ in range(24):
            middle = (inside + outside) / 2
            finite = np.isfinite(np.subtract(*self(_between(base, point, [middle]))))[0]
            inside, outside = (middle, outside) if finite else (inside, middle)
        ours, theirs = self(
            _between(base, point, inside * np.array([1, 0.9999, 0.9998, 0.9997, 0]))
        )
        gaps, slack = ours - theirs, 1e-3 + self.tolerance(ours, theirs).max()
        off = np.diff(gaps[:4], 2) if differ else gaps[:4] - gaps[4]
        if not np.abs(off).max() < slack or np.abs(ours).max() > _LARGEST:
            return None
        moves = {name: np.abs(point[name] - base[name]).ravel() for name in base}
        for name in sorted(base, key=lambda name: -moves[name].max()):
            for k in np.argsort(-moves[name])[: min(np.count_nonzero(moves[name]), 20)]:
                alone = {key: values.copy() for key, values in base.items()}
                alone[name].flat[k] = point[name].flat[k]
                if np.isneginf(np.minimum(*self(alone)))[0]:
                    return _rows(self.density, name, base)[k], float(point[name].flat[k])
        name = max(base, key=lambda name: moves[name].max())
        k = moves[name].argmax()
        return _rows(self.density, name, base)[k], float(point[name].flat[k])


def _candidates(density: JointDensity, rng: np.random.Generator, count: int) -> Points:
    """Points near the model's start and far from it, and draws of its prior."""
    discrete = [name for name, variable in density.inputs.items() if variable.dtype == "int64"]
    coordinates = Coordinates(density, [name for name in density.inputs if name not in discrete])
    scales = np.geomspace(0.03, 5, count // 2)[:, None]
    u = coordinates.start() + scales * rng.standard_normal((len(scales), coordinates.size))
    if coordinates.size:
        # A long time series is drawn step by step, which is slow.
        from_prior = int(np.clip(6000 // coordinates.size, 4, count // 2))
        u = np.vstack([u, rng.permutation(coordinates.prior_draws(from_prior))])
        u = np.clip(u, *coordinates.limits.clip(-1e300, 1e300))
    points = density.to_values(coordinates.inputs(u)[0])
    values = drawn([density.model[name] for name in discrete], len(u))
    values = values or [np.stack([density.start(name)] * len(u)) for name in discrete]
    points |= dict(zip(discrete, values, strict=True))
    return {name: points[name] for name in density.inputs}


def _extremes(draws: Points) -> Points:
    """Some ordinary draws, and those that lie furthest out along each variable."""
    leading = np.hstack([values.reshape(len(values), -1)[:, :3] for values in draws.values()])
    return _take(draws, np.union1d(np.arange(30), [leading.argmin(0), leading.argmax(0)]))


def _lines(
    density: JointDensity, base: Points, candidates: Points, steps: int
) -> tuple[Points, list[tuple[str, str]]]:
    """Points at which one variable, or one of its components, is moved, and those two names."""
    parts, movers = [], []
    for name, values in candidates.items():
        rows, flat = _rows(density, name, base), values.reshape(len(values), -1)
        # A simplex or an ordered vector cannot move one component alone.
        transform = density.model.rvs_to_transforms[density.model[name]]
        tied = len(rows) > 1 and transform is not None and not _is_elementwise(transform)
        chosen = np.unique(np.linspace(0, len(rows) - 1, _MOST_COMPONENTS * (not tied)).round())
        for k in [*map(int, chosen), *[None] * (len(rows) > 1)]:
            order = np.argsort(flat[:, k or 0])
            ranks = np.linspace(0, len(order) - 1, steps + 2 * (k is None or len(rows) == 1))
            moved = np.repeat(base[name].reshape(1, -1), len(ranks), axis=0)
            columns = slice(None) if k is None else k
            moved[:, columns] = flat[order[ranks.astype(int)], columns]
            part = _take(base, [0] * len(ranks))
            parts.append(part | {name: moved.reshape(part[name].shape)})
            movers += [(name, name if k is None else rows[k])] * len(ranks)
    return _joined(parts), movers


def _is_elementwise(transform: object) -> bool:
    return type(transform).__name__ in ("LogTransform", "LogOddsTransform", "Interval")


def _likeliest(logps: Array, usable: Array, names: Array) -> Array:
    """The first point, and a few of each kind."""
    chosen = [0]
    for name in dict.fromkeys(names):
        rows = np.flatnonzero(usable & (names == name))
        rows = rows[np.argsort(-logps[rows])]
        chosen += list(
            rows[np.unique(np.linspace(0, 0.6 * len(rows), 4).astype(int))] if len(rows) else []
        )
    return np.array(chosen)


def _rows(density: JointDensity, name: str, points: Points) -> list[str]:
    return Variable(None, labels_of(density.model, name, points[name].shape[1:])).rows(name)


def _between(start: Points, end: Points, fractions: Sequence[float] | Array) -> dict[str, Array]:
    """Points on the straight way. Whole numbers stay as they are at the start."""
    result = {}
    for name, first in start.items():
        shares = np.reshape(fractions, (-1, *[1] * (first.ndim - 1))) * (first.dtype.kind == "f")
        result[name] = (first + shares * (end[name] - first)).astype(first.dtype)
    return result


def _take(points: Points, rows: Sequence[int] | Array) -> dict[str, Array]:
    return {name: values[np.asarray(rows)] for name, values in points.items()}


def _joined(parts: Sequence[Points]) -> dict[str, Array]:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _count(points: Points) -> int:
    return len(next(iter(points.values())))
