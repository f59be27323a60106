"""Proves from a graph that it is a polynomial of degree one or two in some inputs."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Constant
from pytensor.graph.traversal import toposort
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.extra_ops import CumOp
from pytensor.tensor.math import Dot, Sum
from pytensor.tensor.subtensor import indices_from_subtensor

from ...arrays import Array
from ..evaluate.batching import run_node
from ..evaluate.folding import PartialEvaluator
from ..tensors import Tensor

#: The degree of anything that is not a polynomial of degree two or less.
NONLINEAR = 3

_FROM_FIRST = {
    *("DimShuffle", "Reshape", "Alloc", "ExtractDiag", "Split", "Repeat", "JoinDims", "SplitDims"),
    *("Subtensor", "AdvancedSubtensor", "AdvancedSubtensor1"),
}
_UPDATES = {"IncSubtensor", "AdvancedIncSubtensor", "AdvancedIncSubtensor1"}
_SOLVES = {"SolveTriangular", "Solve", "CholeskySolve"}


def moved_inputs(node: Any) -> list[int] | None:
    """For a step that only moves numbers about in a fixed way, the inputs that they come from."""
    name = type(node.op).__name__
    if name in _FROM_FIRST:
        moved = [0]
    elif name in _UPDATES and node.op.set_instead_of_inc:
        moved = [0, 1]
    elif name in ("Join", "MakeVector"):
        # PyTensor 2 gives a `Join` its axis as a first input.
        moved = [k for k, v in enumerate(node.inputs) if v.ndim or name == "MakeVector"]
    else:
        return None
    fixed = all(isinstance(v, Constant) for k, v in enumerate(node.inputs) if k not in moved)
    return moved if fixed else None


def move(node: Any, fold: PartialEvaluator, arrays: dict[int, Any]) -> list[Any]:
    """Run such a step on other whole numbers, such as positions, in place of those inputs."""
    arguments = [arrays.get(k, fold.example(v)) for k, v in enumerate(node.inputs)]
    if type(node.op).__name__ == "MakeVector":
        return [np.array(arguments, dtype=np.int64)]
    # A step casts its result to its own type, which for booleans would lose the positions.
    retyped = [
        pt.TensorType("int64", v.type.shape)() if k in arrays else v
        for k, v in enumerate(node.inputs)
    ]
    node = node.op.make_node(*retyped)
    return [np.asarray(result, np.int64) for result in run_node(node, arguments)]


def incremented_places(node: Apply, fold: PartialEvaluator, positions: Array) -> Array:
    """For a step `x[indices] += y`, what `x[indices]` is when x holds these positions."""
    indices = [fold.example(index) for index in node.inputs[2:]]
    # PyTensor 2 passes advanced indices as they are, and keeps the layout of others in the op.
    if getattr(node.op, "idx_list", None):
        indices = indices_from_subtensor(indices, node.op.idx_list)
    return positions[tuple(indices)]


def is_product(node: Any) -> bool:
    """Whether this step is a product of vectors or matrices."""
    return isinstance(getattr(node.op, "core_op", node.op), Dot)


def is_solve(node: Any) -> bool:
    """Whether this step solves a linear system, whose matrix is its first input."""
    return type(getattr(node.op, "core_op", node.op)).__name__ in _SOLVES


def is_accumulation(node: Any) -> bool:
    """Whether this step is a cumulative sum, or adds to fixed places of an array."""
    if isinstance(node.op, CumOp):
        return node.op.mode == "add"
    fixed = all(isinstance(v, Constant) for v in node.inputs[2:])
    adds_repeats = not getattr(node.op, "ignore_duplicates", False)
    return type(node.op).__name__ in _UPDATES and fixed and adds_repeats


def fixed_exponent(node: Any) -> float | None:
    """The exponent of a step that raises every element to one known power."""
    scalar = getattr(node.op, "scalar_op", None)
    if isinstance(scalar, ps.Pow) and isinstance(exponent := node.inputs[1], Constant):
        return float(exponent.data.flat[0]) if np.ptp(exponent.data) == 0 else None
    return {ps.Sqr: 2.0, ps.Sqrt: 0.5, ps.Reciprocal: -1.0}.get(type(scalar))


def degrees(
    outputs: Sequence[Tensor], inputs: Iterable[Tensor], fold: PartialEvaluator
) -> dict[Tensor, int]:
    """The degree in `inputs` of each step that depends on them."""
    result = dict.fromkeys(inputs, 1)
    for node in toposort(outputs):
        if any(given := [result.get(v, 0) for v in node.inputs]):
            degree = NONLINEAR if node.outputs[0] in fold.ragged else _degree(node, given)
            result |= dict.fromkeys(node.outputs, min(degree, NONLINEAR))
    return result


def _degree(node: Any, given: list[int]) -> int:
    if isinstance(node.op, Elemwise):
        scalar = node.op.scalar_op
        if isinstance(scalar, ps.Mul):
            return sum(given)
        if (exponent := fixed_exponent(node)) in (1, 2):
            return int(exponent) * given[0]
        linear = (
            isinstance(scalar, ps.Add | ps.Sub | ps.Neg)
            or (isinstance(scalar, ps.Cast) and node.outputs[0].dtype == "float64")
            or (isinstance(scalar, ps.TrueDiv) and not given[1])
            or (isinstance(scalar, ps.Switch) and not given[0])
        )
    elif is_product(node):
        return sum(given)
    elif is_solve(node):
        linear = not given[0]
    else:
        linear = isinstance(node.op, Sum) or is_accumulation(node) or bool(moved_inputs(node))
    return max(given) if linear else NONLINEAR


def linear_predictor(term: Tensor, degree: dict[Tensor, int]) -> Tensor | None:
    """The one affine step through which a term depends on the inputs, if there is just one."""
    found = set()
    for node in toposort([term]):
        if degree.get(node.outputs[0], 0) > 1:
            found |= {_before_elementwise(v, degree) for v in node.inputs if degree.get(v) == 1}
    return found.pop() if len(found) == 1 else None


def _before_elementwise(variable: Tensor, degree: dict[Tensor, int]) -> Tensor:
    while variable.owner and isinstance(variable.owner.op, Elemwise | DimShuffle):
        first, *others = (v for v in variable.owner.inputs if v in degree)
        if others:
            break
        variable = first
    return variable
