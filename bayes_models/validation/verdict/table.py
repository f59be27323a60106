"""A summary of the draws, as ArviZ gives it, beside the exact values."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from ...arrays import Array, slices
from ...distributions import Variable
from ...distributions.variables import summarise
from ...formatting import IN_UNITS
from ...inputs.draws.stored import SHORTEST_CHAIN, Draws
from ...numerics.monte_carlo import mixing
from ...numerics.monte_carlo.weights import Weights

_PROB = 0.95
#: The ends of the interval, and then the two quantiles on which ArviZ bases the tail ESS.
_LEVELS = np.array([(1 - _PROB) / 2, (1 + _PROB) / 2, 0.05, 0.95])
_DIAGNOSTICS = ["mcse_mean", "ess_bulk", "ess_tail", "r_hat"]
#: Components are described in batches of about this many numbers, which fit the processor's cache.
_BATCH_NUMBERS = 2**17


def comparison_table(draws: Draws, variables: Mapping[str, Variable]) -> pd.DataFrame:
    """A row per component. What the draws cannot give is NaN."""
    exact = summarise(variables, _PROB)
    sampled = summary_of_draws(draws, variables)
    columns = [c for name in exact for c in (sampled[name], exact[name].rename(f"exact_{name}"))]
    return pd.concat([*columns, sampled[_DIAGNOSTICS]], axis=1)


def summary_of_draws(draws: Draws, variables: Mapping[str, Variable]) -> pd.DataFrame:
    """The estimates and diagnostics alone. Weighted draws have no R-hat."""
    rows = [row for name, variable in variables.items() for row in variable.rows(name)]
    columns = [*IN_UNITS, *_DIAGNOSTICS]
    result = np.full((len(rows), len(columns)), np.nan)
    chains, length = draws.layout
    if chains and length >= SHORTEST_CHAIN:
        values = np.concatenate([draws.arrays[k].reshape(chains, length, -1) for k in variables], 2)
        usable = np.flatnonzero(np.isfinite(values).all(axis=(0, 1)))
        for block in slices(len(usable), max(1, _BATCH_NUMBERS // (chains * length))):
            series = np.ascontiguousarray(values.transpose(2, 0, 1)[usable[block]])
            result[usable[block]] = _describe(series, draws.weights)
    return pd.DataFrame(result, rows, columns)


@np.errstate(over="ignore", invalid="ignore")
def _describe(series: Array, weights: Weights | None) -> Array:
    """A row of the summary for each of the `(series, chain, draw)` values."""
    # Offsets of about unit size keep their digits, and their squares cannot overflow.
    first = series[:, 0, 0]
    offsets = series - first[:, None, None]
    unit = np.maximum(np.abs(offsets).max(axis=(1, 2)), np.finfo(float).tiny)
    offsets /= unit[:, None, None]
    if weights is None:
        ess = mixing.ess
        quantiles = np.quantile(series, _LEVELS, axis=(1, 2))
        mean = offsets.mean(axis=(1, 2))
        sd = offsets.std(axis=(1, 2), ddof=1)
        bulk, r_hat = mixing.bulk_ess_and_r_hat(series)
    else:
        ess = weights.ess
        quantiles = weights.quantiles(series, _LEVELS)
        mean = weights.mean(offsets)
        sd = np.sqrt(weights.var(offsets))
        bulk = ess(mixing.normal_scores(series))
        r_hat = np.full(len(series), np.nan)
    tail = np.minimum(*(ess(1.0 * (series <= q[:, None, None])) for q in quantiles[2:]))
    mcse = unit * sd / np.sqrt(ess(offsets))
    return np.column_stack(
        [first + unit * mean, unit * sd, *quantiles[:2], mcse, bulk, tail, r_hat]
    )
