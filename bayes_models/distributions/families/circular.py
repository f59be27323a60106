"""SciPy's distributions of angles, as distributions over one turn of the circle."""

from dataclasses import dataclass

import numpy as np
from scipy import integrate, stats

from ...arrays import Array, DataLike, Seed, Shape
from ...errors import InputError
from ..marginals import BaseMarginal, Marginal

TURN = 2 * np.pi
#: A support whose length is within this of a turn differs from one only by rounding.
_ROUNDING = 1e-9
#: SciPy's von Mises CDF is a series, or a normal approximation, with about this error.
_CDF_ERROR = 1e-12
#: Distances from the mean at which the variance's integral is split, to find a narrow peak.
_BREAKS = np.geomspace(1e-4, 1, 5)


@dataclass(frozen=True, eq=False)
class Circular(BaseMarginal):
    """A frozen distribution whose support is one turn. Angles a whole turn apart are the same."""

    frozen: Marginal

    @property
    def smallest_tail(self) -> float:
        return _CDF_ERROR

    @property
    def shape(self) -> Shape:
        return np.shape(self.frozen.support()[0])

    def wrapped(self, angles: Array) -> Array:
        """The same angles, within the support."""
        return wrapped(angles, self.frozen.support()[0])

    def mean(self) -> Array:
        """Both families are symmetric about the middle of their turn."""
        return np.mean(self.support(), axis=0)

    def var(self) -> Array:
        """4 ∫ x F(mean − x) dx from 0 to π. SciPy's own integral takes seconds."""
        mean = self.mean()
        return integrate.quad_vec(lambda x: 4 * x * self.cdf(mean - x), 0, np.pi, points=_BREAKS)[0]

    def support(self) -> tuple[Array, Array]:
        return self.frozen.support()

    def logpdf(self, x: DataLike) -> Array:
        return self.frozen.logpdf(x)

    def cdf(self, x: DataLike) -> Array:
        return np.clip(self.frozen.cdf(x), 0, 1)

    def sf(self, x: DataLike) -> Array:
        return self.cdf(2 * self.mean() - np.asarray(x))

    def rvs(self, size: int | Shape | None = None, random_state: Seed = None) -> Array:
        return self.wrapped(self.frozen.rvs(self._size(size), np.random.default_rng(random_state)))

    def _quantile(self, tail: Array, upper: Array) -> Array:
        """By bisection of all at once, where SciPy would solve for each in turn."""
        lower = self.support()[0] + np.zeros(np.shape(tail))
        for step in np.pi / 2 ** np.arange(1, np.finfo(float).nmant):
            lower = lower + step * (self.cdf(lower + step) < tail)
        return np.where(upper, 2 * self.mean() - lower, lower)

    _checked_quantile = _quantile


@np.errstate(invalid="ignore")
def wrapped(angles: Array, start: DataLike) -> Array:
    """The same angles in the turn from `start`. Those that are in it keep their last digit."""
    return angles - TURN * np.floor((angles - np.asarray(start)) / TURN)


def circular(name: str, given: DataLike) -> Circular | None:
    """A frozen `vonmises`, `vonmises_line` or `wrapcauchy` as a `Circular`, and else `None`."""
    family = getattr(given, "dist", None)
    if not isinstance(family, type(stats.vonmises) | type(stats.wrapcauchy)):
        return None
    unbounded = np.isinf(family.a)
    frozen = stats.vonmises_line(*given.args, **given.kwds) if unbounded else given
    lower, upper = frozen.support()
    if np.any(np.abs(upper - lower - TURN) > _ROUNDING):
        # SciPy's density then has one period, and its draws have another.
        if unbounded:
            raise InputError(
                f"{name} is a von Mises distribution with a `scale`, so its period is unclear. "
                "Give the angles in radians, or use `stats.vonmises_line`, which does not wrap."
            )
        return None
    return Circular(frozen)
