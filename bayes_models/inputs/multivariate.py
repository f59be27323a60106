"""Rows of several variables, and the mean vectors and covariance matrices that go with them."""

import numpy as np
import pandas as pd

from ..arrays import Array, DataLike
from ..errors import InputError, Message, Name
from .values import Values, align, columns_like, finite, read

#: A covariance may be asymmetric by this much, as a correlation, as inverting a matrix leaves it.
_ASYMMETRY = 1e-8
#: The least eigenvalue of its correlations. At this, a solve still keeps about five digits.
_LEAST_EIGENVALUE = 1e-11


def vectors(x: DataLike) -> Values:
    """A row per observation and a column per variable."""
    data = read("x", x, ndim=(2,)).finite().distinct_labels(1)
    if data.array.shape[1] < 2:
        raise InputError(
            Message("{x} needs at least two columns. For one, use {normal_inverse_gamma}.")
        )
    return data


def more_vectors(x: DataLike, labels: pd.Index | None, count: int) -> Values:
    """Further rows, in the order of the earlier data's `count` columns."""
    data = read("x", x, ndim=(2,)).finite().distinct_labels(1)
    return Values("x", columns_like(data, labels, count), (data.labels[0], labels))


def mean_vector(name: str, value: DataLike, data: Values) -> Array:
    """One number for every column of `data`, or one for each."""
    _, mean = align(data, read(name, value, ndim=(0, 1)).finite(), axis=1)
    return mean.array + np.zeros(data.array.shape[1])


def covariance(name: str, value: DataLike, data: Values) -> Array:
    """A covariance matrix for the columns of `data`. A number or a vector gives its diagonal."""
    given = read(name, value, ndim=(0, 1, 2)).finite()
    size = data.array.shape[1]
    if given.array.ndim < 2:
        return np.diag(align(data, given.positive(), axis=1)[1].array + np.zeros(size))
    if given.array.shape != (size, size):
        raise given.error(
            "{it} must be {n} × {n}, as the data has {n} columns, but it has the shape {shape}.",
            n=size,
            shape=given.array.shape,
        )
    rows, columns = (
        align(data, Values(name, np.arange(size), (labels,)), axis=1)[1].array
        for labels in given.labels
    )
    matrix = given.array[np.ix_(rows, columns)]
    sds = np.sqrt(np.abs(np.diag(matrix)))
    if np.any(np.abs(matrix - matrix.T) > _ASYMMETRY * np.outer(sds, sds)):
        raise given.error("{it} must be symmetric. Pass a covariance, not its Cholesky factor.")
    require_positive_definite(
        matrix, Message("{it} must be positive definite, and not nearly singular.", it=Name(name))
    )
    return (matrix + matrix.T) / 2


def wishart_df(df: DataLike, data: Values) -> float:
    """Degrees of freedom that make an inverse-Wishart prior proper."""
    value = finite("df", df)
    least = data.array.shape[1] - 1
    if value <= least:
        raise InputError(
            Message(
                "{df} must be above {least}, the number of variables less one, but it is {value}.",
                least=least,
                value=f"{value:g}",
            )
        )
    return value


def require_positive_definite(matrix: Array, message: str) -> None:
    """Refuse a matrix that is singular or nearly so, whatever the units of its variables."""
    variances = np.diag(matrix)
    if np.any(variances <= 0):
        raise InputError(message)
    if np.linalg.eigvalsh(matrix / np.outer(variances**0.5, variances**0.5))[0] < _LEAST_EIGENVALUE:
        raise InputError(message)
