"""Means, sds and intervals for very many groups.

With many groups the prior is well known, and a mixture of a few terms is as good as one of
hundreds. A cheap mixture is used only once it has matched the full one on the most extreme groups.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.polynomial import chebyshev

from ..arrays import Array
from ..distributions.families.mixture import Mixture
from ..distributions.variables import describe
from ..formatting import IN_UNITS
from ..inputs.groups import Counts, Estimates
from ..numerics.quadrature.chebyshev import ChebyshevBasis

Columns: TypeAlias = dict[str, Array]

#: The places of the columns that move with a shift: the mean and the interval's ends.
LOCATED = [0, 2, 3]

#: Up to this many groups times terms, the full mixture costs less than a search for a cheaper one.
_AFFORDABLE = 100_000
#: Groups with one count are interpolated on these nodes, in cells of this width in log(size).
_BASIS = ChebyshevBasis(chebyshev.chebpts1(8))
_CELL_WIDTH = 0.5
#: The sizes of a cell must span this much, or else its nodes would differ by little but rounding.
_LEAST_SPAN = 1e-9


def exact_groups(data: Estimates | Counts) -> Array:
    """Which groups have a standard error of zero."""
    if isinstance(data, Counts):
        return np.zeros(len(data.used), dtype=bool)
    return data.errors == 0


def starting_columns(data: Estimates | Counts) -> Columns:
    """A table that holds the groups with a standard error of zero, and zeros for the rest."""
    table = np.zeros((len(IN_UNITS), len(data.used)))
    if isinstance(data, Estimates):
        table[LOCATED] = np.where(exact_groups(data), data.x.array, 0)
    return dict(zip(IN_UNITS, table, strict=True))


def fill(columns: Columns, rows: Array, values: Columns) -> None:
    for name, column in values.items():
        columns[name][rows] = column


def describe_many(
    full: Mixture,
    cheaper: Iterable[Mixture],
    rows: Array,
    features: Sequence[Array],
    prob: float,
    tolerance: float,
    reference: Mixture | None = None,
) -> Columns:
    """`describe` some `rows`, to within `tolerance` of an sd.

    The rows that are extreme or typical in any of the `features` stand for the others. They are
    checked against `full`, or against a `reference` that is more precise still.
    """
    if len(rows) * full.count > _AFFORDABLE:
        ranks = [0, len(rows) // 2, len(rows) - 1]
        probes = rows[np.unique([np.argpartition(f[rows], ranks)[ranks] for f in features])]
        wanted = _about_origin(reference or full, probes, prob)
        for mixture in cheaper:
            cheap = replace(mixture, precision=tolerance / 2)
            if np.all(np.abs(_about_origin(cheap, probes, prob) - wanted) <= tolerance * wanted[1]):
                return describe(cheap.take(rows), prob)
    return describe(full.take(rows), prob)


def by_counts(function: Callable[[Array, Array], Columns], counts: Array, sizes: Array) -> Columns:
    """`function(counts, sizes)`, from as few of its values as will do.

    Equal groups are worked out once. Where many share a count and are close in size, the
    function is interpolated between Chebyshev nodes in log(size), to about 1e-11 of its values.
    """
    rows, back = _distinct_pairs(counts, sizes)
    counts, sizes = counts[rows], sizes[rows]
    logs = np.log(np.maximum(sizes, 1e-300))
    firsts, lengths, within = _crowded_cells(counts, logs)
    low = logs[firsts]
    width = logs[firsts + lengths - 1] - low
    nodes = np.exp(low[:, None] + width[:, None] * (_BASIS.nodes + 1) / 2)
    evaluated = function(
        np.append(np.repeat(counts[firsts], len(_BASIS.nodes)), counts[~within]),
        np.append(nodes, sizes[~within]),
    )

    cell = np.repeat(np.arange(len(firsts)), lengths)
    x = 2 * (logs[within] - low[cell]) / width[cell] - 1
    result = {}
    for name, values in evaluated.items():
        column = np.empty(len(logs))
        column[within] = _interpolate(values[: nodes.size].reshape(nodes.shape), cell, x)
        column[~within] = values[nodes.size :]
        result[name] = column[back]
    return result


def _distinct_pairs(counts: Array, sizes: Array) -> tuple[Array, Array]:
    """A row for each distinct pair, sorted by count and then size, and each row's place there."""
    count_codes, _ = pd.factorize(counts, sort=True)
    size_codes, distinct_sizes = pd.factorize(sizes, sort=True)
    back, pairs = pd.factorize(count_codes * len(distinct_sizes) + size_codes, sort=True)
    rows = np.empty(len(pairs), dtype=int)
    rows[back] = np.arange(len(back))
    return rows, back


def _crowded_cells(counts: Array, logs: Array) -> tuple[Array, Array, Array]:
    """Runs of one count and like sizes that have more than twice as many rows as a cell has nodes.

    Returns their first rows, their lengths, and whether each row lies in one.
    """
    new_count = np.diff(counts, prepend=-1) != 0
    new_size = np.diff(logs // _CELL_WIDTH, prepend=np.inf) != 0
    firsts = np.flatnonzero(new_count | new_size)
    lengths = np.diff(firsts, append=len(logs))
    crowded = lengths > 2 * len(_BASIS.nodes)
    crowded &= logs[firsts + lengths - 1] - logs[firsts] > _LEAST_SPAN
    return firsts[crowded], lengths[crowded], np.repeat(crowded, lengths)


def _interpolate(at_nodes: Array, cell: Array, x: Array) -> Array:
    """From non-negative `(cell, node)` values to places x in [−1, 1] within some cells."""
    # Differences from the first node leave a constant exactly as it is.
    coefficients = _BASIS.to_coefficients @ (at_nodes - at_nodes[:, :1]).T
    values = at_nodes[cell, 0] + chebyshev.chebval(x, coefficients[:, cell], tensor=False)
    return np.maximum(values, 0)


def _about_origin(mixture: Mixture, rows: Array, prob: float) -> Array:
    """The `(column, row)` table without the origin, whose rounding could hide a difference."""
    return np.array(list(describe(replace(mixture.take(rows), origin=0.0), prob).values()))
