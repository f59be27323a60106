"""Data with one row per group, and the priors that go with it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..arrays import Array, DataLike
from ..errors import ImproperPosteriorError, InputError, Message, Name
from ..numerics.student import NORMAL_DF
from .arguments import binomial_data
from .covariates import require_independent, with_covariates
from .values import Values, align, finite, positive, read

TAU_PRIORS = ("half-cauchy", "half-normal", "flat")

#: Beyond this many successes and failures, or events, the likelihood drowns in rounding.
LARGEST_TOTAL = 1e12
#: The fits square estimates, and square and divide standard errors. These limits on their powers of
#: ten keep the results within a double's range of 1e±308.
_LARGEST_LOG10_SE = 100
_LARGEST_ESTIMATE = 1e150


@dataclass(frozen=True)
class Estimates:
    """One estimate per group, its standard error, and any covariates and degrees of freedom."""

    x: Values
    se: Values
    covariates: Values | None
    df: Values | None = None

    @cached_property
    def degrees(self) -> Array | None:
        """Each group's degrees of freedom, unless all the errors are normal."""
        if self.df is None:
            return None
        return np.broadcast_to(np.minimum(self.df.array, NORMAL_DF), self.x.array.shape)

    @cached_property
    def errors(self) -> Array:
        return np.broadcast_to(self.se.array, self.x.array.shape)

    @cached_property
    def used(self) -> Array:
        """The groups that the fit rests on."""
        return (self.errors > 0) & (self.errors < np.inf)

    @property
    def table(self) -> Array:
        """The covariates, of which there may be none."""
        return _table(self.covariates, self.x)

    @property
    def coefficients(self) -> int:
        return 1 + self.table.shape[1]

    def require_groups(self, needed: int, problem: str, remedy: str) -> None:
        count = int(self.used.sum())
        if count < needed:
            raise self.x.error(
                "{problem} needs at least {needed} here, and {it} has {count}{usable}. {remedy}",
                problem=problem,
                needed=f"{needed} group{'s' * (needed > 1)}",
                count=count,
                usable="" if self.used.all() else Message(" with a finite {se} above zero"),
                remedy=remedy,
            )


def _table(covariates: Values | None, groups: Values) -> Array:
    return np.zeros((len(groups.array), 0)) if covariates is None else covariates.array


def estimates(
    x: DataLike,
    se: DataLike,
    covariates: DataLike = None,
    df: DataLike = None,
    *,
    extremes: bool = False,
) -> Estimates:
    """With `extremes`, a standard error may be zero, or infinite; its estimate may then be NaN."""
    values = read("x", x, ndim=(1,))
    errors = read("se", se, ndim=(0, 1))
    if extremes:
        errors.require(errors.array >= 0, "be zero or more", "Give inf for a group without data.")
        values, errors = align(values, errors)
        unseen = np.isnan(values.array) & (errors.array == np.inf)
        replace(values, array=np.where(unseen, 0, values.array)).finite()
    else:
        values, errors = align(values.finite(), errors.positive())
    errors.require(
        (errors.array == 0)
        | np.isinf(errors.array)
        | (np.abs(np.log10(errors.array + 1e-300)) < _LARGEST_LOG10_SE),
        "lie between 1e-100 and 1e100",
        "Change the units.",
    )
    values.require(
        ~(np.abs(values.array) > _LARGEST_ESTIMATE), "lie within ±1e150", "Change the units."
    )
    values, degrees = _degrees_of_freedom(values, df, errors)
    values, table = with_covariates(values, covariates)
    data = Estimates(values.distinct_labels(), errors, table, degrees)
    data.require_groups(data.coefficients, "The fit", "Give more groups.")
    if table is not None:
        require_independent(table, data.used)
    return data


def _degrees_of_freedom(values: Values, df: DataLike, se: Values) -> tuple[Values, Values | None]:
    if df is None:
        return values, None
    values, given = align(values, read("df", df, ndim=(0, 1)))
    # The degrees of freedom of a group without data do not matter.
    unseen = np.isinf(se.array) if given.array.ndim else False
    given.require(
        (given.array >= 1) | unseen,
        "be at least 1",
        Message(
            "Give the degrees of freedom behind each {se}, such as n − 1, or inf if it is known."
        ),
    )
    given = replace(given, array=np.where(unseen, np.inf, given.array))
    return values, None if np.isinf(given.array).all() else given


@dataclass(frozen=True)
class Hyperprior:
    """The priors on a hierarchical model's `mu` and `tau`."""

    mean: float
    sd: float
    tau_prior: str
    tau_scale: float

    @property
    def flat_mean(self) -> bool:
        return self.sd == np.inf


def hyperprior(
    data: Estimates, prior_mean: DataLike, prior_sd: DataLike, tau_prior: str, tau_scale: DataLike
) -> Hyperprior:
    """Check the priors of `hierarchical_normal`, and that they give a proper posterior."""
    sd = read("prior_sd", prior_sd, ndim=(0,))
    sd.require(sd.array > 0, "be positive", "Give a value above zero, or inf for a flat prior.")
    if not isinstance(tau_prior, str) or tau_prior not in TAU_PRIORS:
        template = "{tau_prior} must be one of {choices}, but it is {value}."
        raise InputError(Message(template, choices=TAU_PRIORS, value=repr(tau_prior)))
    if tau_prior == "flat" and tau_scale is not None:
        raise InputError(Message("A flat {tau_prior} has no scale. Leave {tau_scale} out."))
    scale = np.median(data.errors[data.used]) if tau_scale is None else tau_scale
    prior = Hyperprior(
        finite("prior_mean", prior_mean), float(sd.array), tau_prior, positive("tau_scale", scale)
    )
    if tau_prior == "flat":
        data.require_groups(
            data.coefficients + prior.flat_mean + 1,
            Message("The posterior is improper: a flat {tau_prior}"),
            Message("Use {tau_prior:half-cauchy}."),
        )
    return prior


@dataclass(frozen=True)
class Counts:
    """One count per group, the trials or the exposure behind it, and any covariates."""

    counts: Values
    sizes: Values
    covariates: Values | None = None

    @property
    def table(self) -> Array:
        """The covariates, of which there may be none."""
        return _table(self.covariates, self.counts)

    @cached_property
    def size(self) -> Array:
        return np.broadcast_to(self.sizes.array, self.counts.array.shape)

    @cached_property
    def used(self) -> Array:
        """The groups that the fit rests on."""
        return self.size > 0


def proportions(successes: DataLike, trials: DataLike, covariates: DataLike = None) -> Counts:
    """Successes and trials by group, with enough in them to fit a prior."""
    hits, tries = binomial_data(successes, trials, ndim=(1,))
    if not np.any((hits.array > 0) & (hits.array < tries.array)):
        raise ImproperPosteriorError(
            Message(
                "The posterior is improper, and the likelihood has no maximum: no group has both "
                "a success and a failure, so nothing bounds the spread between groups. Pool them "
                "with {beta_binomial}, or give more data."
            )
        )
    data = _counts(hits, tries, covariates)
    _require_modest("trials", data.size.sum())
    return data


def events_and_exposure(counts: DataLike, exposure: DataLike) -> tuple[Values, Values]:
    """Counts, and exposures that may be zero where those are."""
    events, sizes = align(
        read("counts", counts, ndim=(1,)).counts(),
        read("exposure", exposure, ndim=(0, 1)).non_negative(),
    )
    events.require(
        (events.array == 0) | (sizes.array > 0),
        Message("be zero where {exposure} is"),
        "Correct that count or its exposure.",
    )
    return events, sizes


def rates(counts: DataLike, exposure: DataLike, covariates: DataLike = None) -> Counts:
    """Events and exposures by group, with enough in them to fit a prior."""
    events, sizes = events_and_exposure(counts, exposure)
    if not events.array.any():
        raise ImproperPosteriorError(
            Message(
                "The posterior is improper, and the likelihood has no maximum: all {counts} "
                "are zero, so nothing bounds the rates from below. Pool them with "
                "{gamma_poisson}."
            )
        )
    _require_modest("counts", events.array.sum())
    return _counts(events, sizes, covariates)


def _counts(counts: Values, sizes: Values, covariates: DataLike) -> Counts:
    counts, table = with_covariates(counts, covariates)
    data = Counts(counts.distinct_labels(), sizes, table)
    if table is not None:
        found = int(np.count_nonzero(counts.array))
        # One group for each slope, for the intercept and for the spread.
        needed = table.array.shape[1] + 2
        if data.used.sum() >= needed - 1:
            require_independent(table, data.used)
        if found < needed:
            raise counts.error(
                "These {covariates} need at least {needed} groups with {it} above zero, and there "
                "are {found}. Give more groups, or fewer covariates.",
                needed=needed,
                found=found,
            )
    return data


def _require_modest(name: str, total: float) -> None:
    if total > LARGEST_TOTAL:
        template = (
            "{it} sum to {total}, and the limit is {limit}. With counts that large, use "
            "`shrink_means` on their logarithms or logits."
        )
        numbers = {"total": f"{total:.3g}", "limit": f"{LARGEST_TOTAL:.0e}"}
        raise InputError(Message(template, it=Name(name), **numbers))
