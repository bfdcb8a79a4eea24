"""Whether the profile of a program that sleeps between short bursts is right, over many runs."""

import csv
import itertools
import math
import shutil
import statistics

from harness import BUILD, PROGRAM, SCRATCH, Settings, execute, remove
from page import Page, number, spread
from tools import DEFAULT_HZ, OURS, OUTPUT, PERF_FP, figures

SERVICE = [BUILD / "workloads/bursts", "service", 2]
# As docs/diff.md states it.
FALSE_ALARMS = 0.01


def table(*arguments) -> list[dict[str, str]]:
    return list(csv.DictReader(execute([PROGRAM, *arguments, "--format", "csv"]).stdout.splitlines()))


def most_by_chance(trials: int, probability: float) -> int:
    """The count that chance exceeds in one benchmark of a thousand."""
    total = 0.0
    for count in range(trials):
        total += math.comb(trials, count) * probability**count * (1 - probability) ** (trials - count)
        if total >= 0.999:
            return count
    return trials


def accuracy(page: Page, settings: Settings) -> None:
    """A service that sleeps between requests"""
    totals, samples, shares, peer, folders = [], [], [], [], []
    for run in range(settings.rounds(20)):
        cpu_ns, jobs_ns = figures(r"cpu_ns=(\d+) jobs_ns=(\d+)", OURS.record(SERVICE).stdout)
        rows = {row["function"]: row for row in table("report", OUTPUT)}
        totals.append(sum(float(row["self_s"]) for row in rows.values()) * 1e9 / cpu_ns)
        samples.append(sum(int(row["samples"]) for row in rows.values()) / DEFAULT_HZ * 1e9 / cpu_ns)
        shares.append(float(rows["long_job"]["total_pct"]) / 100 * cpu_ns / jobs_ns)
        folders.append(SCRATCH / f"service{run}")
        remove(folders[-1])
        shutil.move(OUTPUT, folders[-1])
        finished = PERF_FP.record(SERVICE)
        peer.append(
            PERF_FP.count(finished).samples / DEFAULT_HZ * 1e9 / figures(r"cpu_ns=(\d+)", finished.stdout)[0]
        )
    rows = {"CPU time in `functions`": totals, "samples times the period": samples, "the same for perf": peer}
    rows["the share of the steady function"] = shares
    page.table(
        ["over the truth", "median", "least", "most"],
        [[name, spread(values), number(min(values)), number(max(values))] for name, values in rows.items()],
    )
    page.target("error of the mean CPU time, %", 100 * abs(statistics.mean(totals) - 1), "≤", 2)
    page.target("error of the mean share, %", 100 * abs(statistics.mean(shares) - 1), "≤", 3)

    pairs = list(itertools.combinations(folders, 2))
    alarms = sum(any(row["significant"] == "yes" for row in table("diff", *pair)) for pair in pairs)
    page.target(
        f"false alarms of `diff` in {len(pairs)} pairs", alarms, "≤", most_by_chance(len(pairs), FALSE_ALARMS)
    )
