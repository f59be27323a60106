import json
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner

import bayes_models as bm
from bayes_models.cli import main, validating
from bayes_models.sampling import runner
from bayes_models.targets.catalogue import CATALOGUE


def command(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


@pytest.fixture
def sampler(monkeypatch):
    """Replace NUTS by exact draws, spoilt for the models named in the returned dict."""
    spoil = {}

    def sample(model, *, draws, chains, random_seed, **options):
        exact = bm.exact_posterior(model).draw(draws, chains, random_seed)
        return {k: spoil.get(k, lambda v: v)(v) for k, v in exact.items()}

    monkeypatch.setattr(runner, "sample", sample)
    monkeypatch.setattr(validating, "_MOST_WORKERS", 1)
    return spoil


def test_list_shows_every_model_without_loading_numpy():
    code = (
        "import sys; from bayes_models.cli import main; main(['list'], standalone_mode=False); "
        "assert 'numpy' not in sys.modules"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    names = [line.split()[0] for line in result.stdout.splitlines()[2:]]
    assert names == [name.replace("_", "-") for name in CATALOGUE]


@pytest.mark.slow
def test_validate_with_real_nuts_prints_only_json():
    arguments = ["validate", "beta-binomial", "flat_normal", "--seed", "7", "--json"]
    result = subprocess.run(
        [sys.executable, "-m", "bayes_models", *arguments], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    output = json.loads(result.stdout)
    assert (output["verdict"], output["seed"]) == ("pass", 7)
    assert [model["name"] for model in output["models"]] == ["beta_binomial", "flat_normal"]
    assert output["models"][1]["table"]["mu"]["mean"] == pytest.approx(852.4, abs=1)
    assert "[2/2] flat-normal" in result.stderr
    assert "Warning" not in result.stderr


def test_the_table_has_a_row_per_model(sampler):
    result = command("validate", "flat-normal", "flat_normal", "gamma-poisson")
    assert result.exit_code == 0
    _, _, first, second, _, last = result.stdout.splitlines()
    assert first.split()[:3] == ["flat-normal", "mu", "852.40"]
    assert second.split()[-2] == "pass"
    assert last.startswith("PASS: 2 pass")


def test_the_hard_targets_run_only_on_request():
    easy, everything = validating._entries((), hard=False), validating._entries((), hard=True)
    assert (len(easy), len(everything)) == (len(CATALOGUE) - 4, len(CATALOGUE))
    assert not any(entry.hard for entry in easy)


def test_hard_adds_to_the_names(sampler):
    result = command("validate", "flat-normal", "--hard")
    assert result.exit_code == 0
    assert "PASS: 5 pass" in result.stdout


def test_exit_codes_and_reasons(sampler):
    sampler["mu"] = lambda draws: np.tile(draws[0], (4, 1))
    result = command("validate", "flat-normal", "gamma-poisson")
    assert result.exit_code == 3
    assert "copies" in result.stdout
    sampler["lam"] = lambda draws: draws * 1.1
    result = command("validate", "flat-normal", "gamma-poisson")
    assert result.exit_code == 1
    assert "lam lie too high" in result.stdout


def test_the_models_share_the_false_alarm_rate(sampler, monkeypatch):
    rates, validate = [], bm.validate

    def spy(model, **options):
        rates.append(options["false_alarm"])
        return validate(model, **options)

    monkeypatch.setattr(bm, "validate", spy)
    command("validate", "flat-normal", "gamma-poisson", "beta-binomial")
    assert len(rates) == 3
    assert sum(rates) == pytest.approx(0.001)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["validate", "beta-binomal"], "Did you mean beta-binomial?"),
        (["validate", "--sampler", "gibbs"], "nutpie"),
        (["validate", "--seed", "-1"], "--seed"),
        (["nonsense"], "No such command"),
    ],
)
def test_bad_usage_exits_2(arguments, message):
    result = command(*arguments)
    assert result.exit_code == 2
    assert message in result.stderr
