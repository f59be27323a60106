"""Turns draws into probability integral transform (PIT) values, uniform if the draws are right."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Protocol, runtime_checkable

import numpy as np

from ...arrays import Array, Points
from ...distributions import Conditional, Factor, Variable
from ...distributions.draws.sample import Sample
from ...distributions.draws.weighted import WeightedDraws
from ...distributions.families.circular import Circular
from ...distributions.families.spike_and_slab import SpikeAndSlab
from ...distributions.marginals import Marginal, atom, cdf_of_draws, reference_ess
from ...distributions.simple_marginals import PointMass
from ...inputs.draws.stored import Draws
from .health import mass_at_bounds
from .uniformity import PITSeries, tie_cells

#: A draw within this share of a spike is on it, but for the rounding of the sampler's arithmetic.
_ON_SPIKE = 1e-12
#: Two uniform points in a cell lie a third of its width apart, on average.
_WIDTH_PER_GAP = 3
#: Draws tie by chance where their cell is expected to hold more than this many.
_CHANCE_TIES = 0.5
#: Rounding may make up this share of a PIT's variance, in units of 1 / √draws. Twice its share is
#: added to the variance of the normal scores, which is then under a third of that variance's
#: standard error, √(2 / draws).
_MOST_ROUNDING_SHARE = 0.2


@runtime_checkable
class _DiscreteFactor(Protocol):
    """A link of the chain whose variables are discrete."""

    def pit_bounds(self, points: Points) -> dict[str, tuple[Array, Array]]:
        """Per variable, each component's conditional CDF just below its value, and at it."""


def pit_columns(
    points: Points,
    draws: Draws,
    variables: Mapping[str, Variable],
    factors: Sequence[Factor] | None,
    rng: np.random.Generator,
) -> list[PITSeries]:
    """From the chain of conditionals where it reaches, and else from the marginals.

    `points` are the draws with their rounding undone. Without `factors`, all are marginal.
    """
    # Each of these variables has a chain of its own.
    separate = {k: v.joint for k, v in variables.items() if v.joint and factors is not None}
    links = factors or list(separate.values())
    # Draws on the edge of the support can leave a conditional undefined.
    with np.errstate(all="ignore"):
        chained = _conditional_pits(points, variables, links, rng)
        joint = _joint_columns(points, draws, links)
        marginal = {
            name: _marginal_pit(variable, points[name], rng)
            for name, variable in variables.items()
            if name not in chained
        }

    columns = []
    for name, pits in (chained | marginal).items():
        variable = variables[name]
        is_chained = name in chained
        labels = variable.pit_rows(name) if is_chained else variable.rows(name)
        constants = set(compress(variable.rows(name), ~variable.varying.ravel()))
        by_component = np.ascontiguousarray(_off_the_bounds(pits, variable, rng).T)
        components = points[name].reshape(len(pits), -1)
        columns += [
            PITSeries(
                name,
                label,
                values.reshape(draws.layout),
                is_chained,
                np.inf if is_chained else reference_ess(variable.marginal),
                cells=tie_cells(components[:, k]) if variable.has_atoms else None,
                weights=draws.weights,
                chain=name if name in separate else "",
            )
            for k, (label, values) in enumerate(zip(labels, by_component, strict=True))
            if label not in constants
        ]
    return columns + joint


def _conditional_pits(
    points: Points,
    variables: Mapping[str, Variable],
    factors: Sequence[Factor],
    rng: np.random.Generator,
) -> dict[str, Array]:
    """The PIT values of each variable whose conditional distribution the draws suffice for."""
    pits: dict[str, Array] = {}
    for factor in factors:
        if isinstance(factor, WeightedDraws) or not set(factor.needs) <= points.keys():
            continue
        if isinstance(factor, Conditional) and variables[factor.name].has_atoms:
            pits[factor.name] = _randomised(factor.at(points), points[factor.name], rng)
        elif isinstance(factor, _DiscreteFactor):
            for name, (lower, upper) in factor.pit_bounds(points).items():
                pits[name] = upper - rng.random(upper.shape) * (upper - lower)
        else:
            pits |= factor.pit(points)
    return pits


def _joint_columns(points: Points, draws: Draws, factors: Sequence[Factor]) -> list[PITSeries]:
    """Series that test the dependence within the factors that are known only through draws."""
    return [
        PITSeries(
            factor.needs[0], label, u.reshape(draws.layout), False, ess, weights=draws.weights
        )
        for factor in factors
        if isinstance(factor, WeightedDraws)
        for label, u, ess in factor.joint_pit(points)
    ]


def _marginal_pit(variable: Variable, x: Array, rng: np.random.Generator) -> Array:
    if variable.has_atoms:
        return _randomised(variable.marginal, x, rng)
    return cdf_of_draws(variable.marginal, x)


def on_one_turn(draws: Draws, variables: Mapping[str, Variable]) -> Draws:
    """Move angles by whole turns to where their reference lies."""
    angles = {
        name: variable.marginal.wrapped(draws.arrays[name])
        for name, variable in variables.items()
        if isinstance(variable.marginal, Circular)
    }
    return replace(draws, arrays={**draws.arrays, **angles})


def on_atoms(draws: Draws, variables: Mapping[str, Variable]) -> Draws:
    """Take whole numbers and spikes as exact, and put draws that were rounded off a spike on it."""
    arrays = {}
    for name, variable in variables.items():
        marginal = variable.marginal
        if not variable.has_atoms or isinstance(marginal, Sample):
            continue
        values = draws.arrays[name]
        if isinstance(marginal, SpikeAndSlab | PointMass):
            spike = marginal.at if isinstance(marginal, SpikeAndSlab) else marginal.value
            low, high = draws.precisions[name].cell(values)
            in_cell = (low <= spike) & (spike <= high)
            near = np.abs(values - spike) <= _ON_SPIKE * np.abs(spike)
            values = np.where(near | in_cell, spike, values)
        arrays[name] = values
    return draws.exactly(arrays)


def _randomised(distribution: Marginal, x: Array, rng: np.random.Generator) -> Array:
    """A draw on an atom gets any of the PIT values that the atom spans."""
    return distribution.cdf(x) - rng.random(x.shape) * atom(distribution, x)


def with_repeats(
    columns: list[PITSeries], others: list[PITSeries], stored: Points
) -> list[PITSeries]:
    """Mark the draws that are copies of each other, as resampling leaves them.

    `others` are the same columns with the rounding undone another way. Where the two differ much,
    the cell is wide enough for draws to share it by chance, and a tie there is no copy.
    """
    groups: dict[str, Array | None] = {}
    for name, values in stored.items():
        count = len(values)
        groups[name] = None
        if len(np.unique(values.reshape(count, -1)[:, -1])) == count:
            continue
        ids = np.unique(values.reshape(count, -1), axis=0, return_inverse=True)[1].ravel()
        widths = [
            _WIDTH_PER_GAP * np.abs(one.values - other.values).ravel()
            for one, other in zip(columns, others, strict=True)
            if one.variable == name
        ]
        by_chance = count * np.min(widths, axis=0, initial=1) > _CHANCE_TIES
        groups[name] = np.where(by_chance, count + np.arange(count), ids)
    return [replace(column, repeats=groups.get(column.variable)) for column in columns]


def blurred_by_rounding(
    columns: list[PITSeries], others: list[PITSeries], factors: Sequence[Factor] | None
) -> PITSeries | None:
    """A conditional PIT that rounding moves enough to bias its tests, if there is one."""
    independent = factors and all(isinstance(f, Conditional) and not f.given for f in factors)
    if len(columns) == 1 or independent:
        return None
    for one, other in zip(columns, others, strict=True):
        # The two differ by twice the variance of the rounding, and a uniform variable has the
        # variance 1/12. So this is the rounding's share of the variance.
        noise = 6 * np.mean((one.values - other.values) ** 2)
        allowed = _MOST_ROUNDING_SHARE / np.sqrt(one.values.size)
        if one.chained and one.cells is None and noise > allowed:
            return one
    return None


def _off_the_bounds(scores: Array, variable: Variable, rng: np.random.Generator) -> Array:
    """`(point, component)` PITs, with those of draws that underflowed spread over their cell."""
    scores = np.nan_to_num(scores).clip(0, 1).reshape(len(scores), -1)
    if not variable.has_atoms and np.any((scores == 0) | (scores == 1)):
        lower, upper = (np.max(mass) for mass in mass_at_bounds(variable))
        # A proportion's PIT value is 1 when the later proportions have underflowed to 0.
        upper = lower if variable.simplex else upper
        uniform = rng.random(scores.shape)
        scores = np.where(scores == 0, lower * uniform, scores)
        scores = np.where(scores == 1, 1 - upper * uniform, scores)
    return scores
