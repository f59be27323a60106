"""`reference_posterior`: the posterior of any model, by the most accurate route that applies."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial

import numpy as np
import pymc as pm

from .. import inputs, progress
from ..arrays import Seed
from ..distributions import Posterior
from ..distributions.posterior import selected
from ..distributions.weighted import WeightedDraws
from ..errors import ImproperPosteriorError, InputError, NoReferenceError, NumericalError
from ..graph.compilation import python_mode
from ..graph.containers import Tensor
from ..graph.joint_density import JointDensity, joint_density
from ..graph.provenance import provenance_of, require_model, require_tensor_model
from .budget import Budget, OutOfTimeError
from .coordinates import Coordinates, is_normalised
from .importance import by_importance_sampling
from .integrand import Integrand
from .marginal_density import marginal_density
from .marginals import labelled
from .routes import Found, closed_form, on_grids, quadrature_is_affordable
from .structure import Structure, exact_structure, laplace_structure, renormalised

#: An error at which no further route is tried.
_GOOD_ENOUGH = 0.02
_MOST_SAMPLED = 64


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
        component's mean, in posterior sds. `log_evidence` is `None` unless every prior is proper
        and there is no `Potential`.

    Raises
    ------
    NoReferenceError
        If no route gives an answer that passes its own checks. The message names the variables in
        the way. An improper posterior raises one that is also an `ImproperPosteriorError`.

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
    with progress.if_slow("Reading the model's graph") as report:
        budget = Budget(float(seconds), report)
        with python_mode():
            density = joint_density(model)
            graphs = dict(zip(added, density.graphs([model[name] for name in added]), strict=True))
        found = _best(density, graphs, budget, rng)
        budget.running, budget.report = False, Budget(0).report
    posterior = Posterior(
        {
            name: labelled(density, name, found.marginals[name])
            for name in (*density.inputs, *added)
        },
        found.factors,
        log_evidence=found.log_normalizer
        if is_normalised(density) and not renormalised(density)
        else None,
        method=_method(found),
        error=found.error,
        limits=_limits(found),
    )
    return posterior if names is None or names == added else selected(posterior, names)


def factory_posterior(model: pm.Model) -> Posterior | None:
    """The exact posterior, if the model is still as a factory built it."""
    with suppress(NoReferenceError):
        return provenance_of(model).exact_posterior(model)
    return None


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


class _ImproperError(NoReferenceError, ImproperPosteriorError):
    """There is no reference, because there is no posterior."""


def _best(
    density: JointDensity, graphs: Mapping[str, Tensor], budget: Budget, rng: np.random.Generator
) -> Found:
    """The first route that is good enough, or else the one with the least error."""
    results: list[Found] = []
    failures: list[tuple[Structure, ValueError]] = []
    for structure, route in _routes(density, budget):
        try:
            budget.check()
            results.append(route(graphs, rng))
        except (NoReferenceError, NumericalError, ImproperPosteriorError) as error:
            failures.append((structure, error))
            # With exact blocks, a density that does not fall is the posterior's own.
            final = isinstance(error, ImproperPosteriorError) and not structure.predictors
            if isinstance(error, OutOfTimeError) or (
                final and density.size(structure.continuous) <= 3
            ):
                break
        if results and results[-1].error <= _GOOD_ENOUGH:
            break
    if results:
        return min(results, key=lambda found: found.error)
    raise _refusal(density, failures) from failures[0][1]


def _routes(
    density: JointDensity, budget: Budget
) -> Iterator[tuple[Structure, Callable[..., Found]]]:
    """The routes that apply, the most accurate first. Nothing is built before it is needed."""
    with python_mode():
        exact = exact_structure(density)
    if not exact.continuous:
        yield exact, lambda *rest: closed_form(_integrand(density, exact, budget).marginal, *rest)
        return
    size, built = density.size(exact.continuous), None
    # A simplex has one component more than it has coordinates.
    if size <= 6:
        built = _integrand(density, exact, budget)
        if quadrature_is_affordable(built):
            yield exact, partial(on_grids, built)
    with python_mode():
        laplace = laplace_structure(density)
    structures = [exact]
    if laplace is not None and density.size(laplace.continuous) < size:
        first = size > 30 or (size > 3 and _is_hierarchical(density, laplace))
        structures.insert(0 if first else 1, laplace)
    for structure in structures:
        yield (
            structure,
            partial(_sampled, density, structure, budget, built if structure is exact else None),
        )


@python_mode()
def _integrand(density: JointDensity, structure: Structure, budget: Budget) -> Integrand:
    return Integrand(
        marginal_density(density, structure), Coordinates(density, structure.continuous), budget
    )


def _sampled(
    density: JointDensity,
    structure: Structure,
    budget: Budget,
    built: Integrand | None,
    graphs: Mapping[str, Tensor],
    rng: np.random.Generator,
) -> Found:
    if (size := density.size(structure.continuous)) > _MOST_SAMPLED:
        raise NoReferenceError(f"That is {size:,} parameters, too many for importance sampling.")
    return by_importance_sampling(built or _integrand(density, structure, budget), graphs, rng)


def _is_hierarchical(density: JointDensity, laplace: Structure) -> bool:
    """Whether other parameters scale the latent ones, which makes a funnel of the joint density."""
    graphs = [*laplace.predictors.values(), *(density.terms[name] for name in laplace.gaussian)]
    return not set(density.names_in(graphs)).isdisjoint(laplace.continuous)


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
            "axes and by the log density. The reference lacks any mode that its search missed."
        )
    if states := found.marginal_density.structure.states:
        text += f" Only the marginals of {density.listed(states)} are tested."
    return text


def _refusal(
    density: JointDensity, failures: list[tuple[Structure, ValueError]]
) -> NoReferenceError:
    """Say what each route had left to integrate, what stopped it, and what to try."""
    sentences: dict[str, None] = {}
    for structure, error in failures:
        left = density.listed(structure.continuous or structure.gaussian or density.inputs)
        if structure.predictors:
            latent = f" for {density.listed(structure.gaussian)}" if structure.continuous else ""
            left += f", with a Laplace proposal{latent}"
        sentences[f"Integrating over {left}: {error}"] = None
    errors = [error for _, error in failures]
    advice = (
        "Raise `max_seconds`, or use less of the data."
        if isinstance(errors[-1], OutOfTimeError)
        else "Try a smaller version of the model, with fewer groups or some of those variables "
        "fixed by `pm.do`, or order a mixture's components. `sbc` can check a sampler without a "
        "reference."
    )
    if all(isinstance(error, ImproperPosteriorError) for error in errors):
        return _ImproperError(" ".join(["No reference was found.", *sentences]))
    flat = [
        name
        for name in density.inputs
        if isinstance(density.model[name].owner.op, pm.Flat | pm.HalfFlat)
    ]
    if flat and not isinstance(errors[-1], OutOfTimeError):
        advice = (
            f"A flat prior on {density.listed(flat)} may leave the posterior improper. {advice}"
        )
    return NoReferenceError(" ".join(["No reference was found.", *sentences, advice]))
