"""The log-likelihood of many groups from a few: a quadratic, and an estimate of the remainder.

This is the difference estimator of M. Quiroz, R. Kohn, M. Villani and M.-N. Tran (2019), Journal of
the American Statistical Association 114, 831-843, with one fixed sample.
"""

import numpy as np
from scipy import special, stats

from ....arrays import Array, blocks
from .laplace import Transport
from .maximum import Expansion, log_likelihoods, summed
from .model import Regression

_GROUPS = 250


class Subsample:
    """Groups are chosen in proportion to how far their likelihoods are from quadratic."""

    def __init__(self, model: Regression, mode: Expansion, transport: Transport, size: int) -> None:
        self.model, self.mode = model, mode
        design = model.design[model.rows]
        normals = special.ndtri(stats.qmc.Sobol(size, rng=0).random(4))
        b, s, _ = transport(2 * normals.clip(-2, 2))
        sizes = np.empty(len(design))
        for at in blocks(len(design), 2**12 // model.terms_per_node):
            x, y, terms = (
                (b - mode.b) @ design[at].T,
                s[:, None] ** 2 - mode.s**2,
                mode.groups[:, at],
            )
            quadratic = terms[0] + x * (terms[1] + x * terms[3] / 2 + y * terms[4])
            quadratic += y * (terms[2] + y * terms[5] / 2)
            exact = model.log_likelihood(b @ design[at].T, s[:, None], model.rows[at])
            sizes[at] = np.abs(exact - quadratic).sum(axis=0)

        sizes += sizes.mean() / 10 + 1e-300
        chances, wanted = sizes, min(_GROUPS + 10 * model.p, len(sizes))
        for _ in range(20):
            chances = np.minimum(chances * wanted / chances.sum(), 1)
        order = np.argsort(sizes, kind="stable")
        chosen = np.empty(len(order), dtype=bool)
        chosen[order] = np.diff(np.floor(np.cumsum(chances[order]) + 0.5), prepend=0) > 0
        certain = chances > 0.99
        chosen &= ~certain
        self.certain, self.sampled = model.rows[certain], model.rows[chosen]
        self.weights = 1 / chances[chosen]
        self.rest = summed(mode.groups[:, ~certain], design[~certain])
        self.part = summed(mode.groups[:, chosen] * self.weights, design[chosen])

    def __call__(self, b: Array, s: Array) -> Array:
        change = np.column_stack([b, s**2]) - self.mode.point
        (line, drop), (own_line, own_drop) = (
            (value + change @ gradient, (change @ curvature * change).sum(axis=1) / 2)
            for value, gradient, curvature in (self.rest, self.part)
        )
        sampled = log_likelihoods(self.model, b, s, self.sampled, self.weights)
        # Far out, the estimate's error could outgrow the quadratic and make a false mode.
        remainder = np.minimum(sampled - own_line + own_drop, 0.75 * np.abs(drop) + 1)
        exact = log_likelihoods(self.model, b, s, self.certain, np.ones(len(self.certain)))
        return exact + line - drop + remainder
