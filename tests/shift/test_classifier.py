import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import RidgeClassifier
from sklearn.multiclass import OutputCodeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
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
