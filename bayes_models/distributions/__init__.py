"""The `Posterior`, and the distributions and quadrature that it is made of."""

from .joint.conditionals import Conditional, ConditionalDirichlet, Factor
from .posterior import Posterior
from .variables import Layout, Variable

__all__ = ["Conditional", "ConditionalDirichlet", "Factor", "Layout", "Posterior", "Variable"]
