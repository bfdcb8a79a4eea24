"""--irq and --idle. They see the whole machine, so they run in guests only."""

import subprocess

import pytest

import contract
from expectations import assert_absent, assert_whole
from guests import Scenario
from kernel_checks import bounds, counters, view
from recording import BUILD, CHECKOUT
from traces import the

VECTORS = {
    "LOC": ("local_timer",),
    "RES": ("reschedule",),
    "CAL": ("call_function", "call_function_single"),
    "IWI": ("irq_work",),
}
POWER_TABLE = BUILD / "power.aml"


def compile_power_table():
    subprocess.run(["iasl", "-p", POWER_TABLE, CHECKOUT / "tests/fixtures/acpi/power.asl"], check=True)


def with_drivers(script):
    """acpi-cpufreq refuses the family of QEMU's default CPU."""
    qemu = ("-acpitable", f"file={POWER_TABLE}", "-cpu", "max,family=6")
    options = tuple(word for argument in qemu for word in ("--qemu", argument))
    script = f"cpus=/sys/devices/system/cpu\n{script}"
    return Scenario(script, slow=True, options=options, prepare=compile_power_table)


INTERRUPTS = Scenario(
    """
    cp /usr/bin/cat /tmp/first; cp /usr/bin/cat /tmp/second; cp /usr/bin/sleep /tmp/bystander
    /tmp/bystander 2 &
    record trace --irq --no-instruction-sampling -- sh -c '/tmp/first /proc/interrupts /proc/softirqs >before
        ls -l /usr/lib/apt/methods /usr/lib/tmpfiles.d; sleep 1
        /tmp/second /proc/interrupts /proc/softirqs >after'
    record sampled -A -F 200 --irq --idle -- sleep 1
    """,
    slow=True,
)
ASLEEP = Scenario(
    """
    grep -m1 MHz /proc/cpuinfo >megahertz
    attach trace -a --idle
    sleep 4
    stop trace
    attach killed -a --idle
    sleep 0.1; taskset -c 0 sh -c 'until [ $(($(date +%s) - '$(date +%s)')) -ge 3 ]; do :; done'
    kill -KILL $recorder
    "$TRACER" recover killed
    """,
    slow=True,
)
STATES = with_drivers("""
    cp /usr/bin/grep /tmp/first; cp /usr/bin/grep /tmp/second; cp /usr/bin/sleep /tmp/napper
    files=$(echo $cpus/cpu1/cpuidle/state*/{usage,time})
    record trace --idle -- sh -c "/tmp/first . $files >before; sleep 2; /tmp/second . $files >after; nproc"
    for state in 2 3; do echo 1 >$cpus/cpu1/cpuidle/state$state/disable; done
    record shallow --idle -- taskset -c 1 sh -c 'for _ in 1 2 3 4 5; do /tmp/napper 0.3; done'
    for state in 2 3; do echo 0 >$cpus/cpu1/cpuidle/state$state/disable; done
    """)
FREQUENCIES = with_drivers("""
    modprobe -a acpi-cpufreq cpufreq_userspace
    policy=$cpus/cpu0/cpufreq
    echo userspace >$policy/scaling_governor
    echo 2000000 >$policy/scaling_setspeed
    attach trace -a --idle --rotate 2 --delay 0.2
    for kilohertz in 1000000 3000000; do sleep 0.2; echo $kilohertz >$policy/scaling_setspeed; done
    sleep 2.5
    stop trace
    """)


def named(timeline, *names):
    return [interval for interval in timeline.intervals if interval.name in names]


@INTERRUPTS
def test_counts_are_those_of_proc(guest):
    trace = guest.trace()
    assert_whole(trace)
    before, after = (counters(guest.text(name)) for name in ("before", "after"))
    readers = trace.thread("first"), trace.thread("second")
    soft = list(after)[list(after).index("HI") :]
    devices = {label: (name,) for label, (_, name) in after.items() if label.isdigit()}
    seen = set()
    for label, names in (VECTORS | devices | {name: (name,) for name in soft}).items():
        for number, cpu in trace.cpus.items():
            count = after[label][0][number] - before[label][0][number]
            least, most = bounds(named(cpu, *names), *readers)
            assert least <= count <= most, (label, names, number)
            seen |= {label} if least else set()
    assert seen >= {"LOC", "TIMER", "RCU"} and seen & devices.keys()


@INTERRUPTS
def test_the_view_adds_up_and_names_only_our_tasks(guest):
    trace = guest.trace()
    rows = view(trace, "irq", "--by", "cpu")
    for row in rows:
        assert int(row["count"]) == len(named(trace.cpus[int(row["cpu"])], row["name"]))
    ticks = [tick for cpu in trace.cpus.values() for tick in named(cpu, "local_timer")]
    row = the(row for row in view(trace, "irq") if row["name"] == "local_timer")
    assert (row["kind"], row["irq"]) == ("hard", "")
    assert float(row["total_s"]) == pytest.approx(sum(tick.duration_s for tick in ticks), abs=1e-5)
    after = counters(guest.text("after"))
    assert all(after[row["irq"]][1] == row["name"] for row in rows if row["irq"])
    ours = {f"{thread.comm} ({thread.tid})" for thread in trace.threads}
    tasks = {row["task"] for row in view(trace, "irq", "--by", "task")}
    assert tasks & ours and "[idle]" in tasks and tasks <= ours | {"[idle]", "[other]"}
    assert_absent(trace.directory, [b"bystander\0", b"bystander ("])


@INTERRUPTS
def test_samples_of_an_idle_cpu_lie_inside_its_state(guest):
    samples = [sample for cpu in guest.trace("sampled").cpus.values() for sample in cpu.samples]
    assert any(sample.stack[:2] == ("halt", "local_timer") and len(sample.stack) > 2 for sample in samples)
    assert "wake idle CPUs" in guest.result("sampled").stderr


@ASLEEP
def test_the_recorder_lets_the_cpus_sleep(guest):
    trace = guest.trace()
    assert not trace.samples
    recorder = trace.process("bpftrace-otf2")
    assert {cpu for thread in recorder.threads for cpu in thread.cpus} == {0}
    # Otherwise it comes by 40 times a second.
    assert sum(len(thread.states("[sleeping]")) for thread in recorder.threads) <= 2 * trace.duration_s + 15


@ASLEEP
def test_without_drivers_a_cpu_halts_at_the_frequency_of_cpuinfo(guest):
    trace = guest.trace()
    rows = view(trace, "idle")
    assert {(row["cpu"], row["state"]) for row in rows} == {(c, s) for c in "01" for s in ("halt", "[awake]")}
    assert sum(float(row["residency_percent"]) for row in rows) == pytest.approx(200, abs=0.01)
    megahertz = float(guest.text("megahertz").split(":")[1])
    assert [float(row["frequency_mhz"]) for row in rows] == pytest.approx([megahertz] * 4, abs=0.01)
    assert not view(trace, "idle", "--by", "period") and not view(trace, "irq")


@ASLEEP
def test_a_killed_recording_is_recovered(guest):
    trace = guest.trace("killed")
    assert trace.properties["COMPLETE"] == "false"
    assert any(thread.comm == "date" for thread in trace.threads) and named(trace.cpus[1], "halt")


@STATES
def test_residency_is_that_of_sysfs(guest):
    trace = guest.trace()
    before, after = (dict(line.rsplit(":") for line in guest.text(n).split()) for n in ("before", "after"))
    readers = trace.thread("first"), trace.thread("second")
    entered = 0
    for index, name in enumerate(("POLL", "C1", "C2", "C3")):
        folder = f"/sys/devices/system/cpu/cpu1/cpuidle/state{index}"
        usage, time = (int(after[f"{folder}/{f}"]) - int(before[f"{folder}/{f}"]) for f in ("usage", "time"))
        periods = named(trace.cpus[1], name)
        least, most = bounds(periods, *readers)
        assert least <= usage <= most, name
        least_s, most_s = bounds(periods, *readers, lambda period: period.duration_s)
        assert least_s * 0.9 - 0.05 <= time / 1e6 <= most_s * 1.01 + 0.001, name
        entered += usage
    assert entered
    for row in view(trace, "idle"):
        periods = named(trace.cpus[int(row["cpu"])], row["state"])
        if row["state"] != "[awake]":
            assert int(row["periods"]) == len(periods)
            assert float(row["time_s"]) == pytest.approx(sum(p.duration_s for p in periods), abs=1e-5)


@STATES
def test_the_command_keeps_the_cpus_that_the_recorder_gives_up(guest):
    assert guest.result().stdout == "2\n"


@STATES
def test_long_periods_in_a_shallow_state_are_listed(guest):
    trace = guest.trace("shallow")
    rows = [row for row in view(trace, "idle", "--by", "period") if row["cpu"] == "1"]
    long_ones = [period for period in named(trace.cpus[1], "POLL", "C1") if period.duration_s >= 0.001]
    rows = [row for row in rows if row["state"] in ("POLL", "C1")]
    assert len(rows) == len(long_ones)
    for row in (row for row in rows if row["state"] == "C1"):
        deeper = "C3" if float(row["duration_s"]) >= 0.01 else "C2"
        assert (row["deeper_state"], row["deeper_disabled"]) == (deeper, "1")
    assert any(row["ran_before"].startswith("napper (") for row in rows)
    assert any(row["ran_after"].startswith("napper (") and row["ended_by"] == "local_timer" for row in rows)


@FREQUENCIES
def test_frequencies_are_known_from_each_archives_start(guest):
    paths = sorted((guest.folder / "trace").glob("*/traces.otf2"))
    traces = sorted((contract.load(path.parent) for path in paths), key=lambda trace: trace.start)
    assert len(traces) >= 2
    for number in (0, 1):
        series = [trace.cpus[number].metric("frequency") for trace in traces]
        assert [own[0][0] for own in series] == [trace.start for trace in traces]
        values = [value for own in series for _, value in own]
        assert list(dict.fromkeys(values)) == [2000000, 1000000, 3000000] and values[-1] == 3000000
    rows = [row for trace in traces for row in view(trace, "idle", "--by", "frequency")]
    assert {row["frequency_mhz"] for row in rows} == {"1000", "2000", "3000"}


UNPLUGGED = Scenario(
    """
    online=/sys/devices/system/cpu/cpu1/online
    trap "echo 1 >$online" EXIT
    record trace --idle -- sh -c "echo 0 >$online; /usr/bin/sleep 1; echo 1 >$online; taskset -c 1 ls; nproc"
    echo 0 >$online
    record from_start --idle -- sh -c "/usr/bin/sleep 1; echo 1 >$online; taskset -c 1 ls; nproc"
    """,
    slow=True,
)


@UNPLUGGED
@pytest.mark.parametrize("name", ["trace", "from_start"])
def test_an_offline_cpu_is_not_awake(guest, name):
    trace = guest.trace(name)
    nap, period = trace.thread("sleep"), the(named(trace.cpus[1], "[offline]"))
    assert period.start <= nap.start and nap.end <= period.end <= trace.thread("ls").end
    row = the(row for row in view(trace, "idle") if row["state"] == "[offline]")
    assert (row["cpu"], row["periods"], row["frequency_mhz"]) == ("1", "", "")
    assert float(row["time_s"]) == pytest.approx(period.duration_s, abs=1e-5)
