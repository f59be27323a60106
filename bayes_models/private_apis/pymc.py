"""What we use of PyMC that it does not document."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import pymc as pm
from pymc.distributions.mixture import _HurdleRV
from pymc.distributions.multivariate import _LKJCholeskyCovRV
from pymc.distributions.transforms import _default_transform
from pymc.logprob.transforms import Transform
from pymc.model.core import MODEL_MANAGER
from pytensor.tensor.variable import TensorVariable

HurdleRV = _HurdleRV
LKJCholeskyCovRV = _LKJCholeskyCovRV

#: The name of the rewrite after which an invalid parameter gives −inf instead of an error.
CHECKS_TO_MINUS_INFINITY = "local_check_parameter_to_ninf_switch"


def default_transform(rv: TensorVariable) -> Transform | None:
    """The transform that PyMC gives this random variable when the user names none."""
    return _default_transform(rv.owner.op, rv)


@contextmanager
def no_current_model() -> Iterator[None]:
    """Hide this thread's open `with` blocks, in which a new `pm.Model` would nest."""
    outer = MODEL_MANAGER.active_contexts
    MODEL_MANAGER.active_contexts = []
    try:
        yield
    finally:
        MODEL_MANAGER.active_contexts = outer


def shallow_copy(model: pm.Model, **attributes: object) -> pm.Model:
    """The same variables in a new model object. `copy.copy` would clone the graph, or refuse to."""
    copy = object.__new__(type(model))
    vars(copy).update(vars(model), **attributes)
    return copy


def with_coords(model: pm.Model, coords: Mapping[str, Sequence[object]]) -> pm.Model:
    """A `shallow_copy` with other labels for its dims."""
    return shallow_copy(model, _coords=coords)
