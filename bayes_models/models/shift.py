"""Prior probability shift: the classes look the same as in training, but their shares differ."""

import pymc as pm
import pytensor.tensor as pt

from .. import inputs
from ..arrays import DataLike
from ..graph.containers import Tensor, container, fixed, length, new_model
from ..graph.provenance import record


def prior_shift(
    probabilities: DataLike = None,
    *,
    train_prior: DataLike = None,
    log_likelihoods: DataLike = None,
    alpha: DataLike = 1,
) -> pm.Model:
    """The class shares among unlabelled items, from a classifier's output.

        theta ~ Dirichlet(alpha),  P(item i) ∝ Σₖ thetaₖ · probabilitiesᵢₖ / train_priorₖ

    The items' labels are summed out. The model takes the classifier's output as exact, so a badly
    calibrated classifier gives intervals that are too narrow, or off centre. It does not say how
    items arise, so it has no predictive draws.

    Parameters
    ----------
    probabilities
        A row per item and a column per class. A DataFrame's columns name the classes.
    train_prior
        The class shares under which the classifier gives those probabilities.
    log_likelihoods
        In place of those two: a generative model's log P(item given class), in the same shape.
    alpha
        The prior's pseudo-count: one number, or one per class.

    Examples
    --------
    >>> prior_shift([[0.9, 0.1], [0.2, 0.8], [0.7, 0.3]], train_prior=[0.6, 0.4]).free_RVs
    [theta]
    """
    data = inputs.classifier_output(probabilities, train_prior, log_likelihoods, alpha)
    dims = ("observation", "category")
    with new_model() as model:
        items = container(data.table, *dims)
        pseudo_counts = fixed(data.alpha.array) * pt.ones(length("category"))
        theta = pm.Dirichlet("theta", pseudo_counts, dims="category")
        if data.train_prior is None:
            weights, logp = theta, _mix_log_likelihoods
        else:
            weights, logp = theta / container(data.train_prior, "category"), _mix
        pm.CustomDist("obs", weights, logp=logp, signature="(k)->(k)", observed=items, dims=dims)
    given = {"alpha": alpha, "train_prior": train_prior}
    return record(model, prior_shift, given=given, alpha=data.alpha.array)


def _mix(rows: Tensor, weights: Tensor) -> Tensor:
    return pt.log(pt.sum(rows * weights, axis=-1))


def _mix_log_likelihoods(rows: Tensor, weights: Tensor) -> Tensor:
    largest = rows.max(axis=-1)
    return largest + _mix(pt.exp(rows - largest[..., None]), weights)
