"""The view waits on real jobs, against the times that the ranks took themselves.

A rank can lose its CPU between reading the clock and making its call, so the median of several rounds counts.
"""

from statistics import median

import pytest

from mpi_runs import LIBRARIES, MPICH, OPEN_MPI

pytestmark = pytest.mark.usefixtures("own_runtimes")

ROUNDS = 5
DELAY_S = 0.02
PLANTED = {
    "receive": ("late sender", "MPI_Recv"),
    "receive_any_and_wait": ("late sender", "MPI_Wait"),
    "send_large": ("late receiver", "MPI_Send"),
    "send_in_step": ("late receiver", "MPI_Ssend"),
    "barrier": ("wait at barrier", "MPI_Barrier"),
    "allreduce": ("wait at NxN", "MPI_Allreduce"),
    "broadcast": ("late broadcast", "MPI_Bcast"),
    "reduce": ("early reduce", "MPI_Reduce"),
}


def by_round(rows, caller, **wanted):
    """The seconds of each round in the rows that begin so."""
    seconds = [0] * ROUNDS
    for row in rows:
        if row["caller"] == caller and all(row[name].startswith(start) for name, start in wanted.items()):
            seconds[row["call_path"].count("play_round") - 1] += float(row["wait_s"])
    return seconds


@pytest.mark.parametrize("library", LIBRARIES, ids=lambda library: library.name)
def test_each_kind_is_found_within_five_percent(tracer, library):
    result = tracer.record("--mpi", "--", *library.run(2, "late_ranks", "kinds", ROUNDS, DELAY_S))
    rows = tracer.report(result.trace, "--view", "waits")
    for caller, (kind, function) in PLANTED.items():
        errors = []
        for number in range(ROUNDS):
            truth = result.facts[f"{caller}:{number + 1}"]
            ranks = {"late_rank": str(truth["late_rank"]), "rank": str(1 - truth["late_rank"])}
            found = by_round(rows, caller, kind=kind, function=function, **ranks)[number]
            errors.append(abs(found * 1e9 / truth["wait_ns"] - 1))
        assert median(errors) < 0.05, (caller, errors)
        others = [row for row in rows if (row["kind"], row["function"]) != (kind, function)]
        assert median(by_round(others, caller)) < 0.05 * DELAY_S
    assert "unmatched" not in tracer.run("report", result.trace.directory, "--view", "waits").stdout


@pytest.mark.parametrize("library", [OPEN_MPI, MPICH], ids=lambda library: library.name)
def test_what_the_late_rank_did_meanwhile(tracer, library):
    job = library.run(2, "late_ranks", "causes", ROUNDS, DELAY_S)
    trace = tracer.record("--mpi", "--posix-io", "--off-cpu", "--", *job).trace
    rows = tracer.report(trace, "--view", "waits", "--by", "cause")
    for caller, activity, detail in (
        ("receive", "computing", "solve"),
        ("barrier", "preempted", "intruder ("),
        ("broadcast", "I/O", f"read {tracer.folder}/input"),
        ("allreduce", "sleeping", "sleep_for"),
    ):
        seconds = by_round(rows, caller, activity=activity, detail=detail)
        assert median(seconds) > 0.7 * DELAY_S, (caller, seconds)


def test_a_master_that_is_late_for_its_team_is_in_the_barrier(tracer):
    trace = tracer.record("--mpi", "--openmp", "--", *OPEN_MPI.run(2, "late_team")).trace
    rows = tracer.report(trace, "--view", "waits", "--by", "cause")
    own = [row for row in rows if row["late_rank"] == "1" and row["activity"] != "preempted"]
    assert own[0]["detail"].startswith("!$omp implicit barrier @main"), rows
