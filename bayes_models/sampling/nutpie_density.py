"""A density that nutpie has compiled once, to sample with any data of the same structure."""

import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import nutpie
import pymc as pm
import xarray as xr

from .. import compat
from ..arrays import Array
from ..errors import InputError
from ..graph.compilation import python_mode


@dataclass(frozen=True)
class Kernel:
    """Immutable, so threads may share one. It makes no checks of its own."""

    compiled: Any
    #: The transformed variables, in the order of nutpie's parameter vector.
    order: tuple[str, ...]

    def with_data(self, data: Mapping[str, Array]) -> Self:
        """New values for containers and dim lengths. No parameter may change its shape."""
        compiled = self.compiled
        for name, value in data.items():
            # The density need not use every container.
            with suppress(KeyError):
                compiled = compiled.with_data(**{name: value})
        return replace(self, compiled=compiled)

    def starting_like(self, model: pm.Model) -> Self:
        """Start chains where `model` would, not where the compiled one did."""
        with python_mode():
            jittered = pm.initial_point.make_initial_point_fn(
                model=model, jitter_rvs=set(model.free_RVs), return_transformed=True
            )
        lock = threading.Lock()

        def start(seed: int | None = None) -> Array:
            with lock:
                point = jittered(seed)
            return np.concatenate([np.ravel(point[name]) for name in self.order], dtype=float)

        return replace(self, compiled=replace(self.compiled, initial_point_func=start))

    def sample(
        self, *, draws: int, chains: int, seed: int, **options: Any
    ) -> dict[str, xr.Dataset]:
        """The groups of nutpie's result."""
        settings = {"progress_bar": options.pop("progressbar", False), "save_warmup": False}
        result = nutpie.sample(
            self.compiled, draws=draws, chains=chains, seed=seed, **settings | options
        )
        return compat.groups(result)


def compile_kernel(model: pm.Model) -> Kernel:
    """Compile a model's density and its gradient."""
    if model.discrete_value_vars or not model.free_RVs:
        raise InputError(
            "NUTS needs a model whose parameters are all continuous, and at least one."
        )
    with python_mode():
        return Kernel(nutpie.compile_pymc_model(model), tuple(v.name for v in model.value_vars))
