"""A point mass and any density that falls away from it, on each side at its own rate."""

import numpy as np

from ...arrays import Array
from ...distributions.families.piecewise_uniform import Observed, Uniforms
from .prior import MixturePrior, scales


class Unimodal(MixturePrior):
    """The half-uniform components of M. Stephens (2017), Biostatistics 18, 275-294."""

    components: Uniforms
    title = "Unimodal prior"

    @staticmethod
    def grid(data: Observed) -> Uniforms:
        ends = scales(data)
        ends = np.concatenate([[0], -ends, ends])
        return Uniforms(np.minimum(ends, 0), np.maximum(ends, 0))

    def parameters(self) -> dict[str, Array]:
        pieces = self.components
        return {"lower": self.center + pieces.low, "upper": self.center + pieces.high}
