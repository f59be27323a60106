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

#: The effective sample size below which an error estimate is itself unreliable (Vehtari et al.,
#: 2021).
LEAST_ESS = 400

#: The tests reject slightly too often, so they run at this fraction of the stated level.
SAFETY = 0.5

#: The probability of each tail that is tested. At `LEAST_ESS` it holds ten effective draws.
_TAIL = 0.025
#: Each kind of test's part of the false-alarm rate. Most faults move a location or a spread.
_WEIGHTS = {"location": 0.5, "spread": 0.25, "tail": 0.1, "shape": 0.05, "dependence": 0.1}
#: All pairs of up to this many components are tested. Beyond that their number grows too fast.
_ALL_PAIRS_UP_TO = 12
#: Then this many first components, which are often the hyperparameters, are paired with all others.
_HUBS = 3
#: An estimate of the ESS sums about six autocorrelation times, so it has about ESS / 6 degrees of
#: freedom.
_ESS_PER_DEGREE = 6
#: Student's t with this many degrees of freedom is normal, as it should be where the ESS is known.
_KNOWN_ESS_DEGREES = 1e9
#: No test's ESS may exceed that of its component's location or spread by more than this factor.
_MOST_ESS_RATIO = 2
#: Normal scores are clipped to this, so that a PIT value of 0 or 1 cannot decide a mean of squares
#: alone. A right draw goes beyond it with the probability 6e-7.
_LARGEST_SCORE = 5
#: The probability with which a `detectable` error is caught.
_POWER = 0.9
#: Features are handled in batches of about this many numbers, so that memory stays bounded.
_BATCH_NUMBERS = 2**17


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
        A number for each draw. Draws have the same number in `repeats` if they are copies of each
        other, and in `cells` if they lie on one atom, whose PIT values are spread at random.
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
    two_samples = bool(references)
    estimates = list(_estimates(_all_features(columns, two_samples), iid, two_samples))
    if two_samples:
        theirs = _estimates(_all_features(references, two_samples), iid, two_samples)
        estimates = list(map(_difference, estimates, theirs))

    counts = Counter(estimate.kind for estimate in estimates)
    total = sum(_WEIGHTS[kind] for kind in counts)
    findings = [
        _finding(estimate, _WEIGHTS[estimate.kind] / total / counts[estimate.kind], iid)
        for estimate in estimates
    ]
    return sorted(findings, key=lambda finding: (finding.adjusted, -abs(finding.z)))


def _finding(estimate: _Estimate, weight: float, iid: bool) -> Finding:
    """A two-sided t-test, with this share of the false-alarm rate."""
    ess = float(1 / (1 / estimate.ess + 1 / estimate.reference_ess))
    z = _z_score(estimate)
    degrees = _KNOWN_ESS_DEGREES if iid else max(ess / _ESS_PER_DEGREE, 1)
    adjusted = float(2 * special.stdtr(degrees, -abs(z)) / weight)
    description = estimate.descriptions[z > 0]
    return Finding(estimate.label, estimate.kind, description, z, ess, degrees, weight, adjusted)


def _all_features(columns: Sequence[PITSeries], all_paired: bool) -> Iterator[_Feature]:
    chained = [column for column in columns if column.chained]
    for column in (*columns, *_pooled(chained)):
        yield from _features(column)
    for _, group in itertools.groupby(columns if all_paired else chained, lambda c: c.chain):
        yield from _joint_features(list(group))


def _estimates(features: Iterable[_Feature], iid: bool, variances: bool) -> Iterator[_Estimate]:
    """Each feature's mean and ESS, and with `variances` its variance too."""
    slowest: dict[str, float] = {}
    for batch in _batches(features):
        for feature, mean, variance, ess in zip(
            batch, *_moments(batch, iid, variances), strict=True
        ):
            ess = min(ess, _ess_of_repeats(feature), _ess_of_cells(feature))
            # A slow chain that has hardly seen a tail makes that tail look well sampled. An
            # antithetic chain is slow in its spread alone.
            if feature.kind in ("location", "spread"):
                slowest[feature.label] = min(ess, slowest.get(feature.label, np.inf))
            yield _Estimate(
                label=feature.label,
                kind=feature.kind,
                descriptions=(feature.too_low, feature.too_high),
                mean=mean,
                variance=variance,
                ess=min(ess, _MOST_ESS_RATIO * slowest.get(feature.label, np.inf)),
                reference_ess=feature.column.reference_ess,
            )


def _batches(features: Iterable[_Feature]) -> Iterator[list[_Feature]]:
    features = iter(features)
    for first in features:
        yield [first, *itertools.islice(features, _BATCH_NUMBERS // first.values.size)]


def _moments(batch: list[_Feature], iid: bool, variances: bool) -> tuple[Array, Array, Array]:
    """The features' means, variances and effective sample sizes."""
    stacked = np.stack([feature.values for feature in batch])
    weights = batch[0].column.weights
    if weights is not None:
        return weights.mean(stacked), weights.var(stacked), weights.ess(stacked)
    return (
        stacked.mean(axis=(1, 2)),
        stacked.var(axis=(1, 2)) if variances else np.ones(len(batch)),
        np.full(len(batch), stacked[0].size) if iid else cautious_ess(stacked),
    )


def _difference(ours: _Estimate, theirs: _Estimate) -> _Estimate:
    """Two samples' errors add. Only a feature of dependence has no known mean."""
    if ours.kind != "dependence":
        return replace(ours, reference_ess=theirs.ess)
    sd = np.sqrt(max(ours.variance, theirs.variance, 1e-12))
    return replace(ours, mean=(ours.mean - theirs.mean) / sd, reference_ess=theirs.ess)


def detectable(findings: Sequence[Finding], kind: str, level: float) -> float:
    """The error caught nine times in ten in the worst component, were it normal.

    For `"location"` it is a shift in sds, and for `"spread"` a relative change in the sd.
    A small error e moves z by gain · e · √ESS, which must pass the critical value by Φ⁻¹(power).
    """
    gain = {"location": np.sqrt(3 / np.pi), "spread": np.sqrt(2)}[kind]
    return max(
        float(special.ndtri(_POWER) - special.stdtrit(f.degrees, level * f.weight / 2))
        / float(gain * np.sqrt(f.ess))
        for f in findings
        if f.kind == kind
    )


def _ess_of_repeats(feature: _Feature) -> float:
    """The effective sample size if copies of a draw count as one cluster, wherever they stand.

    ESS = Σ w (x − mean)² / Σ over clusters of (Σ w (x − mean))²
    """
    repeats = feature.column.repeats
    weights = feature.column.weights
    if repeats is None:
        return np.inf
    values = feature.values.ravel()
    shares = weights.values.ravel() if weights else np.full(len(values), 1 / len(values))
    centred = values - shares @ values if np.ptp(values) else np.ones(len(values))
    clusters = np.bincount(repeats, shares * centred)
    return float(shares @ centred**2) / max(float(clusters @ clusters), 1e-300) or np.inf


def _ess_of_cells(feature: _Feature) -> float:
    """The ESS of discrete draws, whose slow mixing the random spread over each atom can hide.

    The share of the variance that lies between the atoms has the ESS of the atoms' means. The
    rest comes from the random spread, which is independent from draw to draw.
    """
    cells = feature.column.cells
    values = feature.values
    if cells is None or feature.column.weights is not None or not np.ptp(values):
        return np.inf
    atom_means = (np.bincount(cells, values.ravel()) / np.bincount(cells))[cells]
    share = atom_means.var() / values.var()
    [ess] = cautious_ess(atom_means.reshape(1, *values.shape))
    return float(1 / (share / ess + (1 - share) / values.size))


def _features(column: PITSeries) -> Iterator[_Feature]:
    u = np.ascontiguousarray(column.values)

    def feature(kind: str, values: Array, too_low: str, too_high: str) -> _Feature:
        return _Feature(column.label, kind, values, too_low, too_high, column)

    yield feature("location", _legendre(1, u), "lie too low", "lie too high")
    yield feature("spread", _normal_scores(u) ** 2, "are too narrow", "are too wide")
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
        label = f"{columns[i].label} and {columns[j].label}"
        wrong = "depend on each other wrongly"
        # One column's atoms do not describe a product of two, so `_ess_of_cells` does not apply.
        column = replace(columns[i], cells=None)
        for first, second in itertools.product(polynomials(i), polynomials(j)):
            yield _Feature(label, "dependence", first * second, wrong, wrong, column)


def _pooled(chained: Sequence[PITSeries]) -> Iterator[PITSeries]:
    """One more uniform per vector, which adds up small errors common to its components."""
    for variable, group in itertools.groupby(chained, key=lambda column: column.variable):
        first, *rest = group
        values = [column.values for column in (first, *rest)]
        if len(values) > 2:
            pooled = special.ndtr(sum(map(_normal_scores, values)) / np.sqrt(len(values)))
            yield replace(first, label=f"{variable} as a whole", values=pooled, cells=None)


def _pairs(count: int) -> list[tuple[int, int]]:
    """All pairs of a few columns. Of many: neighbours, and the first few against all the rest."""
    if count <= _ALL_PAIRS_UP_TO:
        return list(itertools.combinations(range(count), 2))
    return [(i, j) for j in range(1, count) for i in sorted({*range(min(j, _HUBS)), j - 1})]


def _z_score(estimate: _Estimate) -> float:
    """A standard normal deviate for a feature's mean, allowing for the skew of both errors."""
    mean = estimate.mean
    ours = estimate.ess
    theirs = estimate.reference_ess
    if estimate.kind == "spread":
        # Paulson's cube root of a ratio of chi-squared variables.
        root = np.cbrt(mean)
        first = 2 / (9 * ours)
        second = 2 / (9 * theirs)
        return float((root * (1 - second) - 1 + first) / np.sqrt(first + second * root**2))
    if estimate.kind == "tail":
        # The likelihood ratio of two binomial proportions.
        pooled = _TAIL + (mean - _TAIL) * ours / (ours + theirs)
        deviance = ours * _divergence(mean, pooled)
        if theirs < np.inf:
            deviance += theirs * _divergence(_TAIL, pooled)
        return float(np.sign(mean - _TAIL) * np.sqrt(2 * max(deviance, 0)))
    return float(mean / np.sqrt(1 / ours + 1 / theirs))


def _divergence(p: float, q: float) -> float:
    """The Kullback–Leibler divergence between two Bernoulli distributions."""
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
    # 3 (35 x⁴ − 30 x² + 3) / 8
    return (13.125 * square - 11.25) * square + 1.125


def _normal_scores(u: Array) -> Array:
    return np.clip(special.ndtri(u), -_LARGEST_SCORE, _LARGEST_SCORE)
