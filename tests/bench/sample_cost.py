"""What one sample costs the workload, and how many bytes of it cross the rings."""

import json
from dataclasses import dataclass
from functools import partial

import workloads
from harness import BIN, SCRATCH, Command, Settings, execute, remove, two_cpus
from page import Page, median, paired, ratio, spread
from tools import (
    BARE,
    DEFAULT_HZ,
    OURS,
    OURS_CHANGES,
    OUTPUT,
    PERF_DWARF,
    PERF_FP,
    Counts,
    Run,
    Tool,
    figures,
)

# High enough to stand out from the noise, and far below the rate at which the kernel throttles.
HIGH_HZ = 9_973
# perf dwarf -z differs from perf dwarf only on the CPU of the tool.
TOOLS = (OURS, OURS_CHANGES, PERF_DWARF, PERF_FP)
FIRST_GUESS = 1.1


@dataclass
class Twins:
    bare_s: float
    traced_s: float
    counts: Counts

    @property
    def cost_us(self) -> float:
        return 1e6 * ratio(self.traced_s - self.bare_s, self.counts.samples)


def ring_bytes_per_sample(run: Run) -> float:
    samples, size = figures(r"(\d+) samples crossed the rings in (\d+) bytes", run.finished.stderr)
    return ratio(size, samples)


def run_twins(tool: Tool, command: Command, slowdowns: list[float]) -> Twins:
    """See twins.c. `slowdowns` are those of this tool's earlier rounds."""
    remove(OUTPUT)
    tool_cpu, workload_cpu = two_cpus()
    result = SCRATCH / "twins"
    twins = [BIN / "twins", result, workload_cpu, median(slowdowns or [FIRST_GUESS]), *command]
    finished = execute(["taskset", "-c", tool_cpu, *tool.wrap(twins, HIGH_HZ)])
    times = json.loads(result.read_text())
    slowdowns.append(times["traced_s"] / times["bare_s"])
    return Twins(times["bare_s"], times["traced_s"], tool.count(finished))


def measure(page: Page, rounds: int, program: str, command: Command) -> None:
    BARE.run(command)  # fills the page cache
    results = page.in_turn(rounds, {tool.name: partial(run_twins, tool, command, []) for tool in TOOLS})
    costs = {name: [run.cost_us for run in runs] for name, runs in results.items()}
    # A ratio of single differences would have the noise in its denominator.
    peer_cost = median(costs.get(PERF_DWARF.name, []))
    page.table(
        [program, "µs a sample", "over perf dwarf", "samples", "lost", "throttled"],
        (
            [
                name,
                spread(costs[name]),
                spread([ratio(median(costs[name]), peer_cost)]),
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
    rounds = settings.rounds(7)
    page.say(
        "Two copies of the workload take turns of 10 ms on one CPU, and only one is sampled. The cost is its "
        f"extra CPU time divided by the samples, at {HIGH_HZ:,} Hz over {rounds} rounds. The tool runs on "
        "another CPU. hpcc runs on one rank, where its work is fixed. perf counts losses in batches."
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
