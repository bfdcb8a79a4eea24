"""The intervals of --rotate, merged, are one unrotated recording."""

import csv
import io
import shutil
from collections import Counter

import pytest
from otf2 import events

import contract
from known_archives import MS, START, archive
from merging import load_partial, merge, ranks
from mpi_runs import MPICH
from recording import WORKLOADS
from traces import attributes, chain, the

LONG_CALLS = WORKLOADS / "long_calls"


def record_series(tracer, *arguments):
    result = tracer.run("-o", "series", "--rotate", 1, *arguments)
    assert result.status == 0, result.stderr
    return result, sorted((tracer.folder / "series").glob("0*"))


def view(tracer, folder, name, *arguments):
    result = tracer.run("report", folder, "--view", name, "--format", "csv", *arguments)
    assert result.status == 0, result.stderr
    return list(csv.DictReader(io.StringIO(result.stdout)))


def total(rows, column, **wanted):
    return sum(float(row[column]) for row in rows if wanted.items() <= row.items())


@pytest.fixture(scope="module")
def intervals(module_tracer):
    sources = ["--posix-io", "-s", "clock_nanosleep", "--uprobe", f"{LONG_CALLS}:outer", "--off-cpu"]
    sources += ["-E", "task-clock", "--sysstat", "-i", "100ms"]
    _, folders = record_series(module_tracer, *sources, "--", LONG_CALLS, 1.1)
    assert len(folders) >= 4
    return folders


@pytest.mark.parametrize("way", ["at once", "backwards", "in two steps"])
def test_threads_calls_and_counters_go_on(tracer, intervals, way):
    inputs = intervals[::-1] if way == "backwards" else intervals
    if way == "in two steps":
        inputs = [merge(tracer, *intervals[:2], output="half").trace.directory, *intervals[2:]]
    trace = merge(tracer, *inputs).trace
    assert len(trace.threads) == 2

    def merged(name, *arguments):
        return view(tracer, "merged", name, *arguments)

    def parts(name, *arguments):
        return [row for folder in intervals for row in view(tracer, folder, name, *arguments)]

    process = the(merged("processes"))
    assert (process["command"], process["threads"], process["exit_status"]) == ("renamed", "2", "0")
    for column in ("cpu_s", "lifetime_s", "sleeping_s", "runnable_s", "usr_s", "minor_faults"):
        assert float(process[column]) == pytest.approx(total(parts("processes"), column), abs=1e-4), column
    assert len(merged("threads")) == 2
    assert total(merged("functions"), "samples") == total(parts("functions"), "samples")
    assert total(merged("counters"), "value", event="task-clock") == pytest.approx(
        total(parts("counters"), "value", event="task-clock"), abs=0.1
    )

    calls = {row["function"]: row for row in merged("calls")}
    assert [(calls[name]["calls"], calls[name]["unfinished"]) for name in ("outer", "clock_nanosleep")] == [
        ("1", "0"),
        ("2", "0"),
    ]
    assert float(calls["outer"]["total_s"]) >= 3.3
    pipe = the(row for row in merged("io") if row["file"].startswith("pipe:"))
    assert (pipe["reads"], pipe["read_bytes"]) == ("1", "1") and float(pipe["read_s"]) >= 3
    assert max(float(row["max_s"]) for row in merged("offcpu")) >= 3
    assert all(sample.stack.count("main") <= 1 for sample in trace.samples)
    assert not any(
        "unstarted" in attributes(event)
        for own in trace.events.values()
        for event in own
        if isinstance(event, events.CallingContextLeave)
    )

    series = Counter((row["metric"], row["scope"]) for row in merged("metrics"))
    assert max(series.values()) == 1
    wanted = {"metric": "process::minor_faults"}
    assert total(merged("metrics"), "total", **wanted) == total(parts("metrics"), "total", **wanted) > 0


def test_a_launchers_tasks_keep_a_series_together(tracer, intervals):
    launched = [*MPICH.launcher, "-n", 3]
    result = tracer.run("merge", "-o", "merged", intervals[0].parent, prefix=launched)
    assert result.status == 0, result.stderr
    assert len(view(tracer, "merged", "threads")) == 2


def test_each_child_of_a_busy_parent_is_one_process(tracer):
    result, folders = record_series(tracer, "--", WORKLOADS / "churn", 2.2)
    merge(tracer, *folders)
    names = Counter(row["command"] for row in view(tracer, "merged", "processes"))
    assert names == Counter(["churn", *(f"child-{i}" for i in range(result.facts["churn"]["children"]))])


@pytest.mark.usefixtures("own_runtimes")
def test_ranks_stay_one_job(tracer):
    script = f"(sleep 2.5; touch go) & exec {' '.join(map(str, MPICH.run(2, 'halo', 5, 'go')))}"
    _, folders = record_series(tracer, "--mpi-library", MPICH.path, "--", "sh", "-c", script)
    assert len(ranks(merge(tracer, *folders).trace)) == 2
    rows = [row for row in view(tracer, "merged", "processes") if row["command"] == "halo"]
    assert sorted(row["rank"] for row in rows) == ["0", "1"]


def write_interval(folder, begin, end, lanes):
    """Each lane is a shared location with threads (begin, end, pid, tid, process, exit status or None)."""
    with archive(folder, CLOCK="monotonic") as known:
        known.writer.description = "recorder"
        for number, threads in enumerate(lanes):
            lane = known.location(f"[short processes] (shared {number})", "[short processes]")
            for first, last, pid, tid, process, status in threads:
                known.thread_count += 1
                names = {"comm": f"t{tid}", "process_comm": f"p{pid}"}
                identity = lane.attributes(pid=pid, tid=tid, process=process, **names)
                lane.write(events.ThreadBegin(START + first * MS, known.comm, known.thread_count, identity))
                lane.samples(first, last - first, "main")
                outcome = lane.attributes(exit_status=status)
                lane.write(events.ThreadEnd(START + last * MS, known.comm, known.thread_count, outcome))
        known.writer._realtime_timestamp = 1000 + begin / 1000
    return folder


def test_shared_locations_and_a_reused_pid(tracer):
    first = [
        [(0, 40, 5, 5, 0, 0), (50, 100, 6, 6, 1, None)],
        [(0, 100, 7, 7, 2, 3)],
        [(60, 100, 8, 8, 3, None)],
    ]
    second = [
        [(100, 110, 6, 6, 0, 0), (120, 130, 8, 9, 2, 0), (140, 200, 6, 6, 3, None)],
        [(100, 200, 7, 7, 1, 0)],
        [(100, 150, 8, 8, 2, 0)],
    ]
    folders = (
        write_interval(tracer.folder / "a", 0, 100, first),
        write_interval(tracer.folder / "b", 100, 200, second),
    )
    merge(tracer, *folders, load=contract.check_with_otf2_print)
    rows = view(tracer, "merged", "processes")
    lives = [(row["pid"], round(1000 * float(row["lifetime_s"])), row["threads"]) for row in rows]
    assert sorted(lives) == [
        ("5", 40, "1"),
        ("6", 60, "1"),
        ("6", 60, "1"),
        ("7", 100, "1"),
        ("7", 100, "1"),
        ("8", 90, "2"),
    ]


def write_calls(folder, begin, end, calls):
    """A call is (function, begin, end, whether it began in an earlier interval, *the calls inside it)."""
    with archive(folder, CLOCK="monotonic") as known:
        known.writer.description = "recorder"
        location = known.location()

        def write(callers, function, first, last, began_earlier, *inner):
            stack = [*callers, function]
            context = known.context(stack)
            location.write(events.CallingContextEnter(START + first * MS, context, 2))
            for call in inner:
                write(stack, *call)
            outcome = location.attributes(unstarted=1 if began_earlier else None)
            location.write(events.CallingContextLeave(START + last * MS, context, outcome))

        with location.thread(begin, end, 7, "work", exit_status=None):
            for call in calls:
                write([], *call)
        known.writer._realtime_timestamp = 1000 + begin / 1000
    return folder


@pytest.mark.parametrize("inner", ["read", "main"])
@pytest.mark.parametrize("order", ["outer first", "inner first", "a new call first"])
def test_carried_calls_are_joined_in_any_order(tracer, order, inner):
    """An interval enters a call of an earlier one only when it learns of it, which may be late."""
    ending, new = (inner, 100, 110, True), (inner, 130, 140, False)
    later = {
        "outer first": [("main", 100, 150, True, ending, new)],
        "inner first": [ending, ("main", 120, 150, True, new)],
        "a new call first": [ending, new, ("main", 145, 150, True)],
    }
    folders = (
        write_calls(tracer.folder / "a", 0, 100, [("main", 10, 100, False, (inner, 90, 100, False))]),
        write_calls(tracer.folder / "b", 100, 200, later[order]),
    )
    trace = merge(tracer, *folders, load=load_partial).trace
    location, own_events = the(trace.events.items())
    contract.check_nesting(trace, location, own_events)
    assert [
        (
            "enter" if isinstance(event, events.CallingContextEnter) else "leave",
            (event.time - own_events[0].time) // MS,
            [node.region.name for node in chain(event.calling_context)],
        )
        for event in own_events
        if isinstance(event, events.CallingContextEnter | events.CallingContextLeave)
    ] == [
        ("enter", 10, ["main"]),
        ("enter", 90, ["main", inner]),
        ("leave", 110, ["main", inner]),
        ("enter", 130, ["main", inner]),
        ("leave", 140, ["main", inner]),
        ("leave", 150, ["main"]),
    ]


def test_a_cut_interval_is_named_and_the_rest_is_joined(tracer, intervals):
    folders = [shutil.copytree(each, tracer.folder / each.name, symlinks=True) for each in intervals]
    file = folders[1] / "traces/0.evt"
    file.write_bytes(file.read_bytes()[:200])
    assert (
        f"'{folders[1]}' could not be read to their end" in merge(tracer, *folders, load=load_partial).stderr
    )
    assert len(view(tracer, "merged", "processes")) == 1
