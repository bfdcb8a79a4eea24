"""--mpi on both libraries, against what the programs say of themselves."""

import os
import re
import shutil
import signal
from collections import Counter

import pytest
from otf2 import RegionRole, events

from merging import ranks
from mpi_runs import (
    FIXTURES,
    LIBRARIES,
    MPICH,
    OPEN_MPI,
    UPROBES,
    assert_matches_diaries,
    calls_of,
    diary,
    events_of,
    lines_of,
    ranks_of,
    traced_lines,
)
from probing import calls, column, entries
from recording import PRELOAD, wait_until
from traces import attributes

pytestmark = pytest.mark.usefixtures("own_runtimes")

both_libraries = pytest.mark.parametrize("library", LIBRARIES, ids=lambda library: library.name)
both_ways = pytest.mark.parametrize("way", [(), UPROBES], ids=["preload", "uprobes"])


def notices(trace):
    return trace.properties.get("NOTICES", "")


def mpi_records(trace):
    return [event for own in trace.events.values() for event in own if type(event).__name__.startswith("Mpi")]


def sent_bytes(folder, rank):
    sends = ((line.split(), count) for line, count in diary(folder, rank).items())
    return sum(int(words[3]) * count for words, count in sends if words[0] == "send")


def assert_sent_bytes_agree(tracer, trace, size):
    rows = tracer.report(trace, "--view", "mpi")
    reported = {int(row["rank"]): int(row["sent_bytes"]) for row in rows}
    assert reported == {rank: sent_bytes(tracer.folder, rank) for rank in range(size)}


def await_pids(folder, size):
    files = [folder / f"pid.{rank}" for rank in range(size)]
    wait_until(lambda: all(file.exists() and file.read_text().endswith("\n") for file in files), "the ranks")
    return [int(file.read_text()) for file in files]


def await_rounds(folder, count):
    """Of until_stopped, each of which takes 5 ms or more."""
    log = folder / "diary.0"
    wait_until(lambda: log.exists() and log.read_text().count("send") > count, "the rounds")


def pids_by_rank(trace):
    return {rank: int(re.search(r"\((\d+)\)$", group.name)[1]) for group, rank in ranks_of(trace).items()}


@both_libraries
@both_ways
def test_every_message_collective_and_communicator_is_the_programs_own(tracer, library, way):
    trace = tracer.record("--mpi", *way, "--", *library.run(4, "everything")).trace
    assert_matches_diaries(trace, tracer.folder, 4)
    assert trace.properties["MPI_UNMATCHED"] == "0"
    assert len([comm for comm in trace.definitions.comms if comm.name.startswith("MPI_Cart_sub")]) == 4
    for rank in range(4):
        kinds = Counter(type(event) for event in events_of(trace, rank))
        assert kinds[events.MpiIsend] == kinds[events.MpiIsendComplete] > 300
        assert kinds[events.MpiRequestCancelled] == 2
        assert kinds[events.MpiIrecvRequest] == kinds[events.MpiIrecv] + 2
        timed = {"MPI_File_write_at_all": 1, "MPI_File_read_at": 1, "MPI_Put": 1, "MPI_Win_fence": 2}
        assert timed.items() <= calls_of(trace, rank).items()
    assert {entry.stack[-1] for entry in entries(trace, "MPI_Alltoallw")} == {"MPI_Alltoallw"}
    assert all("main" in entry.stack for entry in entries(trace, "MPI_Alltoallw"))
    wrappers = {
        r for group in trace.definitions.groups if group.name.endswith(PRELOAD.name) for r in group.members
    }
    roles = {r.name: r.region_role for r in trace.definitions.regions if r not in wrappers}
    assert (roles["MPI_Barrier"], roles["MPI_Put"]) == (RegionRole.BARRIER, RegionRole.RMA)
    assert not [name for name in roles if name.startswith("PMPI_")]


@both_libraries
@pytest.mark.parametrize("program", ["ring", "channel"])
@both_ways
def test_fortran_and_cxx(tracer, library, program, way):
    trace = tracer.record("--mpi", *way, "--", *library.run(2, program)).trace
    assert_matches_diaries(trace, tracer.folder, 2)


@both_libraries
@both_ways
def test_threads_of_a_rank(tracer, library, way):
    trace = tracer.record("--mpi", *way, "--", *library.run(2, "rounds", "threads", 10)).trace
    assert_matches_diaries(trace, tracer.folder, 2)


def test_a_statically_linked_program(tracer):
    program = FIXTURES / "static"
    trace = tracer.record("--mpi-library", program, "--", *MPICH.run(2, program, "steady", 5)).trace
    assert_matches_diaries(trace, tracer.folder, 2)


def test_two_jobs_of_different_libraries_stay_apart(tracer):
    jobs = (" ".join(map(str, library.run(2, "rounds", "steady", 5))) for library in LIBRARIES)
    trace = tracer.record("--mpi", "--", "sh", "-c", " && ".join(jobs)).trace
    assert sorted(ranks_of(trace).values()) == [0, 0, 1, 1]
    assert trace.properties["MPI_UNMATCHED"] == "0"
    rows = tracer.report(trace, "--view", "messages")
    assert sorted((row["sender"], row["receiver"], row["messages"]) for row in rows) == [
        (sender, receiver, "5") for sender, receiver in ("01", "10", "23", "32")
    ]
    assert "ranks of 2 jobs are numbered" in tracer.run("report", trace.directory, "--view", "mpi").stdout


def test_uprobes_say_that_a_program_with_sessions_has_no_messages(tracer):
    result = tracer.record("--mpi", *UPROBES, "--", *MPICH.run(2, "session"))
    assert "in 2 of the MPI processes, calls are only timed" in result.stderr
    assert calls_of(result.trace, 1)["MPI_Barrier"] == 1


@both_ways
def test_finalize_lasts_until_it_returns(tracer, way):
    """Open MPI's jumps through a stub to the function that does the work."""
    trace = tracer.record("--mpi", *way, "--", *OPEN_MPI.run(2, "rounds", "slow_end", 50)).trace
    (row,) = (row for row in tracer.report(trace, "--view", "calls") if "MPI_Finalize" in row.values())
    assert (row["calls"], row["unfinished"]) == ("2", "0")
    assert float(row["total_s"]) >= 2 * 0.05


def test_uprobes_match_a_wildcard_without_status_only_where_one_send_fits(tracer):
    result = tracer.record("--mpi", *UPROBES, "--", *OPEN_MPI.run(3, "rounds", "wildcards"))
    received = lines_of(traced_lines(result.trace, 0), "recv")
    assert received == {"recv -1 1 256": 2, "recv 2 3 48": 1, "recv 1 2 44": 1}
    receives = [event for event in events_of(result.trace, 0) if isinstance(event, events.MpiRecv)]
    assert ["as_posted" in attributes(event) for event in receives] == [True, True, False, False]
    assert "unmatched: 2 sends and 2 receives" in result.stderr
    assert result.trace.properties["MPI_UNMATCHED"] == "4"


@both_libraries
def test_uprobes_guess_nothing_between_two_groups(tracer, library):
    trace = tracer.record("--mpi", *UPROBES, "--", *library.run(2, "rounds", "two_groups")).trace
    assert traced_lines(trace, 1) == {"send -1 5 4": 1, "recv -1 5 4": 1, "BCAST -1 0 0": 1}
    assert "6 MPI records have no peer" in notices(trace)


@both_ways
def test_filters_and_the_default_budget_drop_no_message(tracer, way):
    options = ["--mpi", *way, "--min-duration", "1ms", "-m", "64M"]
    trace = tracer.record(*options, "--", *MPICH.run(1, "rounds", "alone", 6000)).trace
    assert_matches_diaries(trace, tracer.folder, 1)


@both_ways
def test_a_profile_has_totals_and_no_records(tracer, way):
    trace = tracer.record("--mpi=profile", *way, "--", *MPICH.run(2, "rounds", "steady", 40)).trace
    assert column(trace) == {"MPI_Init_thread": 2, "MPI_Sendrecv": 80, "MPI_Finalize": 2}
    assert not mpi_records(trace)
    assert not calls_of(trace, 0)
    assert_sent_bytes_agree(tracer, trace, 2)


def test_a_long_profile_by_uprobes_has_a_bounded_number_of_totals(tracer):
    running = tracer.start("--mpi=profile", *UPROBES, "--", *OPEN_MPI.run(2, "rounds", "until_stopped"))
    await_rounds(tracer.folder, 900)
    (tracer.folder / "stop").touch()
    trace = running.finish().trace
    totals = Counter(
        attributes(event).get("region") for event in events_of(trace, 0) if isinstance(event, events.Metric)
    )
    assert 2 < max(count for region, count in totals.items() if region) <= 33
    assert column(trace)["MPI_Sendrecv"] == diary(tracer.folder, 0).total()


@both_ways
def test_a_delayed_recording_knows_older_communicators(tracer, way):
    running = tracer.start("--mpi", *way, "--delay", 3, "--", *OPEN_MPI.run(2, "rounds", "gated", 3))
    await_pids(tracer.folder, 2)
    wait_until(lambda: tracer.run("report", running.output).status == 0, "the recording")
    (tracer.folder / "go").touch()
    trace = running.finish().trace
    for rank in range(2):
        assert traced_lines(trace, rank) == diary(tracer.folder, rank) + Counter({"comm MPI_Comm_dup 0 1": 2})


@both_ways
def test_a_size_limit_leaves_totals_and_no_half_message(tracer, way):
    trace = tracer.record(
        "--mpi", *way, "--max-size", "300K", "--", *MPICH.run(1, "rounds", "alone", 10000)
    ).trace
    assert not mpi_records(trace)
    assert "messages and collectives are only totals" in notices(trace)
    assert column(trace)["MPI_Sendrecv"] == 10000
    assert_sent_bytes_agree(tracer, trace, 1)
    (row,) = tracer.report(trace, "--view", "messages")
    sends = sum(count for line, count in diary(tracer.folder, 0).items() if line.startswith("send "))
    assert (int(row["messages"]), int(row["bytes"])) == (sends, sent_bytes(tracer.folder, 0))


@both_ways
def test_a_window_keeps_the_ranks(tracer, way):
    running = tracer.start(
        "--mpi", *way, "--flight-recorder", "0.5", "--", *OPEN_MPI.run(2, "rounds", "until_stopped")
    )
    await_rounds(tracer.folder, 150)
    (tracer.folder / "stop").touch()
    trace = running.finish().trace
    assert sorted(ranks_of(trace).values()) == [0, 1]
    assert not calls(trace, "MPI_Init_thread")


@both_ways
def test_polls_are_folded_and_counted(tracer, way):
    result = tracer.record("--mpi", *way, "--max-overhead", 100, "--", *MPICH.run(1, "rounds", "polls", 50))
    facts = result.facts["polls"]
    assert column(result.trace)["MPI_Test"] == facts["tests"]
    assert facts["messages"] <= calls_of(result.trace, 0)["MPI_Test"] < facts["tests"] / 4
    assert result.trace.properties["MPI_UNMATCHED"] == "0"


@both_libraries
def test_the_budget_detaches_polls_and_says_what_is_unmatched(tracer, library):
    result = tracer.record("--mpi", *UPROBES, "--", *library.run(1, "rounds", "polls", 2000))
    messages = result.facts["polls"]["messages"]
    assert re.search(r"detached .*: MPI_Test at [\d.]+ s\. ", notices(result.trace))
    assert calls_of(result.trace, 0)["MPI_Send"] == messages
    assert f"unmatched: {messages} sends and {messages} receives" in result.stderr


def test_a_budget_that_was_asked_for_detaches_all_messages_at_once(tracer):
    options = ["--mpi", *UPROBES, "--max-overhead", 0.1, "--no-call-stacks"]
    result = tracer.record(*options, "--", *MPICH.run(1, "rounds", "alone", 200_000))
    assert re.search(r"detached .*: MPI_Sendrecv at .* and 1\d\d more", notices(result.trace))
    assert 0 < column(result.trace)["MPI_Sendrecv"] < 200_000


@pytest.mark.parametrize("library", [OPEN_MPI, MPICH], ids=lambda each: each.name)
def test_attaching_to_a_running_job(tracer, library):
    job = tracer.spawn(library.run(2, "rounds", "gated", 10))
    pids = await_pids(tracer.folder, 2)
    running = tracer.attach("--mpi", "-p", job.pid)
    (tracer.folder / "go").touch()
    trace = running.finish().trace
    assert pids_by_rank(trace) == dict(enumerate(pids))
    for rank in range(2):
        traced, written = traced_lines(trace, rank), diary(tracer.folder, rank)
        assert written - traced == {f"send {1 - rank} 11 20": 1, f"recv {1 - rank} 11 20": 1}
        assert traced - written == {"send -1 11 20": 1, "recv -1 11 256": 1, "comm MPI_Comm_dup 0 1": 1}
    assert "4 MPI records have no peer" in notices(trace)


def test_starting_an_older_request_invents_no_message(tracer):
    job = tracer.spawn(OPEN_MPI.run(2, "rounds", "old_requests"))
    await_pids(tracer.folder, 2)
    running = tracer.attach("--mpi", "-p", job.pid)
    (tracer.folder / "go").touch()
    trace = running.finish().trace
    assert not traced_lines(trace, 0)
    assert "4 starts of persistent MPI requests have no message" in notices(trace)
    assert "only timed" not in notices(trace)


def test_attaching_to_one_rank_that_hangs(tracer):
    job = tracer.spawn(OPEN_MPI.run(2, "rounds", "hangs"))
    pids = await_pids(tracer.folder, 2)
    result = tracer.record("--mpi", "-d", 0.3, "-p", pids[1])
    job.terminate()
    job.wait()
    assert pids_by_rank(result.trace) == {1: pids[1]}
    assert "MPI: 1 of 2 ranks" in result.stderr


@pytest.mark.parametrize("mode", ["trace", "profile"])
@both_ways
def test_a_deadlock_shows_its_calls(tracer, mode, way):
    running = tracer.start(f"--mpi={mode}", *way, "--", *OPEN_MPI.run(2, "rounds", "hangs"))
    pids = await_pids(tracer.folder, 2)

    def cpu_ticks(pid):
        with open(f"/proc/{pid}/stat") as stat:
            return sum(map(int, stat.read().rpartition(")")[2].split()[11:13]))

    before = [cpu_ticks(pid) for pid in pids]
    wait_until(lambda: all(cpu_ticks(p) > b + 5 for p, b in zip(pids, before, strict=True)), "both to spin")
    os.kill(pids[0], signal.SIGKILL)
    trace = running.finish(128 + signal.SIGKILL).trace
    for name in ("MPI_Recv", "MPI_Barrier"):
        assert [call.attributes.get("unfinished") for call in calls(trace, name)] == [1]


def test_a_library_that_is_loaded_late(tracer):
    command = OPEN_MPI.run(2, FIXTURES / "loader", OPEN_MPI.folder / "rounds.so", "until_stopped")
    running = tracer.start("--mpi-library", MPICH.path, *UPROBES, "--", *command)

    def has_messages():
        done = tracer.run("report", running.output, "--view", "messages", "--format", "csv")
        return done.status == 0 and len(done.stdout.splitlines()) > 2

    wait_until(has_messages, "the probes")
    (tracer.folder / "stop").touch()
    trace = running.finish().trace
    assert re.search(rf"{OPEN_MPI.path} was unprobed in process \d+ for its first [\d.]+ ms", notices(trace))
    for rank in range(2):
        sends = list(lines_of(traced_lines(trace, rank), "send"))
        written = list(lines_of(diary(tracer.folder, rank), "send"))
        assert sends
        assert sends == written[-len(sends) :]


@both_ways
def test_an_unknown_library_is_timed_and_nothing_is_guessed(tracer, way):
    rank = {"PMI_RANK": "1", "PMI_SIZE": "300"}
    trace = tracer.record("--mpi", *way, "--", FIXTURES / "foreign/program", env=rank).trace
    assert ("libmpi.so is an unknown MPI library" if way else "the library is unknown") in notices(trace)
    assert calls_of(trace, 1) == {"MPI_Init": 1, "MPI_Send": 17}
    world = ranks(trace)
    assert Counter(location.name for location in world) == {"[other ranks]": 299, world[1].name: 1}
    assert sum(location.group.name != "[metrics]" for location in trace.definitions.locations) == 2
    assert len({file.stat().st_ino for file in (trace.directory / "traces").iterdir()}) < 20
    assert not mpi_records(trace)


@both_ways
def test_a_program_without_mpi_gets_a_notice(tracer, tmp_path, way):
    shutil.copy(FIXTURES / "foreign/libmpi.so", tmp_path)
    result = tracer.record("--mpi-library", f" {tmp_path} ", *way, "--", "true")
    assert "no recorded process mapped an MPI library" in result.stderr


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--mpi=totals", "profile"),
        ("--mpi-library=/nowhere/libmpi.so", "No such file"),
        ("--mpi-library=.", "the folder has no MPI library"),
        ("--mpi-library=/etc/passwd", "cannot probe /etc/passwd"),
    ],
)
def test_refusals_name_their_cause(tracer, option, cause):
    result = tracer.run(option, "--", "touch", "ran")
    assert result.status != 0
    assert cause in result.stderr
    assert not (tracer.folder / "ran").exists()
