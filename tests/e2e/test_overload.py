"""What cannot be recorded is counted and marked, and very many tasks cost no more than a few."""

import os
import re
import resource
import signal
import subprocess

import pytest
from otf2 import events

from expectations import assert_whole, during
from puppets import Puppet, process_state, process_status
from traces import leaves

EVERY_FAULT = ("-e", "page-faults:u", "-c", 1)
MINOR_FAULTS, MAJOR_FAULTS = 7, 9  # in /proc/PID/stat, after the name
OWN_LOCATIONS_MAX = 1000
DESCRIPTORS = 256


def lost(result, what):
    return int(re.search(rf"lost (\d+) {what}: a ring was full. Raise -m", result.stderr)[1])


def gaps(thread):
    marks = [mark.time for mark in thread.events_of(events.MeasurementOnOff)]
    return list(zip(marks[::2], marks[1::2], strict=True))


def assert_in_a_gap(thread, moment):
    assert any(start <= moment <= end for start, end in gaps(thread)), (moment, gaps(thread))


def fault_count(pid):
    state = process_state(pid)
    return int(state[MINOR_FAULTS]) + int(state[MAJOR_FAULTS])


def scheduling_record_count(pid):
    """A wait is a switch out, a wake-up and a switch in. A preemption lacks the wake-up."""
    waits, preemptions = (process_status(pid, f"{kind}voluntary_ctxt_switches") for kind in ("", "non"))
    return 3 * waits + 2 * preemptions


def warmed_up(tracer, *arguments):
    """The target has started up, so that the kernel's counts and the recording begin together."""
    puppet = Puppet(tracer, "--delay", 0.2, *arguments)
    puppet.do("faults", 1)
    puppet.do("naps", 1500)
    puppet.wait_for_checkpoints(1)
    return puppet


@pytest.mark.parametrize(("ring", "call_graph"), [(1, "fp"), ("64K", "dwarf")])
def test_recorded_and_lost_samples_add_up_to_those_produced(tracer, ring, call_graph):
    puppet = warmed_up(tracer, *EVERY_FAULT, "-m", ring, f"--call-graph={call_graph}")
    before = fault_count(puppet.pid)
    with puppet.recorder_stopped():
        unseen = puppet.do("faults", 3000)
    puppet.do("faults", 3000)
    produced = fault_count(puppet.pid) - before
    result = puppet.recording.stop(signal.SIGTERM, status=128 + signal.SIGTERM)
    thread = result.trace.thread(puppet.pid)
    recorded = [sample for sample in thread.samples if sample.time >= unseen["start_ns"]]
    assert len(recorded) + lost(result, "samples") == produced == 6000
    assert result.trace.lost_records == sum(map(int, re.findall(r"lost (\d+) ", result.stderr)))
    assert_in_a_gap(thread, unseen["end_ns"])
    assert "-m" in tracer.run("report", puppet.output).stderr


def test_recorded_and_lost_switches_add_up_to_those_produced(tracer):
    puppet = Puppet(tracer, "--no-instruction-sampling", "-m", 1)
    with puppet.recorder_stopped():
        unseen = puppet.do("naps", 2000)
    puppet.do("naps", 500)
    produced = scheduling_record_count(puppet.pid)
    result = puppet.dismiss().finish()
    thread = result.trace.thread(puppet.pid)
    recorded = len(thread.states("[sleeping]", "[blocked]")) + 2 * len(thread.states("[runnable]"))
    assert lost(result, "scheduling records") > 5000
    # The kernel's count has the start-up and lacks the exit, and a wake-up may come before its switch.
    assert recorded + lost(result, "scheduling records") == pytest.approx(produced, rel=0.01)
    assert_in_a_gap(thread, unseen["end_ns"])


def test_lifecycle_records_survive_a_flood(tracer):
    puppet = Puppet(tracer, *EVERY_FAULT, "-m", 1, "--call-graph=fp")
    with puppet.recorder_stopped():
        puppet.do("faults", 5000)
        puppet.do("threads", 200)
        puppet.do("processes", 50)
    result = puppet.dismiss().finish()
    trace = result.trace
    assert lost(result, "samples") > 4000
    main = trace.thread(puppet.pid)
    children = [thread for thread in trace.threads if thread is not main]
    assert len(children) == 250
    assert all(child.creator is main and child.exit_status == 0 for child in children)
    assert sum(child.parameters("exec") == ["/bin/true"] for child in children) == 50


def build_plugin(folder, name):
    """All have the same layout, so one's addresses are another's, but each has its own build ID."""
    source = f"static void {name}(volatile char *page) {{ *page = {ord(name[0])}; }} void *touch = {name};"
    library = folder / f"{name}.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-o", library, "-"], input=source, text=True, check=True)
    return library


def test_lost_mappings_never_give_wrong_names(tracer):
    plugins = {name: build_plugin(tracer.folder, name) for name in ("first", "other", "third")}
    puppet = Puppet(tracer, *EVERY_FAULT)
    os.sched_setaffinity(puppet.pid, [max(os.sched_getaffinity(0))])
    phases = []

    def run(name):
        phases.append((name, puppet.do("plugin", 50, plugins[name])))

    run("first")
    with puppet.recorder_stopped():
        puppet.do("mappings", 80000)
        for name in ("other", "first", "third"):
            run(name)
    puppet.wait_for_checkpoints(2)
    after = puppet.do("faults", 50)
    run("other")
    result = puppet.dismiss().finish()

    thread = result.trace.thread(puppet.pid)
    found = [leaves(during(phase, thread.samples, lambda sample: sample.time)) for _, phase in phases]
    for (name, _), counts in zip(phases, found, strict=True):
        assert counts.keys() & plugins.keys() <= {name}
        assert counts.total() >= 50
    assert (found[0]["first"], found[-1]["other"]) == (50, 50)
    assert leaves(during(after, thread.samples, lambda sample: sample.time))["touch_page"] == 50
    assert_in_a_gap(thread, phases[2][1]["end_ns"])
    assert "mappings" in result.stderr


def few_descriptors():
    resource.setrlimit(resource.RLIMIT_NOFILE, (DESCRIPTORS, DESCRIPTORS))


@pytest.mark.parametrize(
    ("kind", "count"),
    [
        ("threads", 4000),
        ("processes", 1200),
        ("threads", 100_000),
        ("processes", 10_000),
    ],
)
def test_short_tasks_take_bounded_descriptors_memory_and_files(tracer, record_property, kind, count):
    peak_file = tracer.folder / "peak"
    measured = ("/usr/bin/time", "--format=%M", "--output", peak_file)
    puppet = Puppet(tracer, "-m", "4M", prefix=measured, preexec_fn=few_descriptors)
    recorder = process_status(puppet.pid, "PPid")
    usage = []
    for _ in range(2):
        puppet.do(kind, count // 2)
        puppet.wait_for_checkpoints(1)
        usage.append((process_status(recorder, "RssAnon"), len(os.listdir(f"/proc/{recorder}/fd"))))
    trace = puppet.dismiss().finish().trace
    files = len(os.listdir(puppet.output / "traces"))
    peak_kib = int(peak_file.read_text())
    record_property("usage", f"{usage} files={files} peak_kib={peak_kib}")

    assert_whole(trace)
    assert len(trace.threads) == count + 1
    assert all(thread.exit_status == 0 for thread in trace.threads)
    assert files <= 2 * OWN_LOCATIONS_MAX
    (half_kib, _), (whole_kib, descriptors) = usage
    assert whole_kib < 64 * 1024 and whole_kib - half_kib < 8 * 1024
    assert descriptors < DESCRIPTORS // 2
    assert peak_kib < 256 * 1024
    groups = {location.group.name for location in trace.events}
    assert ("[short processes]" in groups) == (kind == "processes")
    rows = tracer.report(trace, "--view", "processes")
    assert sum(int(row["threads"]) for row in rows) == count + 1
