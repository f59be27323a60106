"""The package's warning and errors, and messages that record which input they are about."""

from dataclasses import dataclass
from string import Formatter
from typing import Any, Self


class BayesModelsWarning(UserWarning):
    """An answer was computed, but should not be trusted as it stands."""


class BayesModelsError(ValueError):
    """Any refusal by this package. Other exceptions come from a bug, or from the user's code."""


class InputError(BayesModelsError):
    """An argument or a file is not what it must be."""


class ImproperPosteriorError(BayesModelsError):
    """The prior and the data leave a posterior with infinite mass."""


class NoReferenceError(BayesModelsError):
    """The model may be sound, but its posterior is not known by any route that was tried."""


class NumericalError(BayesModelsError):
    """The answer exists, but cannot be computed accurately in double precision."""


@dataclass(frozen=True)
class Name:
    """An argument or a factory. With a `value`, that setting of the argument."""

    name: str
    value: str = ""

    def __str__(self) -> str:
        value = self.value if self.value == "False" else repr(self.value)
        return f"{self.name}={value}" if self.value else f"`{self.name}`"


class RowLabels(Name):
    """The labels of an argument's rows, as opposed to its values."""


@dataclass(frozen=True)
class Position:
    """A place in an argument, with its labels if it has any. `whole_row` names a table's row."""

    argument: str
    index: tuple[int, ...]
    labels: tuple[str, ...] = ()
    whole_row: bool = False

    def __str__(self) -> str:
        text = f"{'the row at ' * self.whole_row}position {', '.join(map(str, self.index))}"
        return f"{text} (label {', '.join(map(repr, self.labels))})" if self.labels else text


@dataclass(frozen=True)
class InPython:
    """Advice that is of no use on the command line, which shows `instead`."""

    text: str
    instead: str = ""

    def __str__(self) -> str:
        return self.text


#: What the command line advises when it has pooled rows that may be arms or groups.
COMMANDS_FOR_ROWS = (
    "`bayes-models ab` compares arms, and `bayes-models shrink` estimates each group."
)


class Message(str):
    """The text of an error or a warning, which keeps the `parts` that it was made of.

    The command line shows a `Name` as a column, a flag or a command, and a `Position` as a row of
    the file. It shows a plain string as it is.

    Parameters
    ----------
    template
        Text with fields in braces. A field that is not among the `fields` is a `Name`: `{x}`, or
        with a value, `{method:full}`. Never put users' text in the template itself.
    **fields
        Values, the terms above, or other messages.

    Examples
    --------
    >>> message = Message("{se} is zero at {at}. Use {method:full}.", at=Position("se", (2,)))
    >>> print(message)
    `se` is zero at position 2. Use method='full'.
    >>> message.parts[0]
    Name(name='se', value='')
    """

    parts: tuple[object, ...]

    def __new__(cls, template: str, /, **fields: object) -> Self:
        parts: list[object] = []
        for text, key, spec, _ in Formatter().parse(template):
            parts += [text] if text else []
            if key is not None:
                field = fields.get(key, Name(key, spec or ""))
                parts += field.parts if isinstance(field, Message) else [field]
        message = super().__new__(cls, "".join(map(str, parts)))
        message.parts = tuple(parts)
        return message

    def __getnewargs_ex__(self) -> tuple[tuple[str], dict[str, Any]]:
        # Unpickling must not take the finished text for a template.
        return ("{text}",), {"text": str(self)}
