"""Measures the gap between two log densities, and finds the variables along which it is real."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ...arrays import Array, Points
from ...graph.joint_density import JointDensity
from . import points as chosen
from .bulk import find_bulk
from .points import Moves
from .rounding import LARGEST, DensityPair, LogDensity
from .space import Space, count_of, joined, take

#: A pass takes this many points at which a gap of `_VISIBLE_GAP` nats, or 1%, would have shown.
_LEAST_POINTS = 10
_VISIBLE_GAP = 0.01
#: Telling a suspect point from rounding takes about 70 evaluations, so for each variable only the
#: likeliest few are tried, and those with the largest gaps for their tolerance.
_LIKELIEST_SUSPECTS = 4
_CLEAREST_SUSPECTS = 2
#: The relative error that is allowed in a log density from a formula, for its cancellations.
_FORMULA_ERROR = 1e-10
#: The same for one from quadrature, interpolation or Newton's method, which keep fewer digits.
_NUMERICAL_ERROR = 2e-7
#: A discrete value within this many nats of the likeliest point must not go untested.
_LIKELY = 20
#: How many of a posterior's draws are tried, besides the extreme ones.
_ORDINARY_DRAWS = 30
#: Causes are fitted to this many points of each variable, from the likelier part of them. The rest
#: lie so far out that their rounding could hide a cause.
_POINTS_FOR_CAUSES = 5
_LIKELIER_PART = 0.6


@dataclass(frozen=True)
class _Effort:
    """How many points lie over the prior, about the posterior's bulk, and along each component."""

    over_the_prior: int
    about_the_bulk: int
    along_a_component: int


_USUAL_EFFORT = _Effort(over_the_prior=60, about_the_bulk=20, along_a_component=5)
#: For a density that is solved for by Newton's method at each point.
_REDUCED_EFFORT = _Effort(over_the_prior=15, about_the_bulk=5, along_a_component=2)


@dataclass(frozen=True)
class Exclusion:
    """A component's value at which only one density is zero, and whether that is the other's."""

    label: str
    value: float
    by_other: bool


@dataclass(frozen=True, eq=False)
class Gaps:
    """The model's log density less the other's, measured from its value at the first point.

    Attributes
    ----------
    agree
        `None` if too few points could be compared.
    count
        The number of points that could be compared.
    along
        The variables that make a gap when they alone move.
    largest
        The largest gap along each component that was moved alone.
    excluded
        Up to two values at which only one density is zero.
    undefined
        A variable at a likely value of which the other's density is NaN, if there is one.
    points, values, tolerances
        The likeliest few points, with their gaps and the error that those may have.
    """

    agree: bool | None
    count: int
    along: list[str]
    largest: pd.Series
    excluded: list[Exclusion]
    undefined: str | None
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

    A density with `typical` draws is a posterior's, which may come from quadrature. A `derived` one
    is solved for at each point. Both are allowed more error, and a derived one gets fewer points.
    """
    space = Space(density)
    effort = _REDUCED_EFFORT if derived else _USUAL_EFFORT
    error = _FORMULA_ERROR if typical is None and not derived else _NUMERICAL_ERROR
    spread = chosen.over_the_prior(space, rng, effort.over_the_prior)

    def measured(groups: list[Points], more: list[Moves]) -> Gaps:
        """The gaps at these groups of points, at moves from the likeliest of them, and at more."""
        candidates = joined(groups)
        base = _likeliest_point(space, candidates, other)
        moves = [chosen.joint_moves(base), chosen.joint_moves(candidates), *more]
        for group in groups:
            moves += chosen.single_moves(space, base, group, effort.along_a_component)
        for part in chosen.discrete_moves(space, base, candidates, rng):
            moves.append(_within_support(density, part))
        # The first point about the bulk may be the base itself.
        nearby = take(candidates, np.arange(1, count_of(candidates)))
        return _compared(DensityPair(space, other, error, base, nearby), chosen.joined_moves(moves))

    if typical is not None:
        # The model's own points show where it allows more than a posterior does.
        beyond = take(spread, np.isneginf(other(spread)))
        draws = chosen.ordinary_and_extreme(typical, _ORDINARY_DRAWS)
        return measured([draws], [chosen.joint_moves(beyond)])
    centre, scales = find_bulk(space, _likeliest_point(space, spread))
    bulk = chosen.around(space, centre, scales, rng, effort.about_the_bulk)
    gaps = measured([bulk, spread], [])
    if gaps.agree is None and not gaps.undefined:
        # The search may have ended at a pole of the density, where all is noise.
        return measured([spread], [])
    return gaps


def _likeliest_point(space: Space, points: Points, other: LogDensity | None = None) -> Points:
    """The likeliest of those points at which the other density, if one is given, is finite too."""
    order = np.argsort(-space.log_density(space.position(points), points), kind="stable")
    for row in order:
        point = take(points, [int(row)])
        if other is None or np.isfinite(other(point))[0]:
            return point
    return take(points, order[:1])


def _within_support(density: JointDensity, moves: Moves) -> Moves:
    """A function is never asked about values that the model rules out."""
    rows = np.flatnonzero(np.isfinite(density.log_density(moves.points)))
    names = [moves.names[row] for row in rows]
    return Moves(take(moves.points, rows), names, [moves.labels[row] for row in rows])


def _compared(pair: DensityPair, moves: Moves) -> Gaps:
    """The gaps at these points, the first of which is the base."""
    names = np.array(moves.names)
    ours, theirs = pair(moves.points)
    gaps = ours - theirs - (ours[0] - theirs[0])
    tolerances = np.maximum(pair.tolerance(ours, ours[0]), pair.tolerance(theirs, theirs[0]))
    comparable = np.isfinite(gaps) & (np.abs(ours) + np.abs(theirs) < LARGEST)
    too_large = np.abs(gaps) > tolerances
    # A point counts as likely if its density is near the base's. To rank by the density itself
    # would favour a pole at a bound, where rounding is worst.
    distances = np.abs(ours - ours[0])

    # For each variable, or "" for several, a point at which its move makes a real gap.
    real: dict[str, int] = {}
    for name in ("", *pair.space.density.inputs):
        suspects = np.flatnonzero(comparable & too_large & (names == name))
        tried = _to_confirm(suspects, distances, gaps / tolerances)
        row = next((k for k in tried if pair.is_real(take(moves.points, [k]), gaps[k])), None)
        if row is None:
            comparable[suspects] = False
        else:
            real[name] = row

    excluded = _excluded(pair, moves, ours, theirs, differ=bool(real))
    undefined = _undefined(pair.space, names, ours, theirs) if comparable[0] else None
    count = int(np.sum(comparable & (tolerances < _VISIBLE_GAP)))
    agree: bool | None = not (real or excluded)
    if agree and (count < _LEAST_POINTS or undefined):
        agree = None
    sizes = pd.Series(np.where(too_large, np.abs(gaps), 0), moves.labels)[comparable]
    kept = np.array([0, *real.values(), *_some_of_each(distances, comparable, names)])
    return Gaps(
        agree=agree,
        count=count,
        along=[name for name in real if name],
        largest=sizes.groupby(level=0, sort=False).max().drop("", errors="ignore"),
        excluded=excluded,
        undefined=undefined,
        points=take(moves.points, kept),
        values=gaps[kept],
        tolerances=tolerances[kept],
    )


def _to_confirm(suspects: Array, distances: Array, excesses: Array) -> list[int]:
    """The likeliest suspects, and the clearest: a real gap may be too faint at the likely ones."""
    likeliest = suspects[np.argsort(distances[suspects])][:_LIKELIEST_SUSPECTS]
    clearest = suspects[np.argsort(-np.abs(excesses[suspects]))][:_CLEAREST_SUSPECTS]
    return list(dict.fromkeys(map(int, [*likeliest, *clearest])))


def _undefined(space: Space, names: Array, ours: Array, theirs: Array) -> str | None:
    """A discrete variable at a likely value of which the other density is NaN."""
    unanswered = np.isnan(theirs) & (ours > ours[0] - _LIKELY) & np.isin(names, space.discrete)
    return str(names[unanswered][0]) if unanswered.any() else None


def _excluded(
    pair: DensityPair, moves: Moves, ours: Array, theirs: Array, differ: bool
) -> list[Exclusion]:
    """Up to two components with values that only one of the densities rules out."""
    larger = np.maximum(ours, theirs)
    suspects = np.flatnonzero(np.isneginf(np.minimum(ours, theirs)) & (larger > -LARGEST))
    # A variable that moved alone shows best which is to blame.
    ranked = sorted(suspects, key=lambda row: (not moves.names[row], -larger[row]))
    found: dict[str, Exclusion] = {}
    for row in ranked[: _LIKELIEST_SUSPECTS + _CLEAREST_SUSPECTS]:
        bound = pair.bound(take(moves.points, [int(row)]), differ)
        if bound is not None:
            label, value = bound
            found.setdefault(label, Exclusion(label, value, bool(np.isneginf(theirs[row]))))
        if len(found) == 2:
            break
    return list(found.values())


def _some_of_each(distances: Array, comparable: Array, names: Array) -> list[int]:
    """For each variable, a few of the likelier points at which it moved."""
    kept: list[int] = []
    for name in dict.fromkeys(names):
        rows = np.flatnonzero(comparable & (names == name))
        if len(rows):
            ranks = np.linspace(0, _LIKELIER_PART * len(rows), _POINTS_FOR_CAUSES).astype(int)
            kept += rows[np.argsort(distances[rows])][np.unique(ranks)].tolist()
    return kept
