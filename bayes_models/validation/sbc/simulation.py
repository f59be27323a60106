"""Prior predictive draws for simulation-based calibration, and a model to refit to them."""

from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor
from pytensor.compile import SharedVariable
from pytensor.graph.traversal import ancestors
from pytensor.scalar import Cast
from pytensor.tensor.shape import Shape

from ...arrays import Array
from ...errors import InputError
from ...graph.constraints import constrained, within_constraints
from ...graph.evaluate.compilation import PYTHON, graph_lock, python_mode
from ...graph.log_density import rewritten
from ...graph.provenance import built_by_factory
from ...graph.tensors import Tensor

#: Draws that break a transform are rejected. This many tries for each let six exchangeable
#: components be ordered, which happens once in 720.
_MOST_TRIES_PER_DRAW = 1000
#: The tries start with credit for this many draws, so that bad luck at first is no refusal.
_DRAWS_OF_CREDIT = 5


@dataclass(frozen=True)
class Simulation:
    """A private copy of a model. `containers` are those that a replication refills.

    Each is listed under its observed variable's name, or under the generator's name for it.
    """

    model: pm.Model
    containers: dict[str, SharedVariable]

    def draw(self, count: int, seed: int) -> tuple[list[dict[str, Array]], list[dict[str, Array]]]:
        """For each replication, the true values by variable, and the data by container."""
        model = self.model
        try:
            with np.errstate(all="ignore"):
                rows = _forward_draws(model, count, seed)
        except NotImplementedError:
            raise InputError(
                "Calibration needs to simulate from the model, and this one has an improper prior "
                "or a likelihood without random draws. Use proper priors, `simulate` or `validate`."
            ) from None
        data = [
            {
                c.name: np.asarray(row.pop(name), dtype=c.dtype)
                for name, c in self.containers.items()
            }
            for row in rows
        ]
        return rows, data


def _forward_draws(model: pm.Model, count: int, seed: int) -> list[dict[str, Array]]:
    variables = [*model.free_RVs, *quantities(model), *model.observed_RVs]
    with python_mode():
        outputs, keep = within_constraints(model, variables)
        function = pm.pytensorf.compile([], [*outputs, keep], random_seed=seed)
        # Inner graphs are compiled by the first call.
        first = function()
    rows: list[dict[str, Array]] = []
    tries = 0
    while len(rows) < count:
        *values, kept = function() if tries else first
        if kept:
            rows.append(dict(zip((v.name for v in variables), values, strict=True)))
        tries += 1
        if tries > _MOST_TRIES_PER_DRAW * (len(rows) + _DRAWS_OF_CREDIT):
            names = ", ".join(rv.name for rv in constrained(model))
            raise InputError(
                f"Calibration cannot simulate from this model: only {len(rows):,} of {tries:,} "
                f"prior draws obey the transform of {names}. Write the constraint into the prior, "
                "as `pm.Dirichlet`, `pm.ZeroSumNormal`, `pm.Truncated` or a cumulative sum does."
            )
    return rows


def quantities(model: pm.Model) -> list[Tensor]:
    """The deterministics that are functions of the parameters, and not of the observations."""
    sources = ancestors(model.rvs_to_values[rv] for rv in model.observed_RVs)
    data = {v for v in sources if isinstance(v, SharedVariable)} | set(model.observed_RVs)

    def is_of_parameters(variable: Tensor) -> bool:
        inputs = set(ancestors([variable]))
        return inputs.isdisjoint(data) and not inputs.isdisjoint(model.free_RVs)

    return list(filter(is_of_parameters, model.deterministics))


@graph_lock()
def simulation_of(model: pm.Model) -> Simulation:
    """Copy a model so that all of its observations lie in containers that may be refilled."""
    if model.potentials or not model.observed_RVs:
        cause = (
            "a `pm.Potential`, which simulation ignores" if model.potentials else "no observations"
        )
        raise InputError(
            f"Calibration needs priors and a likelihood, and this model has {cause}. Give `sbc` "
            "your own generator, as `simulate`."
        )
    fixed = [
        rv
        for rv in model.observed_RVs
        if not (built_by_factory(model) and container_of(model, rv) is not None)
        and not is_refillable(model, rv)
    ]
    copy = with_containers(model, fixed)
    return Simulation(copy, {rv.name: container_of(copy, rv) for rv in copy.observed_RVs})


def with_containers(model: pm.Model, observed: list[Tensor]) -> pm.Model:
    """A copy in which each of these observed variables reads a new container."""
    fresh = {
        rv.name: pytensor.shared(
            np.array(model.rvs_to_values[rv].eval(mode=PYTHON)), name=f"{rv.name}_simulated"
        )
        for rv in observed
    }
    return rewritten(model, lambda model: pm.observe(model, fresh) if fresh else model.copy())


def container_of(model: pm.Model, rv: Tensor) -> SharedVariable | None:
    """The one container that an observed variable's values come from, or `None`."""
    found = [v for v in ancestors([model.rvs_to_values[rv]]) if isinstance(v, SharedVariable)]
    return found[0] if len(found) == 1 else None


def is_refillable(model: pm.Model, rv: Tensor) -> bool:
    """Whether the observations are a container's values, on which nothing else depends."""
    value = model.rvs_to_values[rv]
    container = container_of(model, rv)
    if value.owner and isinstance(getattr(value.owner.op, "scalar_op", None), Cast):
        value = value.owner.inputs[0]
    others = [
        *model.basic_RVs,
        *(model.rvs_to_values[v] for v in model.observed_RVs if v is not rv),
    ]
    # Refilling keeps the container's shape, so the others may depend on that.
    shapes = [v for v in ancestors(others) if v.owner and isinstance(v.owner.op, Shape)]
    lossless = container is not None and np.can_cast(rv.dtype, container.dtype, "same_kind")
    return lossless and value is container and container not in set(ancestors(others, shapes))
