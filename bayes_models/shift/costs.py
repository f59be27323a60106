"""Bayes decisions under a table of costs, and how well they can be expected to do."""

import warnings
from collections.abc import Mapping

import numpy as np
import pandas as pd

from ..arrays import Array, DataLike
from ..errors import InputError, Message
from ..inputs.values import read

#: Cells in all the draws of a table of classes by decisions, which bounds their memory.
_MOST_CELLS = 4_000_000
#: Pseudo-items, over all the classes, that allow for unseen mistakes. More would bias the cost.
_PRIOR_ITEMS = 2
#: The decision rule was calibrated on the labelled items, so its error rates on them vary more
#: than binomial counts would. Each counts for this much (measured on ten classes of digits).
_ITEM_WEIGHT = 2 / 3


def cost_table(costs: DataLike, classes: pd.Index) -> pd.DataFrame:
    """A row for each true class, and a column for each decision: the classes, then any others."""
    k = len(classes)
    if isinstance(costs, Mapping) and any(isinstance(row, Mapping) for row in costs.values()):
        costs = pd.DataFrame({name: pd.Series(row) for name, row in costs.items()}).T
    given = read("costs", 1 - np.eye(k) if costs is None else costs, ndim=(1, 2)).finite()
    # 0, 1, ... are mere positions, unless they are the classes' names.
    positions = pd.RangeIndex(k)
    labels = [
        None if x is None or (x.equals(positions) and not x.isin(classes).all()) else x
        for x in given.labels
    ]
    orders = [
        _order(x, size, classes, axis)
        for axis, (x, size) in enumerate(zip(labels, given.array.shape, strict=True))
    ]
    if given.array.ndim == 1:
        return pd.DataFrame(given.array[orders[0], None] * (1 - np.eye(k)), classes, classes)
    others = given.index(1)[orders[1][k:]]
    decisions = pd.Index([*classes, *others]) if len(others) else classes
    return pd.DataFrame(given.array[np.ix_(*orders)], classes, decisions)


def _order(labels: pd.Index | None, size: int, classes: pd.Index, axis: int) -> Array:
    """Where each class stands on an axis of the costs, and then where any other decisions do."""
    what, names = ("row", "column")[axis], list(map(str, classes))
    if labels is None:
        if size == len(classes):
            return np.arange(size)
        problem = f"it has {size}"
    else:
        given = list(map(str, labels))
        others = [name for name in given if name not in names]
        if missing := [name for name in names if name not in given]:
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


def performance_table(confusions: Array, costs: pd.DataFrame, prob: float) -> pd.DataFrame:
    """From `(draw, true class, decision)` counts. A ratio of nothing to nothing is NaN."""
    k, count = len(costs), confusions.sum(axis=(1, 2))
    right = confusions[:, np.arange(k), np.arange(k)]
    # The draws in which a class has no items say nothing of its recall.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        totals = confusions.sum(axis=1)[:, :k], confusions.sum(axis=2)
        ratios = [np.minimum(right / np.where(total > 0.5, total, np.nan), 1) for total in totals]
        cost = np.tensordot(confusions, costs.to_numpy()) / count
        draws = np.column_stack([*ratios, right.sum(axis=1) / count, cost])
        lower, upper = np.nanquantile(draws, [(1 - prob) / 2, (1 + prob) / 2], axis=0)
        columns = {"mean": np.nanmean(draws, axis=0), "sd": np.nanstd(draws, axis=0)}
    names = [f"{metric}[{name}]" for metric in ("precision", "recall") for name in costs.index]
    index = pd.Index([*names, "accuracy", "cost"], name="metric")
    return pd.DataFrame(columns | {"lower": lower, "upper": upper}, index)


def draw_confusions(
    counts: Array, decided: Array, validation: Array, rng: np.random.Generator
) -> Array:
    """Draws of the table of true classes by decisions, given how many items got each decision.

        P(class | decision) ∝ count of the class · P(decision | class)

    `counts` holds draws of the class counts, `decided` each decision's count, and `validation` such
    a table for each validation batch, which gives P(decision | class). The rows are not forced to
    add up to `counts`: noise in those would then turn into mistakes, and raise the cost.
    """
    classes, decisions = validation.shape[1:]
    counts = counts[:: max(len(counts) * classes * decisions // _MOST_CELLS, 1)]
    pseudo_count = min(1, _PRIOR_ITEMS / classes) / decisions
    shapes = _ITEM_WEIGHT * (validation.sum(axis=0) + pseudo_count)
    # A Dirichlet's variance is about 1 / its total, and the drift's variance adds to that.
    shapes /= 1 + _intraclass_correlations(validation)[:, None] * shapes.sum(axis=1, keepdims=True)
    rates = rng.standard_gamma(shapes, (len(counts), classes, decisions)) + 1e-200
    rates /= rates.sum(axis=2, keepdims=True)
    joint = (counts[..., None] + 1e-9) * rates
    given_decision = joint / joint.sum(axis=1, keepdims=True)
    return rng.multinomial(decided, given_decision.swapaxes(1, 2)).swapaxes(1, 2)


def _intraclass_correlations(tables: Array) -> Array:
    """How far each class's decisions drift, from `(batch, class, decision)` counts.

    With m items of the class in a batch, Pearson's statistic is about df · (1 + (m − 1) · that).
    """
    sizes = tables.sum(axis=2)
    pooled = tables.sum(axis=0)
    expected = sizes[..., None] * pooled / pooled.sum(axis=1, keepdims=True)
    pearson = np.sum((tables - expected) ** 2 / np.maximum(expected, 1e-300), axis=(0, 2))
    df = (np.count_nonzero(sizes, axis=0) - 1) * (np.count_nonzero(pooled, axis=1) - 1)
    typical_size = sizes.sum(axis=0) / np.count_nonzero(sizes, axis=0)
    excess = np.where(df > 0, pearson / np.maximum(df, 1) - 1, 0)
    return np.clip(excess / np.maximum(typical_size - 1, 1), 0, 1)


def draw_confusions_from_labels(
    decided: Array, labelled: Array, expected: Array, rng: np.random.Generator
) -> Array:
    """As `draw_confusions`, where the items given a decision are like the labelled ones given it.

    `labelled` is their table of true classes by decisions, and `expected` is the table that the
    batch's probabilities imply. Each decision's prior is worth one item. It is spread evenly over
    two classes. Over many, that would make most of it a mistake, so the rest follows `expected`.
    """
    classes = len(labelled)
    even_share = min(1, _PRIOR_ITEMS / classes)
    predicted = (expected + 1e-9) / (expected + 1e-9).sum(axis=0)
    prior = even_share / classes + (1 - even_share) * predicted
    shapes = _ITEM_WEIGHT * (labelled + prior).T
    draws = int(np.clip(_MOST_CELLS / shapes.size, 200, 4000))
    rates = rng.standard_gamma(shapes, (draws, *shapes.shape)) + 1e-300
    return rng.multinomial(decided, rates / rates.sum(axis=2, keepdims=True)).swapaxes(1, 2)
