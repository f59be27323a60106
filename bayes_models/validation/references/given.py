"""Makes a `Posterior` of a reference that the user gives: SciPy distributions, or draws."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from ...arrays import Array, DataLike
from ...distributions import Conditional, ConditionalDirichlet, Layout, Posterior, Variable
from ...distributions.adapters import adapted
from ...distributions.draws.sample import Sample
from ...distributions.families import continuous
from ...distributions.families.circular import circular
from ...distributions.joint.gaussian import Gaussian, GaussianConditional
from ...distributions.joint.multivariate_t import MultivariateT
from ...distributions.marginals import BaseMarginal, Marginal
from ...errors import InputError
from ...inputs.draws.reading import labels_in
from ...inputs.draws.stored import SHORTEST_CHAIN, Draws

# SciPy does not export the classes of these frozen distributions.
_NORMAL = type(stats.multivariate_normal())
_STUDENT = type(stats.multivariate_t())
_DIRICHLET = type(stats.dirichlet([1, 1]))
#: Fewer draws than this expect under three in a 2.5% tail, and are more likely a mistake in shape.
_LEAST_DRAWS = 100


def of_distributions(reference: Mapping[str, object]) -> Posterior:
    """Several entries do not say how they depend on each other, so they get no joint density."""
    variables = {name: _variable(name, given) for name, given in reference.items()}
    [(name, first), *others] = variables.items()
    if others or (first.joint is None and np.prod(first.shape) > 1):
        return Posterior(variables, [], method="given marginals")
    factor = first.joint or Conditional(name, first.marginal, shape=first.shape)
    return Posterior(variables, [factor], method="given marginals")


def of_draws(reference: object, var_names: list[str] | None) -> Posterior:
    """The empirical distribution of these variables, or of all but the sampler's statistics."""
    labels = labels_in(reference, var_names or ())
    wanted = [name for name in var_names or () if name in labels] or list(labels)
    layouts = {name: Layout(labels[name]) for name in wanted}
    try:
        if not layouts:
            raise InputError("They hold no variable.")
        draws = Draws.read(reference, layouts)
    except InputError as error:
        raise InputError(f"The reference's draws cannot be read. {error}") from None
    if np.prod(draws.layout) < _LEAST_DRAWS or draws.layout[1] < SHORTEST_CHAIN:
        raise InputError(
            f"The reference has {draws.layout[0]:,} chains of {draws.layout[1]:,} draws, which is "
            "too few. It needs the shape (chain, draw, ...), and should have 1,000 draws or more."
        )
    for name, values in draws.arrays.items():
        if not np.isfinite(values).all():
            raise InputError(f"The reference's draws of {name!r} include NaN or infinity.")
    variables = {name: Variable(Sample(draws, name), labels[name]) for name in wanted}
    limits = (
        "The reference is a sample too. Both samples' errors are allowed for, but a fault that "
        "they share passes."
    )
    return Posterior(variables, [], method="given draws", limits=limits)


def _variable(name: str, given: Any) -> Variable:
    what = f"The reference for {name!r}"
    if isinstance(given, _DIRICHLET):
        alpha = np.asarray(given.alpha, float)
        # Each component is Beta(its own alpha, the sum of the others).
        marginals = continuous.beta(alpha, alpha @ (1 - np.eye(len(alpha))))
        return Variable(
            marginals, _positions(alpha), simplex=True, joint=ConditionalDirichlet(name, alpha)
        )
    if isinstance(given, _NORMAL):
        return _elliptical(name, given.mean, given.cov, np.inf)
    if isinstance(given, _STUDENT):
        return _elliptical(name, given.loc, given.shape, given.df)
    marginal: Marginal
    if _is_discrete(given):
        marginal = _Discrete(given)
    else:
        marginal = circular(what, given) or adapted(what, given)
    if not all(hasattr(marginal, method) for method in ("cdf", "ppf", "logpdf", "support")):
        raise InputError(
            f"{what} must be a SciPy frozen distribution, such as `stats.beta(3, 9)`, but it is a "
            f"{type(marginal).__name__}. Or give (chain, draw, ...) draws for every variable."
        )
    median = marginal.median()
    if not np.all(np.isfinite(median)):
        raise InputError(f"{what} has invalid parameters.")
    return Variable(marginal, _positions(median))


def _elliptical(name: str, mean: Array, matrix: Array, df: float) -> Variable:
    """A multivariate Student-t with this scale matrix, which is normal if `df` is infinite."""
    try:
        normal = Gaussian.from_cholesky(mean, np.linalg.cholesky(matrix))
    except np.linalg.LinAlgError:
        raise InputError(
            f"The reference for {name!r} has a singular covariance. Leave out a component."
        ) from None
    sds = np.sqrt(np.diag(matrix))
    labels = _positions(mean)
    if np.isinf(df):
        joint = GaussianConditional(name, lambda: normal)
        return Variable(stats.norm(mean, sds), labels, joint=joint)
    marginal = continuous.student_t(df, mean, sds)
    return Variable(marginal, labels, joint=MultivariateT(name, df, normal))


def _positions(values: Array) -> tuple[pd.Index, ...]:
    return tuple(map(pd.RangeIndex, np.shape(values)))


def _is_discrete(given: Any) -> bool:
    family = getattr(given, "dist", given)
    if isinstance(family, stats.rv_discrete):
        # `rv_discrete(values=...)` has no parameters, and needs no freezing.
        return family is not given or not family.numargs
    return any(base.__name__ == "DiscreteDistribution" for base in type(given).__mro__)


@dataclass(frozen=True, eq=False)
class _Discrete(BaseMarginal):
    """A discrete distribution of either of SciPy's interfaces."""

    given: Any
    discrete = True

    @property
    def shape(self) -> tuple[int, ...]:
        return np.shape(self.given.median())

    def mean(self) -> Array:
        return self.given.mean()

    def var(self) -> Array:
        return self._method("var", "variance")()

    def support(self) -> tuple[Array, Array]:
        lower, upper = map(self._broadcast, self.given.support())
        return lower, upper

    def atom(self, x: DataLike) -> Array:
        return self.given.pmf(self._broadcast(x))

    def logpdf(self, x: DataLike) -> Array:
        return self.given.logpmf(self._broadcast(x))

    def cdf(self, x: DataLike) -> Array:
        return self.given.cdf(self._broadcast(x))

    def sf(self, x: DataLike) -> Array:
        return self._method("sf", "ccdf")(self._broadcast(x))

    def _quantile(self, tail: Array, upper: Array) -> Array:
        return self._method("ppf", "icdf")(np.where(upper, 1 - tail, tail))

    _checked_quantile = _quantile

    def _method(self, older: str, newer: str) -> Callable[..., Array]:
        return getattr(self.given, older, None) or getattr(self.given, newer)
