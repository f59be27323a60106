"""Runs samplers on models. This file names them, without loading PyMC."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

SAMPLERS = ("nutpie", "pymc", "numpyro", "blackjax", "advi")

Sampler = str | Callable[..., Any]


def check_sampler(sampler: Sampler) -> None:
    """Refuse a sampler that is unknown or not installed."""
    if callable(sampler):
        return
    if sampler not in SAMPLERS:
        raise ValueError(f"`sampler` must be a function or one of {SAMPLERS}, not {sampler!r}.")
    if sampler in ("numpyro", "blackjax") and not find_spec(sampler):
        raise ImportError(
            f"The {sampler} sampler is not installed. It comes with this package's `jax` extra: "
            f'run `pip install ".[jax]"` in a clone, or `pip install {sampler}`.'
        )
