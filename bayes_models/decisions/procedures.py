"""Runs a user's estimator or rule on many data sets, and scores what it returns."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from .. import inputs
from ..arrays import Array, DataLike
from ..errors import InputError
from .hypotheses import in_null, read_null
from .losses import Loss, loss_function

#: From a data set to an estimate, an interval or a decision.
Rule: TypeAlias = Callable[[Array], object]


class Procedure:
    """An estimator, an interval or a test, with what its errors cost."""

    def __init__(
        self,
        name: str,
        function: Rule,
        loss: Loss,
        null: DataLike,
        costs: tuple[float, float],
        vectorized: bool,
    ) -> None:
        if not callable(function):
            raise InputError(f"`{name}` must be a function of the data, not {function!r:.60}.")
        costs = inputs.positive("cost_type_i", costs[0]), inputs.positive("cost_type_ii", costs[1])
        if null is None and costs != (1, 1):
            raise InputError("Costs apply to a test. Give `null`, the values that make up H=0.")
        if null is not None and loss != "squared":
            raise InputError("A test is scored by its costs. Leave `loss` out, or else `null`.")
        self.name = name
        self.function = function
        self.vectorized = vectorized
        self.null = None if null is None else read_null(null)
        self.loss = loss_function(loss)
        self.costs = costs
        self._known: dict[bytes, Array] = {}

    def results(self, data: Array, *, remember: bool) -> Array:
        """What it returns for each data set, along the first axis."""
        if self.vectorized:
            returned = self.function(data.copy())
            results = self._numbers(returned)
            if isinstance(returned, tuple):
                results = results.swapaxes(0, min(1, results.ndim - 1))
            if results.shape[:1] != data.shape[:1]:
                raise InputError(
                    f"With `vectorized=True`, `{self.name}` must return a result for each of the "
                    f"{len(data)} data sets along the first axis, not shape {results.shape}."
                )
            return results
        if not remember:
            return np.stack([self._numbers(self.function(x.copy())) for x in data])
        for x in data:
            if x.tobytes() not in self._known:
                self._known[x.tobytes()] = self._numbers(self.function(x.copy()))
        return np.stack([self._known[x.tobytes()] for x in data])

    def metrics(self, theta: Array, data: Array, *, remember: bool) -> dict[str, Array]:
        """Values to average over the data sets. `theta` has one row, or one for each of them.

        Estimates also give their errors, under `"bias"`.
        """
        results = self.results(data, remember=remember)
        shape = theta.shape[1:]
        is_interval = self.null is None and results.shape[1:] == (2, *shape)
        if results.shape[1:] != shape and not is_interval:
            raise InputError(
                f"`{self.name}` must return the parameter's shape, {shape}, or a pair "
                f"`(lower, upper)` of that shape, but it returns {results.shape[1:]}."
            )
        if is_interval:
            return self._of_intervals(theta, data, results)
        if self.null is not None:
            return self._of_decisions(in_null(theta, self.null), data, results)
        return self._of_estimates(theta, data, results)

    def _of_intervals(self, theta: Array, data: Array, results: Array) -> dict[str, Array]:
        lower, upper = results.swapaxes(0, 1)
        self._require(data, lower <= upper, "an interval whose ends are in order")
        covered = _flat((lower <= theta) & (theta <= upper)).mean(axis=1)
        width = _flat(upper - lower).mean(axis=1)
        return {"coverage": covered, "width": width, "risk": 1 - covered}

    def _of_decisions(self, true_null: Array, data: Array, results: Array) -> dict[str, Array]:
        self._require(data, (results >= 0) & (results <= 1), "0 or 1")
        type_i = _flat(results * true_null)
        type_ii = _flat((1 - results) * ~true_null)
        return {
            "prob_reject": _flat(results).mean(axis=1),
            "type_i": _rate(type_i, _flat(true_null)),
            "type_ii": _rate(type_ii, _flat(~true_null)),
            "risk": (self.costs[0] * type_i + self.costs[1] * type_ii).sum(axis=1),
        }

    def _of_estimates(self, theta: Array, data: Array, results: Array) -> dict[str, Array]:
        self._require(data, np.isfinite(results), "finite numbers")
        losses = self.loss(theta, results)
        self._require(data, np.isfinite(losses), "estimates whose `loss` is finite")
        return {"bias": _flat(results - theta), "risk": _flat(losses).sum(axis=1)}

    def _numbers(self, result: object) -> Array:
        try:
            return np.asarray(getattr(result, "decision", result), dtype=float)
        except (TypeError, ValueError):
            raise InputError(f"`{self.name}` must return numbers, not {result!r:.60}.") from None

    def _require(self, data: Array, ok: Array, wanted: str) -> None:
        bad = ~_flat(ok).all(axis=1)
        if bad.any():
            shown = np.array2string(data[bad.argmax()], threshold=8)
            raise InputError(
                f"`{self.name}` must return {wanted}, and for the data {shown} does not."
            )


def _rate(errors: Array, cases: Array) -> Array:
    """Each row's errors for each component that could have one, or NaN if none could."""
    return errors.sum(axis=1) / np.where(cases.any(axis=1), cases.sum(axis=1), np.nan)


def _flat(values: Array) -> Array:
    return values.reshape(len(values), -1)
