"""Class proportions from a classifier's hard labels, and its confusion matrix."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy import special

from ... import inputs
from ...arrays import Array, DataLike, Points
from ...distributions import Posterior
from ...distributions.draws.empirical import sampled_posterior
from ...numerics.special import log_dirichlet
from .monte_carlo import REFERENCE_ESS, Items, evidence_of
from .simplex import SimplexDraws, sample_simplex


def prior_shift_confusion(
    counts: DataLike, confusion: DataLike, *, alpha: DataLike = 1
) -> Posterior:
    """The posterior of class proportions, from predicted labels and a confusion matrix.

        theta ~ Dirichlet(alpha),  ratesₖ ~ Dirichlet(1),  confusionₖ ~ Multinomial(ratesₖ),
        counts ~ Multinomial(theta @ rates)

    Parameters
    ----------
    counts, confusion, alpha
        As for the factory `bayes_models.prior_shift_confusion`.

    Returns
    -------
    Posterior
        Of `theta` and the classifier's `rates`, by Monte Carlo with a fixed seed.

    References
    ----------
    Ziegler, A. and Czyż, P. Bayesian quantification with black-box estimators. arXiv:2302.09159.

    Examples
    --------
    >>> prior_shift_confusion([700, 300], [[90, 10], [20, 80]])["theta"].mean().round(2)
    array([0.72, 0.28])
    """
    batch, table, prior = inputs.confusion_data(counts, confusion, alpha)
    concentration = prior.array + np.zeros(len(batch.array))
    rng = np.random.default_rng(0)
    return confusion_posterior(
        batch.array, table.array, concentration, batch.index(), REFERENCE_ESS, rng
    )


def confusion_posterior(
    counts: Array,
    confusion: Array,
    alpha: Array,
    classes: pd.Index,
    ess: float,
    rng: np.random.Generator,
) -> Posterior:
    """The posterior from checked arrays.

    The effective sample size is measured on theta, and stands for the rates too. The validation
    counts hold the rates near their starting scales, so they are the easier part to sample.
    """
    likelihood = _ConfusionLikelihood(counts, confusion + 1)
    shapes = likelihood.shapes
    guess = Items((shapes / shapes.sum(axis=1, keepdims=True)).T, counts).peak(alpha)
    # The log of a Gamma variable has about this mean and sd.
    cells = np.log(shapes).ravel(), shapes.ravel() ** -0.5
    draws = sample_simplex(likelihood, alpha, guess, ess, rng, cells)
    theta, _, rates = likelihood.split(draws.points)
    return sampled_posterior(
        {"theta": theta, "rates": rates},
        classes,
        draws.ess,
        partial(_log_density, likelihood, alpha, draws),
        partial(evidence_of, draws, _log_constant(counts, confusion)),
    )


def _log_constant(counts: Array, confusion: Array) -> float:
    """The log of the batch's multinomial coefficient, times the validation counts' probability.

    Under a flat prior, all ways to split a class's n items among k labels are equally probable,
    and there are C(n + k − 1, k − 1) of them.
    """
    k = len(counts)
    sizes = confusion.sum(axis=1)
    coefficient = special.gammaln(counts.sum() + 1) - special.gammaln(counts + 1).sum()
    by_class = special.gammaln(k) + special.gammaln(sizes + 1) - special.gammaln(sizes + k)
    return coefficient + by_class.sum()


@dataclass(frozen=True, eq=False)
class _ConfusionLikelihood:
    """The batch's likelihood, of theta and then the log of a Gamma variable for each cell.

    Those have the given `shapes`, so that each row, normalised, has its posterior from validation.
    """

    counts: Array
    shapes: Array

    def split(self, points: Array) -> tuple[Array, Array, Array]:
        """The proportions, the Gamma variables and the rates."""
        k = len(self.counts)
        cells = np.exp(points[:, k:]).reshape(-1, k, k)
        return points[:, :k], cells, cells / (cells @ np.ones((k, 1)))

    def log_density(self, points: Array) -> Array:
        theta, cells, rates = self.split(points)
        prior = points[:, len(self.counts) :] @ self.shapes.ravel() - cells.sum(axis=(1, 2))
        predicted = (theta[:, None] @ rates)[:, 0]
        return prior - special.gammaln(self.shapes).sum() + np.log(predicted) @ self.counts

    def gradient(self, points: Array) -> Array:
        theta, cells, rates = self.split(points)
        by_prediction = self.counts / (theta[:, None] @ rates)
        by_theta = rates @ np.swapaxes(by_prediction, 1, 2)
        by_cell = self.shapes - cells + theta[..., None] * rates * (by_prediction - by_theta)
        return np.hstack([by_theta[..., 0], by_cell.reshape(len(points), -1)])


def _log_density(
    likelihood: _ConfusionLikelihood, alpha: Array, draws: SimplexDraws, points: Points
) -> Array:
    theta, rates = points["theta"], points["rates"]
    priors = log_dirichlet(alpha, theta) + log_dirichlet(likelihood.shapes, rates).sum(axis=1)
    batch = special.xlogy(likelihood.counts, (theta[:, None] @ rates)[:, 0]).sum(axis=1)
    return priors + batch - draws.log_evidence
