"""A model's log density on the constrained scale, its starting point, and safe copies of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.logprob.basic import conditional_logp
from pymc.logprob.utils import replace_rvs_by_values
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.rewriting.utils import rewrite_graph

from ..arrays import Array, blocks
from ..private_apis.pymc import shallow_copy
from .evaluate.compilation import PYTHON, graph_lock, python_mode

_BLOCK = 2**18


@dataclass(frozen=True)
class Graphs:
    """`values` has an input for each free variable; the log densities are functions of them."""

    model: pm.Model
    values: dict[Any, Any]
    log_likelihood: Any
    log_density: Any

    @graph_lock()
    def at_values(self, graphs: Sequence[Any]) -> list[Any]:
        """Other graphs of the model, as functions of the same inputs."""
        return _at_values(self.model, self.values, graphs)


def usable(model: pm.Model) -> pm.Model:
    """The model itself, or a repaired copy if it lists an observed variable twice.

    PyMC 5's `sample_posterior_predictive` leaves a model so, and it then has no density. The copy
    shares the model's variables and data containers.
    """
    distinct = list(dict.fromkeys(model.observed_RVs))
    if len(distinct) == len(model.observed_RVs):
        return model
    return shallow_copy(model, observed_RVs=distinct)


@graph_lock()
def graphs_of(model: pm.Model) -> Graphs:
    """The model's log density and log-likelihood, without Jacobians."""
    model = usable(model)
    values = {rv: rv.type(name=rv.name) for rv in model.free_RVs}
    observed = _observed(model)
    terms = conditional_logp(values | observed)
    everything = [*terms.values(), *_at_values(model, values, model.potentials)]
    return Graphs(model, values, _total([terms[v] for v in observed.values()]), _total(everything))


def batched(graphs: Graphs, output: Any) -> Callable[[Sequence[Array]], Array]:
    """A scalar graph as a function of the free variables, each with a leading axis of points."""
    inputs = list(graphs.values.values())
    stacked = [pt.tensor(dtype=v.dtype, shape=(None, *v.type.shape)) for v in inputs]
    size = observation_count(graphs.model)
    with graph_lock():
        # A bad parameter at one point must give -inf there, not an error for the whole batch.
        copy = FunctionGraph(outputs=[output], copy_inputs=False)
        rewrite_graph(copy, include=("canonicalize", "local_check_parameter_to_ninf_switch"))
        [output] = copy.outputs
        output = vectorize_graph(output, dict(zip(inputs, stacked, strict=True)))
    with python_mode():
        function = pytensor.function(
            stacked, output, mode=PYTHON, on_unused_input="ignore", allow_input_downcast=True
        )
    step = max(1, _BLOCK // (size + 8))

    def evaluate(values: Sequence[Array]) -> Array:
        result = np.empty(len(values[0]))
        for block in blocks(len(result), step):
            with np.errstate(all="ignore"):
                result[block] = function(*(v[block] for v in values))
        return result

    return evaluate


@graph_lock()
def observation_count(model: pm.Model) -> int:
    """How many observed numbers the model holds."""
    return sum(np.size(pm.pytensorf.extract_obs_data(v)) for v in _observed(model).values())


@python_mode()
def start_of(model: pm.Model) -> dict[str, Array]:
    """The point from which PyMC starts sampling, by variable name."""
    return pm.initial_point.make_initial_point_fn(model=usable(model), return_transformed=False)(0)


def labels_of(model: pm.Model, name: str, shape: tuple[int, ...]) -> tuple[pd.Index, ...]:
    """The labels of each axis of a variable: its coordinates, or else positions."""
    dims = model.named_vars_to_dims.get(name, (None,) * len(shape))
    return tuple(
        pd.Index(model.coords.get(d) or range(n)) for d, n in zip(dims, shape, strict=True)
    )


@graph_lock()
def rewritten(model: pm.Model, rewrite: Callable[[pm.Model], pm.Model]) -> pm.Model:
    """`rewrite(model)`, such as a copy, even for a model with `initval`s, which PyMC refuses."""
    initial = model.rvs_to_initial_values
    result = rewrite(shallow_copy(usable(model), rvs_to_initial_values=dict.fromkeys(initial)))
    # Copying shuffles the variables, and tables should list them as the user wrote them.
    names = [rv.name for rv in model.free_RVs]
    result.free_RVs.sort(key=lambda rv: names.index(rv.name))
    for rv, value in initial.items():
        if isinstance(value, np.ndarray | str) and result[rv.name] in result.free_RVs:
            result.set_initval(result[rv.name], value)
    return result


def _observed(model: pm.Model) -> dict[Any, Any]:
    return {rv: model.rvs_to_values[rv] for rv in model.observed_RVs}


def _at_values(model: pm.Model, values: dict[Any, Any], graphs: Sequence[Any]) -> list[Any]:
    return replace_rvs_by_values(graphs, rvs_to_values=values | _observed(model))


def _total(terms: Sequence[Any]) -> Any:
    return sum((term.sum() for term in terms), pt.zeros((), dtype="float64"))
