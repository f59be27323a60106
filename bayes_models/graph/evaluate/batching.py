"""Evaluates a graph at many points: in NumPy where every step vectorises, and else by Numba."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
import pytensor
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Constant
from pytensor.graph.op import HasInnerGraph, Op
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import toposort
from pytensor.sparse import SparseTensorType
from pytensor.tensor.basic import MakeVector
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, Elemwise
from pytensor.tensor.math import Dot
from scipy import special

from ...arrays import Array, blocks
from ..tensors import Tensor
from .compilation import python_mode, reproducible_numba

#: The size of the largest array in one pass through a graph, which suits the processor's cache.
_BLOCK = 2**15
#: Past this cost for each point, Numba's fused loops repay their compilation.
_COMPILE_FROM = 300_000
#: Numba takes minutes over more steps than this, as a loop in Python makes, so NumPy is preferred.
_MOST_COMPILED_STEPS = 500
#: The cost of one call to a compiled function.
_CALL = 5_000

#: PyTensor 3 keeps each of these as an inner graph, which NumPy cannot run on many points at once.
_WITH_FORMULAS = {"LogSumExp", "LogAddExp", "Softmax", "LogSoftmax", "XLogY", "XLog1PY"}

#: PyTensor vectorises a join by broadcasting every part against every other, so few go in each.
_MOST_JOINED = 4

_WITHOUT_UFUNC: dict[type, Callable[..., Array]] = {
    ps.Cast: lambda x: x,
    ps.Identity: lambda x: x,
    ps.Second: lambda x, y: np.broadcast_arrays(x, y)[1],
    ps.Clip: np.clip,
    ps.Softplus: lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))),
    ps.Log1mexp: lambda x: np.where(x < -np.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x))),
}


@dataclass(frozen=True, eq=False)
class BatchFunction:
    """Takes and gives arrays with a leading axis of points.

    For each point, `cost` is about the number of arithmetic operations, and `width` is the size of
    the largest array.
    """

    run: Callable[[Sequence[Array], int], list[Array]]
    cost: float
    width: int

    def __call__(self, arguments: Sequence[Array], count: int) -> list[Array]:
        with np.errstate(all="ignore"):
            parts = [
                self.run([values[block] for values in arguments], len(range(count)[block]))
                for block in blocks(count, max(1, _BLOCK // self.width))
            ]
        return [np.concatenate(outputs) for outputs in zip(*parts, strict=True)]


@python_mode()
def batch_function(
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
    shapes: Sequence[Any],
    cost: float,
    width: int,
    few: bool,
) -> BatchFunction:
    """`outputs`, which have these `shapes`, as a function of `inputs`. PyTensor stabilises it."""
    outputs = stabilised(outputs)
    plain = inlined(outputs)
    nodes = list(toposort(plain))
    one_by_one = _OneByOne(_Interpreted(inputs, nodes, plain, shapes))
    if few:
        return BatchFunction(one_by_one, cost, width)
    if not all(is_dense(v) for node in nodes for v in node.inputs):
        return BatchFunction(one_by_one, cost + _CALL * len(nodes), width)
    repays_compiling = cost >= _COMPILE_FROM and len(nodes) <= _MOST_COMPILED_STEPS
    if not repays_compiling and not any(map(_is_sequential, nodes)):
        stacked = [pt.tensor(dtype=v.dtype, shape=(None, *v.type.shape)) for v in inputs]
        vectorised = vectorize_graph(plain, dict(zip(inputs, stacked, strict=True)))
        if all(map(_runs_in_numpy, nodes := list(toposort(vectorised)))):
            return BatchFunction(_Interpreted(stacked, nodes, vectorised, shapes), cost, width)
    return BatchFunction(_Compiled(inputs, outputs, shapes), cost + _CALL, width)


def is_dense(variable: Tensor) -> bool:
    """Whether this is no sparse matrix, which can be neither vectorised nor always compiled."""
    return not isinstance(variable.type, SparseTensorType)


def is_if_else(op: Op) -> bool:
    """By name, since PyTensor 2 and 3 keep the class in different modules."""
    return type(op).__name__ == "IfElse"


def stabilised(outputs: Sequence[Tensor]) -> list[Tensor]:
    """Copies in which, for example, log(sigmoid(x)) cannot underflow."""
    graph = pytensor.graph.FunctionGraph(outputs=list(outputs), clone=True, copy_inputs=False)
    rewrite_graph(graph, include=("canonicalize", "stabilize"))
    return list(graph.outputs)


def inlined(outputs: Sequence[Tensor]) -> list[Tensor]:
    """Copies of stabilised graphs, in steps that can be vectorised."""
    if not any(map(_has_plainer_form, toposort(outputs))):
        return list(outputs)
    graph = pytensor.graph.FunctionGraph(outputs=list(outputs), clone=True, copy_inputs=False)
    for node in filter(_has_plainer_form, graph.toposort()):
        if isinstance(node.op, MakeVector):
            plainer = [_joined_in_groups([part[None] for part in node.inputs])]
        else:
            plainer = node.op.build_inner_graph(*node.inputs)
        graph.replace_all(list(zip(node.outputs, plainer, strict=True)), import_missing=True)
    return list(graph.outputs)


def _has_plainer_form(node: Apply) -> bool:
    if isinstance(node.op, MakeVector):
        return len(node.inputs) > _MOST_JOINED**2
    return isinstance(node.op, HasInnerGraph) and type(node.op).__name__ in _WITH_FORMULAS


def _joined_in_groups(parts: list[Tensor]) -> Tensor:
    while len(parts) > 1:
        parts = [pt.concatenate(parts[group]) for group in blocks(len(parts), _MOST_JOINED)]
    return parts[0]


def run_node(node: Any, arguments: Sequence[Any]) -> list[Any]:
    """One step of a graph, with every float in double precision."""
    op = node.op
    if isinstance(op, Elemwise) and (function := _ufunc(op.scalar_op)) is not None:
        dtype = node.outputs[0].dtype
        if dtype.startswith("float"):
            return [np.asarray(function(*(np.asarray(x, float) for x in arguments)))]
        return [np.asarray(function(*arguments), dtype)]
    if isinstance(op, Blockwise) and isinstance(op.core_op, Dot):
        return [np.matmul(*arguments)]
    if isinstance(op, CAReduce) and isinstance(op.scalar_op, ps.Add):
        return [np.asarray(np.sum(arguments[0], axis=op.axis))]
    if is_if_else(op):
        branches = arguments[1 : 1 + op.n_outs] if arguments[0] else arguments[1 + op.n_outs :]
        return list(branches)
    storage: dict[Any, list[Any]] = {v: [None] for v in node.outputs}
    if isinstance(op, HasInnerGraph | Elemwise | Blockwise):
        storage |= {v: [x] for v, x in zip(node.inputs, arguments, strict=True)}
        op.make_thunk(node, storage, {v: [True] for v in storage}, [], impl="py")()
    else:
        op.perform(node, list(arguments), list(storage.values()))
    return [storage[v][0] for v in node.outputs]


def _ufunc(op: Any) -> Callable[..., Array] | None:
    if (spec := getattr(op, "nfunc_spec", None)) is None:
        return _WITHOUT_UFUNC.get(type(op))
    name, arity, _ = spec
    function = getattr(special if name.startswith("scipy.") else np, name.split(".")[-1], None)
    if function is None or arity != 2:
        return function
    # Sums and products take any number of terms.
    return lambda *terms: reduce(function, terms)


def _is_sequential(node: Any) -> bool:
    op = getattr(node.op, "core_op", node.op)
    return isinstance(op, HasInnerGraph) or is_if_else(op)


def _runs_in_numpy(node: Any) -> bool:
    if isinstance(node.op, Blockwise):
        return isinstance(node.op.core_op, Dot)
    return not isinstance(node.op, Elemwise) or _ufunc(node.op.scalar_op) is not None


@dataclass(frozen=True, eq=False)
class _Interpreted:
    inputs: Sequence[Tensor]
    nodes: Sequence[Any]
    outputs: Sequence[Tensor]
    shapes: Sequence[Any]

    @cached_property
    def _last_uses(self) -> list[list[Tensor]]:
        """For each step, the arrays that no later one needs."""
        last = {v: k for k, node in enumerate(self.nodes) for v in node.inputs if v.owner}
        result: list[list[Tensor]] = [[] for _ in self.nodes]
        for variable in last.keys() - set(self.outputs):
            result[last[variable]].append(variable)
        return result

    def __call__(self, arguments: Sequence[Array], count: int) -> list[Array]:
        known = dict(zip(self.inputs, arguments, strict=True))

        def value(variable: Tensor) -> Any:
            return variable.data if isinstance(variable, Constant) else known[variable]

        for node, finished in zip(self.nodes, self._last_uses, strict=True):
            known.update(zip(node.outputs, run_node(node, [*map(value, node.inputs)]), strict=True))
            for variable in finished:
                del known[variable]
        return [
            np.broadcast_to(value(output), (count, *shape))
            for output, shape in zip(self.outputs, self.shapes, strict=True)
        ]


@dataclass(frozen=True, eq=False)
class _OneByOne:
    """Runs a graph of one point in NumPy. A point at which a step fails gives NaN."""

    at_one: _Interpreted

    @python_mode()
    def __call__(self, arguments: Sequence[Array], count: int) -> list[Array]:
        results = [np.full((count, *shape), np.nan) for shape in self.at_one.shapes]
        for point in range(count):
            with suppress(ValueError, IndexError):
                values = self.at_one([x[point, ...] for x in arguments], 1)
                for result, value in zip(results, values, strict=True):
                    result[point] = value[0]
        return results


class _Compiled:
    """Compiles at the first call. A point at which a step fails, as a Cholesky may, gives NaN."""

    def __init__(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], shapes: Any) -> None:
        self.inputs, self.outputs, self.shapes = list(inputs), list(outputs), shapes
        self.function: Any = None

    def __call__(self, arguments: Sequence[Array], count: int) -> list[Array]:
        arguments = [
            np.array(x, v.dtype, order="C") for x, v in zip(arguments, self.inputs, strict=True)
        ]
        if self.function is None:
            with reproducible_numba():
                self.function = pytensor.function(
                    self.inputs, self.outputs, mode="NUMBA", on_unused_input="ignore"
                )
                self.function.trust_input = True
                self._each(arguments, 1)
        return self._each(arguments, count)

    def _each(self, arguments: Sequence[Array], count: int) -> list[Array]:
        results = [np.full((count, *shape), np.nan) for shape in self.shapes]
        for point in range(count):
            try:
                values = self.function(*(x[point, ...] for x in arguments))
            except (np.linalg.LinAlgError, ZeroDivisionError):
                continue
            for result, value in zip(results, values, strict=True):
                result[point] = value
        return results
