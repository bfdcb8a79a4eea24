"""Waits in polls, rooted collectives, windows and files, and among messages that were only counted.

Real jobs are held against the times that their ranks took themselves. A rank can lose its CPU between reading
the clock and making its call, so the median of several rounds counts.
"""

import subprocess
from statistics import median

import otf2
import pytest
from otf2 import events

from known_archives import MS
from known_jobs import caption, job, report
from mpi_runs import LIBRARIES, MPICH, OPEN_MPI
from recording import PROGRAM

ROUNDS = 5
DELAY_S = 0.02
POLLING = {
    "test": ("late sender", "MPI_Test"),
    "test_and_nap": ("late sender", "MPI_Test"),
    "test_then_wait": ("late sender", "MPI_Wait"),
    "test_barrier": ("wait at barrier", "MPI_Testall"),
    "probe": ("late sender", "MPI_Iprobe"),
    "matching_probe": ("late sender", "MPI_Improbe"),
}
OTHERS = {
    "broadcast_large": ("early broadcast", "MPI_Bcast"),
    "reduce_large": ("late reduce", "MPI_Reduce"),
    "scan": ("wait at scan", "MPI_Scan"),
    "neighbours": ("late neighbour", "MPI_Neighbor_allgather"),
    "split": ("wait at create", "MPI_Comm_split"),
    "barrier_across": ("wait at barrier", "MPI_Barrier"),
    "broadcast_across": ("late broadcast", "MPI_Bcast"),
    "fence": ("wait at fence", "MPI_Win_fence"),
    "lock": ("lock contention", "MPI_"),  # in which call it blocks is up to the library
    "free_window": ("wait at free", "MPI_Win_free"),
    "write_together": ("wait at collective I/O", "MPI_File_write_ordered"),
    "late_post": ("late post", "MPI_"),
    "late_complete": ("late complete", "MPI_Win_wait"),
    "test_window": ("late complete", "MPI_Win_test"),
    "set_view": ("wait at collective I/O", "MPI_File_set_view"),
    "set_size": ("wait at collective I/O", "MPI_File_set_size"),
    "write_in_halves": ("wait at collective I/O", "MPI_File_write_ordered_"),
    "free_comm": ("wait at free", "MPI_Comm_free"),
}
ONLY_IN_MPICH = {"write_and_wait": ("wait at collective I/O", "MPI_Wait")}
BLOCKING = {"receive": ("late sender", "MPI_Recv"), "allreduce": ("wait at NxN", "MPI_Allreduce")}
each_library = pytest.mark.parametrize("library", LIBRARIES, ids=lambda library: library.name)


def seconds_by_round(rows, caller):
    seconds = [0] * ROUNDS
    for row in rows:
        if caller in row["call_path"].split(";"):
            seconds[row["call_path"].count("play_round") - 1] += float(row["wait_s"])
    return seconds


def assert_found(rows, facts, planted):
    errors = {}
    for caller, (kind, function) in planted.items():
        fitting = [row for row in rows if row["kind"] == kind and row["function"].startswith(function)]
        shares = []
        for number in range(ROUNDS):
            truth = facts[f"{caller}:{number + 1}"]
            ranks = (1 - truth["late_rank"], truth["late_rank"])
            own = [row for row in fitting if (int(row["rank"]), int(row["late_rank"])) == ranks]
            shares.append(seconds_by_round(own, caller)[number] * 1e9 / truth["wait_ns"])
        rest = seconds_by_round([row for row in rows if row not in fitting], caller)
        if median(abs(share - 1) for share in shares) > 0.05 or median(rest) > 0.05 * DELAY_S:
            errors[caller] = (shares, rest)
    assert not errors


def assert_waits_at_end(rows, facts, function):
    (last,) = [row for row in rows if row["kind"] == "wait at finalize"]
    assert (last["rank"], last["function"]) == ("0", function)
    assert float(last["wait_s"]) == pytest.approx(facts["main:1"]["wait_ns"] / 1e9, rel=0.05)


def play(tracer, library, scenes, *options):
    """The archive is not loaded: Python would take minutes over a million events."""
    trace = tracer.folder / "trace"
    command = library.run(2, "wait_states", scenes, ROUNDS, DELAY_S)
    result = tracer.run("-o", trace, "--mpi", *options, "--", *command)
    assert result.status == 0, result.stderr
    return trace, result.facts


@each_library
def test_each_planted_wait_is_found_within_five_percent(tracer, library):
    trace, facts = play(tracer, library, "all")
    rows = report(trace, "waits")
    assert_found(rows, facts, POLLING | OTHERS | (ONLY_IN_MPICH if library is MPICH else {}))
    for caller in ("test_while_working", "broadcast_short"):
        assert median(seconds_by_round(rows, caller)) < 0.05 * DELAY_S, caller
    assert_waits_at_end(rows, facts, "MPI_Finalize")
    assert "may be more" not in caption(trace, "waits")

    comms = {
        (r["kind"], r["communicator"].split()[0]) for r in report(trace, "waits", "--by", "communicator")
    }
    assert comms > {
        ("late sender", "MPI_COMM_WORLD"),
        ("late neighbour", "MPI_Cart_create"),
        ("late broadcast", "MPI_Intercomm_create"),
        ("wait at fence", "MPI_Win"),
        ("lock contention", "MPI_Win"),
        ("wait at collective I/O", "MPI_File"),
    }


def test_polls_that_are_kept_one_by_one_are_one_wait(tracer):
    trace, facts = play(tracer, OPEN_MPI, "polls", "--no-filter")
    assert_found(report(trace, "waits"), facts, POLLING)


@pytest.mark.parametrize(
    "library, scenes", [(OPEN_MPI, "flood"), (MPICH, "session")], ids=["world", "session"]
)
def test_waits_are_found_again_after_totals(tracer, library, scenes):
    trace, facts = play(tracer, library, scenes)
    rows = report(trace, "waits")
    assert_found(rows, facts, BLOCKING)
    if scenes == "session":
        assert_waits_at_end(rows, facts, "MPI_Session_finalize")
    text = caption(trace, "waits")
    assert "were only counted" in text and "unmatched" not in text and "counterpart" not in text
    assert "none unmatched" in caption(trace, "messages")
    unmatched = {(r["unmatched_sends"], r["unmatched_receives"]) for r in report(trace, "messages")}
    assert unmatched == {("0", "0")}


def test_a_rank_over_its_allowance_keeps_its_long_waits(tracer):
    trace, facts = play(tracer, OPEN_MPI, "busy")
    rows = report(trace, "waits", "--rank", "0")
    for caller in BLOCKING:
        found = seconds_by_round(rows, caller)
        shares = [found[number - 1] * 1e9 / facts[f"{caller}:{number}"]["wait_ns"] for number in (1, 3, 5)]
        assert median(shares) == pytest.approx(1, abs=0.05), caller
    assert "were only counted" in caption(trace, "waits")


def waits(folder, *arguments):
    """{(kind, rank, late rank): milliseconds}"""
    rows = report(folder, "waits", "--by", "rank", *arguments)
    return {
        (r["kind"], int(r["rank"]), int(r["late_rank"])): round(float(r["wait_s"]) * 1000, 3) for r in rows
    }


def count(thread, since, last, operation, number, **envelope):
    """Totals on the world, which are written at the end."""
    metric = thread.metric_class(["filtered::messages", "filtered::sent", "filtered::received"])
    region = thread.job.context(["MPI_Sendrecv"]).region
    ages = {"since": round((999 - since) * MS), "age": round((999 - last) * MS)}
    thread.add(
        events.Metric, 999, metric, [number, 0, 0], region=region, operation=operation, **ages, **envelope
    )
    comm = thread.define.attribute("communicator", type=otf2.Type.COMM)
    thread.pending[-1].attributes[comm] = thread.job.world


def test_polls_chain_only_while_little_lies_between_them(tmp_path):
    with job(tmp_path / "t") as made:
        early, late = made.ranks(2)
        early.post_receive(1, request=1)
        for begin, end in ((2, 10), (50, 60), (60.1, 70), (90, 100)):
            early.stay(begin, end, "main", "MPI_Test", polls=1000)
        early.stay(70.001, 89.999, "[runnable]")
        early.wait(100, 121, receives=[(1, 1)])
        late.send(120, 121, 0)
    assert waits(tmp_path / "t") == {("late sender", 0, 1): 70}
    assert waits(tmp_path / "t", "--to", "0.08") == {("late sender", 0, 1): 30}


def test_a_probe_that_gave_up_has_not_waited_for_a_later_message(tmp_path):
    with job(tmp_path / "t") as made:
        early, late = made.ranks(2)
        early.stay(10, 50, "main", "MPI_Iprobe", polls=1000)
        early.receive(90, 101, 1)
        late.send(100, 101, 0)
    assert waits(tmp_path / "t") == {("late sender", 0, 1): 10}


def test_a_root_waits_for_the_last_receiver_that_came_before_it_left(tmp_path):
    with job(tmp_path / "t") as made:
        for rank, (begin, end) in zip(made.ranks(4), ((10, 61), (30, 31), (60, 61), (200, 201)), strict=True):
            rank.collective(begin, end, "Bcast", root=0)
    assert waits(tmp_path / "t") == {("early broadcast", 0, 2): 50}


@pytest.mark.parametrize(
    "tag, hosts, last_received, found, unpaired",
    [({"tag": 0}, "ab", 250, 50, 3), ({}, "a", 250, 50, 3), ({}, "a", 300.5, 10, 5), ({}, "ab", 250, 10, 5)],
    ids=["one_tag", "mixed", "mixed_and_never_drained", "mixed_between_hosts"],
)
def test_totals_keep_their_places_or_end_where_all_was_received(
    tmp_path, tag, hosts, last_received, found, unpaired
):
    with job(tmp_path / "t") as made:
        receiver, sender = made.ranks(2, hosts)
        for sent in (20, 100, 110, 300):
            sender.send(sent, sent + 1, 0)
        count(sender, 120, 130, "send", 3, peer=0, tag=0)
        receiver.receive(10, 21, 1)
        count(receiver, 100, 200, "receive", 4, peer=1, **tag)
        receiver.receive(210, last_received, 1)
        receiver.receive(max(260, last_received), 301, 1)
    assert waits(tmp_path / "t") == {("late sender", 0, 1): found}
    text = caption(tmp_path / "t", "waits")
    assert f"7 sends, receives and collective calls were only counted; {unpaired} sends and" in text
    assert "unmatched" not in text


def test_a_send_among_those_that_another_thread_counted_is_not_paired(tmp_path):
    with job(tmp_path / "t") as made:
        receiver, sender = made.ranks(2)
        count(made.thread(pid=101), 10, 200, "send", 2, peer=0, tag=0)
        sender.send(100, 101, 0)
        sender.send(400, 401, 0)
        for begin, end in ((5, 11), (20, 101), (102, 201), (390, 401)):
            receiver.receive(begin, end, 1)
    assert waits(tmp_path / "t") == {("late sender", 0, 1): 10}


def test_a_send_that_nobody_took_is_unmatched_beside_totals_too(tmp_path):
    with job(tmp_path / "t") as made:
        receiver, sender = made.ranks(2)
        for sent in (10, 20, 30):
            sender.send(sent, sent + 1, 0)
        count(receiver, 5, 25, "receive", 2, peer=1, tag=0)
    assert "1 send and 0 receives are unmatched; 2 sends and" in caption(tmp_path / "t", "waits")


def test_ends_with_ranks_that_were_not_recorded_are_told_apart(tmp_path):
    with job(tmp_path / "t") as made:
        here, beside, elsewhere = made.ranks(3)
        made.places.remove(elsewhere)
        here.send(10, 11, 1)
        here.send(20, 21, 2)
        beside.receive(30, 31, 2)
        count(here, 40, 50, "send", 5, peer=2, tag=1)
    text = caption(tmp_path / "t", "messages")
    assert "2 sends and 1 receive are unmatched, 2 of them with ranks that were not recorded" in text


def test_counted_collectives_keep_the_ranks_in_step(tmp_path):
    with job(tmp_path / "t") as made:
        root, leaf = made.ranks(2)
        for begin in (10, 20, 30, 300):
            root.collective(begin, begin + 1, "Bcast", root=0)
        count(leaf, 5, 35, "collective", 3, peer=0)
        leaf.collective(200, 301, "Bcast", root=0)
    assert waits(tmp_path / "t") == {("late broadcast", 1, 0): 100}
    assert "counterpart" not in caption(tmp_path / "t", "waits")


def test_a_session_that_one_rank_had_before_is_not_the_jobs_end(tmp_path):
    def end_session(rank, begin, end):
        with rank.call(begin, end, "MPI_Session_finalize"):
            rank.add(events.MpiCollectiveBegin, begin)
            destroy = otf2.CollectiveOp.DESTROY_HANDLE
            rank.add(events.MpiCollectiveEnd, end, destroy, rank.job.world, 2**32 - 1, 0, 0)

    with job(tmp_path / "t") as made:
        early, late = made.ranks(2)
        end_session(early, 1, 2)
        early.stay(3, 4, "main", "MPI_Session_init")
        end_session(early, 100, 151)
        end_session(late, 150, 151)
    assert waits(tmp_path / "t") == {("wait at finalize", 0, 1): 50}
    assert "counterpart" not in caption(tmp_path / "t", "waits")


def notify(thread, window, begin, end, name, peers=(2**32 - 1,)):
    way = otf2.RmaSyncType.NOTIFY_OUT if name in ("post", "complete") else otf2.RmaSyncType.NOTIFY_IN
    with thread.call(begin, end, f"MPI_Win_{name}"):
        for peer in peers:
            thread.add(events.RmaSync, end, window, peer, way)


def test_a_target_waits_for_the_last_of_its_origins(tmp_path):
    with job(tmp_path / "t") as made:
        target, first, second, stranger = made.ranks(4)
        window = made.define.rma_win("window", made.world)
        notify(first, window, 10, 31, "start", [0])
        notify(first, window, 40, 41, "complete")
        notify(second, window, 15, 16, "start", [0])
        second.stay(16, 24, "main", "MPI_Win_flush")  # longer, but of another window
        with second.call(25, 32, "MPI_Put"):
            second.add(events.RmaPut, 25, window, 0, 8, 1)
        notify(second, window, 90, 91, "complete")
        notify(target, window, 30, 31, "post", [1, 2])
        notify(target, window, 35, 100, "wait")
        notify(stranger, window, 94, 95, "start", [1])
        notify(stranger, window, 95, 96, "complete")
    expected = {("late post", 1, 0): 20, ("late post", 2, 0): 5, ("late complete", 0, 2): 55}
    assert waits(tmp_path / "t") == expected
    subprocess.run([PROGRAM, "merge", "-o", tmp_path / "merged", tmp_path / "t"], check=True)
    assert waits(tmp_path / "merged") == expected


@pytest.mark.parametrize("lacking", [0, 1], ids=["target", "origin"])
def test_epochs_pair_again_after_one_that_is_missing(tmp_path, lacking):
    with job(tmp_path / "t") as made:
        target, origin = made.ranks(2)
        window = made.define.rma_win("window", made.world)
        for begin in (100, 200) if lacking else (200,):
            notify(target, window, begin + 10, begin + 11, "post", [1])
            notify(target, window, begin + 20, begin + 51, "wait")
        for begin in (200,) if lacking else (100, 200):
            notify(origin, window, begin, begin + 11, "start", [0])
            notify(origin, window, begin + 50, begin + 51, "complete")
    assert waits(tmp_path / "t") == {("late post", 1, 0): 10, ("late complete", 0, 1): 30}


def test_advice_names_a_wait_at_the_very_end(tmp_path):
    with job(tmp_path / "t") as made:
        for rank, begin in zip(made.ranks(2), (200, 990), strict=True):
            rank.samples(0, begin, "main", "solve")
            with rank.call(begin, 1000, "MPI_Finalize"):
                rank.add(events.MpiCollectiveBegin, begin)
                ending = (otf2.CollectiveOp.DESTROY_HANDLE, made.world, 2**32 - 1, 0, 0)
                rank.add(events.MpiCollectiveEnd, 1000, *ending)
    text = " ".join(report(tmp_path / "t", "advice", form="text").split())
    assert "0.79 s of wait at finalize" in text and "Spread the last work" in text
