"""A summary of the draws, as ArviZ gives it, beside the exact values."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from ...arrays import Array, blocks
from ...distributions import Variable
from ...distributions.variables import summarise
from ...formatting import IN_UNITS
from ...inputs.draws.stored import Draws
from ...numerics.monte_carlo import mixing
from ...numerics.monte_carlo.weights import Weights

_PROB = 0.95
_LEVELS = np.array([(1 - _PROB) / 2, (1 + _PROB) / 2, 0.05, 0.95])
_DIAGNOSTICS = ["mcse_mean", "ess_bulk", "ess_tail", "r_hat"]


def comparison_table(draws: Draws, variables: Mapping[str, Variable]) -> pd.DataFrame:
    """A row per component. What the draws cannot give is NaN."""
    exact, sampled = summarise(variables, _PROB), summary_of_draws(draws, variables)
    columns = [c for name in exact for c in (sampled[name], exact[name].rename(f"exact_{name}"))]
    return pd.concat([*columns, sampled[_DIAGNOSTICS]], axis=1)


def summary_of_draws(draws: Draws, variables: Mapping[str, Variable]) -> pd.DataFrame:
    """The estimates and diagnostics alone. Weighted draws have no R-hat."""
    rows = [row for name, variable in variables.items() for row in variable.rows(name)]
    (chains, length), result = draws.layout, np.full((len(rows), 8), np.nan)
    if chains and length >= 8:
        values = np.concatenate([draws.arrays[k].reshape(chains, length, -1) for k in variables], 2)
        usable = np.flatnonzero(np.isfinite(values).all(axis=(0, 1)))
        for block in blocks(len(usable), max(1, 2**17 // (chains * length))) if len(usable) else ():
            series = np.ascontiguousarray(values.transpose(2, 0, 1)[usable[block]])
            result[usable[block]] = _describe(series, draws.weights)
    return pd.DataFrame(result, rows, [*IN_UNITS, *_DIAGNOSTICS])


@np.errstate(over="ignore", invalid="ignore")
def _describe(series: Array, weights: Weights | None) -> Array:
    first = series[:, 0, 0]
    offsets = series - first[:, None, None]
    unit = np.maximum(np.abs(offsets).max(axis=(1, 2)), np.finfo(float).tiny)
    offsets /= unit[:, None, None]
    if weights is None:
        ess, quantiles = mixing.ess, np.quantile(series, _LEVELS, axis=(1, 2))
        mean, sd = offsets.mean(axis=(1, 2)), offsets.std(axis=(1, 2), ddof=1)
        bulk, r_hat = mixing.bulk_ess_and_r_hat(series)
    else:
        ess, quantiles = weights.ess, weights.quantiles(series, _LEVELS)
        mean, sd = weights.mean(offsets), np.sqrt(weights.var(offsets))
        bulk, r_hat = ess(mixing.normal_scores(series)), np.full(len(series), np.nan)
    tail = np.minimum(*(ess(1.0 * (series <= q[:, None, None])) for q in quantiles[2:]))
    mcse = unit * sd / np.sqrt(ess(offsets))
    return np.column_stack(
        [first + unit * mean, unit * sd, *quantiles[:2], mcse, bulk, tail, r_hat]
    )
