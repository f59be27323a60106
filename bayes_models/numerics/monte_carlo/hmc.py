"""Hamiltonian Monte Carlo on many short chains at once, in NumPy.

It needs no compiling, and shares no code with the samplers that it serves as a reference for.
"""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from scipy import special

from ...arrays import Array

#: A trajectory's length, in whitened units. For a normal target, a length of π / 2 gives a draw
#: that is independent of the last.
_LENGTH = 1.5
#: The most leapfrog steps in a trajectory, which bounds the time if the step size collapses.
_MOST_STEPS = 200
#: The mean acceptance probability that the step size is tuned to, as in Stan and PyMC.
_ACCEPTANCE = 0.8
#: The first step size, before it is scaled by dimension^(−1/4), which keeps the acceptance steady.
_FIRST_STEP = 0.7
#: The log of the step size changes by this multiple of the acceptance's excess over its target.
#: The acceptance is a mean over many chains, so it is precise enough for so large a gain.
_TUNING_GAIN = 1.3
#: Each chain's step size is multiplied by a uniform draw from this range, so that a small step
#: sometimes frees it from a tight corner.
_JITTER = (0.5, 1.4)

#: Warm-up has at most this many windows. The mass matrix is estimated again after each.
_MOST_WINDOWS = 25
#: The transitions in a window, and how many of the first are left out of that estimate because
#: the chains are still spreading under the new mass matrix.
_WINDOW = 5
_DISCARDED = 2
#: Warm-up ends once the sds have grown by less than this factor in a window, and the mean log
#: density has moved by less than this many of its sds. Both allow for the noise of a few chains.
_SETTLED_GROWTH = 1.35
_SETTLED_DRIFT = 0.5
#: The growth is this quantile over the coordinates, since the largest of many would be noise.
_GROWTH_QUANTILE = 0.98
#: The old mass matrix counts as this many points for each coordinate, which keeps the new one
#: positive definite however few the points are.
_PRIOR_POINTS = 2
#: Transitions that tune the step size to the last mass matrix.
_FINAL_TUNING = 3

#: Bridge sampling fits a full covariance only with this many draws for each coordinate. With fewer,
#: the noise of the correlations could cost more than they gain.
_DRAWS_FOR_COVARIANCE = 50
#: Steps of the bridge's fixed-point iteration. They are cheap, so convergence is not tested.
_BRIDGE_STEPS = 100


class Differentiable(Protocol):
    """A log density on rows of unbounded coordinates."""

    def log_density(self, x: Array) -> Array: ...
    def gradient(self, x: Array) -> Array: ...


class HMC:
    """Chains that start about `centre`, spread by `root`, and are warmed up when made.

    `root` is a square root of a rough covariance, or a vector of sds.
    """

    def __init__(
        self,
        target: Differentiable,
        centre: Array,
        root: Array,
        count: int,
        rng: np.random.Generator,
    ) -> None:
        self.target = target
        self.root = root
        self.rng = rng
        # Half the spread keeps the chains out of the tails, where a rough guess may be far off.
        self.x = centre + self._unwhiten(rng.standard_normal((count, len(centre)))) / 2
        self.logp = target.log_density(self.x)
        self.grad = target.gradient(self.x)
        self.step = _FIRST_STEP * len(centre) ** -0.25
        self._warm_up()

    def run(self, draws: int) -> Array:
        """The next `(draw, chain, coordinate)` positions."""
        result = np.empty((draws, *self.x.shape))
        for row in result:
            self._transition()
            row[:] = self.x
        return result

    def _warm_up(self) -> None:
        """Tune the step size and the mass matrix, until the chains stop spreading and drifting."""
        for window in range(_MOST_WINDOWS):
            before = self.logp.mean()
            positions = []
            for _ in range(_WINDOW):
                self._tuning_transition()
                positions.append(self.x)
            growth = self._adapt_mass_matrix(np.concatenate(positions[_DISCARDED:]))
            drift = abs(self.logp.mean() - before) / self.logp.std()
            if window > 0 and growth < _SETTLED_GROWTH and drift < _SETTLED_DRIFT:
                break
        for _ in range(_FINAL_TUNING):
            self._tuning_transition()

    def _tuning_transition(self) -> None:
        acceptance = self._transition()
        self.step *= np.exp(_TUNING_GAIN * (acceptance - _ACCEPTANCE))

    def _unwhiten(self, z: Array) -> Array:
        return z * self.root if self.root.ndim == 1 else z @ self.root.T

    def _adapt_mass_matrix(self, points: Array) -> float:
        """Take the points' covariance as the inverse mass matrix; return how much it grew."""
        old_sds = np.linalg.norm(self.root.reshape(len(self.root), -1), axis=1)
        sds = points.std(axis=0)
        if self.root.ndim == 1:
            self.root = sds
        else:
            white = np.linalg.solve(self.root, (points - points.mean(axis=0)).T)
            size = len(white)
            weight = len(points) / (len(points) + _PRIOR_POINTS * size)
            covariance = weight * np.cov(white) + (1 - weight) * np.eye(size)
            self.root = self.root @ np.linalg.cholesky(covariance)
        return float(np.quantile(sds / old_sds, _GROWTH_QUANTILE))

    @np.errstate(all="ignore")
    def _transition(self) -> float:
        """One transition of every chain; returns the mean acceptance probability."""
        rng = self.rng
        steps = int(min(np.ceil(_LENGTH / self.step), _MOST_STEPS))
        step = min(self.step, _LENGTH / steps) * rng.uniform(*_JITTER, (len(self.x), 1))
        momentum = rng.standard_normal(self.x.shape)
        energy = (momentum**2).sum(axis=1) / 2 - self.logp
        x, grad, momentum = self._leapfrog(momentum, step, steps)
        logp = self.target.log_density(x)
        log_ratio = np.nan_to_num(energy + logp - (momentum**2).sum(axis=1) / 2, nan=-np.inf)
        accepted = np.log(rng.random(len(x))) < log_ratio
        self.x = np.where(accepted[:, None], x, self.x)
        self.grad = np.where(accepted[:, None], grad, self.grad)
        self.logp = np.where(accepted, logp, self.logp)
        return float(np.exp(np.minimum(log_ratio, 0)).mean())

    def _leapfrog(self, momentum: Array, step: Array, steps: int) -> tuple[Array, Array, Array]:
        """The position, gradient and momentum at the end of each chain's trajectory."""
        x = self.x
        grad = self.grad
        for k in range(steps):
            # The momentum takes half a step at each end, and whole steps between.
            kick = step / 2 if k == 0 else step
            momentum = momentum + kick * self._whitened_gradient(grad)
            x = x + step * self._unwhiten(momentum)
            grad = self.target.gradient(x)
        return x, grad, momentum + step / 2 * self._whitened_gradient(grad)

    def _whitened_gradient(self, grad: Array) -> Array:
        return grad * self.root if self.root.ndim == 1 else grad @ self.root


def effective_size(values: Array) -> float:
    """The least effective sample size in `(draw, chain, column)` values, from the chains' means.

    It is chains · Var(value) / Var(a chain's mean), and at most the number of draws in all.
    """
    draws, chains = values.shape[:2]
    ratio = values.mean(axis=0).var(axis=0, ddof=1) / np.maximum(values.var(axis=(0, 1)), 1e-300)
    return float(chains / max(ratio.max(), 1 / draws))


def bridge_sampling(
    log_density: Callable[[Array], Array], draws: Array, rng: np.random.Generator
) -> float:
    """The log of a density's integral, from its draws, by a bridge to a normal proposal.

    Half of the draws fit the proposal q. With r = p / q, the integral Z is the fixed point of
    Σ r / (r + Z) over draws of q = Σ Z / (r + Z) over as many of p (Meng and Wong, 1996).
    """
    fitting, held_out = np.array_split(draws, 2)
    centre = fitting.mean(axis=0)
    size = draws.shape[1]
    if len(fitting) > _DRAWS_FOR_COVARIANCE * size:
        root = np.linalg.cholesky(np.cov(fitting.T))
    else:
        root = np.diag(fitting.std(axis=0))
    constant = np.log(np.diag(root)).sum() + size * np.log(2 * np.pi) / 2

    def log_ratios(z: Array) -> Array:
        parts = np.array_split(centre + z @ root.T, 1 + len(z) // 256)
        return np.concatenate([log_density(x) for x in parts]) + (z**2).sum(axis=1) / 2 + constant

    at_draws = log_ratios(np.linalg.solve(root, (held_out - centre).T).T)
    at_normal = log_ratios(rng.standard_normal(held_out.shape))
    log_integral = float(np.median(at_draws))
    for _ in range(_BRIDGE_STEPS):
        log_terms = special.log_expit([at_normal - log_integral, log_integral - at_draws])
        log_integral += np.subtract(*special.logsumexp(log_terms, axis=1))
    return log_integral
