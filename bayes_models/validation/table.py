"""ArviZ's summary of the draws, beside the exact values."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from .. import compat
from ..arrays import Array
from ..distributions import Variable
from ..distributions.posterior import summarise
from ..inputs.stored_draws import Draws

_PROB = 0.95
_DIAGNOSTICS = ["mcse_mean", "ess_bulk", "ess_tail", "r_hat"]


def comparison_table(draws: Draws, variables: Mapping[str, Variable]) -> pd.DataFrame:
    """A row per component. What the draws cannot give is NaN."""
    exact = summarise(variables, _PROB)
    chains, length = draws.layout
    sizes = {name: int(np.prod(variable.shape)) for name, variable in variables.items()}
    values = np.concatenate(
        [draws.arrays[k].reshape(chains, length, n) for k, n in sizes.items()], -1
    )
    sampled = pd.DataFrame(np.nan, exact.index, [*exact.columns, *_DIAGNOSTICS])
    usable = np.isfinite(values).all(axis=(0, 1))
    if chains and length >= 8 and usable.any():
        with np.errstate(over="ignore", invalid="ignore"):
            sampled.loc[usable] = _describe(values[..., usable])
    columns = [c for name in exact for c in (sampled[name], exact[name].rename(f"exact_{name}"))]
    return pd.concat([*columns, sampled[_DIAGNOSTICS]], axis=1)


def _describe(draws: Array) -> Array:
    chains, length, _ = draws.shape
    half = length // 2
    # R-hat needs two chains; the halves of a single one serve.
    several = draws if chains > 1 else np.stack([draws[0, :half], draws[0, -half:]])
    offsets = draws - draws[0, 0]
    return np.column_stack(
        [
            draws[0, 0] + offsets.mean(axis=(0, 1)),
            offsets.std(axis=(0, 1), ddof=1),
            *np.quantile(draws, [(1 - _PROB) / 2, (1 + _PROB) / 2], axis=(0, 1)),
            compat.mcse_mean(draws),
            compat.ess(draws, "bulk"),
            compat.ess(draws, "tail"),
            compat.r_hat(several),
        ]
    )
