"""No signal that a batch system or a wrapper sends to the command costs the archive."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import contract
from expectations import assert_whole
from launchers import slurm_task
from puppets import children_of, process_state, stop_conversion
from recording import WORKLOADS, wait_until
from traces import leaves

NOT_FATAL = ("SIGCHLD", "SIGCONT", "SIGURG", "SIGWINCH", "SIGSTOP", "SIGTSTP", "SIGTTIN", "SIGTTOU")
STOPPING = ("SIGKILL", "SIGINT", "SIGTERM", "SIGHUP")
HANDLED = sorted(signal.valid_signals() - {signal.Signals[name] for name in NOT_FATAL + STOPPING})
LIMITS = [signal.SIGXCPU, signal.SIGALRM, signal.SIGPWR, signal.SIGPROF, signal.SIGRTMIN, signal.SIGRTMAX]

# Says which signals it gets, works after the last, and exits with 7.
HANDLE_SIGNALS = f"""
import signal, subprocess, sys
numbers = [int(word) for word in sys.argv[1:]]
signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
print("waiting", flush=True)
for _ in numbers:
    print(f"got {{int(signal.sigwait(numbers))}}.", flush=True)
subprocess.run(["{WORKLOADS}/repeat", "faults", "100"], stdout=subprocess.DEVNULL)
sys.exit(8 if signal.sigpending() else 7)
"""
EVERY_FAULT = ("-e", "page-faults:u", "-c", 1, "-m", "64M")


def send_each(tracer, send, numbers, **options):
    command = (sys.executable, "-S", "-c", HANDLE_SIGNALS, *map(int, numbers))
    running = tracer.start(*EVERY_FAULT, "--", *command, **options).wait_for_output("waiting")
    for number in numbers:
        send(running.process.pid, number)
        running.wait_for_output(f"got {int(number)}.")
    return running


def assert_recorded_to_the_end(trace):
    assert_whole(trace)
    assert leaves(trace.samples)["cause_faults"] == 100


def test_every_signal_to_the_group_is_the_commands(tracer):
    assert_recorded_to_the_end(send_each(tracer, os.killpg, HANDLED).finish(7).trace)


def test_a_warning_to_the_recorder_is_passed_on(tracer):
    assert_recorded_to_the_end(send_each(tracer, os.kill, LIMITS).finish(7).trace)


def test_every_signal_to_a_ranks_group_is_the_commands(tracer):
    running = send_each(tracer, os.killpg, HANDLED, env=slurm_task(tracer.folder, 0, 2))
    assert running.wait().status == 7
    assert_recorded_to_the_end(contract.load(running.output / "n1"))


def test_an_alarm_that_was_set_before_our_start_reaches_the_command(tracer):
    result = tracer.record(
        "--", "sleep", 600, preexec_fn=lambda: signal.alarm(2), status=128 + signal.SIGALRM
    )
    assert_whole(result.trace)


def test_without_a_command_a_warning_ends_the_recording(tracer):
    target = tracer.workload("split", 0)
    assert_whole(tracer.attach("-p", target.pid).stop(signal.SIGXCPU).trace)
    assert target.poll() is None


def test_signals_during_the_conversion_cost_no_source_lines(tracer):
    """Lines are read by children of the converter, which live for a moment each."""
    numbers = " ".join(str(int(number)) for number in HANDLED)
    script = f"trap '' {numbers}; echo waiting; exec {WORKLOADS}/split 0.1"
    running = tracer.start("--", "bash", "-c", script).wait_for_output("waiting")
    while running.process.poll() is None:
        for number in (signal.SIGALRM, signal.SIGXCPU, signal.SIGPWR, signal.SIGRTMIN):
            os.killpg(running.process.pid, number)
        time.sleep(0.002)
    result = running.finish()
    assert_whole(result.trace)
    assert "warning" not in result.stderr
    assert any("split.c" in " ".join(row.values()) for row in tracer.report(result.trace, "--view", "lines"))


# What timeout(1) does, as the leader of the group, but each of its two steps only when it is told to.
SLOW_TIMEOUT = """
import os, signal, subprocess, sys
number = int(sys.argv[1])
child = subprocess.Popen(sys.argv[2:], stdin=subprocess.DEVNULL)
signal.signal(number, signal.SIG_IGN)
for target in (child.pid, 0):
    sys.stdin.readline()
    os.kill(target, number)
    print(f"sent to {'the child' if target else 'the group'}", flush=True)
sys.exit(child.wait())
"""


def wait_until_handled(recorder):
    def is_idle():
        return (
            "ShdPnd:\t0000000000000000" in Path(f"/proc/{recorder}/status").read_text()
            and process_state(recorder)[0] == "S"
        )

    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        wait_until(is_idle, "the signal was handled")


@pytest.mark.parametrize(
    ("launched", "number"), [(True, signal.SIGTERM), (False, signal.SIGINT)], ids=["command", "attached"]
)
def test_the_copy_that_timeout_sends_to_the_group_is_no_second_request(tracer, launched, number):
    # Each thread is two files, so the conversion lasts.
    script = f"read -r _ <go; (echo threads 900; exec sleep 600) | {WORKLOADS}/puppet >done"
    os.mkfifo(tracer.folder / "go")
    target = ("--", "sh", "-c", script) if launched else ("-p", tracer.spawn(["sh", "-c", script]).pid)
    prefix = (sys.executable, "-c", SLOW_TIMEOUT, int(number))
    running = (tracer.start if launched else tracer.attach)(*target, prefix=prefix, stdin=subprocess.PIPE)
    (tracer.folder / "go").write_text("\n")
    done = tracer.folder / "done"
    wait_until(lambda: done.exists() and done.read_text(), "the threads had run")
    (recorder,) = children_of(running.process.pid)

    os.write(running.process.stdin.fileno(), b"\n")
    converter = wait_until(lambda: stop_conversion(recorder), "the conversion began")
    time.sleep(0.5)  # too late to count as a copy by its time
    os.write(running.process.stdin.fileno(), b"\n")
    running.wait_for_output("sent to the group")
    wait_until_handled(recorder)
    with contextlib.suppress(ProcessLookupError):
        os.kill(converter, signal.SIGCONT)

    trace = running.finish(128 + number if launched else 0).trace
    assert_whole(trace)
    assert len(trace.threads) > 900


@pytest.mark.parametrize("name", ["TERM", "INT"])
def test_timeout_itself_leaves_an_archive(tracer, name):
    target = tracer.workload("split", 0)
    running = tracer.attach("-p", target.pid, prefix=("timeout", "-s", name, 600))
    assert_whole(running.stop(signal.SIGALRM, status=124).trace)
