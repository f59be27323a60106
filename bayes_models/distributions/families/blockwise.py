"""What the mixtures share: evaluation in blocks, so that no table of all their terms is built."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from types import EllipsisType
from typing import TypeAlias

import numpy as np

from ...arrays import Array, Shape, slices
from ..marginals import BaseMarginal

#: What may select some of the components.
Index: TypeAlias = Array | tuple[int | Array, ...] | int | slice | EllipsisType | None

#: A block has about this many (term, point) pairs, which fit in the processor's cache. But it has
#: at least `_LEAST_POINTS` points, over which to spread Python's cost for each block.
_BLOCK = 2**15
_LEAST_POINTS = 64


class BlockwiseMixture(BaseMarginal):
    """A mixture for each component, whose terms are made on demand from its number in `rows`."""

    rows: Array

    @property
    def shape(self) -> Shape:
        return self.rows.shape

    @property
    @abstractmethod
    def _term_count(self) -> int: ...

    @abstractmethod
    def _moments_of_rows(self, rows: Array) -> tuple[Array, Array]:
        """The mean and the variance of each of these components."""

    @cached_property
    @np.errstate(all="ignore")
    def _mean_and_variance(self) -> Array:
        rows = self.rows.ravel()
        result = np.empty((2, len(rows)))
        for block in self._blocks(len(rows)):
            result[:, block] = self._moments_of_rows(rows[block])
        return result.reshape(2, *self.shape)

    @np.errstate(all="ignore")
    def _evaluate(
        self, function: Callable[[Array, Array], Array], x: Array, rows: Array | None = None
    ) -> Array:
        """`function(points, their rows)` at every point. By default x is `(..., *shape)`."""
        rows = np.broadcast_to(self.rows if rows is None else rows, np.shape(x)).ravel()
        points = np.ravel(x)
        result = np.empty(len(points))
        for block in self._blocks(len(points)):
            result[block] = function(points[block], rows[block])
        return result.reshape(np.shape(x))[()]

    def _blocks(self, size: int) -> list[slice]:
        return slices(size, max(_LEAST_POINTS, _BLOCK // self._term_count))
