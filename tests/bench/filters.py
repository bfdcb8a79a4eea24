"""What the filters save and cost on real programs, and whether the budget knows and keeps our cost."""

import csv
import math
import re
from functools import partial

import workloads
from harness import BUILD, PROGRAM, SCRATCH, SOURCES, Command, Settings, execute, size_of
from page import Page, median, number, paired, ratio, spread
from tools import BARE, OUTPUT, Ours, Run, figures

SYSCALLS = ("-s", "all")
NO_BUDGET = ("--max-overhead", "100")
# Calls dominate where the unfiltered archive is this many times one without any.
DOMINANCE = 100
# How often these are called depends on timing.
UNSTEADY = re.compile("futex|poll|wait|sleep|yield|sigreturn|clock_|getrusage|mmap|munmap|brk|madvise|select")


def view(*arguments: str) -> list[dict[str, str]]:
    report = execute([PROGRAM, "report", OUTPUT, "--view", "calls", "--format", "csv", *arguments])
    return list(csv.DictReader(report.stdout.splitlines()))


def programs(settings: Settings) -> dict[str, tuple[tuple[str, ...], Command]]:
    (SCRATCH / "data").write_bytes(bytes(32 << 20))
    script = re.sub(r"(?m)^(run|timer).*", "", (SOURCES / "melt.lammps").read_text())
    script = re.sub(r"block .*", "block 0 5 0 5 0 5", script)
    (SCRATCH / "steps.lammps").write_text(f"{script}\nrun {settings.count(120)}\n")
    lammps = ["lmp", "-log", "none", "-screen", "none", "-in", "steps.lammps"]
    probes = ("--uprobe", "liblammps:LAMMPS_NS::AtomVec::*pack_*", "--uprobe", "liblammps:*NBin::coord2bin*")
    probes += ("--uprobe", "liblammps:LAMMPS_NS::Pair::ev_tally(*")
    fio = ["fio", "--name=job", "--filename=data", "--rw=randread", "--bs=512", "--invalidate=0", "--minimal"]
    tar = [
        "tar",
        "--blocking-factor=1",
        "-cf",
        "copy.tar",
        *["data"] * settings.count(4),
        "--hard-dereference",
    ]
    return {
        "LAMMPS, uprobes": (probes, lammps),
        "`hpcc`, system calls": (SYSCALLS, workloads.hpcc(settings, 600, 1)),
        "`fio`, I/O": (("--posix-io",), [*fio, f"--loops={settings.count(10)}"]),
        "`tar`, I/O": (("--posix-io",), tar),
        "`gcc`, system calls": (SYSCALLS, workloads.make(settings, 1, ("report/output",))),
    }


def measure(tool: Ours, command: Command) -> tuple[float, int, dict[str, int]]:
    """Seconds, bytes, and calls by function."""
    seconds = tool.run(command, pinned=True).timing.wall_s
    counts = {row["function"]: int(row["calls"]) for row in view() if not UNSTEADY.search(row["function"])}
    return seconds, size_of(OUTPUT), counts


def compare(page: Page, settings: Settings, name: str, flags: tuple[str, ...], command: Command) -> list[str]:
    _, whole_bytes, truth = measure(Ours("unfiltered", (*flags, "--no-filter", "-m", "64M")), command)
    _, base_bytes, _ = measure(Ours("no calls"), command)
    filtering = Ours(f"{name}, filtered", (*flags, *NO_BUDGET))
    counting = Ours(f"{name}, counted", (*flags, *NO_BUDGET, "--min-duration", "1m"))
    runs = page.in_turn(
        settings.rounds(3), {tool.name: partial(measure, tool, command) for tool in (filtering, counting)}
    )
    filtered, counted = runs.get(filtering.name, []), runs.get(counting.name, [])
    saving = ratio(whole_bytes, median([size for _, size, _ in filtered]))
    slowdowns = paired([seconds for seconds, _, _ in filtered], [seconds for seconds, _, _ in counted])
    # Two runs of one program differ by a few calls too, as the counted runs show.
    hottest = max(truth, key=truth.get)
    error = max((abs(counts.get(hottest, 0) - truth[hottest]) for _, _, counts in filtered), default=math.nan)
    if whole_bytes > DOMINANCE * base_bytes:
        page.target(f"{name}: unfiltered over filtered size", saving, "≥", 100)
        page.target(f"{name}: miscounted calls of `{hottest}`", error, "=", 0)
    page.target(f"{name}: filtered over only counted", median(slowdowns), "<", 1.01)
    sizes = (number(size / 1024) for size in (base_bytes, whole_bytes, whole_bytes / saving))
    return [name, f"{sum(truth.values()):,}", *sizes, number(saving), spread(slowdowns, 4), number(error)]


def filters(page: Page, settings: Settings) -> None:
    """Filters"""
    rows = [compare(page, settings, name, *program) for name, program in programs(settings).items()]
    sizes = ["KiB without calls", "unfiltered", "filtered", "saving"]
    page.table(["program", "calls", *sizes, "time over only counting", "error in the hottest count"], rows)

    Ours("needle", SYSCALLS).record([BUILD / "workloads/needle", 500_000])
    found = sum(int(row["calls"]) for row in view("--by", "caller") if row["caller"] == "read_much")
    page.target("the slow call among a million, found", found, "=", 1)


def estimate(run: Run) -> float:
    return figures(r"estimated overhead: (?:over )?([\d.]+)%", run.finished.stderr)[0]


def budget(page: Page, settings: Settings) -> None:
    """The estimate of overhead, and its budget"""
    hot = BUILD / "workloads/hot"
    probe = ("--uprobe", f"{hot}:tick")
    cases = {
        "samples at 10 kHz": (("-F", "9973"), workloads.compute(settings.count(200_000_000))),
        "switches": ((), workloads.pingpong(settings.count(60_000))),
        "system calls": (SYSCALLS, [BUILD / "workloads/needle", settings.count(200_000)]),
        "I/O calls": (("--posix-io",), [BUILD / "workloads/needle", settings.count(200_000)]),
        "unselected calls": (("-s", "fsync"), [BUILD / "workloads/needle", settings.count(200_000)]),
        "waits with stacks": (("--off-cpu",), workloads.pingpong(settings.count(60_000))),
        "counters": (("-E", "page-faults,msr/tsc/"), workloads.pingpong(settings.count(60_000))),
        "a tracepoint": (
            ("-t", "syscalls:sys_enter_read"),
            [BUILD / "workloads/needle", settings.count(200_000)],
        ),
        "a uprobe": (probe, [hot, settings.count(20_000), 10_000]),
    }
    rows = []
    for name, (flags, command) in cases.items():
        tools = (BARE, Ours(name, (*flags, *NO_BUDGET)))
        runs = page.in_turn(
            settings.rounds(11), {t.name: partial(t.run, command, pinned=True) for t in tools}
        )
        times = [[run.timing.wall_s for run in runs.get(tool.name, [])] for tool in reversed(tools)]
        measured = [100 * (slowdown - 1) for slowdown in paired(*times)]
        estimated = [estimate(run) for run in runs.get(name, [])]
        rows.append([name, spread(measured), spread(estimated)])
        factor = ratio(median(estimated), median(measured))
        page.target(f"{name}: the factor between estimate and slowdown", max(factor, 1 / factor), "≤", 1.5)
    page.table(["cost of", "measured, %", "estimated, %"], rows)

    Ours("hot", probe).record([hot, 1_000_000_000, 0])
    detached = [float(row["lower_bound_from_s"] or math.nan) for row in view()]
    page.target("seconds until a probe at 100 M calls/s or more is detached", median(detached), "≤", 0.5)
