"""Stacks that are hard to unwind, in a workload whose every frame is known."""

import pytest

from expectations import during
from recording import WORKLOADS
from stack_checks import assert_complete, below, is_complete, truncations, user_stack
from traces import share

SHAPES = WORKLOADS / "stack_shapes"
DEPTH_LIMIT = 4096
CALLERS_OF_WORK = {
    "in_signal": ("in_signal", "interrupted", "__restore_rt", "handler"),
    "on_alternate_stack": ("on_alternate_stack", "interrupted", "__restore_rt", "handler"),
    "with_alloca": ("with_alloca",),
    "realigned": ("realigned",),
    "recursion": ("recursion", *["descend"] * 1000),
}
OTHER_SHAPES = (
    "past_the_limit",
    "in_coroutine",
    "in_kernel",
    "in_vdso",
    "without_unwind_data",
)
LARGE_FRAMES = ("large_frames", "automatic_array", "two_megabytes", "one_megabyte", "work")


@pytest.fixture(scope="module")
def shapes(module_tracer):
    return module_tracer.record("-m", "64M", "--", SHAPES, 0.25, *CALLERS_OF_WORK, *OTHER_SHAPES)


def samples_of(result, shape):
    return during(result.facts[shape], result.trace.samples, lambda sample: sample.time)


def down_to_work(sample):
    return sample.stack[: sample.stack.index("work")]


@pytest.mark.parametrize("shape", CALLERS_OF_WORK)
def test_every_frame_is_found(shapes, shape):
    samples = below("work", samples_of(shapes, shape))
    # The first samples on a second stack come before its window.
    assert_complete(samples, least=0.5 if shape == "on_alternate_stack" else 1)
    for stack in {down_to_work(sample) for sample in samples if is_complete(sample)}:
        callers = stack[stack.index("main") + 1 :]
        # The signal may find its victim still setting the alarm.
        assert (
            tuple(name for name in callers if name not in ("ualarm", "setitimer")) == CALLERS_OF_WORK[shape]
        )


def test_the_depth_limit_keeps_the_inner_frames_and_is_marked(shapes):
    samples = [sample for sample in samples_of(shapes, "past_the_limit") if sample.leaf == "work"]
    assert {sample.stack[0] for sample in samples} == {"[truncated]"}
    deepest = max((sample.stack for sample in samples), key=len)
    assert deepest == ("[truncated]", *["descend"] * (DEPTH_LIMIT - 1), "work")
    assert truncations(shapes)["past the depth limit"] >= sum(s.stack == deepest for s in samples)


def test_a_coroutine_has_a_bottom_of_its_own(shapes):
    samples = below("work", samples_of(shapes, "in_coroutine"))
    assert set(map(down_to_work, samples)) == {("__start_context", "work_fully")}


def test_a_sample_in_the_kernel_has_both_halves(shapes):
    samples = below("vfs_read", samples_of(shapes, "in_kernel"))
    assert_complete(samples, least=1)
    for sample in samples:
        user = user_stack(sample)
        assert sample.stack[: len(user)] == user
        assert user[user.index("main") :][:2] == ("main", "in_kernel") and user[-1].endswith("read")


def test_the_vdso_is_named_and_unwound(shapes):
    samples = [s for s in samples_of(shapes, "in_vdso") if s.frames[-1].binary == "[vdso]"]
    assert_complete(samples, least=1, count=50)
    assert share(samples, lambda sample: "in_vdso" in sample.stack) > 0.95
    assert share(samples, lambda sample: "__vdso_clock_gettime" in sample.stack) > 0.9


def test_a_plt_entry_is_named_and_unwound(tracer):
    # On some processors only one interrupt in a hundred lands on the entry's single instruction.
    trace = tracer.record("-F", 5000, "--", SHAPES, 1, "through_plt").trace
    samples = [s for s in trace.samples if s.leaf == "pthread_testcancel@plt"]
    assert {sample.stack[-3:-1] for sample in samples} == {("main", "through_plt")}


def test_code_without_unwind_data_ends_the_stack_instead_of_a_guess(shapes):
    samples = below("work", samples_of(shapes, "without_unwind_data"))
    assert set(map(down_to_work, samples)) == {("[truncated]", "bare_assembly", "work_fully")}
    assert truncations(shapes)["in code without unwind data"] >= len(samples)


def test_the_summary_counts_every_truncated_stack(shapes):
    assert sum(truncations(shapes).values()) == sum(not is_complete(s) for s in shapes.trace.samples)


@pytest.mark.parametrize("shape", ["large_frames", "large_frames_in_thread"])
def test_frames_of_megabytes(tracer, shape):
    samples = below("work", tracer.record("--", SHAPES, 5, shape).trace.samples)
    assert_complete(samples, least=0.9, count=3000)
    for stack in {(*down_to_work(sample), "work") for sample in samples}:
        known = stack[1:] if stack[0] == "[truncated]" else stack[stack.index("large_frames") :]
        assert known[-len(LARGE_FRAMES) :] == LARGE_FRAMES[-len(known) :]
