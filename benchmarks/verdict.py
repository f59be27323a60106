"""False alarms and power of the verdict on real NUTS output, beside the usual checks.

Parts: `compare`, `validate`, `power` and `forms`; by default, all. Each run has its own seed.
"""

import sys
from collections import Counter
from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd
import pymc as pm
from scipy import stats

import bayes_models as bm
from bayes_models.targets.catalogue import CATALOGUE
from bayes_models.validation.references.reading import as_posterior
from tests.helpers import markov_draws, resampled_draws, significant

POWER_RUNS = 300


def example(name: str) -> tuple[pm.Model, bm.Posterior]:
    model = CATALOGUE[name].factory(**CATALOGUE[name].example())
    return model, bm.exact_posterior(model)


def student_t() -> tuple[pm.Model, bm.Posterior]:
    with pm.Model() as model:
        pm.StudentT("x", nu=2)
    return model, as_posterior({"x": stats.t(2)})


def many_groups() -> tuple[pm.Model, bm.Posterior]:
    rng = np.random.default_rng(0)
    se = rng.uniform(0.5, 2, 200)
    model = bm.hierarchical_normal(rng.normal(3, np.hypot(1, se)), se)
    return model, bm.exact_posterior(model)


def correct_cases(groups_runs: int) -> Iterable[tuple[str, pm.Model, bm.Posterior, int]]:
    """Each correct model, with its part of 3,000 runs."""
    yield "beta_binomial", *example("beta_binomial"), 600
    yield "gamma_exponential", *example("gamma_exponential"), 800 - groups_runs
    yield "normal_inverse_gamma", *example("normal_inverse_gamma"), 500
    yield "dirichlet_multinomial", *example("dirichlet_multinomial"), 400
    yield "prior_shift", *example("prior_shift"), 300
    yield "hierarchical_normal", *example("hierarchical_normal"), 300
    yield "Student-t, 2 degrees", *student_t(), 100
    yield "hierarchical, 200 groups", *many_groups(), groups_runs


def arrays(trace: object, names: Iterable[str]) -> dict[str, np.ndarray]:
    return {name: trace.posterior[name].to_numpy() for name in names}


def checks(draws: dict[str, np.ndarray], exact: bm.Posterior) -> Counter:
    """Which checks reject these draws."""
    report = bm.compare(draws, exact)
    table = report.table
    healthy = table["r_hat"].max() < 1.01 and table[["ess_bulk", "ess_tail"]].min(axis=None) >= 400
    close = np.allclose(table[["mean", "sd"]], table[["exact_mean", "exact_sd"]], rtol=0.1, atol=0)
    scores = np.hstack([exact[k].cdf(v).reshape(4000, -1) for k, v in draws.items()])
    p_values = stats.ks_1samp(scores, stats.uniform.cdf, method="asymp").pvalue
    return Counter(
        {
            "runs": 1,
            "compare": report.verdict == "fail",
            "inconclusive": report.verdict == "inconclusive",
            "R-hat and ESS": not healthy,
            "KS at 1%": p_values.min() < 0.01 / len(p_values),
            "10% tolerance": not close,
        }
    )


def tally(results: Iterable[Counter]) -> Counter:
    total = Counter()
    for result in results:
        total.update({key: int(value) for key, value in result.items()})
    return total


def show(title: str, rows: dict[str, Counter], total_of: str | None = None) -> None:
    table = pd.DataFrame(rows).T
    if total_of:
        table.loc["all"] = table.sum(skipna=False)
    runs = table.pop("runs").astype(int)
    print(f"\n{title} (% of runs)")
    print((100 * table.div(runs, axis=0)).round(2).assign(runs=runs).to_string())
    if total_of:
        count = int(table.loc["all", total_of])
        low, high = stats.binomtest(count, runs["all"]).proportion_ci()
        print(f"{count} of {runs['all']}: 95% interval {low:.2%} to {high:.2%}", flush=True)


def compare_false_alarms() -> None:
    rows = {}
    for case, (name, model, exact, runs) in enumerate(correct_cases(groups_runs=100)):
        compiled = bm.compile_model(model)
        traces = (compiled.sample(random_seed=10_000 * case + run) for run in range(runs))
        rows[name] = tally(checks(arrays(trace, exact), exact) for trace in traces)
    show("Correct draws rejected", rows, total_of="compare")


def validations(
    model: pm.Model, exact: bm.Posterior, seeds: range, spoil: Callable = dict
) -> Counter:
    compiled = bm.compile_model(model)

    def sampler(model: pm.Model, **settings: int) -> dict[str, np.ndarray]:
        return spoil(arrays(compiled.sample(**settings), exact))

    verdicts = Counter(
        bm.validate(model, exact, sampler=sampler, random_seed=s).verdict for s in seeds
    )
    return Counter(runs=len(seeds), fail=verdicts["fail"], inconclusive=verdicts["inconclusive"])


def validate_false_alarms() -> None:
    rows = {
        name: validations(model, exact, range(10_000 * case, 10_000 * case + runs))
        for case, (name, model, exact, runs) in enumerate(correct_cases(groups_runs=20))
    }
    show("`validate` on correct models", rows, total_of="fail")


def without_jacobian() -> pm.Model:
    """The air-conditioner model, sampled in log lam with the Jacobian left out."""
    arguments = CATALOGUE["gamma_exponential"].example()
    with pm.Model() as model:
        lam = pm.Deterministic("lam", pm.math.exp(pm.Flat("log_lam")))
        pm.Potential("prior", pm.logp(pm.Gamma.dist(arguments["alpha"], arguments["beta"]), lam))
        pm.Exponential("obs", lam, observed=arguments["x"].astype(float))
    return model


def power() -> None:
    def runs_of(model: pm.Model, name: str) -> list[np.ndarray]:
        compiled = bm.compile_model(model)
        return [
            arrays(compiled.sample(random_seed=10**6 + run), [name])[name]
            for run in range(POWER_RUNS)
        ]

    rows, shifts = {}, {}
    for name, variable in (("flat_normal", "mu"), ("gamma_exponential", "lam")):
        model, exact = example(name)
        law, runs = exact[variable], runs_of(model, variable)
        mean, sd = law.mean(), law.std()
        # Half of the runs err upwards and half downwards.
        signed = list(zip(runs, [1, -1] * POWER_RUNS, strict=False))
        faults = {
            "mean off by 0.15 sd": [x + 0.15 * sign * sd for x, sign in signed],
            "sd off by 10%": [mean + (1 + 0.1 * sign) * (x - mean) for x, sign in signed],
            "2% tail missing": [
                law.ppf(0.98 * law.cdf(x) + 0.02 * (sign < 0)) for x, sign in signed
            ],
        }
        if variable == "lam":
            faults["Jacobian dropped"] = runs_of(without_jacobian(), "lam")
        for fault, spoilt in faults.items():
            rows[f"{name}: {fault}"] = tally(checks({variable: x}, exact) for x in spoilt)

        def shift(draws: dict[str, np.ndarray], by: float = 0.1 * sd) -> dict[str, np.ndarray]:
            return {key: values + by for key, values in draws.items()}

        shifts[name] = validations(model, exact, range(10**6, 10**6 + POWER_RUNS // 2), shift)

    model, exact = example("dirichlet_multinomial")
    rng = np.random.default_rng(0)
    # Each component keeps its chains and their autocorrelation, but at a lag of its own.
    apart = [
        np.stack(
            [np.roll(column, rng.integers(1000), axis=1) for column in np.moveaxis(p, -1, 0)], -1
        )
        for p in runs_of(model, "p")
    ]
    rows["dirichlet: dependence lost"] = tally(checks({"p": p}, exact) for p in apart)
    rows["dirichlet: the same, renormalised"] = tally(
        checks({"p": p / p.sum(axis=-1, keepdims=True)}, exact) for p in apart
    )
    show("Wrong draws rejected", rows)
    show("`validate` on a mean off by 0.1 sd", shifts)


def forms() -> None:
    """Simulated draws in the forms that other tools leave them in."""
    normal, pressure = stats.norm(), stats.norm(101325, 1)
    bound = bm.exact.jeffreys_bernoulli([1] * 1000)["p"]

    def chains(correlation: float, shape: tuple[int, int] = (4, 1000)) -> Callable:
        return lambda law, seed: markov_draws(law, correlation, seed, shape)

    # The reference, how draws of it are made and stored, and the number of runs.
    cases = {
        "float32, at a bound": (bound, chains(0.3), np.float32, 1000),
        "six digits, at a bound": (bound, chains(0.3), significant, 1000),
        "six digits, N(101325, 1)": (pressure, chains(0.3), significant, 1000),
        "4,000 chains of 50": (normal, chains(0.3, (4000, 50)), np.asarray, 200),
        "200 slow chains of 50": (normal, chains(0.8, (200, 50)), np.asarray, 1000),
        "resampled": (normal, resampled_draws, np.asarray, 1000),
        "AR(1), -0.999": (normal, chains(-0.999), np.asarray, 300),
    }
    rows = {}
    for case, (name, (law, make, store, runs)) in enumerate(cases.items()):
        seeds = range(10_000 * case, 10_000 * case + runs)
        right, shifted = (
            Counter(
                bm.compare(
                    {"x": store(law.ppf(normal.cdf(make(normal, s) + by)))}, {"x": law}
                ).verdict
                for s in chosen
            )
            for by, chosen in ((0, seeds), (0.15, seeds[:100]))
        )
        rows[name] = Counter(
            runs=runs,
            fail=right["fail"],
            inconclusive=right["inconclusive"],
            caught=shifted["fail"] * runs // 100,
        )
    show("Right draws rejected, and normal scores off by 0.15 caught", rows, total_of="fail")


if __name__ == "__main__":
    parts = {
        "compare": compare_false_alarms,
        "validate": validate_false_alarms,
        "power": power,
        "forms": forms,
    }
    for part in sys.argv[1:] or parts:
        parts[part]()
