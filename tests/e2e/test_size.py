"""--max-size, --in-memory and --flight-recorder, against a workload's own counts and the files it wrote."""

import os
import re
import signal
import sys
from pathlib import Path

import pytest
from otf2 import events

import contract
from call_checks import bytes_moved, call_counts, within
from expectations import assert_time_on_cpu
from guests import Scenario
from recording import ON_CPU, WORKLOADS, wait_until
from traces import the

PHASES = WORKLOADS / "phases"
SIZE = (96 + os.cpu_count()) * 1024
EVERYTHING = ("-F", "10000", "--no-filter", "--posix-io", "-E", "page-faults", "-i", "1ms", "--sysstat")

WHOLE_MACHINE = Scenario(
    """
    all="-a --irq --block-io --idle -A --no-filter -t sched:sched_switch -E page-faults"
    record thinned $all --max-size 96K -- "$WORKLOADS/phases" 2 /tmp
    du -sb thinned >bytes
    record window $all --flight-recorder 500ms -- "$WORKLOADS/phases" 1 /tmp
    """,
    slow=True,
)


def size_of(folder):
    return sum(path.stat().st_size for path in (folder, *folder.rglob("*")))


def assert_files_exact(trace, folder):
    written = within(folder, bytes_moved(trace)[1])
    assert written == {name: (folder / name).stat().st_size for name in ("early", "late")}


def total(trace, name):
    return sum(value for thread in trace.threads for _, value in thread.metric(name))


@pytest.fixture(scope="module")
def thinned(module_tracer):
    folder = module_tracer.folder
    return module_tracer.record("-v", "--max-size", SIZE, *EVERYTHING, "--", PHASES, 2, folder, env=ON_CPU)


def test_the_archive_fits_and_says_what_was_thinned(thinned):
    assert SIZE / 4 < size_of(Path(thinned.trace.directory)) <= SIZE
    assert "compacted the journal" in thinned.stderr and thinned.trace.lost_records == 0
    for what in ("samples", "calls", "waits", "threads"):
        assert f"--max-size thinned {what}" in thinned.trace.properties["NOTICES"]
    assert re.search(r"slowed to 1/\d+ of its rate at .* --max-size", thinned.trace.properties["NOTICES"])


def test_counts_and_bytes_stay_exact(module_tracer, thinned):
    facts = thinned.facts["phases"]
    assert_files_exact(thinned.trace, module_tracer.folder)
    assert call_counts(thinned.trace)["write"] == facts["writes"]
    shown = sum(thread.tid != 0 for thread in thinned.trace.threads)
    assert shown + total(thinned.trace, "filtered::threads") == 1 + facts["children"]
    opens = {row["file"]: row["opens"] for row in module_tracer.report(thinned.trace, "--view", "io")}
    assert opens[str(module_tracer.folder / "late")] == "1"


def test_samples_cover_the_run_evenly_and_weigh_what_it_ran(thinned):
    main = max(thinned.trace.threads, key=lambda thread: len(thread.samples))
    weight = the({sample.weight for sample in main.samples})
    assert weight > 100_000 and (weight // 100_000).bit_count() == 1
    assert weight * len(main.samples) == pytest.approx(thinned.facts["phases"]["cpu_ns"], rel=0.25)
    early, late = (sum(name in sample.stack for sample in main.samples) for name in ("early", "late"))
    assert early > 5 and 0.4 < early / late < 2.5


def test_processes_still_add_up(module_tracer, thinned):
    cpu_s = thinned.facts["phases"]["cpu_ns"] / 1e9
    rows = module_tracer.report(thinned.trace, "--view", "processes")
    assert sum(int(row["threads"]) for row in rows) == 1 + thinned.facts["phases"]["children"]
    row = rows[0]
    assert float(row["cpu_s"]) == pytest.approx(cpu_s, rel=0.05)
    waited_s = sum(float(row[f"{state}_s"]) for state in ("runnable", "sleeping", "blocked"))
    assert_time_on_cpu(float(row["lifetime_s"]) - waited_s, thinned.facts["phases"], 0.25)


def test_a_run_that_fits_is_left_whole(tracer):
    trace = tracer.record("--max-size", " 1 gib", "--", WORKLOADS / "split", "0.05").trace
    assert "NOTICES" not in trace.properties and trace.properties["MAX_SIZE"] == str(1 << 30)


def test_a_compacted_journal_is_recovered_within_the_size(tracer):
    running = tracer.start("-v", "--max-size", SIZE, *EVERYTHING, "--", PHASES, 100, tracer.folder)
    running.wait_for(lambda: running.stderr.count("compacted") > 2, "compactions")
    os.killpg(running.process.pid, signal.SIGKILL)
    running.wait()
    assert tracer.run("recover", running.output).status == 0
    assert size_of(running.output) <= SIZE
    assert (
        0
        < call_counts(contract.load(running.output))["write"] * 7
        <= (tracer.folder / "early").stat().st_size
    )


def test_in_memory_writes_nothing_until_the_end(tracer):
    script = f"cat /proc/$PPID/io; {PHASES} 0.6 {tracer.folder}; cat /proc/$PPID/io; du -b trace0/journal"
    result = tracer.record("-q", "--in-memory", "--max-size", SIZE, *EVERYTHING, "--", "sh", "-c", script)
    before, after = re.findall(r"wchar: (\d+)", result.stdout)
    # Threads wake each other with eight bytes.
    assert int(after) - int(before) < 8192 and "0\ttrace0/journal" in result.stdout
    assert size_of(Path(result.trace.directory)) <= SIZE
    assert_files_exact(result.trace, tracer.folder)


def test_a_dump_and_the_last_archive_are_whole_windows(tracer):
    script = f"""
import os, subprocess, threading, time
threading.Thread(target=os.read, args=(os.pipe()[0], 1), daemon=True).start()
subprocess.run(["true"])
time.sleep(0.6)
print("started", flush=True)
os.spawnl(os.P_WAIT, "{PHASES}", "phases", "100", "{tracer.folder}")
"""
    options = ("-v", "--flight-recorder", "500ms", "--no-filter", "--posix-io")
    running = tracer.start(*options, "--", sys.executable, "-c", script).wait_for_output("started")
    compactions = running.stderr.count("compacted")
    running.wait_for(lambda: running.stderr.count("compacted") > compactions + 1, "it dropped the start")
    running.process.send_signal(signal.SIGUSR1)
    dump = the(wait_until(lambda: list(running.output.glob("*/traces.otf2")), "the dump")).parent
    last = running.stop(signal.SIGTERM, status=128 + signal.SIGTERM).trace
    os.killpg(running.process.pid, signal.SIGKILL)
    first = contract.load(dump)
    assert first.start < last.start
    for trace in (first, last):
        assert trace.definitions.clock_properties.trace_length == 500_000_000 and trace.lost_records == 0
        assert "true" not in {thread.comm for thread in trace.threads}
        assert any("early" in sample.stack for sample in trace.samples)
        assert within(tracer.folder, bytes_moved(trace)[1]).keys() == {"early"}
    waiting = the(call for thread in first.threads for call in thread.calls("read") if call.duration_s > 0.49)
    assert (
        waiting.attributes.keys() == {"unstarted", "unfinished", "lasted"} and "start_thread" in waiting.stack
    )


def test_without_the_flight_recorder_the_signal_is_the_commands(tracer):
    running = tracer.start("--max-size", "1M", "--", "sh", "-c", "echo started; exec sleep 100")
    running.wait_for_output("started").stop(signal.SIGUSR1, status=128 + signal.SIGUSR1)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--max-size", "10K"), "at least"),
        (("--max-size", "0"), "at least"),
        (("--flight-recorder", "0"), "too short"),
        (("--flight-recorder", "1s", "--rotate", "1s"), "Choose one"),
        (("--in-memory", "--rotate", "1s"), "Choose one"),
        (("--in-memory", "--max-size", "900000G"), "Lower --max-size"),
    ],
)
def test_what_cannot_be_met_is_refused_at_the_start(tracer, options, cause):
    result = tracer.run(*options, "true")
    assert result.status == 2 and cause in result.stderr and not list(tracer.folder.iterdir())


@WHOLE_MACHINE
def test_the_whole_machine_is_thinned_to_totals(guest):
    trace = guest.trace("thinned")
    assert int(guest.text("bytes").split()[0]) <= 96 * 1024
    assert "thinned interrupts" in trace.properties["NOTICES"]
    ticks = [
        event.values[0]
        for own_events in trace.events.values()
        for event in own_events
        if isinstance(event, events.Metric) and getattr(event.metric, "scope", None)
        if event.metric.scope.name == "local_timer"
    ]
    assert len(ticks) > 1 and ticks == sorted(ticks) and ticks[-1] > 100


@WHOLE_MACHINE
def test_a_window_of_the_whole_machine_keeps_its_cpus(guest):
    trace = guest.trace("window")
    assert trace.definitions.clock_properties.trace_length == 500_000_000
    assert any(interval.name == "local_timer" for cpu in trace.cpus.values() for interval in cpu.intervals)
