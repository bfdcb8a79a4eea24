"""The events that drive sampling, their rates, and the stacks."""

import signal
import subprocess

import pytest

from expectations import assert_split, assert_time_on_cpu, assert_whole, during
from guests import Scenario
from recording import CHECKOUT, ON_CPU, WORKLOADS
from traces import leaves, share, the

SPLIT = WORKLOADS / "split"
READ_ZEROS = ("dd", "if=/dev/zero", "of=/dev/null", "bs=1M", "count=4000", "status=none")

LAUNCHED = Scenario('record trace -- "$WORKLOADS/split" 2')
TRACEPOINT = Scenario('record trace -e syscalls:sys_enter_getppid -c 1 -- "$WORKLOADS/repeat" syscalls 137')


def generator(trace):
    found = the(trace.definitions.interrupt_generators)
    return found.name, found.period


@pytest.mark.parametrize(
    ("arguments", "event", "period_ns"),
    [
        ((), "cpu-clock", 10**9 // 997),
        (("-F", 250), "cpu-clock", 4_000_000),
        (("-c", 500_000), "cpu-clock", 500_000),
        (("-e", "task-clock", "-F", "2k"), "task-clock", 500_000),
    ],
)
def test_samples_come_at_the_chosen_rate(tracer, arguments, event, period_ns):
    result = tracer.record(*arguments, "--", SPLIT, 0.6)
    assert generator(result.trace) == (event, pytest.approx(period_ns, abs=1))
    sampled_ns = sum(sample.weight for sample in result.trace.samples)
    assert sampled_ns == pytest.approx(result.facts["split"]["cpu_ns"], rel=0.2)


def test_every_page_fault_is_a_sample(tracer):
    result = tracer.record("-e", "page-faults", "-c", 1, "--", WORKLOADS / "repeat", "faults", 1234)
    assert_whole(result.trace)
    assert generator(result.trace) == ("page-faults", 1)
    truth = result.facts["repeat"]
    samples = during(truth, result.trace.samples, lambda sample: sample.time)
    assert leaves(samples)["cause_faults"] == 1234
    # The clock is read just outside the two calls of getrusage.
    assert truth["faults"] <= len(samples) <= truth["faults"] + 3


def test_a_period_counts_events(tracer):
    trace = tracer.record("-e", "page-faults", "-c", 10, "--", WORKLOADS / "repeat", "faults", 20000).trace
    assert generator(trace) == ("page-faults", 10)
    assert leaves(trace.samples)["cause_faults"] == pytest.approx(2000, rel=0.05)


@TRACEPOINT
def test_a_tracepoint_drives_sampling(guest):
    trace = guest.trace()
    assert generator(trace) == ("syscalls:sys_enter_getppid", 1)
    assert len(trace.samples) == 137
    assert all("cause_syscalls" in sample.stack and "main" in sample.stack for sample in trace.samples)


@LAUNCHED
def test_a_launched_split_on_other_kernels(guest):
    assert_whole(guest.trace())
    assert_split(guest.trace().samples, tolerance=0.1)


@pytest.mark.parametrize("event", ["cpu-clock", "cpu-clock:p"])
def test_kernel_frames_continue_the_user_stack(tracer, event):
    samples = tracer.record("-e", event, "--", *READ_ZEROS).trace.samples
    reads = [sample for sample in samples if "vfs_read" in sample.stack]
    assert len(reads) > len(samples) / 4
    for sample in reads:
        assert sample.stack.count(sample.leaf) == 1
        assert sample.frames[sample.stack.index("vfs_read")].binary == "[kernel]"
        assert sample.frames[0].binary.endswith("/dd")
        assert "libc.so" in [frame for frame in sample.frames if not frame.in_kernel][-1].binary


def test_no_kernel_leaves_kernel_frames_out(tracer):
    script = f"{' '.join(READ_ZEROS)}; {SPLIT} 0.2"
    trace = tracer.record("--no-kernel", "--", "sh", "-c", script).trace
    assert leaves(trace.samples)["heavy"] > 0
    assert not any(frame.in_kernel for sample in trace.samples for frame in sample.frames)


def test_without_instruction_sampling_the_schedule_remains(tracer):
    result = tracer.record("--no-instruction-sampling", "--", SPLIT, 0.3, env=ON_CPU)
    assert not result.trace.samples
    assert_time_on_cpu(result.trace.process("split").cpu_s, result.facts["split"], 0.1)


def test_lo2s_flags_for_our_defaults_are_accepted(tracer):
    trace = tracer.record("-g", "--instruction-sampling", "--kernel", "--", SPLIT, 0.5).trace
    assert_split(trace.samples, tolerance=0.1)


def test_leaves_have_their_line_and_their_offset(tracer):
    trace = tracer.record("--", SPLIT, 0.2).trace
    sample = next(sample for sample in trace.samples if sample.leaf == "heavy")
    leaf = sample.frames[-1]
    assert leaf.binary == str(SPLIT)
    assert leaf.file.endswith("split.c")
    assert "SPIN(3 *" in (CHECKOUT / "tests/workloads/split.c").read_text().splitlines()[leaf.line - 1]
    properties = trace.definitions.calling_context_properties
    offset = the(p.value for p in properties if p.calling_context is sample.context and p.name == "offset")
    named = subprocess.check_output(["addr2line", "-f", "-e", SPLIT, hex(offset)], text=True)
    assert named.split()[0] == "heavy"


@pytest.mark.parametrize("size", ["256", "1M"])
def test_a_small_ring_counts_and_marks_what_it_loses(tracer, size):
    target = tracer.workload("repeat", "faults", 20000)
    recording = tracer.attach("-m", size, "-e", "page-faults", "-c", 1, "-p", target.pid)
    recording.process.send_signal(signal.SIGSTOP)
    target.go()
    target.facts()
    recording.process.send_signal(signal.SIGCONT)
    result = recording.finish()
    # Both sizes mean 1 MiB a CPU, which cannot hold them all. The exit adds a few faults.
    assert 0 < len(result.trace.samples) < 20000
    assert 20000 <= len(result.trace.samples) + result.trace.lost_records < 20200
    assert share(result.trace.samples, lambda sample: "main" in sample.stack) > 0.9
    assert "lost" in result.stderr


PRECISE = Scenario(
    "record trace -e cpu-clock:p -F 250 -- dd if=/dev/zero of=/dev/null bs=1M count=500", slow=True
)


@PRECISE
def test_a_precise_event_has_kernel_stacks_on_other_kernels(guest):
    reads = [sample for sample in guest.trace().samples if "vfs_read" in sample.stack]
    assert reads
    assert all(sample.stack.count(sample.leaf) == 1 for sample in reads)
