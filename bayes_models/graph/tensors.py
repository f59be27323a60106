"""The names of PyTensor's types, for annotations."""

from typing import TypeAlias

from pytensor.tensor.variable import TensorVariable

#: A symbolic array: a random variable, an input, or any step of a graph.
Tensor: TypeAlias = TensorVariable
