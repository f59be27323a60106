"""Evaluates a graph at many points at once.

`batch_function` takes a folded graph, whose data and shapes are constants. It runs in NumPy where
every step vectorises, and otherwise by Numba. `vectorised_function` takes a graph that cannot be
folded, because its data changes between calls or its points have more than one axis.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import toposort
from pytensor.scalar import TrueDiv
from pytensor.sparse import SparseTensorType
from pytensor.tensor.basic import MakeVector

from ...arrays import Array, Shape, slices
from ...private_apis.pymc import CHECKS_TO_MINUS_INFINITY
from ...private_apis.pytensor import IF_ELSE, WRAPPED_FORMULAS, ZERO_DIVISION_REWRITE, formula_of
from ..tensors import Tensor, core_op_of, scalar_op_of
from .compilation import PYTHON, graph_lock, python_mode, reproducible_numba
from .interpreter import Interpreter, runs_without_loop

#: The size of the largest array in one pass through a graph, which suits the processor's cache.
_ELEMENTS_PER_PASS = 2**15
#: Past this cost for each point, Numba's fused loops repay their compilation.
_COST_THAT_REPAYS_COMPILING = 300_000
#: Numba takes minutes over more steps than this, as a loop in Python makes, so NumPy is preferred.
_MOST_COMPILED_STEPS = 500
#: The arithmetic operations that take about as long as one call from Python.
_COST_OF_CALL = 5_000
#: PyTensor vectorises a join by broadcasting every part against every other, so few go in each.
_MOST_JOINED = 4
#: A shorter stack of scalars has few enough pairs to be vectorised as it is.
_LONGEST_PLAIN_STACK = _MOST_JOINED**2

#: From the inputs' values and the number of points, to the outputs' values.
_Run = Callable[[Sequence[Array], int], list[Array]]


@dataclass(frozen=True, eq=False)
class BatchFunction:
    """Takes and gives arrays with a leading axis of points.

    For each point, `cost` is about the number of arithmetic operations, and `width` is the size of
    the largest array.
    """

    run: _Run
    cost: float
    width: int

    def __call__(self, arguments: Sequence[Array], count: int) -> list[Array]:
        points_per_pass = max(1, _ELEMENTS_PER_PASS // self.width)
        with np.errstate(all="ignore"):
            parts = [
                self.run([values[block] for values in arguments], len(range(count)[block]))
                for block in slices(count, points_per_pass)
            ]
        return [np.concatenate(outputs) for outputs in zip(*parts, strict=True)]


@python_mode()
def batch_function(
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
    shapes: Sequence[Shape],
    cost: float,
    width: int,
    few: bool,
) -> BatchFunction:
    """`outputs`, which have these `shapes`, as a function of `inputs`. PyTensor stabilises it.

    With `few`, the function will see too few points to repay vectorising or compiling it.
    """
    outputs = stabilised(outputs)
    at_one_point = Interpreter(inputs, inlined(outputs))
    nodes = at_one_point.nodes
    point_by_point = partial(_interpret_each, at_one_point, shapes)
    if few:
        return BatchFunction(point_by_point, cost, width)
    if not all(is_dense(v) for node in nodes for v in node.inputs):
        return BatchFunction(point_by_point, cost + _COST_OF_CALL * len(nodes), width)
    repays_compiling = cost >= _COST_THAT_REPAYS_COMPILING and len(nodes) <= _MOST_COMPILED_STEPS
    at_all_points = None if repays_compiling else _vectorised(at_one_point)
    if at_all_points is None:
        return BatchFunction(_Compiled(inputs, outputs, shapes), cost + _COST_OF_CALL, width)
    return BatchFunction(partial(_interpret_all, at_all_points, shapes), cost, width)


@python_mode()
def vectorised_function(
    outputs: Sequence[Tensor], batches: Mapping[Tensor, Tensor]
) -> Callable[..., list[Array]]:
    """`outputs` as a function of `batches`, each of which stands for an input with leading axes.

    It runs in NumPy, and reads the data containers afresh at each call.
    """
    return pytensor.function(
        list(batches.values()),
        vectorize_graph(list(outputs), dict(batches)),
        mode=PYTHON,
        on_unused_input="ignore",
        allow_input_downcast=True,
    )


def with_points_axis(inputs: Sequence[Tensor]) -> dict[Tensor, Tensor]:
    """For each input, a new one that has a leading axis of points."""
    return {v: pt.tensor(dtype=v.dtype, shape=(None, *v.type.shape)) for v in inputs}


def is_dense(variable: Variable) -> bool:
    """Whether this is no sparse matrix, which can be neither vectorised nor always compiled."""
    return not isinstance(variable.type, SparseTensorType)


def stabilised(outputs: Sequence[Tensor]) -> list[Tensor]:
    """Copies in which, for example, log(sigmoid(x)) cannot underflow."""
    return _canonical(outputs, "stabilize")


@graph_lock()
def without_parameter_errors(graph: Tensor) -> Tensor:
    """A copy in which an invalid parameter gives −inf at its point, not an error for the batch."""
    return _canonical([graph], CHECKS_TO_MINUS_INFINITY)[0]


def inlined(outputs: Sequence[Tensor]) -> list[Tensor]:
    """Copies of stabilised graphs, in steps that can be vectorised."""
    if not any(map(_has_plainer_form, toposort(outputs))):
        return list(outputs)
    graph = FunctionGraph(outputs=list(outputs), clone=True, copy_inputs=False)
    for node in filter(_has_plainer_form, graph.toposort()):
        if isinstance(node.op, MakeVector):
            plainer = [_joined_in_groups([part[None] for part in node.inputs])]
        else:
            plainer = formula_of(node)
        graph.replace_all(list(zip(node.outputs, plainer, strict=True)), import_missing=True)
    return list(graph.outputs)


def _canonical(outputs: Sequence[Tensor], more_rewrites: str) -> list[Tensor]:
    """Copies in PyTensor's canonical form, with the rewrites of this name too.

    PyTensor's own rewrite of 0 / x may never end, so that one is done here.
    """
    graph = FunctionGraph(outputs=list(outputs), clone=True, copy_inputs=False)
    while True:
        rewrite_graph(
            graph, include=("canonicalize", more_rewrites), exclude=(ZERO_DIVISION_REWRITE,)
        )
        quotients = [node for node in graph.toposort() if _divides_zero(node)]
        if not quotients:
            return list(graph.outputs)
        for node in quotients:
            zero, denominator = node.inputs
            [quotient] = node.outputs
            zeros = pt.second(denominator, zero.astype(quotient.dtype))
            graph.replace(quotient, zeros, import_missing=True)


def _divides_zero(node: Apply) -> bool:
    if not isinstance(scalar_op_of(node), TrueDiv):
        return False
    numerator = node.inputs[0]
    return isinstance(numerator, Constant) and not numerator.data.any()


def _has_plainer_form(node: Apply) -> bool:
    if isinstance(node.op, MakeVector):
        return len(node.inputs) > _LONGEST_PLAIN_STACK
    return isinstance(node.op, HasInnerGraph) and node.op in WRAPPED_FORMULAS


def _joined_in_groups(parts: list[Tensor]) -> Tensor:
    while len(parts) > 1:
        parts = [pt.concatenate(parts[group]) for group in slices(len(parts), _MOST_JOINED)]
    return parts[0]


def _vectorised(at_one_point: Interpreter) -> Interpreter | None:
    """The same graph with a leading axis of points, unless some step would loop over them."""
    if any(map(_has_control_flow, at_one_point.nodes)):
        return None
    batches = with_points_axis(at_one_point.inputs)
    try:
        outputs = vectorize_graph(at_one_point.outputs, batches)
    except NotImplementedError:
        # PyTensor 2 cannot vectorise some steps that index by both arrays and slices.
        return None
    result = Interpreter(list(batches.values()), outputs)
    return result if all(map(runs_without_loop, result.nodes)) else None


def _has_control_flow(node: Apply) -> bool:
    op = core_op_of(node)
    return isinstance(op, HasInnerGraph) or op in IF_ELSE


def _interpret_all(
    at_all_points: Interpreter, shapes: Sequence[Shape], arguments: Sequence[Array], count: int
) -> list[Array]:
    # An output that depends on no input has no axis of points yet.
    outputs = zip(at_all_points(arguments), shapes, strict=True)
    return [np.broadcast_to(values, (count, *shape)) for values, shape in outputs]


@python_mode()
def _interpret_each(
    at_one_point: Interpreter, shapes: Sequence[Shape], arguments: Sequence[Array], count: int
) -> list[Array]:
    return _at_each_point(at_one_point, shapes, arguments, count, (ValueError, IndexError))


def _at_each_point(
    function: Callable[[Sequence[Array]], Sequence[Array]],
    shapes: Sequence[Shape],
    arguments: Sequence[Array],
    count: int,
    failures: tuple[type[Exception], ...],
) -> list[Array]:
    """Loop over the points. One at which a step raises one of `failures` gives NaN."""
    results = [np.full((count, *shape), np.nan) for shape in shapes]
    for point in range(count):
        try:
            values = function([x[point, ...] for x in arguments])
            for result, value in zip(results, values, strict=True):
                result[point] = value
        except failures:
            continue
    return results


class _Compiled:
    """Compiles at the first call. A point at which a step fails, as a Cholesky may, gives NaN."""

    def __init__(
        self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], shapes: Sequence[Shape]
    ) -> None:
        self._inputs = list(inputs)
        self._outputs = list(outputs)
        self._shapes = shapes
        self._function: Callable[..., list[Array]] | None = None

    def __call__(self, arguments: Sequence[Array], count: int) -> list[Array]:
        arguments = [
            np.array(x, v.dtype, order="C") for x, v in zip(arguments, self._inputs, strict=True)
        ]
        if self._function is None:
            self._function = self._compile(arguments)
        return self._run(self._function, arguments, count)

    @reproducible_numba()
    def _compile(self, arguments: Sequence[Array]) -> Callable[..., list[Array]]:
        function = pytensor.function(
            self._inputs, self._outputs, mode="NUMBA", on_unused_input="ignore"
        )
        function.trust_input = True
        # Numba compiles at the first call.
        self._run(function, arguments, 1)
        return function

    def _run(
        self, function: Callable[..., list[Array]], arguments: Sequence[Array], count: int
    ) -> list[Array]:
        failures = (np.linalg.LinAlgError, ZeroDivisionError)
        return _at_each_point(lambda x: function(*x), self._shapes, arguments, count, failures)
