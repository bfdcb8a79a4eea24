"""Threads' states and life cycles, against the workloads' own clocks and getrusage."""

import os
import time

import pytest

from expectations import assert_time_on_cpu, assert_whole, during
from guests import Scenario
from recording import ON_CPU, WORKLOADS
from traces import the

SCHEDULING = Scenario('record trace --no-instruction-sampling -- "$WORKLOADS/scheduling"')


@pytest.fixture(scope="module")
def phases(module_tracer):
    return module_tracer.record("--", WORKLOADS / "scheduling", env=ON_CPU)


def states_in(trace, phase, *names):
    return during(phase, trace.thread(phase["tid"]).states(*names))


def assert_waits_are_counted_exactly(trace, facts):
    for name in ("nap", "listen", "block"):
        assert len(states_in(trace, facts[name], "[sleeping]", "[blocked]")) == facts[name]["waits"], name
    assert facts["nap"]["waits"] >= 10


def assert_migrations_are_followed(trace, facts):
    moves = trace.thread(facts["nap"]["tid"]).metric("CPU")
    visits = [visit for name, visit in facts.items() if name.startswith("visit")]
    assert visits
    for visit in visits:
        assert [cpu for time_ns, cpu in moves if time_ns <= visit["time_ns"]][-1] == visit["cpu"]


def test_each_wait_is_one_interval(phases):
    assert_whole(phases.trace)
    assert_waits_are_counted_exactly(phases.trace, phases.facts)


def test_a_nap_is_sleeping_and_then_runnable(phases):
    states = states_in(phases.trace, phases.facts["nap"])
    naps = [state for state in states if state.name == "[sleeping]"]
    assert sum(nap.duration_s for nap in naps) > 0.1
    assert {nap.end for nap in naps} <= {state.start for state in states if state.name == "[runnable]"}


def test_an_uninterruptible_wait_is_blocked(phases):
    waits = states_in(phases.trace, phases.facts["block"], "[sleeping]", "[blocked]")
    assert waits[0].name == "[blocked]"


def test_a_wait_names_its_waker(phases):
    waits = states_in(phases.trace, phases.facts["listen"], "[sleeping]")
    assert {wait.attributes.get("waker") for wait in waits} == {phases.facts["ringer"]["tid"]}


def test_a_timer_is_nobodys_waking(phases):
    naps = states_in(phases.trace, phases.facts["nap"], "[sleeping]")
    assert {nap.attributes.get("waker") for nap in naps} == {None}


def test_threads_that_share_a_cpu_are_runnable_in_turn(phases):
    for phase in (phases.facts["contend"], phases.facts["rival"]):
        preemptions = states_in(phases.trace, phase, "[runnable]")
        # The clock is read a moment before getrusage, and a moment after.
        assert 0 < phase["preemptions"] <= len(preemptions) - phase["waits"] <= phase["preemptions"] + 2
        off_cpu_s = sum(state.duration_s for state in states_in(phases.trace, phase))
        assert_time_on_cpu((phase["end_ns"] - phase["start_ns"]) / 1e9 - off_cpu_s, phase, 0.05)


def test_a_new_thread_is_runnable_before_it_runs(phases):
    rival = phases.trace.thread(phases.facts["rival"]["tid"])
    assert (rival.states()[0].name, rival.states()[0].start) == ("[runnable]", rival.start)


def test_the_cpu_metric_follows_migrations(phases):
    assert_migrations_are_followed(phases.trace, phases.facts)


def test_renames_are_marked_and_the_last_name_stays(phases):
    tid = phases.facts["nap"]["tid"]
    thread = phases.trace.thread(tid)
    assert thread.parameters("comm")[-2:] == ["first name", "last name"]
    assert thread.location.name == thread.location.group.name == f"last name ({tid})"


@SCHEDULING
def test_states_and_migrations_on_other_kernels(guest):
    trace, facts = guest.trace(), guest.result().facts
    assert_whole(trace)
    assert_waits_are_counted_exactly(trace, facts)
    assert_migrations_are_followed(trace, facts)
    assert states_in(trace, facts["block"], "[blocked]")
    assert states_in(trace, facts["rival"], "[runnable]")


def test_exits_carry_the_shells_status(tracer):
    script = "sh -c 'echo exits pid=$$; exit 5'; sh -c 'echo killed pid=$$; kill -KILL $$'; true"
    result = tracer.record("--", "sh", "-c", script)
    statuses = {name: result.trace.thread(fact["pid"]).exit_status for name, fact in result.facts.items()}
    assert statuses == {"exits": 5, "killed": 137}


def test_each_exec_is_marked_and_changes_the_names(tracer):
    split = WORKLOADS / "split"
    result = tracer.record("--", "/bin/sh", "-c", f"exec /usr/bin/env {split} 0.1")
    thread = the(result.trace.threads)
    assert thread.parameters("exec") == ["/bin/sh", "/usr/bin/env", str(split)]
    assert thread.comm == "split"
    assert any(sample.leaf == "heavy" for sample in thread.samples)


def test_an_exec_from_a_second_thread_stays_in_its_process(tracer):
    result = tracer.record("--", WORKLOADS / "thread_exec", WORKLOADS / "split", 0.3, env=ON_CPU)
    process = the(result.trace.processes)
    assert (process.pid, process.comm) == (result.facts["split"]["pid"], "split")
    assert_time_on_cpu(process.cpu_s, result.facts["split"], 0.1)
    assert any(sample.stack[-3:] == ("main", "work", "heavy") for sample in process.samples)


@pytest.mark.parametrize("kind", ["threads", "processes"])
def test_no_short_task_is_missed_and_many_share_locations(tracer, kind):
    trace = tracer.record("--", WORKLOADS / "repeat", kind, 1500).trace
    assert_whole(trace)
    assert len(trace.threads) == 1501
    assert len(trace.processes) == (1 if kind == "threads" else 1501)
    assert all(thread.creator is trace.threads[0] for thread in trace.threads[1:])
    assert len(trace.events) <= 1000


def test_the_system_tree_has_this_machine(tracer):
    nodes = list(tracer.record("--", "true").trace.definitions.system_tree_nodes)
    parents = {node.parent for node in nodes}
    assert the(node for node in nodes if node.parent is None).name == os.uname().nodename
    assert len([node for node in nodes if node not in parents]) >= os.cpu_count()


@pytest.mark.parametrize(
    ("name", "clock"),
    [
        (None, time.CLOCK_MONOTONIC),
        ("boottime", time.CLOCK_BOOTTIME),
        ("realtime", time.CLOCK_REALTIME),
        ("tai", time.CLOCK_TAI),
    ],
)
def test_times_are_on_the_chosen_clock_and_the_date_is_true(tracer, name, clock):
    before = time.clock_gettime_ns(clock)
    trace = tracer.record(*(["-k", name] if name else []), "--", "true").trace
    assert before < trace.start < trace.end < time.clock_gettime_ns(clock)
    assert trace.properties["CLOCK"] == (name or "monotonic")
    assert trace.date - trace.start == pytest.approx(time.time_ns() - time.clock_gettime_ns(clock), abs=10**8)
