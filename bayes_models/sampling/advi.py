"""Automatic differentiation variational inference (ADVI), with its draws laid out as chains."""

from contextlib import ExitStack
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import xarray as xr

from .. import compat
from ..arrays import Array, Seed
from ..graph.evaluate.compilation import graph_lock

#: Adam moves each coordinate by about its rate in a step, so the first rate sets how far the fit
#: can travel from its start.
_FIRST_RATE = 0.3
#: The last rate sets how much the fit still jitters, which must be small beside a posterior's sd.
_LAST_RATE = 2e-5
#: Adam forgets the size of past gradients in about 100 steps. With its usual 1,000, the huge
#: gradients far from the mode would go on shortening the steps.
_SQUARED_GRADIENT_DECAY = 0.99


def sample_advi(
    model: pm.Model, *, draws: int, chains: int, random_seed: Seed, n: int = 30_000, **options: Any
) -> compat.InferenceResult:
    """Fit mean-field ADVI in `n` steps, and draw from the approximation.

    The step size falls geometrically. With PyMC's fixed one the fit stops short of distant modes
    and jitters about near ones, and a verdict would judge the optimiser instead of the method.
    """
    fit_seed, draw_seed = np.random.default_rng(random_seed).integers(2**30, size=2).tolist()
    rate = pytensor.shared(np.asarray(_FIRST_RATE, pytensor.config.floatX))
    compiling = ExitStack()

    def after_step(approximation: object, losses: Array, step: int) -> None:
        # The first step ends the compiling.
        compiling.close()
        next_rate = _FIRST_RATE * (_LAST_RATE / _FIRST_RATE) ** (step / n)
        rate.set_value(np.asarray(next_rate, rate.dtype))

    options.setdefault("obj_optimizer", pm.adam(learning_rate=rate, beta2=_SQUARED_GRADIENT_DECAY))
    callbacks = [after_step, *options.pop("callbacks", ())]
    with model, compiling:
        compiling.enter_context(graph_lock())
        approximation = pm.fit(n, random_seed=fit_seed, callbacks=callbacks, **options)
    with model, graph_lock():
        result = approximation.sample(chains * draws, random_seed=draw_seed)

    groups = compat.groups(result)
    groups["posterior"] = _as_chains(groups["posterior"], chains, draws)
    return compat.container(groups)


def _as_chains(single: xr.Dataset, chains: int, draws: int) -> xr.Dataset:
    """One chain of independent draws, cut into several."""
    pieces = [single.isel(draw=slice(k * draws, (k + 1) * draws)) for k in range(chains)]
    return xr.concat(
        [piece.assign_coords(chain=[k], draw=np.arange(draws)) for k, piece in enumerate(pieces)],
        dim="chain",
    )
