"""A probe does not change the stacks of the samples inside its calls, and the summary says what they are."""

import pytest

from recording import CHECKOUT, WORKLOADS
from stack_checks import assert_complete, assert_summary_agrees, below, build, is_complete, truncations
from traces import the

SHAPES = WORKLOADS / "stack_shapes"
# The signal may find its victim still setting the alarm.
ALARM = ("ualarm", "setitimer")


def record(tracer, function, shape, *options):
    probe = ("--uprobe", f"{SHAPES}:{function}") if function else ()
    return tracer.record(*probe, *options, "--", SHAPES, 0.4, shape)


def samples_inside(trace, function):
    """One in the probe's trap precedes the call, and so is not completed by it."""
    call = the(call for thread in trace.threads for call in thread.calls(function))
    return [sample for sample in below("work", trace.samples) if call.start <= sample.time <= call.end]


def callers_of_work(samples):
    stacks = (sample.stack[: sample.stack.index("work")] for sample in samples)
    return {tuple(name for name in stack if name not in ALARM) for stack in stacks}


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        ("work", "in_coroutine"),
        ("work_fully", "in_coroutine"),
        ("handler", "in_signal"),
        ("handler", "on_alternate_stack"),
        ("work", "on_alternate_stack"),
        ("work", "below_large_frame"),
        ("work_fully", "below_large_frame"),
    ],
)
def test_stacks_are_the_same_with_a_probe(tracer, function, shape):
    plain = below("work", record(tracer, None, shape).trace.samples)
    result = record(tracer, function, shape)
    assert {row["function"] for row in tracer.report(result.trace, "--view", "calls")} == {function}
    samples = samples_inside(result.trace, function)
    assert len(samples) >= 100
    assert callers_of_work(samples) == callers_of_work(filter(is_complete, plain))
    assert_summary_agrees(result)


def test_the_summary_counts_samples_that_lose_their_callers_to_a_call(tracer):
    result = record(tracer, "work", "with_alloca", "--no-call-stacks")
    inside = [sample for sample in result.trace.samples if sample.stack[0] == "work"]
    assert len(inside) >= 100
    assert truncations(result)["inside a call whose own stack is truncated or was not taken"] == len(inside)


def test_the_summary_agrees_where_nothing_can_complete_a_call(tracer):
    result = record(tracer, "work", "without_unwind_data")
    assert callers_of_work(samples_inside(result.trace, "work")) == {
        ("[truncated]", "bare_assembly", "work_fully")
    }
    assert_summary_agrees(result)


def test_a_system_call_on_a_signal_stack_keeps_its_samples_complete(tracer):
    result = tracer.record("-s", "all", "--", SHAPES, 0.4, "on_alternate_stack")
    assert_complete(below("work", result.trace.samples), least=0.5)
    assert_summary_agrees(result)


@pytest.mark.parametrize("function", [None, "work_fully"])
def test_a_chain_of_frame_pointers_ends_at_a_coroutines_bottom(tracer, function):
    source = CHECKOUT / "tests/workloads/stack_shapes.c"
    flags = ("-D_GNU_SOURCE", "-fno-omit-frame-pointer")
    program = build(tracer.folder / "shapes", *flags, source=source)
    probe = ("--uprobe", f"{program}:{function}") if function else ()
    samples = tracer.record(*probe, "--call-graph=fp", "--", program, 0.2, "in_coroutine").trace.samples
    assert callers_of_work(sample for sample in samples if sample.leaf == "work") == {
        ("__start_context", "work_fully")
    }
