"""The vectorised diagnostics are ArviZ's."""

import arviz as az
import numpy as np
import pytest
import xarray as xr
from scipy import stats

import bayes_models as bm
from tests.helpers import markov_draws


@pytest.mark.parametrize("shape", [(4, 1000), (3, 101), (2, 9)])
def test_the_table_agrees_with_arviz(shape):
    columns = [markov_draws(stats.gamma(2), rho, 0, shape) for rho in (-0.8, 0, 0.5, 0.9, 0.999)]
    columns += [columns[2].round(), columns[1] + np.arange(shape[0])[:, None]]
    x = np.stack(columns, axis=-1)
    table = bm.compare({"x": x}, {"x": stats.gamma(np.full(7, 2))}).table
    data = xr.Dataset({"x": (("chain", "draw", "k"), x)})
    np.testing.assert_allclose(table["ess_bulk"], az.ess(data)["x"])
    np.testing.assert_allclose(
        table["ess_tail"], az.ess(data, method="tail", prob=(0.05, 0.95))["x"]
    )
    np.testing.assert_allclose(table["mcse_mean"], az.mcse(data)["x"])
    np.testing.assert_allclose(table["r_hat"], az.rhat(data)["x"])
