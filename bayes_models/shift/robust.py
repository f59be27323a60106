"""Two estimators for batches in which more than the class proportions may have changed."""

from collections.abc import Callable
from functools import cached_property
from typing import NoReturn

import numpy as np
import pandas as pd
from scipy import special

from ..arrays import Array
from ..distributions import Posterior
from ..distributions.draws.empirical import sampled_posterior
from ..errors import InputError
from ..numerics.monte_carlo.importance_sampling import kish_ess
from . import features, labelled
from .costs import cheapest
from .drift import Drift, onto_simplex
from .performance import draw_confusions_from_labels
from .routes import BatchFit, ValidatedFit

#: Draws under drift. They add an error of 0.016 sd to a mean, less than the base estimate's.
_DRAWS = 4000
#: Where labels weight the draws, more are made first, since uneven weights waste some.
_PROPOSALS = 20_000
#: Weighted draws that are worth fewer than this have under ten beyond each end of a 95% interval.
_LEAST_ESS = 300
#: This much probability is spread over the classes, since no output of a classifier that may be
#: wrong rules a class out.
_DOUBT = 1e-3


class _FromCounts(BatchFit):
    """A posterior that is known through draws of the unlabelled items' class counts."""

    def _set_counts(
        self, counts: Array, alpha: pd.Series, ess: float, rng: np.random.Generator
    ) -> None:
        self.counts = counts
        sizes = np.maximum(rng.gamma(alpha.to_numpy() + counts), 1e-300)
        theta = sizes / sizes.sum(axis=1, keepdims=True)
        self.posterior: Posterior = sampled_posterior(
            {"theta": theta}, alpha.index, ess, _no_density, None
        )

    def realised(self, rng: np.random.Generator) -> Array:
        return self.counts

    def model(self) -> NoReturn:
        _no_density()


def _no_density(*_: object) -> NoReturn:
    raise InputError(
        "With `validation_batches`, or with `labels` unless `assume_shift=True`, the posterior is "
        "known only through its draws, so it has no density and no PyMC model. Use "
        "`posterior.draw()`."
    )


class Drifting(_FromCounts):
    """A pure shift's estimate, less an error like those of the validation batches.

    `base` has seen none of the labels. Those, `counted` by class, then weight the draws.
    """

    def __init__(
        self,
        base: ValidatedFit,
        drift: Drift,
        counted: Array,
        alpha: pd.Series,
        rng: np.random.Generator,
    ) -> None:
        self.base = base
        self.title = base.title
        self.warnings = base.warnings
        self.assumption = (
            f"They allow for drift like that among the {len(drift.sizes):,} validation batches."
        )
        self.p_value = None if base.misfit is None else drift.p_value(base.misfit, base.count)
        apparent = base.realised(rng)
        size = _PROPOSALS if counted.any() else _DRAWS
        shares = apparent[rng.integers(len(apparent), size=size)] / max(base.count, 1)
        counts = base.count * onto_simplex(shares - drift.draw(size, rng))
        ess = base.posterior["theta"].ess
        if counted.any():
            # The labels' Dirichlet-multinomial probability, given each draw of the other counts.
            prior = alpha.to_numpy() + counts
            log_weights = (special.gammaln(prior + counted) - special.gammaln(prior)).sum(axis=1)
            weights = special.softmax(log_weights)
            counts = counts[rng.choice(size, _DRAWS, p=weights)]
            ess = min(ess, kish_ess(weights))
        #: Whether the labels leave too few of the draws, being far surer than the drift allows.
        self.outweighed = counted.any() and ess < _LEAST_ESS
        self._set_counts(counts, alpha + counted, ess, rng)

    def predict(self, rows: Array) -> Array:
        return self.base.corrected(self.base.ratios(rows), self.posterior["theta"].values)

    def predict_batch(self) -> Array:
        return self.base.corrected(self.base.batch_ratios, self.posterior["theta"].values)

    def confusions(self, decided: Array, costs: pd.DataFrame, rng: np.random.Generator) -> Array:
        return self.base.confusions_given(
            self.counts, self.posterior["theta"].values, decided, costs, rng
        )


class RandomLabels(_FromCounts):
    """The random labels, with the classifier's likelihood `ratios` only reducing the variance."""

    title = "from the random labels"
    assumption = "They assume only that the labelled items were picked at random."

    def __init__(
        self,
        ratios: Callable[[Array], Array],
        rows: Array,
        known: Array,
        alpha: pd.Series,
        rng: np.random.Generator,
    ) -> None:
        self.ratios = ratios
        self.known = known
        self.warnings = []
        counted = np.bincount(known[known >= 0], minlength=len(alpha))
        self.pilot = (counted + 1) / (counted + 1).sum()
        self.batch_predictions = self._predictions(rows)
        counts = labelled.draw_counts(self.batch_predictions, known, alpha.to_numpy(), rng)
        self._set_counts(counts, alpha + counted, len(counts), rng)

    def _predictions(self, rows: Array) -> Array:
        """The class probabilities under the labels' proportions, before recalibration."""
        return features.corrected(self.ratios(rows), self.pilot)

    def _doubted(self, predictions: Array) -> Array:
        return predictions + _DOUBT / len(self.pilot)

    @cached_property
    def _recalibration(self) -> tuple[float, Array]:
        mean = self.posterior["theta"].mean()
        return labelled.recalibration(self._doubted(self.batch_predictions), self.known, mean)

    def _recalibrated(self, predictions: Array) -> Array:
        power, intercepts = self._recalibration
        return special.softmax(power * np.log(self._doubted(predictions)) + intercepts, axis=1)

    def predict(self, rows: Array) -> Array:
        return self._recalibrated(self._predictions(rows))

    def predict_batch(self) -> Array:
        return self._recalibrated(self.batch_predictions)

    def confusions(self, decided: Array, costs: pd.DataFrame, rng: np.random.Generator) -> Array:
        probabilities = self.predict_batch()
        decisions = np.eye(costs.shape[1])[cheapest(probabilities, costs)]
        seen = self.known >= 0
        return draw_confusions_from_labels(
            np.bincount(decided, minlength=costs.shape[1]),
            np.eye(len(costs))[self.known[seen]].T @ decisions[seen],
            probabilities.T @ decisions,
            rng,
        )
