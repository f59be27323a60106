"""Explains a gap between log densities by undoing common slips, one at a time."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import toposort
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.math import Sum
from pytensor.tensor.random.op import RandomVariable
from scipy import optimize, special

from ...arrays import Array, Points
from ...graph.evaluate.compilation import python_mode
from ...graph.evaluate.folding import PartialEvaluator
from ...graph.joint_density import JointDensity
from ...graph.tensors import Tensor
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
#: The values among which a constant's right one is sought, by sign changes: any sign and unit.
_CONSTANTS = np.sort([0, *np.outer([-1, 1], np.logspace(-9, 12, 43)).ravel()])


@python_mode()
@np.errstate(all="ignore")
def fitting_causes(density: JointDensity, gaps: Gaps) -> list[str]:
    """Every slip that accounts for the whole gap. Different slips can give the same density."""
    if _fits(gaps, np.zeros(len(gaps.values))):
        # The gap is so close to its error that any small slip would fit.
        return []
    inputs = density.to_inputs(gaps.points)
    terms = [term for term, scope in density.scopes.items() if scope >= set(gaps.along)]
    jacobians = [text for text, added in _jacobians(gaps) if _fits(gaps, added)]
    suspects = [*_slips_in_terms(density, terms, inputs)]
    for term in terms:
        suspects += _slips_in_distribution(density, term, inputs, gaps)
        suspects += _broadcasts(density, term, inputs)
    others = [text for text, added in suspects if _fits(gaps, added)]
    if jacobians and not others:
        others = [f"the prior of {', '.join(gaps.along)} differs by the same factor"]
    return list(dict.fromkeys([*jacobians, *others]))


def _fits(gaps: Gaps, added: Array) -> bool:
    """Whether adding this to the log density, at each of the points, makes the whole gap."""
    left = np.abs(gaps.values - (added - added[0]))
    return bool(np.all(left <= 10 * gaps.tolerances + 1e-6 * np.abs(gaps.values)))


def _jacobians(gaps: Gaps) -> Iterator[Suspect]:
    """The same one may be missing for each of the variables along which there is a gap."""
    if not gaps.along or any(gaps.points[name].dtype.kind != "f" for name in gaps.along):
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


def _slips_in_distribution(
    density: JointDensity, term: str, inputs: Points, gaps: Gaps
) -> Iterator[Suspect]:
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

        def added(meant: Array, k: int = k) -> Array:
            return written - logp(value, [*parameters[:k], meant, *parameters[k + 1 :]])

        powers = [
            (f"{slip} in the distribution of {term}", added(parameter ** float(power)))
            for slip, power in (_POWERS.items() if np.all(parameter > 0) else ())
        ]
        yield from powers
        if np.ptp(parameter) == 0 and not any(_fits(gaps, change) for _, change in powers):
            role = "prior" if rv in density.model.free_RVs else "distribution"
            named = f"the {role} of {term} has {_parameter_name(rv, k)} = {parameter.flat[0]:.6g}"
            for constant in _constants_that_fit(logp, value, parameters, k, gaps):
                change = added(np.full(parameter.shape, constant))
                yield f"{named} where the reference has {constant:.6g}", change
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


def _constants_that_fit(
    logp: "_Method", value: Array, parameters: list[Array], k: int, gaps: Gaps
) -> Iterator[float]:
    """The values of the kth parameter that would remove the gap where it is clearest."""
    rows = [0, int(np.argmax(np.abs(gaps.values) / gaps.tolerances))]
    value, parameters = value[rows], [parameter[rows] for parameter in parameters]
    wanted = np.diff(logp(value, parameters) - gaps.values[rows])[0]

    def miss(constant: float) -> float:
        meant = [*parameters[:k], np.full(parameters[k].shape, constant), *parameters[k + 1 :]]
        return float(np.diff(logp(value, meant))[0] - wanted)

    # A probability may lie close to 1.
    grid = np.union1d(_CONSTANTS, [parameters[k].flat[0], 1 - 1e-9])
    misses = np.array([miss(constant) for constant in grid])
    finite = np.isfinite(misses[:-1] + misses[1:])
    for at in np.flatnonzero(finite & (misses[:-1] * misses[1:] <= 0) & (np.diff(misses) != 0)):
        with suppress(ValueError, RuntimeError):
            root = optimize.brentq(miss, grid[at], grid[at + 1], xtol=1e-18)
            # What rounding leaves of a zero is not worth showing.
            yield 0.0 if abs(root) < 1e-8 * abs(parameters[k].flat[0]) else root


def _parameter_name(rv: Tensor, k: int) -> str:
    """PyMC's name for the kth parameter, as the distribution's `logp` takes it."""
    for family in vars(pm.distributions).values():
        if getattr(family, "rv_type", None) is type(rv.owner.op) and "logp" in vars(family):
            _, *names = inspect.signature(family.logp).parameters
            if k < len(names):
                return names[k]
    return f"parameter {k + 1}"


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
            return cls(PartialEvaluator(examples).function(examples, [output], few=True))
        return None

    def __call__(self, value: Array, parameters: list[Array], total: bool = True) -> Array:
        [result] = self.function([1.0 * x for x in (value, *parameters)], len(value))
        return result.reshape(len(value), -1).sum(axis=1) if total else result


def _broadcasts(density: JointDensity, term: str, inputs: Points) -> Iterator[Suspect]:
    """A column and a row of one length make a square, of which only the diagonal was meant."""
    graph = density.terms[term]
    nodes = list(toposort([graph]))
    summed = [graph, *(node.inputs[0] for node in nodes if isinstance(node.op, Sum))]
    for size in {_crossed_size(density, node) for node in nodes} - {0}:
        for square in (v for v in summed if density.fold.shape(v)[-2:] == (size, size)):
            diagonal = pt.where(np.eye(size, dtype=bool), square, 0)
            meant = diagonal if square is graph else graph_replace(graph, {square: diagonal})
            [added] = density.function([graph.sum() - meant.sum()], few=True)(inputs)
            text = (
                f"a ({size:,}, 1) array is broadcast against a ({size:,},) one in {term}, which "
                f"makes {size**2:,} terms of {size:,}"
            )
            yield text, added


def _crossed_size(density: JointDensity, node: Any) -> int:
    """The length of a column that this step broadcasts against a row, or 0."""
    if not isinstance(node.op, Elemwise):
        return 0
    shapes = {density.fold.shape(variable)[-2:] for variable in node.inputs}
    size = max((max(shape, default=0) for shape in shapes), default=0)
    crossed = (size, 1) in shapes and not shapes.isdisjoint({(1, size), (size, size)})
    return size if crossed and size > 1 else 0
