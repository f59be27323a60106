"""A discrete array whose elements are independent given the rest, as a mixture's labels are.

If fᵢ(k) is the sum of the terms' elements that depend on element i, when that has the value k,

    log Σ over the array = Σᵢ log Σₖ exp fᵢ(k) + the terms' other elements
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np
import pytensor.tensor as pt
from scipy import special

from ...arrays import Array, Points
from ...distributions import Conditional, Factor
from ...distributions.families.finite import Finite
from ...distributions.marginals import Marginal
from ...graph.analysis.conjugacy import sum_into
from ...graph.analysis.elementwise import NONE, SEVERAL, source_positions
from ...graph.evaluate.compilation import python_mode
from ...graph.joint_density import JointDensity, PointFunction
from ...graph.tensors import Tensor
from ..supports import is_discrete, required_support
from .base import ExactBlock, GraphIntegral, LogIntegral, call_at_values

#: Each value takes its own copy of the terms' graphs, which is slow to build for more than this.
_MOST_CATEGORIES = 32


class IndicatorBlock(ExactBlock):
    """`positions` has, for each term's elements, the element of the array that it depends on."""

    def __init__(
        self, density: JointDensity, name: str, support: Array, positions: Sequence[Array]
    ) -> None:
        super().__init__(density, [name])
        self.name = name
        self._support = support
        self._positions = positions
        self._shape = density.start(name).shape

    @classmethod
    def detect(cls, density: JointDensity, name: str) -> Self | None:
        if not is_discrete(density, name):
            return None
        support = required_support(density, name)
        if not density.start(name).ndim or len(support) > _MOST_CATEGORIES:
            return None
        terms = [density.terms[term] for term in density.terms_of([name])]
        positions = source_positions(terms, density.inputs[name], density.fold)
        if any(SEVERAL in of_term for of_term in positions):
            return None
        return cls(density, name, support, positions)

    @property
    def label(self) -> str:
        return "discrete"

    @property
    def cost(self) -> float:
        return self._integral.cost

    def log_integral(self, points: Points, count: int) -> LogIntegral:
        return self._integral(points, count)

    def conditional(self) -> Factor:
        given = self._log_weights.names

        def distribution(*values: Array) -> Finite:
            [log_weights] = call_at_values(self.density, self._log_weights, *values)
            return Finite.from_logs(self._support, log_weights)

        return Conditional(self.name, distribution if given else distribution(), given, self._shape)

    def marginals(self, nodes: Points, weights: Array) -> dict[str, Marginal]:
        [log_weights] = self._log_weights(nodes, len(weights))
        probabilities = special.softmax(log_weights, axis=-1)
        return {self.name: Finite(self._support, np.tensordot(weights, probabilities, 1))}

    @cached_property
    def _log_weights(self) -> PointFunction:
        return self.density.function([self._graphs[0]])

    @cached_property
    @python_mode()
    def _integral(self) -> GraphIntegral:
        return GraphIntegral(self.density, self._graphs[1])

    @cached_property
    @python_mode()
    def _graphs(self) -> list[Tensor]:
        """The table of fᵢ(k), with k along a last axis, and the logarithm of the whole sum."""
        density = self.density
        names = density.terms_of(self.names)
        columns = []
        checks = []
        for value in self._support:
            fixed = {density.inputs[self.name]: pt.as_tensor(np.full(self._shape, value))}
            terms = density.fold([density.terms[name] for name in names], fixed)
            pairs = list(zip(terms, self._positions, strict=True))
            columns.append(sum(sum_into(term, at, self._shape) for term, at in pairs))
            checks += density.fold([density.checks[name] for name in names], fixed)
        # These elements are the same for every value, so the last value's serve.
        unaffected = sum(pt.switch(at == NONE, term, 0).sum() for term, at in pairs)
        table = pt.stack(columns, axis=-1)
        peak = table.max(axis=-1)
        log_sums = peak + pt.log(pt.exp(table - peak[..., None]).sum(axis=-1))
        total = pt.switch(pt.all(checks), unaffected + log_sums.sum(), -np.inf)
        return density.fold([table, total])
