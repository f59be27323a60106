"""A covariance or precision matrix whose prior is conjugate to its multivariate normal children."""

from functools import partial
from typing import Self

from ...arrays import Array, Points
from ...distributions import Factor
from ...distributions.joint.inverse_wishart import ConditionalWishart, InverseWishartEntries
from ...distributions.marginals import Marginal
from ...graph.analysis.wishart_conjugacy import wishart_posterior
from ...graph.joint_density import JointDensity
from .base import call_at_values
from .conjugate import ConjugateBlock


class WishartBlock(ConjugateBlock):
    """Its `parameters` are the degrees of freedom and the scale matrix of the covariance."""

    @classmethod
    def detect(cls, density: JointDensity, name: str) -> Self | None:
        posterior = wishart_posterior(density, name)
        return None if posterior is None else cls(density, posterior)

    @property
    def _is_precision(self) -> bool:
        return self._posterior.family == "Wishart"

    def conditional(self) -> Factor:
        parameters_at = partial(call_at_values, self.density, self.parameters)

        def df_and_scale(*values: Array) -> tuple[Array, Array]:
            df, scale = parameters_at(*values)
            return df, scale

        return ConditionalWishart(
            self.name, df_and_scale, self.parameters.names, self._is_precision
        )

    def marginals(self, nodes: Points, weights: Array) -> dict[str, Marginal]:
        """Only a covariance that depends on no other variable has a formula for its entries."""
        if self._is_precision or self.parameters.names:
            return {}
        df, scale = call_at_values(self.density, self.parameters)
        return {self.name: InverseWishartEntries(float(df), scale)}
