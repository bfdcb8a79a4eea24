"""Samples inside the MPI library and inside our wrappers, in `diff` and `callers`."""

import pytest

from known_jobs import job, report
from test_diff import changes, diff

LIBRARY = "/lib/libmpi.so.40"
WRAPPER = "/lib/libbpftrace-otf2-preload.so"


def sample_in_call(rank, begin, end, *stack):
    context = rank.job.context(["main", "MPI_Send"])
    for name, binary in stack:
        region = rank.job.context([(name, binary)]).region
        context = rank.define.calling_context(region, None, context)
    rank.samples_of(begin, end, context)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """The first has recorded calls, and the second only samples."""
    folder = tmp_path_factory.mktemp("runs")
    with job(folder / "a") as made:
        (rank,) = made.ranks(1)
        sample_in_call(rank, 0, 100, ("opal_progress", LIBRARY))
        sample_in_call(rank, 100, 120, ("call_end", WRAPPER), ("clock_time", WRAPPER))
        rank.samples(120, 130, "main", ("MPI_Send", WRAPPER))
        rank.samples(130, 135, "main", ("mpi_call", WRAPPER))
    with job(folder / "b") as made:
        (rank,) = made.ranks(1)
        rank.samples(0, 400, "main", ("PMPI_Send", LIBRARY), ("poll_queue", LIBRARY))
        rank.samples(400, 450, "main", ("PMPI_Send", LIBRARY), "on_error")
    return folder / "a", folder / "b"


def samples(*arguments):
    return {name: (row["a_samples"], row["b_samples"]) for name, row in changes(*arguments).items()}


def test_diff_counts_the_library_for_its_call(runs):
    assert samples(*runs) == {"MPI_Send": (130, 400), "on_error": (0, 50), "mpi_call": (5, 0)}
    assert samples(*runs, "--function", "MPI_Send") == {"MPI_Send": (130, 400)}
    assert samples(*runs, "--function", "poll_queue") == {"poll_queue": (0, 400)}


def test_diff_unfolds_the_library(runs):
    found = samples(*runs, "--unfold-mpi")
    assert (found["opal_progress"], found["poll_queue"]) == ((100, 0), (0, 400))
    assert "--view functions" in diff(*runs, "--unfold-mpi", "--view", "lines", status=2).stderr


@pytest.mark.parametrize(
    "view, caller, callee", [("callers", "caller", "function"), ("callees", "function", "callee")]
)
def test_wrappers_have_no_edges(runs, view, caller, callee):
    edges = sorted(
        (row[caller], row[callee], round(float(row["total_s"]) * 1000)) for row in report(runs[0], view)
    )
    assert edges == [("MPI_Send", "opal_progress", 100), ("main", "MPI_Send", 130)]
