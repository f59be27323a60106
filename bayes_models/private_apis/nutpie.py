"""What we use of nutpie that it does not document."""

from collections.abc import Callable
from dataclasses import replace

from nutpie.compile_pymc import CompiledPyMCModel

from ..arrays import Array


def with_start(
    compiled: CompiledPyMCModel, start: Callable[[int | None], Array]
) -> CompiledPyMCModel:
    """A copy whose chains start at the unconstrained point that `start` gives for a seed."""
    return replace(compiled, initial_point_func=start)
