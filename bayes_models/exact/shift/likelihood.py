"""The log-likelihood of class proportions, Σᵢ log(rᵢ · θ), at a cost that does not grow with n.

About a centre c, each item adds log(1 + aᵢ · (θ − c)). With many items the posterior is narrow
and nearly all these terms are small, so their Taylor series are summed once, over the items, into
one polynomial. The few items whose terms are not small are evaluated as they are.
"""

import numpy as np
from scipy import special

from ...arrays import Array, slices
from .monte_carlo import Items

#: The degree of the Taylor series, and the largest term that is left to it. Together they leave a
#: remainder of 0.2²¹ / 21 = 1e-16 for an item.
_ORDER = 20
_SMALL = 0.2
#: Up to this many items, the plain sum has about as few terms as the polynomial, which has 231.
_FEW = 256
#: The fewest items evaluated as they are, if any are. Each further level doubles their number.
_FIRST_CUT = 32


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
        self.gradient = slopes.sum(axis=0)
        self.curvature = slopes.T @ slopes

        self.whiten, loadings = _whitened(rows)
        reach = np.linalg.norm(loadings, axis=1)
        order = np.argsort(-reach)
        self.rows = rows[order]
        self.cuts = _cuts(len(rows))
        # An item's term is at most its reach times the length of the whitened step.
        self.radii = np.append(_SMALL / np.maximum(reach[order[self.cuts[:-1]]], 1e-300), np.inf)
        parts = [_series(loadings[part]) for part in np.split(order, self.cuts)[1:]]
        self.series = np.cumsum(parts[::-1], axis=0)[::-1]

    def __call__(self, proportions: Array) -> Array:
        steps = (proportions - self.centre) @ self.whiten
        levels = np.searchsorted(self.radii, np.nan_to_num(np.linalg.norm(steps, axis=1)))
        total = np.empty(len(proportions))
        for level in np.unique(levels):
            at = np.flatnonzero(levels == level)
            for block in slices(len(at), 2**9):
                total[at[block]] = self._at_level(level, proportions[at[block]], steps[at[block]])
        return total

    @np.errstate(divide="ignore")
    def _at_level(self, level: int, proportions: Array, steps: Array) -> Array:
        total = np.zeros(len(proportions))
        rows = self.rows[: self.cuts[level]]
        if len(rows) < len(self.rows):
            first, second = (np.vander(step, _ORDER + 1, increasing=True) for step in steps.T)
            total += np.sum(first @ self.series[level] * second, axis=1)
        for block in slices(len(rows), 2**16 // len(proportions)):
            total += np.log(proportions @ rows[block].T).sum(axis=1)
        return total


def _whitened(rows: Array) -> tuple[Array, Array]:
    """Two coordinates in which the curvature is at most the identity. Two classes use only one.

    Returns the matrix that maps θ − centre to those coordinates, and each item's loadings on them.
    """
    classes = rows.shape[1]
    free = rows[:, :-1] - rows[:, -1:]
    root = np.linalg.cholesky(free.T @ free + np.eye(classes - 1))
    whiten = np.zeros((classes, 2))
    whiten[:-1, : len(root)] = root
    loadings = np.zeros((len(rows), 2))
    loadings[:, : len(root)] = np.linalg.solve(root, free.T).T
    return whiten, loadings


def _cuts(count: int) -> list[int]:
    """For each level, how many of the items are evaluated as they are. At the last, all are."""
    if count <= _FEW:
        return [count]
    cuts = [0, _FIRST_CUT]
    while 2 * cuts[-1] < count:
        cuts.append(2 * cuts[-1])
    return [*cuts, count]


def _series(loadings: Array) -> Array:
    """The coefficients of u^j v^k in Σᵢ log(1 + aᵢ u + bᵢ v), for rows (aᵢ, bᵢ).

    With n = j + k, that is (−1)ⁿ⁺¹ / n · C(n, j) · Σᵢ aᵢ^j bᵢ^k.
    """
    moments = np.zeros((_ORDER + 1, _ORDER + 1))
    for block in slices(len(loadings)):
        a, b = loadings[block].T
        moments += np.vander(a, _ORDER + 1, True).T @ np.vander(b, _ORDER + 1, True)
    j, k = np.indices(moments.shape)
    degree = j + k
    signed = -((-1.0) ** degree) * special.comb(degree, j) / np.maximum(degree, 1)
    return np.where((degree >= 1) & (degree <= _ORDER), signed * moments, 0)
