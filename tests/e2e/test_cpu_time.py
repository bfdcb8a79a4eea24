"""CPU time of programs that sleep often or outlive the recording, against their own clocks."""

import csv
import io
import itertools
import math
from pathlib import Path

import pytest

import contract
from expectations import assert_sampled_time, assert_whole, during
from recording import ON_CPU, WORKLOADS, parse_facts
from traces import leaves

BURSTS = WORKLOADS / "bursts"
# Sleeps with which a regular timer sees too few of the bursts, and too many.
SLEEPS_US = (400, 400, 400, 150, 880)
DEVIATIONS = 4.5
LONGEST_TURN_NS = 300_000


@pytest.fixture(scope="module")
def services(module_tracer):
    return [
        module_tracer.record("-F", 997, "--", BURSTS, "service", 2, sleep, env=ON_CPU) for sleep in SLEEPS_US
    ]


def test_a_services_functions_add_up_to_its_cpu_time(module_tracer, services):
    for result in services:
        assert_whole(result.trace)
        total_s = sum(float(row["self_s"]) for row in module_tracer.report(result.trace))
        assert_sampled_time(total_s, result.facts["service"], 0.05)


def test_bursts_lose_no_share_to_steady_work(module_tracer, services):
    shares = []
    for result in services:
        rows = {row["function"]: row for row in module_tracer.report(result.trace)}
        facts = result.facts["service"]
        shares.append((float(rows["long_job"]["total_pct"]), 100 * facts["jobs_ns"] / facts["cpu_ns"]))
    reported, true = map(sum, zip(*shares, strict=True))
    assert reported == pytest.approx(true, rel=0.1), shares


def test_the_samples_themselves_find_each_part_of_a_burst(services):
    for result in services:
        counts = leaves(result.trace.samples)
        both = counts["parse"] + counts["look_up"]
        assert abs(counts["parse"] - both / 2) <= DEVIATIONS * math.sqrt(both) / 2, counts
        expected = result.facts["service"]["requests_ns"] * 997 / 1e9
        assert both >= expected - DEVIATIONS * math.sqrt(expected), (both, expected)


def test_diff_finds_no_change_between_runs_of_a_service(module_tracer, services):
    alarms = []
    for one, other in itertools.combinations(services[:3], 2):
        folders = one.trace.directory, other.trace.directory
        result = module_tracer.run("diff", *folders, "--shares", "--format", "csv")
        assert result.status == 0, result.stderr
        alarms += [row for row in csv.DictReader(io.StringIO(result.stdout)) if row["significant"] == "yes"]
    assert alarms == []


def converse(tracer, *flags):
    """Records two processes that talk, up to a moment when both are still there."""
    dialogue = tracer.workload("bursts", "dialogue", 20_000)
    recording = tracer.attach("-p", dialogue.pid, "-m", "64M", *flags)
    dialogue.go()
    facts = parse_facts(dialogue.stdout.readline() + dialogue.stdout.readline())
    return recording, {fact["pid"]: fact["cpu_ns"] / 1e9 for fact in facts.values()}


def cpu_times(tracer, trace, *selection):
    rows = tracer.report(trace, "--view", "processes", *selection)
    return {int(row["pid"]): float(row["cpu_s"]) for row in rows}


def test_threads_that_are_alive_at_the_end_have_the_kernels_count(tracer):
    recording, truth = converse(tracer, "--off-cpu")
    result = recording.stop()
    assert_whole(result.trace)
    assert cpu_times(tracer, result.trace) == pytest.approx(truth, rel=0.01, abs=0.002)
    # A slice has only the time between switches, which must leave out the copying of stacks.
    between_switches_s = sum(cpu_times(tracer, result.trace, "--from", "1us").values())
    # A turn is some microseconds of work, so the few that are far longer were held back by a hypervisor.
    waits = [pair for thread in result.trace.threads for pair in itertools.pairwise(thread.states())]
    held_back = [turn for one, next_one in waits if (turn := next_one.start - one.end) > LONGEST_TURN_NS]
    assert len(held_back) < len(waits) / 100
    assert between_switches_s - sum(held_back) / 1e9 <= 1.05 * sum(truth.values())


def test_rotated_archives_share_the_kernels_count(tracer):
    recording, truth = converse(tracer, "--off-cpu", "--rotate", "1s")
    recording.wait_for(lambda: len(list(recording.output.glob("0*"))) >= 2, "a rotation")
    recording.process.terminate()
    assert recording.wait().status == 0
    parts = [cpu_times(tracer, contract.load(folder)) for folder in recording.output.glob("0*")]
    sums = {pid: sum(part.get(pid, 0) for part in parts) for pid in truth}
    assert sums == pytest.approx(truth, rel=0.01, abs=0.002)


@pytest.mark.skipif(not Path("/proc/self/schedstat").exists(), reason="the kernel keeps no count of turns")
def test_every_turn_on_a_cpu_is_shown_even_if_the_kernel_omits_its_switch(tracer):
    result = tracer.record("--", "sh", "-c", f"{BURSTS} turns 5000 & {BURSTS} turns 5000 >/dev/null; wait")
    assert_whole(result.trace)
    facts = result.facts["turns"]
    waits = during(facts, result.trace.thread(facts["tid"]).states())
    ends = [wait.end for wait in waits]
    starts = [wait.start for wait in waits[1:]] + [facts["end_ns"]]
    assert sum(end < start for end, start in zip(ends, starts, strict=True)) == facts["turns"]
