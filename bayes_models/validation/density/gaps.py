"""Measures the gap between two log densities, and finds the variables along which it is real."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ...arrays import Array, Points
from ...graph.joint_density import JointDensity
from . import points as chosen
from .bulk import find_bulk
from .points import Moves
from .rounding import LARGEST, LogDensity, Pair
from .space import Space, count_of, joined, take

#: The points over the prior, and about the posterior's bulk.
_OVER_THE_PRIOR, _ABOUT_THE_BULK = 60, 20
#: A pass takes this many points that would show a gap of `_SHARP` nats.
_LEAST_POINTS, _SHARP = 10, 0.01
#: How many of a variable's suspect points are told from rounding, at about 70 evaluations each.
_MOST_CONFIRMED = 6
#: The relative error of a density from a formula, and of one that is numerical or solved for.
_OF_A_FORMULA, _OF_A_SOLUTION = 1e-10, 2e-7
#: A discrete value within this many nats of the likeliest point must not go untested.
_LIKELY = 20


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
    undefined
        A variable at a likely value of which the other's density is NaN, if there is one.
    points, values, tolerances
        The likeliest few points, with their gaps and the error that those may have.
    """

    agree: bool | None
    count: int
    along: list[str]
    largest: pd.Series
    excluded: list[tuple[str, float, bool]]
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

    A density with typical draws is numerical, and one that is `derived` by a change of variables
    is solved for at some cost. Both are allowed more error, and the second gets fewer points.
    """
    space = Space(density)
    thinning = 4 if derived else 1
    steps = 2 if derived else 5
    error = _OF_A_FORMULA if typical is None and not derived else _OF_A_SOLUTION
    spread = chosen.over_the_prior(space, rng, _OVER_THE_PRIOR // thinning)

    def measured(groups: list[Points], more: list[Moves]) -> Gaps:
        candidates = joined(groups)
        base = _likeliest_point(space, candidates, other)
        moves = [chosen.of_all(base), chosen.of_all(candidates), *more]
        for group in groups:
            moves += chosen.lines(space, base, group, steps)
        for part in chosen.discrete_moves(space, base, candidates, rng):
            moves.append(_within_support(density, part))
        # The first point about the bulk may be the base itself.
        nearby = take(candidates, np.arange(1, count_of(candidates)))
        return _compared(Pair(space, other, error, base, nearby), chosen.chained(moves))

    if typical is not None:
        # The model's own points show where it allows more than a posterior does.
        beyond = take(spread, np.isneginf(other(spread)))
        return measured([chosen.extremes(typical)], [chosen.of_all(beyond)])
    centre, scales = find_bulk(space, _likeliest_point(space, spread))
    bulk = chosen.around(space, centre, scales, rng, _ABOUT_THE_BULK // thinning)
    gaps = measured([bulk, spread], [])
    # The search may have ended at a pole of the density, where all is noise.
    return measured([spread], []) if gaps.agree is None and not gaps.undefined else gaps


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


def _compared(pair: Pair, moves: Moves) -> Gaps:
    """The gaps at these points, the first of which is the base."""
    names = np.array(moves.names)
    ours, theirs = pair(moves.points)
    gaps = ours - theirs - (ours[0] - theirs[0])
    tolerances = np.maximum(pair.tolerance(ours, ours[0]), pair.tolerance(theirs, theirs[0]))
    usable = np.isfinite(gaps) & (np.abs(ours) + np.abs(theirs) < LARGEST)
    # A pole at a bound would make the points that round worst the likeliest.
    likelihoods = -np.abs(ours - ours[0])

    real: dict[str, int] = {}
    for name in ("", *pair.space.density.inputs):
        suspects = np.flatnonzero(usable & (np.abs(gaps) > tolerances) & (names == name))
        for row in _to_confirm(suspects, likelihoods, gaps / tolerances):
            if pair.is_real(take(moves.points, [row]), gaps[row]):
                real[name] = row
                break
        else:
            usable[suspects] = False
    excluded = _excluded(pair, moves, ours, theirs, differ=bool(real))

    unanswered = np.isnan(theirs) & (ours > ours[0] - _LIKELY) & np.isin(names, pair.space.discrete)
    undefined = str(names[unanswered][0]) if unanswered.any() and usable[0] else None
    count = int(np.sum(usable & (tolerances < _SHARP)))
    agree = None if count < _LEAST_POINTS or undefined else True
    sizes = pd.Series(np.where(np.abs(gaps) > tolerances, np.abs(gaps), 0), moves.labels)[usable]
    kept = np.array([0, *real.values(), *_some_of_each(likelihoods, usable, names)])
    return Gaps(
        agree=False if real or excluded else agree,
        count=count,
        along=[name for name in real if name],
        largest=sizes.groupby(level=0, sort=False).max().drop("", errors="ignore"),
        excluded=excluded,
        undefined=undefined,
        points=take(moves.points, kept),
        values=gaps[kept],
        tolerances=tolerances[kept],
    )


def _to_confirm(suspects: Array, likelihoods: Array, excesses: Array) -> list[int]:
    """The likeliest suspects, and the clearest, which a real gap that is barely seen leads to."""
    likeliest = suspects[np.argsort(-likelihoods[suspects])][: _MOST_CONFIRMED - 2]
    clearest = suspects[np.argsort(-np.abs(excesses[suspects]))][:2]
    return list(dict.fromkeys(map(int, [*likeliest, *clearest])))


def _excluded(
    pair: Pair, moves: Moves, ours: Array, theirs: Array, differ: bool
) -> list[tuple[str, float, bool]]:
    """Up to two components with values that only one of the densities rules out."""
    larger = np.maximum(ours, theirs)
    suspects = np.flatnonzero(np.isneginf(np.minimum(ours, theirs)) & (larger > -LARGEST))
    # A variable that moved alone shows best which is to blame.
    ranked = sorted(suspects, key=lambda row: (not moves.names[row], -larger[row]))
    found: dict[str, tuple[str, float, bool]] = {}
    for row in ranked[:_MOST_CONFIRMED]:
        if (bound := pair.bound(take(moves.points, [int(row)]), differ)) is not None:
            found.setdefault(bound[0], (*bound, bool(np.isneginf(theirs[row]))))
        if len(found) == 2:
            break
    return list(found.values())


def _some_of_each(likelihoods: Array, usable: Array, names: Array) -> list[int]:
    """For each variable, a few of the likelier points at which it moved."""
    kept: list[int] = []
    for name in dict.fromkeys(names):
        rows = np.flatnonzero(usable & (names == name))
        if len(rows):
            ranks = np.unique(np.linspace(0, 0.6 * len(rows), 5).astype(int))
            kept += rows[np.argsort(-likelihoods[rows])][ranks].tolist()
    return kept
