"""`Draws`: a sampler's output as `(chain, draw, ...)` arrays, with the precision of each."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from ..arrays import Array, Points
from .draws import Labelled, count_divergences, read_draws
from .precision import Precision, stored_precision


@dataclass(frozen=True, eq=False)
class Draws:
    """The draws of each variable, and how they were rounded when they were stored.

    `divergences` counts the divergent transitions, and is `None` where the sampler does not say.
    """

    arrays: Mapping[str, Array]
    precisions: Mapping[str, Precision]
    divergences: int | None = None

    @classmethod
    def read(cls, result: Any, variables: Mapping[str, Labelled]) -> Self:
        """These variables' draws, from ArviZ data, a dict of arrays or a DataFrame."""
        arrays = read_draws(result, variables)
        precisions = {name: stored_precision(array) for name, array in arrays.items()}
        return cls(arrays, precisions, count_divergences(result))

    @property
    def layout(self) -> tuple[int, int]:
        """The number of chains, and of draws in each."""
        chains, length = next(iter(self.arrays.values())).shape[:2]
        return chains, length

    @property
    def points(self) -> Points:
        """The arrays with their chains joined end to end: `(point, ...)`."""
        chains, length = self.layout
        return {k: v.reshape(chains * length, *v.shape[2:]) for k, v in self.arrays.items()}

    @property
    def rounded(self) -> bool:
        """Whether any variable was stored in less than double precision."""
        return any(precision.rounded for precision in self.precisions.values())
