"""A scikit-learn classifier that adapts to prior shift, also called label shift."""

from collections.abc import Iterable
from numbers import Integral
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    BaseCrossValidator,
    StratifiedGroupKFold,
    StratifiedKFold,
    check_cv,
)
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, check_random_state, get_tags, indexable
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from ..arrays import Array, DataLike
from ..errors import InputError
from ..inputs.values import Values
from ..private_apis.sklearn import safe_indexing
from .costs import cheapest, cost_table
from .estimate import Request, estimate
from .folds import disjoint_folds, random_partition
from .inputs.batch import class_names
from .inputs.validation_set import validated
from .inputs.validation_set import validation_batches as batch_numbers
from .results import Shift, Shifts
from .scores import Scorer
from .validation_set import ValidationSet


class PriorShiftClassifier(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """Wraps any classifier, and corrects it for the class proportions of unlabelled data.

    Until `adapt` is called, it predicts as the wrapped classifier does.

    Parameters
    ----------
    estimator
        A classifier or a pipeline; by default, logistic regression. Its `predict_proba` is used,
        or else its `decision_function`, or else its labels.
    cv
        The folds that give held-out predictions: a number, a scikit-learn splitter, or a list of
        index pairs. An item counts once, in the first fold that holds it out.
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

    # Under metadata routing, the classifier and the splitter ask for these themselves.
    __metadata_request__fit: ClassVar = {
        "sample_weight": False,
        "groups": False,
        "validation_batches": None,
    }

    def __init__(
        self,
        estimator: BaseEstimator | None = None,
        *,
        cv: int | BaseCrossValidator | Iterable[tuple[Array, Array]] = 5,
        alpha: DataLike = 1,
        prob: float = 0.95,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.estimator = estimator
        self.cv = cv
        self.alpha = alpha
        self.prob = prob
        self.random_state = random_state

    def fit(
        self,
        X: DataLike,
        y: DataLike,
        sample_weight: DataLike = None,
        *,
        groups: DataLike = None,
        validation_batches: DataLike = None,
        **params: object,
    ) -> Self:
        """Fit the classifier, and keep its held-out predictions as the validation set.

        Parameters
        ----------
        sample_weight
            For the classifier's `fit`, or that of a pipeline's last step. In the validation set
            every item counts once, unless its weight is zero.
        groups
            For the splitter. If `cv` is a number, the folds then keep each group together.
        validation_batches
            Each item's batch, as for `estimate_shift`. They are the `groups` too, unless those are
            given, so that no batch is judged by a classifier that learnt from it.
        **params
            For the classifier's `fit`. With metadata routing on, all go where they are requested.
        """
        y = validate_data(self, y=y)
        validate_data(self, X, skip_check_array=True)
        check_classification_targets(y)
        for_fit, for_split = self._routed(params, sample_weight=sample_weight, groups=groups)
        index = X.index if isinstance(X, pd.DataFrame) else None
        batches = batch_numbers(validation_batches, Values("X", y, (index,)))
        splits_by_group = isinstance(self.cv, Integral) or "Group" in type(self.cv).__name__
        if batches is not None and splits_by_group:
            for_split.setdefault("groups", batches)
        self.estimator_ = clone(self._base()).fit(X, y, **for_fit)
        self.classes_, counts = np.unique(y, return_counts=True)
        if len(counts) < 2 or counts.min() < 2:
            raise InputError(
                "Held-out predictions need at least 2 classes with 2 samples each, but `y` has "
                f"{len(counts)} class(es), and {counts.min()} sample(s) in the smallest."
            )
        self._scorer = Scorer(self.estimator_, X)
        X, y = indexable(X, y)
        weights = np.asarray(1 if sample_weight is None else sample_weight)
        splitter = self._splitter(int(counts.min()), for_split.get("groups"))
        splits = splitter.split(X, y, **for_split)
        self._folds = disjoint_folds(splits, np.broadcast_to(weights != 0, len(y)))
        self._scorers = [self._fit_fold(X, y, train, for_fit) for train, _ in self._folds]
        self._keep_validation_set(X, y, batches)
        self.shift_: Shift | Shifts | None = None
        return self

    def adapt(
        self,
        X: DataLike,
        labels: DataLike = None,
        *,
        by: DataLike = None,
        assume_shift: bool | None = None,
    ) -> Self:
        """Estimate the class proportions among these items, and predict under them from now on.

        `labels`, `by` and `assume_shift` are as for `estimate_shift`. After `by`, the predictions
        need each item's batch too. The calibration is fitted at the first call, and then reused.
        """
        check_is_fitted(self)
        missing = np.setdiff1d(self.classes_, self._validation[1])
        if len(missing):
            raise InputError(
                f"No item of the class {missing.tolist()[0]!r} was held out by `cv` with a weight "
                "above zero, so its proportion cannot be estimated. Use stratified folds."
            )
        [X] = indexable(X)
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        # The folds' classifiers score the items, in the same ratio as they scored the validation
        # set. That set describes them, and the final classifier differs from them a little.
        count = X.shape[0] if hasattr(X, "shape") else len(X)
        parts = random_partition(count, [len(test) for _, test in self._folds], rng)
        rows = self._by_folds(X, parts)[np.argsort(np.concatenate(parts))]
        data = validated(_like(X, rows), self._validation, class_names(self.classes_))
        request = Request(by, assume_shift, None, labels, self.alpha, self.prob)
        self.shift_ = estimate(data.batch, request, rng, data, self._learnt)
        return self

    def predict_proba(self, X: DataLike, *, by: DataLike = None) -> Array:
        """Each item's class probabilities. `by` gives its batch, if `adapt` was given batches."""
        check_is_fitted(self)
        rows = self._scorer.probabilities(X)
        if isinstance(self.shift_, Shifts) != (by is not None):
            raise InputError("Give `by` here if `adapt` was given it, and only then.")
        if isinstance(self.shift_, Shifts):
            return np.asarray(self.shift_.adjust(_like(X, rows), by))
        return rows if self.shift_ is None else self.shift_.adjust(rows)

    def predict(self, X: DataLike, *, by: DataLike = None) -> Array:
        """The wrapped classifier's prediction, or after `adapt` each item's most probable class."""
        check_is_fitted(self)
        if self.shift_ is None and by is None:
            return self.estimator_.predict(X)
        return self.classes_[self.predict_proba(X, by=by).argmax(axis=1)]

    def decide(self, X: DataLike, costs: DataLike = None, *, by: DataLike = None) -> Array:
        """Each item's decision of least expected cost. `costs` is as for `Shift.decide`."""
        probabilities = self.predict_proba(X, by=by)
        table = cost_table(costs, class_names(self.classes_))
        return table.columns.to_numpy()[cheapest(probabilities, table)]

    def performance(self, costs: DataLike = None) -> pd.DataFrame:
        """The precision, recall and cost to expect among the items that `adapt` was last given."""
        check_is_fitted(self)
        if self.shift_ is None:
            raise InputError("`performance` is that of a batch. Call `adapt` with one first.")
        return self.shift_.performance(costs)

    def get_metadata_routing(self) -> MetadataRouter:
        """Where `fit` sends its metadata: to the classifier and to the splitter."""
        splitter = StratifiedGroupKFold() if isinstance(self.cv, Integral) else self.cv
        return (
            MetadataRouter(owner=type(self).__name__)
            .add_self_request(self)
            .add(
                estimator=self._base(),
                method_mapping=MethodMapping().add(caller="fit", callee="fit"),
            )
            .add(
                splitter=splitter, method_mapping=MethodMapping().add(caller="fit", callee="split")
            )
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self._base()).input_tags
        return tags

    def _base(self) -> BaseEstimator:
        if self.estimator is not None:
            return self.estimator
        default = LogisticRegression()
        return default.set_fit_request(sample_weight=True) if _routing() else default

    def _routed(self, params: dict[str, object], **named: object) -> tuple[dict[str, object], ...]:
        """The keywords for the classifier's `fit`, and those for the splitter's `split`."""
        given = {name: value for name, value in named.items() if value is not None}
        for_split = {"groups": given["groups"]} if "groups" in given else {}
        if _routing():
            routed = process_routing(self, "fit", **params, **given)
            return dict(routed.estimator.fit), for_split | dict(routed.splitter.split)
        if "sample_weight" in given:
            params = {_weight_keyword(self._base()): given["sample_weight"], **params}
        return params, for_split

    def _splitter(self, smallest_class: int, groups: DataLike) -> BaseCrossValidator:
        if not isinstance(self.cv, Integral):
            return check_cv(self.cv, self.classes_, classifier=True)
        count = min(int(self.cv), smallest_class)
        if groups is None:
            return StratifiedKFold(count, shuffle=True, random_state=self.random_state)
        count = min(count, len(np.unique(groups)))
        return StratifiedGroupKFold(count, shuffle=True, random_state=self.random_state)

    def _fit_fold(self, X: DataLike, y: Array, train: Array, params: dict[str, object]) -> Scorer:
        if len(np.unique(y[train])) < len(self.classes_):
            raise InputError("`cv` leaves a class out of a training fold. Use stratified folds.")
        rows = self._rows(X, train, train)
        params = {name: _for_rows(value, train, len(y)) for name, value in params.items()}
        return Scorer(clone(self._base()).fit(rows, y[train], **params), rows)

    def _keep_validation_set(self, X: DataLike, y: Array, batches: Array | None) -> None:
        """Score each held-out item by the classifier of its fold."""
        parts = [test for _, test in self._folds]
        held = np.concatenate(parts)
        probabilities = self._by_folds(X, parts)
        if batches is not None:
            # They are numbered again, since some may have no held-out items.
            batches = batch_numbers(batches[held], Values("X", held, (None,)))
        self._validation = probabilities, y[held]
        self._learnt = ValidationSet(
            probabilities, np.searchsorted(self.classes_, y[held]), batches
        )

    def _by_folds(self, X: DataLike, parts: list[Array]) -> Array:
        """The probabilities that each fold's classifier gives its part of the rows, in turn."""
        return np.vstack(
            [
                scorer.probabilities(self._rows(X, at, train))
                for scorer, (train, _), at in zip(self._scorers, self._folds, parts, strict=True)
                if len(at)
            ]
        )

    def _rows(self, X: DataLike, at: Array, train: Array) -> DataLike:
        """Some rows of `X`. A precomputed kernel keeps only the columns of the `train` items."""
        rows = safe_indexing(X, at)
        return safe_indexing(rows, train, axis=1) if get_tags(self).input_tags.pairwise else rows


def _like(X: DataLike, rows: Array) -> DataLike:
    """The rows, with any labels that the items have."""
    return pd.DataFrame(rows, X.index) if isinstance(X, pd.DataFrame) else rows


def _routing() -> bool:
    return get_config()["enable_metadata_routing"]


def _weight_keyword(classifier: BaseEstimator) -> str:
    """Without metadata routing, a pipeline takes weights only under a step's name."""
    if not isinstance(classifier, Pipeline):
        return "sample_weight"
    name, last = classifier.steps[-1]
    return f"{name}__{_weight_keyword(last)}"


def _for_rows(value: DataLike, rows: Array, count: int) -> DataLike:
    """A parameter of `fit` for some rows, if it has an entry for each of the `count` items."""
    if isinstance(value, list | tuple):
        return [value[at] for at in rows] if len(value) == count else value
    array = value if hasattr(value, "shape") else np.asarray(value)
    return safe_indexing(array, rows) if array.shape[:1] == (count,) else value
