"""Refuses a continuous variable with a point mass, which an integral would leave out."""

import numpy as np
import pymc as pm
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.distributions.censored import CensoredRV
from pymc.distributions.custom import CustomDistRV, CustomSymbolicDistRV
from pymc.distributions.distribution import DiracDeltaRV
from pymc.logprob.abstract import MeasurableOp
from pytensor.graph.basic import Constant
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.traversal import toposort
from pytensor.tensor.basic import Join, MakeVector
from pytensor.tensor.random.op import RandomVariable

from ...arrays import Array
from ...errors import NoReferenceError
from ...private_apis.pymc import HurdleRV
from ...private_apis.pytensor import IF_ELSE
from ..evaluate.folding import PartialEvaluator
from ..tensors import Tensor, is_float, scalar_op_of
from .random_variables import mixture_components, own_nodes

_WITH_POINT_MASS = CensoredRV, DiracDeltaRV, HurdleRV
#: Functions that are constant over an interval, and so turn its probability into a point mass.
_CONSTANT_ON_INTERVALS = (
    ps.Ceil,
    ps.Clip,
    ps.Floor,
    ps.IntDiv,
    ps.RoundHalfAwayFromZero,
    ps.RoundHalfToEven,
    ps.Sign,
    ps.Trunc,
)
#: A value's neighbours lie this fraction of it away: far enough to be other doubles, and so near
#: that a continuous density hardly changes.
_RELATIVE_STEP = 1e-12
#: A larger change of the log density over that step is a jump. A continuous one would need a slope
#: of 1e8 against the logarithm of the value.
_SMALLEST_JUMP = 1e-4


def require_densities(model: pm.Model) -> None:
    """Look for point masses in how each free variable is drawn."""
    for rv in model.free_RVs:
        if _has_point_mass(model, rv):
            raise _refusal(rv.name)


def require_no_isolated_value(
    rv: Tensor, term: Tensor, value: Tensor, fold: PartialEvaluator
) -> None:
    """Look for a point mass in a hand-written log density, the folded `term` of `value`.

    One shows as a value that is tested for equality, and whose density is unlike both neighbours'.
    """
    if value.dtype != "float64" or not isinstance(rv.owner.op, CustomDistRV | CustomSymbolicDistRV):
        return

    def log_density(at: float) -> Array:
        return fold.example(fold.one(term, {value: pt.as_tensor(np.full(fold.shape(value), at))}))

    for at in _tested_values(term):
        step = _RELATIVE_STEP * max(abs(at), _RELATIVE_STEP)
        here = log_density(at)
        with np.errstate(invalid="ignore"):
            changes = np.abs([here - log_density(at - step), here - log_density(at + step)])
        continuous = np.any(changes < _SMALLEST_JUMP, axis=0)
        if np.any(np.isfinite(here) & ~continuous):
            raise _refusal(rv.name)


def _tested_values(term: Tensor) -> set[float]:
    """The first element of each finite constant that a graph tests for equality."""
    return {
        float(operand.data.flat[0])
        for node in toposort([term])
        if isinstance(scalar_op_of(node), ps.EQ | ps.NEQ)
        for operand in node.inputs
        if isinstance(operand, Constant) and operand.data.size and np.isfinite(operand.data.flat[0])
    }


def _refusal(name: str) -> NoReferenceError:
    return NoReferenceError(
        f"The prior of {name} has a point mass, so the model has no density to integrate. Use "
        "`pm.Truncated` for a bounded prior, a Bernoulli indicator for a spike, a discrete "
        "distribution for whole numbers, or `pm.do` for a fixed value."
    )


def _has_point_mass(model: pm.Model, rv: Tensor) -> bool:
    """Whether a variable of floats gives single values a probability, given its parents."""
    if not is_float(rv):
        return False
    if any(isinstance(node.op, _WITH_POINT_MASS) for node in own_nodes(model, rv)):
        return True
    return not _is_continuous(rv, {})


def _is_continuous(variable: Tensor, known: dict[Tensor, bool]) -> bool:
    """Whether a step is random with no point mass. `known` holds the answers so far."""
    if variable not in known:
        is_float_step = is_float(variable) and variable.owner is not None
        known[variable] = is_float_step and _step_is_continuous(variable, known)
    return known[variable]


def _step_is_continuous(variable: Tensor, known: dict[Tensor, bool]) -> bool:
    op = variable.owner.op
    inputs = variable.owner.inputs
    scalar_op = scalar_op_of(variable.owner)
    if isinstance(op, CustomSymbolicDistRV):
        return _is_continuous(op.inner_outputs[variable.index], known)
    if isinstance(op, RandomVariable | MeasurableOp):
        return all(_is_continuous(part, known) for part in mixture_components(variable))
    if isinstance(op, HasInnerGraph):
        return any(_is_continuous(part, known) for part in (*op.inner_outputs, *inputs))
    if isinstance(scalar_op, _CONSTANT_ON_INTERVALS):
        return False
    # These steps pass on one of their inputs, so a point mass in any of those remains.
    if isinstance(scalar_op, ps.Switch) or op in IF_ELSE:
        return all(_is_continuous(branch, known) for branch in inputs[1:])
    if isinstance(scalar_op, ps.Maximum | ps.Minimum) or isinstance(op, Join | MakeVector):
        # PyTensor 2 gives a `Join` its axis as a first input.
        floats = [part for part in inputs if part.ndim or not isinstance(op, Join)]
        return all(_is_continuous(part, known) for part in floats)
    return any(_is_continuous(part, known) for part in inputs)
