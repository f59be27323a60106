"""Sampling from several threads, and what it leaves behind in the process and the model."""

import logging
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import nutpie
import pymc as pm
import pytensor
import pytest

import bayes_models as bm
from bayes_models.graph.evaluate.compilation import graph_lock, python_mode, reproducible_numba
from bayes_models.graph.log_density import graphs_of, rewritten, start_of, usable

#: Only a broken test waits this long.
PATIENCE = 600
SMALL = {"draws": 100, "tune": 100, "chains": 2, "compute_convergence_checks": False}


def global_state():
    flags = ("mode", "cxx", "numba__fastmath", "optdb__max_use_ratio", "traceback__limit")
    loggers = map(logging.getLogger, ("pymc", "pymc.sampling.mcmc"))
    return (
        [getattr(pytensor.config, flag) for flag in flags],
        [(logger.level, list(logger.filters)) for logger in loggers],
        list(warnings.filters),
    )


def meeting():
    """A barrier for two threads, and the global state each time that both wait at it."""
    states = []
    return threading.Barrier(2, lambda: states.append(global_state()), PATIENCE), states


def in_threads(function, *arguments):
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(function, *arguments))


@pytest.mark.slow
def test_two_threads_run_nutpie_at_once_and_get_the_draws_that_they_would_alone(monkeypatch):
    models = [bm.beta_binomial(2, 10), bm.beta_binomial(7, 9, alpha=3)]

    def draw(model, seed):
        return bm.sample(model, random_seed=seed, **SMALL).posterior["p"].to_numpy()

    alone = list(map(draw, models, (1, 2)))
    (barrier, states), before, sample = meeting(), global_state(), nutpie.sample

    def together(*arguments, **options):
        barrier.wait()
        running = sample(*arguments, blocking=False, **options)
        barrier.wait()
        return running.wait()

    monkeypatch.setattr(nutpie, "sample", together)
    np.testing.assert_array_equal(in_threads(draw, models, (1, 2)), alone)
    assert states == [before, before]
    assert global_state() == before


@pytest.mark.slow
def test_two_threads_run_pymcs_nuts_at_once_on_one_model():
    model, (barrier, states) = bm.beta_binomial(2, 10), meeting()

    def draw(seed, callback=None):
        options = SMALL | {"sampler": "pymc", "cores": 1, "chains": 1, "callback": callback}
        return bm.sample(model, random_seed=seed, **options).posterior["p"].to_numpy()

    def wait_halfway(trace, draw):
        if draw.draw_idx == 150:
            barrier.wait()

    alone, before = [draw(1), draw(2)], global_state()
    np.testing.assert_array_equal(in_threads(draw, (1, 2), [wait_halfway] * 2), alone)
    assert states == [before]
    assert global_state() == before


@pytest.mark.parametrize("context", [graph_lock, python_mode, reproducible_numba])
def test_a_second_thread_waits_its_turn_and_the_flags_come_back(context):
    before, order, asking = global_state(), [], threading.Event()

    def second():
        asking.set()
        with context():
            order.append("second")

    thread = threading.Thread(target=second)
    with pytest.raises(KeyError), python_mode():
        thread.start()
        asking.wait(PATIENCE)
        # This gives a thread that does not wait its chance. One that waits passes at any speed.
        thread.join(0.05)
        order.append("first")
        raise KeyError
    thread.join(PATIENCE)
    assert order == ["first", "second"]
    assert global_state() == before


@pytest.mark.slow
def test_blas_is_still_searched_for_after_it_was_asked_for_without_a_compiler():
    script = """
import pytensor
from bayes_models.graph.evaluate.compilation import python_mode
type(pytensor.config).blas__ldflags._default = lambda: "-lblas" if pytensor.config.cxx else ""
pytensor.config.cxx = "g++"
with python_mode():
    assert pytensor.config.blas__ldflags == ""
assert pytensor.config.blas__ldflags == "-lblas"
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_validate_silences_pymc_in_its_thread_only(caplog):
    logger, exact = logging.getLogger("pymc.sampling.mcmc"), bm.exact.beta_binomial(2, 10)
    caplog.set_level(logging.INFO, "pymc")

    def sampler(model, *, draws, chains, random_seed):
        logger.warning("validating")
        in_threads(logger.warning, ["another thread"])
        return exact.draw(draws, chains, random_seed)

    assert bm.validate(bm.beta_binomial(2, 10), sampler=sampler, random_seed=0)
    logger.warning("afterwards")
    assert caplog.messages == ["another thread", "afterwards"]


def normal_model():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 2, initval=0.5), 1, observed=[1.0, 2.0])
    return model


def test_copying_never_takes_the_initial_values_from_the_model():
    model = normal_model()

    def copy(given):
        assert start_of(model) == {"mu": 0.5}
        return given.copy()

    assert start_of(rewritten(model, copy)) == {"mu": 0.5}


def test_observed_variables_that_are_listed_twice_count_once_and_stay_listed():
    model = normal_model()
    assert usable(model) is model
    # What PyMC 5's `sample_posterior_predictive` does.
    model.observed_RVs.append(model["y"])
    graphs = graphs_of(model)
    [mu] = graphs.values.values()
    with python_mode():
        value = graphs.log_likelihood.eval({mu: 1.0})
    assert value == pytest.approx(-np.log(2 * np.pi) - 0.5)
    assert len(rewritten(model, pm.Model.copy).observed_RVs) == 1
    assert bm.sample(model, sampler=lambda given, **settings: len(given.observed_RVs)) == 1
    assert len(model.observed_RVs) == 2
