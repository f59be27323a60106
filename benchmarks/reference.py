"""`reference_posterior` on models of one's own: its speed, and the verdict against it.

Parts: `scale`, `false_alarms`, `power` and `funnel`; by default, all.
"""

import sys
from collections import Counter

import numpy as np
import pandas as pd
import pymc as pm
from scipy import optimize, special

import bayes_models as bm
from benchmarks.timing import seconds
from benchmarks.verdict import arrays, show
from tests.helpers import SCHOOLS

FALSE_ALARM_RUNS, POWER_RUNS, FUNNEL_RUNS = 200, 50, 50
SHIFT, ESS = 0.15, 4000


def meta_regression():
    trials = bm.datasets.bcg()
    latitude = (trials["latitude"].to_numpy() - 30) / 10
    effect = pm.Normal("mu", 0, 2) + pm.Normal("slope") * latitude
    effect += pm.HalfNormal("h", 0.5) * pm.Normal("z", shape=len(trials))
    pm.Normal("y", effect, trials["se"].to_numpy(), observed=trials["log_risk_ratio"])


def pump_failures():
    pumps = bm.datasets.pumps()
    rates = pm.Gamma("rates", pm.Gamma("h", 4, 4), pm.Gamma("beta", 2, 2), shape=len(pumps))
    pm.Poisson("y", rates * pumps["thousand_hours"].to_numpy(), observed=pumps["failures"])


def robust_means():
    runs = bm.datasets.michelson()
    means = pm.Normal("means", 8, 2, shape=5)[runs["experiment"].to_numpy() - 1]
    nu, sigma = pm.Gamma("h", 2, 0.2), pm.HalfNormal("sigma", 2)
    pm.StudentT("y", nu=nu, mu=means, sigma=sigma, observed=runs["speed"] / 100)


def horse_kicks():
    kicks = bm.datasets.horse_kicks()
    corps, names = pd.factorize(kicks["corps"])
    effects = pm.HalfNormal("h", 0.5) * pm.Normal("z", shape=len(names))
    pm.Poisson("y", pm.math.exp(pm.Normal("mu", 0, 2) + effects[corps]), observed=kicks["deaths"])


# Each calls one hyperparameter h.
MODELS = meta_regression, pump_failures, robust_means, horse_kicks


def built(body, tilt=0.0):
    with pm.Model() as model:
        body()
        if tilt:
            pm.Potential("tilt", tilt * model["h"])
    return model


def verdicts(compiled, reference, runs, **options):
    traces = (compiled.sample(random_seed=run, **options) for run in range(runs))
    found = Counter(bm.compare(arrays(trace, reference), reference).verdict for trace in traces)
    return Counter(runs=runs, fail=found["fail"], inconclusive=found["inconclusive"])


def false_alarms():
    rows = {}
    for body in MODELS:
        reference, compiled = bm.reference_posterior(built(body)), bm.compile_model(built(body))
        print(body.__name__, reference.method, flush=True)
        rows[body.__name__] = verdicts(
            compiled, reference, FALSE_ALARM_RUNS, draws=1500, target_accept=0.95
        )
    show("Right NUTS draws rejected", rows, total_of="fail")


def tilt_for_shift(marginal):
    """The t for which a factor exp(t h) moves the mean of h down by `SHIFT` sds."""
    h = marginal.ppf((np.arange(20_000) + 0.5) / 20_000)
    wanted = h.mean() - SHIFT * h.std()
    return optimize.brentq(lambda t: special.softmax(t * h) @ h - wanted, -1 / h.std(), 0)


def power():
    """Only the marginal of h is wrong: the others are right given h, which is the hardest case."""
    rows = {}
    for body in MODELS:
        reference = bm.reference_posterior(built(body))
        compiled = bm.compile_model(built(body, tilt_for_shift(reference["h"])))
        pilot = bm.compare(compiled.sample(draws=5000, random_seed=10**6), reference)
        draws = round(5000 * ESS / pilot.table.loc["h", "ess_bulk"])
        rows[f"{body.__name__}, 4 × {draws}"] = verdicts(
            compiled, reference, POWER_RUNS, draws=draws
        )
    show(f"A hyperparameter off by {SHIFT} sd at an ESS of {ESS}", rows)


def funnel():
    with pm.Model() as model:
        theta = pm.Normal("theta", pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5), shape=8)
        pm.Normal("y", theta, SCHOOLS["se"], observed=SCHOOLS["x"])
    counts = verdicts(bm.compile_model(model), bm.reference_posterior(model), FUNNEL_RUNS)
    show("The centred eight schools at NUTS's defaults", {"compare": counts})


def varying_intercepts(groups, observations):
    rng = np.random.default_rng(0)
    group, x = np.arange(observations) % groups, rng.normal(size=observations)
    y = rng.normal(rng.normal(1, 0.5, groups)[group] + 0.3 * x)
    with pm.Model() as model:
        a = pm.Normal("a", pm.Normal("mu", 0, 5), pm.HalfNormal("tau", 1), shape=groups)
        pm.Normal("y", a[group] + pm.Normal("b") * x, pm.HalfNormal("sigma", 2), observed=y)
    return model


def scale():
    times = {}
    for observations in (10_000, 100_000, 1_000_000):
        model = varying_intercepts(1000, observations)
        times[observations] = seconds(lambda model=model: bm.reference_posterior(model), repeats=2)
    table = pd.Series(times, name="seconds").to_frame()
    table["over a tenth as many"] = table["seconds"] / table["seconds"].shift()
    print("1,000 groups, by the number of observations", table.round(2), sep="\n", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (scale, false_alarms, power, funnel)}
    for name in sys.argv[1:] or parts:
        parts[name]()
