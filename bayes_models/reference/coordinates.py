"""Unconstrained coordinates for the parameters that are integrated numerically."""

import math
from collections.abc import Sequence

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.transforms import CholeskyCovPacked, Ordered, ZeroSumTransform
from pymc.logprob.transforms import SimplexTransform, Transform

from ..arrays import Array, Points
from ..errors import NoReferenceError
from ..graph.constraints import ordering_and_earlier_steps
from ..graph.evaluate.compilation import python_mode
from ..graph.joint_density import JointDensity
from ..graph.tensors import Tensor
from ..numerics import transforms
from .prior_draws import prior_inputs
from .supports import fixed_bounds

#: Enough draws of the prior to hit any part of it that has a probability of 2%, 99 times in 100.
_PRIOR_DRAWS = 256
#: An axis of these lengths may run over a mixture's components. A longer one is taken for groups.
MIXTURE_LENGTHS = range(2, 7)


class Coordinates:
    """Maps `(point, coordinate)` arrays u to the inputs of some free variables, and back.

    Variables with fixed bounds, or on a simplex, come first. `fixed` maps their coordinates to
    their components, side by side as columns, and `components` gives each variable's columns. The
    variables in `others` use PyMC's own transforms.
    """

    #: The coordinates that set a component only relative to other variables.
    relative: frozenset[int] = frozenset()
    #: A point in the bulk of the posterior, if the coordinates were fitted at one.
    typical_point: Array | None = None

    def __init__(self, density: JointDensity, names: Sequence[str]) -> None:
        self.density = density
        self.names = tuple(names)
        self.components: dict[str, Array] = {}
        self.others: list[str] = []
        parts: list[transforms.ColumnGroup] = []
        for name in names:
            start = density.start(name)
            first_column = density.size(self.components)
            columns = np.asarray(first_column + np.arange(start.size).reshape(start.shape))
            own_parts = _fixed_transforms(density, name, columns)
            if own_parts is None:
                self.others.append(name)
            else:
                self.components[name] = columns
                parts += own_parts
        self.fixed = transforms.Blockwise(tuple(parts))
        self._fixed_size = sum(part.size for part in parts)
        self._by_pymc = _ByPyMC(density, [*self.components], self.others) if self.others else None
        self.size = self._fixed_size + (len(self._by_pymc.owners) if self._by_pymc else 0)
        limits = np.outer([-1, 1], self._by_pymc.reaches if self._by_pymc else [])
        #: The lowest and the highest value of each coordinate that a double can follow.
        self.limits = np.hstack([self.fixed.limits, limits]) if parts else limits

    def inputs(self, u: Array) -> tuple[dict[str, Array], Array]:
        """The variables' inputs, and the log determinant of the Jacobian."""
        of_fixed, of_others = np.split(u, [self._fixed_size], axis=1)
        points: dict[str, Array] = {}
        log_jacobian = np.zeros(len(u))
        if self._fixed_size:
            points = self.from_columns(self.fixed.forward(of_fixed))
            log_jacobian = self.fixed.log_det_jacobian(of_fixed)
        if self._by_pymc is not None:
            *values, more = self._by_pymc.backward([*points.values(), of_others], len(u))
            points |= dict(zip(self.others, values, strict=True))
            log_jacobian = log_jacobian + more
        return points, log_jacobian

    def position(self, points: Points, count: int) -> Array:
        """The inverse of `inputs`."""
        parts = [self.fixed.inverse(self.to_columns(points))] if self._fixed_size else []
        if self._by_pymc is not None:
            values = [points[name] for name in (*self.components, *self.others)]
            parts += self._by_pymc.forward(values, count)
        return np.clip(np.hstack(parts), *self.limits) if parts else np.empty((count, 0))

    def from_columns(self, x: Array) -> dict[str, Array]:
        return {name: x[:, columns] for name, columns in self.components.items()}

    def to_columns(self, points: Points) -> Array:
        parts = [
            np.reshape(points[k], (len(points[k]), c.size)) for k, c in self.components.items()
        ]
        return np.hstack(parts).astype(float)

    def start(self) -> Array:
        """The typical point or else PyMC's starting point, as one row."""
        if self.typical_point is not None:
            return self.typical_point[None]
        return self.position({name: self.density.start(name)[None] for name in self.names}, 1)

    def prior_draws(self, count: int = _PRIOR_DRAWS) -> Array:
        """Draws of the prior. A variable whose prior is improper stays at the start."""
        draws = prior_inputs(self.density, self.names, count)
        if not draws:
            return np.empty((0, self.size))
        points = {name: np.stack([self.density.start(name)] * count) for name in self.names}
        with np.errstate(all="ignore"):
            u = self.position(points | draws, count)
        return u[np.isfinite(u).all(axis=1)]

    def labels(self) -> list[str]:
        """For messages, the component that each coordinate sets, or else its variable."""
        components = [
            f"{name}{list(at)}" if at else name
            for name, columns in self.components.items()
            for at in np.ndindex(columns.shape)
        ]
        return self._by_coordinate(components)

    def owners(self) -> list[str]:
        """The variable that each coordinate belongs to."""
        components = [name for name, columns in self.components.items() for _ in columns.flat]
        return self._by_coordinate(components)

    def shuffled(self, points: Points, rng: np.random.Generator) -> dict[str, Array]:
        """Draws of the inputs, where each point of these coordinates stands for several."""
        return dict(points)

    def ordered_columns(self) -> list[Array]:
        """The coordinates of each ordered vector: its first component, and then its log gaps."""
        owners = np.array(self.owners())
        return [
            np.flatnonzero(owners == name)
            for name in self.others
            if _has_log_gaps(self.density.transform(name)) and self.density.start(name).ndim == 1
        ]

    def order(self) -> Array:
        """The coordinates of the smallest variables first, since those tend to govern the rest."""
        sizes = [self.density.size([name]) for name in self.owners()]
        return np.argsort(sizes, kind="stable")

    def by_component(self, flags: Array) -> dict[str, Array]:
        """A flag for each coordinate, as a flag for each component that it sets.

        Under one of PyMC's transforms a coordinate may move any component, so they share one flag.
        """
        of_columns = np.zeros(self.density.size(self.components), bool)
        set_columns = [k for part in self.fixed.groups for k in part.columns[: part.size]]
        of_columns[set_columns] = flags[: self._fixed_size]
        owners = np.array(self.owners())
        result = {name: of_columns[columns] for name, columns in self.components.items()}
        return result | {name: np.asarray(flags[owners == name].any()) for name in self.others}

    def _by_coordinate(self, components: list[str]) -> list[str]:
        fixed = [components[k] for part in self.fixed.groups for k in part.columns[: part.size]]
        return fixed + (self._by_pymc.owners if self._by_pymc else [])

    @np.errstate(all="ignore")
    def relabelled(self, u: Array) -> Array:
        """One point with two neighbouring labels swapped, in every way that a mixture might."""
        point, _ = self.inputs(u[None])
        lengths = {length for values in point.values() for length in values.shape[1:]}
        images = []
        for length in sorted(lengths.intersection(MIXTURE_LENGTHS)):
            for k in range(length - 1):
                order = np.r_[:k, k + 1, k, k + 2 : length]
                swapped = {name: _reordered(values, order) for name, values in point.items()}
                images.append(self.position(swapped, 1)[0])
        return np.reshape([image for image in images if np.isfinite(image).all()], (-1, len(u)))


def _reordered(values: Array, order: Array) -> Array:
    """`(point, ...)` values, reordered along their first other axis of that length, if any."""
    shape = values.shape[1:]
    return values.take(order, 1 + shape.index(len(order))) if len(order) in shape else values


def _fixed_transforms(
    density: JointDensity, name: str, columns: Array
) -> list[transforms.ColumnGroup] | None:
    """A transform for each of a variable's simplexes or components, if its bounds are fixed."""
    if isinstance(density.transform(name), SimplexTransform):
        rows = columns.reshape(-1, columns.shape[-1]).tolist()
        return [transforms.ColumnGroup(tuple(row), transforms.StickBreaking()) for row in rows]
    bounds = fixed_bounds(density, name)
    if bounds is None:
        return None
    each = zip(columns.ravel().tolist(), bounds[0].ravel(), bounds[1].ravel(), strict=True)
    return [
        transforms.ColumnGroup((k,), transforms.Bounded(lower, upper)) for k, lower, upper in each
    ]


class _ByPyMC:
    """PyMC's own transforms of the variables `names`, whose bounds may depend on `fixed`."""

    @python_mode()
    def __init__(self, density: JointDensity, fixed: list[str], names: list[str]) -> None:
        fold = density.fold
        unconstrained = {name: _unconstrained(density, name) for name in names}
        needed = set(density.names_in(list(unconstrained.values()))) - {*fixed, *names}
        if needed:
            raise NoReferenceError(
                f"The bounds of {density.listed(names)} depend on {density.listed(needed)}, which "
                "is discrete. Reparameterise them to have fixed bounds."
            )
        sizes = [np.size(fold.example(part)) for part in unconstrained.values()]
        #: The variable that each coordinate belongs to.
        self.owners: list[str] = np.repeat(names, sizes).tolist()
        is_linear = [
            _is_linear(density.transform(name), fold.shape(part)).ravel()
            for name, part in unconstrained.items()
        ]
        #: The largest size of each coordinate. One that is not linear is taken for a logarithm.
        self.reaches = np.where(
            np.concatenate(is_linear), transforms.LINEAR_LIMIT, transforms.LOG_LIMIT
        )

        flat = fold.one(pt.concatenate([part.ravel() for part in unconstrained.values()]))
        #: From every variable's input to the coordinates.
        self.forward = fold.function([density.inputs[name] for name in (*fixed, *names)], [flat])

        u = pt.tensor(dtype="float64", shape=fold.shape(flat))
        fold.examples[u] = fold.example(flat)
        values: dict[Tensor, Tensor] = {}
        log_jacobian = np.float64(0)
        for name, size, end in zip(names, sizes, np.cumsum(sizes).tolist(), strict=True):
            own = u[end - size : end].reshape(fold.shape(unconstrained[name]))
            # A bound may depend on the variables before it.
            values[density.inputs[name]], more = fold(_constrained(density, name, own), values)
            log_jacobian = log_jacobian + more
        given = [density.inputs[name] for name in fixed]
        #: From the fixed variables and the coordinates to the others, and the log Jacobian.
        self.backward = fold.function([*given, u], [*values.values(), log_jacobian])


def _is_linear(transform: Transform | None, shape: tuple[int, ...]) -> Array:
    """Which of a variable's coordinates are in its own units, and so may be of any size."""
    is_linear = np.full(shape, transform is None or isinstance(transform, ZeroSumTransform))
    if isinstance(transform, Ordered):
        is_linear[..., 0] = not transform.positive
    elif isinstance(transform, CholeskyCovPacked):
        rows, columns = np.tril_indices(math.isqrt(2 * shape[-1]))
        is_linear[..., rows != columns] = True
    return is_linear


def _has_log_gaps(transform: Transform | None) -> bool:
    """Whether a vector's coordinates are a first value, and the logarithms of the steps from it."""
    if transform is None:
        return False
    ordering, _ = ordering_and_earlier_steps(transform)
    return ordering is not None and not ordering.positive


def _unconstrained(density: JointDensity, name: str) -> Tensor:
    """A variable's unconstrained value, as a folded graph of the inputs."""
    transform = density.transform(name)
    if transform is None:
        return density.inputs[name]
    rv = density.model[name]
    return density.graphs([transform.forward(rv, *rv.owner.inputs)])[0]


def _constrained(density: JointDensity, name: str, unconstrained: Tensor) -> list[Tensor]:
    """A variable's input, and the log Jacobian, as folded graphs of its unconstrained value."""
    transform = density.transform(name)
    if transform is None:
        return density.graphs([unconstrained, pt.zeros(())])
    parents = density.model[name].owner.inputs
    value = transform.backward(unconstrained, *parents)
    return density.graphs([value, transform.log_jac_det(unconstrained, *parents).sum()])
