"""Latent variables on which each term depends quadratically, or through a linear predictor.

Given the other variables they are nearly normal. That Laplace approximation is a proposal, and not
an answer: a route corrects it by weights.

References
----------
Rue, Martino and Chopin (2009). Approximate Bayesian inference for latent Gaussian models by using
integrated nested Laplace approximations. JRSS B 71(2), 319-392.
"""

import copy
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.gradient import NullTypeGradError

from ...arrays import Array, Points
from ...errors import NoReferenceError
from ...graph.analysis.linearity import linear_predictor
from ...graph.evaluate.batching import BatchFunction, stabilised
from ...graph.evaluate.compilation import python_mode
from ...graph.joint_density import JointDensity, PointFunction
from ...graph.tensors import Tensor
from ...numerics.linalg.affine import Gram
from ...numerics.linalg.sparse_cholesky import summing
from ...numerics.optimize.modes import SAME_MODE, ManyModesError
from ..edges import require_no_underflow
from ..prior_draws import prior_inputs
from .base import ApproximateBlock, LogIntegral, ProposedDraws
from .quadratic import NormalAtPoints, Quadratic, QuadraticCoefficients, degrees_in, with_one

#: Newton's method usually takes six steps. From far out on an exponential link it gains only about
#: one unit of the predictor a step, for which this leaves room.
_MOST_STEPS = 60
#: The cost of all the steps together, in units of one step's count of operations. It comes from
#: timings, and is so low because that count overstates a step's time.
_STEPS_COST = 1.3
#: Newton's method ends at this gain in nats, and takes this relative loss for rounding. The route
#: takes second differences of the result, so it must be far more precise than a proposal needs.
_NEWTON_TOLERANCE = 1e-11
#: After so many steps the centre was a poor start, as it is where a large scale multiplies
#: non-centred effects. PyMC's start is then tried instead.
_SLOW_STEPS = 12
#: A step that overshoots is divided by this.
_BACKTRACKING = 4

#: The search for a second mode starts this many sds from the first: from just outside the draws'
#: usual range to far beyond it.
_START_DISTANCES = np.repeat([3, 10, 30, 100], 6)
#: It also starts at this many draws of the prior.
_PRIOR_STARTS = 24
#: And it moves single elements to such draws, since one group may have a second mode of its own.
#: Each is moved a few times, within a range for the total that keeps the search to about a second.
_MOVES_PER_ELEMENT = 4
_MOVES = 16, 128
#: From far out, one run of Newton's method may stop short of the mode, so it is run this often.
_NEWTON_RUNS = 4
#: A second mode matters unless it is so many nats lower, and so many lighter. Both are asked,
#: because a slab is far lower than its spike and as heavy.
_NEGLIGIBLE_HEIGHT = 20
_NEGLIGIBLE_LOG_MASS = 10

#: The sds at which a predictor's tails are looked at. Half a million draws hold about one beyond
#: the first.
_FAR_STEPS = np.geomspace(4.75, 100, 30)
#: The work that this may take for one predictor, about a second, and the least and most of its
#: elements that are looked at.
_TAIL_OPERATIONS = 3e8
_TAIL_ELEMENTS = 16, 2048


class LaplaceBlock(ApproximateBlock):
    """`predictors` has the linear predictor of each term that is not quadratic."""

    #: Two antithetic pairs, which share the cost of finding the mode.
    draws_per_point = 4

    def __init__(
        self, density: JointDensity, names: Sequence[str], predictors: Mapping[str, Tensor]
    ) -> None:
        super().__init__(density, names)
        self._predictors = predictors

    @classmethod
    def detect(cls, density: JointDensity, name: str) -> Self | None:
        return None if density.model.discrete_value_vars else cls(density, [], {}).extended(name)

    def extended(self, name: str) -> Self | None:
        density = self.density
        # A draw that leaves a uniform prior's range only gets a weight of zero.
        is_uniform = isinstance(density.model[name].owner.op, pm.Uniform)
        if density.transform(name) is not None and not is_uniform:
            return None
        names = [*self.names, name]
        degree = degrees_in(density, names)
        predictors = {}
        for term in density.terms_of(names):
            if degree.get(density.terms[term], 0) > 2:
                predictor = linear_predictor(density.terms[term], degree)
                if predictor is None:
                    return None
                predictors[term] = predictor
        return type(self)(density, names, predictors)

    @cached_property
    def _quadratic(self) -> "_ExpansionAtMode":
        return _ExpansionAtMode(self.density, self.names, self._predictors)

    @property
    def label(self) -> str:
        return "a Laplace proposal"

    @property
    def scaled_by(self) -> tuple[str, ...]:
        priors = [self.density.terms[name] for name in self.names]
        return self.density.names_in([*self._predictors.values(), *priors])

    @property
    def cost(self) -> float:
        return self._quadratic.cost

    def log_integral(self, points: Points, count: int) -> LogIntegral:
        return self._quadratic.log_integral(points, count)

    def centred_at(self, point: Points) -> Self:
        result = copy.copy(self)
        result._quadratic = self._quadratic.centred_at(point)
        return result

    def propose(self, points: Points, count: int, rng: np.random.Generator) -> ProposedDraws:
        size = self._quadratic.size
        x = np.empty((size, count, self.draws_per_point))
        log_density = np.empty((count, self.draws_per_point))
        rounding = np.empty(count)
        for rows, normal in self._quadratic.in_passes(points, count):
            self.density.fold.reserve(normal.mode.size)
            rounding[rows] = normal.rounding
            for k in range(0, self.draws_per_point, 2):
                z = rng.standard_normal(normal.mode.shape)
                offset = normal.factors.unwhiten(z)
                x[:, rows, k] = normal.mode + offset
                x[:, rows, k + 1] = normal.mode - offset
                logpdf = normal.logpdf_at_mode - (z**2).sum(axis=0) / 2
                log_density[rows, k : k + 2] = logpdf[:, None]
        inputs = self._quadratic.inputs_at(np.nan_to_num(x.reshape(size, -1)))
        return ProposedDraws(inputs, log_density, rounding)

    def unseen_error(
        self, points: Sequence[Points], joint: PointFunction, rng: np.random.Generator
    ) -> float:
        self._require_no_underflow(points[0], joint)
        prior_starts = self._prior_starts()
        if any(self._has_second_mode(point, prior_starts, rng) for point in points):
            raise ManyModesError(
                f"Given the other variables, {self.density.listed(self.names)} have more than one "
                "mode, which a Laplace approximation cannot cover."
            )
        grams = self._quadratic.outputs.values()
        return max((self._tail_error(gram, points[0], joint, rng) for gram in grams), default=0.0)

    def _require_no_underflow(self, point: Points, joint: PointFunction) -> None:
        """Refuse if the `joint` density underflows near the latent variables' mode at one point."""
        quadratic = self._quadratic
        normal = quadratic.normal_at(point, 1)

        def inputs_at(z: Array) -> Points:
            offsets = np.hstack([normal.factors.unwhiten(row[:, None]) for row in z])
            return _repeated(point, len(z)) | quadratic.inputs_at(normal.mode + offsets)

        def log_density(z: Array) -> Array:
            return joint(inputs_at(z))[0]

        require_no_underflow(self.density, log_density, inputs_at, quadratic.size)

    @np.errstate(all="ignore")
    def _tail_error(
        self, predictor: Gram, point: Points, joint: PointFunction, rng: np.random.Generator
    ) -> float:
        """How far, in sds, mass beyond the reach of normal draws would move a predictor's mean.

        For an element aᵀx of the predictor, the line x(t) = mode + t Q⁻¹a / √(aᵀQ⁻¹a) moves it by t
        sds. The result is the largest ∫ |t| p(x(t)) dt / (√(2π) p(mode)) over the far t.
        """
        quadratic = self._quadratic
        steps = np.concatenate([[0], _FAR_STEPS, -_FAR_STEPS])
        widths = np.concatenate([[0], np.gradient(_FAR_STEPS), np.gradient(_FAR_STEPS)])
        affordable = _TAIL_OPERATIONS / (len(steps) * joint.cost + self.cost)
        elements = rng.permutation(predictor.left.size)[: int(np.clip(affordable, *_TAIL_ELEMENTS))]
        points = _repeated(point, len(elements))
        errors = [np.zeros(1)]
        for rows, normal in quadratic.in_passes(points, len(elements)):
            chosen = 1.0 * (np.arange(predictor.left.size)[:, None] == elements[rows])
            slopes = predictor.left.gradient(normal.scales, chosen, quadratic.size + 1)[1:]
            directions = normal.factors.solve(slopes)
            directions /= np.sqrt((slopes * directions).sum(axis=0))
            others = {name: values[rows] for name, values in points.items()}
            lines = (others | quadratic.inputs_at(normal.mode + t * directions) for t in steps)
            logps = np.array([joint(inputs)[0] for inputs in lines])
            ratios = np.exp(np.where(np.isfinite(logps), logps, -np.inf) - logps[0])
            errors.append((np.abs(steps) * widths) @ ratios / np.sqrt(2 * np.pi))
            self.density.fold.reserve(directions.size)
        return float(np.nanmax(np.concatenate(errors)))

    def _prior_starts(self) -> Array:
        """`(element, draw)` draws of the prior, as offsets from the centre."""
        draws = prior_inputs(self.density, self.names, _PRIOR_STARTS)
        columns = []
        for name in self.names:
            values = draws.get(name, self.density.start(name)[None])
            columns.append(np.resize(values, (_PRIOR_STARTS, values[0].size)))
        return np.nan_to_num(np.hstack(columns) - self._quadratic.centre).T

    @np.errstate(all="ignore")
    def _has_second_mode(self, point: Points, prior: Array, rng: np.random.Generator) -> bool:
        """Start about the mode, at the prior's draws, and with one element moved to such a draw."""
        quadratic = self._quadratic
        size = quadratic.size
        about = len(_START_DISTANCES)
        moves = int(np.clip(_MOVES_PER_ELEMENT * size, *_MOVES))
        count = about + _PRIOR_STARTS + moves
        points = _repeated(point, count)
        first = quadratic.normal_at(points, count)

        z = np.zeros((size, count))
        z[:, :about] = _START_DISTANCES * rng.standard_normal((size, about))
        starts = first.mode + first.factors.unwhiten(z)
        from_prior = slice(about, -moves)
        starts[:, from_prior] = prior
        moved = np.resize(rng.permutation(size), moves)
        starts[moved, np.arange(-moves, 0)] = prior[moved, rng.integers(_PRIOR_STARTS, size=moves)]

        for _ in range(_NEWTON_RUNS):
            self.density.fold.reserve(starts.size)
            ends = quadratic.normal_at(points, count, starts)
            is_apart = np.abs(first.factors.whiten(ends.mode - first.mode)).max(axis=0) > SAME_MODE
            if not is_apart.any():
                return False
            is_at_rest = np.isclose(ends.mode, starts).all(axis=0) & np.isfinite(ends.log_integral)
            starts = ends.mode
        is_high = ends.log_peak > first.log_peak - _NEGLIGIBLE_HEIGHT
        is_heavy = ends.log_integral > first.log_integral - _NEGLIGIBLE_LOG_MASS
        # If most of the prior leads to other modes, however low, a higher one may be among them.
        most_lead_elsewhere = (is_apart & is_at_rest)[from_prior].mean() > 1 / 2
        return bool(most_lead_elsewhere or np.any(is_apart & (is_high | is_heavy)))


class _ExpansionAtMode(Quadratic):
    """The quadratic terms, plus the others' second-order expansion at the mode of them all.

    Its `outputs` are the linear predictors.
    """

    def __init__(
        self, density: JointDensity, names: Sequence[str], predictors: Mapping[str, Tensor]
    ) -> None:
        self._others, self._derivatives = _derivatives(density, predictors)
        quadratic_terms = [term for term in density.terms_of(names) if term not in predictors]
        super().__init__(density, names, quadratic_terms, predictors)

    def _centre_on(self, centre: Array) -> None:
        super()._centre_on(centre)
        self._start = np.concatenate([self.density.start(k).ravel() for k in self.names]) - centre
        # For products Q x: each entry's place, row and column, on both sides of the diagonal.
        rows, columns = np.divmod(self.pattern.keys, self.size)
        mirrored = np.flatnonzero(rows != columns)
        self._places = np.append(np.arange(len(rows)), mirrored)
        self._sum_by_row = summing(np.append(rows, columns[mirrored]), self.size)
        self._columns = np.append(columns, rows[mirrored])

    @property
    def cost(self) -> float:
        of_predictors = sum(gram.cost for gram in self.outputs.values())
        one_step = self._derivatives.cost + of_predictors + 2 * self.pattern.cost
        return super().cost + _STEPS_COST * one_step

    @np.errstate(all="ignore")
    def normal_at(self, points: Points, count: int, start: Array | None = None) -> NormalAtPoints:
        """Damped Newton's method, from the centre or from `start`, at every point at once."""
        coefficients = self.coefficients(points, count)
        x = np.zeros((self.size, count)) if start is None else start.copy()
        step = np.zeros_like(x)
        precision = np.full_like(coefficients.precision, np.nan)
        best = np.full(count, -np.inf)
        active = np.arange(count)
        for number in range(_MOST_STEPS):
            if start is None and number in (1, _SLOW_STEPS):
                doubtful = np.flatnonzero(~np.isfinite(best)) if number == 1 else active
                restarted = self._lower_than_at_start(points, coefficients, doubtful, best)
                step[:, restarted] = self._start[:, None] - x[:, restarted]
                active = np.union1d(active, restarted)
            if not len(active):
                break
            trial = x[:, active] + step[:, active]
            logp, gradient, curvature = self._expansion(trial, points, coefficients, active)
            is_better = logp >= best[active] - _NEWTON_TOLERANCE * np.abs(logp)
            is_better &= np.isfinite(logp)
            step[:, active[~is_better]] /= _BACKTRACKING

            moved = active[is_better]
            gradient = gradient[:, is_better]
            x[:, moved] = trial[:, is_better]
            best[moved] = logp[is_better]
            precision[:, moved] = curvature[:, is_better]
            step[:, moved] = self.pattern.factorise(precision[:, moved]).solve(gradient)

            goes_on = np.isfinite(best[active])
            goes_on[is_better] = (step[:, moved] * gradient).sum(axis=0) > _NEWTON_TOLERANCE
            active = active[goes_on]
        factors = self.pattern.factorise(precision)
        log_peak = best + coefficients.constants.sum(axis=0)
        rounding = self.rounding(precision, factors, x, coefficients.constants)
        return NormalAtPoints(coefficients.scales, x, factors, log_peak, rounding)

    def _lower_than_at_start(
        self, points: Points, coefficients: QuadraticCoefficients, chosen: Array, best: Array
    ) -> Array:
        """Those of the chosen points whose `best` log density is below that at PyMC's start."""
        if not len(chosen):
            return chosen
        x = np.repeat(self._start[:, None], len(chosen), axis=1)
        logp, _, _ = self._expansion(x, points, coefficients, chosen)
        return chosen[logp > best[chosen]]

    def _expansion(
        self, x: Array, points: Points, coefficients: QuadraticCoefficients, active: Array
    ) -> tuple[Array, Array, Array]:
        """For the `active` points: the log density at x, its gradient, and its negative Hessian."""
        scales = coefficients.scales[:, active]
        precision = coefficients.precision[:, active]
        linear = coefficients.linear[:, active]
        grams = list(self.outputs.values())
        others = [points[name][active] for name in self._others]
        predictors = [gram.left(scales, with_one(x)).T for gram in grams]
        logp, *derivatives = self._derivatives([*others, *predictors], len(active))

        precision_times_x = self._sum_by_row @ (precision[self._places] * x[self._columns])
        logp = logp + (x * (linear - precision_times_x / 2)).sum(axis=0)
        gradient = linear - precision_times_x
        for gram, first, second in zip(grams, derivatives[::2], derivatives[1::2], strict=True):
            gradient += gram.left.gradient(scales, first.T, self.size + 1)[1:]
            # Only the concave parts count, so that the matrix stays positive definite.
            halves = gram(scales, np.fmin(second.T, 0) / 2)
            precision = precision + (self.collectors[gram] @ halves)[: len(precision)]
        return logp, gradient, precision


@python_mode()
def _derivatives(
    density: JointDensity, predictors: Mapping[str, Tensor]
) -> tuple[tuple[str, ...], BatchFunction]:
    """The other variables that the terms use, and a function of those and of each flat predictor.

    It gives the total of the terms, then each term's first and second derivatives. Those are right
    if every element of a predictor acts alone, as in a generalised linear model.
    """
    fold = density.fold
    flat_predictors = []
    totals = []
    derivatives = []
    for term, graph in predictors.items():
        example = np.ravel(fold.example(graph))
        flat = pt.tensor(dtype="float64", shape=example.shape)
        fold.examples[flat] = example
        flat_predictors.append(flat)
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
    inputs = [*(density.inputs[name] for name in others), *flat_predictors]
    return others, fold.function(inputs, [sum(totals, np.float64(0)), *derivatives])


def _repeated(point: Points, count: int) -> dict[str, Array]:
    return {name: np.repeat(values, count, axis=0) for name, values in point.items()}
