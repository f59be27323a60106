"""Finds the modes of an integrand, and tests over the whole prior whether any may be missing."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.stats import qmc

from ..arrays import Array, Function, LogDensity, Points
from ..numerics.monte_carlo.spread import Spread
from ..numerics.optimize.line_scan import scan_line
from ..numerics.optimize.modes import MOST_MODES, ManyModesError, Mode, without_poles
from .edges import require_no_underflow
from .integrand import Integrand
from .tails import FarTail, far_tails, mass_beyond_reach

#: From a log density and some starts, the modes that they climb to, the heaviest first.
Climber = Callable[[LogDensity, Array], list[Mode]]

#: Seconds of the default budget for the points spread over the prior, for the first pass along
#: all the lines, and for refining any one line. Each has its least and most points.
_SCATTER_SECONDS, _SCATTER_POINTS = 0.5, (2**6, 2**14)
_LINES_SECONDS, _LINES_POINTS = 1.5, (2**6, 2**14)
_REFINING_SECONDS, _REFINING_POINTS = 30, (2**10, 2**21)
#: The best of the scattered points, and of the lines' peaks, from which to climb.
_SCATTERED_STARTS = 4
_PEAK_STARTS = 24
#: How often a heavier mode may turn up, and have lines drawn through it in turn.
_MOST_ROUNDS = 5
#: The share of a line that may stay unresolved. It is about the prior chance of a miss there.
_MOST_UNRESOLVED = 1e-3
#: Points this many sds from a mode's centre belong to it.
_SAME_MODE = 2.0
#: A mode with this many nats less mass than the heaviest moves no answer by much.
_LIGHT = 7.0
#: The starts that must reach each heavy mode. If one alone did, others like it were missed.
_LEAST_HITS = 2


class IncompleteSearchError(ManyModesError):
    """There are more peaks than any route can search or cover."""


@dataclass(frozen=True, eq=False)
class Search:
    """The modes, the heaviest first, with the integrand centred on that one."""

    integrand: Integrand
    modes: list[Mode]
    #: Covers the prior, and every distance from the heaviest mode.
    spread: Spread
    #: What rounding and the range of a double add to any answer's error, in sds.
    error: float
    far_tails: dict[int, FarTail]


def search(integrand: Integrand, climb: Climber, most_starts: int, reach: float) -> Search:
    """Climb from starts all over the prior, then from the peaks on lines through the best mode.

    `most_starts` and `reach` are as for `Integrand.starts`.
    """
    integrand.budget.report("Searching for modes", 0)
    coordinates = integrand.coordinates
    prior_draws = coordinates.prior_draws()
    starts = integrand.starts(prior_draws, most_starts, reach)
    modes = climb(integrand, np.vstack([starts, _best_scattered(integrand, prior_draws)]))
    for _ in range(_MOST_ROUNDS):
        best = modes[0]
        _require_no_underflow(integrand, best)
        spread = Spread.of(prior_draws, best.centre, best.sds, coordinates.limits)
        peaks, rugged = _scan_lines(integrand, spread, best, min(_PEAK_STARTS, most_starts))
        modes = _with_peaks(integrand, climb, modes, peaks)
        if best.distances(modes[0].centre[None])[0] < _SAME_MODE:
            break
    else:
        raise IncompleteSearchError(
            "Each search finds a higher mode, so the highest may be missing."
        )
    integrand = integrand.centred_at(modes[0].centre)
    error = mass_beyond_reach(integrand, modes[0])
    error += integrand.marginal.conditioning_error(integrand.point(modes[0].centre))
    _require_complete(integrand, modes, rugged)
    return Search(integrand, modes, spread, error, far_tails(integrand, modes[0]))


def _require_no_underflow(integrand: Integrand, mode: Mode) -> None:
    """Refuse if the density underflows near this mode."""
    coordinates = integrand.coordinates
    states = integrand.marginal.likeliest_states(integrand.point(mode.centre))

    def log_density(z: Array) -> Array:
        logp, rounding = integrand.with_rounding(mode.centre + z @ mode.basis.T)
        # A cut that the integrand makes itself is allowed for elsewhere.
        is_cut = ~np.isfinite(logp) & ~(rounding <= integrand.most_rounding)
        return np.where(is_cut, np.finfo(float).min / 2, logp)

    def inputs_at(z: Array) -> Points:
        u = np.clip(mode.centre + z @ mode.basis.T, *coordinates.limits)
        return coordinates.inputs(u)[0] | states

    require_no_underflow(integrand.marginal.density, log_density, inputs_at, coordinates.size)


def _best_scattered(integrand: Integrand, prior_draws: Array) -> Array:
    """The highest of many points over the prior, which may lie on a peak too narrow to climb to."""
    coordinates = integrand.coordinates
    spread = Spread.of(
        prior_draws, coordinates.start()[0], np.full(coordinates.size, 0.01), coordinates.limits
    )
    count = integrand.affordable(_SCATTER_SECONDS, _SCATTER_POINTS)
    points = spread.points(qmc.Sobol(coordinates.size, rng=1).random_base2(int(np.log2(count))))
    return points[np.argsort(-without_poles(integrand, points))[:_SCATTERED_STARTS]]


def _scan_lines(
    integrand: Integrand, spread: Spread, mode: Mode, most_peaks: int
) -> tuple[Array, bool]:
    """The highest peaks along each coordinate from a mode, and whether one line has many."""
    labels = integrand.coordinates.labels()
    first = max(
        integrand.affordable(_LINES_SECONDS, _LINES_POINTS) // len(labels), _LINES_POINTS[0]
    )
    most = integrand.affordable(_REFINING_SECONDS, _REFINING_POINTS)
    peaks, logps, rugged = [], [], []
    for coordinate, label in enumerate(labels):
        on_line = partial(_on_line, spread, mode.centre, coordinate)
        scan = scan_line(
            partial(_line_density, integrand, on_line),
            partial(spread.prior_cdf, coordinate),
            mode.logp,
            first,
            most,
        )
        if scan.unresolved > _MOST_UNRESOLVED:
            raise IncompleteSearchError(
                f"The density has too many peaks along {label} to search them all, so its highest "
                f"mode may be missing. Give {label} a narrower prior."
            )
        peaks.append(on_line(scan.places))
        logps.append(scan.logps)
        below = spread.prior_cdf(coordinate, scan.places)
        if np.sum(np.minimum(below, 1 - below) > _MOST_UNRESOLVED) > MOST_MODES:
            rugged.append(label)
    if len(rugged) > 1:
        raise IncompleteSearchError(
            f"The density has many peaks along each of {', '.join(rugged)}, too many to search "
            "together, so its highest mode may be missing. Give those narrower priors."
        )
    highest = np.argsort(-np.concatenate(logps))[: most_peaks + len(labels)]
    return np.vstack(peaks)[highest], bool(rugged)


def _on_line(spread: Spread, centre: Array, coordinate: int, levels: Array) -> Array:
    """The centre, with one coordinate moved to each of these quantiles of the spread."""
    points = np.tile(centre, (len(levels), 1))
    points[:, coordinate] = spread.quantiles(coordinate, levels)
    return points


def _line_density(integrand: Integrand, on_line: Function, levels: Array) -> Array:
    return without_poles(integrand, on_line(levels))


def _with_peaks(
    integrand: Integrand, climb: Climber, modes: list[Mode], peaks: Array
) -> list[Mode]:
    """These modes, and any others that the peaks climb to."""
    peaks = peaks[np.min([mode.distances(peaks) for mode in modes], axis=0) > _SAME_MODE]
    if not len(peaks):
        return modes
    found = climb(integrand, np.vstack([[mode.centre for mode in modes], peaks]))

    def hits(new: Mode) -> float:
        """Only the first starts were independent, but a scan finds its peaks by no mere luck."""
        earlier = [old.hits for old in modes if new.distances(old.centre[None])[0] < _SAME_MODE]
        return sum(earlier) + _LEAST_HITS * (new.hits > len(earlier))

    return [replace(mode, hits=hits(mode)) for mode in found]


def _require_complete(integrand: Integrand, modes: list[Mode], rugged: bool) -> None:
    if len(modes) > MOST_MODES:
        along = _differing(integrand, modes)
        if rugged:
            raise IncompleteSearchError(
                f"The posterior has more than {MOST_MODES} modes along {along}."
            )
        # Another route's climber may yet follow a ridge to one mode.
        raise ManyModesError(
            f"The posterior has more than {MOST_MODES} modes, or a curved ridge, along {along}."
        )
    fewest = min(mode.hits for mode in modes if mode.log_mass > modes[0].log_mass - _LIGHT)
    # One line covers a single parameter, and a single rugged one among several.
    if integrand.coordinates.size > 1 and not rugged and fewest < _LEAST_HITS:
        raise ManyModesError(
            "The posterior has modes that are hard to find, so some may be missing."
        )


def _differing(integrand: Integrand, modes: list[Mode]) -> str:
    """The variables in which these modes differ, for a message."""
    sds = np.min([mode.sds for mode in modes], axis=0)
    gaps = np.ptp([mode.centre for mode in modes], axis=0) / sds
    owners = np.array(integrand.coordinates.owners())[gaps >= min(_SAME_MODE, gaps.max())]
    return integrand.marginal.density.listed(dict.fromkeys(owners.tolist()))
