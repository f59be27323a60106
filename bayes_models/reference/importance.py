"""Builds a posterior by importance sampling, with an error from independent replicates."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import special

from ..arrays import Array, Points
from ..distributions.draws.weighted import WeightedDraws
from ..errors import NoReferenceError, NumericalError
from ..graph.joint_density import PointFunction
from ..graph.tensors import Tensor
from ..numerics.monte_carlo.importance_sampling import MOST_PARETO_K, ImportanceWeights, pareto_k
from ..numerics.monte_carlo.proposal import adapted_proposal
from ..numerics.monte_carlo.spread import DefendedProposal
from ..numerics.optimize.modes import without_poles
from ..numerics.optimize.quasi_newton import search_modes
from .integrand import Integrand
from .laplace import LaplaceBlock
from .routes import MOST_NUMBERS, Found, derived, extended, sampled_marginals
from .search import Search, search
from .tails import FarTail

_ENOUGH_DRAWS = 25_000
_ACCEPTABLE, _LEAST_DRAWS = 0.05, 500
#: The share of a variance that may lie beyond the draws, which moves an sd by about its own error.
_SLACK = 0.02
_LEAST_REPLICATES = 32
#: The fewest points in a replicate that leave room for one drawn from all over the prior.
_LEAST_POINTS = 32
#: The draws of the latent variables for each point of the others. They come in antithetic pairs.
_LATENT_DRAWS = 4


class PoorProposalError(NoReferenceError):
    """The weights show that the proposal does not fit the posterior."""


@dataclass(frozen=True, eq=False)
class _Replicate:
    """Draws from one scrambling of the Sobol points."""

    inputs: dict[str, Array]
    log_weights: Array
    #: The log density of the drawn variables, up to its constant.
    logp: Array
    #: Which draws lie next to where the density is cut off.
    near_cut: Array


def by_importance_sampling(
    integrand: Integrand, graphs: Mapping[str, Tensor], rng: np.random.Generator
) -> Found:
    """Sample the parameters that are left, and then the exact conditionals of the rest."""
    budget, density = integrand.budget, integrand.marginal.density
    proposal, search_error = None, 0.0
    typical = np.empty((1, 0))
    if integrand.coordinates.size:
        searched = _search(integrand)
        integrand, search_error = searched.integrand, searched.error
        budget.report("Adapting the proposal", 0)
        count = _power_of_two(budget.points(4, integrand.marginal.cost), 2**9, 2**13)
        adapted = adapted_proposal(partial(without_poles, integrand), searched.modes, count, rng)
        proposal = DefendedProposal(adapted, searched.spread)
        typical = np.vstack([searched.modes[0].centre, adapted.draw(4, rng)])
    marginal, joint = integrand.marginal, None
    if isinstance(marginal.gaussian, LaplaceBlock):
        joint = density.function([density.total(density.terms)])
        points = [integrand.point(u) for u in typical]
        marginal.gaussian.require_no_underflow(points[0], joint)
        marginal.gaussian.require_one_mode(points, rng)
        search_error += marginal.gaussian.error_from_tails(points[0], joint, rng)
        if search_error > _ACCEPTABLE:
            raise PoorProposalError(
                f"The posterior of {density.listed(marginal.gaussian.names)} has mass far out in "
                "the tails of its Laplace approximation, where no draw would find it."
            )
    rest = [*marginal.conditionals(), *derived(density, graphs)]

    width = density.size(density.inputs) + sum(
        np.size(density.fold.example(g)) for g in graphs.values()
    )
    budget.reserve(_LEAST_REPLICATES * _LEAST_POINTS * width * (_LATENT_DRAWS if joint else 1))
    replicates = _sample(integrand, proposal, joint, width, rng)
    log_weights = np.concatenate([replicate.log_weights for replicate in replicates])
    ess, k = _diagnosed(replicates, joint is not None)
    kept = np.flatnonzero((weights := special.softmax(log_weights)) > 1e-9 / len(weights))
    inputs = {
        name: np.concatenate([r.inputs[name] for r in replicates])[kept]
        for name in replicates[0].inputs
    }
    log_normalizer = float(special.logsumexp(log_weights) - np.log(len(weights)))
    weights, owners = weights[kept] / weights[kept].sum(), kept // len(replicates[0].log_weights)
    if joint is None and marginal.conditionals():
        rows = rng.choice(len(kept), 8, p=weights)
        marginal.cross_check({name: values[rows] for name, values in inputs.items()}, 8, rng)

    budget.report("Summarising the draws", 0)
    drawn = density.to_values(inputs)
    draws = extended(drawn, rest, len(kept), rng)
    error = max(_replicate_error(values, weights, owners) for values in draws.values())
    lost = weights @ np.concatenate([replicate.near_cut for replicate in replicates])[kept]
    if lost > 1e-3:
        raise NumericalError(
            "The posterior has mass where the model's log density is lost to rounding, as it is "
            "at a huge shape or a vanishing scale. Give that a narrower prior."
        )
    if error > _ACCEPTABLE:
        raise PoorProposalError(f"Importance sampling left an error of {error:.2g} sd.")
    marginals = sampled_marginals(density, draws, weights, ess)
    for name, columns in integrand.coordinates.components.items():
        settled = _settled(searched.far_tails, columns, marginals[name].var(), draws[name], weights)
        marginals[name] = marginals[name].with_settled(settled)
    logp = np.concatenate([replicate.logp for replicate in replicates])[kept] - log_normalizer
    log_density = partial(_log_density, integrand, joint, log_normalizer)
    factors = [WeightedDraws(drawn, weights, ess, log_density, logp, marginals), *rest]
    rule = f"importance sampling ({ess:,.0f} effective draws, Pareto k {max(k, -9):.2f})"
    return Found(
        marginal, marginals, factors, log_normalizer, error + 4 * lost + search_error, rule
    )


def _search(integrand: Integrand) -> Search:
    coordinates = integrand.coordinates
    each = (30 + coordinates.size) * (2 * coordinates.size + 6)
    most = int(np.clip(integrand.budget.points(8, integrand.marginal.cost) / each, 8, 96))
    return search(integrand, partial(search_modes, images=coordinates.relabelled), most, reach=3)


def _sample(
    integrand: Integrand,
    proposal: DefendedProposal | None,
    joint: PointFunction | None,
    width: int,
    rng: np.random.Generator,
) -> list[_Replicate]:
    """Add replicates until the error is small, or the work or the memory allowed is spent."""
    budget, copies = integrand.budget, 1 if joint is None else _LATENT_DRAWS
    cost = integrand.marginal.cost + (0 if joint is None else copies * (joint.cost + 10 * width))
    most = min(budget.points(150, cost), MOST_NUMBERS / width / copies, 2**19 / copies)
    count = _power_of_two(most / _LEAST_REPLICATES, _LEAST_POINTS, 2**10 // copies)
    replicates: list[_Replicate] = []
    planned, started = _LEAST_REPLICATES, budget.left
    while len(replicates) < planned:
        budget.report("Importance sampling", len(replicates) / planned)
        replicates.append(_replicate(integrand, proposal, joint, count, rng))
        # Leave time to summarise the draws.
        if len(replicates) >= 12 and budget.left < 0.3 * (started - budget.left):
            break
        if len(replicates) == planned:
            log_weights = np.concatenate([replicate.log_weights for replicate in replicates])
            shortfall = _ENOUGH_DRAWS / max(_effective_draws(log_weights, copies), 1)
            if shortfall > 1:
                planned = int(min(planned * min(1.1 * shortfall, 3), most / count))
    return replicates


@np.errstate(all="ignore")
def _replicate(
    integrand: Integrand,
    proposal: DefendedProposal | None,
    joint: PointFunction | None,
    count: int,
    rng: np.random.Generator,
) -> _Replicate:
    coordinates, block = integrand.coordinates, integrand.marginal.gaussian
    u = proposal.draw(count, rng) if proposal else np.empty((count, 0))
    count = len(u)
    inside = np.clip(u, *coordinates.limits)
    inputs, log_jacobian = coordinates.inputs(inside)
    log_ratio = (
        log_jacobian - np.abs(u - inside).sum(axis=1) / 2 - (proposal.logpdf(u) if proposal else 0)
    )
    beyond = (u != inside).any(axis=1)
    if joint is None or block is None:
        logp, rounding = integrand.at_inputs(inputs, count)
    else:
        rounding, x = np.empty(count), np.empty((block.size, count, _LATENT_DRAWS))
        log_ratio = np.repeat(log_ratio[:, None], _LATENT_DRAWS, axis=1)
        for rows, given in block.chunks(inputs, count):
            integrand.budget.check()
            rounding[rows] = given.rounding
            for k in range(0, _LATENT_DRAWS, 2):
                z = rng.standard_normal(given.mode.shape)
                offset = given.factors.unwhiten(z)
                x[:, rows, k], x[:, rows, k + 1] = given.mode + offset, given.mode - offset
                log_ratio[rows, k : k + 2] -= (given.log_height - (z**2).sum(axis=0) / 2)[:, None]
        inputs = {name: np.repeat(values, _LATENT_DRAWS, axis=0) for name, values in inputs.items()}
        inputs |= block.inputs_at(np.nan_to_num(x.reshape(block.size, -1)))
        [logp], log_ratio = joint(inputs), log_ratio.ravel()
        rounding, beyond = np.repeat(rounding, _LATENT_DRAWS), np.repeat(beyond, _LATENT_DRAWS)
    usable = (rounding <= integrand.most_rounding) & np.isfinite(logp + log_ratio)
    near_cut = beyond | (rounding > integrand.stricter().most_rounding)
    return _Replicate(inputs, np.where(usable, logp + log_ratio, -np.inf), logp, near_cut)


def _settled(
    tails: Mapping[int, FarTail], columns: Array, variances: Array, values: Array, weights: Array
) -> Array:
    """How many of the first two moments each of a variable's components keeps."""
    settled = np.full(columns.shape, 2)
    for at in np.ndindex(columns.shape):
        if tail := tails.get(int(columns[at])):
            settled[at] = tail.settled(float(variances[at]), values[:, *at], weights, _SLACK)
    return settled


def _effective_draws(log_weights: Array, copies: int) -> float:
    """Draws that share a point of the other variables count as one."""
    return ImportanceWeights(log_weights.reshape(-1, copies)).ess


def _diagnosed(replicates: list[_Replicate], laplace: bool) -> tuple[float, float]:
    """The effective draws and Pareto k, unless they show that the proposal missed the posterior."""
    log_weights = np.concatenate([replicate.log_weights for replicate in replicates])
    ess = _effective_draws(log_weights, _LATENT_DRAWS if laplace else 1)
    if ess < _LEAST_DRAWS:
        raise PoorProposalError(
            f"The posterior is too far from normal for importance sampling, which left {ess:.0f} "
            f"effective draws of {len(log_weights):,}."
        )
    k = pareto_k(weights := special.softmax(log_weights))
    # Among nearly equal weights, k measures differences that do not matter.
    if k > MOST_PARETO_K and weights.max() * len(weights) > 5:
        raise PoorProposalError(
            f"The posterior has tails that importance sampling misses: its Pareto k is {k:.2f}."
        )
    return ess, k


@np.errstate(all="ignore")
def _replicate_error(values: Array, weights: Array, owners: Array) -> float:
    """The largest standard error of a component's mean, in sds, from the replicates' spread."""
    deviations = values.reshape(len(values), -1).astype(float) - values[weights.argmax()].ravel()
    deviations -= weights @ deviations
    variances = np.einsum("n,nk,nk->k", weights, deviations, deviations)
    deviations *= weights[:, None]
    totals = np.add.reduceat(deviations, np.unique(owners, return_index=True)[1])
    squares = (totals**2).sum(axis=0) * len(totals) / (len(totals) - 1) / variances
    return float(np.sqrt(np.max(squares, where=np.isfinite(squares), initial=0)))


def _log_density(
    integrand: Integrand, joint: PointFunction | None, log_normalizer: float, points: Points
) -> Array:
    inputs, count = integrand.marginal.density.to_inputs(points), len(next(iter(points.values())))
    if joint is not None:
        return np.fmax(joint(inputs, count)[0], -np.inf) - log_normalizer
    logp, rounding = integrand.at_inputs({k: inputs[k] for k in integrand.coordinates.names}, count)
    return np.where(rounding <= integrand.most_rounding, logp - log_normalizer, np.nan)


def _power_of_two(most: float, lowest: int, highest: int) -> int:
    return 2 ** int(np.log2(np.clip(most, lowest, highest)))
