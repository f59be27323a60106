"""A digest of a model's density, which tells whether the model was changed after it was built."""

import hashlib

import numpy as np
import pymc as pm
from pytensor.compile import SharedVariable
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Apply, Constant
from pytensor.scalar import Identity
from pytensor.tensor.elemwise import DimShuffle

from .tensors import Tensor, scalar_op_of


def fingerprint(model: pm.Model, deterministics: tuple[str, ...]) -> str:
    """A digest of the graph of the density, with containers taken by name, not by value."""
    seen: dict[Tensor, str] = {}

    def digest(variable: Tensor) -> str:
        if variable not in seen:
            if variable.owner is not None and _is_cosmetic(variable.owner):
                return digest(variable.owner.inputs[0])
            if variable.owner is not None:
                parts = [str(variable.owner.op), *map(digest, variable.owner.inputs)]
            elif isinstance(variable, Constant):
                parts = [repr(np.ravel(variable.data).tolist())]
            elif isinstance(variable, SharedVariable) and variable in model.data_vars:
                parts = ["data", variable.name]
            else:
                parts = [str(variable.type)]
            seen[variable] = hashlib.sha256(repr(parts).encode()).hexdigest()
        return seen[variable]

    # PyMC 5's posterior predictive lists the observed variables a second time.
    observed = dict.fromkeys(model.observed_RVs)
    terms = [
        *((v.name, digest(v), type(model.rvs_to_transforms[v]).__name__) for v in model.free_RVs),
        *((v.name, digest(v), digest(model.rvs_to_values[v])) for v in observed),
        *((v.name, digest(v), "potential") for v in model.potentials),
        *((name, digest(model[name]), "deterministic") for name in deterministics),
    ]
    return hashlib.sha256(repr(sorted(terms)).encode()).hexdigest()


def _is_cosmetic(node: Apply) -> bool:
    """Whether PyMC may add or remove this step behind the user's back.

    Copying rearranges the wrapper of a `pm.Deterministic`, and sampling folds a constant's added
    axes into it.
    """
    if isinstance(node.op, DimShuffle):
        return isinstance(node.inputs[0], Constant)
    return isinstance(node.op, ViewOp) or isinstance(scalar_op_of(node), Identity)
