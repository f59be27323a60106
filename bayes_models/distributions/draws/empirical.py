"""A posterior of proportions that is known through draws, with its Monte Carlo error."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from ...arrays import Array, Points
from ..log_evidence import EvidenceSource
from ..posterior import Posterior
from ..variables import Variable
from .interpolated import from_proportions
from .weighted import WeightedDraws

#: The dims of a vector of proportions, and of a table of them, as the factories name them.
_DIMS = "category", "predicted"


def sampled_posterior(
    values: Mapping[str, Array],
    classes: pd.Index,
    ess: float,
    log_density: Callable[[Points], Array],
    log_evidence: EvidenceSource,
) -> Posterior:
    """A posterior of variables that are all proportions of `classes`, or tables of them.

    The first variable must be a vector, and is the one whose dependence a verdict tests. The draws
    are equally weighted, and for the worst component they are worth `ess` independent ones.
    """
    marginals = {name: from_proportions(draws, ess) for name, draws in values.items()}
    variables = {
        name: Variable(
            marginal,
            (classes,) * len(marginal.shape),
            simplex=True,
            dims=_DIMS[: len(marginal.shape)],
        )
        for name, marginal in marginals.items()
    }
    first = next(iter(values))
    count = len(values[first])
    weights = np.broadcast_to(1 / count, count)
    joint = WeightedDraws(values, weights, ess, log_density, None, marginals, proportions=first)
    # The standard error of a mean of `ess` independent draws, in sds.
    error = ess**-0.5
    return Posterior(
        variables,
        [joint],
        log_evidence=log_evidence,
        method=f"Monte Carlo (worth {ess:,.0f} independent draws: error about {error:.0e} sd)",
        error=error,
    )
