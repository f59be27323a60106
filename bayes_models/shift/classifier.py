"""A scikit-learn classifier that adapts to new class shares."""

from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.utils import Tags, check_random_state, get_tags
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
        self.classes_, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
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
        held_out = cross_val_predict(self._base(), X, y, cv=cv, method=self._method())
        self.validation_ = self._as_probabilities(held_out), self.classes_[codes]
        self.shift_: Shift | None = None
        return self

    def adapt(self, X: DataLike, labels: DataLike = None) -> Self:
        """Estimate the class shares among these items, and predict under them from now on.

        `labels` holds any that are known, as for `estimate_shift`.
        """
        rows = self._raw(X)
        self.shift_ = estimate_shift(
            pd.DataFrame(rows, X.index) if isinstance(X, pd.DataFrame) else rows,
            validation=self.validation_,
            classes=self.classes_,
            labels=labels,
            alpha=self.alpha,
            prob=self.prob,
            random_seed=check_random_state(self.random_state).randint(2**31),
        )
        return self

    def predict_proba(self, X: DataLike) -> Array:
        """Each item's class probabilities."""
        rows = self._raw(X)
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

    def _method(self) -> str:
        methods = ("predict_proba", "decision_function", "predict")
        return next(name for name in methods if hasattr(self.estimator_, name))

    def _raw(self, X: DataLike) -> Array:
        check_is_fitted(self)
        return self._as_probabilities(getattr(self.estimator_, self._method())(X))

    def _as_probabilities(self, output: Array) -> Array:
        if self._method() == "predict":
            return (output[:, None] == self.classes_).astype(float)
        if self._method() == "decision_function":
            # Calibration needs only the scores' order and rough scale.
            scores = np.column_stack([0 * output, output]) if output.ndim == 1 else output
            return special.softmax(scores, axis=1)
        return output
