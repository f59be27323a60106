"""A model with some variables fixed at their estimates, and the posterior of the others."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors

from ...arrays import Array, Points
from ...distributions import Posterior, Variable
from ...distributions.log_evidence import LogEvidence
from ...distributions.posterior import with_constants
from ...distributions.simple_marginals import PointMass
from ...graph.analysis.random_variables import LOCATION_SCALE
from ...graph.conversion.model_copy import ModelCopy
from ...graph.evaluate.compilation import PYTHON, python_mode
from ...graph.joint_density import JointDensity
from ...graph.log_density import labels_of
from ...graph.tensors import Tensor
from ...reference.assemble import assemble
from ...reference.automatic import Effort, integrated
from ...reference.evidence import evidence_without_parameters


class Given(NamedTuple):
    """`posterior` is `None` if no variable is left. `integral` is that of the model's density."""

    model: pm.Model
    posterior: Posterior | None
    integral: LogEvidence


class _WithFixedValues(ModelCopy):
    """The fixed variables become `Deterministic`s, as do those that equal their location."""

    def __init__(self, source: pm.Model, values: Points, collapsed: Collection[str]) -> None:
        super().__init__(source)
        self._values = values
        self._collapsed = collapsed

    def add(self, variable: Tensor) -> Tensor:
        name = variable.name
        if name in self._values:
            graph = pt.constant(np.asarray(self._values[name], variable.dtype))
        elif name in self._collapsed:
            shape = self.definition(variable).shape.eval(mode=PYTHON)
            graph = pt.broadcast_to(self.copy_of(variable.owner.inputs[-2]), shape.tolist())
        else:
            return super().add(variable)
        dims = self.source.named_vars_to_dims.get(name)
        return pm.Deterministic(name, graph, dims=dims, model=self.model)


def given(
    density: JointDensity,
    estimates: Points,
    inside: Points,
    effort: Effort,
    rng: np.random.Generator,
) -> Given:
    """`inside` is as `estimates`, with a value next to each bound in place of the bound itself."""
    collapsed = _collapsed(density, estimates)
    with python_mode():
        model = _WithFixedValues(density.model, inside, collapsed).finished()
    constants = {
        name: _point_mass(model, name)
        for name in collapsed
        if set(ancestors([model[name]])).isdisjoint(model.basic_RVs)
    }
    if not model.free_RVs:
        total = evidence_without_parameters(model)
        return Given(model, Posterior(constants, log_evidence=total) if constants else None, total)
    integral, wanted = integrated(model, effort, rng, [k for k in collapsed if k not in constants])
    posterior = with_constants(assemble(model, integral, wanted), constants)
    total = LogEvidence(integral.log_normalizer, integral.log_normalizer_error)
    return Given(model, posterior, total)


@python_mode()
def _collapsed(density: JointDensity, estimates: Mapping[str, Array]) -> list[str]:
    """The variables of a location-scale family whose whole scale is zero at the estimates."""
    point = {name: np.asarray(value)[None] for name, value in estimates.items()}
    result = []
    for name in density.inputs:
        if density.distribution_of(name) in LOCATION_SCALE and density.transform(name) is None:
            scale = density.function(density.parameters(name)[-1:])
            if set(scale.names) <= point.keys() and not scale(density.to_inputs(point), 1)[0].any():
                result.append(name)
    return result


@python_mode()
def _point_mass(model: pm.Model, name: str) -> Variable:
    value = np.array(model[name].eval(mode=PYTHON), float)
    dims = tuple(model.named_vars_to_dims.get(name, ()))
    return Variable(PointMass(value), labels_of(model, name, value.shape), dims=dims)
