"""The route for tens of parameters: importance sampling, with an error from its replicates."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from ...arrays import Array, Points
from ...distributions.draws.interpolated import Interpolated
from ...distributions.draws.weighted import WeightedDraws
from ...distributions.marginals import Marginal
from ...errors import NumericalError
from ...numerics.monte_carlo.learning import LEAST_EFFICIENCY
from ...numerics.monte_carlo.patches import Missed, missed_by
from ...numerics.monte_carlo.proposal import Proposal
from ...numerics.optimize.bfgs_climber import points_per_climb
from ...numerics.optimize.modes import without_poles
from ..deterministics import Deterministics
from ..failures import PoorProposalError
from ..integrand import CHECKED_DRAWS, Integrand
from ..proposal_fit import STARTS, FittedProposal, cover_tails, fit_proposal, likely_ess
from ..replicates import PooledReplicates, SampledDensity
from ..sampled_variances import rests_on_one_draw
from ..sampling import MOST_ERROR, WeightedSample, require_even, weighted_sample
from ..simulation import sampled_marginals
from ..structure import Structure
from .base import Integral, Route

#: In d dimensions, learning and sampling take about 1 + (d / this)² draws for each effective one.
_DIMENSIONS_THAT_DOUBLE = 20

#: Each new sample has a proposal that the last one mended. A ridge or a tail that needs more than
#: this has no end in sight.
_MOST_SAMPLES = 4

#: A point is remote if a coordinate is so many sds from every component, where an exponential tail
#: has 2e-5 of its mass left. It is negligible if it is also so many nats down,
#: and two more for each dimension.
_REMOTE = 10
_NEGLIGIBLE_DEPTH = 100

#: The most of the mass that may lie next to where the density is cut off. About as much again is
#: taken to lie beyond the cut, and this many sds from the mean.
_MOST_NEAR_CUT = 1e-3
_DISTANCE_OF_CUT = 4
#: The share of a variance that may lie beyond the draws, which moves an sd by about its own error.
_VARIANCE_SLACK = 0.02
#: Equal weights have a Pareto k of −inf, which is printed as this.
_LEAST_PRINTED_K = -9


class ImportanceRoute(Route):
    """Samples the remaining parameters, and then the blocks given those."""

    name = "importance sampling"
    #: A proposal's efficiency falls with every dimension, and the cost of learning it grows.
    most_components = 200
    corrects_approximations = True

    def applies(self, structure: Structure) -> bool:
        return bool(structure.remaining)

    def cost(self, integrand: Integrand) -> float:
        size = integrand.coordinates.size
        draws = likely_ess(integrand)
        draws *= 1 + (size / _DIMENSIONS_THAT_DOUBLE) ** 2
        density = integrand.marginal.density
        of_draw = SampledDensity.of(integrand).cost(density.size(density.inputs))
        return STARTS.least * points_per_climb(size) * integrand.marginal.cost + draws * of_draw

    def run(
        self, integrand: Integrand, wanted: Deterministics, rng: np.random.Generator
    ) -> Integral:
        fit = fit_proposal(integrand, rng)
        unseen_error = fit.error + SampledDensity.of(fit.integrand).unseen_error(
            fit.typical_points, rng
        )
        approximate = fit.integrand.marginal.structure.approximate
        if approximate and unseen_error > MOST_ERROR:
            raise PoorProposalError(
                f"The posterior of {wanted.density.listed(approximate.names)} has mass far out in "
                f"the tails of {approximate.label}, where no draw would find it."
            )
        sampled, sample, missed = _sample(fit, wanted, unseen_error, rng)
        marginal = sampled.integrand.marginal

        integrand.budget.report("Summarising the draws", 0)
        pooled = sample.pooled
        drawn = wanted.density.to_values(pooled.inputs)
        error = sample.error + missed.shift + _error_from_cut(pooled) + unseen_error
        marginals = _marginals(fit, pooled, sample.draws, missed)
        has_light_tails = all(tail.is_light for tail in fit.far_tails.values()) and all(
            np.isfinite(marginals[name].var()).all() for name in drawn
        )
        marginals |= sample.averages.marginals(
            pooled, wanted, integrand.budget, has_light_tails, rng
        )
        conditionals = marginal.conditionals()

        weights = pooled.all_weights
        pareto_k = max(weights.pareto_k, _LEAST_PRINTED_K)
        caveat = (
            f"The dependence within {wanted.density.listed(drawn)} is tested only along principal "
            "axes and by the log density."
        )
        return Integral(
            marginal,
            [_joint(sampled, pooled, drawn, marginals), *conditionals],
            marginals,
            weights.log_normalizer,
            pooled.log_normalizer_error + unseen_error,
            error,
            f"{self.name} ({weights.ess:,.0f} effective draws, Pareto k {pareto_k:.2f})",
            [caveat],
            sample.node_error,
            replicates=pooled.starts,
        )


class _NoParameters:
    """The proposal where an approximate block holds every variable."""

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        return np.empty((count, 0))

    def logpdf(self, points: Array) -> Array:
        return np.zeros(len(points))


def _sample(
    fit: FittedProposal, wanted: Deterministics, unseen_error: float, rng: np.random.Generator
) -> tuple[SampledDensity, WeightedSample, Missed]:
    """Sample. While that shows a fault in the proposal or a block's nodes, mend it and repeat."""
    learner = fit.learner
    integrand = fit.integrand
    sampled = SampledDensity.of(integrand)
    if learner is None:
        sample = weighted_sample(sampled, _NoParameters(), 1, wanted, unseen_error, False, rng)
        require_even(sample)
        return sampled, sample, Missed.nothing(0)

    for samples in range(1, _MOST_SAMPLES + 1):
        efficiency = max(learner.efficiency, LEAST_EFFICIENCY)
        may_refine = integrand is fit.integrand and samples < _MOST_SAMPLES
        if integrand.marginal.has_nodes:
            sampled.is_negligible = partial(_is_negligible, fit.rough, learner.proposal.mixture)
        sample = weighted_sample(
            sampled, learner.proposal, efficiency, wanted, unseen_error, may_refine, rng
        )
        if sample.hard_points is not None:
            integrand = integrand.refined(
                integrand.coordinates.position(sample.hard_points, CHECKED_DRAWS)
            )
            sampled = SampledDensity.of(integrand)
            continue
        points, weights = sample.pooled.all_points, sample.pooled.all_weights
        is_last = samples == _MOST_SAMPLES or integrand.budget.is_mostly_spent
        try:
            require_even(sample)
        except PoorProposalError:
            # The proposal is not at fault if an approximate block made the weights uneven.
            if is_last or integrand.marginal.structure.approximate:
                raise
            learner.add(points, weights.logs[:, 0] + learner.proposal.logpdf(points))
            learner.refit()
            cover_tails(learner, fit.rough, rng)
            continue
        missed = missed_by(
            points, weights, learner.proposal, partial(without_poles, fit.rough), rng
        )
        if missed.mended is None or not missed.is_anything or is_last:
            break
        learner.proposal = missed.mended
    if missed.is_mass:
        raise PoorProposalError("The posterior has a curved ridge that the proposal cannot follow.")
    return sampled, sample, missed


def _is_negligible(rough: Integrand, mixture: Proposal, u: Array) -> Array:
    """Screen the points far out, where placing a block's nodes is slow, by the rough density."""
    sds = np.linalg.norm(mixture.roots, axis=2)
    distances = [
        np.abs((u - mean) / sd).max(axis=1) for mean, sd in zip(mixture.means, sds, strict=True)
    ]
    is_remote = np.min(distances, axis=0) > _REMOTE
    logps = rough(np.vstack([mixture.means, u[is_remote]]))
    top = logps[: len(sds)].max()
    is_remote[is_remote] = logps[len(sds) :] < top - _NEGLIGIBLE_DEPTH - 2 * u.shape[1]
    return is_remote


def _error_from_cut(pooled: PooledReplicates) -> float:
    """The error, in sds, from mass beyond where the density is cut off. It refuses a large one."""
    near_cut = float(pooled.weights @ pooled.is_near_cut)
    if near_cut > _MOST_NEAR_CUT:
        raise NumericalError(
            "The posterior has mass where the model's log density is lost to rounding, as it is "
            "at a huge shape or a vanishing scale. Give that a narrower prior."
        )
    return _DISTANCE_OF_CUT * near_cut


def _marginals(
    fit: FittedProposal, pooled: PooledReplicates, draws: Points, missed: Missed
) -> dict[str, Marginal]:
    """Every marginal from the draws, with NaN for each moment that mass beyond them would move."""
    coordinates = fit.integrand.coordinates
    marginals = sampled_marginals(
        coordinates.density, draws, pooled.weights, pooled.all_weights.ess
    )
    lacks_variance = coordinates.by_component(missed.variances)
    for name in coordinates.names:
        marginal = marginals[name]
        assert isinstance(marginal, Interpolated), "The remaining variables are continuous."
        is_unsettled = lacks_variance[name] | rests_on_one_draw(draws[name], pooled.weights)
        settled = np.where(is_unsettled, 1, 2)
        variances = marginal.var()
        for at, column in np.ndenumerate(coordinates.components.get(name, [])):
            if column in fit.far_tails:
                own = float(variances[at]), draws[name][:, *at], pooled.weights
                settled[at] = min(
                    settled[at], fit.far_tails[column].known_moments(*own, _VARIANCE_SLACK)
                )
        marginals[name] = marginal.with_settled(settled)
    return marginals


def _joint(
    sampled: SampledDensity,
    pooled: PooledReplicates,
    drawn: Points,
    marginals: Mapping[str, Marginal],
) -> WeightedDraws:
    """The first link of the posterior's chain: the joint distribution of what was drawn."""
    weights = pooled.all_weights
    log_density = partial(sampled.normalised, weights.log_normalizer)
    logp = pooled.logp - weights.log_normalizer
    tables = {name: m for name, m in marginals.items() if isinstance(m, Interpolated)}
    return WeightedDraws(
        drawn, pooled.weights, weights.ess, log_density, logp, tables, clusters=pooled.points
    )
