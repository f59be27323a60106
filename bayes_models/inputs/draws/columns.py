"""Reads the column names of a table of draws, such as `sigma`, `theta[north]` and `theta.1`.

No other module takes such a name apart, whether the table is a DataFrame or a file.
"""

import itertools
import math
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

import pandas as pd

from .components import POSITIONS, first_number, numbered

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
#: A table with this many of those names is Turing's. One or two may be a model's own parameters.
_LEAST_TURING_STATISTICS = 3
#: Columns that only Stan, R and Turing write. Their indices are positions, counted from 1.
_POSITIONAL_TOOLS = ("lp__", "chain__", ".chain", "iteration")
_DOTTED = re.compile(r"(.+?)\.(\d+(?:\.\d+)*)", re.DOTALL)


@dataclass(frozen=True)
class Column:
    """A column's `text`, as the `name` of a variable and the `index` of any component of it."""

    text: str
    name: str
    index: str | None = None
    dotted: bool = False

    @property
    def labels(self) -> list[str]:
        """The index along each axis."""
        if self.index is None:
            return []
        return self.index.split(".") if self.dotted else re.split(r",\s*", self.index)


def parse_column(text: str) -> Column:
    """The name may hold dots and brackets itself, as `bs(x, knots=[0.5])[0]` does."""
    if text.endswith("]") and "[" in text[1:]:
        # The index is the last pair of brackets, unless a label such as (0, 5] unbalances them.
        depths = list(itertools.accumulate((c == "[") - (c == "]") for c in text))
        outermost = [at for at in range(1, len(text)) if text[at] == "[" and depths[at - 1] == 0]
        start = outermost[-1] if outermost and depths[-1] == 0 else text.index("[", 1)
        return Column(text, text[:start].rstrip(), text[start + 1 : -1])
    if match := _DOTTED.fullmatch(text):
        return Column(text, match[1], match[2], dotted=True)
    return Column(text, text)


def parse_columns(columns: Iterable[object], whole: Collection[str]) -> list[Column]:
    """Each column of a table. Those named in `whole` are variables, whatever they look like."""
    texts = map(str, columns)
    return [Column(text, text) if text in whole else parse_column(text) for text in texts]


def split_column(text: str, is_known: Callable[[str], bool]) -> tuple[str, str]:
    """A column's variable, and the rest of its name, such as `[1]` or `.north`.

    A known name is preferred: the whole text, then the usual reading, then what precedes any dot.
    """
    parsed = parse_column(text).name
    before_dots = [text[:at] for at in range(len(text) - 1, 0, -1) if text[at] == "."]
    name = next(filter(is_known, (text, parsed, *before_dots)), parsed)
    return name, text[len(name) :].strip()


def indexes_by_position(columns: Iterable[object]) -> bool:
    """Whether the table comes from a tool in which `theta[1]` is the first component."""
    return any(column in _POSITIONAL_TOOLS for column in columns)


def is_variable(name: str) -> bool:
    """Whether this is not one of the names under which samplers keep their own records."""
    own = (*CHAIN_NAMES, *DRAW_NAMES, *DIVERGENCE_NAMES, *WEIGHT_NAMES, "")
    return name not in own and not str(name).endswith("__")


def labels_of_columns(
    columns: Iterable[object], wanted: Collection[str] = ()
) -> dict[str, tuple[pd.Index, ...]]:
    """The labels of each variable's axes. Samplers' own columns count only if they are `wanted`."""
    texts = list(map(str, columns))
    parsed = parse_columns(texts, wanted)
    for name in set(wanted).difference(texts):
        for at, column in columns_of(name, parsed).items():
            parsed[at] = column
    groups: dict[str, list[Column]] = {}
    for column in parsed:
        groups.setdefault(column.name, []).append(column)
    positional = indexes_by_position(texts)
    result: dict[str, tuple[pd.Index, ...]] = {}
    for name, group in groups.items():
        if _are_separate_variables(group):
            result |= {column.text: () for column in group}
        else:
            result[name] = tuple(map(_in_order, axes_of(group, _labels(group), positional)))
    # Only Turing keeps its statistics among the variables. Elsewhere `lp` may be a parameter.
    turing = "iteration" in result or len(result.keys() & _STATISTICS) >= _LEAST_TURING_STATISTICS
    statistics = _STATISTICS if turing else ()
    return {
        name: labels
        for name, labels in result.items()
        if name in wanted or (is_variable(name) and name not in statistics)
    }


def columns_of(name: str, columns: Sequence[Column]) -> dict[int, Column]:
    """The components of a variable that is known to be an array, by their places in the table."""
    found = {at: c for at, c in enumerate(columns) if c.name == name and c.index is not None}
    if found:
        return found
    # Knowing the name settles what `parse_column` cannot: `theta.north`, or `x0.5.1` of `x0.5`.
    pattern = re.compile(rf"{re.escape(name)}(?:\[(.*)\]|\.(.+))", re.DOTALL)
    return {
        at: Column(column.text, name, match[2] or match[1], dotted=match[1] is None)
        for at, column in enumerate(columns)
        if (match := pattern.fullmatch(column.text))
    }


def labels_given(columns: Iterable[Column], axes: Sequence[pd.Index]) -> list[tuple[str, ...]]:
    """Each column's label along each axis of a variable whose `axes` are known.

    Their labels show which commas separate the axes, and which are part of a label.
    """
    if len(axes) == 1:
        return [(column.index or "",) for column in columns]
    known = {
        separator.join(labels): labels for labels in label_grid(axes) for separator in (", ", ",")
    }
    return [tuple(known.get(column.index or "", column.labels)) for column in columns]


def label_grid(axes: Sequence[pd.Index]) -> list[tuple[str, ...]]:
    """The labels of each component as text, in the order in which an array holds them."""
    return list(itertools.product(*(map(str, axis) for axis in axes)))


def axes_of(
    columns: Collection[Column], labels: Sequence[Sequence[str]], positional: bool
) -> list[pd.Index]:
    """The distinct labels along each axis, named `POSITIONS` where that is what they are.

    `labels` has a row for each column, and `positional` is what `indexes_by_position` says.
    """
    axes = [pd.Index(axis).unique() for axis in zip(*labels, strict=True)]
    # One axis with names shows that all are labelled, as in brms's `r_group[1,Intercept]`.
    counted = all(first_number(axis) == 1 for axis in axes)
    if counted and (positional or all(column.dotted for column in columns)):
        return [axis.rename(POSITIONS) for axis in axes]
    return axes


def _are_separate_variables(columns: Sequence[Column]) -> bool:
    """Whether columns only look like the components of one variable.

    So do `sigma` and `sigma.1`, or `x > 0.5` and `x > 0.7`, whose dots are decimal points.
    """
    if any(column.index is None for column in columns):
        return True
    decimal = columns[0].dotted and columns[0].name[-1].isdecimal()
    return decimal and first_number(pd.unique(pd.Index([c.labels[0] for c in columns]))) is None


def _labels(columns: Sequence[Column]) -> list[list[str]]:
    """Each column's labels. Where those do not fill a grid, a comma is part of a label."""
    rows = [column.labels for column in columns]
    if len(set(map(len, rows))) == 1:
        sizes = [len(set(axis)) for axis in zip(*rows, strict=True)]
        if math.prod(sizes) == len(rows):
            return rows
    return [[column.index or ""] for column in columns]


def _in_order(axis: pd.Index) -> pd.Index:
    """Put positions in order, and numbers that were sorted as text, with 10 before 2."""
    first = first_number(axis)
    if first is not None and (axis.name == POSITIONS or axis.is_monotonic_increasing):
        return pd.RangeIndex(first, first + len(axis), name=axis.name)
    return numbered(axis)
