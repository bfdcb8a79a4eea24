"""Energy, frequency, registers and sensors. powercap and cpufreq are fixture trees; the rest is real."""

import re
from pathlib import Path

import otf2
import pytest

import contract
from guests import Scenario
from series import series_of

RANGE_UJ = 262143328850
ZONES = {
    "intel-rapl:0": "package-0",
    "intel-rapl:0:0": "core",
    "intel-rapl:0:1": "dram",
    "intel-rapl:1": "psys",
    "intel-rapl:2": "package-7-die-1",
    "intel-rapl:2:0": "dram",
    "intel-rapl-mmio:0": "package-0",
}
START_UJ = RANGE_UJ + 1 - 250_000_000
# Each step is 100 J in a package, which wraps at the third, and 10 J in its memory.
SPEND = """
    set_to() {{ echo $2 >new && mv new class/powercap/$1/energy_uj; }}
    for step in $(seq {steps}); do
        set_to intel-rapl:0 $((({start} + step * 100000000) % {modulus}))
        set_to intel-rapl:0:1 $(({start} + step * 10000000))
        sleep {pause}
    done
"""


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"{text}\n")


def with_folder(source, target):
    """A prefix under which the tracer, and nothing else, sees one folder in place of another."""
    return ("unshare", "--mount", "sh", "-c", f'mount --bind {source} {target} && exec "$@"', "sh")


def powercap(tracer, zones=ZONES, vendor="GenuineIntel"):
    cpuinfo = re.sub(r"(?m)^vendor_id.*", f"vendor_id\t: {vendor}", Path("/proc/cpuinfo").read_text())
    write(tracer.folder / "cpuinfo", cpuinfo)
    (tracer.folder / "class").mkdir()
    for zone, name in zones.items():
        for file, text in (("name", name), ("energy_uj", START_UJ), ("max_energy_range_uj", RANGE_UJ)):
            write(tracer.folder / "class/powercap" / zone / file, text)
    processor = with_folder(tracer.folder / "cpuinfo", "/proc/cpuinfo")
    return (*processor, *with_folder(tracer.folder / "class", "/sys/class"))


def spend(steps, pause):
    return ("--", "bash", "-c", SPEND.format(steps=steps, pause=pause, start=START_UJ, modulus=RANGE_UJ + 1))


@pytest.fixture(scope="module")
def energy(module_tracer):
    prefix = powercap(module_tracer)
    write(module_tracer.folder / "class/powercap/intel-rapl:3/name", "package-3")
    return module_tracer.record("-X", "-i", " 20 MS", *spend(6, 0.1), prefix=prefix)


def test_each_domain_has_energy_and_power_in_its_scope(energy):
    domains = {
        *(("package", "package 0"), ("core", "package 0"), ("dram", "package 0"), ("psys", "host")),
        *(("package-die-1", "package 7"), ("dram-die-1", "package 7")),
    }
    series = series_of(energy.trace)
    assert series.keys() == {(f"{kind}::{n}", scope) for kind in ("energy", "power") for n, scope in domains}
    joules, watts = series["energy::core", "package 0"].member, series["power::core", "package 0"].member
    assert (joules.unit, joules.exponent, joules.metric_mode) == ("J", -6, otf2.MetricMode.ACCUMULATED_START)
    assert (watts.unit, watts.exponent, watts.metric_mode) == ("W", 0, otf2.MetricMode.ABSOLUTE_LAST)
    assert re.search(r"(?m)^.*-X leaves out .*intel-rapl:3\.$", energy.stderr)


def test_one_amd_core_is_not_shown_as_all_cores_of_its_package(tracer):
    zones = {"intel-rapl:0": "package-0", "intel-rapl:0:0": "core"}
    trace = tracer.record("-X", "true", prefix=powercap(tracer, zones, "AuthenticAMD")).trace
    assert {name for name, _ in series_of(trace) if name.startswith("energy")} == {"energy::package"}


def test_energy_counts_from_zero_through_a_wrap(energy):
    values = series_of(energy.trace)["energy::package", "package 0"].values
    assert (values[0], values[-1], values) == (0, 600_000_000, sorted(values))


def test_power_adds_up_to_the_energy(energy):
    series = series_of(energy.trace)
    power = series["power::package", "package 0"]
    starts = [series["energy::package", "package 0"].times[0], *power.times]
    joules = sum(
        w * (end - start) / 1e9 for w, start, end in zip(power.values, starts, power.times, strict=False)
    )
    assert joules == pytest.approx(600, rel=0.02)


def test_the_view_has_totals_intervals_and_slices(module_tracer, energy):
    def package(*options):
        rows = module_tracer.report(energy.trace, "--view", "energy", *options)
        return [row for row in rows if row["domain"] == "package"]

    (whole,) = package()
    assert (whole["scope"], float(whole["energy_j"])) == ("package 0", 600)
    assert float(whole["mean_w"]) == pytest.approx(600 / float(whole["duration_s"]), abs=0.001)
    assert float(whole["max_w"]) > float(whole["mean_w"])
    parts = package("--interval", "70ms")
    assert len(parts) > 6
    assert sum(float(row["energy_j"]) for row in parts) == pytest.approx(600, abs=0.1)
    halves = package("--to", 0.25) + package("--from", 0.25)
    assert sum(float(row["energy_j"]) for row in halves) == pytest.approx(600, abs=0.01)
    text = module_tracer.run("report", energy.trace.directory, "--view", "energy").stdout
    assert text.startswith("660.00 J in packages and memory")


def test_totals_are_whole_with_a_long_interval_and_across_rotation(tracer):
    options = ("-o", "series", "--rotate", 1, "-X", "-i", "1h")
    result = tracer.run(*options, *spend(12, 0.1), prefix=powercap(tracer))
    assert result.status == 0, result.stderr
    traces = [contract.load(folder) for folder in (tracer.folder / "series").glob("0*")]
    parts = [series_of(trace)["energy::package", "package 0"].values for trace in traces]
    assert len(parts) >= 2
    assert {values[0] for values in parts} == {0}
    assert sum(values[-1] for values in parts) == 1_200_000_000


def test_a_read_that_hangs_costs_neither_the_trace_nor_other_metrics(tracer):
    write(tracer.folder / "cpu0/cpufreq/scaling_cur_freq", 1200000)
    prefix = (*powercap(tracer), *with_folder(tracer.folder / "cpu0", "/sys/devices/system/cpu/cpu0"))
    stall = ("--", "sh", "-c", 'mkfifo pipe && mv pipe cpu0/cpufreq/scaling_cur_freq && exec "$@"')
    result = tracer.record("-X", "--cpu-frequency", *stall, *spend(2, 0.1), prefix=prefix)
    assert series_of(result.trace)["energy::package", "package 0"].values[-1] == 200_000_000
    assert "warning: reading the CPU frequency stalled" in result.stderr


def test_frequency_follows_cpufreq(tracer):
    file = tracer.folder / "cpu0/cpufreq/scaling_cur_freq"
    write(file, 1200000)
    prefix = with_folder(tracer.folder / "cpu0", "/sys/devices/system/cpu/cpu0")
    result = tracer.record("--cpu-frequency", "--", "sh", "-c", f"echo 3400000 >{file}", prefix=prefix)
    series = series_of(result.trace)["frequency", "cpu 0"]
    assert (series.values[0], series.values[-1]) == (1200000, 3400000)
    assert (series.member.unit, series.member.exponent) == ("Hz", 3)


def test_without_cpufreq_frequency_is_that_of_cpuinfo(tracer):
    cpuinfo = Path("/proc/cpuinfo").read_text()
    if (
        "aperfmperf" in cpuinfo
        or "cpu MHz" not in cpuinfo
        or Path("/sys/devices/system/cpu/cpu0/cpufreq").exists()
    ):
        pytest.skip("this machine's frequency is not a constant in /proc/cpuinfo")
    result = tracer.record("--cpu-frequency", "--", "true")
    khz = round(1000 * float(re.search(r"cpu MHz\s*: (\S+)", cpuinfo)[1]))
    assert set(series_of(result.trace)["frequency", "cpu 0"].values) == {khz}
    assert "nominal" in result.stderr


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        (("-X",), 1, "has no RAPL domain"),
        (("-S",), 1, "libsensors"),
        (("--msr", "aprf"), 2, "Did you mean aperf"),
        (("-x", "knob"), 2, "--msr"),
        (("-i", "0.5"), 2, "out of range"),
    ],
)
def test_what_is_absent_or_wrong_is_refused_before_the_command(tracer, options, status, cause):
    result = tracer.run(*options, "--", "echo", "ran", prefix=powercap(tracer, {}))
    assert (result.status, result.stdout) == (status, "")
    assert cause in result.stderr


# QEMU's counting registers stand still, so one that only 32-bit programs use is moved on by hand.
REGISTERS = Scenario(
    """
    attempt without "$TRACER" --msr tsc -- echo ran
    modprobe msr
    rdmsr -a -u 0x1b >apic_base
    saved=$(rdmsr -c 0x175)
    wrmsr 0x175 0xfffffff0
    online=/sys/devices/system/cpu/cpu1/online
    record trace --no-instruction-sampling --msr 0x1b,0x175:counter32 --msr 1BH:package -- \\
        sh -c "echo 0 >$online; sleep 1; wrmsr 0x175 0x15; echo 1 >$online"
    wrmsr 0x175 "$saved"
    attempt powerless setpriv --bounding-set -sys_rawio "$TRACER" --msr tsc -- echo ran
    """,
    slow=True,
)


@REGISTERS
def test_registers_are_what_rdmsr_reads(guest):
    series = series_of(guest.trace())
    bases = [int(word) for word in guest.text("apic_base").split()]
    assert len(set(bases)) == 2
    assert [set(series["0x1b", f"cpu {cpu}"].values) for cpu in (0, 1)] == [{base} for base in bases]
    assert set(series["1BH:package", "package 0"].values) == {bases[0]}
    assert len(series["1BH:package", "package 0"].values) == len(series["0x1b", "cpu 0"].values)


@REGISTERS
def test_a_counting_register_starts_at_zero_and_wraps(guest):
    values = series_of(guest.trace())["0x175:counter32", "cpu 0"].values
    assert (values[0], values[-1]) == (0, 0x25)


@REGISTERS
def test_a_cpu_is_read_again_once_it_is_back(guest):
    series = series_of(guest.trace())
    steady, unplugged = series["0x1b", "cpu 0"], series["0x1b", "cpu 1"]
    assert len(unplugged.values) < len(steady.values)
    assert unplugged.times[-1] >= steady.times[-1]


@REGISTERS
def test_registers_out_of_reach_are_refused(guest):
    for name, remedy in (("without", "modprobe msr"), ("powerless", "CAP_SYS_RAWIO")):
        result = guest.result(name)
        assert (result.status, result.stdout) == (1, "")
        assert remedy in result.stderr


# An LM75's register has the whole degrees in its first byte, and a half in the top bit of its second.
SENSORS = Scenario(
    """
    modprobe i2c-dev
    modprobe i2c-stub chip_addr=0x48
    modprobe lm75
    bus=$(dirname "$(grep -l 'SMBus stub' /sys/bus/i2c/devices/*/name)")
    set_to="/run/busybox i2cset -f -y ${bus##*-} 0x48 0"
    $set_to 0x8019 w
    echo lm75 0x48 >"$bus/new_device"
    sensors -u >before
    record trace -S -a --no-instruction-sampling -- sh -c "sleep 1; $set_to 0x00f6 w; sleep 2"
    sensors -u >after
    "$TRACER" report trace --view metrics --format csv >view
    rmmod lm75 i2c-stub
    """,
    slow=True,
)


@SENSORS
def test_a_sensor_follows_its_chip(guest):
    chip = re.search(r"lm75-\S+", guest.text("before"))[0]
    series = series_of(guest.trace())["lm75::temp1", chip]
    truth = [float(re.search(r"temp1_input: (\S+)", guest.text(name))[1]) for name in ("before", "after")]
    assert [series.values[0], series.values[-1]] == truth == [25.5, -10]
    assert (series.member.unit, series.member.metric_mode) == ("°C", otf2.MetricMode.ABSOLUTE_POINT)
    assert ",-10.000,25.500,°C" in guest.text("view")
