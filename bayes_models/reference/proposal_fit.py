"""Finds the modes of the remaining parameters, and fits a proposal for importance sampling."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..arrays import Array, Points
from ..errors import NumericalError
from ..numerics.monte_carlo import splitting
from ..numerics.monte_carlo.defence import DefendedProposal
from ..numerics.monte_carlo.learning import ProposalLearner
from ..numerics.monte_carlo.proposal import Proposal
from ..numerics.monte_carlo.spread import Spread
from ..numerics.monte_carlo.tempering import Particles
from ..numerics.optimize.bfgs_climber import BFGSClimber, points_per_climb
from ..numerics.optimize.bulk import bulk_near
from ..numerics.optimize.modes import Climber, find_modes, without_poles
from . import DEFAULT_TOLERANCE
from .budget import Allowance
from .centring import recentred
from .far_tails import FarTail
from .integrand import CHECKED_DRAWS, Integrand
from .labels import with_ordered_labels
from .sampling import wanted_ess
from .search import Search, from_prior, search
from .soft_order import SoftOrderCoordinates

#: For the starts of the search for modes.
STARTS = Allowance(seconds=2, least=4, most=96, seconds_if_smooth=0.1)
#: A proposal has a component for each mode. A mixture of a few components has up to about so many.
_MOST_MODES = 32
#: In many dimensions a start that is far out in all of them is lost, so they lie only up to this
#: far from PyMC's start. The prior's draws reach further.
_REACH = 10
#: For all the rounds in which the proposal is learnt.
_LEARNING = Allowance(seconds=150, least=2**11, grows=True)
#: For the particles in each tail of each variable. A looser tolerance than the default needs fewer.
_TAIL_PARTICLES = Allowance(seconds=0.5, least=32, most=256)
#: Among so many means, the worst has about twice the variance that the ESS suggests.
_DIMENSIONS_THAT_DOUBLE_THE_WORST = 30
#: The draws, beside the mode, at which an approximate block is checked. Each check is a search.
_TYPICAL_DRAWS = 4
#: In up to so many dimensions, learning gets from a mode to the bulk in a round or two.
_MODES_ARE_TYPICAL = 12
#: Below this efficiency the modes have not been enough, and tempering is tried.
_POOR_EFFICIENCY = 0.02
#: The share of a first proposal that is fitted to the particles of tempering.
_SHARE_OF_PARTICLES = 0.5


@dataclass(frozen=True, eq=False)
class FittedProposal:
    """A proposal for the remaining parameters, and what the search found on the way to it."""

    #: Centred on the heaviest mode.
    integrand: Integrand
    #: As in `Search`.
    rough: Integrand
    #: `None` if no parameter remains.
    learner: ProposalLearner | None
    #: The inputs at the mode, and at a few draws.
    typical_points: Sequence[Points]
    error: float
    far_tails: Mapping[int, FarTail]


def likely_ess(integrand: Integrand) -> float:
    """A mean of n independent draws has an error of 1 / √n sds, and the worst of many has more."""
    of_worst = 1 + integrand.coordinates.size / _DIMENSIONS_THAT_DOUBLE_THE_WORST
    return max(wanted_ess(integrand), of_worst / integrand.budget.tolerance**2)


def fit_proposal(integrand: Integrand, rng: np.random.Generator) -> FittedProposal:
    """Find the modes, and learn a proposal from there."""
    coordinates = integrand.coordinates
    if not coordinates.size:
        return FittedProposal(integrand, integrand, None, [{}], 0.0, {})
    integrand = with_ordered_labels(integrand) or recentred(integrand)
    starts = integrand.affordable(STARTS, points_per_climb(coordinates.size))
    climber = BFGSClimber(_MOST_MODES)
    found = search(integrand, climber, starts, _REACH, integrand.coordinates.relabelled, rng)
    if len(found.modes) > 1 and integrand.coordinates.ordered_columns():
        found = _in_soft_order(found, climber)
    if coordinates.size > _MODES_ARE_TYPICAL and len(found.modes) == 1:
        found = _in_bulk(found)
    learner = _learnt(found, found.particles, rng)
    is_poor = learner.efficiency < _POOR_EFFICIENCY
    if is_poor and found.particles is None and not integrand.budget.is_mostly_spent:
        particles = from_prior(found.rough, found.spread.prior_draws, found.modes[0], rng)
        if particles is not None:
            learner = max(learner, _learnt(found, particles, rng), key=lambda one: one.efficiency)
    if len(found.modes) > 1:
        components = partial(_components, found.rough)
        learner.cover_modes(
            components, found.modes, found.spread.prior_draws[:starts], climber, rng
        )
    cover_tails(learner, found.rough, rng)

    typical = np.vstack([found.modes[0].centre, learner.typical(CHECKED_DRAWS)])
    integrand = found.integrand.refined(typical)
    points = [integrand.point(u) for u in typical[: 1 + _TYPICAL_DRAWS]]
    return FittedProposal(integrand, found.rough, learner, points, found.error, found.far_tails)


def cover_tails(learner: ProposalLearner, rough: Integrand, rng: np.random.Generator) -> None:
    """As `ProposalLearner.cover_tails`, for the components of the remaining variables."""
    size = rough.coordinates.size
    if size > splitting.MOST_DIMENSIONS:
        return
    affordable = rough.affordable(_TAIL_PARTICLES, splitting.points_per_particle(size))
    needed = max(
        _TAIL_PARTICLES.most * DEFAULT_TOLERANCE / rough.budget.tolerance, _TAIL_PARTICLES.least
    )
    count = round(min(affordable, needed))
    learner.cover_tails(partial(_components, rough), count, rng.spawn(1)[0])


def _components(integrand: Integrand, u: Array) -> Array:
    """The `(point, component)` values of the remaining variables at these coordinates."""
    inputs, _ = integrand.inputs(u)
    return np.hstack([values.reshape(len(u), -1) for values in inputs.values()])


def _in_soft_order(found: Search, climber: Climber) -> Search:
    """The same in `SoftOrderCoordinates`, unless a mode cannot be measured in those."""
    coordinates = SoftOrderCoordinates(found.integrand.coordinates, found.modes[0])
    integrand, rough = (
        replace(version, coordinates=coordinates) for version in (found.integrand, found.rough)
    )
    prior_draws = coordinates.from_plain(found.spread.prior_draws)
    centres = coordinates.from_plain(np.array([mode.centre for mode in found.modes]))
    try:
        modes = find_modes(rough, centres, climber)
    except NumericalError:
        return found
    spread = Spread.of(prior_draws, modes[0].centre, modes[0].sds, coordinates.limits)
    particles = found.particles
    if particles is not None:
        by_power = list(map(coordinates.from_plain, particles.by_power))
        particles = replace(particles, by_power=by_power)
    return Search(integrand, rough, modes, spread, found.error, found.far_tails, particles)


def _in_bulk(found: Search) -> Search:
    """With the one mode moved to where the mass is, unless that place cannot be measured."""
    [mode] = found.modes
    guess = found.rough.coordinates.typical_point
    start = mode.centre if guess is None else guess
    try:
        bulk = bulk_near(partial(without_poles, found.rough.centred_at(start)), start, mode)
    except NumericalError:
        return found
    integrand, rough = (
        version.centred_at(bulk.centre) for version in (found.integrand, found.rough)
    )
    return replace(found, integrand=integrand, rough=rough, modes=[bulk])


def _learnt(
    found: Search, particles: Particles | None, rng: np.random.Generator
) -> ProposalLearner:
    """A proposal that starts with a component at each mode, and any that particles show."""
    integrand = found.rough
    integrand.budget.report("Learning a proposal", 0)
    mixture = Proposal.at_modes(found.modes)
    if particles is not None:
        mixture = mixture.mixed_with(particles.mixtures(rng), _SHARE_OF_PARTICLES)
    first = DefendedProposal(mixture, found.spread)
    learner = ProposalLearner(
        partial(without_poles, integrand), first, integrand.coordinates.order(), rng
    )
    learner.learn(likely_ess(found.integrand), integrand.affordable(_LEARNING))
    return learner
