"""The batched forms of a model's log density."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

from bayes_models.graph.joint_density import joint_density
from bayes_models.graph.log_density import batched, graphs_of

SDS = np.array([0.5, 2.0])


@pytest.mark.parametrize("shape", [(), (3,), (1, 2)])
def test_residuals_that_are_all_zero(shape):
    """PyTensor 2's own rewrite of these zeros over `sd` never ends."""
    with pm.Model() as model:
        pm.Normal("y", 0, pm.HalfNormal("sd"), observed=np.zeros(shape))
    expected = stats.halfnorm.logpdf(SDS) + np.prod(shape) * stats.norm.logpdf(0, 0, SDS)
    graphs = graphs_of(model)
    np.testing.assert_allclose(joint_density(model).log_density({"sd": SDS}), expected)
    np.testing.assert_allclose(batched(graphs, graphs.log_density)([SDS]), expected)


def test_a_batched_graph_follows_the_data_and_an_invalid_parameter_spoils_only_its_point():
    with pm.Model() as model:
        pm.Normal("y", 0, pm.Flat("sd"), observed=pm.Data("x", np.ones(2)))
    graphs = graphs_of(model)
    log_likelihood = batched(graphs, graphs.log_likelihood)
    pm.set_data({"x": [3.0, 3.0]}, model=model)
    expected = [*2 * stats.norm.logpdf(3, 0, SDS), -np.inf]
    np.testing.assert_allclose(log_likelihood([np.append(SDS, -1)]), expected)
