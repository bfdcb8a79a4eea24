"""Who is recorded, and from when to when."""

import os
import signal
import time
from pathlib import Path

import pytest

from expectations import FAMILY, assert_absent, assert_family, assert_split, assert_whole
from recording import PROGRAM, WORKLOADS, wait_until
from traces import share

SPLIT = WORKLOADS / "split"


def process_state(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]


def assert_split_is_reported(tracer, trace):
    assert_whole(trace)
    assert_split(trace.samples)
    assert share(trace.samples, lambda sample: sample.stack[0] == "_start") > 0.98
    rows = {row["function"]: row for row in tracer.report(trace)}
    heavy, light = (float(rows[name]["self_s"]) for name in ("heavy", "light"))
    assert heavy / (heavy + light) == pytest.approx(0.75, abs=0.03)
    assert float(rows["main"]["total_s"]) >= heavy + light - 0.002


def test_a_launched_split_is_reported_with_full_stacks(tracer):
    assert_split_is_reported(tracer, tracer.record("--", SPLIT, 2).trace)


def test_an_attached_split_is_reported_with_full_stacks(tracer):
    target = tracer.workload("split", 2)
    recording = tracer.attach("-p", target.pid)
    target.go()
    assert_split_is_reported(tracer, recording.finish().trace)


def test_a_launched_command_brings_all_descendants_and_nothing_else(tracer):
    result = tracer.record("--", WORKLOADS / "family", 0.1)
    assert_family(result.trace, result.facts)
    assert len(result.trace.threads) == len(FAMILY)


def test_a_command_is_seen_from_its_first_instruction(tracer):
    trace = tracer.record("-e", "page-faults", "-c", 1, "--", SPLIT, 0).trace
    user_frames = ([frame for frame in sample.frames if not frame.in_kernel] for sample in trace.samples)
    first = next(frames for frames in user_frames if frames)
    # That instruction, the dynamic loader's entry point, faults when it is fetched.
    assert len(first) == 1 and "ld-linux" in first[0].binary, first
    assert trace.thread("split").parameters("exec") == [str(SPLIT)]
    assert str(PROGRAM) not in trace.binaries.values()


def test_a_descendant_stays_in_scope_when_it_is_orphaned(tracer):
    trace = tracer.record("--", "sh", "-c", f"(setsid {SPLIT} 0.2 &) | cat").trace
    assert any(sample.leaf == "heavy" for sample in trace.process("split").samples)


def test_attaching_finds_existing_and_new_threads_and_descendants(tracer):
    target = tracer.workload("family", 0.1)
    recording = tracer.attach("-p", target.pid)
    target.go()
    facts = target.facts()
    trace = recording.finish().trace
    assert_family(trace, facts)
    assert len(trace.threads) == len(FAMILY)
    for name in FAMILY:
        assert (trace.thread(name).start == trace.start) == (not name.startswith("new")), name


def test_attaching_ends_with_the_last_target_although_none_is_reaped(tracer):
    first, second = (tracer.workload("split", 0.1) for _ in range(2))
    recording = tracer.attach("-p", f"{first.pid},{second.pid}")
    first.go()
    wait_until(lambda: process_state(first.pid) == "Z", "a zombie")
    second.go()
    trace = recording.finish().trace
    assert process_state(first.pid) == process_state(second.pid) == "Z"
    assert {process.pid for process in trace.processes} == {first.pid, second.pid}
    for process in trace.processes:
        assert process.main_thread.exit_status == 0
        assert any(sample.leaf == "heavy" for sample in process.samples)


def test_a_target_that_never_runs_sleeps_throughout(tracer):
    target = tracer.workload("split", 0)
    wait_until(lambda: process_state(target.pid) == "S", "it to sleep")
    trace = tracer.record("-p", target.pid, "-d", "300ms").trace
    thread = trace.thread(target.pid)
    assert (thread.start, thread.end, thread.exit_status) == (trace.start, trace.end, None)
    assert thread.time_in_s("[sleeping]") == pytest.approx(trace.duration_s)
    assert not thread.samples


def test_duration_ends_the_recording_of_an_attached_target(tracer):
    target = tracer.workload("split", 600)
    target.go()
    trace = tracer.record("-p", target.pid, "-d", 0.5).trace
    assert 0.5 <= trace.duration_s < 1.5
    assert any(sample.leaf == "heavy" for sample in trace.samples)
    assert target.poll() is None


def test_a_command_runs_on_after_the_duration(tracer):
    result = tracer.record("-d", 0.2, "--", "sh", "-c", "sleep 2; echo finished; exit 3", status=3)
    assert result.stdout == "finished\n"
    assert 0.2 <= result.trace.duration_s < 1.2
    assert result.trace.thread("sh").exit_status is None


def test_delay_leaves_out_the_start_but_knows_what_was_mapped_then(tracer):
    before = time.monotonic_ns()
    result = tracer.record("--delay", 1, "--", SPLIT, 2)
    assert result.trace.start >= max(before + 10**9, result.facts["split"]["start_ns"])
    assert result.trace.process("split").cpu_s < result.facts["split"]["cpu_ns"] / 1e9
    assert_split(result.trace.samples, tolerance=0.05)


@pytest.mark.parametrize("own_proc", [True, False], ids=["own /proc", "the host's /proc"])
def test_pids_are_those_of_the_recorders_namespace(tracer, own_proc):
    prefix = ["unshare", "--pid", "--fork", *(["--mount-proc"] if own_proc else [])]
    result = tracer.record("--", WORKLOADS / "family", 0.1, prefix=prefix)
    assert result.facts["family"]["ppid"] == 1
    assert_family(result.trace, result.facts)


@pytest.mark.parametrize("own_proc", [True, False], ids=["own /proc", "the host's /proc"])
def test_attaching_takes_a_pid_of_the_recorders_namespace(tracer, own_proc):
    start_target = f'mkfifo ready; WORKLOAD_GATED=1 {SPLIT} 600 >ready & read -r _ <ready; exec "$@" -p $!'
    prefix = ["unshare", "--pid", "--fork", *(["--mount-proc"] if own_proc else []), "sh", "-c", start_target]
    trace = tracer.record("-d", 0.5, prefix=[*prefix, "sh"]).trace
    # The shell is 1 and mkfifo is 2.
    assert [process.pid for process in trace.processes] == [3]
    assert any(sample.stack[-3:] == ("main", "work", "heavy") for sample in trace.samples)


def test_a_command_in_a_namespace_of_its_own_keeps_the_recorders_pids(tracer):
    script = f"read -r pid _ </proc/self/stat; echo outer pid=$pid; exec {SPLIT} 0.2"
    result = tracer.record("--", "unshare", "--pid", "--fork", "sh", "-c", script)
    assert result.facts["split"]["pid"] == 1
    process = result.trace.process("split")
    assert process.pid == result.facts["outer"]["pid"]
    assert any(sample.leaf == "heavy" for sample in process.samples)


@pytest.mark.parametrize("mode", ["launched", "attached"])
def test_nothing_of_a_bystander_reaches_the_output(tracer, mode):
    bystander = tracer.workload("bystander")
    bystander.go()
    if mode == "launched":
        recording = tracer.start("-v", "--", "sh", "-c", f"{SPLIT} 1; exec sleep 600")
        recording.wait_for_output("cpu_ns")
    else:
        target = tracer.workload("split", 1)
        recording = tracer.attach("-v", "-p", f"{target.pid},{tracer.workload('split', 0).pid}")
        target.go()
        target.facts()
    # Stopped, it neither adds nor removes a file while its journal is searched.
    recording.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: process_state(recording.process.pid) == "T", "it to stop")
    assert_absent(recording.output)
    recording.process.send_signal(signal.SIGCONT)

    result = recording.stop(signal.SIGTERM, status=143 if mode == "launched" else 0)
    assert_absent(recording.output)
    assert "bystander" not in result.stderr
    assert {thread.comm for thread in result.trace.threads} <= {"sh", "split", "sleep"}
    wakers = {state.attributes.get("waker") for thread in result.trace.threads for state in thread.states()}
    assert wakers <= {None, *(thread.tid for thread in result.trace.threads)}
    assert bystander.poll() is None


def test_stack_contents_do_not_reach_the_output(tracer):
    secret = "only-on-the-stack-" + os.urandom(8).hex()
    result = tracer.record("--", SPLIT, 0.2, env={"SECRET": secret})
    assert result.trace.samples
    assert_absent(result.trace.directory, [secret.encode()])
