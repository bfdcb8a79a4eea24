"""Runs the tracer and the workloads, and ends whatever a test started."""

import contextlib
import csv
import io
import os
import select
import signal
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import contract

CHECKOUT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("BUILD", CHECKOUT / "build")).resolve()
PROGRAM = BUILD / "bpftrace-otf2"
PRELOAD = BUILD / "libbpftrace-otf2-preload.so"
WORKLOADS = BUILD / "workloads"
# Only tells a hang from a slow machine; no test measures with it.
PATIENCE_S = 120
# What the tracer says once events flow, when it has no command of its own to start.
STARTED = "bpftrace-otf2: recording"
# Has a workload also report `on_cpu_ns`; see workload.h.
ON_CPU = {"WORKLOAD_ON_CPU": "1"}


def environment(extra=None):
    """Ours, without what would change the tracer's behaviour or send it to the network."""
    dropped = ("SUDO_", "LO2S_", "DEBUGINFOD_", "MAKE", "MFLAGS")
    return {name: value for name, value in os.environ.items() if not name.startswith(dropped)} | (extra or {})


def wait_until(condition, what):
    deadline = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)
    return result


def parse_facts(text):
    """Workloads print what they know as lines of `name key=number ...`: {name: {key: number}}."""
    lines = (line.split() for line in text.splitlines() if "=" in line)
    return {name: {k: int(v) for k, v in (pair.split("=") for pair in pairs)} for name, *pairs in lines}


@dataclass
class Result:
    status: int
    stdout: str
    stderr: str
    trace: contract.Trace | None = None

    @property
    def facts(self):
        return parse_facts(self.stdout)


class Workload(subprocess.Popen):
    """A process that has set itself up and waits for `go`."""

    def go(self):
        self.stdin.close()

    def facts(self):
        """Waits for its last output, without reaping it."""
        return parse_facts(self.stdout.read())


@dataclass
class Running:
    """The tracer in the background."""

    process: subprocess.Popen
    stdout_file: Path
    stderr_file: Path
    output: Path | None

    @property
    def stdout(self):
        return self.stdout_file.read_text(errors="replace")

    @property
    def stderr(self):
        return self.stderr_file.read_text(errors="replace")

    def wait_for(self, condition, what):
        wait_until(lambda: condition() or self.process.poll() is not None, what)
        assert condition(), f"the tracer ended before {what}:\n{self.stderr}"
        return self

    def wait_until_recording(self):
        return self.wait_for(lambda: STARTED in self.stderr, "it recorded")

    def wait_for_output(self, text):
        return self.wait_for(lambda: text in self.stdout, f"the command printed {text!r}")

    def wait(self):
        status = self.process.wait(PATIENCE_S)
        return Result(status, self.stdout, self.stderr)

    def finish(self, status=0):
        """Waits for the end, and checks the exit status and the archive."""
        result = self.wait()
        assert result.status == status, result.stderr
        result.trace = contract.load(self.output)
        return result

    def stop(self, number=signal.SIGINT, status=0):
        self.process.send_signal(number)
        return self.finish(status)


class Tracer:
    """Everything runs in `folder`. Further keywords go to Popen; `env` adds to the environment."""

    def __init__(self, folder, logs):
        self.folder = folder
        self._logs = logs
        self._processes = []

    def record(self, *arguments, status=0, **options):
        """Records into a new folder and returns the Result with its checked trace."""
        return self.start(*arguments, **options).finish(status)

    def start(self, *arguments, **options):
        output = self.folder / f"trace{len(self._processes)}"
        return self._start(["-o", output, *arguments], output, **options)

    def attach(self, *arguments, **options):
        """Like `start`, but returns only once the recording has begun."""
        return self.start(*arguments, **options).wait_until_recording()

    def run(self, *arguments, **options):
        """Exactly these arguments, with nothing checked: for subcommands and refusals."""
        return self.launch(*arguments, **options).wait()

    def launch(self, *arguments, **options):
        """Like `run`, in the background."""
        return self._start(arguments, None, **options)

    def report(self, trace, *arguments):
        """The rows of `report --format csv`."""
        result = self.run("report", trace.directory, "--format", "csv", *arguments)
        assert result.status == 0, result.stderr
        return list(csv.DictReader(io.StringIO(result.stdout)))

    def workload(self, name, *arguments):
        """Starts a workload outside the tracer and holds it at its gate."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        command = [WORKLOADS / name, *arguments]
        process = self.spawn(command, kind=Workload, env={"WORKLOAD_GATED": "1"}, **pipes)
        assert select.select([process.stdout], [], [], PATIENCE_S)[0], f"{name} is not ready"
        assert process.stdout.readline() == "ready\n"
        return process

    def spawn(self, command, kind=subprocess.Popen, env=None, **options):
        """Any process. It and its process group end with the test."""
        options = {"cwd": self.folder, "stdin": subprocess.DEVNULL} | options
        process = kind(list(map(str, command)), env=environment(env), start_new_session=True, **options)
        self._processes.append(process)
        return process

    def close(self):
        for process in self._processes:
            # Once it is reaped, its id may be someone else's.
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
            with process:
                pass

    def _start(self, arguments, output, prefix=(), program=PROGRAM, **options):
        out, err = (self._logs / f"{len(self._processes)}.{name}" for name in ("out", "err"))
        with out.open("w") as stdout, err.open("w") as stderr:
            options = {"stdout": stdout, "stderr": stderr} | options
            return Running(self.spawn([*prefix, program, *arguments], **options), out, err, output)
