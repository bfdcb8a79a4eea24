"""Recursion in which no two samples have the same stack: it is folded, and functions keep their totals."""

import csv
import io
import re
from collections import Counter

import pytest

from merging import merge
from recording import WORKLOADS

MARK = "[folded]"
# Each round of the workload is one sample, so its own counts are the truth.
EVERY_FAULT = ("-e", "page-faults", "-c", 1, "-m", "128M", "--max-overhead", 100)
WITHIN_BOUND = ("prlimit", f"--data={256 << 20}")


def branching(functions, depth, rounds, *more):
    return ("--", WORKLOADS / "branching", functions, depth, rounds, *more)


def run(tracer, *arguments):
    result = tracer.run(*arguments, prefix=WITHIN_BOUND)
    assert result.status == 0, result.stderr
    return result


def record_unread(tracer, folder, *arguments):
    """For archives that are too large for OTF2's Python reader."""
    return run(tracer, "-o", folder, *EVERY_FAULT, *arguments)


def rows(tracer, folder, *arguments):
    return list(
        csv.DictReader(io.StringIO(run(tracer, "report", folder, "--format", "csv", *arguments).stdout))
    )


def assert_functions(tracer, folder, truth):
    table = {row["function"]: row for row in rows(tracer, folder)}
    assert {name: int(table[name]["total_events"]) for name in truth} == truth
    assert {name: int(table[name]["self_events"]) for name in truth} == dict.fromkeys(truth, 0)
    assert int(table["fault"]["self_events"]) == truth["bottom"]


def assert_stacks(trace, truth):
    stacks = [sample.stack for sample in trace.samples if sample.leaf == "fault"]
    found = Counter(name for stack in stacks for name in set(stack))
    assert {name: found[name] for name in truth} == truth
    assert (
        int(trace.properties["FOLDED_SAMPLES"]) == sum(MARK in sample.stack for sample in trace.samples) > 0
    )
    plain = [stack for stack in stacks if "plain" in stack]
    assert {stack[stack.index("main") :] for stack in plain} == {
        ("main", *["plain"] * 1000, "bottom", "fault")
    }


def test_branching_recursion_is_folded_and_every_command_stays_within_the_bound(tracer):
    result = tracer.record(*EVERY_FAULT, *branching(8, 1000, 3000), prefix=WITHIN_BOUND)
    trace, folder = result.trace, result.trace.directory
    assert_stacks(trace, result.facts["rounds"])
    assert_functions(tracer, folder, result.facts["rounds"])
    assert (trace.properties["FOLDED_SAMPLES"], trace.properties["ESTIMATED_SAMPLES"]) == ("3000", "0")
    assert len(trace.definitions.calling_contexts) < 5000

    notice = "made too many distinct stacks, and is folded in 3000 samples"
    assert notice in result.stderr
    for command in (
        *(
            ("report", folder, "--view", view, "--limit", 0)
            for view in ("tree", "callers", "lines", "advice")
        ),
        ("report", folder, "--view", "tree", "--by", "caller"),
        ("report", folder, "--format", "html", "-o", "page.html"),
        ("export", folder, "--format", "folded"),
        ("diff", folder, folder),
        ("merge", "-o", "merged", folder),
    ):
        assert notice in run(tracer, *command).stderr, command

    # No function seems to call one that it does not, and the calls into and out of the recursion are exact.
    edges = {
        (r["caller"], r["function"]): int(r["total_events"])
        for r in rows(tracer, folder, "--view", "callers")
    }
    assert {caller for caller, callee in edges if callee == "rare"} == {MARK}
    assert (edges["early", "step_00"], edges["late", "step_00"]) == (750, 2250)
    assert sum(n for (caller, callee), n in edges.items() if callee == "bottom" and "step" in caller) == 3000


def test_inlined_functions_count_towards_the_bound(tracer):
    """400,000 frames are within it, but each is two contexts."""
    result = tracer.record(*EVERY_FAULT, *branching(8, 1000, 400))
    assert_stacks(result.trace, result.facts["rounds"])


def test_branching_recursion_within_the_bound_stays_exact(tracer):
    trace = tracer.record(*EVERY_FAULT, *branching(8, 1000, 5)).trace
    stacks = [
        sample.stack for sample in trace.samples if sample.leaf == "fault" and "plain" not in sample.stack
    ]
    assert [sum(name.startswith("step_") for name in stack) for stack in stacks] == [1001] * 5
    assert "FOLDED_SAMPLES" not in trace.properties


def test_samples_keep_their_functions_inside_probed_calls(tracer):
    """One probed function recurses, one is called once inside the recursion, and one below it."""
    probes = [
        word
        for name in ("step_01", "rare", "bottom")
        for word in ("--uprobe", f"{WORKLOADS}/branching:{name}")
    ]
    result = tracer.record(*EVERY_FAULT, "--no-filter", *probes, *branching(8, 1000, 260))
    truth = result.facts["rounds"]
    assert_stacks(result.trace, truth)
    calls = result.trace.thread("branching").calls()
    assert {call.name for call in calls if MARK in call.stack} >= {"step_01", "rare"}
    assert len(result.trace.definitions.calling_contexts) < 100000


def test_stacks_of_calls_and_waits_are_folded(tracer):
    calls = (
        "-s",
        "madvise",
        "--no-filter",
        "--off-cpu-threshold",
        "1us",
        "-m",
        "128M",
        "--max-overhead",
        100,
    )
    result = tracer.record(*calls, *branching(8, 1000, 600, "waits"))
    truth = result.facts["rounds"]
    found = Counter(
        name for call in result.trace.thread("branching").calls("madvise") for name in set(call.stack)
    )
    assert {name: found[name] for name in truth} == truth
    assert int(result.trace.properties["FOLDED_CALLS"]) > 600
    assert len(result.trace.definitions.calling_contexts) < 10000


def test_the_flight_recorder_folds_too(tracer):
    result = tracer.record(*EVERY_FAULT, "--flight-recorder", "600s", *branching(8, 1000, 600))
    assert_stacks(result.trace, result.facts["rounds"])


def test_where_even_the_sets_of_functions_differ_their_totals_are_estimates(tracer):
    rounds = 15000
    result = record_unread(tracer, "wide", *branching(64, 40, rounds))
    estimated = int(re.search(r"(\d+) samples have the recursion's functions from another", result.stderr)[1])
    truth = result.facts["rounds"]
    outside = {name: truth.pop(name) for name in ("early", "late", "plain", "bottom")}
    assert_functions(tracer, "wide", outside)
    totals = {row["function"]: int(row["total_events"]) for row in rows(tracer, "wide")}
    assert totals["[folded, estimated]"] == estimated > rounds / 4
    # Over six standard deviations.
    assert {name: totals[name] for name in truth} == pytest.approx(truth, abs=0.04 * rounds)


def test_merge_folds_archives_that_together_have_too_many_stacks(tracer):
    truth = Counter()
    for folder, rounds in (("a", 14), ("b", 245)):
        result = record_unread(
            tracer, folder, "-s", "madvise", "--no-call-stacks", *branching(8, 1000, rounds)
        )
        assert "folded" not in result.stderr
        truth.update(result.facts["rounds"])
    result = merge(tracer, "a", "b")
    assert "merge folded recursion" in result.trace.properties["NOTICES"]
    assert_stacks(result.trace, dict(truth))
    assert len(result.trace.definitions.calling_contexts) < 80000
