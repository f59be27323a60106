"""Bayes decisions under a table of costs."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from ..arrays import Array, DataLike
from ..errors import InputError, Message
from ..inputs.values import read


def cost_table(costs: DataLike, classes: pd.Index) -> pd.DataFrame:
    """A row for each true class, and a column for each decision: the classes, then any others."""
    k = len(classes)
    if isinstance(costs, Mapping) and any(isinstance(row, Mapping) for row in costs.values()):
        costs = pd.DataFrame({name: pd.Series(row) for name, row in costs.items()}).T
    given = read("costs", 1 - np.eye(k) if costs is None else costs, ndim=(1, 2)).finite()
    labels = [_names_or_none(x, classes) for x in given.labels]
    orders = [
        _order(x, size, classes, axis)
        for axis, (x, size) in enumerate(zip(labels, given.array.shape, strict=True))
    ]
    if given.array.ndim == 1:
        return pd.DataFrame(given.array[orders[0], None] * (1 - np.eye(k)), classes, classes)
    others = given.index(1)[orders[1][k:]]
    decisions = pd.Index([*classes, *others]) if len(others) else classes
    return pd.DataFrame(given.array[np.ix_(*orders)], classes, decisions)


def _names_or_none(labels: pd.Index | None, classes: pd.Index) -> pd.Index | None:
    """An axis's labels. 0, 1, ... are mere positions, unless they are the classes' names."""
    if labels is None or not labels.equals(pd.RangeIndex(len(classes))):
        return labels
    return labels if labels.isin(classes).all() else None


def _order(labels: pd.Index | None, size: int, classes: pd.Index, axis: int) -> Array:
    """Where each class stands on an axis of the costs, and then where any other decisions do."""
    what = ("row", "column")[axis]
    names = list(map(str, classes))
    if labels is None:
        if size == len(classes):
            return np.arange(size)
        problem = f"it has {size}"
    else:
        given = list(map(str, labels))
        others = [name for name in given if name not in names]
        missing = [name for name in names if name not in given]
        if missing:
            problem = f"it lacks {missing[0]!r}" + "".join(f" and has {x!r}" for x in others[:1])
        elif len(set(given)) < size or (others and axis == 0):
            problem = f"it has {given[:12]}"
        else:
            return np.array([given.index(name) for name in names + others])
    template = (
        "{costs} needs a {what} for each of the classes {names}, but {problem}. Its rows are the "
        "true classes, and its columns the decisions."
    )
    raise InputError(Message(template, what=what, names=names[:12], problem=problem))


def cheapest(probabilities: Array, costs: pd.DataFrame) -> Array:
    """The column of the least expected cost, for each item."""
    return np.argmin(probabilities @ costs.to_numpy(), axis=1)
