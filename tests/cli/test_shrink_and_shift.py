from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayes_models as bm

MAIL = bm.datasets.spam_filter(0.3, 600)
HELD, INBOX = MAIL[:400], MAIL[400:].reset_index(drop=True)
CLASSES = ["ham", "spam"]
SHIFT = "shift inbox.csv --validation held.csv --label label"


def means(result):
    return [row["mean"] for row in result["table"]]


def test_shrink_passes_its_flags_on(cli):
    trials, pumps = bm.datasets.bcg(), bm.datasets.pumps()
    trials.to_csv("bcg.csv")
    pumps.to_csv("pumps.csv")
    x, se, line = trials["log_risk_ratio"], trials["se"], "bcg.csv --x log_risk_ratio --se se"
    for flags, expected in {
        f"{line} --method REML --covariates latitude,year": bm.shrink_means(
            x, se, method="reml", covariates=trials[["latitude", "year"]]
        ),
        f"{line} --prior sparse --center -0.5": bm.shrink_means(x, se, prior="sparse", center=-0.5),
        f"{line} --tau-scale 2 --prob 0.5": bm.shrink_means(x, se, tau_scale=2, prob=0.5),
        "pumps.csv --counts failures --exposure thousand_hours": bm.shrink_rates(
            pumps["failures"], pumps["thousand_hours"]
        ),
    }.items():
        table = pd.DataFrame(cli.json(f"shrink {flags}")["table"]).drop(columns="group")
        np.testing.assert_allclose(table, expected.table, rtol=1e-9)
    assert "Give one pair" in cli.error("shrink bcg.csv --x se")
    assert "Give one pair" in cli.error(f"shrink {line} --counts year")
    assert "--prior goes with --x" in cli.error("shrink pumps.csv --counts failures --prior sparse")


def test_warnings_go_to_standard_error(cli):
    line, text = "shrink - --successes k --trials 10 --method ml", "k\n5\n5\n5\n"
    result = cli(line, text)
    assert "Warning: The counts vary" in result.stderr and "Warning" not in result.stdout
    assert cli.json(line, text)["hyperparameters"] == {"alpha": None, "beta": None}


@pytest.fixture
def expected(cli):
    HELD.to_csv("held.csv", index=False)
    INBOX.assign(gain="-1.50", note="=A1", id="007").to_csv("inbox.csv", index=False)
    validation = HELD[CLASSES], HELD["label"]
    return bm.estimate_shift(INBOX[CLASSES], validation=validation, random_seed=0)


def test_shift_carries_other_columns_through(cli, expected):
    result = cli.json(f"{SHIFT} --id id --output out.csv --plot out.png")
    assert means(result) == pytest.approx(expected.table["mean"].tolist())
    assert [row["mean"] for row in result["batch_table"]] == pytest.approx(
        expected.batch_table["mean"]
    )
    saved = pd.read_csv("out.csv", dtype=str)
    assert list(saved) == ["id", "ham", "spam", "label", "gain", "note"]
    assert saved.loc[0, ["id", "gain", "note"]].tolist() == ["007", "-1.50", "'=A1"]
    assert saved["label"].tolist() == INBOX["label"].tolist()
    np.testing.assert_allclose(saved[CLASSES].astype(float), expected.probabilities, rtol=1e-6)
    assert Path("out.png").stat().st_size > 1000


@pytest.mark.parametrize(
    ("names", "labels", "flags"),
    [
        (["HAM", " Spam"], CLASSES, ""),
        (["p_ham", "P(spam)"], CLASSES, "--probabilities 'P(spam),p_ham'"),
        (["a", "b"], CLASSES, "--probabilities b --probabilities a --classes spam,ham"),
        (CLASSES, CLASSES, "--probabilities ham"),
        (["a", "b"], CLASSES, "--probabilities b --classes ham,spam"),
        (["a", "b"], ["No", "Yes"], "--probabilities b"),
        (["0", "1"], ["0.0", "1.0"], ""),
    ],
)
def test_columns_find_their_classes(cli, expected, names, labels, flags):
    for name, frame in (("held.csv", HELD), ("inbox.csv", INBOX)):
        spelt = frame["label"].map(dict(zip(CLASSES, labels, strict=True)))
        frame = frame.assign(label=spelt.where(frame.index % 9 > 0, spelt.str.upper() + " "))
        frame.set_axis([*names, "label"], axis=1).iloc[:, ::-1].to_csv(name)
    result = cli.json(f"{SHIFT} {flags}")
    shares = {row["class"]: row["mean"] for row in result["table"]}
    assert shares[labels[1]] == pytest.approx(expected.table.loc["spam", "mean"], abs=0.01)
    column, of = (names[0], "ham") if flags.endswith(" ham") else (names[1].strip(), "spam")
    corrected = [row[column] for row in result["items"]]
    np.testing.assert_allclose(corrected, expected.probabilities[of], atol=0.02)


@pytest.mark.parametrize(
    "flags",
    [
        "--train-prior a=0.5,B=0.5 --test-prior b=0.2,a=0.8",
        "--probabilities b,a --train-prior 0.5,0.5 --test-prior 0.2,0.8",
        "--train-prior a=0.5,b=0.5 --test-prior 0.8,0.2",
        "--probabilities b --train-prior 0.5 --test-prior 0.2",
        "--probabilities b --train-prior b=0.5,a=0.5 --test-prior b=0.2,a=0.8",
    ],
)
def test_a_known_shift(cli, flags):
    text = "a,b\n0.5,0.5\n0.2,0.8\n"
    assert [row["b"] for row in cli.json(f"shift - {flags}", text)["items"]] == pytest.approx(
        [0.2, 0.5]
    )
    assert cli(f"shift - {flags}", text).stdout.split()[-1] == "0.5"


def test_trusted_probabilities_labels_alone_and_known_items(cli, expected):
    trusted = cli.json("shift inbox.csv --train-prior ham=0.6,spam=0.4")
    exact = bm.exact.prior_shift(INBOX[CLASSES], train_prior=[0.6, 0.4])
    assert means(trusted) == pytest.approx(exact["theta"].mean())
    assert "trusted as exact" in trusted["warnings"][0]

    held, inbox = (frame.assign(guess=frame[CLASSES].idxmax(axis=1)) for frame in (HELD, INBOX))
    held.to_csv("held.csv")
    inbox.assign(label=inbox["label"][:20]).to_csv("inbox.csv")
    result = cli.json(f"{SHIFT} --predicted guess --known label --seed 2")
    direct = bm.estimate_shift(
        inbox["guess"],
        validation=(held["guess"], held["label"]),
        labels=inbox["label"][:20],
        random_seed=2,
    )
    assert means(result) == direct.table["mean"].tolist()
    assert [row["p_spam"] for row in result["items"]] == direct.probabilities["spam"].tolist()


def test_bad_input_to_shift(cli, expected):
    assert "go together" in cli.error("shift inbox.csv --validation held.csv")
    assert "or else --train-prior" in cli.error("shift inbox.csv")
    assert "Name the columns" in cli.error("shift inbox.csv --train-prior 0.6,0.4")
    assert "nothing is estimated" in cli.error(f"{SHIFT} --test-prior 0.5,0.5")
    assert "Only one file" in cli.error("shift - --validation - --label label")
    assert "is an input" in cli.error(f"{SHIFT} --output held.csv")
    assert "names 'ham', 'eggs'" in cli.error(f"{SHIFT} --alpha ham=1,eggs=2")
    assert "does not say which" in cli.error(f"{SHIFT} --probabilities gain")
    assert "--alpha must hold numbers" in cli.error(f"{SHIFT} --alpha '1,2;2,1'")
    HELD.assign(label=HELD["label"].mask(HELD.index == 3, "eggs")).to_csv("held.csv")
    assert "no column for the class 'eggs'" in cli.error(SHIFT)
    assert "row 5, column 'label', is 'eggs'" in cli.error(f"{SHIFT} --classes ham,spam")
    HELD.assign(ham=HELD["ham"].mask(HELD.index == 3, 7)).to_csv("held.csv")
    assert "row 5 of held.csv sums to" in cli.error(SHIFT)
    line = "shift - --probabilities not_spam --train-prior ham=0.5,spam=0.5"
    assert "does not say which" in cli.error(line, "not_spam\n0.5\n")
    line = "shift inbox.csv --train-prior spam=0.4,ham=0.6 --test-prior 0.9,0.1"
    assert "order of --test-prior is in doubt" in cli.error(line)
    # A row of certain predictions is no header, though it spells the classes.
    line, text = "shift - --train-prior 0=0.5,1=0.5", "p0,p1\n0.3,0.7\n0,1\n0.2,0.8\n"
    assert "Its columns are 'p0', 'p1'" in cli.error(line, text)
