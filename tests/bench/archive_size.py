"""Bytes on disk per sample."""

from collections.abc import Callable
from functools import partial

import workloads
from harness import Command, Settings, size_of
from page import Page, median, paired, ratio, spread
from tools import LO2S, OURS, OUTPUT, PERF_DWARF, PERF_FP, PERF_ZSTD, Tool

TOOLS = (OURS, PERF_FP, PERF_DWARF, PERF_ZSTD, *LO2S)


def bytes_per_sample(tool: Tool, command: Command) -> float:
    samples = tool.run(command, counted=True).counts.samples
    return ratio(size_of(OUTPUT), samples)


def size(page: Page, settings: Settings) -> None:
    """Bytes on disk per sample"""
    seconds, perf_seconds = settings.seconds(30), settings.seconds(3)
    hpcc = workloads.hpcc(settings, 1500, ranks=2)
    programs: dict[str, Callable[[float], Command]] = {
        "hpcc": partial(workloads.repeated, hpcc),
        "LAMMPS": workloads.lammps,
    }
    rows = []
    for program, lasting in programs.items():
        lengths = {tool: seconds if tool in (OURS, *LO2S) else perf_seconds for tool in TOOLS}
        sizes = page.in_turn(
            settings.rounds(1),
            {tool.name: partial(bytes_per_sample, tool, lasting(lengths[tool])) for tool in TOOLS},
        )
        rows.append([program, *(spread(sizes.get(tool.name, [])) for tool in TOOLS)])
        ours, dwarf, zstd = (sizes.get(tool.name, []) for tool in (OURS, PERF_DWARF, PERF_ZSTD))
        page.target(f"perf dwarf's bytes over ours, {program}", median(paired(dwarf, ours)), "≥", 200)
        page.target(f"our bytes over perf dwarf -z's, {program}", median(paired(ours, zstd)), "<", 1)
    page.say(
        f"The whole output divided by its samples, on two ranks, over {seconds:g} s; hpcc is repeated to "
        f"fill that time. perf, whose records do not shrink with the length, runs for {perf_seconds:g} s."
    )
    page.table(["program", *(tool.name for tool in TOOLS)], rows)
