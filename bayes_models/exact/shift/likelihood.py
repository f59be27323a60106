"""The log-likelihood of class proportions, Σᵢ log(rᵢ · θ), at a cost that does not grow with n.

About a centre c, each item adds log(1 + aᵢ · (θ − c)). With many items the posterior is narrow
and nearly all these terms are small, so their Taylor series are summed once, over the items, into
one polynomial. The few items whose terms are not small are evaluated as they are.
"""

import numpy as np
from scipy import special

from ...arrays import Array, blocks
from .monte_carlo import Items

# A term below _SMALL leaves a remainder under 2e-16 after _ORDER powers.
_ORDER = 20
_SMALL = 0.2
_FEW = 256


class SeriesLikelihood:
    """The log-likelihood of two or three proportions, less its value at `centre`.

    `rows` are scaled so that `rows @ centre` is one, and sorted by how far they can move it.
    `series[j]` sums the items from `cuts[j]` on, and holds within `radii[j]` of the centre.
    """

    def __init__(self, ratios: Array, alpha: Array) -> None:
        """Expand the likelihood of items with these ratios about the posterior's mode."""
        self.centre = Items(ratios).peak(alpha)[0]
        mixed = ratios @ self.centre
        self.log_at_centre = float(np.log(mixed).sum())
        rows = ratios / mixed[:, None]
        slopes = rows - 1
        self.gradient, self.curvature = slopes.sum(axis=0), slopes.T @ slopes

        # Coordinates in which the curvature is at most the identity; two classes use only one.
        free = rows[:, :-1] - rows[:, -1:]
        root = np.linalg.cholesky(free.T @ free + np.eye(len(alpha) - 1))
        self.whiten, loadings = np.zeros((len(alpha), 2)), np.zeros((len(rows), 2))
        self.whiten[:-1, : len(root)] = root
        loadings[:, : len(root)] = np.linalg.solve(root, free.T).T
        reach = np.linalg.norm(loadings, axis=1)
        order = np.argsort(-reach)

        cuts = [len(rows)]
        if len(rows) > _FEW:
            cuts = [0, *(2**k for k in range(5, 63) if 2**k < len(rows)), len(rows)]
        parts = [_series(loadings[part]) for part in np.split(order, cuts)[1:]]
        self.rows, self.cuts = rows[order], cuts
        self.radii = np.append(_SMALL / np.maximum(reach[order[cuts[:-1]]], 1e-300), np.inf)
        self.series = np.cumsum(parts[::-1], axis=0)[::-1]

    def __call__(self, proportions: Array) -> Array:
        steps = (proportions - self.centre) @ self.whiten
        levels = np.searchsorted(self.radii, np.nan_to_num(np.linalg.norm(steps, axis=1)))
        total = np.empty(len(proportions))
        for level in np.unique(levels):
            at = np.flatnonzero(levels == level)
            for block in blocks(len(at), 2**9):
                total[at[block]] = self._at_level(level, proportions[at[block]], steps[at[block]])
        return total

    @np.errstate(divide="ignore")
    def _at_level(self, level: int, proportions: Array, steps: Array) -> Array:
        total, rows = np.zeros(len(proportions)), self.rows[: self.cuts[level]]
        if len(rows) < len(self.rows):
            first, second = (np.vander(step, _ORDER + 1, increasing=True) for step in steps.T)
            total += np.sum(first @ self.series[level] * second, axis=1)
        for block in blocks(len(rows), 2**16 // len(proportions)):
            total += np.log(proportions @ rows[block].T).sum(axis=1)
        return total


def _series(loadings: Array) -> Array:
    """The coefficients of u^j v^k in Σᵢ log(1 + aᵢ u + bᵢ v), for rows (aᵢ, bᵢ)."""
    moments = np.zeros((_ORDER + 1, _ORDER + 1))
    for block in blocks(len(loadings)):
        a, b = loadings[block].T
        moments += np.vander(a, _ORDER + 1, True).T @ np.vander(b, _ORDER + 1, True)
    j, k = np.indices(moments.shape)
    degree = j + k
    signed = -((-1.0) ** degree) * special.comb(degree, j) / np.maximum(degree, 1)
    return np.where((degree >= 1) & (degree <= _ORDER), signed * moments, 0)
