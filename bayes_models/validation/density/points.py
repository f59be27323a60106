"""Chooses the points at which two densities are compared."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Array, Points
from ...reference.prior_draws import drawn
from .bulk import INTEGER_STEPS
from .space import Space, count_of, joined, take

#: A posterior's extreme points are chosen among this many draws, and so lie about 3 sds out.
POSTERIOR_DRAWS = 1000
#: The extremes are those of a variable's first few components, lest a long vector add thousands.
_COMPONENTS_WITH_EXTREMES = 3
#: The nearest and the furthest steps from the model's start, in unconstrained coordinates. On a log
#: scale they run from 3% to a factor of about 150.
_FROM_THE_START = (0.03, 5)
#: The same from the posterior's bulk, in sds.
_FROM_THE_BULK = (0.3, 30)
#: A long time series is drawn step by step, which is slow. So the prior's draws hold about this
#: many numbers in all, though there are never fewer than `_LEAST_PRIOR_DRAWS`.
_PRIOR_NUMBERS = 6000
_LEAST_PRIOR_DRAWS = 4
#: How many components of a variable are moved alone, so that a long vector stays affordable.
_MOST_COMPONENTS = 6
#: How many values of a discrete variable are tried, if the density is costly and if it is cheap.
_FEWEST_VALUES = 32
_MOST_VALUES = 1024
#: The most numbers in a table of a discrete variable's values, which then takes 8 MB.
_MOST_NUMBERS = 2**20
#: A probability more than this many nats below the largest is close to underflow, at about 708.
UNDERFLOW = 600


@dataclass(frozen=True)
class Moves:
    """Points, with the variable and the component in which each differs from the base point.

    Both are empty where several variables differ.
    """

    points: Points
    names: list[str]
    labels: list[str]


def joint_moves(points: Points) -> Moves:
    """Points at which every variable may differ from the base point."""
    return Moves(points, [""] * count_of(points), [""] * count_of(points))


def joined_moves(moves: list[Moves]) -> Moves:
    names = [name for part in moves for name in part.names]
    labels = [label for part in moves for label in part.labels]
    return Moves(joined([part.points for part in moves]), names, labels)


def over_the_prior(space: Space, rng: np.random.Generator, count: int) -> Points:
    """Points near the model's start and far from it, and draws of its prior."""
    density = space.density
    coordinates = space.coordinates
    scales = np.geomspace(*_FROM_THE_START, count // 2)[:, None]
    u = coordinates.start() + scales * rng.standard_normal((len(scales), coordinates.size))
    if coordinates.size:
        from_prior = int(
            np.clip(_PRIOR_NUMBERS // coordinates.size, _LEAST_PRIOR_DRAWS, count // 2)
        )
        u = np.vstack([u, rng.permutation(coordinates.prior_draws(from_prior))])
    values = drawn([density.model[name] for name in space.discrete], len(u))
    values = values or [density.start(name)[None] for name in space.discrete]
    return space.at(u, dict(zip(space.discrete, values, strict=True)))


def around(
    space: Space, centre: Points, scales: Array, rng: np.random.Generator, count: int
) -> Points:
    """Points ever further from the centre. `scales` holds each coordinate's sd."""
    distances = np.geomspace(*_FROM_THE_BULK, count)[:, None]
    steps = distances * scales * rng.standard_normal((count, len(scales)))
    return space.at(space.position(centre) + steps, centre)


def ordinary_and_extreme(draws: Points, ordinary: int) -> Points:
    """So many of the first draws, and those that lie furthest out along each variable."""
    flat = [values.reshape(len(values), -1) for values in draws.values()]
    leading = np.hstack([values[:, :_COMPONENTS_WITH_EXTREMES] for values in flat])
    return take(draws, np.union1d(np.arange(ordinary), [leading.argmin(0), leading.argmax(0)]))


def single_moves(space: Space, base: Points, candidates: Points, steps: int) -> list[Moves]:
    """One variable at a time, or one of its components, takes values of the candidates."""
    moves = []
    for name, values in candidates.items():
        flat = values.reshape(len(values), -1)
        for column in _columns(space, name, flat.shape[1]):
            order = np.argsort(flat[:, column or 0])
            is_whole_variable = column is None or flat.shape[1] == 1
            count = steps + 2 if is_whole_variable else steps
            ranks = np.linspace(0, len(order) - 1, count).astype(int)
            moves.append(_moved(space, base, name, column, flat[order[ranks]]))
    return moves


def discrete_moves(
    space: Space, base: Points, candidates: Points, rng: np.random.Generator
) -> list[Moves]:
    """Each discrete variable takes its values, however rare: alone, and then with the others."""
    moves = []
    mixed = dict(candidates)
    for name in space.discrete:
        table = _values_of(space, name, base, candidates)
        columns = _columns(space, name, table.shape[1])
        for column in columns:
            if column is None or len(columns) == 1:
                rows = table
            else:
                distinct = np.unique(table[:, column], return_index=True)[1]
                rows = table[_evenly(distinct, _MOST_VALUES // _MOST_COMPONENTS)]
            moves.append(_moved(space, base, name, column, rows))
        picks = rng.integers(len(table), size=(count_of(candidates), table.shape[1]))
        mixed[name] = np.take_along_axis(table, picks, axis=0).reshape(candidates[name].shape)
    return [*moves, joint_moves(mixed)] if moves else []


def _values_of(space: Space, name: str, base: Points, candidates: Points) -> Array:
    """A table in which each column runs through the values that one component's prior allows."""
    current = base[name].reshape(-1)
    most = min(
        space.affordable(_FEWEST_VALUES, _MOST_VALUES), max(_MOST_NUMBERS // len(current), 2)
    )
    seen = _evenly(np.union1d(candidates[name], current), _FEWEST_VALUES)
    probes = np.unique([0, *seen, *INTEGER_STEPS, *(current[0] + INTEGER_STEPS)])
    possible = np.flatnonzero(_allowed(space, name, base, probes).any(axis=1))
    if not len(possible):
        # No vector of equal components is allowed. Put the whole of a fixed total in each in turn.
        corners = _evenly(np.arange(len(current)), most)[:, None] == np.arange(len(current))
        return np.vstack([current, current.sum() * corners])
    # The support ends somewhere before the first probe beyond it, on each side.
    low = probes[max(possible[0] - 1, 0)]
    high = probes[min(possible[-1] + 1, len(probes) - 1)]
    values = np.linspace(low, high, min(most, high - low + 1)).round().astype(int)
    values = np.union1d(values, probes[possible])
    if high - low >= most:
        # Not every value can be tried. Add the runs where a slip is likeliest to show.
        ends = _ends(space, name, base, values)
        nearby = np.add.outer([0, current[0], *ends], np.arange(-most // 8, most // 8))
        values = np.union1d(values, nearby)
    allowed = _allowed(space, name, base, values)
    own = [values[kept] if kept.any() else current[[k]] for k, kept in enumerate(allowed.T)]
    return np.column_stack([np.resize(column, max(map(len, own))) for column in own])


def _ends(space: Space, name: str, base: Points, values: Array) -> list[int]:
    """The lowest and the highest value that any component may take, by bisection."""
    possible = np.flatnonzero(_allowed(space, name, base, values).any(axis=1))
    ends = []
    for at, step in ((possible[0], -1), (possible[-1], 1)):
        inside = values[at]
        outside = values[np.clip(at + step, 0, len(values) - 1)]
        while abs(outside - inside) > 1:
            middle = (inside + outside) // 2
            if _allowed(space, name, base, np.array([middle])).any():
                inside = middle
            else:
                outside = middle
        ends.append(int(inside))
    return ends


def _allowed(space: Space, name: str, base: Points, values: Array) -> Array:
    """For each value and component, whether its prior probability is above underflow."""
    size = base[name].size
    points = _moved(space, base, name, None, np.repeat(values[:, None], size, axis=1)).points
    logps = space.log_prior(name, points)
    allowed = logps > np.minimum(space.log_prior(name, base), 0) - UNDERFLOW
    if allowed.shape[1] != size:
        allowed = np.repeat(allowed.all(axis=1, keepdims=True), size, axis=1)
    return allowed


def _columns(space: Space, name: str, size: int) -> list[int | None]:
    """The components to move alone, and then `None` for the whole of a longer variable."""
    if size == 1:
        return [0]
    # A simplex or an ordered vector cannot move one component alone.
    model = space.density.model
    transform = model.rvs_to_transforms[model[name]]
    if transform is not None and not _is_elementwise(transform):
        return [None]
    return [*map(int, _evenly(np.arange(size), _MOST_COMPONENTS)), None]


def _is_elementwise(transform: object) -> bool:
    return type(transform).__name__ in ("LogTransform", "LogOddsTransform", "Interval")


def _moved(space: Space, base: Points, name: str, column: int | None, rows: Array) -> Moves:
    """The base point, with this column of a variable, or all of it, taken from each row."""
    points = take(base, [0] * len(rows))
    flat = points[name].reshape(len(rows), -1)
    chosen = slice(None) if column is None else column
    flat[:, chosen] = rows[:, chosen]
    points[name] = flat.reshape(points[name].shape)
    label = name if column is None else space.labels(name, base)[column]
    return Moves(points, [name] * len(rows), [label] * len(rows))


def _evenly(values: Array, most: int) -> Array:
    """At most so many of the values, with the first and the last."""
    return values[np.unique(np.linspace(0, len(values) - 1, most).round().astype(int))]
