"""Probes in a process that outlives its main thread, which is what the kernel knows a process by."""

from pathlib import Path

import pytest

import openmp_checks
from guests import Scenario
from mpi_runs import OPEN_MPI
from probing import (
    FIXTURES,
    PROBED_FUNCTIONS,
    ROOMY_RINGS,
    await_notice,
    check_markers,
    check_probed,
    column,
    patched_kib,
    private_copy,
)
from recording import WORKLOADS, parse_facts, wait_until
from test_mpi import await_pids

pytestmark = pytest.mark.usefixtures("own_runtimes")

# The program's main() runs on a second thread, and its main thread exits once the file `leave` exists.
PRELOAD = f"LD_PRELOAD={FIXTURES / 'main_exits.so'}"
GAP = "after its main thread had exited"
WHOLE = ("--no-filter", "--no-instruction-sampling")

at_either_time = pytest.mark.parametrize("when", ["before", "during"])


def end_main_threads(tracer, pids):
    (tracer.folder / "leave").touch()
    for pid in pids:
        wait_until(lambda pid=pid: "zombie" in Path(f"/proc/{pid}/status").read_text(), "the main thread")


def attach(tracer, when, pids, *options):
    if when == "before":
        end_main_threads(tracer, pids)
    recording = tracer.attach("-v", *WHOLE, *options)
    end_main_threads(tracer, pids)
    return recording


def outliving(tracer, program, *arguments):
    return tracer.workload("/usr/bin/env", PRELOAD, program, *arguments)


@at_either_time
def test_functions_are_probed_and_no_other_process_pays(tracer, when):
    program = private_copy(tracer, WORKLOADS / "probed")
    other = tracer.workload(program)
    workload = outliving(tracer, program, 1)
    options = [f"--uprobe={program}:{glob}" for glob in PROBED_FUNCTIONS]
    recording = attach(tracer, when, [workload.pid], *ROOMY_RINGS, *options, "-p", workload.pid)
    assert patched_kib(workload.pid, program) > 0
    assert patched_kib(other.pid, program) == 0
    workload.go()
    facts = workload.facts()
    check_probed(recording.finish().trace, facts)


@at_either_time
def test_markers_raise_their_semaphores(tracer, when):
    program = private_copy(tracer, WORKLOADS / "markers")
    workload = outliving(tracer, program)
    recording = attach(tracer, when, [workload.pid], f"--usdt={program}:shop:*", "-p", workload.pid)
    workload.go()
    result = recording.finish()
    assert [len(result.trace.threads[-1].calls(name)) for name in ("shop:guarded", "shop:closed")] == [25, 1]
    assert GAP not in result.stderr


@at_either_time
def test_openmp(tracer, when, monkeypatch):
    monkeypatch.setenv("OMP_WAIT_POLICY", "passive")
    workload = outliving(tracer, openmp_checks.FIXTURES / "gnu/teams", "shapes", 2)
    recording = attach(tracer, when, [workload.pid], "--openmp", "-p", workload.pid)
    workload.go()
    openmp_checks.assert_shapes(recording.finish().trace, "gnu", 2)


@at_either_time
def test_mpi(tracer, when):
    job = tracer.spawn(OPEN_MPI.run(2, "/usr/bin/env", PRELOAD, OPEN_MPI.folder / "rounds", "gated", 10))
    recording = attach(tracer, when, await_pids(tracer.folder, 2), "--mpi", "-p", job.pid)
    (tracer.folder / "go").touch()
    result = recording.finish()
    assert column(result.trace)["MPI_Sendrecv"] == 2 * 12
    assert "MPI: 2 of 2 ranks" in result.stderr


def test_a_command_keeps_its_probes_when_a_child_loses_its_own(tracer):
    """The kernel then takes the breakpoints out of each process that no probe claims."""
    (tracer.folder / "leave").touch()
    script = (
        "import os, time\n"
        "for _ in range(3):\n"
        "    time.sleep(0.3)\n"
        "    os.spawnlp(os.P_WAIT, 'sleep', 'sleep', '0.1')\n"
        "time.sleep(0.5)\n"
        "for _ in range(37):\n"
        "    os.getpgid(0)\n"
    )
    command = ["env", PRELOAD, "/usr/bin/python3", "-c", script]
    result = tracer.record("-v", *WHOLE, "--uprobe=libc:getpgid", "--", *command)
    assert sum(column(result.trace).values()) == 37


def test_a_command_misses_nothing_when_a_second_thread_calls_exec(tracer):
    program = private_copy(tracer, WORKLOADS / "markers")
    result = tracer.record(*WHOLE, f"--usdt={program}:shop:*", "--", WORKLOADS / "thread_exec", program)
    check_markers(result.trace)
    assert "unprobed" not in result.stderr


def test_a_second_thread_that_calls_exec_is_followed(tracer):
    program = private_copy(tracer, WORKLOADS / "markers")
    script = 'echo ready; read go; exec "$0" "$1"'
    workload = tracer.workload("/bin/sh", "-c", script, WORKLOADS / "thread_exec", program)
    recording = tracer.attach(*WHOLE, f"--usdt={program}:shop:*", "-p", workload.pid)
    print(file=workload.stdin, flush=True)
    await_notice(recording, GAP)
    workload.go()
    check_markers(recording.finish().trace)


OPTIONS = " ".join(f"--uprobe 'probed:{glob}'" for glob in ("leaf", "branch", "nap"))
IN_GUEST = Scenario(
    f"""
    cp $WORKLOADS/{{probed,markers}} .
    quick='{" ".join(WHOLE)}'
    end_main_thread() {{
        touch leave
        until grep -q zombie /proc/$workload/status; do sleep 0.1; done
    }}
    # Without multi links, the probes are set anew.
    await_probes() {{
        ! grep -qs uprobe_multi /proc/$recorder/fdinfo/* || return 0
        until "$TRACER" report $1 --view calls 2>&1 | grep -q '{GAP}'; do sleep 0.5; done
    }}

    gated functions env {PRELOAD} ./probed 4
    attach during $quick {OPTIONS} -p $workload
    end_main_thread
    await_probes during
    go functions
    finish during

    gated marking env {PRELOAD} ./markers
    end_main_thread
    attach before $quick --usdt 'markers:shop:*' -p $workload
    go marking
    finish before

    record exec $quick --usdt './markers:shop:*' -- $WORKLOADS/thread_exec ./markers
    rm probed markers
    """,
    slow=True,
)


@IN_GUEST
def test_a_main_thread_that_exits_on_older_kernels(guest):
    facts = parse_facts(guest.text("functions.out"))
    assert column(guest.trace("during")) == {
        name: facts["parent"][name] + facts["child"][name] for name in ("leaf", "branch", "nap")
    }
    assert (GAP in guest.result("during").stderr) == (guest.kernel == "6.1")


@IN_GUEST
@pytest.mark.parametrize("name", ["before", "exec"])
def test_a_main_thread_that_is_gone_on_older_kernels(guest, name):
    assert column(guest.trace(name)) == {"shop:order__placed": 25, "shop:guarded": 25, "shop:closed": 1}
