"""The Fisher information of a one-parameter PyMC likelihood, by automatic differentiation.

It is the mean of the squared score. A value is given only if the same sum or integral also finds
a total probability of one and a mean score of zero, so nodes that miss some mass cannot pass.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pymc.pytensorf import rewrite_pregrad
from pytensor.compile import SharedVariable
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.replace import graph_replace, vectorize_graph
from pytensor.graph.rewriting.basic import in2out, node_rewriter
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import ancestors
from pytensor.tensor.rewriting.ofg import inline_ofg_node
from scipy.special import erfc

from ...arrays import Array
from ...errors import InputError
from ...numerics.quadrature.adaptive import integrate
from ...private_apis.pymc import default_transform

MOST_OBSERVATIONS = 100

_STEPS = np.arange(-200, 201)
_EDGES = np.array([-60, -30, -16, -10, -7, -5, -3.5, -2.5, -1.5, -0.75, 0.0])
_EDGES = np.concatenate([_EDGES, -_EDGES[-2::-1]])


class Information:
    """Maps an array of parameter values to their information.

    It is NaN where double precision cannot find it, and infinite where it does not exist.
    Its graphs are meant to be built and run in NumPy, under `python_mode`.
    """

    def __init__(self, likelihood: Callable[[Any], Any]) -> None:
        self._theta = pt.dscalar("theta")
        self._rv = _checked(likelihood, self._theta)
        self._discrete = not self._rv.dtype.startswith("float")
        self._shape = tuple(self._rv.shape.eval({self._theta: 0.5}, on_unused_input="ignore"))
        if np.prod(self._shape) > MOST_OBSERVATIONS:
            raise InputError(
                f"`likelihood` has {np.prod(self._shape)} observations, and the limit is "
                f"{MOST_OBSERVATIONS}. Observations with one distribution need only one of them."
            )
        self._transform = None if self._discrete else default_transform(self._rv)

    def __call__(self, theta: Array) -> Array:
        with np.errstate(all="ignore"):
            centre, unit = np.stack([self._locate(value) for value in theta], axis=1)
            find = self._sums if self._discrete else self._integrals
            (mass, mean, square), error = find(theta, centre, unit)
            sound = (
                (np.abs(mass - 1) < 1e-8)
                & (np.abs(mean) <= 1e-7 * np.sqrt(square) + 1e-150)
                & (error[2] <= 1e-7 * square)
                & np.isfinite(square)
            )
            # A clean miss, which rounding cannot explain, comes from the likelihood: an atom, say.
            resolved = np.spacing(np.abs(centre)) < 1e-9 * unit
            size = np.abs(theta).reshape(-1, *[1] * len(self._shape))
            leaks = np.abs(mass - 1) > 1e-5 + 1e4 * error[0]
            drifts = np.abs(mean) > 1e-3 * np.sqrt(square) + 1e4 * error[1] + 1e-9 / size
            faulty = resolved & (np.abs(mass - 1) < 0.5) & (leaks | drifts)
            each = np.select([sound, faulty], [square / mass, np.inf], np.nan)
            return each.reshape(len(theta), -1).sum(axis=1)

    def _integrals(
        self, theta: Array, centre: Array, unit: Array, weight: Callable = np.ones_like
    ) -> tuple[Array, Array]:
        """The integrals of the density times the score to the powers 0, 1 and 2, and errors."""

        def integrands(t: Array) -> Array:
            u = centre + unit * np.sinh(t)
            x, log_det_jacobian = self._backward(theta, u.reshape(-1, *centre.shape))
            log_density, score = self._at_reals(theta, x)
            terms = _powers(log_density + log_det_jacobian, score).reshape(3, *t.shape)
            diagonal = np.stack([terms[power, :, power] for power in range(3)], axis=1)
            return diagonal * weight(u) * unit * np.cosh(t)

        edges = np.multiply.outer(_EDGES, np.ones((3, *centre.shape)))
        found = integrate(integrands, edges, tolerance=1e-11)
        return found.value, found.error

    def _sums(self, theta: Array, centre: Array, unit: Array) -> tuple[Array, Array]:
        """The same for counts: a sum that fades into an integral where the terms are smooth."""
        anchor = np.where(unit < 8, np.round(centre), 0)
        counts = np.add.outer(_STEPS, anchor)

        def fade(x: Array, sign: int) -> Array:
            return erfc(sign * (np.abs(x - anchor) - 130) / 10) / 2

        terms = _powers(*self._at_counts(theta, counts.astype("int64")))
        near = np.sum(terms * fade(counts, 1), axis=1)
        beyond = np.sum(np.abs(terms) * fade(counts, -1), axis=1)
        if np.all((np.abs(near[0] - 1) < 1e-13) & (beyond[2] <= 1e-13 * near[2])):
            return near, np.zeros_like(near)
        try:
            far, error = self._integrals(theta, centre, unit, lambda x: fade(x, -1))
        except (IndexError, TypeError):
            # This distribution indexes by its value, so it has no density between the counts.
            return near, beyond
        return near + far, error

    def _locate(self, theta: float) -> Array:
        """A guess at each observation's centre and spread, on its unbounded scale."""
        centre, unit = np.zeros(self._shape), np.ones(self._shape)
        # NumPy's generators refuse extreme parameters, and the default guess then stands.
        with suppress(ValueError, NotImplementedError, OverflowError):
            low, middle, high = np.quantile(self._draw(theta), [0.16, 0.5, 0.84], axis=0)
            usable = np.isfinite(high - low)
            centre = np.where(usable, middle, centre)
            least = 1 if self._discrete else np.spacing(np.abs(middle))
            unit = np.where(usable, np.maximum((high - low) / 2, least), unit)
        return np.stack([centre, unit])

    @cached_property
    def _draw(self) -> Any:
        draws = change_dist_size(self._rv, (200,), expand=True)
        if self._transform is not None:
            draws = self._transform.forward(draws, *self._rv.owner.inputs)
        return pm.pytensorf.compile([self._theta], draws, random_seed=0, on_unused_input="ignore")

    @cached_property
    def _backward(self) -> Any:
        u, inputs = pt.tensor(dtype="float64", shape=self._shape), self._rv.owner.inputs
        if self._transform is None:
            return lambda theta, u: (u, 0.0)
        slope = self._transform.log_jac_det(u, *inputs)
        return self._batched(u, [self._transform.backward(u, *inputs), slope])

    @cached_property
    def _at_reals(self) -> Any:
        return self._density_and_score("float64")

    @cached_property
    def _at_counts(self) -> Any:
        return self._density_and_score("int64")

    def _density_and_score(self, dtype: str) -> Any:
        x = pt.tensor(dtype=dtype, shape=self._shape)
        # PyMC 5 no longer recognises log(1 − sigmoid) once a graph is canonical.
        stable = rewrite_graph(pm.logp(self._rv, x), include=("stabilize",))
        log_density = rewrite_pregrad(_without_errors(stable))
        # The gradient of a weighted sum is linear in the weights, with each score as a slope.
        weights = log_density.type()
        total = pytensor.grad(
            (weights * log_density).sum(), self._theta, disconnected_inputs="ignore"
        )
        score = pytensor.grad(total, weights, disconnected_inputs="ignore")
        score = graph_replace(score, {weights: pt.ones_like(log_density)}, strict=False)
        return self._batched(x, [log_density, _without_errors(score)])

    def _batched(self, x: Any, outputs: list[Any]) -> Any:
        """A function of m parameter values and a `(node, m, *shape)` array."""
        thetas = pt.dvector()
        nodes = pt.tensor(dtype=x.dtype, shape=(None, None, *self._shape))
        outputs = vectorize_graph(outputs, {self._theta: thetas, x: nodes})
        return pytensor.function([thetas, nodes], outputs, on_unused_input="ignore")


def _powers(log_density: Array, score: Array) -> Array:
    density = np.exp(log_density)
    return np.where(density > 0, np.stack([density, density * score, density * score * score]), 0)


@node_rewriter([OpFromGraph])
def _inline(graph: FunctionGraph, node: Any) -> list[Any]:
    """A wrapped subgraph would be run by a Python loop over the batch."""
    return inline_ofg_node(node)


def _without_errors(graph: Any) -> Any:
    """A bad parameter must give -inf at that point, not an error for the whole batch."""
    copy = FunctionGraph(outputs=[graph], copy_inputs=False)
    rewrite_graph(copy, include=("canonicalize", "local_check_parameter_to_ninf_switch"))
    in2out(_inline, ignore_newtrees=False).rewrite(copy)
    return copy.outputs[0]


def _checked(likelihood: Callable[[Any], Any], theta: Any) -> Any:
    example = "such as `lambda lam: pm.Poisson.dist(lam)`"
    if not callable(likelihood):
        raise InputError(f"`likelihood` must be a function of the parameter, {example}.")
    with pm.Model(model=None) as scratch:
        rv = likelihood(theta)
    op: Any = getattr(getattr(rv, "owner", None), "op", None)
    if scratch.named_vars or not hasattr(op, "ndim_supp"):
        raise InputError(f"`likelihood` must return an unnamed PyMC distribution, {example}.")
    if op.ndim_supp:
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
