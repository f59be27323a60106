"""A scikit-learn classifier that adapts to new class shares."""

from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_validate
from sklearn.utils import Tags, _safe_indexing, check_random_state, get_tags, indexable
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from ..arrays import Array, DataLike
from .estimate import Shift, estimate_shift


class PriorShiftClassifier(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """Wraps any classifier, and corrects it for the class shares of unlabelled data.

    Until `adapt` is called, it predicts as the wrapped classifier does.

    Parameters
    ----------
    estimator
        A classifier or a pipeline; by default, logistic regression. Its `predict_proba` is used,
        or else its `decision_function`, or else its labels.
    cv
        The folds that give held-out predictions: a number, or a scikit-learn splitter.
    alpha, prob
        As for `estimate_shift`.
    random_state
        Seeds the folds and the Monte Carlo.

    Attributes
    ----------
    estimator_
        The classifier, fitted to all the training data.
    classes_
        The labels, in the order of the columns of `predict_proba`.
    shift_
        The result of `estimate_shift` for the last `adapt`, or `None`.

    Examples
    --------
    >>> import bayes_models as bm
    >>> from sklearn.naive_bayes import BernoulliNB
    >>> mail = bm.datasets.spambase().sample(frac=1, random_state=0)
    >>> x, y = mail.drop(columns="spam"), mail["spam"]
    >>> model = PriorShiftClassifier(BernoulliNB(), random_state=0).fit(x[:3000], y[:3000])
    >>> only_ham = x[3000:][y[3000:] == 0]
    >>> bool(model.adapt(only_ham).shift_.table.loc[1, "upper"] < 0.1)
    True
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        cv: Any = 5,
        alpha: DataLike = 1,
        prob: float = 0.95,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.cv = cv
        self.alpha = alpha
        self.prob = prob
        self.random_state = random_state

    def fit(self, X: DataLike, y: DataLike) -> Self:
        """Fit the classifier, and keep its held-out predictions as the validation set."""
        y = validate_data(self, y=y)
        validate_data(self, X, skip_check_array=True)
        check_classification_targets(y)
        self.estimator_ = clone(self._base()).fit(X, y)
        self.classes_, counts = np.unique(y, return_counts=True)
        if len(counts) < 2 or counts.min() < 2:
            raise ValueError(
                "Held-out predictions need at least 2 classes with 2 samples each, but `y` has "
                f"{len(counts)} class(es), and {counts.min()} sample(s) in the smallest."
            )
        cv = self.cv
        if isinstance(cv, int):
            cv = StratifiedKFold(
                min(cv, counts.min()), shuffle=True, random_state=self.random_state
            )
        X, y = indexable(X, y)
        folds = cross_validate(
            self._base(),
            X,
            y,
            cv=cv,
            scoring=_unscored,
            error_score="raise",
            return_estimator=True,
            return_indices=True,
        )
        self._folds, parts = folds["estimator"], folds["indices"]["test"]
        if any(len(fold.classes_) < len(counts) for fold in self._folds):
            raise ValueError("`cv` leaves a class out of a training fold. Use stratified folds.")
        self._validation = self._by_folds(X, parts), y[np.concatenate(parts)]
        self.shift_: Shift | None = None
        return self

    def adapt(self, X: DataLike, labels: DataLike = None) -> Self:
        """Estimate the class shares among these items, and predict under them from now on.

        `labels` holds any that are known, as for `estimate_shift`.
        """
        check_is_fitted(self)
        [X] = indexable(X)
        # The folds' classifiers share the items, since validation shows what those do, and the
        # final one differs from them a little.
        order = np.arange(X.shape[0] if hasattr(X, "shape") else len(X))
        parts = [order[k :: len(self._folds)] for k in range(len(self._folds))]
        rows = self._by_folds(X, parts)[np.argsort(np.concatenate(parts))]
        self.shift_ = estimate_shift(
            pd.DataFrame(rows, X.index) if isinstance(X, pd.DataFrame) else rows,
            validation=self._validation,
            classes=self.classes_,
            labels=labels,
            alpha=self.alpha,
            prob=self.prob,
            random_seed=check_random_state(self.random_state).randint(2**31),
        )
        return self

    def predict_proba(self, X: DataLike) -> Array:
        """Each item's class probabilities."""
        check_is_fitted(self)
        rows = _probabilities(self.estimator_, X)
        return rows if self.shift_ is None else self.shift_.adjust(rows)

    def predict(self, X: DataLike) -> Array:
        """Each item's most probable class."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self._base()).input_tags
        return tags

    def _base(self) -> Any:
        return LogisticRegression() if self.estimator is None else self.estimator

    def _by_folds(self, X: DataLike, parts: list[Array]) -> Array:
        pairs = zip(self._folds, parts, strict=True)
        return np.vstack([_probabilities(f, _safe_indexing(X, at)) for f, at in pairs if len(at)])


def _probabilities(classifier: Any, X: DataLike) -> Array:
    if hasattr(classifier, "predict_proba"):
        return classifier.predict_proba(X)
    if hasattr(classifier, "decision_function"):
        # Calibration needs only the scores' order and rough scale.
        scores = classifier.decision_function(X)
        scores = np.column_stack([0 * scores, scores]) if scores.ndim == 1 else scores
        return special.softmax(scores, axis=1)
    return (classifier.predict(X)[:, None] == classifier.classes_).astype(float)


def _unscored(classifier: Any, X: DataLike, y: DataLike) -> float:
    return 0.0
