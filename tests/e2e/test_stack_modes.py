"""--call-graph=dwarf|fp|none on one program."""

import re

import pytest

from recording import WORKLOADS
from stack_checks import assert_spinner, build, truncations, user_stack
from traces import share


@pytest.fixture(scope="module")
def modes(module_tracer):
    program = build(module_tracer.folder / "spinner", "-fno-omit-frame-pointer")
    return {
        mode: module_tracer.record("-v", f"--call-graph={mode}", "--", program, 500)
        for mode in ("dwarf", "fp", "none")
    }


def traffic(result):
    """(bytes per sample, frame pointer chains)"""
    match = re.search(r"(\d+) samples crossed the rings in (\d+) bytes, with (\d+) frame", result.stderr)
    samples, size, chains = map(int, match.groups())
    return size / samples, chains


def test_dwarf_reaches_the_entry_point(modes):
    assert_spinner(modes["dwarf"].trace.samples)


def test_fp_finds_the_caller_of_a_frameless_leaf_and_stops_at_libc(modes):
    assert_spinner(modes["fp"].trace.samples, bottom=("[truncated]",))
    stacks = {sample.stack for sample in modes["fp"].trace.samples if sample.leaf == "leaf"}
    assert stacks == {("[truncated]", "__libc_start_call_main", "main", "outer", "middle", "leaf")}
    assert truncations(modes["fp"])["in code without frame pointers"] >= 100


def test_fp_sends_each_stack_once(modes):
    (size, chains), samples = traffic(modes["fp"]), modes["fp"].trace.samples
    others = sum(sample.leaf != "leaf" for sample in samples)
    cpus = set(modes["fp"].trace.process("spinner").main_thread.cpus)
    assert 1 <= chains <= len(cpus) + others < len(samples) / 4
    assert size < traffic(modes["dwarf"])[0] / 4


def test_none_has_the_leaf_alone(modes):
    samples = modes["none"].trace.samples
    assert share(samples, lambda sample: sample.stack == ("leaf",)) > 0.8
    assert not any("main" in sample.stack and "outer" in sample.stack for sample in samples)
    assert traffic(modes["none"])[1] == 0 and not truncations(modes["none"])


def test_fp_invents_no_callers_without_frame_pointers(tracer):
    trace = tracer.record("--call-graph=fp", "--", WORKLOADS / "stack_shapes", 0.2, "recursion").trace
    stacks = {user_stack(sample) for sample in trace.samples if sample.leaf == "work"}
    assert stacks and stacks <= {("[truncated]", "work"), ("[truncated]", "descend", "work")}
