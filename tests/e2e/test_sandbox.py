"""The processes that read users' binaries: what they hold, and what their death or a hang costs."""

import contextlib
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from pytest import approx

from guest_servers import WITH_NFS, unpack_servers
from guests import Scenario
from recording import wait_until
from stack_checks import SOURCES, assert_complete, assert_spinner, below, build, in_turn, user_stack
from traces import leaves
from unprivileged import needs_plain_events, user_tracer

SOMEBODY = 4321
NO_CAPABILITIES = dict.fromkeys(("CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb"), "0" * 16)


def status_of(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {name: " ".join(value.split()) for name, _, value in (line.partition(":") for line in lines)}


def sandboxes(running):
    """The recorder's children that have confined themselves."""
    found = []
    for children in Path(f"/proc/{running.process.pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            for pid in map(int, children.read_text().split()):
                status = status_of(pid)
                if (
                    status["Name"] == "otf2-sandbox"
                    and status["Seccomp"] == "2"
                    and status["State"][0] != "Z"
                ):
                    found.append(pid)
    return found


def samples_of(result, name):
    return [
        sample for sample in result.trace.samples if any(f.binary.endswith(f"/{name}") for f in sample.frames)
    ]


def gated(first, then):
    """Runs `then` once the test has made the file `go`."""
    return in_turn([first, "echo waiting", "until [ -e go ]; do sleep 0.05; done", then])


def test_a_sandbox_holds_nothing(tracer):
    program = build(tracer.folder / "spinner")
    running = tracer.start("--", *gated(f"{program} 100", "true"), env={"A_SECRET": "1"})
    running.wait_for_output("waiting")
    assert int(status_of(running.process.pid)["CapEff"], 16) != 0
    for pid in wait_until(lambda: sandboxes(running), "a sandbox"):
        nobody = " ".join(["65534"] * 4)
        expected = NO_CAPABILITIES | {"Uid": nobody, "Gid": nobody, "Groups": "", "NoNewPrivs": "1"}
        assert {name: status_of(pid)[name] for name in expected} == expected
        assert b"A_SECRET" not in Path(f"/proc/{pid}/environ").read_bytes()

        def is_idle(pid=pid):
            with contextlib.suppress(FileNotFoundError):
                held = sorted(
                    os.readlink(link).partition(":")[0] for link in Path(f"/proc/{pid}/fd").iterdir()
                )
                return held == ["/dev/null"] * 3 + ["socket"]

        wait_until(is_idle, "the sandbox to hold its socket alone")
    (tracer.folder / "go").touch()
    assert_spinner(samples_of(running.finish(), "spinner"))


@pytest.mark.parametrize(
    "words", [("-o", "trace", "--uprobe=./spinner:outer"), ("top", "-i", "100ms")], ids=["record", "top"]
)
def test_only_sandboxes_read_the_program_and_its_debug_file(tracer, words):
    program = build(tracer.folder / "spinner")
    subprocess.run(["objcopy", "--only-keep-debug", program, "spinner.debug"], cwd=tracer.folder, check=True)
    subprocess.run(
        ["objcopy", "-g", "--add-gnu-debuglink=spinner.debug", program], cwd=tracer.folder, check=True
    )
    calls = "trace=read,readv,pread64,preadv,mmap,sendfile,seccomp,execve"
    result = tracer.run(
        *words, "--", program, 500, prefix=["strace", "-ff", "-y", "-o", "calls", "-e", calls]
    )
    assert result.status == 0, result.stderr
    assert "leaf" in result.stdout + result.stderr
    readers = {}
    for log in tracer.folder.glob("calls.*"):
        is_confined = False
        for call in log.read_text().splitlines():
            is_confined |= call.startswith(("seccomp(", f'execve("{program}"'))
            file = re.search(f"<({program}[^>]*)>", call)
            # The caller gives a file away only if its first bytes are those of a program.
            if file and not call.endswith(", 52, 0) = 52"):
                readers.setdefault(Path(file[1]).name, set()).add(is_confined)
    assert readers == {"spinner": {True}, "spinner.debug": {True}}


def test_killing_the_sandboxes_leaves_a_whole_archive(tracer):
    victims = [build(tracer.folder / f"victim{i}", f"-DLEAF=victim{i}") for i in range(4)]
    # It shares no library whose reading may be cut short.
    later = build(tracer.folder / "later", "-static")
    running = tracer.start("--", *gated("; ".join(f"{victim} 150" for victim in victims), f"{later} 300"))
    killed = set()
    while "waiting" not in running.stdout and running.process.poll() is None:
        for pid in set(sandboxes(running)) - killed:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
            killed.add(pid)
    assert killed
    (tracer.folder / "go").touch()
    result = running.finish()
    assert " 0 lost records" in result.stderr
    for victim in victims:
        assert len(samples_of(result, victim.name)) >= 100
        others = {other.name for other in victims} - {victim.name}
        assert not [sample for sample in samples_of(result, victim.name) if others & set(sample.stack)]
    assert_spinner(samples_of(result, "later"))


def test_where_no_sandbox_can_be_set_up_nothing_is_read_and_the_reason_is_given(tracer):
    program = build(tracer.folder / "spinner")
    refusing = ["strace", "-f", "-o", "calls", "-e", "trace=seccomp", "-e", "inject=seccomp:error=EPERM"]
    result = tracer.record("--", program, 200, prefix=refusing)
    assert "in a sandbox: no sandbox could be set up (Operation not permitted)" in result.stderr
    samples = samples_of(result, "spinner")
    assert len(samples) >= 50
    assert not below("leaf", samples)


def record_a_hang(tracer):
    endless = build(tracer.folder / "endless", SOURCES / "endless_table.s", "-DLEAF=stuck")
    sound = build(tracer.folder / "sound")
    running = tracer.start("--", *gated(f"{endless} 1500; {sound} 300", "true"))
    running.wait_for_output("waiting")
    wait_until(lambda: any(status_of(pid)["State"][0] == "R" for pid in sandboxes(running)), "a busy sandbox")
    left = sandboxes(running)
    (tracer.folder / "go").touch()
    result = running.finish()
    assert f"the unwind tables of {endless}" in result.stderr
    stuck = [user_stack(sample) for sample in samples_of(result, "endless") if "stuck" in sample.stack]
    assert set(stuck) == {("[truncated]", "stuck")}
    assert len(stuck) == approx(1500, rel=0.2)
    assert_spinner(samples_of(result, "sound"))
    assert left
    for pid in left:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            assert status_of(pid)["State"][0] == "Z"
    return result


def test_a_hang_costs_the_callers_of_one_binary(tracer):
    assert " 0 lost records" in record_a_hang(tracer).stderr


def test_a_program_that_comes_and_goes_during_a_hang_keeps_its_names(tracer):
    endless = build(tracer.folder / "endless", SOURCES / "endless_table.s", "-DLEAF=stuck")
    brief = build(tracer.folder / "brief")
    result = tracer.record("--", *in_turn([f"{endless} 50", f"{brief} 300", f"rm {brief}"]))
    assert_spinner(samples_of(result, "brief"), callers=("main", "outer"))


@needs_plain_events
def test_the_small_rings_without_bpf_are_emptied_during_a_hang():
    with user_tracer() as tracer:
        assert "without BPF" in record_a_hang(tracer).stderr


def test_a_binary_that_only_its_owner_may_read_keeps_its_stacks(tracer, public_folder):
    """Without these two capabilities, root is a stranger to the folder, as on a home that squashes root."""
    home = public_folder / "home"
    program = build(home / "spinner")
    for path in (program, home):
        os.chown(path, SOMEBODY, SOMEBODY)
        path.chmod(0o700)
    squashed = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"]
    user = ["setpriv", f"--reuid={SOMEBODY}", f"--regid={SOMEBODY}", "--clear-groups"]
    result = tracer.record("--", *user, "sh", "-c", f"{program} 300", prefix=squashed)
    assert_spinner(samples_of(result, "spinner"))


SQUASHED_HOME = Scenario(
    WITH_NFS
    + f"""
    mkdir -p /tmp/homes /tmp/home
    mount -t tmpfs -o mode=755 none /tmp/homes
    install -d -o {SOMEBODY} -g {SOMEBODY} -m 700 /tmp/homes/user
    install -o {SOMEBODY} -g {SOMEBODY} -m 700 "$WORKLOADS/split" /tmp/homes/user/split
    start_nfs /tmp/homes root_squash
    mount_nfs /tmp/home
    if cat /tmp/home/user/split >/dev/null; then exit 1; fi
    user="setpriv --reuid {SOMEBODY} --regid {SOMEBODY} --clear-groups"
    record trace -F 199 -- $user sh -c '/tmp/home/user/split 2'
    stop_nfs /tmp/home
    """,
    slow=True,
    prepare=unpack_servers,
)


@SQUASHED_HOME
def test_a_private_binary_on_a_home_that_squashes_root_keeps_its_stacks_and_lines(guest):
    samples = below("work", guest.trace().samples)
    assert_complete(samples, least=1)
    assert {"heavy", "light"} <= leaves(samples).keys()
    assert all(frame.line for sample in samples for frame in sample.frames if frame.name == "heavy")
