"""Which values a model's free variables can take."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob import transforms

from ..arrays import Array
from ..errors import NoReferenceError
from ..graph.analysis.elementwise import finite_support
from ..graph.constraints import constrained
from ..graph.evaluate.compilation import python_mode
from ..graph.inverse_wishart import LogCholesky
from ..graph.joint_density import JointDensity
from ..models.support.non_centred import NonCentredBeta, NonCentredGamma
from ..private_apis.pymc import default_transform

#: The transforms that map the real line onto an interval, one component at a time.
_ELEMENTWISE = (
    transforms.LogTransform,
    transforms.LogOddsTransform,
    transforms.IntervalTransform,
    pm.distributions.transforms.LogExpM1,
)
#: Two transforms of one type have the same bounds if they agree at two points. Any two serve.
_PROBES = np.array([-1.0, 2.0])


def is_discrete(density: JointDensity, name: str) -> bool:
    return density.inputs[name].dtype == "int64"


def required_support(density: JointDensity, name: str) -> Array:
    """The values that a discrete variable can take. It refuses one that has infinitely many."""
    support = finite_support(density.model[name], density.parameters(name), density.fold)
    if support is None:
        raise NoReferenceError(
            f"{name} is discrete and has no fixed, finite range, so it cannot be summed over. If "
            "it stands for missing data, leave those rows out. Otherwise give it a Categorical or "
            "DiscreteUniform prior."
        )
    return support


def fixed_bounds(density: JointDensity, name: str) -> tuple[Array, Array] | None:
    """The bounds of each component, unless there is some other kind of constraint."""
    transform = density.transform(name)
    shape = density.start(name).shape
    if transform is None and name not in density.zero_sums:
        return np.full(shape, -np.inf), np.full(shape, np.inf)
    if isinstance(transform, transforms.SimplexTransform):
        return np.zeros(shape), np.ones(shape)
    if isinstance(transform, transforms.CircularTransform):
        return np.full(shape, -np.pi), np.full(shape, np.pi)
    if not isinstance(transform, _ELEMENTWISE):
        return None
    parents = density.model[name].owner.inputs
    infinities = (pt.as_tensor(np.full(shape, end)) for end in (-np.inf, np.inf))
    ends = density.graphs([transform.backward(end, *parents) for end in infinities])
    if density.names_in(ends):
        return None
    lower, upper = np.sort([density.fold.example(end) for end in ends], axis=0)
    return np.asarray(lower), np.asarray(upper)


def bounding(density: JointDensity) -> set[str]:
    """The variables on which another variable's bounds depend."""
    names: set[str] = set()
    for name in density.inputs:
        transform = density.transform(name)
        if transform is not None:
            rv = density.model[name]
            unconstrained = density.graphs([transform.forward(rv, *rv.owner.inputs)])
            names |= set(density.names_in(unconstrained)) - {name}
    return names


@python_mode()
def cut_by_transform(density: JointDensity) -> set[str]:
    """The variables whose transform, such as `ordered`, cuts away a part of their prior."""
    names = {rv.name for rv in constrained(density.model)}
    return {name for name in names if not _keeps_the_support(density, name)}


def _keeps_the_support(density: JointDensity, name: str) -> bool:
    rv = density.model[name]
    transform = density.transform(name)
    if isinstance(transform, NonCentredBeta | NonCentredGamma | LogCholesky):
        return True
    default = default_transform(rv)
    if default is None or transform is None or type(default) is not type(transform):
        return False
    probes = pt.as_tensor(_PROBES).reshape((2, *[1] * rv.ndim))
    both = density.graphs([t.backward(probes, *rv.owner.inputs) for t in (default, transform)])
    return np.array_equal(*map(density.fold.example, both))
