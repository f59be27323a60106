"""Finds the posterior that a model or its draws are judged against."""

import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd

from ..distributions import Conditional, Posterior, Variable
from ..distributions.adapters import adapted
from ..errors import InputError

if TYPE_CHECKING:
    import pymc as pm

#: A `Posterior`, a model, or a dict from variable name to a continuous SciPy frozen distribution.
Reference: TypeAlias = "Mapping[str, Any] | pm.Model"


def exact_posterior(model: "pm.Model") -> Posterior:
    """The exact posterior of a factory's model, given the data that it holds now.

    Raises
    ------
    ValueError
        If no factory built the model, if its density was changed afterwards, or if `pm.set_data`
        gave it data that its factory would refuse.

    Examples
    --------
    >>> import bayes_models as bm, pymc as pm
    >>> model = bm.beta_binomial(2, 10)
    >>> pm.set_data({"successes": 7}, model=model)
    >>> exact_posterior(model)["p"].args
    (8.0, 4.0)
    """
    from ..graph.provenance import provenance_of

    return provenance_of(model).exact_posterior(model)


def is_model(value: object) -> bool:
    """Whether this is a PyMC model. None can exist before PyMC is loaded, so it is not loaded."""
    return "pymc" in sys.modules and isinstance(value, sys.modules["pymc"].Model)


def as_posterior(reference: Reference, var_names: list[str] | None = None) -> Posterior:
    """A `Posterior` as it is, a model's with these variables, or one made of a dict's marginals.

    Marginals do not say how they depend on each other, so with more than one component the
    result has no chain of conditionals.
    """
    if isinstance(reference, Posterior):
        return reference
    if is_model(reference):
        from .automatic import reference_posterior

        return reference_posterior(reference, var_names=var_names)
    if not isinstance(reference, Mapping) or not reference:
        raise InputError(
            "`reference` must be a Posterior, such as `bayes_models.exact` returns, a model, or a "
            "dict from variable name to SciPy distribution, but it is a "
            f"{type(reference).__name__}."
        )
    variables = {}
    for name, given in reference.items():
        marginal = adapted(f"The reference for {name!r}", given)
        if not all(hasattr(marginal, method) for method in ("cdf", "ppf", "logpdf", "support")):
            raise InputError(
                f"The reference for {name!r} must be a continuous SciPy frozen distribution, "
                f"such as `stats.beta(3, 9)`, but it is a {type(marginal).__name__}."
            )
        median = marginal.median()
        if not np.all(np.isfinite(median)):
            raise InputError(f"The reference for {name!r} has invalid parameters.")
        variables[name] = Variable(marginal, tuple(map(pd.RangeIndex, np.shape(median))))
    single = sum(np.prod(variable.shape) for variable in variables.values()) == 1
    factors = [Conditional(k, v.marginal, shape=v.shape) for k, v in variables.items() if single]
    return Posterior(variables, factors, log_evidence=None, method="given marginals")
