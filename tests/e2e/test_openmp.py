"""--openmp on libgomp, on libomp, and on libomp in libgomp's place, against the programs' own figures."""

import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from otf2 import Paradigm

from call_checks import calls, tallies
from guests import Scenario
from mpi_runs import MPICH, OPEN_MPI, ranks_of
from openmp_checks import (
    FIXTURES,
    PASSIVE,
    TEAM,
    assert_shapes,
    assert_waits,
    by_function,
    counts,
    function_of,
    region,
)
from probing import view
from recording import CHECKOUT, WORKLOADS, wait_until
from traces import the

pytestmark = pytest.mark.usefixtures("own_runtimes")

WHOLE = ("--max-overhead", 100)
on_both_runtimes = pytest.mark.parametrize("runtime", ["gnu", "llvm"])

# /tmp/teams gets the system's own library, which nothing else maps in a guest.
GUEST = Scenario(
    """
    export OMP_WAIT_POLICY=passive
    quick='--openmp --max-overhead 100 --no-instruction-sampling'
    cp -r $WORKLOADS/../fixtures/openmp/{gnu,llvm} /tmp
    cp /tmp/gnu/teams /tmp/teams
    record gnu $quick -- /tmp/gnu/teams shapes 2
    record llvm $quick -- /tmp/llvm/teams shapes 2
    record script $quick -- sh -c '/tmp/teams shapes 1; /tmp/teams shapes 1'
    record system $quick -a -- /tmp/teams shapes 2
    record absent $quick -- true
    """,
    slow=True,
)


def record(tracer, runtime, *arguments, options=WHOLE):
    return tracer.record("--openmp", *options, "--", FIXTURES / runtime / "teams", *arguments, env=PASSIVE)


@pytest.fixture(scope="module", params=["gnu", "llvm", "mixed"])
def waits(request, module_tracer):
    return record(module_tracer, request.param, "waits", TEAM)


def test_planted_waits_are_the_programs_own(waits):
    assert_waits(waits.trace, view(waits.trace, "openmp"), waits.facts)


def test_a_region_names_its_source(waits):
    for row in view(waits.trace, "openmp"):
        file, line = row["source"].rsplit(":", 1)
        # GCC gives the call to the statement before it.
        lines = (CHECKOUT / file).read_text().splitlines()[int(line) - 1 :][:2]
        assert any(text.startswith("#pragma omp parallel") for text in lines)


def test_every_barrier_at_a_regions_end_is_over_before_the_next_region(waits):
    forks = sorted(call.start for call in calls(waits.trace) if call.name.startswith("!$omp fork"))
    barriers = [call for call in calls(waits.trace) if call.name.startswith("!$omp implicit barrier")]
    assert len(barriers) == TEAM * len(forks) == 27
    for barrier in barriers:
        # A worker that was busy ends it itself, and says how late.
        end = barrier.end - barrier.attributes.get("result", 0)
        assert not any(barrier.start < fork < end for fork in forks)


def test_threads_and_slices_add_up(waits, module_tracer):
    def total(column, *options):
        return sum(float(row[column]) for row in module_tracer.report(waits.trace, "--view=openmp", *options))

    threads = module_tracer.report(waits.trace, "--view=openmp", "--by=thread")
    assert {row["thread"] for row in threads} == {f"teams ({thread.tid})" for thread in waits.trace.threads}
    middle = f"{waits.trace.duration_s / 2:.6f}"
    for column in ("work_s", "barrier_s", "lock_s"):
        whole = pytest.approx(total(column), abs=1e-6)
        assert total(column, "--by=thread") == whole
        assert total(column, "--to", middle) + total(column, "--from", middle) == whole


@pytest.mark.parametrize("runtime", ["gnu", "llvm", "mixed"])
def test_each_construct_is_counted(tracer, runtime):
    trace = record(tracer, runtime, "shapes", 3).trace
    assert_shapes(trace, runtime, 3)
    constructs = [each for each in trace.definitions.regions if each.name.startswith("!$omp")]
    assert {each.paradigm for each in constructs} == {Paradigm.OPENMP}
    tasking = by_function(view(trace, "openmp"))["tasking"]
    assert (tasking["tasks"], tasking["imbalance_s"], tasking["work_s"]) == ("21", "", "")


@pytest.mark.parametrize("runtime", ["gnu", "mixed"])
def test_fortran(tracer, runtime):
    trace = tracer.record("--openmp", *WHOLE, "--", FIXTURES / runtime / "loops", env=PASSIVE).trace
    assert counts(trace) == {"grid::relax": region(5, 2, barrier=10, critical=10, lock=10)}


@on_both_runtimes
def test_filtered_calls_still_count(tracer, runtime):
    trace = record(tracer, runtime, "short", 300, options=(*WHOLE, "--min-duration", "1ms")).trace
    assert tallies(trace)
    assert counts(trace) == {"brief": region(300, 2, barrier=600, lock=600)}
    row = the(view(trace, "openmp"))
    assert [row[column] for column in ("instances", "barriers", "locks")] == ["300", "1200", "600"]


@on_both_runtimes
def test_samples_stand_under_their_region(tracer, runtime):
    trace = record(tracer, runtime, "spin").trace
    assert len(trace.threads) == 2
    for thread in trace.threads:
        share = the(call for call in thread.calls() if call.name.startswith("!$omp parallel"))
        inside = [sample for sample in thread.samples if share.start < sample.time < share.end]
        assert function_of(share.name) == "!$omp parallel @spinning"
        assert inside and all(sample.stack.count(share.name) == 1 for sample in inside)
        assert any("omp_outlined" in sample.leaf or "_omp_fn" in sample.leaf for sample in inside)


def test_a_hot_lock_is_detached_and_its_region_is_not(tracer):
    result = record(tracer, "gnu", "hot", 3, options=())
    row = the(view(result.trace, "openmp"))
    assert "'!$omp lock' was detached in every region" in result.stderr
    assert row["instances"] == "3" and 0 < int(row["locks"]) < 3 * 2 * 250000
    assert row["lower_bound_from_s"]


def test_a_hanging_team_shows_who_waits(tracer):
    running = tracer.start("--openmp", "--", FIXTURES / "gnu/teams", "hang", env=PASSIVE)
    pid = running.wait_for_output("hanging").stdout.split()[1]
    states = [task / "stat" for task in Path(f"/proc/{pid}/task").iterdir()]
    wait_until(
        lambda: [stat.read_text().split()[2] for stat in states] == ["S", "S"], "both threads to sleep"
    )
    trace = running.stop(signal.SIGTERM, status=128 + signal.SIGTERM).trace
    unfinished = [function_of(call.name) for call in calls(trace) if call.attributes.get("unfinished")]
    assert sorted(unfinished) == ["!$omp implicit barrier @hang", "!$omp parallel @hang"]


@on_both_runtimes
def test_attaching(tracer, runtime, monkeypatch):
    monkeypatch.setenv("OMP_WAIT_POLICY", "passive")
    workload = tracer.workload(FIXTURES / runtime / "teams", "shapes", 2)
    running = tracer.attach("--openmp", *WHOLE, "-p", workload.pid)
    workload.go()
    assert_shapes(running.finish().trace, runtime, 2)


def test_a_stripped_program_has_regions_by_offset(tracer):
    shutil.copy(FIXTURES / "gnu/libgomp.so.1", tracer.folder)
    subprocess.run(["strip", "-o", tracer.folder / "bare", FIXTURES / "gnu/teams"], check=True)
    symbols = subprocess.run(
        ["nm", FIXTURES / "gnu/teams"], capture_output=True, text=True, check=True
    ).stdout
    address = the(line.split()[0] for line in symbols.splitlines() if line.endswith(" brief._omp_fn.0"))
    trace = tracer.record("--openmp", "--", "./bare", "short", 3, env=PASSIVE).trace
    assert counts(trace) == {f"bare+{int(address, 16):#x}": region(3, 2, barrier=6, lock=6)}


@pytest.mark.parametrize("library", [OPEN_MPI, MPICH], ids=["openmpi", "mpich"])
def test_threads_sit_under_their_rank(tracer, library):
    result = tracer.record("--openmp", "--mpi", *WHOLE, "--", *library.run(2, "hybrid"), env=PASSIVE)
    trace = result.trace
    own = {int(name.removeprefix("thread")): facts["rank"] for name, facts in result.facts.items()}
    assert sorted(own.values()) == [0, 0, 1, 1, 1]
    assert {tid: ranks_of(trace)[trace.thread(tid).location.group] for tid in own} == own
    rows = tracer.report(trace, "--view=openmp", "--by=thread")
    assert {row["thread"]: (row["rank"], row["instances"]) for row in rows} == {
        f"hybrid ({tid})": (str(rank), "4") for tid, rank in own.items()
    }
    assert the(tracer.report(trace, "--view=openmp", "--rank=1"))["threads"] == "3"
    reductions = calls(trace, "MPI_Allreduce")
    assert len(reductions) == 8
    assert all("!$omp parallel @step._omp_fn.0" in call.stack for call in reductions)


def test_the_view_says_how_to_get_regions(tracer):
    trace = tracer.record("--", WORKLOADS / "split", 0.01).trace
    assert "Record them with --openmp" in tracer.run("report", trace.directory, "--view=openmp").stdout


@GUEST
def test_both_runtimes_on_other_kernels(guest):
    for runtime in ("gnu", "llvm"):
        assert_shapes(guest.trace(runtime), runtime, 2)


@GUEST
def test_the_systems_runtime_is_probed_behind_a_script_and_under_a(guest):
    assert_shapes(guest.trace("script"), "gnu", 2)
    assert_shapes(guest.trace("system"), "gnu", 2)


@GUEST
def test_a_run_without_a_runtime_gets_a_notice(guest):
    assert "no recorded process mapped libgomp" in guest.result("absent").stderr
