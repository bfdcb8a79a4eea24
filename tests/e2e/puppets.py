"""Drives tests/workloads/puppet.c line by line, so that a test decides what happens between two actions."""

import contextlib
import os
import re
import signal
import subprocess
from pathlib import Path

from recording import WORKLOADS, parse_facts, wait_until


def process_state(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def process_status(pid, name):
    return int(re.search(rf"(?m)^{name}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def children_of(pid):
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def stop_conversion(recorder):
    """The pid of the recorder's converter, if one runs."""
    for pid in children_of(recorder):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if b"\0recover\0" in Path(f"/proc/{pid}/cmdline").read_bytes():
                os.kill(pid, signal.SIGSTOP)
                return pid
    return None


def wait_for_checkpoints(folder, count=3):
    """Everything so far is then in the journal."""
    journal = folder / "journal"
    for _ in range(count):
        written = journal.stat().st_mtime
        wait_until(lambda t=written: journal.stat().st_mtime > t + 0.2, "a checkpoint")


class Puppet:
    """The command of a recording that has begun."""

    def __init__(self, tracer, *arguments, workload=WORKLOADS / "puppet", output=None, **options):
        arguments = (*arguments, *(("-o", output) if output else ()), "--", workload)
        self.recording = tracer.start(*arguments, stdin=subprocess.PIPE, **options)
        self.output = self.recording.output = output or self.recording.output
        self.recorder = self.recording.process
        self.pid = self.do("naps", 0)["pid"]

    def do(self, *words):
        """Returns the action's facts, once the puppet waits for the next."""
        answered = self.recording.stdout.count("\n")
        os.write(self.recorder.stdin.fileno(), f"{' '.join(map(str, words))}\n".encode())
        wait_until(lambda: self.recording.stdout.count("\n") > answered, f"the puppet did {words}")
        facts = parse_facts(self.recording.stdout)[words[0]]
        wait_until(lambda: process_state(facts["pid"])[0] == "S", "the puppet waited")
        return facts

    def wait_for_checkpoints(self, count=3):
        wait_for_checkpoints(self.output, count)

    @contextlib.contextmanager
    def recorder_stopped(self):
        self.recorder.send_signal(signal.SIGSTOP)
        wait_until(lambda: process_state(self.recorder.pid)[0] == "T", "the recorder stopped")
        yield
        self.recorder.send_signal(signal.SIGCONT)

    def kill_recorder(self, number=signal.SIGKILL):
        self.recorder.send_signal(number)
        assert self.recording.wait().status == -number

    def dismiss(self):
        self.recorder.stdin.close()
        return self.recording
