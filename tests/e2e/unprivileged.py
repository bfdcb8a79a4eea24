"""Running the tracer and the workloads as a user who has no privileges."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from recording import PRELOAD, PROGRAM, WORKLOADS, Tracer

NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
TWO_CAPABILITIES = ["--inh-caps=+bpf,+perfmon", "--ambient-caps=+bpf,+perfmon"]
PARANOIA = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())

needs_plain_events = pytest.mark.skipif(PARANOIA > 2, reason="this kernel forbids perf events to plain users")


class UserTracer(Tracer):
    """Starts everything as a user of its own, so that no other process shares its locked memory."""

    def __init__(self, folder, logs):
        super().__init__(folder, logs)
        self.uid = 2_000_000 + os.getpid()
        self.privileges = []  # further options of setpriv
        os.chown(folder, self.uid, self.uid)
        self.copy(PRELOAD)  # the tracer looks for it beside itself

    def copy(self, program):
        """The checkout may be closed to that user."""
        copy = self.folder / program.name
        return copy if copy.exists() else Path(shutil.copy(program, copy))

    def spawn(self, command, **options):
        command = [self.copy(w) if w == PROGRAM or Path(str(w)).parent == WORKLOADS else w for w in command]
        user = ["setpriv", f"--reuid={self.uid}", f"--regid={self.uid}", "--clear-groups", *self.privileges]
        return super().spawn([*user, *command], **options)


@contextlib.contextmanager
def user_tracer():
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as logs:
        tracer = UserTracer(Path(folder), Path(logs))
        try:
            yield tracer
        finally:
            tracer.close()
