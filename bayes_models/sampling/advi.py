"""Automatic differentiation variational inference (ADVI), with its draws laid out as chains."""

from contextlib import ExitStack
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import xarray as xr

from .. import compat
from ..arrays import Seed
from ..graph.evaluate.compilation import graph_lock

_FIRST_RATE, _LAST_RATE = 0.3, 2e-5


def sample_advi(
    model: pm.Model, *, draws: int, chains: int, random_seed: Seed, n: int = 30_000, **options: Any
) -> Any:
    """Fit mean-field ADVI in `n` steps, and draw from the approximation.

    The step size falls geometrically. With PyMC's fixed one the fit stops short of distant modes
    and jitters about near ones, and a verdict would judge the optimiser instead of the method.
    """
    fit_seed, draw_seed = np.random.default_rng(random_seed).integers(2**30, size=2).tolist()
    rate = pytensor.shared(np.asarray(_FIRST_RATE, pytensor.config.floatX))
    compiling = ExitStack()

    def after_step(approximation: Any, losses: Any, step: int) -> None:
        # The first step ends the compiling.
        compiling.close()
        rate.set_value(
            np.asarray(_FIRST_RATE * (_LAST_RATE / _FIRST_RATE) ** (step / n), rate.dtype)
        )

    options.setdefault("obj_optimizer", pm.adam(learning_rate=rate, beta2=0.99))
    callbacks = [after_step, *options.pop("callbacks", ())]
    with model, compiling:
        compiling.enter_context(graph_lock())
        approximation = pm.fit(n, random_seed=fit_seed, callbacks=callbacks, **options)
    with model, graph_lock():
        result = approximation.sample(chains * draws, random_seed=draw_seed)

    groups = compat.groups(result)
    single = groups["posterior"]
    pieces = [single.isel(draw=slice(k * draws, (k + 1) * draws)) for k in range(chains)]
    groups["posterior"] = xr.concat(
        [piece.assign_coords(chain=[k], draw=np.arange(draws)) for k, piece in enumerate(pieces)],
        dim="chain",
    )
    return compat.container(groups)
