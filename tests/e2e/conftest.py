import contextlib
import fcntl
import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite(
    "call_checks", "expectations", "mpi_matrix", "mpi_runs", "recording", "stack_checks", "traces"
)

from guests import KERNELS, Guests  # noqa: E402
from recording import BUILD, PRELOAD, PROGRAM, WORKLOADS, Tracer  # noqa: E402
from terminals import Terminal  # noqa: E402
from unprivileged import user_tracer  # noqa: E402


def pytest_configure():
    # `&` and nohup have these ignored, which every child would inherit. A handler ends at exec.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


def open_tracer(factory):
    if os.geteuid() != 0:
        pytest.fail("recording needs root: run `sudo scripts/test`", pytrace=False)
    tracer = Tracer(factory.mktemp("work"), factory.mktemp("logs"))
    yield tracer
    tracer.close()


@pytest.fixture
def tracer(tmp_path_factory):
    yield from open_tracer(tmp_path_factory)


@pytest.fixture
def user():
    """A tracer without privileges."""
    with user_tracer() as tracer:
        yield tracer


@pytest.fixture(scope="module")
def module_tracer(tmp_path_factory):
    """For a recording that several tests look at."""
    yield from open_tracer(tmp_path_factory)


@pytest.fixture(scope="module")
def own_runtimes():
    """For tests that probe the fixtures' MPI and OpenMP libraries, one test file at a time."""
    with (BUILD / "runtimes.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@pytest.fixture
def terminal():
    with contextlib.closing(Terminal()) as opened:
        yield opened


@pytest.fixture
def public_folder():
    """A folder that any user can reach and write to, with the tracer, its library and a workload."""
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o777)
        for program in (PROGRAM, PRELOAD, WORKLOADS / "split"):
            os.chmod(shutil.copy(program, name), 0o755)
        yield Path(name)


@pytest.fixture(scope="session")
def guests(request, tmp_path_factory):
    wanted = [
        (item.callspec.params["guest"], marker.args[0])
        for item in request.session.items
        if (marker := item.get_closest_marker("guest"))
    ]
    return Guests(wanted, lambda: tmp_path_factory.mktemp("guest"))


@pytest.fixture(params=KERNELS)
def guest(request, guests):
    """The Outcome of the test's Scenario, once per kernel."""
    return guests.outcome(request.param, request.node.get_closest_marker("guest").args[0])
