"""The proposal draws from its own density, and Pareto k measures a known tail."""

import numpy as np
import pytest
from scipy import special, stats

from bayes_models.numerics.monte_carlo.importance_sampling import pareto_k
from bayes_models.numerics.monte_carlo.proposal import Proposal


def test_weighted_draws_of_the_proposal_integrate_a_density_to_one():
    roots = np.array([[[1, 0], [0.5, 2]], [[0.3, 0], [0, 1]]])
    proposal = Proposal(np.array([0.7, 0.3]), np.array([[0, 0], [2, 1]]), roots)
    points = proposal.draw(2**15, np.random.default_rng(0))
    logs = stats.multivariate_normal([1, -1]).logpdf(points) - proposal.logpdf(points)
    assert np.exp(logs).mean() == pytest.approx(1, abs=0.005)
    np.testing.assert_allclose(special.softmax(logs) @ points, [1, -1], atol=0.01)


@pytest.mark.parametrize("shape", [-0.3, 0.2, 0.9])
def test_pareto_k(shape):
    weights = stats.genpareto.ppf((np.arange(40_000) + 0.5) / 40_000, shape)
    assert pareto_k(weights / weights.sum()) == pytest.approx(shape, abs=0.03)
