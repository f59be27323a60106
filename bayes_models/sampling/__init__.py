"""Runs samplers on models. This file names them, without loading PyMC."""

from collections.abc import Callable
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any

from ..errors import InputError

SAMPLERS = ("nutpie", "pymc", "numpyro", "blackjax", "advi")
#: What to install for each sampler that is optional.
_EXTRAS = {"numpyro": "numpyro", "blackjax": "blackjax<1.6"}
#: PyMC calls a progress bar that this version removed.
_FIRST_UNUSABLE_BLACKJAX = (1, 6)

Sampler = str | Callable[..., Any]


def check_sampler(sampler: Sampler) -> None:
    """Refuse a sampler that is unknown or not installed."""
    if callable(sampler):
        return
    if sampler not in SAMPLERS:
        raise InputError(f"`sampler` must be a function or one of {SAMPLERS}, not {sampler!r}.")
    if sampler in _EXTRAS and not find_spec(sampler):
        raise ImportError(
            f"The {sampler} sampler is not installed. It comes with this package's `jax` extra: "
            f'run `pip install ".[jax]"` in a clone, or `pip install "{_EXTRAS[sampler]}"`.'
        )
    if sampler == "blackjax" and _minor_version(sampler) >= _FIRST_UNUSABLE_BLACKJAX:
        raise ImportError(
            f'PyMC cannot run BlackJAX {version(sampler)}. Run `pip install "{_EXTRAS[sampler]}"`.'
        )


def _minor_version(package: str) -> tuple[int, int]:
    major, minor, *_ = version(package).split(".")
    return int(major), int(minor)
