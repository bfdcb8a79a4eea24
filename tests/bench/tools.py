"""The tracers, each set to record one command with cpu-clock at the same rate."""

import os
import re
import shlex
import shutil
from collections import Counter
from dataclasses import dataclass, field

from harness import (
    BIN,
    PROGRAM,
    SCRATCH,
    Command,
    Finished,
    RunError,
    Timing,
    Watcher,
    execute,
    last_words,
    read_timing,
    remove,
    stopwatch,
    two_cpus,
    words,
)

DEFAULT_HZ = 997
OUTPUT = SCRATCH / "recording"
INITIAL_PID_NAMESPACE = "pid:[4026531836]"
# From the stopwatch down to the compiler proper, with a level to spare.
GENERATIONS = 5
LARGE_BUFFER = "16M"


@dataclass
class Counts:
    samples: int = 0
    lost: int = 0
    throttled: int = 0


@dataclass
class Run:
    timing: Timing
    finished: Finished
    counts: Counts


@dataclass
class EventCounts:
    """What one of our archives holds."""

    events: int = 0
    switches: Counter[str] = field(default_factory=Counter)
    stacks: Counter[tuple[str, str, str]] = field(default_factory=Counter)


def figures(pattern: str, text: str) -> list[float]:
    match = re.search(pattern, text)
    if not match:
        raise RunError(f"nothing matches `{pattern}` in: {last_words(text)}")
    return [float(group) for group in match.groups()]


def count_if_any(pattern: str, text: str) -> int:
    match = re.search(pattern, text)
    return int(match[1]) if match else 0


def count_events() -> EventCounts:
    counts = EventCounts()
    for line in execute([BIN / "count_events", OUTPUT]).stdout.splitlines():
        kind, count, *names = line.split("\t")
        if kind == "events":
            counts.events = int(count)
        elif kind == "switches":
            counts.switches[names[0]] += int(count)
        else:
            counts.stacks[names[0], names[1], names[2]] += int(count)
    return counts


@dataclass(frozen=True)
class Tool:
    """By itself, no tracer at all."""

    name: str
    flags: tuple[str, ...] = ()

    def wrap(self, command: Command, hz: int) -> Command:
        return command

    def count(self, finished: Finished) -> Counts:
        return Counts()

    def record(self, command: Command) -> Finished:
        """With no stopwatch in between."""
        remove(OUTPUT)
        return execute(self.wrap(command, DEFAULT_HZ))

    def run(
        self,
        command: Command,
        hz: int = DEFAULT_HZ,
        *,
        pinned: bool = False,
        counted: bool = False,
        watcher: Watcher | None = None,
    ) -> Run:
        """`pinned` puts the workload on one CPU and the tool on another. The recording stays in OUTPUT."""
        remove(OUTPUT)
        tool_cpu, workload_cpu = two_cpus() if pinned else (None, None)
        placement = ["taskset", "-c", tool_cpu] if pinned else []
        finished = execute([*placement, *self.wrap(stopwatch(command, workload_cpu), hz)], watcher)
        return Run(read_timing(finished), finished, self.count(finished) if counted else Counts())


def buffer_flags(hz: int) -> list[str]:
    return ["-m", LARGE_BUFFER] if hz > DEFAULT_HZ else []


class Ours(Tool):
    def wrap(self, command: Command, hz: int) -> Command:
        return [PROGRAM, "-v", "-o", OUTPUT, "-F", hz, *buffer_flags(hz), *self.flags, "--", *command]

    def count(self, finished: Finished) -> Counts:
        samples, lost = figures(r"(\d+) samples, (\d+) lost records", finished.stderr)
        return Counts(int(samples), int(lost), count_if_any(r"throttled sampling (\d+)", finished.stderr))


class Perf(Tool):
    def wrap(self, command: Command, hz: int) -> Command:
        record = ["perf", "record", "--no-buildid-cache", "-o", OUTPUT, "-e", "cpu-clock", "-F", hz]
        return [*record, *buffer_flags(hz), *self.flags, "--", *command]

    def count(self, finished: Finished) -> Counts:
        stats = execute(["perf", "report", "--stats", "-i", OUTPUT]).stdout
        (samples,) = figures(r" SAMPLE events: +(\d+)", stats)
        lost = count_if_any(r" LOST events: +(\d+)", stats)
        return Counts(int(samples), lost, count_if_any(r" THROTTLE events: +(\d+)", stats))


class Bpftrace(Tool):
    def wrap(self, command: Command, hz: int) -> Command:
        if os.readlink("/proc/self/ns/pid") != INITIAL_PID_NAMESPACE:
            raise RunError("in a PID namespace, its filter would match other processes")
        # -c splits at spaces and knows no quotes.
        (SCRATCH / "launch").write_text(f"exec {shlex.join(words(command))}\n")
        ours = " || ".join(f"curtask{'->real_parent' * up}->tgid == cpid" for up in range(GENERATIONS + 1))
        program = f"profile:hz:{hz} /{ours}/ {{ @[ustack] = count(); }}"
        return ["bpftrace", "-o", OUTPUT, "-e", program, "-c", "/bin/sh launch"]

    def count(self, finished: Finished) -> Counts:
        text = OUTPUT.read_text(errors="replace")
        return Counts(sum(int(count) for count in re.findall(r"\]: (\d+)$", text, re.MULTILINE)))


class Lo2s(Tool):
    def wrap(self, command: Command, hz: int) -> Command:
        return ["lo2s", "-o", OUTPUT, "-e", "cpu-clock", "-c", 10**9 // hz, "-g", "--", *command]

    def count(self, finished: Finished) -> Counts:
        return Counts(sum(count_events().stacks.values()))


# These save a second of start-up and exit, and change nothing while the workload runs.
QUICK_START = ("--no-bpf-event", "--no-buildid")

BARE = Tool("bare")
OURS = Ours("bpftrace-otf2")
OURS_CHANGES = Ours("bpftrace-otf2 --stack-changes", ("--stack-changes",))
PERF_FP = Perf("perf fp", ("-g", "--switch-events", *QUICK_START))
PERF_DWARF = Perf("perf dwarf", ("--call-graph", "dwarf", *QUICK_START))
PERF_ZSTD = Perf("perf dwarf -z", (*PERF_DWARF.flags, "-z"))
BPFTRACE = Bpftrace("bpftrace")
LO2S = [Lo2s("lo2s")] if shutil.which("lo2s") else []
TRACERS = [OURS, PERF_FP, PERF_DWARF, PERF_ZSTD, BPFTRACE, *LO2S]
