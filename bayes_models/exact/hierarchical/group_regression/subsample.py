"""The log-likelihood of many groups from a few: a quadratic, and an estimate of the remainder.

This is the difference estimator of M. Quiroz, R. Kohn, M. Villani and M.-N. Tran (2019), Journal of
the American Statistical Association 114, 831-843, with one fixed sample.
"""

import numpy as np
from scipy import special, stats

from ....arrays import Array, slices
from .laplace import Transport
from .maximum import Expansion, log_likelihoods, summed
from .model import Regression

#: The sample's size: so many groups, and so many more for each coefficient. It sets the cost of a
#: draw. The estimate is checked against all the groups before it is used.
_GROUPS = 250
_GROUPS_PER_COEFFICIENT = 10
#: The remainders are measured at a few points, which are spread twice as widely as the posterior.
_PROBES = 4
_PROBE_WIDTH = 2
#: This share of the mean remainder is added to each, so that no sampling weight is huge.
_FLOOR = 0.1
#: The rounds of scaling the chances up and capping them at one, which bring their sum to the size.
_CAPPING_ROUNDS = 20
#: A group that is so nearly sure to be chosen is taken for certain, and needs no quadratic.
_CERTAIN = 0.99
#: The remainder may undo this share of the quadratic's fall, and one nat more. Far out, the
#: estimate's error could otherwise outgrow the quadratic and make a false mode.
_MOST_REMAINDER = 0.75


class Subsample:
    """Groups are chosen in proportion to how far their likelihoods are from quadratic."""

    def __init__(self, model: Regression, mode: Expansion, transport: Transport, size: int) -> None:
        self.model = model
        self.mode = mode
        remainders = _remainders(model, mode, transport, size)
        wanted = min(_GROUPS + _GROUPS_PER_COEFFICIENT * model.p, len(remainders))
        chances, chosen = _systematic_sample(remainders, wanted)
        certain = chances > _CERTAIN
        chosen &= ~certain
        self.certain = model.rows[certain]
        self.sampled = model.rows[chosen]
        self.weights = 1 / chances[chosen]
        design = model.design[model.rows]
        #: The quadratic of all the uncertain groups, and the sample's estimate of that.
        self.quadratic = summed(mode.groups[:, ~certain], design[~certain])
        self.sampled_quadratic = summed(mode.groups[:, chosen] * self.weights, design[chosen])

    def __call__(self, b: Array, s: Array) -> Array:
        change = np.column_stack([b, s**2]) - self.mode.point
        line, fall = _line_and_fall(change, *self.quadratic)
        sampled_line, sampled_fall = _line_and_fall(change, *self.sampled_quadratic)
        sampled = log_likelihoods(self.model, b, s, self.sampled, self.weights)
        remainder = sampled - sampled_line + sampled_fall
        remainder = np.minimum(remainder, _MOST_REMAINDER * np.abs(fall) + 1)
        exact = log_likelihoods(self.model, b, s, self.certain, np.ones(len(self.certain)))
        return exact + line - fall + remainder


def _line_and_fall(
    change: Array, value: Array, gradient: Array, curvature: Array
) -> tuple[Array, Array]:
    """A quadratic's linear part, and how far the quadratic lies below that."""
    return value + change @ gradient, (change @ curvature * change).sum(axis=1) / 2


def _remainders(model: Regression, mode: Expansion, transport: Transport, size: int) -> Array:
    """How far each group's log-likelihood is from its quadratic, summed over a few points."""
    normals = special.ndtri(stats.qmc.Sobol(size, rng=0).random(_PROBES))
    b, s, _ = transport(_PROBE_WIDTH * normals.clip(-2, 2))
    design = model.design[model.rows]
    v = s[:, None] ** 2 - mode.s**2
    remainders = np.empty(len(design))
    for at in slices(len(design), 2**12 // model.terms_per_node):
        # `eta` and `v` are the changes in the predictor and in s².
        eta = (b - mode.b) @ design[at].T
        value, by_eta, by_v, eta_twice, both, v_twice = mode.groups[:, at]
        quadratic = value + eta * (by_eta + eta * eta_twice / 2 + v * both)
        quadratic += v * (by_v + v * v_twice / 2)
        exact = model.log_likelihood(b @ design[at].T, s[:, None], model.rows[at])
        remainders[at] = np.abs(exact - quadratic).sum(axis=0)
    return remainders


def _systematic_sample(sizes: Array, wanted: int) -> tuple[Array, Array]:
    """Chances in proportion to `sizes`, and a choice at even steps along their running sum."""
    sizes = sizes + (_FLOOR * sizes.mean() + 1e-300)
    chances = sizes
    for _ in range(_CAPPING_ROUNDS):
        chances = np.minimum(chances * wanted / chances.sum(), 1)
    order = np.argsort(sizes, kind="stable")
    chosen = np.empty(len(order), dtype=bool)
    chosen[order] = np.diff(np.floor(np.cumsum(chances[order]) + 0.5), prepend=0) > 0
    return chances, chosen
