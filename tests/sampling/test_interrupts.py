"""Ctrl-C ends every run without a verdict, and a run that is out of time really stops."""

import _thread
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import nutpie
import pytest

import bayes_models as bm
from bayes_models.sampling.interrupts import StoppableThread
from bayes_models.targets.child_process import in_child_process
from tests.cli.command import cli  # noqa: F401

#: Enough draws that no run here ends by itself.
ENDLESS = 3_000_000


@pytest.fixture(autouse=True)
def default_handler():
    """A job in the background, or a worker of pytest, may start with Ctrl-C ignored."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, previous) is signal.default_int_handler


def press_ctrl_c(*arguments, **options):
    signal.raise_signal(signal.SIGINT)


@pytest.fixture
def ctrl_c_during_nutpie(monkeypatch):
    sample = nutpie.sample

    def interrupted(*arguments, **options):
        threading.Timer(0.1, _thread.interrupt_main).start()
        return sample(*arguments, **options)

    monkeypatch.setattr(nutpie, "sample", interrupted)


def running_samplers():
    threads = [thread for thread in threading.enumerate() if isinstance(thread, StoppableThread)]
    return [thread for thread in threads if not thread.ended.is_set()]


@pytest.mark.slow
@pytest.mark.parametrize(
    "run",
    [
        lambda model: bm.validate(model, draws=ENDLESS),
        lambda model: bm.sample(model, draws=ENDLESS, var_names=["p"]),
        lambda model: bm.sbc(model, replications=2, draws=ENDLESS),
    ],
    ids=["validate", "through PyMC", "sbc"],
)
def test_ctrl_c_during_nutpie(run, ctrl_c_during_nutpie):
    with pytest.raises(KeyboardInterrupt):
        run(bm.beta_binomial(2, 10))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:PyTensor could not link to a BLAS")
@pytest.mark.parametrize(
    "options",
    [
        {"sampler": "pymc", "cores": 1, "callback": press_ctrl_c},
        {"sampler": "advi", "callbacks": [press_ctrl_c]},
    ],
    ids=["pymc", "advi"],
)
def test_ctrl_c_during_pymcs_own_methods(options):
    with pytest.raises(KeyboardInterrupt):
        bm.validate(bm.beta_binomial(2, 10), **options)


@pytest.mark.parametrize("caught", [KeyboardInterrupt, BaseException])
def test_a_function_cannot_swallow_ctrl_c(caught):
    def sampler(model, **settings):
        with suppress(caught):
            press_ctrl_c()
        return {"p": [[0.5] * 100]}

    with pytest.raises(KeyboardInterrupt):
        bm.validate(bm.beta_binomial(2, 10), sampler=sampler)


@pytest.mark.slow
def test_an_interrupted_command_exits_with_130_and_writes_nothing(cli, ctrl_c_during_nutpie):  # noqa: F811
    result = cli(f"benchmark nutpie beta-binomial --draws {ENDLESS} --output board.csv")
    assert (result.exit_code, result.stdout, os.listdir()) == (130, "", [])


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="It has no such signals")
def test_ctrl_c_ends_a_commands_workers(tmp_path):
    (tmp_path / "endless.py").write_text(
        "import os, time\n"
        "def run(target, **settings):\n"
        "    print('worker', os.getpid(), flush=True)\n"
        "    time.sleep(1000)\n"
    )
    line = f"-m bayes_models benchmark {tmp_path}/endless.py:run gentle-banana --workers 2"
    with subprocess.Popen([sys.executable, *line.split()], stderr=subprocess.PIPE) as command:
        worker = next(int(text.split()[1]) for text in command.stderr if b"worker" in text)
        command.send_signal(signal.SIGINT)
        assert command.wait(100) == 130
    with pytest.raises(ProcessLookupError):
        os.kill(worker, 0)


@pytest.mark.slow
@pytest.mark.parametrize("pooled", [False, True])
def test_ctrl_c_stops_a_benchmarks_threads(pooled):
    def sampler(target, **settings):
        time.sleep(0.05)
        os.kill(os.getpid(), signal.SIGINT)
        while True:
            time.sleep(0.01)

    others = set(running_samplers())
    with ThreadPoolExecutor(1) as pool, pytest.raises(KeyboardInterrupt):
        bm.benchmark(sampler, "gentle_banana", executor=pool if pooled else None)
    assert set(running_samplers()) <= others


def never_calls_the_target(target, **settings):
    while True:
        with suppress(Exception, KeyboardInterrupt):
            sum(range(1000))


@pytest.mark.slow
@pytest.mark.parametrize("sampler", [never_calls_the_target, "nutpie", "numpyro"])
def test_a_run_that_times_out_stops(sampler):
    others = set(running_samplers())
    board = bm.benchmark(sampler, "beta_binomial", draws=ENDLESS, max_seconds=0.5)
    assert list(board.table.iloc[0][["verdict", "note"]]) == [
        "timeout",
        "The sampler ran past 0.5 s.",
    ]
    assert set(running_samplers()) <= others
    # nutpie's threads are not Python's, and would show as processor time.
    before = time.process_time()
    time.sleep(0.5)
    assert time.process_time() - before < 0.1


@pytest.mark.slow
def test_a_child_process_gives_its_result_or_its_error():
    with in_child_process(lambda: (print("noise"), os.getpid())) as result:
        assert result()[1] != os.getpid()
    with in_child_process(lambda: 1 / 0) as result, pytest.raises(ZeroDivisionError):
        result()
    with in_child_process(lambda: os._exit(7)) as result, pytest.raises(RuntimeError, match="7"):
        result()
