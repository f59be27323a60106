"""Class proportions from random labels, with the classifier as a control variate.

    counts = Σ labels + slope · (Σ predictions of the other items − Σ those of the labelled ones)

The labelled items stand in for the others by a Bayesian bootstrap. The slope is fitted, so a
useless classifier costs nothing. This is prediction-powered inference with power tuning: see
Angelopoulos, Duchi and Zrnic (2023), PPI++, arXiv:2311.01453.
"""

import numpy as np
from scipy import optimize, special

from ..arrays import Array, blocks
from .drift import onto_simplex

#: A fitted slope beyond this, in either direction, comes from too few labels to be believed.
_STEEPEST_SLOPE = 2


def draw_counts(predictions: Array, known: Array, alpha: Array, rng: np.random.Generator) -> Array:
    """Draws of the class counts among the items without a `known` class.

    The prior adds `alpha` pseudo-items of each class. They have the predictions of random items,
    which allows for mistakes that the labelled items do not show.
    """
    k = len(alpha)
    seen = known >= 0
    rest = int((~seen).sum())
    draws = int(np.clip(2e7 / max(int(seen.sum()), k * k), 1000, 2000))
    if not rest:
        return np.zeros((draws, k))
    centred = predictions - predictions[~seen].mean(axis=0)
    f = centred[seen]
    y = np.eye(k)[known[seen]]
    shapes = np.append(alpha, np.ones(len(f)))
    # A ridge, worth one item, steadies the slope.
    ridge = (centred**2).sum(axis=1).mean() / (len(f) + 1) + 1e-300

    def mean(w: Array, at_pseudo: Array, at_items: Array) -> Array:
        return np.einsum("dk,dkj->dj", w[:, :k], at_pseudo) + w[:, k:] @ at_items

    def dot(a: Array, b: Array) -> Array:
        return (a * b).sum(axis=-1, keepdims=True)

    result = np.empty((draws, k))
    for block in blocks(draws, max(2**19 // (len(f) + k * k), 1)):
        count = len(result[block])
        weights = rng.standard_gamma(shapes, (count, len(shapes))) + 1e-300
        weights /= weights.sum(axis=1, keepdims=True)
        one_item = centred[rng.integers(len(centred), size=(count, k))]
        # The mean prediction of a class's pseudo-items varies less, the more of them there are.
        pseudo_f = one_item / np.sqrt(np.maximum(alpha, 1))[:, None]
        pseudo_y = np.broadcast_to(np.eye(k), pseudo_f.shape)

        mean_f = mean(weights, pseudo_f, f)
        mean_y = mean(weights, pseudo_y, y)
        variance = mean(weights, dot(one_item, one_item), dot(f, f)) - dot(mean_f, mean_f)
        covariance = mean(weights, dot(pseudo_f, pseudo_y), dot(f, y)) - dot(mean_f, mean_y)
        slope = np.clip(covariance / (variance + ridge), -_STEEPEST_SLOPE, _STEEPEST_SLOPE)
        copies = rng.multinomial(rest, weights) / rest
        result[block] = mean(copies, pseudo_y, y) - slope * mean(copies, pseudo_f, f)
    return rest * onto_simplex(result)


def recalibration(predictions: Array, known: Array, proportions: Array) -> tuple[float, Array]:
    """A power and an intercept for the log predictions.

    The power suits the labels, and the intercepts give the batch these mean probabilities.
    """
    every = max(len(predictions) // 5000, 1)
    logs, seen = np.log(predictions[::every]), known >= 0

    def intercepts(power: float) -> Array:
        def objective(b: Array) -> tuple[float, Array]:
            scores = power * logs + b
            totals = special.logsumexp(scores, axis=1, keepdims=True)
            gradient = np.exp(scores - totals).mean(axis=0) - proportions
            return float(totals.mean() - proportions @ b), gradient

        return optimize.minimize(objective, np.zeros(len(proportions)), jac=True, tol=1e-4).x

    def loss(power: float) -> float:
        fitted = special.log_softmax(power * np.log(predictions[seen]) + intercepts(power), axis=1)
        return float((power - 1) ** 2 / 2 - fitted[np.arange(len(fitted)), known[seen]].sum())

    power = optimize.minimize_scalar(loss, bounds=(0, 2), options={"xatol": 0.03}).x
    return float(power), intercepts(power)


def conflict_p_value(model: Array, labels: Array) -> float:
    """Whether two sets of draws of the class counts could describe the same items."""
    gaps = np.abs(model.mean(axis=0) - labels.mean(axis=0))
    z = gaps / np.sqrt(model.var(axis=0) + labels.var(axis=0) + 1)
    return float(min(2 * special.ndtr(-z.max()) * (len(z) if len(z) > 2 else 1), 1))
