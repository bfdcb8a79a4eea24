"""What cannot be recorded is refused with the cause and the remedy, and nothing is left behind."""

import os
import pwd
from pathlib import Path

import pytest

from expectations import assert_refusal
from guests import Scenario
from launchers import load_parts, ranks_of

COMMAND = ("--", "touch", "ran")
# The kernel's pids stay below this.
UNUSED_PID = Path("/proc/sys/kernel/pid_max").read_text().strip()

NO_BTF = Scenario("""
    mkdir work; cd work
    attempt ../refusal unshare --mount sh -c 'mount -t tmpfs none /sys/kernel/btf && exec "$@"' sh \
        "$TRACER" -- touch ran
""")
LOCKDOWN = Scenario(
    """
    mkdir work; cd work
    mkdir /tmp/security; mount -t securityfs none /tmp/security
    grep -F '[confidentiality]' /tmp/security/lockdown || echo confidentiality >/tmp/security/lockdown
    attempt ../refusal "$TRACER" --off-cpu -- touch ran
    record ../trace -- "$WORKLOADS/split" 0.3
    export SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=2 SLURM_STEP_TASKS_PER_NODE=2
    for rank in 0 1; do
        SLURM_PROCID=$rank SLURM_LOCALID=$rank attempt ../rank$rank \
            "$TRACER" -o ../job -- "$WORKLOADS/split" 0.3 &
    done
    wait
    """,
    last=9,
)
NO_CGROUP = Scenario("""
    mkdir work; cd work
    attempt ../missing "$TRACER" --cgroup /sys/fs/cgroup/absent -d 1
    attempt ../plain_folder "$TRACER" --cgroup /usr/share -d 1
""")


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ((), 2, ["command"]),
        (("--duratoin", "1", *COMMAND), 2, ["--duratoin", "--duration"]),
        (("-F", "0", *COMMAND), 2, ["0"]),
        (("-F", "often", *COMMAND), 2, ["often"]),
        (("-F", "100", "-c", "1000000", *COMMAND), 2, ["-F", "-c"]),
        (("-d", "-1", *COMMAND), 2, ["negative"]),
        (("-m", "lots", *COMMAND), 2, ["lots"]),
        (("-k", "monotonic-raw", *COMMAND), 2, ["monotonic-raw", " monotonic"]),
        (("-k", "pebs", *COMMAND), 2, ["pebs", "monotonic"]),
        (("-p", "abc"), 2, ["abc"]),
        (("-p", "1", "2"), 2, ["commas"]),
        (("diff", "a"), 2, ["two archives"]),
        (("--call-graph", "dwarf,1G", *COMMAND), 2, ["512K"]),
        (("-e", "page-faults:k", "--no-kernel", *COMMAND), 2, ["--no-kernel"]),
        (("-e", "cpu-clock,page-faults", *COMMAND), 2, ["one event"]),
        (("FOO=1", "true"), 127, ["env"]),
        (("-p", UNUSED_PID), 1, [UNUSED_PID]),
        (("-o", "/dev/null/trace", *COMMAND), 1, ["/dev/null"]),
    ],
)
def test_bad_arguments_are_refused(tracer, arguments, status, words):
    assert_refusal(tracer.run(*arguments), status, *words)
    assert os.listdir(tracer.folder) == []


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("-e", "page-fautls"), ["page-fautls", "page-faults"]),
        (("-e", "sched:no_such_tracepoint"), ["sched:no_such_tracepoint", "--list-"]),
        (("-U", "no-such-user"), ["no-such-user"]),
        (("-u",), ["sudo"]),
    ],
)
def test_names_that_this_machine_does_not_know_are_refused(tracer, arguments, words):
    result = tracer.run(*arguments, *COMMAND)
    assert result.status in (1, 2)
    assert_refusal(result, result.status, *words)
    assert os.listdir(tracer.folder) == []


def test_one_unknown_pid_among_several_is_refused(tracer):
    target = tracer.workload("split", 0)
    assert_refusal(tracer.run("-p", f"{target.pid},{UNUSED_PID}"), 1, UNUSED_PID)
    assert os.listdir(tracer.folder) == []


def test_an_unprivileged_user_is_told_about_sudo(tracer, public_folder):
    nobody = pwd.getpwnam("nobody")
    before = sorted(os.listdir(public_folder))
    as_nobody = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
    result = tracer.run("--off-cpu", *COMMAND, program="./bpftrace-otf2", cwd=public_folder, **as_nobody)
    assert_refusal(result, 1, "CAP_BPF", "sudo")
    assert sorted(os.listdir(public_folder)) == before


@NO_BTF
def test_a_kernel_without_btf_is_refused(guest):
    assert_refusal(guest.result("refusal"), 1, "BTF")
    assert os.listdir(guest.folder / "work") == []


@LOCKDOWN
def test_a_locked_down_kernel_is_sampled_without_bpf(guest):
    assert_refusal(guest.result("refusal"), 1, "lockdown")
    assert "without BPF (kernel lockdown" in guest.result().stderr
    assert any(sample.stack[-3:] == ("main", "work", "heavy") for sample in guest.trace().samples)
    assert os.listdir(guest.folder / "work") == []


@LOCKDOWN
def test_under_lockdown_each_of_roots_ranks_is_recorded_on_its_own(guest):
    assert [guest.result(f"rank{rank}").status for rank in range(2)] == [0, 0]
    parts = load_parts(guest.folder / "job")
    assert [ranks_of(guest.folder / "job" / name) for name in parts] == [[0], [1]]
    assert all("heavy" in {sample.leaf for sample in trace.samples} for trace in parts.values())


@NO_CGROUP
def test_what_is_no_cgroup_is_refused(guest):
    assert_refusal(guest.result("missing"), 1, "absent")
    assert_refusal(guest.result("plain_folder"), 1, "/usr/share", "cgroup")
    assert os.listdir(guest.folder / "work") == []


def test_the_word_record_is_accepted(tracer):
    result = tracer.run("record", "-o", "with-word", "--", "true")
    assert result.status == 0, result.stderr
    assert (tracer.folder / "with-word/traces.otf2").exists()
