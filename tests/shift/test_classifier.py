import numpy as np
import pandas as pd
import pytest
from sklearn import clone, config_context
from sklearn import model_selection as ms
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import RidgeClassifier, SGDClassifier
from sklearn.metrics import roc_auc_score
from sklearn.multiclass import OutputCodeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

import bayes_models as bm


def sample(counts, seed):
    labels = np.repeat(np.arange(3), counts)
    x = 1.5 * np.eye(3)[labels] + np.random.default_rng(seed).normal(size=(len(labels), 3))
    return pd.DataFrame(x, columns=list("uvw")), np.array(["a", "b", "c"])[labels]


@parametrize_with_checks([bm.PriorShiftClassifier()])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "base",
    [
        GaussianNB(),
        RidgeClassifier(),
        OutputCodeClassifier(GaussianNB(), code_size=6, random_state=0),
    ],
    ids=["probabilities", "scores", "labels"],
)
def test_adapting_in_a_pipeline_improves_accuracy(base):
    (x, y), (new, truth) = sample([400, 400, 400], 0), sample([1700, 200, 100], 1)
    pipeline = make_pipeline(StandardScaler(), bm.PriorShiftClassifier(base, random_state=0))
    before = pipeline.fit(x, y).score(new, truth)
    table = pipeline[-1].adapt(pipeline[:-1].transform(new)).shift_.table
    assert pipeline.score(new, truth) > before + 0.05
    assert abs(table.loc["a", "mean"] - 0.85) < 3 * table.loc["a", "sd"]
    assert pipeline.fit(x, y)[-1].shift_ is None


def test_known_labels_follow_a_frames_index():
    (x, y), (new, _) = sample([100, 100, 100], 0), sample([50, 20, 10], 1)
    model = bm.PriorShiftClassifier(random_state=0).fit(x, y)
    model.adapt(new.set_axis(new.index + 1000), labels={1003: "c"})
    assert model.shift_.probabilities.loc[1003].tolist() == [0, 0, 1]


def adapted(base=None, cv=5, **given):
    (x, y), (new, _) = sample([60, 60, 60], 0), sample([1700, 200, 100], 1)
    model = bm.PriorShiftClassifier(base or GaussianNB(), cv=cv, random_state=0)
    return model.fit(x, y, **given).adapt(new)


ONCE = list(ms.StratifiedKFold(3, shuffle=True, random_state=0).split(*sample([60, 60, 60], 0)))
GROUPS = np.arange(180) % 12


@pytest.mark.parametrize(
    "cv",
    [
        ms.RepeatedStratifiedKFold(n_splits=3, n_repeats=10, random_state=0),
        ONCE * 4,
        [(train, np.repeat(test, 3)) for train, test in ONCE],
        [(np.isin(range(180), train), np.isin(range(180), test)) for train, test in ONCE],
    ],
    ids=["repeated", "listed again", "repeats in a fold", "masks"],
)
def test_holding_an_item_out_again_adds_no_information(cv):
    pd.testing.assert_frame_equal(adapted(cv=cv).shift_.table, adapted(cv=ONCE).shift_.table)


@pytest.mark.parametrize(
    ("cv", "given"),
    [
        (ms.ShuffleSplit(40, test_size=0.3, random_state=0), {}),
        (ms.GroupShuffleSplit(40, test_size=0.3, random_state=0), {"groups": GROUPS}),
        (ms.LeavePGroupsOut(2), {"groups": GROUPS}),
    ],
)
def test_overlapping_splits_are_as_uncertain_as_one_round(cv, given):
    ratio = adapted(cv=cv, **given).shift_.table["sd"] / adapted(cv=ONCE).shift_.table["sd"]
    assert 0.75 < ratio["a"] < 1.33


def test_items_that_are_never_held_out_widen_the_intervals():
    assert (
        adapted(cv=ONCE[:1]).shift_.table["sd"].sum()
        > 1.2 * adapted(cv=ONCE).shift_.table["sd"].sum()
    )


@pytest.mark.parametrize(
    ("cv", "message"),
    [
        ([(np.arange(180), np.arange(0, 180, 2))], "trains on some of its test items"),
        ([(np.arange(10, 170), np.r_[:10, 170:180])], "class 'b' was held out"),
        ([(np.arange(120), np.arange(120, 180))], "leaves a class out"),
        ([], "holds out no items"),
    ],
)
def test_unusable_splits_are_refused(cv, message):
    with pytest.raises(ValueError, match=message):
        adapted(cv=cv)


@pytest.mark.parametrize(
    ("base", "count"),
    [
        (SVC(decision_function_shape="ovo"), 3),
        (make_pipeline(StandardScaler(), SVC(decision_function_shape="ovo")), 4),
        (ms.GridSearchCV(SVC(), {"decision_function_shape": ["ovo"]}, cv=2), 3),
        (ms.FixedThresholdClassifier(GaussianNB(), threshold=0.9), 2),
        (ms.TunedThresholdClassifierCV(GaussianNB(), scoring="f1", cv=2), 2),
    ],
)
def test_a_classifier_keeps_its_own_rule_until_it_adapts(base, count):
    rng = np.random.default_rng(0)
    y, truth = np.arange(400) % count, np.maximum(np.arange(1000) % 10 - 10 + count, 0)
    x, new = (2 * np.eye(count)[k] + rng.normal(size=(len(k), count)) for k in (y, truth))
    model = bm.PriorShiftClassifier(base, random_state=0).fit(x, y)
    own = clone(base).fit(x, y).predict(new)
    np.testing.assert_array_equal(model.predict(new), own)
    assert np.mean(model.predict_proba(new).argmax(axis=1) == truth) > 0.7
    table = model.adapt(new).shift_.table
    np.testing.assert_allclose(table["mean"], np.bincount(truth) / 1000, atol=0.08)
    bayes_rule = (2 * new + np.log(np.bincount(truth))).argmax(axis=1)
    assert model.score(new, truth) > np.mean(bayes_rule == truth) - 0.05


def test_a_precomputed_kernel_gives_what_the_kernel_does():
    (x, y), (new, _) = sample([60, 60, 60], 0), sample([1700, 200, 100], 1)
    model = bm.PriorShiftClassifier(SVC(kernel="precomputed"), random_state=0)
    model.fit(np.inner(x, x), y).adapt(np.inner(new, x))
    expected = adapted(SVC(kernel="linear")).shift_.table
    np.testing.assert_allclose(model.shift_.table, expected, atol=0.01)


@pytest.mark.parametrize("loss", ["hinge", "log_loss", "modified_huber"])
def test_saturated_scores_still_predict_after_adapting(loss):
    x, y = load_breast_cancer(return_X_y=True)
    model = bm.PriorShiftClassifier(SGDClassifier(loss, random_state=0), random_state=0)
    model.fit(x[:400], y[:400]).adapt(x[400:])
    # An item on the decision boundary, whose score cannot be saturated.
    slopes, margin = model.estimator_.coef_[0], model.estimator_.decision_function(x[:1])
    between = model.predict_proba(x[:1] - margin * slopes / (slopes @ slopes))[0, 1]
    chances = model.predict_proba(x[400:])[:, 1]
    assert chances.min() < between < chances.max()
    if loss == "hinge":
        scores = model.estimator_.decision_function(x[400:])
        assert roc_auc_score(y[400:], chances) > roc_auc_score(y[400:], scores) - 0.02


@pytest.mark.parametrize("classes", [("ham", "spam"), (0, 1)])
def test_a_saturated_column_of_probabilities_is_not_taken_for_labels(classes):
    held = np.repeat([0.0, 1, 0, 1], [90, 10, 20, 80])
    validation = held, np.repeat(classes, 100)
    shift = bm.estimate_shift(held, validation=validation, random_seed=0)
    low, middle, high = shift.adjust([0.0, 0.5, 1.0])
    assert (low, high) == pytest.approx((20 / 110, 80 / 90), abs=0.03)
    assert low < middle < high


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("place", ["alone", "around a pipeline", "in a pipeline"])
@pytest.mark.parametrize("cv", [3, ms.GroupKFold(3)])
def test_weights_and_groups_are_passed_on(routing, place, cv):
    fits = []

    class Recording(GaussianNB):
        def fit(self, X, y, sample_weight=None):
            fits.append((X[:, 0].astype(int), sample_weight))
            return super().fit(X, y, sample_weight)

    x, y = np.arange(180.0)[:, None], np.arange(180) // 90
    given = {"sample_weight": 1 + x[:, 0], "groups": GROUPS}
    with config_context(enable_metadata_routing=routing):
        base = Recording().set_fit_request(sample_weight=True) if routing else Recording()
        if place == "around a pipeline":
            base = make_pipeline(FunctionTransformer(), base)
        model = bm.PriorShiftClassifier(base, cv=cv, random_state=0)
        if place == "in a pipeline":
            model = make_pipeline(FunctionTransformer(), model)
            given = given if routing else {f"{model.steps[1][0]}__{k}": v for k, v in given.items()}
        assert model.fit(x, y, **given).score(x, y) > 0.8
    assert [len(rows) for rows, _ in fits] == [180, 120, 120, 120]
    for rows, weights in fits:
        np.testing.assert_array_equal(weights, 1 + rows)
        assert set(np.bincount(GROUPS[rows])) <= {0, 15}
