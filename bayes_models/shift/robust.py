"""Two estimators for batches in which more than the class proportions may have changed."""

from collections.abc import Callable
from typing import NoReturn

import numpy as np
import pandas as pd
from scipy import special

from ..arrays import Array
from ..distributions import Posterior
from ..distributions.draws.empirical import sampled_posterior
from ..errors import InputError
from . import features, labelled
from .costs import cheapest, draw_confusions_from_labels
from .drift import Drift, onto_simplex
from .routes import Calibrated, Fit, HardLabels

_DRAWS, _PROPOSALS, _LEAST_ESS = 4000, 20_000, 300


class _FromCounts(Fit):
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
        base: Calibrated | HardLabels,
        drift: Drift,
        counted: Array,
        alpha: pd.Series,
        rng: np.random.Generator,
    ) -> None:
        self.base, self.title, self.warnings = base, base.title, base.warnings
        self.assumption = (
            f"They allow for drift like that among the {len(drift.sizes):,} validation batches."
        )
        apparent, count = base.realised(rng), base.count
        self.p_value = None if base.misfit is None else drift.p_value(base.misfit, count)
        size = _PROPOSALS if counted.any() else _DRAWS
        shares = apparent[rng.integers(len(apparent), size=size)] / max(count, 1)
        counts, ess = (
            count * onto_simplex(shares - drift.draw(size, rng)),
            base.posterior["theta"].ess,
        )
        if counted.any():
            prior = alpha.to_numpy() + counts
            weights = special.softmax(
                (special.gammaln(prior + counted) - special.gammaln(prior)).sum(axis=1)
            )
            counts, ess = (
                counts[rng.choice(size, _DRAWS, p=weights)],
                min(ess, 1 / (weights @ weights)),
            )
        #: Whether the labels leave too few of the draws, being far surer than the drift allows.
        self.outweighed = counted.any() and ess < _LEAST_ESS
        self._set_counts(counts, alpha + counted, ess, rng)

    def predict(self, rows: Array) -> Array:
        return self.base.corrected(self.base.ratios(rows), self.posterior["theta"].values)

    def confusions(self, decided: Array, costs: pd.DataFrame, rng: np.random.Generator) -> Array:
        return self.base.confusions_given(
            self.counts, self.posterior["theta"].values, decided, costs, rng
        )


class Labelled(_FromCounts):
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
        self.ratios, self.rows, self.known, self.warnings = ratios, rows, known, []
        counted = np.bincount(known[known >= 0], minlength=len(alpha))
        self.pilot = (counted + 1) / (counted + 1).sum()
        counts = labelled.draw_counts(self._predictions(rows), known, alpha.to_numpy(), rng)
        self._set_counts(counts, alpha + counted, len(counts), rng)
        self._recalibration: tuple[float, Array] | None = None

    def _predictions(self, rows: Array) -> Array:
        return features.corrected(self.ratios(rows), self.pilot)

    def predict(self, rows: Array) -> Array:
        # No output of a classifier that may be wrong rules a class out.
        floor = 1e-3 / len(self.pilot)
        if self._recalibration is None:
            mean = self.posterior["theta"].mean()
            self._recalibration = labelled.recalibration(
                self._predictions(self.rows) + floor, self.known, mean
            )
        power, intercepts = self._recalibration
        return special.softmax(power * np.log(self._predictions(rows) + floor) + intercepts, axis=1)

    def confusions(self, decided: Array, costs: pd.DataFrame, rng: np.random.Generator) -> Array:
        probabilities = self.predict(self.rows)
        decisions = np.eye(costs.shape[1])[cheapest(probabilities, costs)]
        seen = self.known >= 0
        return draw_confusions_from_labels(
            np.bincount(decided, minlength=costs.shape[1]),
            np.eye(len(costs))[self.known[seen]].T @ decisions[seen],
            probabilities.T @ decisions,
            rng,
        )
