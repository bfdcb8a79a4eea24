"""The views mpi, messages and waits, on archives whose answers are known exactly."""

import pytest
from otf2 import CollectiveOp, events

from known_jobs import LIBC, caption, job, report

ANYONE = 2**32 - 1


def milliseconds(text):
    return round(float(text) * 1000, 3)


def waits(folder, *arguments):
    rows = report(folder, "waits", *arguments)
    found = {(r["kind"], int(r["rank"]), r["function"]): milliseconds(r["wait_s"]) for r in rows}
    assert len(found) == len(rows)
    return found


def causes(folder):
    rows = report(folder, "waits", "--by", "cause")
    return {(int(r["late_rank"]), r["activity"], r["detail"]): milliseconds(r["wait_s"]) for r in rows}


def columns(rows, *names):
    return [tuple(row[name] for name in names) for row in rows]


@pytest.fixture(scope="module", params=["a", "abc"], ids=["one host", "three hosts"])
def each_kind(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("kinds") / "trace"
    with job(folder) as made:
        first, second, third = ranks = made.ranks(3, request.param)
        first.receive(10, 41, 1, size=100, caller="halo")
        second.send(40, 41, 0, size=100)
        first.send(100, 152, 2, size=5000)
        third.receive(150, 153, 0, size=5000)
        for name, root, starts in (
            ("Barrier", {}, (200, 210, 260)),
            ("Allreduce", {}, (370, 300, 350)),
            ("Bcast", {"root": 1}, (400, 480, 490)),
            ("Reduce", {"root": 2}, (590, 520, 500)),
        ):
            for rank, start in zip(ranks, starts, strict=True):
                rank.collective(start, max(starts) + 1, name, **root)
        for rank in ranks:
            rank.stay(900, 1000, "main", "MPI_Finalize")
    return folder


def test_each_kind_of_wait(each_kind):
    assert waits(each_kind) == {
        ("late sender", 0, "MPI_Recv"): 30,
        ("late receiver", 0, "MPI_Send"): 50,
        ("wait at barrier", 0, "MPI_Barrier"): 60,
        ("wait at barrier", 1, "MPI_Barrier"): 50,
        ("wait at NxN", 1, "MPI_Allreduce"): 70,
        ("wait at NxN", 2, "MPI_Allreduce"): 20,
        ("late broadcast", 0, "MPI_Bcast"): 80,
        ("early broadcast", 1, "MPI_Bcast"): 10,
        ("early reduce", 2, "MPI_Reduce"): 90,
    }
    rows = report(each_kind, "waits")
    assert columns(rows[:2], "kind", "late_rank") == [("early reduce", "0"), ("late broadcast", "1")]
    assert ("halo", "main;halo;MPI_Recv") in columns(rows, "caller", "call_path")
    assert caption(each_kind, "waits") == "0.460 s of waiting for other ranks"


def test_waits_by_kind(each_kind):
    rows = report(each_kind, "waits", "--by", "kind")
    assert columns(rows[:1], "kind", "rank", "waits") == [("wait at barrier", "", "2")]
    assert milliseconds(rows[0]["wait_s"]) == 110


def test_filters_keep_the_other_half(each_kind):
    assert waits(each_kind, "--rank", "0", "--to", "0.12") == {
        ("late sender", 0, "MPI_Recv"): 30,
        ("late receiver", 0, "MPI_Send"): 20,
    }
    rows = report(each_kind, "messages", "--rank", "1")
    assert columns(rows, "sender", "receiver", "unmatched_sends") == [("1", "0", "0")]


def test_messages_rank_by_rank(each_kind):
    rows = report(each_kind, "messages")
    assert columns(rows, "sender", "receiver", "messages", "bytes") == [
        ("0", "2", "1", "5000"),
        ("1", "0", "1", "100"),
    ]
    assert float(rows[0]["mean_us"]) == 53_000
    assert caption(each_kind, "messages").endswith("none unmatched")


def test_the_share_of_each_rank(each_kind):
    rows = report(each_kind, "mpi")
    in_mpi = (31 + 52 + 61 + 1 + 91 + 1, 1 + 51 + 71 + 11 + 71, 3 + 1 + 21 + 1 + 91)
    assert [milliseconds(row["mpi_s"]) for row in rows] == list(in_mpi)
    assert [float(row["mpi_pct"]) for row in rows] == pytest.approx([t / 9 for t in in_mpi], abs=0.01)
    assert {(milliseconds(row["time_s"]), milliseconds(row["setup_s"])) for row in rows} == {(900, 100)}
    assert columns(rows[:1], "rank", "calls", "sent_bytes", "received_bytes") == [("0", "6", "5024", "124")]


def test_functions_sites_and_sizes(each_kind):
    barrier = next(r for r in report(each_kind, "mpi", "--by", "function") if r["function"] == "MPI_Barrier")
    assert [milliseconds(barrier[name]) for name in ("total_s", "min_rank_s", "max_rank_s")] == [113, 1, 61]
    assert (barrier["calls"], barrier["max_rank"]) == ("3", "0")
    sites = [r for r in report(each_kind, "mpi", "--by", "site") if r["function"] == "MPI_Recv"]
    assert {row["caller"]: milliseconds(row["total_s"]) for row in sites} == {"halo": 31, "main": 3}
    sizes = report(each_kind, "mpi", "--by", "size")
    assert columns(sizes[:2], "function", "from_bytes", "to_bytes", "messages") == [
        ("MPI_Send", "4096", "8191", "1"),
        ("MPI_Send", "64", "127", "1"),
    ]


def test_the_length_of_a_buffer_is_not_given_as_bytes_received(tmp_path):
    with job(tmp_path / "t") as made:
        first, second = made.ranks(2, "ab")
        second.send(1, 2, 0)
        with first.call(1, 3, "MPI_Recv"):
            first.add(events.MpiRecv, 3, 1, made.world, 0, 4096, as_posted=1)
    assert [row["received_bytes"] for row in report(tmp_path / "t", "mpi")] == ["", "0"]
    assert report(tmp_path / "t", "messages")[0]["bytes"] == "8"


def test_a_collective_sends_where_it_begins_and_receives_where_it_completes(tmp_path):
    with job(tmp_path / "t") as made:
        (rank,) = made.ranks(1)
        with rank.call(1, 2, "MPI_Iallreduce"):
            rank.add(events.NonBlockingCollectiveRequest, 1, 7)
        with rank.call(3, 4, "MPI_Wait"):
            operation = (CollectiveOp.ALLREDUCE, made.world, ANYONE)
            rank.add(events.NonBlockingCollectiveComplete, 4, *operation, 80, 80, 7)
    rows = report(tmp_path / "t", "mpi", "--by", "function")
    assert {("MPI_Iallreduce", "80", "0"), ("MPI_Wait", "0", "80")} < set(
        columns(rows, "function", "sent_bytes", "received_bytes")
    )
    assert columns(report(tmp_path / "t", "mpi", "--by", "size"), "function") == [("MPI_Iallreduce",)]


@pytest.mark.parametrize("stack", [(), ("main", "nap")])
def test_a_sleep_without_a_name_gets_the_options_that_give_one(tmp_path, stack):
    with job(tmp_path / "t") as made:
        early, late = made.ranks(2)
        early.receive(0, 101, 1)
        late.stay(0, 100, *stack, "[blocked]")
        late.send(100, 101, 0)
    assert ("--posix-io" in caption(tmp_path / "t", "waits")) == (not stack)


def test_a_share_that_is_summed_over_threads_says_so(tmp_path):
    with job(tmp_path / "t") as made:
        (rank,) = made.ranks(1)
        for thread in (rank, made.thread(pid=100)):
            thread.stay(100, 900, "main", "MPI_Win_fence")
    assert float(report(tmp_path / "t", "mpi")[0]["mpi_pct"]) == 160
    assert "up to 2 threads of a rank" in caption(tmp_path / "t", "mpi")


def test_a_sleep_after_a_sampled_start_is_not_setting_up(tmp_path):
    with job(tmp_path / "t") as made:
        (rank,) = made.ranks(1, initialised=False)
        rank.samples(0, 5, "main", "PMPI_Init")
        rank.samples(95, 100, "main", "PMPI_Init")
        rank.samples(600, 800, "main", "PMPI_Barrier", "progress")
    (row,) = report(tmp_path / "t", "mpi")
    assert [milliseconds(row[name]) for name in ("setup_s", "mpi_s")] == [100, 200]


def test_totals_of_a_profile(tmp_path):
    with job(tmp_path / "t", MPI="profile") as made:
        first, second = made.ranks(2, initialised=False)
        first.totals(1000, "MPI_Init", 1, 200, 0)
        first.totals(1000, "MPI_Send", 10, 400, 640)
        second.totals(1000, "MPI_Send", 30, 100, 960)
    assert [float(row["mpi_pct"]) for row in report(tmp_path / "t", "mpi")] == [50, 10]
    sizes = report(tmp_path / "t", "mpi", "--by", "size")
    assert columns(sizes, "from_bytes", "messages", "mean_bytes") == [("", "40", "40")]
    assert "--mpi=profile keeps only totals" in caption(tmp_path / "t", "waits")


def test_what_the_late_rank_was_doing(tmp_path):
    with job(tmp_path / "t") as made:
        early, late = made.ranks(2)
        early.receive(100, 901, 1)
        late.samples(0, 100, "main", "too_early")
        late.samples(100, 300, "main", "solve", ("memcpy", LIBC))
        late.samples(300, 400, "main", "assemble")
        late.stay(400, 550, "[runnable]")
        made.thread(comm="backup", cpu=1, begin=400, end=500)
        made.thread(comm="elsewhere", cpu=2)
        made.thread(comm="far", cpu=1, host="b")
        late.write(550, 750, "/scratch/out", 4096, blocked=True)
        late.stay(750, 830, "main", "nap", "[sleeping]")
        late.stay(830, 900, "main", "MPI_Win_fence")
        late.send(900, 901, 0)
    assert causes(tmp_path / "t") == {
        (1, "computing", "solve"): 200,
        (1, "computing", "assemble"): 100,
        (1, "preempted", "backup (102)"): 100,
        (1, "preempted", "[other]"): 50,
        (1, "I/O", "write /scratch/out"): 200,
        (1, "sleeping", "nap"): 80,
        (1, "MPI", "MPI_Win_fence"): 70,
    }
    text = report(tmp_path / "t", "waits")[0]["meanwhile"]
    assert text.startswith("rank 1: ") and "computing in solve 25%" in text


def test_the_rank_that_is_late_most_is_named(tmp_path):
    with job(tmp_path / "t") as made:
        first, second = made.ranks(2)
        for begin, end, early, late in ((0, 800, first, second), (801, 1000, second, first)):
            early.collective(begin, end, "Barrier")
            late.samples(begin, end, "main", "solve")
            late.collective(end, end, "Barrier")
    (row,) = report(tmp_path / "t", "waits", "--by", "site")
    assert row["meanwhile"] == "mostly rank 1: computing in solve 100%"


def test_a_timeline_of_the_cpu_names_a_task_that_was_not_recorded(tmp_path):
    with job(tmp_path / "t") as made:
        early, late = made.ranks(2)
        early.receive(0, 101, 1)
        late.stay(0, 100, "[runnable]")
        late.send(100, 101, 0)
        made.cpu(1).stay(0, 100, ("kswapd0 (60)", "[tasks]"))
    assert causes(tmp_path / "t") == {(1, "preempted", "kswapd0 (60)"): 100}


def test_requests_match_in_the_order_of_posting_and_one_call_waits_once(tmp_path):
    with job(tmp_path / "t") as made:
        first, second, third = made.ranks(3)
        for request in (1, 2, 3):
            first.post_receive(request, request)
        second.send(4, 5, 0)
        second.send(50, 51, 0)
        third.send(30, 31, 0)
        first.wait(10, 52, receives=[(2, 1), (3, 2)])
        first.wait(60, 61, receives=[(1, 1)])
        second.post_send(100, 2, request=1)
        second.wait(110, 200, sends=[1])
        third.receive(190, 200, 1)
    assert waits(tmp_path / "t") == {
        ("late sender", 0, "MPI_Waitall"): 40,
        ("late receiver", 1, "MPI_Waitall"): 80,
    }


def test_tags_and_communicators_keep_messages_apart(tmp_path):
    with job(tmp_path / "t") as made:
        first, second = made.ranks(2)
        mirrored = made.comm("mirrored", [second, first])
        second.send(1, 2, 0, tag=1)
        second.send(3, 4, 1, tag=2, comm=mirrored)
        second.send(50, 51, 0, tag=2)
        first.receive(10, 52, 1, tag=2)
        first.receive(60, 61, 1, tag=1)
        first.receive(70, 71, 0, tag=2, comm=mirrored)
        first.collective(100, 200, "Bcast", root=0, comm=mirrored)
        second.collective(170, 200, "Bcast", root=0, comm=mirrored)
    assert waits(tmp_path / "t") == {
        ("late sender", 0, "MPI_Recv"): 40,
        ("late broadcast", 0, "MPI_Bcast"): 70,
    }
    rows = report(tmp_path / "t", "messages", "--by", "tag")
    assert columns(rows, "sender", "tag", "messages") == [("1", "2", "2"), ("1", "1", "1")]


def test_a_probe_waits_in_place_of_its_receive(tmp_path):
    with job(tmp_path / "t") as made:
        first, second = made.ranks(2)
        first.stay(10, 51, "main", "MPI_Probe")
        first.receive(52, 53, 1)
        second.send(50, 51, 0)
    assert waits(tmp_path / "t") == {("late sender", 0, "MPI_Probe"): 40}


def test_a_probe_waits_for_its_own_message_not_for_the_next_one_received(tmp_path):
    with job(tmp_path / "t") as made:
        first, second = made.ranks(2)
        first.stay(10, 55, "main", "MPI_Probe")
        for tag, sent in enumerate((1, 50, 60)):
            second.send(sent, sent + 1, 0, tag=tag)
            first.receive(70 + tag, 71 + tag, 1, tag=tag)
    assert waits(tmp_path / "t") == {("late sender", 0, "MPI_Probe"): 40}


@pytest.mark.parametrize(
    "sent, posted, kind", [(90, 91, "late sender"), (91, 90, "late sender"), (20, 91, "late receiver")]
)
def test_an_exchange_is_a_late_sender_whichever_half_is_posted_first(tmp_path, sent, posted, kind):
    with job(tmp_path / "t") as made:
        early, late = made.ranks(2)
        for rank, peer, send_at, post_at, wait_at in ((early, 1, 1, 2, 10), (late, 0, sent, posted, 95)):
            rank.post_send(send_at, peer, request=1)
            rank.post_receive(post_at, request=2)
            rank.wait(wait_at, 100, sends=[1], receives=[(2, peer)])
    assert waits(tmp_path / "t") == {(kind, 0, "MPI_Waitall"): 81}


def test_a_deadlock_is_not_given_as_no_waiting(tmp_path):
    with job(tmp_path / "t") as made:
        for rank in made.ranks(2):
            rank.stay(100, 1000, "main", "MPI_Recv", unfinished=1)
    assert "2 calls had not returned after 1.800 s" in caption(tmp_path / "t", "waits")
    assert "1 call had not returned after 0.900 s" in caption(tmp_path / "t", "waits", "--rank", "1")


@pytest.mark.parametrize("third_is_early, found, unmatched", [(False, 150, 2), (True, 100, 3)])
def test_wildcards_are_certain_again_once_all_that_was_sent_is_taken(
    tmp_path, third_is_early, found, unmatched
):
    with job(tmp_path / "t") as made:
        master, first, second = made.ranks(3)
        first.send(1, 2, 0)
        second.send(1, 2, 0)
        first.send(3 if third_is_early else 150, 151, 0)
        second.send(250, 251, 0)
        first.send(350, 351, 0)
        for begin, end in ((10, 11), (20, 21), (100, 151), (200, 251), (300, 351)):
            master.receive(begin, end, ANYONE)
    assert waits(tmp_path / "t") == {("late sender", 0, "MPI_Recv"): found}
    assert f"{unmatched} sends and {unmatched} receives are" in caption(tmp_path / "t", "waits")


def test_a_message_in_doubt_is_stated_and_not_guessed(tmp_path):
    with job(tmp_path / "t") as made:
        first, second = made.ranks(2)
        first.post_receive(1, request=1)  # completed by a poll that was not recorded
        first.post_receive(2, request=2)
        first.add(events.MpiRequestCancelled, 3, 2)
        second.send(5, 6, 0)
        second.send(50, 51, 0)
        first.receive(10, 52, 1)
    assert waits(tmp_path / "t") == {}
    for view in ("waits", "messages"):
        assert "2 sends and 2 receives are unmatched" in caption(tmp_path / "t", view)


def test_a_recording_that_begins_in_the_middle_finds_its_step(tmp_path):
    with job(tmp_path / "t") as made:
        first, second = made.ranks(2, initialised=False)
        second.send(1, 2, 0)
        second.collective(3, 4, "Barrier")
        for start in (100, 200, 300):
            first.receive(start, start + 11, 1)
            second.send(start + 10, start + 11, 0)
            first.collective(start + 20, start + 41, "Barrier")
            second.collective(start + 40, start + 41, "Barrier")
    assert waits(tmp_path / "t") == {
        ("late sender", 0, "MPI_Recv"): 30,
        ("wait at barrier", 0, "MPI_Barrier"): 60,
    }
    assert "1 send and 0 receives are unmatched; 1 collective call has no" in caption(tmp_path / "t", "waits")


def test_clocks_that_disagree_never_make_a_wait_longer_than_its_call(tmp_path):
    with job(tmp_path / "t") as made:
        first, second = made.ranks(2, "ab")
        first.receive(10, 20, 1)
        second.send(25, 26, 0)
    assert waits(tmp_path / "t") == {("late sender", 0, "MPI_Recv"): 10}
    assert "up to 5.000 ms before they were sent" in caption(tmp_path / "t", "messages")


@pytest.mark.parametrize("view", ["mpi", "messages", "waits"])
def test_an_archive_without_mpi_names_the_option(tmp_path, view):
    with job(tmp_path / "t") as made:
        made.thread().samples(0, 5, "main")
    assert report(tmp_path / "t", view) == []
    assert "--mpi" in caption(tmp_path / "t", view)
