"""The error that the replicates give for an sd is the one that theory gives."""

import numpy as np
import pytest
from scipy import stats

from bayes_models.numerics.monte_carlo.importance_sampling import ImportanceWeights
from bayes_models.reference.replicates import PooledReplicates
from bayes_models.reference.sampled_variances import error_of_sds

DRAWS, REPLICATES = 200_000, 400


@pytest.fixture(scope="module")
def pooled():
    """Equal weights, for independent draws."""
    rows = np.arange(DRAWS)
    return PooledReplicates(
        all_points=np.empty((DRAWS, 0)),
        all_weights=ImportanceWeights(np.zeros((DRAWS, 1))),
        inputs={},
        weights=np.full(DRAWS, 1 / DRAWS),
        logp=np.zeros(DRAWS),
        is_near_cut=np.zeros(DRAWS, bool),
        starts=rows[:: DRAWS // REPLICATES],
        points=rows,
    )


def in_theory(law):
    return np.sqrt((law.stats("k") + 2) / (4 * DRAWS))


@pytest.mark.parametrize("law", [stats.norm(1e9), stats.laplace(), stats.bernoulli(0.01)])
def test_the_error_of_an_sd_follows_the_kurtosis(pooled, law):
    values = law.rvs(DRAWS, random_state=0).astype(float)
    assert error_of_sds(pooled, values, 0) == pytest.approx(in_theory(law), rel=0.15)


def test_an_sd_that_is_nan_or_zero_is_left_out(pooled):
    laws = stats.cauchy(), stats.laplace(), stats.norm()
    columns = [law.rvs(DRAWS, random_state=seed) for seed, law in enumerate(laws)]
    values = np.column_stack([*columns, np.ones(DRAWS)])
    assert error_of_sds(pooled, values, 0) == pytest.approx(in_theory(stats.laplace()), rel=0.15)
    assert error_of_sds(pooled, values, 0.01) == 0.01
