"""One call for every sampler."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

import numpy as np
import pymc as pm

from .. import inputs
from ..arrays import Seed
from ..errors import NoReferenceError
from ..graph.compilation import python_mode
from ..graph.provenance import provenance_of, require_model
from . import Sampler, check_sampler
from .advi import sample_advi


def sample(
    model: pm.Model,
    *,
    sampler: Sampler = "nutpie",
    draws: int = 1000,
    chains: int = 4,
    random_seed: Seed = None,
    **options: Any,
) -> Any:
    """Sample a model, and return the container that `pm.sample` returns.

    Parameters
    ----------
    model
        Any PyMC model. Data that `pm.set_data` gave a factory's model is checked first.
    sampler
        `"nutpie"`, `"pymc"`, `"numpyro"` or `"blackjax"` for NUTS, `"advi"` for variational
        inference, or a function `f(model, *, draws, chains, random_seed)`, whose result is
        returned as it is.
    draws, chains
        The draws per chain, after tuning, and the number of chains.
    random_seed
        An integer or a NumPy generator.
    **options
        For `pm.sample` (`tune`, `target_accept`, `progressbar`), `pm.fit` or your function.

    Examples
    --------
    >>> import bayes_models as bm
    >>> sample(bm.beta_binomial(2, 10), random_seed=0).posterior["p"].shape
    (4, 1000)
    """
    require_model(model)
    check_sampler(sampler)
    check_changed_data(model)
    settings = {
        "draws": inputs.whole_number("draws", draws),
        "chains": inputs.whole_number("chains", chains),
        "random_seed": random_seed,
        **options,
    }
    if callable(sampler):
        return sampler(model, **settings)
    settings.setdefault("progressbar", False)
    if sampler == "advi":
        return sample_advi(model, **settings)
    with python_mode() if sampler == "nutpie" else nullcontext():
        return pm.sample(model=model, nuts_sampler=sampler, **settings)


def quiet_sampler(
    model: pm.Model,
    sampler: Sampler,
    chains: int,
    rng: np.random.Generator,
    options: Mapping[str, Any],
) -> Callable[[int], Any]:
    """A function from a number of draws to a fresh run, without PyMC's own commentary."""
    require_model(model)
    check_sampler(sampler)
    chains = inputs.whole_number("chains", chains)
    options = {**quiet_options(sampler), **options}

    def run(draws: int) -> Any:
        seed = int(rng.integers(2**30))
        with _silenced():
            return sample(
                model, sampler=sampler, draws=draws, chains=chains, random_seed=seed, **options
            )

    return run


def quiet_options(sampler: Sampler) -> dict[str, Any]:
    """What turns off PyMC's diagnostics, which a verdict repeats."""
    return {} if callable(sampler) or sampler == "advi" else {"compute_convergence_checks": False}


def check_changed_data(model: pm.Model) -> None:
    """Raise what the factory would, since NUTS returns draws even for an improper posterior."""
    # The twin makes the factory's checks, and unlike it takes statistics and stored priors.
    with suppress(NoReferenceError):
        if (provenance := provenance_of(model)).changed(model):
            provenance.exact_posterior(model)


@contextmanager
def _silenced() -> Iterator[None]:
    logger = logging.getLogger("pymc")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)
