"""The functions that define an exponential family, and its conjugate prior."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import Array, DataLike
from ..errors import InputError
from .values import Values, finite, read

Simulate = Callable[[Array, np.random.Generator], Array]
#: A user's function of an array, or of a PyTensor variable.
Elementwise = Callable[[Any], Any]


@dataclass(frozen=True)
class Formula:
    """A user's elementwise function, written for NumPy or for PyTensor, as one of arrays."""

    name: str
    function: Elementwise

    def __call__(self, x: Array) -> Array:
        x = np.asarray(x, dtype=float)
        with np.errstate(all="ignore"):
            values = self._compiled(x.ravel()) if self.takes_tensors else self.function(x.ravel())
        if np.shape(values) not in ((), (x.size,)):
            raise InputError(f"`{self.name}` must give one number for each number that it takes.")
        return np.broadcast_to(values, (x.size,)).astype(float).reshape(x.shape)

    @cached_property
    def takes_tensors(self) -> bool:
        try:
            with np.errstate(all="ignore"):
                return hasattr(self.function(np.array([0.25, 0.5])), "owner")
        except (TypeError, ValueError) as error:
            raise InputError(
                f"`{self.name}` must be a function that works on each number of an array, as "
                f"`np.log` does, but calling it failed: {error}."
            ) from None

    @cached_property
    def _compiled(self) -> Callable[[Array], Array]:
        import pytensor

        x = pytensor.tensor.dvector()
        mode = pytensor.compile.Mode("py", "stabilize")
        return pytensor.function([x], self.function(x), mode=mode, on_unused_input="ignore")


@dataclass(frozen=True)
class ExponentialFamily:
    """The density exp(log_base(x) + eta · statistic(x) − log_partition(eta))."""

    statistic: Formula
    log_partition: Formula
    log_base: Formula | None
    simulate: Simulate | None

    def totals(self, x: Values) -> tuple[float, float]:
        """The sums of the statistic and of the log base over data that the family allows."""
        sums = []
        for formula in (self.statistic, self.log_base):
            values = formula(x.array) if formula else np.zeros_like(x.array)
            rule = f"have a finite `{formula.name}`" if formula else ""
            x.require(np.isfinite(values), rule, "The family cannot give that value.")
            sums.append(float(values.sum()))
        return sums[0], sums[1]

    def draw(self, eta: Array, rng: np.random.Generator) -> Array:
        """An observation for each value of eta."""
        if self.simulate is None:
            raise NotImplementedError("Draws of observations need the family's `simulate`.")
        draws = np.asarray(self.simulate(eta, rng), dtype=float)
        if draws.shape != np.shape(eta):
            raise InputError("`simulate(eta, rng)` must give one observation for each eta.")
        return draws


def family(
    statistic: Elementwise,
    log_partition: Elementwise,
    log_base: Elementwise | None,
    simulate: Simulate | None,
) -> ExponentialFamily:
    """Name a family's functions, for the errors that they may cause."""
    if simulate is not None and not callable(simulate):
        raise InputError("`simulate` must be a function, `simulate(eta, rng)`.")
    base = None if log_base is None else Formula("log_base", log_base)
    return ExponentialFamily(
        Formula("statistic", statistic), Formula("log_partition", log_partition), base, simulate
    )


def pseudo_data(prior_total: DataLike, prior_count: DataLike) -> tuple[float, float]:
    """The prior's total of the statistic, and its number of observations."""
    count = read("prior_count", prior_count, ndim=(0,)).non_negative()
    return finite("prior_total", prior_total), float(count.array)
