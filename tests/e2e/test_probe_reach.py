"""Probes are in every recorded process and no other, and a copy of probed code is repaired or explained."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from guests import Scenario
from probing import await_notice, column, patched_kib, private_copy
from recording import WORKLOADS, parse_facts, wait_until

WHOLE = ("--no-filter", "--no-instruction-sampling")
KILLED = 128 + signal.SIGTRAP
REPAIRED = "breakpoints were taken out of the copy"


@pytest.fixture
def descendants(tracer):
    return private_copy(tracer, WORKLOADS / "descendants")


@pytest.fixture
def moved_text(tracer):
    return private_copy(tracer, WORKLOADS / "moved_text")


def start_waiting(tracer, *options):
    """A recorded shell that runs what it is sent."""
    recording = tracer.start(*WHOLE, *options, "--", "sh", "-c", "echo ready; exec sh", stdin=subprocess.PIPE)
    return recording.wait_for_output("ready")


def finish_with(recording, line):
    recording.process.stdin.write(f"{line}\n".encode())
    recording.process.stdin.close()
    return recording.finish()


def test_another_run_of_the_program_has_no_breakpoints_and_may_copy_its_code(tracer, descendants):
    recording = start_waiting(tracer, f"--uprobe={descendants}:counted")
    other = tracer.workload(descendants, "copy")
    assert patched_kib(other.pid, descendants) == 0
    other.go()
    assert other.wait() == 0
    assert column(finish_with(recording, f"{descendants} once").trace) == {"counted": 1}


def test_a_command_of_one_process_spares_other_runs_too(tracer):
    program = private_copy(tracer, WORKLOADS / "markers")
    options = {"stdin": subprocess.PIPE, "env": {"WORKLOAD_GATED": "1"}}
    recording = tracer.start(*WHOLE, f"--usdt={program}:shop:*", "--", program, **options)
    recording.wait_for_output("ready")
    assert patched_kib(tracer.workload(program).pid, program) == 0
    recording.process.stdin.close()
    assert column(recording.finish().trace)["shop:guarded"] == 25


def test_no_call_of_any_descendant_is_missed_while_another_run_goes_on(tracer, descendants):
    other = tracer.workload(descendants, "once")
    result = tracer.record(*WHOLE, f"--uprobe={descendants}:counted", "--", descendants, "tree", 40)
    assert column(result.trace) == result.facts["calls"]
    assert "unprobed" not in result.stderr
    assert patched_kib(other.pid, descendants) == 0


def test_detaching_a_function_leaves_the_others_and_their_open_calls_whole(tracer, descendants):
    probes = [f"--uprobe={descendants}:{name}" for name in ("hot", "counted", "lasting")]
    result = tracer.record("-v", "--max-overhead", 20, *probes, "--", descendants, "hot", 2)
    assert "with return probes, inherited" in result.stderr
    counted, truth = column(result.trace), result.facts["calls"]
    assert 0 < counted.pop("hot") < truth.pop("hot")
    assert counted == truth
    assert not column(result.trace, "unfinished").keys() & truth.keys()


def test_a_set_user_id_program_gets_its_probes_again(tracer, descendants):
    """The kernel takes a task's perf events away at such an exec."""
    if os.statvfs(descendants).f_flag & os.ST_NOSUID:
        pytest.skip("the test's folder ignores set-user-ID")
    shutil.chown(descendants, "nobody")
    os.chmod(descendants, 0o4755)
    command = ["sh", "-c", f"WORKLOAD_GATED=1 {descendants} once; true"]
    recording = tracer.start(*WHOLE, f"--uprobe={descendants}:counted", "--", *command, stdin=subprocess.PIPE)
    await_notice(recording.wait_for_output("ready"), "was unprobed")
    recording.process.stdin.close()
    assert column(recording.finish().trace) == {"counted": 1}


def test_a_program_that_regains_capabilities_gets_its_probes_again(tracer, descendants):
    """The kernel takes the events away here too, though nothing marks the exec as secure."""
    command = ["sh", "-c", f"WORKLOAD_GATED=1 capsh --caps= --shell={descendants} -- once; true"]
    recording = tracer.start(*WHOLE, f"--uprobe={descendants}:counted", "--", *command, stdin=subprocess.PIPE)
    await_notice(recording.wait_for_output("ready"), "was unprobed")
    recording.process.stdin.close()
    assert column(recording.finish().trace) == {"counted": 1}


def test_the_probe_that_kills_a_program_is_named(tracer, descendants):
    probes = [f"--uprobe={descendants}:{name}" for name in ("hot", "counted", "lasting")]
    result = tracer.record(*WHOLE, *probes, "--", descendants, "copy", status=KILLED)
    pid = result.trace.thread("descendants").pid
    for text in (result.stderr, result.trace.properties["NOTICES"]):
        assert f"the probe on 'counted' in {descendants} sent SIGTRAP to process {pid}" in text


def test_a_programs_own_breakpoint_is_not_taken_for_a_probe(tracer, descendants):
    script = (
        "import ctypes, mmap\n"
        "code = mmap.mmap(-1, 4096, prot=7)\n"
        "code.write(b'\\xcc\\xc3')\n"
        "ctypes.CFUNCTYPE(None)(ctypes.addressof(ctypes.c_char.from_buffer(code)))()\n"
    )
    command = ["/usr/bin/python3", "-c", script]
    result = tracer.record(*WHOLE, f"--uprobe={descendants}:counted", "--", *command, status=KILLED)
    assert "the probe on" not in result.stderr


@pytest.mark.parametrize("way", ["mremap", "memfd", "fork", "second_part"])
def test_a_program_that_moves_its_text_before_it_calls_a_probe_lives(tracer, moved_text, way):
    options = {"stdin": subprocess.PIPE, "env": {"WORKLOAD_GATED": "1"}}
    recording = tracer.start(*WHOLE, f"--uprobe={moved_text}:middle", "--", moved_text, way, 0.01, **options)
    await_notice(
        recording.wait_for_output("ready"), "other processes have moved" if way == "fork" else REPAIRED
    )
    recording.process.stdin.close()
    result = recording.finish()
    assert "later calls of 'middle' are missing" in result.trace.properties["NOTICES"]
    assert "SIGTRAP" not in result.stderr


def test_a_copy_does_not_keep_breakpoints_after_the_recording(tracer, moved_text):
    workload = tracer.workload("/bin/sh", "-c", 'echo ready; read go; exec "$0" mremap 0.01', moved_text)
    recording = tracer.attach(*WHOLE, f"--uprobe={moved_text}:middle", "-p", workload.pid)
    print(file=workload.stdin, flush=True)
    assert workload.stdout.readline() == "ready\n"
    assert REPAIRED in recording.stop().stderr
    workload.go()
    assert workload.wait() == 0


def definitions_of(pid):
    command = ["unshare", "--mount", "sh", "-c", "mount -t tracefs none /mnt && cat /mnt/uprobe_events"]
    listed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return re.findall(rf"^.:bpftrace_otf2_\d+_{pid}/", listed, re.MULTILINE)


def test_no_definition_outlives_a_recording(tracer, descendants):
    recording = start_waiting(tracer, f"--uprobe={descendants}:counted")
    assert definitions_of(recording.process.pid)
    finish_with(recording, "true")
    assert not definitions_of(recording.process.pid)


def cleaner_of(pid):
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return next(
        int(child) for child in children if Path(f"/proc/{child}/comm").read_text() == "probe-cleaner\n"
    )


@pytest.mark.parametrize("cleaner", ["lives", "is killed too"])
def test_no_definition_outlives_a_killed_recorder(tracer, descendants, cleaner):
    probe = f"--uprobe={descendants}:counted"
    recorder = start_waiting(tracer, probe).process
    assert definitions_of(recorder.pid)
    if cleaner != "lives":
        os.kill(cleaner_of(recorder.pid), signal.SIGKILL)
    recorder.kill()
    recorder.wait()
    if cleaner != "lives":
        tracer.record(*WHOLE, probe, "--", descendants, "once")
    wait_until(lambda: not definitions_of(recorder.pid), "the definitions to go")


PRELUDE = f"""
    cp $WORKLOADS/{{descendants,moved_text}} .
    quick='{" ".join(WHOLE)} --uprobe ./descendants:counted'
    patched() {{ grep -A20 'r-xp.*descendants' /proc/$workload/smaps | grep -m1 Anonymous; }}
    # The private memory in a process's code, and then how it fares with a copy of that.
    examine() {{
        patched >$1.patched
        go $1
        attempt $1.copy wait $workload
    }}
    bystander() {{
        gated $1 ./descendants copy
        examine $1
    }}
"""
COMMAND = Scenario(
    f"""{PRELUDE}
    mkfifo /tmp/command.gate
    script='echo ready; read go; ./descendants tree 5; ./descendants copy; true'
    "$TRACER" -o command $quick -- sh -c "$script" <>/tmp/command.gate >command.out 2>command.err &
    recorder=$!
    until grep -qs ready command.out; do kill -0 $recorder; sleep 0.2; done
    bystander beside_command
    echo >/tmp/command.gate
    finish command
    rm descendants moved_text
    """
)
OTHER_TARGETS = Scenario(
    f"""{PRELUDE}
    group=/sys/fs/cgroup/probed
    mkdir $group
    enter="echo \\$\\$ >$group/cgroup.procs"
    gated early sh -c "$enter; exec ./descendants tree 3"
    early=$workload
    gated leaver sh -c "$enter; exec ./descendants copy"
    leaver=$workload
    attach cgroup $quick --cgroup $group
    bystander beside_cgroup
    echo $leaver >/sys/fs/cgroup/cgroup.procs
    workload=$leaver
    until patched | grep -qw 0; do sleep 0.2; done
    examine leaver
    gated late ./descendants tree 2
    echo $workload >$group/cgroup.procs
    until "$TRACER" report cgroup --view calls 2>&1 | grep -q unprobed; do sleep 0.5; done
    go late
    wait $workload
    go early
    wait $early
    stop cgroup
    rmdir $group

    gated target ./descendants once
    attach pid $quick -p $workload
    bystander beside_pid
    go target
    finish pid

    mkfifo /tmp/pod.gate
    unshare --pid --fork --mount-proc sh -c "WORKLOAD_GATED=1 ./descendants once <>/tmp/pod.gate >pod.out &
        until grep -qs ready pod.out; do sleep 0.1; done
        '$TRACER' -o sidecar $quick --sidecar 2>sidecar.err & recorder=\\$!
        wait \\$(pidof descendants); kill \\$recorder; wait \\$recorder" &
    recorder=$!
    until grep -qs "$STARTED" sidecar.err; do kill -0 $recorder; sleep 0.2; done
    bystander beside_sidecar
    echo >/tmp/pod.gate
    finish sidecar

    gated mover sh -c 'echo ready; read go; exec ./moved_text mremap 0.01 >moved.out'
    attach repair --no-instruction-sampling --uprobe ./moved_text:middle -p $workload
    go mover
    until grep -qs ready moved.out; do sleep 0.2; done
    stop repair
    go mover
    attempt mover wait $workload
    rm descendants moved_text
    """,
    slow=True,
)


def check_unharmed(guest, name):
    assert guest.text(f"{name}.patched").split()[1] == "0"
    assert guest.text(f"{name}.copy.status").strip() == "0"


@COMMAND
def test_a_command_on_older_kernels(guest):
    check_unharmed(guest, "beside_command")
    trace = guest.trace("command")
    notices = trace.properties["NOTICES"]
    assert "the probe on 'counted'" in notices
    counted, truth = column(trace)["counted"], parse_facts(guest.text("command.out"))["calls"]["counted"]
    # Before 6.12 a process can lose its probes in its first moment, which must then be said.
    assert counted == truth or (guest.kernel == "6.1" and counted < truth and "unprobed" in notices)


@OTHER_TARGETS
@pytest.mark.parametrize("name", ["beside_cgroup", "leaver", "beside_pid", "beside_sidecar"])
def test_no_other_target_puts_breakpoints_into_a_process_outside_it(guest, name):
    check_unharmed(guest, name)


@OTHER_TARGETS
def test_the_other_targets_have_their_calls(guest):
    assert [column(guest.trace(name)) for name in ("pid", "sidecar")] == [{"counted": 1}] * 2
    truth = sum(parse_facts(guest.text(f"{name}.out"))["calls"]["counted"] for name in ("early", "late"))
    trace = guest.trace("cgroup")
    counted = column(trace)["counted"]
    assert counted == truth or (
        guest.kernel == "6.1" and 0 < counted < truth and "late" in trace.properties["NOTICES"]
    )


@OTHER_TARGETS
def test_moved_text_is_repaired_on_older_kernels(guest):
    assert REPAIRED in guest.result("repair").stderr
    assert guest.text("mover.status").strip() == "0"
