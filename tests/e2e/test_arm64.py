"""The cross-built tracer in arm64 guests: Linux 6.1 with pages of 4 KiB, and 6.12 with pages of 16 KiB.

Their CPU signs return addresses and has hardware counters. It runs one instruction per cycle and nanosecond.
"""

import os
import shutil
import subprocess
from collections import Counter
from pathlib import PurePath

import pytest

from call_checks import assert_files, assert_mix, assert_waits, bytes_moved, call_counts
from expectations import assert_whole, during
from guests import Scenario
from probing import PROBED_FUNCTIONS, calls, check_markers, entries, summed
from recording import BUILD, CHECKOUT, environment, parse_facts
from stack_checks import below, is_complete, user_stack, with_user_half
from traces import share

COMPILER = "aarch64-linux-gnu-gcc-12"
NEEDED = {COMPILER: "gcc-12-aarch64-linux-gnu", "qemu-system-aarch64": "qemu-system-arm"}
MISSING = [package for program, package in NEEDED.items() if not shutil.which(program)]
pytestmark = pytest.mark.skipif(bool(MISSING), reason=f"`scripts/setup arm64` would install {MISSING}")

ARM64 = BUILD / "arm64"
SIGNAL_RETURN = "__kernel_rt_sigreturn"
CALLERS_OF_WORK = {
    "in_signal": ("in_signal", "interrupted", SIGNAL_RETURN, "handler"),
    "on_alternate_stack": ("on_alternate_stack", "interrupted", SIGNAL_RETURN, "handler"),
    "with_alloca": ("with_alloca",),
    "realigned": ("realigned",),
    "recursion": ("recursion", *["descend"] * 1000),
}
SHAPES = " ".join(
    (*CALLERS_OF_WORK, "in_coroutine", "in_kernel", "in_vdso", "through_plt", "without_unwind_data")
)
BUILDS = ("bare", "framed", "signed", "clang")
SAME_EVENT = ["instructions", *(f"r{'0' * zeros}8" for zeros in range(8))]


def build():
    subprocess.run(
        ["make", "-sj2", f"BUILD={os.path.relpath(BUILD, CHECKOUT)}", "arm64-tests"],
        cwd=CHECKOUT,
        env=environment(),
        check=True,
    )


def scenario(script, slow=True):
    return Scenario(
        f"TRACER={ARM64}/bpftrace-otf2 PATH={ARM64}/workloads:{ARM64}/fixtures:$PATH\n{script}",
        slow=slow,
        # QEMU counts the instructions of all CPUs as each one's.
        options=("--cpus", "1", "--qemu", "-icount", "--qemu", "shift=0,sleep=off"),
        prepare=build,
    )


@pytest.fixture(params=["6.1-arm64", "6.12-arm64-16k"])
def guest(request, guests):
    return guests.outcome(request.param, request.node.get_closest_marker("guest").args[0])


def shapes_scenario(name, options, builds):
    return scenario(f"""
        record {name} --dwarf none --no-filter -F 1999 {options} -- bash -ec '
            for build in {" ".join(builds)}; do shapes-$build 0.02 {SHAPES} | sed s/^/$build:/; done
            generated
            timeout 0.1 routines || true
            shapes-signed 0.1 large_frames_in_thread'
    """)


TABLES = shapes_scenario("trace", "", BUILDS)
POINTERS = shapes_scenario("trace", "--call-graph=fp", ["signed"])
CALLS = scenario("""
    pwd >folder
    # The dynamic linker makes one munmap fewer when a library happens to be aligned already.
    echo 0 >/proc/sys/kernel/randomize_va_space
    trap 'echo 2 >/proc/sys/kernel/randomize_va_space' EXIT
    strace -fc -U name,calls -o strace calling mix 50
    record trace -s all --posix-io --off-cpu --no-filter -F 97 -- \\
        bash -c 'calling mix 50; calling files; calling waits; aarch32 >/tmp/words'
""")
COUNTERS = scenario(f"""
    perf stat -x, -o perf -e cycles,instructions counted
    record trace --dwarf none --no-filter -e cycles -c 2000003 -E cycles,instructions -- counted
    record crowded --no-instruction-sampling -E {",".join(SAME_EVENT)} -- counted
""")
UPROBES = " ".join(f"--uprobe './probed:{glob}'" for glob in PROBED_FUNCTIONS)
PROBES = scenario(f"""
    cp {ARM64}/workloads/{{probed,hazards,markers}} .
    record trace --dwarf none --no-filter -m 32M {UPROBES} --uprobe './hazards:h_*' \\
        --usdt './markers:shop:*' \\
        --kprobe read_zero -- bash -c './probed >probed.out; ./hazards; ./markers
            dd if=/dev/zero of=/dev/null count=37 bs=4099 status=none'
    rm probed hazards markers
""")
SYSTEM = scenario(
    """
    record trace -a --dwarf none -F 199 --irq -t sched:sched_process_exec -- \\
        bash -c 'counted; modprobe raid6_pq'
""",
    slow=False,
)


def samples_of(guest, build, shape):
    return during(guest.result().facts[f"{build}:{shape}"], guest.trace().samples, lambda sample: sample.time)


def below_main(sample):
    stack = user_stack(sample)
    assert stack[0] == "_start", stack
    return stack[stack.index("main") + 1 :]


def callers_of_work(samples):
    """The signal may find its victim still setting the alarm."""
    stacks = (below_main(sample) for sample in samples if sample.leaf == "work")
    return {tuple(name for name in stack[:-1] if name not in ("ualarm", "setitimer")) for stack in stacks}


@TABLES
@pytest.mark.parametrize("build", BUILDS)
def test_every_frame_is_found(guest, build):
    for shape, callers in CALLERS_OF_WORK.items():
        samples = below("work", samples_of(guest, build, shape))
        assert len(samples) >= 20
        # The first samples on a second stack come before its window.
        if shape == "on_alternate_stack":
            assert all(SIGNAL_RETURN in sample.stack for sample in samples)
            assert callers_of_work(filter(is_complete, samples)) <= {callers}
        else:
            assert callers_of_work(samples) == {callers}


@TABLES
@pytest.mark.parametrize("build", BUILDS)
def test_the_vdso_the_kernel_and_the_plt(guest, build):
    in_vdso = [s for s in samples_of(guest, build, "in_vdso") if s.leaf == "__kernel_clock_gettime"]
    assert {below_main(sample) for sample in in_vdso} >= {
        ("in_vdso", "clock_gettime", "__kernel_clock_gettime")
    }
    in_kernel = below("vfs_read", samples_of(guest, build, "in_kernel"))
    assert {below_main(sample) for sample in in_kernel} == {("in_kernel", "read")}
    assert {sample.stack[len(user_stack(sample))] for sample in in_kernel} == {"el0t_64_sync"}
    # That is a leaf without a frame, whose caller the kernel's own unwinder misses.
    assert {s.stack[-2] for s in in_kernel if s.leaf == "__arch_clear_user"} == {"read_zero"}
    in_plt = [s for s in samples_of(guest, build, "through_plt") if s.leaf == "pthread_testcancel@plt"]
    assert {below_main(sample) for sample in in_plt} == {("through_plt", "pthread_testcancel@plt")}


@TABLES
def test_stacks_that_do_not_begin_in_main(guest):
    def stacks(samples):
        return {sample.stack for sample in samples if sample.leaf == "work"}

    (coroutine,) = stacks(samples_of(guest, "bare", "in_coroutine"))
    assert coroutine[0] != "[truncated]" and coroutine[1:] == ("work_fully", "work")
    assert stacks(samples_of(guest, "bare", "without_unwind_data")) == {
        ("[truncated]", "bare_assembly", "work_fully", "work")
    }
    in_thread = stacks(filter(is_complete, below("one_megabyte", guest.trace().samples)))
    assert {stack[2:] for stack in in_thread} == {
        ("run_large_frames", "large_frames", "automatic_array", "two_megabytes", "one_megabyte", "work")
    }


def assert_generated_code_and_go(trace):
    stacks = {below_main(sample) for sample in trace.process("generated").samples if sample.leaf == "work"}
    assert [(outer, inner) for outer, _, inner in stacks] == [("enter", "work")]
    # Debian's Go leaves a frame pointer into a goroutine's previous stack, which takes a window.
    assert {s.stack for s in trace.samples if s.leaf == "main.leaf" and is_complete(s)} == {
        ("runtime.goexit", "runtime.main", "main.main", "main.solve", "main.leaf")
    }


@TABLES
def test_frame_records_where_there_are_no_tables(guest):
    assert_generated_code_and_go(guest.trace())


@TABLES
def test_the_loader_the_shell_and_sed_have_whole_stacks(guest):
    assert_whole(guest.trace())
    samples = with_user_half(guest.trace().samples)
    samples = [sample for sample in samples if not {"work", "bare_assembly", "main.leaf"} & set(sample.stack)]
    cuts = Counter(user_stack(sample) for sample in samples if not is_complete(sample))
    assert share(samples, is_complete) >= 0.99, cuts


@POINTERS
def test_signed_frame_pointers(guest):
    for shape in ("with_alloca", "realigned", "recursion"):
        assert callers_of_work(samples_of(guest, "signed", shape)) == {CALLERS_OF_WORK[shape]}
    assert_generated_code_and_go(guest.trace())
    # No frame record names the interrupted function.
    for stack in callers_of_work(samples_of(guest, "signed", "on_alternate_stack")):
        assert (stack[0], *stack[-3:]) == ("on_alternate_stack", "[unknown]", SIGNAL_RETURN, "handler")
    in_vdso = [s for s in samples_of(guest, "signed", "in_vdso") if s.leaf == "__kernel_clock_gettime"]
    assert {below_main(sample)[-2] for sample in in_vdso} == {"clock_gettime"}
    in_plt = [s for s in samples_of(guest, "signed", "through_plt") if s.leaf == "pthread_testcancel@plt"]
    assert {below_main(sample) for sample in in_plt} == {("through_plt", "pthread_testcancel@plt")}


@CALLS
def test_calls_files_and_wakers(guest):
    trace = guest.trace()
    assert_whole(trace)
    assert_mix(trace, 50)
    assert_files(trace, PurePath(guest.text("folder").strip()))
    assert_waits(trace)


@CALLS
def test_system_calls_have_the_names_and_counts_of_strace(guest):
    rows = (line.split() for line in guest.text("strace").splitlines())
    expected = {
        row[0]: int(row[1]) for row in rows if len(row) == 2 and row[1].isdigit() and row[0] != "total"
    }
    first = next(thread for thread in guest.trace().threads if thread.comm == "calling")
    family = [thread for thread in guest.trace().threads if first in (thread, thread.creator)]
    # Until its exec, the first of them is the shell.
    began = first.calls("execve")[0].start
    counted = Counter(call.name for thread in family for call in thread.calls() if call.start >= began)
    for name in ("futex", "exit", "exit_group"):  # a matter of timing, and what strace does not count
        expected.pop(name, None)
        counted.pop(name, None)
    assert len(expected) >= 15 and dict(counted) == expected


@CALLS
def test_a_32_bit_program(guest):
    trace = guest.trace()
    assert [call.name for call in trace.thread("aarch32").calls()][-8:] == [*["write"] * 7, "exit_group"]
    assert bytes_moved(trace)[1]["/tmp/words"] == 35
    assert call_counts(trace)["write"] > 7


def perf_counts(guest):
    rows = (line.split(",") for line in guest.text("perf").splitlines())
    return {row[2]: int(row[0]) for row in rows if len(row) > 2}


@COUNTERS
def test_sampling_by_cycles(guest):
    samples = [sample for sample in guest.trace().samples if sample.leaf == "loop"]
    assert {sample.event for sample in samples} == {"cycles"}
    assert {below_main(sample) for sample in samples} == {("twice", "loop"), ("once", "loop")}
    assert share(samples, lambda sample: "twice" in sample.stack) == pytest.approx(2 / 3, abs=0.02)
    known = guest.result().facts["counted"]["instructions"]
    assert sum(sample.weight for sample in samples) == pytest.approx(known, rel=0.03)


@COUNTERS
@pytest.mark.parametrize("event", ["cycles", "instructions"])
def test_counts_agree_with_perf_stat_and_the_program(guest, event):
    counted = guest.trace().thread("counted").metric(event)[-1][1]
    assert counted == pytest.approx(perf_counts(guest)[event], rel=0.02)
    assert counted >= guest.result().facts["counted"]["instructions"]


@COUNTERS
def test_more_events_than_counters_are_scaled(guest):
    assert "multiplexed" in guest.result("crowded").stderr
    thread = guest.trace("crowded").thread("counted")
    for event in SAME_EVENT:
        assert thread.metric(event)[-1][1] == pytest.approx(perf_counts(guest)["instructions"], rel=0.05)


@PROBES
def test_user_functions(guest):
    trace = guest.trace()
    expected = summed(parse_facts(guest.text("probed.out")))
    assert {name: call_counts(trace)[name] for name in expected} == expected
    assert {call.attributes["result"] for call in calls(trace, "leaf")} == {3 * n for n in range(301)}
    assert {entry.stack[-3:] for entry in entries(trace, "leaf")} == {("work", "branch", "leaf")}
    inside = below("spin_inside", trace.samples)
    assert {below_main(sample)[:2] for sample in inside} == {("spin", "spin_inside")}


@PROBES
def test_jumps_out_of_a_function_and_markers(guest):
    trace, own = guest.trace(), guest.result().facts["calls"]
    counted = {name: count for name, count in call_counts(trace).items() if name.startswith("h_")}
    assert len(counted) >= 20 and counted == {name: own.get(name, own["rounds"]) for name in counted}
    results = [call.attributes.get("result") for call in calls(trace, "h_jumps_if_negative")]
    assert results == [None] * 5 + [100, 101, 102, 103, 104]
    check_markers(trace)


@PROBES
def test_a_kernel_function(guest):
    assert [call.attributes["result"] for call in calls(guest.trace(), "read_zero")] == [4099] * 37
    stacks = [entry.stack for entry in entries(guest.trace(), "read_zero")]
    assert all(stack[0] != "[truncated]" and stack[-2:] == ("vfs_read", "read_zero") for stack in stacks)
    # A sample inside the probe's own trap finds no further kernel frames.
    assert share(stacks, lambda stack: stack[-3] == "ksys_read") > 0.5


@SYSTEM
def test_the_whole_system(guest):
    trace = guest.trace()
    assert_whole(trace)
    assert share(trace.process("counted").samples, lambda sample: sample.leaf == "loop") > 0.9
    assert any("arch_timer" in interval.name for interval in trace.cpus[0].intervals)
    # Modules lie below the kernel here. This one times its algorithms as it loads.
    assert {s.frames[-1].binary for s in trace.samples if "_gen_syndrome" in s.leaf} == {"[raid6_pq]"}
