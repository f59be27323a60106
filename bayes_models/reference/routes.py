"""Builds a posterior in closed form, or by quadrature over up to three parameters."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Array, Points
from ..distributions import Factor
from ..distributions.draws.weighted import from_draws
from ..distributions.families.finite import Finite
from ..errors import NoReferenceError
from ..graph.joint_density import JointDensity
from ..graph.tensors import Tensor
from ..numerics.optimize.modes import NoFiniteDensityError, find_modes
from ..numerics.quadrature.grid import Effort
from .coordinates import fixed_bounds
from .grids import Quadrature, by_quadrature
from .integrand import Integrand
from .marginal_density import MarginalDensity
from .marginals import Averager, Derived, discrepancy, transformed
from .search import search

#: The most numbers that the draws, or the terms of the mixtures, may hold.
MOST_NUMBERS = 40_000_000
#: The fewest draws for a marginal that has no formula, which leave an error of 0.016 sd.
_LEAST_SIMULATED = 2**12
#: By the number of parameters: the error aimed at, and about the evaluations that it takes.
_AIMS = {1: (1e-7, 4_000), 2: (1e-7, 40_000), 3: (1e-4, 250_000)}


@dataclass(frozen=True, eq=False)
class Found:
    """What a route makes of a model. `rule` names the numerical method."""

    marginal_density: MarginalDensity
    marginals: dict[str, Any]
    factors: list[Factor]
    log_normalizer: float
    error: float
    rule: str = ""
    #: The variables whose marginals come from draws, though the rule is no Monte Carlo one.
    simulated: Sequence[str] = ()


def closed_form(
    marginal: MarginalDensity, graphs: Mapping[str, Tensor], rng: np.random.Generator
) -> Found:
    """For a model that leaves no continuous parameter."""
    # A second centring refines the first one's solution.
    with np.errstate(all="ignore"):
        marginal = marginal.centred_at({})
    [logp], _ = marginal({}, 1)
    if not np.isfinite(logp):
        raise NoFiniteDensityError("The data has no finite, positive probability under the model.")
    error = marginal.conditioning_error({})
    marginal.cross_check({}, 8, rng)
    averager = Averager(marginal, graphs)
    marginals = averager(*averager.with_states({}, np.ones(1)))
    return _completed(Found(marginal, marginals, marginal.conditionals(), logp, error), graphs, rng)


def quadrature_is_affordable(integrand: Integrand) -> bool:
    """Whether a grid applies, and should take under a third of the time."""
    coordinates = integrand.coordinates
    if coordinates.others or coordinates.size not in _AIMS:
        return False
    return integrand.budget.points(100, integrand.marginal.cost) > _AIMS[coordinates.size][1]


def on_grids(integrand: Integrand, graphs: Mapping[str, Tensor], rng: np.random.Generator) -> Found:
    """Quadrature over the continuous parameters, and mixtures over its nodes for the rest."""
    budget, size, cost = integrand.budget, integrand.coordinates.size, integrand.marginal.cost
    most = int(np.clip(budget.points(1.5, cost + 1000) / (300 * size**2), 16, 1000))
    searched = search(integrand, find_modes, most, reach=8)
    aim, usual = _AIMS[size]
    lattice = int(np.clip(budget.points(1, cost), 2**10, 2**16))
    effort = Effort(aim, 1e-3, max(usual, budget.points(10, cost)), lattice)
    quadrature = by_quadrature(searched, effort)
    marginal = searched.integrand.marginal

    factors = [quadrature.factor, *marginal.conditionals()]
    marginals, error = dict(quadrature.marginals), quadrature.error + searched.error
    if len(factors) > 1:
        budget.report("Averaging over the grid", 0)
        marginal.cross_check(factors[0].draw({}, 8, rng), 8, rng)
        averaged, shift = _averaged(quadrature, Averager(marginal, graphs))
        marginals, error = marginals | averaged, max(error, shift)
    found = Found(marginal, marginals, factors, quadrature.log_normalizer, error, "quadrature")
    return _completed(found, graphs, rng)


def _averaged(quadrature: Quadrature, averager: Averager) -> tuple[dict[str, Any], float]:
    """Mixtures over the nodes, and how far their means move on a second, coarser set of nodes."""
    budget, cost = quadrature.integrand.budget, quadrature.integrand.marginal.cost
    for stride in (1, 2, 3, 4):
        nodes = quadrature.nodes(stride, 0)
        if len(nodes[1]) <= max(min(budget.points(5, cost), 5000), 500) or stride == 4:
            break
    rules = [averager.with_states(*rule) for rule in (nodes, quadrature.nodes(max(stride, 2), 1))]
    if len(rules[0][1]) * averager.width > MOST_NUMBERS:
        return {}, 0.0
    first, second = (averager(*rule) for rule in rules)
    gaps = {name: discrepancy(first[name], second[name]) for name in first.keys() & second.keys()}
    # A conditional that is narrow beside the nodes' spacing makes a lumpy mixture.
    smooth = [name for name in gaps if max(gaps[name]) < 1e-3]
    return {name: first[name] for name in smooth}, max((gaps[k][0] for k in smooth), default=0.0)


def _completed(found: Found, graphs: Mapping[str, Tensor], rng: np.random.Generator) -> Found:
    """Add the marginals that are still lacking: by a change of variable, or else from draws."""
    density = found.marginal_density.density
    factors, marginals, error = (
        [*found.factors, *derived(density, graphs)],
        dict(found.marginals),
        found.error,
    )
    for name in [name for name in graphs if name not in marginals]:
        function = density.function([graphs[name]])
        parent = found.marginals.get(function.names[0]) if len(function.names) == 1 else None
        if (
            parent is not None
            and not isinstance(parent, Finite)
            and not density.start(function.names[0]).ndim
        ):
            result = transformed(parent, function)
            if result is not None:
                marginals[name], error = result[0], max(error, result[1])
    if lacking := [name for name in (*density.inputs, *graphs) if name not in marginals]:
        width = density.size(density.inputs) + sum(
            np.size(density.fold.example(g)) for g in graphs.values()
        )
        density.fold.reserve(_LEAST_SIMULATED * width)
        affordable = 3e9 / (found.marginal_density.cost + 1)
        count = int(np.clip(min(MOST_NUMBERS / width, affordable), _LEAST_SIMULATED, 2**16))
        draws = extended({}, factors, count, rng)
        marginals |= sampled_marginals(
            density, {k: draws[k] for k in lacking}, np.full(count, 1 / count), count
        )
        error = max(error, count**-0.5)
    return Found(
        found.marginal_density, marginals, factors, found.log_normalizer, error, found.rule, lacking
    )


def derived(density: JointDensity, graphs: Mapping[str, Tensor]) -> list[Factor]:
    """The link that adds these `Deterministic`s, if there are any."""
    return [Derived(density, list(graphs), density.function([*graphs.values()]))] if graphs else []


def extended(
    points: Points, factors: Sequence[Factor], count: int, rng: np.random.Generator
) -> dict[str, Array]:
    """These points, with a draw of each further link in a chain."""
    points = dict(points)
    for factor in factors:
        points |= factor.draw(points, count, rng)
    return points


def sampled_marginals(
    density: JointDensity, draws: Points, weights: Array, ess: float
) -> dict[str, Any]:
    """The marginals of weighted draws, within each free variable's bounds."""
    result: dict[str, Any] = {}
    for name, values in draws.items():
        if not np.isfinite(values).all():
            raise NoReferenceError(
                f"{name} is infinite or undefined at some draws of the posterior."
            )
        if values.dtype.kind != "f" and len(support := np.unique(values)) <= 4096:
            shares = [np.tensordot(weights, values == value, 1) for value in support]
            result[name] = Finite(support.astype(int), np.stack(shares, axis=-1), ess)
        else:
            bounds = fixed_bounds(density, name) if name in density.inputs else None
            result[name] = from_draws(values, weights, ess, bounds)
    return result
