"""Tells a density that ends because a step underflows or overflows from one that ends by design."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pytensor.scalar as ps
from pytensor.graph.basic import Apply
from pytensor.graph.traversal import toposort
from pytensor.tensor.elemwise import Elemwise

from ...arrays import Array, Points
from ..evaluate.batching import inlined, stabilised
from ..evaluate.compilation import python_mode
from ..evaluate.interpreter import run_node, values_of
from ..joint_density import JointDensity
from ..tensors import Tensor

#: A logarithm beyond this is that of a number about to be lost: 1 − p has no digits left at e^−37.
_EXTREME_LOG = 30.0
#: A smaller number is about to underflow: doubles begin to lose digits at 2e-308.
_TINY = 1e-290
#: A larger number is about to overflow: the largest double is 2e308.
_HUGE = 1e290

#: The value of every step of some graphs, at one point.
Values = dict[Tensor, Array]


@dataclass(frozen=True, eq=False)
class LostElement:
    """An element of a step in the log density of `term`, that leaves the range of a double."""

    term: str
    step: Tensor
    position: int
    #: Whether the element is a logarithm already.
    is_log: bool

    def logarithm(self, values: Values) -> float:
        """The element on the log scale, on which it is nearly linear in the parameters."""
        value = values[self.step].flat[self.position]
        return float(value if self.is_log else np.log(np.abs(value)))


class Tracer:
    """Evaluates every step of a model's terms, as they are computed after stabilisation."""

    @python_mode()
    def __init__(self, density: JointDensity) -> None:
        self._density = density
        graphs = inlined(stabilised([*density.terms.values()]))
        self._terms = dict(zip(density.terms, graphs, strict=True))
        self._nodes = list(toposort(self._terms.values()))

    @python_mode()
    @np.errstate(all="ignore")
    def values(self, inputs: Points) -> Values:
        """Each step at one point. A variable that `inputs` lacks is at PyMC's start."""
        values = {
            variable: inputs[name][0] if name in inputs else self._density.start(name)
            for name, variable in self._density.inputs.items()
        }
        for node in self._nodes:
            results = run_node(node, values_of(node.inputs, values))
            values.update(zip(node.outputs, results, strict=True))
        return values

    def lost_elements(self, inside: Values, outside: Values) -> Iterator[LostElement]:
        """What is lost between two points that lie just either side of where the density ends."""
        for term, graph in self._terms.items():
            for node in filter(_is_arithmetic, toposort([graph])):
                [step] = node.outputs
                for position in np.flatnonzero(_is_lost(node, inside, outside))[:1]:
                    # Only a logarithm jumps to infinity from a moderate size.
                    is_log = _TINY < abs(inside[step].flat[position]) < _HUGE
                    yield LostElement(term, step, position, is_log)


def _is_lost(node: Apply, inside: Values, outside: Values) -> Array:
    """Which elements of a step go from an extreme size to infinity or zero, from finite inputs."""
    [step] = node.outputs
    size = np.abs(inside[step])
    finite_inputs = map(np.isfinite, values_of(node.inputs, outside))
    from_finite = np.all(np.broadcast_arrays(*finite_inputs), axis=0)
    overflows = np.isinf(outside[step]) & np.isfinite(size) & (size > _EXTREME_LOG)
    underflows = (outside[step] == 0) & (size > 0) & (size < _TINY)
    return from_finite & (overflows | underflows)


def _is_arithmetic(node: Apply) -> bool:
    """A switch to −inf is no arithmetic: it is how a model states its support."""
    return (
        isinstance(node.op, Elemwise)
        and not isinstance(node.op.scalar_op, ps.Switch)
        and [output.dtype for output in node.outputs] == ["float64"]
    )
