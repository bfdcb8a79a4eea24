"""-E and its kin: counts against perf stat's and the workloads' own, and the view `counters`."""

import os
import subprocess
from itertools import pairwise
from pathlib import Path

import pytest

import contract
from expectations import assert_refusal, assert_whole
from guests import Scenario
from recording import ON_CPU, WORKLOADS

REPEAT = WORKLOADS / "repeat"
SPLIT = WORKLOADS / "split"
PMUS = "/sys/bus/event_source/devices"
TSC = ["msr/tsc/"] if Path(PMUS, "msr/events/tsc").exists() else []
EVENTS = ["task-clock", "page-faults", "minor-faults", "cs", "cpu-migrations", "page-faults:u", *TSC]
METRICS_ALONE = ("--no-instruction-sampling", "--no-process-recording")


def last(timeline, name):
    return timeline.metric(name)[-1][1]


def total(trace, name):
    return sum(last(thread, name) for thread in trace.threads)


def totals(tracer, trace, *arguments):
    rows = tracer.report(trace, "--view", "counters", *arguments)
    return {row["event"]: float(row["value"]) for row in rows}


@pytest.fixture(scope="module")
def nested(module_tracer):
    """perf stat runs inside the recording, so that both count the very same run."""
    script = f"{REPEAT} faults 3000; {SPLIT} 0.5; for i in 1 2 3 4 5 6 7 8; do sleep 0.001; done"
    perf = ["perf", "stat", "-x", ";", "-o", "perf.csv", "-e", ",".join(EVENTS)]
    result = module_tracer.record("-E", ",".join(EVENTS), "--", *perf, "sh", "-c", script, env=ON_CPU)
    lines = [line.split(";") for line in (module_tracer.folder / "perf.csv").read_text().splitlines()]
    return result, {line[2]: float(line[0]) for line in lines if len(line) > 2}


@pytest.mark.parametrize("name", ["task-clock", "page-faults", "minor-faults", "page-faults:u", *TSC])
def test_counts_agree_with_perf_stat(nested, name):
    result, perf = nested
    counted = sum(last(thread, name) for thread in result.trace.threads if thread.comm != "perf")
    assert counted == pytest.approx(perf[name] * (1e6 if name == "task-clock" else 1), rel=0.02)


def test_values_rise_from_zero_to_each_threads_end(nested):
    trace = nested[0].trace
    assert_whole(trace)
    for thread in trace.threads:
        for name in EVENTS:
            times, values = zip(*thread.metric(name), strict=True)
            assert values[0] == 0 and list(values) == sorted(values) and times[-1] == thread.end
    units = {member.name: (member.unit, member.exponent) for member in trace.definitions.metric_members}
    assert (units["task-clock"], units["cs"]) == (("s", -9), ("#", 0))


def test_the_view_adds_up_in_every_grouping(module_tracer, nested):
    trace = nested[0].trace
    faults = total(trace, "page-faults")
    assert totals(module_tracer, trace)["page-faults"] == faults
    halves = (totals(module_tracer, trace, limit, trace.duration_s / 2) for limit in ("--to", "--from"))
    assert sum(half["page-faults"] for half in halves) == faults
    rows = {
        by: module_tracer.report(trace, "--view", "counters", "--by", by)
        for by in ("thread", "process", "function")
    }
    for each in rows.values():
        assert sum(int(row["page_faults"]) for row in each) == faults
        assert {float(row["counted_pct"]) for row in each} == {100}
    assert {int(row["tid"]): int(row["cs"]) for row in rows["thread"]} == {
        thread.tid: last(thread, "cs") for thread in trace.threads
    }
    seconds = {row["function"]: float(row["task_clock_s"]) for row in rows["function"]}
    split = nested[0].facts["split"]
    assert seconds["heavy"] / (seconds["heavy"] + seconds["light"]) == pytest.approx(
        split["heavy_on_cpu_ns"] / split["on_cpu_ns"], abs=0.06
    )


def test_a_short_command_is_counted_from_its_exec(tracer):
    command = ["setarch", "-R", REPEAT, "faults", "100"]
    perf = subprocess.run(["perf", "stat", "-x;", "-e", "faults", *command], capture_output=True, text=True)
    trace = tracer.record(*METRICS_ALONE, "--userspace-metric-event", " Faults", "--", *command).trace
    assert total(trace, "Faults") == pytest.approx(int(perf.stderr.split(";")[0]), rel=0.02)


def test_each_fault_goes_to_its_function(tracer):
    trace = tracer.record("-e", "faults", "-c", 1, "-E", "faults", "--", REPEAT, "faults", 1234).trace
    top = tracer.report(trace, "--view", "counters", "--by", "function")[0]
    assert (top["function"], top["faults"]) == ("cause_faults", "1234")


def test_short_threads_are_counted_to_their_exit(tracer):
    trace = tracer.record(*METRICS_ALONE, "-E", "syscalls:sys_enter_exit", "--", REPEAT, "threads", 300).trace
    assert [last(thread, "syscalls:sys_enter_exit") for thread in trace.threads] == [0] + [1] * 300


def test_switches_are_the_kernels_own_count(tracer):
    result = tracer.record("-E", "cs", "--", WORKLOADS / "scheduling")
    for phase in (facts for facts in result.facts.values() if "waits" in facts):
        values = result.trace.thread(phase["tid"]).metric("cs")
        before, after = (max(v for t, v in values if t <= phase[edge]) for edge in ("start_ns", "end_ns"))
        assert after - before == pytest.approx(phase["waits"] + phase["preemptions"], abs=2)


def test_a_running_process_is_counted_from_the_start_to_the_end(tracer):
    workload = tracer.workload("split", 60)
    workload.go()
    options = ("--no-instruction-sampling", "-E", "task-clock", "--metric-frequency", 200)
    result = tracer.record(*options, "--delay", 0.1, "-d", 0.4, "-p", workload.pid)
    thread = result.trace.thread("split")
    assert thread.cpu_s == pytest.approx(last(thread, "task-clock") / 1e9, rel=0.02)
    assert len(thread.metric("task-clock")) >= 100 * thread.cpu_s


def test_a_leader_paces_the_readings(tracer):
    options = ("--metric-leader", "page-faults", "--metric-count", 10, "-E", "task-clock")
    thread = tracer.record(*METRICS_ALONE, *options, "--", REPEAT, "faults", 5000).trace.thread("repeat")
    values = [value for _, value in thread.metric("page-faults")]
    assert values[-1] >= 5000
    assert max(after - before for before, after in pairwise(values)) <= 10


def test_rotated_archives_add_up(tracer):
    script = f"{REPEAT} faults 2000; sleep 1.1; {REPEAT} faults 2000"
    options = ("--rotate", 1, *METRICS_ALONE, "-E", "faults", "-t", "sched:*_process_exec")
    result = tracer.run("-o", "series", *options, "--", "sh", "-c", script)
    traces = [contract.load(path.parent) for path in (tracer.folder / "series").glob("0*/traces.otf2")]
    assert len(traces) >= 2, result.stderr
    assert 4000 < sum(total(trace, "faults") for trace in traces) < 4600
    assert sum(totals(tracer, trace)["sched:sched_process_exec"] for trace in traces) == 4


def test_standard_metrics_take_what_there_is(tracer):
    result = tracer.record("--standard-metrics", "-E", "cs", "--", "true")
    names = totals(tracer, result.trace).keys()
    assert {"task-clock", "page-faults", "cs"} <= names and "context-switches" not in names
    notices = [line for line in result.stderr.splitlines() if "--standard-metrics" in line]
    assert "ipc" in names or (len(notices) == 1 and "instructions" in notices[0])


def described_as(tracer, pmus):
    """A prefix under which sysfs seems to have these PMUs. Behind each stand the kernel's software events."""
    for name, files in pmus.items():
        for path, text in ({"type": 1, "format/event": "config:0-7"} | files).items():
            file = tracer.folder / "pmus" / name / path
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(f"{text}\n")
    return ["unshare", "-m", "sh", "-c", f'mount --bind pmus {PMUS} && exec "$@"', "sh"]


def test_uncore_boxes_are_polled_scaled_and_summed(tracer):
    box = {"cpumask": 0, "events/ticks": "event=0", "events/ticks.scale": 1e-6, "events/ticks.unit": "MiB"}
    prefix = described_as(tracer, {"uncore_imc_0": box, "uncore_imc_1": box})
    trace = tracer.record("-E", "imc/ticks/", "-i", 20, "--", "sleep", 0.3, prefix=prefix).trace
    (row,) = tracer.report(trace, "--view", "counters")
    assert (row["event"], row["unit"]) == ("imc/ticks/", "MiB") and row["scope"].startswith("package")
    times = [event.time for place, events in trace.events.items() if "imc" in place.name for event in events]
    assert float(row["value"]) == pytest.approx(2 * (times[-1] - times[0]) / 1e6, rel=0.2)


def test_an_event_of_one_kind_of_core_counts_only_there(tracer):
    cpus = sorted(os.sched_getaffinity(0))
    if len(cpus) < 2:
        pytest.skip("needs two CPUs")
    prefix = described_as(tracer, {"cpu_atom": {"cpus": cpus[0], "events/misses": "event=2"}})
    script = f"taskset -c {cpus[0]} {REPEAT} faults 1000; taskset -c {cpus[1]} {REPEAT} faults 5000"
    trace = tracer.record("-E", "cpu_atom/misses/", "--", "sh", "-c", script, prefix=prefix).trace
    assert 1000 < total(trace, "cpu_atom/misses/") < 1500


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["-E", "page-fualts"], 2, ["Did you mean page-faults"]),
        (["-E", ","], 2, ["no event"]),
        (["-E", "{cs,faults}"], 2, ["braces"]),
        (["-E", "software/config=0x7fff/"], 1, ["cannot count", "does not have it"]),
        (["--metric-count", 5], 2, ["--metric-leader"]),
        (["--metric-leader", "faults"], 2, ["--metric-count"]),
        (["--metric-leader", "cs", "--metric-count", 5, "--metric-frequency", 5], 2, ["one of them"]),
        (["--metric-leader", "sched:sched_switch", "--metric-count", 5], 2, ["-e sched:sched_switch -c"]),
        (["-E", "cs", "--metric-frequency", 0], 2, ["at least 1"]),
    ],
)
def test_refusals_come_before_the_command(tracer, arguments, status, words):
    assert_refusal(tracer.run("-o", "trace", *arguments, "--", "touch", "ran"), status, *words)
    assert not list(tracer.folder.iterdir())


SYSTEM = Scenario(
    """
    record trace -a -F 97 -E faults,cs,task-clock -t 'sched:sched_process_exec,power:cpu_idle' -- \
        "$WORKLOADS/repeat" faults 3000

    record calls -F 97 -s all --off-cpu -E faults,msr/tsc/ -t rcu:rcu_utilization -- sleep 0.2

    mkdir /sys/fs/cgroup/counted
    record cgroup --cgroup /sys/fs/cgroup/counted --no-instruction-sampling -E faults \
        -t 'syscalls:sys_enter_openat' -- sh -c '"$WORKLOADS/repeat" faults 5000
            echo $$ >/sys/fs/cgroup/counted/cgroup.procs; exec "$WORKLOADS/repeat" faults 1000'
    rmdir /sys/fs/cgroup/counted

    record hotplug --no-instruction-sampling -E faults -- sh -c 'taskset -c 1 "$WORKLOADS/repeat" faults 2000
        echo 0 >/sys/devices/system/cpu/cpu1/online; echo 1 >/sys/devices/system/cpu/cpu1/online
        sleep 1; taskset -c 1 "$WORKLOADS/repeat" faults 2000'
    """,
    slow=True,
)


@SYSTEM
def test_cpus_count_their_threads_and_idle_time(tracer, guest):
    trace = guest.trace()
    assert 3000 < last(trace.thread("repeat"), "faults") < 3300
    assert sum(last(cpu, "faults") for cpu in trace.cpus.values()) == total(trace, "faults")
    for cpu in trace.cpus.values():
        assert last(cpu, "task-clock") / 1e9 == pytest.approx(trace.duration_s, rel=0.1)
    rows = tracer.report(trace, "--view", "counters", "--by", "cpu")
    assert {row["cpu"]: int(row["cs"]) for row in rows} == {
        f"cpu {n}": last(cpu, "cs") for n, cpu in trace.cpus.items()
    }
    assert totals(tracer, trace)["faults"] == total(trace, "faults")
    assert any(cpu.metric("power:cpu_idle::state") for cpu in trace.cpus.values())


@SYSTEM
def test_counters_pass_the_verifier_beside_calls(guest):
    thread = guest.trace("calls").thread("sleep")
    assert 30 < last(thread, "faults") < 300 and last(thread, "msr/tsc/") > 0
    assert any(interval.name == "clock_nanosleep" for interval in thread.intervals)


@SYSTEM
def test_a_cgroup_counts_only_its_members(guest):
    trace = guest.trace("cgroup")
    assert 1000 < total(trace, "faults") < 1300
    assert trace.thread("repeat").metric("syscalls:sys_enter_openat::dfd")[0][1] == -100


@SYSTEM
def test_counting_goes_on_after_a_cpu_came_back(guest):
    faults = [last(thread, "faults") for thread in guest.trace("hotplug").threads if thread.comm == "repeat"]
    assert len(faults) == 2 and all(2000 < count < 2400 for count in faults)


def test_all_cpu_time_is_not_called_user_time(tracer):
    result = tracer.record("-E", "task-clock:u,page-faults:u", "true")
    events = [row["event"] for row in tracer.report(result.trace, "--view", "counters")]
    assert events == ["task-clock", "page-faults:u"]
    assert "'task-clock:u' is recorded as task-clock" in result.stderr


def test_no_count_is_lost_over_thousands_of_turns_on_a_cpu(tracer):
    """Some kernels omit a few of the switches to a thread."""
    script = f"{WORKLOADS / 'bursts'} turns 5000 >/dev/null & {WORKLOADS / 'bursts'} turns 5000; wait"
    result = tracer.record(
        *METRICS_ALONE, "-E", "syscalls:sys_enter_clock_nanosleep", "--", "sh", "-c", script
    )
    thread = result.trace.thread(result.facts["turns"]["tid"])
    assert last(thread, "syscalls:sys_enter_clock_nanosleep") == 5000
