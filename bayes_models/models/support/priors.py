"""Priors that PyMC lacks, or has without a place to start sampling from.

`start` only says where sampling begins; from 0, NUTS may never reach data near 1e9. PyMC's own
`initval=` would break `model.copy()`.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import transforms

from ...arrays import Array, Shape
from ...graph.tensors import Tensor
from ...numerics.transforms import Bounded


def Flat(name: str, *, start: float) -> Tensor:
    """A density ∝ 1 on the whole line."""
    return _custom("Flat", name, start=start, logp=pt.zeros_like)


def PowerLaw(name: str, power: float, *, start: float) -> Tensor:
    """A density ∝ value**power on the positive numbers."""
    exponent = np.array(float(power))
    return _custom(
        "PowerLaw", name, exponent, start=start, logp=_power_logp, default_transform=transforms.log
    )


def Pareto(name: str, alpha: Tensor, minimum: Tensor, *, start: Tensor) -> Tensor:
    """`pm.Pareto`, starting at `start` or at twice `minimum`, whichever is larger.

    `start` may follow the data, but is no parameter: PyMC would then redraw this variable from its
    prior when it predicts for new data. So a copy of the model starts where the original does.
    """
    return pm.CustomDist(
        name,
        alpha,
        minimum,
        logp=lambda value, alpha, minimum: pm.logp(pm.Pareto.dist(alpha, minimum), value),
        random=_pareto_draws,
        support_point=lambda rv, size, alpha, minimum: pt.maximum(start, 2 * minimum),
        default_transform=transforms.Interval(bounds_fn=lambda *inputs: (inputs[-1], None)),
        class_name="Pareto",
    )


def with_density(
    label: str,
    name: str,
    bounds: Bounded,
    log_density: Callable[[Tensor], Tensor],
    *,
    start: float,
    draw: Callable[..., Array] | None = None,
    **kwargs: object,
) -> Tensor:
    """Any density between two bounds, printed as `label`. `draw(size, rng)` draws a proper one."""
    lower, upper = np.array(bounds.lower), np.array(bounds.upper)

    def logp(value: Tensor) -> Tensor:
        inside = (value > lower) & (value < upper)
        # The density sees only legal values, since a NaN in either branch would spoil the gradient.
        legal = pt.switch(inside, value, np.array(start))
        return pt.switch(inside, log_density(legal), -np.inf)

    if draw is not None:
        kwargs["random"] = lambda rng, size: draw(size, rng)
    if np.isfinite(lower) or np.isfinite(upper):
        ends = (end if np.isfinite(end) else None for end in (lower, upper))
        kwargs["default_transform"] = transforms.Interval(*ends)
    return _custom(label, name, start=start, logp=logp, **kwargs)


def _custom(label: str, name: str, *parameters: Tensor, start: float, **kwargs: object) -> Tensor:
    support_point = partial(_at_start, np.array(float(start)))
    return pm.CustomDist(name, *parameters, support_point=support_point, class_name=label, **kwargs)


def _at_start(start: Array, rv: Tensor, size: Tensor, *parameters: Tensor) -> Tensor:
    return pt.full(size, start) if rv.ndim else pt.as_tensor(start)


def _power_logp(value: Tensor, power: Tensor) -> Tensor:
    return pt.switch(value > 0, power * pt.log(value), -np.inf)


def _pareto_draws(
    alpha: Array, minimum: Array, rng: np.random.Generator, size: Shape | None
) -> Array:
    return minimum * (1 + rng.pareto(alpha, size))
