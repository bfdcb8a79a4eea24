"""--mpi without privileges, on every library and in every binding, against what the programs know."""

import pytest
from otf2 import events

import contract
from call_checks import calls
from mpi_matrix import (
    BUILT,
    OPEN_MPI_4,
    assert_exchange,
    both_families,
    call_counts,
    every_library,
    notices,
)
from mpi_runs import FIXTURES, events_of, ranks_of
from recording import PROGRAM
from traces import the
from unprivileged import needs_plain_events

pytestmark = needs_plain_events


@pytest.mark.parametrize("binding", ["c", "cxx", "mpif_h", "use_mpi", "use_mpi_f08", "mpi4py"])
@every_library
def test_calls_messages_and_a_wait_are_the_programs_own(user, library, binding):
    result = user.record("--mpi", "--", *library.run(user, 2, binding))
    assert_exchange(result, init="Init_thread" if binding == "mpi4py" else "Init")
    assert "MPI" not in notices(result.trace)

    waits = user.report(result.trace, "--view", "waits")
    wait = the(row for row in waits if row["function"] in ("MPI_Recv", "MPI_Recv_c"))
    assert (wait["kind"], wait["rank"], wait["late_rank"], wait["waits"]) == ("late sender", "0", "1", "1")
    planted_ns = result.facts["rank1"]["entered"] - result.facts["rank0"]["entered"]
    assert float(wait["wait_s"]) == pytest.approx(planted_ns / 1e9, abs=0.02)
    if binding != "mpi4py":
        assert "main" in the(calls(result.trace, "MPI_Recv")).stack


def test_an_exception_that_leaves_a_call_hides_no_later_one(user):
    assert_exchange(user.record("--mpi", "--", *OPEN_MPI_4.run(user, 2, "cxx", "throws")), Ssend=1)


@pytest.mark.parametrize(
    "script",
    ['"$@"; exit $?', 'exec env OTHER=1 "$@"', 'exec nice setsid -w "$@"'],
    ids=["fork", "env", "chain"],
)
@both_families
def test_ranks_that_a_script_starts(user, library, script):
    command = library.launch(2, "sh", "-c", script, "sh", *library.program(user, "c"))
    assert_exchange(user.record("--mpi", "--", *command))


@pytest.mark.parametrize("way", ["environment", "launcher", "script", "env", "posix_spawn", "execl"])
@both_families
def test_a_users_own_tool_keeps_working(user, library, way):
    """All ways but the first overwrite the recorder's LD_PRELOAD."""
    tool = user.copy(BUILT / library.programs / "tool.so")
    spawn = f"os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ | {{'LD_PRELOAD': '{tool}'}})"
    before = {
        "environment": [],
        "launcher": ["-x", f"LD_PRELOAD={tool}"] if library is OPEN_MPI_4 else ["-env", "LD_PRELOAD", tool],
        "script": ["bash", "-c", f'export LD_PRELOAD={tool}; "$@"; exit $?', "bash"],
        "env": ["env", f"LD_PRELOAD={tool}"],
        "execl": ["perl", "-e", f'$ENV{{LD_PRELOAD}} = "{tool}"; exec "exec $ARGV[0];"'],
        "posix_spawn": ["/usr/bin/python3", "-c", f"import os, sys; {spawn}; os.wait()"],
    }[way]
    command = library.launch(2, *before, *library.program(user, "c"))
    result = user.record("--mpi", "--", *command, env={"LD_PRELOAD": str(tool)} if not before else None)
    assert result.facts["tool0"] == result.facts["tool1"] == {"calls": 5}
    assert_exchange(result)


def test_a_recorder_for_each_rank(user):
    """As under srun."""
    recorder = [user.copy(PROGRAM), "--mpi", "-o", "parts", "--"]
    command = OPEN_MPI_4.launch(2, *recorder, *OPEN_MPI_4.program(user, "c"))
    result = user.run(*command[1:], program=command[0])
    assert result.status == 0, result.stderr
    merged = user.run("merge", "-o", "job", "parts")
    assert merged.status == 0, merged.stderr
    result.trace = contract.load(user.folder / "job")
    assert_exchange(result)


def test_an_unknown_abi_gets_timed_calls_and_a_notice(user):
    user.copy(FIXTURES / "foreign/libmpi.so")
    result = user.record(
        "--mpi", "--", user.copy(FIXTURES / "foreign/program"), env={"PMI_RANK": "0", "PMI_SIZE": "1"}
    )
    assert call_counts(result.trace, 0) == {"MPI_Init": 1, "MPI_Send": 17}
    assert all(call.duration_s >= 100e-6 for call in calls(result.trace, "MPI_Send"))
    assert not [event for event in events_of(result.trace, 0) if isinstance(event, events.MpiSend)]
    assert "only timed" in notices(result.trace) and "only timed" in result.stderr


@every_library
def test_ranks_are_known_without_mpi(user, library):
    trace = user.record("--", *library.run(user, 2, "c")).trace
    assert sorted((rank, group.name.split()[0]) for group, rank in ranks_of(trace).items()) == [
        (0, "c"),
        (1, "c"),
    ]
    assert not call_counts(trace, 0)
