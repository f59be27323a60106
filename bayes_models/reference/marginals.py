"""The marginals of the variables that were integrated out, and of a model's `Deterministic`s."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pymc.logprob.transforms import SimplexTransform
from scipy import special, stats

from ..arrays import Array, Points
from ..distributions import Variable
from ..distributions.draws.weighted import Interpolated, settled_moments
from ..distributions.families import kernels
from ..distributions.families.finite import Finite
from ..distributions.families.mixture import Mixture, stored
from ..distributions.joint.inverse_wishart import InverseWishartEntries
from ..graph.analysis.linearity import degrees
from ..graph.analysis.wishart_conjugacy import wishart_family
from ..graph.joint_density import JointDensity, PointFunction
from ..graph.log_density import labels_of
from ..graph.tensors import Tensor
from ..numerics.special import sums_of_the_others
from .gaussian_block import GaussianBlock
from .marginal_density import FAMILIES, MarginalDensity

_KERNELS: dict[str, kernels.Kernel] = {
    "Normal": kernels.NormalKernel(),
    "Beta": kernels.BetaKernel(),
    "Gamma": kernels.GammaKernel(),
    "InverseGamma": kernels.InverseGammaKernel(),
}
#: Nodes this light beside the heaviest are the last of a rule, which ends a thousand times lower.
_LIGHT = 1e-10
#: A moment is settled if those nodes hold no more than this share. What lies beyond is then less.
_MOST_IN_LIGHT = 1e-3
#: The same for the last half sd of a table of quantiles.
_MOST_IN_TABLE_END = 0.01


def labelled(density: JointDensity, name: str, marginal: Any) -> Variable:
    """A marginal with its variable's labels and constraint."""
    model = density.model
    transform = model.rvs_to_transforms.get(model[name])
    return Variable(
        marginal,
        labels_of(model, name, np.shape(marginal.support()[0])),
        simplex=isinstance(transform, SimplexTransform),
        covariance=wishart_family(density, name) is not None,
        zero_sum_axes=len(transform.zerosum_axes) if name in density.zero_sums else 0,
    )


@dataclass(frozen=True, eq=False)
class Derived:
    """`Deterministic`s, as the last link of a posterior's chain."""

    density: JointDensity
    names: Sequence[str]
    function: PointFunction
    needs: tuple[str, ...] = ()

    def logpdf(self, points: Points) -> Array:
        return np.zeros(len(next(iter(points.values()))))

    def pit(self, points: Points) -> dict[str, Array]:
        return {}

    def draw(self, earlier: Points, size: int, rng: np.random.Generator) -> dict[str, Array]:
        values = self.function(self.density.to_inputs(earlier), size)
        return dict(zip(self.names, values, strict=True))


class Averager:
    """Averages conditional distributions over weighted nodes of the continuous variables.

    `graphs` are the wanted `Deterministic`s. Those that are affine in the Gaussian block are
    averaged too.
    """

    def __init__(self, marginal: MarginalDensity, graphs: Mapping[str, Tensor]) -> None:
        self.marginal, density, structure = marginal, marginal.density, marginal.structure
        self.gaussian, known = marginal.gaussian, {*structure.continuous, *structure.states}
        zero_sums = [name for name in structure.gaussian if name in density.zero_sums]
        graphs = {**graphs, **{k: density.graphs([density.model[k]])[0] for k in zero_sums}}
        degree = degrees(
            [*graphs.values()], map(density.inputs.get, structure.gaussian), density.fold
        )
        self.outputs = {
            name: graph
            for name, graph in graphs.items()
            if degree.get(graph) == 1
            and set(density.names_in([graph])) <= {*known, *structure.gaussian}
        }
        if self.outputs and marginal.gaussian:
            self.gaussian = GaussianBlock(
                density, structure, self.outputs, marginal.gaussian.centre
            )
        #: How many numbers each node gives.
        self.width = density.size(density.inputs) + sum(
            np.size(density.fold.example(g)) for g in self.outputs.values()
        )

    def with_states(self, points: Points, weights: Array) -> tuple[Points, Array]:
        """The same rule over the discrete variables too, without its negligible nodes."""
        marginal = self.marginal
        if not marginal.structure.states:
            return points, weights
        joint = weights[:, None] * special.softmax(
            marginal.by_state(points, len(weights))[0], axis=1
        )
        node, state = np.nonzero(joint > 1e-12 * np.nanmax(joint))
        states = {name: values[state] for name, values in marginal.structure.states.items()}
        return {k: v[node] for k, v in points.items()} | states, joint[node, state] / joint[
            node, state
        ].sum()

    @np.errstate(all="ignore")
    def __call__(self, points: Points, weights: Array) -> dict[str, Any]:
        """The marginals that have a closed form at each node."""
        marginal, count = self.marginal, len(weights)
        result: dict[str, Any] = {}
        density, structure = marginal.density, marginal.structure
        for name, values in structure.states.items():
            support, table = np.unique(values), points[name]
            shares = [np.tensordot(weights, table == value, 1) for value in support]
            result[name] = Finite(support, np.stack(shares, axis=-1))
        for name, (means, variances) in (
            self.gaussian.moments(points, count) if self.gaussian else {}
        ).items():
            shape = count, *density.fold.shape(self.outputs.get(name, density.inputs.get(name)))
            if np.all(variances > 0):
                result[name] = _mixed(
                    "Normal", weights, means.reshape(shape), np.sqrt(variances).reshape(shape)
                )
        for block in structure.conjugate:
            parameters, family = marginal.parameters[block.name](points, count), block.family
            if family in ("Wishart", "InverseWishart"):
                if family == "InverseWishart" and not marginal.parameters[block.name].names:
                    result[block.name] = InverseWishartEntries(*(p[0] for p in parameters))
                continue
            if family == "Dirichlet":
                family = "Beta"
                parameters = [parameters[0], sums_of_the_others(parameters[0])]
            result[block.name] = _mixed(family, weights, *parameters)
        for array in structure.indicators:
            [logs] = marginal.parameters[array.name](points, count)
            result[array.name] = Finite(
                array.support, np.tensordot(weights, special.softmax(logs, axis=-1), 1)
            )
        return {name: found for name, found in result.items() if found is not None}


def _mixed(family: str, weights: Array, a: Array, b: Array) -> Any:
    """A mixture over the nodes, or `None` if it is not one that can be worked with."""
    if np.all(a == a[0]) and np.all(b == b[0]):
        return (stats.norm if family == "Normal" else FAMILIES[family])(a[0], b[0])
    if family not in _KERNELS or (family == "InverseGamma" and a.min() <= 2):
        return None
    # Where the lightest nodes hold much of a moment, more of it lies beyond them.
    means, variances = _KERNELS[family].moments(a, b)
    squares = (means - means[weights.argmax()]) ** 2 + variances
    light, moments = weights < _LIGHT * weights.max(), 0
    for sizes in (np.sqrt(squares), squares):
        moments = moments + (
            np.tensordot(weights * light, sizes, 1)
            <= _MOST_IN_LIGHT * np.tensordot(weights, sizes, 1)
        )
    settled = np.where(moments < 2, moments, np.inf)
    return stored(_KERNELS[family], weights, a, b, moments=settled, diverges=False)


@np.errstate(all="ignore")
def discrepancy(first: Any, second: Any) -> tuple[float, float]:
    """How far two versions of a marginal differ: in the means, in sds; and in the CDFs."""
    mean, sd = first.mean(), first.std()
    shift = np.abs(mean - second.mean()) / sd
    shift = float(
        np.max(shift, where=np.isfinite(shift) & (sd > 1e-6 * isinstance(first, Finite)), initial=0)
    )
    if not isinstance(first, Mixture):
        return shift, 0.0
    # Some components serve, since the nodes are the same for all.
    chosen = np.unravel_index(
        np.arange(0, first.rows.size, 1 + first.rows.size // 40), first.shape or (1,)
    )
    at = chosen if first.shape else ()
    first, second = first.take(at), second.take(at) if isinstance(second, Mixture) else None
    x = first.ppf(np.reshape([0.1, 0.3, 0.5, 0.7, 0.9], (5, *[1] * len(first.shape))))
    return shift, np.inf if second is None else float(np.abs(first.cdf(x) - second.cdf(x)).max())


@np.errstate(all="ignore")
def transformed(marginal: Any, function: PointFunction) -> tuple[Interpolated, float] | None:
    """A monotone function of a scalar, and the error of its mean in sds; else `None`."""
    reach = -special.ndtri(max(getattr(marginal, "smallest_tail", 0), 1e-15))
    scores = np.linspace(-reach, reach, 2001)
    x = np.append(
        marginal.ppf(special.ndtr(scores[:1000])), marginal.isf(special.ndtr(-scores[1000:]))
    )
    [values] = function({function.names[0]: x})
    values = values if values[-1] > values[0] else values[::-1]
    if (
        values.shape != x.shape
        or not np.all(np.isfinite(values))
        or not np.all(np.diff(values) > 0)
    ):
        return None
    weights, far = special.softmax(-(scores**2) / 2), np.abs(scores) > reach - 0.5
    mean, variance = settled_moments(values, weights, far, _MOST_IN_TABLE_END)
    # The table's last stretch stands for what lies beyond it, and its even rows for its steps.
    coarse = values[::2] @ weights[::2] / weights[::2].sum()
    error = (abs(weights[far] @ (values[far] - mean)) + abs(coarse - mean)) / np.sqrt(variance)
    return Interpolated(scores, values, (np.array(mean), np.array(variance))), np.nan_to_num(error)
