"""A prior's parameters: checked constants or, in a factory given `name=`, random variables.

Constants become float64 arrays, because PyTensor would hold the Python float 2.5 in single
precision. They are not `pm.Data`, because posterior predictive sampling redraws from its prior any
variable that depends on a container which it cannot find, unchanged, beside the draws.
"""

from typing import Annotated, Any, TypeAlias

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from ... import inputs
from ...arrays import DataLike
from ...graph.evaluate.compilation import PYTHON
from ...graph.tensors import Tensor

#: A number or an array, as the factory's docstring says, or with `name=` a PyTensor variable.
Parameter: TypeAlias = Annotated[Any, "may be random"]


def is_random(value: object) -> bool:
    return isinstance(value, Variable)


def positive(**parameters: Parameter) -> list[Tensor]:
    """Each of these, checked to be one number above zero."""
    return [random_or(v, inputs.positive(name, stand_in(v))) for name, v in parameters.items()]


def real(**parameters: Parameter) -> list[Tensor]:
    """Each of these, checked to be one finite number."""
    return [random_or(v, inputs.finite(name, stand_in(v))) for name, v in parameters.items()]


def stand_in(value: Parameter) -> DataLike:
    """A constant itself. For a random variable, valid numbers of its shape, to check that shape."""
    if not is_random(value):
        return value
    shape = tuple(value.shape.eval(mode=PYTHON)) if value.ndim else ()
    # The identity is a valid covariance, and equal shares are valid weights, means and scales.
    return np.eye(*shape) if value.ndim == 2 else np.full(shape, 1 / np.prod(shape))


def random_or(value: Parameter, checked: DataLike) -> Tensor:
    """A random variable itself, and otherwise the checked constant."""
    return value if is_random(value) else np.asarray(checked, dtype=float)


def covariance(name: str, value: Parameter, data: inputs.Values) -> Tensor:
    """A covariance matrix for the columns of `data`. A number or a vector gives its diagonal."""
    matrix = random_or(value, inputs.covariance(name, stand_in(value), data))
    return matrix if matrix.ndim == 2 else matrix * pt.eye(data.array.shape[1])
