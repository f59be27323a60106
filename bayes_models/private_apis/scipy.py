"""What we use of SciPy that it does not document."""

from scipy import stats

from ..arrays import Array, DataLike


def shapes_loc_scale(
    family: stats.rv_continuous, *args: DataLike, **kwargs: DataLike
) -> tuple[tuple[Array, ...], Array, Array]:
    """A distribution's parameters, however they were passed to one of its methods."""
    return family._parse_args(*args, **kwargs)
