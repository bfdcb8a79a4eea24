"""The views of MPI on recordings of known_traffic, whose counts are the same whether kept or only counted."""

import json
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import pytest

from known_archives import archive
from mpi_runs import OPEN_MPI

pytestmark = pytest.mark.usefixtures("own_runtimes")

FEW = 100
MANY = 600_000  # more than a rank may keep


@dataclass
class Job:
    tracer: object
    trace: object
    rounds: int
    facts: list
    summary: str

    def rows(self, view, *arguments):
        return self.tracer.report(self.trace, "--view", view, *arguments)

    def text(self, view, *arguments):
        result = self.tracer.run("report", self.trace.directory, "--view", view, *arguments)
        assert result.status == 0, result.stderr
        return result.stdout


def record(tracer, rounds, *options):
    """The archive is not loaded here, which would take minutes for the largest."""
    running = tracer.start(*options, "--", *OPEN_MPI.run(2, "known_traffic", rounds))
    result = running.wait()
    assert result.status == 0, result.stderr
    trace = SimpleNamespace(directory=running.output)
    lines = [(tracer.folder / f"facts.{rank}").read_text().splitlines() for rank in range(2)]
    facts = [{name: int(value) for name, value in map(str.split, own)} for own in lines]
    return Job(tracer, trace, rounds, facts, result.stderr)


MODES = {"trace": (FEW, "--mpi"), "limited": (MANY, "--mpi"), "profile": (FEW, "--mpi=profile")}


@pytest.fixture(scope="module", params=MODES)
def job(request, module_tracer):
    made = record(module_tracer, *MODES[request.param])
    counted = sum(int(row["counted"]) for row in made.rows("messages"))
    assert (counted > 0) == (request.param != "trace")
    return made


@pytest.fixture(scope="module")
def sampled(module_tracer):
    return record(module_tracer, FEW, "-F", "1000")


def table(rows, keys, *numbers):
    """Rows of one key, such as two lines of a caller, are added up."""
    found = {}
    for row in rows:
        key = tuple(row[name].split(" ")[0] for name in keys)
        before = found.get(key, (0,) * len(numbers))
        found[key] = tuple(old + int(row[name]) for old, name in zip(before, numbers, strict=True))
    return found


def test_bytes_of_each_rank_leave_out_its_files(job):
    small = 24 * job.rounds
    assert table(job.rows("mpi"), ["rank"], "sent_bytes", "received_bytes") == {
        ("0",): (small + 5 * 16 + 3 * 100, 7 * 5000 + 5 * 16 + 2 * 300),
        ("1",): (7 * 5000 + 5 * 16 + 4 * 8, small + 5 * 16),
    }


def test_calls_and_bytes_by_site(job):
    rows = job.rows("mpi", "--by", "site")
    found = table(rows, ["function", "caller"], "calls", "sent_bytes", "received_bytes")
    expected = {
        ("MPI_Send", "send_small"): (job.rounds, 24 * job.rounds, 0),
        ("MPI_Recv", "send_small"): (job.rounds, 0, 24 * job.rounds),
        ("MPI_Send", "poll_for_late_rank"): (1, 0, 0),
        ("MPI_Isend", "send_large"): (7, 35000, 0),
        ("MPI_Irecv", "send_large"): (7, 0, 0),
        ("MPI_Wait", "send_large"): (14, 0, 35000),
        ("MPI_Allreduce", "send_large"): (10, 160, 160),
        ("MPI_Put", "use_window"): (3, 300, 0),
        ("MPI_Get", "use_window"): (2, 0, 600),
        ("MPI_File_write_at_all", "use_file"): (6, 0, 0),
    }
    assert {key: found.get(key) for key in expected} == expected


def test_calls_by_caller(job):
    found = table(job.rows("calls", "--by", "caller"), ["function", "caller"], "calls")
    assert found[("MPI_Send", "send_small")] == (job.rounds,)


def test_sizes(job):
    assert table(job.rows("mpi", "--by", "size"), ["function", "from_bytes"], "messages", "bytes") == {
        ("MPI_Send", "16"): (job.rounds, 24 * job.rounds),
        ("MPI_Send", "0"): (1, 0),
        ("MPI_Isend", "4096"): (7, 35000),
        ("MPI_Allreduce", "16"): (10, 160),
        ("MPI_Put", "64"): (3, 300),
        ("MPI_Accumulate", "8"): (4, 32),
    }


def test_polls_have_their_number_and_time(job):
    (row,) = (row for row in job.rows("mpi", "--by", "function") if row["function"] == "MPI_Iprobe")
    assert int(row["calls"]) == job.facts[0]["polls"]
    assert float(row["total_s"]) == pytest.approx(job.facts[0]["poll_ns"] / 1e9, rel=0.1)


def test_time_by_communicator(job):
    rows = job.rows("mpi", "--by", "communicator")
    (split,) = (row for row in rows if row["communicator"].startswith("MPI_Comm_split"))
    names = ("calls", "sent_bytes", "received_bytes", "size", "members")
    assert [split[name] for name in names] == ["38", "35160", "35160", "2", "1,0"]
    ranks = job.rows("mpi")
    for name in names[:3]:
        assert sum(int(row[name]) for row in rows) == sum(int(row[name]) for row in ranks)
    assert sum(float(row["total_s"]) for row in rows) == pytest.approx(
        sum(float(row["mpi_s"]) for row in ranks), abs=1e-4
    )


def test_messages_go_the_way_of_their_data(job):
    rows = job.rows("messages", "--by", "communicator")
    assert table(rows, ["communicator", "sender", "receiver"], "messages", "bytes", "one_sided") == {
        ("MPI_COMM_WORLD", "0", "1"): (job.rounds, 24 * job.rounds, 0),
        ("MPI_COMM_WORLD", "1", "0"): (1, 0, 0),
        ("MPI_Comm_split", "1", "0"): (7, 35000, 0),
        ("MPI_Win", "0", "1"): (3, 300, 3),
        ("MPI_Win", "1", "0"): (2 + 4, 600 + 32, 6),
    }
    pairs = table(job.rows("messages"), ["sender"], "messages", "unmatched_sends", "unmatched_receives")
    assert pairs == {("0",): (job.rounds + 3, 0, 0), ("1",): (14, 0, 0)}


def files(job):
    rows = [row for row in job.rows("io") if Path(row["file"]).name == "data"]
    return table(rows, ["interface"], "write_bytes", "read_bytes", "writes", "reads")


def test_files_are_no_block_devices(job):
    assert files(job) == {("MPI-IO",): (6 * 4099, 2000, 6, 2)}
    assert job.rows("block") == []


def test_system_calls_below_mpi_io_have_rows_of_their_own(tracer):
    found = files(record(tracer, FEW, "--mpi", "--posix-io"))
    assert found[("MPI-IO",)] == (6 * 4099, 2000, 6, 2)
    assert found[("POSIX",)][:2] == (6 * 4099, 2000)


def test_totals_of_messages_are_no_counter(tracer):
    job = record(tracer, FEW, "--mpi=profile")
    exported = tracer.folder / "trace.json"
    assert tracer.run("export", job.trace.directory, "--format", "chrome", "-o", exported).status == 0
    names = {event.get("name", "") for event in json.loads(exported.read_text())["traceEvents"]}
    assert not [name for name in names if "filtered::" in name]
    assert "filtered::" not in job.text("counters") + job.text("metrics")


def test_samples_in_the_library_are_mpi_time(sampled):
    rows = {row["function"]: row for row in sampled.rows("mpi", "--by", "function", "--rank", "1")}
    barrier_s = sampled.facts[1]["barrier_cpu_ns"] / 1e9
    assert float(rows["MPI_Barrier"]["total_s"]) == pytest.approx(barrier_s, rel=0.15, abs=0.02)
    ranks = sampled.rows("mpi")
    assert [(row["rank"], row["calls"]) for row in ranks] == [("0", ""), ("1", "")]
    assert float(ranks[1]["mpi_s"]) == pytest.approx(barrier_s, rel=0.15, abs=0.05)
    assert "By their samples" in sampled.text("mpi")


@pytest.mark.parametrize("arguments", ["mpi --by size", "mpi --by communicator", "messages"])
def test_what_samples_cannot_tell_names_the_option(sampled, arguments):
    assert sampled.rows(*arguments.split()) == []
    assert "--mpi" in sampled.text(*arguments.split())


def assert_folds(job):
    folded = job.rows("functions", "--rank", "1")
    (barrier,) = (row for row in folded if row["function"].endswith("MPI_Barrier"))
    assert barrier["self_s"] == barrier["total_s"]
    inner = {row["function"] for row in job.rows("functions", "--rank", "1", "--unfold-mpi")}
    assert "opal_progress" in inner - {row["function"] for row in folded}
    assert "opal_progress" not in job.summary
    assert job.rows("functions", "--function", "opal_progress")
    (operator,) = (row for row in folded if row["function"] == "slow_operator")
    assert float(operator["total_s"]) == pytest.approx(0.1, rel=0.3)


def test_functions_folds_the_library_but_not_what_it_calls_back(job):
    assert_folds(job)


def test_functions_folds_without_recorded_calls(sampled):
    assert_folds(sampled)


def test_idle_helper_threads_are_not_a_ranks_waiting(sampled):
    threads = sampled.rows("threads", "--rank", "0")
    (main,) = (row for row in threads if row["tid"] == row["pid"])
    assert len(threads) > 1
    waited_s = sum(float(main[state]) for state in ("runnable_s", "sleeping_s", "blocked_s"))
    (group,) = sampled.rows("groups", "--rank", "0")
    assert float(group["waiting_s"]) == pytest.approx(waited_s, abs=0.01)


def test_a_call_without_a_frame_of_its_own_is_folded_too(tracer):
    library, inner = "/lib/libmpi.so.40", ("opal_progress", "/lib/libopen-pal.so.40")
    with archive(tracer.folder / "jump") as written, written.location().thread(0, 10, 7, "work") as thread:
        thread.samples(0, 4, "main", ("ompi_mpi_finalize", library), inner)
        thread.samples(4, 3, "main", ("ompi_send_f", library), ("MPI_Send", library), inner)
        thread.samples(7, 2, ("start_thread", "/lib/libc.so.6"), ("progress_thread", library), inner)
    rows = tracer.report(SimpleNamespace(directory=tracer.folder / "jump"), "--view", "functions")
    samples = {row["function"]: int(row["samples"]) for row in rows if int(row["samples"])}
    assert samples == {"ompi_mpi_finalize": 4, "MPI_Send": 3, "opal_progress": 2}
