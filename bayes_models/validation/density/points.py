"""Chooses the points at which `check_density` compares two densities."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Array, Points
from ...reference.coordinates import drawn
from .bulk import INTEGER_STEPS
from .space import Space, count_of, joined, take

#: How many components of a variable are moved alone.
_MOST_COMPONENTS = 6
#: How many values of a discrete variable are tried, if the density is dear and if it is cheap.
_DISCRETE_VALUES = (32, 1024)
#: The most numbers in a table of a discrete variable's values.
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


def of_all(points: Points) -> Moves:
    """Points at which every variable may differ from the base point."""
    return Moves(points, [""] * count_of(points), [""] * count_of(points))


def chained(moves: list[Moves]) -> Moves:
    names = [name for part in moves for name in part.names]
    labels = [label for part in moves for label in part.labels]
    return Moves(joined([part.points for part in moves]), names, labels)


def over_the_prior(space: Space, rng: np.random.Generator, count: int) -> Points:
    """Points near the model's start and far from it, and draws of its prior."""
    density, coordinates = space.density, space.coordinates
    scales = np.geomspace(0.03, 5, count // 2)[:, None]
    u = coordinates.start() + scales * rng.standard_normal((len(scales), coordinates.size))
    if coordinates.size:
        # A long time series is drawn step by step, which is slow.
        from_prior = int(np.clip(6000 // coordinates.size, 4, count // 2))
        u = np.vstack([u, rng.permutation(coordinates.prior_draws(from_prior))])
    values = drawn([density.model[name] for name in space.discrete], len(u))
    values = values or [density.start(name)[None] for name in space.discrete]
    return space.at(u, dict(zip(space.discrete, values, strict=True)))


def around(
    space: Space, centre: Points, scales: Array, rng: np.random.Generator, count: int
) -> Points:
    """Points from a third of an sd to 30 sds away from the centre."""
    distances = np.geomspace(0.3, 30, count)[:, None]
    steps = distances * scales * rng.standard_normal((count, len(scales)))
    return space.at(space.position(centre) + steps, centre)


def extremes(draws: Points) -> Points:
    """Some ordinary draws, and those that lie furthest out along each variable."""
    leading = np.hstack([values.reshape(len(values), -1)[:, :3] for values in draws.values()])
    return take(draws, np.union1d(np.arange(30), [leading.argmin(0), leading.argmax(0)]))


def lines(space: Space, base: Points, candidates: Points, steps: int) -> list[Moves]:
    """One variable at a time, or one of its components, takes values of the candidates."""
    moves = []
    for name, values in candidates.items():
        flat = values.reshape(len(values), -1)
        for column in _columns(space, name, flat.shape[1]):
            order = np.argsort(flat[:, column or 0])
            whole = column is None or flat.shape[1] == 1
            ranks = np.linspace(0, len(order) - 1, steps + 2 * whole).astype(int)
            moves.append(_moved(space, base, name, column, flat[order[ranks]]))
    return moves


def discrete_moves(
    space: Space, base: Points, candidates: Points, rng: np.random.Generator
) -> list[Moves]:
    """Each discrete variable takes its values, however rare: alone, and then with the others."""
    moves, mixed = [], dict(candidates)
    for name in space.discrete:
        table = _values_of(space, name, base, candidates)
        columns = _columns(space, name, table.shape[1])
        for column in columns:
            if column is None or len(columns) == 1:
                rows = table
            else:
                distinct = np.unique(table[:, column], return_index=True)[1]
                rows = table[_evenly(distinct, _DISCRETE_VALUES[1] // _MOST_COMPONENTS)]
            moves.append(_moved(space, base, name, column, rows))
        picks = rng.integers(len(table), size=(count_of(candidates), table.shape[1]))
        mixed[name] = np.take_along_axis(table, picks, axis=0).reshape(candidates[name].shape)
    return [*moves, of_all(mixed)] if moves else []


def _values_of(space: Space, name: str, base: Points, candidates: Points) -> Array:
    """A table in which each column runs through the values that one component's prior allows."""
    current = base[name].reshape(-1)
    most = min(space.affordable(*_DISCRETE_VALUES), max(_MOST_NUMBERS // len(current), 2))
    seen = _evenly(np.union1d(candidates[name], current), _DISCRETE_VALUES[0])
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
        inside, outside = values[at], values[np.clip(at + step, 0, len(values) - 1)]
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
