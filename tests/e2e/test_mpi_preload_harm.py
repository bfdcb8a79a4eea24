"""The preload library leaves a job as it is, however it or the recorder ends and however fast it calls."""

import os
import re
import signal
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from otf2 import events

from mpi_matrix import MPICH_4, OPEN_MPI_4, both_families, call_counts, notices
from mpi_runs import FIXTURES, events_of
from recording import PATIENCE_S, PRELOAD, parse_facts, wait_until
from traces import attributes
from unprivileged import needs_plain_events

pytestmark = needs_plain_events


def await_line(file):
    wait_until(lambda: file.exists() and file.read_text().endswith("\n"), file.name)
    return int(file.read_text())


def run_bare(user, command, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    process = user.spawn(command, **pipes, **options)
    stdout, stderr = process.communicate(timeout=PATIENCE_S)
    return process.returncode, stdout, stderr


def unfinished(trace, rank):
    leaves = (e for e in events_of(trace, rank) if isinstance(e, events.CallingContextLeave))
    return [
        (
            leave.calling_context.region.name,
            given["peer"],
            given["tag"],
            given["communicator"].name.split()[0],
        )
        for leave in leaves
        if (given := attributes(leave)).get("unfinished")
    ]


def assert_stranded(trace, last_call):
    for rank in range(2):
        assert call_counts(trace, rank)["MPI_Sendrecv_replace"] == 7
    assert unfinished(trace, 0) == [("MPI_Ssend", 1, 77, "MPI_Comm_dup")]
    assert unfinished(trace, 1) == ([(last_call, 0, 88, "MPI_Comm_dup")] if last_call else [])


@both_families
def test_results_status_threads_and_signals_are_as_without_us(user, library):
    command = library.run(user, 1, "fates", "looks_around", 1000)
    status, stdout, _ = run_bare(user, command)
    facts = parse_facts(stdout)
    assert (status, facts["rings"]) == (42, {"count": 0})
    (user.folder / "sum.0").unlink()
    result = user.record("--mpi", "--", *command, status=42)
    assert result.facts == facts | {"rings": {"count": 1}}
    assert await_line(user.folder / "sum.0") == sum(range(1000))


@pytest.mark.parametrize("recorder", ["none", "elsewhere"])
def test_without_a_recorder_the_library_does_nothing(user, recorder):
    """A launcher passes the recorder's variables on to other nodes."""
    variables = {"LD_PRELOAD": str(user.copy(PRELOAD))}
    if recorder == "elsewhere":
        value = user.record("--mpi", "--", "printenv", "BPFTRACE_OTF2_PRELOAD").stdout.strip()
        variables["BPFTRACE_OTF2_PRELOAD"] = value
    command = MPICH_4.run(user, 1, "fates", "looks_around", 1000)
    assert run_bare(user, command, env=variables) == run_bare(user, command)


@pytest.mark.parametrize(("fate", "last_call"), [("crashes", "MPI_Send"), ("is_killed", None)])
@both_families
def test_a_rank_that_dies_has_its_calls(user, library, fate, last_call):
    command = library.run(user, 2, "fates", fate)
    status, _, _ = run_bare(user, command)
    assert status != 0
    assert_stranded(user.record("--mpi", "--", *command, status=status).trace, last_call)


@pytest.mark.parametrize("mode", ["trace", "profile"])
def test_a_deadlock_shows_what_each_rank_waits_for(user, mode):
    running = user.start(f"--mpi={mode}", "--", *OPEN_MPI_4.run(user, 2, "fates", "hangs"))
    pid = await_line(user.folder / "pid.1")

    def cpu_ticks():
        return sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]))

    before = cpu_ticks()
    wait_until(lambda: cpu_ticks() > before + 3, "the rank to spin")
    os.kill(pid, signal.SIGTERM)
    assert_stranded(running.finish(128 + signal.SIGTERM).trace, "MPI_Recv")


@pytest.mark.parametrize("options", [[], ["--no-filter"]], ids=["default", "no-filter"])
def test_the_job_runs_on_when_the_recorder_is_killed(user, options):
    """With more calls than a ring holds."""
    job = MPICH_4.run(user, 2, "fates", "floods_later", 1_000_000)
    running = user.start("--mpi", *options, "--", "sh", "-c", '"$@"; echo $? >status', "sh", *job)
    for rank in range(2):
        await_line(user.folder / f"pid.{rank}")
    running.process.kill()
    (user.folder / "go").touch()
    assert await_line(user.folder / "status") == 0
    for rank in range(2):
        assert await_line(user.folder / f"sum.{rank}") == sum(range(1_000_000))


def test_a_static_program_gets_a_notice(user):
    result = user.record("--mpi", "--", *MPICH_4.launch(2, user.copy(FIXTURES / "static"), "steady", 5))
    for text in (result.stderr, notices(result.trace)):
        assert "statically linked" in text and "--instrument uprobes" in text


def test_a_rank_that_drops_the_library_gets_a_notice(user):
    program = MPICH_4.program(user, "c")
    command = MPICH_4.launch(1, *program, ":", "-n", 1, "env", "-u", "LD_PRELOAD", *program)
    assert "MPI calls are missing: 1 process, such as 'c'" in user.record("--mpi", "--", *command).stderr


def flood(user, rounds, *options):
    """(archive, summary, counts for MPI_Sendrecv), by otf2-print: the Python reader would take minutes."""
    running = user.start(*options, "--", *MPICH_4.run(user, 1, "fates", "floods", rounds))
    result = running.wait()
    assert result.status == 0, result.stderr
    assert await_line(user.folder / "sum.0") == sum(range(rounds))
    found = Counter()
    command = ["otf2-print", running.output / "traces.otf2"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as printer:
        for line in printer.stdout:
            if line.startswith(("MPI_SEND ", "MPI_RECV ")):
                found[line[:8]] += line.endswith("Tag: 5, Length: 12\n")
            elif line.startswith("CALLING_CONTEXT_ENTER"):
                found["kept"] += '"MPI_Sendrecv' in line
            elif line.startswith("METRIC") and "filtered::" in line:
                values = [int(value) for value in re.findall(r"; UINT64; (\d+)\)", line)]
                details = next(printer.stdout)
                if '"MPI_Sendrecv"' in details and "filtered::calls" in line:
                    found["counted"] += values[0]
                elif '"MPI_Sendrecv"' in details and "filtered::messages" in line:
                    side = "sends" if '"send"' in details else "receives"
                    found[f"totals of {side}"] += 1
                    found.update({side: values[0], "bytes sent": values[1], "bytes received": values[2]})
    assert printer.returncode == 0
    assert found["kept"] + found["counted"] == rounds
    assert found["MPI_SEND"] + found["sends"] == found["MPI_RECV"] + found["receives"] == rounds
    assert (found["bytes sent"], found["bytes received"]) == (12 * found["sends"], 12 * found["receives"])
    return running.output, result.stderr, found


def test_millions_of_calls_turn_to_exact_totals(user):
    _, stderr, found = flood(user, 3_000_000, "--mpi")
    assert 0 < found["kept"] < found["counted"]
    assert "exact totals" in stderr and "unmatched" not in stderr


def test_no_filter_keeps_every_call(user):
    """Each round is three records, and a rank may save up 500,000."""
    _, stderr, found = flood(user, 300_000, "--mpi", "--no-filter")
    assert found["kept"] == 300_000
    assert "exact totals" not in stderr


def test_a_profile_has_a_constant_size(user):
    """It has totals for at most 33 stretches of time, however long it is."""
    options = ["--mpi=profile", "--no-instruction-sampling", "--no-process-recording"]
    archive, _, found = flood(user, 10_000_000, *options)
    assert found["counted"] == 10_000_000
    assert found["totals of sends"] <= 33
    assert sum(file.stat().st_size for file in archive.glob("traces/*.evt")) < 128 * 1024
