"""Follows both tails of each variable by multilevel splitting, and fits a proposal to them.

A thousandth of the mass, ten sds out, holds a tenth of a variance. A proposal that is learnt from
its own draws may never see it, and neither the weights nor the replicates then show the loss.
Markov chains that are confined to ever further tails do reach it. They only show the proposal where
to go, so it does not matter whether they have mixed.

References
----------
Au and Beck (2001). Estimation of small failure probabilities in high dimensions by subset
simulation. Probabilistic Engineering Mechanics 16(4), 263-277.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import stats

from ...arrays import Array, Function, LogDensity
from .defence import DefendedProposal
from .importance_sampling import ImportanceWeights, kish_ess, resampled
from .proposal import Proposal, fitted_from
from .spread import Spread

#: In more dimensions, a tail's few particles cannot fit a component that lands its draws there.
MOST_DIMENSIONS = 16
#: The mass of the first tails, which a few thousand draws still show.
_FIRST_MASS = 0.01
#: Each level keeps this share of the last one's mass.
_KEPT_SHARE = 0.25
#: Along a thin ridge a level may gain only a sd or two, and mass matters out to some thirty.
_MOST_LEVELS = 16
#: A tail is followed while it holds this share of the variance. A normal one ends at level four.
_LEAST_VARIANCE_SHARE = 0.003
_USUAL_LEVELS = 4
#: A level has so many sweeps. Each has a jump, a crossover, and so many pairs of steps.
_SWEEPS = 2
_STEPS = 2
#: A step is a multiple, in this range, of the gap between two particles of the same tail.
_MULTIPLES = 0.2, 1.5
#: A step along a tail is such a multiple of the way that its particles came from the last level.
_MULTIPLES_ALONG = 0.3, 5.0
#: A tail needs a component if it adds this much to the variance of one draw's weighted squared
#: score. That variance is 2 for the whole of a normal distribution.
MOST_NOISE = 4.0
#: A draw whose weight, over the mean weight, times its squared score is above this holds over 1% of
#: a variance in a sample of 10,000. The fit gives the particles less weight as they fall below it.
_THIN = 100.0
#: A tail gets up to so many components, each with so many effective particles for each dimension.
_MOST_COMPONENTS = 8
_PARTICLES_PER_DIMENSION = 8
#: The tails divide this share of their draws by the parts of the variances that they hold. They
#: divide the rest equally, since those parts are known only roughly.
_SHARE_BY_NEED = 0.5
#: A first component has at least this share of the density's width.
_LEAST_WIDTH = 0.01


def points_per_particle(size: int) -> int:
    """About how many evaluations one more particle in every tail takes, in so many dimensions."""
    return 2 * size * _USUAL_LEVELS * _SWEEPS * (2 + 2 * _STEPS)


@np.errstate(all="ignore")
def tail_mixture(
    log_density: LogDensity,
    variables: Function,
    proposal: DefendedProposal,
    points: Array,
    weights: ImportanceWeights,
    count: int,
    rng: np.random.Generator,
) -> Proposal | None:
    """Components for the tails that the proposal covers too thinly, if there are any.

    `variables` maps `(point, coordinate)` values to the `(point, variable)` values whose moments
    are wanted. The `points` are weighted draws of the density. Each tail has `count` particles.
    """
    masses = weights.normalised
    target = Target.of(log_density, variables, points, masses)
    tails = _Tails.first(target, points, masses, count, rng)
    bulk = points[resampled(masses, count, rng)]
    bulk_logps = log_density(bulk)
    levels: defaultdict[int, list[_Level]] = defaultdict(list)
    for level in range(_MOST_LEVELS):
        if not len(tails.sides):
            break
        for _ in range(_SWEEPS):
            if proposal.spread is not None:
                tails.jump(proposal.spread, rng)
            tails.cross_over(bulk, bulk_logps, rng)
            for _ in range(_STEPS):
                tails.step_along(rng)
                tails.step(rng)
        # Particles that have not mixed fall behind, where there is more mass than their level's.
        estimates = np.exp(tails.log_masses() - weights.log_normalizer)
        tail_masses = np.clip(estimates, _FIRST_MASS * _KEPT_SHARE**level, _FIRST_MASS)
        ratios = np.exp(tails.logps - weights.log_normalizer - tails.at_each(proposal.logpdf))
        found = zip(tails.sides, tail_masses, tails.points, tails.scores**2, ratios, strict=True)
        for side, *fields in found:
            levels[side].append(_Level(*fields))
        goes_on = tail_masses * np.mean(tails.scores**2, axis=1) > _LEAST_VARIANCE_SHARE
        tails = tails.further(goes_on, rng)
    thin = [own for own in levels.values() if any(level.noise > MOST_NOISE for level in own)]
    if not thin:
        return None
    needs = np.array([sum(level.needs.mean() for level in own) for own in thin])
    shares = _SHARE_BY_NEED * needs / needs.sum() + (1 - _SHARE_BY_NEED) / len(thin)
    return Proposal.mixture_of([_fitted(own, target.sds, rng) for own in thin], shares)


@dataclass(frozen=True, eq=False)
class _Level:
    """The particles of one tail beyond one threshold, which have this mass together."""

    mass: float
    points: Array
    squared_scores: Array
    #: The density over the proposal's.
    ratios: Array

    @property
    def noise(self) -> float:
        """What it adds to the variance of one draw's weighted squared score."""
        return self.mass * float(np.mean(self.ratios * self.squared_scores**2))

    @property
    def needs(self) -> Array:
        """For each particle, its part of the variance, as far as that is thinly covered."""
        thinness = np.fmin(self.ratios * self.squared_scores / _THIN, 1)
        return self.mass * self.squared_scores * thinness


@dataclass(frozen=True, eq=False)
class Target:
    """The density, with the moments of its coordinates and of its variables."""

    log_density: LogDensity
    variables: Function
    means: Array
    sds: Array
    variable_means: Array
    variable_sds: Array

    @classmethod
    def of(cls, log_density: LogDensity, variables: Function, points: Array, masses: Array) -> Self:
        def moments(values: Array) -> tuple[Array, Array]:
            mean = masses[masses > 0] @ values[masses > 0]
            return mean, np.sqrt(masses[masses > 0] @ (values[masses > 0] - mean) ** 2)

        return cls(log_density, variables, *moments(points), *moments(variables(points)))

    def scores(self, points: Array) -> Array:
        """As `(point, side)`, how many sds each variable is above its mean, and then below it."""
        above = (self.variables(points) - self.variable_means) / self.variable_sds
        return np.hstack([above, -above])


@dataclass(eq=False)
class _Tails:
    """For each tail, particles of the density where one side's score reaches a threshold."""

    target: Target
    #: For each tail, its column in the target's scores, and its least score.
    sides: Array
    thresholds: Array
    #: As `(tail, coordinate)`, the mean of the level before.
    origins: Array
    #: As `(tail, particle, coordinate)`, and the two below as `(tail, particle)`.
    points: Array
    logps: Array
    scores: Array

    @classmethod
    def first(
        cls, target: Target, points: Array, masses: Array, count: int, rng: np.random.Generator
    ) -> Self:
        """By resampling the weighted points. A variable that is constant has no tails."""
        points, masses = points[masses > 0], masses[masses > 0]
        scores = target.scores(points).T
        sides = np.flatnonzero(np.isfinite(scores).all(axis=1))
        thresholds = np.empty(len(sides))
        rows = np.empty((len(sides), count), int)
        for k, own in enumerate(scores[sides]):
            thresholds[k] = np.quantile(own, 1 - _FIRST_MASS, weights=masses, method="inverted_cdf")
            beyond = masses * (own >= thresholds[k])
            rows[k] = resampled(beyond / beyond.sum(), count, rng)
        distinct, where = np.unique(rows, return_inverse=True)
        logps = target.log_density(points[distinct])[where]
        origins = np.tile(target.means, (len(sides), 1))
        particles = points[rows], logps, scores[sides[:, None], rows]
        return cls(target, sides, thresholds, origins, *particles)

    def at_each(self, function: Function) -> Array:
        return function(np.concatenate(self.points)).reshape(self.logps.shape)

    def log_masses(self) -> Array:
        """The mean log density plus the entropy, which is taken to be that of a normal density."""
        _, count, size = self.points.shape
        deviations = self.points - self.points.mean(axis=1, keepdims=True)
        _, log_determinants = np.linalg.slogdet(deviations.mT @ deviations / count)
        return self.logps.mean(axis=1) + (size * np.log(2 * np.pi * np.e) + log_determinants) / 2

    def further(self, goes_on: Array, rng: np.random.Generator) -> "_Tails":
        """The next level of those tails, with copies of each one's furthest particles."""
        count = self.logps.shape[1]
        tails = np.flatnonzero(goes_on)
        furthest = np.argsort(self.scores[tails], axis=1)[:, -round(_KEPT_SHARE * count) :]
        copies = rng.permutation(count) % furthest.shape[1]
        kept = tails[:, None], furthest[:, copies]
        thresholds = self.scores[tails, furthest[:, 0]]
        particles = self.points[kept], self.logps[kept], self.scores[kept]
        origins = self.points[tails].mean(axis=1)
        return _Tails(self.target, self.sides[tails], thresholds, origins, *particles)

    def step(self, rng: np.random.Generator) -> None:
        """A move of differential evolution, whose steps have the shape of the tail."""
        shape = self.logps.shape
        multiples = stats.loguniform.rvs(*_MULTIPLES, size=(*shape, 1), random_state=rng)
        gaps = self.points[:, rng.permutation(shape[1])] - self.points[:, rng.permutation(shape[1])]
        self._accept(self.points + multiples * gaps, np.zeros(shape), rng)

    def step_along(self, rng: np.random.Generator) -> None:
        """A step along a ridge, on which selection would otherwise bunch the particles together."""
        shape = self.logps.shape
        multiples = stats.loguniform.rvs(*_MULTIPLES_ALONG, size=(*shape, 1), random_state=rng)
        multiples *= rng.choice([-1, 1], multiples.shape)
        directions = self.points.mean(axis=1) - self.origins
        self._accept(self.points + multiples * directions[:, None], np.zeros(shape), rng)

    def cross_over(self, bulk: Array, bulk_logps: Array, rng: np.random.Generator) -> None:
        """Trade about half of the coordinates with a draw of the whole density.

        That brings in the other variables' modes, which a tail's few ancestors may lack.
        """
        partners = rng.integers(len(bulk), size=self.logps.shape)
        is_traded = rng.random(self.points.shape) < 1 / 2
        offspring = np.where(is_traded, self.points, bulk[partners])
        logps = self.target.log_density(np.concatenate(offspring)).reshape(self.logps.shape)
        proposed = np.where(is_traded, bulk[partners], self.points)
        self._accept(proposed, logps - bulk_logps[partners], rng)

    def jump(self, spread: Spread, rng: np.random.Generator) -> None:
        """Draw from the spread, on its own side, the coordinate in which a tail is furthest out."""
        offsets = (self.points.mean(axis=1) - self.target.means) / self.target.sds
        proposed = self.points.copy()
        log_corrections = np.empty(self.logps.shape)
        for tail, k in enumerate(np.abs(offsets).argmax(axis=1)):
            knots = spread.knots[k]
            middle = np.searchsorted(knots, self.target.means[k]) / len(knots)
            low, high = (middle, 1.0) if offsets[tail, k] > 0 else (0.0, middle)
            levels = rng.uniform(low, high, size=len(proposed[tail]))
            proposed[tail, :, k] = spread.quantiles(k, levels)
            old, new = (spread.log_densities(x[tail])[:, k] for x in (self.points, proposed))
            log_corrections[tail] = old - new
        self._accept(proposed, log_corrections, rng)

    def _accept(self, proposed: Array, log_corrections: Array, rng: np.random.Generator) -> None:
        """The Metropolis–Hastings step. The density is not evaluated outside a tail."""
        every_side = self.target.scores(np.concatenate(proposed)).reshape(*self.logps.shape, -1)
        scores = every_side[np.arange(len(self.sides)), :, self.sides]
        is_inside = scores >= self.thresholds[:, None]
        if not is_inside.any():
            return
        logps = np.full(scores.shape, -np.inf)
        logps[is_inside] = self.target.log_density(proposed[is_inside])
        accepts = logps - self.logps + log_corrections > -rng.exponential(size=logps.shape)
        self.points[accepts] = proposed[accepts]
        self.logps[accepts] = logps[accepts]
        self.scores[accepts] = scores[accepts]


def _fitted(levels: list[_Level], sds: Array, rng: np.random.Generator) -> Proposal:
    """A mixture for one tail. The best proposal for a variance is p(x) times the squared score."""
    points = np.vstack([level.points for level in levels])
    weights = np.concatenate([level.needs for level in levels])
    weights /= weights.sum()
    supported = kish_ess(weights) // (_PARTICLES_PER_DIMENSION * len(sds))
    means = points[resampled(weights, int(np.clip(supported, 1, _MOST_COMPONENTS)), rng)]
    return fitted_from(means, points, weights, _LEAST_WIDTH * sds)
