"""`shrink` on tables as papers print them, and on categoricals."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayes_models as bm

BCG = bm.datasets.bcg()
X, SE = BCG["log_risk_ratio"], BCG["se"]
EXPECTED = bm.shrink_means(X, SE).table.to_numpy()
COLUMNS = ["mean", "sd", "lower", "upper"]


@pytest.fixture
def trials(cli):
    z, z90 = stats.norm.ppf([0.975, 0.95])
    columns = {"yi": X, "sei": SE, "vi": SE**2, "lb": X - z * SE, "ub": X + z * SE}
    columns |= {"lb90": X - z90 * SE, "ub90": X + z90 * SE}
    columns |= {f"rr_{name}": np.exp(columns[name]) for name in ("yi", "lb", "ub")}
    frame = pd.DataFrame(columns)
    frame.to_csv("a.csv")
    return frame


@pytest.mark.parametrize(
    "flags",
    [
        "--x yi --variance vi",
        "--x yi --lower lb --upper ub",
        "--x yi --lower lb90 --upper ub90 --level 0.9",
        "--x rr_yi --lower rr_lb --upper rr_ub --log",
        "--x rr_yi --se sei --log",
    ],
)
def test_each_form_gives_the_result_of_the_standard_errors(cli, trials, flags):
    table = pd.DataFrame(cli.json(f"shrink a.csv {flags}")["table"])
    np.testing.assert_allclose(table[COLUMNS], EXPECTED, rtol=1e-6)
    if "--log" in flags:
        ratios = table[["ratio", "ratio_lower", "ratio_upper"]]
        np.testing.assert_allclose(ratios, np.exp(EXPECTED[:, [0, 2, 3]]), rtol=1e-6)


def test_ratios_rounded_as_in_print(cli, trials):
    trials.round(2).to_csv("a.csv")
    result = cli.json("shrink a.csv --x rr_yi --lower rr_lb --upper rr_ub --log --summary")
    np.testing.assert_allclose(pd.DataFrame(result["table"])[COLUMNS], EXPECTED, atol=0.04)
    ratios = {row["parameter"]: row["ratio"] for row in result["summary"]}
    assert ratios["pooled"] == pytest.approx(0.49, abs=0.01) and ratios["tau"] is None


def test_limits_with_degrees_of_freedom_are_students(cli):
    x, reach = np.array([1.0, 5, 2, 9]), stats.t.ppf(0.975, 3)
    pd.DataFrame({"x": x, "lb": x - reach, "ub": x + reach}).to_csv("a.csv")
    found, wanted = (
        pd.DataFrame(cli.json(f"shrink a.csv --x x {flags} --df 3 --method ml")["table"])["mean"]
        for flags in ("--lower lb --upper ub", "--se 1")
    )
    np.testing.assert_allclose(found, wanted, rtol=1e-6)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--x rr_yi --lower rr_lb --upper rr_ub", "Give --log"),
        ("--x yi --lower lb --upper ub --log", "--log is for ratios"),
        ("--x yi --lower ub --upper lb", "not swapped"),
        ("--x ub --lower lb --upper ub", "must lie near the middle"),
        ("--x yi --variance lb", "Column 'lb' must be zero or more, but row 2"),
        ("--x yi --lower lb", "--lower and --upper"),
        ("--x yi --se sei --variance vi", "In place of --se"),
        ("--x yi --se sei --level 0.9", "--level goes with --lower"),
    ],
)
def test_what_is_refused(cli, trials, flags, cause):
    assert cause in cli.error(f"shrink a.csv {flags}")


def test_the_command_says_which_prior_it_used(cli):
    x = np.append(np.random.default_rng(0).normal(size=50), 15)
    pd.DataFrame({"x": x}).to_csv("a.csv")
    line = "shrink a.csv --x x --se 1"
    result = cli.json(line)
    assert result["prior"] == "heavy-tailed" and "group 51." in result["prior_reason"]
    assert result["prior_reason"] in cli(line).stdout
    assert result["prior_reason"] in cli(line + " --output -").stderr
    assert cli.json(line + " --prior normal")["prior"] == "normal"


def test_a_categorical_of_numbers_is_a_factor(cli):
    x, site = [1, 2, 3, 9, 8, 7, 2, 3, 1.0], pd.Categorical(np.repeat([1, 2, 3], 3))
    frame = pd.DataFrame({"x": x, "site": site})
    summary = bm.shrink_means(x, 1, covariates=frame[["site"]]).summary()
    assert summary.loc["slopes[site=2]", "mean"] == pytest.approx(6)
    frame.to_parquet("a.parquet")
    result = cli.json("shrink a.parquet --x x --se 1 --covariates site")
    np.testing.assert_allclose(result["hyperparameters"]["coefficients"], [2, 6, 0], atol=1e-9)
    fit = bm.exact.linear_regression(frame["site"], x, prior_scale=1e4, alpha=1, beta=1)
    np.testing.assert_allclose(fit["coefficients"].mean(), [2, 6, 0], atol=1e-6)
    np.testing.assert_allclose(fit.predictive(frame["site"].iloc[[4]]).mean(), 8, atol=1e-6)
