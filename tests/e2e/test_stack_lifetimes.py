"""Processes, threads and files that are gone, or something else, by the time their samples are read."""

import os
import shutil
import signal
from collections import Counter

import pytest

from expectations import during
from recording import WORKLOADS
from stack_checks import THREAD_ENTRIES, assert_complete, assert_spinner, below, build_twins, in_turn
from traces import leaves, share

LIFETIMES = WORKLOADS / "lifetimes"
NAMES = ("first", "other")


@pytest.fixture(scope="module")
def programs(module_tracer):
    return build_twins(module_tracer.folder / "programs", "-no-pie")


@pytest.fixture(scope="module")
def libraries(module_tracer):
    return build_twins(module_tracer.folder / "libraries", "-shared", "-fPIC")


@pytest.fixture(scope="module", params=["sha1", "none", "0x0123456789abcdef"])
def twins(module_tracer, request):
    """With build IDs, without, and with the same one, as when only the names of functions differ."""
    return build_twins(module_tracer.folder / request.param, f"-Wl,--build-id={request.param}")


@pytest.fixture(scope="module")
def children(module_tracer):
    return module_tracer.record("--", LIFETIMES, "children").trace


def twin_leaves(samples):
    return set(leaves(samples)) & set(NAMES)


def assert_named(samples, name):
    """Lines and inlined frames need the file at conversion; names do not."""
    stacks = {tuple(frame for frame in s.stack if frame != "middle") for s in samples if s.leaf == name}
    assert share(samples, lambda sample: sample.leaf == name) > 0.5, leaves(samples).most_common(3)
    assert {(stack[0], *stack[-3:]) for stack in stacks} == {("_start", "main", "outer", name)}


def test_processes_that_live_5_ms(tracer, programs):
    trace = tracer.record("--", *in_turn([f"{programs[0]} 5"] * 60)).trace
    samples = [sample for process in trace.processes if process.comm == "first" for sample in process.samples]
    assert_complete(samples, least=0.98)
    assert_spinner(samples, "first")


def test_threads_just_created(children):
    samples = [sample for thread in children.threads if thread.tid != thread.pid for sample in thread.samples]
    assert_complete(samples, least=1)
    assert {sample.stack[0] for sample in below("work", samples)} <= set(THREAD_ENTRIES)
    assert {sample.stack[-2] for sample in samples if sample.leaf == "work"} == {"new_thread"}


@pytest.mark.parametrize("way", ["forked", "vforked"])
def test_children_that_do_not_exec(children, way):
    samples = below(way, [sample for process in children.processes[1:] for sample in process.samples])
    assert_complete(samples, least=1)
    assert {sample.stack[-3:] for sample in samples if sample.leaf == "work"} == {("main", way, "work")}


def test_the_parent_inside_fork_vfork_and_clone(children):
    assert_complete(children.processes[0].main_thread.samples, least=0.9, count=5)


def test_exec_from_a_second_thread(tracer, programs):
    assert_spinner(tracer.record("--", WORKLOADS / "thread_exec", programs[0], 200).trace.samples, "first")


def assert_survivor(trace):
    assert_spinner(trace.samples, "first", ("survivor", "run_library", "outer", "middle"), THREAD_ENTRIES)


def test_a_library_loaded_after_the_main_thread_exited(tracer, libraries):
    assert_survivor(tracer.record("--", LIFETIMES, "main-exits", libraries[0]).trace)


def test_attaching_after_the_main_thread_exited(tracer, libraries):
    workload = tracer.workload("lifetimes", "main-exits", libraries[0])
    running = tracer.attach("-p", workload.pid)
    workload.go()
    assert_survivor(running.finish().trace)


def test_a_pid_used_again_by_another_program(tracer, programs):
    trace = tracer.record("--", LIFETIMES, "reuse-pid", *programs).trace
    runs = [process for process in trace.processes if process.comm in NAMES]
    assert len(runs) == 40 and max(Counter(process.pid for process in runs).values()) >= 10
    assert all(twin_leaves(process.samples) <= {process.comm} for process in runs)
    for name in NAMES:
        assert_spinner(
            [sample for process in runs if process.comm == name for sample in process.samples], name
        )


def test_libraries_that_take_turns_at_one_address(tracer, libraries):
    result = tracer.record("--", LIFETIMES, "libraries", *libraries)
    loads = list(result.facts.values())
    assert len(loads) == 40 and len({load["address"] for load in loads}) == 1
    for turn, name in enumerate(NAMES):
        own = [s for load in loads[turn::2] for s in during(load, result.trace.samples, lambda s: s.time)]
        assert twin_leaves(own) == {name}
        assert_spinner(own, name, ("run_library", "outer", "middle"))


def test_a_program_in_a_memfd(tracer, programs):
    assert_named(tracer.record("--", LIFETIMES, "memfd", programs[0]).trace.samples, "first")


def runs_of_victim(trace):
    return [process.samples for process in trace.processes if process.comm == "victim"]


def test_a_binary_deleted_replaced_and_rebuilt_in_place(tracer, twins):
    first, other = twins
    script = [
        f"cp {first} victim; ./victim 300",
        f"cat {other} >victim; ./victim 300",
        f"cp {first} new; mv new victim; ./victim 300",
        f"rm victim; cp {other} victim; exec 3<victim; rm victim; ln -s /dev/fd/3 victim; ./victim 300",
        f"rm victim; cp {first} victim",
    ]
    runs = runs_of_victim(tracer.record("--", *in_turn(script)).trace)
    for samples, name in zip(runs, NAMES * 2, strict=True):
        assert_named(samples, name)


@pytest.mark.parametrize("change", ["cat {} >victim", "rm victim; cp {} victim"])
def test_a_file_that_changed_before_it_was_read_lends_no_names(tracer, twins, change):
    """The recorder is stopped, so it finds only the successor."""
    shutil.copy(twins[0], tracer.folder / "victim")
    os.mkfifo(tracer.folder / "gate")
    script = [
        "echo waiting; read _ <gate",
        "./victim 100",
        change.format(twins[1]),
        "./victim 100; echo done",
    ]
    running = tracer.start("--", *in_turn(script)).wait_for_output("waiting")
    running.process.send_signal(signal.SIGSTOP)
    (tracer.folder / "gate").write_text("\n")
    running.wait_for_output("done").process.send_signal(signal.SIGCONT)
    before, after = runs_of_victim(running.finish().trace)
    assert len(before) >= 20 and "other" not in leaves(before)
    assert "first" not in leaves(after)


def test_a_mount_namespace_that_is_gone_before_conversion(tracer, twins):
    """Outside it, the same path is another program."""
    (tracer.folder / "mount").mkdir()
    shutil.copy(twins[1], tracer.folder / "mount/victim")
    script = ["mount -t tmpfs none mount", f"cp {twins[0]} mount/victim", "mount/victim 400"]
    (samples,) = runs_of_victim(tracer.record("--", "unshare", "--mount", *in_turn(script)).trace)
    assert_named(samples, "first")
