"""Copies graphs with their data and shapes as constants, and knows a value of every step."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue
from pytensor.compile import SharedVariable
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Apply, Constant
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.traversal import ancestors, toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.scan.op import Scan
from pytensor.sparse import as_sparse_variable
from pytensor.tensor.basic import Alloc, ARange, Nonzero, Split
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.math import Sum
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.shape import Reshape, Shape_i, SpecifyShape
from pytensor.tensor.shape import Shape as ShapeOf
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor
from scipy import sparse

from ...arrays import Array, Reserve, Shape, unlimited
from ...errors import NoReferenceError
from ..tensors import Tensor
from .batching import BatchFunction, batch_function, is_dense, is_if_else, run_node
from .compilation import python_mode

#: Steps made of a linear graph, which is opened up so that its structure can be seen.
_INLINED = {"OpFromGraph", "Einsum", "AllocDiag", "KroneckerProduct"}
_SPARSE_PRODUCTS = {"Dot", "StructuredDot"}


class PartialEvaluator:
    """Folds graphs of some inputs. `examples` holds each step's value at one point.

    The copies are in double precision. A parameter that fails PyMC's check gives −inf.
    """

    def __init__(self, examples: Mapping[Tensor, Array], reserve: Reserve = unlimited) -> None:
        self.examples = dict(examples)
        self.reserve = reserve
        #: Variables whose shape depends on the inputs' values, such as `y[:change_point]`.
        self.ragged: set[Tensor] = set()

    @python_mode()
    def __call__(
        self, outputs: Sequence[Any], replace: Mapping[Tensor, Any] | None = None
    ) -> list[Tensor]:
        """Folded copies of `outputs`, with these replacements."""
        copies = dict(zip(replace, self(list(replace.values())), strict=True)) if replace else {}

        def copy(variable: Any) -> Tensor:
            if variable in copies:
                return copies[variable]
            if isinstance(variable, SharedVariable):
                if isinstance(variable.type, RandomType):
                    raise NoReferenceError(
                        "The model draws random numbers, as a minibatch or a simulator does, so "
                        "it has no fixed density. Give it all of its data, or check it with `sbc`."
                    )
                return _constant(variable, variable.get_value())
            return _constant(variable, variable.data) if _is_single(variable) else variable

        known = [] if replace else self.examples
        for node in toposort(outputs, blockers=[*copies, *known]):
            if node.outputs[0] not in copies and node.outputs[0] not in known:
                with np.errstate(all="ignore"):
                    results = self._fold(node, [*map(copy, node.inputs)])
                copies.update(zip(node.outputs, results, strict=True))
        return [*map(copy, outputs)]

    def one(self, output: Any, replace: Mapping[Tensor, Any] | None = None) -> Tensor:
        """As a call, for one graph."""
        return self([pt.as_tensor(output)], replace)[0]

    def example(self, variable: Tensor) -> Any:
        """The value of a folded variable at the example point."""
        return variable.data if isinstance(variable, Constant) else self.examples[variable]

    def shape(self, variable: Tensor) -> tuple[int, ...]:
        return np.shape(self.example(variable))

    def function(
        self, inputs: Iterable[Tensor], outputs: Sequence[Any], *, few: bool = False
    ) -> BatchFunction:
        """These graphs as a function of many points, or of too `few` to repay a compilation."""
        outputs = self([*map(pt.as_tensor, outputs)])
        nodes, shapes = list(toposort(outputs)), [*map(self.shape, outputs)]
        arrays = [*outputs, *(v for node in nodes for v in node.outputs)]
        width = max([1, *(np.size(self.example(v)) for v in arrays)])
        return batch_function(
            list(inputs), outputs, shapes, sum(map(self._cost, nodes)), width, few
        )

    def _cost(self, node: Any) -> float:
        size = float(np.size(self.example(node.outputs[0])))
        if isinstance(node.op, Scan):
            return 10 * int(self.example(node.inputs[0])) * len(node.op.fgraph.apply_nodes) + size
        if isinstance(node.op, Blockwise | pt.math.Dot):
            largest = max(np.size(self.example(v)) for v in node.inputs)
            return size + largest + min(size, largest) ** 1.5 / 30
        return size

    def _fold(self, node: Any, inputs: list[Tensor]) -> list[Tensor]:
        op = node.op
        if (simpler := self._simpler(node, inputs)) is not None:
            return self(simpler)
        if isinstance(op, OpFromGraph) and type(op).__name__ in _INLINED:
            return self(op.inner_outputs, dict(zip(op.inner_inputs, inputs, strict=True)))
        if isinstance(op, HasInnerGraph):
            # An inner graph has fixed types.
            typed = [
                new.astype(old.dtype) if getattr(old, "dtype", "") == "float32" else new
                for old, new in zip(node.inputs, inputs, strict=True)
            ]
            for old, new in zip(inputs, typed, strict=True):
                if new is not old:
                    self.examples[new] = np.asarray(self.example(old), new.dtype)
            node = node.clone_with_new_inputs(typed)
        else:
            node = op.make_node(*inputs)
            # The step may have wrapped its inputs in more steps.
            added = [v for v in node.inputs if v.owner and v not in self.examples]
            if added:
                folded = dict(zip(added, self(added), strict=True))
                node = node.clone_with_new_inputs([folded.get(v, v) for v in node.inputs])
        self.reserve(self._output_size(node))
        try:
            values = run_node(node, [*map(self.example, node.inputs)])
        except np.linalg.LinAlgError as error:
            raise NoReferenceError(
                f"The model cannot be evaluated at its starting point: {error}."
            ) from error
        if all(isinstance(v, Constant) for v in inputs):
            return [*map(_constant, node.outputs, values)]
        self.examples.update(zip(node.outputs, values, strict=True))
        if self.ragged.intersection(inputs) or _sets_shape_by_value(node):
            self.ragged.update(node.outputs)
        return list(node.outputs)

    def _output_size(self, node: Apply) -> float:
        """The size of a step's result where broadcasting can make it vast, and else 0."""
        if isinstance(node.op, Elemwise):
            return math.prod(np.broadcast_shapes(*map(self.shape, node.inputs)))
        if isinstance(node.op, Alloc):
            return math.prod(int(self.example(length)) for length in node.inputs[1:])
        return 0

    def _simpler(self, node: Any, inputs: list[Tensor]) -> list[Any] | None:
        """A graph that does the work of this step, if there is a plainer one."""
        op, scalar = node.op, getattr(node.op, "scalar_op", None)
        if isinstance(op, ViewOp | SpecifyShape) or isinstance(scalar, ps.Identity):
            return inputs[:1]
        if isinstance(op, Sum) and not inputs[0].ndim:
            # PyTensor lets a scalar be summed along an axis, and NumPy does not.
            return [inputs[0].astype("float64" if "float" in inputs[0].dtype else "int64")]
        if isinstance(scalar, ps.Cast) and node.outputs[0].dtype == "float32":
            return [inputs[0].astype("float64")]
        if isinstance(op, CheckAndRaise):
            if not isinstance(inputs[0].type, pt.TensorType) or "float" not in inputs[0].dtype:
                return inputs[:1]
            invalid = -np.inf if isinstance(op, CheckParameterValue) else np.nan
            return [pt.switch(all_hold(inputs[1:]), inputs[0], invalid)]
        if self.ragged.intersection(inputs):
            return None
        if (product := _sparse_product(node, inputs, [*map(self.shape, inputs)])) is not None:
            return [product]
        if is_if_else(op):
            branches = list(zip(inputs[1 : 1 + op.n_outs], inputs[1 + op.n_outs :], strict=True))
            if all(self.shape(yes) == self.shape(no) for yes, no in branches):
                return [pt.switch(inputs[0], yes, no) for yes, no in branches]
        if isinstance(op, ShapeOf | Shape_i):
            sizes = np.array(self.shape(inputs[0]), dtype="int64")
            return [pt.constant(sizes if isinstance(op, ShapeOf) else np.array(sizes[op.i]))]
        chosen = inputs[1] if isinstance(scalar, ps.Second) else None
        if isinstance(scalar, ps.Switch) and isinstance(condition := inputs[0], Constant):
            chosen = (
                inputs[1] if condition.data.all() else None if condition.data.any() else inputs[2]
            )
        if chosen is None:
            return None
        shape = np.broadcast_shapes(*map(self.shape, inputs))
        chosen = chosen if self.shape(chosen) == shape else pt.broadcast_to(chosen, shape)
        dtype = node.outputs[0].dtype
        return [chosen.astype("float64" if "float" in dtype else dtype)]


def all_hold(conditions: Sequence[Any]) -> Tensor:
    """Whether all of these scalars are true."""
    result = pt.constant(np.array(True))
    for condition in conditions:
        result &= pt.as_tensor(condition).astype(bool)
    return result


def depends_on(outputs: Sequence[Tensor], inputs: Iterable[Tensor]) -> bool:
    """Whether any of `outputs` is a function of any of `inputs`."""
    return not set(inputs).isdisjoint(ancestors(outputs))


def _sparse_product(node: Apply, inputs: list[Tensor], shapes: list[Shape]) -> Tensor | None:
    """A product with a constant sparse matrix as a sum over its nonzeros, which can be analysed."""
    if type(node.op).__name__ not in _SPARSE_PRODUCTS or len(inputs) != 2:
        return None
    is_sparse = [sparse.issparse(getattr(v, "data", None)) for v in inputs]
    if is_sparse.count(True) != 1 or not is_dense(inputs[is_sparse.index(False)]):
        return None
    on_left = is_sparse[0]
    matrix = sparse.coo_array(inputs[0].data if on_left else inputs[1].data.T)
    dense = inputs[1] if on_left else inputs[0].T
    columns = shapes[1][1:] if on_left else shapes[0][:-1]
    terms = matrix.data.astype(float).reshape(-1, *[1] * len(columns)) * dense[matrix.col]
    product = pt.as_tensor(np.zeros((matrix.shape[0], *columns)))[matrix.row].inc(terms)
    return product if on_left else product.T


def _is_single(variable: Tensor) -> bool:
    return isinstance(variable, Constant) and getattr(variable, "dtype", "") == "float32"


def _constant(like: Tensor, value: Any) -> Tensor:
    if sparse.issparse(value):
        return as_sparse_variable(value.astype("float64"))
    if not isinstance(like.type, pt.TensorType):
        return like.type.make_constant(value)
    value = np.array(value, "float64" if like.dtype.startswith("float") else like.dtype)
    return pt.constant(value, dtype=value.dtype)


def _sets_shape_by_value(node: Any) -> bool:
    op, varying = node.op, [v for v in node.inputs[1:] if not isinstance(v, Constant)]
    if isinstance(op, ARange | Nonzero | pt.extra_ops.Unique):
        return True
    if isinstance(op, Scan):
        return not isinstance(node.inputs[0], Constant) or op.info.as_while
    if isinstance(op, Subtensor):
        return bool(varying) and any(isinstance(index, slice) for index in op.idx_list)
    if isinstance(op, AdvancedSubtensor):
        return any(getattr(v, "dtype", "bool") == "bool" for v in varying)
    return bool(varying) and isinstance(op, Alloc | Reshape | Split | pt.extra_ops.Repeat)
