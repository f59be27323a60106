"""What the catalogue records about a model: its formula, its arguments' help and a real example."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import bayes_models

if TYPE_CHECKING:
    import pymc as pm

    from ..distributions import Posterior

Arguments = dict[str, Any]
Example = Callable[[], Arguments]


@dataclass(frozen=True)
class Entry:
    """A model of the catalogue. Nothing heavy loads until a function or the example is used.

    Attributes
    ----------
    example
        Returns the real example's arguments, for the factory and the exact posterior alike. The
        entry has this function's name.
    summary, data
        What the model infers, and the example's data set.
    formula, posterior
        The model and its posterior, for `--help` and docs/models.md.
    help
        A sentence for each argument of the exact posterior.
    switches
        The same for the factory's boolean arguments, which change only how the model is sampled.
    usage
        The flags to show in `--help`, where the required ones would not make a working example.
    python_only
        The model takes functions, so it has no command.
    hard
        NUTS is not expected to pass the example.
    variant_of, options
        A variant is another example of the factory `variant_of`, built with these `options`.
    """

    example: Example
    summary: str
    data: str
    formula: str = ""
    posterior: str = ""
    help: Mapping[str, str] = field(default_factory=dict)
    switches: Mapping[str, str] = field(default_factory=dict)
    usage: str = ""
    python_only: bool = False
    hard: bool = False
    variant_of: str | None = None
    options: Mapping[str, bool] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.example.__name__

    @property
    def function(self) -> str:
        return self.variant_of or self.name

    @property
    def command_name(self) -> str:
        return self.name.replace("_", "-")

    @property
    def factory(self) -> Callable[..., "pm.Model"]:
        return getattr(bayes_models, self.function)

    @property
    def exact(self) -> Callable[..., "Posterior"]:
        return getattr(bayes_models.exact, self.function)

    def example_model(self) -> "pm.Model":
        return self.factory(**self.example(), **self.options)


ENTRIES: list[Entry] = []


def entry(summary: str, **about: Any) -> Callable[[Example], Example]:
    """A decorator that adds an `Entry` for an example's function to `ENTRIES`."""

    def add(example: Example) -> Example:
        ENTRIES.append(Entry(example, summary, **about))
        return example

    return add
