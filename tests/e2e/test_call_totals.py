"""The view `calls`: percentiles and totals hold under filters, sleep, rotation and a full ring."""

import math
import os
import shutil
import signal
import subprocess
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import otf2
import pytest
from otf2 import events

import contract
import known_archives
from call_checks import call_counts, calls
from recording import WORKLOADS, wait_until
from traces import the

TALLIED = WORKLOADS / "tallied"
THREADS = 400
COUNT = 500
UNSAMPLED = "--no-instruction-sampling"
FILTERS = {
    "min-duration": ("--min-duration", "1s"),
    "loops": ("--filter", "loops", "--max-overhead", 100),
    "max-size": ("--no-filter", "--max-size", "64K"),
}


def rows_of(tracer, folder, *arguments):
    return tracer.report(SimpleNamespace(directory=folder), *arguments)


def row_of(tracer, folder, function):
    return the(row for row in rows_of(tracer, folder, "--view", "calls") if row["function"] == function)


def probe(tracer, function, *options, mode, count):
    program = shutil.copy(TALLIED, tracer.folder)
    result = tracer.record("--uprobe", f"{program}:{function}", *options, "--", program, mode, count)
    return result, row_of(tracer, result.trace.directory, function)


def test_percentiles_of_kept_calls_are_exact(tracer):
    result, row = probe(tracer, "request", "--no-filter", mode="requests", count=333)
    durations = sorted(call.end - call.start for call in calls(result.trace, "request"))
    assert len(durations) == 333
    for percent in (50, 99):
        truth = durations[math.ceil(333 * percent / 100) - 1]
        assert float(row[f"p{percent}_us"]) == pytest.approx(truth / 1000, abs=0.006)


@pytest.mark.parametrize(
    "options",
    [*FILTERS.values(), ("--filter", "steady", "--max-overhead", 100)],
    ids=[*FILTERS, "steady"],
)
def test_percentiles_of_filtered_calls_are_within_5_percent(tracer, options):
    result, row = probe(tracer, "request", UNSAMPLED, *options, mode="requests", count=3000)
    assert int(row["calls"]) == 3000 and int(row["filtered"]) > 300
    for name in ("p50", "p99"):
        least, most = result.facts["inside"][name], result.facts["outside"][name]
        assert 0.95 * least <= 1000 * float(row[f"{name}_us"]) <= 1.05 * most


@pytest.mark.parametrize("options", FILTERS.values(), ids=FILTERS)
def test_the_time_of_a_filtered_recursion_counts_once(tracer, options):
    result, row = probe(tracer, "descend", UNSAMPLED, *options, mode="recursion", count=300)
    truth = result.facts["descend"]
    assert int(row["calls"]) == truth["calls"] and int(row["filtered"]) > 0
    assert truth["inside"] <= 1e9 * float(row["total_s"]) <= truth["outside"]


def test_a_histogram_in_powers_of_two_gives_only_the_percentiles_that_it_can(tracer):
    histograms = {
        "wide": {"min": 1100, "max": 5000, "under_2048_ns": 999, "under_8192_ns": 1},
        "narrow": {"min": 1100, "max": 1150, "under_2048_ns": 1000},
    }
    with (
        known_archives.archive(tracer.folder / "old") as archive,
        archive.location().thread(0, 9, 7, "w") as out,
    ):
        define = archive.define
        members = [
            define.metric_member("filtered::calls", value_type=otf2.Type.UINT64),
            define.metric_member("filtered::time", value_type=otf2.Type.UINT64, exponent=-9),
        ]
        for name, numbers in histograms.items():
            region = {define.attribute("region", type=otf2.Type.REGION): archive.context([name]).region}
            values = out.attributes(**numbers) | region
            out.write(
                events.Metric(known_archives.START, define.metric_class(members), [1000, 1120000], values)
            )
    wide, narrow = (row_of(tracer, tracer.folder / "old", name) for name in histograms)
    assert (wide["calls"], float(wide["max_us"]), wide["p50_us"], wide["p99_us"]) == ("1000", 5, "", "")
    assert 1.1 <= float(narrow["p50_us"]) <= 1.15
    assert "too coarse" in tracer.run("report", "old", "--view", "calls").stdout
    bins = rows_of(tracer, tracer.folder / "old", "--view", "calls", "--by", "duration")
    assert [(r["from_ns"], r["calls"]) for r in bins if r["function"] == "wide"] == [
        ("1024", "999"),
        ("4096", "1"),
    ]


def start_waiting(tracer, *options, mode, count=COUNT):
    return tracer.start(*options, "--", TALLIED, mode, count, stdin=subprocess.PIPE).wait_for_output(
        "waiting"
    )


def let_end(running):
    running.process.stdin.close()
    result = running.wait()
    assert result.status == 0, result.stderr


def live_count(tracer, folder):
    report = tracer.run(
        "report", folder, "--view", "calls", "--format", "csv", env={"TMPDIR": str(tracer.folder)}
    )
    return sum(int(line.split(",")[1]) for line in report.stdout.splitlines() if line.startswith("getppid,"))


@pytest.mark.parametrize(("mode", "total"), [("sleepers", THREADS * COUNT), ("spinner", COUNT)])
def test_a_live_report_and_a_killed_recording_have_the_calls_of_quiet_threads(tracer, mode, total):
    running = start_waiting(tracer, "-s", "getppid", "--min-duration", "1s", UNSAMPLED, mode=mode)
    wait_until(lambda: live_count(tracer, running.output) == total, "a report of all calls")
    os.killpg(running.process.pid, signal.SIGKILL)
    running.wait()
    wait_until(lambda: tracer.run("recover", running.output).status == 0, "the recovery")
    assert call_counts(contract.load(running.output)) == {"getppid": total}


def test_a_dump_has_the_calls_of_sleeping_threads(tracer):
    running = start_waiting(tracer, "-s", "getppid", "--flight-recorder", "1000s", mode="sleepers")
    running.process.send_signal(signal.SIGUSR1)
    dump = the(wait_until(lambda: list(running.output.glob("*/traces.otf2")), "the dump")).parent
    let_end(running)
    assert call_counts(contract.load(dump)) == {"getppid": THREADS * COUNT}
    assert call_counts(contract.load(running.output)) == {"getppid": THREADS * COUNT}


def intervals(running):
    return sorted(running.output.glob("[0-9]*_*"))


def wait_for_sleepers(running):
    def all_read():
        child = (
            Path(f"/proc/{running.process.pid}/task/{running.process.pid}/children").read_text().split()[0]
        )
        waits = [(task / "wchan").read_text() for task in Path(f"/proc/{child}/task").iterdir()]
        return len(waits) == THREADS + 1 and all("pipe" in wait for wait in waits)

    wait_until(all_read, "all threads to sleep")


def rotate_twice(tracer, *options):
    """The archives, and how many had begun when the last call of getppid returned."""
    running = start_waiting(
        tracer, "-s", "getppid", "--posix-io", "--rotate", "1s", *options, mode="sleepers"
    )
    wait_for_sleepers(running)
    begun = len(intervals(running))
    wait_until(lambda: len(intervals(running)) >= begun + 2, "two rotations")
    let_end(running)
    return intervals(running), begun


def totals(rows, key, column):
    sums = Counter()
    for row in rows:
        sums[row[key].split(":")[0]] += float(row[column])
    return sums


def test_each_call_counts_once_in_a_rotation_and_in_its_own_interval(tracer):
    folders, begun = rotate_twice(tracer)
    early = sum((call_counts(contract.load(folder)) for folder in folders[:begun]), Counter())
    assert early["getppid"] == THREADS * COUNT

    assert tracer.run("merge", "-o", "merged", *folders).status == 0
    # The dynamic linker reads files, too.
    loading = len(
        [call for call in calls(contract.load(folders[0]), "read") if call.attributes.get("result")]
    )
    for parts in (folders, [tracer.folder / "merged"]):
        rows = [row for part in parts for row in rows_of(tracer, part, "--view", "calls")]
        assert totals(rows, "function", "calls")["read"] == THREADS + 1 + loading
        files = [row for part in parts for row in rows_of(tracer, part, "--view", "io")]
        assert totals(files, "file", "reads")["pipe"] == THREADS + 1
        reads = [row for row in rows if row["function"] == "read" and int(row["calls"])]
        whole_s = sum(int(row["calls"]) * float(row["mean_us"]) for row in reads) / 1e6
        assert whole_s == pytest.approx(totals(rows, "function", "total_s")["read"], rel=1e-3)
        assert float(reads[-1]["p50_us"]) > 0.9e6


def test_a_thinned_rotation_counts_each_call_once(tracer):
    folders, _ = rotate_twice(tracer, "--max-size", "52K")
    assert len(contract.load(folders[-2]).threads) < THREADS
    rows = [row for folder in folders for row in rows_of(tracer, folder, "--view", "calls")]
    assert THREADS < totals(rows, "function", "calls")["read"] < 2 * THREADS


@pytest.mark.parametrize(("count", "has_room_for_bins"), [(1, True), (100, False)])
def test_calls_that_find_the_ring_full_stay_in_the_totals(tracer, count, has_room_for_bins):
    options = ("-s", "all", "--no-filter", "-m", "64K", UNSAMPLED, "--no-process-recording")
    running = start_waiting(tracer, *options, mode="flood", count=count)
    wait_for_sleepers(running)
    running.process.send_signal(signal.SIGSTOP)
    running.process.stdin.close()
    running.wait_for_output("done")
    running.process.send_signal(signal.SIGCONT)
    trace = running.finish().trace
    assert trace.lost_records > 0
    rows = {row["function"]: row for row in tracer.report(trace, "--view", "calls")}
    expected = {f"syscall_{number}": THREADS * count for number in range(390, 420)}
    expected |= {"getppid": 5000, "exit": THREADS, "exit_group": 1}
    assert {name: int(rows[name]["calls"]) for name in expected} == expected
    if has_room_for_bins:
        assert all(rows[name]["p99_us"] for name in expected if name.startswith("syscall_"))
    assert int(rows["read"]["calls"]) > THREADS and rows["read"]["unfinished"] == "0"
