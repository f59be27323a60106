from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayes_models as bm

MEANS = "shrink trials.csv --x x --se se --id trial"


@pytest.fixture
def trials(cli):
    frame = bm.datasets.bcg().rename(columns={"log_risk_ratio": "x"})
    frame = frame.assign(
        age=np.resize(["<25", "25-39", "40+"], 13), n=40, k=np.arange(13) ** 2 % 30
    )
    frame.assign(code=np.resize([3, 1, 2], 13)).to_csv("trials.csv")
    return frame


def test_the_summary_and_the_ranks_are_the_librarys(cli, trials):
    result = cli.json(f"{MEANS} --covariates latitude,age --summary --ranks --top 2")
    wanted = bm.shrink_means(trials["x"], trials["se"], covariates=trials[["latitude", "age"]])
    summary = pd.DataFrame(result["summary"]).set_index("parameter").rename_axis(None)
    pd.testing.assert_frame_equal(summary, wanted.summary())
    ranks = pd.DataFrame(result["table"])[["rank", "rank_lower", "rank_upper", "prob_top"]]
    np.testing.assert_allclose(ranks, wanted.ranks(2))
    assert "new_group" in cli(f"{MEANS} --summary").stdout


def test_numbers_can_be_the_levels_of_a_factor_for_counts(cli, trials):
    result = cli.json("shrink trials.csv --successes k --trials n --factors code --method ml")
    wanted = bm.shrink_proportions(trials["k"], 40, covariates=trials["age"], method="ml")
    np.testing.assert_allclose(
        pd.DataFrame(result["table"])["mean"], wanted.table["mean"], rtol=1e-6
    )


def test_a_stray_word_among_numbers_does_not_make_a_factor(cli):
    cli.write("a.csv", "x,dose\n1,5\n2,high\n4,5\n9,7\n3,7\n")
    assert "'high', which is not a number" in cli.error(
        "shrink a.csv --x x --se 1 --covariates dose"
    )


@pytest.mark.parametrize("df", ["4", "n"])
def test_degrees_of_freedom_are_a_number_or_a_column(cli, trials, df):
    result = cli.json(f"{MEANS} --df {df} --prior unimodal")
    wanted = bm.shrink_means(trials["x"], trials["se"], df=trials.get(df, 4), prior="unimodal")
    np.testing.assert_allclose(pd.DataFrame(result["table"])["qvalue"], wanted.table["qvalue"])
    assert "--df must be at least 1" in cli.error(f"{MEANS} --df 0")


def test_plots_are_chosen_by_flags(cli, trials):
    for flags, words in (("--ratios", "Ratio, with"), ("--plot-kind prior", "Raw estimates")):
        assert cli(f"{MEANS} --plot a.svg {flags}").exit_code == 0
        assert words in Path("a.svg").read_text()
    assert "--ratios goes with --plot" in cli.error(f"{MEANS} --ratios")
