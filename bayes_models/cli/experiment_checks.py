"""What `bayes-models ab` checks before it adds rows up, and the check of `--split`."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from ..arrays import Array
from ..decisions import allocation
from ..decisions.arm_rows import ArmRows
from ..decisions.running_totals import are_running_totals
from ..errors import InputError
from ..files.sheet import key, listed
from .experiment_groups import Grouping, are_totals
from .job import Job

#: A message quotes shares only from groups with this fraction of the mean traffic, since those of
#: smaller groups are mostly noise.
_SIZEABLE = 0.1


@dataclass(frozen=True, eq=False)
class GroupedRows:
    """The rows, the columns that group them, and the names of those that `--by` gave.

    `file_order` has each arm's place in the file, which stays when rows are left out.
    """

    rows: ArmRows
    groupings: list[Grouping]
    by: list[str]
    file_order: Array

    @cached_property
    def has_totals(self) -> bool:
        return are_totals(self.rows, self.groupings)

    @property
    def traffic(self) -> Array:
        """What each row adds to its arm's share of the split."""
        return self.rows.sizes if self.has_totals else np.ones(len(self.rows.sizes))

    @cached_property
    def time_of_summed_amounts(self) -> Grouping | None:
        """For amounts with a row per arm and day, and not per user: the column of days."""
        rows = self.rows
        if rows.metric != "amounts":
            return None
        times = (g for g in self.groupings if g.is_time and g.crossed)
        return next((g for g in times if rows.sums(rows.sizes, g.codes).max() == 1), None)

    def side_by_side(self, job: Job) -> Self:
        """Only the strata in which every arm ran."""
        ran = self.rows.sums(self.rows.sizes) > 0
        complete = np.asarray(ran.all(axis=1))
        if complete.all():
            return self
        rarest = self.rows.names[np.argmin(ran.sum(axis=0))]
        if not complete.any():
            raise InputError(
                f"No value of {listed(self.by)} has every arm, so --by has nothing to compare. The "
                f"arm {rarest!r} occurs in the fewest. Leave out an arm, or use coarser groups."
            )
        kept = complete[self.rows.strata]
        advice = f" To compare the others there too, leave {rarest!r} out of the file."
        job.warn(
            f"Left out {np.sum(~complete):,} of the {len(complete):,} values of {listed(self.by)}, "
            f"with {self.traffic[~kept].sum() / self.traffic.sum():.0%} of the traffic, because "
            f"not every arm ran there.{advice * (len(self.rows.names) > 2)}"
        )
        groupings = [replace(g, codes=g.codes[kept]) for g in self.groupings]
        return replace(self, rows=self.rows.take(kept), groupings=groupings)


@dataclass(frozen=True, eq=False)
class SplitCheck:
    """The p-value of the planned split, and each arm's `count`, `share` and `planned` share."""

    p_value: float
    table: pd.DataFrame


def refuse_running_totals(experiment: GroupedRows) -> None:
    """Totals may run over the whole of an arm, or within each of its segments."""
    rows = experiment.rows
    if rows.are_outcomes:
        return
    times = [time for grouping in experiment.groupings for time in grouping.times()]
    segments = [np.zeros_like(rows.arms), *(g.codes for g in experiment.groupings)]
    if len(experiment.by) > 1:
        segments.append(rows.strata)
    if any(are_running_totals(rows, codes, times) for codes in segments):
        advice = (
            "--amounts needs a row per user, with what that user spent."
            if rows.metric == "amounts"
            else "Give each day's own numbers, or only each arm's last row."
        )
        raise InputError(
            "The rows look like running totals (cumulative), each of which includes the earlier "
            f"ones. Adding them up would count the first users many times. {advice} If the rows "
            "do not overlap, give --pool."
        )


def warn_of_daily_amounts(job: Job, experiment: GroupedRows) -> None:
    """A day's revenue grows with its traffic, which `--amounts` does not know."""
    time = experiment.time_of_summed_amounts
    if time is not None:
        job.warn(
            f"Each arm has one row for each value of {time.name!r}, so the means are per "
            "row, not per user. They compare the arms only if those had equal traffic."
        )


def refuse_changed_split(experiment: GroupedRows) -> None:
    """Pooling would credit an arm with the base rate of the days or segments it had more of."""
    rows = experiment.rows
    if rows.metric == "estimates" or len(rows.arms) == len(rows.names):
        return
    traffic = experiment.traffic
    if rows.metric == "counts":
        # An exposure has any unit, but stands for about as many users as it has events, or more.
        traffic = traffic * (max(1, rows.mean) if np.ptp(traffic) else 1)
    harm = "Pooled, an arm would gain or lose by where its traffic fell, whatever its merit."
    groupings = [
        g for g in experiment.groupings if g.is_time or g.crossed or not experiment.has_totals
    ]
    for grouping in groupings:
        if allocation.split_differs(rows, grouping.codes, traffic, are_times=grouping.is_time):
            columns = shlex.quote(",".join([*experiment.by, grouping.name]))
            doubt = f", as it is if the arm itself affects {grouping.name!r}"
            raise InputError(
                f"The traffic split changes with column {grouping.name!r}: "
                f"{_extreme_shares(rows, grouping, traffic)}. {harm} Give `--by {columns}` to "
                "compare the arms within each of its values. If pooling is right"
                f"{doubt * (not grouping.is_time)}, give --pool."
            )
    undated = experiment.has_totals and not groupings and not experiment.by
    if undated and allocation.split_changes_down_the_rows(rows, traffic):
        raise InputError(
            f"The traffic split seems to change from row to row. {harm} Add a column with each "
            "row's day or segment, and name it with --by. If pooling is right, give --pool."
        )


def _extreme_shares(rows: ArmRows, grouping: Grouping, traffic: Array) -> str:
    """The lowest and highest share of the arm whose share varies most, in sizeable groups."""
    table = pd.DataFrame(rows.sums(traffic, grouping.codes), columns=rows.names)
    totals = table.sum(axis=1)
    shares = table.div(totals, axis=0)[totals >= _SIZEABLE * totals.mean()]
    arm = (shares.max() - shares.min()).idxmax()
    low, high = (
        f"{shares[arm][at]:.0%} at {grouping.levels[at]!r}"
        for at in (shares[arm].idxmin(), shares[arm].idxmax())
    )
    return f"the arm {arm!r} has {low} and {high}"


def check_split(
    job: Job, experiment: GroupedRows, split: Mapping[str, float] | Sequence[float]
) -> SplitCheck:
    """Refuse a sample ratio mismatch. Otherwise give the shares and the p-value."""
    rows = experiment.rows
    traffic = experiment.traffic
    if not _counts_users(experiment):
        raise InputError(
            "--split needs each arm's number of users: a row per user, or whole numbers in "
            "--trials or --exposure."
        )
    observed = rows.sums(traffic).sum(axis=0)
    planned = _planned(job, experiment, observed, split)
    p_value = allocation.mismatch_p_value(observed, planned)
    shares = pd.DataFrame(
        {"count": observed, "share": observed / observed.sum(), "planned": planned / planned.sum()},
        rows.names.rename("arm"),
    )
    if p_value < allocation.LEVEL:
        gaps = (shares["share"] - shares["planned"]).abs().nlargest(5).index
        found = "; ".join(
            f"{arm!r} has {row['count']:,.0f} ({row['share']:.1%}, planned {row['planned']:.1%})"
            for arm, row in shares[shares.index.isin(gaps)].iterrows()
        )
        raise InputError(
            f"Sample ratio mismatch (p < {allocation.LEVEL:g}): {found}. Users were probably lost "
            "or misassigned, which biases the comparison. Find the cause. If the plan changed, as "
            "in a ramp-up, keep only the days of one plan. To see the result even so, leave out "
            "--split."
        )
    return SplitCheck(p_value, shares)


def _counts_users(experiment: GroupedRows) -> bool:
    """Whether the traffic is a number of users, and not of days or of an exposure's units."""
    rows = experiment.rows
    traffic = experiment.traffic
    if np.any(traffic % 1) or experiment.time_of_summed_amounts is not None:
        return False
    no_exposure = rows.metric == "counts" and np.all(traffic == 1)
    one_row_each = len(traffic) == len(rows.names) or any(g.crossed for g in experiment.groupings)
    return not (no_exposure and experiment.has_totals and one_row_each)


def _planned(
    job: Job, experiment: GroupedRows, observed: Array, split: Mapping[str, float] | Sequence[float]
) -> Array:
    """The planned shares, in the order of the arms' names."""
    names = list(experiment.rows.names)
    if isinstance(split, Mapping):
        spellings = {key(name): name for name in names}
        named = {n if n in names else spellings.get(key(n)): x for n, x in split.items()}
        if set(named) != set(names) or len(named) < len(split):
            raise InputError(
                f"--split names {listed(list(split))}, but the arms are {listed(names)}."
            )
        return np.array([named[name] for name in names])
    if len(split) != len(names):
        raise InputError(
            f"--split has {len(split)} shares, but there are {len(names)} arms: {listed(names)}."
        )
    by_name = np.array(split)
    by_file = by_name[experiment.file_order]
    if np.array_equal(by_name, by_file):
        return by_name
    # The file's order and the printed table's differ, and the user may mean either.
    planned = max(by_file, by_name, key=lambda x: observed @ np.log(x))
    reading = ",".join(f"{name}={share:g}" for name, share in zip(names, planned, strict=True))
    job.warn(
        f"The arms' order in the file is not that of their names. --split was read as {reading}, "
        "the nearer of the two to the data. Name the arms in it to check for swapped shares too."
    )
    return planned
