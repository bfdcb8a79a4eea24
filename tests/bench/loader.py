"""The recorder's own CPU time and memory, how they grow with the job, and what 256 CPUs would need."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import workloads
from harness import Command, Settings, size_of
from page import MIB, Page, median, number, paired, ratio, spread
from sample_cost import ring_bytes_per_sample
from tools import DEFAULT_HZ, OURS, OUTPUT, Run, figures

IMITATED_CPUS = 16
MODEL_CPUS = 256
MEMORY_LIMIT_MIB = 64
# As in record/tracer.c.
RINGS_PER_CPU = 2
RING_LEAST_MIB = 1
ALL_RINGS_OF_A_CLASS_MIB = 128
TASK_RING_MIB = 8


@dataclass
class Footprint:
    """Peaks. Anonymous memory includes the unwind rules, and not the rings."""

    anonymous_mib: float = 0
    journal_bytes: int = 0

    def watch(self, pid: int) -> None:
        with suppress(OSError):
            match = re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
            if match:
                self.anonymous_mib = max(self.anonymous_mib, int(match[1]) / 1024)
            self.journal_bytes = max(self.journal_bytes, os.stat(OUTPUT / "journal").st_size)


@dataclass
class Load:
    run: Run
    footprint: Footprint
    cpu_s: float
    records: float
    archive_bytes: int


def record(command: Command, hz: int) -> Load:
    footprint = Footprint()
    run = OURS.run(command, hz, pinned=True, counted=True, watcher=footprint.watch)
    cpu_s, records = figures(r"the loader used ([\d.]+) s of CPU time for (\d+) records", run.finished.stderr)
    return Load(run, footprint, cpu_s, records, size_of(OUTPUT))


def model(page: Page, load: Load) -> None:
    samples = load.run.counts.samples
    rate = MODEL_CPUS * DEFAULT_HZ
    ring_mib = max(RING_LEAST_MIB, ALL_RINGS_OF_A_CLASS_MIB / MODEL_CPUS)
    ring_bytes = ring_bytes_per_sample(load.run)
    page.say(f"From these figures, {MODEL_CPUS} CPUs that all run gcc at {DEFAULT_HZ} Hz would need:")
    needs = {
        "samples a second": rate,
        "cores for the loader": rate * ratio(load.cpu_s, samples),
        "MiB of rings, at their default size": MODEL_CPUS * RINGS_PER_CPU * ring_mib + TASK_RING_MIB,
        "ms of samples that a ring holds": 1000 * ratio(ring_mib * MIB, ring_bytes * DEFAULT_HZ),
        "MB/s through the rings": rate * ring_bytes / 1e6,
        "MB/s of journal": rate * ratio(load.footprint.journal_bytes, samples) / 1e6,
        "MB/s of archive": rate * ratio(load.archive_bytes, samples) / 1e6,
    }
    page.table(["model", "figure"], ([what, number(value)] for what, value in needs.items()))


def loader(page: Page, settings: Settings) -> None:
    """The loader on gcc's snapshots"""
    seconds, hz = settings.seconds(60), IMITATED_CPUS * DEFAULT_HZ
    command = workloads.repeated(workloads.make(settings, 1), seconds)
    loads = [record(command, hz) for _ in range(settings.rounds(1))]
    rates = [ratio(load.run.counts.samples, load.cpu_s) for load in loads]
    memory = [load.footprint.anonymous_mib for load in loads]
    page.say(f"{seconds:g} s of gcc on one CPU at {hz:,} Hz, which is what {IMITATED_CPUS} CPUs would send.")
    columns = {
        "samples": [float(load.run.counts.samples) for load in loads],
        "all records": [load.records for load in loads],
        "lost": [float(load.run.counts.lost) for load in loads],
        "loader CPU s": [load.cpu_s for load in loads],
        "samples per CPU s": rates,
        "peak RssAnon MiB": memory,
    }
    page.table(list(columns), [[spread(values) for values in columns.values()]])
    model(page, sorted(loads, key=lambda load: ratio(load.cpu_s, load.records))[len(loads) // 2])
    page.target("samples per second of loader CPU", median(rates), "≥", 300_000)
    page.target("MiB recording gcc, with unwind rules", max(memory), "<", MEMORY_LIMIT_MIB)


def scaling(page: Page, settings: Settings) -> None:
    """Recording a job, and one ten times as large"""
    build = workloads.gcc(settings)
    jobs: dict[str, Callable[[int], Command]] = {
        "gcc": lambda times: ["sh", "-c", f'for i in $(seq {times}); do "$@" || exit; done', "sh", *build],
        "ping-pong": lambda times: workloads.pingpong(times * settings.count(40_000)),
        "threads": lambda times: workloads.threads(times * settings.count(10_000)),
    }
    rows = []
    for job, command in jobs.items():
        contestants = {f"{job}, {times}x": partial(record, command(times), DEFAULT_HZ) for times in (1, 10)}
        results = page.in_turn(settings.rounds(2), contestants)
        cpu = [[load.cpu_s for load in results.get(name, [])] for name in contestants]
        memory = [[load.footprint.anonymous_mib for load in results.get(name, [])] for name in contestants]
        rest = [
            [load.run.finished.wall_s - load.run.timing.wall_s for load in results.get(name, [])]
            for name in contestants
        ]
        rows += [[name, *map(spread, row)] for name, *row in zip(contestants, cpu, memory, rest, strict=True)]
        page.target(f"growth of the loader's time, {job}", median(paired(cpu[1], cpu[0])), "≤", 10)
        page.target(f"growth of start-up and conversion, {job}", median(paired(rest[1], rest[0])), "≤", 10)
        page.target(f"growth of the loader's memory, {job}", median(paired(memory[1], memory[0])), "≤", 10)
        page.target(
            f"MiB recording {job} at 10x, with unwind rules", median(memory[1]), "<", MEMORY_LIMIT_MIB
        )
    page.table(["job", "loader CPU s", "peak RssAnon MiB", "start-up and conversion s"], rows)
