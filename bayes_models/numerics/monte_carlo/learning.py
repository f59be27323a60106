"""Learns a proposal from its own weighted draws, for as long as that saves more than it costs.

A mixture of Student-t distributions is fitted by EM, and then a flow to each of its components.

References
----------
Cornuet, Marin, Mira and Robert (2012). Adaptive multiple importance sampling. Scandinavian Journal
of Statistics 39(4), 798-812.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import optimize, special

from ...arrays import Array, Function, LogDensity
from ..optimize.modes import Climber, Mode
from .defence import DefendedProposal, FlowMixture
from .faint_modes import faint_modes, mixture_for
from .flow_fit import fitted_flow
from .importance_sampling import ImportanceWeights, kish_ess, thinned
from .proposal import Proposal, extended, refitted
from .splitting import Target, tail_mixture

#: Learning ends once this share of the draws is effective. The defence alone costs a tenth.
_GOOD_EFFICIENCY = 0.6
#: The first proposal is symmetric, so it needs more. Below this it misses a skewed tail, which one
#: fit mends for less than the large weights there would cost.
_GOOD_AT_FIRST = 0.8
#: It ends too once the answer would take no more draws than so many rounds. Another round seldom
#: saves more than a third.
_ROUNDS_OF_ANSWER = 4
#: And it ends if so many rounds in a row have not raised the efficiency by this factor.
_PATIENCE = 2
_PROGRESS = 1.15
#: But it goes on, with larger rounds, until it has taken this share of the draws that the answer
#: would need. Small rounds stall on noise. That holds only above this efficiency, which shows that
#: the density can be learnt at all.
_SHARE_OF_ANSWER = 0.3
_PROMISING_EFFICIENCY = 0.02
_MOST_ROUNDS = 40
#: A small round cannot measure a lower efficiency than this.
LEAST_EFFICIENCY = 0.01
#: Each kept round is weighed under every kept proposal. Older ones add little.
_KEPT_ROUNDS = 3
#: The first round has about so many draws for each dimension, and at least so many.
_DRAWS_PER_DIMENSION = 64
_LEAST_DRAWS = 2**10
#: A round is doubled, up to so many times the first, while the fit has too few effective draws.
_MOST_GROWTH = 16
#: On the way there, it is doubled only up to so many.
_GROWTH_ON_THE_WAY = 4
#: But it is not doubled past this share of the draws that are left.
_SHARE_OF_DRAWS = 0.2

#: The weights are flattened until they leave these effective draws, and so many more for each
#: dimension, since a covariance that is fitted to fewer collapses.
_LEAST_ESS = 20
_LEAST_ESS_PER_DIMENSION = 10
#: In many dimensions they are flattened further, up to this share of the points. Short steps that
#: are fitted well get further than long ones that are mostly noise.
_FLATTENED_SHARE = 0.1
#: The least power to which the weights are raised, as a logarithm, and the least log weight. With
#: both, every weight is about one.
_LEAST_LOG_POWER = -25
_LEAST_LOG_WEIGHT = -1e6
#: A point counts for more once a coordinate is so many sds out, but by at most this factor.
_FAR = 2.5
_MOST_FAVOUR = 10
#: A fit takes about so many of the points, and so many more for each squared dimension. Its noise
#: then costs under a fifth of the efficiency.
_FITTED_POINTS = 6000
_FITTED_PER_SQUARED_DIMENSION = 2

#: The steps of EM in each round, which cost no evaluation of the density. One component needs few.
_EM_STEPS = 8
_EM_STEPS_OF_ONE = 2
#: The most components, unless there are many modes. Each adds to the cost of every weight.
_MOST_COMPONENTS = 8
#: In d dimensions, a component is added only if each then has 30 (d + 5) + 2 d² effective draws.
#: That fits its widths to about a tenth, and its correlations at a loss of an eighth of a nat.
_ESS_PER_DIMENSION = 30
_SPARE_DIMENSIONS = 5
_ESS_PER_SQUARED_DIMENSION = 2
#: It is kept if it raises the mean log density by this much, which is worth 4% of the efficiency.
_LEAST_GAIN = 0.02
#: About the parameters of each coordinate of a flow, beside its slopes.
_PARAMETERS_OF_TABLE = 10

#: For each main draw, those of the faint modes and the tails together. Such modes often hold most
#: of a variance.
_IN_FAINT_MODES = 1


@dataclass(frozen=True, eq=False)
class _Round:
    """A proposal's draws, without those at which the density is zero."""

    proposal: DefendedProposal
    count: int
    points: Array
    logps: Array
    #: At the points, the log density of each proposal that has been asked for.
    log_proposals: dict[DefendedProposal, Array] = field(default_factory=dict)

    def log_proposal(self, proposal: DefendedProposal) -> Array:
        if proposal not in self.log_proposals:
            self.log_proposals[proposal] = proposal.logpdf(self.points)
        return self.log_proposals[proposal]


class ProposalLearner:
    """Fits to the last few rounds, whose points count as draws of all their proposals together."""

    def __init__(
        self,
        log_density: LogDensity,
        proposal: DefendedProposal,
        order: Array | None,
        rng: np.random.Generator,
    ) -> None:
        """`order` is that of a flow's coordinates, scales first. Without it, none is fitted."""
        self.proposal = proposal
        #: The share of the draws that was effective, when it was last measured.
        self.efficiency = 0.0
        self._log_density = log_density
        self._order = order
        self._rng = rng
        self._first = proposal.mixture
        self._size = proposal.mixture.means.shape[1]
        self._most_components = max(_MOST_COMPONENTS, 2 * len(self._first.weights))
        self._rounds: deque[_Round] = deque(maxlen=_KEPT_ROUNDS)
        #: The first round, if that drew from several modes. A fit can lose a faint one.
        self._at_modes: _Round | None = None
        #: Whether the last fit hardly flattened its weights. Until then the efficiency is noise.
        self._has_arrived = False

    def learn(self, wanted_ess: float, most_draws: float) -> None:
        """Draw and refit, for an answer that needs this ESS, with at most so many draws."""
        first_count = 2 ** round(np.log2(max(_DRAWS_PER_DIMENSION * self._size, _LEAST_DRAWS)))
        count = first_count
        best = 0.0, self.proposal
        stalled = spent = 0
        for _ in range(_MOST_ROUNDS):
            points = self.proposal.draw(count, self._rng)
            weights = self.add(points, self._log_density(points))
            self.efficiency = weights.ess / len(points)
            most_draws -= len(points)
            spent += len(points)
            stalled = 0 if self.efficiency > _PROGRESS * best[0] else stalled + self._has_arrived
            if self.efficiency > best[0]:
                best = self.efficiency, self.proposal

            is_first = self.proposal.mixture is self._first
            is_good = self.efficiency > (_GOOD_AT_FIRST if is_first else _GOOD_EFFICIENCY)
            is_cheap = wanted_ess < _ROUNDS_OF_ANSWER * weights.ess
            if (is_good or is_cheap) and not weights.has_heavy_tail:
                return
            is_worth_more = (
                best[0] > _PROMISING_EFFICIENCY and spent < _SHARE_OF_ANSWER * wanted_ess / best[0]
            )
            if (stalled >= _PATIENCE and not is_worth_more) or most_draws < len(points):
                break
            self.refit()
            has_room = (
                count < (_MOST_GROWTH if self._has_arrived else _GROWTH_ON_THE_WAY) * first_count
                and 2 * count < _SHARE_OF_DRAWS * most_draws
            )
            is_small = (
                count < wanted_ess / max(self.efficiency, LEAST_EFFICIENCY) / _ROUNDS_OF_ANSWER / 2
            )
            if (weights.ess < self._ess_of_component or stalled) and has_room and is_small:
                count *= 2
        # The best round may only have missed the largest weights, so the last has the advantage.
        if best[0] > 2 * self.efficiency:
            self.efficiency, self.proposal = best

    @np.errstate(invalid="ignore")
    def add(self, points: Array, logps: Array) -> ImportanceWeights:
        """Keep draws of the present proposal, and give their weights under that alone."""
        is_possible = np.isfinite(logps)
        drawn = _Round(self.proposal, len(points), points[is_possible], logps[is_possible])
        if not self._rounds and len(self._first.weights) > 1:
            self._at_modes = drawn
        self._rounds.append(drawn)
        logs = np.full(len(points), -np.inf)
        logs[is_possible] = drawn.logps - drawn.log_proposal(self.proposal)
        return ImportanceWeights(logs)

    def typical(self, count: int) -> Array:
        """About so many draws of the density, in a random order, by resampling the last round."""
        last = self._rounds[-1]
        if not len(last.points):
            return last.points
        weights = special.softmax(last.logps - last.log_proposal(last.proposal))
        return last.points[self._rng.choice(len(weights), count, p=weights)]

    def refit(self) -> None:
        """Fit the mixture and its flows, with a further component if the draws can show one."""
        points, logps, log_weights = _pooled(self._rounds)
        if len(points) <= self._size:
            return
        for_detail = min(_FLATTENED_SHARE * len(points), _ESS_PER_SQUARED_DIMENSION * self._size**2)
        least_ess = max(self._least_ess, for_detail)
        self._has_arrived = ImportanceWeights(log_weights).ess >= least_ess / 2
        count = _FITTED_POINTS + _FITTED_PER_SQUARED_DIMENSION * self._size**2
        weights = _for_means(points, _flattened(log_weights, least_ess))
        rows, weights = thinned(weights, count, self._rng)
        points = points[rows]

        fitted = self._fitted(self.proposal.mixture, points, weights)
        components = len(fitted.mixture.weights)
        ess = kish_ess(weights)
        has_enough = ess > (components + 1) * self._ess_of_component
        if len(self._rounds) > 1 and has_enough and components < self._most_components:
            shortfalls = logps[rows] - fitted.logpdf(points)
            larger = extended(fitted.mixture, points, weights, shortfalls)
            grown = self._fitted(larger, points, weights)
            gain = weights @ (grown.logpdf(points) - logps[rows] + shortfalls)
            # Akaike's correction for the gain that the further parameters make by chance.
            parameters = self._size * (self._size / 2 + _PARAMETERS_OF_TABLE)
            if gain - parameters / ess > _LEAST_GAIN:
                fitted = grown
        self.proposal = replace(self.proposal, mixture=fitted.mixture, flows=fitted.flows)

    def cover_tails(self, variables: Function, count: int, rng: np.random.Generator) -> None:
        """Add components for the variables' tails, each of which `count` particles follow."""
        if (sample := self._sample()) is None:
            return
        tails = tail_mixture(self._log_density, variables, self.proposal, *sample, count, rng)
        if tails is not None:
            self.proposal = self._with_tails(tails)

    def cover_modes(
        self,
        variables: Function,
        modes: list[Mode],
        starts: Array,
        climber: Climber,
        rng: np.random.Generator,
    ) -> None:
        """Add components for the modes that the fit lost, and for fainter ones near the starts."""
        if (sample := self._sample()) is None:
            return
        points, weights = sample
        target = Target.of(self._log_density, variables, points, weights.normalised)
        modes = [*modes, *faint_modes(target, modes, starts, climber)]
        mixture = mixture_for(target, weights.log_normalizer, modes, self.proposal, rng)
        if mixture is not None:
            self.proposal = replace(self._with_tails(mixture), share_of_tails=_IN_FAINT_MODES)

    def _sample(self) -> tuple[Array, ImportanceWeights] | None:
        """All the points that are kept, with their weights, unless they are too few for a fit."""
        rounds = list(self._rounds)
        if self._at_modes and self._at_modes not in rounds:
            rounds.append(self._at_modes)
        points, _, log_weights = _pooled(rounds)
        if len(points) <= self._size:
            return None
        return points, ImportanceWeights(log_weights + np.log(len(points)))

    def _with_tails(self, tails: Proposal) -> DefendedProposal:
        if self.proposal.tails:
            tails = tails.mixed_with([self.proposal.tails], 1 / 2)
        return replace(self.proposal, tails=tails)

    def _fitted(self, mixture: Proposal, points: Array, weights: Array) -> DefendedProposal:
        for _ in range(_EM_STEPS if len(mixture.weights) > 1 else _EM_STEPS_OF_ONE):
            mixture = refitted(mixture, points, weights)
        return DefendedProposal(
            mixture, self.proposal.spread, self._flows(mixture, points, weights)
        )

    def _flows(self, mixture: Proposal, points: Array, weights: Array) -> FlowMixture | None:
        """One for each component that has enough of the points. The rest stay Student-t alone."""
        if self._order is None:
            return None
        # The curvature at a single mode owes nothing to the draws, so it steadies their fit.
        roots = self._first.roots if len(mixture.weights) == 1 else mixture.roots
        flows = []
        shares = []
        for root, own in zip(roots, mixture.responsibilities(points) * weights, strict=True):
            rows, kept = thinned(own / own.sum(), len(own) * own.sum(), self._rng)
            if kish_ess(kept) >= self._least_ess / 2:
                flows.append(fitted_flow(points[rows], kept, self._order, root))
                shares.append(own.sum())
        return FlowMixture(np.array(shares) / sum(shares), flows) if flows else None

    @property
    def _least_ess(self) -> float:
        return _LEAST_ESS + _LEAST_ESS_PER_DIMENSION * self._size

    @property
    def _ess_of_component(self) -> float:
        size = self._size
        return (
            _ESS_PER_DIMENSION * (size + _SPARE_DIMENSIONS) + _ESS_PER_SQUARED_DIMENSION * size**2
        )


def _pooled(rounds: Sequence[_Round]) -> tuple[Array, Array, Array]:
    """The rounds' points, their log densities, and log weights that sum to the density's total."""
    points = np.vstack([drawn.points for drawn in rounds])
    logps = np.concatenate([drawn.logps for drawn in rounds])
    expected = [
        np.log(own.count) + np.concatenate([drawn.log_proposal(own.proposal) for drawn in rounds])
        for own in rounds
    ]
    return points, logps, logps - np.logaddexp.reduce(expected)


def _for_means(points: Array, weights: Array) -> Array:
    """Weights that favour the far points, since p(x) |x − mean| is the best proposal for a mean."""
    squares = (points - weights @ points) ** 2
    furthest = np.sqrt((squares / (weights @ squares)).max(axis=1))
    favoured = weights * np.clip(furthest / _FAR, 1, _MOST_FAVOUR)
    return favoured / favoured.sum()


def _flattened(log_weights: Array, least_ess: float) -> Array:
    """Normalised weights, raised to a power below one if that is what leaves `least_ess`."""
    log_weights = np.maximum(log_weights - log_weights.max(), _LEAST_LOG_WEIGHT)
    # Few points cannot give so many, however flat their weights.
    least_ess = min(least_ess, len(log_weights) / 4)

    def spare_ess(log_power: float) -> float:
        return ImportanceWeights(np.exp(log_power) * log_weights).ess - least_ess

    if spare_ess(0) >= 0:
        return special.softmax(log_weights)
    log_power = optimize.brentq(spare_ess, _LEAST_LOG_POWER, 0, xtol=0.01)
    return special.softmax(np.exp(log_power) * log_weights)
