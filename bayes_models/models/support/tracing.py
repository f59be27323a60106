"""Applies a function that was written for NumPy arrays to a PyTensor variable."""

from collections.abc import Callable, Mapping, Sequence
from typing import NoReturn

import numpy as np
import pytensor.tensor as pt
from numpy.lib.mixins import NDArrayOperatorsMixin

from ...errors import InputError
from ...graph.tensors import Tensor
from ...inputs.family import Formula

#: The functions of NumPy and SciPy that PyTensor names differently, or lacks.
_RENAMED: dict[str, Callable[..., Tensor]] = {
    "absolute": pt.abs,
    "bitwise_and": pt.and_,
    "bitwise_or": pt.or_,
    "divide": pt.true_div,
    "equal": pt.eq,
    "greater": pt.gt,
    "greater_equal": pt.ge,
    "less": pt.lt,
    "less_equal": pt.le,
    "log_expit": lambda x: -pt.softplus(-x),
    "loggamma": pt.gammaln,
    "multiply": pt.mul,
    "negative": pt.neg,
    "not_equal": pt.neq,
    "positive": pt.identity,
    "remainder": pt.mod,
    "subtract": pt.sub,
    "xlogy": lambda x, y: pt.switch(pt.eq(x, 0), 0, x * pt.log(y)),
}


class _Traced(NDArrayOperatorsMixin):
    """Stands in for an array, and answers each NumPy function with PyTensor's of that name."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *arguments: object) -> "_Traced":
        return _apply(ufunc.__name__, arguments) if method == "__call__" else NotImplemented

    def __array_function__(
        self,
        function: Callable[..., object],
        types: object,
        arguments: Sequence[object],
        options: Mapping[str, object],
    ) -> "_Traced":
        return NotImplemented if options else _apply(function.__name__, arguments)

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("it needs the numbers themselves")

    __bool__ = __array__


def symbolic(formula: Formula, x: Tensor) -> Tensor:
    """The formula's graph at `x`."""
    try:
        result = formula.function(x if formula.takes_tensors else _Traced(x))
        # A formula that gives a constant must still have the shape of x.
        return _tensor(result) + 0 * x
    except (TypeError, AttributeError) as error:
        raise InputError(
            f"`{formula.name}` cannot be differentiated: {error}. Write it with arithmetic and "
            "the elementwise functions of NumPy and `scipy.special`, or with `pm.math` alone."
        ) from None


def _apply(name: str, arguments: Sequence[object]) -> _Traced:
    function = _RENAMED.get(name) or getattr(pt, name, None)
    if function is None:
        raise TypeError(f"PyTensor has no `{name}`")
    return _Traced(function(*map(_tensor, arguments)))


def _tensor(value: object) -> Tensor:
    if isinstance(value, _Traced):
        return value.tensor
    return value if hasattr(value, "owner") else pt.constant(value, dtype="float64")
