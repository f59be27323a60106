"""Class proportions from random labels, with the classifier as a control variate.

    counts = Σ labels + slope · (Σ predictions of the other items − Σ those of the labelled ones)

The labelled items stand in for the others by a Bayesian bootstrap. The slope is fitted, so a
useless classifier costs nothing. This is prediction-powered inference with power tuning: see
Angelopoulos, Duchi and Zrnic (2023), PPI++, arXiv:2311.01453.
"""

import numpy as np
from scipy import optimize, special

from ..arrays import Array, slices
from .drift import onto_simplex

#: A fitted slope beyond this, in either direction, comes from too few labels to be believed.
_STEEPEST_SLOPE = 2
#: The bootstrap makes as many draws as this many weights allow, within this range. Even the fewest
#: give a mean to 0.03 sd.
_MOST_WEIGHTS = 2e7
_DRAW_RANGE = (1000, 2000)

#: The intercepts are fitted to a sample of about this many items, which bounds their time, and
#: until its mean probabilities are right to this tolerance, which is under one item in the sample.
_RECALIBRATION_ITEMS = 5000
_INTERCEPT_TOLERANCE = 1e-4
#: The power may range from ignoring the classifier to doubling its log odds. It is found to this
#: tolerance, since each trial fits the intercepts again and a few labels say no more.
_POWER_RANGE = (0, 2)
_POWER_TOLERANCE = 0.03


def draw_counts(predictions: Array, known: Array, alpha: Array, rng: np.random.Generator) -> Array:
    """Draws of the class counts among the items without a `known` class.

    The prior adds `alpha` pseudo-items of each class. They have the predictions of random items,
    which allows for mistakes that the labelled items do not show.
    """
    k = len(alpha)
    seen = known >= 0
    rest = int((~seen).sum())
    draws = int(np.clip(_MOST_WEIGHTS / max(int(seen.sum()), k * k), *_DRAW_RANGE))
    if not rest:
        return np.zeros((draws, k))
    centred = predictions - predictions[~seen].mean(axis=0)
    # The labelled items' predictions and one-hot labels, named as in the paper.
    f = centred[seen]
    y = np.eye(k)[known[seen]]
    shapes = np.append(alpha, np.ones(len(f)))
    # A ridge, worth one item, steadies the slope.
    ridge = (centred**2).sum(axis=1).mean() / (len(f) + 1) + 1e-300

    def mean(w: Array, at_pseudo: Array, at_items: Array) -> Array:
        """For each draw, the weighted mean over the pseudo-items and then the labelled items."""
        return np.einsum("dk,dkj->dj", w[:, :k], at_pseudo) + w[:, k:] @ at_items

    def dot(a: Array, b: Array) -> Array:
        return (a * b).sum(axis=-1, keepdims=True)

    result = np.empty((draws, k))
    for block in slices(draws, max(2**19 // (len(f) + k * k), 1)):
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

    The power is the posterior mode given the labels, under a Normal(1, 1) prior. The intercepts
    give the batch these mean probabilities.
    """
    every = max(len(predictions) // _RECALIBRATION_ITEMS, 1)
    logs = np.log(predictions[::every])
    seen = known >= 0

    def intercepts(power: float) -> Array:
        def objective(b: Array) -> tuple[float, Array]:
            scores = power * logs + b
            totals = special.logsumexp(scores, axis=1, keepdims=True)
            gradient = np.exp(scores - totals).mean(axis=0) - proportions
            return float(totals.mean() - proportions @ b), gradient

        start = np.zeros(len(proportions))
        return optimize.minimize(objective, start, jac=True, tol=_INTERCEPT_TOLERANCE).x

    def loss(power: float) -> float:
        fitted = special.log_softmax(power * np.log(predictions[seen]) + intercepts(power), axis=1)
        return float((power - 1) ** 2 / 2 - fitted[np.arange(len(fitted)), known[seen]].sum())

    power = optimize.minimize_scalar(
        loss, bounds=_POWER_RANGE, options={"xatol": _POWER_TOLERANCE}
    ).x
    return float(power), intercepts(power)


def conflict_p_value(model: Array, labels: Array) -> float:
    """Whether two sets of draws of the class counts could describe the same items.

    It is a z-test for each class, with Bonferroni's correction. Counts are whole, so one is added
    to each variance.
    """
    gaps = np.abs(model.mean(axis=0) - labels.mean(axis=0))
    z = gaps / np.sqrt(model.var(axis=0) + labels.var(axis=0) + 1)
    # Of two classes, one count fixes the other.
    tests = len(z) if len(z) > 2 else 1
    return float(min(2 * special.ndtr(-z.max()) * tests, 1))
