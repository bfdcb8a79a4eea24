"""Without the scheduler's events a thread seems to run all its life, which is not its CPU time."""

import pytest

from recording import WORKLOADS
from traces import the

MOSTLY_ASLEEP = ("--", "sh", "-c", f"sleep 0.5; exec {WORKLOADS}/split 0.2")


def test_cpu_time_comes_from_samples_of_a_clock(tracer):
    trace = tracer.record("--no-process-recording", *MOSTLY_ASLEEP).trace
    assert trace.properties["SCHEDULING"] == "false"
    row = the(row for row in tracer.report(trace, "--view", "processes") if row["command"] == "split")
    sampled_s = sum(sample.weight for sample in trace.process("split").samples) / 1e9
    assert 0 < float(row["cpu_s"]) == pytest.approx(sampled_s, abs=1e-5)
    assert float(row["cpu_s"]) < float(row["lifetime_s"]) - 0.4
    assert (row["runnable_s"], row["sleeping_s"], row["blocked_s"]) == ("", "", "")
    assert "from samples" in tracer.run("report", trace.directory, "--view", "processes").stdout


def test_cpu_time_is_unknown_with_any_other_event(tracer):
    trace = tracer.record("--no-process-recording", "-e", "page-faults", "-c", 1, *MOSTLY_ASLEEP).trace
    assert {row["cpu_s"] for row in tracer.report(trace, "--view", "processes")} == {""}
    functions = tracer.report(trace)
    assert {(row["self_s"], row["total_s"]) for row in functions} == {("", "")}
    assert sum(int(row["self_events"]) for row in functions) == len(trace.samples)
    for view in ("functions", "processes"):
        assert "CPU time is unknown" in tracer.run("report", trace.directory, "--view", view).stdout
