"""The log density of the parameters that are left once a model's blocks are integrated out."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pytensor.tensor as pt
from scipy import special, stats

from ..arrays import Array, Points, blocks
from ..distributions import Conditional, ConditionalDirichlet, Factor
from ..distributions.families import continuous
from ..distributions.families.finite import Finite
from ..distributions.joint.inverse_wishart import ConditionalWishart
from ..exact import families
from ..graph.evaluate.folding import all_hold
from ..graph.joint_density import JointDensity, PointFunction
from .gaussian_block import GaussianBlock
from .laplace import LaplaceBlock
from .structure import Structure, UnreadableError

#: Beyond this, the estimate of a Gaussian block's rounding error is itself unreliable.
_MOST_CONDITIONING_ERROR = 0.02
#: A rounding error below this is reported as none, so that an ordinary closed form is exact.
_NO_ERROR = 1e-9
#: Each conjugate family's marginals, from its parameters. A joint family passes those on.
FAMILIES: dict[str, Callable[..., Any]] = {
    "Beta": lambda alpha, beta: families.Beta(alpha, beta).marginal(),
    "Gamma": lambda shape, rate: families.Gamma(shape, rate).marginal(),
    "InverseGamma": lambda shape, scale: stats.invgamma(shape, scale=scale),
    "Pareto": lambda shape, minimum: continuous.pareto(shape, scale=minimum),
    "Dirichlet": lambda alpha: alpha,
    "Wishart": lambda df, scale: (df, scale),
    "InverseWishart": lambda df, scale: (df, scale),
}


@dataclass(frozen=True, eq=False)
class MarginalDensity:
    """A function of the inputs of `structure.continuous`. A Laplace block makes it approximate."""

    density: JointDensity
    structure: Structure
    gaussian: GaussianBlock | None
    #: What is outside the Gaussian block, and its rounding error.
    rest: PointFunction
    #: For each conjugate variable and array of indicators, its conditional's parameters.
    parameters: dict[str, PointFunction]

    @property
    def state_count(self) -> int:
        return len(next(iter(self.structure.states.values()), [0]))

    @property
    def cost(self) -> float:
        """About the number of operations for each point."""
        return self.state_count * (self.rest.cost + (self.gaussian.cost if self.gaussian else 0))

    def __call__(self, points: Points, count: int) -> tuple[Array, Array]:
        """The log density, and its rounding error, which is NaN where nothing can be said."""
        logp, rounding = np.empty((2, count))
        for block in blocks(count, max(1, 2**16 // self.state_count)):
            part = {name: values[block] for name, values in points.items()}
            each, errors = self.by_state(part, len(logp[block]))
            logp[block] = each[:, 0] if self.state_count == 1 else special.logsumexp(each, axis=1)
            rounding[block] = errors.max(axis=1)
        return logp, rounding

    def by_state(self, points: Points, count: int) -> tuple[Array, Array]:
        """The same, as `(point, state)` arrays, before the discrete variables are summed out."""
        points, total = self.with_states(points, count), count * self.state_count
        logp, rounding = map(np.array, self.rest(points, total))
        impossible = ~(logp > -np.inf) & ~(rounding > 1)
        with np.errstate(invalid="ignore"):
            for block, given in self.gaussian.chunks(points, total) if self.gaussian else ():
                logp[block] += given.log_integral
                rounding[block] += given.rounding
        logp[np.isnan(logp)], rounding[impossible] = -np.inf, 0
        return logp.reshape(count, -1), rounding.reshape(count, -1)

    def with_states(self, points: Points, count: int) -> dict[str, Array]:
        """Each point with each joint state of the discrete variables in turn."""
        states = {k: np.concatenate([v] * count) for k, v in self.structure.states.items()}
        return {k: np.repeat(v, self.state_count, axis=0) for k, v in points.items()} | states

    def centred_at(self, point: Points) -> Self:
        """A copy that is most accurate near this one point."""
        if self.gaussian is None:
            return self
        point = {**point, **self.likeliest_states(point)}
        return replace(self, gaussian=self.gaussian.centred_at(point))

    def likeliest_states(self, point: Points) -> dict[str, Array]:
        """At one point, the likeliest joint value of the discrete variables in `states`."""
        likeliest = [self.by_state(point, 1)[0].argmax()] if self.structure.states else []
        return {name: values[likeliest] for name, values in self.structure.states.items()}

    def conditioning_error(self, point: Points) -> float:
        """What rounding in an exact Gaussian block adds to the error at one point, in sds."""
        if self.gaussian is None or self.structure.predictors:
            return 0.0
        error = self.gaussian.conditioning_error({**point, **self.likeliest_states(point)})
        if not error <= _MOST_CONDITIONING_ERROR:
            raise self.gaussian.ill_conditioned()
        return error if error > _NO_ERROR else 0.0

    def conditionals(self) -> list[Factor]:
        """The chain of exact distributions of the other variables, given the continuous ones."""
        structure = self.structure
        chain: list[Factor] = [_States(self)] if structure.states else []
        chain += [self.gaussian] if self.gaussian and not structure.predictors else []
        makers = {block.name: FAMILIES[block.family] for block in structure.conjugate}
        makers |= {b.name: partial(Finite.from_logs, b.support) for b in structure.indicators}
        family = {block.name: block.family for block in structure.conjugate}
        for name, make in makers.items():
            given = self.parameters[name].names
            distribution: Any = partial(self._conditional, name, make)
            if family.get(name) in ("Wishart", "InverseWishart"):
                chain.append(
                    ConditionalWishart(name, distribution, given, family[name] == "Wishart")
                )
                continue
            distribution = distribution if given else distribution()
            chain.append(
                ConditionalDirichlet(name, distribution, given)
                if family.get(name) == "Dirichlet"
                else Conditional(name, distribution, given, self.density.start(name).shape)
            )
        return chain

    def _conditional(self, name: str, make: Callable[..., Any], *values: Array) -> Any:
        function = self.parameters[name]
        if not values:
            return make(*(parameter[0] for parameter in function({}, 1)))
        return make(
            *function(self.density.to_inputs(dict(zip(function.names, values, strict=True))))
        )

    def cross_check(self, inputs: Points, count: int, rng: np.random.Generator) -> None:
        """Refuse unless this density times the conditionals is the model's, at their draws."""
        points = self.density.to_values(inputs)
        logp, rounding = self(inputs, count)
        for factor in self.conditionals():
            points |= factor.draw(points, count, rng)
            with np.errstate(all="ignore"):
                logp = logp + factor.logpdf(points)
        theirs = self.density.as_pymc_has_it(points)
        # PyMC holds a small whole number's logarithm or reciprocal in single precision.
        tolerance = 1e-4 + 20 * rounding + 2e-7 * (np.abs(theirs) + self.density.size(points))
        # A draw that is rounded onto a bound has no usable density.
        compared = np.isfinite(logp) & ~np.isposinf(theirs) & ~np.isnan(theirs)
        single = any(rv.dtype == "float32" for rv in self.density.model.free_RVs)
        with np.errstate(invalid="ignore"):
            wrong = ~np.isfinite(theirs) | (
                np.abs(logp - theirs) > tolerance * (100 if single else 1)
            )
        if np.any(compared & wrong & (np.isfinite(theirs) | wrong.all())):
            raise UnreadableError(
                f"The structure found for {self.density.listed(self.density.inputs)} does not "
                "reproduce the model's log density."
            )


def marginal_density(density: JointDensity, structure: Structure) -> MarginalDensity:
    """Integrate out the blocks of a structure."""
    fold, in_gaussian = density.fold, density.terms_of(structure.gaussian)
    summed = density.terms_of(block.name for block in structure.indicators)
    total = density.total(k for k in density.terms if k not in in_gaussian and k not in summed)
    total += sum(block.log_marginal for block in structure.indicators)
    # At any value of a conjugate variable, the marginal is the joint over the conditional.
    typical = {density.inputs[b.name]: b.typical_value() for b in structure.conjugate}
    total -= sum(block.log_density(density.inputs[block.name]) for block in structure.conjugate)
    checks = [density.checks[term] for term in in_gaussian]
    legal = [c for c in checks if set(density.names_in([c])).isdisjoint(structure.gaussian)]
    total = fold.one(pt.switch(all_hold(legal), total, -np.inf), typical)
    rounding = density.rounding_error(total) + sum(b.rounding_error() for b in structure.conjugate)

    parameters = {block.name: density.function(block.parameters) for block in structure.conjugate}
    parameters |= {b.name: density.function([b.log_probabilities]) for b in structure.indicators}
    kind = LaplaceBlock if structure.predictors else GaussianBlock
    result = MarginalDensity(
        density,
        structure,
        kind(density, structure) if structure.gaussian else None,
        density.function([total, rounding]),
        parameters,
    )
    return result.centred_at({name: density.start(name)[None] for name in structure.continuous})


@dataclass(frozen=True, eq=False)
class _States:
    """The discrete variables that are summed over together, given the continuous ones."""

    marginal: MarginalDensity

    @property
    def needs(self) -> tuple[str, ...]:
        return (*self.marginal.structure.states, *self.marginal.structure.continuous)

    def logpdf(self, points: Points) -> Array:
        states = self.marginal.structure.states
        count = len(points[next(iter(states))])
        matches = [
            (points[name].reshape(count, 1, -1) == values.reshape(len(values), -1)).all(axis=2)
            for name, values in states.items()
        ]
        logs = np.where(np.all(matches, axis=0), self._log_probabilities(points, count), -np.inf)
        return logs.max(axis=1)

    def pit(self, points: Points) -> dict[str, Array]:
        return {}

    def draw(self, earlier: Points, size: int, rng: np.random.Generator) -> dict[str, Array]:
        numbers = np.arange(self.marginal.state_count)
        chosen = Finite.from_logs(numbers, self._log_probabilities(earlier, size)).rvs(size, rng)
        return {name: values[chosen] for name, values in self.marginal.structure.states.items()}

    def _log_probabilities(self, points: Points, count: int) -> Array:
        marginal = self.marginal
        inputs = marginal.density.to_inputs({k: points[k] for k in marginal.structure.continuous})
        count = count if inputs else 1
        parts = [
            marginal.by_state({k: v[block] for k, v in inputs.items()}, len(range(count)[block]))[0]
            for block in blocks(count, max(1, 2**16 // marginal.state_count))
        ]
        return (
            special.log_softmax(np.vstack(parts), axis=1)
            if inputs
            else special.log_softmax(parts[0][0])
        )
