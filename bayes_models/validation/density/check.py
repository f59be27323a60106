"""`check_density`: compares a model's log density with one that was written independently."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm

from ...arrays import Array, Points, Seed
from ...distributions import Posterior, Variable
from ...distributions.posterior import factors_of, renamed, variables_of
from ...distributions.variables import outside_support
from ...errors import InputError, NoReferenceError
from ...graph.joint_density import JointDensity, joint_density
from ...graph.log_density import labels_of, usable
from ...graph.provenance import require_model, require_tensor_model
from ...inputs.bambi import refuse_bambi_model
from ...inputs.draws.reading import checked_rename
from ...inputs.draws.stored import Draws
from ..references.reading import is_model
from ..report import Report, Verdict
from .causes import fitting_causes
from .gaps import Gaps, measure_gaps
from .posterior_density import Unchecked, check_against_posterior, in_variables
from .rounding import LogDensity

_CHECK = "Check the priors, the likelihood and the Jacobian of any change of variables."
#: A function that raises at this many points before it gives any answer has a bug.
_MOST_FIRST_ERRORS = 15


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DensityReport(Report):
    """A `Report` without draws. Its table has the largest gap along each moved component."""

    def _title(self) -> str:
        return f"{self.verdict.upper()} (log densities)"

    def _shown(self, most: int | None = None) -> pd.DataFrame:
        return self.table[:most].map("{:.2g}".format)


def check_density(
    model: pm.Model,
    reference: "pm.Model | Posterior | Callable[[dict[str, Any]], Any]",
    *,
    rename: Mapping[str, str] | None = None,
    random_seed: Seed = None,
) -> Report:
    """Check, without sampling, that a model has the log density that you meant.

        log p_model(θ, y) − log p_reference(θ, y) = constant

    It is tried at draws of the prior, about the posterior's bulk, along each parameter from there,
    and at the rare values of discrete parameters too. Where it fails, common slips are undone one
    at a time, to see which of them explain the gap.

    Parameters
    ----------
    model
        A PyMC model. It is not changed.
    reference
        A second model; a `Posterior`; or a function from a dict of the model's free variables to
        the log density, up to a constant and on the constrained scale. A model or a `Posterior` may
        have, in place of some free variables, `Deterministic`s that determine them.
    rename
        A dict from the model's names to the reference's.
    random_seed
        An integer or a NumPy generator.

    Returns
    -------
    Report
        A failure names the parameters along which the densities differ, and each cause that fits
        the gap. The `table` has the largest `gap` along each component. The verdict is
        inconclusive if the two cannot be compared.

    Examples
    --------
    >>> from scipy import stats
    >>> with pm.Model() as model:
    ...     _ = pm.Poisson("y", pm.Gamma("rate", 2, 4), observed=3)
    >>> def meant(point):
    ...     prior = stats.gamma.logpdf(point["rate"], 2, scale=4)
    ...     return prior + stats.poisson.logpmf(3, point["rate"])
    >>> print(check_density(model, meant, random_seed=0).reasons[1])
    Likely cause: a rate is taken for a scale, or the reverse, in the distribution of rate.
    """
    require_model(model)
    require_tensor_model(model, "`check_density`")
    model, rename, rng = usable(model), checked_rename(rename), np.random.default_rng(random_seed)
    if unknown := [name for name in rename if name not in model]:
        raise InputError(
            f"`rename` maps the model's names to the reference's, and the model has no "
            f"{unknown[0]!r}."
        )
    if not model.free_RVs:
        raise InputError("The model has no free variables, so its density is a constant.")
    try:
        if isinstance(reference, Posterior):
            return _against_posterior(model, reference, rename, rng)
        if is_model(reference):
            require_tensor_model(reference, "`check_density`")
            return _against_model(model, usable(reference), rename, rng)
        refuse_bambi_model(reference)
        if not callable(reference):
            raise InputError(
                "`reference` must be a PyMC model, a Posterior, or a function that gives the log "
                f"density of a dict of values, but it is a {type(reference).__name__}."
            )
        density = joint_density(model)
        return _report(measure_gaps(density, _of_function(reference, rename), rng), density)
    except (Unchecked, NoReferenceError) as why:
        reason = f"The densities could not be compared: {str(why).rstrip('.')}."
        return _bare(Verdict.INCONCLUSIVE, [reason])


def _of_function(function: Callable[..., Any], rename: Mapping[str, str]) -> LogDensity:
    """The function at many points. An error gives NaN, unless it has never done anything else."""
    errors: list[Exception] = []
    calls = 0

    def at(point: dict[str, Any]) -> float:
        nonlocal calls
        calls += 1
        try:
            returned = function(point)
        except KeyError as error:
            raise InputError(
                f"The reference asked for {error}, and it is given the model's free variables, "
                f"{list(point)}. Use those, or `rename` them."
            ) from error
        except (ArithmeticError, ValueError, IndexError) as error:
            # Plain Python raises at an extreme point, as in `math.log(0)`.
            errors.append(error)
            if len(errors) == calls == _MOST_FIRST_ERRORS:
                raise errors[0] from None
            return np.nan
        result = np.asarray(returned, dtype=float)
        if result.size != 1:
            raise InputError(
                f"The reference must return one log density, but returned the shape "
                f"{result.shape}. Sum its terms."
            )
        return result.item()

    def log_density(points: Points) -> Array:
        names, rows = (
            [rename.get(name, name) for name in points],
            zip(*points.values(), strict=True),
        )
        return np.array(
            [at({k: v.copy() for k, v in zip(names, row, strict=True)}) for row in rows]
        )

    return log_density


def _against_model(
    model: pm.Model, reference: pm.Model, rename: Mapping[str, str], rng: np.random.Generator
) -> Report:
    ours, theirs = joint_density(model), joint_density(reference)
    forth = {name: rename.get(name, name) for name in ours.inputs}
    back = {name: {v: k for k, v in rename.items()}.get(name, name) for name in theirs.inputs}
    if set(forth.values()) == set(theirs.inputs):
        for name, other in forth.items():
            if _shape(ours, name) != _shape(theirs, other):
                shapes = f"{_shape(ours, name)} in the model and {_shape(theirs, other)}"
                return _bare(Verdict.FAIL, [f"{name} has the shape {shapes} in the reference."])
        gaps = measure_gaps(ours, _under_names(theirs.log_density, forth), rng)
        if gaps.agree:
            # Only the reference's own points can show that it allows more than the model does.
            reverse = measure_gaps(theirs, _under_names(ours.log_density, back), rng)
            if reverse.agree is False:
                return _report(reverse, None, ("reference", "model"))
        return _report(gaps, ours)
    if all(name in model for name in back.values()):
        gaps = measure_gaps(theirs, _through_derived(model, theirs, back), rng, derived=True)
        return _report(gaps, None, ("reference", "model"))
    if all(name in reference for name in forth.values()):
        gaps = measure_gaps(ours, _through_derived(reference, ours, forth), rng, derived=True)
        return _report(gaps, ours)
    raise InputError(
        f"The model's free variables are {list(ours.inputs)}, and the reference's are "
        f"{list(theirs.inputs)}. Match them with `rename`, or give one model the other's as "
        "`Deterministic`s."
    )


def _through_derived(model: pm.Model, other: JointDensity, names: Mapping[str, str]) -> LogDensity:
    """The density of `model` at values of the other's free variables, which `names` translates."""
    variables = {}
    for name, own in names.items():
        simplex = isinstance(other.transform(name), pm.logprob.transforms.SimplexTransform)
        variables[own] = Variable(None, labels_of(other.model, name, _shape(other, name)), simplex)
    return _under_names(in_variables(model, variables), names)


def _against_posterior(
    model: pm.Model, posterior: Posterior, rename: Mapping[str, str], rng: np.random.Generator
) -> Report:
    back = {name: {v: k for k, v in rename.items()}.get(name, name) for name in posterior}
    posterior = renamed(posterior, back)
    if missing := [name for name in posterior if name not in model]:
        raise InputError(
            f"The model lacks the reference's variable {missing[0]!r}. Match it with `rename`, or "
            "add it as a `pm.Deterministic`."
        )
    density, variables = joint_density(model), variables_of(posterior)
    needed = {name for factor in factors_of(posterior) for name in factor.needs}
    if needed == set(density.inputs) <= set(posterior):

        def log_density(points: Points) -> Array:
            with np.errstate(all="ignore"):
                logp = np.sum([factor.logpdf(points) for factor in factors_of(posterior)], axis=0)
            outside = np.any([outside_support(variables[k], v) for k, v in points.items()], axis=0)
            # A numerical posterior may give out far in its tails, which says nothing of the model.
            return np.where(outside, -np.inf, np.where(np.isfinite(logp), logp, np.nan))

        for name in needed:
            if variables[name].shape != _shape(density, name):
                shapes = f"{_shape(density, name)} in the model and {variables[name].shape}"
                return _bare(Verdict.FAIL, [f"{name} has the shape {shapes} in the reference."])
        drawn = {k: v[0] for k, v in posterior.draw(1000, 1, rng).items() if k in needed}
        return _report(measure_gaps(density, log_density, rng, drawn), density)
    found = check_against_posterior(model, posterior, rng)
    verdicts = {True: Verdict.PASS, False: Verdict.FAIL, None: Verdict.INCONCLUSIVE}
    return _bare(verdicts[found.agrees], [found.reason])


def _under_names(log_density: LogDensity, names: Mapping[str, str]) -> LogDensity:
    return lambda points: log_density({names[name]: values for name, values in points.items()})


def _shape(density: JointDensity, name: str) -> tuple[int, ...]:
    return density.to_values({name: density.start(name)[None]})[name].shape[1:]


def _report(
    gaps: Gaps, density: JointDensity | None, sides: tuple[str, str] = ("model", "reference")
) -> Report:
    """`sides` says whose points the gaps were measured at, and who the other is."""
    table, (own, other) = gaps.largest.to_frame("gap"), sides
    if gaps.agree is None and gaps.undefined:
        reason = (
            f"The {other}'s log density is NaN, or raises an error, at a likely value of "
            f"{gaps.undefined}."
        )
        return _bare(Verdict.INCONCLUSIVE, [reason], table)
    if gaps.agree is None:
        reason = (
            f"Both log densities were finite and free of rounding noise at only {gaps.count} "
            "points. Check the data and the model's starting point, and work on the log scale."
        )
        return _bare(Verdict.INCONCLUSIVE, [reason], table)
    if gaps.agree:
        reason = f"The log densities differ by a constant at all of {gaps.count:,} points."
        return _bare(Verdict.PASS, [reason], table)
    reasons = []
    if gaps.along or not gaps.excluded:
        where = f"along {', '.join(gaps.along)}" if gaps.along else "where several parameters move"
        moved = gaps.largest[gaps.largest > 0]
        singled_out = len(moved) > len(gaps.along) and moved.idxmax() not in gaps.along
        worst = f", most of all at {moved.idxmax()}" if singled_out else ""
        causes = fitting_causes(density, gaps) if density is not None else []
        reasons += [f"The log densities differ {where}{worst}.", _advice(causes)]
    for label, value, by_other in gaps.excluded[:3]:
        zero, positive = (other, own) if by_other else (own, other)
        reasons.append(
            f"At {label} = {value:.4g} the {zero}'s density is zero, and the {positive}'s is not. "
            "Likely cause: a forgotten truncation, or another bound."
        )
    return _bare(Verdict.FAIL, reasons, table)


def _advice(causes: list[str]) -> str:
    if len(causes) > 1:
        return f"Each of these causes fits the gap: {'; '.join(causes[:-1])}; or {causes[-1]}."
    return f"Likely cause: {causes[0]}." if causes else _CHECK


def _bare(verdict: Verdict, reasons: list[str], table: pd.DataFrame | None = None) -> Report:
    return DensityReport(
        verdict=verdict,
        reasons=tuple(reasons),
        table=pd.DataFrame({"gap": []}) if table is None else table,
        chains=0,
        draws=0,
        fault="model" if verdict is Verdict.FAIL else None,
        _draws=Draws({}, {}),
        _variables={},
    )
