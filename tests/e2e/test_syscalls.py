"""-s and the mechanism of calls: counts as strace has them, stacks, filtering, and calls that never end."""

import errno
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

import contract
from call_checks import CALLING, assert_mix, call_counts, calls, tallies
from expectations import assert_refusal, assert_whole
from recording import CHECKOUT, WORKLOADS, wait_until
from traces import the

COUNT = 500


@pytest.fixture(scope="module")
def mix(module_tracer):
    return module_tracer.record("-s", "all", "--no-filter", "--", CALLING, "mix", COUNT)


def strace_counts(tracer, *command):
    """{name: (calls, errors)}"""
    log = tracer.folder / "strace"
    tracer.spawn(["strace", "-fc", "-U", "name,calls,errors", "-o", log, *command]).wait()
    rows = [line.split() for line in log.read_text().splitlines()[2:-2]]
    return {name: (int(count), int(errors[0]) if errors else 0) for name, count, *errors in rows}


def test_calls_have_their_stacks_and_results(mix):
    assert_whole(mix.trace)
    assert_mix(mix.trace, COUNT)
    main = the(thread for thread in mix.trace.threads if thread.calls("chdir"))
    child = the(thread for thread in mix.trace.threads if thread.pid != main.pid)
    assert {call.attributes["result"] for call in child.calls("getppid")} == {main.pid}


def test_counts_and_errors_are_those_of_strace(mix, module_tracer):
    truth = strace_counts(module_tracer, CALLING, "mix", COUNT)
    rows = module_tracer.report(mix.trace, "--view", "calls")
    ours = {row["function"]: (int(row["calls"]), int(row["errors"])) for row in rows}
    # strace leaves out what never returns, and a join needs a futex only if the thread is still there.
    assert (ours.pop("exit_group"), ours.pop("exit")) == ((2, 0), (1, 0))
    assert ours | {"futex": None} == truth | {"futex": None}


def test_a_wait_lies_inside_its_call_and_exit_is_unfinished(mix):
    main = the(thread for thread in mix.trace.threads if thread.calls("chdir"))
    assert any(wait.stack[-2:] == ("clock_nanosleep", "[sleeping]") for wait in main.states())
    assert the(main.calls("exit_group")).attributes == {"unfinished": 1}
    assert the(main.calls("exit_group")).stack[0] == "_start"


def test_the_view_groups_calls(mix, module_tracer):
    def rows(by, function):
        table = module_tracer.report(mix.trace, "--view", "calls", "--by", by)
        return [row for row in table if row["function"] == function]

    assert [(r["caller"], r["calls"]) for r in rows("caller", "getppid")] == [
        ("ask_for_parent", str(3 * COUNT))
    ]
    assert [row["calls"] for row in rows("thread", "getppid")] == [str(COUNT)] * 3
    assert sorted(int(row["calls"]) for row in rows("process", "getppid")) == [COUNT, 2 * COUNT]
    assert the(rows("error", "chdir"))["error"] == "ENOENT"
    nap, bucket = the(calls(mix.trace, "clock_nanosleep")), the(rows("duration", "clock_nanosleep"))
    assert int(bucket["from_ns"]) <= nap.end - nap.start < int(bucket["to_ns"])
    assert float(the(rows("function", "clock_nanosleep"))["total_s"]) == pytest.approx(
        nap.duration_s, abs=1e-6
    )


def test_short_calls_are_counted_exactly_and_samples_nest(tracer):
    count = 150_000
    selection = " GetPPid ,SYS_clock_nano*\r\n"
    trace = tracer.record("-s", selection, "--min-duration", "10 MS", "--", CALLING, "mix", count).trace
    assert call_counts(trace) == {"getppid": 3 * count, "clock_nanosleep": 1}
    assert len(calls(trace)) < count / 10 and calls(trace, "clock_nanosleep")
    for values, number, nanoseconds in tallies(trace):
        assert sum(n for name, n in values.items() if name.startswith("under_")) == number
        assert values["min"] * number <= nanoseconds <= values["max"] * number
        assert values["max"] < 10**7
    inside = [sample for sample in trace.samples if "getppid" in sample.stack]
    assert inside and all(s.stack[s.stack.index("getppid") - 2] == "ask_for_parent" for s in inside)
    row = the(row for row in tracer.report(trace, "--view", "calls") if row["function"] == "getppid")
    assert (int(row["calls"]), int(row["filtered"])) == (3 * count, 3 * count - len(calls(trace, "getppid")))
    assert float(row["min_us"]) <= float(row["p50_us"]) <= float(row["p99_us"]) <= float(row["max_us"])


def test_calls_by_number_without_stacks_or_scheduling(tracer):
    flags = ("--no-filter", "--no-call-stacks", "--no-process-recording", "--no-instruction-sampling")
    trace = tracer.record("-s", "110", *flags, "--", CALLING, "mix", 10).trace
    assert [call.stack for call in calls(trace)] == [("getppid",)] * 30


def test_the_kernels_way_into_a_probe_is_no_call_of_the_program(tracer):
    program = shutil.copy(WORKLOADS / "probed", tracer.folder)
    probes = ("--uprobe", f"{program}:branch", "--uprobe", f"{program}:nap")
    result = tracer.record("-s", "all", *probes, "--no-filter", "--", program)
    counts = call_counts(result.trace)
    assert counts["branch"] == sum(facts["branch"] for facts in result.facts.values())
    assert not {"syscall_335", "syscall_336", "uretprobe", "uprobe"} & set(counts)
    assert all(set(call.attributes) == {"result"} for call in calls(result.trace, "branch", "nap"))
    inside = [sample for sample in result.trace.samples if "spin_inside" in sample.stack]
    assert inside and not any("nap" in sample.stack for sample in inside)


def test_a_full_ring_costs_calls_but_not_counts(tracer):
    count = 20_000
    result = tracer.record(
        "-s", "getppid", "--no-filter", "-m", "64K", "-F", "1", "--", CALLING, "mix", count
    )
    assert call_counts(result.trace) == {"getppid": 3 * count}
    assert result.trace.lost_records >= 3 * count - len(calls(result.trace))
    assert "[truncated] for a stack" in result.stderr


def hanging(tracer, count):
    process = tracer.workload("calling", "hang", count)
    process.go()
    return process


def is_asleep(process):
    return Path(f"/proc/{process.pid}/syscall").read_text().startswith("0 0x4 ")


def test_a_thread_that_was_already_hanging_shows_where(tracer):
    process = hanging(tracer, 0)
    wait_until(lambda: is_asleep(process), "it to hang")
    trace = tracer.record("-s", "all", "--off-cpu", "-d", "0.1", "-p", process.pid).trace
    call = the(calls(trace))
    assert call.stack[0] == "_start" and "wait_for_byte" in call.stack and call.name == "read"
    assert (call.start, call.end, call.attributes) == (
        trace.start,
        trace.end,
        {"unstarted": 1, "unfinished": 1},
    )
    assert any("pipe_read" in name for name in the(the(trace.threads).states()).stack)


def test_counts_are_collected_from_a_thread_that_never_runs_again(tracer):
    process = tracer.workload("calling", "hang", 1000)
    running = tracer.attach("-s", "all", "--min-duration", "1s", "-p", process.pid)
    process.go()
    wait_until(lambda: is_asleep(process), "it to hang")
    trace = running.stop().trace
    assert call_counts(trace) == {"read": 2, "getppid": 1000, "write": 1}
    assert [call.attributes for call in calls(trace, "read")] == [
        {"result": 0, "unstarted": 1},
        {"unfinished": 1},
    ]


def test_a_stopped_thread_is_in_no_call(tracer):
    process = tracer.workload("calling", "stop")
    process.go()
    wait_until(lambda: ") T " in Path(f"/proc/{process.pid}/stat").read_text(), "it to stop")
    assert not calls(tracer.record("-s", "all", "-d", "0.1", "-p", process.pid).trace)


def test_calls_that_seccomp_refuses_count(tracer):
    trace = tracer.record("-s", "getppid", "--", CALLING, "refused", 100).trace
    assert [call.attributes["errno"] for call in calls(trace)] == [errno.EPERM] * 100


def test_calls_survive_a_killed_recorder(tracer):
    process = tracer.workload("calling", "hang", 100)
    running = tracer.attach("-s", "getppid,read", "--no-filter", "-p", process.pid)
    process.go()

    def recovered():
        copy = tracer.folder / "copy"
        shutil.rmtree(copy, ignore_errors=True)
        shutil.copytree(running.output, copy)
        return tracer.run("recover", copy).status == 0 and len(calls(contract.load(copy))) == 102

    wait_until(recovered, "the calls to reach the journal")
    running.process.send_signal(signal.SIGKILL)
    running.wait()
    assert tracer.run("recover", running.output).status == 0
    assert calls(contract.load(running.output))[-1].attributes == {"unfinished": 1}


def test_a_32_bit_program_has_its_own_numbers(tracer):
    source = CHECKOUT / "tests/workloads/calling.c"
    flags = ("-m32", "-D_GNU_SOURCE", "-idirafter", "/usr/include/x86_64-linux-gnu")
    subprocess.run(["gcc", *flags, "-o", tracer.folder / "narrow", source], check=True)
    try:
        subprocess.run(["./narrow", "mix"], cwd=tracer.folder, check=True)
    except OSError:
        pytest.skip("this kernel runs no 32-bit programs")
    trace = tracer.record("-s", "getppid,chdir", "--", "./narrow", "mix", 7).trace
    assert call_counts(trace) == {"getppid": 21, "chdir": 3}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("-s", "opnat"), ["opnat", "openat"]),
        (("-s", "read,,wirte"), ["wirte", "write"]),
        (("-s", "99999"), ["99999", "511"]),
        (("-s", "335"), ["335", "way into a probe"]),
        (("-s", " "), ["no system call"]),
        (("--min-duration", "soon"), ["soon"]),
        (("--off-cpu", "--no-process-recording"), ["--off-cpu"]),
    ],
)
def test_mistakes_are_explained(tracer, arguments, words):
    assert_refusal(tracer.run(*arguments, "--", "true"), 2, *words)
