"""The posterior of a PyMC model with up to three parameters, by quadrature of its log density."""

import numpy as np
import pymc as pm

from ..distributions import Posterior
from ..errors import ImproperPosteriorError, NoReferenceError, NumericalError
from ..graph.evaluate.compilation import python_mode
from ..graph.joint_density import joint_density
from ..graph.provenance import require_tensor_model
from ..numerics.optimize.modes import find_modes
from ..numerics.quadrature.grid import THOROUGH
from ..numerics.quadrature.log_density import quadrature_method
from .budget import Budget
from .coordinates import Coordinates
from .evidence import log_evidence
from .grids import by_quadrature
from .integrand import Integrand
from .marginal_density import marginal_density
from .marginals import labelled
from .refusals import advice, as_refusal, diagnosed, require_complete_data
from .search import search
from .structure import Structure


def quadrature_posterior(model: pm.Model) -> Posterior:
    """The posterior of any model with one to three continuous parameters, by quadrature.

        p(θ | y) = p(θ, y) / ∫ p(θ, y) dθ

    It comes from the model's log density, so it can judge a sampler but not the model. It cannot
    see a mode far outside the prior's range, or a feature narrower than about 0.001 sd along one
    parameter.

    Parameters
    ----------
    model
        A PyMC model whose parameters have fixed bounds, or lie on a simplex.

    Returns
    -------
    Posterior
        Of the model's free variables. Its `method` states the estimated error.

    Raises
    ------
    ImproperPosteriorError
        If the posterior is shown to have infinite mass.
    NoReferenceError
        If the model has other parameters.
    NumericalError
        If the posterior cannot be resolved, or its modes cannot all be found.

    Examples
    --------
    >>> with pm.Model() as model:
    ...     _ = pm.Binomial("y", 10, pm.Beta("p", 1, 1), observed=2)
    >>> print(quadrature_posterior(model)["p"].mean().round(6))
    0.25
    """
    require_tensor_model(model, "Quadrature")
    if model.discrete_value_vars:
        raise NoReferenceError(
            f"Quadrature needs continuous parameters, and {model.discrete_value_vars[0]} is "
            "discrete. `reference_posterior` can sum it out."
        )
    budget = Budget(np.inf)
    with python_mode(), as_refusal():
        density = joint_density(model, budget.reserve)
        require_complete_data(density)
        coordinates = Coordinates(density, list(density.inputs))
        _require_few_and_fixed(coordinates)
        marginal = marginal_density(density, Structure(continuous=coordinates.names))
    try:
        with as_refusal():
            integrand = Integrand(marginal, coordinates, budget)
            searched = search(integrand, find_modes, most_starts=1000, reach=8)
            found = by_quadrature(searched, THOROUGH)
    except NumericalError as failure:
        cause = diagnosed(failure, density, marginal)
        kind = (
            ImproperPosteriorError if isinstance(cause, ImproperPosteriorError) else NumericalError
        )
        raise kind(" ".join([str(cause), *advice(density, [cause])])) from failure
    error = found.error + searched.error
    return Posterior(
        {name: labelled(density, name, marginal) for name, marginal in found.marginals.items()},
        [found.factor],
        log_evidence=log_evidence(model, density, found.log_normalizer),
        method=quadrature_method(error),
        error=error,
    )


def _require_few_and_fixed(coordinates: Coordinates) -> None:
    for name in coordinates.others:
        transform = coordinates.density.model.rvs_to_transforms[coordinates.density.model[name]]
        raise NoReferenceError(
            f"Quadrature needs fixed bounds or a simplex, and {name} has another constraint "
            f"({transform.name}), or bounds that depend on a parameter. Try `reference_posterior`."
        )
    if not 1 <= coordinates.size <= 3:
        raise NoReferenceError(
            f"Quadrature covers one to three parameters, and this model has {coordinates.size}. "
            "Try `reference_posterior`, or check the sampler with `sbc`."
        )
