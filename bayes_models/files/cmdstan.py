"""Reads the CSV files that CmdStan writes."""

import math
import os
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath

from ..errors import InputError
from .delimited import lines_of, read_delimited
from .reading import read_bytes, source_name
from .sheet import Sheet

_METHODS_WITH_DRAWS = ("sample", "variational", "pathfinder", "laplace", "generate_quantities")
_VERSION = re.compile(rb"(?m)^#\s*stan_version_major\s*=")
_HEADER = re.compile(rb"(?m)^\"?lp__\b")
_FIT = re.compile(rb"(?m)^#\s*fitted_params\s*=[ \t]*(.*\S)")
#: The comments and the header lie within this many first bytes.
_HEAD_BYTES = 2**16


@dataclass(frozen=True)
class CmdStanChain:
    """One chain's draws, and the method that made them."""

    sheet: Sheet
    method: str
    #: How many of the file's first rows were left out.
    skipped: int
    #: For generated quantities whose fit was not found.
    may_hold_warm_up: bool = False


def is_cmdstan(content: bytes, *, one_of_many: bool) -> bool:
    """Whether this is CmdStan's output. One chain among several may have lost its comments."""
    head = content[:_HEAD_BYTES].removeprefix(b"\xef\xbb\xbf")
    commented = head.startswith(b"#")
    return bool(_VERSION.search(head) or (_HEADER.search(head) and (commented or one_of_many)))


def read_cmdstan(path: str, content: bytes, encoding: str) -> CmdStanChain:
    """A file's draws, without warm-up. Generated quantities do not mark it, but their fit does."""
    output = _read_chain(source_name(path), content, encoding)
    if output.method != "generate_quantities":
        return output
    rows = len(output.sheet.rows)
    for fit_path in _places_of_fit(path, content):
        with suppress(InputError, OSError):
            fit = _read_chain(fit_path, read_bytes(fit_path), encoding)
            extra = rows - len(fit.sheet.rows)
            if extra in (0, fit.skipped):
                return CmdStanChain(_without_first(output.sheet, extra), output.method, extra)
    return replace(output, may_hold_warm_up=True)


def _places_of_fit(path: str, content: bytes) -> list[str]:
    """The fit that a file of generated quantities names: beside that file, or where it says."""
    match = _FIT.search(content)
    if match is None:
        return []
    named = os.fsdecode(match[1])
    # A Windows path takes either kind of slash.
    beside = Path(path).parent / PureWindowsPath(named).name
    return [str(place) for place in (beside, Path(named).absolute()) if os.path.isfile(place)]


def _without_first(sheet: Sheet, count: int) -> Sheet:
    return replace(sheet, data=sheet.data[count:], rows=sheet.rows[count:])


def _read_chain(source: str, content: bytes, encoding: str) -> CmdStanChain:
    lines = list(lines_of(source, content, encoding))
    comments = "".join(line for line in lines if line.startswith("#"))
    settings = dict(reversed(re.findall(r"#\s*(\w+)\s*=[ \t]*(\w+)", comments)))
    method = settings.get("method", "sample")
    if method not in _METHODS_WITH_DRAWS:
        raise InputError(
            f"{source} is the output of CmdStan's `{method}` method, which makes no draws. Give "
            f"that of one of {', '.join(_METHODS_WITH_DRAWS)}."
        )
    rows = ("\n" if line.startswith("#") else line for line in lines)
    sheet = read_delimited(source, rows, ("lp__",), encoding)
    if _is_diagnostic(sheet.names):
        raise InputError(
            f"{source} is CmdStan's diagnostic file, whose values are on the unconstrained scale. "
            "Give the output file."
        )
    start = _rows_before_draws(source, settings)
    if len(sheet.rows) <= start:
        raise InputError(f"{source} holds no draws. The run may have stopped during warm-up.")
    return CmdStanChain(_without_first(sheet, start), method, start)


def _is_diagnostic(names: list[str]) -> bool:
    """Whether the columns are parameters, then their momenta `p_`, then their gradients `g_`."""
    variables = [name for name in names if not name.endswith("__")]
    parameters = variables[: len(variables) // 3]
    expected = [prefix + name for prefix in ("", "p_", "g_") for name in parameters]
    return bool(variables) and variables == expected


def check_methods(methods: set[str]) -> None:
    """Refuse files of different methods."""
    if len(methods) > 1:
        raise InputError(
            f"The files come from CmdStan's {' and '.join(sorted(methods))} methods. Give chains "
            "of one run."
        )


def _rows_before_draws(source: str, settings: dict[str, str]) -> int:
    """Saved warm-up, or the mean that heads variational draws."""
    if settings.get("save_warmup") in ("1", "true") and settings.get("algorithm") != "fixed_param":
        warmup = settings.get("num_warmup", settings.get("warmup", "0"))
        thin = settings.get("thin", "1")
        if not (warmup.isdecimal() and thin.isdecimal() and int(thin)):
            raise InputError(f"{source} has comments that do not give the length of its warm-up.")
        return math.ceil(int(warmup) / int(thin))
    return int(settings.get("method") == "variational")
