"""The multivariate Student-t distribution, as a chain of conditionals."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from ...arrays import Array, Points
from .gaussian import Gaussian


@dataclass(frozen=True, eq=False)
class MultivariateT:
    """`normal`, with its spread divided by the root of a chi-squared variable over its `df`."""

    name: str
    df: float
    normal: Gaussian

    @property
    def needs(self) -> tuple[str, ...]:
        return (self.name,)

    def logpdf(self, points: Points) -> Array:
        z = self.normal.whiten(points[self.name])
        half = len(self.normal.mean) / 2
        # log Γ(df / 2 + half) − log Γ(df / 2), in a form that keeps its digits at any size.
        log_ratio = special.gammaln(half) - special.betaln(self.df / 2, half)
        constant = log_ratio - half * np.log(self.df / 2)
        kernel = -(self.df / 2 + half) * np.log1p((z**2).sum(axis=1) / self.df)
        return kernel + constant - self.normal.log_normalizer()

    def pit(self, points: Points) -> dict[str, Array]:
        # Each earlier component adds a degree of freedom, and its square to the scale.
        z = self.normal.whiten(points[self.name])
        degrees = self.df + np.arange(z.shape[1])
        earlier = np.cumsum(np.insert(z[:, :-1] ** 2, 0, self.df, axis=1), axis=1)
        return {self.name: special.stdtr(degrees, z * np.sqrt(degrees / earlier))}

    def draw(self, earlier: Points, size: int, rng: np.random.Generator) -> dict[str, Array]:
        z = rng.standard_normal((size, len(self.normal.mean)))
        radii = np.sqrt(self.df / rng.chisquare(self.df, (size, 1)))
        return {self.name: self.normal.unwhiten(z * radii)}
