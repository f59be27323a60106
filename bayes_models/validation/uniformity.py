"""Tests whether probability integral transform (PIT) values from MCMC are independent uniforms.

Each test takes the mean of a feature whose mean and variance are known, and that feature's
effective sample size (ESS). A weighted Bonferroni correction divides the false-alarm rate among
the tests.
"""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from .. import compat
from ..arrays import Array

#: The effective sample size below which an error estimate is itself unreliable.
LEAST_ESS = 400

#: The tests reject slightly too often, so they run at this fraction of the stated level.
SAFETY = 0.5

#: From this many chains on, the spread of their means measures the error directly.
MANY_CHAINS = 100

_TAIL = 0.025
_WEIGHTS = {"location": 0.5, "spread": 0.25, "tail": 0.1, "shape": 0.05, "dependence": 0.1}
_ALL_PAIRS_UP_TO = 12
_HUBS = 3


@dataclass(frozen=True)
class PITSeries:
    """One component's `(chain, draw)` PIT values. `chained` ones should be mutually independent.

    A reference that is itself a sample has the effective size `reference_ess`. Draws with the
    same number in `repeats`, which is flat, are copies of one.
    """

    variable: str
    label: str
    values: Array
    chained: bool
    reference_ess: float = np.inf
    repeats: Array | None = None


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
    label: str
    kind: str
    values: Array
    too_low: str
    too_high: str
    repeats: Array | None


def run_tests(columns: Sequence[PITSeries], *, iid: bool = False) -> list[Finding]:
    """Every test of these columns, the most significant first. `iid` values need no ESS."""
    chained = [column for column in columns if column.chained]
    pairs = [(chained[i], chained[j]) for i, j in _pairs(len(chained))]
    features = itertools.chain(
        *(_features(column) for column in [*columns, *_pooled(chained)]),
        *(_joint_features(first, second) for first, second in pairs),
    )

    measured = []
    reference_ess = {column.label: column.reference_ess for column in columns}
    slowest: dict[str, float] = {}
    # In batches, so that memory does not grow with the number of tests.
    while batch := list(itertools.islice(features, 128)):
        stacked = np.stack([feature.values for feature in batch], axis=-1)
        sizes = [stacked[..., 0].size] * len(batch) if iid else _chain_ess(stacked)
        for feature, mean, ess in zip(batch, stacked.mean(axis=(0, 1)), sizes, strict=True):
            ess = min(ess, _ess_of_repeats(feature))
            # A slow chain that has hardly seen a tail makes that tail look well sampled. An
            # antithetic one is slow in its spread alone.
            if feature.kind in ("location", "spread"):
                slowest[feature.label] = min(ess, slowest.get(feature.label, np.inf))
            ess = min(ess, 2 * slowest.get(feature.label, np.inf))
            ess = 1 / (1 / ess + 1 / reference_ess.get(feature.label, np.inf))
            z = _z_score(feature.kind, mean, ess)
            description = feature.too_high if z > 0 else feature.too_low
            measured.append((feature.label, feature.kind, description, z, float(ess)))

    counts = Counter(kind for _, kind, *_ in measured)
    total = sum(_WEIGHTS[kind] for kind in counts)
    findings = []
    for label, kind, description, z, ess in measured:
        weight = _WEIGHTS[kind] / total / counts[kind]
        # An estimated ESS spans about six autocorrelation times, which sets its precision.
        degrees = 1e9 if iid else max(ess / 6, 1)
        adjusted = float(2 * special.stdtr(degrees, -abs(z)) / weight)
        findings.append(Finding(label, kind, description, z, ess, degrees, weight, adjusted))
    return sorted(findings, key=lambda finding: (finding.adjusted, -abs(finding.z)))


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


def _chain_ess(values: Array) -> Array:
    """The effective sample size of each feature's mean, from `(chain, draw, feature)` values."""
    ess = compat.ess(values, "mean")
    if len(values) < MANY_CHAINS:
        return ess
    # Short chains cut the autocorrelations short. Their means show the whole error, and are
    # themselves read as a chain, in case neighbouring chains depend on each other.
    means = values.mean(axis=1)
    ess_of_means = np.minimum(compat.ess(means[None], "mean"), len(means))
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.fmin(ess, ess_of_means * values.var(axis=(0, 1)) / means.var(axis=0, ddof=1))


def _ess_of_repeats(feature: _Feature) -> float:
    """The effective sample size if copies of a draw count as one cluster, wherever they stand."""
    if feature.repeats is None:
        return np.inf
    values = feature.values.ravel()
    centred = values - values.mean() if np.ptp(values) else np.ones(len(values))
    clusters = np.bincount(feature.repeats, centred)
    return len(values) * float(centred @ centred) / max(float(clusters @ clusters), 1e-300)


def _features(column: PITSeries) -> Iterator[_Feature]:
    u = column.values

    def feature(kind: str, values: Array, too_low: str, too_high: str) -> _Feature:
        return _Feature(column.label, kind, values, too_low, too_high, column.repeats)

    yield feature("location", _legendre(1, u), "lie too low", "lie too high")
    yield feature("spread", _normal(u) ** 2, "are too narrow", "are too wide")
    for side, inside in (("lower", u < _TAIL), ("upper", u > 1 - _TAIL)):
        reach = f"reach the {side} 2.5% tail too"
        yield feature("tail", inside.astype(float), f"{reach} seldom", f"{reach} often")
    yield feature("shape", _legendre(3, u), "have the wrong skew", "have the wrong skew")
    yield feature("shape", _legendre(4, u), "have the wrong shape", "have the wrong shape")


def _joint_features(first: PITSeries, second: PITSeries) -> Iterator[_Feature]:
    label, wrong = f"{first.label} and {second.label}", "depend on each other wrongly"
    for j, k in itertools.product((1, 2), repeat=2):
        product = _legendre(j, first.values) * _legendre(k, second.values)
        yield _Feature(label, "dependence", product, wrong, wrong, first.repeats)


def _pooled(chained: Sequence[PITSeries]) -> Iterator[PITSeries]:
    """One more uniform per vector, which adds up small errors common to its components."""
    for variable, group in itertools.groupby(chained, key=lambda column: column.variable):
        first, *rest = group
        values = [column.values for column in (first, *rest)]
        if len(values) > 2:
            pooled = special.ndtr(sum(map(_normal, values)) / np.sqrt(len(values)))
            yield PITSeries(
                variable, f"{variable} as a whole", pooled, chained=False, repeats=first.repeats
            )


def _pairs(count: int) -> list[tuple[int, int]]:
    """All pairs of a few columns. Of many: neighbours, and the first few against all the rest."""
    if count <= _ALL_PAIRS_UP_TO:
        return list(itertools.combinations(range(count), 2))
    return [(i, j) for j in range(1, count) for i in sorted({*range(min(j, _HUBS)), j - 1})]


def _z_score(kind: str, mean: float, ess: float) -> float:
    """A standard normal deviate for a feature's mean, allowing for the feature's skew."""
    if kind == "spread":
        # Wilson and Hilferty's cube root of a chi-squared variable.
        variance = 2 / (9 * ess)
        return float((np.cbrt(mean) - 1 + variance) / np.sqrt(variance))
    if kind == "tail":
        deviance = special.rel_entr(mean, _TAIL) + special.rel_entr(1 - mean, 1 - _TAIL)
        return float(np.sign(mean - _TAIL) * np.sqrt(2 * ess * max(deviance, 0)))
    return float(mean * np.sqrt(ess))


def _legendre(degree: int, u: Array) -> Array:
    """A Legendre polynomial with mean 0 and variance 1 for uniform `u`."""
    return np.sqrt(2 * degree + 1) * special.eval_legendre(degree, 2 * u - 1)


def _normal(u: Array) -> Array:
    return np.clip(special.ndtri(u), -5, 5)
