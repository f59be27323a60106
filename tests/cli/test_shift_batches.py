from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayes_models as bm

SHIFT = "shift new.csv --validation held.csv --label label"


@pytest.fixture
def mail(cli):
    frame = bm.datasets.spam_filter(spam_rate=0.3, size=1200).assign(day=np.arange(1200) // 100)
    frame = frame.assign(known=frame["label"].where(np.arange(1200) % 3 == 0))
    frame[:900].to_csv("held.csv", index=False)
    frame[900:].drop(columns="label").to_csv("new.csv", index=False)
    return frame[:900], frame[900:].reset_index(drop=True)


def test_batches_and_costs_give_the_librarys_result(cli, mail):
    held, new = mail
    flags = "--validation-batches day --by day --costs spam=3,ham=1"
    result = cli.json(f"{SHIFT} {flags} --plot days.png --proportions --output days.csv")
    wanted = bm.estimate_shift(
        new[["ham", "spam"]],
        validation=(held[["ham", "spam"]], held["label"]),
        validation_batches=held["day"],
        by=new["day"],
        random_seed=0,
    )
    saved = pd.read_csv("days.csv", index_col=["day", "class"])
    assert list(saved.index) == list(wanted.table.index)
    np.testing.assert_allclose(saved, wanted.table, atol=1e-6)
    assert [item["decision"] for item in result["items"]] == wanted.decide([1, 3]).tolist()
    assert len(result["performance"]) == 18
    assert [row["day"] for row in result["p_value"]] == [9, 10, 11]
    assert Path("days.png").exists()
    assert "recall[spam]" in cli(f"{SHIFT} --by day --costs '0,1;3,0'").stdout


def test_random_labels_need_no_validation(cli, mail):
    new = mail[1]
    result = cli.json("shift new.csv --probabilities ham,spam --known known")
    wanted = bm.estimate_shift(
        new[["ham", "spam"]], labels=new["known"], assume_shift=False, random_seed=0
    )
    np.testing.assert_allclose(pd.DataFrame(result["table"])["mean"], wanted.table["mean"])


def test_a_pure_shift_is_assumed_beside_labels_only_on_request(cli, mail):
    assert "from the random labels" in cli(f"{SHIFT} --known known").stdout
    mail[1].assign(known=["spam"] * 40 + [None] * 260).to_csv("new.csv", index=False)
    [warning] = cli.json(f"{SHIFT} --known known --assume-shift")["warnings"]
    assert "--known contradict" in warning
    assert warning.endswith("leave out --assume-shift.")
    assert "batch 10 has none" in cli.error(f"{SHIFT} --known known --by day --no-assume-shift")


def test_bad_batches_and_costs_are_named(cli, mail):
    assert "--no-assume-shift needs --known" in cli.error(f"{SHIFT} --no-assume-shift")
    assert "--costs names 'junk', 'ham'" in cli.error(f"{SHIFT} --costs junk=1,ham=2")
    assert "row 3, column 'known', is missing" in cli.error(f"{SHIFT} --by known")
    mail[0].assign(day="monday").to_csv("held.csv", index=False)
    assert "Column 'day' names only one batch" in cli.error(f"{SHIFT} --validation-batches day")
