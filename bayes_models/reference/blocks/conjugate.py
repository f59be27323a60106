"""A variable whose prior is conjugate to all its children.

Its conditional p(x | h, y) is in the prior's family. So at any one x, Bayes' theorem gives

    log ∫ p(y, x | h) dx = log p(y, x | h) − log p(x | h, y)
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

from scipy import stats

from ...arrays import Array, Points
from ...distributions import Conditional, ConditionalDirichlet, Factor
from ...distributions.families import continuous, kernels
from ...distributions.marginals import Marginal
from ...exact import families
from ...graph.analysis.conjugacy import ConjugatePosterior, conjugate_posterior
from ...graph.evaluate.compilation import python_mode
from ...graph.joint_density import JointDensity, PointFunction
from ...numerics.special import sum_of_others
from ..node_mixtures import is_the_same_at_every_node, mixture_over_nodes
from .base import ExactBlock, GraphIntegral, LogIntegral, call_at_values


@dataclass(frozen=True)
class _ScalarFamily:
    """A family with two parameters, whose components are independent."""

    distribution: Callable[[Array, Array], Marginal]
    #: For mixtures of the family. Without one, a mixture is simulated.
    kernel: kernels.Kernel | None
    #: A mixture needs every term's variance, which is finite only above this first parameter.
    least_shape: float = 0


_FAMILIES = {
    "Beta": _ScalarFamily(
        lambda alpha, beta: families.Beta(alpha, beta).marginal(), kernels.BetaKernel()
    ),
    "Gamma": _ScalarFamily(
        lambda shape, rate: families.Gamma(shape, rate).marginal(), kernels.GammaKernel()
    ),
    "InverseGamma": _ScalarFamily(
        lambda shape, scale: stats.invgamma(shape, scale=scale),
        kernels.InverseGammaKernel(),
        least_shape=2,
    ),
    "Pareto": _ScalarFamily(lambda shape, minimum: continuous.pareto(shape, scale=minimum), None),
}


class ConjugateBlock(ExactBlock):
    """One Beta, Gamma, inverse-gamma, Pareto or Dirichlet variable."""

    def __init__(self, density: JointDensity, posterior: ConjugatePosterior) -> None:
        super().__init__(density, [posterior.name])
        self.name = posterior.name
        self._posterior = posterior

    @classmethod
    def detect(cls, density: JointDensity, name: str) -> Self | None:
        posterior = conjugate_posterior(density, name)
        return None if posterior is None else cls(density, posterior)

    @property
    def label(self) -> str:
        return self._posterior.family

    @property
    def cost(self) -> float:
        return self._integral.cost

    def log_integral(self, points: Points, count: int) -> LogIntegral:
        return self._integral(points, count)

    @cached_property
    @python_mode()
    def _integral(self) -> GraphIntegral:
        density = self.density
        x = density.inputs[self.name]
        ratio = density.total(density.terms_of(self.names)) - self._posterior.log_density(x)
        at_typical_value = density.fold.one(ratio, {x: self._posterior.typical_value()})
        return GraphIntegral(density, at_typical_value, self._posterior.rounding_error())

    @cached_property
    def parameters(self) -> PointFunction:
        """The conditional's parameters, as a function of the other variables."""
        return self.density.function(self._posterior.parameters)

    def conditional(self) -> Factor:
        given = self.parameters.names
        parameters_at = partial(call_at_values, self.density, self.parameters)
        if self._posterior.family == "Dirichlet":

            def alpha(*values: Array) -> Array:
                return parameters_at(*values)[0]

            return ConditionalDirichlet(self.name, alpha if given else alpha(), given)

        def distribution(*values: Array) -> Marginal:
            return _FAMILIES[self._posterior.family].distribution(*parameters_at(*values))

        shape = self.density.start(self.name).shape
        return Conditional(self.name, distribution if given else distribution(), given, shape)

    def marginals(self, nodes: Points, weights: Array) -> dict[str, Marginal]:
        parameters = self.parameters(nodes, len(weights))
        if self._posterior.family == "Dirichlet":
            # Each proportion is Beta, against all the others together.
            family = _FAMILIES["Beta"]
            first, second = parameters[0], sum_of_others(parameters[0])
        else:
            family = _FAMILIES[self._posterior.family]
            first, second = parameters
        if is_the_same_at_every_node(first, second):
            return {self.name: family.distribution(first[0], second[0])}
        if family.kernel is None or first.min() <= family.least_shape:
            return {}
        return {self.name: mixture_over_nodes(family.kernel, weights, first, second)}
