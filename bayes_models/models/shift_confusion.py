"""Prior shift for a classifier that gives only labels."""

import numpy as np
import pymc as pm

from .. import inputs
from ..arrays import DataLike
from ..graph.containers import as_trials, container, fixed, new_model, whole
from ..graph.provenance import record


def prior_shift_confusion(
    counts: DataLike, confusion: DataLike, *, alpha: DataLike = 1
) -> pm.Model:
    """The class shares among unlabelled items, from a classifier's hard labels.

        theta ~ Dirichlet(alpha),  ratesₖ ~ Dirichlet(1),
        confusionₖ ~ Multinomial(ratesₖ),  counts ~ Multinomial(theta · rates)

    This is the model of A. Ziegler and P. Czyż (2023), Bayesian quantification with black-box
    estimators, arXiv:2302.09159.

    Parameters
    ----------
    counts
        How many items of the batch the classifier put in each class.
    confusion
        Counts of labelled items, with a row per true class and a column per predicted one.
    alpha
        The prior's pseudo-count: one number, or one per class.

    Examples
    --------
    >>> prior_shift_confusion([700, 300], [[90, 10], [20, 80]]).free_RVs
    [theta, rates]
    """
    batch, table, prior = inputs.confusion_data(counts, confusion, alpha)
    ones, cells = np.ones(len(batch.array)), ("category", "predicted")
    with new_model() as model:
        checked, observed = container(table, *cells), container(batch, "predicted")
        theta = pm.Dirichlet("theta", fixed(prior.array * ones), dims="category")
        rates = pm.Dirichlet("rates", fixed(np.outer(ones, ones)), dims=cells)
        sizes = as_trials(checked.sum(axis=1))
        pm.Multinomial("validation", sizes, rates, observed=whole(checked), dims=cells)
        predicted = (theta[:, None] * rates).sum(axis=0)
        size = as_trials(observed.sum())
        pm.Multinomial("obs", size, predicted, observed=whole(observed), dims="predicted")
    return record(model, prior_shift_confusion, given={"alpha": alpha}, alpha=prior.array)
