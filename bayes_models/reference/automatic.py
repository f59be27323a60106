"""`reference_posterior`: the posterior of any model, by the most accurate route that applies."""

from collections.abc import Iterable

import numpy as np
import pymc as pm

from .. import inputs, progress
from ..arrays import Seed
from ..distributions import Posterior
from ..distributions.draws.weighted import WeightedDraws
from ..distributions.posterior import selected
from ..errors import InputError
from ..graph.evaluate.compilation import python_mode
from ..graph.joint_density import joint_density
from ..graph.provenance import factory_posterior, require_model, require_tensor_model
from .budget import Budget
from .evidence import log_evidence
from .marginals import labelled
from .plan import best_route
from .refusals import as_refusal, require_complete_data
from .routes import Found


def reference_posterior(
    model: pm.Model,
    *,
    var_names: str | Iterable[str] | None = None,
    max_seconds: float = 300,
    random_seed: Seed = 0,
) -> Posterior:
    """The posterior of a PyMC model, without MCMC.

    Blocks x that the model's graph proves to be Gaussian, conjugate or discrete are integrated out:

        p(h | y) ∝ ∫ p(y, x, h) dx,    p(x | y) = ∫ p(x | h, y) p(h | y) dh

    Up to three parameters h are then integrated by quadrature, and up to about 30 by importance
    sampling, with a Laplace proposal for latent Gaussian variables. A factory's model gets its
    exact posterior. Any other answer comes from the model's own density, so it can judge a sampler,
    but cannot show that the model is the one you meant.

    Parameters
    ----------
    model
        A PyMC model. It is not changed, and later changes to its data do not reach the result.
    var_names
        The variables to keep, which may include `Deterministic`s. If it names only
        `Deterministic`s, they are added to the free variables.
    max_seconds
        When to give up. The work is scaled to fit, so less time may mean a larger error. A
        compilation that is under way is finished first.
    random_seed
        For importance sampling, and for marginals that have to be simulated.

    Returns
    -------
    Posterior
        Its `method` says what was integrated how, and its `error` estimates the error of the worst
        component's mean, in posterior sds. `log_evidence` is `None` if the density lacks a
        constant, as with a flat prior or a `Potential`. A moment that is not settled is NaN.

    Raises
    ------
    NoReferenceError
        If no route gives an answer that passes its own checks. The message names the variables in
        the way. It is also an `ImproperPosteriorError` if the posterior is shown to be improper.

    References
    ----------
    Rue, Martino and Chopin (2009). Approximate Bayesian inference for latent Gaussian models by
    using integrated nested Laplace approximations. JRSS B 71(2), 319-392.
    Vehtari, Simpson, Gelman, Yao and Gabry (2024). Pareto smoothed importance sampling. JMLR 25.

    Examples
    --------
    >>> with pm.Model() as model:
    ...     _ = pm.Poisson("y", pm.Gamma("rate", 2, 1), observed=[3, 5, 2])
    >>> posterior = reference_posterior(model)
    >>> print(posterior["rate"].mean(), posterior.method)
    3.0 closed form for rate (Gamma)
    """
    require_model(model)
    seconds, rng = inputs.positive("max_seconds", max_seconds), np.random.default_rng(random_seed)
    exact = factory_posterior(model)
    names = _checked_names(model, var_names, list(exact or ()))
    if exact is not None and set(names or ()) <= exact.keys():
        only_derived = all(
            name not in model or model[name] not in model.free_RVs for name in names or ()
        )
        return exact if names is None or only_derived else selected(exact, names)

    require_tensor_model(model, "`reference_posterior`")
    if not model.free_RVs:
        raise InputError("The model has no free variables, so it has no posterior.")
    added = [name for name in names or () if model[name] not in model.free_RVs]
    with progress.if_slow("Reading the model's graph") as report, as_refusal():
        budget = Budget(float(seconds), report)
        with python_mode():
            density = joint_density(model, budget.reserve)
            require_complete_data(density)
            graphs = dict(zip(added, density.graphs([model[name] for name in added]), strict=True))
        found = best_route(density, graphs, budget, rng)
        budget.running, budget.report = False, Budget(0).report
        evidence = log_evidence(model, density, found.log_normalizer)
    posterior = Posterior(
        {
            name: labelled(density, name, found.marginals[name])
            for name in (*density.inputs, *added)
        },
        found.factors,
        log_evidence=evidence,
        method=_method(found),
        error=found.error,
        limits=_limits(found),
    )
    return posterior if names is None or names == added else selected(posterior, names)


def _checked_names(
    model: pm.Model, var_names: str | Iterable[str] | None, exact: list[str]
) -> list[str] | None:
    if var_names is None:
        return None
    names = [var_names] if isinstance(var_names, str) else list(dict.fromkeys(var_names))
    known = list(
        dict.fromkeys([*exact, *(v.name for v in (*model.free_RVs, *model.deterministics))])
    )
    if not names or not set(names) <= set(known):
        raise InputError(f"`var_names` must name some of {known}, but it is {names}.")
    return names


def _method(found: Found) -> str:
    density, structure = found.marginal_density.density, found.marginal_density.structure
    blocks = [f"{density.listed([block.name])} ({block.family})" for block in structure.conjugate]
    if structure.gaussian and not structure.predictors:
        blocks.insert(0, f"{density.listed(structure.gaussian)} (Gaussian)")
    if discrete := [*structure.states, *(block.name for block in structure.indicators)]:
        blocks.append(f"{density.listed(discrete)} (discrete)")
    parts = (
        [f"{found.rule} over {density.listed(structure.continuous)}"]
        if structure.continuous
        else []
    )
    if structure.predictors:
        parts = [
            *(parts or [found.rule]),
            f"a Laplace proposal for {density.listed(structure.gaussian)}",
        ]
    if blocks:
        parts.append(f"{'marginalisation of' if parts else 'closed form for'} {', '.join(blocks)}")
    if found.simulated:
        parts.append(f"simulation for the marginals of {', '.join(found.simulated)}")
    return ", and ".join(parts) + (f" (error about {found.error:.0e} sd)" if found.error else "")


def _limits(found: Found) -> str:
    """The route, and what a verdict against it cannot show."""
    density, first = found.marginal_density.density, found.factors[0]
    text = (
        f"The reference comes from a model's own density, by {_method(found)}. So it cannot show "
        "that the model is the one you meant."
    )
    if isinstance(first, WeightedDraws):
        text += (
            f" The dependence within {density.listed(first.needs)} is tested only along principal "
            "axes and by the log density."
        )
    if states := found.marginal_density.structure.states:
        text += f" Only the marginals of {density.listed(states)} are tested."
    return text
