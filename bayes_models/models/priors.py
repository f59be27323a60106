"""Improper priors as distributions, so that their variables stay ordinary free variables.

`start` only says where sampling begins; from 0, NUTS may never reach data near 1e9.
"""

import pymc as pm
import pytensor.tensor as pt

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


def _flat_logp(value: Tensor, start: Tensor) -> Tensor:
    return pt.zeros_like(value)


def _power_logp(value: Tensor, start: Tensor, power: Tensor) -> Tensor:
    return pt.switch(value > 0, power * pt.log(value), -float("inf"))


def _at_start(rv: Tensor, size: Tensor, start: Tensor, *_: Tensor) -> Tensor:
    return start
