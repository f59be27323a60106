"""Each factory's arguments and documentation, read from its source so that nothing heavy loads."""

import ast
import re
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from textwrap import dedent

from ..targets.catalogue import Entry

_DATA_KEYWORDS = ("exposure", "covariates", "log_likelihoods")


@dataclass(frozen=True)
class Argument:
    """`annotation` and `default` are source text. Data has a value for each row of a table."""

    name: str
    annotation: str
    default: str | None
    keyword_only: bool
    help: str

    @property
    def is_data(self) -> bool:
        return not self.keyword_only or self.name in _DATA_KEYWORDS


@dataclass(frozen=True)
class Signature:
    summary: str
    formula: str
    arguments: tuple[Argument, ...]

    @property
    def takes_functions(self) -> bool:
        return any("Callable" in argument.annotation for argument in self.arguments)


def signature(entry: Entry) -> Signature:
    """What the factory's `def` and its NumPy-style docstring say."""
    function = _functions(entry.module)[entry.function]
    text = ast.get_docstring(function) or ""
    summary, formula, *paragraphs = text.split("\n\n")
    parameters = next(part for part in paragraphs if part.startswith("Parameters\n"))
    helps = {
        name: " ".join(lines.split())
        for names, lines in re.findall(r"^(\w.*)\n((?: +.*\n?)+)", parameters, re.MULTILINE)
        for name in names.split(", ")
    }
    spec = function.args
    defaults = [None] * (len(spec.args) - len(spec.defaults)) + spec.defaults + spec.kw_defaults
    arguments = tuple(
        Argument(
            node.arg,
            ast.unparse(node.annotation) if node.annotation else "",
            ast.unparse(default).replace("np.", "") if default else None,
            node in spec.kwonlyargs,
            helps[node.arg],
        )
        for node, default in zip(spec.args + spec.kwonlyargs, defaults, strict=True)
    )
    return Signature(summary, dedent(formula), arguments)


@cache
def _functions(module: str) -> dict[str, ast.FunctionDef]:
    source = (files("bayes_models") / "models" / f"{module}.py").read_text(encoding="utf-8")
    return {node.name: node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef)}
