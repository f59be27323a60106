from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayes_models as bm

ARMS = "variant,buyers,visitors\nold,30,1000\nblue,44,1000\ngreen,38,1000\n"
BY_ARM = "ab arms.csv --arm variant --successes buyers --trials visitors"


def table_of(result):
    return pd.DataFrame(result["table"]).set_index("variant")


def users():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"variant": np.repeat(["old", "blue", "green"], 1000)})
    frame["bought"] = np.concatenate([np.arange(1000) < k for k in (30, 44, 38)])
    frame["revenue"] = frame["bought"] * rng.lognormal(3, 1, 3000)
    frame["orders"], frame["clicks"] = rng.poisson(2, 3000), rng.poisson(rng.gamma(0.5, 8, 3000))
    frame.sample(frac=1, random_state=0).to_csv("users.csv", index=False)
    return frame


def test_a_row_per_arm_and_a_row_per_user_give_the_librarys_table(cli):
    cli.write("arms.csv", ARMS)
    users()
    result = cli.json(f"{BY_ARM} --baseline OLD --plot arms.png")
    assert result == cli.json("ab users.csv --arm variant --successes bought --baseline old")
    arms = {"blue": stats.beta(45, 957), "green": stats.beta(39, 963), "old": stats.beta(31, 971)}
    wanted = bm.choose_best(arms, baseline="old").table
    np.testing.assert_allclose(table_of(result)[wanted.columns], wanted, atol=1e-9)
    assert result["choice"] == "blue"
    assert Path("arms.png").stat().st_size > 1000
    assert cli(f"{BY_ARM} --lower-is-better").stdout.startswith("Choose old")


def test_a_prior_from_past_experiments(cli):
    cli.write("arms.csv", ARMS)
    means = table_of(cli.json(f"{BY_ARM} --alpha 30 --beta 970"))["mean"]
    assert means["blue"] == pytest.approx(74 / 2000)


@pytest.mark.parametrize(
    ("flag", "column"), [("amounts", "revenue"), ("counts", "orders"), ("counts", "clicks")]
)
def test_intervals_match_the_spread_of_the_users(cli, flag, column):
    by_arm = users().groupby("variant")[column]
    result = cli.json(f"ab users.csv --arm variant --{flag} {column}")
    table = table_of(result)
    np.testing.assert_allclose(table["mean"], by_arm.mean(), rtol=0.01)
    np.testing.assert_allclose(
        table["mean_upper"] - table["mean_lower"], 3.92 * by_arm.sem(), rtol=0.1
    )
    assert any("overdispersion" in text for text in result["warnings"]) == (column == "clicks")


def test_means_and_standard_errors_and_a_baseline_near_zero(cli):
    cli.write("arms.csv", "variant,profit,se\na,1,3\nb,6,4\n")
    result = cli.json("ab arms.csv --arm variant --x profit --se se --baseline a")
    assert table_of(result)["prob_best"]["b"] == pytest.approx(stats.norm.cdf(1), abs=1e-5)
    assert table_of(result)["lift"].isna().all()
    assert "may be zero or negative" in result["warnings"][0]


def test_letter_case_does_not_split_an_arm(cli):
    cli.write("arms.csv", ARMS + "Old,3,100\nold,0,0\n")
    assert table_of(cli.json(BY_ARM))["mean"]["old"] == pytest.approx(34 / 1102)


@pytest.mark.parametrize(
    ("text", "flags", "cause"),
    [
        ("variant,buyers,visitors\nold,30,1000\n", "", "at least two options (arms)"),
        (ARMS, "--baseline control", "--baseline is 'control', which is not among"),
        (ARMS + "red,0,0\n", "", "The arm 'red' has no trials"),
        (ARMS + "red,,50\n", "--drop-missing", "The arm 'red' has no rows left"),
        (ARMS + "red,-1,50\n", "", "must not be negative, but row 5 of arms.csv"),
        (ARMS + ",1,50\n", "", "row 5, column 'variant', is missing"),
        (ARMS, "--alpha 2", "--alpha and --beta together"),
        (ARMS, "--amounts buyers", "Give one metric"),
    ],
)
def test_bad_input_is_named(cli, text, flags, cause):
    cli.write("arms.csv", text)
    assert cause in cli.error(f"{BY_ARM} {flags}")


def test_amounts_need_a_row_per_user(cli):
    cli.write("arms.csv", ARMS)
    assert "has one row" in cli.error("ab arms.csv --arm variant --amounts buyers")


@pytest.mark.parametrize(("sales", "chance"), [((0, 1), 0.752), ((2, 5), 0.864)])
def test_few_sales_are_as_uncertain_as_few_conversions(cli, sales, chance):
    old, new = (stats.beta(1 + k, 61 - k) for k in sales)
    assert new.expect(old.cdf) == pytest.approx(chance, abs=0.005)
    spent = np.concatenate([25 * (np.arange(60) < k) for k in sales])
    frame = pd.DataFrame({"variant": np.repeat(["old", "new"], 60), "spent": spent})
    result = cli.json("ab - --arm variant --amounts spent", frame.to_csv(index=False))
    table = table_of(result)
    assert table.loc["new", "prob_best"] == pytest.approx(chance, abs=0.015)
    assert table.loc["old", "mean_upper"] == pytest.approx(25 * old.ppf(0.975), rel=0.04)
    [warning] = result["warnings"]
    assert f"In the arm 'old', only {sales[0]} of the values in column 'spent'" in warning


def test_a_small_sample_of_amounts_gets_about_the_t_interval(cli):
    scores = stats.norm.ppf((np.arange(8) + 0.5) / 8)
    frame = pd.DataFrame({"variant": ["old"] * 8 + ["new"] * 8, "x": [*scores + 5, *scores + 9]})
    result = cli.json("ab - --arm variant --amounts x", frame.to_csv(index=False))
    found = table_of(result).loc["old", ["mean_lower", "mean_upper"]]
    np.testing.assert_allclose(found, stats.t.interval(0.95, 7, 5, stats.sem(scores)), atol=0.04)
    assert result["warnings"] == []


def test_amounts_without_any_sale_are_refused(cli):
    text = "variant,spent\n" + "old,0\nnew,0\n" * 30
    assert "'spent' is 0 in every row" in cli.error("ab - --arm variant --amounts spent", text)


def test_the_planned_split_is_checked(cli):
    cli.write("arms.csv", "variant,buyers,visitors\nold,300,9030\nnew,44,970\n")
    result = cli.json(f"{BY_ARM} --split OLD=0.9,new=0.1")
    assert result["split"]["p_value"] == pytest.approx(2 * stats.norm.sf(30 / 30))
    assert "agrees with the planned split (p = 0.32)" in cli(f"{BY_ARM} --split 90,10").stdout
    assert "read as new=10,old=90" in cli.json(f"{BY_ARM} --split 90,10")["warnings"][0]
    for split in ("50,50", "old=10,new=90", "88,12"):
        assert "Sample ratio mismatch" in cli.error(f"{BY_ARM} --split {split}")


def test_the_split_counts_users_and_not_their_trials(cli):
    frame = pd.DataFrame({"variant": ["old", "new"] * 500, "visits": [2, 5] * 500, "buyers": 1})
    flags = "--arm variant --successes buyers --trials visits --split 1,1"
    assert cli.json(f"ab - {flags}", frame.to_csv())["split"]["p_value"] == 1


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--successes buyers --trials visitors --split 50,50", "2 shares, but there are 3 arms"),
        ("--successes buyers --trials visitors --split old=1,blue=1,red=1", "but the arms are"),
        ("--successes buyers --trials visitors --split 50,0,50", "a positive share for each"),
        ("--successes buyers --trials visitors --split 50", "a positive share for each"),
        ("--counts buyers --split 1,1,1", "each arm's number of users"),
        ("--x buyers --se 1 --split 1,1,1", "which --x and --se do not give"),
    ],
)
def test_a_split_that_cannot_be_checked_is_named(cli, flags, cause):
    assert cause in cli.error(f"ab - --arm variant {flags}", ARMS)
