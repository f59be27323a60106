"""Joins a likelihood to a prior family, which gives a posterior its update and predictive."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from ..arrays import Array, DataLike
from ..distributions import Posterior
from ..distributions.posterior import Conjugacy, with_prior
from .families import Family


@dataclass(frozen=True)
class Likelihood:
    """One conjugate likelihood, whose parameter is called `name`.

    `observe(prior, *data, **known)` checks the data, and returns the updated family with the log
    evidence. `predictive(family, **known)` is the distribution of a new observation. The `known`
    constants, such as a normal's `sigma`, are keyword-only, and stay in force for later updates.
    """

    name: str
    observe: Callable[..., tuple[Family, Array | float]]
    predictive: Callable[..., object]

    def posterior(self, prior: Family, /, *data: DataLike, **arguments: DataLike) -> Posterior:
        """The posterior, with its prior and evidence."""
        updated, log_evidence = self.observe(prior, *data, **arguments)
        parameters = inspect.signature(self.observe).parameters
        known = {
            k: v
            for k, v in arguments.items()
            if parameters[k].kind is inspect.Parameter.KEYWORD_ONLY
        }
        before, after = self.member(prior, **known), self.member(updated, **known)
        return with_prior(before, after, float(log_evidence))

    def member(self, family: Family, /, **known: DataLike) -> Posterior:
        """One member of the conjugate family, without the prior that it came from."""
        conjugacy = Conjugacy(
            partial(self.posterior, family, **known),
            list(inspect.signature(self.observe).parameters)[1:],
            partial(self.predictive, family, **known),
        )
        return Posterior(*family.parts(self.name), conjugacy=conjugacy)
