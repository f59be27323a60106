"""Runs nutpie in two steps: compiling, which threads take turns at, and sampling, in parallel."""

import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import nutpie
import pandas as pd
import pymc as pm
import xarray as xr
from nutpie.compile_pymc import CompiledPyMCModel
from pymc.backends.arviz import coords_and_dims_for_inferencedata, find_constants, find_observations

from .. import compat, inputs
from ..arrays import Array
from ..errors import InputError
from ..graph.evaluate.compilation import PYTHON, graph_lock, python_mode, reproducible_numba
from ..private_apis.nutpie import with_labels, with_start
from ..private_apis.pymc import with_coords
from .interrupts import POLL_SECONDS, Interrupt, can_be_interrupted

#: Stands for a comma in a dim's name, at which nutpie would split it. Bambi's splines have one.
_COMMA = "\N{SMALL COMMA}"


@dataclass(frozen=True)
class CompiledDensity:
    """A model's log density and gradient. It is immutable, so threads may share one."""

    compiled: CompiledPyMCModel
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

        return replace(self, compiled=with_start(self.compiled, start))

    def sample(
        self, *, draws: int, chains: int, seed: int, **options: object
    ) -> dict[str, xr.Dataset]:
        """The groups of nutpie's result."""
        progress_bar = bool(options.pop("progressbar", False))
        settings = {"progress_bar": progress_bar, "save_warmup": False, **checked_options(options)}
        settings |= {"draws": draws, "chains": chains, "seed": seed}
        groups = self._without_commas()._run(settings)
        return {name: _with_commas(group) for name, group in groups.items()}

    def _without_commas(self) -> Self:
        """A copy with `_COMMA` in its dims' names, and in those that nutpie would add."""
        compiled = self.compiled
        dims = {
            name: tuple(dim and dim.replace(",", _COMMA) for dim in own)
            for name, own in (compiled.dims or {}).items()
        }
        coords = {dim.replace(",", _COMMA): labels for dim, labels in compiled.coords.items()}
        for name, shape in compiled.shapes.items():
            if "," in name and name not in dims:
                dims[name] = tuple(
                    f"{name}_dim_{k}".replace(",", _COMMA) for k in range(len(shape))
                )
                coords |= dict(zip(dims[name], map(pd.RangeIndex, shape), strict=True))
        return replace(self, compiled=with_labels(compiled, dims, coords))

    def _run(self, settings: Mapping[str, object]) -> dict[str, xr.Dataset]:
        if not can_be_interrupted():
            return compat.groups(nutpie.sample(self.compiled, **settings))
        # Left to wait by itself, nutpie takes Ctrl-C for a request for the draws so far.
        running = nutpie.sample(self.compiled, blocking=False, **settings)
        try:
            while True:
                with suppress(TimeoutError):
                    return compat.groups(running.wait(timeout=POLL_SECONDS))
        except (KeyboardInterrupt, Interrupt):
            with suppress(ValueError):
                # It refuses if the run has just finished.
                running.cancel()
            raise


def _with_commas(group: xr.Dataset) -> xr.Dataset:
    changed = [dim for dim in map(str, group.dims) if _COMMA in dim]
    return group.rename({dim: dim.replace(_COMMA, ",") for dim in changed})


def require_no_commas(model: pm.Model, options: Iterable[str]) -> None:
    """For `options` that only `pm.sample` takes, which hands nutpie the dims as they are."""
    arrays = [v.name for v in (*model.free_RVs, *model.deterministics) if v.ndim]
    unlabelled = [name for name in arrays if name not in model.named_vars_to_dims]
    if names := [name for name in (*model.coords, *unlabelled) if "," in name]:
        raise InputError(
            f"With {sorted(options)}, nutpie cannot store {names[0]!r}, whose name has a comma. "
            "Leave those options out, or use another sampler."
        )


def checked_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """nutpie's options, without the values at which it would panic. `None` asks for a default."""
    checked = {name: value for name, value in options.items() if value is not None}
    if "target_accept" in checked:
        checked["target_accept"] = inputs.probability("target_accept", checked["target_accept"])
    if "tune" in checked:
        # nutpie needs one step to set its step size.
        checked["tune"] = inputs.whole_number("tune", checked["tune"] or 1)
    if "cores" in checked:
        checked["cores"] = inputs.whole_number("cores", checked["cores"])
    return checked


def require_storable_names(model: pm.Model) -> None:
    """ArviZ silently drops a variable that has the name of one of the draws' own dims."""
    for name in ("chain", "draw"):
        if name in model and model[name] in model.free_RVs:
            raise InputError(
                f"ArviZ keeps the name {name!r} for a dim of the draws, so it cannot hold those of "
                "the variable. Give the variable another name."
            )


def compile_density(model: pm.Model) -> CompiledDensity:
    """Compile a model's log density and its gradient."""
    require_storable_names(model)
    if model.discrete_value_vars or not model.free_RVs:
        raise InputError(
            "NUTS needs a model whose parameters are all continuous, and at least one. "
            "The sampler 'pymc' takes discrete ones too."
        )
    with reproducible_numba():
        # nutpie would compile a function to find the length of each dim without coordinates.
        coords = {
            dim: range(model.dim_lengths[dim].eval(mode=PYTHON)) if labels is None else labels
            for dim, labels in model.coords.items()
        }
        compiled = nutpie.compile_pymc_model(with_coords(model, coords))
    return CompiledDensity(compiled, tuple(v.name for v in model.value_vars))


@graph_lock()
def data_groups(model: pm.Model) -> dict[str, xr.Dataset]:
    """The `observed_data` and `constant_data` that `pm.sample` stores beside its draws."""
    labels = coords_and_dims_for_inferencedata(model)
    return {
        "observed_data": compat.data_group(find_observations(model), *labels),
        "constant_data": compat.data_group(find_constants(model), *labels),
    }
