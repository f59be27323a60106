"""A model's log density as one term for each variable and potential, ready to be analysed."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.custom import CustomDistRV
from pymc.distributions.transforms import ZeroSumTransform
from pymc.logprob.basic import conditional_logp
from pymc.logprob.utils import CheckParameterValue, replace_rvs_by_values
from pytensor.graph.traversal import ancestors
from pytensor.scalar.math import GammaLn

from ..arrays import Array, Points, Reserve, unlimited
from .analysis.point_masses import require_densities, require_no_isolated_value
from .analysis.random_variables import is_improper, nodes_of
from .evaluate.compilation import PYTHON, python_mode
from .evaluate.folding import PartialEvaluator, all_hold, depends_on
from .log_density import observation_count, start_of, usable
from .tensors import Tensor


@dataclass(frozen=True, eq=False)
class PointFunction:
    """Some graphs as a function of the named inputs, each with a leading axis of points."""

    names: tuple[str, ...]
    function: Any

    @property
    def cost(self) -> float:
        return self.function.cost

    def __call__(self, points: Points, count: int | None = None) -> list[Array]:
        count = len(next(iter(points.values()))) if count is None else count
        return self.function([points[name] for name in self.names], count)


@dataclass(frozen=True, eq=False)
class JointDensity:
    """The log density on the constrained scale. It holds a copy of the model's data.

    Each free variable has an input, which is its value. Only a `ZeroSumNormal` has its free
    coordinates instead, since it has no density elsewhere.
    """

    model: pm.Model
    inputs: Mapping[str, Tensor]
    #: The log density of each variable's components, and each potential.
    terms: Mapping[str, Tensor]
    #: For each term, whether its distribution's parameters are legal.
    checks: Mapping[str, Tensor]
    fold: PartialEvaluator
    #: PyMC's own graph of the total, its inputs, and the folded graph that stands for each.
    original: Tensor
    placeholders: Mapping[Any, Tensor]
    values: Mapping[Tensor, Tensor]

    @python_mode()
    def graphs(self, expressions: Sequence[Any]) -> list[Tensor]:
        """Any of the model's graphs, as folded functions of the inputs."""
        observed = {rv: self.model.rvs_to_values[rv] for rv in self.model.observed_RVs}
        replaced = replace_rvs_by_values(
            expressions, rvs_to_values={**self.placeholders, **observed}
        )
        return self.fold(replaced, self.values)

    def parameters(self, name: str) -> list[Tensor]:
        """The parameters of a variable's distribution, as PyTensor orders them."""
        node = self.model[name].owner
        return (
            self.graphs(list(node.op.dist_params(node))) if hasattr(node.op, "dist_params") else []
        )

    def function(self, outputs: Sequence[Any], *, few: bool = False) -> PointFunction:
        """These folded graphs as a function of the inputs that they use."""
        names = self.names_in(outputs)
        inputs = map(self.inputs.get, names)
        return PointFunction(names, self.fold.function(inputs, outputs, few=few))

    def log_density(self, values: Points) -> Array:
        """The total, at up to a few hundred values of the free variables."""
        return self._total(self.to_inputs(values))[0]

    @cached_property
    def _total(self) -> PointFunction:
        return self.function([self.total(self.terms)], few=True)

    def names_in(self, outputs: Sequence[Tensor]) -> tuple[str, ...]:
        """The free variables on which these graphs depend."""
        used = set(ancestors(outputs))
        return tuple(name for name, variable in self.inputs.items() if variable in used)

    @cached_property
    def scopes(self) -> dict[str, set[str]]:
        """The free variables that each term or its check depends on."""
        return {k: set(self.names_in([v, self.checks[k]])) for k, v in self.terms.items()}

    @cached_property
    def may_be_improper(self) -> bool:
        """Whether some prior is flat or hand-written, or a `Potential` may undo one."""
        nodes = nodes_of(self.model.free_RVs)
        return bool(self.model.potentials) or any(
            is_improper(node.op) or isinstance(node.op, CustomDistRV) for node in nodes
        )

    def terms_of(self, names: Iterable[str]) -> list[str]:
        """The terms that depend on any of these free variables."""
        names = set(names)
        return [term for term, scope in self.scopes.items() if scope & names]

    def total(self, terms: Iterable[str]) -> Tensor:
        """The sum of these terms."""
        parts = [pt.switch(self.checks[k], self.terms[k].sum(), -np.inf) for k in terms]
        return self.fold.one(sum(parts, np.float64(0)))

    def rounding_error(self, graph: Tensor) -> Tensor:
        """Roughly, what rounding does to a log density that subtracts log-gamma terms.

        At a huge shape or concentration only noise is left, which would pass for a peak.
        """
        terms = [
            pt.abs(v).mean()
            for v in ancestors([graph])
            if v.owner and isinstance(getattr(v.owner.op, "scalar_op", None), GammaLn)
        ]
        # A term is infinite only at an impossible value, which the density deals with itself.
        size = sum(pt.switch(pt.isinf(term) | pt.isnan(term), 0, term) for term in terms)
        return self.fold.one(np.finfo(float).eps / 2 * (1 + observation_count(self.model)) * size)

    def start(self, name: str) -> Array:
        """The input at which PyMC starts sampling."""
        return self.fold.example(self.inputs[name])

    def size(self, names: Iterable[str]) -> int:
        """How many numbers these inputs hold."""
        return sum(self.start(name).size for name in names)

    def listed(self, names: Iterable[str]) -> str:
        """These variables for a message, the largest first, with their sizes."""
        sizes = sorted(((self.size([name]), name) for name in names), key=lambda pair: -pair[0])
        shown = [name if size == 1 else f"{name} ({size:,})" for size, name in sizes]
        shown = shown if len(shown) <= 7 else [*shown[:6], f"{len(shown) - 6} more"]
        return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))

    def transform(self, name: str) -> Any:
        """PyMC's transform of a free variable's input, or `None`."""
        return None if name in self.zero_sums else self.model.rvs_to_transforms[self.model[name]]

    @cached_property
    def zero_sums(self) -> dict[str, tuple[Any, Any]]:
        """For each `ZeroSumNormal`, the functions from its input to its value, and back."""
        result = {}
        for rv in filter(lambda rv: _is_zero_sum(self.model, rv), self.model.free_RVs):
            value = self.values[self.placeholders[rv]]
            given = pt.tensor(shape=self.fold.shape(value), dtype="float64")
            free = self.model.rvs_to_transforms[rv].forward(given)
            result[rv.name] = (
                self.fold.function([self.inputs[rv.name]], [value]),
                PartialEvaluator({given: self.fold.example(value)}).function([given], [free]),
            )
        return result

    def to_values(self, inputs: Points) -> dict[str, Array]:
        """The free variables' values at these inputs."""
        return self._converted(inputs, 0)

    def to_inputs(self, values: Points) -> dict[str, Array]:
        """The inputs at these values of the free variables."""
        return self._converted(values, 1)

    def _converted(self, points: Points, direction: int) -> dict[str, Array]:
        return {
            name: self.zero_sums[name][direction]([x], len(x))[0] if name in self.zero_sums else x
            for name, x in points.items()
        }

    @cached_property
    def as_pymc_has_it(self) -> Callable[[Points], Array]:
        """The total at a few values, by PyTensor from the untouched graph: a cross-check."""
        mode = pytensor.compile.get_mode(PYTHON).including(
            "canonicalize", "stabilize", "local_check_parameter_to_ninf_switch"
        )
        with python_mode():
            function = pytensor.function(
                list(self.placeholders.values()),
                self.original,
                mode=mode,
                on_unused_input="ignore",
                allow_input_downcast=True,
            )

        def evaluate(values: Points) -> Array:
            rows = zip(*(values[name] for name in self.inputs), strict=True)
            with python_mode(), np.errstate(all="ignore"):
                return np.array([function(*row) for row in rows], dtype=float)

        return evaluate


@python_mode()
def joint_density(model: pm.Model, reserve: Reserve = unlimited) -> JointDensity:
    """Take a model's log density apart. The model is left as it is."""
    require_densities(model)
    model, start = usable(model), start_of(model)
    placeholders = {rv: rv.type(name=rv.name) for rv in model.free_RVs}
    every_value = placeholders | {rv: model.rvs_to_values[rv] for rv in model.observed_RVs}
    logps = conditional_logp(every_value)
    raw = {rv.name: logps[value] for rv, value in every_value.items()}
    potentials = replace_rvs_by_values(model.potentials, rvs_to_values=every_value)
    raw |= {given.name: graph for given, graph in zip(model.potentials, potentials, strict=True)}

    inputs, examples, values = {}, {}, {}
    for rv, placeholder in placeholders.items():
        value, transform = np.asarray(start[rv.name]), model.rvs_to_transforms[rv]
        value = value.astype("float64" if rv.dtype.startswith("float") else "int64")
        if zero_sum := _is_zero_sum(model, rv):
            value = transform.forward(pt.as_tensor(value)).eval()
        variable = inputs[rv.name] = pt.TensorType(value.dtype, value.shape)(rv.name)
        examples[variable] = value
        values[placeholder] = transform.backward(variable) if zero_sum else variable
    fold = PartialEvaluator(examples, reserve)
    values = dict(zip(values, fold(list(values.values())), strict=True))

    unchecked, checks = zip(*map(_without_checks, raw.values()), strict=True)
    folded = fold([*unchecked, *checks], values)
    terms = dict(zip(raw, folded[: len(raw)], strict=True))
    legal = dict(zip(raw, folded[len(raw) :], strict=True))
    for rv in filter(lambda rv: _is_zero_sum(model, rv), model.free_RVs):
        # Its check is that it sums to zero, which its free coordinates ensure.
        if depends_on([legal[rv.name]], [inputs[rv.name]]):
            legal[rv.name] = pt.constant(np.array(True))
    for rv in model.free_RVs:
        require_no_isolated_value(rv, terms[rv.name], inputs[rv.name], fold)
    original = sum((term.sum() for term in raw.values()), pt.zeros((), dtype="float64"))
    return JointDensity(model, inputs, terms, legal, fold, original, placeholders, values)


def _without_checks(term: Tensor) -> tuple[Tensor, Tensor]:
    conditions: list[Tensor] = []
    while term.owner and isinstance(term.owner.op, CheckParameterValue):
        term, *more = term.owner.inputs
        conditions += more
    return term, all_hold(conditions)


def _is_zero_sum(model: pm.Model, rv: Any) -> bool:
    transform = model.rvs_to_transforms[rv]
    return isinstance(rv.owner.op, pm.ZeroSumNormal) and isinstance(transform, ZeroSumTransform)
