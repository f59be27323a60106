"""Any name works for a variable, and numbered components reach the right labels."""

import json
import shlex

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import bayes_models as bm
from bayes_models import compat
from bayes_models.files.draws import save_draws
from tests.cli.command import cli  # noqa: F401
from tests.helpers import sampler_of

NAMES = [
    *("1|g_sigma", "bs(x, df=5)", "half", "bs(x, knots=[0.5, 1])", "y['a']_sd", "x > 0.5", "sd.y"),
    *("b[1]", "a$b$", "<b>&", "größe", "log_weight", "log_likelihood", "lp"),
]
MEANS = np.array([10.0, 0, -10])
CHAIN, DRAW = np.indices((2, 1000)).reshape(2, -1)


def normal(mean, seed=0):
    return np.random.default_rng(seed).normal(mean, 1, (2, 1000, *np.shape(mean)))


def table(columns, values, chain="chain"):
    return pd.DataFrame(values.reshape(2000, -1), columns=columns).assign(
        **{chain: CHAIN, "draw": DRAW}
    )


@pytest.mark.parametrize("suffixes", [[""], ["[0]", "[1]", "[2]"], [".1", ".2", ".3"]], ids=str)
@pytest.mark.parametrize("name", NAMES)
def test_a_name_in_a_table(name, suffixes):
    means = MEANS if len(suffixes) > 1 else 10
    columns = [name + suffix for suffix in suffixes]
    draws = table(columns, normal(means))
    for reference in ({name: stats.norm(means)}, table(columns, normal(means, 1))):
        report = bm.compare(draws, reference, var_names=name, false_alarm=1e-4)
        assert report, report
        np.testing.assert_allclose(report.table["mean"], draws[columns].mean())


def test_names_that_start_alike_stay_apart():
    columns = ["b.1", "b.2", "b.raw.1", "b.raw.2", "b.sd", "c[1]", "c[2]", "c[1]_z[1]", "x > 0.5"]
    means = np.arange(9.0)
    parts = {"b": [0, 1], "b.raw": [2, 3], "b.sd": 4, "c": [5, 6], "c[1]_z": [7], "x > 0.5": 8}
    draws = table(columns, normal(means))
    assert bm.compare(draws, {name: stats.norm(mean) for name, mean in parts.items()})
    assert bm.compare({k: normal(mean, 1 + np.sum(mean)) for k, mean in parts.items()}, draws)


@pytest.mark.parametrize("labels", [["(0, 5]", "(5, 9]"], ["[0, 5)", "[5, 9)"], ["a, x", "b, y"]])
def test_labels_may_hold_commas_and_brackets(labels):
    means = [[0, 1], [2, 3]]
    coords = {"bin": labels, "arm": ["old", "new"]}
    arrays = xr.Dataset({"b": (("chain", "draw", *coords), normal(means))}, coords)
    columns = [f"b[{label}, {arm}]" for label in labels for arm in coords["arm"]]
    draws = table(columns, normal(means, 1))
    assert bm.compare(draws.iloc[:, ::-1], arrays)
    assert bm.compare(table(columns, normal(means, 2)), draws)
    assert bm.compare(arrays.assign(b=arrays["b"].copy(data=normal(means, 3))).transpose(), arrays)


@pytest.mark.parametrize("name", ["bs(x, df=5)", "bs(x, knots=[0.5, 1])", "log_weight", "a$b$"])
def test_a_name_on_the_command_line(cli, name):  # noqa: F811
    table([f"{name}.{k}" for k in (1, 2, 3)], normal(MEANS)).to_csv("reference.csv", index=False)
    draws = xr.Dataset({"f(a, b=1)": (("chain", "draw", "k"), normal(MEANS, 1))})
    save_draws(compat.container({"posterior": draws}), "draws.nc")
    flags = shlex.join(["--var", name, "--rename", f"f(a, b=1)={name}", "--plot", "plot.svg"])
    result = cli.json(f"compare draws reference.csv --draws draws.nc {flags}")
    assert list(result["table"]) == [f"{name}[{k}]" for k in (1, 2, 3)]


def test_a_stan_variable_may_be_called_draw(cli):  # noqa: F811
    for seed, mean in enumerate([0, 0, 1]):
        rows = pd.DataFrame({"lp__": 0, "draw": normal(mean, seed).ravel()})
        cli.write(f"{seed}.csv", "# method = sample\n" + rows.to_csv(index=False))
    codes = [cli(f"compare draws 0.csv --draws {k}.csv --var draw").exit_code for k in (1, 2)]
    assert codes == [0, 1]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:log_likelihood variable found in posterior")
def test_every_check_takes_every_name():
    with pm.Model() as model:
        means = [pm.Normal(name) for name in NAMES]
        observed = pm.Data("float32", np.arange(len(NAMES), dtype=float))
        pm.Normal("y ~ x", pm.math.stack(means), 1, observed=observed)
    exact = {name: stats.norm(k / 2, 0.5**0.5) for k, name in enumerate(NAMES)}

    def meant(point):
        return sum(exact[name].logpdf(value) for name, value in point.items())

    assert bm.check_density(model, meant, random_seed=0)
    report = bm.validate(model, exact, random_seed=0)
    assert report, report
    assert list(json.loads(json.dumps(report.to_dict()))["table"]) == NAMES
    assert "<b>" not in report._repr_html_()
    report.plot("a$b$")[0].figure.canvas.draw()
    plt.close("all")

    def conjugate(model, *, draws, chains, random_seed):
        rng = np.random.default_rng(random_seed)
        pairs = zip(
            NAMES, pm.pytensorf.extract_obs_data(model.rvs_to_values[model["y ~ x"]]), strict=True
        )
        return {name: rng.normal(y / 2, 0.5**0.5, (chains, draws)) for name, y in pairs}

    result = bm.sbc(model, replications=40, sampler=conjugate, random_seed=0)
    assert result, result
    assert list(result.ranks) == [*NAMES, "log_likelihood_"]


@pytest.mark.parametrize("name", ["chain", "draw"])
def test_a_name_that_arviz_would_drop_is_refused(name):
    with pm.Model() as model:
        pm.Normal(name)
    for call in (bm.validate, bm.compile_model, lambda m: bm.sample(m, sampler="pymc")):
        with pytest.raises(bm.InputError, match=f"ArviZ keeps the name '{name}'"):
            call(model)
    assert bm.compare({name: normal(0)}, model)


def test_a_parameter_called_log_weight_is_no_weight_even_if_it_is_not_judged():
    with pm.Model() as model:
        pm.Deterministic("log_weight", 2 * pm.Normal("x"))
    sampler = sampler_of(bm.reference_posterior(model), lambda d: d | {"log_weight": 2 * d["x"]})
    assert bm.validate(model, sampler=sampler, random_seed=0)
    assert bm.compare(sampler(model, draws=1000, chains=4, random_seed=0), model)


def labelled(values, labels, dim="g"):
    return xr.Dataset({"theta": (("chain", "draw", dim), values)}, {dim: labels})


@pytest.fixture(scope="module", params=["posterior", "draws"])
def shuffled_labels(request):
    if request.param == "draws":
        return labelled(normal(MEANS, 1), [3, 1, 2])
    with pm.Model(coords={"g": [3, 1, 2]}) as model:
        pm.Normal("theta", MEANS, dims="g")
    return bm.reference_posterior(model)


@pytest.mark.parametrize(
    ("form", "verdict"),
    [
        (lambda x: table(["theta.1", "theta.2", "theta.3"], x).iloc[:, ::-1], "pass"),
        (lambda x: table(["theta[1]", "theta[2]", "theta[3]"], x, "chain__"), "pass"),
        (lambda x: table(["theta[1]", "theta[2]", "theta[3]"], x, ".chain"), "pass"),
        (lambda x: table(["theta[3]", "theta[1]", "theta[2]"], x).iloc[:, ::-1], "pass"),
        (lambda x: table(["theta[3]", "theta[1]", "theta[2]"], x, ".chain"), "pass"),
        (lambda x: labelled(x, [3, 1, 2]).sortby("g"), "pass"),
        (lambda x: labelled(x, [0, 1, 2], "theta_dim_0"), "pass"),
        (lambda x: table(["theta[1]", "theta[2]", "theta[3]"], x), "inconclusive"),
        (lambda x: table(["theta.3", "theta.1", "theta.2"], x), "fail"),
        (lambda x: labelled(x, [1, 2, 3]), "fail"),
    ],
)
def test_positions_are_not_taken_for_labels(shuffled_labels, form, verdict):
    assert bm.compare(form(normal(MEANS)), shuffled_labels).verdict == verdict
    assert bm.compare(form(normal(MEANS + 1)), shuffled_labels).verdict == "fail"


def test_positions_in_the_reference_or_from_zero_or_along_two_axes():
    stan = table(["theta.1", "theta.2", "theta.3"], normal(MEANS, 1))
    assert bm.compare(labelled(normal(MEANS), [3, 1, 2]), stan)
    from_zero = labelled(normal(MEANS, 1), [2, 0, 1])
    assert bm.compare(labelled(normal(MEANS), [0, 1, 2], "theta_dim_0"), from_zero)

    means = np.arange(4.0).reshape(2, 2)
    coords = {"row": [2, 1], "column": [2, 1]}
    matrix = xr.Dataset({"m": (("chain", "draw", *coords), normal(means, 1))}, coords)
    assert bm.compare(table(["m.1.1", "m.2.1", "m.1.2", "m.2.2"], normal(means.T)), matrix)


@pytest.mark.slow
def test_nutpie_stores_arrays_whose_names_have_commas():
    with pm.Model(coords={"bs(x, df=3)_dim": list("abc")}) as model:
        labelled = pm.Normal("bs(x, df=3)", dims="bs(x, df=3)_dim")
        pm.Normal("y", labelled, pm.LogNormal("f(a, b)", 0, 0.1, shape=(1, 3)), observed=[MEANS])
    draws = bm.sample(model, draws=20, chains=1, random_seed=0, progressbar=False).posterior
    assert draws["bs(x, df=3)"]["bs(x, df=3)_dim"].values.tolist() == list("abc")
    assert draws["f(a, b)"].dims[2:] == ("f(a, b)_dim_0", "f(a, b)_dim_1")
    with pytest.raises(bm.InputError, match="has a comma"):
        bm.sample(model, var_names=["f(a, b)"])
