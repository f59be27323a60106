"""How well Bayes decisions can be expected to do, from draws of their confusion matrix."""

import warnings

import numpy as np
import pandas as pd

from ..arrays import Array

#: Cells in all the draws of a table of classes by decisions, which bounds their memory.
_MOST_CELLS = 4_000_000
#: Pseudo-items, over all the classes, that allow for unseen mistakes. More would bias the cost.
_PRIOR_ITEMS = 2
#: The decision rule was calibrated on the labelled items, so its error rates on them vary more
#: than binomial counts would. Each counts for this much (measured on ten classes of digits).
_ITEM_WEIGHT = 2 / 3
#: From random labels, as many tables are drawn as that memory allows, within this range: enough
#: for rough intervals, and no more than the posterior's own precision calls for.
_DRAW_RANGE = (200, 4000)
#: Is added to a count that may be zero, so that every decision has some class to come from.
_LEAST_COUNT = 1e-9


def performance_table(confusions: Array, costs: pd.DataFrame, prob: float) -> pd.DataFrame:
    """From `(draw, true class, decision)` counts. A ratio of nothing to nothing is NaN."""
    k = len(costs)
    count = confusions.sum(axis=(1, 2))
    right = confusions[:, np.arange(k), np.arange(k)]
    # The draws in which a class has no items say nothing of its recall.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        precision = _share(right, confusions.sum(axis=1)[:, :k])
        recall = _share(right, confusions.sum(axis=2))
        cost = np.tensordot(confusions, costs.to_numpy()) / count
        draws = np.column_stack([precision, recall, right.sum(axis=1) / count, cost])
        lower, upper = np.nanquantile(draws, [(1 - prob) / 2, (1 + prob) / 2], axis=0)
        columns = {"mean": np.nanmean(draws, axis=0), "sd": np.nanstd(draws, axis=0)}
    names = [f"{metric}[{name}]" for metric in ("precision", "recall") for name in costs.index]
    index = pd.Index([*names, "accuracy", "cost"], name="metric")
    return pd.DataFrame(columns | {"lower": lower, "upper": upper}, index)


def _share(part: Array, total: Array) -> Array:
    """A ratio of counts, which is NaN where the total rounds to no items."""
    return np.minimum(part / np.where(total > 0.5, total, np.nan), 1)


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
    joint = (counts[..., None] + _LEAST_COUNT) * rates
    given_decision = joint / joint.sum(axis=1, keepdims=True)
    return rng.multinomial(decided, given_decision.swapaxes(1, 2)).swapaxes(1, 2)


def _intraclass_correlations(tables: Array) -> Array:
    """How far each class's decisions drift, from `(batch, class, decision)` counts.

    With m items of the class in a batch and an intraclass correlation ρ, Pearson's statistic is
    about df · (1 + (m − 1) ρ).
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
    predicted = (expected + _LEAST_COUNT) / (expected + _LEAST_COUNT).sum(axis=0)
    prior = even_share / classes + (1 - even_share) * predicted
    shapes = _ITEM_WEIGHT * (labelled + prior).T
    draws = int(np.clip(_MOST_CELLS / shapes.size, *_DRAW_RANGE))
    rates = rng.standard_gamma(shapes, (draws, *shapes.shape)) + 1e-300
    return rng.multinomial(decided, rates / rates.sum(axis=2, keepdims=True)).swapaxes(1, 2)
