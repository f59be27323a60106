"""The posterior of a PyMC model with up to three parameters, by quadrature of its log density."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob import transforms
from pytensor.graph.traversal import ancestors
from pytensor.scalar.math import GammaLn
from scipy.stats import qmc

from ..arrays import Array, LogDensity
from ..distributions import Posterior, Variable
from ..distributions.grid import GridJoint, GridMarginal
from ..distributions.marginals import Marginal, Stacked
from ..distributions.unnormalized import normalise
from ..errors import ImproperPosteriorError, NoReferenceError, NumericalError
from ..graph.compilation import python_mode
from ..graph.log_density import (
    Graphs,
    batched,
    graphs_of,
    labels_of,
    observation_count,
    rewritten,
    start_of,
)
from ..graph.provenance import require_tensor_model
from ..numerics.grid_quadrature import UnresolvedError, integrate
from ..numerics.log_density import quadrature_method
from ..numerics.modes import IMPROPER, Mode, find_modes, fit_mode
from ..numerics.transforms import Block, Blockwise, Bounded, StickBreaking

_ELEMENTWISE = (
    transforms.LogTransform,
    transforms.LogOddsTransform,
    transforms.IntervalTransform,
    pm.distributions.transforms.LogExpM1,
)
_PRIOR_STARTS = 256
_GOOD_ENOUGH = 1e-6


def quadrature_posterior(model: pm.Model) -> Posterior:
    """The posterior of any model with one to three continuous parameters, by quadrature.

        p(θ | y) = p(θ, y) / ∫ p(θ, y) dθ

    It comes from the model's log density, so it can judge a sampler but not the model. It cannot
    see a mode far outside the prior's range, or a feature narrower than about 0.001 sd along one
    parameter.

    Parameters
    ----------
    model
        A PyMC model whose parameters have fixed bounds, or lie on a simplex.

    Returns
    -------
    Posterior
        Of the model's free variables. Its `method` states the estimated error.

    Raises
    ------
    ImproperPosteriorError
        If the posterior has infinite mass.
    NoReferenceError
        If the model has other parameters.
    NumericalError
        If the posterior cannot be resolved.

    Examples
    --------
    >>> with pm.Model() as model:
    ...     _ = pm.Binomial("y", 10, pm.Beta("p", 1, 1), observed=2)
    >>> print(quadrature_posterior(model)["p"].mean().round(6))
    0.25
    """
    require_tensor_model(model, "Quadrature")
    # A copy, so that a later `pm.set_data` leaves this posterior as it is.
    model = rewritten(model, pm.Model.copy)
    start = start_of(model)
    components, coordinates = _layout(model, start)
    graphs = graphs_of(model)
    density = _Density(_guarded_density(graphs), tuple(components.values()))

    prior = _prior_draws(model)
    starts = _starts(
        coordinates,
        density.columns([start[k][None] for k in components]),
        density.columns(prior) if prior else None,
    )
    modes = find_modes(density.over(coordinates), starts)
    _require_falling_tails(density.over(coordinates), modes[0], coordinates.limits)
    centres = coordinates.forward(np.clip([mode.centre for mode in modes], *coordinates.limits))

    try:
        found = _by_grids(density, coordinates, centres, components)
    except UnresolvedError:
        if centres.shape[1] > 1:
            raise
        found = None
    if centres.shape[1] == 1 and (found is None or found.error > _GOOD_ENOUGH):
        found = _by_panels(density, coordinates, centres, found)
    assert found is not None
    marginals = found.marginals

    variables = {
        name: Variable(
            Stacked([marginals[k] for k in columns.ravel()], columns.shape)
            if columns.ndim
            else marginals[columns],
            labels_of(model, name, columns.shape),
            simplex=isinstance(model.rvs_to_transforms[model[name]], transforms.SimplexTransform),
        )
        for name, columns in components.items()
    }
    # A potential, like an improper prior, may leave out a constant.
    normalised = bool(prior) and not model.potentials
    return Posterior(
        variables,
        None if found.joint is None else [found.joint],
        log_evidence=found.log_normalizer if normalised else None,
        method=quadrature_method(found.error),
    )


@dataclass(frozen=True, eq=False)
class _Quadrature:
    """A marginal for each component. With only one, there is no need of a `joint`."""

    marginals: list[Marginal]
    joint: GridJoint | None
    log_normalizer: float
    error: float


def _by_grids(
    density: "_Density", coordinates: Blockwise, centres: Array, components: dict[str, Array]
) -> _Quadrature:
    """One grid for each component, which then lies along the first axis."""
    marginals: list[Marginal] = []
    errors, log_normalizers = [], []
    for component in range(centres.shape[1]):
        reordered, bounds = coordinates.leading(component)
        log_density = density.over(reordered)
        fitted = [fit_mode(log_density, centre) for centre in reordered.inverse(centres)]
        second_route = None if component else density.stricter().over(reordered)
        grid, error = integrate(log_density, fitted, reordered.limits, second_route)
        if component == 0:
            joint = GridJoint(grid, reordered, density, components)
        marginals.append(GridMarginal.of(grid, bounds))
        errors.append(error)
        log_normalizers.append(grid.log_normalizer)
    if (disagreement := np.ptp(log_normalizers)) > 2e-4:
        raise NoReferenceError("Quadrature could not resolve this posterior: its grids disagree.")
    return _Quadrature(marginals, joint, log_normalizers[0], max(disagreement, *errors))


def _by_panels(
    density: "_Density",
    coordinates: Blockwise,
    centres: Array,
    by_grid: _Quadrature | None,
) -> _Quadrature:
    """One parameter by adaptive panels, which close in on the jumps that a grid cannot resolve."""
    _, bounds = coordinates.leading(0)
    try:
        marginal, second = (
            normalise(partial(_on_line, route), bounds, "The posterior", centres.ravel(), probes)
            for route, probes in ((density, 2**15), (density.stricter(), 2**15 + 1))
        )
    except (ImproperPosteriorError, NumericalError):
        if by_grid is None:
            raise
        return by_grid
    error = max(
        marginal.curve.error, abs(marginal.curve.log_normalizer - second.curve.log_normalizer)
    )
    if by_grid is not None and (error > by_grid.error or marginal.moments < 2):
        return by_grid
    if error > 1e-4:
        raise ImproperPosteriorError(
            "The posterior is improper, or has mass where the model's log density is lost to "
            "rounding, as it is at a huge shape or concentration. Give that a narrower prior."
        )
    return _Quadrature([marginal], None, marginal.curve.log_normalizer, error)


def _on_line(density: "_Density", x: Array) -> Array:
    return density(x[:, None])


def _guarded_density(graphs: Graphs) -> Callable[[Sequence[Array]], Array]:
    """The log density, as −inf wherever its rounding error passes its last argument.

    PyMC's densities subtract log-gamma terms. At a huge shape or concentration only noise is left,
    which would pass for a peak. The second route cuts closer, and so shows if any mass was lost.
    """
    inputs, allowed = set(graphs.values.values()), pt.dscalar("allowed")
    terms = [
        pt.abs(variable).mean()
        for variable in ancestors([graphs.log_density])
        if variable.owner
        and isinstance(getattr(variable.owner.op, "scalar_op", None), GammaLn)
        and inputs & set(ancestors([variable]))
    ]
    # A term is infinite only at an impossible value, which the density deals with itself.
    size = sum(pt.switch(pt.isinf(term) | pt.isnan(term), 0, term) for term in terms)
    error = np.finfo(float).eps / 2 * (1 + observation_count(graphs.model)) * size
    guarded = pt.switch(error > allowed, -np.inf, graphs.log_density)
    extended = replace(graphs, values={**graphs.values, "allowed": allowed})
    return batched(extended, guarded, many_calls=True)


@dataclass(frozen=True, eq=False)
class _Density:
    """The model's log density as a function of `(point, component)` arrays."""

    function: Callable[[Sequence[Array]], Array]
    components: tuple[Array, ...]
    #: The rounding error of the log density beyond which it is not trusted.
    most_rounding: float = 0.05

    def __call__(self, x: Array) -> Array:
        allowed = np.full(len(x), self.most_rounding)
        values = self.function([*(x[:, columns] for columns in self.components), allowed])
        return np.where(np.isnan(values), -np.inf, values)

    def stricter(self) -> "_Density":
        return replace(self, most_rounding=self.most_rounding / 5)

    def columns(self, values: Sequence[Array]) -> Array:
        return np.hstack([np.reshape(value, (len(value), -1)) for value in values]).astype(float)

    def over(self, coordinates: Blockwise) -> LogDensity:
        """The density of the coordinates. Past their limits it is continued, falling."""
        limits = coordinates.limits

        def log_density(u: Array) -> Array:
            inside = np.clip(u, *limits)
            logp = self(coordinates.forward(inside)) + coordinates.log_det_jacobian(inside)
            return logp - np.abs(u - inside).sum(axis=1) / 2

        return log_density


def _layout(model: pm.Model, start: dict[str, Array]) -> tuple[dict[str, Array], Blockwise]:
    """Which components each variable owns, and their coordinates."""
    if model.discrete_value_vars:
        raise NoReferenceError(
            f"Quadrature needs continuous parameters, and {model.discrete_value_vars[0]} is "
            "discrete. Sum it out, or give a reference of your own."
        )
    components, count = {}, 0
    blocks: list[Block] = []
    for rv in model.free_RVs:
        shape = start[rv.name].shape
        columns = components[rv.name] = count + np.arange(start[rv.name].size).reshape(shape)
        columns, count = np.asarray(columns), count + start[rv.name].size
        if isinstance(model.rvs_to_transforms[rv], transforms.SimplexTransform):
            blocks += [
                Block(tuple(row), StickBreaking())
                for row in columns.reshape(-1, shape[-1]).tolist()
            ]
        else:
            lower, upper = _bounds(model, rv, shape)
            bounds = map(Bounded, lower.ravel(), upper.ravel())
            blocks += map(Block, zip(columns.ravel().tolist()), bounds)
    if not 1 <= (size := sum(block.size for block in blocks)) <= 3:
        raise NoReferenceError(
            f"Quadrature covers one to three parameters, and this model has {size}. Give a "
            "reference of your own, or check the sampler with `sbc`."
        )
    return components, Blockwise(tuple(blocks))


def _bounds(model: pm.Model, rv: Any, shape: tuple[int, ...]) -> tuple[Array, Array]:
    transform = model.rvs_to_transforms[rv]
    if transform is None:
        return np.full(shape, -np.inf), np.full(shape, np.inf)
    if isinstance(transform, _ELEMENTWISE):
        ends = [
            transform.backward(pt.as_tensor(np.full(shape, end)), *rv.owner.inputs)
            for end in (-np.inf, np.inf)
        ]
        if not set(ancestors(ends)) & set(model.free_RVs):
            with python_mode(), np.errstate(all="ignore"):
                lower, upper = np.sort([end.eval() for end in ends], axis=0)
            return np.asarray(lower), np.asarray(upper)
    raise NoReferenceError(
        f"Quadrature needs fixed bounds or a simplex, and {rv.name} has another constraint "
        f"({transform.name}), or bounds that depend on a parameter. Reparameterise it, or give a "
        "reference of your own."
    )


def _prior_draws(model: pm.Model) -> list[Array]:
    """Draws of each free variable, or nothing if some prior is improper."""
    with python_mode(), np.errstate(all="ignore"), suppress(NotImplementedError):
        return pm.draw(model.free_RVs, _PRIOR_STARTS, random_seed=0)
    return []


def _starts(coordinates: Blockwise, start: Array, prior: Array | None) -> Array:
    """PyMC's start, points about it at every scale, and points in and over the prior's range."""
    centre = coordinates.inverse(start)
    cube = qmc.Sobol(centre.shape[1], rng=0).random(256)
    starts = [centre, centre + np.sinh(16 * (cube - 0.5))]
    if prior is not None:
        drawn = coordinates.inverse(prior[np.isfinite(prior).all(axis=1)])
        low, high = np.quantile(drawn, [0.005, 0.995], axis=0)
        starts += [drawn, low + (high - low) * (1.5 * cube - 0.25)]
    return np.clip(np.vstack(starts), *coordinates.limits)


def _require_falling_tails(log_density: LogDensity, mode: Mode, limits: Array) -> None:
    """Refuse a plateau that is too low for any grid to notice, yet has infinite mass."""
    spreads = np.linalg.norm(mode.basis, axis=1)
    for k, spread in enumerate(spreads):
        for limit in limits[:, k]:
            far = np.clip(limit - mode.centre[k], -1e15 * spread, 1e15 * spread)
            points = np.tile(mode.centre, (2, 1))
            points[:, k] += [far / 2, far]
            nearer, further = log_density(points)
            # Over twice the distance, a finite mass needs less than half the density.
            if (
                np.isfinite(further)
                and further > nearer - np.log(2) - 1e-6
                and abs(far) > 30 * spread
            ):
                raise ImproperPosteriorError(IMPROPER)
