"""Gives components to the faint modes and shoulders of a density that has several modes.

A fit to weighted draws follows the mass, so it drops a mode that has a thousandth of it. But twenty
sds out, that mode holds over a quarter of a variance. A shoulder of the density can hold as much,
and no climb ends there. Both are modes of the density times a power of the distance from the mean.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from ...arrays import Array
from ...errors import NumericalError
from ..optimize.modes import Climber, Mode, find_modes
from .defence import DefendedProposal
from .proposal import Proposal, refitted
from .splitting import MOST_NOISE, Target

#: The density is tilted by this power of the squared distance. A variance weights by the first
#: power. A steeper tilt also raises a peak on a shoulder where the density slowly falls.
_TILT = 3
#: The tilt hardly changes within this squared distance, about four sds, so the bulk stays whole.
_BULK = 18
#: A mode matters if it holds this share of a variance, which is 0.05% of an sd. That leaves room
#: for a mass that the mode's curvature understates tenfold.
_LEAST_VARIANCE_SHARE = 1e-3
#: The curvature gives a skewed mode too short a tail. So many rounds, of so many draws, mend that.
_ROUNDS = 3
_DRAWS = 2**9


@np.errstate(all="ignore")
def faint_modes(target: Target, modes: list[Mode], starts: Array, climber: Climber) -> list[Mode]:
    """The modes of the tilted density, from these starts and modes, at the density's own height."""

    def log_tilt(points: Array) -> Array:
        # The scores hold each variable twice, once for each side.
        return _TILT * np.log(_BULK + np.nansum(target.scores(points) ** 2, axis=1) / 2)

    def tilted(points: Array) -> Array:
        return target.log_density(points) + log_tilt(points)

    with suppress(NumericalError):
        found = find_modes(tilted, np.vstack([[mode.centre for mode in modes], starts]), climber)
        return [replace(mode, logp=mode.logp - log_tilt(mode.centre[None])[0]) for mode in found]
    return []


@np.errstate(all="ignore")
def mixture_for(
    target: Target,
    log_normalizer: float,
    modes: list[Mode],
    proposal: DefendedProposal,
    rng: np.random.Generator,
) -> Proposal | None:
    """A component for each mode that holds some of a variance and is covered too thinly."""
    centres = np.array([mode.centre for mode in modes])
    log_masses = np.array([mode.log_mass for mode in modes]) - log_normalizer
    masses = np.exp(log_masses + centres.shape[1] * np.log(2 * np.pi) / 2)
    ratios = np.exp(target.log_density(centres) - log_normalizer - proposal.logpdf(centres))
    squared_scores = _largest_squared_scores(target, centres)
    variance_shares = masses * squared_scores
    is_thin = variance_shares * squared_scores * ratios > MOST_NOISE
    lost = np.flatnonzero(is_thin & (variance_shares > _LEAST_VARIANCE_SHARE))
    if not len(lost):
        return None
    every_mode = replace(Proposal.at_modes(modes), weights=variance_shares / variance_shares.sum())
    components = [_fitted(target, every_mode, k, rng) for k in lost.tolist()]
    # The square root gives more draws to a mode that holds more, without starving the others.
    shares = np.sqrt(variance_shares[lost])
    return Proposal.mixture_of(components, shares / shares.sum())


def _largest_squared_scores(target: Target, points: Array) -> Array:
    return np.fmax.reduce(target.scores(points) ** 2, axis=1)


def _fitted(target: Target, every_mode: Proposal, k: int, rng: np.random.Generator) -> Proposal:
    """Component k, fitted to its own mode's part of the density times the squared score."""
    component = Proposal.single(every_mode.means[k], every_mode.roots[k])
    for _ in range(_ROUNDS):
        points = component.draw(_DRAWS, rng)
        log_ratios = target.log_density(points) - component.logpdf(points)
        weights = np.exp(log_ratios - log_ratios.max()) * every_mode.responsibilities(points)[k]
        weights = np.nan_to_num(weights * _largest_squared_scores(target, points), posinf=0)
        if weights.any():
            component = refitted(component, points, weights / weights.sum())
    return component
