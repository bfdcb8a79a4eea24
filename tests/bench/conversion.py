"""Speed and memory of turning a journal into an archive."""

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import workloads
from harness import (
    BIN,
    BUILD,
    PROGRAM,
    SCRATCH,
    Command,
    Settings,
    Timing,
    execute,
    read_timing,
    remove,
    stopwatch,
    two_cpus,
)
from page import MIB, Page, median, paired, spread
from tools import OUTPUT, count_events

FULL_EVENTS = 100_000_000
FULL_ROUNDS = 2_000_000  # of the recursion: some twenty seconds


@dataclass
class Conversion:
    timing: Timing
    events: int


def timed(command: Command) -> Timing:
    return read_timing(execute(stopwatch(command)))


def recover(journal: Path, known_events: dict[Path, int]) -> Conversion:
    remove(OUTPUT)
    OUTPUT.mkdir()
    os.link(journal, OUTPUT / "journal")
    timing = timed([PROGRAM, "recover", OUTPUT])
    if journal not in known_events:
        known_events[journal] = count_events().events
    return Conversion(timing, known_events[journal])


def record_journal(journal: Path, command: Command) -> None:
    """A recorder that is killed leaves its journal."""
    remove(OUTPUT)
    then_kill = ["sh", "-c", '"$@"; sleep 1; kill -KILL $PPID', "sh", *command]
    execute(["sh", "-c", '"$@" || true', "sh", PROGRAM, "-o", OUTPUT, "--", *then_kill])
    (OUTPUT / "journal").rename(journal)


def write_alone(events: int) -> Conversion:
    remove(OUTPUT)
    return Conversion(timed([BIN / "writer_alone", OUTPUT, events]), events)


def conversion(page: Page, settings: Settings) -> None:
    """Conversion"""
    events = settings.count(FULL_EVENTS)
    small, large = SCRATCH / "small.journal", SCRATCH / "large.journal"
    execute([BIN / "make_journal", small, events // 10])
    execute([BIN / "make_journal", large, events])
    recorded = SCRATCH / "recorded.journal"
    record_journal(recorded, ["taskset", "-c", two_cpus()[1], *workloads.pingpong(settings.count(1_000_000))])
    known_events: dict[Path, int] = {}
    contestants = {
        "`recover`, 1x": partial(recover, small, known_events),
        "`recover`, 10x": partial(recover, large, known_events),
        "`recover`, recorded ping-pong": partial(recover, recorded, known_events),
        "OTF2's writer alone": partial(write_alone, events),
    }
    results = page.in_turn(settings.rounds(2), contestants)
    runs = [results.get(name, []) for name in contestants]
    counts = [[float(run.events) for run in each] for each in runs]
    times = [[run.timing.wall_s for run in each] for each in runs]
    cpu = [[run.timing.cpu_s for run in each] for each in runs]
    rates = [[run.events / run.timing.wall_s / 1e6 for run in each] for each in runs]
    memory = [[run.timing.peak_bytes / MIB for run in each] for each in runs]
    page.say(
        "Generated journals of 512 threads on 64 CPUs: a switch every four samples, most with a wake-up, and "
        "100,000 distinct stacks. `recover` also syncs the archive to disk. The writer alone puts samples on "
        "one location and does not sync."
    )
    page.table(
        ["", "OTF2 events", "seconds", "CPU s", "M events/s", "peak RSS MiB"],
        (
            [name, *map(spread, row)]
            for name, *row in zip(contestants, counts, times, cpu, rates, memory, strict=True)
        ),
    )
    page.target("conversion of the generated journal, M events/s", median(rates[1]), "≥", 5)
    page.target("conversion of the recorded one, M events/s", median(rates[2]), "≥", 5)
    page.target(f"MiB converting {events / 1e6:g} M events", median(memory[1]), "<", 256)
    page.target("growth of conversion time at 10x", median(paired(times[1], times[0])), "≤", 10)
    page.target("growth of conversion memory at 10x", median(paired(memory[1], memory[0])), "≤", 10)


def recursion(page: Page, settings: Settings) -> None:
    """Branching recursion"""
    steps: dict[str, Command] = {
        "`recover`": [PROGRAM, "recover", OUTPUT],
        "`report --view tree`": [PROGRAM, "report", OUTPUT, "--view", "tree"],
        "`report --format html`": [
            PROGRAM,
            "report",
            OUTPUT,
            "--format",
            "html",
            "-o",
            SCRATCH / "page.html",
        ],
    }
    memory: dict[str, list[float]] = {name: [] for name in steps}
    for rounds in (settings.count(FULL_ROUNDS) // 10, settings.count(FULL_ROUNDS)):
        journal = SCRATCH / "recursion.journal"
        record_journal(journal, [BUILD / "workloads" / "branching", 8, 1000, rounds])
        remove(OUTPUT)
        OUTPUT.mkdir()
        journal.rename(OUTPUT / "journal")
        for name, command in steps.items():
            memory[name].append(timed(command).peak_bytes / MIB)
    page.say("A recursion through 8 functions, 1,000 deep, in which no two samples have the same stack.")
    page.table(
        ["peak RSS MiB", "1x", "10x"],
        ([name, *(spread([mib]) for mib in row)] for name, row in memory.items()),
    )
    page.target("MiB for branching recursion", max(max(row) for row in memory.values()), "<", 256)
    growth = max(long / short for short, long in memory.values())
    page.target("growth of memory at 10x the branching recursion", growth, "≤", 1.5)
