"""What each source must show of the workload `every_source`, whatever else is recorded.

Each source has its options, a function that takes its figures from a recording, and their true values.
"""

import errno
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import PurePath

from otf2 import events

import openmp_checks
from call_checks import bytes_moved
from kernel_checks import requests
from probing import entries, view
from test_tracepoints import hits
from traces import the

# As in the workload.
ROUNDS, NAP_S, PAGES, WRITES, WRITE_BYTES, QUESTIONS, PACKETS = 4, 0.005, 200, 9, 4099, 7, 5
ROUND = ("main", "work", "probed_round")
OWN_FUNCTIONS = {
    *(*ROUND, "probed_leaf", "probed_nap", "compute", "ask_kernel", "write_file", "divide"),
    *("use_runtimes", "use_devices", "overflow_and_fault", "touch_pages"),
}
GETSID = "syscalls:sys_enter_getsid"
DISK = "nullb0"


@dataclass(frozen=True)
class Source:
    options: tuple[str, ...]
    measure: Callable
    truth: object


def own(stack):
    """Other sources add frames of their own to a stack, but must leave the program's as they are."""
    return tuple(name for name in stack if name in OWN_FUNCTIONS or name == "[truncated]")


def main_thread(run):
    return run.trace.thread(run.facts["main"]["tid"])


def second_thread(run):
    return run.trace.thread(run.facts["second"]["tid"])


def rounds(run):
    return [(run.facts[f"round{n}"]["begin"], run.facts[f"round{n}"]["end"]) for n in range(ROUNDS)]


def in_rounds(run, intervals):
    """Those that lie wholly within a round, by the workload's own clock."""
    return [i for i in intervals if any(begin <= i.start and i.end <= end for begin, end in rounds(run))]


def calls_in_rounds(run, accept):
    found = (call for call in in_rounds(run, main_thread(run).calls()) if accept(call))
    return Counter(
        (own(c.stack), c.name, c.attributes.get("result"), "unfinished" in c.attributes) for c in found
    )


def each_round(*stack, name=None, result=None, times=1):
    """In the form of calls_in_rounds()."""
    return {((*ROUND, *stack), name or stack[-1], result, False): times * ROUNDS}


def clock_samples(run):
    return {own(sample.stack) for sample in run.trace.samples if "compute" in sample.stack}


def fault_samples(run):
    return Counter(own(sample.stack) for sample in run.trace.samples if sample.leaf == "touch_pages")


def scheduling(run):
    """A nap is the last wait of its round, and ends when its thread runs again."""
    waits = in_rounds(run, main_thread(run).states())
    naps = [wait for wait in waits if wait.name == "[sleeping]"]
    last_naps = [[nap for nap in naps if begin <= nap.start <= end][-1:] for begin, end in rounds(run)]
    return {
        "rounds with a nap": sum(map(len, last_naps)),
        "creator": second_thread(run).creator is main_thread(run),
    }


def system_calls(run):
    def is_known(call):
        """Clocks are read until the time has passed, and the runtimes wait as they need to."""
        varies = {"compute", "use_runtimes", "use_devices", "divide"} & set(call.stack)
        by_chance = call.name in ("rt_sigreturn", "getsid", "clock_gettime")
        return call.frames[-1].binary == "[syscalls]" and not varies and not by_chance

    asked = Counter(own(call.stack) for call in main_thread(run).calls("getsid"))
    return calls_in_rounds(run, is_known), asked[*ROUND, "ask_kernel"]


def file_io(run):
    moved = [{PurePath(path).name: n for path, n in each.items()} for each in bytes_moved(run.trace)]
    begun = main_thread(run).events_of(events.IoOperationBegin)
    return moved[0]["data"], moved[1]["data"], sum(e.handle.file.name.endswith("/data") for e in begun)


def waits(run):
    naps = (wait for wait in main_thread(run).states("[sleeping]") if "do_nanosleep" in wait.stack)
    return Counter((own(nap.stack), nap.attributes["woken_by"]) for nap in in_rounds(run, naps))


def functions(run):
    long_naps = sum(call.duration_s >= NAP_S for call in main_thread(run).calls("probed_nap"))
    return calls_in_rounds(run, lambda call: call.name.startswith("probed_")), long_naps


def markers(run):
    found = entries(run.trace, "every:round")
    return [(own(entry.stack), entry.attributes["arg0"], entry.attributes["arg1"]) for entry in found]


def exceptions(run):
    """An emulator has no traps."""
    traps = [own(entry.stack) for entry in entries(run.trace, "[fpe: division by zero]")]
    overflows = second_thread(run).calls("[fpe: overflow, approximate]")
    return traps == [(*ROUND, "divide")] * run.facts["main"]["traps"], len(overflows)


def counters(run):
    """A thread has a few faults of its own."""
    return main_thread(run).metric(GETSID)[-1][1], second_thread(run).metric("page-faults")[-1][1] // 50 * 50


def tracepoints(run):
    return [hit["pid"] for hit in hits(main_thread(run), GETSID)]


def process_statistics(run):
    """It prints less than one write's worth."""
    row = the(row for row in view(run.trace, "processes") if int(row["pid"]) == run.facts["main"]["tid"])
    return (int(row["wchar_bytes"]) - run.facts["main"]["disk_bytes"]) // WRITE_BYTES


def openmp(run):
    return openmp_checks.counts(run.trace)


def mpi(run):
    sent = [(e.msg_tag, e.msg_length) for e in main_thread(run).events_of(events.MpiSend)]
    found = calls_in_rounds(run, lambda call: call.name.startswith("MPI_"))
    return sent, {(stack, name, unfinished): n for (stack, name, _, unfinished), n in found.items()}


def kernel_functions(run):
    return calls_in_rounds(run, lambda call: call.name == "vfs_write" and "write_file" in call.stack)


def block_requests(run):
    return Counter((r.operation, r.bytes, r.issuer) for r in requests(run.trace, DISK))


def interrupts(run):
    return sum(i.name == "NET_RX" for cpu in run.trace.cpus.values() for i in in_rounds(run, cpu.intervals))


def idle_states(run):
    """The rounds in which a CPU went idle, as that of the nap does."""
    periods = [i for cpu in run.trace.cpus.values() for i in cpu.intervals if i.name == "halt"]
    return sum(any(begin <= period.start <= end for period in periods) for begin, end in rounds(run))


ON_ANY_MACHINE = {
    "clock": Source(("--instruction-sampling",), clock_samples, {(*ROUND, "compute")}),
    "faults": Source(
        ("--instruction-sampling", "-e", "page-faults", "-c", "1"),
        fault_samples,
        {("overflow_and_fault", "touch_pages"): PAGES},
    ),
    "sched": Source(("--process-recording",), scheduling, {"rounds with a nap": ROUNDS, "creator": True}),
    "syscalls": Source(
        ("-s", "all"),
        system_calls,
        (
            each_round("ask_kernel", name="chdir", result=-errno.ENOENT)
            | each_round("write_file", name="write", result=WRITE_BYTES, times=WRITES)
            | each_round("write_file", name="pread64", result=100)
            | each_round("probed_nap", name="clock_nanosleep", result=0),
            ROUNDS * QUESTIONS,
        ),
    ),
    "io": Source(
        ("--posix-io",), file_io, (ROUNDS * 100, ROUNDS * WRITES * WRITE_BYTES, ROUNDS * (WRITES + 1))
    ),
    "offcpu": Source(
        ("--process-recording", "--off-cpu"), waits, {((*ROUND, "probed_nap"), "[interrupt]"): ROUNDS}
    ),
    "uprobe": Source(
        ("--uprobe", "every_source:probed_*"),
        functions,
        (
            Counter((ROUND, "probed_round", 6 * n + 3, False) for n in range(ROUNDS))
            + Counter(
                ((*ROUND, "probed_leaf"), "probed_leaf", 3 * (n + i), False)
                for n in range(ROUNDS)
                for i in (0, 1)
            )
            + Counter(each_round("probed_nap", result=0)),
            ROUNDS,
        ),
    ),
    "usdt": Source(("--usdt", "every_source:every:round"), markers, [(ROUND, n, -n) for n in range(ROUNDS)]),
    "fpe": Source(("--fpe",), exceptions, (True, 1)),
    "counters": Source(("-E", f"{GETSID},page-faults"), counters, (ROUNDS * QUESTIONS, PAGES)),
    "tracepoints": Source(("-t", GETSID), tracepoints, [0] * ROUNDS * QUESTIONS),
    "sysstat": Source(("--sysstat=processes",), process_statistics, ROUNDS * WRITES),
}
OF_RUNTIMES = {
    "openmp": Source(
        ("--openmp",), openmp, {"use_runtimes": openmp_checks.region(ROUNDS, 2, critical=2 * ROUNDS)}
    ),
    "mpi": Source(
        ("--mpi",),
        mpi,
        ([(n, 12) for n in range(ROUNDS)], {((*ROUND, "use_runtimes"), "MPI_Sendrecv", False): ROUNDS}),
    ),
}
OF_THE_WHOLE_MACHINE = {
    "kprobe": Source(
        ("--kprobe", "vfs_write"),
        kernel_functions,
        each_round("write_file", name="vfs_write", result=WRITE_BYTES, times=WRITES),
    ),
    "block": Source(("--block-io",), block_requests, {("write", 8192, "every_source"): ROUNDS}),
    "irq": Source(("--irq",), interrupts, ROUNDS * PACKETS),
    "idle": Source(("--idle",), idle_states, ROUNDS),
}
SOURCES = ON_ANY_MACHINE | OF_RUNTIMES | OF_THE_WHOLE_MACHINE


def options_for(names):
    """Samples and scheduling, which are on by default, count as sources too."""
    options = [option for name in names for option in SOURCES[name].options]
    defaults = ("instruction-sampling", "process-recording")
    return [
        "--no-filter",
        "--dwarf=none",
        *options,
        *(f"--no-{name}" for name in defaults if f"--{name}" not in options),
    ]


def figures(run, names):
    assert run.trace.lost_records == 0
    return {name: SOURCES[name].measure(run) for name in names}
