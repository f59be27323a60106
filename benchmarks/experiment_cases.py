"""Simulated experiments, as the files that teams export. The arm `new` is the better one."""

from collections.abc import Callable

import numpy as np
import pandas as pd

Rng = np.random.Generator
Case = Callable[[Rng], pd.DataFrame]

LIFT = 0.15
#: The new arm's share of the traffic on each day of a ramp-up.
RAMP = np.repeat([0.01, 0.05, 0.2, 0.5], [3, 3, 4, 11])


def daily(
    rng: Rng, traffic: np.ndarray, shares: np.ndarray, rates: np.ndarray, noise: float = 0
) -> pd.DataFrame:
    """A row per day and arm. `shares` has a column per arm. `noise` is each rate's log sd."""
    days, arms = len(traffic), shares.shape[-1]
    visitors = rng.multinomial(rng.poisson(traffic), np.broadcast_to(shares, (days, arms)))
    lifts = np.array([1, 1 + LIFT, *np.ones(arms - 2)])
    wobble = rng.lognormal(-(noise**2) / 2, noise, visitors.shape)
    buyers = rng.binomial(visitors, np.minimum(rates[:, None] * lifts * wobble, 1))
    return pd.DataFrame(
        {
            "day": np.repeat(np.arange(1, days + 1), arms),
            "arm": np.tile(["control", "new", "other", "rest"][:arms], days),
            "visitors": visitors.ravel(),
            "buyers": buyers.ravel(),
        }
    )


def ramp_up(rng: Rng, traffic: float = 6000, arms: int = 2, noise: float = 0) -> pd.DataFrame:
    """The base rate halves over three weeks, and wanders, while the new arm's share grows."""
    rates = np.geomspace(0.08, 0.04, len(RAMP)) * rng.lognormal(0, 0.1, len(RAMP))
    shares = np.column_stack([1 - RAMP, *[RAMP / (arms - 1)] * (arms - 1)])
    return daily(rng, traffic * rng.lognormal(0, 0.2, len(RAMP)), shares, rates, noise)


def segments(rng: Rng) -> pd.DataFrame:
    """The new arm has most of its users in the segment that converts the worst."""
    shares = np.array([[0.8, 0.2], [0.5, 0.5], [0.2, 0.8]])
    return daily(rng, np.full(3, 30_000), shares, np.array([0.1, 0.05, 0.02]))


def by_user(table: pd.DataFrame, rng: Rng) -> pd.DataFrame:
    """A row per visitor, with what each spent."""
    users = table.loc[table.index.repeat(table["visitors"])]
    bought = users.groupby(level=0).cumcount() < users["buyers"]
    return users[["day", "arm"]].assign(spent=bought * rng.lognormal(3, 0.5, len(users)).round(-1))


def sound(rng: Rng, days: int | None = None) -> pd.DataFrame:
    """A constant split, with traffic that may be steady, weekly, growing or dying away."""
    days = days or int(rng.choice([3, 5, 7, 14, 21, 28, 60]))
    day = np.arange(days)
    trend = [
        np.ones(days),
        np.where(day % 7 < 5, 1, 0.6),
        np.geomspace(1, rng.uniform(1.2, 8), days),
        np.geomspace(1, rng.uniform(0.1, 0.8), days),
    ][rng.integers(4)]
    traffic = 10 ** rng.uniform(2, 5) * trend * rng.lognormal(0, rng.uniform(0.02, 0.3), days)
    shares = [[0.5, 0.5], [0.9, 0.1], [1 / 3] * 3, [0.25] * 4][rng.integers(4)]
    drift = np.exp(rng.normal(0, rng.uniform(0, 0.1), days).cumsum())
    rates = 10 ** rng.uniform(-2.3, -0.7) * drift
    return daily(rng, traffic, np.array(shares), rates, noise=rng.choice([0, 0.05]))


def running_totals(rng: Rng, days: int) -> pd.DataFrame:
    table = sound(rng, days)
    table[["visitors", "buyers"]] = table.groupby("arm")[["visitors", "buyers"]].cumsum()
    return table


def without_days(table: pd.DataFrame) -> pd.DataFrame:
    return table.drop(columns="day")


def shuffled(table: pd.DataFrame, rng: Rng) -> pd.DataFrame:
    return table.sample(frac=1, random_state=rng)
