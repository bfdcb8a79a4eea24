"""merge, on real recordings and on generated nodes whose true times are known."""

import os
import shutil
from collections import Counter

import otf2
import pytest
from otf2 import CollectiveOp, events

import contract
import known_jobs
from known_archives import CPU_CLOCK, CYCLES, START, archive
from merging import flights, host_of, host_properties, load_partial, merge, ranks
from node_archives import DATE, HALVES, LATENCY, MS, SECOND, US, Host, Job, exchange, write_job, write_node
from puppets import Puppet
from recording import WORKLOADS
from traces import attributes, chain, the

HOUR = 3600 * SECOND
HOSTS = [
    Host("n1", [0, 1]),
    Host("n2", [2, 3], skew=-2 * HOUR, ppm=80, uptime=7 * SECOND),
    Host("n3", [4], skew=40 * MS, ppm=-35),
    Host("n4", [5], skew=-300 * US, ppm=500, uptime=9000 * HOUR),
]


def largest_error(trace, job):
    """Against the true times, which the first host's clock keeps."""
    return max(
        abs(event.time - DATE - truth)
        for rank, location in enumerate(ranks(trace))
        if trace.events[location]
        for event, truth in zip(trace.events[location], job.true_times(rank), strict=True)
    )


@pytest.fixture(scope="module")
def job():
    return exchange(6, rounds=10)


@pytest.fixture(scope="module")
def nodes(module_tracer, job):
    return write_job(module_tracer.folder / "job", job, HOSTS)


@pytest.fixture(scope="module")
def whole(module_tracer, nodes):
    return merge(module_tracer, nodes[0].parent)


def test_offset_and_drift_are_corrected(whole, job):
    assert min(flights(whole.trace)) > 0
    assert len(flights(whole.trace)) == 10 * (12 + 4 + 1)
    assert largest_error(whole.trace, job) < 2 * US
    offsets, drifts = (host_properties(whole.trace, name) for name in ("clock_offset_ns", "clock_drift_ppm"))
    for host in HOSTS:
        assert offsets[host.name] == pytest.approx(-host.skew, abs=2 * US)
        assert drifts[host.name] == pytest.approx(-host.ppm / (1 + host.ppm / 1e6), abs=0.3)
    assert "n2: +7200.000 s" in whole.stderr
    assert "now 0 do" in whole.stderr
    assert "NOTICES" not in whole.trace.properties


def test_hosts_ranks_and_communicators_are_unified(whole):
    trace = whole.trace
    world = ranks(trace)
    assert [host_of(location).name for location in world] == ["n1", "n1", "n2", "n2", "n3", "n4"]
    assert {host_of(location).parent.class_name for location in world} == {"cluster"}
    assert len(trace.definitions.locations) == len(trace.processes) == 6
    assert list(ranks(trace, f"{HALVES}0")) == list(world[0::2])
    assert list(ranks(trace, f"{HALVES}1")) == list(world[1::2])
    assert list(ranks(trace, "threads")) == list(world)
    assert len(trace.definitions.comms) == len(trace.definitions.regions) == 4


def test_merged_archives_merge(tracer, nodes, job):
    merge(tracer, nodes[0], nodes[2], output="odd", load=load_partial)
    part = merge(tracer, nodes[1], nodes[3], output="even", load=load_partial)
    assert "these have no events: 0-1, 4." in part.stderr
    trace = merge(tracer, "odd", "even").trace
    assert min(flights(trace)) > 0
    assert largest_error(trace, job) < 3 * US
    assert host_properties(trace, "clock_offset_ns")["n4"] == pytest.approx(300 * US, abs=3 * US)
    assert "NOTICES" not in trace.properties
    again = merge(tracer, "merged", nodes[1], "odd", output="again")
    assert again.stderr.count("repeats a recording") == 2
    assert len(again.trace.threads) == 6


@pytest.mark.parametrize("tasks", [3, 35])
def test_a_launchers_tasks_merge_as_a_tree(tracer, nodes, job, tasks):
    def start(rank):
        numbers = {"RANK": rank, "SIZE": tasks, "LOCAL_RANK": 0, "LOCAL_SIZE": 1}
        environment = {f"OMPI_COMM_WORLD_{key}": str(value) for key, value in numbers.items()}
        arguments = ["merge", "-o", "merged", nodes[0].parent, "lost-node"]
        return tracer._start(arguments, None, env=environment | {"PMIX_NAMESPACE": "merging"})

    results = [task.wait() for task in [start(rank) for rank in range(tasks)]]
    assert {result.status for result in results} == {0}, [result.stderr for result in results]
    assert "'lost-node' is left out" in the(result.stderr for result in results if result.stderr)
    assert sorted(os.listdir(tracer.folder / "merged")) == ["traces", "traces.def", "traces.otf2"]
    trace = contract.load(tracer.folder / "merged")
    assert min(flights(trace)) > 0
    assert largest_error(trace, job) < 3 * US
    assert "never overwritten" in start(0).wait().stderr


def test_true_dates_are_left_alone(tracer):
    job = exchange(2, rounds=3)
    result = merge(tracer, *write_job(tracer.folder, job, [Host("a", [0]), Host("b", [1], uptime=HOUR)]))
    assert largest_error(result.trace, job) == 0


def test_archives_of_one_host_share_its_clock(tracer):
    job = exchange(3, rounds=3)
    hosts = [Host("a", [0]), Host("b", [1], SECOND, 50), Host("b", [2], SECOND + 900, 50)]
    trace = merge(tracer, *(write_node(tracer.folder / str(host.ranks), job, host) for host in hosts)).trace
    _, one, other = ranks(trace)
    assert host_of(one) is host_of(other)
    assert trace.events[one][0].time == trace.events[other][0].time


def only_collectives(job):
    job.collective(CollectiveOp.ALLREDUCE)
    job.collective(CollectiveOp.BCAST, root=2)


def one_way_ring(job):
    for rank in range(job.size):
        job.message(rank, (rank + 1) % job.size)


def out_of_order(job):
    for rank in range(1, job.size):
        job.overtaken(rank - 1, rank)


@pytest.mark.parametrize(
    ("pattern", "accuracy"), [(only_collectives, 20 * US), (one_way_ring, 20 * US), (out_of_order, None)]
)
def test_other_patterns_order_the_clocks_too(tracer, pattern, accuracy):
    job = Job(3)
    for _ in range(20):
        pattern(job)
        job.pause(SECOND // 2)
    hosts = [Host("a", [0]), Host("b", [1], -HOUR, 60), Host("c", [2], -2 * HOUR, -40)]
    result = merge(tracer, *write_job(tracer.folder, job, hosts))
    assert min(flights(result.trace)) >= 0
    if accuracy:
        assert largest_error(result.trace, job) < accuracy
    else:
        assert "bounded on one side only" in result.stderr


def test_an_empty_collective_orders_nothing(tracer):
    job = Job(2)
    for _ in range(20):
        job.collective(CollectiveOp.ALLGATHER, length=0)
    result = merge(tracer, *write_job(tracer.folder, job, [Host("a", [0]), Host("b", [1])]))
    assert largest_error(result.trace, job) == 0
    assert "no message ties b to a" in result.stderr


@pytest.mark.parametrize("operation", [CollectiveOp.CREATE_HANDLE, CollectiveOp.DESTROY_HANDLE], ids=str)
def test_making_and_freeing_handles_orders_nothing(tracer, operation):
    job = Job(2)
    job.collective(operation)
    result = merge(tracer, *write_job(tracer.folder, job, [Host("a", [0]), Host("b", [1])]))
    assert "no message ties b to a" in result.stderr


def test_collectives_on_a_file_order_nothing(tracer):
    job = Job(2)
    job.collective(CollectiveOp.BARRIER, comm="file")
    result = merge(tracer, *write_job(tracer.folder, job, [Host("a", [0]), Host("b", [1])]))
    assert "no message ties b to a" in result.stderr


def test_messages_after_a_total_do_not_mislead(tracer):
    """Each end keeps four of five, so the third send on the timeline follows the third receive."""
    job = Job(2)
    for _ in range(5):
        job.message(0, 1)
        job.pause(SECOND)
    job.count_instead(0, 3, "send")
    job.count_instead(1, 5, "receive")
    result = merge(tracer, *write_job(tracer.folder, job, [Host("a", [0]), Host("b", [1])]))
    assert largest_error(result.trace, job) == 0
    assert "bounded on one side only" in result.stderr


def test_a_total_keeps_its_place_though_its_clock_drifts(tracer):
    """Its age is a second, in which the clock gains 500 µs."""
    job = exchange(2)
    job.message(1, 0)
    job.count_instead(1, -1, "send")
    job.pause(SECOND)
    trace = merge(tracer, *write_job(tracer.folder, job, [Host("a", [0]), Host("b", [1], ppm=500)])).trace
    total = the([event for event in trace.events[ranks(trace)[1]] if isinstance(event, events.Metric)])
    ((posted, _),) = job.totals[1]
    assert total.time - attributes(total)["since"] - DATE == pytest.approx(posted, abs=2 * US)


def test_a_session_is_a_start_too(tracer):
    """After it, the first receives are certain to be those of the first sends."""
    job = Job(2)
    for _ in range(3):
        job.message(0, 1)
    for calls in job.calls.values():
        calls[0] = ("MPI_Session_init", *calls[0][1:])
    job.calls[1].pop()
    result = merge(tracer, *write_job(tracer.folder, job, [Host("a", [0]), Host("b", [1], -HOUR)]))
    assert min(flights(result.trace)) >= 0


def test_a_wandering_clock_is_bent(tracer):
    job = exchange(3, rounds=40)
    hosts = [Host("a", [0]), Host("b", [1], SECOND, 20, wobble=200 * US), Host("c", [2], wobble=-90 * US)]
    result = merge(tracer, *write_job(tracer.folder, job, hosts))
    assert "a steady drift does not fit" in result.stderr
    assert 0 <= min(flights(result.trace)) <= max(flights(result.trace)) < 10 * LATENCY


def test_a_recording_that_began_late_does_not_mislead(tracer):
    job = exchange(2, rounds=6)
    first = write_node(tracer.folder / "a", job, Host("a", [0]))
    job.calls[1] = [call for call in job.calls[1] if call[1] > 3 * SECOND]
    result = merge(tracer, first, write_node(tracer.folder / "b", job, Host("b", [1])))
    assert "did not count for the clocks" in result.stderr
    assert largest_error(result.trace, job) == 0


def test_contradictions_are_reported(tracer):
    job = Job(2)
    job.message(0, 1)
    job.message(1, 0)
    job.pause(SECOND)
    receive, send = job.calls[0][2], job.calls[0][1]
    job.calls[0][1:] = [receive, (send[0], SECOND // 2, SECOND // 2 + 1, *send[3:])]
    result = merge(tracer, *write_job(tracer.folder, job, [Host("a", [0]), Host("b", [1])]))
    assert (
        f"{sum(flight < 0 for flight in flights(result.trace))} messages or collectives still arrive"
        in result.stderr
    )
    assert "still arrive" in result.trace.properties["NOTICES"]


def test_two_jobs_keep_their_ranks_apart(tracer):
    folders = [write_node(tracer.folder / name, exchange(2, 1, ""), Host(name, [0, 1])) for name in "ab"]
    definitions = merge(tracer, *folders).trace.definitions
    worlds = [comm.group.members for comm in definitions.comms if comm.name == "MPI_COMM_WORLD"]
    assert [[host_of(rank).name for rank in world] for world in worlds] == [["a", "a"], ["b", "b"]]
    assert [p.value for p in definitions.location_group_properties if p.name == "mpi_job"] == [0, 0, 1, 1]


def test_missing_and_damaged_nodes_are_named(tracer, nodes, job):
    folder = tracer.folder / "job"
    shutil.copytree(nodes[0].parent, folder)
    os.truncate(folder / "n2/traces.def", 100)
    shutil.rmtree(folder / "n3")
    (folder / "n3").mkdir()
    result = merge(tracer, "job", "n5", load=load_partial)
    for said in (result.stderr, result.trace.properties["NOTICES"]):
        assert "'job/n2' is left out" in said
        assert "'job/n3' is left out: it holds no recording" in said
        assert "'n5' is left out: No such file" in said
        assert "these have no events: 2-4." in said
    assert [rank.name for rank in ranks(result.trace)[2:5]] == ["rank 2", "rank 3", "rank 4"]
    assert largest_error(result.trace, job) < 2 * US


def test_a_jobs_folder_tells_which_node_is_absent(tracer, nodes):
    for node in nodes[:3]:
        shutil.copytree(node, tracer.folder / "job" / node.name)
        (tracer.folder / "job" / node.name / "job").write_text(f"nodes=n[1-4]\nnode={node.name}\n")
    assert "there is no recording of node n4" in merge(tracer, "job", load=load_partial).stderr
    assert "node n4" not in merge(tracer, "merged", nodes[3], output="whole").stderr


def test_a_cut_location_is_kept_up_to_the_cut(tracer, nodes):
    shutil.copytree(nodes[0].parent, tracer.folder / "job")
    file = tracer.folder / "job/n3/traces/4.evt"
    os.truncate(file, file.stat().st_size // 2)
    result = merge(tracer, "job")
    assert "1 of the locations of 'job/n3' could not be read" in result.stderr
    lengths = [len(result.trace.events[rank]) for rank in ranks(result.trace)]
    assert lengths[5] / 3 < lengths[4] < lengths[5] * 2 / 3


def test_refusals_leave_nothing_behind(tracer, nodes):
    assert tracer.run("merge", *nodes).status == tracer.run("merge", "-o", "merged").status == 2
    nothing = tracer.run("merge", "-o", "merged", "absent")
    assert (nothing.status, "no archive to read" in nothing.stderr) == (1, True)
    job = Job(2)
    for _ in range(100):
        job.message(0, 1)
    alone = write_node(nodes[0].parents[1] / "alone", job, Host("alone", [0, 1]))
    for inputs, file in ((nodes, "a scratch file"), ([alone], "write the archive")):
        full = tracer.run("merge", "-o", "merged", *inputs, prefix=["prlimit", "--fsize=1024"])
        assert (full.status, file in full.stderr, "too large" in full.stderr) == (1, True, True), full.stderr
    assert os.listdir(tracer.folder) == []
    taken = tracer.run("merge", "-o", nodes[0], *nodes[1:])
    assert (taken.status, "never overwritten" in taken.stderr) == (1, True)


def plain(value):
    """What a reference stands for, whatever its id."""
    if isinstance(value, otf2.definitions.CallingContext):
        lines = [node.source_code_location for node in chain(value)]
        return tuple(node.region.name for node in chain(value)), tuple(
            line and line.line_number for line in lines
        )
    if isinstance(value, otf2.definitions.MetricClass | otf2.definitions.MetricInstance):
        return tuple(member.name for member in value.members)
    if isinstance(value, otf2.definitions.IoHandle):
        return value.name, value.file and value.file.name
    return value.name if hasattr(value, "_ref") else repr(getattr(value, "value", value))


def contents(trace):
    def describe(event, start):
        fields = {
            k: plain(v) for k, v in vars(event).items() if k not in ("time", "attributes", "sequence_count")
        }
        fields |= {f"@{k}": plain(v) for k, v in attributes(event).items() if k != "process"}
        return type(event).__name__, event.time - start, *sorted(fields.items())

    return Counter(
        (location.name, *(describe(event, own[0].time) for event in own))
        for location, own in trace.events.items()
    )


def offsets(trace):
    return {(plain(p.calling_context), p.value) for p in trace.definitions.calling_context_properties}


def test_real_recordings_keep_every_record(tracer):
    options = [
        "--posix-io",
        "-s",
        "clock_nanosleep",
        "-E",
        "page-faults",
        "--off-cpu",
        "--sysstat",
        "-i",
        "20ms",
    ]
    command = ["sh", "-c", f"{WORKLOADS}/repeat faults 2000; head -c 9999 /dev/zero > file; sleep 0.05"]
    first = tracer.record(*options, "--", *command).trace
    second = tracer.record("-e", "page-faults", "-c", 97, *options, "--", *command).trace
    merged = merge(tracer, first.directory, second.directory / "traces.otf2").trace
    assert contents(merged) == contents(first) + contents(second)
    assert offsets(merged) == offsets(first) | offsets(second)
    assert len(merged.processes) == len(first.processes) + len(second.processes)
    assert set(map(plain, merged.binaries)) == set(map(plain, [*first.binaries, *second.binaries]))
    kinds = {type(event).__name__ for own in merged.events.values() for event in own}
    assert kinds >= {
        "CallingContextSample",
        "IoOperationComplete",
        "Metric",
        "ParameterString",
        "ThreadCreate",
    }
    written = {row["file"]: row["write_bytes"] for row in tracer.report(merged, "--view", "io")}
    assert written[str(tracer.folder / "file")] == str(2 * 9999)


def test_a_killed_node_is_recovered_and_named(tracer, nodes):
    puppet = Puppet(tracer)
    puppet.wait_for_checkpoints()
    assert (
        "is still being recorded"
        in merge(tracer, nodes[0], puppet.output, output="early", load=load_partial).stderr
    )
    puppet.kill_recorder()
    puppet.dismiss()
    result = merge(tracer, *nodes, puppet.output)
    assert f"{os.uname().nodename}: the recording ends early" in result.stderr
    assert result.trace.properties["COMPLETE"] == "false"
    assert result.trace.process("puppet")


def test_samples_of_different_events_do_not_add_up(tracer):
    for name, generator, length in (
        ("clock", CPU_CLOCK, 300),
        ("cycles", CYCLES, 100),
        ("misses", CYCLES | {"name": "misses"}, 100),
    ):
        with (
            archive(tracer.folder / name, generator) as written,
            written.location().thread(0, length, length + len(name), name) as thread,
        ):
            thread.samples(0, length, f"in_{name}")
    trace = merge(tracer, "clock", "cycles", "misses", load=load_partial).trace

    def shares(*options):
        return {row["function"]: float(row["self_pct"]) for row in tracer.report(trace, *options)}

    assert shares() == {"in_clock": 60, "in_cycles": 20, "in_misses": 20}
    assert shares("--weight", "misses") == {"in_clock": 0, "in_cycles": 0, "in_misses": 100}
    assert "samples of cpu-clock and cycles and misses" in tracer.run("report", "merged").stdout


def write_flawed(folder, flaw, **properties):
    with archive(folder, **properties) as written, written.location().thread(0, 100, 7, "work") as thread:
        thread.samples(0, 50, "main")
        if flaw == "nested thread":
            thread.write(events.ThreadBegin(START + 50 * MS, written.comm, 9))
        thread.samples(50, 50, "main")
    file = folder / "traces/0.evt"
    data = file.read_bytes()
    if flaw == "cut":
        file.write_bytes(data[: len(data) // 2])
    elif flaw == "time beyond the end":
        last = (START + 100 * MS).to_bytes(8, "little")
        file.write_bytes(data.replace(last, (START + 900 * MS).to_bytes(8, "little")))
    elif flaw == "unknown record":
        time = (START + 60 * MS).to_bytes(8, "little")
        at = data.index(time) + len(time)
        file.write_bytes(data[:at] + b"\xf0" + data[at + 1 :])
    return folder


@pytest.mark.parametrize(
    ("flaw", "properties", "words"),
    [
        (None, {"DAMAGED_BYTES": 512}, "damaged bytes"),
        (None, {"THROTTLED": 2}, "throttled sampling"),
        (None, {"LOST_RECORDS": 2}, "lost"),
        (None, {"COMPLETE": "false"}, "recorder was killed"),
        (None, {"NOTICES": "sampling was slowed"}, "sampling was slowed"),
        *(
            (flaw, {}, "could not be read to their end")
            for flaw in ("cut", "nested thread", "time beyond the end", "unknown record")
        ),
    ],
)
def test_an_inputs_warning_survives_two_merges(tracer, nodes, flaw, properties, words):
    flawed = write_flawed(tracer.folder / "flawed", flaw, **properties)
    assert words in tracer.run("report", flawed).stderr
    for inputs, output in (((nodes[0], flawed), "once"), ((nodes[1], "once"), "twice")):
        assert words in merge(tracer, *inputs, output=output, load=contract.check_with_otf2_print).stderr
        assert words in tracer.run("report", output).stderr


def test_a_flood_of_notices_does_not_displace_a_warning_of_damage(tracer):
    notices = "\n".join(f"notice {i} {'.' * 60}" for i in range(1000))
    flawed = write_flawed(tracer.folder / "flawed", "cut", NOTICES=notices)
    assert "could not be read" in merge(tracer, flawed, load=contract.check_with_otf2_print).stderr
    assert "could not be read" in tracer.run("report", "merged").stderr


def test_short_processes_keep_their_own_metrics(tracer):
    with archive(tracer.folder / "short") as written:
        with written.location("[short processes] (shared 1)", "[short processes]").thread(
            0, 9, 7, "a"
        ) as own:
            pass
        place = written.location("processes", "[metrics]")
        member = written.define.metric_member("faults", metric_mode=otf2.MetricMode.ACCUMULATED_START)
        counter = written.define.metric_class([member])
        for pid, faults in ((7, 100), (8, 30)):
            # metric_instance() would give the same one twice.
            instance = {"_type": otf2.definitions.MetricInstance, "scope": own.definition.group}
            metric = written.define._metrics.create(counter, place.definition, **instance)
            for time, value in ((pid, 0), (pid + 1, faults)):
                place.write(events.Metric(START + time * MS, metric, [value], place.attributes(pid=pid)))
    merge(tracer, "short", load=contract.check_with_otf2_print)
    rows = known_jobs.report(tracer.folder / "merged", "metrics")
    assert [(row["scope"], float(row["total"])) for row in rows] == [
        ("[short process] (7)", 100),
        ("[short process] (8)", 30),
    ]
