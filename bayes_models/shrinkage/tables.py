"""Means, sds and intervals for very many groups.

With many groups the prior is well known, and a mixture of a few terms is as good as one of
hundreds. A cheap mixture is used only once it has matched the full one on the most extreme groups.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array
from ..posterior.mixture import Mixture

_AFFORDABLE = 100_000


def describe(marginal: Any, prob: float) -> dict[str, Array]:
    """The four columns of a table."""
    lower, upper = marginal.interval(prob)
    return {"mean": marginal.mean(), "sd": marginal.std(), "lower": lower, "upper": upper}


def describe_many(
    full: Mixture,
    cheaper: Iterable[Mixture],
    rows: Array,
    features: Sequence[Array],
    prob: float,
    tolerance: float,
) -> dict[str, Array]:
    """`describe` some `rows`, to within `tolerance` of an sd.

    The rows that are extreme or typical in any of the `features` stand for the others.
    """
    if len(rows) * full.count > _AFFORDABLE:
        ranks = [0, len(rows) // 2, len(rows) - 1]
        probes = rows[np.unique([np.argpartition(f[rows], ranks)[ranks] for f in features])]
        wanted = _about_origin(full, probes, prob)
        for cheap in cheaper:
            if np.all(np.abs(_about_origin(cheap, probes, prob) - wanted) <= tolerance * wanted[1]):
                return describe(cheap.take(rows), prob)
    return describe(full.take(rows), prob)


def distinct(first: Array, second: Array) -> tuple[Array, Array]:
    """A row for each distinct pair of values, and which of those stands for each row."""
    (a, _), (b, kinds) = pd.factorize(first), pd.factorize(second)
    codes, pairs = pd.factorize(a * len(kinds) + b)
    rows = np.empty(len(pairs), dtype=int)
    rows[codes] = np.arange(len(codes))
    return rows, codes


def _about_origin(mixture: Mixture, rows: Array, prob: float) -> Array:
    return np.array(list(describe(replace(mixture.take(rows), origin=0.0), prob).values()))
