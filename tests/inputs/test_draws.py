"""Every form of the same draws gives the same report."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import bayes_models as bm
from bayes_models import compat

LABELS = ["north, upper", "south", "east.1"]
POSTERIOR = bm.exact.empirical_bayes_normal(pd.Series([-4, 0, 5], LABELS), 1)
THETA = POSTERIOR.draw(random_seed=0)["theta"]
EXPECTED = bm.compare({"theta": THETA}, POSTERIOR)


def dataset(labels, order=(0, 1, 2)):
    values = (("chain", "draw", "site"), THETA[..., list(order)])
    return xr.Dataset({"theta": values}, coords={"site": [labels[i] for i in order]})


def frame(columns):
    chain, draw = np.indices(THETA.shape[:2]).reshape(2, -1)
    values = dict(zip(columns, THETA.reshape(-1, 3).T, strict=True))
    return pd.DataFrame({"lp__": 0.0, "chain": chain + 1, "draw": draw, "theta_raw.1": 0, **values})


STAN = ["theta.1", "theta.2", "theta.3"]
BRACKETS = ["theta[1]", "theta[2]", "theta[3]"]
RUNNING = np.arange(THETA[..., 0].size) + 1
FORMS = {
    "lists and other variables": {"theta": THETA.tolist(), "other": "ignored"},
    "arviz": compat.container({"posterior": dataset(LABELS, (2, 0, 1))}),
    "tree": xr.DataTree.from_dict({"posterior": dataset(LABELS)}),
    "transposed dataset": dataset([0, 1, 2], (1, 2, 0)).transpose("site", "draw", "chain"),
    "dataset counted from 1": dataset([1, 2, 3]),
    "dataset without labels": dataset(LABELS).drop_vars("site"),
    "labelled columns": frame([f"theta[{label}]" for label in LABELS]).iloc[:, ::-1],
    "columns from 0": frame(["theta[0]", "theta[1]", "theta[2]"]),
    "stan columns, rows in any order": frame(STAN).sample(frac=1, random_state=0),
    "indexed frame": frame(STAN).set_index(["chain", "draw"]),
    "R's posterior": frame(BRACKETS)
    .rename(columns={"chain": ".chain", "draw": ".iteration"})
    .assign(**{".draw": RUNNING})
    .sample(frac=1, random_state=0),
    "R's posterior, with .draw alone": frame(BRACKETS)
    .assign(draw=RUNNING)
    .rename(columns={"chain": ".chain", "draw": ".draw"})
    .iloc[::-1],
    "CmdStanPy": frame(BRACKETS)
    .astype(float)
    .rename(columns={"chain": "chain__", "draw": "iter__"})
    .assign(draw__=RUNNING, chain=7.5, draw=0.1),
    "Turing": frame(BRACKETS).rename(columns={"draw": "iteration"}).set_index("iteration"),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms(form):
    report = bm.compare(FORMS[form], POSTERIOR)
    assert report
    pd.testing.assert_frame_equal(report.table, EXPECTED.table)


def test_stan_columns_past_nine_keep_their_order():
    posterior = bm.exact.empirical_bayes_normal(np.arange(12) * 5, 1)
    theta = posterior.draw(2000, 1, random_seed=0)["theta"][0]
    table = pd.DataFrame(theta, columns=[f"theta.{k}" for k in range(1, 13)])
    table = table.assign(chain=1, draw=range(2000), divergent__=np.arange(2000) < 3)
    report = bm.compare(table.sort_index(axis=1), posterior)
    assert report
    assert report.divergences == 3
    assert "3 of 2,000 transitions diverged" in report.reasons[-1]


def test_turings_divergences_are_counted():
    table = FORMS["Turing"].assign(numerical_error=1.0 * (RUNNING <= 5))
    assert bm.compare(table, POSTERIOR).divergences == 5


def test_a_reference_without_labels_takes_named_draws_in_their_order():
    table = bm.compare(dataset(LABELS), {"theta": stats.norm(np.zeros(3))}).table
    np.testing.assert_allclose(table["mean"], THETA.mean(axis=(0, 1)))


@pytest.mark.parametrize(
    ("draws", "message"),
    [
        (THETA, "must be ArviZ data.*emcee"),
        ({"theta": THETA.swapaxes(0, 1)[..., :2]}, "emcee"),
        (frame(STAN).assign(**{".log_weight": 0.0, "log_weight": 0.0}), "Keep one set"),
        ({"theta": THETA[0]}, r"shape \(chain, draw, 3\)"),
        ({"theta": THETA[..., :2]}, r"shape \(chain, draw, 3\)"),
        ({"theta": [["a"]]}, "array of numbers"),
        (dataset(["north, upper", "south", "west"]), "labelled"),
        (frame(["theta.2", "theta.3", "theta.4"]), "labelled"),
        (frame(["a", "b", "c"]), "lack the variable 'theta'"),
        (frame(STAN).drop(columns="theta.3"), "shape"),
        (frame(STAN).drop(columns="chain"), "needs the columns"),
        (frame(STAN).iloc[1:], "differ in length"),
        (frame(STAN).assign(chain=0), "its own pair"),
    ],
)
def test_unreadable_draws_are_refused(draws, message):
    with pytest.raises(ValueError, match=message):
        bm.compare(draws, POSTERIOR)
