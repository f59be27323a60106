"""Makes forward draws obey the transforms that PyMC applies only when it samples a posterior.

A transform such as `ordered` confines the joint density to its image, without renormalising any
conditional. Rejecting every joint draw that leaves an image therefore gives exact draws. Sorting
exchangeable components first is exact too, and spares most rejections.
"""

import warnings
from collections.abc import Sequence

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import Ordered
from pymc.logprob import transforms
from pytensor.graph.fg import FunctionGraph
from pytensor.tensor.random.op import RandomVariable

from ..private_apis.pymc import default_transform
from .evaluate.compilation import graph_lock
from .tensors import Tensor


@graph_lock()
def constrained(model: pm.Model) -> list[Tensor]:
    """The free variables whose transform may exclude values that their prior allows."""
    return [rv for rv in model.free_RVs if _may_exclude(model.rvs_to_transforms[rv], rv)]


@graph_lock()
def within_constraints(model: pm.Model, variables: Sequence[Tensor]) -> tuple[list[Tensor], Tensor]:
    """Graphs that draw these variables, which include the free ones, and whether to keep a draw."""
    restricted = constrained(model)
    if not restricted:
        return list(variables), pt.constant(np.array(True))
    graph = FunctionGraph(outputs=list(variables), clone=True, copy_inputs=False)
    copies = dict(zip(variables, graph.outputs, strict=True))
    for original in restricted:
        rv = copies[original]
        legal, inside = _within_image(rv, model.rvs_to_transforms[original])
        graph.replace(rv, legal, import_missing=True)
        graph.add_output(inside, import_missing=True)
    return graph.outputs[: len(variables)], pt.all(graph.outputs[len(variables) :])


def _within_image(rv: Tensor, transform: transforms.Transform) -> tuple[Tensor, Tensor]:
    """A draw that is moved into the transform's image, and whether it lay there already.

    It lies there if the transform and its inverse return it, to half of its digits.
    """
    inputs = rv.owner.inputs
    value = rv
    if (ordering := _sortable(transform, rv)) is not None:
        value = pt.sort(rv, axis=-1)[..., :: 1 if ordering.ascending else -1]
    free = transform.forward(value, *inputs)
    slack = np.sqrt(np.finfo(rv.dtype).eps) * (1 + abs(value).max())
    inside = (abs(transform.backward(free, *inputs) - value) <= slack).all()
    # A draw that will be rejected must still be a legal parameter for what depends on it.
    legal = pt.switch(inside, value, transform.backward(pt.zeros_like(free), *inputs))
    return legal.astype(rv.dtype), inside


def _may_exclude(transform: transforms.Transform | None, rv: Tensor) -> bool:
    with warnings.catch_warnings():
        # PyMC gave any warning when the model was built.
        warnings.simplefilter("ignore")
        default = default_transform(rv)
    # An interval may have other bounds than the default one.
    return transform is not None and (
        type(transform) is not type(default) or isinstance(transform, transforms.IntervalTransform)
    )


def _sortable(transform: transforms.Transform, rv: Tensor) -> Ordered | None:
    """The ordering, if it acts on components that are independent and identically distributed."""
    *before, last = getattr(transform, "transform_list", [transform])
    op = rv.owner.op
    if not (isinstance(last, Ordered) and isinstance(op, RandomVariable) and op.ndim_supp == 0):
        return None
    parameters = list(op.dist_params(rv.owner))
    for step in before:
        if isinstance(step, transforms.IntervalTransform):
            parameters += [end for end in step.args_fn(*rv.owner.inputs) if end is not None]
        elif not isinstance(step, transforms.LogTransform | transforms.LogOddsTransform):
            return None
    return last if all(map(_same_along_last_axis, map(pt.as_tensor, parameters))) else None


def _same_along_last_axis(parameter: Tensor) -> bool:
    if parameter.ndim == 0 or parameter.type.shape[-1] == 1:
        return True
    [value] = pm.pytensorf.constant_fold([parameter], raise_not_constant=False)
    return isinstance(value, np.ndarray) and bool(np.all(value == value[..., :1]))
