"""Reads draws in any supported form into `(chain, draw, ...)` arrays in the reference's order."""

import itertools
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
import pandas as pd
import xarray as xr

from ... import compat
from ...arrays import Array
from ...errors import InputError
from ..bambi import missing_from_bambi, saved_by_bambi
from .columns import (
    CHAIN_NAMES,
    DIVERGENCE_NAMES,
    DRAW_NAMES,
    WEIGHT_NAMES,
    Column,
    axes_of,
    columns_of,
    indexes_by_position,
    is_variable,
    label_grid,
    labels_given,
    labels_of_columns,
    parse_columns,
)
from .components import COORDINATES, POSITIONS, first_number, matches, numbered

_EMCEE = "emcee's `get_chain()` is (draw, walker, parameter), so its first two axes need swapping"


class LabelledAxes(Protocol):
    """A variable's shape, and the labels of each of its axes."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def labels(self) -> tuple[pd.Index, ...]: ...


def read_draws(
    draws: object,
    variables: Mapping[str, LabelledAxes],
    rename: Mapping[str, str] | None = None,
    *,
    likeliest: bool = True,
) -> dict[str, Array]:
    """The draws of these variables, and of no others. `rename` maps the draws' names to theirs.

    Where numbered components can be matched in two ways, `likeliest` says which way is taken.
    """
    draws = posterior_of(draws)
    source = source_names(variables, rename)
    if isinstance(draws, pd.DataFrame):
        table, layout = _sorted_by_chain(draws)
        scalars = {source[name] for name, variable in variables.items() if not variable.shape}
        columns = parse_columns(table.columns, scalars)
        arrays = {
            k: _from_columns(table, columns, source[k], v, likeliest).reshape(*layout, *v.shape)
            for k, v in variables.items()
        }
    elif isinstance(draws, Mapping):
        for name in source.values():
            if name not in draws:
                raise missing_from_bambi(name) if saved_by_bambi(draws) else _missing(name, draws)
        arrays = {k: _from_array(draws[source[k]], k, v, likeliest) for k, v in variables.items()}
    else:
        message = (
            "`draws` must be ArviZ data with a posterior group, a dict of (chain, draw, ...) "
            f"arrays or a DataFrame with `chain` and `draw`, but it is a {type(draws).__name__}."
        )
        if isinstance(draws, np.ndarray):
            message += f" Give each variable an array of its own; {_EMCEE}."
        raise InputError(message)

    layouts = {name: array.shape[:2] for name, array in arrays.items()}
    if len(set(layouts.values())) > 1:
        raise InputError(f"The variables differ in their numbers of chains and draws: {layouts}.")
    return arrays


def holds_draws(value: object) -> bool:
    """Whether this is in one of the forms that draws take."""
    value = posterior_of(value)
    if isinstance(value, Mapping) and value:
        return all(isinstance(v, list) or hasattr(v, "__array__") for v in value.values())
    return isinstance(value, pd.DataFrame)


def labels_in(draws: object, wanted: Collection[str] = ()) -> dict[str, tuple[pd.Index, ...]]:
    """The labels of each variable in some draws, without a sampler's columns unless `wanted`."""
    posterior = posterior_of(draws)
    if isinstance(posterior, pd.DataFrame):
        return labels_of_columns(posterior.columns, wanted)
    result = {}
    for name, values in posterior.items():
        if isinstance(values, xr.DataArray) and {"chain", "draw"} <= set(values.dims):
            dims = [dim for dim in values.dims if dim not in ("chain", "draw")]
            result[name] = tuple(_reference_axis(values, dim) for dim in dims)
        else:
            result[name] = tuple(map(pd.RangeIndex, _floats(values, name).shape[2:]))
    return {name: labels for name, labels in result.items() if name in wanted or is_variable(name)}


def read_log_weights(
    draws: object, given: object, layout: tuple[int, int], parameters: Collection[str]
) -> Array | None:
    """The `(chain, draw)` log weights that are given, or that the draws hold.

    One of the `parameters` may be called `log_weight`, and is then no weight.
    """
    posterior = posterior_of(draws)
    held = [name for name in WEIGHT_NAMES if name in posterior and name not in parameters]
    if len(held) + (given is not None) > 1:
        raise InputError(
            f"The draws hold weights in `{held[0]}`, and more were given. Keep one set."
        )
    if held and isinstance(posterior, pd.DataFrame):
        given = _sorted_by_chain(posterior)[0][held[0]].to_numpy().reshape(layout)
    elif held:
        given = posterior[held[0]]
    if given is None:
        return None
    if isinstance(given, xr.DataArray) and set(given.dims) == {"chain", "draw"}:
        given = given.transpose("chain", "draw")
    logs = _floats(given, "log_weights")
    if logs.ndim == 1 and layout[0] == 1:
        logs = logs[None]
    if logs.shape != layout:
        raise InputError(
            f"`log_weights` must have the (chain, draw) shape {layout}, but has {logs.shape}."
        )
    if logs.size and not np.isfinite(logs.max()):
        raise InputError("The log weights must be numbers or −inf, and not all of them −inf.")
    return logs if logs.size else None


def count_divergences(draws: object) -> int | None:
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


def checked_rename(rename: object) -> dict[str, str]:
    """`rename` as a dict of names, no two of which map to one."""
    rename = {} if rename is None else rename
    if not isinstance(rename, Mapping) or not all(
        isinstance(name, str) for pair in rename.items() for name in pair
    ):
        raise InputError(f"`rename` must be a dict from name to name, but it is {rename!r}.")
    if len(set(rename.values())) < len(rename):
        raise InputError(f"`rename` gives two variables the same name: {dict(rename)}.")
    return dict(rename)


def source_names(wanted: Iterable[str], rename: object) -> dict[str, str]:
    """The draws' name for each wanted variable."""
    rename = checked_rename(rename)
    theirs = {ours: name for name, ours in rename.items()}
    if lost := [name for name in wanted if name in rename and name not in theirs]:
        raise InputError(
            f"`rename` takes {lost[0]!r} away from the draws, and the reference needs it. It maps "
            "the draws' names to the reference's."
        )
    return {name: theirs.get(name, name) for name in wanted}


def posterior_of(draws: object) -> Any:
    """The posterior group of ArviZ data, or any other form as it is."""
    posterior = compat.groups(draws).get("posterior")
    if posterior is not None:
        return posterior
    return draws.to_dataset() if isinstance(draws, xr.DataTree) else draws


def _axis(values: xr.DataArray, dim: Hashable) -> pd.Index:
    """A dim's coordinates. ArviZ makes up the name `theta_dim_0`, and numbers it from 0."""
    labels = values.get_index(dim).to_flat_index()
    made_up = str(dim).rstrip("0123456789").endswith("_dim_") and first_number(labels) == 0
    return labels.rename(POSITIONS if made_up and labels.is_monotonic_increasing else COORDINATES)


def _reference_axis(values: xr.DataArray, dim: Hashable) -> pd.Index:
    axis = _axis(values, dim)
    return pd.RangeIndex(len(axis), name=POSITIONS) if axis.name == POSITIONS else numbered(axis)


def _in_order_of(values: xr.DataArray, variable: LabelledAxes) -> xr.DataArray:
    """With the dims in the order that the reference's labels call for. Bambi changes that order."""
    dims = [dim for dim in values.dims if dim not in ("chain", "draw")]
    found = {dim: set(map(str, values.get_index(dim))) for dim in dims}
    wanted = [set(map(str, labels)) for labels in variable.labels]
    fitting = (
        order for order in itertools.permutations(dims) if [*map(found.get, order)] == wanted
    )
    return values.transpose("chain", "draw", *next(fitting, dims))


def _from_array(values: Any, name: str, variable: LabelledAxes, likeliest: bool) -> Array:
    labelled = isinstance(values, xr.DataArray) and {"chain", "draw"} <= set(values.dims)
    if labelled:
        values = _in_order_of(values, variable)
    array = _floats(values, name)
    if array.shape[2:] == (1,) and not variable.shape:
        return array[..., 0]
    if array.ndim < 2 or array.shape[2:] != variable.shape:
        wanted = ", ".join(["chain", "draw", *map(str, variable.shape)])
        message = (
            f"The draws of {name!r} must have the shape ({wanted}), but have {array.shape}. "
            "A single chain needs a leading axis of length 1."
        )
        if array.ndim > 1 and array.shape[0] > array.shape[1]:
            message += f" {_EMCEE}."
        raise InputError(message)
    if labelled:
        for axis, (dim, labels) in enumerate(zip(values.dims[2:], variable.labels, strict=True), 2):
            if dim in values.indexes:
                array = array.take(_match(name, _axis(values, dim), labels, likeliest), axis=axis)
    return array


def _sorted_by_chain(frame: pd.DataFrame) -> tuple[pd.DataFrame, tuple[int, int]]:
    """The rows in order of chain and draw, and the number of chains and of draws in each."""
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


def _from_columns(
    table: pd.DataFrame,
    columns: Sequence[Column],
    name: str,
    variable: LabelledAxes,
    likeliest: bool,
) -> Array:
    """The columns `name`, `name[i]`, `name.i`, `name[i,j]` or `name.i.j`."""
    if not variable.shape:
        if name not in table:
            raise _missing(name, table)
        return _floats(table[name], name)

    own = columns_of(name, columns)
    if not own:
        raise _missing(name, table)
    keys = labels_given(own.values(), variable.labels)
    found = dict(zip(keys, own, strict=True))
    fits = all(len(key) == len(variable.shape) for key in keys)
    if not fits or not len(own) == len(found) == np.prod(variable.shape):
        raise InputError(
            f"{name!r} has the shape {variable.shape} in the reference, but the draws have the "
            f"columns {_some([column.text for column in own.values()])}."
        )

    # No tool that numbers the components would write them in the order of shuffled labels.
    in_label_order = keys == label_grid(variable.labels)
    positional = indexes_by_position(table.columns) and not in_label_order
    axes = axes_of(own.values(), keys, positional)
    wanted = [
        axis[_match(name, axis, labels, likeliest)]
        for axis, labels in zip(axes, variable.labels, strict=True)
    ]
    return _floats(table.iloc[:, [found[key] for key in itertools.product(*wanted)]], name)


def _match(name: str, found: pd.Index, wanted: pd.Index, likeliest: bool) -> list[int]:
    """Where each wanted component is."""
    if readings := matches(found, wanted):
        return readings[0 if likeliest else -1]
    raise InputError(
        f"The components of {name!r} are labelled {_some(found)} in the draws and "
        f"{_some(wanted)} in the reference. Use the same labels, or number them from 0 or 1."
    )


def _floats(values: object, name: str) -> Array:
    try:
        return np.ma.filled(np.ma.asarray(values, dtype=float), np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"The draws of {name!r} must be an array of numbers: {error}") from None


def _missing(name: str, present: Iterable[object]) -> InputError:
    return InputError(
        f"The draws lack the variable {name!r}; they have {_some(present)}. "
        "Give it that name with `rename`, or leave it out with `var_names`."
    )


def _some(labels: Iterable[object]) -> str:
    shown = [str(label) for label in labels]
    if not shown:
        return "nothing"
    return ", ".join(shown[:12]) + (", ..." if len(shown) > 12 else "")
