"""The catalogue: every model by name, with its factory, exact posterior and real example."""

from difflib import get_close_matches

from ..errors import InputError
from . import conjugate, hard, hierarchical, noninformative, shift
from .entry import ENTRIES, Entry

CATALOGUE = {
    entry.name: entry
    for module in (conjugate, noninformative, hierarchical, shift, hard)
    for entry in ENTRIES
    if entry.example.__module__ == module.__name__
}


def find(name: str) -> Entry:
    """The entry of this name, written with hyphens or underscores."""
    key = name.strip().lower().replace("-", "_")
    if key in CATALOGUE:
        return CATALOGUE[key]
    close = get_close_matches(key, CATALOGUE, n=1)
    hint = f" Did you mean {CATALOGUE[close[0]].command_name}?" if close else ""
    raise InputError(f"There is no model named {name!r}.{hint} `bayes-models list` shows them all.")
