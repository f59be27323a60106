"""Bayes decisions under a table of costs, and how well they can be expected to do."""

import warnings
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
    """Tables of true classes by decisions, which have both of their margins.

    `counts` holds draws of the class counts, `decided` each decision's count, and `validation` such
    a table for the validation items. Each class's rates come from that, with the noise of both
    sets. A row is then tilted towards the decisions' totals, in proportion to how uncertain it is.
    """
    counts, used = counts[:: max(len(counts) * validation.size // 4_000_000, 1)], decided > 0
    # Pseudo-counts allow for unseen mistakes. Over many classes they would add up to a bias.
    shapes = validation + min(1, 3 / len(validation)) / validation.shape[1]
    sizes = shapes.sum(axis=1)
    rates = rng.standard_gamma(shapes, (len(counts), *shapes.shape)) + 1e-300
    rates /= rates.sum(axis=2, keepdims=True)
    noisy = rng.standard_gamma(rates * counts[..., None])[..., used] + 1e-3 * rates[..., used]
    logs, freedom = np.log(noisy + 1e-9), 1 + counts / sizes
    identity = np.eye(used.sum())
    for _ in range(60):
        shares = np.exp(logs - logs.max(axis=2, keepdims=True))
        shares /= shares.sum(axis=2, keepdims=True)
        table = counts[..., None] * shares
        if np.abs(gaps := decided[used] - table.sum(axis=1)).max() < 0.02:
            break
        # Newton's method, in which no cell may grow more than a few times at a step.
        weighted = table * freedom[..., None]
        slopes = (
            identity * (weighted.sum(axis=1)[..., None] + 1e-6) - weighted.swapaxes(1, 2) @ shares
        )
        step = np.linalg.solve(slopes, gaps[..., None])[..., 0]
        step /= np.maximum(np.ptp(step, axis=1) * freedom.max(axis=1) / 2, 1)[:, None]
        logs += freedom[..., None] * step[:, None]
    result = np.zeros(rates.shape)
    result[..., used] = table
    return np.round(result)
