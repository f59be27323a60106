"""The names of PyTensor's types, for annotations, and small questions about its variables."""

from typing import TypeAlias

from pytensor.graph.basic import Apply, Variable
from pytensor.graph.op import Op
from pytensor.scalar import ScalarOp
from pytensor.tensor.variable import TensorVariable

from ..arrays import Array

#: A symbolic array: a random variable, an input, or any step of a graph.
Tensor: TypeAlias = TensorVariable
#: What `pt.as_tensor` takes.
TensorLike: TypeAlias = Tensor | Array | float


def is_float(variable: Variable) -> bool:
    """Whether a variable holds floats. A slice or a random generator has no dtype, and does not."""
    return getattr(variable, "dtype", "").startswith("float")


def scalar_op_of(node: Apply) -> ScalarOp | None:
    """The function of numbers that an elementwise step applies, or that a reduction repeats."""
    return getattr(node.op, "scalar_op", None)


def core_op_of(node: Apply) -> Op:
    """A step's operation or, for a `Blockwise`, the one that it applies along the leading axes."""
    return getattr(node.op, "core_op", node.op)
