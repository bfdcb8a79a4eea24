"""What the answer costs: `report` by itself, and recording and reporting a build beside perf."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import workloads
from conversion import timed
from harness import BIN, PROGRAM, SCRATCH, Command, Settings, Timing, execute, read_timing, remove, stopwatch
from page import MIB, Page, median, paired, spread
from tools import BARE, DEFAULT_HZ, OURS, OUTPUT, PERF_DWARF, Tool, count_events

FULL_EVENTS = 50_000_000
BUILD_S = 30
VIEWS = (
    "functions",
    "callers",
    "tree",
    "lines",
    "processes",
    "threads",
    "sched",
    "sched --by preemptor",
    "groups",
)
REPORTS: dict[Tool, Command] = {
    OURS: [PROGRAM, "report", OUTPUT],
    PERF_DWARF: ["perf", "report", "-i", OUTPUT, "--stdio", "--no-inline", "-g", "none", "--sort", "dso,sym"],
}


def generate(folder: Path, events: int) -> int:
    """Returns how many events the archive really has."""
    OUTPUT.mkdir()
    execute([BIN / "make_journal", OUTPUT / "journal", events])
    execute([PROGRAM, "recover", OUTPUT])
    written = count_events().events
    OUTPUT.rename(folder)
    return written


def run_view(folder: Path, view: str) -> Timing:
    return timed([PROGRAM, "report", folder, "--view", *view.split()])


def report(page: Page, settings: Settings) -> None:
    """Reports"""
    small, large = SCRATCH / "small", SCRATCH / "large"
    generate(small, settings.count(FULL_EVENTS // 10))
    events = generate(large, settings.count(FULL_EVENTS))
    contestants = {
        f"{view} of {folder.name}": partial(run_view, folder, view)
        for view in VIEWS
        for folder in (small, large)
    }
    results = page.in_turn(settings.rounds(2), contestants)
    page.say(
        f"Generated archives of {events / 1e6:.3g} M events and a tenth of that, with 512 threads and "
        "up to 100,000 distinct stacks."
    )
    rows = []
    for view in VIEWS:
        short, long = (results.get(f"{view} of {folder.name}", []) for folder in (small, large))
        rates = [events / run.wall_s / 1e6 for run in long]
        memory = [[run.peak_bytes / MIB for run in runs] for runs in (short, long)]
        rows.append(
            [
                f"`{view}`",
                spread(rates),
                spread([events / run.cpu_s / 1e6 for run in long]),
                *map(spread, memory),
            ]
        )
        page.target(f"`{view}`, M events/s", median(rates), "≥", 5)
        page.target(f"`{view}`, growth of memory at 10x", median(paired(memory[1], memory[0])), "≤", 1.5)
    page.table(["view", "M events/s", "M events/CPU s", "peak RSS MiB, 1x", "peak RSS MiB, 10x"], rows)


@dataclass
class Answer:
    """CPU seconds."""

    workload: float
    recorder: float
    report: float


def get_answer(tool: Tool, build: Command) -> Answer:
    remove(OUTPUT)
    inner = SCRATCH / "inner"
    remove(inner)
    recorded = tool.wrap([BIN / "stopwatch", inner, "any", *build], DEFAULT_HZ)
    finished = execute(stopwatch(recorded))
    whole = read_timing(finished).cpu_s
    inner.replace(SCRATCH / "timing")
    workload = read_timing(finished).cpu_s
    return Answer(workload, whole - workload, timed(REPORTS[tool]).cpu_s)


def answer(page: Page, settings: Settings) -> None:
    """From a build to its profile"""
    once = workloads.make(settings, 2)
    repeats = max(1, round(settings.seconds(BUILD_S) / BARE.run(once).timing.wall_s))
    build = ["sh", "-c", f'for _ in $(seq {repeats}); do "$@" || exit; done', "sh", *once]
    results = page.in_turn(
        settings.rounds(2), {tool.name: partial(get_answer, tool, build) for tool in REPORTS}
    )
    page.say(
        f"`make -j2` for {settings.seconds(BUILD_S):g} s, then a table of functions with their own and total "
        "time. The recorder's CPU time is that of its whole process tree less the build's, and includes "
        "conversion. What samples cost inside the build is in the build's column. perf skips inlined frames."
    )
    beyond = {name: [run.recorder + run.report for run in runs] for name, runs in results.items()}
    page.table(
        ["CPU s", "build", "recorder", "report", "recorder and report"],
        (
            [
                name,
                *(
                    spread([getattr(run, part) for run in runs])
                    for part in ("workload", "recorder", "report")
                ),
                spread(beyond[name]),
            ]
            for name, runs in results.items()
        ),
    )
    ratios = paired(beyond.get(OURS.name, []), beyond.get(PERF_DWARF.name, []))
    page.target("CPU time of recorder and report / perf dwarf's", median(ratios), "≤", 0.5)
