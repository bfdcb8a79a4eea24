"""The closing summary and the views give the same counts of messages, and those are the program's."""

import re

import pytest

from known_jobs import caption, report
from mpi_runs import OPEN_MPI

MANY = 600_000  # more than a rank may keep
MODES = {"trace": ("--mpi", 10), "limited": ("--mpi", MANY), "profile": ("--mpi=profile", 10)}
each_mode = pytest.mark.parametrize("option, rounds", MODES.values(), ids=MODES)


def record(tracer, option, scene, rounds):
    trace = tracer.folder / "trace"
    result = tracer.run("-o", trace, option, "--", *OPEN_MPI.run(2, "odd_traffic", scene, rounds))
    assert result.status == 0, result.stderr
    return trace, result.stderr


def cells(rows, key, *names):
    return {row[key].split(" ")[0]: tuple(int(row[name]) for name in names) for row in rows}


@each_mode
def test_an_atomic_that_fetches_has_a_message_each_way(tracer, option, rounds):
    rounds = min(rounds, MANY // 4)
    trace, summary = record(tracer, option, "atomics", rounds)
    sent, fetched = (4 + 4 + 12) * rounds, (4 + 4 + 4 + 12 + 20) * rounds
    assert cells(report(trace, "messages"), "sender", "messages", "one_sided", "bytes") == {
        "0": (3 * rounds, 3 * rounds, sent),
        "1": (5 * rounds, 5 * rounds, fetched),
    }
    assert f" {8 * rounds} messages ({8 * rounds} one-sided)" in summary
    assert re.match(f"{8 * rounds} messages, .*; {8 * rounds} one-sided", caption(trace, "messages"))
    both = ("sent_bytes", "received_bytes")
    assert cells(report(trace, "mpi"), "rank", *both) == {"0": (sent, fetched), "1": (0, 0)}
    assert cells(report(trace, "mpi", "--by", "communicator"), "communicator", *both)["MPI_Win"] == (
        sent,
        fetched,
    )
    functions = cells(report(trace, "mpi", "--by", "function"), "function", "calls", *both)
    assert functions["MPI_Fetch_and_op"] == (3 * rounds, 4 * rounds, 8 * rounds)
    assert functions["MPI_Compare_and_swap"] == (rounds, 4 * rounds, 4 * rounds)
    assert functions["MPI_Get_accumulate"] == (2 * rounds, 12 * rounds, 32 * rounds)
    sizes = report(trace, "mpi", "--by", "size")
    assert {(row["function"], int(row["from_bytes"])): int(row["messages"]) for row in sizes} == {
        ("MPI_Fetch_and_op", 4): rounds,
        ("MPI_Compare_and_swap", 4): rounds,
        ("MPI_Get_accumulate", 8): rounds,
    }


@pytest.mark.parametrize("rounds", [10, MANY])
@pytest.mark.parametrize("scene, sends, receives", [("strays", 3, 0), ("pending", 0, 2)])
def test_ends_without_a_partner_are_unmatched_beside_totals_too(tracer, rounds, scene, sends, receives):
    trace, summary = record(tracer, "--mpi", scene, rounds)
    assert f" {rounds + sends} messages" in summary
    assert f"unmatched: {sends} sends and {receives} receives" in summary
    assert f"{sends} sends and {receives} receives are unmatched" in caption(trace, "messages")
    rows = report(trace, "messages")
    names = ("messages", "unmatched_sends", "unmatched_receives")
    assert [sum(int(row[name]) for row in rows) for name in names] == [rounds + sends, sends, receives]


def test_a_freed_receive_takes_its_message_beside_totals(tracer):
    _, summary = record(tracer, "--mpi", "freed", MANY)
    assert f" {MANY + 1} messages" in summary and "unmatched" not in summary


def test_waits_tells_of_accesses_that_were_only_counted(tracer):
    trace, _ = record(tracer, "--mpi", "atomics", MANY // 4)
    counted = re.search(r"(\d+) one-sided transfers were only counted", caption(trace, "waits"))
    assert 0 < int(counted[1]) <= 5 * (MANY // 4)


def test_messages_are_paired_again_after_totals_that_mix_tags(tracer):
    trace, summary = record(tracer, "--mpi", "tags", MANY)
    rows = {row["tag"]: row for row in report(trace, "messages", "--by", "tag", "--limit", 40000)}
    assert int(rows[""]["counted"]) > 0
    assert rows["30001"]["messages"] == "5" and float(rows["30001"]["mean_us"]) > 0
    assert "unmatched" not in summary and "none unmatched" in caption(trace, "messages")
