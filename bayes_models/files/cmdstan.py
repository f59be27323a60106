"""Reads the CSV files that CmdStan writes."""

import math
import re
import warnings
from collections.abc import Iterable
from dataclasses import replace

from ..errors import BayesModelsWarning, InputError
from .delimited import read_delimited
from .sheet import Sheet

_METHODS_WITH_DRAWS = ("sample", "variational", "pathfinder", "laplace", "generate_quantities")
_VERSION = re.compile(rb"(?m)^#\s*stan_version_major\s*=")
_HEADER = re.compile(rb"(?m)^\"?lp__\b")


def is_cmdstan(content: bytes, *, one_of_many: bool) -> bool:
    """Whether this is CmdStan's output. One chain among several may have lost its comments."""
    head = content[: 2**16].removeprefix(b"\xef\xbb\xbf")
    commented = head.startswith(b"#")
    return bool(_VERSION.search(head) or (_HEADER.search(head) and (commented or one_of_many)))


def read_cmdstan(source: str, lines: Iterable[str], encoding: str) -> tuple[Sheet, str]:
    """One chain's draws, and the method that made them."""
    lines = list(lines)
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
    return replace(sheet, data=sheet.data[start:], rows=sheet.rows[start:]), method


def check_methods(methods: set[str]) -> None:
    """Refuse files of different methods, and say what generated quantities cannot show."""
    if len(methods) > 1:
        raise InputError(
            f"The files come from CmdStan's {' and '.join(sorted(methods))} methods. Give chains "
            "of one run."
        )
    if "generate_quantities" in methods:
        warnings.warn(
            "A file of generated quantities does not mark warm-up, so all its rows are judged. If "
            "the fit saved its warm-up, generate them from a fit that did not.",
            BayesModelsWarning,
            stacklevel=2,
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
