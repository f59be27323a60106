"""PIT values against a reference that is itself a sample: ranks among its draws."""

from collections.abc import Mapping

import numpy as np

from ...arrays import Array
from ...distributions import Variable
from ...distributions.draws.sample import Sample
from ...inputs.draws.stored import Draws
from .uniformity import PITSeries, tie_cells


def reference_draws(variables: Mapping[str, Variable]) -> Draws | None:
    """The draws behind these variables' marginals, if that is what they are."""
    marginal = next(iter(variables.values())).marginal
    return marginal.draws if isinstance(marginal, Sample) else None


def rank_columns(
    draws: Draws, variables: Mapping[str, Variable], rng: np.random.Generator
) -> list[PITSeries]:
    """Each column holds the reference's own ranks too, whose errors add to those of the draws."""
    columns = []
    for name, variable in variables.items():
        reference, labels = variable.marginal, variable.rows(name)
        ours = _ranks(draws, reference, reference, draws, rng)
        theirs = _ranks(reference.draws, reference, Sample(draws, name), draws, rng)
        for label, one, other in zip(labels, ours, theirs, strict=True):
            own = PITSeries(name, label, chained=False, **other)
            columns.append(PITSeries(name, label, chained=False, reference=own, **one))
    return columns


def _ranks(
    side: Draws, reference: Sample, other: Sample, draws: Draws, rng: np.random.Generator
) -> list[dict]:
    """For each component of one side, the fields of its `PITSeries`."""
    points, count = side.points[reference.name], int(np.prod(side.layout))
    # Values tie if either side's rounding cannot tell them apart. Ties are broken at random.
    cells = [each.precisions[reference.name].cell(points) for each in (draws, reference.draws)]
    low = np.min([*(cell[0] for cell in cells), points - 1e-14 * np.abs(points)], axis=0)
    high = np.max([*(cell[1] for cell in cells), points + 1e-14 * np.abs(points)], axis=0)
    start, end = reference.below(low, "left"), reference.below(high, "right")
    step = 1 / (reference.ess + 1)
    values = (start + rng.random(points.shape) * (end - start)) * (1 - step) + step / 2

    # A value that both sides hold is an atom. One that only this side repeats is a copy.
    shared = other.below(high, "right") > other.below(low, "left")
    rows, repeats = points.reshape(count, -1), None
    if len(np.unique(rows[:, -1])) < count:
        ids = np.unique(rows, axis=0, return_inverse=True)[1].ravel()
        repeats = np.where(shared.reshape(count, -1).all(axis=1), count + np.arange(count), ids)
    widest: Array = (end - start).reshape(count, -1).max(axis=0)
    return [
        {
            "values": column.reshape(side.layout),
            "repeats": repeats,
            "cells": tie_cells(raw) if width > 0.01 else None,
            "weights": side.weights,
        }
        for column, raw, width in zip(values.reshape(count, -1).T, rows.T, widest, strict=True)
    ]
