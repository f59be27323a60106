"""The `Deterministic`s that the user asks for, beside the free variables."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from ..arrays import Array, Points
from ..distributions import Factor
from ..distributions.draws.interpolated import Interpolated, settled_moments
from ..distributions.marginals import Marginal, is_discrete, smallest_tail_of
from ..graph.joint_density import JointDensity, PointFunction
from ..graph.tensors import Tensor

#: A table of quantiles ends at this tail area, 8 sds out, if its parent's tails reach so far.
_SMALLEST_TAIL = 1e-15
#: Its rows on each side of the median, which puts them under 0.01 sd apart.
_ROWS_PER_SIDE = 1000
#: The table's last stretch, in normal scores, which stands for what lies beyond it.
_LAST_STRETCH = 0.5
#: A moment is settled if that stretch holds no more than this share of it.
_MOST_IN_LAST_STRETCH = 0.01


@dataclass(frozen=True, eq=False)
class Deterministics:
    """Folded graphs of the free variables. They are also the last link of a posterior's chain."""

    density: JointDensity
    graphs: Mapping[str, Tensor]
    needs: tuple[str, ...] = ()

    @property
    def links(self) -> list[Factor]:
        """This link, if there are any graphs."""
        return [self] if self.graphs else []

    @property
    def draw_size(self) -> int:
        """How many numbers one draw of these and the free variables holds."""
        example = self.density.fold.example
        own = sum(np.size(example(graph)) for graph in self.graphs.values())
        return own + self.density.size(self.density.inputs)

    @cached_property
    def _function(self) -> PointFunction:
        return self.density.function(list(self.graphs.values()))

    def logpdf(self, points: Points) -> Array:
        return np.zeros(len(next(iter(points.values()))))

    def pit(self, points: Points) -> dict[str, Array]:
        return {}

    def draw(self, earlier: Points, size: int, rng: np.random.Generator) -> dict[str, Array]:
        values = self._function(self.density.to_inputs(earlier), size)
        return dict(zip(self.graphs, values, strict=True))

    def by_change_of_variable(
        self, name: str, marginals: Mapping[str, Marginal]
    ) -> tuple[Marginal, float] | None:
        """The marginal of a monotone function of one continuous scalar, and its error in sds."""
        parents = self.density.names_in([self.graphs[name]])
        if len(parents) != 1 or self.density.start(parents[0]).ndim:
            return None
        parent = marginals.get(parents[0])
        if parent is None or is_discrete(parent):
            return None
        return _transformed(parent, self.density.function([self.graphs[name]]))


@np.errstate(all="ignore")
def _transformed(parent: Marginal, function: PointFunction) -> tuple[Marginal, float] | None:
    """A monotone function maps quantiles to quantiles. Any other gives `None`."""
    reach = -special.ndtri(max(smallest_tail_of(parent), _SMALLEST_TAIL))
    scores = np.linspace(-reach, reach, 2 * _ROWS_PER_SIDE + 1)
    lower = parent.ppf(special.ndtr(scores[:_ROWS_PER_SIDE]))
    upper = parent.isf(special.ndtr(-scores[_ROWS_PER_SIDE:]))
    [values] = function({function.names[0]: np.append(lower, upper)})
    if values.shape != scores.shape or not np.all(np.isfinite(values)):
        return None
    if values[-1] < values[0]:
        values = values[::-1]
    if not np.all(np.diff(values) > 0):
        return None

    weights = special.softmax(-(scores**2) / 2)
    is_last = np.abs(scores) > reach - _LAST_STRETCH
    mean, variance = settled_moments(values, weights, is_last, _MOST_IN_LAST_STRETCH)
    from_the_ends = abs(weights[is_last] @ (values[is_last] - mean))
    from_the_steps = abs(values[::2] @ weights[::2] / weights[::2].sum() - mean)
    error = np.nan_to_num((from_the_ends + from_the_steps) / np.sqrt(variance))
    return Interpolated(scores, values, (np.array(mean), np.array(variance))), float(error)
