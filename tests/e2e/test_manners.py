"""A recorded command behaves as it would alone, and the recorder stops when it is told to."""

import os
import pwd
import resource
import signal
import subprocess
import time
from pathlib import Path

import pytest

import contract
from expectations import assert_whole
from recording import WORKLOADS, wait_until
from traces import the

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
NOBODY = pwd.getpwnam("nobody")
UNDER_SUDO = {"SUDO_USER": "nobody", "SUDO_UID": str(NOBODY.pw_uid), "SUDO_GID": str(NOBODY.pw_gid)}


def default_signals():
    """A test run in the background inherits an ignored SIGINT, and one under nohup an ignored SIGHUP."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_DFL)


def unusual_inheritance():
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    resource.setrlimit(resource.RLIMIT_NOFILE, (200, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    os.umask(0o027)
    os.nice(3)
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    os.close(0)


@pytest.mark.parametrize(
    ("script", "status"), [("exit 0", 0), ("exit 42", 42), ("kill -USR1 $$", 138), ("kill -KILL $$", 137)]
)
def test_the_exit_status_is_the_commands(tracer, script, status):
    trace = tracer.record("--", "sh", "-c", script, status=status).trace
    assert the(trace.threads).exit_status == status


@pytest.mark.parametrize(
    ("command", "status"), [("no-such-command", 127), ("./missing", 127), ("./data", 126)]
)
def test_a_command_that_cannot_start_gives_the_shells_status_and_no_output(tracer, command, status):
    (tracer.folder / "data").write_text("not a program")
    result = tracer.run("--", command)
    assert result.status == status
    assert command in result.stderr
    assert os.listdir(tracer.folder) == ["data"]


@pytest.mark.parametrize(
    "command",
    [
        [
            "grep",
            "-E",
            "^(Umask|TracerPid|Sig(Blk|Ign)|Cap|NoNewPrivs|Cpus_allowed|Groups)",
            "/proc/self/status",
        ],
        ["cat", "/proc/self/limits", "/proc/self/cgroup", "/proc/self/oom_score_adj"],
        ["ls", "/proc/self/fd"],
        ["env"],
        ["nice"],
    ],
    ids=["signals", "limits", "descriptors", "environment", "priority"],
)
def test_the_command_inherits_what_it_would_alone(tracer, command):
    with open(os.devnull) as extra:
        options = {"preexec_fn": unusual_inheritance, "pass_fds": [extra.fileno()]}
        alone = tracer.spawn(command, stdout=subprocess.PIPE, text=True, **options).communicate()[0]
        assert tracer.record("--", *command, **options).stdout == alone != ""


def test_the_standard_streams_are_the_commands(tracer):
    recording = tracer.start("-q", "--", "sh", "-c", "cat; echo complaint >&2", stdin=subprocess.PIPE)
    recording.process.stdin.write(b"input")
    recording.process.stdin.close()
    result = recording.finish()
    assert (result.stdout, result.stderr) == ("input", "complaint\n")


def test_options_after_the_command_are_the_commands(tracer):
    assert tracer.record("echo", "-p", "", "two words", "--help").stdout == "-p  two words --help\n"


def test_a_subcommands_name_is_a_command_after_two_dashes(tracer):
    (tracer.folder / "report").symlink_to("/bin/echo")
    result = tracer.record("--", "report", "mine", env={"PATH": str(tracer.folder)})
    assert result.stdout == "mine\n"


def stop_and_check_the_end(recording, number, status):
    before = time.monotonic_ns()
    recording.process.send_signal(number)
    after = time.monotonic_ns()
    trace = recording.finish(status).trace
    assert before <= trace.end < after + 10**9
    assert_whole(trace)
    return trace


@pytest.mark.parametrize("number", STOP_SIGNALS)
def test_a_signal_stops_the_recording_and_reaches_the_command(tracer, number):
    command = ("sh", "-c", "echo started; exec sleep 600")
    recording = tracer.start("--", *command, preexec_fn=default_signals).wait_for_output("started")
    assert len(stop_and_check_the_end(recording, number, 128 + number).processes) == 1


def test_a_command_that_outlives_the_signal_is_not_recorded_further(tracer):
    script = "trap 'sleep 2; echo cleaned up; exit 9' TERM; echo started; while :; do sleep 0.1; done"
    recording = tracer.start("--", "sh", "-c", script).wait_for_output("started")
    stop_and_check_the_end(recording, signal.SIGTERM, 9)
    assert "cleaned up" in recording.stdout


@pytest.mark.parametrize("number", STOP_SIGNALS)
def test_a_signal_leaves_an_attached_target_untouched(tracer, number):
    target = tracer.workload("split", 0.05)
    recording = tracer.attach("-p", target.pid, preexec_fn=default_signals)
    assert "TracerPid:\t0\n" in Path(f"/proc/{target.pid}/status").read_text()
    assert stop_and_check_the_end(recording, number, 0).thread(target.pid).exit_status is None
    target.go()
    assert target.facts()["split"]["pid"] == target.pid
    assert target.wait() == 0


def test_a_closed_standard_error_does_not_cost_the_archive(tracer):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as broken_pipe:
        trace = tracer.record("--", WORKLOADS / "split", 0.1, stderr=broken_pipe).trace
    assert_whole(trace)


@pytest.mark.parametrize(("option", "env"), [(["-u"], UNDER_SUDO), (["-U", "nobody"], {})], ids=["-u", "-U"])
def test_the_command_can_run_unprivileged(tracer, public_folder, option, env):
    script = "cat /proc/self/status; exec ./split 0.2"
    result = tracer.record(*option, "--", "sh", "-c", script, cwd=public_folder, env=env)
    status = {name: values for name, *values in map(str.split, result.stdout.splitlines())}
    assert status["Uid:"] == [str(NOBODY.pw_uid)] * 4
    assert status["Gid:"] == [str(NOBODY.pw_gid)] * 4
    assert set(map(int, status["Groups:"])) <= set(os.getgrouplist("nobody", NOBODY.pw_gid))
    assert int(status["CapPrm:"][0], 16) == 0
    assert any(sample.leaf == "heavy" for sample in result.trace.samples)


def test_under_sudo_the_output_is_the_invoking_users_alone(tracer, public_folder):
    result = tracer.run("-o", "trace", "--", "id", "-u", cwd=public_folder, env=UNDER_SUDO, umask=0)
    assert (result.status, result.stdout) == (0, "0\n"), result.stderr
    output = public_folder / "trace"
    contract.load(output)
    assert output.stat().st_mode & 0o777 == 0o700
    owners = {(path.stat().st_uid, path.stat().st_gid) for path in (output, *output.rglob("*"))}
    assert owners == {(NOBODY.pw_uid, NOBODY.pw_gid)}

    as_nobody = {"user": NOBODY.pw_uid, "group": NOBODY.pw_gid, "extra_groups": []}
    report = tracer.run("report", output, program="./bpftrace-otf2", cwd=public_folder, **as_nobody)
    assert report.status == 0, report.stderr


COUNT_SIGNALS = """
import signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1, signal.SIGUSR2])
print("waiting", flush=True)
count = 0
while signal.sigwait([signal.SIGUSR1, signal.SIGUSR2]) == signal.SIGUSR1:
    count += 1
    print(f"got {count}.", flush=True)
"""


def test_a_signal_arrives_once_whether_sent_to_us_or_to_the_group(tracer):
    recording = tracer.start("--", "/usr/bin/python3", "-c", COUNT_SIGNALS).wait_for_output("waiting")
    senders = [os.killpg, os.kill] * 4
    for count, send in enumerate(senders, 1):
        send(recording.process.pid, signal.SIGUSR1)
        recording.wait_for_output(f"got {count}.")
        # Two that are pending at once would count as one.
        wait_until(
            lambda: "ShdPnd:\t0000000000000000" in Path(f"/proc/{recording.process.pid}/status").read_text(),
            "it to be read",
        )
        time.sleep(0.3)

    assert recording.stop(signal.SIGUSR2).stdout.count("got") == len(senders)


def test_a_script_that_signals_its_group_on_exit_does_not_cost_the_archive(tracer):
    recording = tracer.start("--", "bash", "-c", "trap 'kill 0' EXIT; echo waiting; while :; do :; done")
    os.killpg(recording.wait_for_output("waiting").process.pid, signal.SIGINT)

    assert recording.wait().status in (130, 143)
    assert_whole(contract.load(recording.output))


def test_a_stopped_command_is_woken_for_the_signal(tracer):
    recording = tracer.start("--", "sh", "-c", "echo $$; kill -STOP $$").wait_for_output("\n")
    state = Path(f"/proc/{int(recording.stdout)}/stat")
    wait_until(lambda: " T " in state.read_text(), "it to stop")

    assert_whole(recording.stop(signal.SIGTERM, status=143).trace)


def test_processes_that_outlive_the_command_are_mentioned(tracer):
    assert "left processes running" in tracer.record("--", "sh", "-c", "sleep 2 &").stderr
    assert "left processes" not in tracer.record("--", "true").stderr


def test_beside_a_pid_a_command_only_says_when_to_end(tracer):
    target = tracer.workload("split", 600)
    target.go()

    assert [
        process.pid for process in tracer.record("-p", target.pid, "--", "sleep", 0.2).trace.processes
    ] == [target.pid]


def test_an_output_that_moves_is_followed(tracer):
    moved = tracer.run("-o", "before", "--", "mv", "before", "after")

    assert moved.status == 0 and f"report {tracer.folder}/after" in moved.stderr
    assert_whole(contract.load(tracer.folder / "after"))
