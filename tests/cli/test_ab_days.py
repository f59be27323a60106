"""`ab` on rows by day or segment: `--by`, and the rows that must not be added up."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

CONVERSIONS = "ab - --arm arm --successes buyers --trials visitors"
AMOUNTS = "ab - --arm arm --amounts spent"


def daily(shares, rates, traffic=4000, seed=0):
    """A row per day and arm. `shares` has a column per arm, and the last arm is 20% better."""
    rng = np.random.default_rng(seed)
    days, arms = np.shape(shares)
    visitors = rng.multinomial(rng.poisson(traffic * rng.lognormal(0, 0.1, days)), shares)
    buyers = rng.binomial(visitors, np.outer(rates, [1] * (arms - 1) + [1.2]))
    dates = pd.date_range("2024-01-25", periods=days).strftime("%d/%m/%Y")
    index = pd.MultiIndex.from_product([dates, [*"abc"[: arms - 1], "new"]], names=["day", "arm"])
    return pd.DataFrame(
        {"visitors": visitors.ravel(), "buyers": buyers.ravel()}, index
    ).reset_index()


def steady(arms=2, seed=0):
    return daily(np.full((14, arms), 1 / arms), np.linspace(0.06, 0.04, 14), seed=seed)


def ramp_up(arms=2, traffic=4000):
    early = [0.9] + [0.1 / (arms - 1)] * (arms - 1)
    return daily(np.repeat([early, [1 / arms] * arms], 7, 0), np.repeat([0.1, 0.04], 7), traffic)


def by_user(frame):
    users = frame.loc[frame.index.repeat(frame["visitors"])]
    bought = users.groupby(level=0).cumcount() < users["buyers"]
    return users[["day", "arm"]].assign(spent=20 * bought).reset_index(drop=True)


def text(frame):
    return frame.to_csv(index=False)


def table_of(result):
    return pd.DataFrame(result["table"]).set_index("arm")


LAYOUTS = {
    "as it is": lambda frame: frame,
    "newest first": lambda frame: frame[::-1],
    "by arm": lambda frame: frame.sort_values("arm", kind="stable"),
    "shuffled": lambda frame: frame.sample(frac=1, random_state=0),
    "no day": lambda frame: frame.drop(columns="day"),
    "no day, by arm": lambda frame: frame.sort_values("arm", kind="stable").drop(columns="day"),
    "no day, shuffled": lambda frame: frame.drop(columns="day").sample(frac=1, random_state=0),
    "day numbers": lambda frame: frame.assign(day=pd.factorize(frame["day"])[0]).rename(
        columns={"day": "t"}
    ),
}


@pytest.mark.parametrize("arms", [2, 4])
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_only_sound_rows_are_added_up(cli, layout, arms):
    sound = steady(arms)
    assert cli.json(CONVERSIONS, text(layout(sound)))["choice"] == "new"
    totals = sound.assign(**sound.groupby("arm")[["visitors", "buyers"]].cumsum())
    assert "running totals" in cli.error(CONVERSIONS, text(layout(totals)))
    assert "--by" in cli.error(CONVERSIONS, text(layout(ramp_up(arms))))


@pytest.mark.parametrize(
    "flags",
    [
        "--successes buyers --trials visitors --by day",
        "--counts buyers --exposure visitors",
        "--counts buyers",
        "--amounts revenue",
        "--x rate --se se --by day",
    ],
)
def test_running_totals_of_every_metric_are_refused(cli, flags):
    frame = steady()
    frame = frame.assign(**frame.groupby("arm")[["visitors", "buyers"]].cumsum())
    frame = frame.eval("revenue = 19.99 * buyers").eval("rate = buyers / visitors")
    frame = frame.eval("se = (0.05 / visitors) ** 0.5").sample(frac=1, random_state=0)
    assert "running totals" in cli.error(f"ab - --arm arm {flags}", text(frame))
    assert cli(f"ab - --arm arm {flags} --pool", text(frame)).exit_code == 0


def test_totals_that_run_within_each_segment_are_refused(cli):
    frame = pd.concat([steady(seed=k).assign(device=name) for k, name in enumerate(["pc", "tv"])])
    assert cli.json(CONVERSIONS, text(frame))["choice"] == "new"
    frame[["visitors", "buyers"]] = frame.groupby(["arm", "device"])[
        ["visitors", "buyers"]
    ].cumsum()
    assert "running totals" in cli.error(CONVERSIONS, text(frame))


def test_growing_traffic_and_sorted_amounts_are_not_running_totals(cli):
    growing = daily(np.full((14, 2), 0.5), np.full(14, 0.05), 1000 * np.arange(1, 15))
    assert cli.json(CONVERSIONS, text(growing))["choice"] == "new"
    spent = np.random.default_rng(0).uniform(0, 100, 80).round(2)
    users = pd.DataFrame({"arm": ["a", "b"] * 40, "spent": spent}).sort_values("spent")
    assert cli(AMOUNTS, text(users)).exit_code == 0


def test_by_day_undoes_what_pooling_gets_wrong(cli):
    frame = ramp_up()
    message = cli.error(CONVERSIONS, text(frame))
    assert "changes with column 'day'" in message
    assert "`--by day`" in message
    assert cli.json(f"{CONVERSIONS} --pool", text(frame))["choice"] == "a"

    # The Mantel–Haenszel risk ratio, with Greenland and Robins' variance of its logarithm.
    (a, b), (m, n) = (frame[name].to_numpy().reshape(-1, 2).T for name in ("buyers", "visitors"))
    above, below = np.sum(b * m / (m + n)), np.sum(a * n / (m + n))
    variance = np.sum((m * n * (a + b) - a * b * (m + n)) / (m + n) ** 2) / (above * below)
    wanted = stats.lognorm(variance**0.5, scale=above / below).ppf([0.5, 0.025, 0.975])
    result = cli.json(f"{CONVERSIONS} --by day --baseline a", text(frame))
    found = table_of(result).loc["new", ["lift", "lower", "upper"]]
    np.testing.assert_allclose(1 + found, wanted, rtol=0.006)
    shuffled = frame.sample(frac=1, random_state=0)
    assert cli.json(f"{CONVERSIONS} --by day --baseline a", text(shuffled)) == result


def test_a_row_per_user_gives_what_the_daily_totals_give(cli):
    frame = ramp_up(traffic=1500)
    wanted = table_of(cli.json(f"{CONVERSIONS} --by day", text(frame)))
    users = by_user(frame)
    seconds = pd.to_timedelta(users.index, unit="s")
    users["day"] = pd.to_datetime(users["day"], dayfirst=True) + seconds
    assert "`--by day`" in cli.error(AMOUNTS, text(users))
    found = table_of(cli.json(f"{AMOUNTS} --by day", text(users)))
    columns = ["mean", "mean_lower", "mean_upper"]
    np.testing.assert_allclose(found[columns], 20 * wanted[columns], rtol=0.015)


def test_daily_amounts_are_said_to_be_per_row(cli):
    [warning] = cli.json("ab - --arm arm --amounts buyers", text(steady()))["warnings"]
    assert "per row, not per user" in warning


def test_other_metrics_of_the_users_are_not_taken_for_segments(cli):
    users = by_user(daily([[0.5, 0.5]] * 2, [0.1, 0.1], 2000))
    is_new = users["arm"] == "new"
    users["pages"] = np.random.default_rng(0).poisson(2 + is_new)
    users["clicked"] = np.where(users["pages"] > 2, "yes", "no")
    users["page"] = np.where(is_new ^ (users.index % 100 == 0), "new page", "old page")
    assert cli(AMOUNTS, text(users)).exit_code == 0


def test_days_on_which_one_arm_ran_alone_are_left_out(cli):
    rows = [f"{day},control,2000,126" for day in range(7)]
    rows += [f"{day},{arm}" for day in range(7, 21) for arm in ("control,1000,40", "new,1000,46")]
    content = "\n".join(["day,arm,visitors,buyers", *rows])
    assert "`--by day`" in cli.error(CONVERSIONS, content)
    undated = "\n".join(line.partition(",")[2] for line in content.splitlines())
    assert "Add a column with each row's day" in cli.error(CONVERSIONS, undated)
    result = cli.json(f"{CONVERSIONS} --by day --split 50,50", content)
    wanted = stats.beta(645, 13357).expect(stats.beta(561, 13441).cdf, lb=0.03, ub=0.06)
    assert table_of(result).loc["new", "prob_best"] == pytest.approx(wanted, abs=1e-4)
    assert "Left out 7 of the 21 values of 'day', with 33%" in result["warnings"][0]


def test_simpsons_paradox_in_the_kidney_stones(cli):
    content = (
        "stone,arm,buyers,visitors\n"
        "small,open,81,87\nsmall,closed,234,270\nlarge,open,192,263\nlarge,closed,55,80\n"
    )
    assert "`--by stone`" in cli.error(CONVERSIONS, content)
    assert cli.json(f"{CONVERSIONS} --by stone", content)["choice"] == "open"


def test_an_effect_that_differs_by_segment_is_averaged_over_the_whole_traffic(cli):
    # The small segment has the even split, so it would have most of the Mantel–Haenszel weight.
    content = (
        "device,arm,buyers,visitors\n"
        "phone,old,44100,882000\nphone,new,1080,18000\npc,old,5000,50000\npc,new,4000,50000\n"
    )
    result = cli.json(f"{CONVERSIONS} --by device", content)
    np.testing.assert_allclose(table_of(result)["mean"], [0.062, 0.055], atol=1e-4)
    assert "depends on column 'device'" in result["warnings"][0]


def test_days_that_disagree_widen_the_intervals(cli):
    frame = steady()
    frame["buyers"] = (frame["buyers"] * np.random.default_rng(0).lognormal(0, 0.3, 28)).round()
    result = cli.json(f"{CONVERSIONS} --by day --baseline a", text(frame))
    ratios = np.diff(np.log(frame.eval("buyers / visitors").to_numpy().reshape(-1, 2)))
    row = table_of(result).loc["new"]
    width = np.log((1 + row["upper"]) / (1 + row["lower"]))
    assert width == pytest.approx(2 * stats.t.ppf(0.975, 13) * stats.sem(ratios.ravel()), rel=0.2)
    assert any("overdispersion" in warning for warning in result["warnings"])


def test_estimates_by_segment_give_the_fixed_effect_difference(cli):
    content = "site,arm,x,se\nn,a,10,3\nn,b,16,4\ns,a,50,6\ns,b,51,8\n"
    table = table_of(cli.json("ab - --arm arm --x x --se se --by site", content))
    # The differences 6 ± 5 and 1 ± 10 have the weights 0.8 and 0.2.
    assert table.loc["b", "prob_best"] == pytest.approx(stats.norm.cdf(5 / 20**0.5), abs=1e-4)


@pytest.mark.parametrize(
    ("days", "by", "cause"),
    [
        ("1122", "day", "No value of 'day' has every arm"),
        ("121 ", "day", "row 5, column 'day', is missing"),
        ("1212", "arm", "holds the arm or the metric"),
        ("1212", "week", "has no column 'week'"),
    ],
)
def test_bad_groups_are_named(cli, days, by, cause):
    frame = pd.DataFrame({"day": [*days], "arm": [*"aabb"], "buyers": 5, "visitors": 100})
    assert cause in cli.error(f"{CONVERSIONS} --by {by}", text(frame))


def test_a_missing_timestamp_does_not_hide_a_ramp_up(cli):
    users = by_user(ramp_up(traffic=500))
    seconds = pd.to_timedelta(users.index, unit="s")
    users["day"] = pd.to_datetime(users["day"], dayfirst=True) + seconds
    users.loc[3, "day"] = pd.NaT
    assert "`--by day`" in cli.error(AMOUNTS, text(users))


def test_a_column_that_only_buyers_have_is_not_taken_for_days(cli):
    users = pd.DataFrame({"arm": ["a", "new"] * 2000})
    bought = users.index < np.where(users["arm"] == "new", 800, 400)
    users["spent"] = 20 * bought
    users["purchase_date"] = np.where(
        bought, [f"2024-01-0{1 + k // 2 % 3}" for k in users.index], ""
    )
    assert cli.json(AMOUNTS, text(users))["choice"] == "new"


def test_daily_amounts_cannot_confirm_a_split(cli):
    lopsided = daily(np.tile([0.9, 0.1], (14, 1)), np.full(14, 0.05))
    message = cli.error("ab - --arm arm --amounts buyers --split 50,50", text(lopsided))
    assert "--split needs each arm's number of users" in message


def test_a_split_follows_the_files_order_even_if_its_first_days_are_left_out(cli):
    rows = [f"{day},{arm}" for day in (1, 2) for arm in ("new,100,5", "old,900,45")]
    content = "\n".join(["day,arm,visitors,buyers", "0,old,1000,50", *rows])
    result = cli.json(f"{CONVERSIONS} --by day --split 90,10", content)
    assert result["split"]["p_value"] == pytest.approx(1)
