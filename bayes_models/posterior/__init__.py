"""The `Posterior`, and the distributions and quadrature that it is made of."""

from .core import Posterior, Variable
from .factors import Conditional, Dirichlet, Factor

__all__ = ["Conditional", "Dirichlet", "Factor", "Posterior", "Variable"]
