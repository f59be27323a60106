"""Jeffreys' prior for a likelihood of the user's own."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

from .. import inputs
from ..arrays import Array, DataLike
from ..distributions.tabulated.unnormalized import read_support
from ..errors import InputError
from ..graph.evaluate.compilation import python_mode
from ..graph.tensors import Tensor
from ..numerics.quadrature.piecewise_chebyshev import InterpolationError, fit_piecewise
from .support import priors
from .support.fisher_information import FisherInformation


def jeffreys_prior(
    name: str,
    likelihood: Callable[[Tensor], Tensor],
    *,
    support: DataLike,
    start: float | None = None,
    **kwargs: Any,
) -> Tensor:
    """A variable of the current model, with Jeffreys' prior for this likelihood.

        density(theta) = √I(theta),  I(theta) = E[(d log likelihood / d theta)²]

    The density is not normalised and is often improper, so it has no prior draws. That the
    posterior is proper is yours to check.

    Parameters
    ----------
    name
        The variable's name.
    likelihood
        Maps the parameter to the `.dist` of one observation, or of up to 100 independent ones.
    support
        The parameter's range, `(lower, upper)`, with -inf or inf for an open end.
    start
        Where sampling begins.
    **kwargs
        For the variable, such as `dims` or `shape`.

    Returns
    -------
    TensorVariable
        The new free variable.

    Raises
    ------
    ValueError
        If the information cannot be found over all of `support`. The message says where it can.

    References
    ----------
    H. Jeffreys (1946), An invariant form for the prior probability in estimation problems,
    Proceedings of the Royal Society A 186, 453-461.

    Examples
    --------
    >>> with pm.Model():
    ...     lam = jeffreys_prior("lam", pm.Poisson.dist, support=(0, np.inf))
    ...     counts = pm.Poisson("counts", lam, observed=[3, 0, 5])
    >>> round(float(np.exp(pm.logp(lam, 4.0).eval())), 8)  # 1 / √4
    0.5
    """
    bounds = read_support(support)
    start = float(bounds.forward(np.zeros(()))) if start is None else inputs.finite("start", start)
    if not bounds.lower < start < bounds.upper:
        raise InputError(f"`start` must lie inside `support`, but it is {start:g}.")
    pm.modelcontext(None)
    # By default PyTensor takes the logarithm of a constant such as 3 in single precision.
    with python_mode(), pytensor.config.change_flags(cast_policy="numpy+floatX"):
        information = FisherInformation(likelihood)

        def log_density(theta: Array) -> Array:
            with np.errstate(divide="ignore"):
                return np.log(information(theta)) / 2

        try:
            table = fit_piecewise(log_density, bounds)
        except InterpolationError as error:
            raise InputError(_refusal(name, error.known)) from None
    return priors.with_density(
        "Jeffreys", name, bounds, lambda value: table.at(value, pt), start=start, **kwargs
    )


def _refusal(name: str, known: Array | None) -> str:
    if known is None:
        return (
            f"The Fisher information about `{name}` could not be found at any value. It does not "
            "exist if the observations' range depends on the parameter, as in Uniform(0, theta), "
            "and it needs a normalised, differentiable likelihood that is valid on `support`."
        )
    return (
        f"The Fisher information about `{name}` could be followed only from {known[0]:.3g} to "
        f"{known[1]:.3g}. Elsewhere the likelihood is invalid, not smooth, uninformative or beyond "
        "double precision. Give a `support` well inside that range, or another parameterisation."
    )
