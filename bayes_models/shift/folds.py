"""Cross-validation folds in which no item is held out twice."""

from collections.abc import Iterable

import numpy as np

from ..arrays import Array
from ..errors import InputError


def disjoint_folds(
    splits: Iterable[tuple[Array, Array]], eligible: Array
) -> list[tuple[Array, Array]]:
    """The training and test rows of each split, with an item kept only in its first test fold.

    An item that counted twice would make the intervals too narrow. `eligible` marks the items that
    may be held out. Splits that add no item are left out.
    """
    rows = np.arange(len(eligible))
    unused = eligible.copy()
    folds = []
    for train, test in splits:
        if not len(test):
            continue
        # A split may give masks in place of positions.
        train = rows[np.asarray(train)]
        test = np.unique(rows[np.asarray(test)])
        if np.isin(test, train).any():
            raise InputError(
                "`cv` has a split that trains on some of its test items, so their predictions "
                "would not be held out. Give splits whose two parts share no item."
            )
        test = test[unused[test]]
        if len(test):
            unused[test] = False
            folds.append((train, test))
    if not folds:
        raise InputError("`cv` holds out no items. If it is a generator, give a list instead.")
    return folds


def random_partition(count: int, sizes: list[int], rng: np.random.Generator) -> list[Array]:
    """Split `count` rows at random into parts that are in proportion to `sizes`."""
    ends = np.floor(count * np.cumsum(sizes)[:-1] / sum(sizes) + rng.random()).astype(int)
    return np.split(rng.permutation(count), ends)
