"""Integrates one to three parameters on grids, or one on adaptive panels."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from ..arrays import Array
from ..distributions import Conditional, Factor
from ..distributions.marginals import BaseMarginal, Marginal
from ..distributions.simple_marginals import Stacked
from ..distributions.tabulated.grid import GridJoint, GridMarginal
from ..distributions.tabulated.unnormalized import normalise
from ..errors import ImproperPosteriorError, NoReferenceError, NumericalError
from ..numerics.optimize.simplex_climber import SimplexClimber
from ..numerics.quadrature.grid import Effort, Grid, UnresolvedError, integrate, needs_shear
from .far_tails import FarTail
from .integrand import Integrand
from .search import Search

#: The share of a variance that a grid may lose in a far tail, which moves an sd by 0.05%.
_SLACK = 1e-3
#: A light-tailed variance changes by up to this many times the error of the CDF, since misplaced
#: mass lies within about 5.5 sds, whose square this is.
_VARIANCE_PER_ERROR = 30
#: A single parameter's grid that misses its aim by more than this factor has met a jump or a kink,
#: so panels are tried too.
_NEAR_AIM = 10
#: Without a grid, a rule's nodes lie at the quantiles of these normal scores: 0.025 apart, and out
#: to a tail area of 1e-12.
_NODE_SCORES = np.linspace(-7, 7, 561)
#: A node this light beside the heaviest is left out of a rule. Even a million of them hold less
#: mass than a grid's error.
_NEGLIGIBLE_NODE = 1e-13


@dataclass(frozen=True, eq=False)
class Quadrature:
    """A marginal for each component. With only one, there may be no `joint`."""

    integrand: Integrand
    components: list[BaseMarginal]
    joint: GridJoint | None
    log_normalizer: float
    #: The most by which a mean moved, in sds, between the last two grids. It is at least the change
    #: of a CDF or of the log normaliser, which stand in for a mean that is not settled.
    error: float

    @property
    def marginals(self) -> dict[str, Marginal]:
        return {
            name: Stacked([self.components[k] for k in columns.ravel()], columns.shape)
            if columns.ndim
            else self.components[columns]
            for name, columns in self.integrand.coordinates.components.items()
        }

    @property
    def factor(self) -> Factor:
        if self.joint is not None:
            return self.joint
        [(name, columns)] = self.integrand.coordinates.components.items()
        return Conditional(name, self.marginals[name], shape=columns.shape)

    def nodes(self, stride: int, offset: int) -> tuple[dict[str, Array], Array]:
        """A rule from every so many nodes along each axis: the inputs there, and their weights."""
        chosen = slice(offset, None, stride)
        if self.joint is None:
            scores = _NODE_SCORES[chosen]
            x = self.components[0].ppf(special.ndtr(scores))[:, None]
            weights = np.exp(-(scores**2) / 2)
        else:
            grid = self.joint.grid
            table = grid.density[(chosen,) * len(grid.nodes)]
            kept = np.nonzero(table > _NEGLIGIBLE_NODE)
            w = np.transpose([axis[chosen][at] for axis, at in zip(grid.nodes, kept, strict=True)])
            u = np.clip(grid.frame.forward(w), *self.joint.transform.limits)
            x = self.joint.transform.forward(u)
            weights = table[kept]
        return self.integrand.coordinates.from_columns(x), weights / weights.sum()


def by_quadrature(searched: Search, effort: Effort) -> Quadrature:
    """The parameters must all have fixed bounds, or lie on a simplex."""
    integrand = searched.integrand
    transform = integrand.coordinates.fixed
    peaks = transform.forward(np.clip([mode.centre for mode in searched.modes], *transform.limits))
    if peaks.shape[1] > 1:
        return _by_grids(searched, peaks, effort)
    try:
        by_grid = _by_grids(searched, peaks, effort)
    except UnresolvedError:
        return _by_panels(integrand, peaks, None, effort)
    if by_grid.error <= _NEAR_AIM * effort.aim:
        return by_grid
    return _by_panels(integrand, peaks, by_grid, effort)


def _by_grids(searched: Search, peaks: Array, effort: Effort) -> Quadrature:
    """`peaks` has the components at each mode."""
    integrand = searched.integrand
    count = peaks.shape[1]
    has_simplex = count > integrand.coordinates.size
    if effort.is_smooth and not has_simplex and not needs_shear(searched.modes):
        results = _on_one_grid(searched, effort)
    else:
        each = replace(effort, spare_points=effort.spare_points / count)
        results = [_on_own_grid(searched, peaks, component, each) for component in range(count)]
    grids, marginals, errors = zip(*results, strict=True)
    # Each grid may be off by the acceptable error, in opposite directions.
    disagreement = np.ptp([grid.log_normalizer for grid in grids])
    if disagreement > 2 * effort.acceptable:
        raise NoReferenceError("Quadrature could not resolve this posterior: its grids disagree.")

    coordinates = integrand.coordinates
    transform, _ = coordinates.fixed.leading(0)
    unknown_if_cut = partial(integrand.at_columns, untrusted=np.nan)
    joint = GridJoint(grids[0], transform, unknown_if_cut, coordinates.components)
    error = max(disagreement, *errors)
    return Quadrature(integrand, list(marginals), joint, grids[0].log_normalizer, error)


class _OnGrid(NamedTuple):
    """A grid whose first axis is some component, that component's marginal, and its error."""

    grid: Grid
    marginal: GridMarginal
    error: float


def _on_one_grid(searched: Search, effort: Effort) -> list[_OnGrid]:
    """A grid without a shear gives the marginal along each of its axes."""
    integrand = searched.integrand
    integrand.budget.report("Integrating on a grid", 0)
    limits = integrand.coordinates.limits
    grid, coarser, error = integrate(
        integrand, searched.modes, limits, integrand.stricter(), effort, sheared=False
    )
    return [
        _along_first_axis(searched, k, grid.starting_with(k), coarser.starting_with(k), error)
        for k in range(integrand.coordinates.size)
    ]


@np.errstate(invalid="ignore")
def _on_own_grid(searched: Search, peaks: Array, component: int, effort: Effort) -> _OnGrid:
    """A sheared grid gives the marginal of its first axis alone, so this component goes first."""
    integrand = searched.integrand
    integrand.budget.report("Integrating on a grid", component / peaks.shape[1])
    transform, _ = integrand.coordinates.fixed.leading(component)
    log_density = integrand.over(transform)
    size = integrand.coordinates.size
    if peaks.shape[1] > size:
        # A simplex has other coordinates for each order of its components.
        modes = [SimplexClimber().mode_at(log_density, u) for u in transform.inverse(peaks)]
    else:
        order = [component, *(k for k in range(size) if k != component)]
        modes = [replace(m, centre=m.centre[order], basis=m.basis[order]) for m in searched.modes]
    # The grids must agree with each other, so it is enough to check the first on a lattice.
    for_lattice = None if component else integrand.stricter().over(transform)
    grid, coarser, error = integrate(log_density, modes, transform.limits, for_lattice, effort)
    return _along_first_axis(searched, component, grid, coarser, error)


@np.errstate(invalid="ignore")
def _along_first_axis(
    searched: Search, component: int, grid: Grid, coarser: Grid, error: float
) -> _OnGrid:
    integrand = searched.integrand
    _, bounds = integrand.coordinates.fixed.leading(component)
    fine, coarse = GridMarginal.of(grid, bounds), GridMarginal.of(coarser, bounds)
    tail = searched.far_tails.get(component)
    settled = _settled(fine, coarse, error, tail, integrand.coordinates.size)
    shift = abs(fine.mean() - coarse.mean()) / fine.std() if settled == 2 else 0
    return _OnGrid(grid, replace(fine, settled=settled), np.fmax(error, shift))


def _settled(
    fine: GridMarginal, coarse: GridMarginal, error: float, tail: FarTail | None, size: int
) -> int:
    """How many of a component's first two moments stand, on grids over `size` parameters.

    Far out, a grid is too sparse for a thin ridge, and a finer one follows it further.
    """
    variance = float(fine.var())
    if size == 1 and not np.isfinite(variance):
        # That grid has followed the tail itself.
        return 2
    settled = tail.known_moments(variance, fine.values, fine.weights, _SLACK) if tail else 2
    change = abs(coarse.var() / variance - 1)
    if size > 1 and np.isfinite(variance) and not change < _SLACK + _VARIANCE_PER_ERROR * error:
        return min(settled, 1)
    return settled


def _by_panels(
    integrand: Integrand, peaks: Array, by_grid: Quadrature | None, effort: Effort
) -> Quadrature:
    """One parameter by adaptive panels, which close in on the jumps that a grid cannot resolve."""
    _, bounds = integrand.coordinates.fixed.leading(0)
    # As a check, it is integrated twice: the second time cut off sooner, and from other probes.
    probes = effort.least_lattice_points // 2
    try:
        marginal, second = (
            normalise(partial(_on_line, version), bounds, "The posterior", peaks.ravel(), count)
            for version, count in ((integrand, probes), (integrand.stricter(), probes + 1))
        )
    except (ImproperPosteriorError, NumericalError) as failure:
        if by_grid is None:
            raise NumericalError(
                "Quadrature could not resolve this posterior: its density is too rough, or still "
                "has mass where it can no longer be evaluated."
            ) from failure
        return by_grid
    disagreement = abs(marginal.curve.log_normalizer - second.curve.log_normalizer)
    # A relative error ε of the density moves a mean by at most ε sds.
    error = max(marginal.curve.error, disagreement)
    if by_grid is not None and (error > by_grid.error or marginal.moments < 2):
        return by_grid
    if error > effort.acceptable:
        raise NumericalError(
            "The posterior has mass where the model's log density is lost to rounding, as it is at "
            "a huge shape or concentration. Give that a narrower prior."
        )
    return Quadrature(integrand, [marginal], None, marginal.curve.log_normalizer, error)


def _on_line(integrand: Integrand, x: Array) -> Array:
    return integrand.at_columns(x[:, None])
