"""Describes the public interface as plain data. Run on a release, it writes that release's record.

python tests/released/interface.py tests/released/COMMIT
"""

import dataclasses
import inspect
import json
import shlex
import shutil
import sys
import warnings
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
import pandas as pd
from click.testing import CliRunner
from scipy import stats

import bayes_models as bm
from bayes_models.cli import main

MODULES = {"bm": bm} | {
    name: getattr(bm, name) for name in ("exact", "plots", "datasets", "targets", "testing")
}
FROZEN = "args cdf interval isf logpdf mean median pdf ppf rvs sf std support var"
SCHOOLS = "hierarchical-normal schools.csv --x effect --se se --id school"
SHRINK = "shrink schools.csv --x effect --se se --id school"
COUNTS = "beta-binomial counts.csv --successes k --trials n"
COMMANDS = [
    f"fit {SCHOOLS}",
    SHRINK,
    f"{SHRINK} --prior sparse",
    f"{SHRINK} --covariates se --method reml",
    f"{SHRINK} --summary",
    "ab arms.csv --arm arm --successes k --trials n --baseline old",
    "ab arms.csv --arm arm --counts k --exposure n",
    "shrink counts.csv --successes k --trials n",
    "shrink counts.csv --counts k --exposure n",
    "shift mail.csv --validation held.csv --label label",
    "shift days.csv --validation held.csv --label label --by day",
    "shift mail.csv --train-prior ham=0.6,spam=0.4 --test-prior ham=0.9,spam=0.1",
    f"compare {COUNTS} --draws right.csv",
    f"compare {COUNTS} --draws wrong.csv",
    f"compare {COUNTS} --draws short.csv",
    "fit beta-binomial counts.csv --successes n --trials k",
    "fit no-such-model counts.csv",
]
SAMPLING_COMMANDS = ["validate flat-normal", f"fit {COUNTS} --sample"]


def parameters(function):
    return [
        [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)]
        for p in inspect.signature(function).parameters.values()
    ]


def signatures():
    """Each public name, with its parameters if it is a function or has a public constructor."""
    found = {}
    for prefix, module in MODULES.items():
        for name in module.__all__:
            value = getattr(module, name)
            called = inspect.isfunction(value) or name == "PriorShiftClassifier"
            found[f"{prefix}.{name}"] = parameters(value) if called else []
    return found


def results():
    """One of each kind of result."""
    posterior, schools = bm.exact.beta_binomial(2, 10), bm.datasets.eight_schools()
    mail, held = bm.datasets.spam_filter(0.1, 200), bm.datasets.spam_filter(0.4, 400)
    p, groups = posterior["p"], (schools["effect"], schools["se"])
    with warnings.catch_warnings(action="ignore"):
        sparse = bm.shrink_means(*groups, prior="sparse")
    return {
        "posterior": posterior,
        "summary": posterior.summary(),
        "marginal": p,
        "report": (report := bm.compare(posterior.draw(random_seed=0), posterior)),
        "report as a dict": {k: v for k, v in report.to_dict().items() if k != "table"},
        "choice": bm.choose(p, p),
        "classification": bm.classify(p, null=(0.5, 1)),
        "risk": bm.risk(float, stats.bernoulli, [0.5]),
        "dominance": bm.dominates(float, float, stats.bernoulli, [0.5]),
        "urn": bm.polya_urn(),
        "weighted estimate": bm.weighted_estimate(stats.norm, [0], replications=100, random_seed=0),
        "shrinkage": bm.shrink_means(*groups, covariates=schools["se"]),
        "sparse shrinkage": sparse,
        "count shrinkage": bm.shrink_rates([1, 9, 30]),
        "shift": bm.estimate_shift(mail["spam"], validation=(held["spam"], held["label"])),
        "shifts": bm.estimate_shift(
            mail["spam"], validation=(held["spam"], held["label"]), by=np.arange(200) // 100
        ),
        "best choice": bm.choose_best({"a": p, "b": p}),
        "meta-analysis": bm.shrink_means(*groups).summary(),
        "ranks": bm.shrink_means(*groups).ranks(),
        "target": bm.targets.Target,
        "scoreboard": inspect.signature(bm.benchmark, eval_str=True).return_annotation,
        "density report": inspect.signature(bm.check_density, eval_str=True).return_annotation,
        "classifier": bm.PriorShiftClassifier,
        "compiled model": inspect.signature(bm.compile_model, eval_str=True).return_annotation,
        "calibration": inspect.signature(bm.sbc, eval_str=True).return_annotation,
        **{name: getattr(bm.datasets, name)() for name in bm.datasets.__all__},
    }


def members(value):
    """A table's columns, a dict's keys, or an object's members with their parameters or columns."""
    if isinstance(value, pd.DataFrame | dict):
        return {str(key): [] for key in value}
    if hasattr(value, "ppf"):
        return {name: [] for name in FROZEN.split() if hasattr(value, name)}
    kind = value if isinstance(value, type) else type(value)
    fields = [f.name for f in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    found = {}
    for name in (name for name in [*fields, *vars(kind)] if not name.startswith(("_", "set_"))):
        if inspect.isfunction(method := vars(kind).get(name)):
            found[name] = parameters(method)
            continue
        found[name] = []
        if isinstance(member := getattr(value, name, None), pd.DataFrame | dict):
            found |= {f"{name}.{key}": [] for key in member}
    return found


def models():
    """The variables, containers and dims of each factory's model."""
    x, groups = [1.0, 2.0, 4.0], {"x": [-9, 0, 8, 20], "se": [1, 2, 1, 1]}
    gamma, normal = {"x": x, "alpha": 2, "beta": 1}, {"x": x, "sigma": 1}
    vectors = {"x": [[1, 2], [0, 3], [2, 2]], "prior_mean": [0, 0]}
    arguments = {
        "beta_binomial": {"successes": [2, 3], "trials": [9, 9]},
        "beta_bernoulli": {"x": [0, 1]},
        "normal_normal": normal | {"prior_mean": 0, "prior_sd": 1},
        "gamma_poisson": gamma,
        "gamma_exponential": gamma,
        "dirichlet_multinomial": {"counts": x},
        "normal_inverse_gamma": gamma | {"prior_mean": 0, "prior_count": 1},
        "normal_mixture_prior": normal
        | {"weights": [0.5, 0.5], "prior_means": [0, 5], "prior_sds": 1},
        "exponential_family": {"x": x, "statistic": np.positive, "log_partition": np.exp}
        | {"prior_total": 1, "prior_count": 1},
        "flat_normal": normal,
        "jeffreys_normal_scale": {"x": x, "mu": 0},
        "jeffreys_normal": {"x": x},
        "jeffreys_poisson": {"x": x},
        "jeffreys_bernoulli": {"x": [0, 1]},
        "empirical_bayes_normal": groups,
        "hierarchical_normal": groups | {"covariates": [0, 1, 3, 2]},
        "hierarchical_binomial": {"successes": x, "trials": [9, 9, 9]},
        "hierarchical_poisson": {"counts": x},
        "prior_shift": {"probabilities": [[0.9, 0.1]], "train_prior": [0.5, 0.5]},
        "prior_shift_confusion": {"counts": [7, 3], "confusion": [[9, 1], [2, 8]]},
        "linear_regression": gamma | {"y": x, "prior_scale": 1},
        "beta_negative_binomial": {"x": x, "successes": 2},
        "gamma_gamma": gamma | {"shape": 2},
        "gamma_pareto": gamma | {"minimum": 0.5},
        "pareto_uniform": {"x": x, "alpha": 2, "minimum": 1},
        "inverse_gamma_normal": gamma | {"mu": 0},
        "lognormal_inverse_gamma": gamma | {"prior_mean": 0, "prior_count": 1},
        "multivariate_normal_mean": vectors | {"cov": np.eye(2), "prior_cov": np.eye(2)},
        "normal_inverse_wishart": vectors | {"prior_count": 1, "df": 4, "scale": np.eye(2)},
    }
    found = {}
    for name, given in arguments.items():
        factory = getattr(bm, name)
        takes = "sufficient" in inspect.signature(factory).parameters
        for options in [{}, {"sufficient": True}][: 1 + takes]:
            model = factory(**given, **options)
            found[" ".join([name, *options])] = {
                kind: {v.name: list(model.named_vars_to_dims.get(v.name, ())) for v in variables}
                for kind in ("free_RVs", "observed_RVs", "deterministics", "data_vars")
                if (variables := getattr(model, kind))
            }
    return found


def flags(command=main, path="bayes-models"):
    """Each command's flags, and whether each is required."""
    context = click.Context(command)
    found = {path: {flag: p.required for p in command.params for flag in p.opts + p.secondary_opts}}
    for name in command.list_commands(context) if isinstance(command, click.Group) else ():
        found |= flags(command.get_command(context, name), f"{path} {name}")
    return found


def write_inputs():
    """The files that the commands read, in the current folder."""
    bm.datasets.eight_schools().rename_axis("school").to_csv("schools.csv")
    Path("counts.csv").write_text("k,n\n2,10\n9,12\n1,15\n")
    bm.datasets.spam_filter(0.1, 100).to_csv("mail.csv", index=False)
    days = bm.datasets.spam_filter(0.1, 100).assign(day=np.arange(100) // 50)
    days.to_csv("days.csv", index=False)
    Path("arms.csv").write_text("arm,k,n\nold,20,100\nnew,31,100\n")
    bm.datasets.spam_filter(0.4, 400).to_csv("held.csv", index=False)
    p = np.random.default_rng(0).beta(13, 26, 4000)
    table = pd.DataFrame({"chain": np.arange(4000) // 1000, "draw": np.arange(4000) % 1000, "p": p})
    for name, rows in {"right": table, "wrong": table.assign(p=p / 2), "short": table[:9]}.items():
        rows.to_csv(f"{name}.csv", index=False)


def run(line):
    return CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)


def outcome(line):
    """A command's exit code, and the paths to every key of its JSON."""

    def paths(value, path=""):
        if isinstance(value, dict):
            return [x for key, own in value.items() for x in paths(own, f"{path}/{key}")]
        return paths(value[0], path) if value and isinstance(value, list) else [path]

    result = run(f"{line} --json")
    keys = paths(json.loads(result.stdout)) if result.stdout else []
    return {"exit code": result.exit_code, "keys": dict.fromkeys(keys, True)}


def record(folder):
    folder.mkdir(exist_ok=True)
    with TemporaryDirectory() as scratch, chdir(scratch):
        write_inputs()
        interface = {
            "signatures": signatures(),
            "results": {name: members(value) for name, value in results().items()},
            "models": models(),
            "flags": flags(),
            "targets": dict.fromkeys(bm.targets.names(), True),
            "commands": {line: outcome(line) for line in COMMANDS + SAMPLING_COMMANDS},
        }
        run(f"fit {COUNTS} --save-draws draws.nc")
        for suffix in ("csv", "tsv", "xlsx", "parquet", "json"):
            run(f"{SHRINK} --output shrunk.{suffix}")
        for path in [Path("draws.nc"), *Path().glob("shrunk.*")]:
            shutil.copy(path, folder)
    # A line for each entry keeps the record readable.
    parts = (
        f"{json.dumps(part)}: {{\n"
        + ",\n".join(f"  {json.dumps(k)}: {json.dumps(v)}" for k, v in entries.items())
        for part, entries in interface.items()
    )
    (folder / "interface.json").write_text("{\n" + "\n},\n".join(parts) + "\n}\n}\n")


if __name__ == "__main__":
    record(Path(sys.argv[1]).resolve())
