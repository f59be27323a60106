"""The Laplace approximation to latent variables, given the others: a proposal, not an answer.

References
----------
Rue, Martino and Chopin (2009). Approximate Bayesian inference for latent Gaussian models by using
integrated nested Laplace approximations. JRSS B 71(2), 319-392.
"""

from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import NullTypeGradError

from ..arrays import Array, Points
from ..errors import NoReferenceError
from ..graph.compilation import python_mode
from ..graph.evaluation import stabilised
from ..graph.joint_density import JointDensity
from ..numerics.sparse_cholesky import summing
from .gaussian_block import Conditioned, GaussianBlock, with_one
from .structure import Structure

_MOST_STEPS = 60
#: The cost of the usual six steps, as measured, in units of one step's count of operations.
_STEPS_COST = 1.3


class LaplaceBlock(GaussianBlock):
    """Finds the conditional mode by Newton's method, and takes the curvature there."""

    def __init__(self, density: JointDensity, structure: Structure) -> None:
        self._others, self._derivatives = _derivatives(density, structure)
        super().__init__(density, structure)

    def _centre_on(self, centre: Array) -> None:
        super()._centre_on(centre)
        vars(self).pop("_products", None)
        each = self._derivatives.cost + sum(gram.cost for gram in self.predictors.values())
        self.cost += _STEPS_COST * (each + 2 * self.pattern.cost)

    @np.errstate(all="ignore")
    def conditioned(self, points: Points, count: int, start: Array | None = None) -> Conditioned:
        scales, entries, linear, constants = self.coefficients(points, count)
        x = np.zeros((self.size, count)) if start is None else start.copy()
        step, precision = np.zeros_like(x), np.full_like(entries, np.nan)
        best, active = np.full(count, -np.inf), np.arange(count)
        for _ in range(_MOST_STEPS):
            trial = x[:, active] + step[:, active]
            others = [points[name][active] for name in self._others]
            logp, gradient, curvature = self._expansion(
                trial, others, scales[:, active], entries[:, active], linear[:, active]
            )
            # A step that overshoots is halved.
            better = logp >= best[active] - 1e-11 * np.abs(logp)
            better &= np.isfinite(logp)
            step[:, active[~better]] /= 4
            moved, gradient = active[better], gradient[:, better]
            x[:, moved], best[moved] = trial[:, better], logp[better]
            precision[:, moved] = curvature[:, better]
            step[:, moved] = self.pattern.factorise(precision[:, moved]).solve(gradient)
            going = np.isfinite(best[active])
            going[better] = (step[:, moved] * gradient).sum(axis=0) > 1e-11
            if not len(active := active[going]):
                break
        factors = self.pattern.factorise(precision)
        rounding = self.rounding(precision, factors, x, constants)
        return Conditioned(scales, x, factors, best + constants.sum(axis=0), rounding)

    def _expansion(
        self, x: Array, others: list[Array], scales: Array, entries: Array, linear: Array
    ) -> tuple[Array, Array, Array]:
        """The log density at x, its gradient, and its negative Hessian's entries."""
        count, grams = x.shape[1], list(self.predictors.values())
        predictors = [gram.left(scales, with_one(x)).T for gram in grams]
        logp, *derivatives = self._derivatives([*others, *predictors], count)
        at, to_rows, columns = self._products
        pulled = to_rows @ (entries[at] * x[columns])
        logp, gradient = logp + (x * (linear - pulled / 2)).sum(axis=0), linear - pulled
        for gram, slopes, curvatures in zip(
            grams, derivatives[::2], derivatives[1::2], strict=True
        ):
            gradient += gram.left.gradient(scales, slopes.T, self.size + 1)[1:]
            # Only the concave parts count, so that the matrix stays positive definite.
            halves = gram(scales, np.fmin(curvatures.T, 0) / 2)
            entries = entries + (self.collectors[gram] @ halves)[: len(entries)]
        return logp, gradient, entries

    @cached_property
    def _products(self) -> tuple[Array, Any, Array]:
        """For Q x: the place, row and column of each entry, on both sides of the diagonal."""
        rows, columns = np.divmod(self.pattern.keys, self.size)
        off = np.flatnonzero(rows != columns)
        places = np.append(np.arange(len(rows)), off)
        return (
            places,
            summing(np.append(rows, columns[off]), self.size),
            np.append(columns, rows[off]),
        )

    def require_one_mode(self, point: Points, rng: np.random.Generator) -> None:
        """Refuse if Newton's method finds another mode that matters, from scattered starts."""
        reaches = np.repeat([0, 3, 10, 30, 100], [1, 6, 6, 6, 6])
        points = {name: np.repeat(values, len(reaches), axis=0) for name, values in point.items()}
        usual = self.conditioned(points, len(reaches))
        offsets = usual.factors.unwhiten(reaches * rng.standard_normal(usual.mode.shape))
        starts = usual.mode + offsets
        # From far out, one run of Newton's method may stop short of the mode.
        for _ in range(4):
            found = self.conditioned(points, len(reaches), starts)
            with np.errstate(invalid="ignore"):
                apart = np.abs(usual.factors.whiten(found.mode - usual.mode)).max(axis=0) > 2
                if not np.any(apart & (found.log_peak > usual.log_peak - 20)):
                    return
            starts = found.mode
        raise NoReferenceError(
            f"Given the other variables, {self.density.listed(self.names)} have more than one "
            "mode, which a Laplace approximation cannot cover."
        )


@python_mode()
def _derivatives(density: JointDensity, structure: Structure) -> tuple[tuple[str, ...], Any]:
    """The other inputs, and a function of those and of each flat linear predictor.

    It gives the total of the terms that are not quadratic, then each term's first and second
    derivatives. Those are right if every element of a predictor acts alone, as in a GLM.
    """
    fold, predictors, totals, derivatives = density.fold, [], [], []
    for term, graph in structure.predictors.items():
        example = np.ravel(fold.example(graph))
        predictors.append(flat := pt.tensor(dtype="float64", shape=example.shape))
        fold.examples[flat] = example
        total = fold.one(density.terms[term].sum(), {graph: flat.reshape(fold.shape(graph))})
        totals += stabilised([total])
        try:
            slopes = pt.grad(totals[-1], flat, disconnected_inputs="ignore")
            derivatives += [slopes, pt.grad(slopes.sum(), flat, disconnected_inputs="ignore")]
        except (NullTypeGradError, NotImplementedError) as error:
            raise NoReferenceError(
                f"The log density of {term} has no second derivative."
            ) from error
    others = density.names_in(totals)
    inputs = [*(density.inputs[name] for name in others), *predictors]
    return others, fold.function(inputs, [sum(totals), *derivatives])
