"""The plots that results also draw for themselves."""

from ..figures.checks import draws, ecdf, ranks
from ..figures.classes import shares
from ..figures.forests import forest
from ..figures.groups import shrinkage

__all__ = ["draws", "ecdf", "forest", "ranks", "shares", "shrinkage"]
