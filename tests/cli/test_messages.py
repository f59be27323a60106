"""Errors speak of columns, rows and flags, and only our own errors count as bad input."""

import pickle

import numpy as np
import pytest

import bayes_models as bm
from bayes_models.errors import Message, Name, Position
from bayes_models.files import writing

TEXT = "A title\n\nid,{k},n,a,b\nx,,9,0.5,0.5\ny,1,4,0.5,0.5\nz,5,3,0.5,-1\ny,2,8,0.2,0.8\n"
COUNTS = "- --drop-missing --successes {k}"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (f"fit beta-binomial {COUNTS} --trials n", "Column '{k}' must not exceed"),
        (f"fit beta-binomial {COUNTS} --trials n", "but row 6 of standard input is 5."),
        (f"fit beta-binomial {COUNTS} --trials 2.5", "--trials must hold whole numbers, but it is"),
        (f"fit beta-binomial {COUNTS} --trials 9 --alpha 0", "--alpha must be positive"),
        (
            f"shrink {COUNTS} --trials 9 --id id",
            "--id repeats the label 'y' at row 7 of standard input. Give each one its own label.\n",
        ),
        (
            "fit prior-shift - --probabilities a,b --train-prior 0.5,0.5",
            "Columns 'a', 'b' must not be negative, but column 'b' in row 6 of standard input",
        ),
        ("fit dirichlet-multinomial - --counts n --alpha 1,2", "has 4 values but --alpha has 2"),
        ("shrink - --x n --se 1 --tau-prior flat --tau-scale 1", "Leave --tau-scale out"),
        ("shrink - --x n --se 1 --covariates a,b --tau-prior flat", "Use --tau-prior half-cauchy"),
        ("shrink - --successes n --trials n", "Pool them with `fit beta-binomial`"),
        (f"fit beta-binomial {COUNTS} --trials n", "not exceed column 'n'"),
        ("fit beta-bernoulli - --x n", "`fit beta-binomial`"),
        ("shrink - --x n --se 1 --prior sparse --covariates a", "Use --prior normal"),
    ],
)
def test_errors_are_in_the_commands_words(cli, line, expected):
    assert expected in cli.error(line, TEXT)


@pytest.mark.parametrize(
    ("line", "text", "expected"),
    [
        ("shrink - --successes k --trials 10 --method ml", "k\n5\n5\n5\n", "Use --method full"),
        ("shift - --train-prior a=0.5,b=0.5", "a,b\n0.5,0.5\n0.2,0.8\n", "Without --validation"),
        ("shrink - --x x --se s", "x,s\n1,1\n5,0\n9,1\n", "first at row 3 of standard input"),
    ],
)
def test_warnings_are_too(cli, line, text, expected):
    assert expected in cli.json(line, text)["warnings"][0]


def test_an_error_keeps_its_argument_and_position_in_another_process():
    with pytest.raises(bm.InputError) as caught:
        bm.exact.flat_normal({"a": 1, "{b}": np.inf}, sigma=1)
    [message] = pickle.loads(pickle.dumps(caught.value)).args
    assert isinstance(message, Message) and message == str(caught.value)
    assert {Name("x"), Position("x", (1,), ("{b}",))} <= set(message.parts)


@pytest.mark.parametrize(
    ("trouble", "code", "shown"),
    [
        (bm.InputError("`x` at position 0"), 2, "Error: `x` at position 0\n"),
        (MemoryError(), 2, "more memory"),
        (ValueError("shapes differ"), 70, "Traceback"),
        (np.linalg.LinAlgError("singular"), 70, "LinAlgError: singular"),
        (EOFError(), 70, "This is a bug"),
    ],
)
def test_a_bug_is_neither_a_failed_verdict_nor_bad_input(cli, monkeypatch, trouble, code, shown):
    def fail(frame):
        raise trouble

    monkeypatch.setattr(writing, "from_frame", fail)
    result = cli("fit flat-normal - --x x --sigma 1 --json", "x\n1\n")
    assert (result.exit_code, result.stdout) == (code, "")
    assert shown in result.stderr
