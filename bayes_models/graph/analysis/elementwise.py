"""Proves that each element of a graph depends on at most one element of an input."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import toposort
from pytensor.tensor.elemwise import CAReduce, Elemwise

from ...arrays import Array
from ..evaluate.folding import PartialEvaluator
from ..tensors import Tensor
from .linearity import move, moved_inputs
from .random_variables import distribution_name

#: In place of a position, for an element that does not depend on the input, or on several.
NONE, SEVERAL = -1, -2


def source_positions(
    outputs: Sequence[Tensor], variable: Tensor, fold: PartialEvaluator
) -> list[Array]:
    """For each element of each output, the flat position in `variable` that it depends on."""
    known = {variable: np.arange(np.size(fold.example(variable))).reshape(fold.shape(variable))}

    def positions(step: Tensor) -> Array:
        return known[step] if step in known else np.full(fold.shape(step), NONE)

    for node in toposort(outputs):
        if any(v in known for v in node.inputs):
            found = None if node.outputs[0] in fold.ragged else _step(node, positions, known, fold)
            for k, output in enumerate(node.outputs):
                known[output] = np.full(fold.shape(output), SEVERAL) if found is None else found[k]
    return [*map(positions, outputs)]


def _step(
    node: Any, positions: Any, known: dict[Tensor, Array], fold: PartialEvaluator
) -> list[Array] | None:
    op, inputs = node.op, node.inputs
    if isinstance(op, Elemwise):
        return [_merged(np.stack(np.broadcast_arrays(*map(positions, inputs))), 0)]
    if isinstance(op, CAReduce):
        return [_merged(positions(inputs[0]), op.axis)]
    if moved := moved_inputs(node):
        return move(node, fold, {k: positions(inputs[k]) for k in moved})
    # A lookup such as `mu[z]`, by arrays of whole numbers along the first axes.
    arrays = all("int" in getattr(v, "dtype", "") for v in inputs[1:])
    sliced = any(isinstance(index, slice) for index in getattr(op, "idx_list", ()))
    lookup = type(op).__name__ in ("AdvancedSubtensor", "AdvancedSubtensor1")
    if not lookup or not arrays or sliced or inputs[0] in known:
        return None
    indices = _merged(np.stack(np.broadcast_arrays(*map(positions, inputs[1:]))), 0)
    shape = fold.shape(node.outputs[0])
    return [
        np.broadcast_to(indices.reshape(indices.shape + (1,) * (len(shape) - indices.ndim)), shape)
    ]


def _merged(positions: Array, axis: Any) -> Array:
    highest = positions.max(axis, keepdims=True, initial=NONE)
    agree = ((positions == highest) | (positions == NONE)).all(axis)
    return np.where(agree, highest.reshape(agree.shape), SEVERAL)


def finite_support(rv: Any, parameters: Sequence[Tensor], fold: PartialEvaluator) -> Array | None:
    """The values that a discrete variable can take, if they are fixed and finite."""
    name = distribution_name(rv)
    if name == "bernoulli":
        return np.arange(2)
    if name == "categorical":
        return np.arange(fold.shape(parameters[0])[-1])
    bounds = {"discrete_uniform": 2, "binomial": 1, "beta_binomial": 1}.get(name or "", 0)
    if not bounds or not all(isinstance(end, Constant) for end in parameters[:bounds]):
        return None
    lowest = parameters[0].data.min() if bounds == 2 else 0
    highest = parameters[bounds - 1].data.max()
    return np.arange(int(lowest), int(highest) + 1) if highest - lowest < 2**20 else None
