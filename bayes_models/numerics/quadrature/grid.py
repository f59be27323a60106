"""Trapezoid quadrature in one to three dimensions, on a grid fitted to the density's modes.

The grid is sheared along the heaviest mode's correlations. Each axis is dense at every mode and
ever sparser away from them, so that heavy tails cost few points.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage
from scipy.interpolate import BSpline, make_interp_spline

from ...arrays import Array, LogDensity, blocks
from ...errors import NumericalError
from ..optimize.modes import Mode
from ..transforms import MultiSinh, Transform

_MOST_POINTS = {1: 300_000, 2: 1_500_000, 3: 6_000_000}
_DEPTH = 30.0


@dataclass(frozen=True)
class Effort:
    """The error at which refinement stops, the most that is accepted, and limits on the points."""

    aim: float = 1e-7
    acceptable: float = 1e-4
    most_points: float = np.inf
    least_lattice_points: int = 2**16


THOROUGH = Effort()


class UnresolvedError(NumericalError):
    """The grid did not settle."""


@dataclass(frozen=True, eq=False)
class Frame(Transform):
    """From the grid's coordinates w to u = origin + shear @ v, where vₖ = axes[k].forward(wₖ).

    The shear is lower triangular, with a unit diagonal.
    """

    origin: Array
    shear: Array
    axes: tuple[MultiSinh, ...]

    def forward(self, w: Array) -> Array:
        return self.forward_and_log_det_jacobian(w)[0]

    def inverse(self, u: Array) -> Array:
        v = np.linalg.solve(self.shear, (u - self.origin).T)
        return np.stack([axis.inverse(x) for axis, x in zip(self.axes, v, strict=True)], axis=1)

    def log_det_jacobian(self, w: Array) -> Array:
        return self.forward_and_log_det_jacobian(w)[1]

    def forward_and_log_det_jacobian(self, w: Array) -> tuple[Array, Array]:
        v = [axis.forward(x) for axis, x in zip(self.axes, w.T, strict=True)]
        logs = [axis.inverse_log_det_jacobian(x) for axis, x in zip(self.axes, v, strict=True)]
        return self.origin + np.transpose(v) @ self.shear.T, -np.sum(logs, axis=0)


@dataclass(frozen=True, eq=False)
class Grid:
    """The density of w at `nodes`, divided by exp(`peak`)."""

    frame: Frame
    nodes: tuple[Array, ...]
    density: Array
    peak: float
    #: The fraction of the mass that lies beyond what a double can represent.
    lost: float

    @property
    def step(self) -> float:
        return float(self.nodes[0][1] - self.nodes[0][0])

    @property
    def log_normalizer(self) -> float:
        return self.peak + float(np.log(self.density.sum()) + self.density.ndim * np.log(self.step))

    def leading(self, axes: int) -> Array:
        """The density summed over all but the first `axes` axes."""
        return self.density.sum(axis=tuple(range(axes, self.density.ndim)))

    @cached_property
    def first_cdf(self) -> BSpline:
        """The first axis's CDF, unnormalised."""
        return make_interp_spline(self.nodes[0], self.leading(1), k=5).antiderivative()

    def conditional_cdf(self, w: Array) -> Array:
        """The CDF of the last column of `w`, given the columns before it."""
        axes = w.shape[1]
        table = self._cumulative[axes - 1]
        last = np.array(table.shape)[:, None] - 1
        index = np.clip((w - [nodes[0] for nodes in self.nodes[:axes]]).T / self.step, 0, last)
        at_end = np.vstack([index[:-1], np.full(len(w), last[-1])])
        part, total = (
            ndimage.map_coordinates(table, at, order=5, mode="mirror", prefilter=False)
            for at in (index, at_end)
        )
        return np.clip(part / np.maximum(total, np.finfo(float).tiny), 0, 1)

    @cached_property
    def _cumulative(self) -> list[Array]:
        tables = []
        for k, nodes in enumerate(self.nodes):
            spline = make_interp_spline(nodes, self.leading(k + 1), k=5, axis=k)
            tables.append(ndimage.spline_filter(spline.antiderivative()(nodes), 5, mode="mirror"))
        return tables


def integrate(
    log_density: LogDensity,
    modes: list[Mode],
    limits: Array,
    second_route: LogDensity | None = None,
    effort: Effort = THOROUGH,
) -> tuple[Grid, Grid, float]:
    """The last grid and the one before, and how far the log normaliser and first CDF moved.

    Successive grids can agree because both step over a feature. Given the density a second time,
    the grid must also agree with a dense lattice that shares none of its nodes.
    """
    frame, step = _frame(modes)
    centres = frame.inverse(np.array([mode.centre for mode in modes]))
    box = np.array([centres.min(axis=0) - 3, centres.max(axis=0) + 3])
    coarser = previous = None
    errors = [np.inf]
    aim, most_points = effort.aim, min(effort.most_points, _MOST_POINTS[box.shape[1]])
    while np.prod((box[1] - box[0]) / step) <= most_points:
        grid = _evaluate(log_density, frame, box, step, limits)
        if (open_faces := _open_faces(grid)).any():
            box += open_faces * [[-1.5], [1.5]] * len(modes)
            # Beyond this, a coordinate would pass 1e100 times its mode's width.
            if np.abs(box).max() > 19 * len(modes):
                raise NumericalError("The density dies away too slowly for a grid to hold it.")
            continue
        if grid.lost > effort.acceptable / 10:
            raise NumericalError(
                "The posterior presses on a parameter's bound so hard that double precision "
                "cannot resolve it. Use a prior with less mass at the bound."
            )
        if previous is not None:
            errors.append(_difference(previous, grid))
        coarser, previous = previous, grid
        step /= 1.5
        if errors[-1] < aim and second_route is not None:
            errors[-1] = max(errors[-1], _lattice_difference(second_route, grid, effort))
        if errors[-1] < aim:
            break
    # Short of the aim, convergence is slow and erratic, so one small step proves little.
    error = errors[-1] if errors[-1] < aim else max(2 * errors[-1], errors[-2:][0] / 3)
    if previous is not None and second_route is not None and aim <= error <= effort.acceptable:
        error = max(error, _lattice_difference(second_route, previous, effort))
    if previous is None or coarser is None or error > effort.acceptable:
        raise UnresolvedError(
            "Quadrature could not resolve this posterior: it has a jump, a gap, a thin curved "
            "ridge or detail too fine for the grid."
        )
    return previous, coarser, error + previous.lost


def _frame(modes: list[Mode]) -> tuple[Frame, float]:
    """The frame, and a first step that is fine enough to see every mode."""
    root = np.linalg.qr(modes[0].basis.T).R.T
    shear, origin = root / np.diag(root), modes[0].centre
    centres = np.array([np.linalg.solve(shear, mode.centre - origin) for mode in modes])
    bases = np.array([np.linalg.solve(shear, mode.basis) for mode in modes])
    spreads = np.linalg.norm(bases, axis=2)
    # A mode that lies askew is thinner along an axis than its spread suggests.
    thinness = np.linalg.svd(bases / spreads[..., None], compute_uv=False).min()
    axes = tuple(MultiSinh(c, 2 * s) for c, s in zip(centres.T, spreads.T, strict=True))
    return Frame(origin, shear, axes), 0.4 * thinness


def _evaluate(
    log_density: LogDensity, frame: Frame, box: Array, step: float, limits: Array
) -> Grid:
    nodes = tuple(np.arange(low, high + step, step) for low, high in box.T)
    values = [axis.forward(w) for axis, w in zip(frame.axes, nodes, strict=True)]
    v = np.stack(np.meshgrid(*values, indexing="ij"), axis=-1)
    u = frame.origin + v.reshape(-1, len(nodes)) @ frame.shear.T
    slopes = np.ix_(
        *(axis.inverse_log_det_jacobian(x) for axis, x in zip(frame.axes, values, strict=True))
    )
    logs = log_density(u).reshape(v.shape[:-1]) - sum(slopes)
    if not np.isfinite(peak := logs.max()):
        raise NumericalError("The density is infinite at a node of the grid, or zero at all.")
    density = np.exp(logs - peak)
    beyond = ((u < limits[0]) | (u > limits[1])).any(axis=1)
    return Grid(frame, nodes, density, peak, float(density.ravel()[beyond].sum() / density.sum()))


def _open_faces(grid: Grid) -> Array:
    """For the low and the high end of each axis, whether the density there still counts."""
    faces = [[grid.density.take(end, k).max() for k in range(grid.density.ndim)] for end in (0, -1)]
    return np.array(faces) > np.exp(-_DEPTH)


def _difference(coarse: Grid, fine: Grid) -> float:
    nodes = fine.nodes[0]
    cdfs = [
        grid.first_cdf(np.clip(nodes, *grid.nodes[0][[0, -1]])) / grid.first_cdf(grid.nodes[0][-1])
        for grid in (coarse, fine)
    ]
    return float(
        max(abs(fine.log_normalizer - coarse.log_normalizer), np.abs(cdfs[1] - cdfs[0]).max())
    )


def _lattice_difference(log_density: LogDensity, grid: Grid, effort: Effort) -> float:
    """How far the grid's total, and its mean of a wave along each axis, are from a lattice's.

    The lattice is slightly skewed, so that each of its points has a different value of every
    coordinate. A thin band along an axis, which can hide between two rows of a grid, is then hit.
    """
    size, frame = grid.density.ndim, grid.frame
    low, high = np.transpose([nodes[[0, -1]] for nodes in grid.nodes])
    step = (
        min(grid.step, (np.prod(high - low) / effort.least_lattice_points) ** (1 / size)) / 2**0.05
    )
    counts = np.ceil((high - low) / step).astype(int)
    skew = np.sqrt([[0, 2, 3], [5, 0, 7], [11, 13, 0]])[:size, :size] / counts.max()
    basis, sums = np.eye(size) + skew, np.zeros(size + 1, dtype=complex)
    for block in blocks(total := int(counts.prod()), 2**17):
        index = np.transpose(np.unravel_index(np.arange(total)[block], counts))
        w = (low + high) / 2 + step * (index - counts / 2 + 2**-0.5) @ basis.T
        u, log_det_jacobian = frame.forward_and_log_det_jacobian(w)
        logs = log_density(u) + log_det_jacobian
        weights = np.exp(np.minimum(logs - grid.log_normalizer, 100))
        sums += weights @ np.exp(1j * np.pad(w, ((0, 0), (1, 0))))
    waves = [
        np.moveaxis(grid.density, k, 0).reshape(len(nodes), -1).sum(axis=1) @ np.exp(1j * nodes)
        for k, nodes in enumerate(grid.nodes)
    ]
    volume = step**size * np.linalg.det(basis)
    return float(np.abs(sums * volume - [1, *np.array(waves) / grid.density.sum()]).max())
