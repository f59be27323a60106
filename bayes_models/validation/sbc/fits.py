"""The refits of simulation-based calibration, in a form that any executor can run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd

from ...arrays import Array
from ...distributions import Layout
from ...graph.evaluate.compilation import graph_lock
from ...inputs.draws.reading import read_draws
from ...inputs.draws.stored import SHORTEST_CHAIN
from ...numerics.monte_carlo.mixing import bulk_ess_and_r_hat
from ...sampling.interrupts import interruptible
from ...sampling.nutpie_density import CompiledDensity, compile_density
from .simulation import Simulation

#: The draws that each fit is thinned to, so that ranks run from 0 to this. The 50 possible
#: ranks divide evenly into five bins or ten.
KEPT = 49
#: The lengths of a fit's attempts, as multiples of `draws`.
_LENGTHS = (1, 4, 16)
#: A fit with this bulk ESS leaves its thinned draws 1.5 autocorrelation times apart.
_LEAST_ESS = 1.5 * KEPT


@dataclass(frozen=True)
class Study:
    """Everything that the fits share. `labels` has the axes of each variable that is wanted."""

    simulation: Simulation
    labels: Mapping[str, tuple[pd.Index, ...]]
    sampler: Callable[..., object] | None
    draws: int
    chains: int
    options: Mapping[str, object]


@dataclass(frozen=True)
class Refit:
    """Thinned draws, and whether they were as good as independent."""

    draws: dict[str, Array]
    mixed: bool


def fit_all(packed: bytes, jobs: Sequence[tuple[Mapping[str, Array], int]]) -> list[Refit | None]:
    """Refit each pair of data and seed. A fit that could not start is `None`."""
    # Each call unpacks a private model, which the user's sampler may change at will.
    study: Study = cloudpickle.loads(packed)
    density = None
    if study.sampler is None:
        with graph_lock():
            density = _compiled(packed)
    return [_fit(study, density, data, seed) for data, seed in jobs]


@lru_cache(maxsize=2)
def _compiled(packed: bytes) -> CompiledDensity:
    """Compile once in each process."""
    return compile_density(cloudpickle.loads(packed).simulation.model)


def _fit(
    study: Study, density: CompiledDensity | None, data: Mapping[str, Array], seed: int
) -> Refit | None:
    variables = {name: Layout(labels) for name, labels in study.labels.items()}
    free = [rv.name for rv in study.simulation.model.free_RVs]
    # Autocorrelated draws would pile the ranks up at both ends, so a slow fit runs longer.
    for attempt, factor in enumerate(_LENGTHS):
        length = factor * max(study.draws, SHORTEST_CHAIN)
        result = _sample(study, density, data, length, seed + attempt)
        if result is None:
            return None
        arrays = read_draws(result, variables)
        columns = np.concatenate([v.reshape(*v.shape[:2], -1) for v in arrays.values()], axis=-1)
        total = columns[..., 0].size
        if total < KEPT or columns.shape[1] < SHORTEST_CHAIN or not np.isfinite(columns).all():
            return None
        # The usual estimate gives a parameter that never moves a full effective sample size.
        moves = all(np.ptp(arrays[name], axis=1).all() for name in free)
        mixed = moves and _lowest_ess(columns) >= _LEAST_ESS
        if mixed:
            break
    kept = np.linspace(0, total - 1, KEPT).round().astype(int)
    return Refit({k: v.reshape(total, *v.shape[2:])[kept] for k, v in arrays.items()}, mixed)


def _lowest_ess(columns: Array) -> float:
    """The lowest bulk ESS of `(chain, draw, component)` values."""
    ess, _ = bulk_ess_and_r_hat(columns.transpose(2, 0, 1))
    return float(ess.min())


@interruptible()
def _sample(
    study: Study, density: CompiledDensity | None, data: Mapping[str, Array], draws: int, seed: int
) -> object:
    settings: dict[str, Any] = {"draws": draws, "chains": study.chains, **study.options}
    if density is not None:
        try:
            return density.with_data(data).sample(seed=seed, **settings)["posterior"]
        except RuntimeError:
            return None
    assert study.sampler is not None
    for container in study.simulation.containers.values():
        container.set_value(data[container.name])
    return study.sampler(study.simulation.model, random_seed=seed, **settings)
