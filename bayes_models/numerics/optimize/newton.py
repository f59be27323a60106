"""Damped Newton ascent on one function of several variables.

The caller supplies the function, its Newton step and what it means to take a step, as an
`Iterate`. So the step may use an expected curvature, respect a bound or move on a simplex, and the
last iterate keeps any factorisation that the caller needs afterwards.
"""

from dataclasses import dataclass
from typing import Generic, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from ...arrays import Array

#: So many halvings shorten a step to a billionth. If that still goes downhill, noise is the cause.
_MOST_HALVINGS = 30


class NewtonStep(NamedTuple):
    """The change to try first, and the squared Newton decrement gᵀ H⁻¹ g.

    The decrement is twice the rise that the quadratic approximation predicts. For a log density,
    it is also the squared distance to the mode, in sds. `change` may be shorter than H⁻¹ g.
    """

    change: Array
    decrement: float


class Iterate(Protocol):
    """A point of the search, with the function's `value` there."""

    @property
    def value(self) -> float: ...
    def newton_step(self) -> NewtonStep: ...
    def moved(self, change: Array) -> Self: ...


IterateT = TypeVar("IterateT", bound=Iterate)


@dataclass(frozen=True)
class NewtonResult(Generic[IterateT]):
    """The last iterate, and the last decrement that was computed."""

    iterate: IterateT
    decrement: float
    converged: bool


def damped_newton(
    start: IterateT,
    *,
    tolerance: float,
    most_steps: int,
    last_step_below: float = 0.0,
    noise_below: float = 0.0,
) -> NewtonResult[IterateT]:
    """Take Newton steps, each halved until the value does not fall, up to a local maximum.

    The search has converged once the decrement is under `tolerance`. Two further limits on the
    decrement suit a function whose derivatives are more precise than a comparison of its values:

    - Under `last_step_below`, the whole step is taken untested, and is the last.
    - Under `noise_below`, a fall in the value is put down to noise. That whole step is the last.
    """
    here = start
    decrement = np.inf
    for _ in range(most_steps):
        change, decrement = here.newton_step()
        if decrement < tolerance:
            return NewtonResult(here, decrement, converged=True)
        trial = here.moved(change)
        fell_by_noise = decrement < noise_below and trial.value < here.value
        if decrement < last_step_below or fell_by_noise:
            return NewtonResult(trial, decrement, converged=True)
        for _ in range(_MOST_HALVINGS):
            if trial.value >= here.value:
                break
            change = change / 2
            trial = here.moved(change)
        if not np.isfinite(trial.value):
            break
        # Even a shortest step that fell is taken, since the noise is different at the new point.
        here = trial
    return NewtonResult(here, decrement, converged=False)
