"""League tables: each group's rank, from joint draws of all the groups."""

from collections.abc import Callable

import numpy as np

from .. import inputs
from ..arrays import Array, slices
from ..errors import InputError, Message
from .tables import Columns

#: With the fewest draws, the ranks of so many groups take 160 MB.
MOST_GROUPS = 100_000
#: The draws times the groups, beyond which fewer draws are made.
_BUDGET = 10**7
#: The most draws give a probability to within 0.005 (one sd). The fewest leave ten beyond each end
#: of a 95% interval.
_MOST_DRAWS = 10_000
_FEWEST_DRAWS = 400
#: A product that is this near to a whole number is that number, but for rounding.
_ROUNDING = 1e-9


def top_count(top: float, groups: int) -> int:
    """How many groups are at the top: a fraction of them rounded up, or a whole number."""
    top = inputs.positive("top", top)
    if top >= 1 and (top % 1 or top > groups):
        template = (
            "{top} must be a fraction below 1, or a whole number up to {groups}, but is {value}."
        )
        raise InputError(Message(template, groups=f"{groups:,}", value=f"{top:g}"))
    if top >= 1:
        return int(top)
    return max(int(np.ceil(top * groups - _ROUNDING)), 1)


def rank_table(
    draw: Callable[[int], Array], groups: int, top: int, prob: float, rng: np.random.Generator
) -> Columns:
    """`draw(count)` makes a `(draw, group)` array. Ties are broken at random."""
    if groups > MOST_GROUPS:
        raise InputError(
            f"Ranks are limited to {MOST_GROUPS:,} groups, and there are {groups:,}. Rank the "
            "table's `mean` instead."
        )
    draws = int(np.clip(_BUDGET // groups, _FEWEST_DRAWS, _MOST_DRAWS))
    ranks = np.empty((draws, groups), dtype=np.int32)
    for block in slices(draws, max(2**20 // groups, 1)):
        values = draw(len(ranks[block]))
        order = np.argsort(-values, axis=1)
        if (np.diff(np.take_along_axis(values, order, axis=1), axis=1) == 0).any():
            order = np.lexsort([rng.random(values.shape), -values], axis=1)
        np.put_along_axis(ranks[block], order, np.arange(1, groups + 1, dtype=np.int32), axis=1)
    ranks.sort(axis=0)
    beyond = int((draws + 1) * (1 - prob) / 2 + _ROUNDING)
    return {
        "rank": ranks.mean(axis=0),
        "lower": ranks[max(beyond - 1, 0)].astype(int),
        "upper": ranks[-max(beyond, 1)].astype(int),
        "prob_top": (ranks <= top).mean(axis=0),
    }
