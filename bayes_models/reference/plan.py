"""Tries the routes that apply to a model, the most accurate first, until one is good enough."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from ..errors import BayesModelsError, ImproperPosteriorError
from ..graph.evaluate.compilation import python_mode
from ..graph.joint_density import JointDensity
from ..graph.tensors import Tensor
from ..numerics.limits import TooLargeError
from .budget import Budget, OutOfTimeError
from .coordinates import Coordinates
from .edges import UnderflowError
from .gaussian_block import IllConditionedError
from .importance import by_importance_sampling
from .integrand import Integrand
from .marginal_density import marginal_density
from .refusals import Failure, as_refusal, diagnosed, refusal
from .routes import Found, closed_form, on_grids, quadrature_is_affordable
from .search import IncompleteSearchError
from .structure import (
    Structure,
    UnreadableError,
    exact_structure,
    laplace_structure,
    plain_structure,
)

#: An error at which no further route is tried.
_GOOD_ENOUGH = 0.02
#: The most components that may make up a grid's three coordinates: a simplex has one to spare.
_MOST_ON_GRIDS = 6
#: Importance sampling usually fails beyond the first of these numbers of parameters, and is not
#: tried beyond the second.
_USUALLY_SAMPLED = 30
_MOST_SAMPLED = 64

#: No other route can help after these.
_FINAL = OutOfTimeError, ImproperPosteriorError, UnderflowError, IncompleteSearchError
#: These may be the fault of a block, and then the density is integrated without blocks.
_OF_BLOCKS = UnreadableError, IllConditionedError, TooLargeError

#: It gives `None` where it does not apply.
Route = Callable[[Integrand, Mapping[str, Tensor], np.random.Generator], Found | None]


def best_route(
    density: JointDensity, graphs: Mapping[str, Tensor], budget: Budget, rng: np.random.Generator
) -> Found:
    """The first result that is good enough, or else the one with the least error.

    `graphs` are the `Deterministic`s that are wanted too.
    """
    attempts = _Attempts(density, graphs, budget, rng)
    exact = _structure(exact_structure, density) or plain_structure(density)
    if density.size(exact.continuous) <= _MOST_ON_GRIDS:
        attempts.run(exact, _without_sampling)
    if exact.continuous and not attempts.finished:
        for structure in _structures_to_sample(density, exact):
            attempts.run(structure, by_importance_sampling)
    blames_blocks = any(isinstance(failure.error, _OF_BLOCKS) for failure in attempts.failures)
    has_blocks = bool(exact.gaussian or exact.conjugate or exact.indicators)
    if blames_blocks and has_blocks and _suits_no_blocks(density):
        plain = plain_structure(density)
        attempts.run(plain, _without_sampling)
        if plain.continuous:
            attempts.run(plain, by_importance_sampling)
    if attempts.results:
        return min(attempts.results, key=lambda found: found.error)
    raise refusal(density, attempts.failures) from attempts.failures[0].error


@dataclass(eq=False)
class _Attempts:
    """What the routes have given so far."""

    density: JointDensity
    graphs: Mapping[str, Tensor]
    budget: Budget
    rng: np.random.Generator
    results: list[Found] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    #: `None` for a structure whose blocks could not be integrated out.
    integrands: dict[Structure, Integrand | None] = field(default_factory=dict)

    @property
    def finished(self) -> bool:
        return any(found.error <= _GOOD_ENOUGH for found in self.results) or any(
            isinstance(failure.error, _FINAL) for failure in self.failures
        )

    def run(self, structure: Structure, route: Route) -> None:
        """Record a route's result or its failure, unless there is no need to try it."""
        if self.finished:
            return
        integrand = None
        try:
            with as_refusal():
                self.budget.check()
                integrand = self._integrand(structure)
                found = route(integrand, self.graphs, self.rng) if integrand else None
        except BayesModelsError as error:
            cause = diagnosed(error, self.density, integrand.marginal if integrand else None)
            self.failures.append(Failure(structure, cause))
            if isinstance(cause, IllConditionedError):
                self.integrands[structure] = None
        else:
            self.results += [found] if found else []

    @python_mode()
    @np.errstate(all="ignore")
    def _integrand(self, structure: Structure) -> Integrand | None:
        """It is built when it is first needed, and only once."""
        if structure not in self.integrands:
            self.integrands[structure] = None
            if (size := self.density.size(structure.continuous)) > _MOST_SAMPLED:
                raise TooLargeError(
                    f"That is {size:,} parameters, and importance sampling takes {_MOST_SAMPLED}."
                )
            marginal = marginal_density(self.density, structure)
            coordinates = Coordinates(self.density, structure.continuous)
            self.integrands[structure] = Integrand(marginal, coordinates, self.budget)
        return self.integrands[structure]


def _without_sampling(
    integrand: Integrand, graphs: Mapping[str, Tensor], rng: np.random.Generator
) -> Found | None:
    """A closed form, or quadrature."""
    if not integrand.coordinates.size:
        return closed_form(integrand.marginal, graphs, rng)
    return on_grids(integrand, graphs, rng) if quadrature_is_affordable(integrand) else None


@python_mode()
def _structure(
    find: Callable[[JointDensity], Structure | None], density: JointDensity
) -> Structure | None:
    """What `find` gives, or `None` if it cannot read the graph."""
    try:
        with as_refusal():
            return find(density)
    except (UnreadableError, TooLargeError):
        return None


def _structures_to_sample(density: JointDensity, exact: Structure) -> list[Structure]:
    """The exact blocks, and a Laplace proposal if it leaves less to sample. The better is first."""
    size = density.size(exact.continuous)
    laplace = _structure(laplace_structure, density)
    if laplace is None or density.size(laplace.continuous) >= size:
        return [exact]
    if size > _USUALLY_SAMPLED or (size > 3 and _is_hierarchical(density, laplace)):
        return [laplace, exact]
    return [exact, laplace]


def _is_hierarchical(density: JointDensity, laplace: Structure) -> bool:
    """Whether other parameters scale the latent ones, which makes a funnel of the joint density."""
    graphs = [*laplace.predictors.values(), *(density.terms[name] for name in laplace.gaussian)]
    return not set(density.names_in(graphs)).isdisjoint(laplace.continuous)


def _suits_no_blocks(density: JointDensity) -> bool:
    """Whether the model is small enough to be integrated as it stands."""
    try:
        return density.size(plain_structure(density).continuous) <= _MOST_SAMPLED
    except BayesModelsError:
        return False
