"""Groups that are independent given the rest, each with one to three continuous effects.

If f is the sum of all that depends on one group's effects x, whatever the prior and likelihood,

    log ∫ = Σ over the groups of log ∫ exp f(x) dx + the terms' other summands

Each of those integrals is found by adaptive quadrature.
"""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np
import pytensor.tensor as pt

from ...arrays import Array, Points, slices
from ...distributions import Factor
from ...distributions.draws.deferred import BuiltTogether, Deferred
from ...distributions.draws.interpolated import from_draws
from ...distributions.marginals import Marginal
from ...graph.elements.program import Program
from ...graph.evaluate.compilation import python_mode
from ...graph.joint_density import JointDensity, PointFunction
from ...numerics.groups.placement import GroupLogDensity, Placement
from ...numerics.groups.rules import Lattice, checking_rule, node_count
from ...numerics.groups.weighted_nodes import (
    WeightedNodes,
    distribution_function,
    randomly_shifted,
)
from ...numerics.monte_carlo.importance_sampling import resampled
from ..edges import require_no_underflow
from ..node_moments import MomentsOverNodes
from ..supports import fixed_bounds
from .base import ExactBlock, LogIntegral, NodeError
from .group_densities import GroupDensities
from .group_quadrature import GroupQuadrature, passes, placed

#: The most numbers for each group and point that are held at once: 16 MB of them.
_HELD_AT_ONCE = 2**21
#: The operations that one measurement of the rule's error may take, about half a second, and the
#: fewest points that still give the spread of that error to a third.
_CHECK_OPERATIONS = 2e8
_LEAST_CHECKED_POINTS = 6
#: The points at which further modes are looked for cost as much as so many nodes each.
_NODES_OF_SEARCH = 500

#: The finer rule for the effects' moments is run at one node in so many, and at no fewer than so
#: many. Its noise shows between the replicates of a sample, or between two sets of nodes.
_NODES_PER_CORRECTION = 32
_LEAST_CORRECTIONS = 4

#: The operations for a marginal's table of quantiles, about three seconds, and the least and most
#: points from which it is drawn. The least give a quantile to about 0.04 sd.
_TABLE_OPERATIONS = 1e9
_TABLE_POINTS = 2**10, 2**14
#: The most draws for that table at each point, and in all: 160 MB of them.
_MOST_DRAWS_PER_POINT = 8
_MOST_TABLE_DRAWS = 2e7


class GroupsBlock(ExactBlock):
    """Random intercepts and slopes, abilities, frailties, and the parameters of growth curves."""

    has_nodes = True

    def __init__(self, groups: GroupDensities) -> None:
        super().__init__(groups.density, groups.names)
        self._groups = groups
        self._centre: Points = {name: groups.density.start(name)[None] for name in groups.given}

    @classmethod
    def detect(cls, density: JointDensity, name: str) -> Self | None:
        groups = GroupDensities.of(density, [name])
        return None if groups is None else cls(groups)

    def extended(self, name: str) -> Self | None:
        """A variable that shares no group with the block is left to start its own."""
        if self.density.size([name]) % len(self._groups.members):
            return None
        groups = GroupDensities.of(self.density, [*self._groups.names, name])
        if groups is None or len(groups.members) != len(self._groups.members):
            return None
        return type(self)(groups)

    @cached_property
    def _quadrature(self) -> GroupQuadrature:
        return GroupQuadrature.at_start(self._groups)

    def _with(self, quadrature: GroupQuadrature) -> Self:
        result = copy.copy(self)
        result._quadrature = quadrature
        return result

    @property
    def label(self) -> str:
        return "quadrature for each group"

    @property
    def cost(self) -> float:
        return self._quadrature.cost

    @property
    def cost_of_draw(self) -> float:
        return self._quadrature.cost_of(self._lattice, self._groups.of_all)

    @property
    def width(self) -> int:
        return 0

    @property
    def caveats(self) -> list[str]:
        if self._groups.effects == 1:
            return []
        return [f"Only the marginals of {self.density.listed(self.names)} are tested."]

    def centred_at(self, point: Points) -> Self:
        # The copies share this, which is slow to build.
        _ = self._rounding
        result = self._with(self._quadrature.centred_at(point))
        result._centre = point
        return result

    def refined(self, points: Points, count: int, goal: float) -> Self:
        return self._with(self._quadrature.refined(*self._affordable(points, count), goal))

    def node_error(self, points: Points, count: int) -> NodeError:
        return self._quadrature.error(*self._affordable(points, count))

    def require_no_underflow(self, point: Points) -> None:
        """A node beyond such an edge has no weight, so the integrals alone would not show it."""
        groups = self._groups
        start = self._quadrature.start.of_groups(groups.kinds)
        log_density = groups.log_density(groups.of_all, point)

        def places(z: Array) -> Array:
            by_group = z.T.reshape(len(groups.members), groups.effects, 1, len(z), 1)
            return start.places(by_group)[:, :, 0]

        def total(z: Array) -> Array:
            return log_density(places(z), np.arange(1)).sum(axis=0)[:, 0]

        def inputs_at(z: Array) -> Points:
            return {**point, **groups.by_name(groups.values(places(z))[..., 0])}

        require_no_underflow(self.density, total, inputs_at, groups.members.size)

    def _affordable(self, points: Points, count: int) -> tuple[Points, int]:
        """As many of the points as a check can afford."""
        quadrature = self._quadrature
        program = self._groups.of_distinct
        cost = quadrature.cost_of(checking_rule(quadrature.rule), program)
        cost += _NODES_OF_SEARCH * program.cost
        count = min(count, max(_LEAST_CHECKED_POINTS, int(_CHECK_OPERATIONS / cost)))
        return {name: values[:count] for name, values in points.items()}, count

    @np.errstate(invalid="ignore")
    def log_integral(self, points: Points, count: int) -> LogIntegral:
        value = self._groups.rest(points, count).copy()
        rounding = self._rounding(points, count)[0] + self._cancellation(points)
        for rows, part in self._parts(points, count):
            integrals = self._quadrature.integrals(part, len(value[rows]))
            value[rows] += self._groups.counts @ integrals.log_integrals
            rounding[rows] += integrals.rounding
        return LogIntegral(np.where(np.isnan(value), -np.inf, value), rounding)

    def _cancellation(self, points: Points) -> Array | float:
        """Far out, each summand may subtract numbers as large as an unbounded parameter is."""
        unbounded = [name for name in self._groups.given if self.density.transform(name) is None]
        distances = (np.abs(points[name] - self._centre[name]) for name in unbounded)
        furthest = sum(x.reshape(len(x), -1).max(axis=1) for x in distances)
        return np.finfo(float).eps * len(self._groups.summands.ids) * furthest

    @cached_property
    @python_mode()
    def _rounding(self) -> PointFunction:
        """That of the log-gamma terms, with the effects at PyMC's start."""
        density = self.density
        fixed = {density.inputs[name]: pt.as_tensor(density.start(name)) for name in self.names}
        error = density.rounding_error(density.total(self.terms))
        return density.function([density.fold.one(error, fixed).astype(float)])

    def _parts(self, points: Points, count: int) -> Iterator[tuple[slice, Points]]:
        for rows in slices(count, max(1, _HELD_AT_ONCE // self._groups.members.size)):
            self.density.fold.reserve(0)
            yield rows, {name: points[name][rows] for name in self._groups.given}

    def conditional(self) -> Factor:
        return _ConditionalGroups(self, self._quadrature, self._lattice)

    @property
    def _lattice(self) -> Lattice:
        return self._quadrature.lattice or checking_rule(self._quadrature.rule)

    def marginals(self, nodes: Points, weights: Array) -> dict[str, Marginal]:
        """The moments are sums over the nodes. The quantiles come from draws, on first use."""
        groups = self._groups
        moments = MomentsOverNodes(weights)
        for rows, part in self._parts(nodes, len(weights)):
            integrals = self._quadrature.integrals(part, len(weights[rows]), with_moments=True)
            moments.add(
                rows, *(np.moveaxis(x, -1, 0) for x in (integrals.means, integrals.variances))
            )
        corrected = moments.result(self._quadrature.settled) + self._corrections(nodes, weights)
        means, variances = (groups.by_name(moment[groups.kinds, :, None]) for moment in corrected)

        cost = self._quadrature.cost_of(self._lattice, groups.of_distinct)
        count = int(np.clip(_TABLE_OPERATIONS / cost, *_TABLE_POINTS))
        tables = BuiltTogether(partial(self._tables, nodes, weights, count))
        return {
            name: Deferred(
                means[name][0],
                variances[name][0],
                partial(tables.marginal, name),
                fixed_bounds(self.density, name),
                count,
            )
            for name in self.names
        }

    def _corrections(self, nodes: Points, weights: Array) -> Array:
        """What a finer rule adds to the means and the variances. It varies little between nodes."""
        coarse, fine = self._quadrature, self._quadrature.for_moments
        if fine is coarse:
            return np.zeros(1)
        count = max(len(weights) // _NODES_PER_CORRECTION, _LEAST_CORRECTIONS)
        rows = resampled(weights, count, np.random.default_rng(0))
        points = {name: nodes[name][rows] for name in self._groups.given}
        before, after = (
            np.array([integrals.means, integrals.variances])
            for integrals in (q.integrals(points, count, with_moments=True) for q in (coarse, fine))
        )
        return (after - before).mean(axis=-1)

    def _tables(self, nodes: Points, weights: Array, count: int) -> dict[str, Marginal]:
        groups = self._groups
        rng = np.random.default_rng(0)
        rows = resampled(weights, count, rng)
        points = {name: nodes[name][rows] for name in groups.given}
        each = int(
            np.clip(_MOST_TABLE_DRAWS / count / groups.members.size, 1, _MOST_DRAWS_PER_POINT)
        )
        conditional = _ConditionalGroups(self, self._quadrature, self._lattice)
        draws = conditional.draws(
            groups.of_distinct, self._quadrature.start, points, count, each, rng
        )
        equal = np.full(count * each, 1 / (count * each))
        # With one node, the points do not differ, and every draw counts.
        ess = count * each if len(weights) == 1 else count
        return {
            name: from_draws(values, equal, ess, fixed_bounds(self.density, name))
            for name, values in groups.by_name(draws[groups.kinds]).items()
        }


@dataclass(frozen=True, eq=False)
class _ConditionalGroups:
    """The block's link in a posterior's chain."""

    block: GroupsBlock
    quadrature: GroupQuadrature
    lattice: Lattice

    @property
    def needs(self) -> tuple[str, ...]:
        return (*self.block.names, *self._groups.given)

    @property
    def _groups(self) -> GroupDensities:
        return self.quadrature.groups

    @property
    def _start_of_all(self) -> Placement:
        return self.quadrature.start.of_groups(self._groups.kinds)

    def _given(self, points: Points) -> Points:
        return self.block.density.to_inputs({name: points[name] for name in self._groups.given})

    @np.errstate(all="ignore")
    def logpdf(self, points: Points) -> Array:
        groups = self._groups
        given = self._given(points)
        u = groups.coordinates(points)[:, :, None]
        count = u.shape[-1]
        log_density = groups.log_density(groups.of_all, given)
        parts = [
            (log_density(u[..., some], some) - groups.log_jacobians(u[..., some])).sum(axis=(0, 1))
            for some in passes(np.arange(count), len(u))
        ]
        joint = np.concatenate(parts) + groups.rest(given, count)
        return np.fmax(joint - self.block.log_integral(given, count).value, -np.inf)

    def pit(self, points: Points) -> dict[str, Array]:
        """With several effects a group would need too many nodes, so its marginals are tested."""
        groups = self._groups
        if groups.effects > 1:
            return {}
        u = groups.coordinates(points)[:, 0]
        # A distribution function converges more slowly than an integral over the whole line.
        lattice = Lattice(1, self.lattice.step / 2, self.lattice.radius)
        log_density = groups.log_density(groups.of_all, self._given(points))
        below = [
            distribution_function(log_density, placement, lattice, u[:, some], some)
            for some, placement in _placed(log_density, self._start_of_all, lattice, u.shape[1])
        ]
        by_name = groups.by_name(np.hstack(below)[:, None])
        return {name: values.reshape(len(values), -1) for name, values in by_name.items()}

    def draw(self, earlier: Points, size: int, rng: np.random.Generator) -> dict[str, Array]:
        groups = self._groups
        given = self._given(earlier)
        return groups.by_name(self.draws(groups.of_all, self._start_of_all, given, size, 1, rng))

    def draws(
        self,
        program: Program,
        start: Placement,
        points: Points,
        count: int,
        each: int,
        rng: np.random.Generator,
    ) -> Array:
        """The `(group, effect, draw)` values of a program's groups, with `each` for every point."""
        log_density = self._groups.log_density(program, points)
        parts = []
        for some, placement in _placed(log_density, start, self.lattice, count):
            shifted = randomly_shifted(self.lattice, placement, rng)
            u = WeightedNodes.of(log_density, placement, shifted, some).drawn(each, rng)
            parts.append(self._groups.values(u).reshape(*u.shape[:2], -1))
        return np.concatenate(parts, axis=2)


def _placed(
    log_density: GroupLogDensity, start: Placement, lattice: Lattice, count: int
) -> Iterator[tuple[Array, Placement]]:
    pairs = len(start.centres) * start.modes * node_count(lattice)
    for some in passes(np.arange(count), pairs):
        yield some, placed(log_density, start, some)[0]
