"""Decides whether the integral of a model's density is the marginal likelihood of its data."""

import pymc as pm
from pymc.distributions.custom import CustomDistRV
from pymc.distributions.multivariate import LKJCorrRV
from pymc.logprob.transforms import LogOddsTransform, LogTransform
from pymc.variational.minibatch_rv import MinibatchRandomVariable
from pytensor.graph.basic import Apply

from ..graph.analysis.random_variables import is_improper, nodes_of, own_nodes
from ..graph.evaluate.compilation import python_mode
from ..graph.joint_density import JointDensity
from ..graph.provenance import factory_posterior
from ..models.support.sufficient import observes_statistics
from ..private_apis.pymc import LKJCholeskyCovRV, default_transform
from .prior_draws import drawn
from .supports import cut_by_transform

#: Earlier versions of PyMC give the LKJ density the wrong constant.
_LKJ_IS_NORMALISED = tuple(map(int, pm.__version__.split(".")[:2])) >= (6, 4)


def log_evidence(model: pm.Model, density: JointDensity, log_normalizer: float) -> float | None:
    """The log of the density's integral, if that is the evidence; else a factory's, or `None`."""
    if is_normalised(density):
        return log_normalizer
    exact = factory_posterior(model)
    return None if exact is None else exact.log_evidence


@python_mode()
def is_normalised(density: JointDensity) -> bool:
    """Whether the density is a joint distribution of the parameters and the data as given."""
    model = density.model
    if model.potentials or cut_by_transform(density):
        return False
    if any(map(observes_statistics, model.observed_RVs)):
        return False
    if any(map(_lacks_its_constant, nodes_of(model.basic_RVs))):
        return False
    # A prior that is only a hand-written `logp` may be improper. One that can be drawn is not.
    hand_written = [
        rv
        for rv in model.free_RVs
        if any(isinstance(node.op, CustomDistRV) for node in own_nodes(model, rv))
    ]
    return not hand_written or bool(drawn(hand_written, 1))


def _lacks_its_constant(node: Apply) -> bool:
    """Whether this step is a distribution whose density, as PyMC has it, does not sum to one."""
    # PyMC leaves the constant out of a CAR density, and `total_size=` raises one to a power.
    if is_improper(node.op) or isinstance(node.op, pm.CAR | MinibatchRandomVariable):
        return True
    if isinstance(node.op, LKJCorrRV):
        return not _LKJ_IS_NORMALISED
    if isinstance(node.op, LKJCholeskyCovRV):
        # PyMC cuts the sds' prior off at zero, and does not renormalise it.
        sds = node.inputs[-1]
        is_positive = isinstance(default_transform(sds), LogTransform | LogOddsTransform)
        return not (_LKJ_IS_NORMALISED and is_positive)
    return False
