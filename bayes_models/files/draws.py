"""Reads a sampler's draws from netCDF, from CmdStan's CSV files or from a table, and saves ours."""

import io
import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import xarray as xr

from .. import compat
from ..arrays import Array
from ..errors import InputError
from ..inputs.draws.columns import (
    CHAIN_NAMES,
    DIVERGENCE_NAMES,
    DRAW_NAMES,
    WEIGHT_NAMES,
    indexes_by_position,
    labels_of_columns,
    split_column,
)
from .cmdstan import check_methods, is_cmdstan, read_cmdstan
from .numbers import read_numbers
from .reading import read_bytes, read_sheet, source_name
from .sheet import Sheet, key, listed

_NETCDF = (b"\x89HDF", b"CDF\x01", b"CDF\x02")
#: The attribute of a table of draws that names a file whose first rows may be warm-up.
UNMARKED_WARM_UP = "unmarked_warm_up"


def load_draws(
    paths: Sequence[str],
    variables: Collection[str],
    renamed: Mapping[str, str],
    *,
    encoding: str,
    decimal: str | None,
) -> pd.DataFrame | xr.DataTree:
    """What `compare` takes: the weights, and these `variables` under their names, or else all."""
    frames: list[pd.DataFrame] = []
    methods = set()
    attrs = {}
    for chain, path in enumerate(paths):
        source = source_name(path)
        content = read_bytes(path)
        if is_cmdstan(content, one_of_many=len(paths) > 1):
            output = read_cmdstan(path, content, encoding)
            sheet = output.sheet
            if any(name in sheet.names for name in CHAIN_NAMES):
                # A table of several chains, with CmdStan's columns among its own.
                if len(paths) > 1:
                    raise _not_a_chain(source)
                return _table(sheet, variables, renamed, decimal)
            methods.add(output.method)
            if output.may_hold_warm_up:
                attrs[UNMARKED_WARM_UP] = source
        elif len(paths) > 1:
            raise _not_a_chain(source)
        elif content.startswith(_NETCDF):
            return _read_netcdf(source, content, variables, renamed)
        else:
            wanted = (*CHAIN_NAMES, *DRAW_NAMES)
            sheet = read_sheet(source, content, wanted, encoding=encoding, name=None)
            return _table(sheet, variables, renamed, decimal)
        frame = _frame(sheet, variables, renamed, ".")
        frame = frame.assign(chain__=chain, draw__=np.arange(len(frame)))
        if frames and set(frame) != set(frames[0]):
            raise InputError(f"{source} has other columns than {paths[0]}. Give chains of one run.")
        frames.append(frame)
    check_methods(methods)
    table = pd.concat(frames, ignore_index=True)
    table.attrs.update(attrs)
    return table


def save_draws(draws: object, path: Path) -> None:
    """Write what `pm.sample` returned as netCDF."""
    groups = {}
    for name, group in compat.groups(draws).items():
        # netCDF has no booleans or dicts among its attributes.
        attrs = {
            k: v if type(v) in (str, int, float) else json.dumps(v, default=str)
            for k, v in group.attrs.items()
        }
        groups[name] = group.assign_attrs(attrs)
    xr.DataTree.from_dict(groups).to_netcdf(path, engine="h5netcdf")


def _names(
    source: str, present: Iterable[str], variables: Collection[str], renamed: Mapping[str, str]
) -> dict[str, str]:
    """A dict from the file's names to ours, for each of the `variables` and for any weights."""
    present = list(dict.fromkeys(present))
    if unknown := [name for name in renamed if name not in present]:
        raise InputError(f"{source} has no {unknown[0]!r} to rename. It has {listed(present)}.")
    free = [name for name in present if name not in renamed]
    # A parameter may be called log_weight too.
    weight_keys = set(map(key, WEIGHT_NAMES)) - set(map(key, variables))
    result = {name: "log_weight" for name in free if key(name) in weight_keys}
    result |= {theirs: ours for theirs, ours in renamed.items() if ours == "log_weight"}
    if len(result) > 1:
        raise InputError(f"{source} has more than one set of weights: {listed(list(result))}.")
    for variable in variables:
        found = (
            [theirs for theirs, ours in renamed.items() if ours == variable]
            or [name for name in free if name == variable]
            or [name for name in free if key(name) == key(variable)]
        )
        if len(found) != 1:
            raise InputError(
                f"{source} has {'no' if not found else 'more than one'} variable {variable!r}. It "
                f"has {listed(present)}. Give `--rename THEIRS={variable}`, or pick the variables "
                "to judge with `--var`."
            )
        result[found[0]] = variable
    return result


def _all_variables(columns: Iterable[str]) -> list[str]:
    own = set(map(key, (*CHAIN_NAMES, *DRAW_NAMES, *WEIGHT_NAMES)))
    names = labels_of_columns(column for column in columns if column.strip())
    return [name for name in names if key(name) not in own]


def _table(
    sheet: Sheet, variables: Collection[str], renamed: Mapping[str, str], decimal: str | None
) -> pd.DataFrame:
    """A table that holds every chain."""
    frame = _frame(sheet, variables, renamed, decimal)
    chain = _position(sheet, CHAIN_NAMES)
    draw = _position(sheet, DRAW_NAMES)
    # The chain's column tells `compare` whether the indices are positions.
    chain_name = "chain__" if indexes_by_position(sheet.names) else "chain"
    return frame.assign(
        **{chain_name: sheet.text(chain).to_pandas()},
        draw__=_complete(sheet, [draw], decimal)[draw],
    )


def _frame(
    sheet: Sheet, variables: Collection[str], renamed: Mapping[str, str], decimal: str | None
) -> pd.DataFrame:
    """The columns of these variables, of any weights and of any divergences, under our names."""
    variables = variables or _all_variables(sheet.names)
    known = set(map(key, (*renamed, *variables)))
    parts = [split_column(text, lambda name: key(name) in known) for text in sheet.names]
    flags = {sheet.names[at]: name for name in DIVERGENCE_NAMES for at in sheet.matches(name)}
    names = flags | _names(sheet.source, [name for name, _ in parts], variables, renamed)
    columns = {at: names[name] + index for at, (name, index) in enumerate(parts) if name in names}
    if len(set(columns.values())) < len(columns):
        raise InputError(f"{sheet.source} repeats a column's name. Rename all but one.")
    values = _complete(sheet, list(columns), decimal)
    return pd.DataFrame({name: values[at] for at, name in columns.items()})


def _complete(sheet: Sheet, columns: list[int], decimal: str | None) -> dict[int, Array]:
    """A NaN that the sampler wrote is for the verdict to judge. An empty cell is bad input."""
    values = read_numbers(sheet, columns, decimal)
    for at in (at for at in columns if np.isnan(values[at]).any()):
        written = pc.match_substring(sheet.text(at), "nan", ignore_case=True).to_numpy()
        gaps = np.isnan(values[at]) & ~written
        if gaps.any():
            raise InputError(f"{sheet.cell(int(np.argmax(gaps)), at)}, is missing.")
    return values


def _position(sheet: Sheet, names: Sequence[str]) -> int:
    """The column that numbers the chains or the draws, under any of its usual names."""
    found = [name for name in names if name in sheet.names] or list(filter(sheet.matches, names))
    if not found:
        raise InputError(
            f"{sheet.source} has no column {next(filter(str.isalpha, names))!r}. A table of draws "
            f"needs one of {listed(names)}. Its columns are {listed(sheet.names)}."
        )
    return sheet.find(found[0])


def _not_a_chain(source: str) -> InputError:
    return InputError(
        f"{source} is not a CmdStan file, and only those come one to a chain. Give one netCDF "
        "file, or one table with the columns `chain` and `draw`."
    )


def _read_netcdf(
    source: str, content: bytes, variables: Collection[str], renamed: Mapping[str, str]
) -> xr.DataTree:
    engine = "scipy" if content.startswith(b"CDF") else "h5netcdf"
    try:
        with xr.open_datatree(io.BytesIO(content), engine=engine) as tree:
            groups = compat.groups(tree.load())
    except (OSError, ValueError, IndexError) as error:
        raise InputError(f"{source} cannot be read as netCDF: {error}") from None
    posterior = groups.get("posterior", tree.to_dataset())
    present = list(map(str, posterior.data_vars))
    names = _names(source, present, variables or _all_variables(present), renamed)
    arrays = {ours: posterior[theirs] for theirs, ours in names.items()}
    groups["posterior"] = xr.Dataset(arrays, attrs=posterior.attrs)
    return xr.DataTree.from_dict(groups)
