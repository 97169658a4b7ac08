"""What happens around an engine: Ctrl-C, threads, forks, and installs that are shared, read-only or upgraded."""

import ast
import inspect
import itertools
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import dyninf
from dyninf import threads as threads_module
from dyninf._jit.cache import keyed_sources
from dyninf.threads import ThreadPool
from tests.support import checks, examples

PACKAGE = Path(dyninf.__file__).parent
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork")


def can_take_a_signal(frame, event):
    """Python looks for signals when a function starts, and when compiled code returns."""
    code = frame.f_code
    if not code.co_filename.startswith(str(PACKAGE)):
        return False
    if f"{os.sep}_jit{os.sep}" in code.co_filename:
        return event == "return" and code.co_qualname == "entry.<locals>.call"
    return event == "c_return" or (event == "call" and not code.co_flags & inspect.CO_GENERATOR)


def repeat_until_ctrl_c(chances, call, *arguments):
    """A real SIGINT, sent at that many of the package's chances to take one, must come out as KeyboardInterrupt."""

    def count(frame, event, _):
        nonlocal chances
        chances -= can_take_a_signal(frame, event)
        if not chances:
            sys.setprofile(None)
            signal.raise_signal(signal.SIGINT)

    sys.setprofile(count)
    try:
        with pytest.raises(KeyboardInterrupt):  # noqa: PT012
            while chances:
                call(*arguments)
    finally:
        sys.setprofile(None)


def check_valid(engine):
    """On another thread, which a lock left held would turn away."""
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(engine.solve).result()
    model = engine.to_model()
    assert result.energy == pytest.approx(model.energy(result.labels), abs=1e-9)
    minima = [row.min() for row in engine.beliefs()] + [engine.reparameterized(f).min() for f in engine.factors]
    assert engine.sum_of_minima == pytest.approx(sum(minima), abs=1e-6)
    assert result.bound <= dyninf.solve(model, start=result.labels).energy + 1e-9
    return result


def solve_anew(engine, rng):
    engine.set_unaries(None, rng.normal(0, 0.1, (engine.n_nodes, 2)))
    engine.solve()


def edit(engine, rng):
    nodes = rng.permutation(100)[:3]
    engine.add_to_unaries(nodes, rng.normal(0, 0.1, (3, 2)))
    engine.set_weights(nodes, rng.normal(size=3))
    engine.set_potential(nodes[0], dyninf.Table(rng.random((2, 2))))
    engine.clamp(nodes, 1)
    engine.release(None if rng.random() < 0.2 else nodes)
    engine.remove_factors(engine.add_factors([nodes], dyninf.Potts()))
    engine.solve(gap=0.5)


def branch(engine, rng):
    with engine.branch():
        edit(engine, rng)


def labellings(engine, rng):
    return rng.integers(2, size=(2, engine.n_nodes))


CHANGING = {"solve": solve_anew, "edits": edit}
KEEPING = {
    "improve": lambda engine, rng: engine.solve(improve=True, time_limit=rng.choice([0.01, 0.05])),
    "exact": lambda engine, rng: engine.solve(exact=True, time_limit=0.05),
    "astar": lambda engine, rng: dyninf.search.astar(engine, time_limit=0.05),
    "best": lambda engine, rng: list(dyninf.search.best(engine, 50, time_limit=0.05)),
    "fuse": lambda engine, rng: dyninf.fuse(engine, *labellings(engine, rng), operator="lazy", depth=3),
    "fusion.run": lambda engine, rng: dyninf.fusion.run(engine, dyninf.fusion.Uniform(), n_max=200),
    "branches": branch,
}


@pytest.mark.usefixtures("counted_clock")
@pytest.mark.parametrize("name", CHANGING | KEEPING)
def test_ctrl_c_leaves_the_engine_valid(name):
    call, rng, problem = (CHANGING | KEEPING)[name], np.random.default_rng(0), examples.spin_glass(12)
    engine = dyninf.Engine(problem.model())
    call(engine, rng)  # compiles, which is slow while calls are counted
    for chances in np.geomspace(10, 3000, 12).astype(int).tolist():
        repeat_until_ctrl_c(chances, call, engine, rng)
        result = check_valid(engine)
        if name in KEEPING:
            checks.check_labelling(problem, result)
            assert engine.n_factors == len(problem.factors)


def test_ctrl_c_on_the_way_out_of_a_branch_still_undoes_it(monkeypatch):
    engine = dyninf.Engine(dyninf.Model([[0, 1]]))

    def interrupt_once(*arguments):
        monkeypatch.undo()
        raise KeyboardInterrupt

    monkeypatch.setattr("dyninf.engine.state.undo.rollback", interrupt_once)
    with pytest.raises(KeyboardInterrupt), engine.branch():
        engine.clamp(0, 1)
    assert engine.solve().energy == 0


def test_one_engine_on_two_threads_is_refused_and_unharmed():
    engine, errors = dyninf.Engine(examples.spin_glass(8).model()), []

    def meddle(progress):
        with ThreadPoolExecutor(1) as pool:
            calls = engine.solve, engine.checkpoint, engine.beliefs, lambda: engine.clamp(0, 1)
            errors.extend(pool.submit(call).exception() for call in calls)

    engine.solve(callback=meddle)
    assert {type(error) for error in errors} == {RuntimeError}
    assert all("another thread" in str(error) for error in errors)
    check_valid(engine)


def solve_on_threads(seed=0):
    result = dyninf.solve(dyninf.grid(examples.blocks(200, 200, seed=seed), dyninf.Potts(), 0.5), threads=2, gap=1e-2)
    return result.energy, result.bound


def threads_meet():
    barrier = threading.Barrier(2, timeout=60)
    return sorted(ThreadPool.each(2, lambda thread: barrier.wait())) == [0, 1]


def test_ctrl_c_at_any_line_of_threads_leaves_no_job_running_and_no_lock_held():
    def interrupt_at(countdown):
        def trace(frame, event, argument):
            if event == "line" and frame.f_code.co_filename == threads_module.__file__ and next(countdown) == 0:
                raise KeyboardInterrupt
            return trace

        return trace

    def job(thread):
        started.append(thread)
        time.sleep(0.002 * thread)
        ended.append(thread)

    assert threads_meet()
    for line in itertools.count():
        started, ended = [], []
        sys.settrace(interrupt_at(itertools.count(line, -1)))
        try:
            ThreadPool.each(3, job)
            break
        except KeyboardInterrupt:
            assert sorted(started) == sorted(set(ended))
        finally:
            sys.settrace(None)
        assert threads_meet()
    assert line > 20
    assert sorted(ended) == [0, 1, 2]


def test_an_error_ends_the_sharing_out_of_jobs():
    done, failed = [], threading.Event()

    def job(item):
        if item == 0:
            failed.set()
            raise ZeroDivisionError
        failed.wait(60)
        time.sleep(0.01)
        done.append(item)

    with pytest.raises(ZeroDivisionError):
        ThreadPool(2).share_out(range(1000), job)
    assert len(done) < 999


def test_long_jobs_all_run_at_once_and_leave_the_shared_workers_to_their_own_pools(monkeypatch):
    monkeypatch.setattr(threads_module, "_workers", {})
    monkeypatch.setattr(threads_module, "_MOST_WORKERS", 1)
    meeting = threading.Barrier(4, timeout=60)

    def job(item):
        meeting.wait()
        met = threads_meet() if item == 3 else None
        meeting.wait()
        return met

    assert ThreadPool(4).share_out(range(4), job, threading.Event()) == [None, None, None, True]


@posix_only
def test_ctrl_c_asks_long_jobs_to_stop_and_a_second_one_exits_without_them():
    code = """
import signal, sys, threading, time
from dyninf.threads import ThreadPool
signal.signal(signal.SIGINT, signal.default_int_handler)
main, meeting, stop = threading.main_thread(), threading.Barrier(2), threading.Event()
def press_while_waiting_in(name):
    while True:
        time.sleep(0.05)
        frame = sys._current_frames()[main.ident]
        if (frame.f_code.co_name, frame.f_back.f_code.co_name) == ("wait_or_claim", name):
            return signal.pthread_kill(main.ident, signal.SIGINT)
def job(item):
    meeting.wait()
    if threading.current_thread() is not main:
        press_while_waiting_in("result")
        stop.wait()
        press_while_waiting_in("_call_off")
        threading.Event().wait()
try:
    ThreadPool(2).share_out(range(2), job, stop)
except KeyboardInterrupt:
    sys.exit(130)
"""
    assert subprocess.run([sys.executable, "-c", code], cwd=PACKAGE.parent, timeout=120, check=False).returncode == 130


def test_threads_do_each_job_once_when_no_thread_can_start(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    done = []
    monkeypatch.setattr(threads_module, "_workers", {})
    monkeypatch.setattr(threading.Thread, "start", refuse)
    ThreadPool.each(3, done.append)
    ThreadPool(3).share_out(range(3, 6), done.append, threading.Event())
    assert done == [0, 1, 2, 3, 4, 5]


def test_engines_on_threads_share_the_pool_of_threads():
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(solve_on_threads, range(3))) == list(map(solve_on_threads, range(3)))


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_fork_gets_threads_of_its_own():
    expected = solve_on_threads()
    assert threads_meet()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(threads_meet).get(timeout=120)
        assert pool.apply_async(solve_on_threads).get(timeout=120) == expected


# A tiny kernel that reads a constant from another file: whether 50 is a valid cost, and whether it was cached.
PROBE = """
import numpy as np
from dyninf.model.checks import _first_invalid
print(_first_invalid(np.array([50.0]), np.inf) < 0, bool(_first_invalid.dispatcher.stats.cache_hits))
"""


class Install:
    """A copy of the package, with a home of its own."""

    def __init__(self, root):
        self.root, self.package = root, root / "dyninf"
        shutil.copytree(PACKAGE, self.package, ignore=shutil.ignore_patterns("__pycache__"))

    def start(self, code=PROBE):
        environment = {name: value for name, value in os.environ.items() if not name.startswith(("NUMBA", "DYNINF"))}
        environment |= {"PYTHONPATH": str(self.root), "XDG_CACHE_HOME": str(self.root / "cache")}
        command = [sys.executable, "-c", code]
        return subprocess.Popen(command, cwd=self.root, env=environment, stdout=subprocess.PIPE, text=True)

    def run(self, code=PROBE):
        return self.start(code).communicate(timeout=120)[0].strip()


@pytest.fixture
def install(tmp_path):
    return Install(tmp_path)


def test_processes_that_compile_at_once_leave_a_good_cache(install):
    processes = [install.start() for _ in range(3)]
    assert [process.communicate(timeout=120)[0].split()[0] for process in processes] == ["True"] * 3
    assert install.run() == "True True"


def test_an_install_where_nothing_can_be_written_still_runs(install):
    for folder in (install.root / "cache", install.package / "__pycache__"):
        folder.touch()  # a file in the way stops root too, as permissions would not
    assert install.run() == "True False"
    assert not list(install.root.rglob("*.nbc"))
    (install.root / "cache").unlink()
    assert install.run() == "True False"
    assert list((install.root / "cache").rglob("*.nbc"))


def test_an_upgrade_runs_no_stale_kernel_even_from_a_process_that_outlives_it(install):
    upgrade = "import dyninf\nwith open('dyninf/model/limits.py', 'a') as file: file.write('MAX_COST = 10.0')"
    assert install.run(upgrade + PROBE) == "True False"
    assert install.run() == "False False"


def test_threads_work_on_a_thread_that_outlives_the_main_one(install):
    code = """
import threading
from dyninf.threads import ThreadPool
def late():
    threading.main_thread().join()
    print(ThreadPool(2).split(4, lambda thread, first, stop: stop, 1))
threading.Thread(target=late).start()
"""
    assert install.run(code) == "[2, 4]"


def test_the_cache_key_covers_every_file_that_a_kernel_reads():
    keyed, read = keyed_sources(), set()
    assert set((PACKAGE / "_jit").glob("*.py")) <= set(keyed)
    for source in keyed.values():
        tree, origins = ast.parse(source), {}
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("dyninf"):
                for alias in node.names:
                    module = sys.modules.get(f"{node.module}.{alias.name}") or __import__(node.module, fromlist=["_"])
                    origins[alias.asname or alias.name] = Path(module.__file__)
        for node in tree.body:
            marks = {getattr(mark, "id", None) for mark in getattr(node, "decorator_list", [])}
            is_constant = isinstance(node, ast.Assign) and ast.unparse(node.targets[0]).isupper()
            if marks & {"entry", "kernel", "inline"} or is_constant:
                read |= {origins[name.id] for name in ast.walk(node) if getattr(name, "id", None) in origins}
    assert PACKAGE / "tuning.py" in read
    assert read - set(keyed) == set()
