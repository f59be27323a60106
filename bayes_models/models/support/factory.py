"""The `@factory` decorator, which lets a factory's body be an ordinary `with pm.Model()` block.

The body builds its model apart from any other. Its variables then move into the model that the
caller gets: a separate one that records its provenance or, with `name=`, a part of the caller's.
"""

import inspect
from collections.abc import Callable, Mapping
from functools import wraps
from typing import ParamSpec

import pymc as pm
from pytensor.compile import SharedVariable
from pytensor.graph.traversal import ancestors

from ...distributions import Posterior
from ...errors import InputError
from ...graph.evaluate.compilation import graph_lock
from ...graph.provenance import Provenance
from ...private_apis.pymc import no_current_model
from .containers import whole
from .parameters import Parameter, is_random
from .sufficient import collapse_into

Arguments = ParamSpec("Arguments")
Collapse = Callable[[pm.Model], None]


def factory(
    *, collapse: Collapse | None = None, exact: Callable[..., Posterior] | None = None
) -> Callable[[Callable[Arguments, pm.Model]], Callable[Arguments, pm.Model]]:
    """Handle a factory's `name=` and `sufficient=`, and record how it built its model.

    `collapse` is the function of `sufficient.py` for its likelihood. `exact` gives its exact
    posterior, if the function of the same name in `bayes_models.exact` does not.
    """

    def decorate(body: Callable[Arguments, pm.Model]) -> Callable[Arguments, pm.Model]:
        signature = inspect.signature(body)
        priors = [k for k, p in signature.parameters.items() if p.annotation is Parameter]

        @wraps(body)
        def build(*args: Arguments.args, **kwargs: Arguments.kwargs) -> pm.Model:
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            given = dict(bound.arguments)
            name = given.pop("name", None)
            _check_name(name)
            _check_random(body.__name__, given, priors, name)
            with graph_lock():
                with no_current_model():
                    full = body(*args, **kwargs)
                model = pm.Model(model=None) if name is None else pm.Model(name)
                _move(full, model, collapse if given.get("sufficient") else None)
                if name is None:
                    provenance = Provenance(model, build, given, priors, exact)
                    model["obs"].tag.bayes_models_provenance = provenance
                return model

        return build

    return decorate


def _check_name(name: object) -> None:
    if name is None:
        return
    if not isinstance(name, str) or not name or ":" in (name[0], name[-1]) or "/" in name:
        raise InputError(f"`name` must be text without a slash or an outer colon, not {name!r}.")
    if (outer := pm.Model.get_context(error_if_none=False)) is not None:
        prefix = f"{outer.name_for(name)}::"
        if any(taken.startswith(prefix) for taken in outer.root.named_vars):
            raise InputError(f"The model already has a part named {name!r}. Give another `name`.")


def _check_random(
    factory: str, given: Mapping[str, object], priors: list[str], name: object
) -> None:
    for argument in (k for k, value in given.items() if is_random(value)):
        if argument not in priors:
            allowed = (
                f"only {', '.join(priors)} may be" if priors else "none of its arguments may be"
            )
            raise InputError(
                f"`{argument}` must be numbers, not a PyMC variable. In `{factory}`, {allowed} "
                "random: the others are data, or fix a prior that is normalised or fitted in NumPy."
            )
        if name is None or pm.Model.get_context(error_if_none=False) is None:
            raise InputError(
                f"`{argument}` is a PyMC variable, so call `{factory}` inside that variable's "
                "`with pm.Model()` block, and give it a `name`."
            )


def _move(full: pm.Model, model: pm.Model, collapse: Collapse | None) -> None:
    """Register the variables of `full` in `model`, under its prefix, as are their dims."""
    dims = {
        variable: tuple(map(model.name_for, full.named_vars_to_dims.get(name, ()))) or None
        for name, variable in full.named_vars.items()
    }
    for dim, labels in full.coords.items():
        if not (collapse and dim == "observation"):
            full.dim_lengths[dim].name = model.name_for(dim)
            model.add_coord(model.name_for(dim), labels, length=full.dim_lengths[dim])
    # A collapse makes containers of its own, for the statistics.
    kinds = ("deterministics",) if collapse else ("data_vars", "deterministics")
    for kind in kinds:
        for variable in getattr(full, kind):
            variable.name = model.name_for(variable.name)
            getattr(model, kind).append(variable)
            model.add_named_variable(variable, dims[variable])
    for rv in full.free_RVs:
        model.register_rv(rv, rv.name, dims=dims[rv], default_transform=full.rvs_to_transforms[rv])
    if collapse:
        collapse_into(model, full, collapse)
        return
    for rv in full.observed_RVs:
        [data] = (v for v in ancestors([full.rvs_to_values[rv]]) if isinstance(v, SharedVariable))
        observed = whole(data) if rv.dtype.startswith("int") else data
        model.register_rv(rv, rv.name, dims=dims[rv], observed=observed)
