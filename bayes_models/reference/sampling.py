"""Draws from a proposal until the tolerance is met, or it is clear that it will not be."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array, Points
from ..distributions.joint.conditionals import with_draws_of
from ..numerics.monte_carlo.importance_sampling import Drawable, ImportanceWeights
from .block_averages import BlockAverages
from .blocks.base import NodeError
from .budget import MOST_KEPT, Allowance
from .deterministics import Deterministics
from .failures import PoorProposalError
from .integrand import CHECKED_DRAWS, Integrand
from .replicates import PooledReplicates, Replicates, SampledDensity
from .sampled_variances import error_of_sds

#: The most error, in sds, that sampling may leave. Beyond this the estimate cannot be trusted.
MOST_ERROR = 0.05
#: However large the other errors are, sampling aims at no less than this share of the tolerance.
_LEAST_SHARE = 0.6
#: The relative error of a sampled parameter's sd is at most this multiple of the stated error.
#: A normal distribution meets that at no cost, since its sd has 0.7 times the error of its mean.
#: But an sd has 5 times its mean's error if a mode with 1% of the mass sets the variance.
_ERROR_OF_SDS = 2
#: With fewer effective draws than this, the error itself cannot be estimated.
_LEAST_ESS = 500
#: Sobol points often meet the tolerance with few draws. Quantiles, further draws and a verdict's
#: power need more, so there are at least the effective draws that this buys.
_FOR_QUANTILES = Allowance(seconds=1, least=2000, most=25_000)
#: At a looser tolerance that falls to this multiple of the independent draws that would meet it.
_MOST_FOR_QUANTILES = 2.5
#: In few dimensions, Sobol points are worth about so many independent ones.
_SOBOL_GAIN = 10
#: The efficiency of a proposal that fits exactly, and loses only what its defence costs.
_EVEN = 0.85

#: Sampling may take most of the time. The clock stops it with this share of the time left.
_SAMPLING = Allowance(seconds=240, grows=True)
_SPARE_SHARE = 0.15
#: The most draws, whose weights and coordinates are all kept.
_MOST_DRAWS = 2**21
#: The first stage has at least so many replicates, and under twice as many. So many give a standard
#: error to about a sixth of itself.
_FIRST_REPLICATES = 16
#: The least points in a replicate leave room for one that is drawn from all over the prior.
_POINTS_PER_REPLICATE = 32, 2**13
#: When the error is too large, the sample grows by what should meet it with this margin, but at
#: most by this factor, since a small sample's error is itself uncertain.
_GROWTH_MARGIN = 1.15
_MOST_GROWTH = 1.6
#: The first stage takes at most this share of the draws that can be afforded.
_FIRST_SHARE = 0.25


@dataclass(frozen=True, eq=False)
class WeightedSample:
    """The pooled replicates, and what follows from them."""

    pooled: PooledReplicates
    #: The values of what was sampled, and of whatever the `averages` lack.
    draws: dict[str, Array]
    averages: BlockAverages
    #: The standard error of the worst component's mean, in sds, raised to cover the sds too.
    error: float
    #: That of the quadrature inside the blocks, at draws of this sample.
    node_error: NodeError | None = None
    #: Those draws, if that error was so large that sampling stopped.
    hard_points: Points | None = None


def wanted_ess(integrand: Integrand) -> float:
    """The effective draws to plan for."""
    independent = integrand.budget.tolerance**-2
    for_quantiles = min(integrand.affordable(_FOR_QUANTILES), _MOST_FOR_QUANTILES * independent)
    for_caller = integrand.affordable(integrand.budget.effective_draws)
    return max(for_quantiles, for_caller, independent / _SOBOL_GAIN, 2 * _LEAST_ESS)


def weighted_sample(
    sampled: SampledDensity,
    proposal: Drawable,
    efficiency: float,
    wanted: Deterministics,
    other_error: float,
    may_stop_for_nodes: bool,
    rng: np.random.Generator,
) -> WeightedSample:
    """Sample in growing stages. It ends early if the weights are too uneven for more to help.

    `other_error` is what the answer's error has beside that of sampling and of the blocks' nodes.
    """
    integrand = sampled.integrand
    budget = integrand.budget
    marginal = integrand.marginal
    tolerance = min(budget.tolerance, MOST_ERROR)
    tolerance = max(tolerance - other_error, _LEAST_SHARE * tolerance)
    node_error = None
    least_ess = wanted_ess(integrand)
    averages = BlockAverages(marginal.with_outputs(wanted.graphs))
    drawn_size = wanted.draw_size - marginal.density.size(
        k for b in marginal.structure.exact for k in b.names
    )
    most_points = _most_points(sampled, drawn_size)
    # Sobol points gain little on uneven weights, which then need about as many as independent ones.
    first_ess = max(least_ess, max(1 - efficiency / _EVEN, 0) / tolerance**2)
    first_points = min(first_ess / efficiency, _FIRST_SHARE * most_points)
    count = 2 ** int(np.log2(np.clip(first_points / _FIRST_REPLICATES, *_POINTS_PER_REPLICATE)))
    budget.reserve(_FIRST_REPLICATES * count * sampled.draws_per_point * drawn_size)

    replicates = Replicates(sampled, proposal, count, rng)
    planned = max(int(first_points / count), _FIRST_REPLICATES)
    while True:
        pooled = replicates.pooled(planned, _SPARE_SHARE * budget.seconds)
        weights = pooled.all_weights
        draws = wanted.density.to_values(pooled.inputs)
        if not weights.ess:
            return WeightedSample(pooled, draws, averages, np.inf)
        error = max(map(pooled.standard_error, draws.values()))
        room = most_points / len(weights.logs) if len(replicates) == planned else 1
        is_last = room < _GROWTH_MARGIN
        if is_hopeless(weights, error, room):
            return WeightedSample(pooled, draws, averages, error)
        if node_error is None and marginal.has_nodes:
            rows = rng.choice(len(pooled.weights), CHECKED_DRAWS, p=pooled.weights)
            points = {name: values[rows] for name, values in pooled.inputs.items()}
            node_error = marginal.node_error(*marginal.with_states(points, CHECKED_DRAWS))
            share = node_error.of_means / tolerance
            if share > 1 and may_stop_for_nodes:
                return WeightedSample(pooled, draws, averages, error, node_error, points)
            tolerance *= np.sqrt(max(1 - share**2, _LEAST_SHARE**2))

        if error <= tolerance or is_last:
            for name in integrand.coordinates.names:
                error = error_of_sds(pooled, draws[name], _ERROR_OF_SDS * error) / _ERROR_OF_SDS
            if marginal.conditionals():
                error = max(error, averages.error(pooled, max(tolerance, error)))
            others = _other_draws(integrand, wanted, averages, draws, rng)
            error = max([error, *map(pooled.standard_error, others.values())])
            draws |= others
            if others:
                most_points = _most_points(sampled, wanted.draw_size)
                room = min(room, most_points / len(weights.logs))
        # The first stage aims at the least ESS, so it may fall a little short of it.
        shortfall = max((error / tolerance) ** 2, least_ess / (2 * weights.ess))
        if shortfall <= 1 or room < _GROWTH_MARGIN:
            return WeightedSample(pooled, draws, averages, error, node_error)
        planned = int(np.ceil(planned * min(_GROWTH_MARGIN * shortfall, _MOST_GROWTH, room)))


def is_hopeless(weights: ImportanceWeights, error: float, room: float) -> bool:
    """Whether a sample that is `room` times as large would still be refused."""
    has_enough = weights.ess >= _LEAST_ESS
    return error > MOST_ERROR * np.sqrt(max(room, 1)) or (has_enough and weights.has_heavy_tail)


def require_even(sample: WeightedSample) -> None:
    """Refuse weights that show that the proposal missed the posterior."""
    weights = sample.pooled.all_weights
    if weights.ess < _LEAST_ESS:
        raise PoorProposalError(
            "No proposal was found that fits the posterior. Importance sampling left "
            f"{weights.ess:.0f} effective draws of {weights.logs.size:,}."
        )
    if weights.has_heavy_tail:
        raise PoorProposalError(
            "The posterior has tails that importance sampling misses: its Pareto k is "
            f"{weights.pareto_k:.2f}."
        )
    if sample.error > MOST_ERROR:
        raise PoorProposalError(f"Importance sampling left an error of {sample.error:.2g} sd.")


def _most_points(sampled: SampledDensity, draw_size: int) -> float:
    """What the time and the memory allow, if each draw holds so many numbers."""
    in_memory = min(MOST_KEPT / draw_size, _MOST_DRAWS) / sampled.draws_per_point
    return min(sampled.integrand.budget.affordable(_SAMPLING, sampled.cost(draw_size)), in_memory)


def _other_draws(
    integrand: Integrand,
    wanted: Deterministics,
    averages: BlockAverages,
    draws: dict[str, Array],
    rng: np.random.Generator,
) -> dict[str, Array]:
    """At each draw, one of each variable that has neither been sampled nor averaged."""
    covered = {*draws, *averages.names}
    lacking = [name for name in (*wanted.density.inputs, *wanted.graphs) if name not in covered]
    if not lacking:
        return {}
    count = len(next(iter(draws.values())))
    integrand.budget.reserve(count * wanted.draw_size)
    every = with_draws_of([*integrand.marginal.conditionals(), *wanted.links], draws, count, rng)
    return {name: every[name] for name in lacking}
