"""The process that runs HiGHS: it is reused, stopped when it is late or unwanted, and never outlives its parent."""

import multiprocessing
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from dyninf.primal.incumbent import adopt
from dyninf.primal.operators.fuser import Fuser
from dyninf.subproblem import integer_program as program
from tests.primal.test_operators import frustrated

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")

# A HiGHS that finds its solutions, and then heeds neither the clock nor its callbacks.
STUCK = """
import os, threading, highspy
run = highspy.Highs.run
def stuck(highs):
    highs.setOptionValue("time_limit", 600.0)
    run(highs)
    {then}
    threading.Event().wait()
highspy.Highs.run = stuck
"""


def fused(seed=0, seconds=np.inf):
    fuser = Fuser(frustrated(6, 2, seed).model()._graph, np.zeros(6, np.int32))
    fuser._span([np.ones(6, np.int32)])
    program.solve_program(fuser._move.problem, seconds)
    adopt(fuser._incumbent, fuser._move)
    return fuser.energy


def optimum(seed=0):
    return pytest.approx(frustrated(6, 2, seed).energies().min())


def idle_workers():
    return program._idle[os.getpid()]


@pytest.fixture(autouse=True)
def new_workers():
    program._stop_idle_workers()
    yield
    program._stop_idle_workers()


@pytest.fixture
def stuck(tmp_path, monkeypatch):
    def make(then="pass"):
        (tmp_path / "sitecustomize.py").write_text(STUCK.format(then=then))
        monkeypatch.syspath_prepend(tmp_path)
        return tmp_path

    return make


def test_a_worker_is_reused_and_replaced_if_it_died():
    assert fused(0) == optimum(0)
    (worker,) = idle_workers()
    assert fused(1) == optimum(1)
    assert idle_workers() == [worker]
    worker._process.kill()
    worker._process.wait()
    assert fused(2) == optimum(2)


def test_threads_each_get_their_own_answer():
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(fused, range(6))) == list(map(optimum, range(6)))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_fork_gets_a_worker_of_its_own():
    assert fused(0) == optimum(0)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(fused, [1]).get(timeout=120) == optimum(1)
    assert fused(2) == optimum(2)


def test_a_late_run_is_stopped_and_gives_what_it_found(stuck, monkeypatch):
    stuck()
    monkeypatch.setattr(program, "clock", lambda: 0.0)
    assert fused(seconds=2) == optimum()
    assert not any(worker.is_alive() for worker in idle_workers())


@pytest.mark.parametrize(("then", "status"), [("os.kill(os.getpid(), 15)", -15), ("raise MemoryError", 1)])
def test_a_worker_that_fails_is_an_error(stuck, then, status):
    stuck(then)
    with pytest.raises(RuntimeError, match=f"the process that runs HiGHS failed, with status {status}$"):
        fused()


@pytest.mark.parametrize("sent", [0, signal.SIGINT, signal.SIGKILL], ids=["time limit", "Ctrl-C", "killed"])
def test_an_abandoned_run_neither_holds_up_the_exit_nor_outlives_it(stuck, sent):
    folder = stuck(f"os.kill(os.getppid(), {sent:d})")
    code = f"""
import signal, sys
from tests.subproblem.test_integer_program import fused
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.path.insert(0, {str(folder)!r})
try:
    fused(seconds={3600 if sent else 0.5})
except KeyboardInterrupt:
    sys.exit(130)
"""
    # The worker shares the pipe for errors, so this returns only when both processes have ended.
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, stderr=subprocess.PIPE, timeout=600, check=False)
    assert (done.returncode, done.stderr) == ({0: 0, signal.SIGINT: 130, signal.SIGKILL: -9}[sent], b"")
