import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn.linear_model import LogisticRegression

import bayes_models as bm
from bayes_models.shift import validation_set


def batches(count, size, k=2, drift=0.0, seed=0):
    """An overconfident classifier's output, labels and batches. Drift moves a batch's scores."""
    rng = np.random.default_rng(seed)
    labels = np.concatenate([rng.choice(k, size, p=p) for p in rng.dirichlet([3] * k, count)])
    ids = np.repeat(np.arange(count), size)
    scores = 1.5 * np.eye(k)[labels] + rng.normal(size=(len(ids), k))
    return (
        special.softmax(3 * (scores + rng.normal(0, drift, (count, k))[ids]), axis=1),
        labels,
        ids,
    )


def estimate(*args, **options):
    with warnings.catch_warnings(action="ignore", category=bm.BayesModelsWarning):
        return bm.estimate_shift(*args, prob=0.9, random_seed=0, **options)


def judged(table, labels, ids):
    """The coverage of the batches' own proportions, and the width."""
    truth = pd.crosstab(ids, labels, normalize="index").to_numpy().ravel()
    covered = (table["lower"] <= truth + 1e-12) & (truth <= table["upper"] + 1e-12)
    return np.array([covered.mean(), (table["upper"] - table["lower"]).mean()])


def some_labels(labels, size, count=100):
    return np.where(np.arange(len(labels)) % size < count, labels, np.nan)


@pytest.mark.parametrize(
    ("k", "count", "hard"), [(2, 30, False), (3, 30, False), (2, 5, False), (2, 30, True)]
)
@pytest.mark.slow
def test_validation_batches_restore_the_coverage_that_drift_takes_away(k, count, hard):
    plain, wide = [], []
    for seed in range(3 if count > 5 else 15):
        held, truth, days = batches(count, 500, k, 0.35, seed)
        new, labels, ids = batches(30 if count > 5 and not hard else 10, 500, k, 0.35, 100 + seed)
        new, held = (x.argmax(axis=1) if hard else x for x in (new, held))
        for found, given in ((plain, None), (wide, days)):
            result = estimate(new, validation=(held, truth), validation_batches=given, by=ids)
            found.append(judged(result.batch_table, labels, ids)[0])
    assert np.mean(plain) < 0.65
    assert 0.8 < np.mean(wide) <= 0.98 + 0.02 * hard


def test_where_drift_dominates_the_interval_is_a_t_interval_of_the_past_errors():
    held, truth, days = batches(12, 3000, drift=0.15)
    past = estimate(held, validation=(held, truth), by=days).batch_table["mean"]
    errors = past.xs(1, level="class") - truth.reshape(12, -1).mean(axis=1)
    new = batches(1, 3000, seed=1)[0]
    row = estimate(new, validation=(held, truth), validation_batches=days).batch_table.loc[1]
    reach = stats.t.ppf(0.95, 11) * errors.std() * np.sqrt(1 + 1 / 12)
    assert 0.95 < (row["upper"] - row["lower"]) / (2 * reach) < 1.15


def test_validation_batches_cost_little_under_a_pure_shift():
    (held, truth, days), (new, labels, ids) = batches(30, 500), batches(10, 500, seed=1)
    plain, wide = (
        bm.estimate_shift(
            new, validation=(held, truth), validation_batches=given, by=ids, random_seed=0
        )
        for given in (None, days)
    )
    assert (
        judged(wide.batch_table, labels, ids)[1] < 1.3 * judged(plain.batch_table, labels, ids)[1]
    )
    assert "only the class proportions changed" in repr(plain)
    assert "30 validation batches" in repr(wide)


def test_labels_narrow_an_interval_that_allows_for_drift():
    (held, truth, days), (new, labels, ids) = (
        batches(30, 300, drift=0.4),
        batches(20, 1000, 2, 0.4, 1),
    )
    options = {"validation": (held, truth), "validation_batches": days, "by": ids}
    options["assume_shift"] = True
    without = judged(estimate(new, **options).batch_table, labels, ids)
    known = judged(
        estimate(new, labels=some_labels(labels, 1000), **options).batch_table, labels, ids
    )
    assert known[0] >= 0.75
    assert known[1] < 0.5 * without[1]


@pytest.fixture
def without_recalibration(monkeypatch):
    """For tests of the proportions alone. It changes only the items' probabilities, and is slow."""
    monkeypatch.setattr("bayes_models.shift.labelled.recalibration", lambda *_: (1, 0))


@pytest.mark.parametrize("k", [2, 4])
@pytest.mark.parametrize("classifier", ["good", "useless", "backwards"])
def test_random_labels_recalibrate_however_wrong_the_classifier_is(k, classifier):
    new, labels, _ = batches(1, 1000, k, drift=0.3)
    new = {"good": new, "useless": new[::-1], "backwards": new[:, ::-1]}[classifier]
    result = estimate(new, labels=some_labels(labels, 1000))
    log_loss = -np.log(result.probabilities[np.arange(1000), labels])[100:].mean()
    without_classifier = stats.entropy(np.bincount(labels))
    assert log_loss < (0.8 if classifier == "good" else 1.1) * without_classifier


@pytest.mark.usefixtures("without_recalibration")
@pytest.mark.parametrize("k", [2, 4])
@pytest.mark.parametrize(
    ("classifier", "most"), [("good", 0.85), ("useless", 1.05), ("backwards", 1.05)]
)
def test_random_labels_cover_however_wrong_the_classifier_is(k, classifier, most):
    new, labels, ids = batches(80, 400, k, drift=0.3)
    new = {"good": new, "useless": new[::-1], "backwards": new[:, ::-1]}[classifier]
    table = estimate(new, labels=some_labels(labels, 400), by=ids, assume_shift=False).batch_table
    shares = pd.crosstab(ids, labels, normalize="index").to_numpy()
    alone = 2 * 1.645 * np.sqrt(shares * (1 - shares) * (1 / 100 - 1 / 400)).mean()
    covers, width = judged(table, labels, ids)
    assert covers > 0.83
    assert width < most * alone


def test_with_a_constant_classifier_the_labels_give_the_beta_binomial():
    labels = ["no"] * 21 + ["yes"] * 9 + [None] * 170
    result = estimate(np.full(200, 0.5), labels=labels, assume_shift=False)
    assert (
        stats.kstest(result.posterior["theta"].values[:, 1], stats.beta(10, 22).cdf).pvalue > 1e-3
    )
    assert result.probabilities[30:] == pytest.approx(10 / 32, abs=0.01)
    with pytest.raises(bm.InputError, match="no PyMC model"):
        result.model()


def test_predicted_labels_need_no_validation_beside_random_labels():
    new, labels, _ = batches(1, 600)
    predicted, truth = np.array(["no", "yes"])[[new.argmax(axis=1), labels]]
    result = estimate(predicted, labels=dict(enumerate(truth[:150])), assume_shift=False)
    assert result.batch_table.loc["yes", "mean"] == pytest.approx(labels.mean(), abs=0.06)
    assert result.adjust(["no", "yes"])["yes"].round().tolist() == [0, 1]


def test_labels_that_contradict_a_pure_shift_give_a_warning():
    (held, truth, _), (new, labels, _) = batches(4, 500), batches(1, 3000, seed=1)
    known = some_labels(labels, 3000)
    options = {"validation": (held, truth), "assume_shift": True, "random_seed": 0}
    bm.estimate_shift(new, labels=known, **options)
    with pytest.warns(bm.BayesModelsWarning, match="contradict.*leave out `assume_shift`"):
        bm.estimate_shift(new, labels=0 * known, **options)


@pytest.mark.usefixtures("without_recalibration")
@pytest.mark.parametrize("count", [20, 100])
def test_by_default_labels_are_not_outvoted_under_drift(count):
    held, truth, _ = batches(4, 500)
    new, labels, ids = batches(40, 1000, drift=0.6, seed=1)
    options = {"validation": (held, truth), "labels": some_labels(labels, 1000, count), "by": ids}
    assert judged(estimate(new, **options).batch_table, labels, ids)[0] >= 0.8
    assert judged(estimate(new, assume_shift=True, **options).batch_table, labels, ids)[0] < 0.6


def test_only_the_batches_without_labels_assume_a_pure_shift():
    labels = dict(enumerate(TRUTH[:40]))
    with pytest.warns(bm.BayesModelsWarning, match=r"In 3 of the 4 batches \(1, 2, 3\) no item"):
        result = bm.estimate_shift(
            HELD, validation=(HELD, TRUTH), labels=labels, by=DAYS, random_seed=0
        )
    assert result.p_value.isna().tolist() == [True, False, False, False]
    assert "In 1 of the batches, from the random labels" in repr(result)
    assert "In 3 of the batches, calibrated" in repr(result)


@pytest.mark.parametrize(("k", "alpha"), [(3, 1), (10, 0.2), (10, 50)])
def test_with_a_constant_classifier_alpha_and_the_labels_give_the_dirichlet(k, alpha):
    labels = np.r_[np.arange(k), np.zeros(15, int)]
    result = estimate(np.full((2000, k), 1 / k), labels=dict(enumerate(labels)), alpha=alpha)
    right = stats.beta(alpha + 16, (alpha + 1) * (k - 1))
    assert stats.kstest(result.posterior["theta"].values[:, 0], right.cdf).pvalue > 1e-3


def test_dicts_are_read_by_their_keys():
    order = np.random.default_rng(0).permutation(400).tolist()
    labels = [TRUTH[at] if at % 4 == 0 else None for at in range(400)]
    wanted = estimate(HELD, validation=(HELD, TRUTH), labels=labels, by=DAYS).table
    truth, known, days = ({at: values[at] for at in order} for values in (TRUTH, labels, DAYS))
    found = estimate(HELD, validation=(HELD, truth), labels=known, by=days).table
    pd.testing.assert_frame_equal(found, wanted)
    with pytest.raises(bm.InputError, match="names the item 400, which is not a row"):
        estimate(HELD, labels=dict(enumerate(labels, start=1)))


@pytest.mark.parametrize("count", [0, 100])
@pytest.mark.slow
def test_the_cost_of_an_accurate_classifier_of_ten_classes_is_not_overstated(count):
    def output(size, rng):
        labels = rng.permutation(np.arange(size) % 10)
        return special.softmax(
            4 * (4 * np.eye(10)[labels] + rng.normal(size=(size, 10))), 1
        ), labels

    covered = []
    for rng in np.random.default_rng(0).spawn(12):
        new, labels = output(500, rng)
        result = estimate(new, validation=output(600, rng), labels=dict(enumerate(labels[:count])))
        cost = result.performance().loc["cost"]
        covered.append(cost["lower"] <= np.mean(result.decide() != labels) <= cost["upper"])
    assert sum(covered) >= 9


@pytest.mark.parametrize("k", [2, 6])
def test_many_batches_agree_with_a_call_for_each(k):
    (held, truth, _), (new, _, ids) = batches(3, 400, k), batches(3, 300, k, seed=1)
    days = pd.Series(pd.to_datetime(ids, unit="D"), name="day")
    frame = pd.DataFrame(new).sample(frac=1, random_state=0)
    many = estimate(frame, validation=(held, truth), by=days)
    assert many.table.index.names == ["day", "class"]
    assert many.probabilities.index.equals(frame.index)
    for day, rows in frame.groupby(days):
        one = estimate(rows, validation=(held, truth))
        for ours, theirs in ((many.table, one.table), (many.batch_table, one.batch_table)):
            assert (ours.loc[day] - theirs).abs().div(theirs["sd"], axis=0).max(axis=None) < 0.4
        np.testing.assert_allclose(many.probabilities.loc[rows.index], one.probabilities, atol=0.03)
    np.testing.assert_allclose(many.adjust(frame, days), many.probabilities)
    assert len(many.plot().lines) == (1 if k == 2 else 5)


def test_a_batch_of_one_item_and_batches_that_lack_a_class():
    (held, truth, _), (new, labels, _) = batches(4, 500, 3), batches(1, 3000, 3, seed=1)
    days = np.where(truth == 0, np.arange(2000) % 3, np.arange(2000) % 9)
    days[0] = 99
    rows = np.vstack([new[:1], new[labels != 2]])
    by = ["single"] + ["no twos"] * (len(rows) - 1)
    table = estimate(rows, validation=(held, truth), validation_batches=days, by=by).batch_table
    assert table.loc["single", "upper"].max() == 1
    assert table.loc[("no twos", 2), "upper"] < 0.1
    np.testing.assert_allclose(table["mean"].groupby("batch").sum(), 1)


HELD, TRUTH, DAYS = batches(4, 100)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"validation_batches": [7] * 400}, "only one batch, 7"),
        ({"validation_batches": [None, *DAYS[1:]]}, "batch id at position 0 is missing"),
        ({"validation_batches": DAYS[1:]}, "lengths must match"),
        ({"by": ["a"] * 399 + [" "]}, "In `by`, the batch id at position 399 is missing"),
        ({"by": np.where(DAYS == 1, np.nan, DAYS)}, "position 100 is missing"),
        ({"assume_shift": False}, "rests on `labels`"),
        ({"assume_shift": False, "labels": {0: 1}, "by": DAYS}, "the batch 1 has none"),
        ({"validation": None, "labels": {0: 1}, "by": DAYS}, "Without `validation`.*batch 1 has"),
        ({"validation": None, "labels": {0: 1}, "assume_shift": True}, "or else `train_prior`"),
        (
            {"validation": None, "train_prior": [0.5, 0.5], "validation_batches": DAYS},
            "needs `validation`",
        ),
    ],
)
def test_bad_batches_are_named(options, cause):
    with pytest.raises(bm.InputError, match=cause):
        bm.estimate_shift(HELD, **{"validation": (HELD, TRUTH)} | options)


def test_scores_that_inform_only_together_narrow_the_intervals(monkeypatch):
    def output(seed):
        # The last two classes score alike, and differ only in which of the first two comes next.
        rng = np.random.default_rng(seed)
        labels, means = (
            rng.integers(4, size=1500),
            [[3, 0, 0, 0], [0, 3, 0, 0], [1, -1, 3, 3], [-1, 1, 3, 3]],
        )
        return special.softmax(rng.normal(np.take(means, labels, axis=0)), axis=1), labels

    joint = estimate(output(0)[0], validation=output(1)).batch_table
    monkeypatch.setattr("bayes_models.shift.calibration.most_items", lambda k: 0)
    apart = estimate(output(0)[0], validation=output(1)).batch_table
    assert joint["sd"][3] < 0.5 * apart["sd"][3]
    assert abs(joint["mean"][3] - np.mean(output(0)[1] == 3)) < 3 * joint["sd"][3]


@pytest.mark.parametrize("route", ["calibrated", "hard", "trusted", "labels"])
@pytest.mark.slow
def test_performance_covers_what_the_decisions_realise(route):
    costs = np.array([[0, 1], [3, 0]])
    covered, saved = [], []
    for seed in range(20):
        (held, truth, _), (new, labels, _) = (
            batches(2, 400, seed=seed),
            batches(1, 400, seed=50 + seed),
        )
        options = {
            "calibrated": {"probabilities": new, "validation": (held, truth)},
            "hard": {"probabilities": new.argmax(1), "validation": (held.argmax(1), truth)},
            "trusted": {
                "probabilities": special.softmax(np.log(new) / 2, 1),
                "train_prior": [0.5, 0.5],
            },
            "labels": {"probabilities": new, "labels": some_labels(labels, 400)},
        }
        result = estimate(**options[route])
        decided, table = np.asarray(result.decide(costs)), result.performance(costs)
        right, cost = np.sum(decided * labels), costs[labels, decided].mean()
        realised = {
            "precision[1]": right / max(decided.sum(), 1),
            "recall[1]": right / labels.sum(),
            "cost": cost,
        }
        covered += [
            table["lower"][k] - 1e-9 <= x <= table["upper"][k] + 1e-9 for k, x in realised.items()
        ]
        # The baseline is the best decision from the same output, taken at face value.
        output = np.eye(2)[new.argmax(axis=1)] if route == "hard" else new
        saved.append(costs[labels, np.argmin(output @ costs, axis=1)].mean() - cost)
    assert 0.78 < np.mean(covered) < 1
    assert np.mean(saved) > 0


@pytest.mark.parametrize("drifting", [False, True])
@pytest.mark.parametrize("labelled", [0, 30])
def test_a_batch_is_corrected_as_further_items_with_its_probabilities_are(drifting, labelled):
    new, labels, _ = batches(1, 200, seed=1)
    result = estimate(
        new,
        validation=(HELD, TRUTH),
        validation_batches=DAYS if drifting else None,
        labels=some_labels(labels, 200, labelled),
        assume_shift=True,
    )
    wanted = result.probabilities[labelled:]
    np.testing.assert_allclose(result.adjust(new)[labelled:], wanted)
    # The same array with other contents must not be taken for the batch.
    new[:] = new[::-1].copy()
    np.testing.assert_allclose(result.adjust(new)[::-1][labelled:], wanted)


def test_validation_batches_let_the_error_rates_drift():
    def output(count, rng):
        # Only the classifier's accuracy changes, so the proportions show nothing of it.
        labels = rng.integers(2, size=(count, 500))
        scores = rng.uniform(0.3, 1.5, (count, 1)) * (2 * labels - 1) + rng.normal(
            size=labels.shape
        )
        return special.expit(scores).ravel(), labels.ravel(), np.repeat(np.arange(count), 500)

    rng = np.random.default_rng(0)
    held, truth, days = output(30, rng)
    new, labels, ids = output(20, rng)
    covered = []
    for given in (None, days):
        result = estimate(new, validation=(held, truth), validation_batches=given, by=ids)
        cost = result.performance().xs("cost", level="metric")
        paid = pd.Series(result.decide() != labels).groupby(ids).mean()
        covered.append(paid.between(cost["lower"], cost["upper"]).mean())
    assert covered[0] < 0.5
    assert covered[1] >= 0.65


def test_costs_are_matched_by_their_labels():
    names = np.array(["ham", "spam"])
    result = estimate(pd.DataFrame(HELD, columns=names), validation=(HELD, names[TRUTH]))
    wanted = np.where(5 * result.probabilities["ham"] < result.probabilities["spam"], "spam", "ham")
    table = pd.DataFrame([[0, 5], [1, 0]], names, names)
    for costs in (
        table.to_numpy(),
        table[::-1],
        table[names[::-1]],
        table.to_dict("index"),
        {"spam": 1, "ham": 5},
    ):
        assert result.decide(costs).tolist() == wanted.tolist()
    reviewed = result.performance(table.assign(review=1e-9))
    assert reviewed.loc["cost", "mean"] == pytest.approx(1e-9)
    assert reviewed.loc["precision[spam]"].isna().all()
    for costs, cause in (
        (table.rename(index={"spam": "junk"}), "row for each .* lacks 'spam' and has 'junk'"),
        (table.rename(columns=str.upper), "column for each .* lacks 'ham'"),
        (np.ones((3, 3)), "it has 3"),
        ([[0, np.nan], [1, 0]], "must be finite"),
    ):
        with pytest.raises(bm.InputError, match=cause):
            result.decide(costs)


@pytest.mark.filterwarnings("ignore::bayes_models.BayesModelsWarning")
def test_the_classifier_takes_batches_and_reuses_its_calibration(monkeypatch):
    calls, calibrate = [], validation_set.calibrate
    monkeypatch.setattr(validation_set, "calibrate", lambda *x: calls.append(1) or calibrate(*x))
    (held, truth, days), (new, labels, ids) = batches(20, 200, 2, 0.4), batches(6, 500, 2, 0.4, 1)
    x, model = np.log(new), bm.PriorShiftClassifier(LogisticRegression(), random_state=0)
    plain = model.fit(np.log(held), truth).adapt(x, by=ids).shift_.table["sd"].mean()
    model.fit(np.log(held), truth, validation_batches=days).adapt(x, by=ids)
    assert model.shift_.table["sd"].mean() > 2 * plain
    assert model.performance().shape == (6 * 6, 4)
    assert model.decide(x, [1, 9], by=ids).sum() > model.predict(x, by=ids).sum()
    with pytest.raises(bm.InputError, match="Give `by` here"):
        model.predict(x)
    model.adapt(x[:500], some_labels(labels[:500], 500))
    assert "random labels" in repr(model.shift_)
    assert len(calls) == 2
