"""Runs the benchmark's sections, prints each as it ends, and fails when a target is missed."""

import argparse
import os
import platform
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path

import slowdown
from accuracy import accuracy
from archive_size import size
from bpf_times import bpf
from calls import calls
from completeness import completeness
from conversion import conversion, recursion
from counters import counters
from filters import budget, filters
from harness import BUILD, CHECKOUT, SCRATCH, Command, RunError, Settings, execute, remove
from html_page import html_page
from loader import loader, scaling
from merges import export, merge
from mpi import mpi
from openmp import openmp
from page import Page, markdown_table, targets_table
from probes import probes
from report import answer, report
from sample_cost import cost, rings
from sysstat import sysstat
from tools import DEFAULT_HZ, LO2S

RESULTS = BUILD / "bench"
# A section's docstring is its heading.
Section = Callable[[Page, Settings], None]
SECTIONS: dict[str, Section] = {
    section.__name__: section
    for section in (
        completeness,
        accuracy,
        slowdown.compute,
        cost,
        bpf,
        slowdown.pingpong,
        slowdown.threads,
        slowdown.make,
        slowdown.true,
        size,
        rings,
        loader,
        scaling,
        conversion,
        recursion,
        report,
        answer,
        html_page,
        merge,
        export,
        calls,
        probes,
        openmp,
        mpi,
        counters,
        sysstat,
        filters,
        budget,
    )
}


def first_line(command: Command) -> str:
    try:
        return execute(command).stdout.partition("\n")[0]
    except RunError as error:
        return f"unknown ({error})"


def describe_machine(settings: Settings) -> str:
    cpuinfo = Path("/proc/cpuinfo").read_text()
    model = re.search(r"model name\s*: (.*)", cpuinfo)
    virtual = ", in a virtual machine" if " hypervisor" in cpuinfo else ""
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / (1 << 30)
    rows = {
        "CPUs": f"{os.cpu_count()} of {model[1] if model else platform.machine()}{virtual}",
        "memory": f"{memory_gib:.0f} GiB",
        "system": f"{platform.freedesktop_os_release()['PRETTY_NAME']}, Linux {platform.release()}",
        "load at the start": f"{os.getloadavg()[0]:.2f}",
        "commit": first_line(["git", "-C", CHECKOUT, "describe", "--always", "--dirty"]),
        **{tool: first_line([tool, "--version"]) for tool in ("perf", "bpftrace", "gcc")},
        "lo2s": first_line(["lo2s", "--version"]) if LO2S else "not on the PATH",
        "sampling": f"cpu-clock at {DEFAULT_HZ} Hz, unless stated",
        "scale": f"BENCH_SIZE={settings.size_factor:g} BENCH_ROUNDS={settings.rounds_factor:g}",
    }
    table = markdown_table(["machine", ""], rows.items())
    return f"# Benchmark\n\n{table}\n\nFigures are medians, with the quartiles in brackets."


def publish(name: str, text: str) -> str:
    print(text, end="\n\n", flush=True)
    (RESULTS / f"{name}.md").write_text(text + "\n")
    return text


def empty_scratch() -> None:
    remove(SCRATCH)
    SCRATCH.mkdir(parents=True)


def run_section(name: str, settings: Settings) -> Page:
    page = Page(blocks=[f"## {SECTIONS[name].__doc__}"])
    empty_scratch()
    try:
        SECTIONS[name](page, settings)
    except RunError as error:
        page.failures[name] = str(error)
    return page


def positive(text: str) -> float:
    if not 0 < float(text) < float("inf"):
        raise ValueError(text)
    return float(text)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"by default all of: {' '.join(SECTIONS)}")
    parser.add_argument("--rounds", type=positive, default=1, help="multiplies the repetitions")
    parser.add_argument("--size", type=positive, default=1, help="multiplies the work")
    parser.add_argument("--bpf-stats", action="store_true", help="enable BPF statistics, kernel-wide")
    arguments = parser.parse_args()
    for name in set(arguments.sections) - set(SECTIONS):
        parser.error(f"there is no section '{name}'. Choose from: {' '.join(SECTIONS)}.")
    settings = Settings(arguments.rounds, arguments.size, arguments.bpf_stats)

    empty_scratch()
    texts = [publish("machine", describe_machine(settings))]
    pages = []
    try:
        for name in arguments.sections or SECTIONS:
            start = time.monotonic()
            pages.append(run_section(name, settings))
            texts.append(publish(name, pages[-1].markdown()))
            print(f"{name} took {time.monotonic() - start:.0f} s\n", file=sys.stderr)
    finally:
        remove(SCRATCH)

    targets = [target for page in pages for target in page.targets]
    missed = [target for target in targets if not target.met]
    failures = sum(len(page.failures) for page in pages)
    verdict = (
        f"## Verdict\n\nTargets met: {len(targets) - len(missed)} of {len(targets)}. Failures: {failures}."
    )
    texts.append(publish("verdict", f"{verdict}\n\n{targets_table(missed)}" if missed else verdict))
    (RESULTS / "all.md").write_text("\n\n".join(texts) + "\n")
    return 1 if missed or failures else 0


if __name__ == "__main__":
    sys.exit(main())
