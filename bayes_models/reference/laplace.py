"""The Laplace approximation to latent variables, given the others: a proposal, not an answer.

References
----------
Rue, Martino and Chopin (2009). Approximate Bayesian inference for latent Gaussian models by using
integrated nested Laplace approximations. JRSS B 71(2), 319-392.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import NullTypeGradError

from ..arrays import Array, Points
from ..errors import NoReferenceError
from ..graph.evaluate.batching import stabilised
from ..graph.evaluate.compilation import python_mode
from ..graph.joint_density import JointDensity, PointFunction
from ..numerics.linalg.sparse_cholesky import summing
from ..numerics.optimize.modes import ManyModesError
from .coordinates import prior_inputs
from .edges import require_no_underflow
from .gaussian_block import Conditioned, GaussianBlock, with_one
from .structure import Structure

_MOST_STEPS = 60
#: The cost of the usual six steps, as measured, in units of one step's count of operations.
_STEPS_COST = 1.3

#: The search for a second mode starts this many sds from the first, at so many draws of the prior,
#: and with single elements moved to such draws: a few times each, and between so many in all.
_REACHES = np.repeat([3, 10, 30, 100], 6)
_PRIOR_STARTS = 24
_MOVES_PER_ELEMENT = 4
_MOVES = 16, 128
_NEWTON_RUNS = 4
#: A mode this many sds from the first is another. It matters unless it is so many nats lower, and
#: so many lighter: a slab is far lower than its spike, and as heavy.
_SAME_MODE = 2
_NEGLIGIBLE_HEIGHT = 20
_NEGLIGIBLE_MASS = 10

#: The sds at which a predictor's tails are looked at. Half a million draws hold about one beyond
#: the first.
_FAR_STEPS = np.geomspace(4.75, 100, 30)
#: The work that this may take for one predictor, and the least and most of its elements.
_TAIL_OPERATIONS = 3e8
_TAIL_ELEMENTS = 16, 2048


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
            # A step that overshoots is cut to a quarter.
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

    def require_no_underflow(self, point: Points, joint: PointFunction) -> None:
        """Refuse if the `joint` density underflows near the latent variables' mode at one point."""
        given = self.conditioned(point, 1)

        def inputs_at(z: Array) -> Points:
            offsets = np.hstack([given.factors.unwhiten(row[:, None]) for row in z])
            others = {name: np.repeat(values, len(z), axis=0) for name, values in point.items()}
            return others | self.inputs_at(given.mode + offsets)

        require_no_underflow(self.density, lambda z: joint(inputs_at(z))[0], inputs_at, self.size)

    @np.errstate(all="ignore")
    def error_from_tails(
        self, point: Points, joint: PointFunction, rng: np.random.Generator
    ) -> float:
        """How far, in sds, mass beyond the reach of normal draws would move a predictor's mean.

        For an element aᵀx of a predictor, the line x(t) = mode + t Q⁻¹a / √(aᵀQ⁻¹a) moves it by t
        sds. The result is the largest ∫ |t| p(x(t)) dt / (√(2π) p(mode)) over the far t.
        """
        steps = np.concatenate([[0], _FAR_STEPS, -_FAR_STEPS])
        widths = np.concatenate([[0], *[np.gradient(_FAR_STEPS)] * 2])
        affordable = _TAIL_OPERATIONS / (len(steps) * joint.cost + self.cost)
        most = int(np.clip(affordable, *_TAIL_ELEMENTS))
        errors = []
        for gram in self.predictors.values():
            elements = rng.permutation(gram.left.size)[:most]
            points = {name: np.repeat(x, len(elements), axis=0) for name, x in point.items()}
            for rows, given in self.chunks(points, len(elements)):
                chosen = 1.0 * (np.arange(gram.left.size)[:, None] == elements[rows])
                slopes = gram.left.gradient(given.scales, chosen, self.size + 1)[1:]
                directions = given.factors.solve(slopes)
                directions /= np.sqrt((slopes * directions).sum(axis=0))
                others = {name: values[rows] for name, values in points.items()}
                logps = np.array(
                    [joint(others | self.inputs_at(given.mode + t * directions))[0] for t in steps]
                )
                ratios = np.exp(np.where(np.isfinite(logps), logps, -np.inf) - logps[0])
                errors.append((np.abs(steps) * widths) @ ratios / np.sqrt(2 * np.pi))
                self.density.fold.reserve(directions.size)
        return float(np.nanmax(np.concatenate([[0], *errors])))

    def require_one_mode(self, points: Sequence[Points], rng: np.random.Generator) -> None:
        """Refuse if, at any of these single points, Newton's method finds a second mode."""
        draws = prior_inputs(self.density, self.names, _PRIOR_STARTS)
        parts = [draws.get(name, self.density.start(name)[None]) for name in self.names]
        rows = [
            np.resize(part.reshape(len(part), -1), (_PRIOR_STARTS, part[0].size)) for part in parts
        ]
        prior = np.nan_to_num(np.hstack(rows) - self.centre).T
        if any(self._has_second_mode(point, prior, rng) for point in points):
            raise ManyModesError(
                f"Given the other variables, {self.density.listed(self.names)} have more than one "
                "mode, which a Laplace approximation cannot cover."
            )

    @np.errstate(all="ignore")
    def _has_second_mode(self, point: Points, prior: Array, rng: np.random.Generator) -> bool:
        """Start about the mode, at the prior's draws, and with one element moved to such a draw."""
        moves = int(np.clip(_MOVES_PER_ELEMENT * self.size, *_MOVES))
        count = len(_REACHES) + _PRIOR_STARTS + moves
        points = {name: np.repeat(values, count, axis=0) for name, values in point.items()}
        usual = self.conditioned(points, count)
        normal = np.zeros((self.size, count))
        normal[:, : len(_REACHES)] = _REACHES * rng.standard_normal((self.size, len(_REACHES)))
        starts = usual.mode + usual.factors.unwhiten(normal)
        starts[:, len(_REACHES) : -moves] = prior
        moved = np.resize(rng.permutation(self.size), moves)
        starts[moved, np.arange(-moves, 0)] = prior[moved, rng.integers(_PRIOR_STARTS, size=moves)]
        # From far out, one run of Newton's method may stop short of the mode.
        for _ in range(_NEWTON_RUNS):
            self.density.fold.reserve(starts.size)
            found = self.conditioned(points, count, starts)
            apart = np.abs(usual.factors.whiten(found.mode - usual.mode)).max(axis=0) > _SAME_MODE
            if not apart.any():
                return False
            at_rest = np.isclose(found.mode, starts).all(axis=0) & np.isfinite(found.log_integral)
            starts = found.mode
        high = found.log_peak > usual.log_peak - _NEGLIGIBLE_HEIGHT
        heavy = found.log_integral > usual.log_integral - _NEGLIGIBLE_MASS
        # If most of the prior leads to other modes, however low, a higher one may be among them.
        astray = (apart & at_rest)[len(_REACHES) : -moves].mean() > 1 / 2
        return bool(astray or np.any(apart & (high | heavy)))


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
