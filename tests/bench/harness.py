"""Running commands: in a scratch folder, timed from inside their tracer, and in turn."""

import json
import os
import shutil
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

SOURCES = Path(__file__).resolve().parent
CHECKOUT = SOURCES.parents[1]
BUILD = Path(os.environ.get("BUILD", CHECKOUT / "build"))
PROGRAM = BUILD / "bpftrace-otf2"
BIN = BUILD / "bench/bin"
SCRATCH = BUILD / "bench/scratch"
WATCH_INTERVAL_S = 0.01

Command = Sequence[object]
Watcher = Callable[[int], None]
Result = TypeVar("Result")

# Nothing else is passed on: neither DEBUGINFOD_URLS nor the flags of the calling make.
ENVIRONMENT = {
    "PATH": os.environ["PATH"] + ":/usr/sbin",
    "LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", ""),
    "LC_ALL": "C",
    "HOME": str(SCRATCH),  # perf keeps copies of binaries there
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_ess_singleton_isolated": "1",
}


class RunError(Exception):
    """A tool or workload failed, or did not say what was expected."""


@dataclass
class Settings:
    rounds_factor: float
    size_factor: float
    bpf_stats: bool

    def rounds(self, usual: int) -> int:
        return max(1, round(usual * self.rounds_factor))

    def count(self, usual: int) -> int:
        return max(1, round(usual * self.size_factor))

    def seconds(self, usual: float) -> float:
        return usual * self.size_factor


@dataclass
class Finished:
    stdout: str
    stderr: str
    wall_s: float


@dataclass
class Timing:
    wall_s: float
    cpu_s: float
    peak_bytes: int


@dataclass
class Series:
    """What failed is kept, to be reported."""

    failures: dict[str, str] = field(default_factory=dict)

    def in_turn(
        self, rounds: int, contestants: Mapping[str, Callable[[], Result]]
    ) -> dict[str, list[Result]]:
        """Rotates the order, so that none always follows the same other. One that fails is left out."""
        results: dict[str, list[Result]] = {name: [] for name in contestants}
        for number in range(rounds):
            names = list(results)
            start = number % max(len(names), 1)
            order = names[start:] + names[:start]
            for name in reversed(order) if number % 2 else order:
                try:
                    results[name].append(contestants[name]())
                except RunError as error:
                    self.failures[name] = str(error)
                    del results[name]
        return results


def words(command: Command) -> list[str]:
    return [str(word) for word in command]


def execute(command: Command, watcher: Watcher | None = None) -> Finished:
    """`watcher` is called with the pid while the command runs."""
    out, err = SCRATCH / "stdout", SCRATCH / "stderr"
    with out.open("w") as stdout, err.open("w") as stderr:
        start = time.monotonic()
        try:
            process = subprocess.Popen(
                words(command),
                cwd=SCRATCH,
                env={name: value for name, value in ENVIRONMENT.items() if value},
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
            )
        except OSError as error:
            raise RunError(f"cannot run {command[0]}: {error.strerror}") from error
        with process:
            while watcher and process.poll() is None:
                watcher(process.pid)
                time.sleep(WATCH_INTERVAL_S)
        wall_s = time.monotonic() - start
    finished = Finished(out.read_text(errors="replace"), err.read_text(errors="replace"), wall_s)
    if process.returncode != 0:
        raise RunError(f"status {process.returncode}: {last_words(finished.stderr)}")
    return finished


def last_words(text: str) -> str:
    return " ".join(text.split())[-300:]


def stopwatch(command: Command, cpu: int | None = None) -> list[object]:
    """The command, wrapped so that `read_timing` knows how long it took."""
    (SCRATCH / "timing").unlink(missing_ok=True)
    return [BIN / "stopwatch", SCRATCH / "timing", "any" if cpu is None else cpu, *command]


def read_timing(finished: Finished) -> Timing:
    try:
        return Timing(**json.loads((SCRATCH / "timing").read_text()))
    except FileNotFoundError as error:
        raise RunError(f"the workload did not finish: {last_words(finished.stderr)}") from error


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def size_of(path: Path) -> int:
    return sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file())


def two_cpus() -> tuple[int, int]:
    """One for a tool and one for its workload. Siblings are numbered next to each other, or half apart."""
    allowed = sorted(os.sched_getaffinity(0))
    if len(allowed) < 2:
        raise RunError("this needs two CPUs")
    return allowed[0], allowed[-1]
