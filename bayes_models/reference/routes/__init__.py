"""The routes: ways to integrate the parameters that remain beside the blocks."""

from .base import Route
from .closed_form import ClosedFormRoute
from .importance import ImportanceRoute
from .quadrature import QuadratureRoute

#: Those that apply to a model are tried in the order of their costs.
ROUTES: tuple[Route, ...] = (
    ClosedFormRoute(),
    QuadratureRoute(),
    ImportanceRoute(),
)
