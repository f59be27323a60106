from .checks import draws, ecdf, ranks
from .classes import shares
from .curves import loss, risk
from .densities import updating
from .groups import forest, shrinkage

__all__ = [
    "draws",
    "ecdf",
    "forest",
    "loss",
    "ranks",
    "risk",
    "shares",
    "shrinkage",
    "updating",
]
