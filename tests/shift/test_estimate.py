import io
import pickle
import sys
import time

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

import bayes_models as bm
from bayes_models.progress import if_slow


def items(counts, seed, gap=2.0, sharpness=3.0):
    """An overconfident classifier's output, or a calibrated one's at a sharpness of 1."""
    labels, k = np.repeat(np.arange(len(counts)), counts), len(counts)
    scores = gap * np.eye(k)[labels] + np.random.default_rng(seed).normal(size=(len(labels), k))
    return special.softmax(sharpness * gap * scores, axis=1), labels


def estimate(rows, validation, **options):
    return bm.estimate_shift(rows, validation=validation, random_seed=0, **options)


def assert_close(first, second, sds=0.25):
    gaps = np.abs(first.to_numpy() - second.to_numpy()) / first[["sd"]].to_numpy()
    assert gaps.max() < sds


HELD, (ROWS, TRUTH) = items([200, 200, 200], 1), items([350, 120, 30], 2)
NAMES = np.array(["ant", "bee", "cat"])


@pytest.fixture(scope="module")
def plain():
    return estimate(ROWS, HELD)


@pytest.mark.parametrize("hard", [False, True])
@pytest.mark.filterwarnings("ignore:The batch does not look")
@pytest.mark.slow
def test_intervals_cover_despite_a_miscalibrated_classifier(hard):
    rng, covered = np.random.default_rng(0), []
    for _ in range(60):
        theta = rng.dirichlet([1, 1, 1])
        counts = rng.multinomial(400, theta)
        rows, (held, labels) = items(counts, rng, 1.5)[0], items([100] * 3, rng, 1.5)
        if hard:
            rows, held = rows.argmax(axis=1), held.argmax(axis=1)
        result = estimate(rows, (held, labels), prob=0.8)
        pairs = (result.table, theta), (result.batch_table, counts / 400)
        covered.append([(t["lower"] <= truth) & (truth <= t["upper"]) for t, truth in pairs])
    np.testing.assert_allclose(np.mean(covered, axis=(0, 2)), 0.8, atol=0.1)


def test_corrected_predictions_come_close_to_the_true_chances(plain):
    best = special.softmax(np.log(ROWS) / 3 + np.log([0.7, 0.24, 0.06]), axis=1)
    assert np.abs(plain.probabilities - best).mean() < np.abs(ROWS - best).mean() / 3
    np.testing.assert_allclose(plain.probabilities.sum(axis=1), 1)
    np.testing.assert_allclose(plain.adjust(ROWS[:5]), plain.probabilities[:5])
    assert (plain.batch_table["sd"] < plain.table["sd"]).all()
    assert repr(pickle.loads(pickle.dumps(plain))) == repr(plain)


@pytest.mark.slow
def test_nuts_on_the_model_agrees_with_the_fast_path(plain):
    report = bm.validate(plain.model(), plain.posterior, random_seed=0)
    assert report, report
    assert "density matches" in str(report)
    assert_close(bm.exact_posterior(plain.model()).summary().iloc[:3], plain.table)


def test_predicted_labels_take_the_confusion_model():
    held = NAMES[HELD[0].argmax(axis=1)], NAMES[HELD[1]]
    result = estimate(list(NAMES[ROWS.argmax(axis=1)]), held)
    twin = bm.exact.prior_shift_confusion(
        np.bincount(ROWS.argmax(axis=1)), pd.crosstab(held[1], held[0])
    )
    assert_close(twin.summary().iloc[:3], result.table)
    pd.testing.assert_frame_equal(bm.exact_posterior(result.model()).summary(), twin.summary())
    assert list(result.probabilities.columns) == list(NAMES)
    np.testing.assert_allclose(result.adjust(["ant"]).iloc[0], result.probabilities.iloc[0])
    with pytest.raises(ValueError, match="corrects only labels"):
        result.adjust(ROWS)


def test_three_trusted_classes_agree_with_quadrature():
    rows, options = (
        items([30, 15, 5], 0, sharpness=1)[0],
        {"train_prior": [1 / 3] * 3, "alpha": [2, 1, 0.5]},
    )
    with pytest.warns(bm.BayesModelsWarning, match="trusted") as caught:
        result = bm.estimate_shift(rows, random_seed=0, **options)
    assert caught[0].filename == __file__
    assert_close(bm.exact.prior_shift(rows, **options).summary(), result.table)
    np.testing.assert_allclose(
        result.batch_table["mean"], result.probabilities.mean(axis=0), atol=0.005
    )


def test_a_large_trusted_batchs_own_shares_follow_from_the_populations():
    rows = items([6000, 3000, 1000], 0, gap=1.5, sharpness=1)[0]
    with pytest.warns(bm.BayesModelsWarning, match="trusted"):
        result = bm.estimate_shift(rows, train_prior=[1 / 3] * 3, random_seed=0)
    # Given the batch's counts, the population's proportions are Dirichlet.
    mean, sd = result.table["mean"], result.table["sd"]
    wanted = np.sqrt(sd**2 - mean * (1 - mean) / 10_000)
    np.testing.assert_allclose(result.batch_table["sd"], wanted, rtol=0.1)


@settings(max_examples=4)
@given(order=st.permutations(range(3)), seed=st.integers(0, 2**16))
def test_the_order_of_rows_and_columns_and_the_kind_of_label_do_not_matter(plain, order, seed):
    rng, names = np.random.default_rng(seed), NAMES[list(order)]
    batch = pd.DataFrame(ROWS, columns=NAMES)[names].sample(frac=1, random_state=rng)
    held = pd.DataFrame(HELD[0], columns=NAMES).sample(frac=1, random_state=rng)
    result = estimate(batch, (held, pd.Series(NAMES[HELD[1]])))
    assert list(result.table.index) == list(names)
    assert_close(plain.table, result.table.loc[NAMES], 0.4)
    np.testing.assert_allclose(
        result.probabilities.sort_index()[NAMES], plain.probabilities, atol=0.01
    )
    turned = result.adjust(batch[NAMES])
    pd.testing.assert_frame_equal(turned, result.probabilities[NAMES])


@pytest.mark.parametrize(
    ("rows", "held", "labels", "options"),
    [
        (ROWS, HELD[0], HELD[1] + 1, {}),
        (ROWS.tolist(), HELD[0], list(NAMES[HELD[1]]), {}),
        (pd.DataFrame(ROWS), pd.DataFrame(HELD[0]), HELD[1] + 1.0, {}),
        (pd.DataFrame(ROWS, columns=["1", "2", "3"]), HELD[0], HELD[1] + 1.0, {}),
        (ROWS, HELD[0], pd.Categorical(NAMES[::-1][HELD[1]]), {"classes": NAMES[::-1]}),
    ],
)
def test_ways_to_name_the_classes(plain, rows, held, labels, options):
    np.testing.assert_allclose(estimate(rows, (held, labels), **options).table, plain.table)


def test_rounded_rows_with_zeros_and_ones(plain):
    assert_close(plain.table, estimate(ROWS.round(2), (HELD[0].round(2), HELD[1])).table, 0.7)


def test_one_column_of_probabilities():
    (held, labels), rows = items([80, 80], 0, sharpness=1), items([20, 180], 1, sharpness=1)[0]
    both = estimate(rows, (held, labels == 1))
    one = estimate(rows[:, 1], (held[:, 1], labels == 1))
    assert_close(both.table, one.table)
    np.testing.assert_allclose(one.probabilities, both.probabilities[:, 1], atol=0.01)
    first = estimate(
        pd.Series(rows[:, 0], name="ant"), (pd.Series(held[:, 0], name="ant"), NAMES[labels])
    )
    assert_close(both.table, first.table)
    np.testing.assert_allclose(first.probabilities, both.probabilities[:, 0], atol=0.01)


@pytest.mark.parametrize(
    ("held", "counts"),
    [([200, 200, 200], [300, 200, 0]), ([200, 5, 200], [100, 300, 100]), ([40] * 50, [40, 0] * 25)],
    ids=["absent class", "five items", "fifty classes"],
)
def test_hard_cases(held, counts):
    table = estimate(items(counts, 0, gap=3)[0], items(held, 1, gap=3)).table
    assert np.all(np.abs(table["mean"] - np.divide(counts, sum(counts))) < 4 * table["sd"])
    assert table["sd"].max() < 0.15


@pytest.mark.parametrize("noise", [0, 1])
def test_no_signal_gives_back_the_prior(noise):
    rows, held = special.softmax(noise * np.random.default_rng(0).normal(size=(2, 600, 3)), axis=-1)
    with pytest.warns(bm.BayesModelsWarning, match="near their prior"):
        result = estimate(rows, (held, HELD[1]), alpha=[1, 2, 3])
    assert_close(bm.exact.dirichlet_multinomial([0, 0, 0], alpha=[1, 2, 3]).summary(), result.table)


def test_no_signal_without_validation():
    with pytest.warns(bm.BayesModelsWarning) as caught:
        result = bm.estimate_shift([[0.3, 0.7]] * 50, train_prior=[0.3, 0.7])
    assert "no signal" in str(caught[1].message)
    np.testing.assert_allclose(result.table.iloc[0], [0.5, 12**-0.5, 0.025, 0.975])


@pytest.mark.filterwarnings("ignore:Without `validation`")
@pytest.mark.parametrize("route", ["trusted", "calibrated", "labels"])
@pytest.mark.parametrize("assume_shift", [None, True])
def test_known_labels_are_used(route, assume_shift):
    rows, options = ROWS, {"validation": HELD}
    if route == "trusted":
        options = {"train_prior": [1 / 3] * 3}
    if route == "labels":
        rows, options = ROWS.argmax(axis=1), {"validation": (HELD[0].argmax(axis=1), HELD[1])}
    options["assume_shift"] = assume_shift
    everything = bm.estimate_shift(rows, labels=TRUTH, random_seed=0, **options)
    assert_close(bm.exact.dirichlet_multinomial([350, 120, 30]).summary(), everything.table)
    np.testing.assert_allclose(everything.batch_table["lower"], [0.7, 0.24, 0.06])

    few = {row: TRUTH[row] for row in range(0, 500, 25)}
    named = bm.estimate_shift(rows, labels=few, random_seed=0, **options)
    listed = bm.estimate_shift(
        rows, labels=[few.get(row) for row in range(500)], random_seed=0, **options
    )
    pd.testing.assert_frame_equal(named.table, listed.table)
    np.testing.assert_array_equal(np.asarray(named.probabilities)[::25], np.eye(3)[TRUTH[::25]])


def test_a_change_in_the_classes_is_noticed(plain):
    assert plain.p_value > 0.001
    blurred = special.softmax(np.log(ROWS) / 2, axis=1)
    with pytest.warns(bm.BayesModelsWarning, match="more than the class proportions"):
        estimate(blurred, HELD)
    with pytest.warns(bm.BayesModelsWarning, match="more than the class proportions"):
        estimate([0] * 500, ([0] * 70 + [1] * 130, [0] * 100 + [1] * 100))


def test_progress_shows_only_on_slow_work_in_a_terminal(monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", screen := io.StringIO())
    with if_slow("Quick", after=60):
        pass
    with if_slow("Slow", after=0):
        deadline = time.monotonic() + 20
        while "Slow" not in screen.getvalue() and time.monotonic() < deadline:
            time.sleep(0.01)
    assert "Slow" in screen.getvalue()
    assert "Quick" not in screen.getvalue()


GOOD = [[0.9, 0.1], [0.2, 0.8]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"probabilities": [[0.5, 0.5], [0, 0]]}, "position 1 sums to 0"),
        ({"probabilities": [[0.5, 0.5], [np.nan, 1]]}, "position 1, 0 is missing"),
        ({"probabilities": [[0.2, 0.3, 0.5]]}, "one classifier"),
        ({"validation": (GOOD, ["a", "a"])}, "missing from the validation set"),
        (
            {"validation": (GOOD, ["a", "a"]), "classes": ["a", "b"]},
            "'b' is missing from the validation",
        ),
        ({"validation": (GOOD * 2, list("abca"))}, "unknown label"),
        ({"classes": ["a", "c"]}, "position 1 is the unknown label 'b'"),
        ({"validation": (GOOD * 2, ["a", "b", None, "a"])}, "position 2 is missing"),
        ({"validation": (GOOD, list("aba"))}, "lengths must match"),
        ({"validation": GOOD * 2}, "must be a pair"),
        ({"labels": ["a", "z"]}, "unknown label 'z'"),
        ({"labels": {7: "a"}}, "not a row"),
        ({"validation": None}, "or else `train_prior`"),
        ({"validation": None, "train_prior": [1, 0]}, "`train_prior` must be positive"),
        ({"validation": None, "probabilities": np.eye(201), "train_prior": 1}, "the limit is 200"),
        ({"alpha": 0}, "`alpha` must be positive"),
    ],
)
def test_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        bm.estimate_shift(**{"probabilities": GOOD, "validation": (GOOD, ["a", "b"])} | arguments)
