"""Finds the targets by name and by tag."""

from collections.abc import Iterable
from difflib import get_close_matches

from ..errors import InputError
from . import real, synthetic
from .catalogue import CATALOGUE
from .target import Definition, Target

#: Its exact posterior is itself found by Monte Carlo.
_LEFT_OUT = "prior_shift_confusion"
#: Its density ends in a wall, so NUTS passes only with the longer runs that `validate` makes.
_WALLED = "pareto_uniform"

_OF_FACTORIES = [
    Definition(
        name,
        ("hard" if entry.hard or name == _WALLED else "easy", "catalogue", "real"),
        f"{entry.summary}: {entry.data}",
        entry.example_model,
    )
    for name, entry in CATALOGUE.items()
    if name != _LEFT_OUT
]
DEFINITIONS = {d.name: d for d in (*_OF_FACTORIES, *synthetic.DEFINITIONS, *real.DEFINITIONS)}


def names(tags: str | Iterable[str] | None = None) -> list[str]:
    """The names of the targets that have all of these tags; by default, of every target.

    Examples
    --------
    >>> names(tags=["hard", "multimodal"])
    ['separated_modes', 'separated_modes_10']
    """
    wanted = {tags} if isinstance(tags, str) else set(tags or ())
    known = {tag for definition in DEFINITIONS.values() for tag in definition.tags}
    if unknown := sorted(wanted - known, key=str):
        raise InputError(f"No target has the tag {unknown[0]!r}. The tags are {sorted(known)}.")
    return [name for name, definition in DEFINITIONS.items() if wanted <= set(definition.tags)]


def get(name: str) -> Target:
    """The target of this name, written with hyphens or underscores.

    Examples
    --------
    >>> get("banana").summary
    "Haario's twisted normal, with b = 0.03"
    """
    key = str(name).strip().lower().replace("-", "_")
    if key in DEFINITIONS:
        return Target(DEFINITIONS[key])
    hint = "".join(f" Did you mean {close}?" for close in get_close_matches(key, DEFINITIONS, n=1))
    raise InputError(
        f"There is no target named {name!r}.{hint} `targets.names()` and `bayes-models benchmark "
        "--list` show them all."
    )
