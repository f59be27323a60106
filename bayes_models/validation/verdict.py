"""Judges one set of draws against a reference."""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import inputs
from ..distributions import Factor, Posterior, Variable
from ..distributions.marginals import PointMass
from ..distributions.posterior import factors_of, variables_of
from ..distributions.spike_and_slab import SpikeAndSlab
from ..errors import InputError
from ..inputs.draws import count_divergences, read_draws, swapped_axes
from ..reference.exact import Reference, as_posterior
from . import health, outliers
from .pit import blurred_by_rounding, pit_columns, with_repeats
from .precision import stored_precision, unrounded
from .report import Report, Verdict
from .table import comparison_table
from .uniformity import LEAST_ESS, SAFETY, Finding, PITSeries, detectable, run_tests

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
        `chain`, `draw` and a column per component (`theta[1]` or `theta.1`). The tables of R's
        posterior, CmdStanPy and Turing are taken as they are. Components match by label, or else
        by position if they are numbered from 0 or 1. Rounded draws are allowed for.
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
    variables = variables_of(posterior)
    names = (
        [var_names]
        if isinstance(var_names, str)
        else list(variables if var_names is None else var_names)
    )
    if not names or any(name not in variables for name in names):
        raise InputError(f"`var_names` must name some of {list(variables)}, but it is {names}.")
    for name in names:
        if isinstance(variables[name].marginal, PointMass | SpikeAndSlab):
            raise InputError(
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
        if verdict is not Verdict.PASS:
            reasons += swapped_axes(chains, length)
        if report.divergences:
            reasons.append(
                f"{report.divergences:,} of {chains * length:,} transitions diverged. That alone "
                "is no failure; a higher `target_accept` or another parameterisation may cure it."
            )
        return Judgement(replace(report, verdict=verdict, reasons=tuple(reasons)), final)

    points = {k: v.reshape(chains * length, *v.shape[2:]) for k, v in arrays.items()}
    precisions = {name: stored_precision(array) for name, array in arrays.items()}
    if reasons := health.impossible_draws(points, variables, precisions):
        return conclude(Verdict.FAIL, reasons, final=True)
    if reasons := health.unresolved(variables):
        return conclude(Verdict.INCONCLUSIVE, reasons, final=True)
    if not chains or length < health.LEAST_DRAWS:
        short = f"{chains} chains of {length} draws are too short to judge. Draw 1,000 or more."
        return conclude(Verdict.INCONCLUSIVE, [short])
    if reasons := health.stuck_chains(arrays, variables, precisions):
        return conclude(Verdict.FAIL, reasons)

    # The same draws always get the same verdict.
    rng = np.random.default_rng([zlib.crc32(values.tobytes()) for values in points.values()])
    rounded = any(precision.rounded for precision in precisions.values())
    versions = [
        {k: unrounded(v, precisions[k], variables[k].marginal, rng) for k, v in points.items()}
        for _ in range(3 if rounded else 1)
    ]

    def columns_of(factors: Sequence[Factor]) -> tuple[list[PITSeries], PITSeries | None]:
        both = [pit_columns(x, (chains, length), variables, factors, rng) for x in versions[:2]]
        blurred = blurred_by_rounding(both[0], both[-1], factors) if rounded else None
        return with_repeats(both[0], both[-1], points), blurred

    columns, blurred = columns_of(factors_of(posterior))
    coarse = health.too_coarse(variables, precisions)
    if blurred is not None:
        columns, _ = columns_of(())
        coarse.append(
            f"The draws are rounded too coarsely to judge how {blurred.label} depends on the other "
            f"components, so only the marginals were tested. {health.MORE_DIGITS}"
        )
    if reasons := health.copied_chains(columns):
        return conclude(Verdict.INCONCLUSIVE, reasons, final=True)

    level, findings = SAFETY * false_alarm, run_tests(columns)
    shift, spread = (detectable(findings, kind, level) for kind in ("location", "spread"))
    report = replace(report, detectable_shift=shift, detectable_spread=spread)
    weakest = min(findings, key=lambda finding: finding.ess)
    mixing = health.poor_mixing(report.table, (weakest.label, weakest.ess), chains)
    reasons = outliers.beyond_the_tails(points, variables, precisions, level)
    if rejected := [
        f for f in findings if f.adjusted < level * (1 if f.ess >= LEAST_ESS else _DOUBT)
    ]:
        single = sum(np.prod(variable.shape) for variable in variables.values()) == 1
        reasons = _explain(rejected, None if single else columns_of(())[0]) + reasons[:1]
    if reasons or (blurred is None and (reasons := outliers.without_density(versions, posterior))):
        return conclude(Verdict.FAIL, reasons + mixing)
    if coarse:
        return conclude(Verdict.INCONCLUSIVE, coarse, final=True)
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


def _explain(rejected: list[Finding], marginals: list[PITSeries] | None) -> list[str]:
    """Say what is wrong. A conditional can fail because of another variable, so marginals speak."""
    worst = rejected[0]
    if marginals is not None:
        rejected = [finding for finding in run_tests(marginals) if finding.adjusted < 0.01]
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
