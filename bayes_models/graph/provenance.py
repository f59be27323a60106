"""Records how a factory built a model, and reads the factory's arguments back from it.

The record is a tag on `obs`, because tags survive `model.copy()`. They also survive `pm.do` and
`pm.observe`, so the record holds a fingerprint of the density's graph, which those change.
"""

import hashlib
import inspect
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from pytensor.compile import SharedVariable
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Constant
from pytensor.scalar import Identity
from pytensor.tensor.elemwise import DimShuffle

from .. import exact
from ..arrays import Array
from ..distributions import Posterior
from ..errors import InputError, NoReferenceError
from ..exact.statistics import Stored
from ..inputs.bambi import refuse_bambi_model
from ..inputs.values import ANY_NDIM, read
from .tensors import Tensor


class Provenance:
    """How `factory` built a finished model from its `arguments`, of which `priors` names some."""

    def __init__(
        self,
        model: pm.Model,
        factory: Callable[..., pm.Model],
        arguments: Mapping[str, Any],
        priors: Collection[str],
        exact: Callable[..., Posterior] | None,
    ) -> None:
        self.factory = factory
        #: Gives the exact posterior, from the factory's arguments and the model's containers.
        self.exact = exact
        #: Every container's first value, and the arguments that have a container.
        self.built = built = {variable.name: variable.get_value() for variable in model.data_vars}
        # A container for an argument that was `None` holds a fitted value.
        self.contained = tuple(k for k, v in arguments.items() if k in built and v is not None)
        rest = {k: _snapshot(value) for k, value in arguments.items() if k not in self.contained}
        #: The data that a `sufficient=True` model reduced to statistics.
        self.summarised = {
            k: v for k, v in rest.items() if {f"{k}_total", f"{k}_sum_squares"} & built.keys()
        }
        #: The arguments without a container. A labelled prior is in the model's order of labels.
        self.options = {
            name: _in_model_order(value, model) if name in priors else value
            for name, value in rest.items()
            if name not in self.summarised
        }
        by_label = [
            *priors,
            *(k for k in self.contained if model.named_vars_to_dims.get(k) == ("category",)),
        ]
        #: The priors that came with labels, by which new data is matched to them.
        self.labelled = {k: _snapshot(arguments[k]) for k in by_label if _has_labels(arguments[k])}
        self.deterministics = tuple(variable.name for variable in model.deterministics)
        self.fingerprint = _fingerprint(model, self.deterministics)

    def containers(self, model: pm.Model) -> dict[str, Any]:
        """The current value of each container, with the model's labels."""
        return {name: _labelled_container(model, name) for name in self.built}

    def changed(self, model: pm.Model) -> set[str]:
        """The containers that hold something other than what the factory put there."""
        return {k for k, v in self.built.items() if not np.array_equal(v, model[k].get_value())}

    def statistics_changed(self, model: pm.Model) -> bool:
        """Whether the statistics no longer describe the summarised data."""
        prefixes = tuple(f"{name}_" for name in self.summarised)
        return any(name.startswith(prefixes) for name in self.changed(model))

    def exact_posterior(self, model: pm.Model) -> Posterior:
        """The exact posterior, given the data that the model holds now."""
        containers = self.containers(model)
        arguments = {**self.options, **containers}
        for name, data in self.summarised.items():
            prefix = f"{name}_"
            stored = {
                k.removeprefix(prefix): v for k, v in containers.items() if k.startswith(prefix)
            }
            if "count" in stored:
                arguments[name] = Stored(**stored)
            else:
                # Totals give the same posterior, but the evidence of the data needs the data.
                arguments[name] = stored["total"] if self.statistics_changed(model) else data
        function = self.exact or getattr(exact, self.factory.__name__)
        taken = inspect.signature(function).parameters
        return function(**{name: value for name, value in arguments.items() if name in taken})

    def arguments(self, model: pm.Model) -> dict[str, Any]:
        """What the factory needs to build this model afresh, from its current containers."""
        current = {k: _bare(v) for k, v in self.containers(model).items() if k in self.contained}
        summarised = {} if self.statistics_changed(model) else self.summarised
        changed = self.changed(model)
        labelled = {k: v for k, v in self.labelled.items() if k not in changed}
        return {**self.options, **summarised, **current, **labelled}


def require_model(model: object) -> None:
    """Refuse anything but a PyMC model."""
    refuse_bambi_model(model)
    if not isinstance(model, pm.Model):
        raise InputError(f"`model` must be a PyMC model, but it is a {type(model).__name__}.")


def written_with_dims(model: pm.Model) -> bool:
    """Whether some variable of the model comes from `pymc.dims`."""
    return any(hasattr(variable.type, "dims") for variable in model.named_vars.values())


def require_tensor_model(model: object, task: str) -> None:
    """As `require_model`, for a task that takes the model's graph apart."""
    require_model(model)
    if written_with_dims(model):
        raise InputError(
            f"{task} does not support models written with `pymc.dims`. Write the model with "
            "`pm.Normal` and the like, or give `validate` a `reference`."
        )


def built_by_factory(model: pm.Model) -> bool:
    """Whether a factory built this model, whatever has been done to it since."""
    return "obs" in model and hasattr(model["obs"].tag, "bayes_models_provenance")


def provenance_of(model: pm.Model) -> Provenance:
    """The provenance of a model whose density is still the one that its factory wrote."""
    require_model(model)
    if not built_by_factory(model):
        raise NoReferenceError(
            "No bayes_models factory built this model, or its `obs` was replaced, so its exact "
            "posterior is unknown. `reference_posterior` finds one from its density."
        )
    provenance = model["obs"].tag.bayes_models_provenance
    intact = all(name in model for name in (*provenance.built, *provenance.deterministics))
    if not intact or _fingerprint(model, provenance.deterministics) != provenance.fingerprint:
        raise NoReferenceError(
            f"This model's density was changed after `{provenance.factory.__name__}` built it, so "
            "that exact posterior no longer applies. `reference_posterior` finds one "
            "from the new density."
        )
    return provenance


def factory_posterior(model: pm.Model) -> Posterior | None:
    """The exact posterior, if the model is still as a factory built it."""
    with suppress(NoReferenceError):
        return provenance_of(model).exact_posterior(model)
    return None


def _labelled_container(model: pm.Model, name: str) -> Any:
    value = model[name].get_value()
    labels = [pd.Index(model.coords[dim]) for dim in model.named_vars_to_dims.get(name, ())]
    if not labels:
        return np.ma.filled(value, np.nan).squeeze()
    if value.shape != tuple(map(len, labels)):
        raise InputError(
            f"`{name}` has shape {value.shape}, but the model's coordinates have the lengths "
            f"{tuple(map(len, labels))}. Give `pm.set_data` every array of that length."
        )
    return _labelled(np.ma.filled(value, np.nan), labels)


def _has_labels(value: Any) -> bool:
    return isinstance(value, Mapping | pd.Series | pd.DataFrame) or hasattr(value, "dims")


def _snapshot(value: Any) -> Any:
    """A copy that the caller cannot change. Functions are kept as they are."""
    if callable(value):
        return value
    return np.array(value) if isinstance(value, list | tuple) else deepcopy(value)


def _in_model_order(value: Any, model: pm.Model) -> Any:
    """A prior as the plain numbers that the model holds, which `pm.set_data` does not reorder."""
    if value is None:
        return None
    values = read("prior", value, ndim=ANY_NDIM)
    array = values.array
    for axis, labels in enumerate(values.labels):
        if labels is None:
            continue
        dims = (model.coords.get(dim, ()) for dim in ("category", "coefficient", "variable"))
        if (order := next((x for x in dims if set(x) == set(labels)), None)) is None:
            return value
        array = array.take(labels.get_indexer(list(order)), axis)
    return array


def _bare(value: Any) -> Any:
    """Drop labels that are only positions, so that they never clash with new data's labels."""
    axes = getattr(value, "axes", ())
    return np.asarray(value) if all(a.equals(pd.RangeIndex(len(a))) for a in axes) else value


def _labelled(array: Array, labels: Any) -> Any:
    if all(axis is None for axis in labels):
        return array
    return pd.Series(array, *labels) if array.ndim == 1 else pd.DataFrame(array, *labels)


def _fingerprint(model: pm.Model, deterministics: tuple[str, ...]) -> str:
    """A digest of the graph of the density, with containers taken by name, not by value."""
    seen: dict[Tensor, str] = {}

    def digest(variable: Tensor) -> str:
        if variable not in seen:
            if variable.owner is not None and _is_cosmetic(variable.owner):
                return digest(variable.owner.inputs[0])
            if variable.owner is not None:
                parts = [str(variable.owner.op), *map(digest, variable.owner.inputs)]
            elif isinstance(variable, Constant):
                parts = [repr(np.ravel(variable.data).tolist())]
            elif isinstance(variable, SharedVariable) and variable in model.data_vars:
                parts = ["data", variable.name]
            else:
                parts = [str(variable.type)]
            seen[variable] = hashlib.sha256(repr(parts).encode()).hexdigest()
        return seen[variable]

    # PyMC 5's posterior predictive lists the observed variables a second time.
    observed = dict.fromkeys(model.observed_RVs)
    terms = [
        *((v.name, digest(v), type(model.rvs_to_transforms[v]).__name__) for v in model.free_RVs),
        *((v.name, digest(v), digest(model.rvs_to_values[v])) for v in observed),
        *((v.name, digest(v), "potential") for v in model.potentials),
        *((name, digest(model[name]), "deterministic") for name in deterministics),
    ]
    return hashlib.sha256(repr(sorted(terms)).encode()).hexdigest()


def _is_cosmetic(node: Any) -> bool:
    """Whether PyMC may add or remove this step behind the user's back.

    Copying rearranges the wrapper of a `pm.Deterministic`, and sampling folds a constant's added
    axes into it.
    """
    if isinstance(node.op, DimShuffle):
        return isinstance(node.inputs[0], Constant)
    return isinstance(node.op, ViewOp) or isinstance(getattr(node.op, "scalar_op", None), Identity)
