"""The Fisher information of a one-parameter PyMC likelihood, by automatic differentiation.

It is the mean of the squared score. A value is given only if the same sum or integral also finds
a total probability of one and a mean score of zero, so nodes that miss some mass cannot pass.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pymc.pytensorf import rewrite_pregrad
from pytensor.compile import SharedVariable
from pytensor.graph.replace import graph_replace
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import ancestors
from scipy.special import erfc

from ...arrays import Array, Function
from ...errors import InputError
from ...graph.evaluate.batching import vectorised_function, without_parameter_errors
from ...graph.tensors import Tensor, is_float
from ...numerics.quadrature.adaptive import integrate
from ...private_apis.pymc import default_transform
from ...private_apis.pytensor import inlined_inner_graphs

#: Each observation needs its own sums or integrals at every value of the parameter.
MOST_OBSERVATIONS = 100

# A result is accepted within these tolerances, which leave it about seven digits.
#: For the total probability.
_MASS_TOLERANCE = 1e-8
#: For the mean score as a fraction of its sd, and for the relative error of the information.
_SCORE_TOLERANCE = 1e-7
#: The square of a smaller score is about to underflow, so its sd is no guide.
_SMALLEST_SCORE = 1e-150

# A miss is blamed on the likelihood only if it is far beyond those tolerances, and beyond rounding.
#: For the total probability.
_CLEAR_MASS_MISS = 1e-5
#: For the mean score as a fraction of its sd.
_CLEAR_SCORE_MISS = 1e-3
#: A miss must also be this many times the quadrature's error, which is only an estimate.
_ERROR_MARGIN = 1e4
#: What rounding may leave, as a fraction of the observations' spread or of the score's unit, 1/θ.
_ROUNDING = 1e-9
#: With more of the probability missing, the nodes have not found the distribution at all.
_MOST_MISSING_MASS = 0.5

#: Integrals are over t, for observations at centre + spread · sinh(t). These edges of the first
#: panels are close together in the bulk, and reach 6e25 spreads for the sake of heavy tails.
_POSITIVE_EDGES = np.array([0.75, 1.5, 2.5, 3.5, 5, 7, 10, 16, 30, 60])
_EDGES = np.concatenate([-_POSITIVE_EDGES[::-1], [0.0], _POSITIVE_EDGES])
#: The relative error that is asked of each integral, well inside `_MASS_TOLERANCE`.
_QUADRATURE_TOLERANCE = 1e-11

#: Counts with a smaller spread are summed about their centre. With a larger one, the terms are
#: smooth enough to be integrated, except near zero, so the sum is taken there.
_SMOOTH_SPREAD = 8
#: The sum hands over to the integral this far from its middle, which is 16 such spreads.
_HANDOVER = 130
#: It does so over about this many counts, so gradually that the integrand stays smooth.
_HANDOVER_WIDTH = 10
#: The counts that are summed. Seven widths past the handover, their weight is below 1e-22.
_OFFSETS = np.arange(-200, 201)
#: If the sum leaves a smaller share than this, which is near rounding, no integral is needed.
_NEGLIGIBLE_SHARE = 1e-13

#: Draws that locate the observations. A rough guess is enough, since the quadrature adapts.
_LOCATING_DRAWS = 200
#: For a normal distribution these are the mean, and one sd to either side.
_LOCATING_QUANTILES = (0.16, 0.5, 0.84)

#: A function of m values of the parameter, and of a `(node, m, *shape)` array of observations.
_AtNodes = Callable[[Array, Array], list[Array]]


class FisherInformation:
    """Maps an array of parameter values to their information.

    It is NaN where double precision cannot find it, and infinite where it does not exist.
    Its graphs are meant to be built and run in NumPy, under `python_mode`.

    Below, "moments" are those of the score to the powers 0, 1 and 2, along a first axis. They
    should be 1, 0 and the information.
    """

    def __init__(self, likelihood: Callable[[Tensor], Tensor]) -> None:
        self._theta = pt.dscalar("theta")
        self._rv = _checked(likelihood, self._theta)
        self._discrete = not is_float(self._rv)
        # Any value of the parameter gives the shape.
        self._shape = tuple(self._rv.shape.eval({self._theta: 0.5}, on_unused_input="ignore"))
        if np.prod(self._shape) > MOST_OBSERVATIONS:
            raise InputError(
                f"`likelihood` has {np.prod(self._shape)} observations, and the limit is "
                f"{MOST_OBSERVATIONS}. Observations with one distribution need only one of them."
            )
        self._transform = None if self._discrete else default_transform(self._rv)

    @np.errstate(all="ignore")
    def __call__(self, theta: Array) -> Array:
        centre, spread = np.stack([self._locate(value) for value in theta], axis=1)
        find_moments = self._sums if self._discrete else self._integrals
        moments, errors = find_moments(theta, centre, spread)
        mass, _, mean_square = moments
        is_resolved = np.spacing(np.abs(centre)) < _ROUNDING * spread
        thetas = theta.reshape(-1, *[1] * len(self._shape))
        is_irregular = is_resolved & _clearly_misses(moments, errors, thetas)
        each = np.select(
            [_is_accurate(moments, errors), is_irregular], [mean_square / mass, np.inf], np.nan
        )
        return each.reshape(len(theta), -1).sum(axis=1)

    def _integrals(
        self, theta: Array, centre: Array, spread: Array, weight: Function = np.ones_like
    ) -> tuple[Array, Array]:
        """The moments and their errors, by integrals over the observations' unbounded scale."""

        def integrands(t: Array) -> Array:
            u = centre + spread * np.sinh(t)
            x, log_det_jacobian = self._backward(theta, u.reshape(-1, *centre.shape))
            log_density, score = self._at_reals(theta, x)
            terms = _moment_terms(log_density + log_det_jacobian, score).reshape(3, *t.shape)
            # Each power has nodes of its own, along the second axis of t.
            own_terms = np.stack([terms[power, :, power] for power in range(3)], axis=1)
            return own_terms * weight(u) * spread * np.cosh(t)

        edges = np.multiply.outer(_EDGES, np.ones((3, *centre.shape)))
        integral = integrate(integrands, edges, tolerance=_QUADRATURE_TOLERANCE)
        return integral.value, integral.error

    def _sums(self, theta: Array, centre: Array, spread: Array) -> tuple[Array, Array]:
        """The moments and their errors for counts, as Σ f(x) w(x) + ∫ f(x) (1 − w(x)) dx.

        The weight w falls smoothly from 1 to 0 away from the middle of the sum. Out there the terms
        are smooth, so that their sum equals their integral.
        """
        middle = np.where(spread < _SMOOTH_SPREAD, np.round(centre), 0)
        counts = np.add.outer(_OFFSETS, middle)

        def past_handover(x: Array) -> Array:
            return (np.abs(x - middle) - _HANDOVER) / _HANDOVER_WIDTH

        def integral_weight(x: Array) -> Array:
            return erfc(-past_handover(x)) / 2

        terms = _moment_terms(*self._at_counts(theta, counts.astype("int64")))
        near = np.sum(terms * (erfc(past_handover(counts)) / 2), axis=1)
        beyond = np.sum(np.abs(terms) * integral_weight(counts), axis=1)
        has_all_mass = np.abs(near[0] - 1) < _NEGLIGIBLE_SHARE
        if np.all(has_all_mass & (beyond[2] <= _NEGLIGIBLE_SHARE * near[2])):
            return near, np.zeros_like(near)
        try:
            far, errors = self._integrals(theta, centre, spread, integral_weight)
        except (IndexError, TypeError):
            # This distribution indexes by its value, so it has no density between the counts.
            return near, beyond
        return near + far, errors

    def _locate(self, theta: float) -> Array:
        """A guess at each observation's centre and spread, on its unbounded scale."""
        centre = np.zeros(self._shape)
        spread = np.ones(self._shape)
        # NumPy's generators refuse extreme parameters, and the default guess then stands.
        with suppress(ValueError, NotImplementedError, OverflowError):
            low, middle, high = np.quantile(self._draw(theta), _LOCATING_QUANTILES, axis=0)
            usable = np.isfinite(high - low)
            centre = np.where(usable, middle, centre)
            least = 1 if self._discrete else np.spacing(np.abs(middle))
            spread = np.where(usable, np.maximum((high - low) / 2, least), spread)
        return np.stack([centre, spread])

    @cached_property
    def _draw(self) -> Callable[[float], Array]:
        draws = change_dist_size(self._rv, (_LOCATING_DRAWS,), expand=True)
        if self._transform is not None:
            draws = self._transform.forward(draws, *self._rv.owner.inputs)
        return pm.pytensorf.compile([self._theta], draws, random_seed=0, on_unused_input="ignore")

    @cached_property
    def _backward(self) -> _AtNodes:
        """From the unbounded scale to the observations, and the log-Jacobian of that map."""
        if self._transform is None:
            return lambda theta, u: [u, np.zeros(())]
        u = pt.tensor(dtype="float64", shape=self._shape)
        inputs = self._rv.owner.inputs
        log_det_jacobian = self._transform.log_jac_det(u, *inputs)
        return self._at_nodes(u, [self._transform.backward(u, *inputs), log_det_jacobian])

    @cached_property
    def _at_reals(self) -> _AtNodes:
        return self._log_density_and_score("float64")

    @cached_property
    def _at_counts(self) -> _AtNodes:
        return self._log_density_and_score("int64")

    def _log_density_and_score(self, dtype: str) -> _AtNodes:
        x = pt.tensor(dtype=dtype, shape=self._shape)
        # PyMC 5 no longer recognises log(1 − sigmoid) once a graph is canonical.
        stable = rewrite_graph(pm.logp(self._rv, x), include=("stabilize",))
        log_density = rewrite_pregrad(_ready_to_vectorise(stable))
        # The gradient of a weighted sum is linear in the weights, with each score as a slope.
        weights = log_density.type()
        total = pytensor.grad(
            (weights * log_density).sum(), self._theta, disconnected_inputs="ignore"
        )
        score = pytensor.grad(total, weights, disconnected_inputs="ignore")
        score = graph_replace(score, {weights: pt.ones_like(log_density)}, strict=False)
        return self._at_nodes(x, [log_density, _ready_to_vectorise(score)])

    def _at_nodes(self, x: Tensor, outputs: list[Tensor]) -> _AtNodes:
        nodes = pt.tensor(dtype=x.dtype, shape=(None, None, *self._shape))
        return vectorised_function(outputs, {self._theta: pt.dvector(), x: nodes})


def _moment_terms(log_density: Array, score: Array) -> Array:
    """The density times the score to the powers 0, 1 and 2, along a new first axis."""
    density = np.exp(log_density)
    return np.where(density > 0, np.stack([density, density * score, density * score * score]), 0)


def _is_accurate(moments: Array, errors: Array) -> Array:
    """Whether the probability is one, the mean score is zero, and the information is precise."""
    mass, mean, mean_square = moments
    return (
        (np.abs(mass - 1) < _MASS_TOLERANCE)
        & (np.abs(mean) <= _SCORE_TOLERANCE * np.sqrt(mean_square) + _SMALLEST_SCORE)
        & (errors[2] <= _SCORE_TOLERANCE * mean_square)
        & np.isfinite(mean_square)
    )


def _clearly_misses(moments: Array, errors: Array, theta: Array) -> Array:
    """Whether the probability or the mean score is off by more than arithmetic can explain.

    The cause is then in the likelihood: a point mass, or a range that depends on the parameter.
    """
    mass, mean, mean_square = moments
    mass_miss = np.abs(mass - 1)
    mass_limit = _CLEAR_MASS_MISS + _ERROR_MARGIN * errors[0]
    mean_limit = _CLEAR_SCORE_MISS * np.sqrt(mean_square) + _ERROR_MARGIN * errors[1]
    mean_limit += _ROUNDING / np.abs(theta)
    misses = (mass_miss > mass_limit) | (np.abs(mean) > mean_limit)
    return misses & (mass_miss < _MOST_MISSING_MASS)


def _ready_to_vectorise(graph: Tensor) -> Tensor:
    """An inner graph would be run by a Python loop over the batch, so it is inlined."""
    return inlined_inner_graphs(without_parameter_errors(graph))


def _checked(likelihood: Callable[[Tensor], Tensor], theta: Tensor) -> Tensor:
    """The distribution that the user's function gives, unless its information cannot be derived."""
    example = "such as `lambda lam: pm.Poisson.dist(lam)`"
    if not callable(likelihood):
        raise InputError(f"`likelihood` must be a function of the parameter, {example}.")
    with pm.Model(model=None) as scratch:
        rv = likelihood(theta)
    op = getattr(getattr(rv, "owner", None), "op", None)
    if scratch.named_vars or not hasattr(op, "ndim_supp"):
        raise InputError(f"`likelihood` must return an unnamed PyMC distribution, {example}.")
    if rv.owner.op.ndim_supp:
        raise InputError(
            "`likelihood` must have observations that are single numbers. For counts of "
            "categories, `pm.Categorical.dist` gives the same prior."
        )
    inputs = set(ancestors(rv.owner.inputs))
    if theta not in inputs:
        raise InputError("`likelihood` does not depend on its parameter.")
    model = pm.Model.get_context(error_if_none=False)
    others = [v for v in inputs if isinstance(v, SharedVariable) and hasattr(v.type, "dtype")]
    others += [v for v in (model.basic_RVs if model else ()) if v in inputs]
    if others:
        raise InputError(
            f"`likelihood` depends on `{others[0].name}`, which can change after the prior is "
            "derived. It may use only its parameter and fixed numbers."
        )
    return rv
