"""Unconstrained coordinates for the parameters that are integrated numerically."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob import transforms

from ..arrays import Array, Points, leading
from ..errors import NoReferenceError
from ..graph.analysis.random_variables import is_improper, mixture_components, nodes_of
from ..graph.evaluate.compilation import python_mode
from ..graph.joint_density import JointDensity
from ..graph.tensors import Tensor
from ..numerics.transforms import Block, Blockwise, Bounded, StickBreaking

_ELEMENTWISE = (
    transforms.LogTransform,
    transforms.LogOddsTransform,
    transforms.IntervalTransform,
    pm.distributions.transforms.LogExpM1,
)
_REACH = 300.0


class Coordinates:
    """Maps `(point, coordinate)` arrays u to the inputs of some free variables, and back.

    Variables with fixed bounds, or on a simplex, come first and make up `fixed`; `components`
    gives their columns there. Those in `others` use PyMC's own transforms.
    """

    def __init__(self, density: JointDensity, names: Sequence[str]) -> None:
        self.density, self.names = density, tuple(names)
        self.components: dict[str, Array] = {}
        self.others: list[str] = []
        blocks: list[Block] = []
        for name in names:
            start, count = density.start(name), sum(c.size for c in self.components.values())
            columns = np.asarray(count + np.arange(start.size).reshape(start.shape))
            if isinstance(density.transform(name), transforms.SimplexTransform):
                rows = columns.reshape(-1, start.shape[-1]).tolist()
                blocks += [Block(tuple(row), StickBreaking()) for row in rows]
            elif (ends := fixed_bounds(density, name)) is not None:
                bounds = map(Bounded, ends[0].ravel(), ends[1].ravel())
                blocks += map(Block, zip(columns.ravel().tolist()), bounds)
            else:
                self.others.append(name)
                continue
            self.components[name] = columns
        self.fixed, self._split = Blockwise(tuple(blocks)), sum(block.size for block in blocks)
        self._by_pymc = _ByPyMC.of(density, list(self.components), self.others)
        self.size = self._split + (len(self._by_pymc.owners) if self._by_pymc else 0)
        reach = np.outer([-1, 1], np.full(self.size - self._split, _REACH))
        self.limits = np.hstack([self.fixed.limits, reach]) if blocks else reach

    def inputs(self, u: Array) -> tuple[dict[str, Array], Array]:
        """The variables' inputs, and the log determinant of the Jacobian."""
        first, rest = np.split(u, [self._split], axis=1)
        points = self.from_columns(self.fixed.forward(first)) if self._split else {}
        log_jacobian = self.fixed.log_det_jacobian(first) if self._split else np.zeros(len(u))
        if self._by_pymc is not None:
            *values, more = self._by_pymc.backward([*points.values(), rest], len(u))
            points, log_jacobian = (
                points | dict(zip(self.others, values, strict=True)),
                log_jacobian + more,
            )
        return points, log_jacobian

    def position(self, points: Points, count: int) -> Array:
        """The inverse of `inputs`."""
        parts = [self.fixed.inverse(self.to_columns(points))] if self._split else []
        if self._by_pymc is not None:
            parts += self._by_pymc.forward(
                [points[k] for k in (*self.components, *self.others)], count
            )
        return np.clip(np.hstack(parts), *self.limits) if parts else np.empty((count, 0))

    def from_columns(self, x: Array) -> dict[str, Array]:
        return {name: x[:, columns] for name, columns in self.components.items()}

    def to_columns(self, points: Points) -> Array:
        parts = [
            np.reshape(points[k], (len(points[k]), c.size)) for k, c in self.components.items()
        ]
        return np.hstack(parts).astype(float)

    def start(self) -> Array:
        """PyMC's starting point, as one row."""
        return self.position({name: self.density.start(name)[None] for name in self.names}, 1)

    def prior_draws(self, count: int = 256) -> Array:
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

    def _by_coordinate(self, components: list[str]) -> list[str]:
        fixed = [components[k] for block in self.fixed.blocks for k in block.columns[: block.size]]
        return fixed + (self._by_pymc.owners if self._by_pymc else [])

    def relabelled(self, u: Array) -> Array:
        """One point with two neighbouring labels swapped, in every way that a mixture might."""
        points, images = self.inputs(u[None])[0], []
        for length in {n for values in points.values() for n in values.shape[1:] if 2 <= n <= 6}:
            for k in range(length - 1):
                order = np.r_[:k, k + 1, k, k + 2 : length]
                swapped = {
                    name: v.take(order, 1 + v.shape[1:].index(length))
                    if length in v.shape[1:]
                    else v
                    for name, v in points.items()
                }
                with np.errstate(all="ignore"):
                    images.append(self.position(swapped, 1)[0])
        return np.reshape([image for image in images if np.isfinite(image).all()], (-1, len(u)))


def fixed_bounds(density: JointDensity, name: str) -> tuple[Array, Array] | None:
    """The bounds of each component, unless there is some other kind of constraint."""
    rv, transform, shape = density.model[name], density.transform(name), density.start(name).shape
    if transform is None and name not in density.zero_sums:
        return np.full(shape, -np.inf), np.full(shape, np.inf)
    if isinstance(transform, transforms.SimplexTransform):
        return np.zeros(shape), np.ones(shape)
    if isinstance(transform, transforms.CircularTransform):
        return np.full(shape, -np.pi), np.full(shape, np.pi)
    if not isinstance(transform, _ELEMENTWISE):
        return None
    far = (pt.as_tensor(np.full(shape, end)) for end in (-np.inf, np.inf))
    ends = density.graphs([transform.backward(end, *rv.owner.inputs) for end in far])
    if density.names_in(ends):
        return None
    lower, upper = np.sort([density.fold.example(end) for end in ends], axis=0)
    return np.asarray(lower), np.asarray(upper)


def prior_inputs(density: JointDensity, names: Sequence[str], count: int) -> dict[str, Array]:
    """Draws of those of these variables whose prior can be drawn, for a search to start from.

    Half the draws of a mixture take its components with equal weights, so that none is too rare.
    """
    model = density.model
    proper = [name for name in names if not _needs_improper_prior(model[name])]
    draws = drawn([model[name] for name in proper], count)
    if not draws:
        # One prior that cannot be drawn must not hide the others.
        singly = {name: drawn([model[name]], count) for name in proper if len(proper) > 1}
        proper = [name for name, values in singly.items() if values]
        draws = [singly[name][0] for name in proper]
    points = {}
    for name, values in zip(proper, draws, strict=True):
        values = _with_every_component(model[name], values)
        transform = density.transform(name)
        steps = getattr(transform, "transform_list", [transform])
        ordering = [s for s in steps if isinstance(s, pm.distributions.transforms.Ordered)]
        if ordering:
            values = np.sort(values)[..., :: 1 if ordering[0].ascending else -1]
        points[name] = values
    return density.to_inputs(points)


def _with_every_component(rv: Tensor, values: Array) -> Array:
    """A variable's draws, half of which come from its components in turn if it is a mixture."""
    half = len(values) // 2
    parts = drawn(mixture_components(rv), half)
    if not parts:
        return values
    # The components go along the last axis that is not one of a single draw's own.
    axis = -1 - rv.owner.op.ndim_supp
    if len(parts) == 1:
        parts = list(np.moveaxis(parts[0], axis, 0))
    result = values.copy()
    for first, part in enumerate(parts):
        rows = slice(first, half, len(parts))
        result[rows] = leading(part, values.shape[1:])[rows]
    return result


def _needs_improper_prior(rv: Tensor) -> bool:
    return any(is_improper(node.op) for node in nodes_of([rv]))


def drawn(rvs: list[Any], count: int) -> list[Array]:
    """Draws of each variable, or nothing if one cannot be drawn."""
    # A very vague prior can overflow, and then be an illegal parameter of the next.
    failures = NotImplementedError, ValueError, ArithmeticError
    with python_mode(), np.errstate(all="ignore"), suppress(*failures):
        return pm.draw(rvs, count, random_seed=0) if rvs else []
    return []


@dataclass(frozen=True, eq=False)
class _ByPyMC:
    """`backward` takes the fixed variables and the coordinates, and `forward` every variable."""

    #: The variable that each coordinate belongs to.
    owners: list[str]
    backward: Any
    forward: Any

    @classmethod
    @python_mode()
    def of(cls, density: JointDensity, fixed: list[str], names: list[str]) -> "_ByPyMC | None":
        if not names:
            return None
        fold, model, steps = (
            density.fold,
            density.model,
            [density.transform(name) for name in names],
        )
        given = [density.inputs[name] for name in (*fixed, *names)]
        free = [
            density.graphs([step.forward(model[k], *model[k].owner.inputs)])[0]
            if step
            else density.inputs[k]
            for k, step in zip(names, steps, strict=True)
        ]
        if needed := set(density.names_in(free)) - {*fixed, *names}:
            raise NoReferenceError(
                f"The bounds of {density.listed(names)} depend on {density.listed(needed)}, which "
                "is discrete. Reparameterise them to have fixed bounds."
            )
        flat = fold.one(pt.concatenate([part.ravel() for part in free]))
        u = pt.tensor(dtype="float64", shape=fold.shape(flat))
        fold.examples[u], end = fold.example(flat), 0
        values: dict[Any, Any] = {}
        log_jacobian = np.float64(0)
        for name, step, part in zip(names, steps, free, strict=True):
            size, parents = np.size(fold.example(part)), model[name].owner.inputs
            own, end = u[end : end + size].reshape(fold.shape(part)), end + size
            graphs = (
                [step.backward(own, *parents), step.log_jac_det(own, *parents).sum()]
                if step
                else [own, pt.zeros(())]
            )
            # A bound may depend on the variables before it.
            values[density.inputs[name]], more = fold(density.graphs(graphs), values)
            log_jacobian = log_jacobian + more
        backward = fold.function([*given[: len(fixed)], u], [*values.values(), log_jacobian])
        sizes = [np.size(fold.example(part)) for part in free]
        return cls(np.repeat(names, sizes).tolist(), backward, fold.function(given, [flat]))
