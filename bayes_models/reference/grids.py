"""Integrates one to three parameters on grids, or one on adaptive panels."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import special

from ..arrays import Array
from ..distributions import Conditional, Factor
from ..distributions.marginals import BaseMarginal, Stacked
from ..distributions.tabulated.grid import GridJoint, GridMarginal
from ..distributions.tabulated.unnormalized import normalise
from ..errors import ImproperPosteriorError, NoReferenceError, NumericalError
from ..numerics.optimize.modes import fit_mode
from ..numerics.quadrature.grid import Effort, UnresolvedError, integrate
from .integrand import Integrand
from .search import Search
from .tails import FarTail

#: The share of a variance that a grid may lose in a far tail, which moves an sd by 0.05%.
_SLACK = 1e-3
#: A light-tailed variance changes by up to this many times the error of the CDF.
_VARIANCE_PER_ERROR = 30


@dataclass(frozen=True, eq=False)
class Quadrature:
    """A marginal for each component. With only one, there may be no `joint`."""

    integrand: Integrand
    components: list[BaseMarginal]
    joint: GridJoint | None
    log_normalizer: float
    error: float

    @property
    def marginals(self) -> dict[str, BaseMarginal]:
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
        [(name, marginal)] = self.marginals.items()
        return Conditional(name, marginal, shape=marginal.shape)

    def nodes(self, stride: int, offset: int) -> tuple[dict[str, Array], Array]:
        """A rule from every so many nodes along each axis: the inputs there, and their weights."""
        coordinates, chosen = self.integrand.coordinates, slice(offset, None, stride)
        if self.joint is None:
            scores = np.linspace(-7, 7, 561)[chosen]
            x, weights = (
                self.components[0].ppf(special.ndtr(scores))[:, None],
                np.exp(-(scores**2) / 2),
            )
        else:
            grid, transform = self.joint.grid, self.joint.transform
            weights = grid.density[(chosen,) * len(grid.nodes)]
            kept = np.nonzero(weights > 1e-13)
            w = np.transpose(
                [nodes[chosen][at] for nodes, at in zip(grid.nodes, kept, strict=True)]
            )
            x, weights = (
                transform.forward(np.clip(grid.frame.forward(w), *transform.limits)),
                weights[kept],
            )
        return coordinates.from_columns(x), weights / weights.sum()


def by_quadrature(searched: Search, effort: Effort) -> Quadrature:
    """The parameters must all have fixed bounds, or lie on a simplex."""
    integrand, modes = searched.integrand, searched.modes
    transform = integrand.coordinates.fixed
    centres = transform.forward(np.clip([mode.centre for mode in modes], *transform.limits))
    if centres.shape[1] > 1:
        return _by_grids(searched, centres, effort)
    try:
        found = _by_grids(searched, centres, effort)
    except UnresolvedError:
        return _by_panels(integrand, centres, None, effort)
    return (
        found if found.error <= 10 * effort.aim else _by_panels(integrand, centres, found, effort)
    )


@np.errstate(invalid="ignore")
def _by_grids(searched: Search, centres: Array, effort: Effort) -> Quadrature:
    """One grid for each component, which then lies along the first axis."""
    integrand = searched.integrand
    coordinates = integrand.coordinates
    marginals: list[BaseMarginal] = []
    errors, log_normalizers = [], []
    for component in range(centres.shape[1]):
        integrand.budget.report("Integrating on a grid", component / centres.shape[1])
        reordered, bounds = coordinates.fixed.leading(component)
        log_density = integrand.over(reordered)
        fitted = [fit_mode(log_density, centre) for centre in reordered.inverse(centres)]
        second_route = None if component else integrand.stricter().over(reordered)
        grid, coarser, error = integrate(
            log_density, fitted, reordered.limits, second_route, effort
        )
        if component == 0:
            unknown_if_cut = partial(integrand.at_columns, untrusted=np.nan)
            joint = GridJoint(grid, reordered, unknown_if_cut, coordinates.components)
        fine, coarse = GridMarginal.of(grid, bounds), GridMarginal.of(coarser, bounds)
        settled = _settled(fine, coarse, error, searched.far_tails.get(component), coordinates.size)
        marginals.append(replace(fine, settled=settled))
        shift = abs(fine.mean() - coarse.mean()) / marginals[-1].std() if settled == 2 else 0
        errors.append(np.fmax(error, shift))
        log_normalizers.append(grid.log_normalizer)
    if (disagreement := np.ptp(log_normalizers)) > 2 * effort.acceptable:
        raise NoReferenceError("Quadrature could not resolve this posterior: its grids disagree.")
    return Quadrature(integrand, marginals, joint, log_normalizers[0], max(disagreement, *errors))


def _settled(
    fine: GridMarginal, coarse: GridMarginal, error: float, tail: FarTail | None, size: int
) -> int:
    """How many of a component's first two moments stand, on grids over `size` parameters.

    Far out, a grid is too sparse for a thin ridge, and a finer one follows it further.
    """
    variance = fine.var()
    if size == 1 and not np.isfinite(variance):
        # That grid has followed the tail itself.
        return 2
    settled = tail.settled(variance, fine.values, fine.weights, _SLACK) if tail else 2
    change = abs(coarse.var() / variance - 1)
    if size > 1 and np.isfinite(variance) and not change < _SLACK + _VARIANCE_PER_ERROR * error:
        return min(settled, 1)
    return settled


def _by_panels(
    integrand: Integrand, centres: Array, by_grid: Quadrature | None, effort: Effort
) -> Quadrature:
    """One parameter by adaptive panels, which close in on the jumps that a grid cannot resolve."""
    (_, bounds), probes = integrand.coordinates.fixed.leading(0), effort.least_lattice_points // 2
    try:
        marginal, second = (
            normalise(partial(_on_line, route), bounds, "The posterior", centres.ravel(), count)
            for route, count in ((integrand, probes), (integrand.stricter(), probes + 1))
        )
    except (ImproperPosteriorError, NumericalError) as failure:
        if by_grid is None:
            raise NumericalError(
                "Quadrature could not resolve this posterior: its density is too rough, or still "
                "has mass where it can no longer be evaluated."
            ) from failure
        return by_grid
    error = max(
        marginal.curve.error, abs(marginal.curve.log_normalizer - second.curve.log_normalizer)
    )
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
