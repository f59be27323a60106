"""`Draws`: a sampler's output as `(chain, draw, ...)` arrays, with the precision of each."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from ...arrays import Array, Points
from ...numerics.monte_carlo.weights import Weights
from ..bambi import saved_by_bambi
from .precision import Precision, full_precision, stored_precision
from .reading import (
    LabelledAxes,
    checked_rename,
    count_divergences,
    posterior_of,
    read_draws,
    read_log_weights,
    source_names,
)

#: The ESS and R-hat split each chain in two, and need four draws in each half.
SHORTEST_CHAIN = 8
#: A draw with less weight than this adds nothing to any mean, so its value is never looked at.
_NO_WEIGHT = 1e-100


@dataclass(frozen=True, eq=False)
class Draws:
    """The draws of each variable, how they were rounded when they were stored, and any weights.

    `divergences` counts the divergent transitions, and is `None` where the sampler does not say.
    `bambi_names` has every variable of draws that Bambi saved, and is empty for any others.
    """

    arrays: Mapping[str, Array]
    precisions: Mapping[str, Precision]
    divergences: int | None = None
    weights: Weights | None = None
    bambi_names: tuple[str, ...] = ()

    @classmethod
    def read(
        cls,
        result: object,
        variables: Mapping[str, LabelledAxes],
        log_weights: object = None,
        rename: Mapping[str, str] | None = None,
        *,
        parameters: Collection[str] = (),
        likeliest: bool = True,
    ) -> Self:
        """These variables' draws, from ArviZ data, a dict of arrays or a DataFrame.

        `parameters` names the model's other variables, and `likeliest` is as for `read_draws`.
        """
        arrays = read_draws(result, variables, rename, likeliest=likeliest)
        layout = next(iter(arrays.values())).shape[:2]
        parameters = {*parameters, *source_names(variables, rename).values()}
        logs = read_log_weights(result, log_weights, layout, parameters)
        weights = None
        if logs is not None and np.ptp(logs) > 0:
            weights = Weights(special.softmax(logs))
            arrays = _with_stand_ins(arrays, weights)
        precisions = {name: stored_precision(array) for name, array in arrays.items()}
        posterior = posterior_of(result)
        rename = checked_rename(rename)
        saved = posterior if saved_by_bambi(posterior) else ()
        bambi_names = tuple(rename.get(name, name) for name in saved)
        return cls(arrays, precisions, count_divergences(result), weights, bambi_names)

    def exactly(self, arrays: Mapping[str, Array]) -> Self:
        """With these variables' draws replaced, and taken as free of rounding."""
        precisions = {name: full_precision(array.shape[2:]) for name, array in arrays.items()}
        return replace(
            self, arrays={**self.arrays, **arrays}, precisions={**self.precisions, **precisions}
        )

    def influential(self) -> Self:
        """The draws whose weight is not negligible, as one chain without weights."""
        if self.weights is None:
            return self
        kept = self.weights.influential
        return replace(
            self, arrays={k: v[kept][None] for k, v in self.arrays.items()}, weights=None
        )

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
    def point_weights(self) -> Array:
        """The weight of each of `points`. They sum to one."""
        count = int(np.prod(self.layout))
        return self.weights.values.ravel() if self.weights else np.full(count, 1 / count)

    @property
    def rounded(self) -> bool:
        """Whether any variable was stored in less than double precision."""
        return any(precision.rounded for precision in self.precisions.values())


def _with_stand_ins(arrays: Mapping[str, Array], weights: Weights) -> dict[str, Array]:
    """A draw without weight may be anything, even NaN, so a draw with weight takes its place."""
    unused = weights.values < _NO_WEIGHT
    stand_ins = np.resize(np.flatnonzero(~unused), unused.sum())
    copies = {name: array.copy() for name, array in arrays.items()}
    for array in copies.values():
        array[unused] = array[np.unravel_index(stand_ins, unused.shape)]
    return copies
