"""The kernel's run-time statistics of our BPF programs."""

import ctypes
import json
import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import workloads
from harness import ENVIRONMENT, RunError, Settings
from page import Page, number
from sample_cost import HIGH_HZ
from tools import DEFAULT_HZ, OURS, OURS_CHANGES

BPF_STATS_RUN_TIME = 0
PROGRAM_INFO = re.compile(r"^prog_id:\s+(\d+)\nrun_time_ns:\s+(\d+)\nrun_cnt:\s+(\d+)", re.MULTILINE)


@contextmanager
def statistics_enabled() -> Iterator[None]:
    """For every BPF program on the machine, until the descriptor is closed."""
    descriptor = ctypes.CDLL("libbpf.so.1").bpf_enable_stats(BPF_STATS_RUN_TIME)
    if descriptor < 0:
        raise RunError(f"cannot enable BPF statistics: {os.strerror(-descriptor)}")
    try:
        yield
    finally:
        os.close(descriptor)


def program_name(program_id: str) -> str:
    show = ["bpftool", "--json", "prog", "show", "id", program_id]
    answer = subprocess.run(show, env=ENVIRONMENT, capture_output=True, text=True, check=False)
    return str(json.loads(answer.stdout or "{}").get("name", program_id))


@dataclass
class Programs:
    """The latest figures of the programs that a process holds."""

    names: dict[str, str] = field(default_factory=dict)
    times_and_runs: dict[str, tuple[int, int]] = field(default_factory=dict)

    def watch(self, pid: int) -> None:
        with suppress(OSError):
            for info in Path(f"/proc/{pid}/fdinfo").iterdir():
                match = PROGRAM_INFO.search(info.read_text())
                if not match or match[3] == "0":
                    continue
                if match[1] not in self.names:
                    self.names[match[1]] = program_name(match[1])
                self.times_and_runs[self.names[match[1]]] = int(match[2]), int(match[3])


def bpf(page: Page, settings: Settings) -> None:
    """Run time of the BPF programs"""
    if not settings.bpf_stats:
        page.say("Not measured: this takes `BENCH_BPF_STATS=1`, which affects all BPF on the machine.")
        return
    sampled = {"gcc": workloads.make(settings, 1), "hpcc": workloads.hpcc(settings, 1000, ranks=1)}
    jobs = [
        (name, tool, command, HIGH_HZ) for name, command in sampled.items() for tool in (OURS, OURS_CHANGES)
    ]
    jobs.append(("ping-pong", OURS, workloads.pingpong(settings.count(200_000)), DEFAULT_HZ))
    jobs.append(("threads", OURS, workloads.threads(settings.count(30_000)), DEFAULT_HZ))
    rows = []
    for name, tool, command, hz in jobs:
        programs = Programs()
        try:
            with statistics_enabled():
                tool.run(command, hz, pinned=True, watcher=programs.watch)
        except RunError as error:
            page.failures[f"{tool.name} on {name}"] = str(error)
        for program, (time_ns, runs) in sorted(programs.times_and_runs.items()):
            rows.append([" ".join((name, *tool.flags)), f"`{program}`", f"{runs:,}", number(time_ns / runs)])
    page.say("Means, which include the kernel's two clock readings and the runs for tasks out of scope.")
    page.table(["workload", "program", "runs", "ns a run"], rows)
