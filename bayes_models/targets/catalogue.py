"""Every model's name, with its factory, exact twin and real example.

They are import strings, so that listing the catalogue loads nothing heavy.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

import bayes_models

from ..errors import InputError


@dataclass(frozen=True)
class Entry:
    """A model. `module` is its file in both `models/` and `exact/`.

    `stored_twin` names the twin to use on a built model, if the public one would fit again what
    the model has stored. NUTS is not expected to pass a `hard` example. A variant is another
    example of the factory `variant_of`, built with these `options`.
    """

    name: str
    module: str
    summary: str
    data: str
    hard: bool = False
    variant_of: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def function(self) -> str:
        return self.variant_of or self.name

    @property
    def command_name(self) -> str:
        return self.name.replace("_", "-")

    @property
    def factory(self) -> Callable[..., Any]:
        return getattr(bayes_models, self.function)

    @property
    def exact(self) -> Callable[..., Any]:
        return getattr(bayes_models.exact, self.function)

    def example(self) -> dict[str, Any]:
        """The arguments of the real example, for the factory and the exact posterior alike."""
        from . import examples

        return getattr(examples, self.name)()

    def example_model(self) -> Any:
        return self.factory(**self.example(), **self.options)


_ENTRIES = (
    Entry("beta_binomial", "conjugate", "A probability, from counts", "Arbuthnot's christenings"),
    Entry("beta_bernoulli", "conjugate", "A probability, from 0/1 outcomes", "Spambase e-mail"),
    Entry("normal_normal", "conjugate", "A mean, with known spread", "Michelson's speed of light"),
    Entry("gamma_poisson", "conjugate", "A rate, from counts", "Prussian horse kicks"),
    Entry("gamma_exponential", "conjugate", "A rate, from waiting times", "Air-conditioner faults"),
    Entry("dirichlet_multinomial", "conjugate", "Shares of categories", "Mendel's peas"),
    Entry("normal_inverse_gamma", "conjugate", "A mean and a spread", "Michelson's speed of light"),
    Entry(
        "exponential_family",
        "exponential_families",
        "Any exponential family",
        "Air-conditioner faults",
    ),
    Entry("flat_normal", "noninformative", "A mean, flat prior", "Michelson's speed of light"),
    Entry(
        "jeffreys_normal_scale",
        "noninformative",
        "A spread, Jeffreys prior",
        "Michelson's speed of light",
    ),
    Entry(
        "jeffreys_normal",
        "noninformative",
        "A mean and a spread, 1/σ prior",
        "Michelson's first 20 runs",
    ),
    Entry("jeffreys_poisson", "noninformative", "A rate, Jeffreys prior", "Prussian horse kicks"),
    Entry(
        "jeffreys_bernoulli",
        "noninformative",
        "A probability, Jeffreys prior",
        "Arbuthnot's christenings",
    ),
    Entry(
        "empirical_bayes_normal",
        "empirical_bayes",
        "Group means, fitted prior",
        "BCG vaccine trials",
    ),
    Entry("hierarchical_normal", "hierarchical", "Group means, full Bayes", "Eight schools"),
    Entry("hierarchical_binomial", "hierarchical_counts", "Group proportions", "Batters of 1970"),
    Entry("hierarchical_poisson", "hierarchical_counts", "Group rates", "Pump failures"),
    Entry("prior_shift", "shift", "Class shares after a shift", "Spambase e-mail"),
    Entry(
        "prior_shift_confusion", "shift_confusion", "Class shares, from labels", "Spambase e-mail"
    ),
    Entry(
        "linear_regression",
        "regression",
        "Collinear coefficients",
        "Longley's employment",
        hard=True,
    ),
    Entry(
        "centered_hierarchical_normal",
        "hierarchical",
        "Group means, in a funnel",
        "Eight schools",
        hard=True,
        variant_of="hierarchical_normal",
        options={"centered": True},
    ),
    Entry(
        "heavy_tailed_normal",
        "noninformative",
        "A mean with Cauchy tails",
        "Michelson's first 2 runs",
        hard=True,
        variant_of="jeffreys_normal",
    ),
    Entry(
        "normal_mixture_prior",
        "conjugate",
        "A mean with two modes",
        "School A of the eight",
        hard=True,
    ),
)

CATALOGUE = {entry.name: entry for entry in _ENTRIES}


def find(name: str) -> Entry:
    """The entry of this name, written with hyphens or underscores."""
    key = name.strip().lower().replace("-", "_")
    if key in CATALOGUE:
        return CATALOGUE[key]
    close = get_close_matches(key, CATALOGUE, n=1)
    hint = f" Did you mean {CATALOGUE[close[0]].command_name}?" if close else ""
    raise InputError(f"There is no model named {name!r}.{hint} `bayes-models list` shows them all.")
