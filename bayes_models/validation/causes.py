"""Explains a gap between log densities by undoing common slips, one at a time."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.traversal import toposort
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.random.op import RandomVariable
from scipy import special

from ..arrays import Array, Points
from ..graph.compilation import python_mode
from ..graph.folding import Folder
from ..graph.joint_density import JointDensity
from .gaps import Gaps

#: A suspected slip, and what it adds to the log density at each point.
Suspect = tuple[str, Array]

_JACOBIANS: dict[str, Callable[[Array], Array]] = {
    "log({})": np.log,
    "exp({})": lambda x: x,
    "logit({})": lambda x: np.log(x) + np.log1p(-x),
    "sigmoid({})": lambda x: special.log_expit(x) + special.log_expit(-x),
    "log(1 − {})": lambda x: np.log1p(-x),
}
#: What a parameter may be in place of what was meant, and the power that gives that back.
_POWERS = {
    "a variance is given as an sd": 0.5,
    "an sd is given as a variance": 2,
    "a rate is taken for a scale, or the reverse,": -1,
    "a precision is given as an sd": -0.5,
    "an sd is given as a precision": -2,
}


@python_mode()
@np.errstate(all="ignore")
def likely_cause(density: JointDensity, gaps: Gaps) -> str | None:
    """The first slip that accounts for the whole gap, or else a suspicious broadcast."""
    inputs = density.to_inputs(gaps.points)
    terms = [term for term, scope in density.scopes.items() if scope >= set(gaps.along)]
    suspects = [_jacobians(density, gaps), _slips_in_terms(density, terms, inputs)]
    suspects += [_slips_in_distribution(density, term, inputs) for term in terms]
    for description, added in (suspect for kind in suspects for suspect in kind):
        left = np.abs(gaps.values - (added - added[0]))
        if np.all(left <= 10 * gaps.tolerances + 1e-6 * np.abs(gaps.values)):
            return description
    return next(filter(None, (_broadcast(density, term) for term in terms)), None)


def _jacobians(density: JointDensity, gaps: Gaps) -> Iterator[Suspect]:
    """The same one may be missing for each of the variables along which there is a gap."""
    if not gaps.along:
        return
    x = np.hstack([gaps.points[name].reshape(len(gaps.values), -1) for name in gaps.along])
    for form, log_derivative in _JACOBIANS.items():
        change, total = ", ".join(map(form.format, gaps.along)), log_derivative(x).sum(axis=1)
        for sign in (1, -1):
            yield f"the log-Jacobian of the change to {change} is missing on one side", sign * total


def _slips_in_terms(density: JointDensity, terms: list[str], inputs: Points) -> Iterator[Suspect]:
    for term in terms:
        function = density.function([density.terms[term].sum()], few=True)
        [logp] = function(inputs)
        yield f"the reference lacks the term of {term}", logp
        yield f"the term of {term} is counted twice", logp / 2
        for name in (name for name in function.names if name != term and inputs[name].ndim > 1):
            for axis in range(1, inputs[name].ndim):
                for step in (1, -1):
                    [moved] = function({**inputs, name: np.roll(inputs[name], step, axis)})
                    yield f"an index into {name} is off by one, in the term of {term}", logp - moved


def _slips_in_distribution(density: JointDensity, term: str, inputs: Points) -> Iterator[Suspect]:
    rv = density.model[term]
    if rv not in density.model.basic_RVs or not isinstance(rv.owner.op, RandomVariable):
        return
    graphs = [*density.graphs([rv]), *density.parameters(term)]
    value, *parameters = density.function(graphs, few=True)(inputs)
    logp = _Method.of(pm.logp, rv, value, parameters)
    if logp is None:
        return
    written = logp(value, parameters)
    for k, parameter in enumerate(parameters):
        for slip, power in _POWERS.items() if np.all(parameter > 0) else ():
            meant = [*parameters[:k], parameter ** float(power), *parameters[k + 1 :]]
            yield f"{slip} in the distribution of {term}", written - logp(value, meant)
    if rv not in density.model.observed_RVs or not (
        cdf := _Method.of(pm.logcdf, rv, value, parameters)
    ):
        return
    # Data that is truncated usually comes close to a round bound.
    lowest, highest, step = np.floor(value.min()), np.ceil(value.max()), "int" in rv.dtype
    for lower in dict.fromkeys([0, 1, lowest, -np.inf]):
        for upper in dict.fromkeys([np.inf, highest]):
            below, above = (
                cdf(np.full(value.shape, end), parameters, False) for end in (lower - step, upper)
            )
            below, above = (
                np.where(lower > -np.inf, below, -np.inf),
                np.where(upper < np.inf, above, 0),
            )
            kept = above + np.log(-np.expm1(below - above)) + np.zeros(value.shape)
            ends = f"[{lower:g}, {upper:g}]"
            yield (
                f"the truncation of {term} to {ends} is missing",
                kept.reshape(len(value), -1).sum(1),
            )


@dataclass(frozen=True, eq=False)
class _Method:
    """A distribution's `logp` or `logcdf`, for any values of its parameters."""

    function: Any

    @classmethod
    def of(cls, method: Any, rv: Any, value: Array, parameters: list[Array]) -> "_Method | None":
        examples = {
            pt.tensor(dtype="float64", shape=x.shape[1:]): 1.0 * x[0] for x in (value, *parameters)
        }
        x, *rest = examples
        # Some distributions lack the method, or take only whole numbers.
        with suppress(NotImplementedError, TypeError, ValueError, IndexError):
            output = method(rv.owner.op.make_node(rv.owner.inputs[0], None, *rest).outputs[1], x)
            return cls(Folder(examples).function(examples, [output], few=True))
        return None

    def __call__(self, value: Array, parameters: list[Array], total: bool = True) -> Array:
        [result] = self.function([1.0 * x for x in (value, *parameters)], len(value))
        return result.reshape(len(value), -1).sum(axis=1) if total else result


def _broadcast(density: JointDensity, term: str) -> str | None:
    """A column and a row of one length, which NumPy's rules turn into a square."""
    for node in toposort([density.terms[term]]):
        shapes = {density.fold.shape(variable)[-2:] for variable in node.inputs}
        size = max((max(shape, default=0) for shape in shapes), default=0)
        crossed = (size, 1) in shapes and not shapes.isdisjoint({(1, size), (size, size)})
        if isinstance(node.op, Elemwise) and size > 1 and crossed:
            return (
                f"a ({size:,}, 1) array is broadcast against a ({size:,},) one in {term}, which "
                f"makes {size**2:,} terms of {size:,}"
            )
    return None
