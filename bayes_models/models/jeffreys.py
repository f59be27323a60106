"""Jeffreys' prior for a likelihood of the user's own."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

from ..arrays import Array, DataLike
from ..distributions.unnormalized import read_support
from ..errors import InputError
from ..graph import priors
from ..graph.compilation import python_mode
from ..graph.containers import Tensor
from ..graph.fisher_information import Information
from ..numerics.piecewise_chebyshev import InterpolationError, fit_piecewise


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

    Raises
    ------
    ValueError
        If the information cannot be found over all of `support`. The message says where it can.

    Examples
    --------
    >>> with pm.Model():
    ...     lam = jeffreys_prior("lam", pm.Poisson.dist, support=(0, np.inf))
    ...     counts = pm.Poisson("counts", lam, observed=[3, 0, 5])
    >>> round(float(np.exp(pm.logp(lam, 4.0).eval())), 8)  # 1 / √4
    0.5
    """
    bounds = read_support(support)
    first = priors.starting_value(bounds, start)
    pm.modelcontext(None)
    # By default PyTensor takes the logarithm of a constant such as 3 in single precision.
    with python_mode(), pytensor.config.change_flags(cast_policy="numpy+floatX"):
        information = Information(likelihood)

        def log_density(theta: Array) -> Array:
            with np.errstate(divide="ignore"):
                return np.log(information(theta)) / 2

        try:
            table = fit_piecewise(log_density, bounds)
        except InterpolationError as error:
            raise InputError(_refusal(name, error.known)) from None
    return priors.within(name, bounds, lambda value: table.at(value, pt), start=first, **kwargs)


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
