"""Reads any fitted scikit-learn classifier's output as a probability for each class."""

import numpy as np
from scipy import special
from sklearn.base import BaseEstimator

from ..arrays import Array, DataLike
from ..errors import InputError

#: Larger scores are scaled down to this typical range, since softmax would round them to 0 and 1.
_TYPICAL_RANGE = 10.0


class Scorer:
    """Finds the layout and the scale of a classifier's scores, from its training data `X`.

    `one_vs_one` says that the decision function has a column for each pair of classes.
    """

    def __init__(self, classifier: BaseEstimator, X: DataLike) -> None:
        self.classifier = classifier
        self.one_vs_one = False
        self.temperature = 1.0
        if hasattr(classifier, "predict_proba") or not hasattr(classifier, "decision_function"):
            return
        raw = np.asarray(classifier.decision_function(X))
        self.one_vs_one = _is_one_vs_one(classifier, X, raw)
        typical = float(np.median(np.ptp(_by_class(raw, self.one_vs_one), axis=1)))
        self.temperature = max(1, typical / _TYPICAL_RANGE)

    def probabilities(self, X: DataLike) -> Array:
        """A column for each class, in sorted order. They need not be calibrated."""
        classifier = self.classifier
        if hasattr(classifier, "predict_proba"):
            rows = np.asarray(classifier.predict_proba(X))
        elif hasattr(classifier, "decision_function"):
            scores = _by_class(classifier.decision_function(X), self.one_vs_one)
            rows = special.softmax(scores / self.temperature, axis=1)
        else:
            rows = np.equal.outer(np.asarray(classifier.predict(X)), classifier.classes_) * 1.0
        return rows[:, np.argsort(classifier.classes_)]


def _is_one_vs_one(classifier: BaseEstimator, X: DataLike, raw: Array) -> bool:
    """Whether `raw`, the decision function on `X`, has a column for each pair of classes."""
    classes = np.asarray(classifier.classes_)
    count = len(classes)
    width = raw.size // len(raw)
    fits_classes = width == count or (count == 2 and width == 1)
    fits_pairs = count > 2 and width == count * (count - 1) // 2
    if not fits_classes and not fits_pairs:
        raise InputError(
            f"The classifier's `decision_function` has {width} columns, which is one neither "
            f"for each of the {count} classes nor for each pair. Wrap it in "
            "`CalibratedClassifierCV`."
        )
    if fits_classes != fits_pairs:
        return fits_pairs
    # Three classes make three pairs, and a pipeline or a search may hide which are meant.
    predicted = classifier.predict(X)

    def agreement(one_vs_one: bool) -> int:
        return np.sum(classes[_by_class(raw, one_vs_one).argmax(axis=1)] == predicted)

    return bool(agreement(one_vs_one=True) > agreement(one_vs_one=False))


def _by_class(raw: DataLike, one_vs_one: bool) -> Array:
    """The decision function, with a column for each class."""
    scores = np.asarray(raw, dtype=float).reshape(len(raw), -1)
    if scores.shape[1] == 1:
        return np.hstack([np.zeros_like(scores), scores])
    if not one_vs_one:
        return scores
    # Each class scores its worst margin against another, which is positive if it wins every vote.
    count = int(np.ceil(np.sqrt(2 * scores.shape[1])))
    result = np.full((len(scores), count), np.inf)
    for margin, first, second in zip(scores.T, *np.triu_indices(count, 1), strict=True):
        result[:, first] = np.minimum(result[:, first], margin)
        result[:, second] = np.minimum(result[:, second], -margin)
    return result
