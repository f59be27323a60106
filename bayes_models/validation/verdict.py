"""Judges one set of draws against a reference."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import inputs
from ..arrays import Array
from ..posterior import Factor, Posterior, Variable
from ..posterior.core import parts
from ..posterior.marginals import PointMass
from ..posterior.sampled import Resampled, reference_ess
from ..posterior.spiked import Spiked
from . import health
from .draws import count_divergences, read_draws
from .reference import Reference, as_posterior
from .report import Report, Verdict
from .table import comparison_table
from .uniformity import LEAST_ESS, SAFETY, Column, Finding, detectable, run_tests

# Where the effective sample size is itself unreliable, a failure takes this much more evidence.
_DOUBT = 1e-3


@dataclass(frozen=True)
class Judgement:
    """A report, and whether another run could change its verdict."""

    report: Report
    final: bool


def compare(
    draws: Any,
    reference: Reference,
    *,
    false_alarm: float = 0.01,
    var_names: str | Iterable[str] | None = None,
) -> Report:
    """Judge whether draws come from a reference posterior.

    Parameters
    ----------
    draws
        ArviZ data of either generation, a dict of `(chain, draw, ...)` arrays, or a DataFrame with
        `chain`, `draw` and a column per component (`theta[1]` or `theta.1`). Components match by
        label, or else by position if they are numbered from 0 or 1.
    reference
        A `Posterior`, or a dict from variable name to SciPy frozen distribution. A dict says
        nothing of dependence, so only its marginals are judged.
    false_alarm
        At most this share of correct runs fail.
    var_names
        The reference's variables to judge; by default, all of them.

    Returns
    -------
    Report
        Draws that are stuck, short or outside the support get a verdict, not an exception.

    Examples
    --------
    >>> import bayes_models as bm
    >>> exact = bm.exact.beta_binomial(2, 10)
    >>> draws = exact.draw(random_seed=0)
    >>> print(compare(draws, exact).verdict, compare({"p": draws["p"] * 0.9}, exact).verdict)
    pass fail
    """
    false_alarm = inputs.probability("false_alarm", false_alarm)
    posterior = as_posterior(reference)
    return judge(draws, posterior, select(posterior, var_names), false_alarm).report


def select(posterior: Posterior, var_names: str | Iterable[str] | None) -> dict[str, Variable]:
    """The variables to judge."""
    variables, _ = parts(posterior)
    names = (
        [var_names]
        if isinstance(var_names, str)
        else list(variables if var_names is None else var_names)
    )
    if not names or any(name not in variables for name in names):
        raise ValueError(f"`var_names` must name some of {list(variables)}, but it is {names}.")
    for name in names:
        if isinstance(variables[name].marginal, PointMass | Spiked):
            raise ValueError(
                f"The reference for {name!r} has a point mass, which draws cannot be judged by. "
                "Use `hierarchical_normal`, which allows for not knowing the spread."
            )
    return {name: variable for name, variable in variables.items() if name in names}


def judge(
    draws: Any, posterior: Posterior, variables: Mapping[str, Variable], false_alarm: float
) -> Judgement:
    """`compare`, on arguments that are already checked."""
    arrays = read_draws(draws, variables)
    chains, length = next(iter(arrays.values())).shape[:2]
    report = Report(
        verdict=Verdict.INCONCLUSIVE,
        reasons=(),
        table=comparison_table(arrays, variables),
        chains=chains,
        draws=length,
        divergences=count_divergences(draws),
        _arrays=arrays,
        _variables=variables,
    )

    def conclude(verdict: Verdict, reasons: list[str], *, final: bool = False) -> Judgement:
        if report.divergences:
            reasons.append(
                f"{report.divergences:,} of {chains * length:,} transitions diverged. That alone "
                "is no failure; a higher `target_accept` or another parameterisation may cure it."
            )
        return Judgement(replace(report, verdict=verdict, reasons=tuple(reasons)), final)

    if reasons := health.impossible_draws(arrays, variables):
        return conclude(Verdict.FAIL, reasons, final=True)
    if reasons := health.unresolved(variables):
        return conclude(Verdict.INCONCLUSIVE, reasons, final=True)
    if not chains or length < health.LEAST_DRAWS:
        short = f"{chains} chains of {length} draws are too short to judge. Draw 1,000 or more."
        return conclude(Verdict.INCONCLUSIVE, [short])
    if reasons := health.stuck_chains(arrays, variables):
        return conclude(Verdict.FAIL, reasons)
    columns = _columns(arrays, variables, parts(posterior)[1])
    if reasons := health.copied_chains(columns):
        return conclude(Verdict.INCONCLUSIVE, reasons, final=True)

    level, findings = SAFETY * false_alarm, run_tests(columns)
    shift, spread = (detectable(findings, kind, level) for kind in ("location", "spread"))
    report = replace(report, detectable_shift=shift, detectable_spread=spread)
    weakest = min(findings, key=lambda finding: finding.ess)
    mixing = health.poor_mixing(report.table, (weakest.label, weakest.ess))
    if rejected := [
        f for f in findings if f.adjusted < level * (1 if f.ess >= LEAST_ESS else _DOUBT)
    ]:
        return conclude(Verdict.FAIL, _explain(rejected, arrays, variables) + mixing)
    power = (
        f"These draws would show a mean off by {shift:.2g} sd, or an sd off by "
        f"{100 * spread:.2g}%, nine times in ten."
    )
    if mixing:
        return conclude(Verdict.INCONCLUSIVE, [*mixing, "Draw more, or reparameterise."])
    joint = all(column.chained or column.reference_ess < np.inf for column in columns)
    what = "reference" if joint else "reference's marginals"
    return conclude(
        Verdict.PASS, [f"The draws match the {what} in {len(findings):,} tests.", power]
    )


def _columns(
    arrays: Mapping[str, Array], variables: Mapping[str, Variable], factors: Sequence[Factor]
) -> list[Column]:
    """Uniform scores: from the chain of conditionals where it reaches, else from the marginals."""
    layout = next(iter(arrays.values())).shape[:2]
    points = {name: array.reshape(-1, *array.shape[2:]) for name, array in arrays.items()}
    chained: dict[str, Array] = {}
    combinations = []
    # Draws on the edge of the support can leave a conditional undefined.
    with np.errstate(all="ignore"):
        for factor in factors:
            if not isinstance(factor, Resampled):
                chained |= factor.scores(points) if set(factor.needs) <= arrays.keys() else {}
            elif "theta" in arrays and variables["theta"].shape[0] > 2:
                combinations = list(factor.projections(points["theta"]).T)
        rest = {
            name: getattr(variable.marginal, "cdf_of_draws", variable.marginal.cdf)(points[name])
            for name, variable in variables.items()
            if name not in chained
        }

    def column(name: str, label: str, values: Array) -> Column:
        scores = np.nan_to_num(values).clip(0, 1).reshape(layout)
        return Column(name, label, scores, name in chained, reference_ess(variables[name].marginal))

    return [
        column(name, label, values)
        for name, scores in (chained | rest).items()
        # Shares have one score fewer than they have labels.
        for label, values in zip(
            variables[name].rows(name), scores.reshape(len(scores), -1).T, strict=False
        )
    ] + [column("theta", f"theta's principal axis {k}", v) for k, v in enumerate(combinations, 1)]


def _explain(
    rejected: list[Finding], arrays: Mapping[str, Array], variables: Mapping[str, Variable]
) -> list[str]:
    """Say what is wrong. A conditional can fail because of another variable, so marginals speak."""
    worst = rejected[0]
    if sum(np.prod(variable.shape) for variable in variables.values()) > 1:
        marginal = run_tests(_columns(arrays, variables, ()))
        rejected = [finding for finding in marginal if finding.adjusted < 0.01]
    if not rejected:
        return [
            f"The dependence is wrong at {worst.label} (z = {abs(worst.z):.1f}), though no "
            "marginal is clearly wrong."
        ]
    # One error trips several tests; name each component once.
    by_label = {finding.label: finding for finding in reversed(rejected)}
    # Draws that are far off centre also look too wide.
    by_label |= {f.label: f for f in rejected if f.kind == "location" and f.z**2 > f.ess / 2}
    shown = [finding for finding in rejected if by_label[finding.label] is finding]
    reasons = [
        f"The draws of {f.label} {f.description} ({f.kind}, z = {abs(f.z):.1f})." for f in shown[:3]
    ]
    if len(shown) > 3:
        reasons.append(f"{len(shown) - 3:,} more components are wrong too.")
    return reasons
