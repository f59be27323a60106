"""Each arm's posterior, from an experiment's rows: one for each user, or one for each arm."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from .. import inputs
from ..arrays import Array, DataLike, Seed
from ..distributions import continuous
from ..errors import InputError, Message
from ..inputs.values import read
from .arguments import warn
from .bootstrap import bayesian_bootstrap


def conversions(
    arms: pd.Series, successes: DataLike, trials: DataLike = 1, prior: Sequence[float] = (1, 1)
) -> dict[str, Any]:
    """Beta posteriors of the arms' conversion rates."""
    alpha, beta = map(inputs.positive, ("alpha", "beta"), prior)
    hits, tries = inputs.binomial_data(successes, trials)
    totals = _totals(arms, hits.array, tries.array, binomial=True)
    return {name: continuous.beta(alpha + k, beta + (n - k)) for name, (k, n) in totals.items()}


def counts(
    arms: pd.Series, counts: DataLike, exposure: DataLike = 1, prior: Sequence[float] = ()
) -> dict[str, Any]:
    """Gamma posteriors of the arms' rates. The default prior is Jeffreys', which has no unit."""
    alpha, beta = map(inputs.positive, ("alpha", "beta"), prior) if prior else (0.5, 0)
    events, sizes = inputs.events_and_exposure(counts, exposure)
    totals = _totals(arms, events.array, sizes.array, binomial=False)
    return {
        name: continuous.gamma(alpha + k, scale=1 / (beta + n)) for name, (k, n) in totals.items()
    }


def amounts(arms: pd.Series, amounts: DataLike, random_seed: Seed) -> dict[str, Any]:
    """Draws of the arms' means, by the Bayesian bootstrap."""
    values, result = read("amounts", amounts, ndim=(1,)).finite(), {}
    for name, rows in arms.groupby(arms).indices.items():
        if len(rows) == 1:
            raise values.error(
                "The arm {name} has one row, and {it} needs a row per user. With a row per arm, "
                "give each one's mean as {x} and its standard error as {se}.",
                name=repr(name),
            )
        result[name] = bayesian_bootstrap(values.array[rows], draws=20_000, random_seed=random_seed)
    return result


def estimates(arms: pd.Series, x: DataLike, se: DataLike) -> dict[str, Any]:
    """Normal posteriors of the arms' means, under flat priors."""
    if not arms.is_unique:
        template = "The arm {name} has several rows. For a row per user, give {amounts}."
        raise InputError(Message(template, name=repr(arms[arms.duplicated()].iloc[0])))
    data = inputs.estimates(x, se)
    return dict(sorted(zip(arms, map(stats.norm, data.x.array, data.errors), strict=True)))


def _totals(arms: pd.Series, events: Array, sizes: Array, *, binomial: bool) -> dict[str, Array]:
    """Each arm's events and size, both divided by any overdispersion among its rows."""
    (arm, names), sizes = pd.factorize(arms, sort=True), np.broadcast_to(sizes, events.shape)
    totals = np.column_stack([np.bincount(arm, events), np.bincount(arm, sizes)])
    if (empty := totals[:, 1] == 0).any():
        what = "trials" if binomial else "exposure"
        raise InputError(f"The arm {names[np.argmax(empty)]!r} has no {what}. Leave it out.")
    rate = (totals[:, 0] / totals[:, 1])[arm]
    variances = sizes * rate * (1 - binomial * rate)
    informative = variances > 0
    pearson = np.sum((events - sizes * rate)[informative] ** 2 / variances[informative])
    df = informative.sum() - len(np.unique(arm[informative]))
    if (
        df > 0
        and pearson > max(stats.chi2.isf(0.01, df), 1.1 * df)
        and not (binomial and sizes.max() == 1)
    ):
        warn(
            f"Rows of one arm vary {pearson / df:.3g} times as much as "
            f"{'binomial' if binomial else 'Poisson'} counts would (overdispersion). The counts "
            "were divided by that factor, which widens the intervals to match."
        )
        totals = totals / (pearson / df)
    return dict(zip(names, totals, strict=True))
