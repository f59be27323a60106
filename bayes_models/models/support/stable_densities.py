"""Beta and Gamma variables whose log density keeps its digits however narrow they get.

The textbook formulas subtract terms as large as the shape. As the spread between groups nears zero
the shape passes 1e14, the rounding error makes false peaks, and NUTS sticks in them.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters

from ...graph.tensors import Tensor

#: Past this shape, the first term that Stirling's series below leaves out, 1 / (1260 a⁵), is under
#: 1e-13. That is about what rounding costs the direct formula there.
_STIRLING_FROM = 100


class _GammaRV(type(pm.Gamma.rv_op)):  # type: ignore[misc]
    """PyMC finds a log density by the class of the op, so a new density needs a new class."""


class _BetaRV(type(pm.Beta.rv_op)):  # type: ignore[misc]
    """The class to which `StableBeta`'s log density is attached."""


class StableGamma(pm.Gamma):
    rv_op = _GammaRV()

    def logp(value: Tensor, shape: Tensor, scale: Tensor) -> Tensor:
        log_ratio = pt.log(value) - pt.log(shape * scale)
        density = _log_kernel(shape, log_ratio) + _log_peak(shape) - pt.log(value)
        return check_parameters(pt.switch(value > 0, density, -np.inf), shape > 0, scale > 0)


class StableBeta(pm.Beta):
    rv_op = _BetaRV()

    def logp(value: Tensor, alpha: Tensor, beta: Tensor) -> Tensor:
        # Each of x and 1 − x has a Gamma's terms. The kernels' linear parts add up to zero.
        logs = pt.log(value), pt.log1p(-value)
        total = alpha + beta
        density = -_log_peak(total)
        for shape, log in zip((alpha, beta), logs, strict=True):
            density += _log_kernel(shape, log - pt.log(shape / total)) + _log_peak(shape) - log
        inside = (value > 0) & (value < 1)
        return check_parameters(pt.switch(inside, density, -np.inf), alpha > 0, beta > 0)


def _log_kernel(shape: Tensor, log_ratio: Tensor) -> Tensor:
    """a (log r − r + 1): the log density of log r, less its peak, for r ~ Gamma(a, rate a)."""
    return shape * (log_ratio - pt.expm1(log_ratio))


def _log_peak(shape: Tensor) -> Tensor:
    """a log a − a − log Γ(a), the peak that `_log_kernel` leaves out."""
    series = pt.log(shape / (2 * np.pi)) / 2 - (1 - 1 / (30 * shape**2)) / (12 * shape)
    direct = shape * pt.log(shape) - shape - pt.gammaln(shape)
    return pt.switch(shape > _STIRLING_FROM, series, direct)
