"""Reads draws in any supported form into `(chain, draw, ...)` arrays in the reference's order."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
import pandas as pd
import xarray as xr

from .. import compat
from ..arrays import Array
from ..errors import InputError

# As R's posterior, CmdStanPy, ArviZ and Turing write them. The first that a table has is used.
CHAIN_NAMES = (".chain", "chain__", "chain")
DRAW_NAMES = (".iteration", ".draw", "iter__", "draw__", "draw", "iteration")
DIVERGENCE_NAMES = ("diverging", "divergent__", "numerical_error")
WEIGHT_NAMES = ("log_weight", ".log_weight")
# Turing's statistics. Stan's end in two underscores.
_STATISTICS = (
    *("lp", "logjoint", "logprior", "loglikelihood", "log_density", "n_steps", "is_accept"),
    *("acceptance_rate", "tree_depth", "step_size", "nom_step_size", "hamiltonian_energy"),
    *("hamiltonian_energy_error", "max_hamiltonian_energy_error"),
)
_COMPONENT = re.compile(r"(.+?)(?:\s*\[(.*)\]|\.(\d+(?:\.\d+)*))", re.DOTALL)

_EMCEE = "emcee's `get_chain()` is (draw, walker, parameter), so its first two axes need swapping"


class Labelled(Protocol):
    """A variable's shape, and the labels of each of its axes."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def labels(self) -> tuple[pd.Index, ...]: ...


def read_draws(
    draws: Any, variables: Mapping[str, Labelled], rename: Mapping[str, str] | None = None
) -> dict[str, Array]:
    """The draws of these variables, and of no others. `rename` maps the draws' names to theirs."""
    draws = _posterior_of(draws)
    source = _source_names(variables, rename)
    if isinstance(draws, pd.DataFrame):
        table, layout = _sorted_by_chain(draws)
        arrays = {
            k: _from_columns(table, source[k], v).reshape(*layout, *v.shape)
            for k, v in variables.items()
        }
    elif isinstance(draws, Mapping):
        for name in source.values():
            if name not in draws:
                raise _missing(name, list(draws))
        arrays = {k: _from_array(draws[source[k]], k, v) for k, v in variables.items()}
    else:
        raise InputError(
            "`draws` must be ArviZ data with a posterior group, a dict of (chain, draw, ...) "
            f"arrays or a DataFrame with `chain` and `draw`, but it is a {type(draws).__name__}."
            + f" Give each variable an array of its own; {_EMCEE}."
            * isinstance(draws, np.ndarray)
        )

    layouts = {name: array.shape[:2] for name, array in arrays.items()}
    if len(set(layouts.values())) > 1:
        raise InputError(f"The variables differ in their numbers of chains and draws: {layouts}.")
    return arrays


def holds_draws(value: Any) -> bool:
    """Whether this is in one of the forms that draws take."""
    if isinstance(value := _posterior_of(value), Mapping) and value:
        return all(isinstance(v, list) or hasattr(v, "__array__") for v in value.values())
    return isinstance(value, pd.DataFrame)


def labels_in(draws: Any) -> dict[str, tuple[pd.Index, ...]]:
    """The labels of each variable in some draws, without the sampler's own columns."""
    if isinstance(draws := _posterior_of(draws), pd.DataFrame):
        return labels_of_columns(draws.columns)
    result = {}
    for name, values in draws.items():
        if isinstance(values, xr.DataArray) and {"chain", "draw"} <= set(values.dims):
            dims = [dim for dim in values.dims if dim not in ("chain", "draw")]
            result[name] = tuple(_numbered(values.get_index(dim)) for dim in dims)
        else:
            result[name] = tuple(map(pd.RangeIndex, _floats(values, name).shape[2:]))
    return {name: labels for name, labels in result.items() if _is_variable(name)}


def labels_of_columns(columns: Iterable[Any]) -> dict[str, tuple[pd.Index, ...]]:
    """The same, from columns such as `sigma`, `theta[1]` and `theta.1`."""
    keys: dict[str, list[list[str]]] = {}
    for column in map(str, columns):
        name, key = column, list[str]()
        if match := _COMPONENT.fullmatch(column):
            name, key = match[1], match[3].split(".") if match[3] else re.split(r",\s*", match[2])
        keys.setdefault(name, []).append(key)
    result = {}
    for name, rows in keys.items():
        # A label may itself hold a comma.
        rows = rows if len(set(map(len, rows))) == 1 else [[", ".join(row)] for row in rows]
        axes = [pd.Index(axis).unique() for axis in zip(*rows, strict=True)]
        result[name] = tuple(map(_numbered, axes))
    # Only Turing keeps its statistics among the variables. Elsewhere `lp` may be a parameter.
    turing = "iteration" in result or len(result.keys() & _STATISTICS) > 2
    statistics = _STATISTICS if turing else ()
    return {k: labels for k, labels in result.items() if _is_variable(k) and k not in statistics}


def read_log_weights(draws: Any, given: Any, layout: tuple[int, int]) -> Array | None:
    """The `(chain, draw)` log weights that are given, or that the draws hold."""
    draws = _posterior_of(draws)
    held = [name for name in WEIGHT_NAMES if name in draws]
    if len(held) + (given is not None) > 1:
        raise InputError(
            f"The draws hold weights in `{held[0]}`, and more were given. Keep one set."
        )
    if held and isinstance(draws, pd.DataFrame):
        given = _sorted_by_chain(draws)[0][held[0]].to_numpy().reshape(layout)
    elif held:
        given = draws[held[0]]
    if given is None:
        return None
    if isinstance(given, xr.DataArray) and set(given.dims) == {"chain", "draw"}:
        given = given.transpose("chain", "draw")
    logs = _floats(given, "log_weights")
    if (logs := logs[None] if logs.ndim == 1 and layout[0] == 1 else logs).shape != layout:
        raise InputError(
            f"`log_weights` must have the (chain, draw) shape {layout}, but has {logs.shape}."
        )
    if logs.size and not np.isfinite(logs.max()):
        raise InputError("The log weights must be numbers or −inf, and not all of them −inf.")
    return logs if logs.size else None


def count_divergences(draws: Any) -> int | None:
    """How many transitions diverged, where the draws say."""
    stats = draws if isinstance(draws, pd.DataFrame) else compat.groups(draws).get("sample_stats")
    for name in DIVERGENCE_NAMES:
        if stats is not None and name in stats:
            return int(stats[name].sum())
    return None


def swapped_axes(chains: int, length: int) -> list[str]:
    """The likely cause, where draws with more chains than draws in each do not pass."""
    if not chains > length > 0:
        return []
    return [
        f"These were read as {chains:,} chains of {length:,} draws. If they are {length:,} chains "
        f"of {chains:,}, transpose them to (chain, draw, ...): {_EMCEE}."
    ]


def checked_rename(rename: Any) -> dict[str, str]:
    """`rename` as a dict of names, no two of which map to one."""
    rename = {} if rename is None else rename
    if not isinstance(rename, Mapping) or not all(
        isinstance(name, str) for pair in rename.items() for name in pair
    ):
        raise InputError(f"`rename` must be a dict from name to name, but it is {rename!r}.")
    if len(set(rename.values())) < len(rename):
        raise InputError(f"`rename` gives two variables the same name: {dict(rename)}.")
    return dict(rename)


def _source_names(wanted: Iterable[str], rename: Any) -> dict[str, str]:
    """The draws' name for each wanted variable."""
    rename = checked_rename(rename)
    theirs = {ours: name for name, ours in rename.items()}
    if lost := [name for name in wanted if name in rename and name not in theirs]:
        raise InputError(
            f"`rename` takes {lost[0]!r} away from the draws, and the reference needs it. It maps "
            "the draws' names to the reference's."
        )
    return {name: theirs.get(name, name) for name in wanted}


def _posterior_of(draws: Any) -> Any:
    if (posterior := compat.groups(draws).get("posterior")) is not None:
        return posterior
    return draws.to_dataset() if isinstance(draws, xr.DataTree) else draws


def _is_variable(name: str) -> bool:
    own = (*CHAIN_NAMES, *DRAW_NAMES, *DIVERGENCE_NAMES, *WEIGHT_NAMES, "")
    return name not in own and not str(name).endswith("__")


def _numbered(labels: pd.Index) -> pd.Index:
    """Labels that only count the components, from 0 or from 1, as a range."""
    for counted in (pd.RangeIndex(len(labels)), pd.RangeIndex(1, len(labels) + 1)):
        if set(map(str, labels)) == set(map(str, counted)):
            return counted
    return labels


def _from_array(values: Any, name: str, variable: Labelled) -> Array:
    labelled = isinstance(values, xr.DataArray) and {"chain", "draw"} <= set(values.dims)
    if labelled:
        values = values.transpose("chain", "draw", ...)
    array = _floats(values, name)
    if array.shape[2:] == (1,) and not variable.shape:
        return array[..., 0]
    if array.ndim < 2 or array.shape[2:] != variable.shape:
        wanted = ", ".join(["chain", "draw", *map(str, variable.shape)])
        raise InputError(
            f"The draws of {name!r} must have the shape ({wanted}), but have {array.shape}. "
            "A single chain needs a leading axis of length 1."
            + f" {_EMCEE}."
            * (array.ndim > 1 and array.shape[0] > array.shape[1])
        )
    if labelled:
        for axis, (dim, labels) in enumerate(zip(values.dims[2:], variable.labels, strict=True), 2):
            if dim in values.indexes:
                array = array.take(_match(name, values.indexes[dim], labels), axis=axis)
    return array


def _sorted_by_chain(frame: pd.DataFrame) -> tuple[pd.DataFrame, tuple[int, int]]:
    present = {*frame.columns, *frame.index.names}
    keys = [next((n for n in names if n in present), "") for names in (CHAIN_NAMES, DRAW_NAMES)]
    if not all(keys):
        raise InputError(
            f"A DataFrame of draws needs the columns `chain` and `draw`, but has {_some(frame)}. "
            f"The names may be any of {_some(CHAIN_NAMES)}, and of {_some(DRAW_NAMES)}."
        )
    chain, draw = keys
    if in_index := [key for key in keys if key not in frame.columns]:
        frame = frame.reset_index(in_index)
    if frame[keys].isna().any(axis=None) or frame.duplicated(keys).any():
        raise InputError(f"Each row of draws needs its own pair of `{chain}` and `{draw}`.")
    lengths = frame[chain].value_counts(sort=False).loc[lambda counts: counts > 0]
    if lengths.nunique() > 1:
        raise InputError(f"The chains differ in length: {lengths.to_dict()}. Trim them to match.")
    order = frame[keys].assign(**{draw: _floats(frame[draw], draw)}).reset_index(drop=True)
    layout = len(lengths), len(frame) // max(len(lengths), 1)
    return frame.iloc[order.sort_values(keys).index], layout


def _from_columns(table: pd.DataFrame, name: str, variable: Labelled) -> Array:
    """The columns `name`, `name[i]`, `name.i`, `name[i,j]` or `name.i.j`."""
    if not variable.shape:
        if name not in table:
            raise _missing(name, table)
        return _floats(table[name], name)

    pattern, axes = (
        re.compile(rf"{re.escape(name)}(?:\[(.*)\]|\.(.+))", re.DOTALL),
        len(variable.shape),
    )
    columns, keys = [], []
    for position, column in enumerate(table.columns):
        if match := pattern.fullmatch(str(column)):
            key, separator = (match[2], r"\.") if match[1] is None else (match[1], r",\s*")
            columns.append(position)
            keys.append(re.split(separator, key) if axes > 1 else [key])
    if not columns:
        raise _missing(name, table)
    if len(columns) != np.prod(variable.shape) or any(len(key) != axes for key in keys):
        raise InputError(
            f"{name!r} has the shape {variable.shape} in the reference, but the draws have the "
            f"columns {_some(table.columns[columns])}."
        )

    found = pd.Series(columns, pd.MultiIndex.from_tuples(map(tuple, keys)))
    levels = [found.index.unique(axis) for axis in range(axes)]
    wanted = [x[_match(name, x, labels)] for x, labels in zip(levels, variable.labels, strict=True)]
    return _floats(table.iloc[:, found.loc[pd.MultiIndex.from_product(wanted)].to_numpy()], name)


def _match(name: str, found: pd.Index, wanted: pd.Index) -> list[int]:
    """Where each wanted label is: by label, else by position if counted from 0 or from 1."""
    place = {str(label): i for i, label in enumerate(found)}
    count = len(wanted)
    for labels in (wanted, range(count), range(1, count + 1)):
        keys = [str(label) for label in labels]
        if len(found) == count and place.keys() == set(keys):
            return [place[key] for key in keys]
    # A reference without labels has only its order to offer to draws with names.
    named = not all(label.isdecimal() for label in place)
    if named and len(place) == count and isinstance(wanted, pd.RangeIndex):
        return list(range(count))
    raise InputError(
        f"The components of {name!r} are labelled {_some(found)} in the draws and "
        f"{_some(wanted)} in the reference. Use the same labels, or number them from 0 or 1."
    )


def _floats(values: Any, name: str) -> Array:
    try:
        return np.ma.filled(np.ma.asarray(values, dtype=float), np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"The draws of {name!r} must be an array of numbers: {error}") from None


def _missing(name: str, present: Any) -> InputError:
    return InputError(
        f"The draws lack the variable {name!r}; they have {_some(present)}. "
        "Give it that name with `rename`, or leave it out with `var_names`."
    )


def _some(labels: Sequence[Any]) -> str:
    shown = [str(label) for label in labels]
    return ", ".join(shown[:12]) + (", ..." if len(shown) > 12 else "") if shown else "nothing"
