"""`risk`: the frequentist risk, bias, coverage or error rates of a procedure, by true value."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..arrays import Array, DataLike, Seed
from ..distributions.draws.sample import Sample
from ..errors import InputError
from .arguments import DistributionOrSample, read_distribution
from .expectations import Distribution
from .experiments import DataSets, Experiment, Family, distribution_at, enumerate_data, simulate
from .losses import Loss
from .procedures import Procedure, Rule

#: Points in the scan of a risk function, each of which is a sum over every data set.
_SCAN = 2**10


@dataclass(frozen=True, eq=False, repr=False)
class Risk:
    """What `risk` found.

    Attributes
    ----------
    table
        A row for each true value. Estimates have `bias`, `variance`, `mse` and `risk`; intervals
        `coverage`, `width` and `risk` (the chance of a miss); tests `prob_reject`, `type_i`,
        `type_ii` and `risk`. For a vector, `bias` is the length of the bias, the other errors
        and losses are summed over its components, and the rates are averaged.
    error
        The Monte Carlo standard error of each entry, which is zero where it was summed.
    method
        `"exact"` if every row was summed, and otherwise `"simulation"`.
    average, average_error
        The risk averaged over `prior`, and its Monte Carlo standard error.
    """

    table: pd.DataFrame
    error: pd.DataFrame
    method: str
    _grid: Array
    average: float | None = None
    average_error: float | None = None

    def __repr__(self) -> str:
        how = "exact sums"
        if self.method != "exact":
            worst = self.error["risk"].max()
            how = f"{self.method} (Monte Carlo error of the risk up to {worst:.2g})"
        lines = [f"Frequency behaviour, by {how}", repr(self.table)]
        if self.average is not None:
            error = f" ± {self.average_error:.2g}" if self.average_error else ""
            lines.append(f"Risk averaged over the prior: {self.average:.6g}{error}")
        return "\n".join(lines)


def risk(
    estimator: Rule,
    family: Family,
    grid: DataLike,
    *,
    n: int | None = None,
    loss: Loss = "squared",
    null: DataLike = None,
    cost_type_i: float = 1,
    cost_type_ii: float = 1,
    prior: DataLike = None,
    replications: int = 10_000,
    vectorized: bool = False,
    random_seed: Seed = None,
) -> Risk:
    """The frequency behaviour of an estimator, an interval or a test.

        R(θ) = E[loss(θ, estimator(x))], for x ~ family(θ)

    Discrete data is summed exactly, up to 100,000 possible data sets. Other data is simulated.

    Parameters
    ----------
    estimator
        A function from one data set to an estimate, to an interval `(lower, upper)` or, given
        `null`, to a decision: 0, 1, or the probability of choosing 1. It must not be random.
    family
        A function from the true value to the SciPy frozen distribution of the data.
    grid
        The true values. For a vector parameter, a table with one in each row.
    n
        The number of independent draws in a data set, along its first axis. By default it is a
        single draw, without that axis.
    loss, null, cost_type_i, cost_type_ii
        As for `bayes_estimate` and `classify`.
    prior
        A frozen distribution or draws of the parameter, over which to average the risk. The
        average does not use the grid.
    replications
        The data sets to simulate for each true value.
    vectorized
        Call `estimator` once, on all the data sets along a first axis.
    random_seed
        Makes the simulation repeatable.

    Returns
    -------
    Risk
        A row of figures for each true value, with their Monte Carlo errors.

    References
    ----------
    Berger (1985). Statistical Decision Theory and Bayesian Analysis, 2nd edition. Springer.

    Examples
    --------
    >>> from scipy import stats
    >>> result = risk(lambda x: (x + 1) / 12, lambda p: stats.binom(10, p), [0.1, 0.5])
    >>> result.table["mse"].round(4).to_dict()
    {0.1: 0.0107, 0.5: 0.0174}
    """
    rule = Procedure("estimator", estimator, loss, null, (cost_type_i, cost_type_ii), vectorized)
    setting = Experiment(family, grid, n, replications, random_seed)
    known = None if prior is None else read_distribution("prior", prior)
    rows = []
    errors = []
    exact = True
    for sets, [metrics] in setting.run(rule):
        row, error = _summarise(metrics, sets)
        rows.append(row)
        errors.append(error)
        exact &= sets.probabilities is not None
    average = (None, None) if known is None else _average(rule, setting, known)
    table, error_table = (pd.DataFrame(part, setting.index) for part in (rows, errors))
    method = "exact" if exact else "simulation"
    return Risk(table, error_table, method, setting.grid, *average)


def _summarise(
    metrics: dict[str, Array], sets: DataSets
) -> tuple[dict[str, float], dict[str, float]]:
    if "bias" in metrics:
        errors = metrics["bias"]
        bias = sets.mean(errors)
        # The direction along which the errors average to the length of the bias.
        length = np.linalg.norm(bias)
        along = bias / length if len(bias) > 1 and length else np.eye(1, len(bias))[0]
        metrics = {
            "bias": errors @ along,
            "variance": np.sum((errors - bias) ** 2, axis=1),
            "mse": np.sum(errors**2, axis=1),
            "risk": metrics["risk"],
        }
    means = {name: float(sets.mean(values)) for name, values in metrics.items()}
    return means, {name: sets.error(values) for name, values in metrics.items()}


class _NotSummableError(Exception):
    """Some value that the prior allows has data that cannot be listed."""


def _average(
    rule: Procedure, setting: Experiment, prior: DistributionOrSample
) -> tuple[float, float]:
    """The Bayes risk and its Monte Carlo error: by an integral of exact sums, or by simulation."""
    shape = setting.grid.shape[1:]
    if prior.shape != shape and (prior.shape or isinstance(prior, Sample)):
        raise InputError(f"`prior` has the shape {prior.shape}, and the parameter {shape}.")

    def exact_risk(theta: float) -> float:
        table = enumerate_data(distribution_at(setting.family, theta), setting.n)
        if table is None:
            raise _NotSummableError
        return float(table[1] @ rule.metrics(np.array([theta]), table[0], remember=True)["risk"])

    if isinstance(prior, Distribution) and not shape:
        knots = [] if rule.null is None else list(rule.null[np.isfinite(rule.null)])
        try:
            return float(prior.expect(np.vectorize(exact_risk, "d"), (), knots, _SCAN)), 0.0
        except _NotSummableError:
            pass

    count = setting.replications
    rng = setting.rng
    if isinstance(prior, Sample):
        thetas = rng.choice(prior.values, count)
    else:
        thetas = np.asarray(prior.dist.rvs(size=(count, *shape), random_state=rng), dtype=float)
    data = [simulate(distribution_at(setting.family, t), setting.n, 1, rng)[0] for t in thetas]
    losses = rule.metrics(thetas, np.stack(data), remember=False)["risk"]
    return float(losses.mean()), float(losses.std(ddof=1) / np.sqrt(count))
