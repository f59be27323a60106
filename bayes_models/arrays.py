"""Names for the array types used throughout the package."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

#: What users may pass as data: a number, a list, an array or a pandas object.
DataLike: TypeAlias = Any

#: Values of a posterior's variables, each with one leading axis that runs over points.
Points: TypeAlias = Mapping[str, Array]

Seed: TypeAlias = int | np.random.Generator | None
