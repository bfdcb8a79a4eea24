"""The share of user stacks that reach their true bottom."""

import re
from collections.abc import Sequence
from functools import partial

import workloads
from harness import Command, Settings, execute
from page import MIB, Page, median, ratio, spread
from tools import OURS, OUTPUT, PERF_DWARF, PERF_FP, Tool, count_events

# A stripped program's _start has no name, but only it calls __libc_start_main.
BOTTOM = re.compile(r"(_start|_dl_start_user|__libc_start_main(_impl)?|(__GI_)?_*clone3?)(@.*)?")
KERNEL_ADDRESSES = 1 << 63
# What perf prints for the undefined return address of the outermost frame.
PERF_END_MARKS = (0, (1 << 64) - 1)
TOOLS = (OURS, PERF_DWARF, PERF_FP)


def reaches_bottom(outermost_first: Sequence[str]) -> bool:
    return "[truncated]" not in outermost_first and any(map(BOTTOM.fullmatch, outermost_first[:2]))


def our_verdicts() -> list[bool]:
    stacks = count_events().stacks.elements()
    return [reaches_bottom(names) for binary, *names in stacks if binary != "[kernel]"]


def perf_verdicts() -> list[bool]:
    script = ["perf", "script", "-i", OUTPUT, "--no-inline", "--max-stack", 4096, "-F", "tid,ip,sym"]
    verdicts = []
    for sample in execute(script).stdout.split("\n\n"):
        if not sample.strip():
            continue
        frames = [(int(ip, 16), name) for ip, name in re.findall(r"^\t *(\w+) (.*)$", sample, re.MULTILINE)]
        user = [name for ip, name in reversed(frames) if ip < KERNEL_ADDRESSES and ip not in PERF_END_MARKS]
        in_kernel = bool(frames) and frames[0][0] >= KERNEL_ADDRESSES
        if user or not in_kernel:
            verdicts.append(reaches_bottom(user))
    return verdicts


def measure(tool: Tool, command: Command) -> tuple[float, int]:
    # Under the stopwatch, perf would often fail: it unwinds badly after a fork and an exec.
    tool.record(command)
    verdicts = our_verdicts() if tool is OURS else perf_verdicts()
    return 100 * ratio(sum(verdicts), len(verdicts)), len(verdicts)


def completeness(page: Page, settings: Settings) -> None:
    """Complete stacks"""
    seconds = settings.seconds(1)
    programs = [
        ("gcc", workloads.make(settings, 1), 99),
        ("g++", workloads.gxx(), 99),
        ("hpcc", workloads.hpcc(settings, 1000, ranks=2), 99),
        ("LAMMPS", workloads.lammps(seconds), 99),
        ("perl", workloads.perl(seconds), 99),
        ("python3", workloads.python(seconds), 99),
        ("gfortran OpenMP", workloads.fortran(seconds), 99),
        ("recursion 300 deep", workloads.stacks(300, 0, settings.seconds(1)), 99),
        ("recursion 1,000 deep", workloads.stacks(1000, 0, settings.seconds(1)), 99),
        ("megabyte frames", workloads.stacks(3, MIB, settings.seconds(5)), 90),
    ]
    rows = []
    for program, command, wanted in programs:
        contestants = {f"{tool.name} on {program}": partial(measure, tool, command) for tool in TOOLS}
        # Whether perf can unwind a process at all varies from run to run.
        results = page.in_turn(settings.rounds(3), contestants)
        by_tool = [results.get(name, []) for name in contestants]
        shares = [[share for share, _ in runs] for runs in by_tool]
        rows.append([program, *map(spread, shares), f"{sum(count for _, count in by_tool[0]):,}"])
        page.target(f"complete stacks on {program}, %", median(shares[0]), "≥", wanted)
    page.say(
        "Percent of user stacks that have `_start`, `__libc_start_main`, `clone`, `clone3` or the dynamic "
        "linker's entry among their two outermost frames. Samples with kernel frames only are left out."
    )
    page.table(["program", *(tool.name for tool in TOOLS), "our stacks"], rows)
