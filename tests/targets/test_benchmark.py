"""`benchmark` fails faulty kernels, spares right ones, and survives broken samplers."""

import itertools
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from dask.distributed import Client, LocalCluster
from scipy import stats

import bayes_models as bm
from tests.cli.command import cli  # noqa: F401
from tests.targets.kernels import KERNELS, metropolis, sampler

pytestmark = pytest.mark.slow
NORMALS = ["standard_normal_10", "correlated_normal_2"]


def independent(target, *, draws, chains, random_seed):
    """Right for the first of `NORMALS` alone."""
    return np.random.default_rng(random_seed).normal(size=(chains, draws, target.dim))


@pytest.mark.parametrize("name", KERNELS)
def test_a_faulty_kernel_fails_and_its_right_version_passes(name):
    targets = ["gamma_exponential", "gentle_banana"] + ["correlated_normal_2"] * (
        name == "fresh values"
    )
    assert (right := bm.benchmark(KERNELS[name](True), targets, random_seed=0)), right
    assert bm.benchmark(KERNELS[name](False), targets, random_seed=0).verdict == "fail"


@pytest.mark.parametrize("factor", [1e-3, 1e4], ids=["crawls", "sticks"])
def test_a_right_kernel_that_cannot_mix_is_inconclusive(factor):
    def step(target, x, scale, rng):
        return metropolis(target, x, factor * scale, rng, right=True)

    board = bm.benchmark(sampler(step), NORMALS, draws=500, random_seed=0)
    assert set(board.table["verdict"]) == {"inconclusive"}


def test_each_mishap_gets_its_row_and_the_others_go_on():
    calls, release = itertools.count(), threading.Event()

    def unreliable(target, **settings):
        mishap = next(calls)
        if mishap == 0:
            raise SystemExit("no more")
        while mishap == 1:
            target.logp(np.zeros(target.dim))
        if mishap == 2:
            release.wait()
        draws = independent(target, **settings)
        return {3: draws.swapaxes(0, 1), 4: {"x": draws}, 5: np.nan * draws}.get(mishap, draws)

    with pm.Model() as model:
        pm.Normal("x", shape=10)
    reference = {"x": stats.norm(np.zeros(10))}
    targets = [bm.targets.from_model(model, reference) for _ in range(7)]
    board = bm.benchmark(unreliable, targets, max_seconds=2, random_seed=0)
    release.set()
    assert list(board.table["verdict"]) == [
        "error",
        "timeout",
        "timeout",
        "error",
        "error",
        "fail",
        "pass",
    ]
    for row, words in ((0, "SystemExit: no more"), (3, "(2000, 4, 10)"), (4, "a dict")):
        assert words in board.table["note"].iloc[row]
    assert (board.verdict, list(board.reports)) == ("fail", ["model 6", "model 7"])
    assert [text.get_text() for text in board.plot().texts][:2] == ["error", "timeout"]
    plt.close("all")


def test_the_gradients_are_counted():
    def wasteful(target, **settings):
        for _ in range(100):
            target.logp_and_grad(np.zeros(target.dim))
            target.logp(np.zeros(target.dim))
        return independent(target, **settings)

    row = bm.benchmark(wasteful, "standard_normal_10", random_seed=0).table.iloc[0]
    assert row["ess_per_gradient"] == pytest.approx(row["ess"] / 100)


def test_any_executor_gives_the_same_board():
    run = partial(bm.benchmark, lambda *a, **k: independent(*a, **k), NORMALS, random_seed=0)
    columns = ["verdict", "distance", "ess"]
    alone = run().table[columns]
    assert list(alone["verdict"]) == ["pass", "fail"]
    local = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with (
        ThreadPoolExecutor(2) as threads,
        LocalCluster(n_workers=1, threads_per_worker=2, **local) as cluster,
        Client(cluster) as client,
    ):
        for executor in (threads, client.get_executor()):
            pd.testing.assert_frame_equal(run(executor=executor).table[columns], alone)


def test_a_sampler_by_name():
    board = bm.benchmark("nutpie", ["beta_binomial"], random_seed=0)
    assert board, board
    assert 0.05 < board.table["ess_per_gradient"].item() < 1


def test_the_command(cli, monkeypatch):  # noqa: F811
    monkeypatch.syspath_prepend(".")
    cli.write(
        "my_sampler.py",
        "import numpy as np\n"
        "def run(target, *, draws, chains, random_seed):\n"
        "    print('sampling')\n"
        "    return np.random.default_rng(random_seed).normal(size=(chains, draws, target.dim))\n",
    )
    assert "PASS: 1 pass" in cli("benchmark my_sampler.py:run standard-normal-10").stdout
    result = cli(f"benchmark my_sampler:run {' '.join(NORMALS)} --json --plot b.png --output b.csv")
    assert result.exit_code == 1
    assert [row["verdict"] for row in json.loads(result.stdout)["targets"]] == ["pass", "fail"]
    assert list(pd.read_csv("b.csv")["target"]) == NORMALS
    assert "funnel" in cli("benchmark --list --tag hard").stdout
    assert "cannot be loaded" in cli.error("benchmark my_sampler:walk funnel")
    assert "Did you mean funnel" in cli.error("benchmark my_sampler:run funel")
