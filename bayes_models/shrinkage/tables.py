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
from ..numerics.quadrature.chebyshev import ChebyshevBasis

Columns: TypeAlias = dict[str, Array]

_AFFORDABLE = 100_000
_BASIS = ChebyshevBasis(chebyshev.chebpts1(8))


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
    (a, _), (b, kinds) = pd.factorize(counts, sort=True), pd.factorize(sizes, sort=True)
    back, pairs = pd.factorize(a * len(kinds) + b, sort=True)
    rows = np.empty(len(pairs), dtype=int)
    rows[back] = np.arange(len(back))
    counts, sizes = counts[rows], sizes[rows]

    logs = np.log(np.maximum(sizes, 1e-300))
    changes = (np.diff(counts, prepend=-1) != 0) | (np.diff(logs // 0.5, prepend=np.inf) != 0)
    firsts = np.flatnonzero(changes)
    lengths = np.diff(firsts, append=len(logs))
    crowded = lengths > 2 * len(_BASIS.nodes)
    crowded &= logs[firsts + lengths - 1] - logs[firsts] > 1e-9
    within = np.repeat(crowded, lengths)
    firsts, lengths = firsts[crowded], lengths[crowded]
    low, width = logs[firsts], logs[firsts + lengths - 1] - logs[firsts]
    nodes = np.exp(low[:, None] + width[:, None] * (_BASIS.nodes + 1) / 2)
    found = function(
        np.append(np.repeat(counts[firsts], len(_BASIS.nodes)), counts[~within]),
        np.append(nodes, sizes[~within]),
    )

    cell, result = np.repeat(np.arange(len(firsts)), lengths), {}
    x = 2 * (logs[within] - low[cell]) / width[cell] - 1
    for name, values in found.items():
        at_nodes, column = values[: nodes.size].reshape(nodes.shape), np.empty(len(logs))
        # Differences from the first node leave a constant exactly as it is.
        coefficients = _BASIS.to_coefficients @ (at_nodes - at_nodes[:, :1]).T
        between = at_nodes[cell, 0] + chebyshev.chebval(x, coefficients[:, cell], tensor=False)
        column[within], column[~within] = np.maximum(between, 0), values[nodes.size :]
        result[name] = column[back]
    return result


def _about_origin(mixture: Mixture, rows: Array, prob: float) -> Array:
    return np.array(list(describe(replace(mixture.take(rows), origin=0.0), prob).values()))
