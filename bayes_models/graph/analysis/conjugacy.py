"""Finds the conditional posterior of a variable whose prior is conjugate to all its children."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph.basic import Constant

from ...arrays import Array
from ..evaluate.folding import depends_on
from ..joint_density import JointDensity
from ..tensors import Tensor
from .elementwise import NONE, SEVERAL, source_positions
from .linearity import fixed_exponent, moved_inputs
from .random_variables import distribution_name

#: Likelihoods of the form θ^a exp(−b θ^q). Each has the place of θ among its parameters, q, and
#: (a, b) from the value and the parameters.
_SCALES: dict[str, tuple[int, int, Callable[..., tuple[Any, Any]]]] = {
    "poisson": (0, 1, lambda y, _: (y, 1)),
    "exponential": (0, -1, lambda y, _: (-1, y)),
    "gamma": (1, -1, lambda y, shape, _: (-shape, y)),
    "invgamma": (1, 1, lambda y, shape, _: (shape, 1 / y)),
    "pareto": (0, 1, lambda y, _, minimum: (1, pt.log(y / minimum))),
    "normal": (1, -2, lambda y, mu, _: (-1, (y - mu) ** 2 / 2)),
    "halfnormal": (1, -2, lambda y, mu, _: (-1, (y - mu) ** 2 / 2)),
    "lognormal": (1, -2, lambda y, mu, _: (-1, (pt.log(y) - mu) ** 2 / 2)),
}

#: Likelihoods of the form p^a (1 − p)^b, whose last parameter is p.
_PROBABILITIES: dict[str, Callable[..., tuple[Any, Any]]] = {
    "bernoulli": lambda y, _: (y, 1 - y),
    "binomial": lambda y, n, _: (y, n - y),
    "negative_binomial": lambda y, n, _: (n, y),
    "geometric": lambda y, _: (1, y - 1),
}

_COUNTS = ("multinomial", "categorical")

#: Each prior's family, and that family's parameters from PyTensor's.
_PRIORS: dict[str, tuple[str, Callable[..., tuple[Any, ...]]]] = {
    "beta": ("Beta", lambda alpha, beta: (alpha, beta)),
    "uniform": ("Beta", lambda lower, upper: (1, 1)),
    "gamma": ("Gamma", lambda shape, scale: (shape, 1 / scale)),
    "exponential": ("Gamma", lambda scale: (1, 1 / scale)),
    "half_flat": ("Gamma", lambda: (1, 0)),
    "invgamma": ("InverseGamma", lambda shape, scale: (shape, scale)),
    "pareto": ("Pareto", lambda shape, minimum: (shape, minimum)),
    "dirichlet": ("Dirichlet", lambda alpha: (alpha,)),
}


@dataclass(frozen=True, eq=False)
class ConjugateBlock:
    """A variable that has PyMC's distribution `family`, given the rest of the model."""

    name: str
    family: str
    parameters: Sequence[Tensor]

    def typical_value(self) -> Tensor:
        """A value well inside the distribution."""
        a, b = self.parameters[0], self.parameters[-1]
        if self.family == "Dirichlet":
            return a / a.sum(axis=-1, keepdims=True)
        values = {"Beta": a / (a + b), "Gamma": a / b, "InverseGamma": b / a, "Pareto": b + b / a}
        return values[self.family]

    def log_density(self, value: Tensor) -> Tensor:
        return pm.logp(getattr(pm, self.family).dist(*self.parameters), value).sum()

    def rounding_error(self) -> Any:
        """The error of `log_density`, beyond that of its log-gamma terms."""
        return 0.0


@dataclass(frozen=True, eq=False)
class _Child:
    """A variable whose parameter `slot` is a factor times a power of the parent's elements."""

    distribution: str
    value: Tensor
    parameters: Sequence[Tensor]
    slot: int
    power: float
    #: Whether the factor is 1.
    direct: bool
    #: For each element of the parameter, the parent's element.
    positions: Array


def conjugate_block(density: JointDensity, name: str) -> ConjugateBlock | None:
    """The variable's conditional posterior, or `None` if it is not of a conjugate family."""
    model, fold, variable = density.model, density.fold, density.inputs[name]
    if (kind := distribution_name(model[name])) not in _PRIORS:
        return None
    prior = density.parameters(name)
    if kind == "uniform" and not (_equals(prior[0], 0) and _equals(prior[1], 1)):
        return None
    family, convert = _PRIORS[kind]
    parameters = [p + np.zeros(fold.shape(variable)) for p in convert(*prior)]
    for term in density.terms_of([name]):
        if term == name:
            continue
        child = _child(density, term, variable) if model[term] in model.basic_RVs else None
        if child is None or (updated := _updated(family, parameters, child, density, name)) is None:
            return None
        parameters = updated
    return ConjugateBlock(name, family, fold([*map(pt.as_tensor, parameters)]))


def _child(density: JointDensity, name: str, parent: Tensor) -> _Child | None:
    rv = density.model[name]
    if distribution_name(rv) not in {*_SCALES, *_PROBABILITIES, *_COUNTS, "uniform"}:
        return None
    parameters = density.parameters(name)
    slots = [k for k, p in enumerate(parameters) if depends_on([p], [parent])]
    if len(slots) != 1 or (found := _power(parameters[slots[0]], parent)) is None:
        return None
    [positions] = source_positions([parameters[slots[0]]], parent, density.fold)
    [value] = density.graphs([rv])
    if np.any(positions == SEVERAL):
        return None
    return _Child(rv.owner.op.name, value * 1.0, parameters, slots[0], *found, positions)


def _updated(
    family: str, prior: list[Tensor], child: _Child, density: JointDensity, name: str
) -> list[Tensor] | None:
    """The family's parameters after this child, or `None` if it is not conjugate."""
    fold, kind, y = density.fold, child.distribution, child.value
    shape, elements = density.start(name).shape, fold.shape(fold.one(y))

    def total(amount: Any) -> Tensor:
        return fold.one(sum_into(amount, np.broadcast_to(child.positions, elements), shape))

    if family in ("Gamma", "InverseGamma") and kind in _SCALES:
        (slot, q, statistics), sign = _SCALES[kind], 1 if family == "Gamma" else -1
        if slot != child.slot or child.power * q != sign:
            return None
        a, b = statistics(y, *child.parameters)
        factor = fold.one(
            child.parameters[slot], {density.inputs[name]: pt.as_tensor(np.ones(shape))}
        )
        return [prior[0] + total(a * child.power * sign), prior[1] + total(b * factor ** float(q))]
    if not child.direct or child.slot != len(child.parameters) - 1:
        return None
    if family == "Beta" and kind in _PROBABILITIES:
        counts = _PROBABILITIES[kind](y, *child.parameters)
        return [before + total(count) for before, count in zip(prior, counts, strict=True)]
    if family == "Dirichlet" and kind in _COUNTS:
        categories = np.arange(shape[-1])
        firsts = child.positions[..., :1]
        if np.any(firsts % shape[-1]) or not np.array_equal(child.positions, firsts + categories):
            return None
        if kind == "multinomial":
            return [prior[0] + total(y)]
        # Each observation adds one to the place of its category in its row.
        rows = np.broadcast_to(firsts[..., 0], elements)
        places = (rows + y.astype("int64").clip(0, shape[-1] - 1)).ravel()
        counts = pt.as_tensor(np.zeros(shape).ravel())[places].inc(1.0)
        return [prior[0] + counts.reshape(shape)]
    y = fold.one(y)
    if (
        family == "Pareto"
        and kind == "uniform"
        and _equals(child.parameters[0], 0)
        and isinstance(y, Constant)
    ):
        positions, largest = np.broadcast_to(child.positions, elements), np.zeros(shape).ravel()
        np.maximum.at(largest, positions[positions != NONE], y.data[positions != NONE])
        return [prior[0] + total(1), pt.maximum(prior[1], largest.reshape(shape))]
    return None


def sum_into(amount: Any, positions: Array, shape: tuple[int, ...]) -> Tensor:
    """An array of this shape, each element of which adds up the amounts at its flat position."""
    size, flat = int(np.prod(shape)), positions.ravel()
    amounts = (pt.as_tensor(amount) + np.zeros(positions.shape)).ravel()
    if np.array_equal(flat, np.arange(size)):
        return amounts.reshape(shape)
    used = np.flatnonzero(flat != NONE)
    return pt.as_tensor(np.zeros(size))[flat[used]].inc(amounts[used]).reshape(shape)


def _power(graph: Tensor, variable: Tensor) -> tuple[float, bool] | None:
    """The p with which each element is a factor times the variable's to the p; and if that is 1.

    The variable is positive.
    """
    if graph is variable or not depends_on([graph], [variable]):
        return float(graph is variable), graph is variable
    node = graph.owner
    found = [_power(v, variable) for v in node.inputs]
    if None in found:
        return None
    powers = [part[0] for part in found if part]
    if moved_inputs(node):
        moving = {f for f, v in zip(found, node.inputs, strict=True) if depends_on([v], [variable])}
        return moving.pop() if len(moving) == 1 else None
    scalar, exponent = getattr(node.op, "scalar_op", None), fixed_exponent(node)
    if not isinstance(node.op, pt.elemwise.Elemwise):
        return None
    if isinstance(scalar, ps.Mul):
        return sum(powers), False
    if isinstance(scalar, ps.TrueDiv):
        return powers[0] - powers[1], False
    if isinstance(scalar, ps.Abs | ps.Sign):
        return powers[0] * isinstance(scalar, ps.Abs), False
    return None if exponent is None else (powers[0] * exponent, False)


def _equals(graph: Tensor, value: float) -> bool:
    return isinstance(graph, Constant) and bool(np.all(graph.data == value))
