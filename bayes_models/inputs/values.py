"""One argument as checked floats with their labels."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from numbers import Real
from typing import Self

import numpy as np
import pandas as pd

from ..arrays import Array, DataLike
from ..errors import InputError, InPython, Message, Name, Position, RowLabels

#: Beyond this, a double cannot hold every whole number.
LARGEST_COUNT = 2**53 - 1
#: For `read`, where an argument may have any number of axes.
ANY_NDIM = tuple(range(10))
_SHAPES = {0: "a single number", 1: "one-dimensional", 2: "a table"}


@dataclass(frozen=True)
class Values:
    """An argument's numbers, and the labels of each axis where the user gave any."""

    name: str
    array: Array
    labels: tuple[pd.Index | None, ...]

    def index(self, axis: int = 0) -> pd.Index:
        """The labels of an axis, or its positions if it has none."""
        labels = self.labels[axis]
        return pd.RangeIndex(self.array.shape[axis]) if labels is None else labels

    def dims_along(self, dim: str) -> str | None:
        """For the container of an argument that is one number, or one for each label of `dim`."""
        return dim if self.array.ndim else None

    def require(self, ok: Array, rule: str, remedy: str) -> Self:
        """Raise an `InputError` that names the first value that is not `ok`.

        If `rule` or `remedy` names another argument or a factory, make it a `Message`.
        """
        if np.all(ok):
            return self
        where = tuple(int(i) for i in np.argwhere(~np.atleast_1d(ok))[0])[: self.array.ndim]
        value = self.array[where]
        found = "missing (NaN)" if np.isnan(value) else f"{value:.16g}"
        template = "{it} must {rule}, but {at} is {found}. {remedy}"
        raise self.error(template, rule=rule, at=self.describe(where), found=found, remedy=remedy)

    def error(self, template: str, **fields: object) -> InputError:
        """An error whose `Message` calls this argument `{it}`."""
        return InputError(Message(template, it=Name(self.name), **fields))

    def describe(self, where: tuple[int, ...], *, whole_row: bool = False) -> Position | str:
        """A position with its labels, for a message."""
        pairs = zip(self.labels, where, strict=False)
        labels = tuple(str(axis[i]) for axis, i in pairs if axis is not None)
        return Position(self.name, where, labels, whole_row) if where else "it"

    def finite(self) -> Self:
        return self.require(np.isfinite(self.array), "be finite", "Correct or remove that value.")

    def positive(self) -> Self:
        return self.finite().require(self.array > 0, "be positive", "Give a value above zero.")

    def non_negative(self) -> Self:
        return self.finite().require(
            self.array >= 0, "not be negative", "Correct or remove that value."
        )

    def counts(self) -> Self:
        return (
            self.non_negative()
            .require(
                self.array == np.floor(self.array),
                "hold whole numbers",
                "Pass counts, not rates or averages.",
            )
            .require(
                self.array <= LARGEST_COUNT,
                "be below 2**53",
                "Larger counts cannot be held exactly.",
            )
        )

    def distinct_labels(self, axis: int = 0) -> Self:
        """Refuse repeated labels on an axis whose labels will name parameters."""
        labels = self.labels[axis]
        if labels is not None and not labels.is_unique:
            text = labels.map(str)
            position = int(np.argmax(text.duplicated()))
            rows = axis % self.array.ndim == 0
            raise self.error(
                "{labels} repeats the label {label} at {at}. Give each one its own label{other}.",
                labels=RowLabels(self.name) if rows else Name(self.name),
                label=repr(text[position]),
                at=Position(self.name, (position,)) if rows else f"position {position}",
                other=InPython(", or pass an array without labels"),
            )
        return self


def read(name: str, value: DataLike, *, ndim: tuple[int, ...]) -> Values:
    """Turn a number, sequence, mapping, array or pandas object into floats with labels."""
    if isinstance(value, Mapping):
        value = pd.Series(value)
    elif hasattr(value, "dims") and hasattr(value, "to_pandas"):
        value = value.to_pandas()
    if isinstance(value, pd.Series | pd.DataFrame):
        raw = value.to_numpy()
        labels: tuple[pd.Index | None, ...] = tuple(_plain_labels(axis) for axis in value.axes)
    else:
        raw = _as_array(name, value)
        labels = (None,) * raw.ndim

    if raw.ndim == 2 and raw.shape[1] == 1 and max(ndim) == 1:
        raw = raw[:, 0]
        labels = labels[:1]
    if raw.ndim == 0 and ndim == (1,):
        raw = raw.reshape(1)
        labels = (None,)
    values = _as_floats(Values(name, raw, labels))
    if raw.ndim not in ndim:
        wanted = " or ".join(_SHAPES.get(n, f"{n}-dimensional") for n in ndim)
        raise values.error("{it} must be {form}, but it has shape {n}.", form=wanted, n=raw.shape)
    if raw.size == 0:
        raise values.error("{it} is empty. Give at least one value.")
    return values


def align(first: Values, second: Values, *, axis: int = 0) -> tuple[Values, Values]:
    """Match `second` to an axis of `first`: by label if both have labels, else by position.

    A single number matches anything. Both results carry the labels that either had.
    """
    if second.array.ndim == 0:
        return first, second
    ours = first.labels[axis]
    theirs = second.labels[0]
    if ours is not None and theirs is not None and not ours.equals(theirs):
        second = replace(second, array=second.array[_order(first.name, ours, second.name, theirs)])
    if first.array.shape[axis] != len(second.array):
        across = (" rows", " columns")[axis] if first.array.ndim == 2 else " values"
        raise first.error(
            "{it} has {length} but {other} has {other_length}. Their lengths must match.",
            length=f"{first.array.shape[axis]}{across}",
            other=Name(second.name),
            other_length=len(second.array),
        )
    labels = list(first.labels)
    labels[axis] = theirs if ours is None else ours
    return replace(first, labels=tuple(labels)), replace(second, labels=(labels[axis],))


def columns_like(values: Values, labels: pd.Index | None, count: int) -> Array:
    """New data with its last axis in the order of earlier data's `count` columns."""
    if values.array.shape[-1] != count:
        raise InputError(
            f"`{values.name}` has {values.array.shape[-1]} columns, and the earlier data had "
            f"{count}. Their lengths must match."
        )
    columns = values.labels[-1]
    if labels is None or columns is None:
        return values.array
    return values.array[..., _order("earlier", labels, values.name, columns)]


def finite(name: str, value: DataLike) -> float:
    """A single finite number."""
    return float(read(name, value, ndim=(0,)).finite().array)


def positive(name: str, value: DataLike) -> float:
    """A single number above zero."""
    return float(read(name, value, ndim=(0,)).positive().array)


def probability(name: str, value: DataLike) -> float:
    """A single number strictly between 0 and 1."""
    number = finite(name, value)
    if not 0 < number < 1:
        template = "{it} must lie strictly between 0 and 1, but it is {value}."
        raise InputError(Message(template, it=Name(name), value=f"{number:g}"))
    return number


def whole_number(name: str, value: DataLike) -> int:
    """A single whole number, at least 1."""
    return int(read(name, value, ndim=(0,)).positive().counts().array)


def one_of(name: str, value: object, choices: tuple[str, ...]) -> str:
    """An option, in any letter case."""
    if not isinstance(value, str) or value.lower() not in choices:
        template = "{it} must be one of {choices} here, but it is {value}."
        raise InputError(Message(template, it=Name(name), choices=choices, value=repr(value)))
    return value.lower()


def _as_array(name: str, value: DataLike) -> Array:
    if np.ma.isMaskedArray(value):
        return np.where(np.ma.getmaskarray(value), None, value.data)  # type: ignore[call-overload]
    try:
        array = np.asarray(value)
    except ValueError:
        message = Message("{it} has rows of different lengths. Make them equal.", it=Name(name))
        raise InputError(message) from None
    # NumPy turns [1, "a"] into two strings, which would hide where the bad value is.
    return np.asarray(value, dtype=object) if array.dtype.kind in "US" else array


def _as_floats(raw: Values) -> Values:
    if raw.array.dtype.kind in "biuf":
        return replace(raw, array=raw.array.astype(float, order="C"))
    floats = np.full(raw.array.shape, np.nan)
    for where, item in np.ndenumerate(raw.array):
        if isinstance(item, Real | Decimal | np.bool_) and not isinstance(item, np.timedelta64):
            floats[where] = float(item)
        elif item is not None and item is not pd.NA:
            raise raw.error(
                "{it} must hold numbers, but {at} is {found}.{remedy}",
                at=raw.describe(where),
                found=f"{item!r:.60}",
                remedy=InPython(" Pass numbers, as a list, an array or a pandas object."),
            )
    return replace(raw, array=floats)


def _plain_labels(index: pd.Index) -> pd.Index:
    """Labels that samplers and netCDF files can hold: numbers, naive dates or text."""
    if isinstance(index, pd.MultiIndex):
        return pd.Index([", ".join(map(str, label)) for label in index])
    if isinstance(index.dtype, np.dtype) and index.dtype.kind in "biufM":
        return index.rename(None)
    if index.inferred_type == "string" and not index.hasnans:
        return index.rename(None)
    plain = pd.Index(list(index), tupleize_cols=False)
    if isinstance(plain.dtype, np.dtype) and plain.dtype.kind in "biuf":
        return plain
    return pd.Index([str(label) for label in index])


def _order(our_name: str, ours: pd.Index, their_name: str, theirs: pd.Index) -> Array:
    """Where each of our labels stands among theirs."""
    names: dict[str, object] = {"first": Name(our_name), "second": Name(their_name)}
    names["by_position"] = InPython(", or pass an array to match them by position")
    for name, labels, other_name, other in (
        (our_name, ours, their_name, theirs),
        (their_name, theirs, our_name, ours),
    ):
        extra = labels[~labels.isin(other)]
        if len(extra):
            names |= {"one": Name(name), "other": Name(other_name)}
            template = (
                "The labels of {first} and {second} disagree: {one} has {label} and {other} does "
                "not. Give both the same labels{by_position}."
            )
            raise InputError(Message(template, label=repr(extra.tolist()[0]), **names))
    if not (ours.is_unique and theirs.is_unique):
        template = (
            "{first} and {second} have repeated labels that do not line up, so they cannot be "
            "matched. Use distinct labels{by_position}."
        )
        raise InputError(Message(template, **names))
    return theirs.get_indexer(ours)
