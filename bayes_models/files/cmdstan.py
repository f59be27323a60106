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


@dataclass(frozen=True)
class Output:
    """One chain's draws, and the method that made them."""

    sheet: Sheet
    method: str
    #: How many of the file's first rows were left out.
    skipped: int
    #: For generated quantities whose fit was not found.
    may_hold_warm_up: bool = False


def is_cmdstan(content: bytes, *, one_of_many: bool) -> bool:
    """Whether this is CmdStan's output. One chain among several may have lost its comments."""
    head = content[: 2**16].removeprefix(b"\xef\xbb\xbf")
    commented = head.startswith(b"#")
    return bool(_VERSION.search(head) or (_HEADER.search(head) and (commented or one_of_many)))


def read_cmdstan(path: str, content: bytes, encoding: str) -> Output:
    """A file's draws, without warm-up. Generated quantities do not mark it, but their fit does."""
    output = _read_output(source_name(path), content, encoding)
    if output.method != "generate_quantities":
        return output
    rows = len(output.sheet.rows)
    for fit_path in _places_of_fit(path, content):
        with suppress(InputError, OSError):
            fit = _read_output(fit_path, read_bytes(fit_path), encoding)
            if (extra := rows - len(fit.sheet.rows)) in (0, fit.skipped):
                return Output(_without_first(output.sheet, extra), output.method, extra)
    return replace(output, may_hold_warm_up=True)


def _places_of_fit(path: str, content: bytes) -> list[str]:
    """The fit that a file of generated quantities names: beside that file, or where it says."""
    if (match := _FIT.search(content)) is None:
        return []
    named = os.fsdecode(match[1])
    # A Windows path takes either kind of slash.
    beside = Path(path).parent / PureWindowsPath(named).name
    return [str(place) for place in (beside, Path(named).absolute()) if os.path.isfile(place)]


def _without_first(sheet: Sheet, count: int) -> Sheet:
    return replace(sheet, data=sheet.data[count:], rows=sheet.rows[count:])


def _read_output(source: str, content: bytes, encoding: str) -> Output:
    lines = list(lines_of(source, content, encoding))
    comments = "".join(line for line in lines if line.startswith("#"))
    settings = dict(reversed(re.findall(r"#\s*(\w+)\s*=[ \t]*(\w+)", comments)))
    if (method := settings.get("method", "sample")) not in _METHODS_WITH_DRAWS:
        raise InputError(
            f"{source} is the output of CmdStan's `{method}` method, which makes no draws. Give "
            f"that of one of {', '.join(_METHODS_WITH_DRAWS)}."
        )
    rows = ("\n" if line.startswith("#") else line for line in lines)
    sheet = read_delimited(source, rows, ("lp__",), encoding)
    variables = [name for name in sheet.names if not name.endswith("__")]
    parameters = variables[: len(variables) // 3]
    if variables and variables == [
        prefix + name for prefix in ("", "p_", "g_") for name in parameters
    ]:
        raise InputError(
            f"{source} is CmdStan's diagnostic file, whose values are on the unconstrained scale. "
            "Give the output file."
        )
    start = _rows_before_draws(source, settings)
    if len(sheet.rows) <= start:
        raise InputError(f"{source} holds no draws. The run may have stopped during warm-up.")
    return Output(_without_first(sheet, start), method, start)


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
