"""Prior shift for a classifier that gives only labels."""

import numpy as np
import pymc as pm

from .. import inputs
from ..arrays import DataLike
from .support.containers import as_integers
from .support.factory import factory
from .support.parameters import Parameter, random_or, stand_in


@factory()
def prior_shift_confusion(
    counts: DataLike, confusion: DataLike, *, alpha: Parameter = 1, name: str | None = None
) -> pm.Model:
    """The class proportions among unlabelled items, from a classifier's hard labels.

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
    name
        Build the model as a part of the current one, with variables `name::variable`. The prior's
        parameters may then be random.

    Returns
    -------
    pm.Model
        With `theta` over the dim `category`, and `rates` over `category` and `predicted`.

    Examples
    --------
    >>> prior_shift_confusion([700, 300], [[90, 10], [20, 80]]).free_RVs
    [theta, rates]
    """
    counts, confusion, prior = inputs.confusion_data(counts, confusion, stand_in(alpha))
    ones = np.ones(len(counts.array))
    cells = ("category", "predicted")
    coords = {"category": confusion.index(0), "predicted": confusion.index(1)}
    with pm.Model(coords=coords) as model:
        theta = pm.Dirichlet("theta", random_or(alpha, prior.array) * ones, dims="category")
        rates = pm.Dirichlet("rates", np.outer(ones, ones), dims=cells)
        labelled = pm.Data("confusion", confusion.array, dims=cells)
        pm.Multinomial(
            "validation", as_integers(labelled.sum(axis=1)), rates, observed=labelled, dims=cells
        )
        batch = pm.Data("counts", counts.array, dims="predicted")
        predicted = (theta[:, None] * rates).sum(axis=0)
        pm.Multinomial("obs", as_integers(batch.sum()), predicted, observed=batch, dims="predicted")
    return model
