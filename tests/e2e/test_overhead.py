"""--max-overhead: the estimate, and what is turned down to keep to it."""

import re
import subprocess

import pytest
from otf2 import events

from call_checks import call_counts
from expectations import assert_sampled_time
from recording import ON_CPU, WORKLOADS
from traces import attributes, the

HOT = WORKLOADS / "hot"
PROBES = ("--uprobe", f"{HOT}:tick", "--uprobe", f"{HOT}:rarely")
BUSY = (WORKLOADS / "split", "1")


def periods(trace):
    return sorted({sample.weight for sample in trace.samples})


def test_the_hottest_probe_is_detached_and_its_total_marked(tracer):
    result = tracer.record(*PROBES, "-F", "997", "--", HOT, 200_000_000, 0)
    trace, facts = result.trace, result.facts["hot"]
    counts = call_counts(trace)
    assert counts["rarely"] == facts["rarely"] and 0 < counts["tick"] < facts["ticks"]
    assert re.search(r"detached.*lower bounds: tick at [\d.]+ s", " ".join(result.stderr.split()))
    mark = the(e for location, own in trace.events.items() if "detached" in location.name for e in own)
    assert isinstance(mark, events.Metric) and attributes(mark)["region"].name == "tick"
    bounds = {row["function"]: row["lower_bound_from_s"] for row in tracer.report(trace, "--view", "calls")}
    assert bounds["rarely"] == ""
    assert float(bounds["tick"]) == pytest.approx((mark.time - trace.start) / 1e9, abs=1e-6)
    assert "lower bounds" in tracer.run("report", trace.directory).stderr
    assert len(periods(trace)) == 1


@pytest.mark.parametrize("flags", [("--max-overhead", " 100 %"), ("--no-filter", "--min-duration", "1s")])
def test_without_a_budget_every_call_counts(tracer, flags):
    result = tracer.record(*PROBES, *flags, "--", HOT, 100_000, 0)
    assert call_counts(result.trace) == {"tick": 100_000, "rarely": 50}
    assert float(result.trace.properties["OVERHEAD_PERCENT"]) > 2


def test_the_default_budget_leaves_a_given_rate_alone(tracer):
    result = tracer.record("-F", "20000", "--", *BUSY)
    assert periods(result.trace) == [50_000]
    stated = re.search(r"estimated overhead: ([\d.]+)% \(samples", result.stderr)
    assert float(stated[1]) == pytest.approx(float(result.trace.properties["OVERHEAD_PERCENT"]), abs=0.06)


def test_a_tight_budget_lowers_the_rate_and_times_stay_right(tracer):
    result = tracer.record("--max-overhead", "0.01", "--", *BUSY, env=ON_CPU)
    first, second, *_ = periods(result.trace)
    assert second == pytest.approx(2 * first, rel=0.01)
    assert "--max-overhead 0.01" in " ".join(result.stderr.split())
    sampled_s = sum(sample.weight for sample in result.trace.samples) / 1e9
    assert_sampled_time(sampled_s, result.facts["split"], 0.2)


def test_what_is_turned_down_is_said_at_once(tracer):
    command = f"{HOT} 200000000 0; {WORKLOADS / 'split'} 1; echo done; read -r line"
    running = tracer.start(
        *PROBES, "--max-overhead", "0.01", "--", "sh", "-c", command, stdin=subprocess.PIPE
    )
    said = running.wait_for_output("done").stderr
    assert "no longer probing 'tick'" in said and "now sampling at 1/2 of the first rate" in said
    running.process.stdin.close()
    running.finish(status=1)


def record_window_after_a_burst(tracer, *arguments):
    """Far more calls than any budget allows, and after a pause the 100 that the window is to have."""
    script = f"{HOT} 150000 0; echo done; read -r line; sleep 2.1; {HOT} 100 0"
    running = tracer.start(
        "--flight-recorder", "2s", *arguments, "--", "sh", "-c", script, stdin=subprocess.PIPE
    )
    said = running.wait_for_output("done").wait_for(lambda: "warning" in running.stderr, "it warned").stderr
    running.process.stdin.close()
    return " ".join(said.split()), running.finish().trace


def test_a_flight_recorder_keeps_the_probes_that_were_named_and_says_what_they_cost(tracer):
    said, trace = record_window_after_a_burst(tracer, *PROBES)
    assert re.search(r"probes take \d+% of the target's time, most of all those of 'tick'", said)
    assert call_counts(trace) == {"tick": 100, "rarely": 50}


@pytest.mark.parametrize(
    "options", [(*PROBES, "--max-overhead", 2), ("--uprobe", f"{HOT}:tic*")], ids=["budget", "wildcard"]
)
def test_a_probe_that_was_detached_before_the_window_has_its_row(tracer, options):
    said, trace = record_window_after_a_burst(tracer, *options)
    assert "no longer probing 'tick'" in said
    row = the(row for row in tracer.report(trace, "--view", "calls") if row["function"] == "tick")
    assert (row["calls"], float(row["lower_bound_from_s"])) == ("0", 0)
    text = tracer.run("report", trace.directory, "--view", "calls").stdout
    assert "No calls" not in text and ("rarely" in text or "unknown" in text)


def test_samples_do_not_pay_for_what_system_calls_cost(tracer):
    # Sampling alone is past this budget, but by a trifle beside the calls.
    result = tracer.record("-s", "all", "--max-overhead", "0.5", "--", WORKLOADS / "needle", 2_000_000)
    assert float(result.trace.properties["OVERHEAD_PERCENT"]) > 10
    assert "sampling was slowed" not in result.trace.properties.get("NOTICES", "")
    assert len(periods(result.trace)) == 1


def test_calls_before_a_delayed_start_cost_the_recording_nothing(tracer):
    busy_then_idle = f"timeout 1 {WORKLOADS / 'needle'} 1000000000; sleep 2"
    result = tracer.record("-s", "fsync", "--delay", "2s", "--", "sh", "-c", busy_then_idle)
    assert float(result.trace.properties["OVERHEAD_PERCENT"]) < 2
