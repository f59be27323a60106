"""Reads any fitted scikit-learn classifier's output as a probability for each class."""

from typing import Any

import numpy as np
from scipy import special

from ..arrays import Array, DataLike
from ..errors import InputError

#: Larger scores are scaled down to this typical range, since softmax would round them to 0 and 1.
_TYPICAL_RANGE = 10.0


class Scorer:
    """Finds the layout and the scale of a classifier's scores, from its training data `X`.

    `one_vs_one` says that the decision function has a column for each pair of classes.
    """

    def __init__(self, classifier: Any, X: DataLike) -> None:
        self.classifier = classifier
        self.one_vs_one, self.temperature = False, 1.0
        if hasattr(classifier, "predict_proba") or not hasattr(classifier, "decision_function"):
            return
        classes, raw = np.asarray(classifier.classes_), np.asarray(classifier.decision_function(X))
        count, width = len(classes), raw.size // len(raw)
        layouts = [False] * (width == count or (count, width) == (2, 1))
        layouts += [True] * (count > 2 and width == count * (count - 1) // 2)
        if not layouts:
            raise InputError(
                f"The classifier's `decision_function` has {width} columns, which is one neither "
                f"for each of the {count} classes nor for each pair. Wrap it in "
                "`CalibratedClassifierCV`."
            )
        # Three classes make three pairs, and a pipeline or a search may hide which are meant.
        predicted = classifier.predict(X)
        self.one_vs_one = max(
            layouts, key=lambda pairs: np.sum(classes[_by_class(raw, pairs).argmax(1)] == predicted)
        )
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


def _by_class(raw: DataLike, one_vs_one: bool) -> Array:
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
