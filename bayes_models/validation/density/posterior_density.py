"""Checks a model's log density against a posterior's, at its draws and in its variables.

This tells a wrong model from a wrong sampler. Where the model derives the posterior's variables
from others (a non-centred model does), the others are solved for, and the Jacobian is allowed for.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ...arrays import Array, Points
from ...distributions import Posterior, Variable
from ...distributions.families.circular import Circular, wrapped
from ...distributions.posterior import factors_of, variables_of
from ...graph.evaluate.compilation import python_mode
from ...graph.log_density import graphs_of, start_of
from ...graph.provenance import written_with_dims

_TYPICAL_POINTS = 24
_TOLERANCE = 1e-6
_LARGEST_DENSE_JACOBIAN = 300


@dataclass(frozen=True)
class DensityCheck:
    """`agrees` is `None` where the check could not be made; `reason` says what happened."""

    agrees: bool | None
    reason: str


class Unchecked(Exception):
    """Why the densities cannot be compared."""


@python_mode()
def check_against_posterior(
    model: pm.Model, posterior: Posterior, rng: np.random.Generator
) -> DensityCheck:
    """Compare the two log densities at typical and extreme draws of the reference."""
    # Under `floatX=float32` the model rounds far more than the reference does.
    eps = float(max((np.finfo(v.dtype).eps for v in model.continuous_value_vars), default=0))
    try:
        variables, factors = variables_of(posterior), factors_of(posterior)
        if not factors or any(k not in variables for factor in factors for k in factor.needs):
            raise Unchecked("the reference has marginals but no joint density")
        log_model = _on_any_turn(in_variables(model, variables), variables)
        points = _test_points(posterior, eps, rng)
        nudged = {k: v + 1e-4 * (np.roll(v, 1, axis=0) - v) for k, v in points.items()}
        with np.errstate(all="ignore"):
            ours, ours_nudged = log_model(points), log_model(nudged)
    except Unchecked as why:
        return DensityCheck(None, f"The model's density was not checked: {why}.")
    exact = posterior.logpdf(points)

    count = len(exact)
    if bad := int(np.sum(~np.isfinite(ours))):
        return DensityCheck(
            False,
            f"The model is at fault: its density is zero or undefined at {bad} of {count} points "
            "that the reference draws. Check the priors' bounds and the data.",
        )
    gap = ours - exact
    # Allow for rounding. In the arithmetic, it shows as a gap that differs between neighbouring
    # points; in the parameters, as the effect of a point's last digit.
    arithmetic = np.abs(ours_nudged - posterior.logpdf(nudged) - gap)
    last_digit = posterior.logpdf({k: v * (1 - 2 * eps) for k, v in points.items()}) - exact
    tolerance = _TOLERANCE + 10 * np.nanquantile(arithmetic, 0.75) + 4 * np.abs(last_digit).max()
    tolerance += 4 * eps * np.abs(ours).max()
    # An extreme point may round far worse than the rest.
    slack = np.fmax(
        tolerance / 2, np.where(np.isfinite(arithmetic), 10 * arithmetic, 0).clip(max=0.1)
    )
    if np.max(gap - slack) <= np.min(gap + slack):
        return DensityCheck(True, f"The model's density matches the reference at {count} points.")
    return DensityCheck(
        False,
        f"The model is at fault: its log density departs from the reference's by up to "
        f"{np.ptp(gap):.2g} over {count} points{_trend(gap, points, posterior)}. Check the priors, "
        "the likelihood and the Jacobian of any change of variables.",
    )


def _on_any_turn(
    log_density: Callable[[Points], Array], variables: Mapping[str, Variable]
) -> Callable[[Points], Array]:
    """A model may keep each angle on the reference's turn, from −π to π, or from 0 to 2π."""
    angles = [name for name, v in variables.items() if isinstance(v.marginal, Circular)]

    def on_the_models_turn(points: Points) -> Array:
        result = log_density(points)
        for start in (-np.pi, 0) if angles else ():
            moved = {name: wrapped(points[name], start) for name in angles}
            result = np.where(np.isfinite(result), result, log_density({**points, **moved}))
        return result

    return on_the_models_turn


def _test_points(posterior: Posterior, eps: float, rng: np.random.Generator) -> dict[str, Array]:
    draws = {k: v[0] for k, v in posterior.draw(1000, 1, rng).items()}
    usable = np.isfinite(posterior.logpdf(draws))
    for name, values in draws.items():
        lower, upper = posterior[name].support()
        size = np.abs(values)
        inside = values - lower > np.maximum(eps**4, 1000 * eps * size)
        inside &= upper - values > max(1e-9, 1000 * eps) * size
        usable &= inside.reshape(len(values), -1).all(axis=1)
    if usable.sum() < _TYPICAL_POINTS:
        raise Unchecked("the reference lies within rounding of its boundary")
    draws = {name: values[usable] for name, values in draws.items()}
    leading = np.hstack([values.reshape(len(values), -1)[:, :3] for values in draws.values()])
    chosen = np.union1d(np.arange(_TYPICAL_POINTS), [leading.argmin(0), leading.argmax(0)])
    return {name: values[chosen] for name, values in draws.items()}


def _trend(gap: Array, points: Mapping[str, Array], posterior: Posterior) -> str:
    """Name the component that the gap follows most closely."""
    variables = variables_of(posterior)
    fits = {}
    for name, values in points.items():
        ranks = values.reshape(len(gap), -1).argsort(axis=0).argsort(axis=0)
        for label, rank in zip(variables[name].rows(name), ranks.T, strict=True):
            fits[label] = np.polyfit(rank, gap / np.ptp(gap), 2, full=True)[1].sum()
    return f", most clearly along {min(fits, key=fits.__getitem__)}"


@python_mode()
def in_variables(
    model: pm.Model, variables: Mapping[str, Variable]
) -> Callable[[Mapping[str, Array]], Array]:
    """The model's log density, as a function of points in the reference's variables."""
    if model.discrete_value_vars or any(name not in model for name in variables):
        raise Unchecked("the model's parameters are not the reference's")
    shared = [rv for rv in model.free_RVs if rv.name in variables]
    hidden = [rv for rv in model.free_RVs if rv.name not in variables]
    derived = [name for name in variables if model[name] not in shared]

    graphs = graphs_of(model)
    inputs = [graphs.values[rv] for rv in shared + hidden]

    def compiled(outputs: Any, *more_inputs: Any) -> Any:
        return model.compile_fn(
            outputs,
            inputs=[*inputs, *more_inputs],
            point_fn=False,
            on_unused_input="ignore",
        )

    logp = compiled(graphs.log_density)

    def free_part(name: str, value: Any) -> Any:
        return (value[..., :-1] if variables[name].simplex else value).ravel()

    change = None
    if hidden or derived:
        if not (hidden and derived):
            raise Unchecked("the model's parameters are not the reference's")
        if written_with_dims(model):
            raise Unchecked("it derives the reference's variables with `pymc.dims`")
        expressions = graphs.at_values([model[name] for name in derived])
        output = pt.concatenate(
            [free_part(k, v) for k, v in zip(derived, expressions, strict=True)]
        )
        weights, start = pt.vector(), start_of(model)
        gradients = pt.grad(output @ weights, inputs[len(shared) :], disconnected_inputs="ignore")
        change = _ChangeOfVariables(
            compiled(output),
            compiled(pt.concatenate([gradient.ravel() for gradient in gradients]), weights),
            [np.asarray(start[rv.name], dtype=float) for rv in hidden],
        )

    def at_point(point: Mapping[str, Array]) -> float:
        known = [point[rv.name] for rv in shared]
        if change is None:
            return float(logp(*known))
        solved, log_jacobian = change.solve(
            known, np.concatenate([free_part(name, point[name]) for name in derived])
        )
        return float(logp(*known, *solved)) - log_jacobian

    @python_mode()
    def at_points(points: Mapping[str, Array]) -> Array:
        rows = zip(*points.values(), strict=True)
        return np.array(
            [at_point(dict(zip(points, map(np.asarray, row), strict=True))) for row in rows]
        )

    return at_points


@dataclass(frozen=True)
class _ChangeOfVariables:
    """The map from the model's free parameters to the reference's, and its Jacobian's rows."""

    forward: Callable[..., Array]
    weighted_rows: Callable[..., Array]
    start: list[Array]

    def solve(self, known: list[Array], target: Array) -> tuple[list[Array], float]:
        """By damped Newton steps, the parameters that give `target`, and log |Jacobian| there."""
        x = np.concatenate([value.ravel() for value in self.start])
        if len(x) != len(target):
            raise Unchecked("the model and the reference differ in their number of parameters")

        def miss(x: Array) -> Array:
            return self.forward(*known, *self._split(x)) - target

        residual = miss(x)
        for _ in range(200):
            step, log_jacobian = self._newton_step([*known, *self._split(x)], residual)
            if np.all(np.abs(residual) <= 2 * np.spacing(np.abs(target))):
                return self._split(x), log_jacobian
            for size in 0.5 ** np.arange(60):
                trial = miss(x - size * step)
                if np.linalg.norm(trial) < np.linalg.norm(residual):
                    x, residual = x - size * step, trial
                    break
                if size == 1 and np.linalg.norm(step) <= 1e-11 * np.linalg.norm(x):
                    return self._split(x), log_jacobian
            else:
                break
        raise Unchecked("its parameters could not be recovered from the reference's")

    def _newton_step(self, arguments: list[Array], residual: Array) -> tuple[Array, float]:
        size = len(residual)
        diagonal, probe = self.weighted_rows(*arguments, np.ones(size)), np.arange(size) + np.pi
        if np.allclose(self.weighted_rows(*arguments, probe), diagonal * probe, rtol=1e-12, atol=0):
            return residual / diagonal, float(np.log(np.abs(diagonal)).sum())
        if size > _LARGEST_DENSE_JACOBIAN:
            raise Unchecked("its change of variables is too large to invert")
        jacobian = np.array([self.weighted_rows(*arguments, row) for row in np.eye(size)])
        sign, log_determinant = np.linalg.slogdet(jacobian)
        if not abs(sign) > 0:
            raise Unchecked("its parameters could not be recovered from the reference's")
        return np.linalg.solve(jacobian, residual), float(log_determinant)

    def _split(self, x: Array) -> list[Array]:
        pieces = np.split(x, np.cumsum([value.size for value in self.start])[:-1])
        return [piece.reshape(value.shape) for piece, value in zip(pieces, self.start, strict=True)]
