"""Priors that are mixtures of known components, of which only the weights are fitted.

Each is a subclass of `MixturePrior` in a file of its own, and is named in `PRIORS`.
"""

from .nonparametric import Nonparametric
from .prior import MixturePrior
from .sparse import Sparse
from .unimodal import Unimodal

PRIORS: dict[str, type[MixturePrior]] = {
    "sparse": Sparse,
    "unimodal": Unimodal,
    "nonparametric": Nonparametric,
}
