"""How much longer a workload takes under each tool, at the default rate."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import workloads
from harness import Command, Settings
from page import Page, median, paired, ratio, spread
from tools import (
    BARE,
    OURS,
    PERF_FP,
    PERF_ZSTD,
    QUICK_START,
    TRACERS,
    Run,
    Tool,
    count_events,
    figures,
)
from turns import TURN_S, race

BUILT_MODULES = (
    "base",
    "journal",
    "report/output",
    "symbols",
    "symbols/dwarf",
    "symbols/elf",
    "symbols/unwind",
)


def compare(page: Page, rounds: int, run: Callable[[Tool], Run]) -> float:
    """Our slowdown."""
    results = page.in_turn(rounds, {tool.name: partial(run, tool) for tool in (BARE, *TRACERS)})
    times = {name: [each.timing.wall_s for each in runs] for name, runs in results.items()}
    slowdowns = {name: paired(seconds, times.get(BARE.name, [])) for name, seconds in times.items()}
    page.table(
        ["tool", f"seconds, {rounds} rounds", "over the bare run"],
        ([name, spread(times[name]), spread(slowdowns[name], 4)] for name in times),
    )
    return median(slowdowns.get(OURS.name, []))


def compute(page: Page, settings: Settings) -> None:
    """A compute-bound loop"""
    command = workloads.compute(settings.count(300_000_000))
    slowdown = compare(page, settings.rounds(15), lambda tool: tool.run(command, pinned=True))
    page.target("compute-bound, over the bare run", slowdown, "<", 1.01)


def pingpong(page: Page, settings: Settings) -> None:
    """Pipe ping-pong on one CPU"""
    command = workloads.pingpong(settings.count(60_000))
    switches: list[tuple[int, int]] = []

    def run(tool: Tool) -> Run:
        result = tool.run(command, pinned=True)
        if tool is OURS:
            (made,) = figures(r"switches=(\d+)", result.finished.stdout)
            switches.append((int(made), count_events().switches["pingpong"]))
        return result

    page.target("ping-pong, over the bare run", compare(page, settings.rounds(9), run), "≤", 1.15)
    page.say(
        f"The workload's `getrusage` counted {sum(made for made, _ in switches):,} switches. Our archives, "
        f"which also cover its exit, hold {sum(recorded for _, recorded in switches):,}."
    )
    worst = min((recorded / made for made, recorded in switches), default=0)
    page.target("switches recorded / made, in the worst round", worst, "≥", 1)


def threads(page: Page, settings: Settings) -> None:
    """Creating and joining threads, on one CPU"""
    command = workloads.threads(settings.count(10_000))
    slowdown = compare(page, settings.rounds(9), lambda tool: tool.run(command, pinned=True))
    page.target("threads, over the bare run", slowdown, "≤", 1.2)


def make(page: Page, settings: Settings) -> None:
    """`make -j2` of this project's larger modules"""
    traced, bare = (workloads.make(settings, 2, BUILT_MODULES, folder) for folder in ("traced", "bare"))
    BARE.run(workloads.make(settings, 2))  # fills the page cache
    peers = [tool for tool in TRACERS if tool not in (OURS, PERF_ZSTD)]
    results: dict[str, list[tuple[float, float]]] = {}
    for tool in (OURS, BARE, *peers):
        rounds = settings.rounds(3 if tool is OURS else 1)
        results |= page.in_turn(rounds, {tool.name: partial(race, tool, traced, bare)})
    slowdowns = {name: [ratio(*seconds) for seconds in races] for name, races in results.items()}
    page.say(
        f"A traced and a bare build take turns of {1000 * TURN_S:g} ms on all CPUs, and a tool runs only in "
        "its build's turns. The row `bare` has two bare builds: its distance from 1 shows the error."
    )
    page.table(
        ["tool", "rounds", "seconds", "over the bare build"],
        (
            [name, str(len(races)), spread([seconds for seconds, _ in races]), spread(slowdowns[name], 4)]
            for name, races in results.items()
        ),
    )
    page.target("make -j2, over the bare run", median(slowdowns.get(OURS.name, [])), "≤", 1.02)


def whole_time(tool: Tool, command: Command) -> float:
    return tool.record(command).wall_s


def true(page: Page, settings: Settings) -> None:
    """Recording `true`, from the tool's start to its exit"""
    tools = [replace(tool, flags=tuple(f for f in tool.flags if f not in QUICK_START)) for tool in TRACERS]
    tools.append(replace(PERF_FP, name=" ".join((PERF_FP.name, *QUICK_START))))
    rounds = settings.rounds(5)
    times = page.in_turn(rounds, {tool.name: partial(whole_time, tool, ["/bin/true"]) for tool in tools})
    ratios = {name: paired(seconds, times.get(PERF_FP.name, [])) for name, seconds in times.items()}
    page.table(
        ["tool", f"seconds, {rounds} rounds", "over perf fp"],
        ([name, spread(times[name]), spread(ratios[name])] for name in times),
    )
    page.target("recording `true`, over perf", median(ratios.get(OURS.name, [])), "≤", 0.4)
