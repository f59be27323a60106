"""League tables: each group's rank, from joint draws of all the groups."""

from collections.abc import Callable

import numpy as np

from .. import inputs
from ..arrays import Array, blocks
from ..errors import InputError, Message
from .tables import Columns

MOST_GROUPS = 100_000
#: The draws times the groups, beyond which fewer draws are made.
_BUDGET = 10**7


def top_count(top: float, groups: int) -> int:
    """How many groups are at the top: a fraction of them rounded up, or a whole number."""
    top = inputs.positive("top", top)
    if top >= 1 and (top % 1 or top > groups):
        template = (
            "{top} must be a fraction below 1, or a whole number up to {groups}, but is {value}."
        )
        raise InputError(Message(template, groups=f"{groups:,}", value=f"{top:g}"))
    return int(top) if top >= 1 else max(int(np.ceil(top * groups - 1e-9)), 1)


def rank_table(
    draw: Callable[[int], Array], groups: int, top: int, prob: float, rng: np.random.Generator
) -> Columns:
    """`draw(count)` makes a `(draw, group)` array. Ties are broken at random."""
    if groups > MOST_GROUPS:
        raise InputError(
            f"Ranks are limited to {MOST_GROUPS:,} groups, and there are {groups:,}. Rank the "
            "table's `mean` instead."
        )
    ranks = np.empty((int(np.clip(_BUDGET // groups, 400, 10_000)), groups), dtype=np.int32)
    for block in blocks(len(ranks), max(2**20 // groups, 1)):
        values = draw(len(ranks[block]))
        order = np.argsort(-values, axis=1)
        if (np.diff(np.take_along_axis(values, order, axis=1), axis=1) == 0).any():
            order = np.lexsort([rng.random(values.shape), -values], axis=1)
        np.put_along_axis(ranks[block], order, np.arange(1, groups + 1, dtype=np.int32), axis=1)
    ranks.sort(axis=0)
    beyond = int((len(ranks) + 1) * (1 - prob) / 2 + 1e-9)
    return {
        "rank": ranks.mean(axis=0),
        "lower": ranks[max(beyond - 1, 0)].astype(int),
        "upper": ranks[-max(beyond, 1)].astype(int),
        "prob_top": (ranks <= top).mean(axis=0),
    }
