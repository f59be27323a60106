"""Turns draws into probability integral transform (PIT) values, uniform if the draws are right."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from ...arrays import Array, Points
from ...distributions import Conditional, Factor, Variable
from ...distributions.draws.empirical import Resampled
from ...distributions.draws.sample import Sample
from ...distributions.draws.weighted import WeightedDraws
from ...distributions.families.circular import Circular
from ...distributions.families.spike_and_slab import SpikeAndSlab
from ...distributions.marginals import Marginal, PointMass, atom, cdf_of_draws, reference_ess
from ...inputs.draws.stored import Draws
from .health import mass_at_bounds
from .uniformity import PITSeries, tie_cells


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
    chained: dict[str, Array] = {}
    joint: list[PITSeries] = []
    layout, weights = draws.layout, draws.weights
    # Each of these variables has a chain of its own.
    separate = {k: v.joint for k, v in variables.items() if v.joint and factors is not None}
    # Draws on the edge of the support can leave a conditional undefined.
    with np.errstate(all="ignore"):
        for factor in factors or separate.values():
            if isinstance(factor, Resampled | WeightedDraws):
                joint += [
                    PITSeries(
                        factor.needs[0], label, u.reshape(layout), False, ess, weights=weights
                    )
                    for label, u, ess in factor.joint_pit(points)
                ]
            elif not set(factor.needs) <= points.keys():
                continue
            elif isinstance(factor, Conditional) and variables[factor.name].has_atoms:
                chained[factor.name] = _randomised(factor.at(points), points[factor.name], rng)
            else:
                chained |= factor.pit(points)
        rest = {
            name: _randomised(variable.marginal, points[name], rng)
            if variable.has_atoms
            else cdf_of_draws(variable.marginal, points[name])
            for name, variable in variables.items()
            if name not in chained
        }

    def column(name: str, k: int, label: str, values: Array) -> PITSeries:
        variable = variables[name]
        return PITSeries(
            name,
            label,
            values.reshape(layout),
            name in chained,
            np.inf if name in chained else reference_ess(variable.marginal),
            cells=tie_cells(points[name].reshape(len(values), -1)[:, k])
            if variable.has_atoms
            else None,
            weights=weights,
            chain=name if name in separate else "",
        )

    constants = {
        label
        for name, variable in variables.items()
        for label in compress(variable.rows(name), ~variable.varying.ravel())
    }
    return [
        column(name, k, label, values)
        for name, scores in (chained | rest).items()
        for k, (label, values) in enumerate(
            zip(
                variables[name].pit_rows(name) if name in chained else variables[name].rows(name),
                np.ascontiguousarray(_off_the_bounds(scores, variables[name], rng).T),
                strict=True,
            )
        )
        if label not in constants
    ] + joint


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
        if variable.has_atoms and not isinstance(marginal := variable.marginal, Sample):
            values = arrays[name] = draws.arrays[name]
            if isinstance(marginal, SpikeAndSlab | PointMass):
                spike = marginal.at if isinstance(marginal, SpikeAndSlab) else marginal.value
                low, high = draws.precisions[name].cell(values)
                near = (np.abs(values - spike) <= 1e-12 * np.abs(spike)) | (
                    (low <= spike) & (spike <= high)
                )
                arrays[name] = np.where(near, spike, values)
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
        count, groups[name] = len(values), None
        if len(np.unique(values.reshape(count, -1)[:, -1])) == count:
            continue
        ids = np.unique(values.reshape(count, -1), axis=0, return_inverse=True)[1].ravel()
        widths = [
            3 * np.abs(one.values - other.values).ravel()
            for one, other in zip(columns, others, strict=True)
            if one.variable == name
        ]
        by_chance = count * np.min(widths, axis=0, initial=1) > 0.5
        groups[name] = np.where(by_chance, count + np.arange(count), ids)
    return [replace(column, repeats=groups.get(column.variable)) for column in columns]


def blurred_by_rounding(
    columns: list[PITSeries], others: list[PITSeries], factors: Sequence[Factor] | None
) -> PITSeries | None:
    """A conditional PIT that rounding moves enough to bias its tests, if there is one."""
    if len(columns) == 1 or (
        factors and all(isinstance(f, Conditional) and not f.given for f in factors)
    ):
        return None
    for one, other in zip(columns, others, strict=True):
        # Twice this share is added to the variance of the normal scores.
        noise = 6 * np.mean((one.values - other.values) ** 2)
        if one.chained and one.cells is None and noise > 0.2 / np.sqrt(one.values.size):
            return one
    return None


def _off_the_bounds(scores: Array, variable: Variable, rng: np.random.Generator) -> Array:
    """`(point, component)` PITs, with those of draws that underflowed spread over their cell."""
    scores = np.nan_to_num(scores).clip(0, 1).reshape(len(scores), -1)
    if not variable.has_atoms and np.any((scores == 0) | (scores == 1)):
        lower, upper = (np.max(mass) for mass in mass_at_bounds(variable))
        # A share's part of the rest is 1 when the later shares are 0.
        upper = lower if variable.simplex else upper
        uniform = rng.random(scores.shape)
        scores = np.where(scores == 0, lower * uniform, scores)
        scores = np.where(scores == 1, 1 - upper * uniform, scores)
    return scores
