"""Non-centring for Beta and Gamma variables.

Neither is a location-scale family, so it is done in the sampler's transform. The variable keeps
its textbook distribution, and the transform reads only that distribution's own parameters.
"""

import pytensor.tensor as pt
from pymc.logprob.transforms import Transform

from ...graph.tensors import Tensor


class NonCentredBeta(Transform):
    """The logit, standardised by its approximate prior mean and sd."""

    name = "standardised"

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        centre, scale = self._location_and_scale(*inputs[-2:])
        return (pt.log(value) - pt.log1p(-value) - centre) / scale

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        centre, scale = self._location_and_scale(*inputs[-2:])
        return pt.sigmoid(centre + scale * value)

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        centre, scale = self._location_and_scale(*inputs[-2:])
        logit = centre + scale * value
        return pt.log(scale) - pt.softplus(logit) - pt.softplus(-logit)

    def _location_and_scale(self, alpha: Tensor, beta: Tensor) -> tuple[Tensor, Tensor]:
        # The logit's variance is about 1 / alpha + 1 / beta. Adding one to each keeps the scale
        # bounded under a vague prior, where the data sets the posterior's width.
        return pt.log(alpha / beta), pt.sqrt(1 / (alpha + 1) + 1 / (beta + 1))


class NonCentredGamma(Transform):
    """log(value / mean) · √(shape + 1). PyMC passes the shape and the scale, not the rate."""

    name = "standardised"

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        shape, scale = inputs[-2:]
        return pt.log(value / (shape * scale)) * pt.sqrt(shape + 1)

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        shape, scale = inputs[-2:]
        return shape * scale * pt.exp(value / pt.sqrt(shape + 1))

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        shape, scale = inputs[-2:]
        return pt.log(shape * scale) + value / pt.sqrt(shape + 1) - pt.log1p(shape) / 2
