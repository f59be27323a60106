"""A model's log density as a function of one flat, unconstrained vector."""

import threading
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.replace import graph_replace

from ..arrays import Array
from ..errors import InputError
from .evaluate.batching import BatchFunction
from .evaluate.compilation import python_mode, reproducible_numba
from .evaluate.folding import PartialEvaluator
from .tensors import Tensor


class UnconstrainedDensity:
    """The vector holds PyMC's value variables in turn. Nothing is compiled before it is needed."""

    @python_mode()
    def __init__(self, model: pm.Model, mode: str = "NUMBA") -> None:
        if model.discrete_value_vars or not model.free_RVs:
            raise InputError("A target needs parameters that are all continuous, and at least one.")
        self._model = model
        self._mode = mode
        self._lock = threading.Lock()
        self._point = model.initial_point(0)
        self.start = np.concatenate(
            [self._point[v.name].ravel() for v in model.value_vars], dtype=float
        )

    def __call__(self, x: Array) -> tuple[float, Array]:
        """The log density, with the log-Jacobian, and its gradient. What is undefined is −inf."""
        function = self.function
        # A compiled function has one set of buffers.
        with self._lock:
            try:
                logp, gradient = function(x)
            except (np.linalg.LinAlgError, ZeroDivisionError):
                return -np.inf, np.zeros(len(x))
            # NaN fails this comparison too.
            value = float(logp) if logp < np.inf else -np.inf
            return value, np.array(gradient, dtype=float)

    @cached_property
    def function(self) -> Callable[[Array], list[Array]]:
        """The compiled log density and gradient."""
        with reproducible_numba():
            [logp], x = self._of_vector([self._model.logp()])
            logp = pm.pytensorf.rewrite_pregrad(logp)
            function = pm.pytensorf.compile([x], [logp, pt.grad(logp, x)], mode=self._mode)
            function.trust_input = True
            # Numba compiles at the first call.
            function(self.start.copy())
        return function

    @python_mode()
    def constrainer(self, names: Sequence[str]) -> BatchFunction:
        """A batch function from vectors to these variables."""
        model = self._model
        outputs, x = self._of_vector(model.replace_rvs_by_values([model[name] for name in names]))
        return PartialEvaluator({x: self.start}).function([x], outputs)

    def _of_vector(self, graphs: Sequence[Tensor]) -> tuple[list[Tensor], Tensor]:
        """Graphs of the value variables as graphs of one new vector, and that vector."""
        x = pt.tensor("x", dtype="float64", shape=self.start.shape)
        parts = {}
        end = 0
        for variable in self._model.value_vars:
            value = self._point[variable.name]
            part = x[end : end + value.size].reshape(value.shape)
            end += value.size
            parts[variable] = variable.type.filter_variable(part.astype(variable.dtype))
        return graph_replace(list(graphs), parts, strict=False), x
