"""Replications for simulation-based calibration from the user's own generator."""

from collections.abc import Callable, Mapping

import numpy as np
import pymc as pm
from pytensor.compile import SharedVariable
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import ancestors

from ...arrays import Array
from ...errors import InputError
from ...graph.evaluate.compilation import graph_lock
from ...graph.log_density import start_of
from ...graph.tensors import Tensor
from .simulation import Simulation, container_of, is_refillable, with_containers

Values = Mapping[str, object]
Generator = Callable[[np.random.Generator], tuple[Values, Values]]


def generated(
    model: pm.Model, simulate: Generator, count: int, rng: np.random.Generator
) -> tuple[Simulation, list[dict[str, Array]], list[dict[str, Array]]]:
    """A copy of the model that takes the data, and each replication's true values and data."""
    if not callable(simulate):
        raise InputError(f"`simulate` must be a function, but it is a {type(simulate).__name__}.")
    start = start_of(model)
    data = []
    truths: list[dict[str, Array]] = []
    for seed in rng.integers(2**62, size=count):
        result = simulate(np.random.default_rng(seed))
        is_pair = isinstance(result, tuple | list) and len(result) == 2
        if not (is_pair and all(isinstance(part, Mapping) for part in result)):
            raise InputError("`simulate` must return two dicts: the parameters, and the data.")
        if not truths:
            simulation = _simulation_for(model, list(result[1]))
            observed = _observed_types(simulation.model)
        truths.append(_parameters(model, result[0], start))
        data.append(_data(simulation, result[1], observed))
    return simulation, truths, data


@graph_lock()
def _simulation_for(model: pm.Model, names: list[str]) -> Simulation:
    """A copy with a container for each of these observed variables and containers."""
    observed = {rv.name: rv for rv in model.observed_RVs}
    known = [*observed, *(v.name for v in model.data_vars)]
    unknown = [name for name in names if name not in known]
    for potential in model.potentials:
        _require_replaceable(model, potential, names_match=bool(names) and not unknown)
    if unknown or not names:
        raise InputError(
            f"`simulate` must give data for observed variables or containers, {known}, but it "
            f"gives {names}."
        )
    for name, rv in observed.items():
        sources = {v.name for v in ancestors([model.rvs_to_values[rv]])} - {name}
        if (name in names) == (not sources.isdisjoint(names)):
            raise InputError(
                f"`simulate` must give the observations of {name!r} once: under that name, or "
                "under that of their container."
            )
    fixed = [rv for name, rv in observed.items() if name in names and not is_refillable(model, rv)]
    copy = with_containers(model, fixed)
    return Simulation(
        copy, {k: container_of(copy, copy[k]) if k in observed else copy[k] for k in names}
    )


def _require_replaceable(model: pm.Model, potential: Tensor, names_match: bool) -> None:
    """Refuse a potential without containers that seems to hold data.

    It seems to if it holds an array, or if the generator's data has no other place in the model.
    """
    leaves = [v for v in ancestors([potential], model.basic_RVs) if v.owner is None]
    if any(isinstance(v, SharedVariable) for v in leaves):
        return
    if not names_match or any(isinstance(v, Constant) and np.size(v.data) > 1 for v in leaves):
        raise InputError(
            f"The Potential {potential.name!r} holds its numbers as constants, which "
            "`simulate` cannot replace. Put its arrays in `pm.Data` containers."
        )


def _parameters(model: pm.Model, given: Values, start: Mapping[str, Array]) -> dict[str, Array]:
    names = [rv.name for rv in model.free_RVs]
    if any(name not in given for name in names) or any(name not in model for name in given):
        raise InputError(
            f"`simulate` must give a value for each free variable, {names}, but it gives "
            f"{list(given)}."
        )
    return {name: _array(name, given[name], start[name], model[name].dtype) for name in names}


def _observed_types(model: pm.Model) -> dict[SharedVariable, str]:
    """For each container that is observed as it stands, the type of its variable."""
    return {
        container_of(model, rv): rv.dtype for rv in model.observed_RVs if is_refillable(model, rv)
    }


def _data(
    simulation: Simulation, given: Values, observed: Mapping[SharedVariable, str]
) -> dict[str, Array]:
    if given.keys() != simulation.containers.keys():
        raise InputError(
            f"`simulate` must give the same data each time, but gave {list(simulation.containers)} "
            f"and then {list(given)}."
        )
    result = {}
    for name, container in simulation.containers.items():
        like = container.get_value(borrow=True)
        if container in observed:
            # PyMC would round fractions that a discrete variable observes.
            _array(name, given[name], like, observed[container])
        result[container.name] = _array(name, given[name], like, container.dtype)
    return result


def _array(name: str, value: object, like: Array, dtype: str) -> Array:
    """A copy of what the generator gave, with the model's shape and type."""
    try:
        array = np.array(value, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"`simulate` must give numbers for {name!r}.") from None
    if array.shape != np.shape(like):
        raise InputError(f"`simulate` gave {name!r} the shape {array.shape}, not {np.shape(like)}.")
    if not np.isfinite(array).all():
        raise InputError(f"`simulate` gave {name!r} a value that is NaN or infinite.")
    if "float" not in dtype and not np.array_equal(array, array.astype(dtype)):
        raise InputError(
            f"`simulate` gave {name!r} fractions, or numbers too large for the model's {dtype}. "
            "If they are right, build the model on floats."
        )
    return array.astype(dtype)
