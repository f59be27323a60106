import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import special, stats

import bayes_models as bm

HALVES = [0.5, 0.5]


def test_a_known_shift_gives_bayes_rule_under_the_new_shares():
    likelihood = stats.norm.pdf(np.linspace(-3, 4, 9)[:, None], [0, 1, 2])
    old, new = np.array([0.5, 0.3, 0.2]), np.array([0.1, 0, 0.9])
    before, after = (likelihood * s / (likelihood @ s)[:, None] for s in (old, new))
    np.testing.assert_allclose(
        bm.adjust_probabilities(before, train_prior=old, test_prior=new), after
    )


def test_each_form_comes_back_as_it_was_given():
    frame = pd.DataFrame({"spam": [0.5, 0.8], "ham": [0.5, 0.2]}, index=["a", "b"])
    priors = {"train_prior": {"ham": 0.5, "spam": 0.5}, "test_prior": {"spam": 0.2, "ham": 0.8}}
    wanted = pd.DataFrame({"spam": [0.2, 0.5], "ham": [0.8, 0.5]}, index=["a", "b"])
    pd.testing.assert_frame_equal(bm.adjust_probabilities(frame, **priors), wanted)
    for name in ("ham", "spam"):
        pd.testing.assert_series_equal(bm.adjust_probabilities(frame[name], **priors), wanted[name])
        pd.testing.assert_frame_equal(
            bm.adjust_probabilities(frame[[name]], **priors), wanted[[name]]
        )
    np.testing.assert_allclose(
        bm.adjust_probabilities([0.5, 0.8], train_prior=0.5, test_prior=0.2), [0.2, 0.5]
    )


def test_draws_give_the_exact_posteriors_predictions():
    inbox = bm.datasets.spam_filter(size=30)
    rows, train = inbox[["ham", "spam"]], inbox.attrs["train_prior"]
    draws = bm.exact.prior_shift(rows, train_prior=train).draw(10_000, 4, random_seed=0)["theta"]
    labelled = xr.DataArray(
        draws[..., ::-1], {"category": ["spam", "ham"]}, ("chain", "draw", "category")
    )

    # An item's chance of a class is the evidence with it in that class, over the whole evidence.
    ratios = rows / pd.Series(train)
    whole = bm.exact.prior_shift(log_likelihoods=np.log(ratios)).log_evidence
    item = int(np.argmin(np.abs(rows["spam"] - 0.8)))
    fixed = np.log(ratios)
    fixed.loc[item, "ham"] = -np.inf
    wanted = np.exp(bm.exact.prior_shift(log_likelihoods=fixed).log_evidence - whole)
    for given in (draws, labelled):
        adjusted = bm.adjust_probabilities(rows, train_prior=train, test_prior=given)
        assert adjusted.loc[item, "spam"] == pytest.approx(wanted, abs=0.003)
    with pytest.warns(bm.BayesModelsWarning, match="trusted"):
        found = bm.estimate_shift(rows, train_prior=train).probabilities
    assert found.loc[item, "spam"] == pytest.approx(wanted, abs=1e-8)


def test_the_shortcut_for_many_items_matches_the_plain_average():
    rng = np.random.default_rng(0)
    rows = special.softmax(4 * rng.normal(size=(30_000, 4)), axis=1)
    draws = rng.dirichlet([9000, 3000, 50, 1], 2000)
    adjust = lambda part: bm.adjust_probabilities(part, train_prior=[0.25] * 4, test_prior=draws)  # noqa: E731
    np.testing.assert_allclose(adjust(rows)[:3000], adjust(rows[:3000]), atol=1e-5)


@pytest.mark.parametrize(
    ("rows", "train", "test", "message"),
    [
        ([[1, 0]], HALVES, [0, 1], "only classes whose `test_prior` is zero"),
        ([[1, 0]], [1, 0], HALVES, "`train_prior` must be positive"),
        ([[1, 0]], HALVES, [0.5, 0.6], "`test_prior` must sum to one"),
        ([[1, 0]], HALVES, [0.2, 0.3, 0.5], "lengths must match"),
        ([[1, 0]], HALVES, 0.5, "a proportion for each class"),
        ([0.2, 1.4], 0.5, 0.5, "not exceed 1"),
    ],
)
def test_refused(rows, train, test, message):
    with pytest.raises(ValueError, match=message):
        bm.adjust_probabilities(rows, train_prior=train, test_prior=test)


def test_the_classes_may_be_named_by_either_argument():
    ham, proportions = pd.Series([0.5], name="ham"), {"ham": 0.8, "spam": 0.2}
    for train, test in ((0.8, proportions), (proportions, 0.8)):
        assert bm.adjust_probabilities(ham, train_prior=train, test_prior=test)[0] == pytest.approx(
            0.5
        )
    with pytest.warns(bm.BayesModelsWarning):
        named, plain = (
            bm.estimate_shift(ham, train_prior=0.8, alpha=alpha).probabilities[0]
            for alpha in ({"ham": 2, "spam": 2}, 2)
        )
    assert named == pytest.approx(plain)


def test_classes_named_0_and_1_are_matched_by_name():
    rows = pd.DataFrame([HALVES], columns=[1, 0])
    adjusted = bm.adjust_probabilities(rows, train_prior=HALVES, test_prior={0: 0.9, 1: 0.1})
    assert adjusted.loc[0, 0] == pytest.approx(0.9)


def test_a_column_for_the_first_class_is_not_mixed_with_unnamed_ones():
    mail = bm.datasets.spam_filter(0.4, 200)
    with pytest.raises(ValueError, match="would stand for 'spam'"):
        bm.estimate_shift(mail["ham"], validation=(mail["ham"].to_numpy(), mail["label"]))
    shift = bm.estimate_shift(mail["ham"], validation=(mail["ham"], mail["label"]), random_seed=0)
    with pytest.raises(ValueError, match="would stand for 'spam'"):
        shift.adjust([0.9])


def test_counts_in_order_of_frequency_are_refused_beside_an_unnamed_confusion_matrix():
    with pytest.raises(bm.InputError, match="have no names"):
        bm.exact.prior_shift_confusion(pd.Series({1: 70, 0: 30}), [[90, 10], [20, 80]])
