"""Without the scheduler's events a thread seems to run all its life, which is not its CPU time."""

import pytest

from recording import WORKLOADS
from traces import the

MOSTLY_ASLEEP = ("--", "sh", "-c", f"sleep 0.5; exec {WORKLOADS}/split 0.2")
# The kernel's count is for a thread's whole life, so it says nothing about this slice.
SLICE = ("--view", "processes", "--from", 0.25)


def row_of_split(tracer, trace, *arguments):
    return the(row for row in tracer.report(trace, *arguments) if row["command"] == "split")


def test_cpu_time_comes_from_the_kernels_count_or_from_samples_of_a_clock(tracer):
    result = tracer.record("--no-process-recording", *MOSTLY_ASLEEP)
    trace = result.trace
    assert trace.properties["SCHEDULING"] == "false"
    whole = row_of_split(tracer, trace, "--view", "processes")
    assert float(whole["cpu_s"]) < float(whole["lifetime_s"]) - 0.4
    assert (whole["runnable_s"], whole["sleeping_s"], whole["blocked_s"]) == ("", "", "")

    samples = [sample for sample in trace.process("split").samples if sample.time >= trace.start + 0.25e9]
    sampled_s = sum(sample.weight for sample in samples) / 1e9
    assert 0 < float(row_of_split(tracer, trace, *SLICE)["cpu_s"]) == pytest.approx(sampled_s, abs=1e-5)
    assert "from samples" in tracer.run("report", trace.directory, *SLICE).stdout


def test_cpu_time_is_otherwise_unknown(tracer):
    trace = tracer.record("--no-process-recording", "-e", "page-faults", "-c", 1, *MOSTLY_ASLEEP).trace
    assert row_of_split(tracer, trace, *SLICE)["cpu_s"] == ""
    functions = tracer.report(trace)
    assert {(row["self_s"], row["total_s"]) for row in functions} == {("", "")}
    assert sum(int(row["self_events"]) for row in functions) == len(trace.samples)
    for arguments in ((), SLICE):
        assert "CPU time is unknown" in tracer.run("report", trace.directory, *arguments).stdout
