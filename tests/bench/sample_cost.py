"""What one sample costs the workload, and how many bytes of it cross the rings."""

from functools import partial

import workloads
from harness import Command, Settings
from page import Page, median, paired, ratio, spread
from tools import BARE, BPFTRACE, DEFAULT_HZ, LO2S, OURS, OURS_CHANGES, PERF_DWARF, PERF_FP, Run, figures

# High enough to stand out from the noise, and far below the rate at which the kernel throttles.
HIGH_HZ = 19_997
# perf dwarf -z differs from perf dwarf only on the CPU of the tool.
TOOLS = (BARE, OURS, OURS_CHANGES, PERF_DWARF, PERF_FP, BPFTRACE, *LO2S)


def ring_bytes_per_sample(run: Run) -> float:
    samples, size = figures(r"(\d+) samples crossed the rings in (\d+) bytes", run.finished.stderr)
    return ratio(size, samples)


def costs_us(runs: list[Run], bare_runs: list[Run]) -> list[float]:
    return [
        1e6 * ratio(run.timing.wall_s - bare.timing.wall_s, run.counts.samples)
        for run, bare in zip(runs, bare_runs, strict=False)
    ]


def measure(page: Page, rounds: int, program: str, command: Command) -> None:
    BARE.run(command)  # fills the page cache
    results = page.in_turn(
        rounds, {tool.name: partial(tool.run, command, HIGH_HZ, pinned=True, counted=True) for tool in TOOLS}
    )
    bare_runs = results.pop(BARE.name, [])
    costs = {name: costs_us(runs, bare_runs) for name, runs in results.items()}
    # A ratio of single differences would have the noise in its denominator.
    peer_cost = median(costs.get(PERF_DWARF.name, []))
    peer_times = [run.timing.wall_s for run in results.get(PERF_DWARF.name, [])]
    page.table(
        [
            program,
            "µs a sample",
            "over perf dwarf",
            "run time over perf dwarf's",
            "samples",
            "lost",
            "throttled",
        ],
        (
            [
                name,
                spread(costs[name]),
                spread([ratio(median(costs[name]), peer_cost)]),
                spread(paired([run.timing.wall_s for run in runs], peer_times), 4),
                f"{sum(run.counts.samples for run in runs):,}",
                f"{sum(run.counts.lost for run in runs):,}",
                f"{sum(run.counts.throttled for run in runs):,}",
            ]
            for name, runs in results.items()
        ),
    )
    cost = median(costs.get(OURS.name, []))
    page.target(f"cost per sample on {program}, over perf dwarf's", ratio(cost, peer_cost), "≤", 0.85)
    page.target(f"slowdown of {program} at that cost and {DEFAULT_HZ} Hz, %", cost * DEFAULT_HZ / 1e4, "<", 1)


def cost(page: Page, settings: Settings) -> None:
    """Cost per sample to the workload"""
    rounds = settings.rounds(9)
    page.say(
        f"The workload's time beyond the same round's bare run, divided by the samples, at {HIGH_HZ:,} Hz "
        f"over {rounds} rounds. The tool runs on another CPU. hpcc runs on one rank, where its work is "
        "fixed. perf counts losses in batches."
    )
    measure(page, rounds, "gcc", workloads.gcc(settings))
    measure(page, rounds, "hpcc", workloads.hpcc(settings, 700, ranks=1))


def rings(page: Page, settings: Settings) -> None:
    """Bytes per sample that cross the rings"""
    programs = {
        "gcc": workloads.gcc(settings),
        "hpcc": workloads.hpcc(settings, 700, ranks=1),
        "LAMMPS": workloads.lammps(settings.seconds(1)),
        "python3": workloads.python(settings.seconds(0.5)),
    }
    tools = (OURS, OURS_CHANGES)
    rows = []
    for program, command in programs.items():
        results = page.in_turn(settings.rounds(1), {tool.name: partial(tool.run, command) for tool in tools})
        whole, changes = (
            [ring_bytes_per_sample(run) for run in results.get(tool.name, [])] for tool in tools
        )
        rows.append([program, spread(whole), spread(changes), spread(paired(changes, whole))])
    page.say(f"At {DEFAULT_HZ} Hz. At higher rates less changes between two samples.")
    page.table(["program", *(tool.name for tool in tools), "ratio"], rows)
