"""Tests whether probability integral transform (PIT) values from MCMC are independent uniforms.

Each test takes the mean of a feature whose mean and variance are known, and that feature's
effective sample size (ESS). A weighted Bonferroni correction divides the false-alarm rate among
the tests.
"""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy import special

from ...arrays import Array
from ...numerics.monte_carlo.mixing import cautious_ess
from ...numerics.monte_carlo.weights import Weights

#: The effective sample size below which an error estimate is itself unreliable.
LEAST_ESS = 400

#: The tests reject slightly too often, so they run at this fraction of the stated level.
SAFETY = 0.5

_TAIL = 0.025
_WEIGHTS = {"location": 0.5, "spread": 0.25, "tail": 0.1, "shape": 0.05, "dependence": 0.1}
_ALL_PAIRS_UP_TO = 12
_HUBS = 3


@dataclass(frozen=True)
class PITSeries:
    """One component's `(chain, draw)` PIT values.

    Attributes
    ----------
    chained, chain
        The chained series of one chain of conditionals should be mutually independent.
    reference_ess
        The effective size of a reference that was found by Monte Carlo.
    reference
        Where the reference is a sample, the same series for its own draws.
    repeats, cells
        Flat numbers. Draws share the first if they are copies of one, and the second if they lie
        on one atom, whose PIT values are spread at random.
    """

    variable: str
    label: str
    values: Array
    chained: bool
    reference_ess: float = np.inf
    repeats: Array | None = None
    cells: Array | None = None
    weights: Weights | None = None
    reference: "PITSeries | None" = None
    chain: str = ""


@dataclass(frozen=True)
class Finding:
    """One test. `adjusted` is its p-value over its Bonferroni `weight`."""

    label: str
    kind: str
    description: str
    z: float
    ess: float
    degrees: float
    weight: float
    adjusted: float


@dataclass(frozen=True)
class _Feature:
    """A function of the PIT values of `column`, and perhaps of another's."""

    label: str
    kind: str
    values: Array
    too_low: str
    too_high: str
    column: PITSeries


@dataclass(frozen=True)
class _Estimate:
    """A feature's mean and its ESS. `variance` is measured only where two samples are compared."""

    label: str
    kind: str
    descriptions: tuple[str, str]
    mean: float
    variance: float
    ess: float
    reference_ess: float


def tie_cells(values: Array) -> Array:
    """A number for each distinct value, in rising order."""
    return np.unique(values, return_inverse=True)[1].ravel()


def run_tests(columns: Sequence[PITSeries], *, iid: bool = False) -> list[Finding]:
    """Every test of these columns, the most significant first. `iid` values need no ESS."""
    references = [column.reference for column in columns if column.reference is not None]
    estimates = list(_estimates(_all_features(columns, bool(references)), iid, bool(references)))
    if references:
        theirs = _estimates(_all_features(references, True), iid, True)
        estimates = list(map(_difference, estimates, theirs))

    counts = Counter(estimate.kind for estimate in estimates)
    total = sum(_WEIGHTS[kind] for kind in counts)
    findings = []
    for estimate in estimates:
        kind, ess = estimate.kind, float(1 / (1 / estimate.ess + 1 / estimate.reference_ess))
        z, weight = _z_score(estimate), _WEIGHTS[kind] / total / counts[kind]
        # An estimated ESS spans about six autocorrelation times, which sets its precision.
        degrees = 1e9 if iid else max(ess / 6, 1)
        adjusted = float(2 * special.stdtr(degrees, -abs(z)) / weight)
        description = estimate.descriptions[z > 0]
        findings.append(
            Finding(estimate.label, kind, description, z, ess, degrees, weight, adjusted)
        )
    return sorted(findings, key=lambda finding: (finding.adjusted, -abs(finding.z)))


def _all_features(columns: Sequence[PITSeries], all_paired: bool) -> Iterator[_Feature]:
    chained = [column for column in columns if column.chained]
    for column in (*columns, *_pooled(chained)):
        yield from _features(column)
    for _, group in itertools.groupby(columns if all_paired else chained, lambda c: c.chain):
        yield from _joint_features(list(group))


def _estimates(features: Iterable[_Feature], iid: bool, variances: bool) -> Iterator[_Estimate]:
    slowest: dict[str, float] = {}
    features = iter(features)
    # In batches, so that memory does not grow with the number of tests.
    for first in features:
        batch = [first, *itertools.islice(features, 2**17 // first.values.size)]
        stacked, weights = np.stack([feature.values for feature in batch]), first.column.weights
        if weights is not None:
            means, spreads, sizes = (
                weights.mean(stacked),
                weights.var(stacked),
                weights.ess(stacked),
            )
        else:
            means = stacked.mean(axis=(1, 2))
            spreads = stacked.var(axis=(1, 2)) if variances else np.ones(len(batch))
            sizes = np.full(len(batch), first.values.size) if iid else cautious_ess(stacked)
        for feature, mean, spread, ess in zip(batch, means, spreads, sizes, strict=True):
            ess = min(ess, _ess_of_repeats(feature), _ess_of_cells(feature))
            # A slow chain that has hardly seen a tail makes that tail look well sampled. An
            # antithetic one is slow in its spread alone.
            if feature.kind in ("location", "spread"):
                slowest[feature.label] = min(ess, slowest.get(feature.label, np.inf))
            ess = min(ess, 2 * slowest.get(feature.label, np.inf))
            descriptions, worth = (feature.too_low, feature.too_high), feature.column.reference_ess
            yield _Estimate(feature.label, feature.kind, descriptions, mean, spread, ess, worth)


def _difference(ours: _Estimate, theirs: _Estimate) -> _Estimate:
    """Two samples' errors add. Only a feature of dependence has no known mean."""
    if ours.kind != "dependence":
        return replace(ours, reference_ess=theirs.ess)
    sd = np.sqrt(max(ours.variance, theirs.variance, 1e-12))
    return replace(ours, mean=(ours.mean - theirs.mean) / sd, reference_ess=theirs.ess)


def detectable(findings: Sequence[Finding], kind: str, level: float) -> float:
    """The error caught nine times in ten in the worst component, were it normal.

    For `"location"` it is a shift in sds, and for `"spread"` a relative change in the sd.
    """
    gain = {"location": np.sqrt(3 / np.pi), "spread": np.sqrt(2)}[kind]
    return max(
        float(special.ndtri(0.9) - special.stdtrit(f.degrees, level * f.weight / 2))
        / float(gain * np.sqrt(f.ess))
        for f in findings
        if f.kind == kind
    )


def _ess_of_repeats(feature: _Feature) -> float:
    """The effective sample size if copies of a draw count as one cluster, wherever they stand."""
    repeats, weights = feature.column.repeats, feature.column.weights
    if repeats is None:
        return np.inf
    values = feature.values.ravel()
    shares = weights.values.ravel() if weights else np.full(len(values), 1 / len(values))
    centred = values - shares @ values if np.ptp(values) else np.ones(len(values))
    clusters = np.bincount(repeats, shares * centred)
    return float(shares @ centred**2) / max(float(clusters @ clusters), 1e-300) or np.inf


def _ess_of_cells(feature: _Feature) -> float:
    """The same for discrete draws, whose slow mixing the random spread over each atom can hide."""
    cells, values = feature.column.cells, feature.values
    if cells is None or feature.column.weights is not None or not np.ptp(values):
        return np.inf
    settled = (np.bincount(cells, values.ravel()) / np.bincount(cells))[cells]
    share = settled.var() / values.var()
    [ess] = cautious_ess(settled.reshape(1, *values.shape))
    return float(1 / (share / ess + (1 - share) / values.size))


def _features(column: PITSeries) -> Iterator[_Feature]:
    u = np.ascontiguousarray(column.values)

    def feature(kind: str, values: Array, too_low: str, too_high: str) -> _Feature:
        return _Feature(column.label, kind, values, too_low, too_high, column)

    yield feature("location", _legendre(1, u), "lie too low", "lie too high")
    yield feature("spread", _normal(u) ** 2, "are too narrow", "are too wide")
    for side, inside in (("lower", u < _TAIL), ("upper", u > 1 - _TAIL)):
        reach = f"reach the {side} 2.5% tail too"
        yield feature("tail", inside.astype(float), f"{reach} seldom", f"{reach} often")
    yield feature("shape", _legendre(3, u), "have the wrong skew", "have the wrong skew")
    yield feature("shape", _legendre(4, u), "have the wrong shape", "have the wrong shape")


def _joint_features(columns: Sequence[PITSeries]) -> Iterator[_Feature]:
    @lru_cache(_ALL_PAIRS_UP_TO)
    def polynomials(k: int) -> list[Array]:
        return [_legendre(degree, columns[k].values) for degree in (1, 2)]

    for i, j in _pairs(len(columns)):
        label, wrong = f"{columns[i].label} and {columns[j].label}", "depend on each other wrongly"
        # Each atom of a pair is a pair of atoms, so only the general estimate of the ESS applies.
        column = replace(columns[i], cells=None)
        for first, second in itertools.product(polynomials(i), polynomials(j)):
            yield _Feature(label, "dependence", first * second, wrong, wrong, column)


def _pooled(chained: Sequence[PITSeries]) -> Iterator[PITSeries]:
    """One more uniform per vector, which adds up small errors common to its components."""
    for variable, group in itertools.groupby(chained, key=lambda column: column.variable):
        first, *rest = group
        values = [column.values for column in (first, *rest)]
        if len(values) > 2:
            pooled = special.ndtr(sum(map(_normal, values)) / np.sqrt(len(values)))
            yield replace(first, label=f"{variable} as a whole", values=pooled, cells=None)


def _pairs(count: int) -> list[tuple[int, int]]:
    """All pairs of a few columns. Of many: neighbours, and the first few against all the rest."""
    if count <= _ALL_PAIRS_UP_TO:
        return list(itertools.combinations(range(count), 2))
    return [(i, j) for j in range(1, count) for i in sorted({*range(min(j, _HUBS)), j - 1})]


def _z_score(estimate: _Estimate) -> float:
    """A standard normal deviate for a feature's mean, allowing for the skew of both errors."""
    mean, ours, theirs = estimate.mean, estimate.ess, estimate.reference_ess
    if estimate.kind == "spread":
        # Paulson's cube root of a ratio of chi-squared variables.
        root, first, second = np.cbrt(mean), 2 / (9 * ours), 2 / (9 * theirs)
        return float((root * (1 - second) - 1 + first) / np.sqrt(first + second * root**2))
    if estimate.kind == "tail":
        # The likelihood ratio of two binomial proportions.
        pooled = _TAIL + (mean - _TAIL) * ours / (ours + theirs)
        deviance = ours * _divergence(mean, pooled)
        deviance += theirs * _divergence(_TAIL, pooled) if theirs < np.inf else 0
        return float(np.sign(mean - _TAIL) * np.sqrt(2 * max(deviance, 0)))
    return float(mean / np.sqrt(1 / ours + 1 / theirs))


def _divergence(p: float, q: float) -> float:
    return special.rel_entr(p, q) + special.rel_entr(max(1 - p, 0), 1 - q)


def _legendre(degree: int, u: Array) -> Array:
    """A Legendre polynomial with mean 0 and variance 1 for uniform `u`."""
    x = 2 * u - 1
    if degree == 1:
        return np.sqrt(3) * x
    if degree == 2:
        return np.sqrt(5) * (1.5 * x * x - 0.5)
    square = x * x
    if degree == 3:
        return np.sqrt(7) * x * (2.5 * square - 1.5)
    return (13.125 * square - 11.25) * square + 1.125


def _normal(u: Array) -> Array:
    return np.clip(special.ndtri(u), -5, 5)
