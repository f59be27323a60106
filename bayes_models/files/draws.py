"""Reads a sampler's draws from netCDF, from CmdStan's CSV files or from a table, and saves ours."""

import io
import json
import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import xarray as xr

from .. import compat
from ..validation.draws import DIVERGENCE_NAMES
from .delimited import lines_of, read_delimited
from .numbers import read_numbers
from .reading import read_bytes, read_sheet, source_name
from .sheet import Sheet, key, listed

_NETCDF = (b"\x89HDF", b"CDF\x01", b"CDF\x02")


def load_draws(
    paths: Sequence[str],
    variables: Collection[str],
    renamed: Mapping[str, str],
    *,
    encoding: str,
    decimal: str | None,
) -> Any:
    """What `compare` takes, with the draws' variables under the names of the `variables`."""
    frames: list[pd.DataFrame] = []
    for chain, path in enumerate(paths):
        source, content = source_name(path), read_bytes(path)
        if is_stan := re.search(rb"(?m)^(?:\xef\xbb\xbf)?\"?lp__\b", content[: 2**16]) and (
            content.lstrip(b"\xef\xbb\xbf").startswith(b"#") or len(paths) > 1
        ):
            sheet = _read_stan(source, lines_of(source, content, encoding), encoding)
        elif len(paths) > 1:
            raise ValueError(
                f"{source} is not a CmdStan file, and only those come one to a chain. Give one "
                "netCDF file, or one table with the columns `chain` and `draw`."
            )
        elif content.startswith(_NETCDF):
            return _read_netcdf(source, content, variables, renamed)
        else:
            sheet = read_sheet(source, content, ("chain", "draw"), encoding=encoding, name=None)
        frame = _frame(sheet, variables, renamed, "." if is_stan else decimal)
        if is_stan:
            frame = frame.assign(chain=chain, draw=np.arange(len(frame)))
        else:
            at = sheet.find("draw")
            frame["chain"] = sheet.text(sheet.find("chain")).to_pandas()
            frame["draw"] = _complete(sheet, [at], decimal)[at]
        if frames and set(frame) != set(frames[0]):
            raise ValueError(f"{source} has other columns than {paths[0]}. Give chains of one run.")
        frames.append(frame)
    return pd.concat(frames, ignore_index=True)


def save_draws(draws: Any, path: Path) -> None:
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
    """The file's name for each of the `variables`, the other way round."""
    present, result = list(dict.fromkeys(present)), {}
    if unknown := [name for name in renamed if name not in present]:
        raise ValueError(f"{source} has no {unknown[0]!r} to rename. It has {listed(present)}.")
    for variable in variables:
        free = [name for name in present if name not in renamed]
        found = (
            [theirs for theirs, ours in renamed.items() if ours == variable]
            or [name for name in free if name == variable]
            or [name for name in free if key(name) == key(variable)]
        )
        if len(found) != 1:
            raise ValueError(
                f"{source} has {'no' if not found else 'more than one'} variable {variable!r}. It "
                f"has {listed(present)}. Give `--rename THEIRS={variable}`, or pick the variables "
                "to judge with `--var`."
            )
        result[found[0]] = variable
    return result


def _frame(
    sheet: Sheet, variables: Collection[str], renamed: Mapping[str, str], decimal: str | None
) -> pd.DataFrame:
    # `theta[1]` and `theta.1` belong to `theta`, unless the whole name is asked for.
    stems = [n if n in renamed else re.split(r"\s*\[|(?<=.)\.", n)[0] for n in sheet.names]
    names = _names(sheet.source, stems, variables, renamed) | {n: n for n in DIVERGENCE_NAMES}
    columns = {
        at: names[stem] + sheet.names[at][len(stem) :].strip()
        for at, stem in enumerate(stems)
        if stem in names
    }
    if len(set(columns.values())) < len(columns):
        raise ValueError(f"{sheet.source} repeats a column's name. Rename all but one.")
    values = _complete(sheet, list(columns), decimal)
    return pd.DataFrame({name: values[at] for at, name in columns.items()})


def _complete(sheet: Sheet, columns: list[int], decimal: str | None) -> dict[int, Any]:
    """A NaN that the sampler wrote is for the verdict to judge. An empty cell is bad input."""
    values = read_numbers(sheet, columns, decimal)
    for at in (at for at in columns if np.isnan(values[at]).any()):
        written = pc.match_substring(sheet.text(at), "nan", ignore_case=True).to_numpy()
        if (gaps := np.isnan(values[at]) & ~written).any():
            raise ValueError(f"{sheet.cell(int(np.argmax(gaps)), at)}, is missing.")
    return values


def _read_stan(source: str, lines: Iterable[str], encoding: str) -> Sheet:
    """One chain, without the comments, saved warm-up, or the mean that heads variational draws."""
    lines = list(lines)
    comments = "".join(line for line in lines if line.startswith("#"))
    settings = dict(reversed(re.findall(r"#\s*(\w+)\s*=\s*(\w+)", comments)))
    rows = ("\n" if line.startswith("#") else line for line in lines)
    sheet = read_delimited(source, rows, ("lp__",), encoding)
    start = int(settings.get("method") == "variational")
    if settings.get("save_warmup") in ("1", "true") and settings.get("algorithm") != "fixed_param":
        warmup = settings.get("num_warmup", settings.get("warmup", 0))
        start = math.ceil(int(warmup) / int(settings.get("thin", 1)))
    return replace(sheet, data=sheet.data[start:], rows=sheet.rows[start:])


def _read_netcdf(
    source: str, content: bytes, variables: Collection[str], renamed: Mapping[str, str]
) -> xr.DataTree:
    engine = "scipy" if content.startswith(b"CDF") else "h5netcdf"
    try:
        with xr.open_datatree(io.BytesIO(content), engine=engine) as tree:
            groups = compat.groups(tree.load())
    except (OSError, ValueError, IndexError) as error:
        raise ValueError(f"{source} cannot be read as netCDF: {error}") from None
    posterior = groups.get("posterior", tree.to_dataset())
    names = _names(source, map(str, posterior.data_vars), variables, renamed)
    groups["posterior"] = xr.Dataset({ours: posterior[theirs] for theirs, ours in names.items()})
    return xr.DataTree.from_dict(groups)
