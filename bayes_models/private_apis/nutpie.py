"""What we use of nutpie that it does not document."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from nutpie.compile_pymc import CompiledPyMCModel

from ..arrays import Array


def with_start(
    compiled: CompiledPyMCModel, start: Callable[[int | None], Array]
) -> CompiledPyMCModel:
    """A copy whose chains start at the unconstrained point that `start` gives for a seed."""
    return replace(compiled, initial_point_func=start)


def with_labels(
    compiled: CompiledPyMCModel,
    dims: Mapping[str, tuple[str, ...]],
    coords: Mapping[str, object],
) -> CompiledPyMCModel:
    """A copy that stores its draws with these dims for each variable, and labels for each dim."""
    return replace(compiled, dims=dims, _coords=coords)
