"""What --mpi adds to one call and to a rank's memory, and to LAMMPS and hpcc on two ranks."""

import re
from functools import partial

import workloads
from harness import (
    BIN,
    BUILD,
    PROGRAM,
    SCRATCH,
    SOURCES,
    Command,
    Finished,
    RunError,
    Settings,
    execute,
    read_timing,
    remove,
    stopwatch,
)
from page import Page, median, number, paired, ratio, spread
from probes import QUIET
from tools import OUTPUT, figures

LATENCY = BUILD / "fixtures/mpi/openmpi/latency"
BARE = "bare"
WRAPPER = "a PMPI wrapper"
EZTRACE = "EZTrace"
SAMPLED = "without --mpi"
TRACE = "--mpi"
KEEPING_ALL = "--mpi --no-filter"
PROFILE = "--mpi=profile"
PROBED = "--mpi --instrument uprobes"
PREFIXES: dict[str, Command] = {
    BARE: [],
    WRAPPER: ["env", f"LD_PRELOAD={BIN / 'pmpi_wrapper.so'}"],
    EZTRACE: ["eztrace", "-t", "openmpi", "-o", OUTPUT],
}


def record(flags: Command, command: Command) -> Finished:
    remove(OUTPUT)
    return execute([PROGRAM, "-o", OUTPUT, *flags, "--", *command])


def run_latency(tool: str, work: str, rounds: int) -> Finished:
    launcher = [*workloads.MPIRUN, 2] if work == "pingpong" else []
    if tool not in PREFIXES:
        return record([*QUIET, "-v", *tool.split()], [*launcher, LATENCY, work, rounds])
    remove(OUTPUT)
    return execute([*launcher, *PREFIXES[tool], LATENCY, work, rounds])


def call_ns(tool: str, work: str, rounds: int) -> float:
    finished = run_latency(tool, work, rounds)
    if tool == KEEPING_ALL:
        calls, kept = figures(r"calls: (\d+), of which (\d+) are on the timeline", finished.stderr)
        if kept != calls or calls < 3 * rounds:
            raise RunError(f"{kept:.0f} of {calls:.0f} calls were kept")
    return figures(r"call_ns=([\d.]+)", finished.stdout)[0]


def costs(page: Page, settings: Settings, title: str, work: str, rounds: dict[str, int]) -> dict[str, float]:
    """Returns the medians, by tool."""
    contestants = {
        tool: partial(call_ns, tool, work, settings.count(count)) for tool, count in rounds.items()
    }
    times = page.in_turn(settings.rounds(7), contestants)
    medians = {tool: median(times.get(tool, [])) for tool in rounds}
    page.table(
        [title, "ns", "added"],
        ([tool, spread(times[tool]), number(medians[tool] - medians[BARE])] for tool in times),
    )
    return medians


def added_over(medians: dict[str, float], ours: str, peer: str) -> float:
    return ratio(medians[ours] - medians[BARE], medians[peer] - medians[BARE])


def latency(page: Page, settings: Settings) -> None:
    page.say(
        "A rank's CPU time in Open MPI for each of MPI_Irecv, MPI_Send and MPI_Wait, and for an MPI_Test "
        "that fails. The wrapper reads the clock twice and keeps a record in memory, without a call path."
    )
    rounds = dict.fromkeys((BARE, WRAPPER, EZTRACE, PROFILE, KEEPING_ALL), 60_000) | {PROBED: 5_000}
    calls = costs(page, settings, "a call", "calls", rounds)
    page.target(
        "time added to an MPI call, over a PMPI wrapper's", added_over(calls, KEEPING_ALL, WRAPPER), "≤", 2
    )
    page.target("time added to an MPI call, over EZTrace's", added_over(calls, KEEPING_ALL, EZTRACE), "<", 1)
    polls = costs(page, settings, "a failed poll", "polls", dict.fromkeys((BARE, WRAPPER, TRACE), 2_000_000))
    page.target(
        "time added to a failed poll, over a PMPI wrapper's", added_over(polls, TRACE, WRAPPER), "≤", 1
    )
    rounds = dict.fromkeys((BARE, WRAPPER, KEEPING_ALL), 100_000)
    ways = costs(page, settings, "8 bytes from rank to rank", "pingpong", rounds)
    page.target(
        "ping-pong latency with every message kept, over bare", ratio(ways[KEEPING_ALL], ways[BARE]), "≤", 1.5
    )


def draining(page: Page, settings: Settings) -> None:
    def calls_per_cpu_s(rounds: int) -> float:
        summary = run_latency(KEEPING_ALL, "calls", rounds).stderr
        return ratio(3 * rounds, figures(r"the loader used ([\d.]+) s of CPU time", summary)[0])

    rates = page.in_turn(
        settings.rounds(3), {KEEPING_ALL: partial(calls_per_cpu_s, settings.count(1_000_000))}
    )
    page.target(
        "million MPI calls that the recorder drains in a CPU second",
        median(rates.get(KEEPING_ALL, [])) / 1e6,
        "≥",
        5,
    )


def memory(page: Page, settings: Settings) -> None:
    def held_mib(tool: str, rounds: int) -> float:
        return (
            figures(r"memory_kib=(\d+)", run_latency(tool, "calls", settings.count(rounds)).stdout)[0] / 1024
        )

    runs = {BARE: (BARE, 500_000), "short": (TRACE, 500_000), "long": (TRACE, 5_000_000)}
    held = page.in_turn(settings.rounds(3), {name: partial(held_mib, *run) for name, run in runs.items()})
    short, long = (median(held.get(name, [])) - median(held.get(BARE, [])) for name in ("short", "long"))
    page.target("MiB that --mpi adds to a rank", long, "<", 8)
    page.target("that memory, over the one in a tenth of the run", ratio(long, short), "≤", 1.05)


def compare(page: Page, rounds: int, name: str, command: Command, limit: float) -> None:
    summaries = []

    def seconds(mode: str) -> float:
        timed = stopwatch(command)
        finished = execute(timed) if mode == BARE else record([] if mode == SAMPLED else [mode], timed)
        if mode == TRACE:
            summaries.append(finished.stderr)
        return read_timing(finished).wall_s

    times = page.in_turn(rounds, {mode: partial(seconds, mode) for mode in (BARE, SAMPLED, TRACE, PROFILE)})
    slowdowns = {mode: paired(each, times.get(SAMPLED, [])) for mode, each in times.items()}
    page.table(
        [name, f"seconds, {rounds} rounds", f"over the recording {SAMPLED}"],
        ([mode, spread(times[mode]), spread(slowdowns[mode], 4)] for mode in times),
    )
    page.target(
        f"{name} on 2 ranks with --mpi, over the recording without",
        median(slowdowns.get(TRACE, [])),
        "≤",
        limit,
    )
    whole = [" 0 lost records" in text and not re.search("unmatched|detached", text) for text in summaries]
    page.target(f"share of {name}'s traces that are whole", sum(whole) / max(len(whole), 1), "≥", 1)


def lammps(settings: Settings) -> Command:
    """The liquid of the other sections, for a fixed number of steps."""
    lines = (SOURCES / "melt.lammps").read_text().splitlines()
    script = SCRATCH / "steps.lammps"
    kept = [line for line in lines if not line.startswith(("timer", "run"))]
    script.write_text("\n".join([*kept, f"run {settings.count(1500)}", ""]))
    return [*workloads.MPIRUN, 2, "lmp", "-log", "none", "-screen", "none", "-in", script]


def mpi(page: Page, settings: Settings) -> None:
    """MPI"""
    latency(page, settings)
    draining(page, settings)
    memory(page, settings)
    compare(page, settings.rounds(7), "LAMMPS", lammps(settings), 1.01)
    compare(page, settings.rounds(5), "hpcc", workloads.hpcc(settings, 2000, 2), 1.05)
