"""PIT values against a reference that is itself a sample: ranks among its draws."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ...arrays import Array
from ...distributions import Variable
from ...distributions.draws.sample import Sample
from ...inputs.draws.stored import Draws
from .uniformity import PITSeries, tie_cells

#: Values this close, relative to their size, tie: two programs' arithmetic may differ by as much.
_TIED = 1e-14
#: A tie that spans more of the reference than this is an atom. The random spread over so wide a
#: cell could hide slow mixing, so the ESS must allow for it.
_WIDE_TIE = 0.01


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
        reference = variable.marginal
        assert isinstance(reference, Sample), (
            "`reference_draws` has found that the reference is draws."
        )
        sample = Sample(draws, name)
        labels = variable.rows(name)
        ours = _ranks(sample, reference, reference, labels, rng)
        theirs = _ranks(reference, sample, reference, labels, rng)
        columns += [replace(one, reference=other) for one, other in zip(ours, theirs, strict=True)]
    return columns


def _ranks(
    side: Sample, other: Sample, reference: Sample, labels: list[str], rng: np.random.Generator
) -> list[PITSeries]:
    """The ranks of one `side` in the `reference`, which is either that side or the `other`."""
    name = side.name
    points = side.draws.points[name]
    count = len(points)
    # Values tie if either side's rounding cannot tell them apart. Ties are broken at random.
    cells = [sample.draws.precisions[name].cell(points) for sample in (side, other)]
    low = np.min([*(cell[0] for cell in cells), points - _TIED * np.abs(points)], axis=0)
    high = np.max([*(cell[1] for cell in cells), points + _TIED * np.abs(points)], axis=0)
    start = reference.below(low, "left")
    end = reference.below(high, "right")
    # Among n draws, the rank r becomes (r + ½) / (n + 1), which is never 0 or 1.
    step = 1 / (reference.ess + 1)
    values = (start + rng.random(points.shape) * (end - start)) * (1 - step) + step / 2

    shared = other.below(high, "right") > other.below(low, "left")
    rows = points.reshape(count, -1)
    repeats = _copies(rows, np.asarray(shared.reshape(count, -1).all(axis=1)))
    widest_ties: Array = (end - start).reshape(count, -1).max(axis=0)
    return [
        PITSeries(
            name,
            label,
            values.reshape(count, -1)[:, k].reshape(side.draws.layout),
            chained=False,
            repeats=repeats,
            cells=tie_cells(rows[:, k]) if widest_ties[k] > _WIDE_TIE else None,
            weights=side.draws.weights,
        )
        for k, label in enumerate(labels)
    ]


def _copies(rows: Array, shared: Array) -> Array | None:
    """A number for each draw, which its copies have too; or `None` if no draw is repeated.

    A value that is `shared` with the other side is an atom, so its repeats are no copies.
    """
    count = len(rows)
    if len(np.unique(rows[:, -1])) == count:
        return None
    ids = np.unique(rows, axis=0, return_inverse=True)[1].ravel()
    return np.where(shared, count + np.arange(count), ids)
