"""The commands that are recorded. They run in the scratch folder."""

import math
import shlex

from harness import BIN, CHECKOUT, SCRATCH, SOURCES, Command, Settings, words

MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n"]
HPCC_SIZE_LINE = 5
HPCC_COLUMNS_LINE = 11
HPCC_SIZE_LEAST = 200
C_MODULES = ("base", "journal", "report/output")

PERL = """
sub fibonacci { my $n = shift; $n < 2 ? $n : fibonacci($n - 1) + fibonacci($n - 2) }
while ((times)[0] < $ARGV[0]) {
    my %seen;
    $seen{$_ =~ s/(\\d)\\1/x/gr}++ for 1 .. 5000;
    join(",", sort { $a cmp $b } keys %seen) . fibonacci(16);
}
"""
PYTHON = """
import json, re, sys, time, zlib
while time.process_time() < float(sys.argv[1]):
    text = json.dumps([{"key": str(n), "squares": [m * m for m in range(20)]} for n in range(500)])
    sorted(json.loads(text), key=lambda row: re.sub("1+", "x", row["key"]))
    zlib.compress(text.encode())
"""


def repeated(command: Command, seconds: float) -> Command:
    """Whole runs, until that much time has passed."""
    now = "${EPOCHREALTIME/./}"
    loop = f"while {shlex.join(words(command))} || exit; (({now} < end)); do :; done"
    return ["bash", "-c", f"end=$(({now} + {round(seconds * 1e6)})); {loop}"]


def make(
    settings: Settings, jobs: int, modules: tuple[str, ...] = C_MODULES, folder: str = "objects"
) -> Command:
    sources = sorted(source for module in modules for source in (CHECKOUT / "user" / module).glob("*.c"))
    build = SCRATCH / folder
    objects = [build / source.relative_to(CHECKOUT).with_suffix(".o") for source in sources]
    # These modules need no skeleton.
    variables = [f"BUILD={build}", "SKELETON=", "CC=gcc"]
    return ["make", "-sB", f"-j{jobs}", "-C", CHECKOUT, *variables, *objects[: settings.count(len(objects))]]


def gcc(settings: Settings) -> Command:
    return make(settings, 1, ("format", "journal"))


def gxx() -> Command:
    return ["g++", "-std=c++17", "-O2", "-g", "-c", SOURCES / "templates.cc"]


def hpcc(settings: Settings, size: int, ranks: int) -> Command:
    """On one rank hpcc skips its timed loops, which measure the network, so its work is fixed."""
    lines = (CHECKOUT / "tests/workloads/hpccinf.txt").read_text().splitlines()
    lines[HPCC_SIZE_LINE] = str(max(HPCC_SIZE_LEAST, round(size * math.sqrt(settings.size_factor))))
    lines[HPCC_COLUMNS_LINE] = str(ranks)
    folder = SCRATCH / f"hpcc-{size}-{ranks}"
    folder.mkdir(exist_ok=True)
    (folder / "hpccinf.txt").write_text("\n".join(lines) + "\n")
    return ["env", "-C", folder, *([*MPIRUN, ranks] if ranks > 1 else []), "hpcc"]


def lammps(seconds: float) -> Command:
    quiet = ["-log", "none", "-screen", "none"]
    return [*MPIRUN, 2, "lmp", *quiet, "-var", "seconds", math.ceil(seconds), "-in", SOURCES / "melt.lammps"]


def perl(seconds: float) -> Command:
    return ["perl", "-e", PERL, seconds]


def python(seconds: float) -> Command:
    return ["/usr/bin/python3", "-c", PYTHON, seconds]


def fortran(seconds: float) -> Command:
    return [BIN / "relax", seconds]


def stacks(depth: int, frame_bytes: int, seconds: float) -> Command:
    return [BIN / "stacks", depth, frame_bytes, f"{seconds}s"]


def compute(steps: int) -> Command:
    return [BIN / "stacks", 10, 0, steps]


def pingpong(rounds: int) -> Command:
    return [BIN / "pingpong", rounds]


def threads(count: int) -> Command:
    return [BIN / "threads", count]
