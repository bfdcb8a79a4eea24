"""A real MPI job on three hosts made of namespaces: recorded, merged and exported."""

import contextlib
import fcntl
import json
import os
import shutil
import signal
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from otf2 import events

from launchers import AGENT, HOSTS, launch, open_mpi
from merging import flights, host_of, host_properties, load_partial, merge, ranks
from mpi_runs import FIXTURES, OPEN_MPI, assert_matches_diaries, diary, events_of, traced_lines
from node_archives import MS, SECOND
from puppets import wait_for_checkpoints
from recording import PATIENCE_S, PROGRAM, wait_until
from traces import attributes, chain, the

pytestmark = pytest.mark.usefixtures("own_runtimes")
ROUNDS, SIZE = 40, 6
MESSAGES = 3 * ROUNDS * SIZE
JOB = ("-o", "job", "--mpi", "--", OPEN_MPI.folder / "halo", ROUNDS)
# The date's error, and the rate's in ppm.
WRONG_CLOCKS = {"beta": (-7200 * SECOND, 500), "gamma": (900 * MS, -200)}


def falsify_clock(folder, skew, ppm):
    """The hosts share a kernel, and so its true clock. This rewrites the record of the clock's properties."""
    data = bytearray((folder / "traces.def").read_bytes())
    at = data.index(b"\x04" + SECOND.to_bytes(4, "little"))
    data[at + 1 : at + 5] = round(SECOND / (1 + ppm / 1e6)).to_bytes(4, "little")
    for _ in ("resolution", "offset", "length"):
        at += 1 + data[at]
    data[at + 1 : at + 9] = (int.from_bytes(data[at + 1 : at + 9], "little") + skew).to_bytes(8, "little")
    (folder / "traces.def").write_bytes(data)


def sends(lines):
    return Counter({line: count for line, count in lines.items() if line.startswith("send")})


@pytest.fixture(scope="module")
def job(module_tracer):
    result = launch(module_tracer, open_mpi(HOSTS, 2), *JOB)
    assert result.status == 0, result.stderr
    skewed = shutil.copytree(module_tracer.folder / "job", module_tracer.folder / "skewed", symlinks=True)
    for host, (skew, ppm) in WRONG_CLOCKS.items():
        falsify_clock(skewed / host, skew, ppm)
    return skewed


@pytest.fixture(scope="module")
def whole(module_tracer, job):
    return merge(module_tracer, job)


def test_no_message_arrives_before_it_was_sent(whole, job):
    trace = whole.trace
    assert [host_of(rank).name for rank in ranks(trace)] == [host for host in HOSTS for _ in range(2)]
    for rank in range(SIZE):
        assert sends(traced_lines(trace, rank)) == sends(diary(job.parent, rank))
    assert len(flights(trace)) >= MESSAGES + ROUNDS
    assert min(flights(trace)) >= 0
    assert "now 0 do" in whole.stderr
    offsets = host_properties(trace, "clock_offset_ns")
    for host, (skew, _) in WRONG_CLOCKS.items():
        assert offsets[host] == pytest.approx(-skew, rel=0.5)


def test_merged_parts_merge(tracer, job):
    part = merge(tracer, job / "beta", job / "gamma", output="part", load=load_partial)
    assert "these have no events: 0-1." in part.stderr
    trace = merge(tracer, "part", job / "alpha").trace
    assert len(flights(trace)) >= MESSAGES + ROUNDS
    assert min(flights(trace)) >= 0
    assert "NOTICES" not in trace.properties


def test_a_launcher_merges_as_a_tree(tracer, job):
    result = launch(tracer, open_mpi(HOSTS, 1), "merge", "-o", "merged", job)
    assert (result.status, "of 3 hosts" in result.stderr) == (0, True), result.stderr
    times = flights(load_partial(tracer.folder / "merged"))
    assert len(times) >= MESSAGES + ROUNDS and min(times) >= 0


def test_every_export_has_every_message(tracer, whole):
    def export(kind, output):
        result = tracer.run("export", whole.trace.directory, "--format", kind, "-o", output)
        assert (result.status, result.stderr) == (0, "")
        return tracer.folder / output

    exported = json.loads(export("chrome", "job.json").read_text())["traceEvents"]
    starts, ends = ({e["id"]: e["ts"] for e in exported if e["ph"] == phase} for phase in "sf")
    assert len(starts) == MESSAGES and all(starts[key] <= ends[key] for key in starts)
    lines = export("paraver", "job.prv").read_text().splitlines()
    assert sum(line.startswith("3:") for line in lines) == MESSAGES
    assert len(flights(load_partial(export("otf2-regions", "plain")))) == MESSAGES


def record_each_rank(tracer, size, option, program, *arguments):
    """One archive for each rank, as without privileges, and their merged one."""
    recorder = [PROGRAM, "-o", "rank{ENV=OMPI_COMM_WORLD_RANK}", *option, "--"]
    job = tracer.spawn([*OPEN_MPI.launcher, "-n", size, *recorder, OPEN_MPI.folder / program, *arguments])
    assert job.wait(PATIENCE_S) == 0
    parts = [tracer.folder / f"rank{rank}" for rank in range(size)]
    result = merge(tracer, *parts)
    assert "does not copy" not in result.stderr
    return [load_partial(part) for part in parts], result.trace


def test_windows_and_files_are_carried_whole(tracer):
    parts, trace = record_each_rank(tracer, 4, ["--mpi"], "everything")
    assert_matches_diaries(trace, tracer.folder, 4)
    window = the(trace.definitions.rma_wins)
    assert window.comm.group.members == ranks(trace)
    for rank, part in enumerate(parts):
        own = events_of(trace, rank)
        assert Counter(map(type, own)) == Counter(map(type, events_of(part, rank)))
        put = the(event for event in own if isinstance(event, events.RmaPut))
        assert (put.win, put.remote, put.bytes) == (window, (rank + 1) % 4, 8)
        written, read = (event for event in own if isinstance(event, events.IoOperationComplete))
        assert (written.bytes_result, written.handle) == (80, read.handle)
        assert written.handle.comm.group.members == ranks(trace)


def test_an_intercommunicator_gets_both_its_groups(tracer):
    _, trace = record_each_rank(tracer, 2, ["--mpi"], "rounds", "two_groups")
    for rank in range(2):
        comm = the(e for e in events_of(trace, rank) if isinstance(e, events.MpiSend)).communicator
        assert [*comm.groupA.members, *comm.groupB.members] == list(ranks(trace))


def test_totals_keep_their_call_sites_and_communicators(tracer):
    _, trace = record_each_rank(tracer, 2, ["--mpi=profile"], "rounds", "steady", 7)
    for rank in range(2):
        totals = [e for e in events_of(trace, rank) if attributes(e).get("operation") == "send"]
        assert sum(total.values[0] for total in totals) == 7
        for total in map(attributes, totals):
            assert (total["communicator"].name, total["peer"]) == ("MPI_COMM_WORLD", 1 - rank)
            assert total["context"].region.name == "MPI_Sendrecv"
            assert "main" in [context.region.name for context in chain(total["context"])]


def test_ranks_are_known_without_mpi(tracer):
    _, trace = record_each_rank(tracer, 2, [], "rounds", "steady", 7)
    assert [location.name.split()[0] for location in ranks(trace)] == ["rounds", "rounds"]
    assert "NOTICES" not in trace.properties


def test_many_absent_ranks_share_a_placeholder(tracer):
    for rank in (0, 7, 299):
        variables = {"PMI_RANK": str(rank), "PMI_SIZE": "300", "PMIX_NAMESPACE": "large"}
        recorded = tracer.run(
            "-o", f"rank{rank}", "--alone", "--mpi", "--", FIXTURES / "foreign/program", env=variables
        )
        assert recorded.status == 0, recorded.stderr
    merge(tracer, "rank0", "rank299", output="two", load=load_partial)
    result = merge(tracer, "two", "rank7", load=load_partial)
    world = ranks(result.trace)
    assert [rank for rank, location in enumerate(world) if location.name != "[other ranks]"] == [0, 7, 299]
    assert (len(world), len(set(world))) == (300, 4)
    assert "these have no events: 1-6, 8-298." in result.stderr


def descendants(pid):
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            for child in map(int, children.read_text().split()):
                yield child
                yield from descendants(child)


def stands_for(pid, host):
    with contextlib.suppress(OSError):
        command = Path(f"/proc/{pid}/cmdline").read_text()
        return command.startswith("unshare") and f"hostname {host};" in command
    return False


def is_abandoned(journal):
    try:
        with journal.open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except FileNotFoundError:
        pass
    return True


def test_a_node_that_dies_is_named_and_the_rest_merges(tracer):
    command = [AGENT, "--site", *open_mpi(HOSTS, 2), PROGRAM, *JOB, "never"]
    launcher = tracer.spawn(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    diaries = [tracer.folder / f"diary.{rank}" for rank in range(SIZE)]
    wait_until(lambda: all(d.exists() and "done" in d.read_text() for d in diaries), "the last round")
    wait_for_checkpoints(tracer.folder / "job/gamma")
    os.kill(the([pid for pid in descendants(launcher.pid) if stands_for(pid, "gamma")]), signal.SIGKILL)
    assert launcher.wait(PATIENCE_S) != 0
    for host in HOSTS:
        wait_until(
            lambda host=host: is_abandoned(tracer.folder / "job" / host / "journal"), f"the end of {host}"
        )

    result = merge(tracer, "job")
    assert any("gamma" in line and "ends early" in line for line in result.stderr.splitlines())
    assert result.trace.properties["COMPLETE"] == "false"
    assert min(flights(result.trace)) >= 0
    assert sends(traced_lines(result.trace, 5))

    shutil.rmtree(tracer.folder / "job/gamma")
    rest = merge(tracer, "job", output="rest", load=load_partial)
    assert "there is no recording of ranks 4-5" in rest.stderr
    assert "these have no events: 4-5." in rest.stderr
