"""Decides, from a model's graph, which of its variables can be integrated out, and how."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ..arrays import Array
from ..errors import NoReferenceError
from ..graph.analysis.conjugacy import ConjugateBlock, conjugate_block, sum_into
from ..graph.analysis.elementwise import NONE, SEVERAL, finite_support, source_positions
from ..graph.analysis.linearity import degrees, linear_predictor
from ..graph.analysis.wishart_conjugacy import wishart_block
from ..graph.constraints import constrained
from ..graph.evaluate.compilation import python_mode
from ..graph.inverse_wishart import LogCholesky
from ..graph.joint_density import JointDensity
from ..graph.tensors import Tensor
from ..models.support.non_centred import NonCentredBeta, NonCentredGamma
from ..private_apis.pymc import default_transform

#: The most joint values of the discrete variables that are summed over one by one.
MOST_STATES = 4096
_MOST_CATEGORIES = 32


class UnreadableError(NoReferenceError):
    """One way of taking a model's graph apart failed, and a plainer one may not."""


@dataclass(frozen=True, eq=False)
class Indicators:
    """A discrete array whose elements are independent, given the rest of the model."""

    name: str
    support: Array
    #: Unnormalised, with the support along a last axis.
    log_probabilities: Tensor
    #: The sum over the array of the terms that depend on it.
    log_marginal: Tensor


@dataclass(frozen=True, eq=False)
class Structure:
    """A division of the free variables. No term has variables from two of the first three."""

    gaussian: Sequence[str] = ()
    conjugate: Sequence[ConjugateBlock] = ()
    indicators: Sequence[Indicators] = ()
    #: The other discrete variables, with their values in each joint state.
    states: Mapping[str, Array] = field(default_factory=dict)
    #: The variables that are left for numerical integration.
    continuous: Sequence[str] = ()
    #: The terms that are not quadratic in the Gaussian block, with their linear predictors. If
    #: there are any, the block is only approximately Gaussian.
    predictors: Mapping[str, Tensor] = field(default_factory=dict)


def exact_structure(density: JointDensity) -> Structure:
    """The blocks that can be integrated out exactly. The larger variables are tried first."""
    gaussian: list[str] = []
    blocks: list[ConjugateBlock | Indicators] = []
    taken: set[str] = set()
    for name in _candidates(density):
        terms = set(density.terms_of([name]))
        if terms & taken:
            continue
        if _is_discrete(density, name):
            block: ConjugateBlock | Indicators | None = _indicators(density, name)
        elif density.transform(name) is None and _nonlinear(density, [*gaussian, name], True) == {}:
            gaussian.append(name)
            continue
        else:
            block = conjugate_block(density, name) or wishart_block(density, name)
        if block is not None and terms.isdisjoint(density.terms_of(gaussian)):
            blocks.append(block)
            taken |= terms
    left = [k for k in density.inputs if k not in gaussian and all(k != b.name for b in blocks)]
    return Structure(
        _in_order(density, gaussian),
        [block for block in blocks if isinstance(block, ConjugateBlock)],
        [block for block in blocks if isinstance(block, Indicators)],
        _states(density, [name for name in left if _is_discrete(density, name)]),
        [name for name in left if not _is_discrete(density, name)],
    )


def plain_structure(density: JointDensity) -> Structure:
    """No blocks, for a graph whose blocks cannot be read: only its values are needed."""
    discrete = [name for name in density.inputs if _is_discrete(density, name)]
    continuous = [name for name in density.inputs if name not in discrete]
    return Structure(states=_states(density, discrete), continuous=continuous)


def laplace_structure(density: JointDensity) -> Structure | None:
    """Latent variables on which each term depends quadratically, or through a linear predictor."""
    if density.model.discrete_value_vars:
        return None
    latent: list[str] = []
    predictors: dict[str, Tensor] = {}
    for name in _candidates(density):
        # A proposal that leaves a uniform prior's range only gets a weight of zero.
        unbounded = density.transform(name) is None or isinstance(
            density.model[name].owner.op, pm.Uniform
        )
        if unbounded and (found := _nonlinear(density, [*latent, name], False)) is not None:
            latent, predictors = [*latent, name], found
    left = [name for name in density.inputs if name not in latent]
    structure = Structure(_in_order(density, latent), continuous=left, predictors=predictors)
    return structure if predictors else None


def _candidates(density: JointDensity) -> list[str]:
    """The variables that have their prior's whole support, and that bound no other variable."""
    model, bounding = density.model, set()
    narrowed = renormalised(density)
    for name in density.inputs:
        if (transform := density.transform(name)) is not None:
            free = density.graphs([transform.forward(model[name], *model[name].owner.inputs)])
            bounding |= set(density.names_in(free)) - {name}
    names = [name for name in density.inputs if name not in narrowed | bounding]
    return sorted(names, key=lambda name: -density.size([name]))


@python_mode()
def renormalised(density: JointDensity) -> set[str]:
    """The variables whose transform, such as `ordered`, cuts away a part of their prior."""
    names = {rv.name for rv in constrained(density.model)}
    return {name for name in names if not _keeps_the_support(density, name)}


def _keeps_the_support(density: JointDensity, name: str) -> bool:
    rv, transform = density.model[name], density.transform(name)
    if isinstance(transform, NonCentredBeta | NonCentredGamma | LogCholesky):
        return True
    default = default_transform(rv)
    if default is None or type(default) is not type(transform):
        return False
    ends = pt.as_tensor(np.linspace(-1, 2, 2)).reshape((2, *[1] * rv.ndim))
    both = density.graphs([t.backward(ends, *rv.owner.inputs) for t in (default, transform)])
    return np.array_equal(*map(density.fold.example, both))


def _nonlinear(density: JointDensity, names: list[str], exact: bool) -> dict[str, Tensor] | None:
    """The linear predictor of each term that is not quadratic, or `None` if one has none."""
    terms = density.terms_of(names)
    graphs = [part[term] for term in terms for part in (density.terms, density.checks)]
    degree = degrees(graphs, [density.inputs[name] for name in names], density.fold)
    if exact and any(density.checks[term] in degree for term in terms):
        return None
    found = {
        term: linear_predictor(density.terms[term], degree)
        for term in terms
        if degree.get(density.terms[term], 0) > 2
    }
    return None if any(predictor is None for predictor in found.values()) else found


def _indicators(density: JointDensity, name: str) -> Indicators | None:
    fold, variable, shape = density.fold, density.inputs[name], density.start(name).shape
    support, names = _support(density, name), density.terms_of([name])
    terms = [density.terms[term] for term in names]
    positions = source_positions(terms, variable, fold)
    if not shape or len(support) > _MOST_CATEGORIES or any(SEVERAL in at for at in positions):
        return None
    columns, legal = [], []
    for value in support:
        fixed = {variable: pt.as_tensor(np.full(shape, value))}
        parts = fold(terms, fixed)
        columns.append(sum(sum_into(*pair, shape) for pair in zip(parts, positions, strict=True)))
        legal += fold([density.checks[term] for term in names], fixed)
    rest = sum(
        pt.switch(at == NONE, part, 0).sum() for part, at in zip(parts, positions, strict=True)
    )
    table = pt.stack(columns, axis=-1)
    peak = table.max(axis=-1)
    total = rest + (peak + pt.log(pt.exp(table - peak[..., None]).sum(axis=-1))).sum()
    return Indicators(name, support, *fold([table, pt.switch(pt.all(legal), total, -np.inf)]))


def _states(density: JointDensity, names: list[str]) -> dict[str, Array]:
    """Every joint value of these discrete variables."""
    supports = {name: _support(density, name) for name in names}
    log_count = sum(density.size([name]) * np.log(len(supports[name])) for name in names)
    if log_count > np.log(MOST_STATES + 0.5):
        raise NoReferenceError(
            f"{density.listed(names)} can take more than {MOST_STATES:,} joint values, which is "
            "too many to sum over. Marginalise them in the model, as `pm.Mixture` does, or check "
            "the sampler with `sbc`."
        )
    axes = [supports[name] for name in names for _ in range(density.size([name]))]
    grid = iter(np.meshgrid(*axes, indexing="ij"))
    return {
        name: np.stack([next(grid).ravel() for _ in range(density.size([name]))], axis=1).reshape(
            -1, *density.start(name).shape
        )
        for name in names
    }


def _support(density: JointDensity, name: str) -> Array:
    support = finite_support(density.model[name], density.parameters(name), density.fold)
    if support is None:
        raise NoReferenceError(
            f"{name} is discrete and has no fixed, finite range, so it cannot be summed over. If "
            "it stands for missing data, leave those rows out. Otherwise give it a Categorical or "
            "DiscreteUniform prior."
        )
    return support


def _is_discrete(density: JointDensity, name: str) -> bool:
    return density.inputs[name].dtype == "int64"


def _in_order(density: JointDensity, names: Sequence[str]) -> list[str]:
    return [name for name in density.inputs if name in names]
