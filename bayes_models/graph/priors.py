"""Priors that PyMC lacks, as distributions, so that their variables stay ordinary free variables.

`start` only says where sampling begins; from 0, NUTS may never reach data near 1e9.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from .. import inputs
from ..errors import InputError
from ..numerics.transforms import Bounded
from .containers import Tensor, fixed


def flat(name: str, *, start: float) -> Tensor:
    """A density ∝ 1 on the whole line."""
    return pm.CustomDist(name, fixed(start), logp=_flat_logp, support_point=_at_start)


def power_law(name: str, *, power: float, start: float) -> Tensor:
    """A density ∝ value**power on the positive numbers."""
    return pm.CustomDist(
        name,
        fixed(start),
        fixed(power),
        logp=_power_logp,
        support_point=_at_start,
        default_transform=pm.distributions.transforms.log,
    )


def within(
    name: str,
    bounds: Bounded,
    log_density: Callable[[Tensor], Tensor],
    *,
    start: float,
    draw: Callable[..., Any] | None = None,
    **kwargs: Any,
) -> Tensor:
    """Any density between two bounds. `draw(size, rng)` gives its draws, if it is proper."""

    def logp(value: Tensor, start: Tensor) -> Tensor:
        inside = (value > fixed(bounds.lower)) & (value < fixed(bounds.upper))
        return pt.switch(inside, log_density(pt.switch(inside, value, start)), -np.inf)

    if draw is not None:
        kwargs["random"] = lambda start, rng, size: draw(size, rng)
    lower, upper = (np.array(b) if np.isfinite(b) else None for b in (bounds.lower, bounds.upper))
    if lower is not None or upper is not None:
        kwargs["default_transform"] = pm.distributions.transforms.Interval(lower, upper)
    return pm.CustomDist(name, fixed(start), logp=logp, support_point=_at_start, **kwargs)


def starting_value(bounds: Bounded, start: float | None) -> float:
    """A user's `start`, checked, or else the middle of the range."""
    if start is None:
        return float(bounds.value(np.zeros(())))
    if not bounds.lower < (value := inputs.finite("start", start)) < bounds.upper:
        raise InputError(f"`start` must lie inside `support`, but it is {value:g}.")
    return value


def _flat_logp(value: Tensor, start: Tensor) -> Tensor:
    return pt.zeros_like(value)


def _power_logp(value: Tensor, start: Tensor, power: Tensor) -> Tensor:
    return pt.switch(value > 0, power * pt.log(value), -float("inf"))


def _at_start(rv: Tensor, size: Tensor, start: Tensor, *_: Tensor) -> Tensor:
    return pt.full(size, start) if rv.ndim else start
