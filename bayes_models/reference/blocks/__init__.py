"""The kinds of block: sets of variables that are integrated out, given the rest of a model."""

from .base import ApproximateBlock, ExactBlock
from .conjugate import ConjugateBlock
from .gaussian import GaussianBlock
from .indicators import IndicatorBlock
from .laplace import LaplaceBlock
from .wishart import WishartBlock

#: A variable starts a block of the first of these kinds that takes it.
EXACT_KINDS: tuple[type[ExactBlock], ...] = (
    GaussianBlock,
    ConjugateBlock,
    WishartBlock,
    IndicatorBlock,
)
#: Each of these is tried by itself, as an alternative to the exact blocks.
APPROXIMATE_KINDS: tuple[type[ApproximateBlock], ...] = (LaplaceBlock,)
